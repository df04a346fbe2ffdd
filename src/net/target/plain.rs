//! URLs that WHATWG's parser would leave exactly as they are, which most are. They need only be cut up.
//!
//! This refuses nothing: whatever it is not sure of goes to the parser.

use super::{MAX_URL_BYTES, Scheme, Target};
use crate::net::host::is_regular_name;

/// `https://` or `http://`, a plain name with no port, a plain path, and perhaps a plain query.
pub(super) fn read(text: &str) -> Option<Target> {
    let (scheme, rest) = match text.strip_prefix("https://") {
        Some(rest) => (Scheme::Https, rest),
        None => (Scheme::Http, text.strip_prefix("http://")?),
    };
    let (name, tail) = split_before(rest, b'/')?;
    let (path, query) = split_before(tail, b'?').unwrap_or((tail, ""));
    if text.len() > MAX_URL_BYTES || !is_plain_name(name) || !is_plain_path(path) || !is_plain_query(query) {
        return None;
    }
    let start_of = |suffix: &str| text.len().saturating_sub(suffix.len());
    Some(Target {
        text: text.into(),
        scheme,
        host: start_of(rest)..start_of(tail),
        path: start_of(tail)..start_of(query),
        address: None,
        port: scheme.default_port(),
        regular: true,
    })
}

fn split_before(text: &str, mark: u8) -> Option<(&str, &str)> {
    text.split_at_checked(memchr::memchr(mark, text.as_bytes())?)
}

/// A last label that starts with a digit could be part of an address, and `xn--` starts Punycode.
fn is_plain_name(name: &str) -> bool {
    let last_label = name.as_bytes().rsplit(|byte| *byte == b'.').next().unwrap_or_default();
    is_regular_name(name)
        && last_label.first().is_some_and(u8::is_ascii_lowercase)
        && !name.as_bytes().windows(2).any(|pair| pair == b"--")
}

/// A segment that starts with a dot or with `%2e` may be removed. A colon could make a drive letter.
fn is_plain_path(path: &str) -> bool {
    path.bytes().fold(true, |all, byte| all & is_never_escaped(byte))
        && !path.as_bytes().windows(2).any(|pair| matches!(pair, b"/." | b"/%"))
}

fn is_plain_query(query: &str) -> bool {
    query.bytes().all(|byte| is_never_escaped(byte) || matches!(byte, b'?' | b':'))
}

#[inline(always)]
fn is_never_escaped(byte: u8) -> bool {
    // With no early exit, the compiler checks many bytes at once.
    b"/-._~&=+,@%".iter().fold(byte.is_ascii_alphanumeric(), |found, mark| found | (byte == *mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether `text` is plain. If it is, the parser must give the very same target.
    fn is_plain(text: &str) -> bool {
        read(text)
            .inspect(|plain| assert_eq!(Target::resolve(text, None).as_ref(), Ok(plain), "{text}"))
            .is_some()
    }

    #[test]
    fn ordinary_urls_are_plain() {
        for text in [
            "https://a.example/",
            "http://a-1._b.example/v1//S-1.json?q=a%20b&to=/../c:d?",
            "https://db/x%2e",
        ] {
            assert!(is_plain(text), "{text}");
        }
    }

    #[test]
    fn what_the_parser_changes_or_refuses_is_not_plain() {
        let urls =
            "https://a.example https://a.example?/ https://a.example:443/ https://A.example/ https:///a/
            https://a.example./ https://a..example/ https://u@a.example/ https://1.2.3.4/ https://a.0x7f/
            https://xn--a.example/ https://a.example/a/../b https://a.example/./ https://a.example/%2e/
            https://a.example/?' https://a.example/# HTTPS://a.example/";
        urls.split_whitespace().for_each(|text| assert!(!is_plain(text), "{text}"));
    }

    #[test]
    fn the_parser_agrees_whatever_character_is_put_anywhere() {
        let url = "https://n-a.x1/a./2e?c";
        let characters = || ('\0'..='\u{a0}').chain(['ß', '。', '\u{ff0f}']);
        let edits = (0..url.len()).flat_map(|at| [(at, at), (at, at + 1), (at + 1, url.len())]);
        let edited = edits
            .flat_map(|(from, to)| characters().map(move |c| format!("{}{c}{}", &url[..from], &url[to..])));
        assert!(edited.filter(|text| is_plain(text)).count() > 1000);
    }

    #[test]
    fn the_parser_agrees_on_every_short_string_of_the_pieces_that_matter() {
        let pieces = ["", "a", "0", "0x", "xn-", "-", "_", ".", "/", "?", "%2e", ":", "@"];
        let longer = |texts: Vec<String>, _| {
            texts.iter().flat_map(|text| pieces.map(|piece| format!("{text}{piece}"))).collect()
        };
        let middles = (0..4).fold(vec![String::new()], longer);
        for (before, after) in [("https://", "/"), ("https://", ".example/"), ("http://a/b", "")] {
            assert!(
                middles.iter().filter(|middle| is_plain(&format!("{before}{middle}{after}"))).count() > 1000
            );
        }
    }
}
