//! What the fuzz targets have found.

use ring::hmac;
use runfence::{
    Enforcer, EnforcerOptions, Error, ErrorKind, Keys, NewChild, Outcome, Run, SavedRun, ToolCall,
};
use serde_json::{Value, json};

use crate::support::{at, call, fed, manifest, new_run};

const ROOT_KEY: [u8; 32] = [7; 32];
const CHILD: &str = "tools: {allow: [pay]}";

fn enforcer() -> Enforcer {
    let yaml = "
tools: {allow: [pay, wire], rules: {pay: {cost: 1}, wire: {access: write}}}
quotas: [{tools: [pay], sum: amount, max: 50}, {tools: [pay], sum: amount, max: 50, per: user, window_seconds: 60}]";
    let keys = Keys::new("k1", &ROOT_KEY).unwrap();
    fed(Enforcer::with_options(manifest(yaml), &keys, EnforcerOptions::new().stored()).unwrap())
}

/// The snapshot and the ledger of a run with a child, an unsettled call and a request.
fn stored() -> (Vec<u8>, Vec<u8>) {
    let run = enforcer().start(new_run("run_1"), at(0)).unwrap();
    let child = run.delegate(NewChild::new("child".parse().unwrap(), manifest(CHILD)), at(0)).unwrap();
    let _open = child.check_tool(ToolCall::new("pay", r#"{"amount":30}"#), at(0));
    assert!(call(&run, "wire", "{}").is_some());
    let checkpoint = run.save(at(0)).unwrap();
    (checkpoint.snapshot().bytes().to_vec(), checkpoint.ledgers()[0].bytes().to_vec())
}

fn restore(snapshot: &[u8]) -> Result<Run, Error> {
    enforcer()
        .restore(SavedRun::new("run_1".parse().unwrap(), snapshot).child_manifest(manifest(CHILD)), at(0))
}

/// The record after `edit`, signed as docs/contributing/formats.md says.
fn signed_anew(record: &[u8], edit: impl FnOnce(&mut Value)) -> Vec<u8> {
    let length_at = record.windows(2).position(|pair| pair == b"k1").unwrap() + 2;
    let json_at = length_at + record[length_at..].iter().position(|byte| *byte < 0x80).unwrap() + 1;
    let mut json = serde_json::from_slice(&record[json_at..record.len() - 32]).unwrap();
    edit(&mut json);
    let json = json.to_string();
    assert!((0x80..0x4000).contains(&json.len()), "the length takes two bytes");
    let length = [json.len() as u8 | 0x80, (json.len() >> 7) as u8];
    with_mac([&record[..length_at], &length, json.as_bytes()].concat())
}

fn with_mac(signed: Vec<u8>) -> Vec<u8> {
    let mac = |key: &[u8], data: &[u8]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), data);
    let key = mac(&ROOT_KEY, b"\x0erunfence key 1\x07purpose\x08snapshot");
    [&signed, mac(key.as_ref(), &signed).as_ref()].concat()
}

fn with(record: &[u8], pointer: &str, value: Value) -> Vec<u8> {
    signed_anew(record, |json| *json.pointer_mut(pointer).expect(pointer) = value)
}

#[track_caller]
fn assert_unsound<T>(result: Result<T, Error>, what: &str) {
    let error = result.err().unwrap_or_else(|| panic!("{what} was taken"));
    assert_eq!(error.kind(), ErrorKind::InvalidInput, "{what}: {error}");
    assert!(error.to_string().contains("signed, but"), "{what}: {error}");
}

