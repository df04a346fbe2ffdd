//! Saving a run: what the host commits in one transaction.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::record::StoredRecord;
use super::restore::check_storable;
use super::{format, ledgers};
use crate::audit::{EventName, Lines};
use crate::error::Error;
use crate::run::handle::Handle;
use crate::run::services::Services;
use crate::run::storage::{LastSave, Storage};
use crate::run::tree::Tree;
use crate::timestamp::Timestamp;

/// A run's snapshot, its changed ledgers and its new log lines, to be committed **in one transaction**.
///
/// If every compare-and-swap holds and the commit succeeds, [`confirm`](Self::confirm) it. Otherwise drop
/// it: this copy of the run is then closed, its new permits never become usable, and its events are discarded. Restore the
/// run from the store to try again.
///
/// # Two replicas race for one payment
///
/// ```
/// # use runfence::*;
/// # let (keys, now) = (Keys::new("k1", &[7; 32])?, std::time::SystemTime::now());
/// # let (id, subject): (RunId, _) = ("run-1".parse()?, Subject::new("acme".parse()?, "u1".parse()?));
/// # let manifest = Manifest::from_yaml("{profile: p, tools: {allow: [pay], rules: {pay: {access: constrained_write}}}}")?;
/// type Store = std::collections::HashMap<String, (u64, Vec<u8>)>;
///
/// /// Stands for one transaction. A checkpoint that is dropped closes its copy of the run.
/// fn commit(store: &mut Store, log: &mut String, checkpoint: Checkpoint) {
///     let records = || checkpoint.ledgers().iter().chain([checkpoint.snapshot()]);
///     if records().all(|record| store.get(record.key()).map(|held| held.0) == record.previous_sequence()) {
///         store.extend(records().map(|record| (record.key().into(), (record.sequence(), record.bytes().into()))));
///         log.push_str(checkpoint.events_jsonl());
///         checkpoint.confirm();
///     }
/// }
///
/// let enforcer = Enforcer::with_options(manifest, &keys, EnforcerOptions::new().stored())?;
/// enforcer.revocations().confirm(now); // after merging the stored list, if there is one
/// let (mut store, mut log) = (Store::new(), String::new());
/// commit(&mut store, &mut log, enforcer.start(NewRun::new(id.clone(), subject, [1; 16]), now)?.suspend(now)?);
///
/// // Two replicas restore the same snapshot, and each allows the same payment.
/// let snapshot = store["run-1"].1.clone();
/// let mut paid = 0;
/// for _replica in 0..2 {
///     let run = enforcer.restore(SavedRun::new(id.clone(), &snapshot), now)?;
///     if let Verdict::Allow(permit) = run.check_tool(ToolCall::new("pay", r#"{"cents": 4200}"#), now) {
///         commit(&mut store, &mut log, run.save(now)?);
///         paid += u32::from(permit.args().is_ok());
///     }
/// }
/// assert_eq!(paid, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Rules for the store
///
/// - If a transaction fails or its outcome is unknown, drop the checkpoint and deny. If it was stored after all, the
///   call becomes unknown, and can be settled as failed.
/// - Commit holds and denials too, before you answer. An approval works only if the stored run knows its request.
/// - A first save, whose `previous_sequence` is `None`, must be insert-if-absent.
/// - Keep snapshots and ledgers apart, if a caller can choose a run's id.
/// - The runs of one user take turns on that user's ledger, and a quota per tenant does the same to a whole tenant.
/// - Each save writes the whole state and each changed ledger, unless the enforcer has
///   [`deltas`](crate::EnforcerOptions::deltas).
/// - Delete a snapshot only when its run's id cannot come again, since the id would start a run with fresh budgets.
/// - Delete a ledger only when its window has passed, and no run that has used it can still be restored.
#[must_use = "commit it and call `confirm`; dropping it closes this copy of the run"]
pub struct Checkpoint {
    handle: Arc<Handle>,
    snapshot: StoredRecord,
    ledgers: Vec<StoredRecord>,
    lines: Lines,
    last_call: u64,
    last_save: Option<LastSave>,
    confirmed: bool,
}

