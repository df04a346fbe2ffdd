//! `pattern`: regular expressions that match whole strings, compiled within a budget.

mod alphabet;
mod cost;
mod engine;

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use regex_automata::nfa::thompson::{Compiler, NFA, WhichCaptures};
use regex_syntax::ast::parse::ParserBuilder;
use regex_syntax::hir::translate::Translator;
use regex_syntax::hir::{Hir, Look};

use self::alphabet::Alphabet;
use self::engine::Engine;

const MAX_SOURCE_BYTES: usize = 64 << 10;
const MAX_NESTING: u32 = 128;

/// The limit for each step of compiling one pattern.
const MAX_PATTERN_BYTES: usize = 4 << 20;

/// The limit for all of a manifest's patterns.
const MAX_TOTAL_BYTES: usize = 32 << 20;

/// What even the smallest pattern takes besides its automaton.
const OVERHEAD_BYTES: usize = 2 << 10;

/// How much a manifest may spend on making its patterns faster. Past it they are only slower.
const TUNING_BUDGET: usize = 16 << 20;

/// A compiled pattern. Cloning it is cheap, and matching takes time linear in the text.
#[derive(Clone)]
pub(crate) struct Pattern(Arc<Compiled>);

struct Compiled {
    source: String,
    engine: Engine,
}

impl Pattern {
    /// Whether the pattern matches all of `text`.
    #[inline]
    pub fn is_match(&self, text: &str) -> bool {
        self.0.engine.is_match(text)
    }

    /// The pattern as the manifest wrote it.
    pub fn source(&self) -> &str {
        &self.0.source
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pattern").field(&self.source()).finish()
    }
}

/// Compiles the patterns of one manifest, each distinct one once.
pub(super) struct Patterns {
    known: HashMap<String, Pattern>,
    compiler: Compiler,
    bytes_left: usize,
    tuning_left: usize,
}

impl Patterns {
    pub fn new() -> Self {
        let mut compiler = Compiler::new();
        let config = NFA::config().utf8(false).which_captures(WhichCaptures::None);
        compiler.configure(config.nfa_size_limit(Some(MAX_PATTERN_BYTES)));
        Self { known: HashMap::default(), compiler, bytes_left: MAX_TOTAL_BYTES, tuning_left: TUNING_BUDGET }
    }

    /// The error gives the cause and the remedy.
    pub fn compile(&mut self, source: &str) -> Result<Pattern, String> {
        if let Some(known) = self.known.get(source) {
            return Ok(known.clone());
        }
        // Anchoring the parsed form, and not the text, leaves `a)|(b` and `(?x)#` nothing to escape from.
        let whole = Hir::concat(vec![Hir::look(Look::Start), self.parse(source)?, Hir::look(Look::End)]);
        let engine = self.build(whole)?;
        let pattern = Pattern(Arc::new(Compiled { source: source.to_owned(), engine }));
        self.known.insert(source.to_owned(), pattern.clone());
        Ok(pattern)
    }

    fn parse(&mut self, source: &str) -> Result<Hir, String> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(format!(
                "a pattern may be {} KiB long; for many values use `one_of`",
                MAX_SOURCE_BYTES >> 10
            ));
        }
        let invalid = |cause: &dyn fmt::Display, at: usize| {
            format!("{cause}, at character {at} of the pattern; the syntax is that of Rust's regex crate")
        };
        let parsed = ParserBuilder::new().nest_limit(MAX_NESTING).build().parse(source);
        let ast = parsed.map_err(|error| invalid(error.kind(), error.span().start.column))?;
        self.spend(cost::of_translating(&ast))?;
        Translator::new()
            .translate(source, &ast)
            .map_err(|error| invalid(error.kind(), error.span().start.column))
    }

    fn build(&mut self, hir: Hir) -> Result<Engine, String> {
        let (alphabet, hir) = Alphabet::of(&hir).map_or((None, hir), |(alphabet, hir)| (Some(alphabet), hir));
        let foreseen = cost::of_building(&hir);
        self.spend(foreseen)?;
        let nfa = self.compiler.build_from_hir(&hir).map_err(|_| too_costly())?;
        self.spend(nfa.memory_usage().saturating_sub(foreseen))?;
        self.spend(alphabet.as_ref().map_or(0, Alphabet::memory_usage).saturating_add(OVERHEAD_BYTES))?;
        Engine::new(nfa, alphabet, &mut self.tuning_left)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        if bytes > MAX_PATTERN_BYTES {
            return Err(too_costly());
        }
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(|| {
            let limit = MAX_TOTAL_BYTES >> 20;
            format!(
                "the manifest's patterns are too large together: the limit is {limit} MiB compiled; {CHEAPER}"
            )
        })?;
        Ok(())
    }
}

const CHEAPER: &str = "use `max_length` in place of a long count, `[A-Za-z]` in place of `\\w` or `\\pL`, or `(?-u:\\b)` for `\\b`";

