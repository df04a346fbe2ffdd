//! What the searches share: finding long runs of an alphabet, and telling a key from a placeholder or a name.

use std::ops::Range;
use std::sync::LazyLock;

use crate::text::escapes::split_run;

/// A set of bytes, as a table. Comparisons would be mispredicted at every other byte of random data.
pub(super) struct Alphabet([bool; 256]);

/// The digits of standard and URL-safe base64.
pub(super) static BASE64: LazyLock<Alphabet> = LazyLock::new(|| Alphabet::alphanumeric_and(b"+/-_"));

impl Alphabet {
    pub fn of(belongs: impl Fn(u8) -> bool) -> Self {
        Self(std::array::from_fn(|byte| u8::try_from(byte).is_ok_and(&belongs)))
    }

    pub fn alphanumeric_and(others: &[u8]) -> Self {
        Self::of(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte))
    }

    pub fn has(&self, byte: u8) -> bool {
        self.0.get(usize::from(byte)) == Some(&true)
    }

    /// Where the run of this alphabet that begins at `start` ends.
    pub fn run_end(&self, text: &[u8], start: usize) -> usize {
        start.saturating_add(split_run(text.get(start..).unwrap_or_default(), |byte| self.has(byte)).0.len())
    }

    /// The first run of `min` bytes or more, from `start` on. Each window is read from its end, so that most
    /// bytes of prose are never looked at.
    pub fn next_run(&self, text: &[u8], mut start: usize, min: usize) -> Option<Range<usize>> {
        loop {
            let end = start.saturating_add(min);
            match text.get(start..end)?.iter().rposition(|byte| !self.has(*byte)) {
                Some(gap) => start = start.saturating_add(gap).saturating_add(1),
                None => return Some(start..self.run_end(text, end)),
            }
        }
    }
}

pub(super) fn is_one_repeated_byte(text: &[u8]) -> bool {
    text.iter().all(|byte| Some(byte) == text.first())
}

/// The parts of a key between its punctuation.
fn parts(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    text.split(|byte| !byte.is_ascii_alphanumeric()).filter(|part| !part.is_empty())
}

/// Whether one repeated character stands where a key's random part belongs: `xxxxxxxx`, `api03-xxxxxxxx` or
/// `T0000/B0000/XXXXXXXX`.
pub(super) fn is_placeholder(body: &[u8]) -> bool {
    /// Room for a version or a type, such as `api03`.
    const MAX_LABEL: usize = 7;
    const MIN_FILLER: usize = 8;
    let mut parts = parts(body);
    let Some(last) = parts.clone().last() else { return true };
    let (mut label, mut filler) = (0_usize, 0_usize);
    let has_short_label = parts.all(|part| {
        let is_filler = part.get(1..).is_some_and(is_one_repeated_byte);
        let count = if is_filler { &mut filler } else { &mut label };
        *count = count.saturating_add(part.len());
        label <= MAX_LABEL
    });
    has_short_label && filler >= MIN_FILLER && is_one_repeated_byte(last)
}

/// Whether `text` is a name, such as `colony-optimization-2024`, `getAccountBalance` or `placeholder`.
pub(super) fn reads_as_words(text: &[u8]) -> bool {
    let may_be_words = parts(text).nth(1).is_some() || text.iter().all(u8::is_ascii_lowercase);
    parts(text).all(|part| (may_be_words && is_word(part)) || is_camel_case(part))
}

/// Such as `colony`, `Colony`, `COLONY`, `sha256` or `2024`.
fn is_word(part: &[u8]) -> bool {
    let (letters, rest) = split_run(part, |byte| byte.is_ascii_alphabetic());
    let has_one_case =
        letters.iter().skip(1).all(u8::is_ascii_lowercase) || letters.iter().all(u8::is_ascii_uppercase);
    let is_short = part.len() <= 4 && !part.iter().any(u8::is_ascii_uppercase);
    is_short || (has_one_case && letters.len() < 20 && rest.len() <= 3 && rest.iter().all(u8::is_ascii_digit))
}

fn is_camel_case(part: &[u8]) -> bool {
    let humps = || part.chunk_by(|_, next| !next.is_ascii_uppercase());
    let is_hump = |hump: &[u8]| {
        (2..16).contains(&hump.len())
            && hump.iter().all(u8::is_ascii_alphabetic)
            && hump.iter().any(|letter| b"aeiouy".contains(&letter.to_ascii_lowercase()))
    };
    // Random letters change case at every other place, and words far less often.
    humps().all(is_hump) && (2..=part.len() / 4).contains(&humps().count())
}

#[cfg(test)]
mod tests {
    use super::{is_placeholder, reads_as_words};

    #[test]
    fn a_placeholder_is_a_short_label_and_then_enough_filler() {
        let texts = ["api03-xxxxxxxx", "Qw3rTy8u-xxxxxxxx", "xxx", "xxxxxxxx-ab1"];
        assert_eq!(texts.map(|text| is_placeholder(text.as_bytes())), [true, false, false, false]);
    }

    #[test]
    fn words_have_one_case_or_humps_that_can_be_spoken() {
        for name in ["Colony-COLONY", "getAccountBalance"] {
            assert!(reads_as_words(name.as_bytes()), "{name}");
        }
        for random in ["a1b2c3-d4e5f6", "getAcc0untBalance", "getXzptBalance", "AbEdIfOh"] {
            assert!(!reads_as_words(random.as_bytes()), "{random}");
        }
    }
}
