//! Fetches URLs as a tool named `fetch`, under a manifest.

mod demo;

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use clap::Parser;
use egress::{Egress, Request, SystemResolver, system_tls};
use runfence::{Enforcer, Keys, Manifest, NewRun, Run, RunId, Subject, TenantId, ToolCall, UserId, Verdict};
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Fetch URLs under a manifest. With no arguments, try five pages of a built-in loopback server.
///
/// Exits 1 if a URL that you gave could not be fetched, and 2 if a file cannot be used.
#[derive(Parser)]
struct Args {
    /// A manifest that allows a tool `fetch` with an argument `url`
    #[arg(long, value_name = "FILE", requires = "urls")]
    manifest: Option<PathBuf>,
    /// Append the run's log to this file
    #[arg(long, value_name = "FILE", requires = "key_file")]
    log: Option<PathBuf>,
    /// Keys from `runfence keygen` [default: a random key]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// The URLs to GET, in one run
    #[arg(value_name = "URL", requires = "manifest")]
    urls: Vec<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    host(Args::parse()).await.unwrap_or_else(|error| {
        eprintln!("egress: {error}");
        ExitCode::from(2)
    })
}

async fn host(args: Args) -> Result<ExitCode> {
    let (manifest, urls) = match &args.manifest {
        Some(path) => (read(path)?, args.urls),
        None => demo::start()?,
    };
    let keys = match &args.key_file {
        Some(path) => Keys::from_key_file(&read(path)?)?,
        None => Keys::new("random", &random::<32>()?)?,
    };
    let mut log: Box<dyn Write> = match &args.log {
        Some(path) => Box::new(File::options().create(true).append(true).open(path).map_err(at(path))?),
        None => Box::new(io::sink()),
    };
    let egress = Egress { resolver: SystemResolver, tls: system_tls()?, timeout: Duration::from_secs(30) };
    let enforcer = Enforcer::new(Manifest::from_yaml(&manifest)?, &keys)?;
    let subject = Subject::new(TenantId::new("local")?, UserId::new("operator")?);
    let id = RunId::new(format!("run_{:016x}", u64::from_be_bytes(random()?)))?;
    let run = enforcer.start(NewRun::new(id, subject, random::<16>()?), SystemTime::now())?;

    let mut all_fetched = true;
    for url in urls {
        let verdict = run.check_tool(ToolCall::from_value("fetch", &json!({"url": url})), SystemTime::now());
        // The decision is written before its effect.
        run.events().write_to(&mut log)?;
        let outcome = fetch(&egress, &run, verdict).await;
        all_fetched &= outcome.is_ok();
        let shown = outcome.unwrap_or_else(|error| error.to_string());
        // A reader that has left, such as `head`, is no reason to lose the log.
        let _ = writeln!(io::stdout(), "GET {}\n  {}", printable(&url), printable(&shown));
        run.events().write_to(&mut log)?;
    }
    run.finish(SystemTime::now());
    run.events().write_to(&mut log)?;
    Ok(if all_fetched || args.manifest.is_none() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn fetch(egress: &Egress<SystemResolver>, run: &Run, verdict: Verdict) -> Result<String> {
    match verdict {
        Verdict::Allow(permit) => {
            let url = permit.args()?.get("url").and_then(|url| url.as_str()).ok_or("there is no `url`")?;
            let request = Request::get(url);
            Ok(egress.call(run, permit, request).await?.as_str().to_owned())
        }
        Verdict::Hold(request) => Err(format!("{}: this host has nobody to ask", request.rule()).into()),
        Verdict::Deny(denial) => Err(denial.into()),
    }
}

fn read(path: &Path) -> Result<String> {
    Ok(fs::read_to_string(path).map_err(at(path))?)
}

fn at(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("{path:?}: {error}")
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut bytes)
        .map_err(|_| "no random source")?;
    Ok(bytes)
}

/// A server's text must not steer the terminal.
fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if matches!(c, ' '..='~') { c.into() } else { c.escape_debug().to_string() })
        .collect()
}
