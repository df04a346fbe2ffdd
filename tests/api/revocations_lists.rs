//! Revocation lists as data: merging, dates, damage and pruning.

use std::time::Duration;

use proptest::prelude::*;
use runfence::{Enforcer, EnforcerOptions, NewRun, Revocation, Revocations, Rule};

use crate::lasting_restore::assert_any_change_is_refused;
use crate::lasting_store::{Store, replica};
use crate::revocations::{POLICY, mint, refusal};
use crate::seeded;
use crate::support::{at, call, enforcer, keys, manifest, new_run, subject};

const DAY: u64 = 86_400;
/// What pruning allows for clocks that disagree.
const SKEW: u64 = 300;

#[derive(Clone, Debug)]
enum Change {
    Revoke(Revocation, u64),
    /// One of a few runs makes so many calls and finishes.
    Finish {
        run: u8,
        calls: usize,
        time: u64,
    },
    Confirm(u64),
    Prune(u64),
}

fn changes() -> impl Strategy<Value = Vec<Change>> {
    let (name, time) = (|| prop::sample::select(&["a", "b", "A"]), || 0..1000_u64);
    let target = prop_oneof![
        3 => name().prop_map(|id| Revocation::run(id.parse().unwrap())),
        3 => (name(), name()).prop_map(|(tenant, user)| Revocation::user(subject(tenant, user))),
        3 => name().prop_map(|tenant| Revocation::tenant(tenant.parse().unwrap())),
        3 => name().prop_map(|tool| Revocation::tool(tool.parse().unwrap())),
        1 => Just(Revocation::everything()),
    ];
    let change = prop_oneof![
        6 => (target, prop::option::weighted(0.8, time()), time()).prop_map(|(target, until, now)| {
            Change::Revoke(until.map(at).into_iter().fold(target, Revocation::until), now)
        }),
        2 => (0..2_u8, 1..4_usize, time()).prop_map(|(run, calls, time)| Change::Finish { run, calls, time }),
        1 => (0..SKEW).prop_map(Change::Confirm),
        1 => time().prop_map(Change::Prune),
    ];
    prop::collection::vec(change, 0..10)
}

fn export(changes: &[Change]) -> Vec<u8> {
    let list = Revocations::new();
    let enforcer =
        Enforcer::with_options(manifest(POLICY), &keys(), EnforcerOptions::new().revocations(&list)).unwrap();
    for change in changes.iter().cloned() {
        match change {
            Change::Revoke(revocation, now) => list.revoke(revocation, at(now)),
            Change::Finish { run, calls, time } => {
                let new = NewRun::new("run_1".parse().unwrap(), subject("acme", "u1"), [run; 16]);
                let run = enforcer.start(new, at(time)).unwrap();
                (0..calls).for_each(|_| _ = call(&run, "pay", ""));
                run.finish(at(time));
            }
            Change::Confirm(now) => list.confirm(at(now)),
            Change::Prune(now) => list.prune(Duration::ZERO, at(now)),
        }
    }
    list.export(&keys()).unwrap()
}

/// An export holds all of a list in one order, so two lists are equal if their exports are.
fn merged(lists: &[&[u8]]) -> Vec<u8> {
    let all = Revocations::new();
    lists.iter().for_each(|list| all.merge(list, &keys(), at(5000)).unwrap());
    all.export(&keys()).unwrap()
}

#[test]
fn merging_is_commutative_associative_and_idempotent() {
    proptest!(seeded(), |(a in changes(), b in changes(), c in changes())| {
        let (a, b, c) = (export(&a), export(&b), export(&c));
        prop_assert_eq!(merged(&[&a, &b]), merged(&[&b, &a]));
        prop_assert_eq!(merged(&[&merged(&[&a, &b]), &c]), merged(&[&a, &merged(&[&b, &c])]));
        prop_assert_eq!(merged(&[&a, &a]), a);
    });
}

#[test]
fn merged_lists_hold_what_one_list_would_have_if_it_had_been_told_everything() {
    let told = || {
        changes().prop_map(|mut all| {
            all.retain(|change| matches!(change, Change::Revoke(..) | Change::Confirm(_)));
            all
        })
    };
    proptest!(seeded(), |(a in told(), b in told())| {
        prop_assert_eq!(merged(&[&export(&a), &export(&b)]), export(&[a, b].concat()));
    });
}

#[test]
fn a_list_is_as_fresh_as_its_date_however_often_it_is_replayed_and_never_from_the_future() {
    let (dated, list) = (export(&[Change::Confirm(10)]), Revocations::new());
    list.merge(&export(&[]), &keys(), at(1)).unwrap();
    assert_eq!(list.confirmed_at(), None);
    list.merge(&dated, &keys(), at(5)).unwrap();
    assert_eq!(list.confirmed_at(), Some(at(5)));
    list.merge(&dated, &keys(), at(500)).unwrap();
    assert_eq!(list.confirmed_at(), Some(at(10)));
}

