//! Saving a run: what the host commits in one transaction.

use std::fmt;

use super::Run;
use super::snapshot::{LEDGER, write_snapshot};
use super::tree::{Live, Storage};
use crate::audit::Lines;
use crate::error::Error;
use crate::ids::RunId;
use crate::state::Ledger;
use crate::timestamp::Timestamp;

/// A signed record to store by compare-and-swap: a run's snapshot, or a quota ledger.
#[derive(Clone)]
pub struct StoredRecord {
    key: String,
    sequence: u64,
    bytes: Vec<u8>,
}

impl StoredRecord {
    /// What to store it under: the root run's id, or one of [`Run::ledger_keys`].
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Its number, from 1. Store it beside the bytes.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// The number that the store must hold now. `None` means that it must hold nothing under this key.
    pub fn previous_sequence(&self) -> Option<u64> {
        self.sequence.checked_sub(1).filter(|previous| *previous > 0)
    }

    /// The record. It is signed, not encrypted.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Debug for StoredRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredRecord")
            .field("key", &self.key)
            .field("sequence", &self.sequence)
            .finish_non_exhaustive()
    }
}

/// A run's snapshot, its changed ledgers and its new log lines, to be committed **in one transaction**.
///
/// If every compare-and-swap holds and the commit succeeds, [`confirm`](Self::confirm) it. Otherwise drop
/// it: this copy of the run is then closed, its permits never open, and its events are discarded. Restore the
/// run from the store to try again.
#[must_use = "commit it and call `confirm`; dropping it closes this copy of the run"]
pub struct Checkpoint {
    run: Run,
    snapshot: StoredRecord,
    ledgers: Vec<StoredRecord>,
    lines: Lines,
    last_call: u64,
    confirmed: bool,
}

impl Checkpoint {
    /// The snapshot of the run and all its children.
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

    /// Says that the transaction has committed. The permits that it records now give up their arguments.
    pub fn confirm(mut self) {
        self.confirmed = true;
        let mut live = self.run.0.tree.lock();
        live.log.acknowledge(&self.lines);
        if let Some(storage) = &mut live.storage {
            storage.committed = self.last_call;
        }
    }
}

