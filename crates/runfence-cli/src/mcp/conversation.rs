//! The run that a gateway's calls belong to, and how a person starts the next turn or run.
//!
//! A client connects and disconnects when it likes, and may hold many conversations over one connection. So the run
//! belongs to the configuration, is shared by all its connections, and ends only when a person says so.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use data_encoding::HEXLOWER;
use ring::digest::{SHA256, digest};
use runfence::{ApprovalRequest, Manifest, Renewal, RunId, Subject, ToolResult};
use runfence_host::{Answer, Call, CallResult, Error, Held, Host, RunOptions, Store, StoredRun};
use serde_json::json;
use tokio::sync::{RwLock, RwLockReadGuard};

use super::config::Config;
use super::log::Log;
use super::redact::Redactor;
use crate::exit::Failure;

/// A run that is spent can ask for nothing. So a second run asks on its behalf, under this manifest, and the
/// question is shown, answered and logged like any other hold.
const RENEWALS: &str = "
profile: runfence-mcp
tools:
  allow: [runfence.new_turn, runfence.new_run]
  rules:
    runfence.new_turn: {access: write}
    runfence.new_run: {access: write}
limits: {max_calls_per_turn: unlimited, max_identical_calls: unlimited}
";

fn tool_for(renewal: Renewal) -> &'static str {
    match renewal {
        Renewal::Turn => "runfence.new_turn",
        Renewal::Run => "runfence.new_run",
    }
}

/// What `request` asks for, if it is a renewal. A server's tool has `__` in its name, so it cannot pass for one.
pub fn renewal_asked(request: &ApprovalRequest) -> Option<Renewal> {
    [Renewal::Turn, Renewal::Run].into_iter().find(|renewal| request.tool().as_str() == tool_for(*renewal))
}

/// Runs that follow one another, with the ids `PREFIX1`, `PREFIX2` and so on. Since the next id is known, processes
/// that race to start it end up in the same run.
struct Series {
    host: Host,
    prefix: String,
    subject: Subject,
    options: RunOptions,
    /// The highest number that is known to be taken.
    known: AtomicU64,
}

impl Series {
    /// The number of the latest run, and whether that has finished. Before the first, it is 0 and finished. The store
    /// keeps the id of a run that it has swept, so there are no gaps.
    async fn latest(&self) -> Result<(u64, bool), Error> {
        let mut latest = (self.known.load(Ordering::Relaxed).saturating_sub(1), true);
        while let Some(run) = self.host.store().run(&self.id(latest.0 + 1)?).await? {
            latest = (latest.0 + 1, run.finished);
        }
        self.known.fetch_max(latest.0, Ordering::Relaxed);
        Ok(latest)
    }

    fn id(&self, number: u64) -> Result<RunId, Error> {
        Ok(format!("{}{number}", self.prefix).parse()?)
    }

    async fn open(&self, number: u64) -> Result<StoredRun, Error> {
        self.host.run_with(self.id(number)?, self.subject.clone(), self.options.clone()).await
    }
}

/// How an attempt at a renewal ended.
pub enum Renewed {
    Done,
    Held(Held),
    Refused(Error),
}

/// The run and turn that a call was made in, as far as one connection knows.
#[derive(Clone, Copy)]
pub struct Place {
    pub number: u64,
    renewed: u64,
}

/// The right to ask for a renewal, which one call has at a time.
pub type Renewing<'a> = tokio::sync::MutexGuard<'a, ()>;

pub struct Conversation {
    runs: Series,
    renewals: Series,
    /// The run, once it has been opened, and its number.
    current: Mutex<(u64, Option<StoredRun>)>,
    /// Counts the renewals that this connection has made.
    renewed: AtomicU64,
    renewing: tokio::sync::Mutex<()>,
    /// Each call shares this, and a new run takes it alone: finishing the old one would cut its calls short.
    in_use: RwLock<()>,
    log: Option<Log>,
    redactor: Redactor,
}

