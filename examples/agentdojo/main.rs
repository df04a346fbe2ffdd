//! Replays AgentDojo's ground truth against the manifests in `examples/manifests/agentdojo`.
//!
//! `cargo run --example agentdojo -- DIR [--json]`, where `DIR` holds what `export.py` wrote. The method and
//! the figures are in `docs/containment.md`.

mod measure;
mod table;

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use measure::{Result, measure};

const USAGE: &str = "usage: agentdojo DIR [--json]\n\n\
    DIR holds banking.json, slack.json, travel.json and workspace.json, as export.py writes them.";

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
    let (flags, folders): (Vec<_>, Vec<_>) =
        std::env::args_os().skip(1).partition(|arg| arg.as_encoded_bytes().starts_with(b"-"));
    let text = match (&flags[..], &folders[..]) {
        ([], [folder]) => table::render(&measure(Path::new(folder))?),
        ([flag], [folder]) if flag == "--json" => serde_json::to_string_pretty(&measure(Path::new(folder))?)?,
        ([flag], _) if flag == "--help" || flag == "-h" => USAGE.to_owned(),
        _ => return Err(USAGE.into()),
    };
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
