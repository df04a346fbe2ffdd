//! `runfence audit replay`

use std::path::PathBuf;

use runfence::Json;

use crate::exit::{Failure, Status};
use crate::input::load_manifest;
use crate::logs::ProfileLogs;
use crate::logs::replay::Replay;
use crate::output::Output;

/// The end of `--help`.
const DETAILS: &str = "\
How the log is replayed:
  - An approval, edit, withdrawal or rejection is given again, by the same person at the same time.
  - If a step is now refused, its result, addresses and redirects are \"no longer reached\". Later
    steps go on.
  - A denied call that is now allowed succeeds with a null result. It uses up budget, so a later
    call may be denied.
  - If a held call is now allowed, its approved repeat is taken as the same call.
  - A hold or denial under another rule is listed apart, and is not a finding.
  - Each case of `runfence test` has its own shared quotas.
  - Shared quotas are charged in the order of the lines, which for concurrent runs may not be the
    order of their decisions.
  - Addresses and redirects are joined to the latest URL of the same call that fits, since the log
    does not number requests.
  - A run that moved between manifests is replayed under the one manifest throughout.

These denials cannot be reproduced. They are carried over, and still count toward `max_denials`:
  - A request with a redacted secret.
  - A kill, a pause, a revoked tool, a stale revocation list, a full buffer or state, an
    unconfirmed checkpoint, or a tool that the host could not reach.
  - A forged approval, or one from another run's tree.
  - What a tool catalogue refused.
  - A request that is not logged in full, such as a URL with a password, or a name with 16 addresses
    or more.

With --json, the fields are:
  - manifest, manifest_observes: the digest of --manifest, and whether it or a child's manifest is
    in observe mode
  - runs, runs_of_other_manifests: the number of root runs, and of those that were logged under
    another manifest
  - decided, carried_over, unreached: how many verdicts were decided again, kept as logged, or no
    longer reached
  - changes, other_rules: the steps with another verdict, and those with the same one under another
    rule. Each has its event's `run_id`, `chain`, `seq` and `time`, a `detail`, and as `old` and
    `new` a `verdict` and a `rule`. `let_through` says that only observe mode allowed it in the log
  - verified: whether the log was checked with its key
  - mode: `observe` if a run in the report was in observe mode, and otherwise `enforce`
  - incomplete: present, and true, only if a run lacks events at a torn line";

/// Decide a log again under a manifest, and list the verdicts that change
///
/// The log must have been made with `audit: {payloads: full}`. Budgets, quotas, approvals and outcomes are all
/// played through. Exits 1 if a verdict changes.
#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// The manifest to decide under
    #[arg(long, value_name = "FILE")]
    manifest: PathBuf,

    /// A manifest for child runs, matched to each by its digest or else its profile. May be repeated
    #[arg(long, value_name = "FILE")]
    child_manifest: Vec<PathBuf>,

    /// A variable for runs that lack it. The value is JSON, or else a string. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    var: Vec<(String, Json)>,

    #[command(flatten)]
    logs: ProfileLogs,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn variable(text: &str) -> Result<(String, Json), String> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    let value = Json::parse(value).or_else(|_| Json::from_value(value)).map_err(|error| error.to_string())?;
    Ok((name.to_owned(), value))
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let manifest = load_manifest(&args.manifest)?;
    let children = args.child_manifest.iter().map(|path| load_manifest(path)).collect::<Result<_, _>>()?;
    let mut replay = Replay::new(manifest, children, args.var.clone()).map_err(Failure::new)?;
    let log = args.logs.read(|event| replay.add(event))?;
    out.show(&replay.finish(&log), args.json)
}
