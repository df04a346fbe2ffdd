//! `runfence lint`

use std::fmt;
use std::path::PathBuf;

use runfence::review::{Finding, Findings, lint, visible};
use serde::Serialize;

use crate::exit::{Failure, Status};
use crate::input::{load_manifest, raw_name};
use crate::output::Output;
use crate::report::{Report, counted};

/// The end of `--help`.
const DETAILS: &str = "\
With --json, each manifest has its `file`, and the lists `findings` and `waived`, whose entries
have:
  - finding, at, line: its name, its manifest key, and that key's line or where it belongs
  - detail, fix: what could go wrong, and what to change
  - reason: what its waiver says";

/// Find what a manifest leaves open
///
/// Each finding has a name, a line, what could go wrong and a fix. To accept one, add
/// `lint: {waive: [{finding: NAME, at: KEY, reason: TEXT}]}` to the manifest. Exits 1 on a finding that is not
/// waived, and 2 if a manifest cannot be read or is invalid.
#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// Manifests, in YAML or JSON; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Print one JSON object for each manifest
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let mut status = Status::Success;
    for path in &args.files {
        let shown = load_manifest(path).and_then(|manifest| {
            out.show(&Linted { file: raw_name(path), found: lint(&manifest) }, args.json)
        });
        status = status.max(shown.unwrap_or_else(|failure| out.report(&failure)));
    }
    Ok(status)
}

/// The findings in one file.
#[derive(Serialize)]
struct Linted {
    file: String,
    #[serde(flatten)]
    found: Findings,
}

impl Report for Linted {
    fn is_finding(&self) -> bool {
        !self.found.findings.is_empty()
    }
}

impl fmt::Display for Linted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = visible(&self.file);
        for Finding { finding, at, line, detail, fix, .. } in &self.found.findings {
            let [at, detail, fix] = [at, detail, fix].map(|text| visible(text));
            writeln!(f, "{file}:{line}: {finding} at {at}\n  {detail}\n  Fix: {fix}")?;
        }
        match self.found.findings.len() {
            0 => write!(f, "{file}: no findings")?,
            count => write!(f, "{file}: {}", counted(count as u64, "finding"))?,
        }
        match self.found.waived.len() {
            0 => writeln!(f),
            waived => writeln!(f, ", {waived} waived"),
        }
    }
}
