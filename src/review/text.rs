//! The library's own ways to read and show untrusted text, for the program to use.

use std::borrow::Cow;

use crate::document::LoadError;

/// The size of the largest manifest that loads.
pub const MAX_MANIFEST_BYTES: usize = crate::manifest::FORMAT.max_bytes;

/// A file's text: UTF-8, or UTF-16 with a byte order mark.
///
/// # Errors
/// At the first character that is neither.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, LoadError> {
    crate::document::decode(bytes)
}

/// `text` on one line, with control, invisible and direction-changing characters escaped.
pub fn visible(text: &str) -> Cow<'_, str> {
    crate::text::visible(text)
}

/// The first `max_chars` characters of `text`, made [`visible`], and an ellipsis if there were more.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    crate::text::excerpt(text, max_chars)
}

/// Valid JSON text with the same meaning, and nothing in it that could steer a terminal.
pub fn visible_json(json: &str) -> Cow<'_, str> {
    crate::text::visible_json(json)
}

/// `count` and a noun that takes an `s`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The start of `text` between backticks, with any backtick of its own escaped, so that it cannot seem to end.
pub(super) fn quoted(text: &str) -> String {
    format!("`{}`", excerpt(text, 80).replace('`', r"\u{60}"))
}

/// The words of a name such as `fs.write_file` or `filePath`, in lower case.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for c in name.chars() {
        spaced.extend((after_lower && c.is_ascii_uppercase()).then_some(' '));
        spaced.push(if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        after_lower = c.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}
