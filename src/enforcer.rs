//! The entry point: a manifest and keys, from which runs are started and restored.

use std::fmt;
use std::sync::Arc;

use crate::error::Error;
use crate::keys::Keys;
use crate::manifest::Manifest;
use crate::revocation::Revocations;
use crate::run::{LedgerCopy, NewRun, Run, SavedRun, Services};
use crate::timestamp::Timestamp;

/// Starts and restores runs under one manifest. Create one per process. Clones are cheap, and share their
/// keys, revocations and quotas.
#[derive(Clone)]
pub struct Enforcer {
    manifest: Manifest,
    services: Arc<Services>,
}

/// Where an [`Enforcer`] keeps its runs and quotas, and which revocation list it uses.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EnforcerOptions {
    revocations: Revocations,
    stored: bool,
    deltas: bool,
    quotas_in_memory: bool,
}

impl EnforcerOptions {
    /// The defaults: runs are kept in this process's memory, and the revocation list starts empty.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses a revocation list that other enforcers or verifiers share, so that one revocation reaches them
    /// all.
    ///
    /// ```
    #[doc = include_str!("doctest/run.txt")]
    /// let shared = Revocations::new();
    /// let enforcer = Enforcer::with_options(manifest, &keys, EnforcerOptions::new().revocations(&shared))?;
    /// let run = enforcer.start(NewRun::new("run_2".parse()?, subject, [2; 16]), now)?;
    ///
    /// shared.revoke(Revocation::run("run_2".parse()?), now);
    /// assert_eq!(run.check_running(now).unwrap_err().rule(), Rule::RunKilled);
    /// # Ok::<(), runfence::Error>(())
    /// ```
    pub fn revocations(mut self, revocations: &Revocations) -> Self {
        self.revocations = revocations.clone();
        self
    }

    /// Declares that the host stores every run and quota ledger in its own database, by compare-and-swap. Any
    /// deployment with more than one process needs this.
    ///
    /// A permit then withholds its arguments until the host has stored and confirmed a
    /// [`Checkpoint`](crate::Checkpoint) that includes the call. Every request is denied as
    /// `policy_unavailable` until the [`Revocations`] have been merged or confirmed.
    ///
    /// ```
    #[doc = include_str!("doctest/run.txt")]
    /// let enforcer = Enforcer::with_options(manifest, &keys, EnforcerOptions::new().stored())?;
    /// enforcer.revocations().confirm(now);
    /// let run = enforcer.start(NewRun::new("run_2".parse()?, subject, [2; 16]), now)?;
    ///
    /// let Verdict::Allow(permit) = run.check_tool(ToolCall::new("lookup", "{}"), now) else { panic!() };
    /// assert_eq!(permit.args().unwrap_err().rule(), Rule::NotCommitted);
    /// run.save(now)?.confirm(); // a real host commits the checkpoint to its database first
    /// assert!(permit.args().is_ok());
    /// # Ok::<(), runfence::Error>(())
    /// ```
    pub fn stored(mut self) -> Self {
        self.stored = true;
        self
    }

    /// As [`stored`](Self::stored), but a checkpoint holds only what has changed, so that its cost does not grow
    /// with the run or its ledgers.
    ///
    /// Keep each record after the earlier ones of its key, until one [is a base](crate::StoredRecord::is_base).
    /// Read them with [`SavedRun::from_records`] and [`LedgerCopy`].
    ///
    /// ```
    #[doc = include_str!("doctest/run.txt")]
    /// let enforcer = Enforcer::with_options(manifest, &keys, EnforcerOptions::new().deltas())?;
    /// let run = enforcer.start(NewRun::new("run_2".parse()?, subject, [2; 16]), now)?;
    ///
    /// let mut records = Vec::new();
    /// for message in ["Hello", "Where is my order?"] {
    ///     run.user_message(message, now)?;
    ///     let checkpoint = run.save(now)?;
    ///     if checkpoint.snapshot().is_base() {
    ///         records.clear();
    ///     }
    ///     records.push(checkpoint.snapshot().bytes().to_vec());
    ///     checkpoint.confirm();
    /// }
    /// let run = enforcer.restore(SavedRun::from_records("run_2".parse()?, &records), now)?;
    /// # Ok::<(), runfence::Error>(())
    /// ```
    pub fn deltas(mut self) -> Self {
        self.deltas = true;
        self.stored()
    }

