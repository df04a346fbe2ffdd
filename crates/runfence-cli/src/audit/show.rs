//! `runfence audit show`

use crate::exit::{Failure, Status};
use crate::logs::Logs;
use crate::logs::show::Timeline;
use crate::logs::wanted::Wanted;
use crate::output::Output;

/// The end of `--help`.
const DETAILS: &str = "\
A child's lines have its id in brackets. Text is cut at 240 characters, unless you pass --whole.

With --json, the fields are:
  - runs: each has `finished`, and its own and its children's `events`, with every digit that was
    logged
  - verified: whether the log was checked with its key
  - mode: `observe` if a run in the report was in observe mode, and otherwise `enforce`
  - incomplete: present, and true, only if a run lacks events at a torn line";

/// Show one run as a timeline, with its children
///
/// One line for each intent, request, decision, approval, effect and reply. Runs that share the id are shown
/// one after another.
#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// The run's id
    run_id: String,

    #[command(flatten)]
    logs: Logs,

    /// Of several runs with this id, only the one whose chain starts so
    #[arg(long, value_name = "PREFIX")]
    chain: Option<String>,

    /// Cut no text short
    #[arg(long, conflicts_with = "json")]
    whole: bool,

    /// Print one JSON object, with each run's events
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let mut timeline = Timeline::new(Wanted::new(&args.run_id, args.chain.as_deref()));
    let log = args.logs.read(|event| timeline.add(event))?;
    out.show(&timeline.finish(&log, args.whole).map_err(Failure::new)?, args.json)
}
