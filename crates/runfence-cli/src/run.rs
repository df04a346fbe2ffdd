//! `runfence run`

use std::ffi::OsString;
use std::path::PathBuf;

use crate::exit::{Failure, Status};
use crate::output::Output;

/// Run a command in a sandbox
///
/// The command gets a disposable view of the project, without its secrets, and reaches only the hosts that the manifest
/// lists. Its streams and exit status pass through. Its edits come out as a patch for `git apply`.
#[derive(clap::Args)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
#[command(
    after_help = "Exit status: the command's own, 124 at the deadline, 137 after a kill or at a limit, 127 or 126 if it is missing or cannot be executed, and 2 if the sandbox cannot start."
)]
pub struct Args {
    /// A manifest, in YAML or JSON [default: no network, and an hour]
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,

    /// The folder to work on [default: the current one]
    ///
    /// It appears at `runtime.working_directory`, or else at its own path. If that is a persistent folder, edits are
    /// applied to DIR.
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,

    /// Write the edits here [default: in `patches` in your data folder, if there are any]
    #[arg(long, value_name = "FILE")]
    patch: Option<PathBuf>,

    /// Append the run's log here, as things happen [default: `logs` in your data folder]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,

    /// The keys that sign the log [default: `runfence.key` in your data folder, made on first use]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,

    /// The bubblewrap to use [default: `bwrap` in /usr/local/bin, /usr/bin or PATH]
    #[arg(long, value_name = "FILE")]
    bwrap: Option<PathBuf>,

    /// Try the isolation from inside, print what is found, and run nothing else. Exits 1 on a failure
    #[arg(long, conflicts_with_all = ["command", "project", "patch", "log"])]
    probe: bool,

    /// The program and its arguments
    #[arg(required_unless_present = "probe", trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: &Args, _: &mut Output) -> Result<Status, Failure> {
    Err(Failure::new(
        "`run` needs Linux, since its sandbox is made of Linux's namespaces. Use a Linux virtual machine, or WSL 2 on Windows",
    ))
}