impl Conversation {
    pub async fn open(
        config: &Config,
        store: Store,
        manifest: Manifest,
        redactor: &Redactor,
    ) -> Result<Self, Failure> {
        let log = config.log.as_deref().map(Log::open).transpose()?;
        let name = name_of(config, &manifest);
        let series = async |manifest, suffix: &str, options| {
            let host = Host::new(manifest, &store).await.map_err(Failure::new)?;
            let (prefix, subject) = (format!("mcp-{name}-{suffix}"), config.subject.clone());
            Ok::<_, Failure>(Series { host, prefix, subject, options, known: AtomicU64::new(0) })
        };
        // A token that was replaced between two connections must not lock the run.
        let options = RunOptions::new().forget_missing_secrets();
        let options = config.vars.iter().fold(options, |options, (name, value)| options.var(name, value));
        let options = config.secrets.iter().fold(options, |options, secret| options.secret(secret));
        let runs = series(manifest, "", options).await?;
        let renewals =
            series(Manifest::from_yaml(RENEWALS).map_err(Failure::new)?, "renewal-", RunOptions::new())
                .await?;
        let current = Mutex::new((runs.latest().await.map_err(Failure::new)?.0.max(1), None));
        let (renewed, renewing, in_use) = Default::default();
        Ok(Self { runs, renewals, current, renewed, renewing, in_use, log, redactor: redactor.clone() })
    }

    pub fn store(&self) -> &Store {
        self.runs.host.store()
    }

    pub fn subject(&self) -> &Subject {
        &self.runs.subject
    }

    /// Whether one of this gateway's runs made `request`.
    pub fn has_asked(&self, request: &ApprovalRequest) -> bool {
        request.run_id().as_str().starts_with(&self.runs.prefix)
    }

    fn current(&self) -> std::sync::MutexGuard<'_, (u64, Option<StoredRun>)> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Which run it is, from 1.
    pub fn number(&self) -> u64 {
        self.current().0
    }

    /// Whether the store had a run of this gateway's when it was last asked.
    pub fn has_started(&self) -> bool {
        self.runs.known.load(Ordering::Relaxed) > 0
    }

    pub fn place(&self) -> Place {
        Place { number: self.number(), renewed: self.renewed.load(Ordering::Relaxed) }
    }

