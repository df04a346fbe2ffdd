//! [`Host`]: a manifest and a store.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use runfence::review::{self, Effect};
use runfence::{Enforcer, EnforcerOptions, Keys, Manifest, Revocations, RunId, Subject};
use tokio::sync::Semaphore;

use crate::error::{Error, ErrorKind, Result};
use crate::ledgers::{Cache, Ledgers};
use crate::options::RunOptions;
use crate::run::StoredRun;
use crate::step::Slot;
use crate::store::Store;
use crate::{lock, off_executor, telemetry};

/// How many steps run at once. It leaves most of tokio's 512 blocking threads to the kill switch and the host.
const MAX_STEPS: usize = 128;

/// The first sweep comes soon, since some hosts never run for ten minutes.
const FIRST_SWEEP: Duration = Duration::from_secs(15);
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

/// Runs agents under one manifest, and keeps all that they do in a [`Store`]. Make one for the process: clones
/// share it. Any number of processes may use one store, and go on with each other's runs.
///
/// # Tracing and metrics
///
/// Each call is a `tracing` span, `execute_tool`, with the attributes that OpenTelemetry's GenAI conventions give it.
///
/// | Attribute | Value |
/// |---|---|
/// | `gen_ai.operation.name`, `gen_ai.tool.name` | `execute_tool`, and the tool if the manifest allows it |
/// | `gen_ai.conversation.id`, `gen_ai.agent.name` | The root run's id, and the profile |
/// | `gen_ai.tool.call.id` | `Call::provider_call_id` |
/// | `error.type` | The rule that denied the call or withheld its result, or else an outcome other than success |
/// | `user.id`, `runfence.tenant`, `runfence.run`, `runfence.call` | The subject, and the call's place in the log |
///
/// | Counter, through `metrics` | Labels |
/// |---|---|
/// | `runfence.decisions` | `verdict`, `rule` |
/// | `runfence.calls` | `outcome`, and the `rule` that withheld the result |
/// | `runfence.steps_denied` | `rule` |
/// | `runfence.answers`, `runfence.orders` | `answer` in the inbox; `order` to kill, pause or resume |
/// | `runfence.lost_races`, `runfence.swept` | `record` |
/// | `runfence.commits`, `runfence.committed_bytes`, `runfence.store_errors`, `runfence.reloads` | |
///
/// Neither carries arguments, results, messages, tokens or secrets.
#[derive(Clone)]
pub struct Host(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub store: Store,
    enforcer: Mutex<Enforcer>,
    /// By subject too, so that someone who names another's run never shares its slot.
    runs: Cache<(RunId, Subject), Slot>,
    pub ledgers: Ledgers,
    pub steps: Arc<Semaphore>,
}

impl Shared {
    pub fn enforcer(&self) -> Enforcer {
        lock(&self.enforcer).clone()
    }
}

impl Host {
    /// Opens a host on the store at `location`: the path of a SQLite file, which is made if it is missing, or
    /// with the feature `postgres` a `postgres://` URL.
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    /// let manifest = Manifest::from_yaml("{profile: support, tools: {allow: [lookup]}}")?;
    /// let host = Host::open(manifest, &keys, folder.join("runs.db")).await?;
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    ///
    /// # Errors
    /// As for [`Store::open`] and [`Host::new`].
    pub async fn open(manifest: Manifest, keys: &Keys, location: impl AsRef<Path>) -> Result<Self> {
        let location = location.as_ref().to_owned();
        Self::new(manifest, &Store::open(location, keys).await?).await
    }

    /// Makes a host on a store that is already open. Hosts with different profiles can share one.
    ///
    /// # Errors
    /// If the store cannot be written, or its keys lack a purpose that [`Enforcer::new`] or the kill switch needs.
    pub async fn new(manifest: Manifest, store: &Store) -> Result<Self> {
        // SQLite opens a read-only file without a word. Better to say so now than at the first step.
        let probe = store.with(|_, sql| {
            sql.begin()?;
            sql.execute("UPDATE runfence_version SET version = version", &[])
        });
        probe.await?;
        let options = EnforcerOptions::new().stored().deltas().revocations(&store.revocations()?);
        let shared = Arc::new(Shared {
            store: store.clone(),
            enforcer: Mutex::new(Enforcer::with_options(manifest, &store.0.keys(), options)?),
            runs: Cache::default(),
            ledgers: Ledgers::default(),
            steps: Arc::new(Semaphore::new(MAX_STEPS)),
        });
        tokio::spawn(keep_sweeping(Arc::downgrade(&shared)));
        Ok(Self(shared))
    }

    /// The store, which has the inbox, the kill switch and the log.
    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// The manifest in force.
    pub fn manifest(&self) -> Manifest {
        self.0.enforcer().manifest().clone()
    }

