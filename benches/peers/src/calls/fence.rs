//! runfence, through its public API.

use std::hint::black_box;

use ring::hmac;
use runfence::{Enforcer, Permit, Run, ToolCall, ToolResult, Verdict};

use super::{AMPLE, ARGS, Decider, TOOL, TOOLS};
use crate::host::{self, RUN, SECRET, now};
use crate::measure::Workload;

/// The further tools that make a thousand.
pub const MANY_MORE: usize = 1000 - TOOLS.len() - 1;

/// A tool whose every call is held.
const WRITE: &str = "issue_refund";

/// A run registers the keys that its tools use, and then every call and result is searched for them.
const API_KEY: &str = "k9Fh2LqP7sVx4Zb8Nc1Tw6Yd3Gj5Rm0A";

const RESULT: &str = r#"{"status":"in_transit"}"#;

pub fn enforcer(more_tools: usize, budget: u64) -> Enforcer {
    let listed = TOOLS.iter().map(|tool| (tool.name.to_owned(), tool.id_argument, tool.prefix.to_owned()));
    let more = (0..more_tools).map(|n| (format!("tool_{n}"), "id", format!("T{n}-")));
    let (mut names, mut rules) = (vec![WRITE.to_owned()], format!("    {WRITE}: {{access: write}}\n"));
    for (name, id, prefix) in listed.chain(more) {
        rules += &format!(
            "    {name}:
      access: read
      args: {{{id}: {{type: string, pattern: '{prefix}[0-9]{{1,8}}'}}, tenant_id: {{bind: tenant_id}}}}\n"
        );
        names.push(name);
    }
    let names = names.join(", ");
    host::enforcer(&format!(
        "profile: bench\nlimits: {{max_tool_calls: {budget}, max_identical_calls: {budget}}}\ntools:\n  allow: [{names}]\n  rules:\n{rules}"
    ))
}

/// As a workload it decides. Completing the calls and draining the log come after the timed steps.
pub struct Fence {
    run: Run,
    permits: Vec<Permit>,
    log: String,
}

impl Fence {
    pub fn new(more_tools: usize, budget: u64) -> Self {
        let run = host::start(&enforcer(more_tools, budget), RUN);
        run.add_secret(API_KEY).unwrap();
        Self::of(run)
    }

    /// A run in which a call to another tool waits for approval.
    pub fn after_a_hold() -> Self {
        let fence = Self::new(0, AMPLE);
        let verdict = fence.run.check_tool(ToolCall::new(WRITE, r#"{"amount":50}"#), now());
        assert!(matches!(verdict, Verdict::Hold(_)));
        fence
    }

    pub fn of(run: Run) -> Self {
        Self { run, permits: Vec::new(), log: String::new() }
    }

    /// Decides a call, completes it, and writes its chained log lines to a buffer.
    pub fn whole_call(&mut self) {
        self.step();
        self.tidy();
    }

    pub fn into_run(self) -> Run {
        self.run
    }
}

/// The HMACs of a whole call's log lines, and nothing else.
pub fn log_macs() -> impl FnMut() {
    let mut fence = Fence::new(0, AMPLE);
    // The first call's lines come with the one for the run's start.
    (0..2).for_each(|_| fence.whole_call());
    let key = hmac::Key::new(hmac::HMAC_SHA256, &SECRET);
    // What is signed is the last line's MAC, and then this line up to its own.
    let signed = |line: &str| [&[0; 32], line.rsplit_once(r#","mac":"#).unwrap().0.as_bytes()].concat();
    let lines: Vec<_> = fence.log.lines().map(signed).collect();
    assert_eq!(lines.len(), 3);
    move || lines.iter().for_each(|line| _ = black_box(hmac::sign(&key, line)))
}

impl Decider for Fence {
    fn allows(&mut self, tool: &str, args: &str) -> bool {
        let Verdict::Allow(permit) = self.run.check_tool(ToolCall::new(tool, args), now()) else {
            return false;
        };
        self.permits.push(permit);
        true
    }
}

impl Workload for Fence {
    fn step(&mut self) {
        assert!(self.allows(black_box(TOOL), black_box(ARGS)));
    }

    fn tidy(&mut self) {
        for permit in self.permits.drain(..) {
            black_box(permit.succeed(ToolResult::json(black_box(RESULT)), now()).unwrap().as_str());
        }
        host::drain(&self.run, &mut self.log);
        black_box(&self.log);
    }
}
