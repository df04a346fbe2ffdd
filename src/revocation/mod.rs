//! The kill switch: revocations, which are for good, and pauses, which can be lifted.

mod exchange;
mod freshness;
mod list;
mod pause;
mod shared;
mod table;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::exchange::Increment;
use self::exchange::Received;
pub(crate) use self::freshness::Freshness;
pub(crate) use self::list::Ended;
use self::list::Target;
pub use self::pause::Pause;
use self::shared::Shared;
pub(crate) use self::shared::{PauseSpan, View};
use crate::digest::Fingerprint;
use crate::error::Error;
use crate::ids::{RunId, Subject, TenantId, ToolName};
use crate::keys::Keys;
use crate::rule::Rule;
use crate::timestamp::Timestamp;

/// An order to stop a run, a user, a tenant, a tool or everything. Pass it to [`Revocations::revoke`].
///
/// Matching runs are killed permanently, along with their open permits and their credentials. So are matching
/// runs that start later, unless the revocation has an [`until`](Self::until).
///
/// **It cannot be undone**, because merging any list that still has it would bring it back. Set an end unless
/// you mean forever, and use a [`Pause`] for runs that should go on afterwards.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Revocation {
    target: Target,
    until: Option<Timestamp>,
}

impl Revocation {
    fn of(target: Target) -> Self {
        Self { target, until: None }
    }

    /// Kills the runs with this id, and their children.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// enforcer.revocations().revoke(Revocation::run("run_1".parse()?), now);
    /// assert_eq!(run.check_running(now).unwrap_err().rule(), Rule::RunKilled);
    /// # Ok::<(), runfence::Error>(())
    /// ```
    pub fn run(id: RunId) -> Self {
        Self::of(Target::Run(id))
    }

    /// Kills one user's runs.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// enforcer.revocations().revoke(Revocation::user(run.subject().clone()), now);
    /// assert_eq!(run.check_running(now).unwrap_err().rule(), Rule::RunKilled);
    /// # Ok::<(), runfence::Error>(())
    /// ```
    pub fn user(subject: Subject) -> Self {
        Self::of(Target::user(&subject))
    }

    /// Kills one tenant's runs.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// enforcer.revocations().revoke(Revocation::tenant(run.subject().tenant().clone()), now);
    /// assert_eq!(run.check_running(now).unwrap_err().rule(), Rule::RunKilled);
    /// # Ok::<(), runfence::Error>(())
    /// ```
    pub fn tenant(tenant: TenantId) -> Self {
        Self::of(Target::Tenant(tenant))
    }

    /// Takes a tool away from every run, and leaves the runs alive. The name matches in any letter case.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// enforcer.revocations().revoke(Revocation::tool("lookup".parse()?), now);
    /// let verdict = run.check_tool(ToolCall::new("lookup", "{}"), now);
    /// assert!(matches!(verdict, Verdict::Deny(denial) if denial.rule() == Rule::ToolRevoked));
    /// assert!(run.check_running(now).is_ok());
    /// # Ok::<(), runfence::Error>(())
    /// ```
    pub fn tool(tool: ToolName) -> Self {
        Self::of(Target::tool(&tool))
    }

    /// Kills every run. [`until`](Self::until) has an example.
    pub fn everything() -> Self {
        Self::of(Target::Everything)
    }

    /// Spares runs that start at or after `time`. Runs that started before the revocation was issued are
    /// killed whatever `time` is.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let in_an_hour = now.saturating_add(Duration::from_secs(3600));
    /// enforcer.revocations().revoke(Revocation::everything().until(in_an_hour), now);
    ///
    /// let later_run = enforcer.start(NewRun::new("run_2".parse()?, subject, [2; 16]), in_an_hour)?;
    /// assert!(later_run.check_running(in_an_hour).is_ok());
    /// assert_eq!(run.check_running(in_an_hour).unwrap_err().rule(), Rule::RunKilled);
    /// # Ok::<(), runfence::Error>(())
    /// ```
    ///
    /// Set it past any difference between your clocks, because a run is judged by the start time that its replica gave
    /// it.
    #[must_use]
    pub fn until(mut self, time: impl Into<Timestamp>) -> Self {
        self.until = Some(time.into());
        self
    }
}

