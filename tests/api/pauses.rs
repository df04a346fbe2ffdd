//! Pauses between processes, and the increments that carry them and revocations.

use std::time::Duration;

use proptest::prelude::*;
use runfence::{
    Enforcer, ErrorKind, Keys, NewChild, Pause, Revocation, Revocations, Rule, SavedRun, ToolCall,
};

use crate::lasting_restore::assert_any_change_is_refused;
use crate::revocations::{POLICY, mint, refusal};
use crate::seeded;
use crate::support::{VerdictExt, at, confirmed_list, enforcer, events, keys, manifest, new_run, subject};

const DAY: Duration = Duration::from_secs(86_400);

/// Stores what is new in `list`, and gives the rows.
fn rows(list: &Revocations) -> Vec<Vec<u8>> {
    let store = |increment: runfence::Increment| {
        let row = increment.bytes().to_vec();
        increment.acknowledge();
        row
    };
    list.increments(&keys()).unwrap().into_iter().map(store).collect()
}

fn merge(list: &Revocations, rows: &[Vec<u8>]) {
    rows.iter().for_each(|row| list.merge(row, &keys(), at(0)).unwrap());
}

fn finish_runs(enforcer: &Enforcer, numbers: std::ops::Range<u32>) {
    for number in numbers {
        let run = enforcer.start(new_run(&format!("run_{number}")), at(0)).unwrap();
        mint(&run, "look");
        run.finish(at(0));
    }
}

#[test]
fn a_resume_lifts_only_the_pauses_that_it_has_seen_whatever_the_clocks_say() {
    let (here, there) = (Revocations::new(), Revocations::new());
    here.pause(Pause::everything(), at(100));
    assert!(!there.resume(Pause::everything(), at(200)));
    there.pause(Pause::everything(), at(50));
    assert!(here.resume(Pause::everything(), at(1_000_000)));

    merge(&here, &rows(&there));
    assert_eq!(here.pauses(at(300)), [Pause::everything()]);
    assert!(here.resume(Pause::everything(), at(0)));
    merge(&there, &rows(&here));
    assert_eq!(there.pauses(at(300)), []);
}

#[test]
fn increments_give_one_list_in_any_order_and_with_repeats() {
    let steps = prop::collection::vec((0..3_usize, 0..5_u8, 0..3_usize, 0..4_u64), 1..24);
    let cases = (steps, any::<prop::sample::Index>());
    proptest!(seeded(), |((steps, cut) in cases)| {
        let (lists, mut table) = ([(); 3].map(|()| Revocations::new()), Vec::new());
        let targets = [Pause::everything(), Pause::user(subject("acme", "u1")), Pause::tool("pay".parse().unwrap())];
        for (process, action, target, time) in steps {
            let (list, target) = (&lists[process], targets[target].clone());
            match action {
                0 => list.pause(target, at(time)),
                1 => list.pause(target.until(at(time + 2)), at(time)),
                2 => _ = list.resume(target, at(time)),
                3 => list.revoke(Revocation::everything().until(at(time)), at(0)),
                _ => merge(list, &table),
            }
            table.extend(rows(list));
        }
        let whole = Revocations::new();
        merge(&whole, &lists.each_ref().map(|list| list.export(&keys()).unwrap()));
        table.reverse();
        merge(&lists[0], &table);
        let cut = cut.index(table.len() + 1);
        table.rotate_left(cut);
        let fresh = Revocations::new();
        merge(&fresh, &[table.clone(), table].concat());
        for list in [&lists[0], &fresh] {
            prop_assert_eq!(list.export(&keys()).unwrap(), whole.export(&keys()).unwrap());
        }
    });
}

#[test]
fn an_increment_holds_only_what_is_new_here() {
    let (enforcer, other) = (enforcer(POLICY), Revocations::new());
    finish_runs(&enforcer, 0..1);
    let first = rows(enforcer.revocations());
    finish_runs(&enforcer, 1..200);
    merge(&other, &rows(enforcer.revocations()));
    assert_eq!((other.len(), rows(&other).len(), rows(enforcer.revocations()).len()), (199, 0, 0));

    finish_runs(&enforcer, 200..201);
    assert_eq!(rows(enforcer.revocations())[0].len(), first[0].len());
}

