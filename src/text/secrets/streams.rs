//! Secrets in bytes that arrive in pieces, such as the bodies that pass through a proxy.
//!
//! A secret may be split anywhere, so the end of what has arrived is held back while it could be the start of one.

use std::sync::Arc;
use std::{fmt, iter, mem};

use super::encodings::TEXT;
use super::found::{Found, MARKER};
use super::scanner::add_beneath;
use super::set::{Registered, Secrets};
use super::shapes::BASE64;
use super::spellings::Spellings;
use super::unfinished::{UnfinishedSecrets, next_try_after};
use crate::text::escapes::{MAX_LAYERS, Syntax, head};

/// What a [`SecretSearch`] keeps where no word ends. The longest secret fits in it, even as hex.
const WINDOW: usize = 32 << 10;

/// The length of an escape such as `\u0041` or `&#x41;`, which stands for one byte.
const ESCAPE_BYTES: usize = 6;

/// An encoder that wraps its lines makes them at least this long.
const WRAPPED_LINE: usize = 16;

/// Looks for every kind of secret in what is being sent.
pub(crate) struct SecretSearch {
    secrets: Secrets,
    unfinished: UnfinishedSecrets,
    held: Vec<u8>,
    /// The length that `held` must reach before a word's end is tried again.
    next_try: usize,
}

impl SecretSearch {
    pub fn new(secrets: Secrets) -> Self {
        Self { secrets, unfinished: UnfinishedSecrets::default(), held: Vec::new(), next_try: 0 }
    }

    /// Takes more bytes. Gives how many of all that it has taken are not cleared yet, or the kind of a secret.
    pub fn push(&mut self, piece: &[u8]) -> Result<usize, &'static str> {
        let before = self.held.len();
        self.held.extend_from_slice(piece);
        let word_end =
            piece.iter().rposition(u8::is_ascii_whitespace).filter(|_| self.held.len() >= self.next_try);
        if word_end.is_some() {
            self.next_try = next_try_after(self.held.len());
        }
        let words = word_end.map(|at| head(&self.held, before.saturating_add(at).saturating_add(1)));
        let (searched, cleared) = match words {
            Some(words) if !self.unfinished.may_end_bytes(tail(words, WINDOW), &self.secrets) => {
                (words, words.len())
            }
            _ if self.held.len() >= 2 * WINDOW => (&*self.held, self.held.len().saturating_sub(WINDOW)),
            _ => return Ok(self.held.len()),
        };
        // What looks like a secret near the end may be excused by its continuation, and is searched again. That
        // needs what comes before it too, such as the start of a password's URL, so only half of what is kept waits.
        let settled = cleared.saturating_add(WINDOW / 2);
        let found = self.secrets.scanner().locate_bytes(searched);
        if let Some(hit) = found.hits.iter().find(|hit| hit.range.start < settled) {
            return Err(hit.kind);
        }
        self.held.drain(..cleared);
        self.next_try = 0;
        Ok(self.held.len())
    }

    /// Ends a message, and clears the rest of it. Another may follow.
    pub fn finish(&mut self) -> Result<(), &'static str> {
        self.next_try = 0;
        self.secrets.find_bytes(&mem::take(&mut self.held)).map_or(Ok(()), Err)
    }
}

/// Takes a run's registered secrets out of a response that arrives in pieces.
///
/// It finds a secret as it is written and as base64 or hex, each also beneath percent-encoding, JSON's escapes and
/// HTML's entities. It writes `[redacted]` over it, padded with `*` to **the same length**, so that `Content-Length`,
/// ranges and the lengths inside a format stay true. Every other byte passes unchanged: keys in well-known formats
/// too, since a package with a test key in it must still match its hash.
#[derive(Clone)]
pub struct Redactor {
    registered: Arc<Registered>,
    /// As it arrived, since a longer secret may begin inside one that has been found.
    held: Vec<u8>,
    /// What to write over its start, which is the end of a secret whose own start has been given out, redacted.
    owed: Vec<u8>,
    /// How many digits of base64 come just before it, up to [`WRAPPED_LINE`].
    digits_before: usize,
    has_redacted: bool,
}

impl Redactor {
    pub(crate) fn new(secrets: &Secrets) -> Option<Self> {
        let registered = secrets.registered.clone()?;
        Some(Self { registered, held: Vec::new(), owed: Vec::new(), digits_before: 0, has_redacted: false })
    }

