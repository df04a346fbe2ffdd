//! Reserving and settling model spending. `scenarios/core/model-spend.yaml` has the caps' arithmetic.

use std::thread;

use runfence::{Decimal, Enforcer, ErrorKind, Rule, Run};

use crate::lasting_store::{Store, replica};
use crate::support::{at, call, enforcer, keys, manifest, new_run, start};

const PER_USER: &str = "model_spend: [{max: 10, per: user, window_seconds: 3600}]";

fn money(text: &str) -> Decimal {
    text.parse().unwrap()
}

fn left(run: &Run) -> String {
    run.spend_left(at(0)).unwrap().unwrap().to_string()
}

#[test]
fn what_is_left_is_the_least_under_any_enforced_limit() {
    let tools = "tools: {allow: [t], rules: {t: {cost: 3}}}";
    let run = start(&format!("{tools}\nlimits: {{max_spend: 6}}\nmodel_spend: [{{max: 4}}]"));
    let reservation = run.reserve_spend(&money("1"), at(0)).unwrap();
    assert_eq!(left(&run), "3");
    assert_eq!((call(&run, "t", ""), &*left(&run)), (None, "2"));
    run.settle_spend(reservation.id, &money("9"), at(0)).unwrap();
    assert_eq!((call(&run, "t", ""), &*left(&run)), (Some(Rule::SpendBudgetExhausted), "0"));

    let observed = start("model_spend: [{max: 1}]\nobserve: {reason: a trial}");
    let _over = observed.reserve_spend(&money("2"), at(0)).unwrap();
    assert_eq!(observed.spend_left(at(0)), Ok(None));
    assert!(observed.events().as_jsonl().contains(r#""would_deny":"spend_budget_exhausted""#));
}

#[test]
fn a_call_that_has_the_last_of_a_cap_is_not_cancelled_until_it_is_settled() {
    let run = start(PER_USER);
    let reservation = run.reserve_spend(&money("10"), at(0)).unwrap();
    run.check_running(at(0)).unwrap();
    run.settle_spend(reservation.id, &money("10"), at(0)).unwrap();
    assert_eq!(run.check_running(at(0)).unwrap_err().reason().key(), Some("model_spend[0]"));
    run.check_running(at(3600)).unwrap();
}

#[test]
fn a_reservation_is_settled_once_and_never_for_less_than_nothing() {
    let run = start(PER_USER);
    assert!(run.reserve_spend(&money("-1"), at(0)).is_err());
    let id = run.reserve_spend(&money("4"), at(0)).unwrap().id;
    assert!(
        run.settle_spend(id, &money("-1"), at(0)).is_err()
            && run.settle_cost(id, &money("0"), at(0)).is_err()
    );
    run.settle_spend(id, &money("3"), at(0)).unwrap();
    assert!(run.settle_spend(id, &money("0"), at(0)).is_err());
    assert_eq!((&*left(&run), run.reservations()), ("7", vec![]));
}

#[test]
fn a_reservation_that_a_crash_drops_stays_charged_and_can_still_be_settled() {
    let mut store = Store::default();
    let run = store.start(&replica(PER_USER), new_run("run_1"));
    let reservation = run.reserve_spend(&money("6"), at(0)).unwrap();
    store.save(&run, at(0));
    drop(run);
    let others = |store: &Store| left(&store.start(&replica(PER_USER), new_run("run_2")));
    assert_eq!(others(&store), "4");

    let unloaded = replica(PER_USER).restore(store.saved("run_1"), at(0)).unwrap();
    let refusals = [
        unloaded.reserve_spend(&money("5"), at(0)).map(drop),
        unloaded.settle_spend(reservation.id, &money("1"), at(0)),
        unloaded.charge(&money("1"), at(0)),
        unloaded.spend_left(at(0)).map(drop).map_err(Into::into),
    ];
    assert_eq!(refusals.map(|it| it.unwrap_err().kind()), [ErrorKind::Denied(Rule::PolicyUnavailable); 4]);

    let run = store.restore(&replica(PER_USER), at(0));
    run.settle_spend(run.reservations()[0].id, &money("1"), at(0)).unwrap();
    store.save(&run, at(0));
    assert_eq!(others(&store), "9");
}

#[test]
fn two_replicas_cannot_both_commit_the_last_of_a_cap() {
    let mut store = Store::default();
    let runs = ["run_1", "run_2"].map(|id| store.start(&replica(PER_USER), new_run(id)));
    let wins = runs.map(|run| {
        let _reservation = run.reserve_spend(&money("6"), at(0)).unwrap();
        store.try_commit(run.save(at(0)).unwrap())
    });
    assert_eq!(wins, [true, false]);
}

#[test]
fn parallel_runs_reserve_no_more_than_the_cap() {
    let enforcer = enforcer(PER_USER);
    let granted = |nth| {
        let run = enforcer.start(new_run(&format!("run_{nth}")), at(0)).unwrap();
        (0..50).filter(|_| run.reserve_spend(&money("0.1"), at(0)).is_ok()).count()
    };
    let total: usize = thread::scope(|scope| {
        [1, 2, 3, 4]
            .map(|nth| scope.spawn(move || granted(nth)))
            .into_iter()
            .map(|it| it.join().unwrap())
            .sum()
    });
    assert_eq!(total, 100);
}

#[test]
fn reservations_that_are_never_settled_stay_charged_in_bounded_state() {
    let run = start("model_spend: [{max: 2000}]");
    let ids: Vec<_> = (0..1030).map(|_| run.reserve_spend(&money("1"), at(0)).unwrap().id).collect();
    assert_eq!((run.reservations().len(), &*left(&run)), (1024, "970"));
    assert!(run.settle_spend(ids[0], &money("0"), at(0)).is_err());
}

#[test]
fn model_spending_and_a_tool_named_model_share_no_ledger() {
    let quota = "quotas: [{tools: ['*'], sum: cost, max: 10, per: user, window_seconds: 3600}]";
    let run = start(&format!("tools: {{allow: [model]}}\n{quota}\n{PER_USER}"));
    run.charge(&money("8"), at(0)).unwrap();
    assert_eq!((call(&run, "model", r#"{"cost":9}"#), &*left(&run)), (None, "2"));
}

#[test]
fn a_cap_for_a_user_is_not_kept_in_memory_unless_the_host_says_so() {
    assert!(Enforcer::new(manifest(PER_USER), &keys()).unwrap_err().to_string().contains("quotas_in_memory"));
}

#[test]
fn what_was_spent_in_an_earlier_turn_is_still_spent_after_a_restore() {
    let yaml = "model_spend: [{max: 4}]";
    for starts_a_turn in [false, true] {
        let run = start(yaml);
        run.charge(&money("1"), at(0)).unwrap();
        if starts_a_turn {
            run.user_message("Go on", at(0)).unwrap();
        }
        assert_eq!(left(&crate::data_support::restored(&run, yaml)), "3");
    }
}

#[test]
fn a_budget_that_is_used_up_stops_the_run_though_something_free_is_open() {
    let run =
        start("tools: {allow: [t, free], rules: {t: {cost: 3}, free: {cost: 0}}}\nlimits: {max_spend: 3}");
    let _open = (
        run.check_tool(runfence::ToolCall::new("free", "{}"), at(0)),
        run.reserve_spend(&money("0"), at(0)).unwrap(),
    );
    assert_eq!(call(&run, "t", ""), None);
    assert_eq!(run.check_running(at(0)).unwrap_err().rule(), Rule::SpendBudgetExhausted);
}

#[test]
fn a_charge_of_nothing_writes_no_ledger() {
    let run = Store::default().start(&replica(PER_USER), new_run("run_1"));
    run.charge(&money("0"), at(0)).unwrap();
    assert!(run.save(at(0)).unwrap().ledgers().is_empty());
}

#[test]
fn a_childs_budget_that_is_used_up_stops_it_though_its_parent_has_a_costly_call_open() {
    let tools = "tools: {allow: [t], rules: {t: {cost: 3}}}";
    let run = start(tools);
    let child = crate::data_support::child(&run, "child", &format!("{tools}\nlimits: {{max_spend: 3}}"));
    let _open = run.check_tool(runfence::ToolCall::new("t", "{}"), at(0));
    assert_eq!(call(&child, "t", ""), None);
    assert_eq!(child.check_running(at(0)).unwrap_err().rule(), Rule::SpendBudgetExhausted);
}
