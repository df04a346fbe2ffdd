//! `runfence audit verify`

use std::fmt;
use std::path::PathBuf;

use runfence::LogReport;
use runfence::review::excerpt;
use serde::Serialize;

use crate::exit::{Failure, Status};
use crate::key_file::LogKeys;
use crate::logs::{self, Damage, Fault, Place, Stop, WholeLog};
use crate::output::Output;
use crate::report::{Report, Trust, counted};

/// The most runs that are named, other than in JSON.
const MAX_NAMED: usize = 10;

/// The end of `--help`.
const DETAILS: &str = "\
Lines may end in CRLF, files may start with a byte order mark, and a line may have 512 MiB. A file
that is compressed or in UTF-16 is refused. Memory grows by at most about 32 KiB for each run. For a
file of 64 MiB or more, progress is shown on a terminal.

All the log readers skip a torn piece or NUL bytes, recover the whole events in the same line, and
count a repeated line once. They name the first 20 damaged lines on standard error. The first event
after missing ones cannot be verified, and is skipped without --no-verify. `replay`, `scenario` and
`learn` use a run and its children up to the first event that they lack, and refuse their lines if
those are out of order. Without a key option, `verify` exits 2, and the other readers take only a
log under the test key, and mark it UNVERIFIED.

With --json, the fields are:
  - status: `ok`, `unfinished`, `empty`, `damaged`, `altered` or `unknown_key`
  - ok: whether the exit status is 0
  - file, line, detail: the bad line, only for `altered` and `unknown_key`. The fields below are
    absent if reading stopped there
  - verified: whether the log was checked with its key
  - mode: `observe` if a run in the report was in observe mode, and otherwise `enforce`
  - incomplete: present, and true, only if a run lacks events at a torn line
  - events, runs, observed_runs: counts
  - unfinished_runs: the ids of the runs with no end
  - cut_off: the `file` and `line` of each last line that stops in mid-write
  - damaged_lines, damage: how many lines are damaged, and the `file`, `line` and `detail` of the
    first 20";

/// Check that no line of a log was changed, removed, moved or added
///
/// Prints `ok`, `altered` with the bad line, `damaged` with the torn and repeated lines, `unfinished` with the
/// runs that have no end, `unknown_key` or `empty`. Exits 1 unless it is `ok`. Runs may be interleaved. The
/// loss of a whole run takes an outside index to find.
#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// Logs, read as one; none or `-` is standard input
    #[arg(value_name = "LOG")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    keys: LogKeys,

    /// Exit 0 if the only fault is that runs have not ended, as in a live log
    #[arg(long)]
    allow_unfinished: bool,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let keys = args.keys.load()?.ok_or_else(|| {
        Failure::new("give the log's key with --key-file, or --test-key for a log from `runfence test`")
    })?;
    let (status, fault) = match logs::read(&args.files, Some(&keys), false, |_, _| Ok(())) {
        Ok(log) => return out.show(&ReadThrough::new(log, args.allow_unfinished)?, args.json),
        Err(Stop::Altered(fault)) => ("altered", fault),
        Err(Stop::UnknownKey(fault)) => ("unknown_key", fault),
        Err(Stop::Failed(failure)) => return Err(failure),
    };
    out.show(&Stopped { status, ok: false, fault }, args.json)
}

/// The report on a log with a line past which nothing can be verified.
#[derive(Serialize)]
struct Stopped {
    status: &'static str,
    ok: bool,
    #[serde(flatten)]
    fault: Fault,
}

impl Report for Stopped {
    fn is_finding(&self) -> bool {
        true
    }
}

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", self.status, self.fault)
    }
}

/// The report on a log that was read to its end.
#[derive(Serialize)]
struct ReadThrough {
    status: &'static str,
    ok: bool,
    #[serde(flatten)]
    trust: Trust,
    events: u64,
    runs: u64,
    observed_runs: u64,
    unfinished_runs: Vec<String>,
    cut_off: Vec<Place>,
    #[serde(flatten)]
    damage: Damage,
}

impl ReadThrough {
    fn new(WholeLog { summary, damage, cut_off }: WholeLog, allow_unfinished: bool) -> Result<Self, Failure> {
        let trust = summary.trust();
        let LogReport { events, runs, observed_runs, unfinished: unfinished_runs, .. } =
            summary.report.ok_or_else(|| Failure::new("the log could not be verified"))?;
        let (status, ok) = match (events, unfinished_runs.len() + cut_off.len()) {
            // Whoever removes a line can also tear one, so damage does not excuse a gap.
            _ if damage.first_gap.is_some() => ("altered", false),
            _ if damage.lines > 0 => ("damaged", false),
            (0, _) if cut_off.is_empty() => ("empty", false),
            (_, 0) => ("ok", true),
            _ => ("unfinished", allow_unfinished && events > 0),
        };
        Ok(Self { status, ok, trust, events, runs, observed_runs, unfinished_runs, cut_off, damage })
    }
}

impl Report for ReadThrough {
    fn is_finding(&self) -> bool {
        !self.ok
    }
}

impl fmt::Display for ReadThrough {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (events, runs) = (counted(self.events, "event"), counted(self.runs, "run"));
        match (self.status, &self.damage.first_gap) {
            ("empty", _) => writeln!(f, "empty: the log has no events")?,
            (status, Some(gap)) => writeln!(f, "{status}: {gap}\n  {events} of {runs} verified")?,
            (status, None) => writeln!(f, "{status}: {events} of {runs} verified")?,
        }
        for sentence in self.damage.named.iter().map(Fault::to_string).chain(self.damage.rest()) {
            writeln!(f, "  {sentence}")?;
        }
        for place in &self.cut_off {
            writeln!(f, "  {place}: the last line is cut off in mid-write")?;
        }
        for id in self.unfinished_runs.iter().take(MAX_NAMED).map(|id| excerpt(id, 256)) {
            writeln!(f, "  run {id} has no end: it is live or suspended, or its last lines are lost")?;
        }
        if let Some(more @ 1..) = self.unfinished_runs.len().checked_sub(MAX_NAMED) {
            writeln!(f, "  and {more} more, which --json lists")?;
        }
        if self.observed_runs > 0 {
            let runs = counted(self.observed_runs, "run");
            writeln!(f, "OBSERVE MODE: {runs} did not enforce allowlists, constraints and budgets.")?;
        }
        Ok(())
    }
}
