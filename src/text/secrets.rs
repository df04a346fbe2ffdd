//! Finds and redacts secrets: those that the host registers, and keys in well-known formats.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use zeroize::{Zeroize, Zeroizing};

use super::escapes::Syntax;
use super::key_formats;
use super::spellings::{self, Spellings};
use crate::digest::Digest;
use crate::error::Error;
use crate::json::Json;

pub(crate) const MARKER: &str = "[redacted]";
const REGISTERED: &str = "a registered secret";

/// Room for the largest private keys in PEM.
const MAX_BYTES: usize = 16 * 1024;
const MAX_SECRETS: usize = 256;

/// Searching for every spelling takes about 800 bytes of memory for each byte of a secret.
const MAX_TOTAL_BYTES: usize = 128 * 1024;

/// How many layers of escapes are undone: enough for doubled percent-encoding inside JSON text.
pub(super) const MAX_LAYERS: usize = 3;

/// How often a text is redacted before it is dropped whole. A marker can complete another secret.
const MAX_ROUNDS: usize = 4;

/// The secrets of one run.
///
/// A registered secret is found as it is (in any ASCII case), in base64 and in hex. It and the well-known
/// keys are also found under percent-encoding, JSON's escapes and HTML's entities. Other disguises, such as
/// compression or splitting, are not seen.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    registered: Option<Arc<Registered>>,
}

struct Registered {
    values: Vec<Arc<Zeroizing<String>>>,
    /// Made on first use, so that registering many secrets does the work once.
    spellings: OnceLock<Spellings>,
}

impl Secrets {
    /// Adds a secret of 6 bytes to 16 KiB. Whitespace around it, such as a file's last newline, is not looked
    /// for.
    pub(crate) fn register(&mut self, secret: &str) -> Result<(), Error> {
        if secret.len() > MAX_BYTES {
            return Err(Error::input(format!("a secret may have at most {MAX_BYTES} bytes")));
        }
        let core = secret.trim().as_bytes();
        if core.len() < spellings::MIN_BYTES {
            return Err(Error::input(format!(
                "a secret needs at least {} bytes, not counting whitespace around it: a shorter one would match \
                 ordinary text",
                spellings::MIN_BYTES
            )));
        }
        if MARKER.as_bytes().windows(core.len()).any(|part| part.eq_ignore_ascii_case(core)) {
            return Err(Error::input("a secret cannot be part of the marker that replaces secrets"));
        }
        if self.values().iter().any(|known| known.as_str() == secret) {
            return Ok(());
        }
        if self.values().len() >= MAX_SECRETS {
            return Err(Error::input(format!("at most {MAX_SECRETS} secrets can be registered")));
        }
        if self.values().iter().map(|known| known.len()).chain([secret.len()]).sum::<usize>()
            > MAX_TOTAL_BYTES
        {
            return Err(Error::input(format!(
                "the secrets may have at most {MAX_TOTAL_BYTES} bytes together"
            )));
        }
        let added = Arc::new(Zeroizing::new(secret.to_owned()));
        let values = self.values().iter().cloned().chain([added]).collect();
        self.registered = Some(Arc::new(Registered { values, spellings: OnceLock::new() }));
        Ok(())
    }

    /// The SHA-256 of each registered secret, sorted. A password can be guessed from it: store it under a key
    /// only.
    pub(crate) fn digests(&self) -> Vec<Digest> {
        let mut digests: Vec<_> = self.values().iter().map(|value| Digest::of(value.as_bytes())).collect();
        digests.sort_unstable();
        digests
    }

    /// The kind of a secret that `text` holds, such as "an AWS access key".
    #[inline]
    pub(crate) fn find(&self, text: &str) -> Option<&'static str> {
        self.scanner().find(text)
    }

    /// The kind of a secret in any name, string or number of `json`.
    #[inline]
    pub(crate) fn find_in(&self, json: &Json) -> Option<&'static str> {
        let scanner = self.scanner();
        json.texts_from(scanner.shortest).find_map(|text| scanner.locate(text).kind)
    }

    /// `text` with `[redacted]` in place of each secret. Afterwards [`Self::find`] finds nothing.
    #[inline]
    pub(crate) fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.scanner().redact(text)
    }

    /// `json` with each name, string and number redacted.
    pub(crate) fn redact_json(&self, json: &Json) -> Json {
        self.redact_json_if_needed(json).unwrap_or_else(|| json.clone())
    }

    /// The same, or `None` if it holds no secret.
    pub(crate) fn redact_json_if_needed(&self, json: &Json) -> Option<Json> {
        let scanner = self.scanner();
        json.map_texts(|text| scanner.redact(text))
    }

    fn values(&self) -> &[Arc<Zeroizing<String>>] {
        self.registered.as_ref().map_or(&[], |registered| &registered.values)
    }

    #[inline]
    fn scanner(&self) -> Scanner<'_> {
        let spellings = self.registered.as_ref().map(|registered| {
            registered
                .spellings
                .get_or_init(|| Spellings::of(registered.values.iter().map(|value| value.trim())))
        });
        let shortest = spellings.map_or(usize::MAX, Spellings::shortest).min(key_formats::SHORTEST);
        Scanner { spellings, shortest }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").field("registered", &self.values().len()).finish()
    }
}

