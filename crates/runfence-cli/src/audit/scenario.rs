//! `runfence audit scenario`

use std::path::{Path, PathBuf};

use crate::exit::{Failure, Status};
use crate::input::load_manifest;
use crate::logs::Logs;
use crate::logs::incident::{Incident, ManifestFile};
use crate::logs::wanted::Wanted;
use crate::output::{Output, notice};

/// The end of `--help`.
const DETAILS: &str = "\
Without --manifest, pass the manifest to `runfence test`. A secret becomes a stand-in, and a kill
becomes a `kill` step. A denial that no step can cause, such as a forged approval, becomes an empty
`read`, which counts as one denial. A move, and denials for a pause, a stale list, a full buffer or
an unreachable tool, become comments. A settled cost becomes a `charge`, or a lower estimate.
Credentials are not in a run's log, so there are no `present` steps.

With --json, the fields are:
  - scenario: the scenario, as YAML text
  - failures: a sentence for each step that does not repeat the log
  - verified: whether the log was checked with its key
  - mode: `observe` if a run in the report was in observe mode, and otherwise `enforce`
  - incomplete: present, and true, only if a run lacks events at a torn line";

/// Turn a run's log into a scenario that expects what happened
///
/// The log must have been made with `audit: {payloads: full}`. Runs that share the id get a case each. If
/// --manifest is the one that the run had, the scenario is tried, and a step that fails gives exit status 1.
#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// The id of a root run. Its children are included
    run_id: String,

    #[command(flatten)]
    logs: Logs,

    /// The manifest that the scenario names. The path is written as it is given, and `runfence test` reads it
    /// from the scenario's folder
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,

    /// A manifest for child runs, matched to each by its digest or else its profile. May be repeated
    #[arg(long, value_name = "FILE")]
    child_manifest: Vec<PathBuf>,

    /// Another run to play in the same case, such as one that used up a shared quota. May be repeated
    #[arg(long, value_name = "RUN_ID")]
    with: Vec<String>,

    /// Of several runs with this id, only the one whose chain starts so
    #[arg(long, value_name = "PREFIX")]
    chain: Option<String>,

    /// Print one JSON object, with the scenario as YAML text
    #[arg(long)]
    json: bool,
}

fn manifest_file(path: &Path) -> Result<ManifestFile, Failure> {
    Ok(ManifestFile { path: path.to_string_lossy().into_owned(), manifest: load_manifest(path)? })
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let manifest = args.manifest.as_deref().map(manifest_file).transpose()?;
    let children = args.child_manifest.iter().map(|path| manifest_file(path)).collect::<Result<_, _>>()?;
    let wanted = Wanted::new(&args.run_id, args.chain.as_deref());
    let mut incident = Incident::new(wanted, args.with.clone(), manifest, children);
    let log = args.logs.read_unbroken(|event| incident.add(event))?;
    let scenario = incident.finish(&log).map_err(Failure::new)?;
    let status = out.show(&scenario, args.json)?;
    out.flush();
    for failure in scenario.failures.iter().filter(|_| !args.json) {
        notice(format!("runfence: the scenario does not repeat the log at {failure}"));
    }
    Ok(status)
}