    /// Starts the run with this id, or goes on with it. Take `subject` from your own authentication.
    ///
    /// It is cheap enough to call for each request, since recent runs stay in memory.
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    /// let subject = Subject::new("acme".parse()?, "u1".parse()?);
    /// let run = host.run("conversation-7".parse()?, subject).await?;
    ///
    /// let stranger = Subject::new("acme".parse()?, "u2".parse()?);
    /// let refused = host.run("conversation-7".parse()?, stranger).await.unwrap_err();
    /// assert_eq!(refused.rule(), Some(Rule::SubjectMismatch));
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    ///
    /// # Errors
    /// `subject_mismatch` if the run is someone else's, and `run_expired` if it has been idle for
    /// `runtime.snapshot_max_age_seconds`. If it belongs to another profile, or the store cannot be reached.
    pub async fn run(&self, id: RunId, subject: Subject) -> Result<StoredRun> {
        self.run_with(id, subject, RunOptions::new()).await
    }

    /// As [`run`](Self::run), with variables and secrets. [`RunOptions`] has an example.
    ///
    /// # Errors
    /// As for [`run`](Self::run), and if a variable or a secret is missing or invalid.
    pub async fn run_with(&self, id: RunId, subject: Subject, options: RunOptions) -> Result<StoredRun> {
        options.mistake.clone().map_or(Ok(()), Err)?;
        let (slot, was_idle) = self.0.runs.get((id.clone(), subject.clone()), || Slot::new(id, subject));
        if was_idle {
            slot.rest();
        }
        StoredRun::open(self.clone(), slot, options).await
    }

    /// Puts `manifest` in force, unless it allows anything that the present one does not. Each of this host's runs
    /// moves to it at its next step. Reload every process: each decides under its own manifest.
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    /// host.reload(Manifest::from_yaml("{profile: support, tools: {allow: [lookup]}}")?).await?;
    ///
    /// let wider = Manifest::from_yaml("{profile: support, tools: {allow: [lookup, shell]}}")?;
    /// assert_eq!(host.reload(wider.clone()).await.unwrap_err().kind(), runfence_host::ErrorKind::Widens);
    /// host.reload_widening(wider)?;
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    ///
    /// # Errors
    /// [`ErrorKind::Widens`], which names the keys, or as for [`reload_widening`](Self::reload_widening).
    pub async fn reload(&self, manifest: Manifest) -> Result<()> {
        loop {
            let (old, new) = (self.manifest(), manifest.clone());
            check_profile(&old, &new)?;
            let compared = off_executor(move || check_narrows(&old, &new).map(|()| old)).await?;
            // Another reload may have narrowed it further meanwhile.
            if self.replace(&manifest, Some(&compared)) {
                return Ok(());
            }
        }
    }

    /// As [`reload`](Self::reload), for a manifest that may allow more.
    ///
    /// # Errors
    /// If it has another `profile`. Runs and quotas belong to their profile.
    pub fn reload_widening(&self, manifest: Manifest) -> Result<()> {
        check_profile(&self.manifest(), &manifest)?;
        self.replace(&manifest, None);
        Ok(())
    }

    fn replace(&self, manifest: &Manifest, expected: Option<&Manifest>) -> bool {
        let mut enforcer = lock(&self.0.enforcer);
        if expected.is_some_and(|expected| expected != enforcer.manifest()) {
            return false;
        }
        *enforcer = enforcer.with_manifest(manifest.clone());
        drop(enforcer);
        telemetry::reloaded(manifest);
        true
    }

    /// Replaces the keys of this host and its store, as [`Enforcer::rotate_keys`] describes.
    ///
    /// # Errors
    /// If `keys` lacks a purpose, or cannot verify what the old keys sign. The old keys then stay in use.
    pub fn rotate_keys(&self, keys: &Keys) -> Result<()> {
        if let Ok(signed) = Revocations::new().export(&self.0.store.0.keys()) {
            let verified = Revocations::new().merge(&signed, keys, crate::now());
            verified.map_err(|cause| {
                Error::invalid(format!("the new keys must include the present one: {cause}"))
            })?;
        }
        self.0.enforcer().rotate_keys(keys)?;
        self.0.store.0.set_keys(keys);
        Ok(())
    }
}

fn check_profile(old: &Manifest, new: &Manifest) -> Result<()> {
    let (old, new) = (old.profile(), new.profile());
    if old != new {
        return Err(Error::invalid(format!("the host's profile is {old:?}: open another host for {new:?}")));
    }
    Ok(())
}

fn check_narrows(old: &Manifest, new: &Manifest) -> Result<()> {
    let diff = review::diff(old, new);
    if !diff.widens {
        return Ok(());
    }
    let widening =
        diff.changes.iter().filter(|change| matches!(change.effect, Effect::Widens | Effect::MayWiden));
    let keys: Vec<_> = widening.map(|change| review::visible(&change.key).to_string()).collect();
    let message =
        format!("the manifest allows more at {}: if that is meant, use `reload_widening`", keys.join(", "));
    Err(Error::new(ErrorKind::Widens, message))
}

async fn keep_sweeping(host: Weak<Shared>) {
    tokio::time::sleep(FIRST_SWEEP).await;
    while let Some(store) = host.upgrade().map(|host| host.store.clone()) {
        if let Err(error) = store.sweep().await {
            telemetry::store_failed(&error);
        }
        drop(store);
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("manifest", &self.manifest()).finish_non_exhaustive()
    }
}
