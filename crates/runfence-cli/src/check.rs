//! `runfence check`

use std::path::PathBuf;

use runfence::Manifest;
use runfence::review::visible;

use crate::exit::{Failure, Status};
use crate::input::{Contents, name};
use crate::output::Output;

/// The end of `--help`.
const DETAILS: &str = "\
It prints one line for each file: its profile and digest, or FILE:LINE:COLUMN and its first fault.
Manifests and scenarios are UTF-8, or UTF-16 with a byte order mark.";

/// Validate manifests
///
/// Prints `FILE:LINE:COLUMN: message` for the first fault in each, and the profile and digest of each valid
/// one. Exits 1 if one is invalid, and 2 if one cannot be read.
#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// Manifests, in YAML or JSON; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let mut status = Status::Success;
    for path in &args.files {
        status = status.max(match Contents::read(path, Manifest::MAX_BYTES).map(Contents::manifest) {
            Ok(Ok(manifest)) => {
                let (profile, digest) = (visible(manifest.profile()), manifest.digest());
                writeln!(out, "{}: ok: profile {profile}, {digest}", name(path));
                Status::Success
            }
            Ok(Err(fault)) => {
                writeln!(out, "{fault}");
                Status::Finding
            }
            Err(failure) => out.report(&failure),
        });
    }
    Ok(status)
}
