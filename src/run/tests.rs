//! What the public API cannot reach: the bounds on memory, which take too many calls, and a race within a step.

use super::Run;
use crate::checks::finding::Findings;
use crate::digest::Fingerprint;
use crate::state::{LedgerEntry, Repeat, Sums};
use crate::{
    CallId, Enforcer, EnforcerOptions, Keys, Manifest, NewRun, Revocation, Rule, Subject, Timestamp,
    ToolCall, ToolResult, Verdict,
};

fn start() -> Run {
    let yaml = "{profile: p, tools: {allow: [look]}, \
                quotas: [{tools: [look], max: 500000, per: user, window_seconds: 60}]}";
    let enforcer = Enforcer::with_options(
        Manifest::from_yaml(yaml).unwrap(),
        &Keys::new("k1", &[7; 32]).unwrap(),
        EnforcerOptions::new().quotas_in_memory(),
    );
    let subject = Subject::new("acme".parse().unwrap(), "u1".parse().unwrap());
    let new = NewRun::new("run_1".parse().unwrap(), subject, [1; 16]);
    enforcer.unwrap().start(new, Timestamp::default()).unwrap()
}

fn look(run: &Run) -> Option<Rule> {
    match run.check_tool(ToolCall::new("look", ""), Timestamp::default()) {
        Verdict::Allow(permit) => {
            permit.succeed(ToolResult::text(""), Timestamp::default()).err().map(|denial| denial.rule())
        }
        Verdict::Hold(request) => Some(request.rule()),
        Verdict::Deny(denial) => Some(denial.rule()),
    }
}

fn key(number: usize) -> Fingerprint {
    Fingerprint((number as u128).to_le_bytes())
}

#[test]
fn a_run_takes_no_call_once_its_repeats_and_rejections_reach_their_bound() {
    let run = start();
    let mut tree = run.handle().shared.lock();
    for number in 2..500_000 {
        tree.state.repeats.insert(key(number), Repeat::new(key(0)));
    }
    drop(tree);
    let outcomes = [0, 1].map(|number| {
        run.handle().shared.lock().state.requests.reject(&"other".parse().unwrap(), key(number));
        look(&run)
    });
    assert_eq!(outcomes, [None, Some(Rule::StateFull)]);
}

#[test]
fn a_ledger_takes_500_000_calls_within_its_window() {
    let run = start();
    let shared = run.handle().shared.lock().ledgers.values().next().unwrap().clone();
    assert_eq!(look(&run), None);
    let (mut ledger, tool) = (shared.lock(), crate::ToolName::new("other").unwrap());
    for call in (2..500_000).map(CallId) {
        let (time, tool) = (Timestamp::default(), tool.clone());
        ledger.charge(LedgerEntry::new(time, key(0), call, tool, Sums::new()));
    }
    drop(ledger);
    assert_eq!([look(&run), look(&run)], [None, Some(Rule::StateFull)]);
    run.check_running(Timestamp::from_unix_millis(60_000)).unwrap();
    assert_eq!(look(&run), None);
}

#[test]
fn a_ledger_that_is_empty_and_that_no_run_holds_is_let_go() {
    let run = start();
    let ledger = |number| run.handle().shared.services.ledger(key(number), Timestamp::default());
    let held = ledger(0);
    // A new ledger has the sequence 0, so another one marks the old.
    for number in [0, 1] {
        ledger(number).lock().sequence = 7;
    }
    (2..20).for_each(|number| drop(ledger(number)));
    assert_eq!([0, 1].map(|number| ledger(number).lock().sequence), [7, 0]);
    drop(held);
}

#[test]
fn idle_ledgers_are_let_go_once_their_window_has_passed_although_the_table_does_not_grow() {
    let (run, tool) = (start(), crate::ToolName::new("look").unwrap());
    let at = |seconds: u64| Timestamp::from_unix_millis(seconds * 1000);
    let ledger = |number, seconds| run.handle().shared.services.ledger(key(number), at(seconds));
    for number in 0..100 {
        let shared = ledger(number, 0);
        let mut used = shared.lock();
        used.sequence = 7;
        used.keep_for(std::time::Duration::from_secs(60));
        used.charge(LedgerEntry::new(at(0), key(0), CallId(1), tool.clone(), Sums::new()));
    }
    let marks = [(0, 59), (1, 60), (2, 61)].map(|(number, seconds)| ledger(number, seconds).lock().sequence);
    assert_eq!(marks, [7, 7, 0]);
}

#[test]
fn a_list_that_arrives_during_a_step_does_not_lend_its_date_without_its_entries() {
    let manifest = Manifest::from_yaml("{profile: p, kill_switch: {max_age_seconds: 30}}").unwrap();
    let enforcer = Enforcer::new(manifest, &Keys::new("k1", &[7; 32]).unwrap()).unwrap();
    let subject = Subject::new("acme".parse().unwrap(), "u1".parse().unwrap());
    let now = Timestamp::from_unix_millis(1000);
    let run = enforcer.start(NewRun::new("run_1".parse().unwrap(), subject, [1; 16]), now).unwrap();

    let tree = run.handle().enter(now);
    enforcer.revocations().revoke(Revocation::everything(), now);
    enforcer.revocations().confirm(now);
    let mut findings = Findings::default();
    run.handle().check_run(&tree, None, &mut findings);
    assert_eq!(findings.stop().map_err(|finding| finding.rule), Err(Rule::PolicyUnavailable));
}