#[test]
fn a_signed_snapshot_that_no_run_could_have_written_is_refused() {
    let (snapshot, _) = stored();
    assert!(restore(&with(&snapshot, "/state/denials", json!(3))).is_ok());
    for (pointer, value) in [
        ("/sequence", json!(u64::MAX)),
        ("/chains/1/seq", json!(u64::MAX)),
        ("/state/last_call", json!(u64::MAX)),
        ("/state/turn", json!(u64::MAX)),
        ("/state/requests/last_id", json!(u64::MAX)),
        ("/state/requests/last_id", json!(0)),
        ("/state/last_call", json!(0)),
        ("/state/members/1/parent", json!(null)),
        ("/state/members/1/parent", json!(1)),
        ("/state/members/0/spend", json!("-1")),
        ("/state/members/0/tools/pay/run/sums/amount", json!("-1")),
        ("/state/members/0/tools/pay/turn/sums/amount", json!("-1")),
        ("/state/unsettled/1/member", json!(2)),
        ("/state/unsettled/1/charges/sums/amount", json!("-1")),
        ("/state/unsettled/1/charges/costs/0/1", json!("-1")),
        ("/chains/1/run", json!("another")),
        ("/chains/1/id", json!("0000000000000000")),
    ] {
        assert_unsound(restore(&with(&snapshot, pointer, value)), pointer);
    }
}

#[test]
fn a_run_that_has_no_chain_to_log_to_is_not_restored() {
    let without_chain = signed_anew(&stored().0, |json| drop(json["chains"].as_array_mut().unwrap().pop()));
    assert_unsound(restore(&without_chain), "a child with no chain");
}

#[test]
fn a_signed_delta_that_does_not_follow_its_base_is_refused() {
    let keys = Keys::new("k1", &ROOT_KEY).unwrap();
    let enforcer =
        || fed(Enforcer::with_options(manifest(CHILD), &keys, EnforcerOptions::new().deltas()).unwrap());
    let run = enforcer().start(new_run("run_1"), at(0)).unwrap();
    let save = || {
        let checkpoint = run.save(at(0)).unwrap();
        let record = checkpoint.snapshot().bytes().to_vec();
        checkpoint.confirm();
        record
    };
    let base = save();
    let _open = run.check_tool(ToolCall::new("pay", "{}"), at(0));
    let delta = save();
    let restore =
        |delta: &[u8]| enforcer().restore(SavedRun::from_records("run_1".parse()?, [&*base, delta]), at(0));
    restore(&signed_anew(&delta, |_| {})).unwrap();
    assert_unsound(restore(&with(&delta, "/delta/rest/sequence", json!(9))), "a later sequence");
}

#[test]
fn a_signed_ledger_that_no_run_could_have_written_is_refused() {
    let (snapshot, ledger) = stored();
    let run = restore(&snapshot).unwrap();
    for (pointer, value) in [("/sequence", json!(u64::MAX)), ("/entries/0/sums/amount", json!("-100"))] {
        assert_unsound(run.load_ledger(&with(&ledger, pointer, value)), pointer);
    }
    run.load_ledger(&with(&ledger, "/entries/0/sums/amount", json!("0"))).unwrap();
}

#[test]
fn a_refund_never_takes_what_was_spent_below_zero() {
    let (snapshot, ledger) = stored();
    for pointer in ["/state/unsettled/1/charges/sums/amount", "/state/unsettled/1/charges/costs/0/1"] {
        let run = restore(&with(&snapshot, pointer, json!("1000"))).unwrap();
        run.load_ledger(&ledger).unwrap();
        run.settle_cost(1.into(), &"0".parse().unwrap(), at(0)).unwrap();
        run.settle(1.into(), Outcome::Failed, at(0)).unwrap();
        // A snapshot with a negative amount would be refused.
        restore(run.save(at(0)).unwrap().snapshot().bytes()).expect(pointer);
    }
}

#[test]
fn a_number_with_bits_past_the_64th_is_refused() {
    let snapshot = stored().0;
    let length_at = snapshot.windows(2).position(|pair| pair == b"k1").unwrap() + 2;
    let (head, [low, high, rest @ ..]) = snapshot[..snapshot.len() - 32].split_at(length_at) else {
        panic!()
    };
    let in_ten_bytes = |last: u8| with_mac([head, &[*low, high | 0x80], &[0x80; 7], &[last], rest].concat());
    assert!(restore(&in_ten_bytes(0)).is_ok());
    assert_eq!(restore(&in_ten_bytes(2)).unwrap_err().kind(), ErrorKind::BadSignature);
}
