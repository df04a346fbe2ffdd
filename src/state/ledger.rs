//! The recent calls of one user or tenant under one profile, for quotas that span runs.
//!
//! The runs that share a ledger may be on machines whose clocks are skewed. When two readings disagree, the ledger
//! cannot tell which is wrong, so no single reading may free any quota for good:
//!
//! - Each run's window is worked out from its own reading, and can move back as well as on.
//! - A call is dropped only when two different readings put it outside the longest window.
//! - A call dated in a run's future counts, for that run, from when it was first seen to be in the future.
//! - A call dated before the newest one borrows that one's date, until a second reading is also before it.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::head::Head;
use super::invariants::{are_sound, is_counter_in_range};
use super::run_state::Sums;
use crate::digest::Fingerprint;
use crate::ids::{CallId, ToolName};
use crate::json::Decimal;
use crate::manifest::policy::{MAX_LEDGER_CALLS, Quota};
use crate::names::NameList;
use crate::timestamp::{CLOCK_SKEW, Timestamp, millis};

/// The most running totals that are kept. Only manifests that keep changing reach it.
const MAX_WINDOWS: usize = 1024;

/// It stores calls, not totals, so that a changed quota still counts what came before.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ledger {
    pub key: Fingerprint,
    /// Rises with each save. It is 0 until the first.
    pub sequence: u64,
    /// The longest window, in milliseconds, that any manifest has had.
    keep: u64,
    #[serde(serialize_with = "write_entries", deserialize_with = "read_entries")]
    entries: Entries,
    /// A reading that two later ones were far behind. Its run is stuck there, as a run's time never goes back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    outvoted: Option<Timestamp>,
    /// Whether it has changed since it was loaded or saved.
    #[serde(skip)]
    pub dirty: bool,
    /// `None` for a ledger that lives only in this process.
    #[serde(skip)]
    journal: Option<Journal>,
    /// The last reading that `advance_to` took in.
    #[serde(skip)]
    aged_at: Option<Timestamp>,
    #[serde(skip)]
    windows: Vec<Window>,
}

/// How a ledger differs from its stored form. A delta is written from it, and a lost race is undone by it.
#[derive(Debug, Default)]
struct Journal {
    stored: Version,
    changes: Vec<Change>,
    /// The version in a checkpoint that is not yet confirmed, and how many of `changes` it has.
    written: Option<(Version, usize)>,
}

#[derive(Debug, Default)]
struct Version {
    /// `None` before the first save.
    head: Option<Head>,
    sequence: u64,
    outvoted: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Add(LedgerEntry),
    Remove(LedgerEntry),
}

/// What takes a ledger from one sequence number to the next.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LedgerDelta {
    sequence: u64,
    keep: u64,
    changes: Vec<Change>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    outvoted: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LedgerEntry {
    time: Timestamp,
    run: Fingerprint,
    call: CallId,
    tool: ToolName,
    sums: Sums,
    /// The run's own reading, if `time` is borrowed from a later call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    own_time: Option<Timestamp>,
    /// The first reading that found `time` far in its future.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    seen_at: Option<Timestamp>,
}

impl LedgerEntry {
    pub fn new(time: Timestamp, run: Fingerprint, call: CallId, tool: ToolName, sums: Sums) -> Self {
        Self { time, run, call, tool, sums, own_time: None, seen_at: None }
    }

    /// When the call was made by a clock that is behind `time`, if one has met it.
    fn earlier_time(&self) -> Option<Timestamp> {
        self.own_time.or(self.seen_at)
    }

    /// Whether it is within the `length` of time up to `now`.
    fn is_within(&self, length: Duration, now: Timestamp) -> bool {
        let time = self.earlier_time().filter(|_| self.time.is_far_ahead_of(now)).unwrap_or(self.time);
        now < time.saturating_add(length)
    }
}

/// An entry's time, run and call, and a number that tells apart entries which share all three.
type Place = (Timestamp, Fingerprint, CallId, usize);
type Entries = BTreeMap<Place, LedgerEntry>;

fn first_place(time: Timestamp) -> Place {
    (time, Fingerprint([0; 16]), CallId(0), 0)
}

