//! What the fuzz targets share: a fixed host, the signed formats written a second time, and edit scripts.

pub mod edit;
pub mod signing;

use std::sync::LazyLock;

use runfence::{
    Enforcer, Event, Keys, LogReport, LogVerifier, Manifest, NewRun, Permit, Rule, Run, Subject, Timestamp,
    Verdict,
};

/// Marks a branch that some seed must reach, since the properties behind it would otherwise be vacuous.
///
/// With `RUNFENCE_FUZZ_REACHED` set, it prints its name once. `.ci/steps/fuzz` compares those with the source.
#[macro_export]
macro_rules! reached {
    ($name:literal) => {{
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| {
            if std::env::var_os("RUNFENCE_FUZZ_REACHED").is_some() {
                eprintln!(concat!("reached: ", $name));
            }
        });
    }};
}

pub const KEY_ID: &str = "k1";
pub const ROOT_KEY: [u8; 32] = [7; 32];
pub static KEYS: LazyLock<Keys> = LazyLock::new(|| Keys::new(KEY_ID, &ROOT_KEY).unwrap());

/// The secret that targets register.
pub const SECRET: &str = "hunter2/Zq9?>~";

/// When every run starts, in Unix milliseconds.
pub const START: u64 = 1_900_000_000_000;

/// The instant this many seconds after [`START`].
pub fn at(seconds: u64) -> Timestamp {
    Timestamp::from_unix_millis(START + seconds * 1000)
}

pub fn manifest(yaml: &str) -> Manifest {
    Manifest::from_yaml(yaml).unwrap()
}

pub fn enforcer(yaml: &str) -> Enforcer {
    Enforcer::new(manifest(yaml), &KEYS).unwrap()
}

pub fn subject() -> Subject {
    Subject::new("acme".parse().unwrap(), "u1".parse().unwrap())
}

/// The nonce is fixed, so every run with one id is the same instance, and takes the same tokens.
pub fn new_run(id: &str) -> NewRun {
    NewRun::new(id.parse().unwrap(), subject(), [1; 16])
}

pub fn start(enforcer: &Enforcer) -> Run {
    enforcer.start(new_run("run_1"), at(0)).unwrap()
}

/// The permit, or the rule that held or denied the call.
pub fn permit(verdict: Verdict) -> Result<Permit, Rule> {
    match verdict {
        Verdict::Allow(permit) => Ok(permit),
        Verdict::Hold(request) => {
            assert_printable(&request.to_string().replace('\n', " "));
            Err(request.rule())
        }
        Verdict::Deny(denial) => {
            assert_printable(&denial.to_string());
            Err(denial.rule())
        }
    }
}

/// A message must not let its input move the cursor, start a line or turn the text around.
#[track_caller]
pub fn assert_printable(message: &str) {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    assert!(!message.is_empty() && !message.contains(is_unsafe), "{message:?} is not safe to print");
}

pub fn holds_secret(text: &str) -> bool {
    text.to_ascii_lowercase().contains(&SECRET.to_ascii_lowercase())
}

/// Takes the lines that wait in a run.
pub fn drain(run: &Run) -> String {
    let events = run.events();
    let lines = events.as_jsonl().to_owned();
    events.acknowledge();
    lines
}

/// Reads a log that the library wrote, which must verify.
#[track_caller]
pub fn verified(log: &str) -> (Vec<Event>, LogReport) {
    let mut verifier = LogVerifier::new(&KEYS).unwrap();
    let events =
        log.lines().map(|line| verifier.check_line(line).expect(line).expect("a blank line")).collect();
    (events, verifier.finish().unwrap())
}
