//! Whether a command is the one that a rule means to catch, however its words are arranged.

use super::word::base_name;
use super::{Directories, Word};

/// Git's global options that take the next word. No other does.
const GIT_VALUED_OPTIONS: &[&str] = &[
    "-C",
    "-c",
    "--attr-source",
    "--config-env",
    "--git-dir",
    "--namespace",
    "--shallow-file",
    "--super-prefix",
    "--work-tree",
];

/// Programs, and their options that only say which repository or cluster a subcommand is about. Each takes a value.
const TARGET_OPTIONS: &[(&str, &[&str])] = &[
    ("gh", &["-R", "--repo"]),
    ("glab", &["-R", "--repo"]),
    ("kubectl", &["-n", "--namespace", "--context"]),
];

/// Up to this many letters after one dash may be given apart, as `-r -f`. More may be a name, as `-delete` is.
const MAX_SPREAD_LETTERS: usize = 3;

/// A command that a script may run, itself or through another program.
#[derive(Debug)]
pub(crate) struct Invocation {
    /// Never empty.
    pub words: Vec<Word>,
    pub directories: Directories,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Match<'a> {
    No,
    /// It depends on what cannot be known.
    Maybe,
    Yes {
        /// The words after the subcommand that the prefix did not take.
        rest: Vec<&'a Word>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Found {
    No,
    Maybe,
    Yes,
}

impl Invocation {
    /// A quick test of whether a prefix that starts with some program could match, for scanning a long list.
    pub(crate) fn may_run(&self) -> impl Fn(&str) -> bool {
        let name =
            self.words.first().and_then(Word::base_name).map(program_name).unwrap_or_default().as_bytes();
        move |program| {
            let program = program.strip_suffix(".exe").unwrap_or(program);
            program.bytes().rev().zip(name.iter().rev()).all(|(wanted, own)| wanted.eq_ignore_ascii_case(own))
        }
    }

    /// `words` less options such as `-R acme/app`, so that `gh -R acme/app pr view` starts with `pr view`.
    pub(crate) fn without_targets<'a>(&self, words: &[&'a Word]) -> impl Iterator<Item = &'a Word> {
        let program = self.words.first().and_then(Word::base_name);
        let known = TARGET_OPTIONS.iter().find(|(name, _)| program == Some(name));
        let options = known.map_or(&[][..], |(_, options)| options);
        let mut rest = words;
        std::iter::from_fn(move || {
            while let [option, Word::Literal(_), later @ ..] = rest
                && option.literal().is_some_and(|name| options.contains(&name))
            {
                rest = later;
            }
            rest.split_off_first().copied()
        })
    }

    /// The prefix's program may be named by any path, its options may stand anywhere, and other options may stand
    /// before and between its other words.
    pub(crate) fn matches(&self, prefix: &[impl AsRef<str>]) -> Match<'_> {
        let (Some((program, args)), Some((wanted, prefix))) =
            (self.words.split_first(), prefix.split_first())
        else {
            return Match::Yes { rest: self.words.iter().collect() };
        };
        let Some(name) = program.base_name().map(program_name) else { return Match::Maybe };
        if !name.eq_ignore_ascii_case(program_name(wanted.as_ref())) {
            return Match::No;
        }
        if let Some((head, rest)) = args.split_at_checked(prefix.len())
            && head.iter().zip(prefix).all(|(word, wanted)| word.literal() == Some(wanted.as_ref()))
        {
            return Match::Yes { rest: rest.iter().collect() };
        }
        let mut search =
            Search { args, is_git: name.eq_ignore_ascii_case("git"), taken: vec![false; args.len()] };
        let (mut found, mut operands) = (Found::Yes, Vec::new());
        let mut prefix = prefix.iter().map(AsRef::as_ref).filter(|word| *word != "--").peekable();
        while let Some(wanted) = prefix.next() {
            if !is_option(wanted) {
                operands.push(wanted);
                continue;
            }
            let (option, value) =
                wanted.split_once('=').map_or((wanted, None), |(name, value)| (name, Some(value)));
            found = found.min(match value {
                Some(value) => search.option_with_value(option, value),
                // The prefix does not say whether its next word is this option's value.
                None => match prefix.peek().filter(|next| !is_option(next)) {
                    Some(next) => match search.option_with_value(option, next) {
                        Found::No => search.option(option),
                        with_value => {
                            prefix.next();
                            with_value
                        }
                    },
                    None => search.option(option),
                },
            });
        }
        let (operands_found, end) = search.operands(&operands);
        match found.min(operands_found) {
            Found::No => Match::No,
            Found::Maybe => Match::Maybe,
            Found::Yes => {
                let later = args.iter().zip(search.taken).skip(end);
                Match::Yes { rest: later.filter(|(_, is_taken)| !is_taken).map(|(word, _)| word).collect() }
            }
        }
    }
}

