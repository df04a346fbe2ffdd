//! An approval lifts the causes that its request showed, and `unless` passes only what it looked at.

use runfence::{Approval, ApprovalRequest, Rule, Run, ToolCall, Verdict};

use crate::lasting_store::{Store, replica};
use crate::support::{VerdictExt, at, call, events, grant, new_run, start};

const PAY: &str = "tools: {allow: [pay], rules: {pay: {access: write}}}\n";
const QUOTA: &str = "quotas: [{tools: [pay], sum: amount, max: 500, then: hold}]";

fn pay(run: &Run, to: &str, approvals: &[Approval]) -> Verdict {
    let args = format!(r#"{{"to":"{to}","amount":400}}"#);
    run.check_tool(ToolCall::new("pay", &args).approvals(approvals), at(0))
}

fn approve(request: &ApprovalRequest) -> [Approval; 1] {
    [grant(request, "lead", at(0))]
}

fn rules(request: &ApprovalRequest) -> Vec<Rule> {
    request.reasons().iter().map(|reason| reason.rule()).collect()
}

#[test]
fn a_quota_that_fills_after_the_request_holds_the_call_again() {
    let run = start(&format!("{PAY}{QUOTA}"));
    let [one, two] = ["a", "b"].map(|to| pay(&run, to, &[]).held());
    assert_eq!(pay(&run, "a", &approve(&one)).complete(at(0)), None);

    let again = pay(&run, "b", &approve(&two)).held();
    assert_ne!(again.id(), two.id());
    assert_eq!(rules(&again), [Rule::ApprovalRequired, Rule::QuotaExceeded]);
    assert_eq!(pay(&run, "b", &approve(&two)).held().id(), again.id());
    assert_eq!(pay(&run, "b", &approve(&again)).complete(at(0)), None);

    let lifted: Vec<_> =
        events(&run).iter().filter_map(|it| Some(it.get("lifted")?.to_canonical())).collect();
    let names = |rule| lifted.iter().map(|causes| causes.contains(rule)).collect::<Vec<_>>();
    assert_eq!([names("approval_required"), names("quota_exceeded")], [[true, true], [false, true]]);
}

#[test]
fn a_second_quota_is_a_new_cause_though_its_rule_was_shown() {
    let quotas =
        "quotas: [{tools: [pay], sum: amount, max: 100, then: hold}, {tools: [pay], max: 1, then: hold}]";
    let run = start(&format!("{PAY}{quotas}"));
    let [one, two] = ["a", "b"].map(|to| pay(&run, to, &[]).held());
    assert_eq!(pay(&run, "a", &approve(&one)).complete(at(0)), None);
    assert_eq!(pay(&run, "b", &approve(&two)).held().reasons().len(), 3);
}

#[test]
fn a_label_that_arrives_after_the_request_holds_the_call_again() {
    let run = start(
        "tools: {allow: [pay, browse], rules: {browse: {output: {labels: [web]}}, \
         pay: {access: write, when: [{labels: [web], then: hold}]}}}",
    );
    let request = pay(&run, "a", &[]).held();
    assert_eq!(call(&run, "browse", "{}"), None);
    let again = pay(&run, "a", &approve(&request)).held();
    assert_eq!(again.reasons().len(), 2);
    assert_eq!(pay(&run, "a", &approve(&again)).complete(at(0)), None);
}

#[test]
fn votes_on_a_request_that_showed_less_do_not_count_toward_the_new_one() {
    let run = start(&format!("{PAY}{QUOTA}\napprovals: {{quorum: 2}}"));
    let [one, two] = ["a", "b"].map(|to| pay(&run, to, &[]).held());
    let both = |request| ["ana", "bo"].map(|by| grant(request, by, at(0)));
    assert_eq!(pay(&run, "a", &both(&one)).complete(at(0)), None);
    let again = pay(&run, "b", &both(&two)).held();
    let _request = pay(&run, "b", &[grant(&two, "ana", at(0)), grant(&again, "bo", at(0))]).held();
    assert_eq!(pay(&run, "b", &both(&again)).complete(at(0)), None);
}

#[test]
fn an_approval_still_lifts_a_hold_that_has_lost_a_cause() {
    let run = start(&format!("{PAY}{QUOTA}"));
    let first = pay(&run, "a", &[]).held();
    let permit = pay(&run, "a", &approve(&first)).allowed();
    let second = pay(&run, "b", &[]).held();
    assert_eq!(rules(&second), [Rule::ApprovalRequired, Rule::QuotaExceeded]);
    let _shown = permit.fail_without_effect("declined", at(0)).unwrap();
    assert_eq!(pay(&run, "b", &approve(&second)).complete(at(0)), None);
}

#[test]
fn a_restored_run_knows_what_its_requests_showed() {
    let (enforcer, mut store) = (replica(&format!("{PAY}{QUOTA}")), Store::default());
    let run = store.start(&enforcer, new_run("run_1"));
    let [one, two] = ["a", "b"].map(|to| pay(&run, to, &[]).held());
    store.suspend(&run, at(0));

    let run = store.restore(&enforcer, at(0));
    let _permit = pay(&run, "a", &approve(&one)).allowed();
    assert_eq!(rules(&pay(&run, "b", &approve(&two)).held()), [Rule::ApprovalRequired, Rule::QuotaExceeded]);
}

#[test]
fn unless_passes_only_arguments_that_some_rule_names() {
    let held = Some(Rule::ApprovalRequired);
    for (beside, wildcard, args, expected) in [
        ("", "", r#"{"command":"ls"}"#, None),
        ("", "", r#"{"command":"ls","cwd":"/"}"#, held),
        ("", "", r#"{"command":"ls","cwd":null}"#, held),
        (", other_args: allow", "", r#"{"command":"ls","cwd":"/"}"#, None),
        (", when: [{args: {cwd: {equals: /etc}}, then: deny}]", "", r#"{"command":"ls","cwd":"/"}"#, None),
        ("", ", '*': {args: {cwd: {type: string}}}", r#"{"command":"ls","cwd":"/"}"#, None),
    ] {
        let rule = format!("{{access: write, approval: {{unless: {{command: {{equals: ls}}}}}}{beside}}}");
        let run = start(&format!("tools: {{allow: [sh], rules: {{sh: {rule}{wildcard}}}}}"));
        assert_eq!(call(&run, "sh", args), expected, "{rule} {args}");
    }
}

#[test]
fn null_equals_absent_for_repeats_and_not_for_approvals() {
    let run = start(PAY);
    let ask =
        |args, approvals: &[Approval]| run.check_tool(ToolCall::new("pay", args).approvals(approvals), at(0));
    let (plain, with_nulls) =
        (r#"{"to":{"id":[{"n":1}]}}"#, r#"{"note":null,"to":{"id":[{"n":1,"x":null}]}}"#);
    let approvals = approve(&ask(plain, &[]).held());
    assert_eq!(ask(with_nulls, &approvals).denied(), Rule::ApprovalMismatch);
    assert_eq!(ask(plain, &approvals).complete(at(0)), None);
    assert_eq!(ask(with_nulls, &[]).denied(), Rule::DuplicateRequest);
    // In a list, null is an item like any other.
    let _request = ask(r#"{"to":{"id":[{"n":1},null]}}"#, &[]).held();
}

#[test]
fn an_argument_that_only_a_quota_names_is_no_cause_to_hold() {
    let run = crate::support::start(
        "tools: {allow: [t], rules: {t: {approval: {unless: {a: {}}}}}}\nquotas: [{tools: [t], sum: n, max: 9}]",
    );
    assert_eq!(crate::support::call(&run, "t", r#"{"a":1,"n":1}"#), None);
}
