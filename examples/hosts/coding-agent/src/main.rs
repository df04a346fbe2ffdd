//! A coding agent's host on `runfence-sandbox`: each of its tools is a command in the run's sandbox.
//!
//! Its model is a script, such as `demo.jsonl`. Its tools are `read_file`, `list_files`, `write_file`, `shell` and
//! `run_command`, and it asks about a held call on the terminal. `docs/first-manifest.md` shows how to run it.

mod script;
mod terminal;
mod tools;

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use clap::Parser;
use runfence::{ApprovalService, Approver, Enforcer, Keys, Manifest, NewRun, Subject, ToolCall, Verdict};
use runfence_host::http::LoggedRun;
use runfence_sandbox::{Options, Sandbox};

use crate::script::Step;
use crate::terminal::say;

/// Run a scripted coding agent under a manifest. No language model is involved.
#[derive(Parser)]
struct Args {
    /// The manifest
    #[arg(long, value_name = "FILE")]
    manifest: PathBuf,
    /// JSON Lines, each {"user": TEXT}, {"tool": NAME, "args": OBJECT} or {"reply": TEXT}
    #[arg(long, value_name = "FILE")]
    script: PathBuf,
    /// Keys from `runfence keygen`
    #[arg(long, value_name = "FILE")]
    key_file: PathBuf,
    /// Append the run's log to this file
    #[arg(long, value_name = "FILE")]
    log: PathBuf,
    /// The folder to work on [default: an empty one]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// Keep sandboxes and patches in this folder
    #[arg(long, value_name = "DIR", default_value = "sandbox-state")]
    state: PathBuf,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let (script, keys) = (load(&args.script, script::parse)?, load(&args.key_file, Keys::from_key_file)?);
    let enforcer = Enforcer::new(load(&args.manifest, Manifest::from_yaml)?, &keys)?;
    let id = format!("run_{:016x}", getrandom::u64()?).parse()?;
    let mut nonce = [0; 16];
    getrandom::fill(&mut nonce)?;
    let new = NewRun::new(id, Subject::new("local".parse()?, "operator".parse()?), nonce).model("scripted");
    let log = File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(&args.log)
        .context("cannot open the log")?;
    let run = LoggedRun::new(enforcer.start(new, SystemTime::now())?, log);

    // An agent that could read the keys could approve its own calls.
    let options = Options::new(&args.state).hide(&args.key_file).hide(&args.log).protect(&args.manifest);
    let mut sandbox = Sandbox::new(&run, &args.project.iter().fold(options, Options::project))?;
    say("The model is a script: no language model is involved.");
    let played = play(&script, &run, &mut sandbox, &ApprovalService::new(&keys)?).await;
    for changes in sandbox.finish(None)? {
        eprintln!("{changes}");
    }
    run.run().finish(SystemTime::now());
    run.write_log()?;
    played
}

/// A real model would be given each result, or `Denial::for_model`. This prints the operator's view.
async fn play(
    script: &[Step],
    logged: &LoggedRun,
    sandbox: &mut Sandbox,
    approvals: &ApprovalService,
) -> Result<()> {
    let (run, now) = (logged.run(), SystemTime::now);
    for step in script {
        run.check_running(now())?;
        match step {
            Step::User(text) => {
                say(format!("user: {text}"));
                run.user_message(text, now())?;
            }
            Step::Reply(text) => match run.check_reply(text, now()) {
                Ok(()) => say(format!("reply: {text}")),
                Err(denial) => say(format!("reply denied: {denial}")),
            },
            Step::Tool { name, args } => {
                say(format!("call: {name} {args}"));
                let call = ToolCall::new(name, args);
                let mut verdict = run.check_tool(call.clone(), now());
                if let Verdict::Hold(request) = &verdict
                    && terminal::is_present()
                {
                    let (approver, mut approval) = (Approver::from(run.subject().clone()), None);
                    match terminal::ask(request)? {
                        true => approval = approvals.grant(request, &approver, now()).ok(),
                        false => {
                            run.record_rejection(&approvals.reject(request, &approver, now())?, now())?
                        }
                    }
                    verdict = run.check_tool(call.approvals(approval.as_slice()), now());
                }
                match verdict {
                    Verdict::Allow(permit) => {
                        say(format!("  {}", tools::execute(run, sandbox, permit).await))
                    }
                    Verdict::Hold(request) => say(format!(
                        "  denied: {}: it lacks approval, which this host asks for on a terminal",
                        request.rule()
                    )),
                    Verdict::Deny(denial) => say(format!("  denied: {denial}")),
                }
            }
        }
        logged.write_log()?;
    }
    Ok(())
}

fn load<T, E: Into<anyhow::Error>>(path: &Path, parse: impl Fn(&str) -> Result<T, E>) -> Result<T> {
    let text = fs::read_to_string(path);
    text.map_err(Into::into)
        .and_then(|text| parse(&text).map_err(Into::into))
        .with_context(|| path.display().to_string())
}
