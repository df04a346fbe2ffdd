//! The recent calls of one user or tenant under one profile, for quotas that span runs.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize, Serializer};

use super::member::Sums;
use super::sound::{are_sound, can_count_on};
use crate::digest::Fingerprint;
use crate::ids::{CallId, ToolName};
use crate::json::Decimal;
use crate::manifest::policy::Quota;
use crate::names::NameList;
use crate::timestamp::{Timestamp, millis};

/// The most calls within the longest window.
const MAX_ENTRIES: usize = 500_000;
/// The most running totals that are kept. Only manifests that keep changing reach it.
const MAX_WINDOWS: usize = 1024;

/// It holds calls, not totals, so that a changed quota still counts what came before.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ledger {
    pub key: Fingerprint,
    /// Rises with each save. It is 0 until the first.
    pub sequence: u64,
    /// The longest window, in milliseconds, that any manifest has had.
    keep: u64,
    /// In order of time.
    #[serde(serialize_with = "without_refunded")]
    entries: VecDeque<Slot>,
    /// How many entries have left the front. An entry's place counts them, so that it stays the same.
    #[serde(skip)]
    shed: usize,
    #[serde(skip)]
    refunds: Refunds,
    /// Whether it has changed since it was loaded or saved.
    #[serde(skip)]
    pub dirty: bool,
    /// The id of the key that signed its stored form, if it has one.
    #[serde(skip)]
    pub signed_by: Option<Box<str>>,
    #[serde(skip)]
    windows: Vec<Window>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LedgerEntry {
    pub time: Timestamp,
    pub run: Fingerprint,
    pub call: CallId,
    pub tool: ToolName,
    pub sums: Sums,
}

/// A refunded entry stays for a while, since to close each gap at once would move half of the ledger.
#[derive(Debug, Deserialize)]
#[serde(transparent)]
struct Slot {
    entry: LedgerEntry,
    #[serde(skip)]
    is_refunded: bool,
}

fn without_refunded<S: Serializer>(slots: &VecDeque<Slot>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(slots.iter().filter(|slot| !slot.is_refunded).map(|slot| &slot.entry))
}

#[derive(Debug, Default)]
struct Refunds {
    /// How many slots are refunded.
    gaps: usize,
    /// The place of each call before `indexed`. Only a refund adds to it, so that a charge need not.
    places: HashMap<(Fingerprint, CallId), usize>,
    indexed: usize,
}

/// One quota's running total, so that a decision does not add up the whole ledger.
#[derive(Debug)]
struct Window {
    length: Duration,
    tools: NameList,
    sum: Option<String>,
    /// The first entry that is still inside the window.
    start: usize,
    total: Decimal,
}

impl Window {
    fn amount(&self, Slot { entry, is_refunded }: &Slot) -> Decimal {
        match &self.sum {
            _ if *is_refunded || !self.tools.contains(entry.tool.as_str()) => Decimal::ZERO,
            Some(name) => entry.sums.get(name).cloned().unwrap_or_default(),
            None => Decimal::ONE,
        }
    }

    fn leave(&mut self, slot: &Slot) {
        self.total = self.total.minus(&self.amount(slot));
    }
}

impl Ledger {
    pub fn new(key: Fingerprint) -> Self {
        Self {
            key,
            sequence: 0,
            keep: 0,
            entries: VecDeque::new(),
            shed: 0,
            refunds: Refunds::default(),
            dirty: false,
            signed_by: None,
            windows: Vec::new(),
        }
    }

    /// Whether some run could have written it.
    pub fn is_sound(&self) -> bool {
        can_count_on(self.sequence) && self.entries.iter().all(|slot| are_sound(&slot.entry.sums))
    }

    pub fn keep_for(&mut self, window: Duration) {
        self.keep = self.keep.max(millis(window));
    }

    /// Takes the place of this ledger with a stored one.
    pub fn replace_with(&mut self, stored: Ledger) {
        *self = Self { keep: self.keep.max(stored.keep), ..stored };
    }