/// Where secrets lie in one text, and the kind of the first that was seen.
#[derive(Default)]
pub(super) struct Found {
    kind: Option<&'static str>,
    ranges: Vec<Range<usize>>,
}

impl Found {
    pub(super) fn add(&mut self, kind: &'static str, range: Range<usize>) {
        self.kind.get_or_insert(kind);
        // Merging at once keeps the list short when a secret overlaps itself at every byte.
        if !self.ranges.last_mut().is_some_and(|last| absorb(last, &range)) {
            self.ranges.push(range);
        }
    }

    pub(super) fn add_registered(&mut self, range: Range<usize>) {
        self.add(REGISTERED, range);
    }

    fn into_disjoint(mut self) -> Vec<Range<usize>> {
        self.ranges.sort_by_key(|range| range.start);
        self.ranges.dedup_by(|next, last| absorb(last, next));
        self.ranges
    }

    /// Adds what `scan` finds once one layer of `syntax` is undone.
    fn add_beneath(&mut self, syntax: Syntax, text: &[u8], scan: impl FnOnce(&[u8], &mut Found)) {
        let Some(mut decoded) = syntax.decode(text) else { return };
        let mut beneath = Found::default();
        scan(&decoded, &mut beneath);
        let Some(kind) = beneath.kind else { return };
        decoded.zeroize();
        let mut ranges = beneath.into_disjoint();
        syntax.trace(text, &mut ranges);
        ranges.into_iter().for_each(|range| self.add(kind, range));
    }
}

/// Widens `range` over `other` if the two overlap.
fn absorb(range: &mut Range<usize>, other: &Range<usize>) -> bool {
    let overlap = other.start < range.end && range.start < other.end;
    if overlap {
        *range = range.start.min(other.start)..range.end.max(other.end);
    }
    overlap
}

#[derive(Clone, Copy)]
struct Scanner<'a> {
    spellings: Option<&'a Spellings>,
    /// No shorter text holds a secret. Most names and values of a call are shorter, and cost one comparison.
    shortest: usize,
}

impl Scanner<'_> {
    #[inline]
    fn find(self, text: &str) -> Option<&'static str> {
        if text.len() < self.shortest { None } else { self.locate(text).kind }
    }

    #[inline]
    fn redact(self, text: &str) -> Cow<'_, str> {
        if text.len() < self.shortest { Cow::Borrowed(text) } else { self.redact_until_clean(text) }
    }

    fn redact_until_clean(self, text: &str) -> Cow<'_, str> {
        let mut text = Cow::Borrowed(text);
        for _ in 0..MAX_ROUNDS {
            let found = self.locate(&text);
            if found.kind.is_none() {
                return text;
            }
            text = Cow::Owned(mask(&text, &found.into_disjoint()));
        }
        Cow::Owned(MARKER.to_owned())
    }

    fn locate(self, text: &str) -> Found {
        let mut found = Found::default();
        self.scan(text.as_bytes(), MAX_LAYERS, &mut found);
        found
    }

    fn scan(self, text: &[u8], layers: usize, found: &mut Found) {
        if let Some(spellings) = self.spellings {
            spellings.scan(text, found);
            if is_encoded_near_a_break(spellings, text) {
                found.add_beneath(Syntax::Wrapping, text, |joined, found| {
                    spellings.scan_encoded(joined, found)
                });
            }
        }
        key_formats::scan(text, found);
        if let Some(layers) = layers.checked_sub(1) {
            found.add_beneath(Syntax::Transport, text, |decoded, found| self.scan(decoded, layers, found));
        }
    }
}

/// Whether joining the lines of `text` could show more of a secret. Only what lies near a break can.
fn is_encoded_near_a_break(spellings: &Spellings, text: &[u8]) -> bool {
    let Some(mut joined) = Syntax::Wrapping.decode_near(text, spellings.reach()) else { return false };
    let mut found = Found::default();
    spellings.scan_encoded(&joined, &mut found);
    found.kind.inspect(|_| joined.zeroize()).is_some()
}

/// `text` with the marker in place of each range, and of any character that a range cuts.
fn mask(text: &str, ranges: &[Range<usize>]) -> String {
    let is_boundary = |at: &usize| text.is_char_boundary(*at);
    let mut out = String::with_capacity(text.len());
    let mut copied = 0;
    for range in ranges {
        let start = (0..=range.start).rev().find(is_boundary).unwrap_or_default();
        out.push_str(text.get(copied..start).unwrap_or_default());
        out.push_str(MARKER);
        copied = (range.end..text.len()).find(is_boundary).unwrap_or(text.len());
    }
    out.push_str(text.get(copied..).unwrap_or_default());
    out
}
