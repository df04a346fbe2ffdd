//! What a manifest's `secrets` section says: more formats to look for, and values that are no secret.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use regex_syntax::hir::{Hir, HirKind};

use super::found::Found;
use super::shapes::is_placeholder;
use crate::digest::Digest;
use crate::text::escapes::{MAX_LAYERS, Syntax};

const MAX_FORMATS: usize = 64;
const MAX_PATTERN_BYTES: usize = 512;
const MAX_COMPILED_BYTES: usize = 256 << 10;

/// A shorter match would be found in ordinary text.
pub(super) const MIN_MATCH: usize = 8;

/// A bound on a match is a bound on how far each search reads ahead, which keeps the whole linear.
pub(super) const MAX_MATCH: usize = 1024;

/// A manifest's own formats and exemptions.
#[derive(Clone, Debug, Default)]
pub(crate) struct SecretRules {
    /// By their patterns' text.
    formats: BTreeMap<String, Format>,
    /// Only the SHA-256 of each value is kept, so that no report or log repeats it.
    exempt: BTreeSet<Digest>,
}

#[derive(Clone, Debug)]
struct Format {
    regex: Regex,
    /// How many bytes of a match the pattern spells out, such as `acme_live_`. A placeholder comes after them.
    prefix: usize,
}

impl SecretRules {
    /// Adds a regular expression over ASCII. The error gives the cause and the remedy.
    pub fn add_format(&mut self, pattern: &str) -> Result<(), String> {
        if self.formats.len() >= MAX_FORMATS || pattern.len() > MAX_PATTERN_BYTES {
            return Err(format!(
                "the limit is {MAX_FORMATS} formats, of at most {MAX_PATTERN_BYTES} bytes each"
            ));
        }
        let parsed =
            syntax::parse_with(pattern, &syntax::Config::new().unicode(false).utf8(false).nest_limit(32))
                .map_err(|error| {
                    let text = error.to_string();
                    let cause = text.rsplit("error: ").next().unwrap_or_default();
                    format!("{cause}; the syntax is that of Rust's regex crate, without Unicode classes")
                })?;
        let properties = parsed.properties();
        if properties.minimum_len().is_none_or(|length| length < MIN_MATCH) {
            return Err(format!(
                "a format must match {MIN_MATCH} bytes or more: less would match ordinary text"
            ));
        }
        if properties.maximum_len().is_none_or(|length| length > MAX_MATCH) {
            return Err(format!(
                "a format may match at most {MAX_MATCH} bytes: bound each repeat, as in `{{20,200}}`"
            ));
        }
        if properties.look_set().contains_anchor() {
            return Err(
                "a format is searched for inside longer text, so it cannot be anchored: remove `^` and `$`"
                    .to_owned(),
            );
        }
        let config = Regex::config().utf8_empty(false).nfa_size_limit(Some(MAX_COMPILED_BYTES));
        let regex = Regex::builder().configure(config).build_from_hir(&parsed).map_err(|_| {
            format!("the format is too large: the limit is {} KiB compiled", MAX_COMPILED_BYTES >> 10)
        })?;
        self.formats.insert(pattern.to_owned(), Format { regex, prefix: literal_prefix(&parsed) });
        Ok(())
    }

    /// Exempts a value, given as itself or as `sha256:` and its digest in hex.
    pub fn add_exempt(&mut self, value: &str) -> Result<(), String> {
        let digest = if value.starts_with("sha256:") {
            value.parse().map_err(|_| "expected 64 lower-case hex digits after `sha256:`")?
        } else if value.is_empty() || value.trim() != value {
            return Err("an exempt value cannot be empty, or have whitespace around it".to_owned());
        } else {
            Digest::of(value.as_bytes())
        };
        self.exempt.insert(digest);
        Ok(())
    }

    /// The patterns, sorted.
    pub fn formats(&self) -> impl Iterator<Item = &str> {
        self.formats.keys().map(String::as_str)
    }

    /// The digests of the exempt values.
    pub fn exempt(&self) -> &BTreeSet<Digest> {
        &self.exempt
    }

    pub(super) fn has_formats(&self) -> bool {
        !self.formats.is_empty()
    }

    pub(super) fn add_formats_of(&mut self, other: &Self) {
        for (pattern, format) in &other.formats {
            self.formats.entry(pattern.clone()).or_insert_with(|| format.clone());
        }
    }

    /// Adds the matches of these formats to `found`, and then drops each hit whose value is exempt.
    pub(super) fn apply(&self, text: &[u8], found: &mut Found) {
        for Format { regex, prefix } in self.formats.values() {
            for hit in regex.find_iter(text) {
                let body = text.get(hit.start().saturating_add(*prefix)..hit.end()).unwrap_or_default();
                if body.len() < MIN_MATCH || !is_placeholder(body) {
                    found.add("a secret in one of the manifest's formats", hit.range());
                }
            }
        }
        if !self.exempt.is_empty() {
            found.hits.retain(|hit| !text.get(hit.range.clone()).is_some_and(|value| self.exempts(value)));
        }
    }

    /// Whether `value` is exempt, as it stands or once its escapes are undone.
    fn exempts(&self, value: &[u8]) -> bool {
        let layers = iter::successors(Some(value.to_vec()), |escaped| Syntax::Transport.decode(escaped));
        layers.take(MAX_LAYERS).any(|value| self.exempt.contains(&Digest::of(&value)))
    }
}

fn literal_prefix(pattern: &Hir) -> usize {
    let HirKind::Concat(parts) = pattern.kind() else { return 0 };
    match parts.iter().map(Hir::kind).find(|part| !matches!(part, HirKind::Look(_))) {
        Some(HirKind::Literal(literal)) => literal.0.len(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_exempt_value_is_no_format() {
        let mut rules = super::SecretRules::default();
        rules.exempt.insert(crate::Digest::of(b"a"));
        assert!(!rules.has_formats());
    }
}