    /// Sheds the calls that have left the longest window.
    pub fn age(&mut self, now: Timestamp) {
        let keep = Duration::from_millis(self.keep);
        while self.entries.front().is_some_and(|slot| now >= slot.entry.time.saturating_add(keep)) {
            self.shed_first();
        }
    }

    fn shed_first(&mut self) {
        let Some(slot) = self.entries.pop_front() else { return };
        self.shed = self.shed.saturating_add(1);
        self.refunds.places.remove(&(slot.entry.run, slot.entry.call));
        self.refunds.gaps = self.refunds.gaps.saturating_sub(slot.is_refunded.into());
        for window in &mut self.windows {
            match window.start.checked_sub(1) {
                Some(start) => window.start = start,
                None => window.leave(&slot),
            }
        }
    }

    fn len(&self) -> usize {
        self.entries.len().saturating_sub(self.refunds.gaps)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn is_full(&self) -> bool {
        self.len() >= MAX_ENTRIES
    }

    /// What counts toward `quota` within the `length` of time up to `now`.
    pub fn total(&mut self, quota: &Quota, length: Duration, now: Timestamp) -> Decimal {
        let same = |window: &Window| {
            window.length == length && window.sum == quota.sum && window.tools.entries == quota.tools.entries
        };
        let mut window = match self.windows.iter().position(same) {
            Some(index) => self.windows.swap_remove(index),
            None => self.window(quota, length),
        };
        while let Some(slot) =
            self.entries.get(window.start).filter(|slot| now >= slot.entry.time.saturating_add(length))
        {
            window.leave(slot);
            window.start = window.start.saturating_add(1);
        }
        let total = window.total.clone();
        if self.windows.len() >= MAX_WINDOWS {
            self.windows.clear();
        }
        self.windows.push(window);
        total
    }

    fn window(&self, quota: &Quota, length: Duration) -> Window {
        let (tools, sum) = (quota.tools.clone(), quota.sum.clone());
        let mut window = Window { length, tools, sum, start: 0, total: Decimal::ZERO };
        window.total =
            self.entries.iter().fold(Decimal::ZERO, |total, slot| total.plus(&window.amount(slot)));
        window
    }

    pub fn charge(&mut self, mut entry: LedgerEntry) {
        entry.time = self.entries.back().map_or(entry.time, |last| last.entry.time.max(entry.time));
        let slot = Slot { entry, is_refunded: false };
        for window in &mut self.windows {
            window.total = window.total.plus(&window.amount(&slot));
        }
        self.entries.push_back(slot);
        self.dirty = true;
    }

    /// Takes out a failed call, which was allowed at `allowed`.
    pub fn refund(&mut self, run: Fingerprint, call: CallId, allowed: Timestamp) {
        let index = self.take_place(run, call).and_then(|place| place.checked_sub(self.shed));
        let Some((index, slot)) = index.and_then(|index| Some((index, self.entries.get_mut(index)?))) else {
            return;
        };
        if slot.entry.time < allowed {
            return;
        }
        self.windows.iter_mut().filter(|window| window.start <= index).for_each(|window| window.leave(slot));
        (slot.is_refunded, self.dirty) = (true, true);
        self.refunds.gaps = self.refunds.gaps.saturating_add(1);
        if self.refunds.gaps > self.len() {
            self.entries.retain(|slot| !slot.is_refunded);
            // Every place has changed. Both are worked out again when they are next needed.
            (self.refunds, self.windows) = Default::default();
        }
    }

    fn take_place(&mut self, run: Fingerprint, call: CallId) -> Option<usize> {
        let Refunds { places, indexed, .. } = &mut self.refunds;
        let new = self.entries.iter().skip(indexed.saturating_sub(self.shed)).zip(self.shed.max(*indexed)..);
        places.extend(new.map(|(slot, place)| ((slot.entry.run, slot.entry.call), place)));
        *indexed = self.shed.saturating_add(self.entries.len());
        places.remove(&(run, call))
    }
}