#[test]
fn a_run_keeps_nothing_for_a_move_that_only_sets_variables() {
    let run = start();
    for cap in [1, 1, 2] {
        let same = crate::NewManifest::new(run.manifest().clone()).var("cap", &cap);
        run.move_to(same, Timestamp::default()).unwrap();
    }
    assert_eq!(run.handle().root().moves(), 0);
}

fn start_under(yaml: &str) -> Run {
    let manifest = Manifest::from_yaml(&format!("profile: p\n{yaml}")).unwrap();
    let enforcer = Enforcer::new(manifest, &Keys::new("k1", &[7; 32]).unwrap()).unwrap();
    let subject = Subject::new("acme".parse().unwrap(), "u1".parse().unwrap());
    enforcer.start(NewRun::new("run_1".parse().unwrap(), subject, [1; 16]), Timestamp::default()).unwrap()
}

#[test]
fn a_request_of_release_0_1_lifts_only_what_it_must_have_shown() {
    let lifts = |rule: &str, maxima: &[u32]| {
        let quotas: Vec<_> =
            maxima.iter().map(|max| format!("{{tools: [t], max: {max}, then: hold}}")).collect();
        let rules = format!(
            "{{t: {{{rule}}}, look: {{output: {{labels: [seen]}}}}, other: {{output: {{labels: [never]}}}}}}"
        );
        let run = start_under(&format!(
            "tools: {{allow: [t, look, other], rules: {rules}}}\nquotas: [{}]",
            quotas.join(",")
        ));
        let (call, now) = (|| ToolCall::new("t", r#"{"a":1}"#), Timestamp::default());
        assert_eq!(look(&run), None);
        let Verdict::Hold(request) = run.check_tool(call(), now) else { panic!("not held: {rule}") };
        run.handle().shared.lock().state.requests.forget_causes();
        let service = crate::ApprovalService::new(&Keys::new("k1", &[7; 32]).unwrap()).unwrap();
        let approval =
            service.grant(&request, &crate::Approver::for_all_tenants("lead".parse().unwrap()), now);
        matches!(run.check_tool(call().approvals(&[approval.unwrap()]), now), Verdict::Allow(_))
    };
    let (on_label, on_argument) =
        ("when: [{labels: [seen], then: hold}]", "when: [{args: {a: {min: 1}}, then: hold}]");
    assert!(lifts("access: write", &[]) && lifts(&format!("access: write, {on_argument}"), &[]));
    assert!(lifts("access: write, when: [{labels: [never], then: deny}]", &[]));
    assert!(lifts("", &[0]) && lifts(on_label, &[]));
    assert!(!lifts("access: write", &[0]) && !lifts("", &[0, 9]));
    assert!(!lifts(&format!("access: write, {on_label}"), &[]));
}

#[test]
fn a_write_that_release_0_1_stored_with_its_nulls_is_still_a_repeat_unless_it_failed() {
    let (args, tool) = (r#"{"a":null}"#, crate::ToolName::new("save").unwrap());
    let outcome = |failed| {
        let run = start_under("tools: {allow: [save], rules: {save: {access: constrained_write}}}");
        let payload = crate::Json::parse(args).unwrap().digest();
        let call = crate::Digest::of_fields("call", &[tool.as_str().as_bytes(), &payload.0]).short();
        let mut tree = run.handle().shared.lock();
        let fields: [&[u8]; 3] = [&tree.state.runs.root().instance.0, &call.0, &[0; 8]];
        let key = crate::Digest::of_fields("idempotency", &fields).short().to_string();
        let mut repeat = Repeat::new(call);
        repeat.failed = failed;
        tree.state.repeats.insert(Repeat::key(&key), repeat);
        drop(tree);
        matches!(run.check_tool(ToolCall::new("save", args), Timestamp::default()), Verdict::Allow(_))
    };
    assert_eq!([false, true].map(outcome), [false, true]);
}

#[test]
fn a_stored_reservation_or_model_spend_that_no_run_could_have_made_is_a_flaw() {
    let damages: [fn(&mut crate::state::State); 4] = [
        |state| state.last_call = 0,
        |state| state.reservations.values_mut().for_each(|reserved| reserved.estimate = (-1).into()),
        |state| state.runs[crate::state::RunIndex::ROOT].model_spend.run = (-1).into(),
        |state| state.runs[crate::state::RunIndex::ROOT].model_spend.turn = (-1).into(),
    ];
    for damage in damages {
        let run = start_under("");
        let _open = run.reserve_spend(&1.into(), Timestamp::default()).unwrap();
        let state = &mut run.handle().shared.lock().state;
        assert_eq!(state.flaw(), None);
        damage(state);
        assert!(state.flaw().is_some());
    }
}