fn too_costly() -> String {
    format!("the pattern is too large: the limit is {} MiB compiled; {CHEAPER}", MAX_PATTERN_BYTES >> 20)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded::seeded;

    fn compile(source: &str) -> Pattern {
        Patterns::new().compile(source).unwrap()
    }

    #[test]
    fn a_pattern_matches_the_whole_string_and_cannot_escape_that() {
        for (source, matching, other) in [
            ("a|ab", "ab", "abc"),
            ("S-[0-9]{1,8}", "S-1842", "S-1\n"),
            ("(?x) a # the rest is a comment", "a", "ab"),
            ("(?m)^a$", "a", "a\nb"),
            ("a*?", "aaa", "ba"),
            ("", "", "a"),
            (r"\w{1,64}", "Zoë", "Zoë!"),
            (r"\bé+\b", "éé", "é é"),
        ] {
            let pattern = compile(source);
            assert!(pattern.is_match(matching) && !pattern.is_match(other), "{source}");
        }
        assert!(Patterns::new().compile("a)|(b").is_err());
    }

    #[test]
    fn long_counts_are_exact() {
        let pattern = compile(".{0,2000}");
        assert!(pattern.is_match(&"é".repeat(2000)) && !pattern.is_match(&"é".repeat(2001)));
    }

    #[test]
    fn a_pattern_with_more_letters_than_a_byte_has_is_still_exact() {
        let letter = |n: u32| char::from_u32(0x4e00 + 2 * n).unwrap();
        // Each character of a literal is a set of its own. Eight classes tell 256 groups apart.
        for count in [126, 127, 128, 129] {
            let text: String = (0..count).map(letter).collect();
            let pattern = compile(&text);
            assert!(pattern.is_match(&text));
            for wrong in [letter(0), letter(count), 'é'] {
                assert!(!pattern.is_match(&text.replace(letter(count - 1), &wrong.to_string())), "{count}");
            }
        }
        let class = |bit: u32| (0..256).filter(|n| n >> bit & 1 == 1).map(letter).collect::<String>();
        let pattern = compile(&(0..8).map(|bit| format!("[{}]", class(bit))).collect::<String>());
        (0..256).for_each(|n| assert_eq!(pattern.is_match(&letter(n).to_string().repeat(8)), n == 255));
    }

    #[test]
    fn a_class_takes_the_same_characters_as_in_the_regex_crate() {
        let source = r"[\w--\p{Greek}]|\s|[\x7f-\x{81}\x{d7ff}-\x{e000}\x{10ffff}]|\p{Sm}x";
        let (pattern, reference) = (compile(source), regex::Regex::new(&format!("^(?:{source})$")).unwrap());
        for text in ('\0'..='\u{3100}').chain('\u{d7fe}'..='\u{e001}').chain('\u{10fffe}'..=char::MAX) {
            let text = text.to_string();
            assert_eq!(pattern.is_match(&text), reference.is_match(&text), "{text:?}");
        }
    }

    #[test]
    fn equal_patterns_are_compiled_once() {
        let mut patterns = Patterns::new();
        assert!(Arc::ptr_eq(&patterns.compile("a+").unwrap().0, &patterns.compile("a+").unwrap().0));
    }

    fn any_source() -> impl Strategy<Value = String> {
        let atoms = [
            "a",
            "é",
            "漢",
            "[à-ü漢]",
            r"\PL",
            ".",
            "[^a]",
            "[^é]",
            r"\w",
            r"\d",
            r"\b",
            r"(?-u:\B)",
            "^",
            "(?m:$)",
            "(?i:É)",
            " ",
            "",
        ];
        proptest::sample::select(atoms.to_vec()).prop_map(str::to_owned).prop_recursive(3, 8, 2, |inner| {
            let repeat = proptest::sample::select(vec!["*", "+?", "?", "{2}"]);
            prop_oneof![
                (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("{a}{b}")),
                (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("(?:{a}|{b})")),
                (inner, repeat).prop_map(|(a, repeat)| format!("({a}){repeat}")),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 160, ..seeded() })]

        #[test]
        fn tuned_or_not_it_agrees_with_the_regex_crate(
            source in any_source(),
            texts in proptest::collection::vec("[aéÉ漢٣😀1 \n]{0,3}", 60),
        ) {
            let reference = regex::Regex::new(&format!(r"\A(?:{source})\z")).unwrap();
            let untuned = Patterns { tuning_left: 0, ..Patterns::new() }.compile(&source).unwrap();
            let tuned = compile(&source);
            for text in &texts {
                prop_assert_eq!(tuned.is_match(text), reference.is_match(text), "{:?}", text);
                prop_assert_eq!(untuned.is_match(text), reference.is_match(text), "{:?}", text);
            }
        }
    }
}
