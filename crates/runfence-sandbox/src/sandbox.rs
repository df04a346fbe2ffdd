//! A run's sandbox: its files, which last from one command to the next, and the commands that run on them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, fs, future, io};

use runfence::{Denial, MountKind, PathAccess, Permit, Rule, SandboxPlan};
use runfence_host::http::LoggedRun;
use rustix::process::Signal;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::Proxy;
use crate::command::{Command, Ending, Output, stream};
use crate::error::{Context, Error, Result};
use crate::files::changes::{self, Changes, LeftOut};
use crate::files::folder::{Record, RunFolder};
use crate::files::scan::scan;
use crate::files::view::View;
use crate::process::cgroup::Cgroups;
use crate::process::layout::{self, CERTIFICATE, HOME, Layout, Parts, Source};
use crate::process::limits::{DiskWatch, Limits};
use crate::process::network::PROXY_PORT;
use crate::process::{self, Launch, Live, TICK};
use crate::terminal::Relay;

/// How long a command may take to end after a signal.
const GRACE: Duration = Duration::from_secs(3);
/// A paused sandbox that is found awake this often is waking itself with a timer, and is killed.
const MAX_WAKINGS: u32 = 50;
/// How many changes to closed paths are logged.
const MAX_LOGGED_PATHS: usize = 100;

/// What a sandbox is made with, besides its run's manifest.
#[derive(Clone, Debug)]
pub struct Options {
    state: PathBuf,
    project: Option<PathBuf>,
    private: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    bubblewrap: Option<PathBuf>,
}

impl Options {
    /// `state` is a folder of the host's own, for sandboxes' files, caches and patches. Any number of sandboxes and
    /// processes can share it.
    pub fn new(state: impl Into<PathBuf>) -> Self {
        Self {
            state: state.into(),
            project: None,
            private: Vec::new(),
            protected: Vec::new(),
            bubblewrap: None,
        }
    }

    /// Shows this folder at `runtime.working_directory`, or else at its own path. Commands start there.
    pub fn project(mut self, folder: impl Into<PathBuf>) -> Self {
        self.project = Some(folder.into());
        self
    }

    /// Closes one of the host's own files, such as its keys or its log, wherever a mount would show it.
    pub fn hide(mut self, path: impl Into<PathBuf>) -> Self {
        self.private.push(path.into());
        self
    }

    /// Lets commands read a file, but leaves out their changes to it. Name the manifest, or one run could widen the next.
    pub fn protect(mut self, path: impl Into<PathBuf>) -> Self {
        self.protected.push(path.into());
        self
    }

    /// Uses this `bwrap`, and not the first one in the system's folders or `PATH`.
    pub fn bubblewrap(mut self, program: impl Into<PathBuf>) -> Self {
        self.bubblewrap = Some(program.into());
        self
    }
}

/// A run's sandbox. Its commands run one at a time, and share their files and nothing else.
///
/// End it with [`finish`](Self::finish). If it is dropped instead, or its process dies, the next sandbox that is made
/// in the same state folder saves its changes as a patch.
///
/// # What a command sees
///
/// Its variables are `HOME`, `USER`, `LOGNAME`, `LANG`, the terminal's, those that name the proxy and its certificate,
/// and those of `env` and `pass_env`. `PATH`, `RUSTUP_HOME`, `JAVA_HOME`, `GOROOT` and `PYENV_ROOT` follow the host's
/// wherever those folders are mounted. Each toolchain's `bin` is on `PATH`.
///
/// `/tmp` and the home folder last for the run, and `/dev/shm` for one command. A listed path is not mounted if it is
/// denied, lies in or holds `/proc`, `/sys`, `/dev` or `/run`, would make a base path writable, or lies inside a
/// disposable folder.
///
/// The project is copied where an overlay cannot be made. Bubblewrap takes at most 9,000 arguments, its own included.
/// Under cgroup v2, the sandbox's group is made beside the program's own.
///
/// In the repository that replaces a `.git`, a sparse checkout keeps closed files out of the tree, so it does not look
/// dirty. A repository's first run packs its history into the data folder. Later runs add what is new, and a pack that
/// goes unused for two weeks is removed.
///
/// The log gets each name that a command looks up and each IPv4 address that it tries by TCP or UDP, once for each
/// command. Attempts to reach the sandbox's own `localhost` are not seen.
pub struct Sandbox {
    run: LoggedRun,
    proxy: Proxy,
    bubblewrap: PathBuf,
    sources: BTreeMap<PathBuf, Source>,
    variables: BTreeMap<OsString, OsString>,
    limits: Limits,
    record: Record,
    folder: RunFolder,
    recovered: Vec<Changes>,
    /// The last command's, which may still be unmounting.
    thread: Option<JoinHandle<()>>,
    has_run: bool,
}

