//! Small conveniences that every host relies on.

use runfence::{ErrorKind, NewChild, Rule};

use crate::support::{at, drain, events, manifest, start};

#[test]
fn lines_are_acknowledged_only_once_they_are_written_and_flushed() {
    let run = start("");
    let lines = run.events().as_jsonl().to_owned();
    let mut too_small = [0; 10];
    assert!(run.events().write_to(&mut too_small[..]).is_err());
    assert!(run.events().write_to(std::io::BufWriter::new(&mut too_small[..])).is_err());

    let mut log = Vec::new();
    run.events().write_to(&mut log).unwrap();
    assert_eq!((log, drain(&run)), (lines.into_bytes(), String::new()));
}

#[test]
fn an_error_has_words_for_the_model_that_leave_out_the_operators_detail() {
    let run = start("runtime: {lifetime_seconds: 5}");
    let child = |id: &str| NewChild::new(id.parse().unwrap(), manifest(""));
    let mistake = run.delegate(child("run_1"), at(0)).unwrap_err();
    assert_eq!(
        (mistake.kind(), mistake.for_model()),
        (ErrorKind::InvalidInput, "The request could not be carried out.")
    );

    let refusal = run.delegate(child("late"), at(5)).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Denied(Rule::RunExpired));
    assert_eq!(refusal.for_model(), run.check_running(at(5)).unwrap_err().for_model());
}

#[test]
fn a_childs_start_names_its_own_model_and_prompt() {
    let run = start("");
    let child = NewChild::new("child".parse().unwrap(), manifest("")).model("small").prompt_version("3");
    run.delegate(child, at(0)).unwrap();
    let started = events(&run).pop().unwrap();
    assert_eq!((started.text("model"), started.text("prompt_version")), (Some("small"), Some("3")));
}
