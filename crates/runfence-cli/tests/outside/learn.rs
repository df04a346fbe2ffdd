//! `learn`, on commands that coding agents really ran. The commands are judged, and never run.
//!
//! `--nocapture` prints the learned manifest, and the figures of docs/containment.md.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use runfence::{Enforcer, Keys, Manifest, NewRun, Run, Subject, Timestamp, ToolCall, ToolResult, Verdict};
use serde::Deserialize;
use serde_json::json;

use crate::{data_path, runfence};

#[derive(Deserialize)]
struct Record {
    task: String,
    /// The project's folder.
    root: String,
    command: String,
}

/// The commands of each task, in the order of the tasks' names.
fn tasks() -> Vec<Vec<Record>> {
    let mut tasks = BTreeMap::<_, Vec<_>>::new();
    for line in std::fs::read_to_string(data_path("data/commands/commands.jsonl")).unwrap().lines() {
        let record: Record = serde_json::from_str(line).unwrap();
        tasks.entry((record.task.clone(), record.root.clone())).or_default().push(record);
    }
    tasks.into_values().collect()
}

fn enforcer(yaml: &str) -> Enforcer {
    Enforcer::new(Manifest::from_yaml(yaml).unwrap(), &Keys::new("k1", &[7; 32]).unwrap()).unwrap()
}

fn start(enforcer: &Enforcer, number: usize) -> Run {
    let subject = Subject::new("acme".parse().unwrap(), "u1".parse().unwrap());
    let new =
        NewRun::new(format!("run_{number}").parse().unwrap(), subject, (number as u128 + 1).to_le_bytes());
    enforcer.start(new, Timestamp::default()).unwrap()
}

fn is_allowed(run: &Run, record: &Record) -> bool {
    let (args, now) = (json!({"command": record.command}), Timestamp::default());
    match run.check_tool(ToolCall::from_value("shell", &args), now) {
        Verdict::Allow(permit) => permit.succeed(ToolResult::text("done"), now).is_ok(),
        Verdict::Hold(_) | Verdict::Deny(_) => false,
    }
}

/// Logs each task as one run in observe mode.
fn observe<'a>(tasks: impl Iterator<Item = &'a Vec<Record>>, log: &Path) {
    let mut file = File::create(log).unwrap();
    for (number, records) in tasks.enumerate() {
        let manifest = json!({
            "profile": "coder",
            "observe": {"reason": "learning"},
            "audit": {"payloads": "full"},
            "runtime": {"working_directory": records[0].root},
        });
        let run = start(&enforcer(&manifest.to_string()), number);
        for record in records {
            is_allowed(&run, record);
        }
        run.finish(Timestamp::default());
        run.events().write_to(&mut file).unwrap();
    }
}

#[test]
fn what_is_learned_from_half_of_the_tasks_is_short_and_allows_most_of_the_others() {
    let (tasks, log) = (tasks(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("observed-commands.jsonl"));
    observe(tasks.iter().step_by(2), &log);
    let learned = runfence(&["learn", "--no-verify"], &log);

    let mut enforcers = BTreeMap::new();
    let mut judge = |record: &Record| {
        let enforcer = enforcers.entry(record.root.clone()).or_insert_with(|| {
            let directory = learned.lines().find(|line| line.starts_with("  working_directory:")).unwrap();
            enforcer(&learned.replace(directory, &format!("  working_directory: {}", record.root)))
        });
        is_allowed(&start(enforcer, 0), record)
    };
    let others: Vec<_> = tasks.iter().skip(1).step_by(2).flatten().collect();
    let allowed = others.iter().filter(|record| judge(record)).count();
    let (share, lines) = (100.0 * allowed as f64 / others.len() as f64, learned.lines().count());
    println!(
        "{learned}\n{allowed} of {} allowed, {share:.1}%; {lines} lines, {} bytes",
        others.len(),
        learned.len()
    );
    assert!(share >= 85.0);
    assert!(lines < 300 && learned.len() < 30_000);

    for command in
        ["git push", "cat .env", "cat /etc/passwd", "curl https://a.example", "echo x > .git/config"]
    {
        let record = Record { task: String::new(), root: others[0].root.clone(), command: command.into() };
        assert!(!judge(&record), "{command}");
    }
}
