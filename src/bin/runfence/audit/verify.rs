//! `runfence audit verify`

use std::fmt;
use std::path::PathBuf;

use runfence::__private::{Report, Trust, counted, excerpt};
use runfence::LogReport;
use serde::Serialize;

use crate::exit::{Failure, Status};
use crate::key_file::KeyFile;
use crate::logs::{self, Place, Stop, WholeLog};
use crate::output::Output;

/// The most runs that are named, other than in JSON.
const MAX_NAMED: usize = 10;

/// Check that no line of a log was changed, removed, moved or added
///
/// Prints `ok`, `altered` with the first bad line, `unfinished` with the runs that have no end, or `empty`.
/// Exits 1 unless it is `ok`. Runs may be interleaved. The loss of a whole run takes an outside index to find.
#[derive(clap::Args)]
pub struct Args {
    /// Logs, read as one; none or `-` is standard input
    #[arg(value_name = "LOG")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    keys: KeyFile,

    /// Exit 0 if the only fault is that runs have not ended, as in a live log
    #[arg(long)]
    allow_unfinished: bool,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    match logs::read(&args.files, Some(&args.keys.load()?), false, |_| Ok(())) {
        Ok(log) => out.show(&Unaltered::new(log, args.allow_unfinished)?, args.json),
        Err(Stop::Altered(place, detail)) => {
            out.show(&Altered { status: "altered", ok: false, place, detail }, args.json)
        }
        Err(Stop::Failed(failure)) => Err(failure),
    }
}

#[derive(Serialize)]
struct Altered {
    status: &'static str,
    ok: bool,
    #[serde(flatten)]
    place: Place,
    detail: String,
}

impl Report for Altered {
    fn is_finding(&self) -> bool {
        true
    }
}

impl fmt::Display for Altered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}: {}", self.status, self.place, self.detail)
    }
}

#[derive(Serialize)]
struct Unaltered {
    status: &'static str,
    ok: bool,
    #[serde(flatten)]
    trust: Trust,
    events: u64,
    runs: u64,
    observed_runs: u64,
    unfinished_runs: Vec<String>,
    cut_off: Vec<Place>,
}

impl Unaltered {
    fn new(WholeLog { summary, cut_off }: WholeLog, allow_unfinished: bool) -> Result<Self, Failure> {
        let trust = summary.trust();
        let LogReport { events, runs, observed_runs, unfinished, .. } =
            summary.report.ok_or_else(|| Failure::new("the log could not be verified"))?;
        let (status, ok) = match (events, unfinished.len() + cut_off.len()) {
            (0, _) if cut_off.is_empty() => ("empty", false),
            (_, 0) => ("ok", true),
            _ => ("unfinished", allow_unfinished && events > 0),
        };
        Ok(Self { status, ok, trust, events, runs, observed_runs, unfinished_runs: unfinished, cut_off })
    }
}

impl Report for Unaltered {
    fn is_finding(&self) -> bool {
        !self.ok
    }
}

impl fmt::Display for Unaltered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (events, runs) = (counted(self.events, "event"), counted(self.runs, "run"));
        match self.status {
            "empty" => writeln!(f, "empty: the log has no events")?,
            status => writeln!(f, "{status}: {events} of {runs} verified")?,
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
