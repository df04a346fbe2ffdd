//! Edits, and the list of pending requests. How an edit is judged is in `tests/scenarios/conversations/edited.yaml`.

use runfence::event::{EventKind, Payload};
use runfence::{
    Approval, ApprovalRequest, ApprovalService, Json, Keys, NewChild, Rule, Run, ToolCall, Verdict,
};
use serde_json::json;

use crate::lasting_store::{Store, replica};
use crate::support::{VerdictExt, approver, at, events, grant, keys, manifest, new_run, start};

const PAY: &str =
    "tools: {allow: [pay], rules: {pay: {access: write, repeatable: true, args: {amount: {max: 500}}}}}";

fn service() -> ApprovalService {
    ApprovalService::new(&keys()).unwrap()
}

fn pay(run: &Run, amount: u32, approvals: &[Approval]) -> Verdict {
    run.check_tool(ToolCall::from_value("pay", &json!({"amount": amount})).approvals(approvals), at(0))
}

fn edit(request: &ApprovalRequest, amount: u32, seconds: u64) -> Approval {
    let args = Json::from_value(&json!({"amount": amount})).unwrap();
    service().edit(request, &args, &approver("editor"), at(seconds)).unwrap()
}

fn pending(run: &Run, seconds: u64) -> Vec<u64> {
    run.pending_requests(at(seconds)).iter().map(ApprovalRequest::id).collect()
}