impl Checkpoint {
    /// The snapshot of the run and all its children, or a [delta](StoredRecord::is_base) to it.
    pub fn snapshot(&self) -> &StoredRecord {
        &self.snapshot
    }

    /// The quota ledgers that have changed or are signed anew, ordered by key so that transactions do not
    /// deadlock.
    pub fn ledgers(&self) -> &[StoredRecord] {
        &self.ledgers
    }

    /// The events since the last checkpoint, as JSON Lines.
    pub fn events_jsonl(&self) -> &str {
        &self.lines.text
    }

    /// Says that the transaction has committed. The permits that it records can now be used.
    ///
    /// ```
    #[doc = include_str!("../../doctest/run.txt")]
    /// # let mut store = std::collections::HashMap::<String, (u64, Vec<u8>)>::new();
    /// let checkpoint = run.save(now)?;
    /// let record = checkpoint.snapshot();
    /// if store.get(record.key()).map(|(sequence, _)| *sequence) == record.previous_sequence() {
    ///     store.insert(record.key().to_owned(), (record.sequence(), record.bytes().to_vec()));
    ///     // The same transaction swaps in each of `checkpoint.ledgers()`, and appends `events_jsonl()`.
    ///     checkpoint.confirm();
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn confirm(mut self) {
        self.confirmed = true;
        let mut tree = self.handle.shared.lock();
        tree.log.acknowledge(&self.lines);
        if let Some(storage) = &mut tree.storage {
            storage.commit_through(self.last_call);
            storage.last_save = self.last_save.take();
            tree.ledgers.values().for_each(|ledger| ledger.lock().confirm());
        }
    }
}

impl Drop for Checkpoint {
    fn drop(&mut self) {
        if !self.confirmed {
            self.handle.shared.lock().detached = true;
        }
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint")
            .field("snapshot", &self.snapshot)
            .field("ledgers", &self.ledgers)
            .finish_non_exhaustive()
    }
}

/// Saves the tree. To `suspend` it also ends its open calls and closes this copy.
pub(in crate::run) fn checkpoint(
    handle: &Arc<Handle>,
    suspend: bool,
    now: Timestamp,
) -> Result<Checkpoint, Error> {
    let services = &handle.shared.services;
    let mut guard = handle.enter(now);
    let tree = &mut *guard;
    check_storable(tree, services)?;
    if suspend {
        let mut open = tree.open_calls();
        for index in tree.state.runs.indices() {
            if !tree.state.runs[index].finished {
                tree.abandon_calls(index, open.remove(&index), services);
                tree.record(index, EventName::RunSuspended);
            }
        }
    }
    let last_call = tree.state.last_call;
    let lines = tree.log.lend(&tree.secrets, tree.state.now).unwrap_or_default();
    let records = records(services, tree, suspend);
    // The chain has moved on, so a copy whose snapshot could not be written must not go on either.
    tree.detached = suspend || records.is_err();
    let (snapshot, ledgers, last_save) = records?;
    Ok(Checkpoint {
        handle: handle.clone(),
        snapshot,
        ledgers,
        lines,
        last_call,
        last_save,
        confirmed: false,
    })
}

fn records(
    services: &Services,
    tree: &mut Tree,
    suspended: bool,
) -> Result<(StoredRecord, Vec<StoredRecord>, Option<LastSave>), Error> {
    let key = &services.rings().snapshot.signing;
    // Permits from before a run's first save depend on no snapshot, and stay usable.
    let storage = tree.storage.get_or_insert_with(|| Storage::new(0, tree.state.last_call, BTreeMap::new()));
    storage.next_sequence();
    let mut changed = Vec::new();
    for ledger in tree.ledgers.values() {
        let mut ledger = ledger.lock();
        if let Some(record) = ledgers::write(&mut ledger, key, services.deltas)? {
            storage.note_ledger(&ledger);
            changed.push(record);
        }
    }
    let (snapshot, last_save) = format::write(tree, suspended, key, services.deltas)?;
    Ok((snapshot, changed, last_save))
}