    /// Keeps per-user and per-tenant quotas in this process's memory, so **they reset when it restarts**,
    /// and each process has its own. [`stored`](Self::stored) overrides it.
    ///
    /// ```
    /// # use runfence::{Enforcer, EnforcerOptions, Keys, Manifest};
    /// # let keys = Keys::new("k1", &[7; 32])?;
    /// let manifest = Manifest::from_yaml("
    /// profile: search
    /// tools: {allow: [search]}
    /// quotas: [{tools: [search], max: 10, per: user, window_seconds: 60}]
    /// ")?;
    /// assert!(Enforcer::new(manifest.clone(), &keys).is_err());
    /// let enforcer = Enforcer::with_options(manifest, &keys, EnforcerOptions::new().quotas_in_memory())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn quotas_in_memory(mut self) -> Self {
        self.quotas_in_memory = true;
        self
    }
}

impl Enforcer {
    /// Creates an enforcer that keeps its runs in this process's memory.
    ///
    /// ```
    /// # use runfence::*;
    /// # let secret = [7; 32];
    /// let manifest = Manifest::from_yaml("{profile: support, tools: {allow: [lookup]}}")?;
    /// let enforcer = Enforcer::new(manifest, &Keys::new("k1", &secret)?)?;
    /// assert_eq!(enforcer.manifest().profile(), "support");
    /// # Ok::<(), runfence::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `keys` has neither a root key nor keys for approvals, snapshots, credentials and the log. If the
    /// manifest has a per-user or per-tenant quota, which a restart would silently reset: choose
    /// [`EnforcerOptions::stored`] or [`EnforcerOptions::quotas_in_memory`].
    pub fn new(manifest: Manifest, keys: &Keys) -> Result<Self, Error> {
        Self::with_options(manifest, keys, EnforcerOptions::new())
    }