impl Sandbox {
    /// Prepares the files of `run`'s sandbox, and clears what dead runs left in the state folder. It blocks while it
    /// searches the project for closed files.
    ///
    /// Secrets to inject, and `runtime.pass_env`, come from this process's environment.
    ///
    /// # Errors
    /// If bubblewrap or a secret is missing, or the project or a listed path cannot be shown.
    pub fn new(run: &LoggedRun, options: &Options) -> Result<Self> {
        Self::with_secrets(run, options, |name| std::env::var(name).ok())
    }

    /// As [`new`](Self::new), but asks `secret` for each secret to inject, as a host with many tenants must.
    ///
    /// # Errors
    /// As for `new`.
    pub fn with_secrets(
        run: &LoggedRun,
        options: &Options,
        secret: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let bubblewrap = process::find_bubblewrap(options.bubblewrap.as_deref())?;
        let proxy = Proxy::new(run.run(), run.clone(), secret);
        let proxy = proxy.map_err(|error| Error::Unusable(error.to_string()))?;
        let project = options.project.as_deref().map(project_path).transpose()?;
        let record = Record::new(run.run().manifest(), std::env::var("HOME").ok(), project);
        let plan = record.plan()?;
        let mut folder = RunFolder::new(&options.state, &record.manifest)?;
        let recovered = folder.clear_dead_runs();

        let mut variables = layout::variables(&plan, |name| std::env::var_os(name));
        // These come last, so that a placeholder takes the place of a secret that is also passed.
        variables.extend(
            proxy
                .variables(PROXY_PORT, CERTIFICATE)
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        let limits = Limits {
            plan,
            cgroups: Arc::default(),
            folders: Vec::new(),
            disk: Arc::default(),
            memory_kills: 0,
        };
        let (run, sources) = (run.clone(), BTreeMap::new());
        let mut sandbox = Self {
            run,
            proxy,
            bubblewrap,
            sources,
            variables,
            limits,
            record,
            folder,
            recovered,
            thread: None,
            has_run: false,
        };
        sandbox.prepare_mounts(&options.private)?;
        for view in &mut sandbox.record.views {
            let real = options.protected.iter().filter_map(|path| real_path(path));
            view.protected =
                real.filter_map(|path| Some(path.strip_prefix(view.source()).ok()?.into())).collect();
        }
        sandbox.limits.cgroups =
            Arc::new(Cgroups::new(sandbox.plan(), &format!("runfence-{}", sandbox.folder.name())));
        sandbox.record.cgroups = sandbox.limits.cgroups.paths().map(Into::into).collect();
        sandbox.note_files()?;
        let weak = sandbox.limits.enforcement().into_iter().filter(|(_, is_whole, _)| !is_whole);
        sandbox.folder.notes.extend(weak.map(|(key, _, how)| format!("{key}: {how}")));
        Ok(sandbox)
    }

    /// Sends the proxy's requests through `client`, which may have its own resolver or roots.
    pub fn with_client(mut self, client: runfence_host::http::Client) -> Self {
        self.proxy = self.proxy.with_client(client);
        self
    }

    /// The mounts and limits.
    pub fn plan(&self) -> &SandboxPlan {
        &self.limits.plan
    }

    /// What the user should know, one line each: a limit that this machine enforces only in part, or a path that could
    /// not be shown.
    pub fn notes(&self) -> &[String] {
        &self.folder.notes
    }

    /// The changes that were saved from dead runs when this sandbox was made.
    pub fn recovered(&self) -> &[Changes] {
        &self.recovered
    }

    /// Runs a command to its end, and then kills whatever it left running. So does dropping the future.
    ///
    /// The run is asked fifty times a second. A kill or the deadline ends the command. A pause freezes it and cuts its
    /// connections, until the pause is lifted.
    ///
    /// Every open file of the host's, other than its three streams, is marked close-on-exec.
    ///
    /// ```no_run
    /// # use runfence_sandbox::*;
    /// # async fn example(sandbox: &mut Sandbox) -> Result<(), Error> {
    /// if let Ending::Exited(0) = sandbox.run(Command::new(["npm", "test"]).inherit_streams()).await? {
    ///     println!("the tests pass");
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the run is paused or over, the sandbox cannot be made, or the log cannot be written.
    pub async fn run(&mut self, command: Command) -> Result<Ending> {
        self.run_while(command, &|| Ok(())).await
    }

    /// Runs a command for a tool call, and gathers its output. The call is charged for each byte, so the command is also
    /// stopped at `limits.max_response_bytes`, and when the tool is revoked. The host then completes the permit.
    ///
    /// ```no_run
    /// # use runfence_sandbox::*;
    /// # use std::time::SystemTime;
    /// # async fn example(sandbox: &mut Sandbox, mut permit: runfence::Permit) -> Result<(), Box<dyn std::error::Error>> {
    /// let output = sandbox.call(&mut permit, Command::new(["make", "test"])).await?;
    /// let text = String::from_utf8_lossy(&output.bytes);
    /// match output.ending {
    ///     Ending::Exited(_) => println!("{}", permit.succeed(runfence::ToolResult::text(&*text), SystemTime::now())?.as_str()),
    ///     _ => permit.unknown(SystemTime::now()),
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub async fn call(&mut self, permit: &mut Permit, command: Command) -> Result<Output> {
        let call = Mutex::new((permit, Ok(())));
        let call = || call.lock().unwrap_or_else(PoisonError::into_inner);
        let check = || {
            let call = call();
            call.1.clone().and_then(|()| call.0.args().map(drop))
        };
        let meter = |size: usize| {
            let mut call = call();
            call.1 = call.0.meter(size as u64);
            call.1.is_ok()
        };
        let (ending, bytes) = self.capture(command, &check, &meter).await?;
        let ending = call().1.clone().map_or_else(Ending::Stopped, |()| ending);
        Ok(Output { ending, bytes })
    }

    /// Ends the sandbox, and gives what changed in the project and in each persistent folder.
    ///
    /// Changes in a persistent folder are applied to the host now. The project's are written to `patch`, even if there
    /// are none. What is neither applied nor written there is kept as a patch in the state folder.
    ///
    /// ```no_run
    /// # fn example(sandbox: runfence_sandbox::Sandbox) -> Result<(), runfence_sandbox::Error> {
    /// for changes in sandbox.finish(Some("edits.patch".as_ref()))? {
    ///     println!("{changes}");
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If a patch or the log cannot be written. Nothing is lost: changes go to the state folder if they can, and
    /// otherwise wait there for the next sandbox to save them.
    pub fn finish(mut self, patch: Option<&Path>) -> Result<Vec<Changes>> {
        let all = changes::save(&self.record, &mut self.folder, patch, true)?;
        for (view, changes) in self.record.views.iter().zip(&all) {
            let closed = changes.left_out().iter().filter(|(_, cause)| *cause == LeftOut::Closed);
            for shown in closed
                .map(|(path, _)| view.shown(path))
                .filter(|path| self.plan().must_leave_out(path))
                .take(MAX_LOGGED_PATHS)
            {
                // The run refuses each, and logs that.
                let _ = self.run.run().check_path(PathAccess::Write, &shown, SystemTime::now());
            }
        }
        self.write_log()?;
        Ok(all)
    }

    fn prepare_mounts(&mut self, private: &[PathBuf]) -> Result<()> {
        let plan = self.limits.plan.clone();
        let state = self.folder.state().to_owned();
        let private: Vec<_> =
            private.iter().filter_map(|path| real_path(path)).chain([state.clone()]).collect();
        let project = self.record.project.clone().map(PathBuf::from);
        let main = plan.mount_for(plan.working_directory());
        if let (Some(project), Some(main)) = (&project, main)
            && main.path() != plan.working_directory()
            && Path::new(plan.working_directory()).canonicalize().ok().as_ref() != Some(project)
        {
            let (place, holder) = (plan.working_directory(), main.path());
            return Err(Error::Unusable(format!(
                "{project:?} cannot be shown at {place:?}, which lies inside the listed path {holder:?}"
            )));
        }
        let identity = self.add_own_folder(HOME)?.join(".gitconfig");
        fs::write(&identity, "[user]\nname = Sandbox\nemail = sandbox@localhost\n")
            .cannot_at("write", &identity)?;
        for mount in plan.mounts() {
            let given = project.as_deref().filter(|_| mount.path() == plan.working_directory());
            let host = given.unwrap_or(Path::new(mount.path()));
            let source = match mount.kind() {
                MountKind::Disposable | MountKind::Scratch if mount.path() != "/dev/shm" => {
                    self.add_own_folder(mount.path())?;
                    continue;
                }
                MountKind::ReadOnly | MountKind::Toolchain => {
                    let host = host
                        .canonicalize()
                        .ok()
                        .filter(|host| !private.iter().any(|path| host.starts_with(path)));
                    let Some(host) =
                        host.filter(|host| host.is_dir() || host.is_file() && !plan.must_hide(mount.path()))
                    else {
                        self.folder
                            .notes
                            .push(format!("{:?} is not mounted: it is missing or closed", mount.path()));
                        continue;
                    };
                    let found = if host.is_dir() {
                        scan(&plan, mount.path(), &host, &private).cannot_at("search", &host)?
                    } else {
                        Default::default()
                    };
                    Source::ReadOnly(host, found.hidden.into_iter().chain(found.repositories).collect())
                }
                MountKind::Project | MountKind::Persistent => {
                    let host = host.canonicalize().cannot_at("open", host)?;
                    if state.starts_with(&host) || private.iter().any(|path| host.starts_with(path)) {
                        return Err(Error::Unusable(format!(
                            "{host:?} holds runfence's own files, in {state:?} or beside its key; work on a folder inside it, or keep them elsewhere"
                        )));
                    }
                    let index = self.record.views.len();
                    self.record.views.push(View::new(
                        &plan,
                        mount,
                        &host,
                        &private,
                        &mut self.folder,
                        index,
                    )?);
                    self.limits.folders.push(self.record.views[index].upper());
                    Source::View(index)
                }
                _ => continue,
            };
            self.sources.insert(mount.path().into(), source);
        }
        self.cover_system_paths()?;
        if let Some(Source::Own(folder)) = main.and_then(|main| self.sources.get(Path::new(main.path()))) {
            let beneath =
                Path::new(plan.working_directory()).strip_prefix(main.map_or("", |main| main.path()));
            fs::create_dir_all(folder.join(beneath.unwrap_or(Path::new("")))).cannot_at("make", folder)?;
        }
        Ok(())
    }

    /// The system's folders are too large to search whole, so only the places that a denied path names are.
    fn cover_system_paths(&mut self) -> Result<()> {
        let plan = &self.limits.plan;
        for start in plan.denied_in_base() {
            let Ok(real) = Path::new(&start).canonicalize() else { continue };
            let hidden = match plan.must_hide(&start) {
                true => vec![real],
                false if real.is_dir() => scan(plan, &start, &real, &[])
                    .cannot_at("search", &real)?
                    .hidden
                    .iter()
                    .map(|path| real.join(path))
                    .collect(),
                false => continue,
            };
            for path in hidden.into_iter().filter(|path| {
                path.to_str()
                    .and_then(|path| plan.mount_for(path))
                    .is_some_and(|mount| mount.kind() == MountKind::Base)
            }) {
                self.sources.insert(path, Source::Covered);
            }
        }
        let is_covered = |folder: &Path| matches!(self.sources.get(folder), Some(Source::Covered));
        let beneath: Vec<_> =
            self.sources.keys().filter(|path| path.ancestors().skip(1).any(is_covered)).cloned().collect();
        self.sources.retain(|path, _| !beneath.contains(path));
        Ok(())
    }

    fn add_own_folder(&mut self, inside: &str) -> Result<PathBuf> {
        let folder = self.folder.path().join(format!("own-{}", self.limits.folders.len()));
        fs::create_dir(&folder).cannot_at("make", &folder)?;
        self.limits.folders.push(folder.clone());
        self.sources.insert(inside.into(), Source::Own(folder.clone()));
        Ok(folder)
    }

    /// Records the files as they are before the first command.
    fn note_files(&mut self) -> Result<()> {
        self.limits.disk = Arc::new(Mutex::new(DiskWatch::new(&self.limits.folders)));
        self.folder.write(&self.record)
    }

    fn write_log(&self) -> Result<()> {
        self.run.write_log().cannot("write the log")
    }

    pub(crate) fn enforcement(&self) -> Vec<(&'static str, bool, &'static str)> {
        self.limits.enforcement()
    }

    /// Runs a command with its output in a pipe. `wants_more` is told the size of each piece.
    pub(crate) async fn capture(
        &mut self,
        command: Command,
        check: &(dyn Fn() -> Result<(), Denial> + Sync),
        wants_more: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<(Ending, Vec<u8>)> {
        let (reader, writer) = io::pipe().cannot("make a pipe")?;
        let mut reader = pipe::Receiver::from_owned_fd(reader.into()).cannot("make a pipe")?;
        let command = command.stdout(writer.try_clone().cannot("make a pipe")?).stderr(writer);
        let read = async move {
            let (mut bytes, mut chunk) = (Vec::new(), vec![0; 16 << 10]);
            while let Ok(size @ 1..) = reader.read(&mut chunk).await {
                if !wants_more(size) {
                    break;
                }
                bytes.extend(&chunk[..size]);
            }
            bytes
        };
        let (ending, bytes) = tokio::join!(self.run_while(command, check), read);
        Ok((ending?, bytes))
    }

    async fn run_while(
        &mut self,
        mut command: Command,
        check: &(dyn Fn() -> Result<(), Denial> + Sync),
    ) -> Result<Ending> {
        command.check()?;
        let run = self.run.clone();
        let check = || run.run().check_running(SystemTime::now()).and_then(|()| check());
        // What allowed the command is written before it has any effect.
        let allowed = check();
        self.write_log()?;
        allowed.map_err(Error::Denied)?;
        let mut relay = Relay::default();
        if command.inherits {
            (relay, command.streams) = Relay::new().cannot("pass the terminal through")?;
        }
        if let Some(number) = relay.terminal {
            // A new session, whose controlling terminal is that stream. `setsid` takes it only from standard input.
            let script = format!(
                r#"exec 5<&0 <&{number} && exec setsid -c /bin/sh -c 'exec "$@" <&5 5<&-' runfence "$@""#
            );
            command.argv.splice(..0, ["/bin/sh", "-c", &script, "runfence"].map(OsString::from));
        }
        let mut live = match self.start(&command).await {
            // Bubblewrap before 0.11 has no overlays, and not every file system can hold one.
            Err(Error::Unavailable(cause)) if cause.contains("overlay") && !self.has_run => {
                for view in self.record.views.iter_mut().filter(|view| view.copied.is_none()) {
                    view.fill_with_copy()?;
                }
                self.note_files()?;
                self.start(&command).await?
            }
            started => started?,
        };
        let signals = command.signals.take();
        drop(command);
        (self.has_run, self.folder.has_unsaved_changes) = (true, !self.record.views.is_empty());
        live.release()?;
        let ending = self.supervise(&mut live, signals, &check).await;
        // The proxy logs a tunnel that carried no request as its task is dropped.
        tokio::task::yield_now().await;
        self.log_attempts(&mut live)?;
        ending
    }

    async fn start(&mut self, command: &Command) -> Result<Live> {
        let layout = Layout::new(&Parts {
            plan: &self.limits.plan,
            sources: &self.sources,
            views: &self.record.views,
            packs: self.folder.path().join("git"),
            certificate: self.proxy.certificate_pem(),
            variables: &self.variables,
        })?;
        let [stdin, stdout, stderr] = command.streams.each_ref().map(|given| stream(given.as_ref()));
        let limits = Limits { memory_kills: self.limits.cgroups.memory_kills(), ..self.limits.clone() };
        let (bubblewrap, argv) = (self.bubblewrap.clone(), command.argv.clone());
        let launch = Launch { bubblewrap, layout, argv, streams: [stdin?, stdout?, stderr?], limits };
        let (thread, started) = process::start(launch, self.thread.take())?;
        self.thread = Some(thread);
        started.await.map_err(io::Error::other).cannot("start the sandbox")?
    }

    async fn supervise(
        &self,
        live: &mut Live,
        mut signals: Option<UnboundedReceiver<i32>>,
        check: &(dyn Fn() -> Result<(), Denial> + Sync),
    ) -> Result<Ending> {
        let serve = |live: &Live| {
            let listener = live.network.listener.try_clone().cannot("open the proxy's port")?;
            Ok(Some(Box::pin(self.proxy.serve(listener))))
        };
        // `None` during a pause. Dropping the future cuts every connection.
        let mut serving = serve(live)?;
        let (mut stopped, mut signalled, mut wakings) = (None, None::<Instant>, 0);
        let mut ticks = tokio::time::interval_at((Instant::now() + TICK).into(), TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                ended = &mut live.ended => {
                    let (status, limit) = ended.map_err(io::Error::other).cannot("wait for the command")?;
                    return Ok(stopped.map(Ending::Stopped).or(limit.map(Ending::OverLimit)).unwrap_or(Ending::Exited(status)));
                }
                cause = or_never(serving.as_mut()) => return Err(cause).cannot("write the log"),
                Some(number) = or_never(signals.as_mut().map(UnboundedReceiver::recv)) => {
                    signalled.get_or_insert_with(Instant::now);
                    live.processes.signal_command(Signal::from_named_raw(number).unwrap_or(Signal::TERM));
                }
                _ = ticks.tick(), if stopped.is_none() => {
                    match check() {
                        Ok(()) if serving.is_none() => {
                            (serving, wakings) = (serve(live)?, 0);
                            live.processes.resume();
                        }
                        Ok(()) => {}
                        Err(denial) => {
                            serving = None;
                            if denial.rule() == Rule::RunPaused && wakings < MAX_WAKINGS {
                                wakings += u32::from(live.processes.freeze());
                            } else {
                                stopped = Some(denial);
                            }
                        }
                    }
                    if stopped.is_some() || signalled.is_some_and(|since| since.elapsed() > GRACE) {
                        live.kill();
                    }
                    self.log_attempts(live)?;
                }
            }
        }
    }

    fn log_attempts(&self, live: &mut Live) -> Result<()> {
        for (host, port) in live.network.attempts() {
            let _ = self.run.run().refuse_connection(&host, port, SystemTime::now());
        }
        self.write_log()
    }
}

impl fmt::Debug for Sandbox {
    // The variables may hold what the host passed in.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox")
            .field("run", &self.run)
            .field("folder", &self.folder.path())
            .finish_non_exhaustive()
    }
}

async fn or_never<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => future::pending().await,
    }
}

fn project_path(folder: &Path) -> Result<String> {
    let real = folder.canonicalize().cannot_at("open the project", folder)?;
    let text = real.to_str().filter(|_| real.is_dir()).map(str::to_owned);
    text.ok_or_else(|| {
        Error::Unusable(format!("the project {folder:?} must be a folder whose path is UTF-8"))
    })
}

/// Like `canonicalize`, but the file itself need not exist yet.
fn real_path(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    path.canonicalize().ok().or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
}
