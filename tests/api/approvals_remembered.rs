//! Approvals for the rest of a run. What they lift is in `tests/scenarios/conversations/remembered.yaml`.

use runfence::event::EventKind;
use runfence::{ApprovalService, HeldRepeats, Manifest, NewChild, Rule, Run, ToolCall};
use serde_json::json;

use crate::data_support::snapshot;
use crate::support::{VerdictExt, approver, at, call, events, keys, manifest, start};

const SEND: &str = "tools: {allow: [send], rules: {send: {access: write, remember: [to, cc]}}}";
const HELD: Option<Rule> = Some(Rule::ApprovalRequired);

/// Makes a call that is held, has `lead` grant it for the run, and makes it again.
pub fn remember(run: &Run, args: &str) {
    let request = run.check_tool(ToolCall::new("send", args), at(0)).held();
    let service = ApprovalService::new(&keys()).unwrap();
    let approvals =
        [service.grant_for_run(&service.open(request.token()).unwrap(), &approver("lead"), at(0)).unwrap()];
    assert_eq!(
        run.check_tool(ToolCall::new("send", args).approvals(&approvals), at(0)).complete(at(0)),
        None
    );
}

#[test]
fn the_request_shows_what_would_be_covered() {
    let request = start(SEND).check_tool(ToolCall::new("send", r#"{"to":"a\u202eb","n":1}"#), at(0)).held();
    let request = ApprovalService::new(&keys()).unwrap().open(request.token()).unwrap();
    assert_eq!(request.remembered().unwrap(), ["cc", "to"]);
    let covered =
        r#"every later call to send in which cc is absent and to is "a\u202eb", whatever its other"#;
    assert!(request.to_string().contains(covered), "{request}");
}

#[test]
fn its_start_each_use_and_its_withdrawal_are_logged_under_one_number() {
    let run = start(SEND);
    assert_eq!(call(&run, "send", "{}"), HELD);
    remember(&run, r#"{"to":"ann","n":1}"#);
    assert_eq!(call(&run, "send", r#"{"to":"ann","n":2}"#), None);
    let [listed] = &run.remembered_approvals()[..] else { panic!() };
    assert_eq!(
        (listed.id(), listed.args().as_text(), listed.approvers()[0].as_str()),
        (2, r#"{"to":"ann"}"#, "lead")
    );
    run.withdraw_approval(2, &"boss".parse().unwrap(), at(0)).unwrap();
    assert!(run.remembered_approvals().is_empty());

    let events = events(&run);
    let named: Vec<_> = events.iter().filter(|event| event.number("grant") == Some(2)).collect();
    let [start, used, end] = &named[..] else { panic!("{named:?}") };
    assert!(matches!(start.kind(), EventKind::ApprovalRemembered(it) if it.remembered == ["cc", "to"]));
    assert!(
        matches!(used.kind(), EventKind::PolicyDecision(it) if it.approvers == ["lead"] && it.lifted.len() == 1)
    );
    assert!(matches!(end.kind(), EventKind::ApprovalWithdrawn(it) if it.approver == Some("boss")));
}

#[test]
fn it_covers_one_run_of_a_tree_and_a_child_cannot_loosen_its_parent() {
    let child = |run: &Run, yaml: &str| {
        run.delegate(NewChild::new("child".parse().unwrap(), manifest(yaml)), at(0)).unwrap()
    };
    let run = start(SEND);
    remember(&run, r#"{"to":"ann"}"#);
    let pins_less = child(&run, &SEND.replace("[to, cc]", "[]"));
    assert_eq!(call(&pins_less, "send", r#"{"to":"ann","n":1}"#), HELD);
    remember(&pins_less, r#"{"to":"bob"}"#);
    assert_eq!(call(&pins_less, "send", r#"{"to":"bob","n":1}"#), None);
    assert_eq!(call(&pins_less, "send", r#"{"to":"eve"}"#), HELD);
    assert_eq!(call(&run, "send", r#"{"to":"bob","n":2}"#), HELD);
    assert_eq!([&run, &pins_less].map(|run| run.remembered_approvals().len()), [2, 1]);

    let under_a_strict_parent = child(&start(&SEND.replace(", remember: [to, cc]", "")), SEND);
    remember(&under_a_strict_parent, r#"{"to":"bob"}"#);
    assert_eq!(call(&under_a_strict_parent, "send", r#"{"to":"bob","n":1}"#), HELD);

    // One person granted the child's hold. The parent did not hold that call, and asks for two.
    let two = SEND.replace(
        "access: write",
        "access: write, quorum: 2, other_args: allow, approval: {unless: {n: {max: 1}}}",
    );
    let under_a_larger_quorum = child(&start(&two), SEND);
    remember(&under_a_larger_quorum, r#"{"to":"bob","n":1}"#);
    assert_eq!(call(&under_a_larger_quorum, "send", r#"{"to":"bob","n":2}"#), HELD);
}

#[test]
fn more_unsourced_values_than_can_be_listed_hide_no_other_argument() {
    let run = start(
        "tools: {allow: [send], rules: {send: {remember: [a], args: {a: {from: [prompt]}, b: {optional: true, from: [prompt]}}}}}",
    );
    let many: Vec<_> = (0..40).map(|n| format!("person{n}")).collect();
    remember(&run, &json!({"a": many}).to_string());
    assert_eq!(call(&run, "send", &json!({"a": many}).to_string()), None);
    assert_eq!(
        call(&run, "send", &json!({"a": many, "b": "eve"}).to_string()),
        Some(Rule::UntrustedArgument)
    );
}

#[test]
fn it_does_not_lift_the_hold_on_a_repeat() {
    let run = start(SEND);
    remember(&run, r#"{"to":"ann"}"#);
    let again = ToolCall::new("send", r#"{"to":"ann"}"#).hold_repeats(HeldRepeats::Ended);
    assert_eq!(run.check_tool(again, at(0)).held().reasons().len(), 1);
}

#[test]
fn a_secret_that_is_registered_later_leaves_the_lists_and_the_snapshot() {
    let run = start(SEND);
    remember(&run, r#"{"to":"hunter2-hunter2"}"#);
    assert_eq!(call(&run, "send", r#"{"to":"ann","n":"hunter2-hunter2"}"#), HELD);
    run.add_secret("hunter2-hunter2").unwrap();
    assert_eq!(run.remembered_approvals()[0].args().as_text(), r#"{"to":"[redacted]"}"#);
    assert!(run.pending_requests(at(0)).is_empty());
    let stored = String::from_utf8_lossy(&snapshot(&run)).into_owned();
    assert!(!stored.contains("hunter2") && !stored.contains("rfreq."));
}

#[test]
fn remember_names_arguments_of_one_tool() {
    for (rules, complaint) in [
        ("send: {args: {to: {}}, remember: [too]}", "is not an argument of"),
        ("'*': {remember: [to]}", "move `remember` to each tool's own rule"),
        ("send: {remember: true}", "list"),
    ] {
        let error =
            Manifest::from_yaml(&format!("{{profile: p, tools: {{allow: [send], rules: {{{rules}}}}}}}"))
                .unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}

#[test]
fn a_remembered_approval_has_its_names_and_its_time_and_shows_no_value() {
    let run = start(SEND);
    remember(&run, r#"{"to":"private"}"#);
    let [approval] = &run.remembered_approvals()[..] else { panic!("not remembered") };
    assert_eq!((approval.names(), approval.granted_at()), (&["cc", "to"].map(String::from)[..], at(0)));
    let shown = format!("{approval:?}");
    assert!(shown.contains("send") && !shown.contains("private"), "{shown}");
}

#[test]
fn a_request_that_pins_nothing_says_that_it_covers_any_arguments() {
    let request = start(&SEND.replace("to, cc", "")).check_tool(ToolCall::new("send", "{}"), at(0)).held();
    assert!(request.to_string().contains("every later call to send, whatever its arguments"), "{request}");
}

#[test]
fn a_secret_that_is_registered_later_is_taken_out_of_a_remembered_approval() {
    let run = start(SEND);
    remember(&run, r#"{"to":"correct-horse"}"#);
    run.add_secret("correct-horse").unwrap();
    assert!(!String::from_utf8_lossy(&snapshot(&run)).contains("correct-horse"));
}

#[test]
fn a_second_grant_for_the_run_by_no_more_people_leaves_the_first_standing() {
    let run = start(&format!("{SEND}\nquotas: [{{tools: [send], max: 1, then: hold}}]"));
    remember(&run, r#"{"to":"ann","n":1}"#);
    remember(&run, r#"{"to":"ann","n":2}"#);
    assert_eq!(run.remembered_approvals().iter().map(|approval| approval.id()).collect::<Vec<_>>(), [1]);
}
