//! Runs a pattern's automaton by the fastest means that can answer.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::OnceLock;

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson::NFA;
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::util::pool::Pool;
use regex_automata::util::primitives::StateID;
use regex_automata::util::start;
use regex_automata::{Anchored, Input, MatchKind, hybrid};

use super::alphabet::Alphabet;

const MAX_TABLE_BYTES: usize = 128 << 10;

/// Bounds the sets of automaton states that building a table keeps, and so the time that it takes.
const MAX_SETS_BYTES: usize = 32 << 10;

/// What one thread may keep of the lazily built table of one pattern.
const LAZY_CACHE_BYTES: usize = 256 << 10;

type NewCache = Box<dyn Fn() -> hybrid::dfa::Cache + Send + Sync + UnwindSafe + RefUnwindSafe>;

/// Three engines over one automaton. Each may pass a text on to the next.
pub(super) struct Engine {
    /// What the automaton reads. Without one, it reads UTF-8 and has no table.
    alphabet: Option<Alphabet>,
    /// Needs no scratch space, so threads share nothing that changes.
    table: Option<Table>,
    /// Made on first use, since most patterns have a table.
    lazy: OnceLock<Option<Box<Lazy>>>,
    general: PikeVM,
}

impl Engine {
    pub fn new(nfa: NFA, alphabet: Option<Alphabet>, tuning_left: &mut usize) -> Result<Self, String> {
        let table = alphabet.as_ref().and_then(|_| Table::new(&nfa, tuning_left));
        let general = PikeVM::new_from_nfa(nfa).map_err(|cause| cause.to_string())?;
        Ok(Self { alphabet, table, lazy: OnceLock::new(), general })
    }

    #[inline]
    pub fn is_match(&self, text: &str) -> bool {
        match (&self.alphabet, &self.table) {
            (Some(alphabet), Some(table)) => table.is_match(alphabet.spell(text)),
            _ => self.search(text),
        }
    }

    fn search(&self, text: &str) -> bool {
        let alphabet = self.alphabet.as_ref().filter(|_| !text.is_ascii());
        let spelled: Option<Vec<u8>> = alphabet.map(|alphabet| alphabet.spell(text).collect());
        let input = Input::new(spelled.as_deref().unwrap_or(text.as_bytes())).anchored(Anchored::Yes);
        let lazy = self.lazy.get_or_init(|| Lazy::new(self.general.get_nfa()).map(Box::new));
        let answer = lazy.as_ref().and_then(|lazy| lazy.is_match(&input));
        answer.unwrap_or_else(|| self.general.is_match(&mut self.general.create_cache(), input))
    }
}

/// A table that is built as texts need it.
struct Lazy {
    dfa: hybrid::dfa::DFA,
    caches: Pool<hybrid::dfa::Cache, NewCache>,
}

impl Lazy {
    fn new(nfa: &NFA) -> Option<Self> {
        let config = hybrid::dfa::Config::new()
            .match_kind(MatchKind::All)
            .unicode_word_boundary(true)
            .cache_capacity(LAZY_CACHE_BYTES)
            .skip_cache_capacity_check(true);
        let dfa = hybrid::dfa::Builder::new().configure(config).build_from_nfa(nfa.clone()).ok()?;
        let for_caches = dfa.clone();
        Some(Self { dfa, caches: Pool::new(Box::new(move || for_caches.create_cache())) })
    }

    /// `None` at a Unicode word boundary in text that is not ASCII.
    fn is_match(&self, input: &Input<'_>) -> Option<bool> {
        self.dfa.try_search_fwd(&mut self.caches.get(), input).ok().map(|found| found.is_some())
    }
}

struct Table {
    dfa: dense::DFA<Vec<u32>>,
    start: StateID,
}

impl Table {
    fn new(nfa: &NFA, tuning_left: &mut usize) -> Option<Self> {
        if *tuning_left == 0 {
            return None;
        }
        let config = dense::Config::new()
            .start_kind(StartKind::Anchored)
            .match_kind(MatchKind::All)
            .accelerate(false)
            .dfa_size_limit(Some(MAX_TABLE_BYTES))
            .determinize_size_limit(Some(MAX_SETS_BYTES));
        let dfa = dense::Builder::new().configure(config).build_from_nfa(nfa).ok();

        // Building steps through each row's set of states once for each class of bytes.
        let bytes = dfa.as_ref().map_or(MAX_TABLE_BYTES, dense::DFA::memory_usage);
        let rows = dfa.as_ref().map_or(usize::MAX, |dfa| bytes.div_ceil(size_of::<u32>()) >> dfa.stride2());
        let sets = rows.saturating_mul(nfa.states().len()).min(MAX_SETS_BYTES);
        let steps = sets.saturating_mul(nfa.byte_classes().alphabet_len());
        *tuning_left = tuning_left.saturating_sub(bytes.saturating_add(steps / 4));

        let dfa = dfa?;
        let start = dfa.start_state(&start::Config::new().anchored(Anchored::Yes)).ok()?;
        Some(Self { dfa, start })
    }

    #[inline]
    fn is_match(&self, letters: impl Iterator<Item = u8>) -> bool {
        let mut state = self.start;
        for letter in letters {
            state = self.dfa.next_state(state, letter);
            if self.dfa.is_dead_state(state) {
                return false;
            }
        }
        self.dfa.is_match_state(self.dfa.next_eoi_state(state))
    }
}
