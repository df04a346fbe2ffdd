//! Restoring a snapshot: time, manifests, secrets, children, size, and damage.

use proptest::prelude::*;
use runfence::{
    ApprovalService, Enforcer, ErrorKind, Event, Keys, NewChild, NewRun, Rule, Run, SavedRun, ToolCall,
    ToolResult,
};

use crate::lasting_store::{Store, replica, verify_log};
use crate::seeded;
use crate::support::{VerdictExt, approver, at, grant, keys, manifest, new_run, subject};

const LOOK: &str = "tools: {allow: [look]}";
const SECRET: &str = "correct-Horse-battery";

fn started(yaml: &str) -> (Store, Run) {
    let store = Store::default();
    let run = store.start(&replica(yaml), new_run("run_1"));
    (store, run)
}

fn refusal(enforcer: &Enforcer, saved: SavedRun<'_>, seconds: u64) -> ErrorKind {
    enforcer.restore(saved, at(seconds)).unwrap_err().kind()
}

#[test]
fn the_lifetime_stops_for_a_suspended_run_and_not_for_a_saved_one() {
    let yaml = "runtime: {lifetime_seconds: 45}";
    let (mut store, run) = started(yaml);
    store.save(&run, at(10));
    assert_eq!(
        store.restore(&replica(yaml), at(1000)).check_running(at(0)).unwrap_err().rule(),
        Rule::RunExpired
    );

    store.suspend(&run, at(20));
    store.suspend(&store.restore(&replica(yaml), at(1000)), at(1005));
    let run = store.restore(&replica(yaml), at(5000));
    assert_eq!(run.deadline(), Some(at(5020)));
    run.check_running(at(5019)).unwrap();
    assert_eq!(run.check_running(at(5020)).unwrap_err().rule(), Rule::RunExpired);
}

#[test]
fn a_replica_with_a_slow_clock_gives_a_run_no_time_back() {
    let yaml = "runtime: {lifetime_seconds: 45}";
    let (mut store, run) = started(yaml);
    store.suspend(&run, at(45));
    assert_eq!(
        store.restore(&replica(yaml), at(1)).check_running(at(1)).unwrap_err().rule(),
        Rule::RunExpired
    );
}

#[test]
fn an_approval_goes_on_ageing_while_its_run_is_suspended() {
    let yaml = "tools: {allow: [refund], rules: {refund: {access: write}}}";
    let (mut store, run) = started(yaml);
    let approvals = [grant(&run.check_tool(ToolCall::new("refund", ""), at(0)).held(), "lead", at(0))];
    store.suspend(&run, at(0));
    let present = |now| {
        store.restore(&replica(yaml), now).check_tool(ToolCall::new("refund", "").approvals(&approvals), now)
    };
    let _permit = present(at(899)).allowed();
    assert_eq!(present(at(900)).denied(), Rule::ApprovalExpired);
}

#[test]
fn a_snapshot_lasts_thirty_days_or_the_shorter_age_of_its_old_and_new_manifests() {
    let (default, short) = (LOOK, "runtime: {snapshot_max_age_seconds: 100}");
    for (saved_under, restored_under, age) in
        [(default, default, 30 * 86_400), (short, default, 100), (default, short, 100)]
    {
        let (mut store, run) = started(saved_under);
        store.suspend(&run, at(7));
        let (enforcer, saved) = (replica(restored_under), store.saved("run_1").move_to_new_manifest());
        enforcer.restore(saved.clone(), at(7 + age - 1)).unwrap();
        assert_eq!(refusal(&enforcer, saved, 7 + age), ErrorKind::Denied(Rule::RunExpired));
    }
}

const OLD: &str = "
tools:
  allow: [pay, refund]
  rules: {pay: {access: constrained_write}, refund: {access: write}}
quotas:
  - {tools: [pay], sum: amount, max: 1000}
  - {tools: [pay], max: 50, per: user, window_seconds: 3600}";

fn moved(store: &Store, yaml: &str) -> Run {
    store.load_ledgers(replica(yaml).restore(store.saved("run_1").move_to_new_manifest(), at(0)).unwrap())
}