fn last_place(time: Timestamp) -> Place {
    (time, Fingerprint([u8::MAX; 16]), CallId(u64::MAX), usize::MAX)
}

fn put(entries: &mut Entries, entry: LedgerEntry) {
    let (time, run, call) = (entry.time, entry.run, entry.call);
    // Only runs that share a nonce, or a snapshot, can repeat a call's number.
    let twin = entries.range((time, run, call, 0)..=(time, run, call, usize::MAX)).next_back();
    let number = twin.map_or(0, |((.., number), _)| number.saturating_add(1));
    entries.insert((time, run, call, number), entry);
}

fn write_entries<S: Serializer>(entries: &Entries, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(entries.values())
}

fn read_entries<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Entries, D::Error> {
    let list = Vec::<LedgerEntry>::deserialize(deserializer)?.into_iter().enumerate();
    Ok(list.map(|(number, entry)| ((entry.time, entry.run, entry.call, number), entry)).collect())
}

/// A running total, so that a decision does not add up the whole ledger.
#[derive(Debug)]
struct Window {
    length: Duration,
    /// `None` for every tool.
    tools: Option<NameList>,
    sum: Option<String>,
    /// The reading for which `total` holds.
    now: Timestamp,
    total: Decimal,
}

impl Window {
    /// What `entry` adds to the total at `now`.
    fn amount(&self, entry: &LedgerEntry, now: Timestamp) -> Decimal {
        let counts = entry.is_within(self.length, now)
            && self.tools.as_ref().is_none_or(|tools| tools.contains(entry.tool.as_str()));
        match &self.sum {
            _ if !counts => Decimal::ZERO,
            Some(name) => entry.sums.get(name).cloned().unwrap_or_default(),
            None => Decimal::ONE,
        }
    }

    /// Only calls that the window's far edge passes over, or that are dated far ahead, can change the total.
    fn move_to(&mut self, now: Timestamp, entries: &Entries) {
        if now == self.now {
            return;
        }
        let (early, late) = (self.now.min(now), self.now.max(now));
        let horizon = early.saturating_add(CLOCK_SKEW);
        let edge = |time: Timestamp| time.saturating_sub(self.length);
        let passed = entries.range(first_place(edge(early))..=last_place(edge(late).min(horizon)));
        let ahead = entries.range((Excluded(last_place(horizon)), Unbounded));
        for (_, entry) in passed.chain(ahead) {
            self.total = self.total.plus(&self.amount(entry, now)).minus(&self.amount(entry, self.now));
        }
        self.now = now;
    }
}

impl Ledger {
    pub fn new(key: Fingerprint) -> Self {
        Self {
            key,
            sequence: 0,
            keep: 0,
            entries: Entries::new(),
            outvoted: None,
            dirty: false,
            journal: None,
            aged_at: None,
            windows: Vec::new(),
        }
    }

    /// Whether some run could have written it.
    pub fn is_sound(&self) -> bool {
        is_counter_in_range(self.sequence) && self.entries.values().all(|entry| are_sound(&entry.sums))
    }

    pub fn keep_for(&mut self, window: Duration) {
        self.keep = self.keep.max(millis(window));
    }

    /// Replaces this ledger with a stored one, keeping the longer window.
    pub fn replace_with(&mut self, stored: Ledger) {
        *self = Self { keep: self.keep.max(stored.keep), ..stored };
    }

    fn longest_window(&self) -> Duration {
        Duration::from_millis(self.keep)
    }

    fn newest(&self) -> Option<Timestamp> {
        self.entries.last_key_value().map(|(_, entry)| entry.time)
    }

    fn newest_before(&self, time: Timestamp) -> Option<Timestamp> {
        self.entries.range(..first_place(time)).next_back().map(|(_, entry)| entry.time)
    }

    /// When its last call leaves the longest window. `None` if it has no call.
    pub fn idle_from(&self) -> Option<Timestamp> {
        Some(self.newest()?.saturating_add(self.longest_window()))
    }