pub(super) fn program_name(path: &str) -> &str {
    let name = base_name(path);
    name.strip_suffix(".exe").unwrap_or(name)
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

/// The letters of short options such as `-rf`, and of any value that is attached to them.
fn letters(word: &str) -> &str {
    let letters = word.strip_prefix('-').unwrap_or_default();
    letters.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default()
}

/// Whether `given` is the option `wanted`, or holds it.
fn names_option(given: &str, wanted: &str) -> Found {
    let given = given.split('=').next().unwrap_or(given);
    // Go's programs take a long option after one dash or two.
    let (given_name, wanted_name) = (given.trim_start_matches('-'), wanted.trim_start_matches('-'));
    if !is_option(given) || given_name.is_empty() {
        Found::No
    } else if given == wanted || (given_name == wanted_name && wanted_name.len() > 1) {
        Found::Yes
    } else if given.starts_with("--") {
        // GNU's programs and git take any start of a name that is not ambiguous.
        if wanted.starts_with(given) { Found::Maybe } else { Found::No }
    } else if !wanted.starts_with("--") && wanted_name.chars().all(|letter| letters(given).contains(letter)) {
        Found::Yes
    } else {
        Found::No
    }
}

struct Search<'a> {
    args: &'a [Word],
    is_git: bool,
    /// Which of `args` are the prefix's options and their values.
    taken: Vec<bool>,
}

impl<'a> Search<'a> {
    /// The words up to a `--` that cannot be an option's value.
    fn before_operands(&self) -> impl Iterator<Item = (usize, &'a Word)> + use<'a> {
        let mut follows_option = false;
        self.args.iter().enumerate().take_while(move |(_, word)| {
            let is_end = word.literal() == Some("--") && !follows_option;
            follows_option = word.may_start_with("-");
            !is_end
        })
    }

    fn take(&mut self, index: usize) {
        if let Some(is_taken) = self.taken.get_mut(index) {
            *is_taken = true;
        }
    }

    fn option(&mut self, wanted: &str) -> Found {
        let spread = letters(wanted);
        if (2..=MAX_SPREAD_LETTERS).contains(&spread.len()) && wanted.strip_prefix('-') == Some(spread) {
            return spread
                .chars()
                .map(|letter| self.option(&format!("-{letter}")))
                .min()
                .unwrap_or(Found::No);
        }
        let mut best = Found::No;
        for (index, word) in self.before_operands() {
            let found = Self::is_named(word, wanted);
            if found == Found::Yes {
                self.take(index);
            }
            best = best.max(found);
        }
        best
    }

    fn is_named(word: &Word, wanted: &str) -> Found {
        match word.literal() {
            Some(given) => names_option(given, wanted),
            None if word.is_open() => Found::Maybe,
            None if word.start().contains('=') => names_option(word.start(), wanted),
            None if word.may_be(wanted) || word.start().starts_with('-') => Found::Maybe,
            None => Found::No,
        }
    }

    /// `-X POST`, `-XPOST` or `--method=POST`.
    fn option_with_value(&mut self, option: &str, value: &str) -> Found {
        let mut best = Found::No;
        for (index, word) in self.before_operands() {
            let next_index = index.saturating_add(1);
            let attached = word.literal().and_then(|given| given.strip_suffix(value));
            let (found, last) = match (attached, self.args.get(next_index)) {
                (Some(given), _) if names_option(given, option) > Found::No => {
                    (names_option(given, option), index)
                }
                _ if word.literal().is_none() => (Self::is_named(word, option).min(Found::Maybe), index),
                (_, Some(next)) => (Self::is_named(word, option).min(Self::is(next, value)), next_index),
                (_, None) => continue,
            };
            if found == Found::Yes {
                self.take(index);
                self.take(last);
            }
            best = best.max(found);
        }
        best
    }

    fn is(word: &Word, wanted: &str) -> Found {
        match word.literal() {
            Some(given) if given == wanted => Found::Yes,
            _ if word.may_be(wanted) => Found::Maybe,
            _ => Found::No,
        }
    }

    /// Whether `wanted` are the first words that are neither options nor their values, and where they end. Few
    /// programs' options are known, so each is read both with a value and without.
    fn operands(&self, wanted: &[&str]) -> (Found, usize) {
        if wanted.is_empty() {
            return (Found::Yes, 0);
        }
        // For each of `wanted`, whether some reading of the words so far expects it next.
        let mut expected = vec![Found::No; wanted.len()];
        expected.iter_mut().take(1).for_each(|first| *first = Found::Yes);
        let (mut best, mut previous, mut is_global) = (Found::No, None::<&Word>, self.is_git);
        for (index, (word, is_taken)) in self.args.iter().zip(&self.taken).enumerate() {
            let is_value = match previous.replace(word) {
                Some(option) if is_global && option.literal().is_some() => {
                    if GIT_VALUED_OPTIONS.contains(&option.text()) { Found::Yes } else { Found::No }
                }
                Some(option) if option.may_start_with("-") && !option.start().contains('=') => Found::Maybe,
                _ => Found::No,
            };
            // `cargo +nightly publish`
            let is_option = word.start().starts_with(['-', '+']);
            let can_skip = match word {
                _ if *is_taken || is_option || is_value > Found::No => Found::Yes,
                Word::Unknown(_) if word.may_start_with("-") => Found::Maybe,
                // With `nullglob` it may be no word at all.
                Word::Glob(_) => Found::Maybe,
                _ => Found::No,
            };
            is_global &= can_skip > Found::No;
            if word.is_open()
                || (matches!(word, Word::Glob(_)) && wanted.iter().all(|text| word.may_be(text)))
            {
                best = Found::Maybe;
            }
            let mut advanced = Found::No;
            for (state, text) in expected.iter_mut().zip(wanted) {
                let here = if is_value == Found::Yes { Found::No } else { Self::is(word, text).min(*state) };
                *state = can_skip.min(*state).max(advanced);
                advanced = here;
            }
            if advanced == Found::Yes {
                return (Found::Yes, index.saturating_add(1));
            }
            best = best.max(advanced);
            if expected.iter().all(|state| *state == Found::No) {
                break;
            }
        }
        (best, 0)
    }
}
