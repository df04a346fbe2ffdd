//! The requests for approval that a run has made, and what became of them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::can_count_on;
use crate::digest::Fingerprint;
use crate::timestamp::Timestamp;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Requests {
    last_id: u64,
    /// Requests up to this one were made under an earlier manifest.
    void_through: u64,
    /// By the call that was held: its run, tool, payload and facts.
    calls: BTreeMap<Fingerprint, History>,
    /// The tools and payloads that a person has rejected.
    rejected: BTreeSet<Fingerprint>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct History {
    latest: Request,
    /// One permit spends every request made for the call so far.
    spent_through: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Request {
    pub id: u64,
    pub created: Timestamp,
    pub expires: Timestamp,
}

/// What a run knows of the request that an approval answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Unspent,
    Spent,
    /// Never made by this run, or made under an earlier manifest.
    Unknown,
}

impl Requests {
    pub fn len(&self) -> usize {
        self.calls.len().saturating_add(self.rejected.len())
    }

    /// A number that was given twice would bring a spent approval back.
    pub(super) fn are_sound(&self) -> bool {
        can_count_on(self.last_id) && self.calls.values().all(|history| history.latest.id <= self.last_id)
    }

    pub fn standing(&self, call: Fingerprint, id: u64) -> Standing {
        match self.calls.get(&call).filter(|history| id > self.void_through && id <= history.latest.id) {
            Some(history) if id <= history.spent_through => Standing::Spent,
            Some(_) => Standing::Unspent,
            None => Standing::Unknown,
        }
    }

    /// The request for `call` that can still be granted.
    pub fn live(&self, call: Fingerprint, now: Timestamp) -> Option<Request> {
        let latest = self.calls.get(&call)?.latest;
        (now < latest.expires && self.standing(call, latest.id) == Standing::Unspent).then_some(latest)
    }

    pub fn open(&mut self, call: Fingerprint, created: Timestamp, expires: Timestamp) -> Request {
        self.last_id = self.last_id.saturating_add(1);
        let latest = Request { id: self.last_id, created, expires };
        self.calls.entry(call).or_insert(History { latest, spent_through: 0 }).latest = latest;
        latest
    }

    pub fn spend(&mut self, call: Fingerprint) {
        if let Some(history) = self.calls.get_mut(&call) {
            history.spent_through = history.latest.id;
        }
    }

    pub fn void_all(&mut self) {
        self.void_through = self.last_id;
    }

    /// Whether the rejection is new.
    pub fn reject(&mut self, tool_and_payload: Fingerprint) -> bool {
        self.rejected.insert(tool_and_payload)
    }

    pub fn is_rejected(&self, tool_and_payload: Fingerprint) -> bool {
        self.rejected.contains(&tool_and_payload)
    }
}