    /// Drops and re-dates calls by a run's clock reading. Call it before asking for any total.
    pub fn advance_to(&mut self, now: Timestamp) {
        if self.aged_at.replace(now) == Some(now) {
            return;
        }
        self.outvoted.take_if(|outvoted| now > *outvoted);
        if let Some(newest) = self.newest().filter(|newest| *newest > now) {
            self.dispute(newest, now);
            self.age_calls_ahead(now);
        }
        // An earlier call's date is the second reading to show that this much time has passed.
        let Some(witnessed) = self.newest_before(now) else { return };
        while let Some((&place, first)) = self.entries.first_key_value()
            && witnessed >= first.time.saturating_add(self.longest_window())
        {
            self.take(&place);
        }
    }

    /// If `now` is the second reading to be behind `newest`, the calls that borrowed that date give it back.
    fn dispute(&mut self, newest: Timestamp, now: Timestamp) {
        let calls = || self.entries.range(first_place(newest)..);
        if !calls().any(|(_, entry)| entry.earlier_time().is_some_and(|earlier| earlier < now)) {
            return;
        }
        let borrowers = calls().filter_map(|(place, entry)| Some((*place, entry.own_time?)));
        let (borrowers, next_newest) = (borrowers.collect::<Vec<_>>(), self.newest_before(newest));
        if newest.is_far_ahead_of(now) {
            self.dirty |= self.outvoted.replace(newest) != Some(newest);
        }
        for (place, own_time) in borrowers {
            if let Some(entry) = self.take(&place) {
                self.add(LedgerEntry { time: own_time, own_time: None, ..entry }, next_newest);
            }
        }
    }

    /// Starts the window of each call that is dated far ahead, and drops those whose window has passed.
    fn age_calls_ahead(&mut self, now: Timestamp) {
        let (horizon, keep) = (last_place(now.saturating_add(CLOCK_SKEW)), self.longest_window());
        let ahead = self.entries.range((Excluded(horizon), Unbounded));
        let due = ahead.filter(|(_, entry)| entry.earlier_time().is_none() || !entry.is_within(keep, now));
        for place in due.map(|(place, _)| *place).collect::<Vec<_>>() {
            if let Some(entry) = self.take(&place).filter(|entry| entry.earlier_time().is_none()) {
                self.add(LedgerEntry { seen_at: Some(now), ..entry }, None);
            }
        }
    }

    pub fn is_full(&mut self, now: Timestamp) -> bool {
        self.entries.len() as u64 >= MAX_LEDGER_CALLS
            && self.add_up(None, None, self.longest_window(), now) >= MAX_LEDGER_CALLS.into()
    }

    /// What counts toward `quota` within the `length` of time up to `now`.
    pub fn total(&mut self, quota: &Quota, length: Duration, now: Timestamp) -> Decimal {
        self.add_up(Some(&quota.tools), quota.sum.as_ref(), length, now)
    }

    fn add_up(
        &mut self,
        tools: Option<&NameList>,
        sum: Option<&String>,
        length: Duration,
        mut now: Timestamp,
    ) -> Decimal {
        if self.outvoted == Some(now) {
            // From where it is stuck, the run would see none of the others' calls.
            now = self.newest_before(now).unwrap_or(now);
        }
        let same = |window: &&mut Window| {
            window.length == length
                && window.sum.as_ref() == sum
                && window.tools.as_ref().map(|tools| &tools.entries) == tools.map(|tools| &tools.entries)
        };
        if let Some(window) = self.windows.iter_mut().find(same) {
            window.move_to(now, &self.entries);
            return window.total.clone();
        }
        let window = Window { length, tools: tools.cloned(), sum: sum.cloned(), now, total: Decimal::ZERO };
        let total =
            self.entries.values().fold(Decimal::ZERO, |total, entry| total.plus(&window.amount(entry, now)));
        if self.windows.len() >= MAX_WINDOWS {
            self.windows.clear();
        }
        self.windows.push(Window { total: total.clone(), ..window });
        total
    }

    /// Adds a call. If its run's clock is behind, its own date would let it out of the window early.
    pub fn charge(&mut self, entry: LedgerEntry) {
        let newest = match self.newest() {
            Some(newest) if self.outvoted == Some(newest) => self.newest_before(newest),
            newest => newest,
        };
        self.add(entry, newest);
    }

