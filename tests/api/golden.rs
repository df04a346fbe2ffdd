//! The files of format version 1 still open, and still mean what they did. They are never written again.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use runfence::scenario::{Runner, Scenario};
use runfence::{
    Approval, ApprovalService, Binder, Enforcer, EnforcerOptions, ErrorKind, Event, Expected, Json, Keys,
    Manifest, NewRun, Outcome, Revocations, Rule, Run, SavedRun, SpentApprovals, Timestamp, ToolCall,
    Verdict, Verifier,
};
use serde_json::json;

use crate::lasting_store::verify_log;
use crate::support::{VerdictExt, approver, at, events, manifest, new_run, subject};

const SECRET: &str = "correct-horse-battery";

pub fn bytes(name: &str) -> Vec<u8> {
    fs::read(format!("{}/tests/golden/v1/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn text(name: &str) -> String {
    String::from_utf8(bytes(name)).unwrap().trim_end().to_owned()
}

pub fn keys() -> Keys {
    Keys::from_key_file(&text("keys.txt")).unwrap()
}

fn enforcer() -> Enforcer {
    let manifest = Manifest::from_yaml(&text("manifest.yaml")).unwrap();
    let enforcer = Enforcer::with_options(manifest, &keys(), EnforcerOptions::new().stored()).unwrap();
    enforcer.revocations().confirm(at(120));
    enforcer
}

fn restore(snapshot: &[u8]) -> Result<Run, runfence::Error> {
    enforcer().restore(SavedRun::new("run_1".parse()?, snapshot).secret(SECRET), at(120))
}

fn restored() -> Run {
    let run = restore(&bytes("snapshot.bin")).unwrap();
    run.load_ledger(&bytes("ledger.bin")).unwrap();
    run
}

fn refund(run: &Run, order: &str, amount: f64, approvals: &[Approval]) -> Verdict {
    let call = ToolCall::from_value("issue_refund", &json!({"order": order, "amount": amount}));
    run.check_tool(call.facts(&json!({"refundable": 100})).approvals(approvals), at(120))
}

fn list(name: &str) -> Revocations {
    let list = Revocations::new();
    list.merge(&bytes(name), &keys(), at(120)).unwrap();
    list
}

#[test]
fn the_key_file_holds_a_root_key_and_two_derived_ones() {
    let derived = ["approval", "credential:export"].map(|purpose| purpose.parse().unwrap());
    let retired = Keys::new("retired", &[0xee; 32]).unwrap().only(&derived).unwrap();
    let expected = Keys::new("golden", &(0..32).collect::<Vec<u8>>()).unwrap().and(retired).unwrap();
    assert_eq!(keys().to_key_file(), expected.to_key_file());
}

#[test]
fn the_manifest_keeps_its_digest_and_its_normal_form() {
    for name in ["manifest.yaml", "manifest.normal.json"] {
        let manifest = Manifest::from_yaml(&text(name)).unwrap();
        assert_eq!(manifest.digest().to_string(), text("manifest.digest"));
        assert_eq!(serde_json::to_string(&manifest).unwrap(), text("manifest.normal.json"));
    }
}

#[test]
fn the_request_shows_its_call_and_can_be_granted() {
    let service = ApprovalService::new(&keys()).unwrap();
    let request = service.open(&text("request.txt")).unwrap();
    assert_eq!(
        (request.id(), request.run_id().as_str(), request.subject()),
        (3, "run_1", &subject("acme", "u1"))
    );
    assert_eq!(
        (request.tool().as_str(), request.args().as_canonical()),
        ("issue_refund", r#"{"amount":5,"order":"A-3"}"#)
    );
    assert_eq!(request.facts().as_canonical(), r#"{"refundable":100}"#);
    assert_eq!(
        (request.rule(), request.quorum(), request.expires_at()),
        (Rule::ApprovalRequired, 1, at(86_403))
    );

    let grant = |by: &str| service.grant(&request, &approver(by), at(4));
    assert_eq!(grant("u1").unwrap_err().rule(), Rule::ApprovalInvalid);
    let _permit = refund(&restored(), "A-3", 5.0, &[grant("another").unwrap()]).allowed();
}

#[test]
fn the_approval_lifts_its_own_hold_and_no_other() {
    let (run, approvals) = (restored(), [text("approval.txt").into()]);
    assert_eq!(refund(&run, "A-3", 6.0, &approvals).denied(), Rule::ApprovalMismatch);
    assert_eq!(refund(&run, "A-3", 5.0, &[]).held().id(), 3);
    let _permit = refund(&run, "A-3", 5.0, &approvals).allowed();
}

#[test]
fn the_rejection_ends_its_hold() {
    let run = restored();
    assert_eq!(refund(&run, "A-4", 6.0, &[]).held().id(), 4);
    run.record_rejection(&text("rejection.txt").into(), at(120)).unwrap();
    assert_eq!(refund(&run, "A-4", 6.0, &[]).denied(), Rule::ApprovalRejected);
}

#[test]
fn the_binders_approval_is_good_once_and_the_stored_set_has_spent_it() {
    let (binder, approvals) = (Binder::new(&keys()).unwrap(), [text("binder-approval.txt").into()]);
    let redeem = |approvals: &[Approval], mut spent: SpentApprovals, now| {
        let people = binder.redeem("acme/refund", &json!({"amount": 50}), approvals, &mut spent, at(now));
        people.map(|people| people[0].to_string()).map_err(|denial| denial.rule())
    };
    assert_eq!(redeem(&approvals, SpentApprovals::default(), 1899), Ok("lead".to_owned()));
    assert_eq!(redeem(&approvals, SpentApprovals::default(), 1900), Err(Rule::ApprovalExpired));

    let spent = || serde_json::from_str(&text("spent-approvals.json")).unwrap();
    assert_eq!(redeem(&approvals, spent(), 1002), Err(Rule::ApprovalUsed));
    let forgotten =
        binder.grant("acme/refund", &json!({"amount": 50}), &"lead".parse().unwrap(), at(1)).unwrap();
    assert_eq!(redeem(&[forgotten], spent(), 2), Err(Rule::ApprovalExpired));
}

#[test]
fn the_credential_has_its_claims_and_answers_to_the_lists() {
    let (subject, run, tool) =
        (subject("acme", "u1"), "child".parse().unwrap(), "issue_refund".parse().unwrap());
    let args = Json::parse(r#"{"order":"A-1","amount":49.90}"#).unwrap();
    let expected = Expected::new().subject(&subject).run(&run).tool(&tool);
    let verify = |list: &Revocations, expected| {
        let verification =
            Verifier::new(&keys(), list).unwrap().verify(&text("credential.txt").into(), expected, at(120));
        verification.into_result().map_err(|denial| denial.rule())
    };

    let claims = verify(&list("revocations.bin"), expected.args(&args)).unwrap();
    assert_eq!((u64::from(claims.call_id()), claims.issued_at(), claims.expires_at()), (6, at(105), at(165)));
    assert_eq!(claims.manifest_digest().to_string(), text("manifest.digest"));
    assert_eq!(claims.approvers(), ["lead".parse().unwrap()]);
    assert_eq!(claims.idempotency_key(), restored().unknown_calls()[0].idempotency_key.as_deref());
    let verifier = Verifier::new(&keys(), &list("revocations.bin")).unwrap();
    let event = verifier.verify(&text("credential.txt").into(), expected.args(&args), at(120)).to_event();
    let [now, then] = [event, text("credential-verified.jsonl")].map(|line| line.parse::<Event>().unwrap());
    assert!(then.as_json().value().members().unwrap().all(|(name, value)| now.get(name) == Some(value)));
    assert_eq!(verify(&list("revocations.bin"), expected), Err(Rule::CredentialMismatch));
    assert_eq!(verify(&list("revocations-finished.bin"), expected.args(&args)), Err(Rule::CredentialRevoked));
    assert_eq!(verify(&Revocations::new(), expected.args(&args)), Err(Rule::PolicyUnavailable));
}

#[test]
fn the_snapshot_remembers_each_thing_that_its_run_had_done() {
    let run = restored();
    assert_eq!(run.ledger_keys(), ["69c030166cdf35e09ee2923e88e4648e"]);
    assert_eq!((run.subject(), run.deadline()), (&subject("acme", "u1"), Some(at(700))));
    let unknown: Vec<_> =
        run.unknown_calls().iter().map(|call| (call.call_id.into(), call.credential_expires_at)).collect();
    assert_eq!(unknown, [(6_u64, at(165)), (7, at(165))]);
    assert_eq!(run.check_reply(SECRET, at(120)).unwrap_err().rule(), Rule::SecretDetected);
    let without_secret = enforcer().restore(SavedRun::new(run.id().clone(), &bytes("snapshot.bin")), at(120));
    assert_eq!(without_secret.unwrap_err().kind(), ErrorKind::InvalidInput);

    assert_eq!(refund(&run, "A-1", 49.9, &[]).denied(), Rule::DuplicateRequest);
    assert_eq!(refund(&run, "A-2", 10.0, &[]).denied(), Rule::ApprovalRejected);
    assert_eq!(refund(&run, "A-5", 50.11, &[]).denied(), Rule::QuotaExceeded);
    assert_eq!(refund(&run, "A-5", 50.1, &[]).held().id(), 5);
    assert_eq!(refund(&run, "A-6", 1.0, &[]).denied(), Rule::TooManyHolds);

    let rule = |call| match restored().check_tool(call, at(120)) {
        Verdict::Allow(_) => None,
        Verdict::Hold(request) => Some(request.rule()),
        Verdict::Deny(denial) => Some(denial.rule()),
    };
    let cost = |cost: &str| ToolCall::new("find_contact", "").cost(cost.parse().unwrap());
    for (call, expected) in [
        (ToolCall::new("export", ""), Some(Rule::ToolRevoked)),
        (ToolCall::new("ops.run", r#"{"region":"us"}"#), Some(Rule::ArgumentInvalid)),
        (ToolCall::new("ops.run", r#"{"region":"eu"}"#), Some(Rule::ConditionDenied)),
        (ToolCall::new("send_email", r#"{"to":"ana@a.example"}"#), None),
        (ToolCall::new("send_email", r#"{"to":"bo@a.example"}"#), None),
        (ToolCall::new("send_email", r#"{"to":"eve@a.example"}"#), Some(Rule::UntrustedArgument)),
        (
            ToolCall::new("send_email", r#"{"to":"bo@a.example"}"#).idempotency_key("mail-1"),
            Some(Rule::IdempotencyConflict),
        ),
        (cost("1.1"), None),
        (cost("1.11"), Some(Rule::SpendBudgetExhausted)),
    ] {
        assert_eq!(rule(call), expected);
    }
}

const MAILER: &str = "tools: {allow: [find, send], rules: {find: {access: read}, send: {args: {to: {from: [{tool: find}]}}, other_args: allow}}}";

/// Its run mailed `ann`, in a long text that named `eve` and 12. Then it lost the result that gave `ann`, and
/// looked all five up.
#[test]
fn a_snapshot_knows_the_echoes_of_its_old_writes_and_the_values_in_use() {
    let (enforcer, saved) =
        (Enforcer::new(manifest(MAILER), &keys()).unwrap(), bytes("snapshot-old-writes.bin"));
    enforcer.revocations().confirm(at(120));
    let run = enforcer.restore(SavedRun::new("run_1".parse().unwrap(), &saved), at(120)).unwrap();
    let values =
        [json!("ann@a.example"), json!("bob@a.example"), json!(13), json!("eve@b.example"), json!(12)];
    let allowed = values.map(|to| {
        matches!(run.check_tool(ToolCall::from_value("send", &json!({"to": to})), at(120)), Verdict::Allow(_))
    });
    assert_eq!(allowed, [true, true, true, false, false]);
}

#[test]
fn the_snapshots_open_call_can_be_settled_and_its_child_goes_on() {
    let run = restored();
    run.settle(6.into(), Outcome::Failed, at(120)).unwrap();
    let child = run.find(&"child".parse().unwrap()).unwrap();
    assert_eq!(refund(&child, "A-1", 100.0, &[]).held().quorum(), 2);
}

#[test]
fn the_ledger_counts_toward_the_users_next_run_for_a_day() {
    let enforcer = enforcer()
        .with_manifest(Manifest::from_yaml(&text("manifest.yaml").replace("kill_switch", "#")).unwrap());
    let rule = |amount, now| {
        let run = enforcer.start(new_run("run_2").var("region", "eu"), at(now)).unwrap();
        run.load_ledger(&bytes("ledger.bin")).unwrap();
        refund(&run, "A-9", amount, &[]).complete(at(now)).unwrap()
    };
    assert_eq!([rule(70.1, 86_504), rule(70.11, 86_504)], [Rule::ApprovalRequired, Rule::QuotaExceeded]);
    assert_eq!(rule(70.11, 86_505), Rule::ApprovalRequired);
}

#[test]
fn the_revocation_list_has_an_entry_of_each_kind() {
    let list = list("revocations.bin");
    assert_eq!((list.len(), list.confirmed_at()), (6, Some(at(100))));
    let options = EnforcerOptions::new().revocations(&list);
    let enforcer = Enforcer::with_options(manifest("tools: {allow: ['*']}"), &keys(), options).unwrap();
    let before = |seconds: u64| Timestamp::from_unix_millis(at(0).unix_millis() - seconds * 1000);
    let killed = Some(Rule::RunKilled);
    let rule = |run: &str, tenant, user, tool, now| {
        let run =
            enforcer.start(NewRun::new(run.parse().unwrap(), subject(tenant, user), [1; 16]), now).unwrap();
        run.check_tool(ToolCall::new(tool, ""), now).complete(now)
    };
    assert_eq!(rule("run_9", "acme", "u1", "look", at(0)), killed);
    assert_eq!(rule("run_1", "globex", "u1", "look", at(0)), killed);
    assert_eq!(rule("run_1", "acme", "u1", "export", at(0)), Some(Rule::ToolRevoked));
    assert_eq!([499, 500].map(|now| rule("run_1", "acme", "u9", "look", at(now))), [killed, None]);
    assert_eq!([101, 100].map(|ago| rule("run_1", "acme", "u1", "look", before(ago))), [killed, None]);

    // With the entry for everything gone too, the mark of what was shed still kills what is older.
    list.prune(Duration::ZERO, at(300));
    assert_eq!((list.len(), rule("run_1", "acme", "u1", "look", before(900_001))), (5, killed));
}

#[test]
fn both_logs_verify_and_tell_the_same_story() {
    let [full, digest] = ["log-full.jsonl", "log-digest.jsonl"].map(|name| {
        let report = verify_log(&text(name), &keys()).unwrap();
        assert_eq!((report.runs, report.unfinished.len()), (2, 0));
        text(name).lines().map(|line| line.parse().unwrap()).collect::<Vec<Event>>()
    });
    let story = |events: &[Event]| -> Vec<_> {
        events.iter().map(|event| (event.time(), event.name().to_owned(), event.rule())).collect()
    };
    assert_eq!(story(&full), story(&digest));
    let rules: Vec<_> = full.iter().filter_map(Event::rule).collect();
    assert_eq!(rules[3..], [Rule::ApprovalRequired, Rule::ArgumentsMalformed, Rule::PathDenied]);
    assert!(
        text("log-full.jsonl").contains("ana@a.example")
            && !text("log-digest.jsonl").contains("ana@a.example")
    );
}

#[test]
fn each_digest_in_the_log_is_the_keyed_hash_of_its_payload() {
    let page = include_str!("../../docs/contributing/formats.md");
    let key = page.lines().find_map(|line| line.strip_prefix("the log's digest key")).unwrap().trim();
    let key = *blake3::Hash::from_hex(key).unwrap().as_bytes();
    let digest = |payload: &str| blake3::keyed_hash(&key, payload.as_bytes()).to_hex()[..32].to_owned();

    let mut seen = BTreeSet::new();
    for (full, brief) in text("log-full.jsonl").lines().zip(text("log-digest.jsonl").lines()) {
        let [full, brief] = [full, brief].map(|line| Json::parse(line).unwrap());
        for (member, logged) in brief.value().members().unwrap() {
            let Some(name) = member.strip_suffix("_digest") else { continue };
            let whole = full.get(name).unwrap();
            let is_text = name.ends_with("text") || full.get("plain_text").is_some();
            let payload = if is_text { whole.as_str().unwrap().to_owned() } else { whole.to_canonical() };
            assert_eq!(logged.as_str().unwrap(), digest(&payload), "{brief}");
            seen.insert(name.to_owned());
        }
    }
    assert_eq!(Vec::from_iter(seen), ["args", "args_text", "facts", "result", "text", "vars"]);

    let run = Enforcer::new(manifest(""), &keys()).unwrap().start(new_run("run_1"), at(0)).unwrap();
    run.intent("Look up Bo", at(0)).unwrap();
    assert_eq!(events(&run)[1].text("text_digest").unwrap(), digest("Look up Bo"));
}

#[test]
fn the_snapshot_continues_the_log_that_was_written_up_to_it() {
    let log = text("log-full.jsonl");
    let before =
        log.split_inclusive('\n').take_while(|line| line.parse::<Event>().unwrap().time() <= at(110));
    let run = restored();
    run.finish(at(120));
    let log = before.collect::<String>() + run.save(at(120)).unwrap().events_jsonl();
    assert_eq!(verify_log(&log, &keys()).unwrap().unfinished, [""; 0]);
}

#[test]
fn a_later_version_is_refused_by_name() {
    let mut later = bytes("snapshot.bin");
    later["rfsnap.".len()] = 99;
    let error = restore(&later).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LaterVersion);
    assert!(error.to_string().contains("version 99"), "{error}");
}

#[test]
fn every_step_of_the_scenario_passes() {
    let mut scenario = Scenario::from_yaml(&text("scenario.yaml")).unwrap();
    scenario.supply_manifest("manifest.yaml", Manifest::from_yaml(&text("manifest.yaml")).unwrap());
    let mut steps = 0;
    for case in Runner::new(&keys()).unwrap().run(&scenario) {
        for step in case.unwrap().steps() {
            assert!(step.passed(), "line {}: {step}", step.line());
            steps += 1;
        }
    }
    assert_eq!(steps, 37);
}

#[test]
fn no_delta_follows_a_snapshot_of_version_1() {
    let manifest = Manifest::from_yaml(&text("manifest.yaml")).unwrap();
    let enforcer = Enforcer::with_options(manifest, &keys(), EnforcerOptions::new().deltas()).unwrap();
    enforcer.revocations().confirm(at(120));
    let snapshot = bytes("snapshot.bin");
    let run = enforcer.restore(SavedRun::new("run_1".parse().unwrap(), &snapshot).secret(SECRET), at(120));
    assert!(run.unwrap().save(at(120)).unwrap().snapshot().is_base());
}
