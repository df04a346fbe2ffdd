//! Tests of what the module exports.

mod code;
mod corners;
mod escapes;
mod key_formats;
mod links;
mod locators;
mod numerals;
mod passwords;
mod rendered;
mod secrets;
mod streams;
mod words;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

/// Runs `test` on the same `cases` values of `strategy` every time.
fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value) -> Result<(), TestCaseError>) {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    if let Err(failure) = runner.run(&strategy, test) {
        panic!("{failure}");
    }
}

/// Up to `count` of `pieces`, joined.
fn made_of(pieces: &'static [&'static str], count: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(pieces), 0..=count).prop_map(|pieces| pieces.concat())
}

/// Text that is dense in everything that the readers treat specially.
fn awkward_text() -> impl Strategy<Value = String> {
    const PIECES: &[&str] = &[
        "a",
        "com",
        "www.",
        "b.example",
        "https://",
        "mailto:",
        "//",
        "/",
        "\\",
        ".",
        "。",
        ":",
        "@",
        "?",
        "#",
        " ",
        "\n",
        "\t",
        "\u{a0}",
        "\u{200b}",
        "é",
        "字",
        "🙂",
        "[",
        "]",
        "(",
        ")",
        "](",
        "]:",
        "<",
        ">",
        "<a ",
        "</a>",
        "href=",
        "srcset=",
        "url(",
        "@import",
        "\"",
        "'",
        "*",
        "_",
        ",",
        "&",
        "&#",
        "&#x2e",
        "&amp;",
        ";",
        "%",
        "%2",
        "%c3",
        "\\u",
        "\\ud83d",
        "\\0",
        "1",
        "1.2.3.4",
        "[::1]",
        "eyJ",
        "sk-",
        "-----BEGIN ",
        "PRIVATE KEY",
        "-----",
    ];
    made_of(PIECES, 40)
}

/// The same pseudo-random bytes every time.
fn noise(length: usize) -> Vec<u8> {
    let blocks = (0_u64..).flat_map(|block| crate::Digest::of(&block.to_be_bytes()).0);
    blocks.take(length).collect()
}

/// The URL of each destination in a reply, once.
fn urls(text: &str) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    super::rendered_links(text)
        .into_iter()
        .map(|link| link.url)
        .filter(|url| seen.insert(url.clone()))
        .collect()
}