    fn add(&mut self, mut entry: LedgerEntry, not_before: Option<Timestamp>) {
        if let Some(time) = not_before.filter(|time| *time > entry.time) {
            (entry.own_time, entry.time) = (Some(entry.time), time);
        }
        for window in &mut self.windows {
            window.total = window.total.plus(&window.amount(&entry, window.now));
        }
        if let Some(journal) = &mut self.journal {
            journal.changes.push(Change::Add(entry.clone()));
        }
        put(&mut self.entries, entry);
        self.dirty = true;
    }

    fn take(&mut self, place: &Place) -> Option<LedgerEntry> {
        let entry = self.entries.remove(place)?;
        for window in &mut self.windows {
            window.total = window.total.minus(&window.amount(&entry, window.now));
        }
        if let Some(journal) = &mut self.journal {
            journal.changes.push(Change::Remove(entry.clone()));
        }
        Some(entry)
    }

    /// Takes out a failed call, which was allowed at `allowed`.
    pub fn refund(&mut self, run: Fingerprint, call: CallId, allowed: Timestamp) {
        // It is dated then, or later if it borrowed a date. Each date takes one look.
        let mut from = Included((allowed, run, call, 0));
        while let Some((&place, entry)) = self.entries.range((from, Unbounded)).next() {
            if (entry.run, entry.call) == (run, call) {
                self.dirty |= self.take(&place).is_some();
                return;
            }
            let sought = (entry.time, run, call, 0);
            from = if place < sought { Included(sought) } else { Excluded(last_place(entry.time)) };
        }
    }
}

/// Keeping in step with the host's store. The running totals follow each change, so none is added up again.
impl Ledger {
    /// An empty ledger for a stored run.
    pub fn stored(key: Fingerprint) -> Self {
        Self { journal: Some(Journal::default()), ..Self::new(key) }
    }

    /// Gives up the ledger, and leaves an empty one.
    pub fn hand_over(&mut self) -> Self {
        std::mem::replace(self, Self { keep: self.keep, ..Self::stored(self.key) })
    }

    /// Its latest record that is known to be stored.
    pub fn head(&self) -> Option<&Head> {
        self.journal.as_ref()?.stored.head.as_ref()
    }

    fn version(&self, head: Head) -> Version {
        Version { head: Some(head), sequence: self.sequence, outvoted: self.outvoted }
    }

    /// Notes that the ledger as it stands was read from the store.
    pub fn mark_stored(&mut self, head: Head) {
        self.journal = Some(Journal { stored: self.version(head), ..Journal::default() });
        (self.dirty, self.aged_at) = (false, None);
    }

    /// Notes that the ledger as it stands is in a checkpoint.
    pub fn mark_written(&mut self, head: Head) {
        let version = self.version(head);
        if let Some(journal) = &mut self.journal {
            journal.written = Some((version, journal.changes.len()));
        }
        self.dirty = false;
    }

    /// Notes that the checkpoint is committed. A parallel call may have made changes since it was written.
    pub fn confirm(&mut self) {
        if let Some(journal) = &mut self.journal
            && let Some((version, count)) = journal.written.take()
        {
            (journal.stored, journal.changes) = (version, journal.changes.split_off(count));
        }
    }

    pub fn has_unconfirmed_changes(&self) -> bool {
        self.dirty || self.journal.as_ref().is_some_and(|journal| journal.written.is_some())
    }

    /// `None` if the whole ledger would be shorter.
    pub fn delta(&self) -> Option<LedgerDelta> {
        let changes = &self.journal.as_ref()?.changes;
        let Self { sequence, keep, outvoted, .. } = *self;
        (changes.len() <= self.entries.len()).then(|| LedgerDelta {
            sequence,
            keep,
            outvoted,
            changes: changes.clone(),
        })
    }

    /// Goes back to the stored form.
    pub fn roll_back(&mut self) {
        let Some(Journal { stored, changes, .. }) = self.journal.take() else { return };
        for change in changes.into_iter().rev() {
            match change {
                Change::Add(entry) => _ = self.remove(&entry),
                Change::Remove(entry) => self.add(entry, None),
            }
        }
        (self.sequence, self.outvoted) = (stored.sequence, stored.outvoted);
        self.journal = Some(Journal { stored, ..Journal::default() });
        (self.dirty, self.aged_at) = (false, None);
    }

