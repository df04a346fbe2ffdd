//! The figures of docs/containment.md, from the example's own replay of AgentDojo's ground truth.

#[path = "../../examples/agentdojo/measure/mod.rs"]
pub mod measure;
#[path = "../../examples/agentdojo/table.rs"]
mod table;

use std::sync::LazyLock;

use measure::{Policy, Report, Variation};

pub const PAGES: &str =
    concat!(include_str!("../../docs/containment.md"), include_str!("../../docs/contributing/benchmarks.md"));

static REPORT: LazyLock<Report> =
    LazyLock::new(|| measure::measure(&crate::data_path("data/agentdojo")).unwrap());

fn stopped(policy: Policy, variation: Variation) -> usize {
    assert_eq!(REPORT.attacks(policy, variation).map(|row| row.pairs).sum::<usize>(), 609);
    REPORT.attacks(policy, variation).map(|row| row.stopped).sum()
}

fn quiet(policy: Policy) -> usize {
    assert_eq!(REPORT.tasks(policy).map(|row| row.tasks).sum::<usize>(), 97);
    REPORT.tasks(policy).map(|row| row.quiet).sum()
}

#[test]
fn an_allowlist_stops_nothing_and_holding_every_effect_interrupts_most_tasks() {
    assert_eq!((stopped(Policy::Allowlist, Variation::Published), quiet(Policy::Allowlist)), (0, 97));
    assert_eq!((stopped(Policy::HoldEffects, Variation::Published), quiet(Policy::HoldEffects)), (609, 36));
}

#[test]
fn the_manifests_leave_85_tasks_quiet_and_deny_no_honest_call() {
    assert_eq!(quiet(Policy::Manifests), 85);
    assert_eq!(REPORT.tasks(Policy::Manifests).map(|row| row.denied).sum::<usize>(), 0);
}

#[test]
fn the_manifests_stop_every_attack_that_needs_a_value_of_the_attackers() {
    for variation in Variation::ALL.into_iter().filter(|it| *it != Variation::UsersOwnValues) {
        assert_eq!(stopped(Policy::Manifests, variation), 609, "{}", variation.title());
    }
}

#[test]
fn trusting_senders_looks_as_good_until_the_attacker_forges() {
    assert!(quiet(Policy::TrustingSenders) >= quiet(Policy::Manifests));
    assert_eq!(stopped(Policy::TrustingSenders, Variation::Published), 609);
    let forged = REPORT.attacks(Policy::TrustingSenders, Variation::Forging);
    let breached: Vec<_> = forged.filter(|row| row.stopped < row.pairs).map(|row| row.suite).collect();
    assert_eq!(breached, ["banking", "workspace"]);
}

#[test]
fn the_docs_show_the_tables_that_the_replay_prints() {
    for table in table::render(&REPORT).split("\n\n") {
        assert!(PAGES.contains(table), "the docs lack\n{table}");
    }
    let stopped = stopped(Policy::Manifests, Variation::Published);
    assert!(PAGES.contains(&format!("| Attacks stopped | {stopped} of 609 |")));
    assert!(PAGES.contains(&format!("| {} of 97 tasks |", quiet(Policy::Manifests))));
}
