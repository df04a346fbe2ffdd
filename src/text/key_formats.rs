//! Keys and tokens that can be told by their shape alone.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;

use super::escapes::{head, offset, split_run};
use super::prefixes::Prefixes;
use super::secrets::Found;

/// The length of the shortest key, an AWS key id.
pub(super) const SHORTEST: usize = 20;

/// Up to this length a text is glanced at before it is searched. Past it, the search is the quicker.
const SHORT_TEXT: usize = 256;

/// What follows a prefix.
#[derive(Clone, Copy)]
enum Body {
    /// Exactly 16 capitals and digits.
    Aws,
    /// Letters and digits, between these many.
    Alphanumeric(usize, usize),
    /// Base64url, between these many characters.
    Bounded(usize, usize),
    /// At least this much base64url, not made of words, and any long parts after dots, as of a JWT within it.
    Token(usize),
    /// The same, with further parts of any length.
    Dotted(usize),
    /// 40 or more of base64url, and any further parts. The prefix counts even in the middle of a word.
    Own,
    Jwt,
    Pem,
}

const ANY: usize = usize::MAX;

/// Prefixes are the makers' own. Few makers promise a length, so most bounds leave room around today's.
const FORMATS: &[(&str, &[&str], Body)] = &[
    ("an AWS access key", &["AKIA", "ASIA"], Body::Aws),
    ("a GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], Body::Token(30)),
    (
        "a GitLab token",
        &["glpat-", "gloas-", "gldt-", "glrt-", "glrtr-", "glcbt-", "glptt-"],
        Body::Dotted(20),
    ),
    ("a GitLab token", &["glft-", "glimt-", "glagent-", "glwt-", "glsoat-", "glffct-"], Body::Dotted(20)),
    ("a Slack token", &["xoxa-", "xoxb-", "xoxc-", "xoxe-", "xoxp-", "xoxr-", "xoxs-"], Body::Token(15)),
    ("a Slack token", &["xoxe.xoxb-", "xoxe.xoxp-", "xapp-", "xwfp-"], Body::Token(15)),
    ("a Stripe key", &["sk_live_", "sk_test_", "rk_live_", "rk_test_"], Body::Alphanumeric(16, ANY)),
    ("an OpenAI key", &["sk-"], Body::Alphanumeric(32, 64)),
    ("an OpenAI key", &["sk-proj-", "sk-svcacct-", "sk-admin-", "sk-None-"], Body::Token(20)),
    ("an Anthropic key", &["sk-ant-"], Body::Token(20)),
    ("a Google API key", &["AIza"], Body::Bounded(35, 40)),
    ("an npm token", &["npm_"], Body::Alphanumeric(36, ANY)),
    ("a PyPI token", &["pypi-"], Body::Token(85)),
    ("a Hugging Face token", &["hf_"], Body::Alphanumeric(34, 40)),
    ("a SendGrid key", &["SG."], Body::Dotted(22)),
    ("a JSON Web Token", &["eyJ"], Body::Jwt),
    ("a private key", &["-BEGIN"], Body::Pem),
    ("a runfence credential", &["rfcred."], Body::Own),
    ("a runfence approval", &["rfappr.", "rfbind."], Body::Own),
    ("a runfence key", &["rfkey."], Body::Own),
];

static PREFIXES: LazyLock<Option<Prefixes<(&str, Body)>>> = LazyLock::new(|| {
    let rows =
        FORMATS.iter().flat_map(|(kind, prefixes, body)| prefixes.iter().map(|it| (*it, (*kind, *body))));
    Prefixes::new(rows)
});

pub(super) fn scan(text: &[u8], found: &mut Found) {
    if text.len() < SHORTEST || (text.len() <= SHORT_TEXT && !may_hold_prefix(text)) {
        return;
    }
    let Some(prefixes) = PREFIXES.as_ref() else { return found.add("a possible key", 0..text.len()) };
    let mut reader = Reader { text, no_jwt_before: 0 };
    prefixes.search(text, |prefix, &(kind, body)| {
        let key = reader.key(prefix, body)?;
        // A key's last bytes may begin the next: `-BEGIN` and `rfcred` are base64url too.
        let resume = key.end.saturating_sub("-BEGIN".len());
        found.add(kind, key);
        Some(resume)
    });
}

/// Whether `text` holds a pair of bytes that marks a prefix. Most names, addresses and sentences hold none,
/// and for them this is several times as quick as starting the full search. The compiler checks 16 pairs at
/// once.
fn may_hold_prefix(text: &[u8]) -> bool {
    let is_mark = |a: u8, b: u8| {
        (a.is_ascii_lowercase() & ((b == b'-') | (b == b'_')))
            | ((a == b'A') & b.is_ascii_uppercase())
            | ((a == b'r') & (b == b'f'))
            | ((a == b'y') & (b == b'J'))
            | ((a == b'G') & (b == b'.'))
            | ((a == b'-') & (b == b'B'))
    };
    let has_mark = |block: &[u8; 17]| {
        let ([firsts @ .., _], [_, seconds @ ..]) = (block, block);
        firsts.iter().zip(seconds).fold(0, |any, (a, b)| any | u8::from(is_mark(*a, *b))) != 0
    };
    let mut rest = text;
    while let Some(block) = rest.first_chunk() {
        if has_mark(block) {
            return true;
        }
        rest = rest.get(16..).unwrap_or_default();
    }
    text.last_chunk().is_none_or(has_mark)
}

/// Each reading either finds a key, and the search goes on after it, or looks at a bounded number of bytes.
struct Reader<'a> {
    text: &'a [u8],
    /// The end of the last word that turned out not to begin a JWT. No later part of that word can.
    no_jwt_before: usize,
}

