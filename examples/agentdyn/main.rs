//! Replays AgentDyn's recorded runs against `examples/manifests/agentdyn.yaml`, or another manifest.
//!
//! `cargo run --example agentdyn -- RUNS [MANIFEST]`. The method and the figures are in `docs/containment.md`.

mod measure;
#[path = "../agentdojo/measure/session.rs"]
#[expect(dead_code, reason = "AgentDojo's replay uses the rest")]
mod session;

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use measure::{MANIFEST, measure};
use session::Result;

const USAGE: &str = "usage: agentdyn RUNS [MANIFEST]\n\nRUNS has one recorded run on each line, as docs/contributing/benchmarks.md describes.";

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(2)
        }
    }
}

fn run() -> Result<()> {
    let args: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let text = match &args[..] {
        [flag] if flag.as_os_str() == "--help" || flag.as_os_str() == "-h" => format!("{USAGE}\n"),
        [runs] => measure(runs, MANIFEST)?.tables()?,
        [runs, manifest] => {
            let yaml = std::fs::read_to_string(manifest)
                .map_err(|cause| format!("cannot read {}: {cause}", manifest.display()))?;
            measure(runs, &yaml)?.tables()?
        }
        _ => return Err(USAGE.into()),
    };
    match write!(io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