    /// Takes the next piece, and gives what may be passed on. It holds back only an end that could begin a secret,
    /// so a stream of events is not delayed. [`Run::redactor`](crate::Run::redactor) has an example.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        let text = [&self.held, piece].concat();
        let end = tail(&text, self.reach());
        let undecided = end.len().saturating_sub(undecided_from(
            self.registered.spellings(),
            end,
            self.digits_before,
            MAX_LAYERS,
        ));
        self.digits_before =
            digits_at_end(head(&text, text.len().saturating_sub(undecided)), self.digits_before);
        self.release(text, undecided)
    }

    /// Takes the last piece of a message, and gives all the rest. Another message may follow.
    pub fn finish(&mut self, piece: &[u8]) -> Vec<u8> {
        self.digits_before = 0;
        self.release([&self.held, piece].concat(), 0)
    }

    /// Whether it has changed anything so far.
    pub fn has_redacted(&self) -> bool {
        self.has_redacted
    }

    /// The most bytes that it holds back. To redact a range of a document, it must see this much on either side.
    pub fn reach(&self) -> usize {
        self.registered.spellings().longest().saturating_mul(ESCAPE_BYTES)
    }

    fn release(&mut self, mut text: Vec<u8>, undecided: usize) -> Vec<u8> {
        let hits = locate(self.registered.spellings(), &text).into_disjoint();
        let cut = text.len().saturating_sub(undecided);
        self.held = tail(&text, undecided).to_vec();
        let mut covered = self.owed.len();
        for range in hits.into_iter().map(|hit| hit.range).filter(|range| range.start < cut) {
            let marker = if range.len() < MARKER.len() || range.start < covered { "" } else { MARKER };
            covered = covered.max(range.end);
            let secret = text.get_mut(range).unwrap_or_default();
            secret
                .iter_mut()
                .zip(marker.bytes().chain(iter::repeat(b'*')))
                .for_each(|(byte, cover)| *byte = cover);
            self.has_redacted = true;
        }
        text.iter_mut().zip(&self.owed).for_each(|(byte, cover)| *byte = *cover);
        self.owed = text.get(cut..covered).unwrap_or_default().to_vec();
        text.truncate(cut);
        text
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

fn tail(bytes: &[u8], length: usize) -> &[u8] {
    bytes.get(bytes.len().saturating_sub(length)..).unwrap_or(bytes)
}

/// Escapes are undone only in stretches of text. An archive has next to none, and so passes at the speed of the
/// sampling search.
fn locate(spellings: &Spellings, bytes: &[u8]) -> Found {
    let mut found = Found::default();
    spellings.scan(bytes, &mut found);
    let mut from = 0;
    while let Some(run) = TEXT.next_run(bytes, from, spellings.shortest()) {
        from = run.end;
        let mut beneath = Found::default();
        add_escaped(spellings, bytes.get(run.clone()).unwrap_or_default(), MAX_LAYERS, &mut beneath);
        for mut hit in beneath.hits {
            hit.range = run.start.saturating_add(hit.range.start)..run.start.saturating_add(hit.range.end);
            found.hits.push(hit);
        }
    }
    found
}

fn add_escaped(spellings: &Spellings, text: &[u8], layers: usize, found: &mut Found) {
    if spellings.is_encoded_near_a_break(text) {
        add_beneath(Syntax::Wrapping, text, found, |joined| spellings.find_encoded(joined));
    }
    let Some(layers) = layers.checked_sub(1) else { return };
    add_beneath(Syntax::Transport, text, found, |unescaped| {
        let mut found = Found::default();
        spellings.scan(unescaped, &mut found);
        add_escaped(spellings, unescaped, layers, &mut found);
        found
    });
}

/// The first place in `text` at which a secret could begin and go on past its end.
fn undecided_from(spellings: &Spellings, text: &[u8], digits_before: usize, layers: usize) -> usize {
    let as_written = |text: &[u8]| text.len().saturating_sub(spellings.begun_at_end(text, false));
    let whole = head(text, unfinished_escape(text).unwrap_or(text.len()));
    let beneath = |syntax: Syntax, start_in: &dyn Fn(&[u8]) -> usize| {
        let decoded = syntax.decode(whole)?;
        let mut range = Some(start_in(&decoded)..decoded.len()).filter(|range| !range.is_empty())?;
        syntax.trace(whole, [&mut range]);
        Some(range.start)
    };
    let escaped = layers.checked_sub(1).and_then(|layers| {
        beneath(Syntax::Transport, &|unescaped| undecided_from(spellings, unescaped, digits_before, layers))
    });
    let encoded = |joined: &[u8]| joined.len().saturating_sub(spellings.begun_at_end(joined, true));
    let wrapped = may_be_wrapped(whole, digits_before).then(|| beneath(Syntax::Wrapping, &encoded)).flatten();
    escaped.into_iter().chain(wrapped).fold(as_written(text).min(as_written(whole)), usize::min)
}

/// Where an escape begins that the end of `text` may have cut short.
fn unfinished_escape(text: &[u8]) -> Option<usize> {
    let end = tail(text, "&#x0000041".len());
    let escape = end.get(memchr::memrchr3(b'%', b'\\', b'&', end)?..)?;
    let are_hex = |digits: &[u8], most| digits.len() <= most && digits.iter().all(u8::is_ascii_hexdigit);
    let is_unfinished = match escape {
        [b'%', digits @ ..] | [b'\\', b'x', digits @ ..] => are_hex(digits, 1),
        [b'\\', b'u', digits @ ..] => are_hex(digits, 3),
        [b'&', name @ ..] => name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'#'),
        _ => escape.len() == 1,
    };
    is_unfinished.then(|| text.len().saturating_sub(escape.len()))
}

/// False if `text` ends as an event or a record does, with a blank line or after a line that is no encoder's.
/// Those must not wait for the next one.
fn may_be_wrapped(text: &[u8], digits_before: usize) -> bool {
    let line = text.trim_ascii_end();
    match text.iter().skip(line.len()).filter(|byte| **byte == b'\n').count() {
        0 => true,
        1 => digits_at_end(line, digits_before) == WRAPPED_LINE,
        _ => false,
    }
}

/// How many digits of base64 end `text`, up to [`WRAPPED_LINE`], given how many come just before it.
fn digits_at_end(text: &[u8], digits_before: usize) -> usize {
    let own = tail(text, WRAPPED_LINE).iter().rev().take_while(|byte| BASE64.has(**byte)).count();
    own.saturating_add(if own == text.len() { digits_before } else { 0 }).min(WRAPPED_LINE)
}