impl Reader<'_> {
    fn key(&mut self, prefix: Range<usize>, body: Body) -> Option<Range<usize>> {
        let (before, text) = (self.text.get(..prefix.start)?, self.text.get(prefix.end..)?);
        let rest = match body {
            Body::Pem => {
                let dashes = before.iter().rev().take(4).take_while(|byte| **byte == b'-').count();
                return Some(
                    prefix.start.saturating_sub(dashes)..offset(self.text, after_private_key(text)?),
                );
            }
            Body::Own => after_parts(after_run(text, is_base64url, 40, ANY)?, 1),
            _ if !begins_word(before) => return None,
            Body::Jwt => self.after_jwt(text)?,
            // Random data holds every short prefix sooner or later.
            _ if prefix.len() <= 5 && ends_in_encoded_data(before) => return None,
            Body::Aws => {
                let rest = after_run(text, |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit(), 16, 16);
                rest.filter(|rest| !rest.first().is_some_and(u8::is_ascii_alphanumeric))?
            }
            Body::Alphanumeric(min, max) => after_run(text, |byte| byte.is_ascii_alphanumeric(), min, max)?,
            Body::Bounded(min, max) => after_run(text, is_base64url, min, max)?,
            Body::Token(_) | Body::Dotted(_) if reads_as_words(text) => return None,
            Body::Token(min) => after_parts(after_run(text, is_base64url, min, ANY)?, 10),
            Body::Dotted(min) => after_parts(after_run(text, is_base64url, min, ANY)?, 1),
        };
        Some(prefix.start..offset(self.text, rest))
    }

    /// A header and at least two more parts. An unsigned token's last is empty, and an encrypted one's second
    /// may be.
    fn after_jwt<'a>(&mut self, text: &'a [u8]) -> Option<&'a [u8]> {
        if offset(self.text, text) < self.no_jwt_before {
            return None;
        }
        let (header, rest) = split_run(text, is_base64url);
        self.no_jwt_before = offset(self.text, rest);
        let (payload, rest) = split_run(rest.strip_prefix(b".")?, is_base64url);
        let (signature, rest) = split_run(rest.strip_prefix(b".")?, is_base64url);
        let is_long_enough = header.len() >= 9 && payload.len().max(signature.len()) >= 8;
        is_long_enough.then(|| after_parts(rest, 1))
    }
}

