//! A store that an earlier release wrote still opens: a SQLite file, or a dump of PostgreSQL's tables.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use runfence::{Manifest, NewChild, Pause, Revocation};

use crate::new_place;
use crate::support::{Place, ask, hold, open, subject};

const MANIFEST: &str = "
profile: golden
runtime: {snapshot_max_age_seconds: 3000000000}
approvals: {wait_seconds: 3000000000, ttl_seconds: 3000000000}
tools:
  allow: [lookup, pay, refund]
  rules: {pay: {access: constrained_write}, refund: {access: write}}
quotas: [{tools: [pay], max: 2, per: user, window_seconds: 3000000000}]
";

fn golden(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(name)
}

/// Each later version of the store adds files of its own, and must still open these.
#[tokio::test]
async fn a_store_of_version_1_opens_and_its_runs_go_on() {
    let place = new_place();
    if place.is_postgres() {
        place.execute(&fs::read_to_string(golden("store-1.sql")).unwrap()).await;
    } else {
        fs::copy(golden("store-1.db"), &place.location).unwrap();
    }
    let host = place.host(MANIFEST).await;
    let run = open(&host, "r").await;
    assert_eq!(ask(&run, "pay", r#"{"n":1}"#).await, "denied duplicate_request");
    assert_eq!(ask(&open(&host, "other").await, "pay", "{}").await, "denied quota_exceeded");
    assert_eq!(ask(&run, "refund", r#"{"n":1}"#).await, "done");
    let inbox = place.inbox("lead").await;
    let [waiting] = &inbox.list().await.unwrap()[..] else { panic!() };
    inbox.grant(&waiting.id).await.unwrap();
    assert_eq!(ask(&run, "refund", r#"{"n":2}"#).await, "done");
    assert_eq!(
        ask(&run.child(&"c".parse().unwrap()).await.unwrap(), "refund", "{}").await,
        "denied tool_not_allowlisted"
    );
    for (user, expected) in [("killed", "denied run_killed"), ("paused", "denied run_paused")] {
        let run = host.run(user.parse().unwrap(), subject(user)).await.unwrap();
        assert_eq!(ask(&run, "lookup", "{}").await, expected);
    }
    assert_eq!(place.logged("outcome").await, ["succeeded"; 4]);
}

#[tokio::test]
#[ignore = "writes the golden file, which must never change once it is released"]
async fn write_the_golden_store() {
    let place = new_place();
    let host = place.host(MANIFEST).await;
    let run = open(&host, "r").await;
    for args in [r#"{"n":1}"#, r#"{"n":2}"#] {
        assert_eq!(ask(&run, "pay", args).await, "done");
    }
    place.inbox("lead").await.grant(hold(&run, "refund", r#"{"n":1}"#).await.id()).await.unwrap();
    hold(&run, "refund", r#"{"n":2}"#).await;
    let reader =
        "{profile: reader, runtime: {snapshot_max_age_seconds: 3000000000}, tools: {allow: [lookup]}}";
    run.delegate(NewChild::new("c".parse().unwrap(), Manifest::from_yaml(reader).unwrap())).await.unwrap();
    host.store().kill(Revocation::user(subject("killed"))).await.unwrap();
    host.store().pause(Pause::user(subject("paused"))).await.unwrap();
    if place.is_postgres() {
        fs::write(golden("store-1.sql"), dump(&place)).unwrap();
    } else {
        _ = fs::remove_file(golden("store-1.db"));
        let file = rusqlite::Connection::open(&place.location).unwrap();
        file.execute("VACUUM INTO ?1", [golden("store-1.db").to_str()]).unwrap();
    }
}

/// A script that makes the same tables and rows for any user. Each test's user has a schema of the same name.
fn dump(place: &Place) -> String {
    let (schema, _) = place.location.strip_prefix("postgres://").unwrap().split_once('@').unwrap();
    let options = ["--inserts", "--no-owner", "--no-privileges", "--schema", schema, &place.location];
    let dumped = Command::new("pg_dump").args(options).output().unwrap();
    assert!(dumped.status.success(), "{dumped:?}");
    let script = String::from_utf8(dumped.stdout).unwrap().replace(&format!("{schema}."), "");
    let of_the_session = ["--", "\\", "SET ", "SELECT pg_catalog.set_config", "CREATE SCHEMA"];
    let is_kept = |line: &&str| *line != "\n" && !of_the_session.iter().any(|start| line.starts_with(start));
    script.split_inclusive('\n').filter(is_kept).collect()
}
