//! `Debug` tells values apart, and shows nothing that a model, a tool or a key holds.

use std::fmt::Debug;

use runfence::{Binder, LogVerifier, PathAccess, Revocation, Revocations, SavedRun, ToolCall, ToolResult};

use crate::support::{VerdictExt, at, events, keys, start};

const POLICY: &str = "
runtime: {readable_paths: [/work]}
network: {allow: [{host: a.example}]}
tools: {allow: [look, pay], rules: {pay: {access: write}}}
audit: {payloads: full}";
const ARGS: &str = r#"{"note":"private"}"#;

#[track_caller]
fn assert_shows(value: &impl Debug, expected: &str) {
    let shown = format!("{value:?}");
    assert!(shown.contains(expected) && !shown.contains("private"), "{shown}");
}

#[test]
fn a_call_and_its_answers_show_no_payload() {
    let run = start(POLICY);
    assert_shows(&run, "run_1");
    assert_shows(&ToolCall::new("private", ARGS), "ToolCall");
    assert_shows(&run.check_tool(ToolCall::new("look", ARGS), at(0)).allowed(), "look");
    assert_shows(&run.check_tool(ToolCall::new("pay", ARGS), at(0)).held(), "ApprovalRequired");
    assert_shows(&ToolResult::text("private"), "bytes: 7");
    assert_shows(&run.events(), "len: 7");
    assert_shows(&events(&run)[1], "tool_request");
}

#[test]
fn a_url_or_a_path_shows_only_what_the_manifest_lists() {
    let run = start(POLICY);
    assert_shows(&run.check_path(PathAccess::Read, "/work/private", at(0)).unwrap(), "/work");
    let url = run.check_url("GET", "https://a.example/private", at(0)).unwrap();
    assert_shows(&url, "a.example");
    assert_shows(&url.check_addresses(["93.184.216.34".parse().unwrap()], at(0)).unwrap(), "a.example");
}

#[test]
fn what_is_stored_shows_its_name_and_not_its_bytes() {
    let run = start(POLICY);
    run.user_message("private", at(0)).unwrap();
    let checkpoint = run.save(at(0)).unwrap();
    assert_shows(&checkpoint, r#"key: "run_1", sequence: 1, is_base: true, .."#);
    let bytes = checkpoint.snapshot().bytes();
    let saved = SavedRun::new(run.id().clone(), bytes).secret("private-word");
    assert_shows(&saved, &format!("bytes: {}", bytes.len()));

    let revocations = Revocations::new();
    revocations.revoke(Revocation::tenant("private".parse().unwrap()), at(0));
    assert_shows(&revocations, "len: 1");
}

#[test]
fn keys_show_only_their_ids() {
    assert_eq!(format!("{:?}", keys()), r#"Keys["k1 (root)"]"#);
    assert_shows(&Binder::new(&keys()).unwrap(), "Key(k1)");
    assert_shows(&LogVerifier::new(&keys()).unwrap(), "Key(k1)");
}

#[test]
fn a_stream_an_increment_and_a_late_outcome_show_what_they_are_and_not_what_they_hold() {
    let run = start(POLICY);
    run.add_secret("private-word").unwrap();
    assert_shows(&run.redactor().unwrap(), "Redactor");
    assert_shows(&run.stream_reply(), "run_1");
    assert_shows(
        &run.check_url("GET", "https://a.example/private", at(0)).unwrap().check_body(),
        "a.example",
    );
    let permit = run.check_tool(ToolCall::new("look", ARGS), at(0)).allowed();
    assert_shows(&run.late_outcome(permit.call_id(), ARGS), "call_id");
    assert_shows(
        &events(&run).iter().find(|event| event.name() == "tool_request").unwrap().kind(),
        "Whole(..)",
    );

    let revocations = Revocations::new();
    revocations.revoke(Revocation::tenant("private".parse().unwrap()), at(0));
    assert_shows(&revocations.increments(&keys()).unwrap(), "Increment");
    assert_shows(&runfence::Verifier::new(&keys(), &revocations).unwrap(), "Key(k1)");

    let enforcer = crate::lasting_store::replica("");
    assert_shows(&enforcer.ledger_copy(&"0".repeat(32)).unwrap(), "sequence: 0");
}
