//! `runfence diff`

mod markdown;
mod report;

use std::path::PathBuf;

use runfence::review::diff;

use self::report::Compared;
use crate::exit::{Failure, Status};
use crate::input::{is_stdin, load_manifest, raw_name};
use crate::output::Output;
use crate::report::Report;

/// The end of `--help`.
const DETAILS: &str = "\
Of a long value it shows only what differs, and in a list of commands it gives the line of the first
entry that changed. A new waiver is mentioned as a neutral change.

With --json, `old` and `new` are the two files, and `widens` is true if the exit status is 1. Each
of the `changes`, with the widenings first, has:
  - effect: `widens`, `may_widen`, `narrows` or `neutral`
  - category: the new kind of power that the agent gains, if any
  - key, old_line, new_line: its manifest key, and its line in each file that has it
  - old, new, detail: the two values as text, cut short, and what the change means
  - witness: the `run` and `steps` of a scenario's case, and as `old` and `new` the `verdict` and
    `rule` of its last step. Here a verdict can also be `filter`, which means that the model sees
    only part of the result";

/// Show what a change to a manifest opens up
///
/// Says for each change whether it widens or narrows. A widening comes with a witness where one is found: steps
/// that the engine refuses or holds under OLD, and treats more leniently under NEW. Exits 1 if anything widens or
/// may widen, and 2 if a manifest cannot be read or is invalid.
#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// The manifest before the change; `-` is standard input
    old: PathBuf,

    /// The manifest after it; `-` is standard input
    new: PathBuf,

    /// Print one JSON object, with each witness in full
    #[arg(long)]
    json: bool,

    /// Print Markdown, for a comment on a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    if is_stdin(&args.old) && is_stdin(&args.new) {
        return Err(Failure::new("only one of the manifests can be standard input"));
    }
    let diff = diff(&load_manifest(&args.old)?, &load_manifest(&args.new)?);
    let report = Compared { old: raw_name(&args.old), new: raw_name(&args.new), diff };
    if args.markdown {
        write!(out, "{}", report.markdown());
        return Ok(Status::finding_if(report.is_finding()));
    }
    out.show(&report, args.json)
}
