//! Any edit, removal, swap or splice of a run's lines is found.

use proptest::prelude::*;
use proptest::sample::Index;
use runfence::{Enforcer, Event, Keys, LogErrorKind, LogVerifier, Manifest, NewChild, NewRun};

use crate::lasting_store::{Store, replica, verify_log};
use crate::seeded;
use crate::support::{at, keys, manifest, subject};

const POLICY: &str = "tools: {allow: [look]}\naudit: {payloads: full}";

/// Two runs and a child, interleaved, with a restore on the way. Logs with one `nonce` and another `word` are
/// of the very same runs, and part after their first lines.
fn log(nonce: u8, word: &str) -> Vec<String> {
    let mut store = Store::default();
    let [first, second] = ["run_1", "run_2"].map(|id| {
        store.start(&replica(POLICY), NewRun::new(id.parse().unwrap(), subject("acme", "u1"), [nonce; 16]))
    });
    let args = format!(r#"{{"q":"{word}"}}"#);
    store.call(&first, "look", &args);
    store.call(&second, "forbidden", &args);
    store.suspend(&first, at(1));
    let child = second.delegate(NewChild::new("child".parse().unwrap(), manifest(POLICY)), at(1)).unwrap();
    store.call(&child, "look", &args);
    let first = store.restore(&replica(POLICY), at(2));
    store.call(&first, "look", &args);
    for run in [first, second] {
        run.finish(at(3));
        store.save(&run, at(3));
    }
    store.log.lines().map(str::to_owned).collect()
}

#[derive(Debug, PartialEq)]
enum Found {
    Nothing,
    Unfinished(Vec<String>),
    BadLine(usize),
}

/// A bad line is given by its index.
fn check(lines: &[String]) -> Found {
    match verify_log(&lines.join("\n"), &keys()) {
        Ok(report) if report.unfinished.is_empty() => Found::Nothing,
        Ok(report) => Found::Unfinished(report.unfinished),
        Err(error) => Found::BadLine(usize::try_from(error.line()).unwrap() - 1),
    }
}

fn run_of(line: &str) -> String {
    line.parse::<Event>().unwrap().run_id().to_owned()
}

/// Each run's lines, in order. How the runs interleave is not signed.
fn by_run(lines: &[String]) -> Vec<String> {
    let mut lines = lines.to_vec();
    lines.sort_by_cached_key(|line| run_of(line));
    lines
}

#[test]
fn a_log_verifies_however_its_runs_interleave_and_its_lines_end() {
    let lines = log(1, "a");
    assert_eq!((check(&lines), check(&by_run(&lines))), (Found::Nothing, Found::Nothing));
    let report = verify_log(&format!("\u{feff}{}\r\n\r\n", lines.join("\r\n")), &keys()).unwrap();
    assert_eq!((report.events, report.runs), (lines.len() as u64, 3));
    assert_eq!(check(&[lines, log(2, "a")].concat()), Found::Nothing, "runs may share an id");
}

#[test]
fn an_edit_is_found_at_its_line() {
    let lines = log(1, "a");
    proptest!(seeded(), |(line: Index, from: Index, cut in 0..4_usize, put in "[!-~]{0,3}")| {
        let (index, mut edited) = (line.index(lines.len()), lines.clone());
        let from = from.index(lines[index].len() + 1);
        edited[index].replace_range(from..lines[index].len().min(from + cut), &put);
        prop_assert_eq!(check(&edited), if edited == lines { Found::Nothing } else { Found::BadLine(index) });
    });
}

#[test]
fn every_byte_of_a_line_counts() {
    let line = &log(1, "a")[0];
    for index in 0..line.len() {
        let mut bytes = line.clone().into_bytes();
        bytes[index] ^= 1;
        assert_eq!(check(&[String::from_utf8(bytes).unwrap()]), Found::BadLine(0), "byte {index}");
    }
}

#[test]
fn a_removed_line_is_found_at_its_runs_next_line_or_as_an_unfinished_run() {
    let lines = log(1, "a");
    for index in 0..lines.len() {
        let mut rest = lines.clone();
        let run = run_of(&rest.remove(index));
        let next = (index..rest.len()).find(|later| run_of(&rest[*later]) == run);
        assert_eq!(check(&rest), next.map_or(Found::Unfinished(vec![run]), Found::BadLine));
    }
}

#[test]
fn removing_any_lines_is_found_unless_they_are_whole_runs() {
    let lines = log(1, "a");
    proptest!(seeded(), |(kept in prop::sample::subsequence(lines.clone(), 0..lines.len()))| {
        let whole = |run: &str| {
            let count = |lines: &[String]| lines.iter().filter(|line| run_of(line) == run).count();
            [0, count(&lines)].contains(&count(&kept))
        };
        prop_assert!(check(&kept) != Found::Nothing || ["run_1", "run_2", "child"].into_iter().all(whole));
    });
}

#[test]
fn a_child_that_is_removed_whole_is_missed_by_its_parent() {
    let mut lines = log(1, "a");
    lines.retain(|line| run_of(line) != "child");
    assert_eq!(check(&lines), Found::Unfinished(vec!["child".to_owned()]));
}

#[test]
fn a_swap_is_found_whenever_it_changes_the_order_within_a_run() {
    let lines = log(1, "a");
    for (a, b) in (0..lines.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
        let mut swapped = lines.clone();
        swapped.swap(a, b);
        let harmless = by_run(&swapped) == by_run(&lines);
        assert_eq!(matches!(check(&swapped), Found::BadLine(_)), !harmless, "lines {a} and {b}");
    }
}

#[test]
fn lines_that_are_repeated_or_spliced_in_from_another_history_are_found() {
    let lines = log(1, "a");
    let donors = [lines.clone(), log(1, "b"), log(2, "a")];
    proptest!(seeded(), |(donor in 0..3_usize, from: Index, to: Index, length in 1..6_usize, aligned: bool, replace: bool)| {
        let from = from.index(lines.len() - length + 1);
        let to = if aligned { from } else { to.index(lines.len() - length + 1) };
        let mut spliced = lines.clone();
        spliced.splice(to..to + if replace { length } else { 0 }, donors[donor][from..from + length].to_vec());
        prop_assert_eq!(check(&spliced) == Found::Nothing, by_run(&spliced) == by_run(&lines));
    });
}

/// The events that a reader gets if it goes on past damage, and the kinds of that damage.
fn read_past_damage(log: &[u8]) -> (Vec<Event>, Vec<LogErrorKind>) {
    let mut verifier = LogVerifier::new(&keys()).unwrap();
    let (mut events, mut kinds) = (Vec::new(), Vec::new());
    for line in log.split(|byte| *byte == b'\n') {
        match verifier.check_bytes(line) {
            Ok(event) => events.extend(event),
            Err(error) => {
                events.extend_from_slice(error.recovered());
                kinds.push(error.kind());
            }
        }
    }
    assert_eq!(verifier.report().events, events.len() as u64);
    assert_eq!(verifier.finish().is_ok(), kinds.is_empty(), "a damaged log does not verify");
    (events, kinds)
}

fn events_of(lines: &[String]) -> Vec<Event> {
    lines.iter().map(|line| line.parse().unwrap()).collect()
}

fn text_of(lines: &[String]) -> Vec<u8> {
    (lines.join("\n") + "\n").into_bytes()
}

#[test]
fn a_write_that_fails_at_any_byte_and_is_tried_again_gives_each_event_once() {
    let lines = &log(1, "é😀")[..4];
    let (batch, expected) = (text_of(lines), events_of(lines));
    assert!(!batch.is_ascii());
    for written in 1..=batch.len() {
        let (events, kinds) = read_past_damage(&[&batch[..written], &batch].concat());
        assert_eq!(events, expected, "after {written} bytes");
        assert!(!kinds.is_empty() && kinds.iter().all(|kind| *kind <= LogErrorKind::Torn), "{kinds:?}");
    }
}

#[test]
fn after_write_to_fails_the_next_batch_can_go_to_the_same_log() {
    let now = crate::support::at(0);
    for room in (0..400).step_by(7) {
        let enforcer = Enforcer::new(Manifest::from_yaml("profile: quiet").unwrap(), &keys()).unwrap();
        let [first, second] = ["run_1", "run_2"].map(|id| {
            enforcer.start(NewRun::new(id.parse().unwrap(), subject("acme", "u1"), [1; 16]), now).unwrap()
        });
        first.user_message("hello", now).unwrap();
        let mut file = vec![0; room];
        first.events().write_to(&mut file[..]).expect_err("the disk is full");

        second.finish(now);
        second.events().write_to(&mut file).unwrap();
        first.finish(now);
        first.events().write_to(&mut file).unwrap();
        let events = read_past_damage(&file).0;
        let of_first: Vec<_> = events.iter().filter(|it| it.run_id() == "run_1").map(Event::name).collect();
        assert_eq!(of_first, ["run_started", "user_message", "run_finished"], "after {room} bytes");
        assert_eq!(events.len(), 5);
    }
}

#[test]
fn several_failed_writes_and_nul_padding_lose_nothing() {
    let lines = log(1, "é");
    let failures = prop::collection::vec((any::<Index>(), 0..3_usize), 1..5);
    proptest!(seeded(), |(stored: Index, failures in failures)| {
        let (before, batch) = lines.split_at(stored.index(lines.len()));
        let (mut file, batch) = (text_of(before), text_of(batch));
        for (written, padding) in failures {
            file.extend(&batch[..written.index(batch.len())]);
            file.extend(vec![0; padding * 100]);
        }
        file.extend(batch);
        prop_assert_eq!(read_past_damage(&file).0, events_of(&lines));
    });
}

#[test]
fn a_whole_line_that_lacks_only_its_end_is_kept_with_the_line_after_it() {
    let lines = log(1, "a");
    assert_eq!(read_past_damage(lines.concat().as_bytes()), (events_of(&lines), vec![LogErrorKind::Torn]));
}

#[test]
fn an_event_inside_a_payload_is_not_recovered_as_one() {
    let forged = &log(2, "a")[0];
    let mut store = Store::default();
    let new = NewRun::new("run_1".parse().unwrap(), subject("acme", "u1"), [1; 16]);
    let run = store.start(&replica(POLICY), new);
    store.call(&run, "look", &format!(r#"{{"a":{forged},"b":{forged:?}}}"#));
    let lines: Vec<_> = store.log.lines().map(str::to_owned).collect();
    let torn = format!("{}\n{}{}", lines[0], &lines[1][..lines[1].len() - 5], lines[1..].join("\n"));
    assert_eq!(read_past_damage(torn.as_bytes()), (events_of(&lines), vec![LogErrorKind::Torn]));
}

#[test]
fn a_line_lost_in_a_tear_costs_its_runs_next_event_and_no_other() {
    let lines = log(1, "a");
    for index in 0..lines.len() {
        let mut torn = lines.clone();
        torn[index].truncate(60);
        let next = (index + 1..lines.len()).find(|later| run_of(&lines[*later]) == run_of(&lines[index]));
        let mut expected = events_of(&lines);
        next.into_iter().chain([index]).for_each(|lost| drop(expected.remove(lost)));
        let kinds = [LogErrorKind::Torn].into_iter().chain(next.map(|_| LogErrorKind::Gap)).collect();
        assert_eq!(read_past_damage(&text_of(&torn)), (expected, kinds), "line {index}");
    }
}

#[test]
fn damage_lets_no_edited_line_through() {
    let lines = log(1, "a");
    let real = events_of(&lines);
    proptest!(seeded(), |(torn: Index, edited: Index, repeat: bool)| {
        let (mut changed, edited) = (lines.clone(), edited.index(lines.len()));
        changed[edited] = lines[edited].replacen(r#""event":""#, r#""event":"x"#, 1);
        if repeat {
            changed.insert(edited, lines[edited].clone());
        }
        changed.insert(torn.index(lines.len()), r#"{"run_id":"#.to_owned());
        let (events, kinds) = read_past_damage(&text_of(&changed));
        prop_assert!(kinds.contains(&LogErrorKind::Altered));
        prop_assert!(events.iter().all(|event| real.contains(event)));
    });
}

#[test]
fn another_key_verifies_nothing_and_the_first_bad_line_stays_the_answer() {
    let lines = log(1, "a");
    for id in ["k1", "k2"] {
        assert_eq!(verify_log(&lines.join("\n"), &Keys::new(id, &[8; 32]).unwrap()).unwrap_err().line(), 1);
    }
    let mut verifier = LogVerifier::new(&keys()).unwrap();
    let error = verifier.check_line("{}").unwrap_err();
    assert_eq!(verifier.check_line(&lines[0]).unwrap_err(), error);
    assert_eq!(verifier.finish().unwrap_err(), error);
}

/// The lines of one run that has stated so many intents.
fn intents(count: usize) -> Vec<String> {
    let run = crate::support::start("audit: {max_buffered_events: 5000}");
    (0..count).for_each(|_| run.intent("go on", at(0)).unwrap());
    crate::support::drain(&run).lines().map(str::to_owned).collect()
}

#[test]
fn a_torn_line_says_how_much_of_it_is_no_event() {
    let lines = intents(1);
    let message =
        |line: String| LogVerifier::new(&keys()).unwrap().check_line(&line).unwrap_err().message().to_owned();
    assert_eq!(message(lines.concat()), "a line end is missing between two events");
    assert_eq!(message(format!("{{{}", lines[0])), "the line is torn: 1 byte is part of no event");
}

#[test]
fn after_a_gap_an_event_is_recovered_only_without_keys_and_the_first_damage_is_kept() {
    let lines = intents(3);
    for (mut verifier, recovered) in
        [(LogVerifier::new(&keys()).unwrap(), 0), (LogVerifier::without_keys(), 1)]
    {
        verifier.check_line(&lines[0]).unwrap();
        let torn = verifier.check_line(&lines[1][..20]).unwrap_err();
        let gap = verifier.check_line(&lines[2]).unwrap_err();
        assert_eq!((gap.kind(), gap.recovered().len()), (LogErrorKind::Gap, recovered));
        assert_eq!(verifier.check_line(&lines[0]).unwrap_err().kind(), LogErrorKind::Repeated);
        assert_eq!(verifier.finish().unwrap_err().line(), torn.line());
    }
}

#[test]
fn a_line_that_comes_again_after_4096_others_is_taken_for_a_retry() {
    let (lines, mut verifier) = (intents(4096), LogVerifier::new(&keys()).unwrap());
    lines.iter().for_each(|line| _ = verifier.check_line(line).unwrap());
    assert!(verifier.check_line(&lines[0]).unwrap_err().message().ends_with("too late to be compared"));
}

#[test]
fn a_number_of_zero_makes_no_event_an_executors_or_a_retry() {
    let (lines, mut verifier) = (intents(1), LogVerifier::new(&keys()).unwrap().accept_unsigned());
    verifier.check_line(&lines[0]).unwrap();
    verifier.check_line(&lines[1][..20]).unwrap_err();
    let renumbered = lines[1].replace(r#""seq":2"#, r#""seq":0"#);
    assert_eq!(verifier.check_line(&renumbered).unwrap_err().kind(), LogErrorKind::Altered);
    assert_eq!(verifier.finish().unwrap_err().kind(), LogErrorKind::Altered);
}

#[test]
fn unfinished_runs_are_listed_in_the_order_in_which_they_began() {
    let (enforcer, ids) = (crate::support::enforcer(""), ["h", "c", "f", "a", "e", "g", "b", "d"]);
    let log =
        ids.map(|id| crate::support::drain(&enforcer.start(crate::support::new_run(id), at(0)).unwrap()));
    assert_eq!(verify_log(&log.concat(), &keys()).unwrap().unfinished, ids);
}