#[test]
fn an_edit_is_logged_once_as_that_persons() {
    let run = start(&format!("{PAY}\naudit: {{payloads: full}}"));
    let approvals = [edit(&pay(&run, 300, &[]).held(), 150, 0)];
    assert_eq!(pay(&run, 300, &approvals).denied(), Rule::ApprovalMismatch);
    run.record_edit(&approvals[0], at(0)).unwrap();
    let _permit = pay(&run, 150, &approvals).allowed();
    let edits: Vec<_> = events(&run).into_iter().filter(|event| event.name() == "approval_edited").collect();
    let [edited] = &edits[..] else { panic!("{edits:?}") };
    let EventKind::ApprovalEdited(edited) = edited.kind() else { panic!() };
    assert_eq!((edited.approver, edited.request_id), (Some("editor"), Some(1)));
    assert_eq!(edited.args.and_then(Payload::whole).unwrap().to_string(), r#"{"amount":150}"#);
}

#[test]
fn an_edit_voids_the_old_payload_even_if_the_new_one_is_denied() {
    let run = start(PAY);
    let request = pay(&run, 300, &[]).held();
    assert_eq!(pay(&run, 501, &[edit(&request, 501, 0)]).denied(), Rule::ArgumentInvalid);
    assert_eq!(pay(&run, 300, &[grant(&request, "lead", at(0))]).denied(), Rule::ApprovalMismatch);
}

#[test]
fn an_edit_that_arrives_after_a_later_one_is_void() {
    let run = start(PAY);
    let request = pay(&run, 300, &[]).held();
    let (earlier, later) = ([edit(&request, 200, 1)], [edit(&request, 100, 2)]);
    run.record_edit(&later[0], at(0)).unwrap();
    assert_eq!(pay(&run, 200, &earlier).denied(), Rule::ApprovalMismatch);
    let _permit = pay(&run, 100, &later).allowed();
}

#[test]
fn an_edit_whose_call_has_other_facts_lifts_nothing_and_is_spent_with_that_call() {
    let run = start(&PAY.replace("args:", "facts: {owner: {}}, args:"));
    let ask = |amount: u32, owner: &str, approvals: &[Approval]| {
        let call = ToolCall::from_value("pay", &json!({"amount": amount})).facts(&json!({"owner": owner}));
        run.check_tool(call.approvals(approvals), at(0))
    };
    let mut approvals = vec![edit(&ask(300, "ann", &[]).held(), 150, 0)];
    approvals.push(grant(&ask(150, "bob", &approvals).held(), "lead", at(0)));
    let _permit = ask(150, "bob", &approvals).allowed();
    assert_eq!(ask(150, "ann", &approvals[..1]).denied(), Rule::ApprovalUsed);
}

#[test]
fn an_edit_is_checked_as_any_approval_is() {
    let run = start(&format!("{PAY}\napprovals: {{separate_approver: true}}"));
    let request = pay(&run, 300, &[]).held();
    let refused = |args, by, seconds| {
        service().edit(&request, &Json::parse(args).unwrap(), &approver(by), at(seconds)).unwrap_err().rule()
    };
    assert_eq!(refused("[]", "lead", 0), Rule::ArgumentsMalformed);
    assert_eq!(refused("{}", "u1", 0), Rule::ApprovalInvalid);
    assert_eq!(refused("{}", "lead", 86_400), Rule::ApprovalExpired);

    let token = edit(&request, 150, 0);
    let relabelled = token.as_str().replace("rfedit.", "rfappr.").into();
    assert_eq!(pay(&run, 150, &[relabelled]).denied(), Rule::ApprovalInvalid);
    let stranger = ApprovalService::new(&Keys::new("k1", &[8; 32]).unwrap()).unwrap();
    assert_eq!(stranger.edited_args(&token).unwrap_err().rule(), Rule::ApprovalInvalid);
    let other = crate::support::enforcer(PAY).start(new_run("other"), at(0)).unwrap();
    assert_eq!(other.record_edit(&token, at(0)).unwrap_err().rule(), Rule::ApprovalMismatch);
    assert_eq!(pending(&run, 0), [1]);
}

#[test]
fn a_run_lists_the_requests_that_can_still_be_granted() {
    let (enforcer, mut store) = (replica(PAY), Store::default());
    let run = store.start(&enforcer, new_run("run_1"));
    let [spent, rejected, edited, waiting] = [1, 2, 3, 4].map(|amount| pay(&run, amount, &[]).held());
    store.save(&run, at(0));
    assert_eq!(pending(&run, 0), [1, 2, 3, 4]);
    let _permit = pay(&run, 1, &[grant(&spent, "lead", at(0))]).allowed();
    run.record_rejection(&service().reject(&rejected, &approver("lead"), at(0)).unwrap(), at(0)).unwrap();
    run.record_edit(&edit(&edited, 30, 0), at(0)).unwrap();
    store.suspend(&run, at(0));

    let run = store.restore(&enforcer, at(0));
    let [listed] = &run.pending_requests(at(86_399))[..] else { panic!("{:?}", pending(&run, 0)) };
    assert_eq!(listed.token(), waiting.token());
    assert_eq!(pending(&run, 86_400), [0; 0]);

    let child = run.delegate(NewChild::new("child".parse().unwrap(), manifest(PAY)), at(0)).unwrap();
    let asked = pay(&child, 5, &[]).held().id();
    assert_eq!((pending(&run, 0), pending(&child, 0)), (vec![4, asked], vec![asked]));
    child.finish(at(0));
    assert_eq!(pending(&run, 0), [4]);
}

#[test]
fn pending_requests_take_up_a_bounded_amount_and_expired_ones_make_room() {
    let run = start("tools: {allow: [pay], rules: {pay: {access: write}}}");
    let ask = |n: usize, seconds| {
        run.events().acknowledge();
        // Each of these numbers takes 21 digits in the request.
        let args = format!(r#"{{"n":{n},"pad":[{}0]}}"#, "1e20,".repeat(100_000));
        run.check_tool(ToolCall::new("pay", &args), at(seconds)).complete(at(seconds))
    };
    let refused = (0..20).find(|n| ask(*n, 0) == Some(Rule::TooManyHolds)).unwrap();
    assert_eq!(pending(&run, 0).len(), refused);
    assert_eq!(ask(refused, 86_400), Some(Rule::ApprovalRequired));
}

fn reject(run: &Run, request: &ApprovalRequest) {
    run.record_rejection(&service().reject(request, &approver("lead"), at(0)).unwrap(), at(0)).unwrap();
}

#[test]
fn a_rejection_voids_an_edit_of_an_edit() {
    let run = start(&PAY.replace("access:", "quorum: 2, access:"));
    let first = pay(&run, 300, &[]).held();
    let second = pay(&run, 150, &[edit(&first, 150, 0)]).held();
    let mut approvals = vec![edit(&second, 100, 0)];
    approvals.push(grant(&pay(&run, 100, &approvals).held(), "lead", at(0)));
    reject(&run, &first);
    assert_eq!(pay(&run, 100, &approvals).denied(), Rule::ApprovalMismatch);
    assert_eq!(pending(&run, 0), [0; 0]);
}

#[test]
fn rejecting_the_old_payload_when_it_is_asked_for_again_leaves_the_edit() {
    for rejects_both in [false, true] {
        let run = start(PAY);
        let first = pay(&run, 300, &[]).held();
        let approvals = [edit(&first, 150, 0)];
        run.record_edit(&approvals[0], at(0)).unwrap();
        reject(&run, &pay(&run, 300, &[]).held());
        if rejects_both {
            reject(&run, &first);
        }
        assert_eq!(matches!(pay(&run, 150, &approvals), Verdict::Deny(_)), rejects_both);
        let logged = events(&run).iter().filter(|event| event.name() == "approval_rejected").count();
        assert_eq!(logged, 1 + usize::from(rejects_both));
    }
}

/// Whether the last decision says that its approvals were only overtaken.
fn was_outdated(run: &Run) -> bool {
    let events = events(run);
    matches!(events.last().unwrap().kind(), EventKind::PolicyDecision(decision) if decision.outdated)
}

#[test]
fn an_approval_is_outdated_only_for_its_own_call_or_one_that_an_edit_made_of_it() {
    let run =
        start(&PAY.replace("[pay]", "[pay, tip]").replace("rules: {", "rules: {tip: {access: write}, "));
    let request = pay(&run, 300, &[]).held();
    let (granted, edited) = ([grant(&request, "lead", at(0))], [edit(&request, 150, 0)]);
    let is_outdated = |amount, approvals: &[Approval]| {
        pay(&run, amount, approvals).denied();
        was_outdated(&run)
    };
    assert!(!is_outdated(7, &granted));
    run.check_tool(ToolCall::new("tip", r#"{"amount":300}"#).approvals(&granted), at(0)).denied();
    assert!(!was_outdated(&run));

    assert!(is_outdated(300, &edited) && is_outdated(150, &granted));
    assert_eq!(pay(&run, 150, &edited).complete(at(0)), None);
    assert!(is_outdated(150, &edited));
    run.check_tool(ToolCall::new("tip", r#"{"amount":150}"#).approvals(&edited), at(0)).denied();
    assert!(!was_outdated(&run));
}

#[test]
fn an_approval_for_other_facts_is_not_merely_outdated() {
    let run = start("tools: {allow: [pay], rules: {pay: {access: write, facts: {total: {min: 0}}}}}");
    let call = |total: u32| ToolCall::new("pay", "{}").facts(&json!({"total": total}));
    let approvals = [grant(&run.check_tool(call(1), at(0)).held(), "lead", at(0))];
    assert_eq!(run.check_tool(call(2).approvals(&approvals), at(0)).denied(), Rule::ApprovalMismatch);
    assert!(!was_outdated(&run));
}

#[test]
fn a_paused_run_takes_in_no_edit() {
    let enforcer = crate::support::enforcer(PAY);
    let run = enforcer.start(new_run("run_1"), at(0)).unwrap();
    let approvals = [edit(&pay(&run, 300, &[]).held(), 150, 0)];
    enforcer.revocations().pause(runfence::Pause::everything(), at(0));
    assert_eq!(pay(&run, 150, &approvals).denied(), Rule::RunPaused);
    assert!(events(&run).iter().all(|event| event.name() != "approval_edited"));
}

#[test]
fn a_request_is_no_longer_pending_once_its_call_has_passed_without_it() {
    let run = start(
        "tools: {allow: [t]}\nquotas: [{tools: [t], max: 1, per: user, window_seconds: 10, then: hold}]",
    );
    let outcomes =
        [0, 0, 20].map(|second| run.check_tool(ToolCall::new("t", "{}"), at(second)).complete(at(second)));
    assert_eq!((outcomes, pending(&run, 20)), ([None, Some(Rule::QuotaExceeded), None], vec![]));
}

#[test]
fn a_call_that_a_person_approved_is_not_logged_as_having_skipped_anything() {
    let run = start(PAY);
    let approvals = [grant(&pay(&run, 300, &[]).held(), "lead", at(0))];
    let _permit = pay(&run, 300, &approvals).allowed();
    assert!(events(&run).iter().all(|event| event.get("skipped").is_none()));
}

#[test]
fn a_run_of_the_same_id_is_another_run_to_an_approval() {
    let approvals = [grant(&pay(&start(PAY), 300, &[]).held(), "lead", at(0))];
    let again =
        runfence::NewRun::new("run_1".parse().unwrap(), crate::support::subject("acme", "u1"), [2; 16]);
    let verdict = pay(&crate::support::enforcer(PAY).start(again, at(0)).unwrap(), 300, &approvals);
    assert!(
        matches!(&verdict, Verdict::Deny(denial) if denial.reason().detail().contains("another run")),
        "{verdict:?}"
    );
    assert_eq!(approver("lead").tenant().map(|tenant| tenant.as_str()), Some("acme"));
}

#[test]
fn a_request_is_spent_by_its_call_although_another_tool_was_held_since() {
    let quota = "quotas: [{tools: [t], max: 1, per: user, window_seconds: 10, then: hold}]";
    let run = start(&format!("{}\n{quota}", PAY.replace("[pay]", "[pay, t]")));
    let call = |second| run.check_tool(ToolCall::new("t", "{}"), at(second)).complete(at(second));
    assert_eq!([call(0), call(0)], [None, Some(Rule::QuotaExceeded)]);
    let other = pay(&run, 1, &[]).held().id();
    assert_eq!((call(20), pending(&run, 20)), (None, vec![other]));
}

#[test]
fn an_edit_of_a_request_that_a_move_voided_is_outdated() {
    let run = start(PAY);
    let approvals = [edit(&pay(&run, 300, &[]).held(), 150, 0)];
    run.move_to(manifest(&PAY.replace("500", "400")), at(0)).unwrap();
    pay(&run, 150, &approvals).denied();
    assert!(was_outdated(&run));
}

#[test]
fn a_parent_that_skips_approvals_and_held_nothing_gives_no_reason_for_skipping() {
    let parent = start("tools: {allow: [pay]}\napprovals: {skip: {reason: a batch job}}");
    let child = crate::data_support::child(&parent, "child", PAY);
    let approvals = [grant(&pay(&child, 300, &[]).held(), "lead", at(0))];
    events(&parent);
    let _permit = pay(&child, 300, &approvals).allowed();
    assert!(events(&parent).iter().all(|event| event.get("skip_reason").is_none()));
}