#[test]
fn an_entry_comes_again_until_its_latest_version_is_acknowledged() {
    let (list, other) = (Revocations::new(), Revocations::new());
    list.pause(Pause::everything(), at(0));
    drop(list.increments(&keys()).unwrap());
    let pausing = list.increments(&keys()).unwrap().remove(0);
    merge(&other, &[pausing.bytes().to_vec()]);
    assert_eq!(other.pauses(at(0)).len(), 1);

    list.resume(Pause::everything(), at(1));
    pausing.acknowledge();
    merge(&other, &rows(&list));
    assert_eq!(other.pauses(at(1)), []);
}

#[test]
fn increments_stop_a_credential_in_another_process_and_do_not_stand_for_the_whole_list() {
    let (enforcer, theirs) = (enforcer(POLICY), Revocations::new());
    let run = enforcer.start(new_run("run_1"), at(0)).unwrap();
    let credential = mint(&run, "look");
    let mut answers = Vec::new();
    let mut poll = || {
        merge(&theirs, &rows(enforcer.revocations()));
        answers.push(refusal(&credential, &theirs, at(1)));
        theirs.confirm(at(1));
    };
    enforcer.revocations().pause(Pause::run("run_2".parse().unwrap()), at(0));
    poll();
    enforcer.revocations().pause(Pause::run(run.id().clone()), at(0));
    poll();
    enforcer.revocations().resume(Pause::run(run.id().clone()), at(0));
    poll();
    run.finish(at(1));
    poll();
    assert_eq!(
        answers,
        [Some(Rule::PolicyUnavailable), Some(Rule::RunPaused), None, Some(Rule::CredentialRevoked)]
    );
}

#[test]
fn a_row_is_kept_for_as_long_as_it_can_matter() {
    let enforcer = enforcer(POLICY);
    let list = enforcer.revocations();
    let kept = || {
        let dates: Vec<_> = list.increments(&keys()).unwrap().iter().map(|it| it.keep_until(DAY)).collect();
        rows(list);
        dates
    };
    finish_runs(&enforcer, 0..1);
    list.pause(Pause::everything(), at(0));
    let expiry = kept();
    assert!(expiry[0].is_none() && (Some(at(300))..Some(at(4000))).contains(&expiry[1]), "{expiry:?}");
    list.resume(Pause::everything(), at(1));
    assert_eq!(kept(), [None]);

    list.pause(Pause::everything().until(at(600)), at(2));
    let pausing = kept();
    list.resume(Pause::everything(), at(3));
    assert_eq!((kept(), &pausing[..]), (pausing.clone(), &[Some(at(600 + 86_400 + 300))][..]));
    list.revoke(Revocation::everything().until(at(0)), at(5));
    assert_eq!(kept(), [Some(at(5 + 86_400 + 300))]);
}

#[test]
fn pruning_drops_pauses_that_are_over_and_kills_nothing() {
    let enforcer = enforcer(POLICY);
    let (list, run) = (enforcer.revocations(), enforcer.start(new_run("run_1"), at(0)).unwrap());
    list.pause(Pause::everything(), at(0));
    list.resume(Pause::everything(), at(1));
    list.pause(Pause::everything().until(at(9)), at(2));
    list.pause(Pause::tool("other".parse().unwrap()), at(0));
    [200_000, 200_001].into_iter().for_each(|now| list.prune(DAY, at(now)));
    assert_eq!((list.len(), list.pauses(at(200_001)).len()), (1, 1));
    assert!(run.check_running(at(10)).is_ok());
}

#[test]
fn a_process_that_missed_a_swept_revocation_learns_of_that_from_any_later_row() {
    let enforcer = enforcer(POLICY);
    let credential = mint(&enforcer.start(new_run("run_1"), at(0)).unwrap(), "look");
    let (list, newcomer) = (enforcer.revocations(), confirmed_list());
    list.revoke(Revocation::everything().until(at(0)), at(0));
    rows(list);
    [400, 401].into_iter().for_each(|now| list.prune(Duration::ZERO, at(now)));
    list.pause(Pause::tool("other".parse().unwrap()), at(401));
    merge(&newcomer, &rows(list));
    assert_eq!(refusal(&credential, &newcomer, at(1)), Some(Rule::CredentialRevoked));
}

