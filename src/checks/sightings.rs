//! The latest results, kept only to tell an approver where a value was first seen. They decide nothing.
//!
//! A snapshot gets none of their text, only hashes of some of their words.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize, Serializer};

use crate::ids::ToolName;
use crate::text::{Secrets, word_hash};

const MAX_TEXT_BYTES: usize = 256 << 10;
/// What a result is charged on top of its text.
const OVERHEAD: usize = 256;
const MAX_HASHES: usize = 2048;
const MAX_HASHES_PER_RESULT: usize = 256;

/// Oldest first.
#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "VecDeque<(ToolName, Seen)>")]
pub(super) struct Sightings {
    results: VecDeque<(ToolName, Seen)>,
    bytes: usize,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(untagged)]
enum Seen {
    Text(String),
    Hashes(BTreeSet<u32>),
}

/// A new result, as a delta holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sighting {
    tool: ToolName,
    hashes: BTreeSet<u32>,
    /// How many earlier results stayed. That depends on the length of their texts, which is not stored.
    earlier: usize,
}

/// The words of `text`, in which an address, a URL or a path is one word.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"@./-_+".contains(c));
    words.map(|word| word.trim_matches(['.', '_'])).filter(|word| !word.is_empty())
}

impl Seen {
    fn bytes(&self) -> usize {
        let own = match self {
            Self::Text(text) => text.len(),
            Self::Hashes(hashes) => hashes.len(),
        };
        own.saturating_add(OVERHEAD)
    }

    fn holds(&self, value: &str) -> bool {
        match self {
            Self::Text(text) => !value.is_empty() && text.contains(value),
            Self::Hashes(hashes) => {
                words(value).next().is_some() && words(value).all(|word| hashes.contains(&word_hash(word)))
            }
        }
    }

    fn hashes(&self) -> BTreeSet<u32> {
        let text = match self {
            Self::Text(text) => text,
            Self::Hashes(hashes) => return hashes.clone(),
        };
        // Addresses, links and ids are what calls are held for, so they come first.
        let is_plain = |word: &&str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
        let mut hashes = BTreeSet::new();
        for word in words(text).filter(|word| !is_plain(word)).chain(words(text).filter(is_plain)) {
            if hashes.insert(word_hash(word)) && hashes.len() == MAX_HASHES_PER_RESULT {
                break;
            }
        }
        hashes
    }
}

impl From<VecDeque<(ToolName, Seen)>> for Sightings {
    fn from(results: VecDeque<(ToolName, Seen)>) -> Self {
        Self { bytes: results.iter().map(|(_, seen)| seen.bytes()).sum(), results }
    }
}

impl Serialize for Sightings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut count = 0_usize;
        let newest_first = self.results.iter().rev().map(|(tool, seen)| (tool, seen.hashes()));
        let kept: Vec<_> = newest_first
            .take_while(|(_, hashes)| {
                // A tool's name takes about as much room as two hashes.
                count = count.saturating_add(hashes.len()).saturating_add(2);
                count <= MAX_HASHES
            })
            .collect();
        serializer.collect_seq(kept.iter().rev())
    }
}

impl Sightings {
    pub fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    /// Keeps as much of a result as there is room for, and drops the oldest ones to make that room.
    /// Says whether it kept any.
    pub fn record<'a>(&mut self, tool: &ToolName, texts: impl Iterator<Item = &'a str>) -> bool {
        let mut kept = String::new();
        for text in texts {
            if kept.len().saturating_add(text.len()) >= MAX_TEXT_BYTES - OVERHEAD {
                break;
            }
            kept.extend([text, "\0"]);
        }
        if kept.is_empty() {
            return false;
        }
        let seen = Seen::Text(kept);
        self.bytes = self.bytes.saturating_add(seen.bytes());
        while self.bytes > MAX_TEXT_BYTES
            && let Some((_, oldest)) = self.results.pop_front()
        {
            self.bytes = self.bytes.saturating_sub(oldest.bytes());
        }
        self.results.push_back((tool.clone(), seen));
        true
    }

    pub fn latest(&self) -> Option<Sighting> {
        let (tool, seen) = self.results.back()?;
        Some(Sighting {
            tool: tool.clone(),
            hashes: seen.hashes(),
            earlier: self.results.len().saturating_sub(1),
        })
    }

    pub fn apply(&mut self, Sighting { tool, hashes, earlier }: Sighting) {
        while self.results.len() > earlier
            && let Some((_, oldest)) = self.results.pop_front()
        {
            self.bytes = self.bytes.saturating_sub(oldest.bytes());
        }
        let seen = Seen::Hashes(hashes);
        self.bytes = self.bytes.saturating_add(seen.bytes());
        self.results.push_back((tool, seen));
    }

    /// The tool whose result first held `value`.
    pub fn first_with(&self, value: &str) -> Option<&ToolName> {
        self.results.iter().find(|(_, seen)| seen.holds(value)).map(|(tool, _)| tool)
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.results.iter().filter_map(|(_, seen)| match seen {
            Seen::Text(text) => Some(text.as_str()),
            Seen::Hashes(_) => None,
        })
    }

    pub fn redact(&mut self, secrets: &Secrets) {
        for (_, seen) in &mut self.results {
            if let Seen::Text(text) = seen {
                *text = secrets.redact(text).into_owned();
            }
        }
        *self = Self::from(std::mem::take(&mut self.results));
    }
}

#[cfg(test)]
mod tests {
    use super::{MAX_TEXT_BYTES, OVERHEAD, Secrets, Seen, Sightings, ToolName, word_hash};

    fn record(seen: &mut Sightings, text: &str) -> bool {
        seen.record(&ToolName::new("look").unwrap(), [text].into_iter())
    }

    #[test]
    fn results_fill_256_kib_and_then_the_oldest_go() {
        let (mut seen, half) = (Sightings::default(), "a".repeat(MAX_TEXT_BYTES / 2 - OVERHEAD - 1));
        let kept = [&half, &half, "b"].map(|text| record(&mut seen, text).then(|| seen.texts().count()));
        assert_eq!(kept, [Some(1), Some(2), Some(2)]);
        let longest = "a".repeat(MAX_TEXT_BYTES - OVERHEAD - 1);
        assert!(record(&mut seen, &longest) && !record(&mut seen, &format!("{longest}a")));
    }

    #[test]
    fn a_delta_drops_the_results_that_its_writer_dropped() {
        let (mut writer, mut reader) = (Sightings::default(), Sightings::default());
        for text in ["ann", &"b".repeat(MAX_TEXT_BYTES - OVERHEAD - 1)] {
            record(&mut writer, text);
            reader.apply(writer.latest().unwrap());
        }
        assert_eq!(reader.first_with("ann"), None);
    }

    #[test]
    fn an_address_is_hashed_before_any_plain_word() {
        let letter = |number: u8| char::from(b'a' + number);
        let words: String =
            (0..20).flat_map(|a| (0..20).flat_map(move |b| [letter(a), letter(b), ' '])).collect();
        assert!(Seen::Text(words + "bob@a.example").hashes().contains(&word_hash("bob@a.example")));
    }

    #[test]
    fn a_secret_is_taken_out_of_the_texts() {
        let (mut seen, mut secrets) = (Sightings::default(), Secrets::default());
        record(&mut seen, "is correct-horse");
        secrets.register("correct-horse").unwrap();
        seen.redact(&secrets);
        assert_eq!(seen.texts().collect::<Vec<_>>(), ["is [redacted]\0"]);
    }
}
