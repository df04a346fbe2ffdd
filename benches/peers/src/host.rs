//! What any host of runfence does: load a manifest, start a run, store its log.

use runfence::{Enforcer, Keys, Manifest, NewRun, Permit, Run, Subject, Timestamp, ToolCall, Verdict};

pub const SECRET: [u8; 32] = [7; 32];
pub const TENANT: &str = "acme";
pub const USER: &str = "u1";
pub const RUN: &str = "run_1";
pub const NOW_SECONDS: u64 = 1_900_000_000;

pub fn at(unix_seconds: u64) -> Timestamp {
    Timestamp::from_unix_millis(unix_seconds * 1000)
}

pub fn now() -> Timestamp {
    at(NOW_SECONDS)
}

pub fn keys(secret: &[u8]) -> Keys {
    Keys::new("k1", secret).unwrap()
}

pub fn enforcer(yaml: &str) -> Enforcer {
    Enforcer::new(Manifest::from_yaml(yaml).unwrap(), &keys(&SECRET)).unwrap()
}

pub fn subject(tenant: &str, user: &str) -> Subject {
    Subject::new(tenant.parse().unwrap(), user.parse().unwrap())
}

pub fn start(enforcer: &Enforcer, id: &str) -> Run {
    enforcer.start(NewRun::new(id.parse().unwrap(), subject(TENANT, USER), [1; 16]), now()).unwrap()
}

pub fn allow(run: &Run, call: ToolCall<'_>, now: Timestamp) -> Permit {
    match run.check_tool(call, now) {
        Verdict::Allow(permit) => permit,
        other => panic!("expected an allow, got {other:?}"),
    }
}

/// Chains the waiting events, and leaves their lines in `buffer`.
pub fn drain(run: &Run, buffer: &mut String) {
    let events = run.events();
    buffer.clear();
    buffer.push_str(events.as_jsonl());
    events.acknowledge();
}
