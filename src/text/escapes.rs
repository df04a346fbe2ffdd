//! Undoes escapes, and traces a place in the result back to the text that it came from.

use std::borrow::Cow;
use std::iter;
use std::ops::Range;

use super::entities::named;
use super::visible::is_invisible;

/// How many layers of escapes and encodings are undone in the search for secrets.
pub(super) const MAX_LAYERS: usize = 4;

const ESC: u8 = 0x1b;

/// How long a terminal's control sequence may be. One that sets two 24-bit colours has about 40 bytes.
const MAX_TERMINAL_CODE: usize = 64;

/// What an escape stands for.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Nothing,
    Byte(u8),
    Char(char),
    Text(&'static str),
}

impl Meaning {
    fn bytes(self, buffer: &mut [u8; 4]) -> &[u8] {
        match self {
            Self::Nothing => &[],
            Self::Byte(byte) => {
                buffer.fill(byte);
                buffer.split_at(1).0
            }
            Self::Char(c) => c.encode_utf8(buffer).as_bytes(),
            Self::Text(text) => text.as_bytes(),
        }
    }
}

/// An escape's meaning and the bytes after it, or `None` where there is no escape.
pub(super) type Read<'a> = Option<(Meaning, &'a [u8])>;

/// One way of writing escapes.
#[derive(Clone, Copy)]
pub(super) enum Syntax {
    /// The escapes that data picks up in transit: percent-encoding, JSON's escapes, `\x41` and HTML's entities.
    ///
    /// They are read together in one pass, because redaction must map each decoded byte back to its source,
    /// which `percent_encoding` cannot do. Use that crate wherever only the decoded text is needed.
    Transport,
    /// The line breaks of wrapped text, with the indentation or quoting that follows them.
    Wrapping,
    /// What shows nothing: invisible characters and a terminal's control sequences.
    Invisible,
    /// As `Invisible`, but of the terminal codes only those that colour text or erase the rest of its line.
    Highlighting,
    Json,
    Html,
    /// Entities, and backslashes before punctuation.
    Markdown,
    Css,
}

impl Syntax {
    fn find_opener(self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Transport => memchr::memchr3(b'%', b'\\', b'&', text),
            Self::Wrapping => memchr::memchr2(b'\r', b'\n', text),
            Self::Invisible | Self::Highlighting => {
                text.iter().position(|byte| *byte == ESC || *byte >= 0xC2)
            }
            Self::Html => memchr::memchr(b'&', text),
            Self::Markdown => memchr::memchr2(b'&', b'\\', text),
            Self::Json | Self::Css => memchr::memchr(b'\\', text),
        }
    }

    fn read(self, text: &[u8]) -> Read<'_> {
        match (self, text) {
            (Self::Invisible, _) => {
                Some((Meaning::Nothing, after_terminal_code(text).or_else(|| after_invisible(text))?))
            }
            (Self::Highlighting, _) => {
                Some((Meaning::Nothing, after_highlighting(text).or_else(|| after_invisible(text))?))
            }
            (Self::Transport, [b'%', rest @ ..]) => hex_byte(rest),
            (_, [b'&', rest @ ..]) => entity(rest),
            (Self::Transport | Self::Json, [b'\\', rest @ ..]) => json_escape(rest),
            (Self::Markdown, [b'\\', byte, rest @ ..]) if byte.is_ascii_punctuation() => {
                Some((Meaning::Byte(*byte), rest))
            }
            (Self::Css, [b'\\', rest @ ..]) => css_escape(rest),
            (Self::Wrapping, _) => {
                Some((Meaning::Nothing, split_run(text, |byte| b"\r\n\t >".contains(&byte)).1))
            }
            _ => None,
        }
    }

    /// Each escape in `text`, in order.
    fn escapes(self, text: &[u8]) -> impl Iterator<Item = (Range<usize>, Meaning)> {
        let mut rest = text;
        iter::from_fn(move || {
            loop {
                let escape = rest.get(self.find_opener(rest)?..)?;
                if let Some((meaning, after)) = self.read(escape) {
                    rest = after;
                    return Some((offset(text, escape)..offset(text, after), meaning));
                }
                rest = escape.get(1..)?;
            }
        })
    }

    /// `text` with one layer of escapes undone, or `None` if it has none.
    pub(super) fn decode(self, text: &[u8]) -> Option<Vec<u8>> {
        self.decode_near(text, usize::MAX)
    }

    /// As [`Self::decode`], but leaves out the middle of each plain stretch, past `reach` bytes from its ends.
    pub(super) fn decode_near(self, text: &[u8], reach: usize) -> Option<Vec<u8>> {
        // These two checks take many bytes at a time, and settle it for most text.
        if matches!(self, Self::Invisible) && text.is_ascii() && memchr::memchr(ESC, text).is_none() {
            return None;
        }
        let mut escapes = self.escapes(text).peekable();
        escapes.peek()?;
        let copy = |out: &mut Vec<u8>, plain: &[u8]| match plain.split_at_checked(reach) {
            Some((start, rest)) => {
                out.extend_from_slice(start);
                out.extend_from_slice(rest.get(rest.len().saturating_sub(reach)..).unwrap_or(rest));
            }
            None => out.extend_from_slice(plain),
        };
        // No escape is shorter than its meaning, so the buffer never moves and leaves no stray copy.
        let mut out = Vec::with_capacity(text.len());
        let mut copied = 0;
        for (place, meaning) in escapes {
            copy(&mut out, text.get(copied..place.start)?);
            out.extend_from_slice(meaning.bytes(&mut [0; 4]));
            copied = place.end;
        }
        copy(&mut out, text.get(copied..)?);
        Some(out)
    }

    /// As [`Self::decode`], with U+FFFD for what is not UTF-8.
    pub(super) fn decode_str(self, text: &str) -> Cow<'_, str> {
        self.decode(text.as_bytes())
            .map_or(Cow::Borrowed(text), |bytes| String::from_utf8_lossy(&bytes).into_owned().into())
    }

    /// Turns ascending, disjoint ranges of `self.decode(text)` into the ranges of `text` that they came from.
    pub(super) fn trace<'a>(self, text: &[u8], ranges: impl IntoIterator<Item = &'a mut Range<usize>>) {
        let mut escapes = self.escapes(text).peekable();
        // By how many bytes the escapes that lie behind are longer than their meanings.
        let mut shrunk = 0_usize;
        let mut source_of = |decoded: usize| loop {
            let at = decoded.saturating_add(shrunk);
            let Some((place, meaning)) = escapes.peek().filter(|(place, _)| place.start <= at) else {
                return at..at.saturating_add(1);
            };
            let length = meaning.bytes(&mut [0; 4]).len();
            if at < place.start.saturating_add(length) {
                return place.clone();
            }
            shrunk = shrunk.saturating_add(place.len().saturating_sub(length));
            escapes.next();
        };
        for range in ranges {
            *range = source_of(range.start).start..source_of(range.end.saturating_sub(1)).end;
        }
    }
}