/// The kill switch: a process's revocation list. Clones share the list, so a change reaches every run and
/// verifier at once.
///
/// With several processes, a run may have been killed in another one. So a stored or restored run is denied
/// everything, as `policy_unavailable`, until the list has been [merged](Self::merge) or
/// [confirmed](Self::confirm). The same goes for a verifier, unless it shares the list with runs that are
/// kept only in this process.
///
/// # Sharing the list between processes
///
/// Keep revocations and pauses in a table that is only appended to. On each poll, a process:
///
/// 1. appends each of its [`increments`](Self::increments) as a row, and acknowledges it. Finishing or suspending a
///    run adds an entry that executors need;
/// 2. notes the time, and [merges](Self::merge) the rows after its cursor;
/// 3. [confirms](Self::confirm) its list as of the time that it noted;
/// 4. [prunes](Self::prune) it.
///
/// Rows must become visible in the order of their numbers, or a cursor skips one. A row may be deleted after its
/// `keep_until`. A revocation takes effect in a process when that process has it, so the polling interval is the
/// delay, and `kill_switch.max_age_seconds` bounds it.
#[derive(Clone, Default)]
pub struct Revocations(Arc<Shared>);

impl Revocations {
    /// Creates an empty list that has never been confirmed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a revocation. It takes effect in this process at once, and in others when they
    /// [`merge`](Self::merge) this list.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    #[doc = include_str!("../doctest/credential.txt")]
    /// enforcer.revocations().revoke(Revocation::run(run.id().clone()), now);
    /// assert_eq!(permit.args().unwrap_err().rule(), Rule::RunKilled);
    /// assert!(verifier.verify(&credential, expected, now).into_result().is_err());
    /// # Ok::<(), runfence::Error>(())
    /// ```
    pub fn revoke(&self, revocation: Revocation, now: impl Into<Timestamp>) {
        let before_end =
            |until: Timestamp| Timestamp::from_unix_millis(until.unix_millis().saturating_sub(1));
        let last = revocation.until.map_or(Timestamp::MAX, before_end).max(now.into());
        self.0.change(|list| {
            list.revoked.add(revocation.target, last);
            true
        });
    }

    /// Adds a pause. It takes effect and travels as a revocation does.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let acme = Pause::tenant("acme".parse()?);
    /// enforcer.revocations().pause(acme.clone(), now);
    /// assert_eq!(run.check_running(now).unwrap_err().rule(), Rule::RunPaused);
    ///
    /// assert!(enforcer.revocations().resume(acme, now));
    /// assert!(run.check_running(now).is_ok());
    /// # Ok::<(), runfence::Error>(())
    /// ```
    pub fn pause(&self, pause: Pause, now: impl Into<Timestamp>) {
        let now = now.into();
        self.0.change(|list| {
            pause.add_to(list, now);
            true
        });
    }

    /// Lifts the pauses of exactly this target, whatever their `until`, and says whether there was one. A user stays
    /// paused while their tenant is. [`pause`](Self::pause) has an example.
    ///
    /// It lifts only the pauses that this list has, so [`merge`](Self::merge) first. One that was issued elsewhere
    /// meanwhile stays in force, in any order of merges and whatever the clocks said.
    pub fn resume(&self, pause: Pause, now: impl Into<Timestamp>) -> bool {
        let now = now.into();
        self.0.change(|list| pause.lift_in(list, now))
    }

    /// The pauses that are in force at `now`.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// enforcer.revocations().pause(Pause::tool("pay".parse()?), now);
    /// assert_eq!(enforcer.revocations().pauses(now)[0].to_string(), "tool pay");
    /// # Ok::<(), runfence::Error>(())
    /// ```
    pub fn pauses(&self, now: impl Into<Timestamp>) -> Vec<Pause> {
        Pause::in_force(&self.0.read(), now.into())
    }