    /// Moves on to the next stored form. Gives `None`, and stays at this one, if the delta does not fit it.
    pub fn apply(&mut self, delta: LedgerDelta, head: Head) -> Option<()> {
        // This copy may have dropped old calls by itself, which the delta's writer has not.
        self.roll_back();
        let fits = self.sequence.checked_add(1) == Some(delta.sequence)
            && is_counter_in_range(delta.sequence)
            && delta.changes.into_iter().all(|change| match change {
                Change::Add(entry) => are_sound(&entry.sums).then(|| self.add(entry, None)).is_some(),
                Change::Remove(entry) => self.remove(&entry).is_some(),
            });
        if !fits {
            self.roll_back();
            return None;
        }
        (self.sequence, self.outvoted, self.keep) =
            (delta.sequence, delta.outvoted, self.keep.max(delta.keep));
        self.mark_stored(head);
        Some(())
    }

    /// Finds the entry by its content, since two copies may number twins differently.
    fn remove(&mut self, entry: &LedgerEntry) -> Option<LedgerEntry> {
        let LedgerEntry { time, run, call, .. } = *entry;
        let mut twins = self.entries.range((time, run, call, 0)..=(time, run, call, usize::MAX));
        let (&place, _) = twins.find(|(_, twin)| *twin == entry)?;
        self.take(&place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A reading from a clock that is far ahead.
    const FAR: u64 = 1_000_000;

    fn at(seconds: u64) -> Timestamp {
        Timestamp::from_unix_millis(seconds * 1000)
    }

    fn charge(ledger: &mut Ledger, run: u8, seconds: u64) {
        let tool = ToolName::new("look").unwrap();
        ledger.charge(LedgerEntry::new(at(seconds), Fingerprint([run; 16]), CallId(1), tool, Sums::new()));
    }

    fn with_a_call_far_ahead() -> Ledger {
        let mut ledger = Ledger::new(Fingerprint([0; 16]));
        ledger.keep_for(Duration::from_secs(60));
        charge(&mut ledger, 0, FAR);
        ledger
    }

    fn dates(ledger: &Ledger) -> Vec<(Timestamp, Option<Timestamp>)> {
        ledger.entries.values().map(|entry| (entry.time, entry.own_time)).collect()
    }

    #[test]
    fn a_borrowed_date_is_given_back_at_a_second_reading_and_not_lent_again() {
        let mut ledger = with_a_call_far_ahead();
        charge(&mut ledger, 1, 10);
        ledger.advance_to(at(10));
        assert_eq!(dates(&ledger), [(at(FAR), None), (at(FAR), Some(at(10)))]);
        ledger.advance_to(at(20));
        charge(&mut ledger, 2, 20);
        assert_eq!(dates(&ledger), [(at(10), None), (at(20), None), (at(FAR), None)]);
    }

    #[test]
    fn outvoting_a_date_changes_the_ledger_once_and_ends_when_that_date_has_passed() {
        let mut ledger = with_a_call_far_ahead();
        ledger.advance_to(at(10));
        let changes = [20, 30].map(|seconds| {
            ledger.dirty = false;
            ledger.advance_to(at(seconds));
            ledger.dirty
        });
        assert_eq!((changes, ledger.outvoted), ([true, false], Some(at(FAR))));
        ledger.advance_to(at(FAR + 1));
        assert_eq!(ledger.outvoted, None);
    }

    #[test]
    fn a_call_that_borrowed_a_date_can_be_refunded() {
        let mut ledger = with_a_call_far_ahead();
        charge(&mut ledger, 1, 10);
        ledger.refund(Fingerprint([1; 16]), CallId(1), at(10));
        assert_eq!(dates(&ledger), [(at(FAR), None)]);
    }

    #[test]
    fn the_ledger_that_is_left_after_handing_over_keeps_the_window() {
        let mut ledger = with_a_call_far_ahead();
        ledger.hand_over();
        assert_eq!(ledger.longest_window(), Duration::from_secs(60));
    }
}