fn after_invisible(text: &[u8]) -> Option<&[u8]> {
    let first = head(text, 4).utf8_chunks().next()?.valid().chars().next()?;
    text.get(first.len_utf8()..).filter(|_| is_invisible(first))
}

/// What follows the control sequence (ECMA-48) that `text` begins with, such as `ESC[1;31m`, `ESC[K` or `ESC(B`.
fn after_terminal_code(text: &[u8]) -> Option<&[u8]> {
    match text {
        [0xC2, 0x9B, rest @ ..] => after_final_byte(rest, b'?'),
        [ESC, rest @ ..] => after_escape_character(rest),
        _ => None,
    }
}

fn after_highlighting(text: &[u8]) -> Option<&[u8]> {
    after_terminal_code(text).filter(|rest| {
        matches!(head(text, offset(text, rest)), [ESC, b'[', .., b'm' | b'K'] | [0xC2, 0x9B, .., b'm' | b'K'])
    })
}

/// Whether `text` has a terminal code that [`Syntax::Highlighting`] leaves in.
pub(super) fn has_other_terminal_code(text: &[u8]) -> bool {
    let mut openings = memchr::memchr2_iter(ESC, 0xC2, text).filter_map(|at| text.get(at..));
    openings.any(|code| after_terminal_code(code).is_some() && after_highlighting(code).is_none())
}

fn after_escape_character(text: &[u8]) -> Option<&[u8]> {
    match text {
        [b'[', rest @ ..] => after_final_byte(rest, b'?'),
        _ => after_final_byte(text, b'/'),
    }
}

/// A control sequence goes on with bytes from a space to `last_inner`, and ends with any other printable one.
fn after_final_byte(text: &[u8], last_inner: u8) -> Option<&[u8]> {
    let inner = split_run(head(text, MAX_TERMINAL_CODE), |byte| (b' '..=last_inner).contains(&byte)).0;
    let (last, rest) = text.get(inner.len()..)?.split_first()?;
    last.is_ascii_graphic().then_some(rest)
}

