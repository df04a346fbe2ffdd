//! What hosts keep in stores of their own: serialized values, and the digests that manifests pin.

use runfence::{
    Approval, CallId, Catalogue, Credential, Decimal, Digest, Rejection, Rule, RunId, Subject, Timestamp,
    ToolName,
};
use serde::{Deserialize, Serialize};

use crate::golden::text;
use crate::support::{at, subject};

#[derive(Serialize, Deserialize)]
struct Values {
    subject: Subject,
    run: RunId,
    tool: ToolName,
    call: CallId,
    time: Timestamp,
    amount: Decimal,
    digest: Digest,
    rule: Rule,
    approval: Approval,
    rejection: Rejection,
    credential: Credential,
}

#[test]
fn each_serializable_value_reads_back_and_is_written_the_same() {
    let values: Values = serde_json::from_str(&text("values.json")).unwrap();
    assert_eq!(serde_json::to_string(&values).unwrap(), text("values.json"));
    assert_eq!((values.subject, values.time, values.call), (subject("acme", "u1"), at(120), 6.into()));
    assert_eq!((values.amount, values.rule), ("49.90".parse().unwrap(), Rule::ApprovalUsed));
    assert_eq!(values.approval.as_str(), text("approval.txt"));
    assert!(serde_json::from_str::<Rule>(r#""approval_usd""#).is_err());
}

#[test]
fn a_tools_definition_keeps_its_digest() {
    let catalogue = Catalogue::from_json(&format!("[{}]", text("tool.json"))).unwrap();
    let digest = catalogue.get("pay").unwrap().digest();
    assert_eq!(digest.to_string(), text("tool.digest"));
    let hex: String = digest.as_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(format!("sha256:{hex}"), text("tool.digest"));
}