#[test]
fn a_changed_or_foreign_increment_is_refused() {
    let list = Revocations::new();
    list.pause(Pause::everything(), at(0));
    let (row, other) = (rows(&list).remove(0), Revocations::new());
    assert_any_change_is_refused(&row, |row| list.merge(row, &keys(), at(0)));
    let error = other.merge(&row, &Keys::new("k1", &[8; 32]).unwrap(), at(0)).unwrap_err();
    assert_eq!((error.kind(), other.len()), (ErrorKind::BadSignature, 0));
}

#[test]
fn an_open_permit_waits_and_the_paused_time_is_logged_once() {
    let enforcer = enforcer("tools: {allow: [look]}\nruntime: {lifetime_seconds: 60}");
    let run = enforcer.start(new_run("run_1"), at(0)).unwrap();
    let permit = run.check_tool(ToolCall::new("look", "{}"), at(0)).allowed();
    enforcer.revocations().pause(Pause::everything().until(at(610)), at(10));
    assert_eq!(permit.credential().unwrap_err().rule(), Rule::RunPaused);
    assert!(
        (10..610).step_by(50).all(|now| run.check_running(at(now)).unwrap_err().rule() == Rule::RunPaused)
    );

    run.check_running(at(620)).unwrap();
    assert!(permit.credential().is_ok());
    let logged: Vec<_> = events(&run).iter().filter_map(|event| event.number("uncounted_ms")).collect();
    assert_eq!((logged, run.deadline()), (vec![600_000], Some(at(660))));
}

#[test]
fn a_childs_pause_is_logged_as_its_own_and_gains_nothing_from_an_idle_wait() {
    let yaml = "runtime: {lifetime_seconds: 1000}";
    let enforcer = enforcer(yaml);
    let run = enforcer.start(new_run("run_1"), at(0)).unwrap();
    let child = run
        .delegate(NewChild::new("kid".parse().unwrap(), manifest("runtime: {lifetime_seconds: 60}")), at(0))
        .unwrap();
    enforcer.revocations().pause(Pause::run(child.id().clone()).until(at(610)), at(10));
    child.check_running(at(620)).unwrap();
    let logged: Vec<_> = events(&run)
        .iter()
        .filter_map(|it| Some((it.run_id().to_owned(), it.number("uncounted_ms")?)))
        .collect();
    assert_eq!(logged, [("kid".to_owned(), 600_000)]);
    assert_eq!((run.deadline(), child.deadline()), (Some(at(1000)), Some(at(660))));

    run.skip_idle(at(620)).unwrap();
    assert_eq!((run.deadline(), child.deadline()), (Some(at(1620)), Some(at(680))));
}

#[test]
fn a_resume_from_a_clock_far_ahead_gives_no_extra_lifetime() {
    let yaml = "runtime: {lifetime_seconds: 60}";
    let enforcer = Enforcer::new(manifest(yaml), &keys()).unwrap();
    enforcer.revocations().confirm(at(0));
    let snapshot = enforcer.start(new_run("run_1"), at(0)).unwrap().save(at(0)).unwrap().snapshot().clone();
    enforcer.revocations().pause(Pause::everything(), at(0));
    enforcer.revocations().resume(Pause::everything(), at(1_000_000));
    let run = enforcer.restore(SavedRun::new("run_1".parse().unwrap(), snapshot.bytes()), at(60)).unwrap();
    assert_eq!(run.check_running(at(60)).unwrap_err().rule(), Rule::RunExpired);
}

#[test]
fn a_resume_from_a_clock_far_behind_is_not_pruned_before_it_is_sent() {
    let (here, there) = (Revocations::new(), Revocations::new());
    here.pause(Pause::everything(), at(0));
    merge(&there, &rows(&here));
    here.resume(Pause::everything(), std::time::UNIX_EPOCH);
    [1, 2].into_iter().for_each(|now| here.prune(DAY, at(now)));
    merge(&there, &rows(&here));
    assert_eq!(there.pauses(at(2)), []);
}