#[test]
fn any_change_to_a_list_is_refused_and_changes_nothing() {
    let exported = export(&[Change::Revoke(Revocation::user(subject("acme", "u1")), 0), Change::Confirm(10)]);
    assert_any_change_is_refused(&exported, |bytes| {
        let list = Revocations::new();
        let merged = list.merge(bytes, &keys(), at(10));
        assert_eq!((list.is_empty(), list.confirmed_at().is_none()), (merged.is_err(), merged.is_err()));
        merged
    });
}

#[test]
fn pruning_keeps_an_entry_for_as_long_as_a_snapshot_could_need_it() {
    let list = Revocations::new();
    list.revoke(Revocation::tenant("for ever".parse().unwrap()), at(0));
    for revocation in [
        Revocation::run("run_1".parse().unwrap()),
        Revocation::user(subject("acme", "u1")),
        Revocation::tenant("acme".parse().unwrap()),
        Revocation::tool("pay".parse().unwrap()),
        Revocation::everything(),
    ] {
        list.revoke(revocation.until(at(100)), at(0));
    }
    let left = [100 + DAY + SKEW - 1, 100 + DAY + SKEW, 9999 * DAY].map(|now| {
        list.prune(Duration::from_secs(DAY), at(now));
        list.len()
    });
    assert_eq!(left, [6, 1, 1]);
}

#[test]
fn pruning_keeps_an_ended_run_until_its_credentials_have_expired() {
    let enforcer = enforcer(POLICY);
    let run = enforcer.start(new_run("run_1"), at(0)).unwrap();
    let credential = mint(&run, "pay");
    run.finish(at(0));
    enforcer.revocations().prune(Duration::ZERO, at(60 + SKEW - 1));
    assert_eq!(refusal(&credential, enforcer.revocations(), at(59)), Some(Rule::CredentialRevoked));
    enforcer.revocations().prune(Duration::ZERO, at(60 + SKEW));
    assert!(enforcer.revocations().is_empty());
}

#[test]
fn ended_runs_do_not_pile_up_in_a_list_that_is_never_pruned() {
    let enforcer = enforcer(POLICY);
    for number in 0..200 {
        let run = enforcer.start(new_run(&format!("run_{number}")), at(number * 100)).unwrap();
        call(&run, "pay", "");
        run.finish(at(0));
    }
    assert!((4..=8).contains(&enforcer.revocations().len()), "{:?}", enforcer.revocations());
}

#[test]
fn pruning_too_early_revives_nothing() {
    let mut store = Store::default();
    store.suspend(&store.start(&replica(POLICY), new_run("run_1")), at(0));
    let long_lived = POLICY.replace("{bind_to", "{credential_ttl_seconds: 5000, bind_to");
    let credential = mint(&enforcer(&long_lived).start(new_run("run_1"), at(0)).unwrap(), "pay");

    let revocation = Revocation::user(subject("acme", "u1")).until(at(20));
    let process = replica(POLICY);
    let list = process.revocations();
    list.merge(
        &export(&[Change::Revoke(revocation, 10), Change::Prune(998), Change::Prune(999)]),
        &keys(),
        at(999),
    )
    .unwrap();
    assert!(list.is_empty());
    assert_eq!(
        store.restore(&process, at(1000)).check_running(at(1000)).unwrap_err().rule(),
        Rule::RunKilled
    );
    assert_eq!(refusal(&credential, list, at(1000)), Some(Rule::CredentialRevoked));
    process.start(new_run("run_2"), at(1000)).unwrap().check_running(at(1000)).unwrap();
}

#[test]
fn pruning_too_early_revives_nothing_that_was_saved_while_the_revocation_was_on_its_way() {
    let mut store = Store::default();
    store.suspend(&store.start(&replica(POLICY), new_run("run_1")), at(40));
    let revocation = Revocation::user(subject("acme", "u1")).until(at(10));
    let process = replica(POLICY);
    let pruned = export(&[Change::Revoke(revocation, 10), Change::Prune(998), Change::Prune(999)]);
    process.revocations().merge(&pruned, &keys(), at(999)).unwrap();
    let restored = store.restore(&process, at(1000));
    assert_eq!(restored.check_running(at(1000)).unwrap_err().rule(), Rule::RunKilled);
}

#[test]
fn a_wrong_date_that_is_confirmed_twice_does_not_push_out_the_right_one() {
    let enforcer = enforcer("kill_switch: {max_age_seconds: 30}");
    for second in [0, DAY, DAY] {
        enforcer.revocations().confirm(at(second));
    }
    assert!(enforcer.start(new_run("run_1"), at(10)).unwrap().check_running(at(10)).is_ok());
}