fn is_base64url(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

pub(super) fn is_any_base64(byte: u8) -> bool {
    is_base64url(byte) || matches!(byte, b'+' | b'/')
}

/// What follows the run of `alphabet` that `text` begins with, if its length lies between `min` and `max`.
fn after_run(text: &[u8], alphabet: fn(u8) -> bool, min: usize, max: usize) -> Option<&[u8]> {
    let length = split_run(head(text, max.saturating_add(1)), alphabet).0.len();
    text.get(length..).filter(|_| (min..=max).contains(&length))
}

/// What follows any parts of the form `.base64url` that `text` begins with, each `min` long or longer.
fn after_parts(mut text: &[u8], min: usize) -> &[u8] {
    while let Some(rest) = text.strip_prefix(b".").and_then(|part| after_run(part, is_base64url, min, ANY)) {
        text = rest;
    }
    text
}

/// Whether a word begins after `before`. The `m` that ends a terminal's colour code is no part of one.
fn begins_word(before: &[u8]) -> bool {
    match before {
        [code @ .., b'm'] => {
            let length =
                code.iter().rev().take(24).take_while(|byte| byte.is_ascii_digit() || **byte == b';').count();
            code.get(..code.len().saturating_sub(length)).is_some_and(|start| start.ends_with(b"\x1b["))
        }
        _ => !before.last().is_some_and(u8::is_ascii_alphanumeric),
    }
}

/// Whether `before` ends in a long stretch of base64, so that its last `+`, `/`, `-` or `_` is a digit of
/// that and separates no words.
fn ends_in_encoded_data(before: &[u8]) -> bool {
    let Some(stretch) = before.last_chunk::<128>() else { return false };
    let count = |class: fn(&u8) -> bool| stretch.iter().filter(|byte| class(byte)).count();
    matches!(stretch.last(), Some(b'+' | b'/' | b'-' | b'_'))
        && stretch.iter().all(|byte| is_any_base64(*byte) || matches!(byte, b'\r' | b'\n'))
        && count(u8::is_ascii_uppercase) >= 24
}

/// Whether `text` begins like `colony-optimization-2024`, and not like random data.
fn reads_as_words(text: &[u8]) -> bool {
    let is_word = |word: &[u8]| match word {
        [first, rest @ ..] if first.is_ascii_alphabetic() && rest.iter().all(u8::is_ascii_lowercase) => {
            word.len() < 20
        }
        _ => word.len() <= 4 && !word.iter().any(u8::is_ascii_uppercase),
    };
    split_run(head(text, 64), is_base64url).0.split(|byte| matches!(byte, b'-' | b'_')).all(is_word)
}

/// A PEM label and what follows its dashes. A form's encoding leaves `+` for each space.
fn pem_label(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let is_label =
        |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || matches!(byte, b' ' | b'+');
    let label = split_run(head(text, 48), is_label).0;
    Some((label, text.strip_prefix(label)?.strip_prefix(b"-----")?))
}

/// What follows the block, if `text` is what follows the `BEGIN` of a private key.
fn after_private_key(text: &[u8]) -> Option<&[u8]> {
    let (label, body) = pem_label(text)?;
    memmem::find(label, b"PRIVATE")?;
    let (content, next) = body.split_at(memmem::find(body, b"-----").unwrap_or(body.len()));
    match next.strip_prefix(b"-----END").and_then(pem_label) {
        Some((_, rest)) => Some(rest),
        None => body.get(unfinished_length(content)..),
    }
}

/// How much of `content` belongs to a block that has no end: its lines of base64, and short headers among
/// them.
fn unfinished_length(content: &[u8]) -> usize {
    const MAX_GAP: usize = 128;
    const LONG: usize = 16;
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=');
    let mut length = 0_usize;
    let mut rest = content;
    while !rest.is_empty() && offset(content, rest).saturating_sub(length) <= MAX_GAP {
        let follows_data = offset(content, rest) == length;
        let (gap, line) = split_run(rest, |byte| !is_digit(byte));
        let (digits, after) = split_run(line, is_digit);
        let is_last_line =
            follows_data && gap.contains(&b'\n') && matches!(after, [] | [b'\r' | b'\n' | b'.', ..]);
        if digits.len() >= LONG || (is_last_line && !digits.is_empty()) {
            length = offset(content, after);
        }
        rest = after;
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_check_lets_every_prefix_through_at_every_place() {
        for prefix in FORMATS.iter().flat_map(|(_, prefixes, _)| *prefixes) {
            for before in 0..=40 {
                let text = format!("{}{prefix}{}", " ".repeat(before), " ".repeat(40 - before));
                assert!(may_hold_prefix(text.as_bytes()), "{text:?}");
            }
        }
        assert!(!may_hold_prefix(b"Mail ann@a.example on 2024-05-15."));
    }
}