    /// [`Rule::RunKilled`] or [`Rule::RunPaused`], if an entry stops the root run that has this id and subject
    /// and began at `started`. It is for showing runs that are not loaded. A loaded run checks for itself.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let list = enforcer.revocations();
    /// assert_eq!(list.stops(run.id(), run.subject(), now, now), None);
    /// list.pause(Pause::everything(), now);
    /// assert_eq!(list.stops(run.id(), run.subject(), now, now), Some(Rule::RunPaused));
    /// # Ok::<(), runfence::Error>(())
    /// ```
    pub fn stops(
        &self,
        id: &RunId,
        subject: &Subject,
        started: impl Into<Timestamp>,
        now: impl Into<Timestamp>,
    ) -> Option<Rule> {
        let (list, now) = (self.view(started.into()), now.into());
        if list.kills_subject(subject, now) || list.kills_run(id) {
            return Some(Rule::RunKilled);
        }
        let is_paused =
            list.subject_pauses(subject).chain(list.run_pauses(id)).any(|it| it.end.holds_at(now));
        is_paused.then_some(Rule::RunPaused)
    }

    /// Records that the list was up to date at `now`. Call it after each successful poll of wherever you
    /// store revocations.
    ///
    /// If the manifest sets `kill_switch.max_age_seconds`, a list that has gone unconfirmed for that long
    /// gives `policy_unavailable`. A confirmation dated over five minutes ahead of a run's clock is ignored,
    /// and the previous one is used.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let revocations = Revocations::new();
    /// assert_eq!(revocations.confirmed_at(), None);
    /// revocations.confirm(now);
    /// assert_eq!(revocations.confirmed_at(), Some(now));
    /// # Ok::<(), runfence::Error>(())
    /// ```
    pub fn confirm(&self, now: impl Into<Timestamp>) {
        let _writing = self.0.write();
        self.0.feed.confirm(now.into());
    }

    /// When the list was last known to be up to date.
    pub fn confirmed_at(&self) -> Option<Timestamp> {
        self.freshness().confirmed()
    }

    /// Signs the list and the time of its last confirmation, for another process to [`merge`](Self::merge).
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let (here, there) = (Revocations::new(), Revocations::new());
    /// here.confirm(now);
    /// there.merge(&here.export(&keys)?, &keys, now)?;
    /// assert_eq!(there.confirmed_at(), Some(now));
    /// # Ok::<(), runfence::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `keys` has no key for [`Purpose::Revocation`](crate::Purpose::Revocation), or the list is over 1 GiB.
    pub fn export(&self, keys: &Keys) -> Result<Vec<u8>, Error> {
        // The date is read first, so that it is never later than the entries.
        let confirmed = self.confirmed_at();
        let entries = self.0.read().entries();
        exchange::seal_list(&entries, confirmed, keys)
    }

    /// Signs what has been revoked, paused, resumed or ended in this process and is not yet acknowledged as
    /// stored. What was merged is left out, and the result is empty if nothing is new.
    ///
    /// This costs only what is new, where [`export`](Self::export) costs the whole list. Two callers at once may get
    /// the same entries, which is harmless.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let (admin, mut table, mut cursor) = (Revocations::new(), Vec::new(), 0);
    /// admin.revoke(Revocation::run("run_1".parse()?), now);
    /// for increment in admin.increments(&keys)? {
    ///     table.push(increment.bytes().to_vec());
    ///     increment.acknowledge();
    /// }
    ///
    /// // Every process polls for the rows after its cursor:
    /// for row in &table[cursor..] {
    ///     enforcer.revocations().merge(row, &keys, now)?;
    /// }
    /// cursor = table.len();
    /// enforcer.revocations().confirm(now);
    /// assert_eq!(run.check_running(now).unwrap_err().rule(), Rule::RunKilled);
    /// # Ok::<(), runfence::Error>(())
    /// ```
    ///
    /// # Errors
    /// If something is new, and `keys` cannot sign for [`Purpose::Revocation`](crate::Purpose::Revocation).
    pub fn increments(&self, keys: &Keys) -> Result<Vec<Increment>, Error> {
        exchange::increments(&self.0, keys)
    }

