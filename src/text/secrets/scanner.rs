//! Runs every search over a text, and again beneath each layer of escapes and encodings.

use zeroize::Zeroize;

use super::found::Found;
use super::rules::{self, SecretRules};
use super::spellings::Spellings;
use super::{encodings, key_formats, passwords, private_keys, signed_urls};
use crate::text::escapes::{MAX_LAYERS, Syntax, has_other_terminal_code};

/// The shortest text that can hold a secret of a built-in format: `redis://:p@h`.
const SHORTEST_FORMAT: usize = 12;

#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    spellings: Option<&'a Spellings>,
    rules: Option<&'a SecretRules>,
    /// Whether it looks for formats, and not for `spellings` alone.
    finds_formats: bool,
    /// Whether the text came out of base64 or hex.
    is_decoded: bool,
    /// No shorter secret is registered or described by a manifest.
    shortest_given: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(spellings: Option<&'a Spellings>, rules: Option<&'a SecretRules>) -> Self {
        let shortest_format =
            if rules.is_some_and(SecretRules::has_formats) { rules::MIN_MATCH } else { usize::MAX };
        let shortest_given = spellings.map_or(usize::MAX, Spellings::shortest).min(shortest_format);
        Self { spellings, rules, finds_formats: true, is_decoded: false, shortest_given }
    }

    /// Looks for `spellings` and nothing else.
    pub fn only(spellings: &'a Spellings) -> Self {
        Self { finds_formats: false, ..Self::new(Some(spellings), None) }
    }

    /// No shorter text holds a secret. Most names and values of a call are shorter.
    pub fn shortest(self) -> usize {
        self.shortest_given.min(SHORTEST_FORMAT)
    }

    pub fn locate(self, text: &str) -> Found {
        self.locate_bytes(text.as_bytes())
    }

    pub fn locate_bytes(self, bytes: &[u8]) -> Found {
        self.scan(bytes, MAX_LAYERS)
    }

    fn scan(self, text: &[u8], layers: usize) -> Found {
        if text.len() < self.shortest() {
            return Found::default();
        }
        let mut found = self.scan_as_written(text);
        if is_plain_name(text) {
            return found;
        }
        // Invisible characters can split an escape or an encoding, so they are taken out. A terminal code can also
        // swallow an encoding's first letter, so the text is searched with them too.
        add_beneath(Syntax::Invisible, text, &mut found, |visible| {
            let mut found = self.scan_as_written(visible);
            self.scan_deeper(visible, layers, &mut found);
            found
        });
        // A code that was cut short swallows a secret's first letter, while highlighting may split the rest of it.
        if has_other_terminal_code(text) {
            add_beneath(Syntax::Highlighting, text, &mut found, |plain| self.scan_as_written(plain));
        }
        self.scan_deeper(text, layers, &mut found);
        signed_urls::excuse(text, &mut found);
        found
    }

    fn scan_as_written(self, text: &[u8]) -> Found {
        let mut found = Found::default();
        if self.finds_formats {
            key_formats::scan(text, self.is_decoded, &mut found);
            if !is_plain_name(text) {
                private_keys::scan(text, &mut found);
                passwords::scan(text, &mut found);
            }
        }
        if let Some(rules) = self.rules {
            rules.apply(text, &mut found);
        }
        // Registered secrets come after the exemptions, which never apply to them.
        if let Some(spellings) = self.spellings.filter(|spellings| text.len() >= spellings.shortest()) {
            spellings.scan(text, &mut found);
            if spellings.is_encoded_near_a_break(text) {
                add_beneath(Syntax::Wrapping, text, &mut found, |joined| spellings.find_encoded(joined));
            }
        }
        found
    }

    fn scan_deeper(self, text: &[u8], layers: usize, found: &mut Found) {
        let Some(layers) = layers.checked_sub(1) else { return };
        add_beneath(Syntax::Transport, text, found, |unescaped| self.scan(unescaped, layers));
        let beneath = Self { is_decoded: true, ..self };
        let min = self.shortest_given.min(encodings::MIN_DECODED);
        encodings::scan_beneath(text, min, found, &|decoded| beneath.scan(decoded, layers));
    }
}

/// Whether `text` is a name such as `lookup_order`, as most members' names are.
/// It has no room for a URL, a header, an escape or base64, and its letters are not all hex.
fn is_plain_name(text: &[u8]) -> bool {
    text.len() < 36
        && text.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'_'))
        && text.iter().any(|byte| matches!(byte, b'g'..=b'w'))
}

/// Adds what `scan` finds once one layer of `syntax` is undone.
pub(super) fn add_beneath(syntax: Syntax, text: &[u8], found: &mut Found, scan: impl FnOnce(&[u8]) -> Found) {
    let Some(mut decoded) = syntax.decode(text) else { return };
    let mut hits = scan(&decoded).into_disjoint();
    if !hits.is_empty() {
        decoded.zeroize();
        syntax.trace(text, hits.iter_mut().map(|hit| &mut hit.range));
        found.hits.append(&mut hits);
    }
}
