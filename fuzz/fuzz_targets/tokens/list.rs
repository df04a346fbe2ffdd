//! Revocation lists and increments.

use std::sync::LazyLock;

use runfence::{Pause, Revocation, Revocations, Subject};
use runfence_fuzz::signing::{Reader, hex, open_record, open_token, seal_record};
use runfence_fuzz::{KEYS, START, assert_printable, at, edit, reached};
use serde_json::{Value, json};

use crate::{Change, credential};

const LABEL: &str = "rflist.";

/// It has each kind of entry that can miss the real credential.
fn real() -> Revocations {
    let list = Revocations::new();
    list.revoke(Revocation::run("run_2".parse().unwrap()).until(at(9)), at(0));
    list.revoke(Revocation::user(Subject::new("acme".parse().unwrap(), "u2".parse().unwrap())), at(0));
    list.revoke(Revocation::tenant("acmf".parse().unwrap()), at(0));
    list.revoke(Revocation::tool("pax".parse().unwrap()), at(0));
    list.pause(Pause::tool("pax".parse().unwrap()), at(0));
    list.pause(Pause::everything(), at(0));
    list.resume(Pause::everything(), at(0));
    list.confirm(at(0));
    list
}

static REAL: LazyLock<Vec<u8>> = LazyLock::new(|| real().export(&KEYS).unwrap());
static INCREMENT: LazyLock<Vec<u8>> = LazyLock::new(|| real().increments(&KEYS).unwrap()[0].bytes().to_vec());

fn merged(lists: &[&[u8]]) -> Value {
    let all = Revocations::new();
    lists.iter().for_each(|list| all.merge(list, &KEYS, at(1)).unwrap());
    contents(&all)
}

fn contents(list: &Revocations) -> Value {
    open_record(LABEL, &list.export(&KEYS).unwrap())
}

pub fn list(change: Change<'_>) {
    check(change, LABEL, &REAL);
}

pub fn increment(change: Change<'_>) {
    check(change, "rfincr.", &INCREMENT);
}

fn check(change: Change<'_>, label: &str, real: &[u8]) {
    let bytes = match change.signs {
        true => seal_record(label, "revocation", &edit::json(&open_record(label, real), change.script)),
        false => edit::bytes(real, change.script),
    };
    let list = Revocations::new();
    let result = list.merge(&bytes, &KEYS, at(1));
    change.judge(bytes == real, result.is_ok());
    if let Err(error) = result {
        assert_printable(&error.to_string());
        return assert!(list.is_empty() && list.confirmed_at().is_none(), "a bad list changed something");
    }
    assert!(list.confirmed_at() <= Some(at(1)), "confirmed in the future");
    let held = contents(&list);
    assert_eq!(merged(&[&list.export(&KEYS).unwrap()]), held, "an export lost something");
    assert_eq!(merged(&[&bytes, &REAL]), merged(&[&REAL, &bytes, &bytes]), "order or repeats matter");

    assert!(list.increments(&KEYS).unwrap().is_empty(), "what was merged is sent on");
    if label != LABEL {
        assert!(
            credential::verify(&credential::REAL, &list).is_err(),
            "an increment stood for the whole list"
        );
        list.confirm(at(1));
    }

    let is_revoked = revokes(&held["list"]);
    assert_eq!(credential::verify(&credential::REAL, &list).is_err(), is_revoked || pauses(&held["list"]));
    if is_revoked {
        reached!("a changed list revokes");
        list.merge(&REAL, &KEYS, at(1)).unwrap();
        assert!(credential::verify(&credential::REAL, &list).is_err(), "a merge took a revocation back");
    }
}

/// The rule in docs/contributing/formats.md, for the real credential at the time at which it is verified.
fn pauses(list: &Value) -> bool {
    let claims = open_token(credential::REAL.as_str()).1;
    let mut claims = Reader(&claims);
    claims.number();
    let [tool, tenant, user, run] = std::array::from_fn(|_| claims.text());
    let targets = [
        json!("everything"),
        json!({"tenant": tenant}),
        json!({"user": [tenant, user]}),
        json!({"run": run}),
        json!({"tool": tool}),
    ];
    list["pauses"].as_array().into_iter().flatten().any(|pause| {
        targets.contains(&pause["target"])
            && pause["lifted"].is_null()
            && pause["until"].as_u64() > Some(at(1).unix_millis())
    })
}

/// The rule in docs/contributing/formats.md, for the real credential.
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