/// Whether `text` ends with a control sequence, whose last letter is then no part of a word. The escape
/// character may be spelled out, as shells and `cat -v` do.
pub(super) fn ends_in_terminal_code(text: &[u8]) -> bool {
    let Some((_, body)) = text.split_last() else { return false };
    let inner =
        body.iter().rev().take(MAX_TERMINAL_CODE).take_while(|byte| (b' '..=b'?').contains(*byte)).count();
    let opening = head(body, body.len().saturating_sub(inner));
    let openers = ["\x1b", "\x1b[", "\u{9b}", "\\033[", "\\e[", "\\E[", "^[[", "\u{241b}["];
    openers.iter().any(|opener| opening.ends_with(opener.as_bytes()))
}

/// Where `suffix` begins in `text`.
pub(super) fn offset(text: &[u8], suffix: &[u8]) -> usize {
    text.len().saturating_sub(suffix.len())
}

/// Splits `text` before the first byte that `belongs` refuses.
pub(super) fn split_run(text: &[u8], belongs: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !belongs(*byte)).unwrap_or(text.len()))
}

/// At most the first `length` bytes of `text`.
pub(super) fn head(text: &[u8], length: usize) -> &[u8] {
    text.get(..length).unwrap_or(text)
}

/// The value of `digits`, held at `u32::MAX`.
pub(super) fn number(digits: &[u8], radix: u32) -> Option<u32> {
    let append = |sum: u32, digit: &u8| {
        Some(sum.saturating_mul(radix).saturating_add(char::from(*digit).to_digit(radix)?))
    };
    digits.iter().try_fold(0, append)
}

/// The character with this code, or U+FFFD, as HTML and CSS both say.
pub(super) fn code_point(code: u32) -> Meaning {
    Meaning::Char(char::from_u32(code).filter(|c| *c != '\0').unwrap_or(char::REPLACEMENT_CHARACTER))
}

fn hex_digits(text: &[u8], count: usize) -> Option<(u32, &[u8])> {
    let (digits, rest) = text.split_at_checked(count)?;
    Some((number(digits, 16)?, rest))
}

fn hex_byte(text: &[u8]) -> Read<'_> {
    let (value, rest) = hex_digits(text, 2)?;
    Some((Meaning::Byte(value.try_into().ok()?), rest))
}

fn json_escape(text: &[u8]) -> Read<'_> {
    let (letter, rest) = text.split_first()?;
    let byte = match letter {
        b'"' | b'\'' | b'\\' | b'/' => *letter,
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'x' => return hex_byte(rest),
        b'u' => return utf16_escape(rest),
        _ => return None,
    };
    Some((Meaning::Byte(byte), rest))
}

fn utf16_escape(text: &[u8]) -> Read<'_> {
    let (first, rest) = hex_digits(text, 4)?;
    if let Some(c) = char::from_u32(first) {
        return Some((Meaning::Char(c), rest));
    }
    let (second, rest) = hex_digits(rest.strip_prefix(b"\\u")?, 4)?;
    let pair = [first.try_into().ok()?, second.try_into().ok()?];
    Some((Meaning::Char(char::decode_utf16(pair).next()?.ok()?), rest))
}

/// What follows a backslash in CSS: up to six hex digits and one space, or any other character as itself.
fn css_escape(text: &[u8]) -> Read<'_> {
    let digits = split_run(head(text, 6), |byte| byte.is_ascii_hexdigit()).0;
    if digits.is_empty() {
        let (byte, rest) = text.split_first()?;
        return Some((
            if b"\n\r\x0c".contains(byte) { Meaning::Nothing } else { Meaning::Byte(*byte) },
            rest,
        ));
    }
    let (code, rest) = hex_digits(text, digits.len())?;
    let rest = match rest {
        [b'\r', b'\n', rest @ ..] => rest,
        [space, rest @ ..] if space.is_ascii_whitespace() => rest,
        _ => rest,
    };
    // `\0` stands for U+FFFD, which is longer than the escape. Any character that ends no URL serves as well.
    Some((if code == 0 { Meaning::Byte(b'_') } else { code_point(code) }, rest))
}

const LONGEST_NAME: usize = 32;

/// Reads what follows an `&`. As in a browser, a number needs no `;`.
pub(super) fn entity(text: &[u8]) -> Read<'_> {
    let (radix, digits) = match text {
        [b'#', b'x' | b'X', digits @ ..] => (16, digits),
        [b'#', digits @ ..] => (10, digits),
        _ => {
            let name = split_run(head(text, LONGEST_NAME), |byte| byte.is_ascii_alphanumeric()).0;
            let rest = text.strip_prefix(name)?.strip_prefix(b";")?;
            return Some((Meaning::Text(named(name)?), rest));
        }
    };
    let (digits, rest) = split_run(digits, |byte| char::from(byte).is_digit(radix));
    let code = number(digits, radix).filter(|_| !digits.is_empty())?;
    Some((code_point(code), rest.strip_prefix(b";").unwrap_or(rest)))
}