    /// Creates an enforcer with `options`. Each method of [`EnforcerOptions`] has an example.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn with_options(manifest: Manifest, keys: &Keys, options: EnforcerOptions) -> Result<Self, Error> {
        let EnforcerOptions { revocations, stored, deltas, quotas_in_memory } = options;
        let services = Services::new(keys, revocations, stored, deltas, quotas_in_memory)?;
        services.check_quotas_are_kept(&manifest)?;
        Ok(Self { manifest, services: Arc::new(services) })
    }

    /// Creates an enforcer for another manifest that shares this one's options, keys, revocations and quota
    /// ledgers. Runs that have already started keep their manifest until [`Run::move_to`].
    ///
    /// Reload a manifest this way, because a new enforcer would reset the quotas that are kept in memory. If
    /// [`with_options`](Self::with_options) would refuse the manifest, [`start`](Self::start) returns that
    /// error.
    ///
    /// ```
    #[doc = include_str!("doctest/run.txt")]
    /// let reloaded = enforcer.with_manifest(Manifest::from_yaml("{profile: support, tools: {allow: [search]}}")?);
    /// let new_run = reloaded.start(NewRun::new("run_2".parse()?, subject, [2; 16]), now)?;
    /// assert!(matches!(new_run.check_tool(ToolCall::new("search", "{}"), now), Verdict::Allow(_)));
    /// assert!(matches!(run.check_tool(ToolCall::new("search", "{}"), now), Verdict::Deny(_)));
    /// # Ok::<(), runfence::Error>(())
    /// ```
    #[must_use]
    pub fn with_manifest(&self, manifest: Manifest) -> Self {
        Self { manifest, services: self.services.clone() }
    }

    /// The manifest that new runs start under.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The revocation list, which is the kill switch for this enforcer's runs. See [`Revocations::revoke`].
    pub fn revocations(&self) -> &Revocations {
        &self.services.revocations
    }

    /// Starts a run. If a revocation already covers it, it still starts, and every request is denied.
    ///
    /// ```
    #[doc = include_str!("doctest/run.txt")]
    /// # let random_nonce = [2; 16];
    /// let subject = Subject::new("acme".parse()?, "u1".parse()?);
    /// let run = enforcer.start(NewRun::new("run_2".parse()?, subject, random_nonce), now)?;
    /// assert!(matches!(run.check_tool(ToolCall::new("lookup", "{}"), now), Verdict::Allow(_)));
    /// # Ok::<(), runfence::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a variable that the manifest lists is missing, or a variable or secret is invalid. If the manifest
    /// has a per-user or per-tenant quota, and the enforcer's options do not say where it is kept.
    pub fn start(&self, run: NewRun, now: impl Into<Timestamp>) -> Result<Run, Error> {
        Run::start(&self.services, &self.manifest, run, now.into())
    }

    /// Restores a run from its snapshot. The run then behaves as under [`EnforcerOptions::stored`]. Calls
    /// that were in flight when it was saved get an unknown outcome: see [`Run::unknown_calls`].
    ///
    /// An old snapshot verifies as well as the latest one, so only the host's compare-and-swap prevents a
    /// rollback.
    ///
    /// ```
    #[doc = include_str!("doctest/run.txt")]
    /// let checkpoint = run.suspend(now)?;
    /// let stored = checkpoint.snapshot().bytes().to_vec();
    /// checkpoint.confirm();
    ///
    /// // Later, in any process:
    /// enforcer.revocations().confirm(now);
    /// let run = enforcer.restore(SavedRun::new("run_1".parse()?, &stored), now)?;
    /// assert_eq!(run.subject().user().as_str(), "u1");
    /// assert!(run.check_running(now).is_ok());
    /// # Ok::<(), runfence::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the snapshot's signature is wrong, it belongs to another run, or it is too old (`run_expired`). If
    /// it was saved under another manifest, without [`SavedRun::move_to_new_manifest`]. If one of the run's
    /// secrets or a child's manifest was not supplied.
    pub fn restore(&self, saved: SavedRun<'_>, now: impl Into<Timestamp>) -> Result<Run, Error> {
        Run::restore(&self.services, &self.manifest, saved, now.into())
    }

    /// An empty copy of the stored ledger `key`, which is one of [`Run::ledger_keys`]. [`LedgerCopy`] has an
    /// example.
    ///
    /// # Errors
    /// If `key` does not have the form of one.
    pub fn ledger_copy(&self, key: &str) -> Result<LedgerCopy, Error> {
        LedgerCopy::new(&self.services, key)
    }

    /// Finishes a stored run that cannot be restored, so that its log has an end. [`Run::save`] it afterwards.
    ///
    /// The snapshot may have any age and any manifest, and needs no secrets and no children's manifests. The run
    /// that this gives allows nothing, and its [unknown calls](Run::unknown_calls) can still be settled.
    ///
    /// ```
    #[doc = include_str!("doctest/run.txt")]
    /// let snapshot = run.suspend(now)?.snapshot().bytes().to_vec();
    /// let saved = SavedRun::new("run_1".parse()?, &snapshot);
    ///
    /// let next_year = now.saturating_add(Duration::from_secs(365 * 86_400));
    /// assert!(enforcer.restore(saved.clone(), next_year).is_err());
    /// let checkpoint = enforcer.finish(saved, next_year)?.save(next_year)?;
    /// assert!(checkpoint.events_jsonl().contains("run_finished"));
    /// # Ok::<(), runfence::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the snapshot's signature is wrong, or it belongs to another run.
    pub fn finish(&self, saved: SavedRun<'_>, now: impl Into<Timestamp>) -> Result<Run, Error> {
        Run::restore_to_finish(&self.services, &self.manifest, saved, now.into())
    }

    /// Replaces the keys, including for runs in progress. Keep the old key in `keys` until everything that it
    /// signed has expired.
    ///
    /// A run in progress goes on signing its log with the old key until it is next restored.
    ///
    /// ```
    #[doc = include_str!("doctest/run.txt")]
    /// let new_key = Keys::new("k2", &[8; 32])?;
    /// enforcer.rotate_keys(&new_key.clone().and(keys)?)?;
    ///
    /// let Verdict::Hold(request) = run.check_tool(ToolCall::new("pay", "{}"), now) else { panic!() };
    /// assert!(ApprovalService::new(&new_key)?.open(request.token()).is_ok());
    /// # Ok::<(), runfence::Error>(())
    /// ```
    ///
    /// Build a new `Verifier` or `ApprovalService` from the new keys too. Digests and idempotency keys that are
    /// already stored do not change. A token of one algorithm never verifies under a key of the other.
    ///
    /// | Purpose | The old key is needed |
    /// |---|---|
    /// | `credential` | For `identity.credential_ttl_seconds`. |
    /// | `revocation` | Until a list that is exported under the new key has replaced the rows that the old one signed. Each sweep of `runfence-host` signs the list anew. |
    /// | `approval` | For `approvals.wait_seconds` plus `ttl_seconds`, and until each rejection has reached its run. |
    /// | `snapshot` | For the snapshots' maximum age, or the longest quota window if that is longer. A save signs the run's ledgers anew; delete the ledgers that no save has touched by then. |
    /// | `log` | By whoever verifies, for as long as the logs are kept. A run's chain changes key at its next restore. |
    ///
    /// # Errors
    /// If `keys` lacks a purpose that [`new`](Self::new) needs. The old keys then stay in use.
    pub fn rotate_keys(&self, keys: &Keys) -> Result<(), Error> {
        self.services.rotate(keys)
    }
}

impl fmt::Debug for Enforcer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Enforcer").field("profile", &self.manifest.profile()).finish_non_exhaustive()
    }
}