impl Drop for Checkpoint {
    fn drop(&mut self) {
        if !self.confirmed {
            self.run.0.tree.lock().detached = true;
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

impl Run {
    /// Saves the run's whole tree, which stays usable. Its lifetime goes on running.
    ///
    /// From now on it is a stored run: each new permit waits for a confirmed checkpoint.
    ///
    /// # Errors
    /// If an earlier checkpoint or batch of events is still out; if this copy is closed; or if the run has
    /// per-user or per-tenant quotas and its enforcer is not [`stored`](crate::EnforcerOptions::stored).
    pub fn save(&self, now: impl Into<Timestamp>) -> Result<Checkpoint, Error> {
        self.checkpoint(false, now.into())
    }

    /// Saves the run's whole tree and closes this copy. Its lifetime stops until it is restored, its
    /// credentials are revoked, and its open calls become unknown.
    ///
    /// # Errors
    /// As for [`save`](Self::save).
    pub fn suspend(&self, now: impl Into<Timestamp>) -> Result<Checkpoint, Error> {
        self.checkpoint(true, now.into())
    }

    fn checkpoint(&self, suspend: bool, now: Timestamp) -> Result<Checkpoint, Error> {
        let services = &self.0.tree.services;
        let mut guard = self.0.enter(now);
        let live = &mut *guard;
        live.check_storable(services.stored)?;
        if suspend {
            let mut open = live.open_calls();
            for index in 0..live.state.members.len() {
                if live.state.members.get(index).is_some_and(|member| !member.finished) {
                    live.wind_down(index, open.remove(&index), services);
                    live.record(index, "run_suspended");
                }
            }
        }
        let last_call = live.state.last_call;
        let lines = live.log.lend(&live.secrets, live.state.now).unwrap_or_default();
        let records = self.records(live, suspend, &self.0.root().id);
        // The chain has moved on, so a copy whose snapshot could not be written must not go on either.
        live.detached = suspend || records.is_err();
        let (snapshot, ledgers) = records?;
        Ok(Checkpoint { run: self.clone(), snapshot, ledgers, lines, last_call, confirmed: false })
    }

    fn records(
        &self,
        live: &mut Live,
        suspended: bool,
        id: &RunId,
    ) -> Result<(StoredRecord, Vec<StoredRecord>), Error> {
        let rings = self.0.tree.services.rings();
        // Permits from before a run's first save depend on no snapshot, and stay usable.
        let storage = live
            .storage
            .get_or_insert_with(|| Storage { committed: live.state.last_call, ..Storage::default() });
        storage.sequence = storage.sequence.saturating_add(1);
        let sequence = storage.sequence;
        let mut ledgers = Vec::new();
        for (key, ledger) in &live.ledgers {
            let mut ledger = ledger.lock();
            // Otherwise a run could outlive the key of a ledger that it has not charged since a rotation.
            let signer = &*rings.snapshot.signing.id;
            let rotated = ledger.signed_by.as_deref().is_some_and(|id| id != signer);
            if std::mem::take(&mut ledger.dirty) || rotated {
                ledger.signed_by = Some(signer.into());
                ledger.sequence = ledger.sequence.saturating_add(1);
                storage.ledgers.insert(*key, ledger.sequence);
                let bytes = LEDGER.seal_json(&rings.snapshot.signing, &*ledger)?;
                ledgers.push(StoredRecord { key: key.to_string(), sequence: ledger.sequence, bytes });
            }
        }
        let bytes = write_snapshot(live, suspended, &rings.snapshot.signing)?;
        Ok((StoredRecord { key: id.to_string(), sequence, bytes }, ledgers))
    }

    /// The keys of the per-user and per-tenant quota ledgers that this run's tree counts toward.
    ///
    /// For a stored run, fetch each one that exists and pass it to [`load_ledger`](Self::load_ledger), after
    /// starting, restoring or delegating. One that is missed is safe: its compare-and-swap fails.
    pub fn ledger_keys(&self) -> Vec<String> {
        self.0.tree.lock().ledgers.keys().map(ToString::to_string).collect()
    }

    /// Gives a stored run the current state of a quota ledger. Doing so again before each call makes a lost
    /// race less likely.
    ///
    /// # Errors
    /// If the ledger is not authentic, is not one of this run's, or is older than one that the run has seen;
    /// if the run has changes to it that are not confirmed; or if the enforcer is not stored.
    pub fn load_ledger(&self, bytes: &[u8]) -> Result<(), Error> {
        let services = &self.0.tree.services;
        let mut stored: Ledger = LEDGER.open_json(bytes, &services.rings().snapshot)?;
        if !stored.is_sound() {
            return Err(Error::input("the quota ledger is signed, but a number in it is out of range"));
        }
        stored.signed_by = Some(LEDGER.split(bytes)?.key_id.into());
        let mut guard = self.0.tree.lock();
        let live = &mut *guard;
        live.check_storable(services.stored)?;
        let (Some(ledger), Some(storage)) = (live.ledgers.get(&stored.key), &mut live.storage) else {
            return Err(Error::input("the ledger is another user's, tenant's or profile's"));
        };
        let mut ledger = ledger.lock();
        if ledger.dirty {
            return Err(Error::state("the run has changed this ledger: save it before loading another"));
        }
        let known = storage.ledgers.entry(stored.key).or_default();
        if stored.sequence < *known {
            return Err(Error::input(format!(
                "the ledger is number {}, and the run has seen {known}",
                stored.sequence
            )));
        }
        *known = stored.sequence;
        ledger.replace_with(stored);
        Ok(())
    }
}

impl Live {
    pub fn check_storable(&self, enforcer_is_stored: bool) -> Result<(), Error> {
        self.check_attached().map_err(|finding| self.explain(&finding))?;
        if self.log.is_on_loan() {
            return Err(Error::state(
                "an earlier checkpoint or batch of events is still out: confirm or acknowledge it",
            ));
        }
        if !self.ledgers.is_empty() && !enforcer_is_stored {
            return Err(Error::state(
                "per-user and per-tenant quotas must be stored with their runs: use `EnforcerOptions::stored`",
            ));
        }
        Ok(())
    }
}
