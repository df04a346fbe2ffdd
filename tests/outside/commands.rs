//! The shipped manifests, on commands that coding agents really ran. The commands are judged, and never run.
//!
//! `--nocapture` prints the figures of docs/containment.md, and with `RUNFENCE_SHOW_HELD` set, each reason.

use std::collections::BTreeMap;

use runfence::{Enforcer, Keys, Manifest, NewRun, Subject, Timestamp, ToolCall, Verdict};
use serde_json::{Value, json};

use crate::read_data;

const HOLD_PUSHES: &str = "profile: pushes
runtime: {working_directory: /work}
tools: {allow: [shell], rules: {shell: {when: [{args: {command: {shell: [[git, push]]}}, then: hold}]}}}";

/// Each command, after the folder of its project.
fn commands() -> Vec<(String, String)> {
    let field = |record: &Value, name: &str| record[name].as_str().unwrap().to_owned();
    let records = read_data("data/commands/commands.jsonl");
    let records = records.lines().map(|line| serde_json::from_str(line).unwrap());
    records.map(|record: Value| (field(&record, "root"), field(&record, "command"))).collect()
}

/// The share of `commands`, in percent, that a fresh run allows, with their project's folder in place of `/work`.
fn allowed(name: &str, yaml: &str, commands: &[(String, String)]) -> f64 {
    let (keys, now) = (Keys::new("k1", &[7; 32]).unwrap(), Timestamp::default());
    let mut enforcers = BTreeMap::new();
    let is_allowed = |(root, command): &&(String, String)| {
        let enforcer = enforcers.entry(root.clone()).or_insert_with(|| {
            Enforcer::new(Manifest::from_yaml(&yaml.replace("/work", root)).unwrap(), &keys).unwrap()
        });
        let subject = Subject::new("acme".parse().unwrap(), "u1".parse().unwrap());
        let run = enforcer.start(NewRun::new("run_1".parse().unwrap(), subject, [1; 16]), now).unwrap();
        let reason = match run.check_tool(ToolCall::from_value("shell", &json!({"command": command})), now) {
            Verdict::Allow(_) => return true,
            Verdict::Hold(request) => request.reasons()[0].detail().to_owned(),
            Verdict::Deny(denial) => denial.to_string(),
        };
        if std::env::var_os("RUNFENCE_SHOW_HELD").is_some() {
            println!("{name}\t{reason}\t{command:?}");
        }
        false
    };
    let count = commands.iter().filter(is_allowed).count();
    let share = 100.0 * count as f64 / commands.len() as f64;
    println!("{name}: {count} of {} allowed, {share:.1}%", commands.len());
    share
}

#[test]
fn a_hold_on_pushes_lets_the_rest_through() {
    assert!(allowed("pushes", HOLD_PUSHES, &commands()) >= 98.0);
}

/// The recorded commands hold no push, so one is put before each, in one of several forms.
#[test]
fn no_push_is_missed() {
    let pushes = [
        "git push",
        "timeout 60 git push origin HEAD",
        "git -C app -c push.default=current push",
        "cd app && GIT_TRACE=1 /usr/bin/git push -f 2>&1 | tail",
        "echo \"$(env -u HOME bash -c 'git push')\"",
    ];
    let with_push = |((root, command), push)| (root, format!("{push}\n{command}"));
    let commands: Vec<_> = commands().into_iter().zip(pushes.iter().cycle()).map(with_push).collect();
    assert_eq!(allowed("with a push", HOLD_PUSHES, &commands), 0.0);
}

#[test]
fn the_coding_manifest_allows_ordinary_work() {
    assert!(
        allowed("coding_agent", include_str!("../../examples/manifests/coding_agent.yaml"), &commands())
            >= 95.0
    );
}

#[test]
fn the_read_only_manifest_allows_most_of_what_only_reads() {
    let share = allowed(
        "read_only_shell",
        include_str!("../../examples/manifests/read_only_shell.yaml"),
        &commands(),
    );
    assert!(share >= 38.0);
}