#[cfg(target_os = "linux")]
pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::new)?;
    let status = runtime.block_on(linux::run(args, out));
    // A name lookup for a connection that has been cut is not worth waiting for.
    runtime.shutdown_background();
    status
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::HashMap;
    use std::fs::{self, File};
    use std::io::{self, IsTerminal};
    use std::os::unix::fs::MetadataExt;
    use std::path::{Path, PathBuf};
    use std::time::{Duration, SystemTime};

    use runfence::review::visible;
    use runfence::{
        Enforcer, EnforcerOptions, Keys, Manifest, MountKind, NewRun, Revocations, Rule, RunId, SandboxPlan,
        Subject,
    };
    use runfence_host::Store;
    use runfence_host::http::LoggedRun;
    use runfence_sandbox::{Command, Ending, Options, Sandbox};
    use tokio::signal::unix::{SignalKind, signal};
    use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

    use super::{Args, Failure, Output, Status};
    use crate::data::{self, StoreOptions};
    use crate::input::load_manifest;
    use crate::output::notice;

    const DEFAULT_MANIFEST: &str = "{profile: run, runtime: {lifetime_seconds: 3600}}";
    /// As `timeout` exits, and as a shell reports SIGKILL.
    const EXPIRED: u8 = 124;
    const KILLED: u8 = 137;
    /// How often the store beside `--key-file` is read.
    const POLL: Duration = Duration::from_millis(200);

    pub async fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
        let manifest = match &args.manifest {
            Some(path) => load_manifest(path)?,
            None => Manifest::from_yaml(DEFAULT_MANIFEST).map_err(Failure::new)?,
        };
        // The first check of a path builds the index of sensitive names. That can overlap with opening the store.
        let plan = SandboxPlan::new(&manifest);
        let _ = std::thread::Builder::new().spawn(move || plan.must_hide("/a"));
        let folder = data::folder()?;
        let mut options = Options::new(&folder);
        if let Some(program) = &args.bwrap {
            options = options.bubblewrap(program);
        }
        if args.probe {
            let found = runfence_sandbox::probe(&manifest, &options).await.map_err(Failure::new)?;
            write!(out, "{found}");
            return Ok(Status::finding_if(found.failures().next().is_some()));
        }
        if let Some(project) = project(args, &manifest) {
            options = options.project(project);
        }

        options = args.manifest.iter().fold(options, Options::protect);

        let keys = data::keys(args.key_file.as_deref())?;
        let own_store = args.key_file.as_ref().map(|keys| keys.with_extension("sqlite"));
        let (_store, revocations) = follow_kill_switch(own_store.clone(), &keys).await?;
        let id =
            RunId::new(format!("run_{:016x}", u64::from_be_bytes(data::random()?))).map_err(Failure::new)?;
        let log = match &args.log {
            Some(path) => open(path)?,
            None => {
                let logs = folder.join("logs");
                fs::create_dir_all(&logs).map_err(|error| Failure::unwritable(&logs, &error))?;
                open(&logs.join(format!("{id}.jsonl")))?
            }
        };
        // Better to find out now than after an hour's work.
        args.patch.as_deref().map(open).transpose()?;
        check_distinct(args)?;
        let store_files = own_store
            .iter()
            .flat_map(|store| ["sqlite", "sqlite-wal", "sqlite-shm"].map(|end| store.with_extension(end)));
        options = [&args.key_file, &args.log, &args.patch]
            .into_iter()
            .flatten()
            .cloned()
            .chain(store_files)
            .fold(options, Options::hide);

        let enforcer = Enforcer::with_options(
            manifest,
            &keys,
            EnforcerOptions::new().revocations(&revocations).quotas_in_memory(),
        );
        let new = NewRun::new(id, subject()?, data::random::<16>()?);
        let run =
            enforcer.and_then(|enforcer| enforcer.start(new, SystemTime::now())).map_err(Failure::new)?;
        let run = LoggedRun::new(run, log);
        let status = run_command(args, &run, &options).await;
        run.run().finish(SystemTime::now());
        let written = run.write_log().map_err(|error| Failure::new(format!("cannot write the log: {error}")));
        status.and_then(|status| written.map(|()| status))
    }

    async fn run_command(args: &Args, run: &LoggedRun, options: &Options) -> Result<Status, Failure> {
        let mut sandbox = Sandbox::new(run, options).map_err(Failure::new)?;
        for note in sandbox.notes() {
            say(note);
        }
        for changes in sandbox.recovered() {
            notice(format!("runfence: saved from a run that died: {changes}"));
        }
        if io::stderr().is_terminal() {
            say(format!("this is {}", run.run().id()));
        }
        let words: Vec<_> = args.command.iter().map(|word| word.to_string_lossy()).collect();
        run.run().intent(&words.join(" "), SystemTime::now()).map_err(Failure::new)?;

        let signals = signals().map_err(Failure::new)?;
        let ending = sandbox.run(Command::new(&args.command).inherit_streams().signals(signals)).await;
        let status = match ending {
            Ok(Ending::Exited(status)) => Ok(status),
            Ok(Ending::Stopped(denial)) => {
                say(format!("stopped: {denial}"));
                Ok(if denial.rule() == Rule::RunExpired { EXPIRED } else { KILLED })
            }
            Ok(Ending::OverLimit(limit)) => {
                say(format!("stopped: the command reached {limit}"));
                Ok(KILLED)
            }
            Ok(_) => Ok(KILLED),
            Err(error) => Err(Failure::new(error)),
        };
        // Whatever became of the command, its edits are kept. A run that failed leaves an earlier patch alone.
        let all = sandbox.finish(args.patch.as_deref().filter(|_| status.is_ok())).map_err(Failure::new)?;
        for changes in all.iter().filter(|changes| !changes.is_empty()) {
            notice(format!("runfence: {changes}"));
        }
        status.map(Status::Passed)
    }

    /// Refuses to write the patch or the log over another of the run's files.
    fn check_distinct(args: &Args) -> Result<(), Failure> {
        let key_file = args.key_file.clone().map_or_else(data::default_key_file, Ok)?;
        let files = [
            ("--patch", args.patch.as_ref()),
            ("--log", args.log.as_ref()),
            ("the key file", Some(&key_file)),
            ("the manifest", args.manifest.as_ref()),
        ];
        let mut seen = HashMap::new();
        for (name, path) in files {
            if let Some(file) = path.and_then(|path| fs::metadata(path).ok()).filter(fs::Metadata::is_file)
                && let Some(other) = seen.insert((file.dev(), file.ino()), name)
            {
                return Err(Failure::new(format!("{other} and {name} are the same file")));
            }
        }
        Ok(())
    }

    /// The current folder, unless the manifest's working directory is a folder of the host's that it lists.
    fn project(args: &Args, manifest: &Manifest) -> Option<PathBuf> {
        let plan = SandboxPlan::new(manifest);
        let shown = plan.mount_for(plan.working_directory()).map(|mount| mount.kind());
        let is_listed = matches!(shown, Some(MountKind::ReadOnly | MountKind::Persistent));
        args.project.clone().or_else(|| (!is_listed).then(|| ".".into()))
    }

    fn subject() -> Result<Subject, Failure> {
        Ok(Subject::new("local".parse().map_err(Failure::new)?, data::user()?))
    }

    /// The kills and pauses of the user's own store, for as long as it is kept. Those of `other` are added, whenever that
    /// store comes to exist, so that `runfence kill` reaches the run with or without its `--key-file`.
    async fn follow_kill_switch(
        other: Option<PathBuf>,
        keys: &Keys,
    ) -> Result<(Store, Revocations), Failure> {
        let store = StoreOptions::default().open().await?;
        let revocations = store.revocations().map_err(Failure::new)?;
        if let Some(other) = other {
            let (keys, list) = (keys.clone(), revocations.clone());
            let mut opened = None;
            let mut read = async move || {
                if opened.is_none() && other.exists() {
                    opened = Store::open_existing(&other, &keys).await.ok();
                }
                if let Some(Ok(theirs)) = opened.as_ref().map(Store::revocations) {
                    let _ =
                        theirs.export(&keys).and_then(|bytes| list.merge(&bytes, &keys, SystemTime::now()));
                }
            };
            read().await;
            tokio::spawn(async move {
                loop {
                    tokio::time::sleep(POLL).await;
                    read().await;
                }
            });
        }
        Ok((store, revocations))
    }

    fn signals() -> io::Result<UnboundedReceiver<i32>> {
        let (sender, receiver) = unbounded_channel();
        for kind in
            [SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit(), SignalKind::terminate()]
        {
            let (mut stream, sender) = (signal(kind)?, sender.clone());
            tokio::spawn(async move {
                while stream.recv().await.is_some() && sender.send(kind.as_raw_value()).is_ok() {}
            });
        }
        Ok(receiver)
    }

    fn open(path: &Path) -> Result<File, Failure> {
        data::private()
            .create(true)
            .append(true)
            .open(path)
            .map_err(|error| Failure::unwritable(path, &error))
    }

    fn say(line: impl AsRef<str>) {
        notice(format!("runfence: {}", visible(line.as_ref())));
    }
}
