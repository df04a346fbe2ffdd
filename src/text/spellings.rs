//! The spellings of registered secrets (plain, base64 and hex), and the search for them.

use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::Engine as _;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use zeroize::Zeroizing;

use super::escapes::{Syntax, head, split_run};
use super::key_formats::is_any_base64;
use super::secrets::{Found, MAX_LAYERS};
use super::sieve::{Sieve, fold};
use crate::digest::push_hex;

/// The shortest secret, and so the shortest spelling. Its base64 has 42 bits or more: gigabytes of random
/// data are unlikely to hold it by chance.
pub(super) const MIN_BYTES: usize = 6;

/// Base64 of this length is still unmistakable once lower-cased, as it would be in a host name.
const CASELESS_BASE64: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Plain,
    Hex,
    /// The characters that depend on the secret alone. The one before or after may hold some of its bits too.
    Base64 {
        shares_first: bool,
        shares_last: bool,
    },
}

#[derive(PartialEq)]
struct Spelling {
    bytes: Zeroizing<Vec<u8>>,
    encoding: Encoding,
}

pub(super) struct Spellings {
    all: Vec<Spelling>,
    shortest: usize,
    longest: usize,
    sieve: Sieve,
    /// Its tables cannot be wiped, and take time to build. So it is built only once a text gets through the
    /// sieve.
    automaton: OnceLock<Option<AhoCorasick>>,
}

impl Spellings {
    pub(super) fn of<'a>(secrets: impl Iterator<Item = &'a str>) -> Self {
        let all: Vec<_> = secrets.flat_map(|secret| spell(secret.as_bytes())).collect();
        let texts: Vec<_> = all.iter().map(|spelling| spelling.bytes.as_slice()).collect();
        let lengths = || texts.iter().map(|text| text.len());
        let (shortest, longest) =
            (lengths().min().unwrap_or(MIN_BYTES), lengths().max().unwrap_or(MIN_BYTES));
        Self { sieve: Sieve::new(&texts, shortest), all, shortest, longest, automaton: OnceLock::new() }
    }

    pub(super) fn shortest(&self) -> usize {
        self.shortest
    }

    /// The most bytes that one secret takes: its longest spelling, and the character and padding that end base64.
    pub(super) fn reach(&self) -> usize {
        self.longest.saturating_add("A==".len())
    }

    pub(super) fn scan(&self, text: &[u8], found: &mut Found) {
        self.scan_for(|_| true, text, found);
    }

    /// For text whose lines were joined, where plain words could meet by chance.
    pub(super) fn scan_encoded(&self, text: &[u8], found: &mut Found) {
        self.scan_for(|encoding| encoding != Encoding::Plain, text, found);
    }

    /// Searches from each place that the sieve suspects, as far as the longest spelling could reach.
    fn scan_for(&self, wanted: fn(Encoding) -> bool, text: &[u8], found: &mut Found) {
        let mut pending: Option<Range<usize>> = None;
        self.sieve.suspects(text, |starts| {
            let end = starts.end.saturating_add(self.longest).min(text.len());
            match &mut pending {
                Some(window) if starts.start <= window.end => window.end = end,
                _ => {
                    if let Some(window) = pending.replace(starts.start..end) {
                        self.search(wanted, text, window, found);
                    }
                }
            }
        });
        if let Some(window) = pending {
            self.search(wanted, text, window, found);
        }
    }

    fn search(&self, wanted: fn(Encoding) -> bool, text: &[u8], window: Range<usize>, found: &mut Found) {
        let haystack = folded(text.get(window.clone()).unwrap_or(text));
        let automaton = self.automaton.get_or_init(|| self.build_automaton());
        let Some(Ok(hits)) = automaton.as_ref().map(|it| it.try_find_overlapping_iter(haystack.as_slice()))
        else {
            // The limits on secrets keep the automaton within its own. Were it to fail, nothing may pass
            // unread.
            return found.add_registered(window);
        };
        for hit in hits {
            let spelling =
                self.all.get(hit.pattern().as_usize()).filter(|spelling| wanted(spelling.encoding));
            let place = window.start.saturating_add(hit.start())..window.start.saturating_add(hit.end());
            if let Some(range) = spelling.and_then(|spelling| spelling.extent(text, place)) {
                found.add_registered(range);
            }
        }
    }

    fn build_automaton(&self) -> Option<AhoCorasick> {
        let patterns: Vec<_> = self.all.iter().map(|spelling| folded(&spelling.bytes)).collect();
        // A full transition table would take hundreds of bytes for each byte of a long secret.
        AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(&patterns).ok()
    }
}

impl Spelling {
    /// All of `text` that gives the secret away, given a match of this spelling that ignored case.
    fn extent(&self, text: &[u8], hit: Range<usize>) -> Option<Range<usize>> {
        let Encoding::Base64 { shares_first, shares_last } = self.encoding else { return Some(hit) };
        if hit.len() < CASELESS_BASE64 && text.get(hit.clone())? != self.bytes.as_slice() {
            return None;
        }
        let before = text.get(..hit.start)?.last().is_some_and(|byte| shares_first && is_any_base64(*byte));
        let after = match text.get(hit.end..)? {
            [byte, rest @ ..] if shares_last && is_any_base64(*byte) => {
                split_run(head(rest, 2), |byte| byte == b'=').0.len().saturating_add(1)
            }
            _ => 0,
        };
        Some(hit.start.saturating_sub(before.into())..hit.end.saturating_add(after))
    }
}

fn spell(secret: &[u8]) -> Vec<Spelling> {
    let plain = |bytes| Spelling { bytes: Zeroizing::new(bytes), encoding: Encoding::Plain };
    let mut all = vec![plain(secret.to_vec())];
    // A secret may itself hold what looks like an escape, and undoing a text's escapes undoes that one too.
    for _ in 0..MAX_LAYERS {
        let decoded = all.last().and_then(|last| Syntax::Transport.decode(&last.bytes)).map(plain);
        all.extend(decoded.filter(|spelling| spelling.bytes.len() >= MIN_BYTES));
    }
    all.extend(["", " ", ":"].map(|separator| in_hex(secret, separator)));
    for offset in 0..3 {
        all.extend([STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|alphabet| in_base64(secret, offset, &alphabet)));
    }
    all.dedup();
    all
}

fn in_hex(secret: &[u8], separator: &str) -> Spelling {
    let mut text = String::with_capacity(secret.len().saturating_mul(3));
    for byte in secret {
        text.push_str(if text.is_empty() { "" } else { separator });
        push_hex(&mut text, &[*byte]);
    }
    Spelling { bytes: Zeroizing::new(text.into_bytes()), encoding: Encoding::Hex }
}

/// The secret as it appears when it begins `offset` bytes into one of base64's groups of three.
fn in_base64(secret: &[u8], offset: usize, alphabet: &GeneralPurpose) -> Spelling {
    let shifted = Zeroizing::new([head(&[0; 2], offset), secret].concat());
    let text = Zeroizing::new(alphabet.encode(&shifted));
    let (first_bit, end_bit) = (offset.saturating_mul(8), shifted.len().saturating_mul(8));
    let own = text.as_bytes().get(first_bit.div_ceil(6)..end_bit / 6).unwrap_or(text.as_bytes());
    let encoding = Encoding::Base64 { shares_first: first_bit % 6 != 0, shares_last: end_bit % 6 != 0 };
    Spelling { bytes: Zeroizing::new(own.to_vec()), encoding }
}

fn folded(text: &[u8]) -> Zeroizing<Vec<u8>> {
    Zeroizing::new(text.iter().copied().map(fold).collect())
}