#[test]
fn another_manifest_is_refused_unless_the_run_is_moved_but_another_layout_is_not() {
    let (mut store, run) = started(OLD);
    store.save(&run, at(0));
    assert_eq!(
        refusal(&replica(&OLD.replace("1000", "999")), store.saved("run_1"), 0),
        ErrorKind::InvalidState
    );
    store.restore(&replica(&format!("# reviewed\n{}", OLD.replace("1000", "1e3"))), at(0));
}

#[test]
fn a_moved_run_keeps_what_it_has_spent() {
    let (mut store, run) = started(OLD);
    store.call(&run, "pay", r#"{"amount":60}"#);
    for (yaml, amount, rule) in [
        (OLD.replace("1000", "100"), 40, None),
        (OLD.replace("1000", "100"), 41, Some(Rule::QuotaExceeded)),
        (OLD.replace("1000", "999"), 60, Some(Rule::DuplicateRequest)),
        (OLD.replace("50", "1"), 1, Some(Rule::QuotaExceeded)),
        (format!("{OLD}\nlimits: {{max_tool_calls: 1}}"), 1, Some(Rule::CallBudgetExhausted)),
    ] {
        let run = moved(&store, &yaml);
        let verdict =
            run.check_tool(ToolCall::from_value("pay", &serde_json::json!({"amount": amount})), at(0));
        run.save(at(0)).unwrap().confirm();
        assert_eq!(verdict.complete(at(0)), rule, "{amount} under {yaml}");
    }
}

#[test]
fn a_move_to_other_rules_voids_approvals_even_if_the_run_moves_back_and_keeps_rejections() {
    let (mut store, run) = started(OLD);
    let (wanted, unwanted) =
        (|| ToolCall::new("refund", r#"{"n":1}"#), || ToolCall::new("refund", r#"{"n":2}"#));
    let approvals = [grant(&run.check_tool(wanted(), at(0)).held(), "lead", at(0))];
    let request = run.check_tool(unwanted(), at(0)).held();
    let rejection = ApprovalService::new(&keys()).unwrap().reject(&request, &approver("lead"), at(0));
    run.record_rejection(&rejection.unwrap(), at(0)).unwrap();
    store.save(&run, at(0));
    let _not_moved = moved(&store, OLD).check_tool(wanted().approvals(&approvals), at(0)).allowed();

    for yaml in [&OLD.replace("refund: {access: write", "refund: {cost: 1, access: write"), OLD] {
        let run = moved(&store, yaml);
        assert_eq!(run.check_tool(wanted().approvals(&approvals), at(0)).denied(), Rule::ApprovalMismatch);
        assert_eq!(run.check_tool(unwanted(), at(0)).denied(), Rule::ApprovalRejected);
        store.save(&run, at(0));
    }
    assert_eq!(store.log.matches(r#""moved":true"#).count(), 2);
    let run = moved(&store, OLD);
    let fresh = [grant(&run.check_tool(wanted(), at(0)).held(), "lead", at(0))];
    let _permit = run.check_tool(wanted().approvals(&fresh), at(0)).allowed();
}

#[test]
fn a_restore_can_change_a_variable_and_a_move_must_give_the_new_ones() {
    let yaml = "vars: [region]\ntools: {allow: [look], rules: {look: {args: {in: {equals: {var: region}}}}}}";
    let mut store = Store::default();
    store.save(&store.start(&replica(yaml), new_run("run_1").var("region", "eu")), at(0));
    let run = replica(yaml).restore(store.saved("run_1").var("region", "us"), at(0)).unwrap();
    assert_eq!(
        run.check_tool(ToolCall::new("look", r#"{"in":"eu"}"#), at(0)).denied(),
        Rule::ArgumentInvalid
    );

    let (new, saved) =
        (replica(&yaml.replace("[region]", "[region, tier]")), store.saved("run_1").move_to_new_manifest());
    assert_eq!(refusal(&new, saved.clone(), 0), ErrorKind::InvalidInput);
    let run = new.restore(saved.var("tier", &1), at(0)).unwrap();
    let _permit = run.check_tool(ToolCall::new("look", r#"{"in":"eu"}"#), at(0)).allowed();
}

#[test]
fn a_snapshot_never_holds_a_secret_whenever_it_was_registered() {
    let yaml = "tools: {allow: [pay], rules: {pay: {access: constrained_write}}}";
    for known_from_the_start in [true, false] {
        let (mut store, new) = (Store::default(), new_run("run_1").keep_provenance());
        let new = if known_from_the_start { new.secret(SECRET) } else { new.var("token", SECRET) };
        let run = store.start(&replica(yaml), new);
        run.user_message(&format!("my password is {SECRET}"), at(0)).unwrap();
        store.call(&run, "pay", &format!(r#"{{"note":"{SECRET}"}}"#));
        let _open = run.check_tool(ToolCall::new("pay", r#"{"n":1}"#).idempotency_key(SECRET), at(0));
        let permit = run.check_tool(ToolCall::new("pay", ""), at(0)).allowed();
        store.save(&run, at(0));
        let _shown = permit.succeed(ToolResult::text(SECRET), at(0)).unwrap();
        run.add_secret(SECRET).unwrap();
        store.save(&run, at(0));
        let text = String::from_utf8_lossy(store.bytes("run_1")).to_lowercase();
        assert!(text.contains("my password is") && !text.contains(&SECRET.to_lowercase()), "{text}");
    }
}

#[test]
fn a_run_is_restored_only_with_its_secrets_unless_the_host_gives_them_up() {
    let mut store = Store::default();
    store.save(&store.start(&replica(LOOK), new_run("run_1").secret(SECRET)), at(0));
    let saved = store.saved("run_1");
    assert_eq!(refusal(&replica(LOOK), saved.clone(), 0), ErrorKind::InvalidInput);
    assert_eq!(
        refusal(&replica(LOOK), saved.clone().secret("another-secret-value"), 0),
        ErrorKind::InvalidInput
    );

    let reply = |saved| replica(LOOK).restore(saved, at(0)).unwrap().check_reply(SECRET, at(0));
    assert_eq!(reply(saved.clone().secret(SECRET)).unwrap_err().rule(), Rule::SecretDetected);
    reply(saved.forget_missing_secrets()).unwrap();
}

#[test]
fn children_come_back_under_their_own_manifests_with_what_they_spent() {
    let (yaml, narrow) = (
        "tools: {allow: [look, pay]}\nlimits: {max_tool_calls: 3}",
        manifest(&format!("{LOOK}\nlimits: {{max_tool_calls: 1}}")),
    );
    let (mut store, run) = started(yaml);
    let [live, done] = ["live", "done"].map(|id| id.parse::<runfence::RunId>().unwrap());
    let child = run.delegate(NewChild::new(live.clone(), narrow.clone()), at(0)).unwrap();
    store.call(&child, "look", "");
    run.delegate(NewChild::new(done.clone(), manifest("")), at(0)).unwrap().finish(at(0));
    store.suspend(&child, at(0));

    assert_eq!(refusal(&replica(yaml), store.saved("run_1"), 0), ErrorKind::InvalidInput);
    assert_eq!(
        refusal(&replica(yaml), store.saved("run_1").child_manifest(manifest(LOOK)), 0),
        ErrorKind::InvalidInput
    );
    let run = replica(yaml).restore(store.saved("run_1").child_manifest(narrow), at(0)).unwrap();
    let child = run.find(&live).unwrap();
    assert_eq!(store.call(&child, "pay", ""), Some(Rule::ToolNotAllowlisted));
    assert_eq!(store.call(&child, "look", ""), Some(Rule::CallBudgetExhausted));
    assert_eq!(store.call(&run.find(&done).unwrap(), "look", ""), Some(Rule::RunClosed));
    assert_eq!([(); 3].map(|()| store.call(&run, "pay", "")), [None, None, Some(Rule::CallBudgetExhausted)]);

    run.finish(at(0));
    store.save(&run, at(0));
    let report = verify_log(&store.log, &keys()).unwrap();
    assert_eq!((report.runs, report.unfinished.len()), (3, 0));
}

const UUID: &str = "3f2b8c1e-7a4d-4e9b-b6c5-0d1e2f3a4b5c";

/// A support conversation: two messages, three lookups, an approved refund that is open, and a held one.
fn typical() -> (Enforcer, Store, Run) {
    let enforcer = replica(
        "
tools:
  allow: [lookup_shipment, lookup_order, issue_refund]
  rules: {issue_refund: {access: write, cost: 0.05}}
quotas:
  - {tools: [issue_refund], sum: amount, max: 800}
  - {tools: [issue_refund], sum: amount, max: 400, per: user, window_seconds: 86400}",
    );
    let mut store = Store::default();
    let run = store.start(
        &enforcer,
        NewRun::new(UUID.parse().unwrap(), subject(UUID, UUID), [1; 16])
            .secret(SECRET)
            .var("region", "eu-west"),
    );
    run.user_message("Where is my parcel? It is shipment S-1042.", at(0)).unwrap();
    for tool in ["lookup_shipment", "lookup_order", "lookup_order"] {
        store.call(&run, tool, r#"{"id":"S-1042"}"#);
    }
    run.user_message("It is lost, then. Please refund both orders.", at(0)).unwrap();
    let refund = || ToolCall::new("issue_refund", r#"{"order":"A-1","amount":49.90}"#);
    let approvals = [grant(&run.check_tool(refund(), at(0)).held(), "lead", at(0))];
    let _permit = run.check_tool(refund().approvals(&approvals), at(0)).allowed();
    store.call(&run, "issue_refund", r#"{"order":"A-2","amount":12}"#);
    (enforcer, store, run)
}

#[test]
fn a_typical_snapshot_is_under_three_kibibytes_with_its_pending_request() {
    let size = typical().1.bytes(UUID).len();
    println!("a typical snapshot has {size} bytes");
    assert!(size < 3072, "{size}");
}

#[test]
fn a_snapshot_restores_only_as_its_own_run_and_under_its_own_key() {
    let (enforcer, store, run) = typical();
    let saved = |id: &str, key| SavedRun::new(id.parse().unwrap(), store.bytes(key)).secret(SECRET);
    let ledger = &run.ledger_keys()[0];
    assert_eq!(refusal(&enforcer, saved("run_2", UUID), 0), ErrorKind::InvalidInput);
    assert_eq!(refusal(&enforcer, saved(UUID, ledger), 0), ErrorKind::BadSignature);
    assert_eq!(run.load_ledger(store.bytes(UUID)).unwrap_err().kind(), ErrorKind::BadSignature);
    enforcer.rotate_keys(&Keys::new("k1", &[8; 32]).unwrap()).unwrap();
    assert_eq!(refusal(&enforcer, saved(UUID, UUID), 0), ErrorKind::BadSignature);
}

/// Checks that `open` takes `bytes`, and refuses them with any bit flipped, cut anywhere, or edited at random.
pub fn assert_any_change_is_refused(bytes: &[u8], open: impl Fn(&[u8]) -> Result<(), runfence::Error>) {
    open(bytes).unwrap();
    let refused = |changed: &[u8]| {
        open(changed)
            .is_err_and(|error| matches!(error.kind(), ErrorKind::BadSignature | ErrorKind::LaterVersion))
    };
    for index in 0..bytes.len() {
        assert!(refused(&bytes[..index]), "cut at {index}");
        for bit in 0..8 {
            let mut changed = bytes.to_vec();
            changed[index] ^= 1 << bit;
            assert!(refused(&changed), "bit {bit} of byte {index}");
        }
    }
    assert!(refused(&[bytes, b"\n"].concat()));
    proptest!(seeded(), |(from in 0..=bytes.len(), cut in 0..40_usize, put in prop::collection::vec(any::<u8>(), 0..40))| {
        let changed = [&bytes[..from], &put, &bytes[bytes.len().min(from + cut)..]].concat();
        prop_assert!(changed == bytes || refused(&changed));
    });
}

#[test]
fn any_change_to_a_snapshot_or_a_ledger_is_refused() {
    let (enforcer, store, run) = typical();
    assert_any_change_is_refused(store.bytes(UUID), |bytes| {
        enforcer.restore(SavedRun::new(UUID.parse()?, bytes).forget_missing_secrets(), at(0)).map(drop)
    });
    assert_any_change_is_refused(store.bytes(&run.ledger_keys()[0]), |bytes| run.load_ledger(bytes));
}

const CAPPED: &str = "
vars: [cap]
audit: {payloads: full}
tools: {allow: [pay], rules: {pay: {args: {amount: {type: integer, max: {var: cap}}}}}}";

fn child(id: &str, yaml: &str) -> NewChild {
    NewChild::new(id.parse().unwrap(), manifest(yaml))
}

fn logged(store: &Store, name: &str) -> Vec<Event> {
    store
        .log
        .lines()
        .map(|line| line.parse::<Event>().unwrap())
        .filter(|event| event.name() == name)
        .collect()
}

#[test]
fn a_variable_given_to_a_restore_is_applied_logged_kept_and_passed_to_those_that_inherited_it() {
    let (mut store, process) = (Store::default(), replica(CAPPED));
    let root = store.start(&process, new_run("run_1").var("cap", &500));
    root.delegate(child("heir", CAPPED), at(0)).unwrap().delegate(child("heir.heir", CAPPED), at(0)).unwrap();
    root.delegate(child("own", CAPPED).var("cap", &5), at(0)).unwrap();
    store.suspend(&root, at(0));

    let largest = |root: &Run| {
        ["run_1", "heir", "heir.heir", "own"].map(|id| {
            let run = root.find(&id.parse().unwrap()).unwrap();
            [900, 500, 50, 5].into_iter().find(|amount| {
                let verdict =
                    run.check_tool(ToolCall::new("pay", &format!(r#"{{"amount":{amount}}}"#)), at(1));
                matches!(verdict, runfence::Verdict::Allow(_))
            })
        })
    };
    for cap in [50, 900] {
        let changed = process.restore(store.saved("run_1").var("cap", &cap), at(1)).unwrap();
        store.suspend(&changed, at(1));
        assert_eq!(largest(&store.restore(&process, at(1))), [cap, cap, cap, 5].map(Some));
    }
    let caps = logged(&store, "run_restored").into_iter().map(|event| event.get("vars").is_some());
    assert_eq!(caps.collect::<Vec<_>>(), [true, true, true, false].repeat(2));
}

#[test]
fn a_child_logs_digests_if_it_or_a_run_above_it_asks_for_them_also_after_a_restore() {
    let [full, digest] =
        ["full", "digest"].map(|payloads| format!("{LOOK}\naudit: {{payloads: {payloads}}}"));
    let (mut store, root) = started(&full);
    root.delegate(child("open", &full), at(0)).unwrap();
    root.delegate(child("shy", &digest), at(0)).unwrap().delegate(child("shy.open", &full), at(0)).unwrap();
    let look = |store: &mut Store, root: &Run| {
        for id in ["run_1", "open", "shy", "shy.open"] {
            assert_eq!(store.call(&root.find(&id.parse().unwrap()).unwrap(), "look", "{}"), None);
        }
    };
    look(&mut store, &root);
    let restored = replica(&full).restore(store.saved("run_1").child_manifest(manifest(&digest)), at(0));
    look(&mut store, &restored.unwrap());
    let whole = logged(&store, "tool_request").into_iter().map(|event| event.get("args").is_some());
    assert_eq!(whole.collect::<Vec<_>>(), [true, true, false, false].repeat(2));
}

#[test]
fn a_snapshot_lasts_no_longer_than_an_unfinished_child_allows() {
    let brief = "runtime: {snapshot_max_age_seconds: 60}";
    for finished in [false, true] {
        let (mut store, root) = started(LOOK);
        let child = root.delegate(child("child", brief), at(0)).unwrap();
        if finished {
            child.finish(at(0));
        }
        store.suspend(&root, at(0));
        let restore = |seconds| {
            replica(LOOK).restore(store.saved("run_1").child_manifest(manifest(brief)), at(seconds))
        };
        let refusals = [59, 60].map(|seconds| restore(seconds).err().map(|error| error.kind()));
        assert_eq!(refusals, [None, (!finished).then_some(ErrorKind::Denied(Rule::RunExpired))]);
    }
}

#[test]
fn a_move_at_a_restore_dates_earlier_denials_at_the_restore() {
    let run = crate::support::start("limits: {max_denials: 1}");
    assert_eq!(run.check_tool(ToolCall::new("wipe", "{}"), at(0)).denied(), Rule::ToolNotAllowlisted);
    let snapshot = run.suspend(at(0)).unwrap().snapshot().clone();
    let saved = SavedRun::new(run.id().clone(), snapshot.bytes()).move_to_new_manifest();
    let run =
        replica("limits: {max_denials: 1, denials_window_seconds: 60}").restore(saved, at(1000)).unwrap();
    assert_eq!(run.check_running(at(1059)).unwrap_err().rule(), Rule::TooManyDenials);
    run.check_running(at(1060)).unwrap();
}

#[test]
fn a_rejection_binds_a_call_that_is_no_longer_held_whichever_tools_are_held_since() {
    let yaml = "tools: {allow: [Pay, send], rules: {send: {access: write}, \
                Pay: {facts: {risky: {type: boolean}}, when: [{facts: {risky: {equals: true}}, then: hold}]}}}";
    let pay = |run: &Run, risky: bool| {
        run.check_tool(ToolCall::new("Pay", "{}").facts(&serde_json::json!({"risky": risky})), at(0))
    };
    let (mut store, run) = started(yaml);
    store.save(&run, at(0));
    let before_the_request = moved(&store, yaml);
    let request = pay(&run, true).held();
    let rejection =
        ApprovalService::new(&keys()).unwrap().reject(&request, &approver("lead"), at(0)).unwrap();
    run.record_rejection(&rejection, at(0)).unwrap();
    store.save(&run, at(0));

    // This copy never made the request, and knows of another tool's.
    before_the_request.check_tool(ToolCall::new("send", "{}"), at(0)).held();
    before_the_request.record_rejection(&rejection, at(0)).unwrap();
    for run in [moved(&store, yaml), before_the_request, run] {
        run.check_tool(ToolCall::new("send", "{}"), at(0)).held();
        assert_eq!(pay(&run, false).denied(), Rule::ApprovalRejected);
    }
}

#[test]
fn a_live_move_takes_the_new_manifests_bound_on_waiting_events() {
    let run = crate::support::start("");
    run.move_to(crate::support::manifest("audit: {max_buffered_events: 64}"), at(0)).unwrap();
    assert!((0..70).any(|_| run.intent("go on", at(0)).is_err()));
}

#[test]
fn a_move_that_changes_nothing_is_no_error_even_after_the_end() {
    let run = crate::support::start("");
    run.finish(at(0));
    assert_eq!(run.move_to(run.manifest().clone(), at(0)), Ok(()));
}

#[test]
fn a_stored_run_moves_to_shared_quotas_only_if_those_are_stored() {
    let quotas = "tools: {allow: [t]}\nquotas: [{tools: [t], max: 1, per: user, window_seconds: 9}]";
    let moves = |enforcer: runfence::Enforcer| {
        let run = enforcer.start(crate::support::new_run("run_1"), at(0)).unwrap();
        run.save(at(0)).unwrap().confirm();
        run.move_to(crate::support::manifest(quotas), at(0)).is_ok()
    };
    assert_eq!([crate::lasting_store::replica(""), crate::support::enforcer("")].map(moves), [true, false]);
}

#[test]
fn a_snapshot_leaves_out_the_members_that_hold_their_defaults() {
    let run = crate::data_support::prompted(&crate::provenance::policy("[prompt]"), "Hello");
    let snapshot = String::from_utf8_lossy(&crate::data_support::snapshot(&run)).into_owned();
    assert!(snapshot.contains(r#""prompt":"Hello"#));
    for member in
        ["unlogged_pause", "model_spend", "asked", "remembered", "repeats", "user_links", "old_writes"]
    {
        assert!(!snapshot.contains(&format!("\"{member}\":")), "{member} in {snapshot}");
    }
}