    /// Adds every entry of an [exported](Self::export) list or of an [`Increment`]. Merging is idempotent, and the
    /// order of merges does not matter.
    ///
    /// From a whole list it also takes the confirmation time, capped at `now`. A time over five minutes after
    /// `now` is ignored. An increment says nothing of the others, so [`confirm`](Self::confirm) after the last.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let admin = Revocations::new(); // in another process
    /// admin.revoke(Revocation::run("run_1".parse()?), now);
    /// let exported = admin.export(&keys)?;
    ///
    /// enforcer.revocations().merge(&exported, &keys, now)?;
    /// assert_eq!(run.check_running(now).unwrap_err().rule(), Rule::RunKilled);
    /// # Ok::<(), runfence::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `keys` has no key for [`Purpose::Revocation`](crate::Purpose::Revocation), or did not sign `exported`. The list is then
    /// unchanged.
    pub fn merge(&self, exported: &[u8], keys: &Keys, now: impl Into<Timestamp>) -> Result<(), Error> {
        let (entries, confirmed) = match exchange::open(exported, keys)? {
            Received::List(entries, confirmed) => (entries, confirmed),
            Received::Increment(entries) => {
                self.0.change(|list| list.merge(entries));
                return Ok(());
            }
        };
        self.0.change(|list| list.merge(entries));
        let (now, _writing) = (now.into(), self.0.write());
        self.0.feed.note_merge();
        let plausible = |date: Option<Timestamp>| date.filter(|date| !date.is_far_ahead_of(now));
        if let Some(date) = plausible(confirmed).map(|date| date.min(now))
            && Some(date) > plausible(self.confirmed_at())
        {
            self.0.feed.confirm(date);
        }
        Ok(())
    }

    /// Removes the entries that can no longer affect any credential or snapshot. Call it periodically: it costs
    /// only what it removes.
    ///
    /// Pass the longest `runtime.snapshot_max_age_seconds` of your manifests. Too short an age fails closed:
    /// a run or credential that may have missed a removed entry is killed. Both assume that a revocation
    /// reaches every process within five minutes.
    ///
    /// A single wrong clock reading must not remove anything. So if `now` is over five minutes after the
    /// previous call's, the previous time is used instead. The first call compares `now` with the time of the
    /// list's confirmation, and removes nothing if there is none or it equals `now`.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let (revocations, day) = (Revocations::new(), Duration::from_secs(86_400));
    /// revocations.revoke(Revocation::everything().until(now), now);
    ///
    /// let later = now.saturating_add(2 * day);
    /// revocations.prune(day, later);
    /// assert_eq!(revocations.len(), 1); // one reading of the clock is not trusted
    /// revocations.prune(day, later.saturating_add(Duration::from_secs(1)));
    /// assert!(revocations.is_empty());
    /// # Ok::<(), runfence::Error>(())
    /// ```
    pub fn prune(&self, snapshot_max_age: Duration, now: impl Into<Timestamp>) {
        let now = now.into();
        self.0.change(|list| list.prune(snapshot_max_age, now, self.freshness().witness_for(now)));
    }

    /// The number of entries. Each ended run whose credentials may not have expired yet counts as one.
    pub fn len(&self) -> usize {
        self.0.read().len()
    }

    /// Whether the list has no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn freshness(&self) -> Freshness {
        self.0.feed.freshness()
    }

    /// Records that a run which is kept only in this process uses this list.
    pub(crate) fn note_local_run(&self) {
        self.0.feed.note_local_run();
    }

    /// Whether such a run has started. Revocations are then made in this process, so the list needs no merge.
    pub(crate) fn is_local(&self) -> bool {
        self.0.feed.is_local()
    }

    pub(crate) fn generation(&self) -> u64 {
        self.0.generation()
    }

    /// Revokes the credentials that a run has minted so far.
    pub(crate) fn end(&self, instance: Fingerprint, ended: Ended, now: Timestamp) {
        self.0.write().end(instance, ended, now);
    }

    /// Locks the list for questions about a run that started at `started`.
    pub(crate) fn view(&self, started: Timestamp) -> View<'_> {
        self.0.view(started)
    }
}

impl fmt::Debug for Revocations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Revocations")
            .field("len", &self.len())
            .field("confirmed_at", &self.confirmed_at())
            .finish()
    }
}