    /// Waits for other calls' renewals. It is `None` if there has been one since `place`, which outdates a denial there.
    pub async fn start_renewing(&self, place: Place) -> Option<Renewing<'_>> {
        let renewing = self.renewing.lock().await;
        let is_outdated = self.place().renewed != place.renewed || self.has_moved_on(place.number).await;
        (!is_outdated).then_some(renewing)
    }

    pub fn run_id(&self) -> Result<RunId, Error> {
        self.runs.id(self.number())
    }

    /// This connection starts no new run while the guard lives.
    pub async fn keep_run(&self) -> RwLockReadGuard<'_, ()> {
        self.in_use.read().await
    }

    pub async fn run(&self) -> Result<StoredRun, Error> {
        let (number, run) = self.current().clone();
        if let Some(run) = run {
            return Ok(run);
        }
        let run = self.runs.open(number).await?;
        let mut current = self.current();
        Ok(if current.0 == number { current.1.get_or_insert(run).clone() } else { run })
    }

    /// Whether there is a later run than `number`, which another call or process has started. Calls then go there.
    pub async fn has_moved_on(&self, number: u64) -> bool {
        let latest = self.runs.latest().await.map_or(number, |(latest, _)| latest);
        let mut current = self.current();
        if latest > current.0 {
            *current = (latest, None);
        }
        current.0 > number
    }

    /// Waits for the answer to a call or a renewal, or for a kill.
    pub async fn answer(&self, held: &Held) -> Result<Answer, Error> {
        let run = match self.run().await {
            Ok(run) => run,
            // A run that is too old to open still waits for its renewal.
            Err(_) if renewal_asked(held.request()).is_some() => {
                self.renewals.open(self.renewals.latest().await?.0).await?
            }
            Err(error) => return Err(error),
        };
        run.answer(held).await
    }

    /// Renews run `number` if a person has approved that, and else asks for their approval.
    pub async fn ask_to_renew(&self, number: u64, renewal: Renewal, cause: &Error) -> Result<Renewed, Error> {
        let (latest, is_finished) = self.renewals.latest().await?;
        let asker = self.renewals.open(latest + u64::from(is_finished)).await?;
        // The detail may differ from call to call, and each spelling would need an approval of its own.
        let args = json!({"run": self.runs.id(number)?, "because": cause.rule()}).to_string();
        let call = Call::new(tool_for(renewal), args);
        let result = asker.call(call, async |_| Ok(ToolResult::text("approved"))).await;
        self.copy_log_of(asker.id()).await;
        Ok(match result {
            CallResult::Done(_) | CallResult::Failed(_) => {
                self.renew(number, renewal).await?;
                Renewed::Done
            }
            CallResult::Held(held) => Renewed::Held(held),
            CallResult::Denied(error) | CallResult::Withheld(error) => Renewed::Refused(error),
        })
    }

    /// Starts the next turn of run `number`, or the run after it. Only a person's word may lead here.
    pub async fn renew(&self, number: u64, renewal: Renewal) -> Result<(), Error> {
        // What was asked or rejected before now has no bearing on the next renewal.
        if let (asker, false) = self.renewals.latest().await? {
            self.finish(&self.renewals, asker).await?;
        }
        match renewal {
            // The gateway sees no messages, so this one vouches for nothing.
            Renewal::Turn => self.runs.open(number).await?.user_message("").await?,
            Renewal::Run => {
                // Only the start of the next run ends this one for the gateway. One that is merely finished stays.
                let _alone = self.in_use.write().await;
                self.runs.open(number + 1).await?;
                self.finish(&self.runs, number).await?;
                self.has_moved_on(number).await;
            }
        }
        self.renewed.fetch_add(1, Ordering::Relaxed);
        self.copy_log_of(&self.run_id()?).await;
        Ok(())
    }

    /// A run that cannot be opened, as when it is too old, is left for the store's sweep to finish.
    async fn finish(&self, series: &Series, number: u64) -> Result<(), Error> {
        let id = series.id(number)?;
        if let Err(error) = async { series.open(number).await?.finish().await }.await {
            self.redactor.warn(format_args!("the run {id} was not finished: {error}"));
        }
        self.copy_log_of(&id).await;
        Ok(())
    }

    /// Stops the run's lifetime until its next call.
    pub fn rest(&self) {
        if let Some(run) = &self.current().1 {
            run.end_turn();
        }
    }

    /// Commits what a cancelled call has left to log.
    pub async fn flush(&self) {
        if let Ok(run) = self.run().await {
            let _ = run.step(|_, _| Ok::<_, Error>(())).await;
        }
    }

    /// Whether the `log` file, if there is one, has all of a run's events.
    pub async fn copy_log_of(&self, run: &RunId) -> bool {
        let Some(log) = &self.log else { return true };
        log.copy(self.store(), run).await.map_err(|failure| self.redactor.warn(failure)).is_ok()
    }
}

/// Tells this gateway's runs from those of another in the same store.
fn name_of(config: &Config, manifest: &Manifest) -> String {
    let (tenant, user, profile) = (config.subject.tenant(), config.subject.user(), manifest.profile());
    let path = config.path.canonicalize().unwrap_or_else(|_| config.path.clone());
    let text =
        [path.as_os_str().as_encoded_bytes(), format!("\0{tenant}\0{user}\0{profile}").as_bytes()].concat();
    HEXLOWER.encode(&digest(&SHA256, &text).as_ref()[..6])
}
