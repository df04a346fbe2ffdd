//! Revocation lists.

use std::sync::LazyLock;

use runfence::{Revocation, Revocations, Subject};
use runfence_fuzz::signing::{Reader, hex, open_record, open_token, seal_record};
use runfence_fuzz::{KEYS, START, assert_printable, at, edit, reached};
use serde_json::Value;

use crate::{Change, credential};

const LABEL: &str = "rflist.";

/// It has each kind of entry that can miss the real credential.
static REAL: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let list = Revocations::new();
    list.revoke(Revocation::run("run_2".parse().unwrap()).until(at(9)), at(0));
    list.revoke(Revocation::user(Subject::new("acme".parse().unwrap(), "u2".parse().unwrap())), at(0));
    list.revoke(Revocation::tenant("acmf".parse().unwrap()), at(0));
    list.revoke(Revocation::tool("pax".parse().unwrap()), at(0));
    list.confirm(at(0));
    list.export(&KEYS).unwrap()
});

fn merged(lists: &[&[u8]]) -> Value {
    let all = Revocations::new();
    lists.iter().for_each(|list| all.merge(list, &KEYS, at(1)).unwrap());
    contents(&all)
}

fn contents(list: &Revocations) -> Value {
    open_record(LABEL, &list.export(&KEYS).unwrap())
}

pub fn check(change: Change<'_>) {
    let bytes = match change.signs {
        true => seal_record(LABEL, "revocation", &edit::json(&open_record(LABEL, &REAL), change.script)),
        false => edit::bytes(&REAL, change.script),
    };
    let list = Revocations::new();
    let result = list.merge(&bytes, &KEYS, at(1));
    change.judge(bytes == *REAL, result.is_ok());
    if let Err(error) = result {
        assert_printable(&error.to_string());
        return assert!(list.is_empty() && list.confirmed_at().is_none(), "a bad list changed something");
    }
    assert!(list.confirmed_at() <= Some(at(1)), "confirmed in the future");
    let held = contents(&list);
    assert_eq!(merged(&[&list.export(&KEYS).unwrap()]), held, "an export lost something");
    assert_eq!(merged(&[&bytes, &REAL]), merged(&[&REAL, &bytes, &bytes]), "order or repeats matter");

    let is_revoked = revokes(&held["list"]);
    assert_eq!(credential::verify(&credential::REAL, &list).is_err(), is_revoked);
    if is_revoked {
        reached!("a changed list revokes");
        list.merge(&REAL, &KEYS, at(1)).unwrap();
        assert!(credential::verify(&credential::REAL, &list).is_err(), "a merge took a revocation back");
    }
}

/// The rule in docs/formats.md, for the real credential.
fn revokes(list: &Value) -> bool {
    let claims = open_token(credential::REAL.as_str()).1;
    let mut claims = Reader(&claims);
    claims.number();
    let [tool, tenant, user, run] = std::array::from_fn(|_| claims.text());
    claims.texts();
    let (instance, call) = (hex(claims.field()), claims.number());
    let times = [
        &list["runs"][run],
        &list["users"][tenant][user],
        &list["tenants"][tenant],
        &list["tools"][tool],
        &list["everything"],
        &list["shed_through"],
    ];
    times.iter().any(|time| time.as_u64() >= Some(START))
        || list["ended"][instance]["through"].as_u64() >= Some(call)
}
