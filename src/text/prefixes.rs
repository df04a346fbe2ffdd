//! Finds a fixed set of short prefixes in long text.
//!
//! One vectorised search for dozens of lower-case prefixes stops at every few words of English. But most of
//! them hold a `-` or `_`, which prose and base64 seldom do. So those are found from that byte, and only the
//! few others are left to the vectorised search.

use std::cmp::Reverse;
use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};

/// How much of a prefix, up to and including its first `-` or `_`, is compared before the whole.
const TAIL: usize = 3;

const HASH_BITS: u32 = 11;

pub(super) struct Prefixes<T> {
    /// Those that begin earliest come first, and among them the longest.
    joined: Vec<Joined<T>>,
    /// For each value of [`hash`], whether some tail has it.
    tails: [bool; 1 << HASH_BITS],
    searcher: AhoCorasick,
    others: Vec<T>,
}

struct Joined<T> {
    prefix: &'static [u8],
    /// Where its first `-` or `_` is.
    joint: usize,
    tail: u32,
    value: T,
}

fn tail_at(text: &[u8], joint: usize) -> Option<u32> {
    let [a, b, c]: [u8; TAIL] = *text.get(..=joint)?.last_chunk()?;
    Some(u32::from_le_bytes([a, b, c, 0]))
}

fn hash(tail: u32) -> usize {
    (tail.wrapping_mul(0x9E37_79B1) >> (u32::BITS - HASH_BITS)) as usize
}

impl<T> Prefixes<T> {
    pub fn new(rows: impl Iterator<Item = (&'static str, T)>) -> Option<Self> {
        let (mut joined, mut patterns, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for (prefix, value) in rows.map(|(prefix, value)| (prefix.as_bytes(), value)) {
            match memchr::memchr2(b'-', b'_', prefix).and_then(|joint| Some((joint, tail_at(prefix, joint)?)))
            {
                Some((joint, tail)) => joined.push(Joined { prefix, joint, tail, value }),
                None => {
                    patterns.push(prefix);
                    others.push(value);
                }
            }
        }
        joined.sort_by_key(|row| Reverse((row.joint, row.prefix.len())));
        let mut tails = [false; 1 << HASH_BITS];
        for row in &joined {
            *tails.get_mut(hash(row.tail))? = true;
        }
        let searcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns).ok()?;
        Some(Self { joined, tails, searcher, others })
    }

    /// Shows `visit` each prefix in `text`: first those with a `-` or `_`, in order, and then the others.
    /// Where it gives a place, prefixes of the same group that begin before that place are skipped.
    pub fn search(&self, text: &[u8], mut visit: impl FnMut(Range<usize>, &T) -> Option<usize>) {
        let mut from = 0;
        for joint in memchr::memchr2_iter(b'-', b'_', text) {
            let Some(tail) = tail_at(text, joint).filter(|tail| self.tails.get(hash(*tail)) == Some(&true))
            else {
                continue;
            };
            for row in self.joined.iter().filter(|row| row.tail == tail) {
                let Some(start) = joint.checked_sub(row.joint).filter(|start| *start >= from) else {
                    continue;
                };
                let place = start..start.saturating_add(row.prefix.len());
                if text.get(place.clone()) == Some(row.prefix) {
                    from =
                        visit(place, &row.value).map_or(from, |resume| resume.max(start.saturating_add(1)));
                }
            }
        }

        let mut from = 0;
        while let Some(hit) = text.get(from..).and_then(|rest| self.searcher.find(rest)) {
            let place = from.saturating_add(hit.start())..from.saturating_add(hit.end());
            from = place.start.saturating_add(1);
            let resume = self.others.get(hit.pattern().as_usize()).and_then(|value| visit(place, value));
            from = from.max(resume.unwrap_or(0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROWS: [&str; 6] = ["sk-", "sk-ant-", "xoxb-", "xoxe.xoxb-", "-BEGIN", "eyJ"];

    fn found(text: &str, skip: usize) -> Vec<(usize, &'static str)> {
        let mut found = Vec::new();
        Prefixes::new(ROWS.into_iter().zip(ROWS)).unwrap().search(text.as_bytes(), |place, prefix| {
            assert_eq!(&text[place.clone()], *prefix);
            found.push((place.start, *prefix));
            (skip > 0).then_some(place.start + skip)
        });
        found
    }

    #[test]
    fn every_prefix_is_found_wherever_it_stands() {
        for prefix in ROWS {
            for before in 0..70 {
                for filler in ["-", "k", " "] {
                    let text = format!("{}{prefix}{}", filler.repeat(before), filler.repeat(69 - before));
                    assert!(found(&text, 0).contains(&(before, prefix)), "{text}");
                }
            }
        }
    }

    #[test]
    fn the_earliest_and_longest_comes_first_and_can_skip_the_rest() {
        let text = "xoxe.xoxb-sk-ant-eyJeyJ";
        let all = [(0, "xoxe.xoxb-"), (5, "xoxb-"), (10, "sk-ant-"), (10, "sk-"), (17, "eyJ"), (20, "eyJ")];
        assert_eq!(found(text, 0), all);
        assert_eq!(found(text, 10), [(0, "xoxe.xoxb-"), (10, "sk-ant-"), (17, "eyJ")]);
    }
}
