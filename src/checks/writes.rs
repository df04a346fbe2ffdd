//! What the model has written in this run, so that no result vouches for a value that the model planted.
//!
//! The latest writes are kept as text. Older ones are folded into traces: hashes of their words, from which a
//! value can be told to be new, or else may be an echo. When there are too many traces, all those of the most
//! common shape move to a Bloom filter, which takes more new words for old ones as it fills. So memory is bounded,
//! no write is forgotten, and a flood of prose or hashes does not blur the run's addresses and ids.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::bloom::Bloom;
use crate::text::{Trace, traces_of_text, traces_of_value};

const MAX_TRACES: usize = 1 << 16;
/// The slots of the cache that spares a repeated word its search.
const CACHE_SLOTS: usize = 1 << 13;

/// The traces of the writes that are no longer kept as text.
///
/// A place counts the bytes written since the run began. Past 4 GiB a trace has the last place that fits, which
/// is too early and so errs toward an echo.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OldWrites {
    /// How much text has been folded.
    pub bytes: u64,
    shapes: BTreeMap<u32, Shape>,
    #[serde(default, skip_serializing_if = "Bloom::is_empty")]
    filter: Bloom,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Shape {
    /// Each trace's hash, and the place of the first text that left it.
    #[serde(serialize_with = "pack", deserialize_with = "unpack")]
    Traces(BTreeMap<u32, u32>),
    /// The traces are in the filter. This is the place of the first.
    FilteredSince(u32),
}

impl Shape {
    fn len(&self) -> usize {
        match self {
            Self::Traces(traces) => traces.len(),
            Self::FilteredSince(_) => 0,
        }
    }
}

impl OldWrites {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Takes in the texts that were written next.
    pub fn fold<'a>(&mut self, texts: impl Iterator<Item = &'a str>) {
        let mut count: usize = self.shapes.values().map(Shape::len).sum();
        let mut cache = vec![Trace::default(); CACHE_SLOTS];
        for text in texts {
            let place = u32::try_from(self.bytes).unwrap_or(u32::MAX);
            self.bytes = self.bytes.saturating_add(text.len() as u64);
            let keep = |trace: Trace| {
                let slot = cache.get_mut(trace.hash as usize % CACHE_SLOTS);
                let is_cached = slot.is_some_and(|slot| std::mem::replace(slot, trace) == trace);
                if !is_cached && self.insert(trace, place) {
                    count = count.saturating_add(1);
                    if count > MAX_TRACES {
                        count = count.saturating_sub(self.filter_commonest_shape());
                    }
                }
            };
            traces_of_text(text, keep);
        }
    }

    /// Whether the trace is new.
    fn insert(&mut self, trace: Trace, place: u32) -> bool {
        match self.shapes.entry(trace.shape).or_insert_with(|| Shape::Traces(BTreeMap::new())) {
            Shape::Traces(traces) => {
                let known = traces.len();
                traces.entry(trace.hash).or_insert(place);
                traces.len() > known
            }
            Shape::FilteredSince(_) => {
                self.filter.insert(key(trace));
                false
            }
        }
    }

    /// Gives the number of traces that moved.
    fn filter_commonest_shape(&mut self) -> usize {
        let Some((id, shape)) = self.shapes.iter_mut().max_by_key(|(_, shape)| shape.len()) else { return 0 };
        let moved = shape.len();
        if let Shape::Traces(traces) = shape {
            traces.keys().for_each(|hash| self.filter.insert(key(Trace { shape: *id, hash: *hash })));
            *shape = Shape::FilteredSince(traces.values().copied().min().unwrap_or(0));
        }
        moved
    }

    /// Whether a text that was written before the place `end` may have held `value`, which is in lower case.
    pub fn may_hold(&self, value: &str, end: u64) -> bool {
        let first_left = |trace: Trace| match self.shapes.get(&trace.shape)? {
            Shape::Traces(traces) => traces.get(&trace.hash).copied(),
            Shape::FilteredSince(place) => self.filter.may_hold(key(trace)).then_some(*place),
        };
        let is_old = |trace| first_left(trace).is_some_and(|place| u64::from(place) < end);
        self.bytes.min(end) > 0 && !value.is_empty() && traces_of_value(value).all(is_old)
    }
}

fn key(trace: Trace) -> u64 {
    u64::from(trace.shape) << 32 | u64::from(trace.hash)
}

/// Writes the traces in the order of their places, so that a later snapshot only adds to the end.
fn pack<S: Serializer>(traces: &BTreeMap<u32, u32>, serializer: S) -> Result<S::Ok, S::Error> {
    let mut rows: Vec<_> = traces.iter().map(|(hash, place)| [*place, *hash].map(u32::to_be_bytes)).collect();
    rows.sort_unstable();
    serializer.serialize_str(&STANDARD_NO_PAD.encode(rows.as_flattened().as_flattened()))
}

fn unpack<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<u32, u32>, D::Error> {
    let bytes = STANDARD_NO_PAD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
    let read = |row: &[u8]| {
        let (place, hash) = row.split_first_chunk()?;
        Some((u32::from_be_bytes(hash.try_into().ok()?), u32::from_be_bytes(*place)))
    };
    bytes.chunks(8).map(read).collect::<Option<_>>().ok_or_else(|| de::Error::custom("a trace is cut short"))
}

#[cfg(test)]
mod tests {
    use super::{MAX_TRACES, OldWrites, Shape, Trace, key};

    #[test]
    fn a_value_may_be_held_only_by_a_text_that_began_before_the_end() {
        let mut writes = OldWrites::default();
        writes.fold(["ann\n", "bob\n"].into_iter());
        assert_eq!([4, 5].map(|end| writes.may_hold("bob", end)), [false, true]);
        assert!(!OldWrites::default().may_hold("!", 9) && !writes.may_hold("!", 0));
    }

    #[test]
    fn the_commonest_shape_moves_to_the_filter_once_the_traces_pass_their_bound() {
        let counts = |writes: &OldWrites| writes.shapes.values().map(Shape::len).sum::<usize>();
        let mut writes = OldWrites::default();
        for hash in 1..MAX_TRACES as u32 {
            assert!(
                writes.insert(Trace { shape: 0, hash }, 0) && !writes.insert(Trace { shape: 0, hash }, 0)
            );
        }
        writes.fold(["a"].into_iter());
        assert_eq!(counts(&writes), MAX_TRACES);
        writes.fold(["b", "c", "d"].into_iter());
        assert_eq!(counts(&writes), 4);
    }

    #[test]
    fn a_traces_key_is_the_one_that_snapshots_hold() {
        assert_eq!(key(Trace { shape: 3, hash: 5 }), 0x3_0000_0005);
    }
}
