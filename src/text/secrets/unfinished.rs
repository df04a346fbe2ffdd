//! Whether a text could end in the middle of a secret, so that more of it must be awaited.

use std::collections::BTreeMap;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, MatchKind};

use super::rules::MAX_MATCH;
use super::set::{Registered, Secrets};
use super::{encodings, passwords, private_keys};
use crate::text::escapes::{MAX_LAYERS, Syntax, ends_in_terminal_code, has_other_terminal_code};

/// Past this many bytes, a stream looks for a cut only once the held text has grown by an eighth. That keeps the
/// work linear.
const EAGER_BYTES: usize = 256;

/// The length that a stream's held text must reach, once no cut has been found in `held` bytes.
pub(crate) fn next_try_after(held: usize) -> usize {
    if held > EAGER_BYTES { held.saturating_add(held / 8) } else { 0 }
}

/// Keeps an automaton for each of the manifests' formats, or `None` for one that could not be built.
#[derive(Default)]
pub(crate) struct UnfinishedSecrets(BTreeMap<String, Option<(DFA, Cache)>>);

impl UnfinishedSecrets {
    /// Whether part of a secret may end `text`, which itself ends between two words. No vendor's key has more
    /// than one word.
    pub fn may_end(&mut self, text: &str, secrets: &Secrets) -> bool {
        self.may_end_bytes(text.as_bytes(), secrets)
    }

    pub(super) fn may_end_bytes(&mut self, text: &[u8], secrets: &Secrets) -> bool {
        self.may_end_beneath(text, MAX_LAYERS, secrets)
    }

    /// Reads `text` in each way that the scanner does. A terminal code can swallow a secret's first letter, so one
    /// reading cannot stand for the others.
    fn may_end_beneath(&mut self, text: &[u8], layers: usize, secrets: &Secrets) -> bool {
        if ends_in_terminal_code(&[text, b"m"].concat()) {
            return true;
        }
        let plain = has_other_terminal_code(text).then(|| Syntax::Highlighting.decode(text)).flatten();
        if plain.is_some_and(|plain| self.may_end_as_written(&plain, secrets)) {
            return true;
        }
        [Some(text), Syntax::Invisible.decode(text).as_deref()].into_iter().flatten().any(|reading| {
            self.may_end_as_written(reading, secrets)
                || layers.checked_sub(1).is_some_and(|layers| {
                    let unescaped = Syntax::Transport.decode(reading);
                    unescaped.is_some_and(|unescaped| self.may_end_beneath(&unescaped, layers, secrets))
                })
        })
    }

    fn may_end_as_written(&mut self, text: &[u8], secrets: &Secrets) -> bool {
        let spellings = secrets.registered.as_deref().map(Registered::spellings);
        let mut formats = secrets.rules.iter().flat_map(|rules| rules.formats());
        passwords::may_go_on(text)
            || private_keys::may_go_on(text)
            || encodings::may_go_on(text, secrets.scanner().shortest())
            || spellings.is_some_and(|spellings| spellings.is_begun_at_end(text))
            || formats.any(|pattern| self.may_match_on(pattern, text).unwrap_or(true))
    }

    /// Whether a match of `pattern` could begin in `text` and go on after it. `None` if that cannot be told.
    fn may_match_on(&mut self, pattern: &str, text: &[u8]) -> Option<bool> {
        let (dfa, cache) = self.0.entry(pattern.to_owned()).or_insert_with(|| automaton(pattern)).as_mut()?;
        for start in text.len().saturating_sub(MAX_MATCH)..text.len() {
            let input = Input::new(text).range(start..).anchored(Anchored::Yes);
            let mut state = dfa.start_state_forward(cache, &input).ok()?;
            let mut rest = text.get(start..)?.iter();
            while !state.is_dead() {
                let Some(byte) = rest.next() else { return Some(true) };
                state = dfa.next_state(cache, state, *byte).ok()?;
            }
        }
        Some(false)
    }
}

fn automaton(pattern: &str) -> Option<(DFA, Cache)> {
    let dfa = DFA::builder()
        .configure(DFA::config().match_kind(MatchKind::All))
        .syntax(syntax::Config::new().unicode(false).utf8(false))
        .thompson(thompson::Config::new().utf8(false))
        .build(pattern)
        .ok()?;
    let cache = dfa.create_cache();
    Some((dfa, cache))
}
