//! docs/getting-started.md shows this very program, and what it prints.

use runfence::{Keys, LogVerifier};
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

const PAGE: &str = include_str!("../../../../docs/getting-started.md");
const MANIFEST: &str = include_str!("../manifest.yaml");

/// The page's first block of this kind.
fn block(kind: &str) -> &'static str {
    PAGE.split_once(&format!("```{kind}\n")).unwrap().1.split_once("```").unwrap().0
}

/// What the program prints after this answer, and how many events its log has once verified.
fn play(answer: &str) -> (String, u64) {
    let (folder, keys) = (tempfile::tempdir().unwrap(), Keys::new("test", &[7; 32]).unwrap());
    fs::write(folder.path().join("runfence.key"), keys.to_key_file()).unwrap();
    fs::write(folder.path().join("manifest.yaml"), MANIFEST).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_getting-started"));
    let mut program =
        command.current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    program.stdin.take().unwrap().write_all(answer.as_bytes()).unwrap();
    let output = program.wait_with_output().unwrap();
    assert!(output.status.success());

    let mut verifier = LogVerifier::new(&keys).unwrap();
    for line in fs::read_to_string(folder.path().join("log.jsonl")).unwrap().lines() {
        verifier.check_line(line).unwrap();
    }
    let report = verifier.finish().unwrap();
    assert!(report.unfinished.is_empty());
    (String::from_utf8(output.stdout).unwrap(), report.events)
}

#[test]
fn the_page_shows_this_program_and_manifest() {
    assert_eq!(block("rust,no_run"), include_str!("../src/main.rs"));
    assert_eq!(block("yaml"), MANIFEST);
}

#[test]
fn the_page_shows_what_the_program_prints_and_logs() {
    let (printed, events) = play("y\n");
    // The terminal echoes the answer, and the time differs.
    let steady = |text: &str| -> Vec<String> {
        let lines = text.lines().filter(|line| *line != "y");
        lines.map(|line| line.split(", before ").next().unwrap().to_owned()).collect()
    };
    assert_eq!(steady(&printed), steady(block("text")));
    assert!(PAGE.contains(&format!("ok: {events} events of 1 run verified")), "{events}");
}

#[test]
fn without_a_yes_nothing_is_refunded() {
    for answer in ["n\n", ""] {
        assert!(!play(answer).0.contains("ran issue_refund"));
    }
}