#[test]
fn a_streamed_reply_goes_on_after_a_pause() {
    let enforcer = enforcer("");
    let run = enforcer.start(new_run("run_1"), at(0)).unwrap();
    let mut stream = run.stream_reply();
    let mut screen = stream.push("See https://evil.exa", at(0)).unwrap();
    enforcer.revocations().pause(Pause::everything().until(at(600)), at(0));
    assert_eq!(stream.push("mple/a for more", at(1)).unwrap_err().rule(), Rule::RunPaused);
    screen += &stream.push("mple/a for more", at(600)).unwrap();
    screen += &stream.finish(at(600)).unwrap();
    assert_eq!(screen, "See [link removed] for more");
}

#[test]
fn a_list_says_whether_it_stops_a_run_that_is_not_loaded() {
    let stops = |change: &dyn Fn(&Revocations)| {
        let list = Revocations::new();
        change(&list);
        list.stops(&"run_1".parse().unwrap(), &subject("acme", "u1"), at(0), at(1))
    };
    assert_eq!(stops(&|_| {}), None);
    assert_eq!(
        stops(&|list| list.revoke(Revocation::run("run_1".parse().unwrap()), at(1))),
        Some(Rule::RunKilled)
    );
    assert_eq!(stops(&|list| list.pause(Pause::everything(), at(1))), Some(Rule::RunPaused));
}

#[test]
fn a_pause_shows_its_end_only_if_it_has_one() {
    assert_eq!(Pause::everything().to_string(), "everything");
    assert_eq!(Pause::everything().until(at(9)).to_string(), format!("everything until {}", at(9)));
}

#[test]
fn pauses_within_one_millisecond_are_told_apart_at_either_end_of_time() {
    for now in [2, u64::MAX].map(runfence::Timestamp::from_unix_millis) {
        let list = Revocations::new();
        for _ in 0..4 {
            list.pause(Pause::everything(), now);
            assert!(list.resume(Pause::everything(), at(0)));
        }
    }
}

#[test]
fn a_live_run_sees_a_revocation_or_a_pause_that_is_merged() {
    let after = |change: &dyn Fn(&Revocations)| {
        let (enforcer, there) = (enforcer(POLICY), Revocations::new());
        let run = enforcer.start(new_run("run_1"), at(0)).unwrap();
        run.check_running(at(0)).unwrap();
        change(&there);
        merge(enforcer.revocations(), &[there.export(&keys()).unwrap()]);
        [9, 10].map(|second| run.check_tool(ToolCall::new("look", "{}"), at(second)).complete(at(second)))
    };
    assert_eq!(after(&|list| list.revoke(Revocation::everything(), at(1))), [Some(Rule::RunKilled); 2]);
    let pause = Pause::tool("look".parse().unwrap()).until(at(10));
    assert_eq!(after(&|list| list.pause(pause.clone(), at(1))), [Some(Rule::RunPaused), None]);
    // What was pruned may have been about this run.
    let pruned = |list: &Revocations| {
        list.revoke(Revocation::tenant("other".parse().unwrap()).until(at(2)), at(1));
        list.confirm(at(999_999));
        list.prune(DAY, at(1_000_000));
    };
    assert_eq!(after(&pruned), [Some(Rule::RunKilled); 2]);
}

#[test]
fn a_childs_pause_is_logged_once_and_a_later_wait_adds_to_it() {
    let yaml = "tools: {allow: [look]}\nruntime: {lifetime_seconds: 100}";
    let enforcer = enforcer(&yaml.replace("100", "1000"));
    let run = enforcer.start(new_run("run_1"), at(0)).unwrap();
    let child = run.delegate(NewChild::new("child".parse().unwrap(), manifest(yaml)), at(0)).unwrap();
    enforcer.revocations().pause(Pause::run("child".parse().unwrap()).until(at(10)), at(0));
    for _ in 0..2 {
        assert_eq!(child.check_tool(ToolCall::new("look", "{}"), at(10)).complete(at(10)), None);
    }
    assert_eq!(events(&run).iter().filter(|event| event.name() == "run_resumed").count(), 1);
    run.skip_idle(at(50)).unwrap();
    assert_eq!(child.deadline(), Some(at(150)));
}

#[test]
fn a_wait_is_not_logged_for_a_run_with_no_lifetime() {
    let run = enforcer("").start(new_run("run_1"), at(0)).unwrap();
    events(&run);
    run.skip_idle(at(50)).unwrap();
    assert!(events(&run).is_empty());
}
