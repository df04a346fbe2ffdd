//! The checks on commands: `argv` and `shell`.
//!
//! A list of commands is used in two ways. As an allowlist it *admits*: everything that a value does must be listed,
//! and what cannot be known fails. Under `when` or `not` it *catches*: one listed command anywhere in the value is a
//! match, and so is what cannot be known, since it may be that command.

use super::context::{Judge, Site};
use super::report::{Judgement, Place};
use super::usage::{Sorted, sort};
use crate::json::{Json, JsonValue};
use crate::manifest::constraint::{Check, Command, Constraint, Shell, Type, Usage};
use crate::path::{Expander, PathAccess};
use crate::rule::Rule;
use crate::shell::{self, Access, Glob, Invocation, Match, Piece, Reason, Script, Word};
use crate::text::excerpt;

/// Programs with no option that writes or runs anything. So it does no harm if `*.rs` matches a file `-x.rs`.
const WITH_HARMLESS_OPTIONS: &[&str] =
    &["cat", "du", "echo", "egrep", "fgrep", "grep", "head", "ls", "nl", "stat", "tail", "wc"];

/// More programs that take a path as it is. Any other may expand a glob that the shell found no match for, as git does.
const WITHOUT_WILDCARDS: &[&str] = &[
    "awk",
    "chmod",
    "cmp",
    "cp",
    "cut",
    "diff",
    "file",
    "find",
    "jq",
    "md5sum",
    "mv",
    "od",
    "rg",
    "rm",
    "sed",
    "sha256sum",
    "sort",
    "tac",
    "touch",
];

/// The most globs that may confine one search. Each is checked with each folder.
const MAX_FILTERS: usize = 32;

/// One command, as its entry judges it.
#[derive(Clone, Copy)]
struct Line<'a, 'l> {
    /// The check on the argument that holds the command.
    site: Site<'l>,
    entry: &'a Command,
    words: &'l [Word],
}

impl Line<'_, '_> {
    /// Runs `judge` at the place of the word at `index`.
    fn at(&self, index: usize, judge: impl FnOnce(Site<'_>) -> Judgement) -> Judgement {
        let place = if matches!(self.site.check, Check::Shell(_)) {
            Place::Word(self.site.place, &self.entry.prefix, index)
        } else {
            Place::Element(self.site.place, index)
        };
        judge(Site { place: &place, ..self.site })
    }

    fn runs_one_of(&self, programs: &[&str]) -> bool {
        self.entry.prefix.first().is_some_and(|program| programs.contains(&program.as_str()))
    }
}

// Admitting.
impl<'a> Judge<'a, '_> {
    pub(super) fn argv(
        &mut self,
        site: Site<'_>,
        value: JsonValue<'_>,
        commands: &'a [Command],
    ) -> Judgement {
        if self.catching {
            return self.catch(site, value, commands);
        }
        let words = match value.as_str().map(shell::split) {
            Some(Ok(words)) => Some(words.into_iter().map(Word::Literal).collect::<Vec<_>>()),
            Some(Err(cause)) => {
                return self.fail(site, Judgement::UNSURE, || format!("is not one plain command: {cause}"));
            }
            None => array_words(value)
                .map(|words| words.into_iter().map(|word| Word::Literal(word.into())).collect()),
        };
        match words {
            Some(words) => self.command(site, commands, &words),
            None => self.conclude(site, value, None),
        }
    }

    pub(super) fn shell(&mut self, site: Site<'_>, value: JsonValue<'_>, listed: &'a Shell) -> Judgement {
        let Some(text) = value.as_str() else { return self.conclude(site, value, None) };
        if self.catching {
            return self.catch(site, value, &listed.commands);
        }
        let script = match shell::read(text) {
            Ok(script) => script,
            Err(cause) => return self.fail(site, Judgement::UNSURE, || format!("cannot be read: {cause}")),
        };
        let mut all = Judgement::PASS;
        if let Some(doubt) = script.doubts.first() {
            all = self.fail(site, Judgement::UNSURE, || format!("cannot be judged: {doubt}"));
        }
        let outer = self.directories.clone();
        for command in &script.commands {
            self.directories = command.directories.clone();
            all = all | self.command(site, &listed.commands, &command.words);
        }
        let site_of_files = Site { place: &Place::Redirection(site.place), ..site };
        for file in &script.files {
            self.directories = file.directories.clone();
            let access = if file.access == Access::Read { PathAccess::Read } else { PathAccess::Write };
            all = all
                | match file.path.literal() {
                    Some(path) => self.file(site_of_files, path, access, None),
                    None => self.unknown_word(site_of_files, &file.path),
                };
        }
        self.directories = outer;
        all | self.variables(site, listed, &script)
    }

    fn variables(&mut self, site: Site<'_>, listed: &Shell, script: &Script) -> Judgement {
        let assigned =
            script.assignments.iter().find(|one| !listed.may_assign(&one.name, one.value.as_deref()));
        let used =
            || script.variables_read.iter().find(|name| !listed.lists(name)).map(|name| ("uses", name));
        match assigned.map(|one| ("sets", &one.name)).or_else(used) {
            Some((verb, name)) => self.unlisted(site, || {
                format!("{verb} the variable `{}`, which is not listed", excerpt(name, 64))
            }),
            None => Judgement::PASS,
        }
    }

    /// Reports a command or variable that is not listed. Observe mode lets it through, even if other entries check
    /// paths.
    fn unlisted(&mut self, site: Site<'_>, wrong: impl FnOnce() -> String) -> Judgement {
        self.fault(Rule::ArgumentInvalid, site.place, false, || (site.key(), wrong()));
        Judgement::FAIL
    }

    fn unknown_word(&mut self, site: Site<'_>, word: &Word) -> Judgement {
        self.fail(site, Judgement::UNSURE, || match word {
            Word::Unknown(unknown) => format!("cannot be known: {unknown}"),
            Word::Literal(_) | Word::Glob(_) => format!("cannot be known: `{word}` is a pattern"),
        })
    }

    fn command(&mut self, site: Site<'_>, commands: &'a [Command], words: &[Word]) -> Judgement {
        for entry in commands {
            let (line, agreed) = (Line { site, entry, words }, agreed(&entry.prefix, words));
            if agreed == entry.prefix.len() {
                return self.later_words(line);
            }
            // It could turn out to be this entry's command, and so must not be left to a later, wider one.
            if let Some(word) = words.get(agreed).filter(|word| word.literal().is_none() && !entry.is_open())
            {
                return self.unknown_word(site, word);
            }
        }
        self.unlisted(site, || {
            if !matches!(site.check, Check::Shell(_)) {
                return site.check.complaint().into();
            }
            // The first word that no entry has is enough, and the later ones may be private.
            let known = commands.iter().map(|entry| agreed(&entry.prefix, words)).max().unwrap_or(0);
            let shown: Vec<_> = words.iter().take(known.saturating_add(1)).map(Word::to_string).collect();
            format!("runs `{}`, which is not one of the listed commands", shown.join(" "))
        })
    }

    fn later_words(&mut self, line: Line<'a, '_>) -> Judgement {
        let Line { entry, words, .. } = line;
        let is_lost = self.directories.known().is_none();
        let is_relative = |program: &String| program.contains('/') && !program.starts_with('/');
        if is_lost && (!entry.is_open() || entry.prefix.first().is_some_and(is_relative)) {
            return line.at(0, |site| {
                self.fail(site, Judgement::UNSURE, || "runs in a directory that cannot be known".into())
            });
        }
        if !entry.is_open() && words.len() == 1 && line.runs_one_of(&["cd"]) {
            return line
                .at(0, |site| self.fail(site, Judgement::UNSURE, || "goes to the home directory".into()));
        }
        let later = || words.iter().enumerate().skip(entry.prefix.len());
        // Where any words may follow, so may the output of a command that passes, or a listed variable.
        let is_unknown = |word: &Word| matches!(word, Word::Unknown(unknown) if !entry.is_open() || matches!(unknown.reason, Reason::Tilde | Reason::Equals));
        if let Some((index, word)) = later().find(|(_, word)| is_unknown(word)) {
            return line.at(index, |site| self.unknown_word(site, word));
        }
        match &entry.rest {
            Some(rest) => {
                later().fold(Judgement::PASS, |all, (index, _)| all | self.operand(line, index, rest, false))
            }
            None if entry.usage.is_empty() => Judgement::PASS,
            None => self.some_usage(line),
        }
    }

    fn some_usage(&mut self, line: Line<'a, '_>) -> Judgement {
        let sorted = |usage| sort(usage, line.words, line.entry.prefix.len());
        let mut nearest = None;
        for usage in &line.entry.usage {
            let Ok(sorted) = sorted(usage) else { continue };
            let judgement = self.silent().usage(line, usage, &sorted);
            if judgement.passed() {
                return Judgement::PASS;
            }
            if nearest.is_none() || !judgement.failed {
                nearest = Some((usage, sorted));
            }
        }
        if let Some((usage, sorted)) = nearest {
            return self.usage(line, usage, &sorted);
        }
        let misfit = line
            .entry
            .usage
            .iter()
            .rev()
            .filter_map(|usage| sorted(usage).err())
            .max_by_key(|misfit| misfit.reached);
        let (index, wrong) = misfit.map(|misfit| (misfit.index, misfit.wrong)).unwrap_or_default();
        line.at(index, |site| self.fail(site, Judgement::FAIL, || wrong))
    }

    fn usage(&mut self, line: Line<'a, '_>, usage: &'a Usage, sorted: &Sorted<'a, '_>) -> Judgement {
        let mut all = Judgement::PASS;
        for value in &sorted.values {
            all = all
                | line.at(value.index, |site| match line.words.get(value.index) {
                    // A file could be named `--include=a.py` too, so this may not be the value that the program gets.
                    Some(word @ Word::Glob(_))
                        if !(value.is_filter && line.runs_one_of(WITH_HARMLESS_OPTIONS)) =>
                    {
                        self.unknown_word(site, word)
                    }
                    _ => self.word(site, value.constraint, value.text),
                });
        }
        for (index, constraint) in sorted.operands.iter().zip(&usage.operands) {
            all = all
                | line.at(*index, |site| match line.words.get(*index) {
                    Some(Word::Literal(text)) => self.word(site, constraint, text),
                    // It may give several words, and so move the later ones.
                    Some(word) => self.unknown_word(site, word),
                    None => Judgement::UNSURE,
                });
        }
        let later = sorted.operands.get(usage.operands.len()..).unwrap_or_default();
        if let Some(rest) = &usage.rest {
            for index in later {
                all = all
                    | self.operand(line, *index, rest, sorted.end_of_options.is_some_and(|end| end < *index));
            }
        }
        all | self.search(line, sorted, later)
    }

    /// Checks all that a recursive search may read: what its filters match, beneath each of `folders`.
    fn search(&mut self, line: Line<'a, '_>, sorted: &Sorted<'a, '_>, folders: &[usize]) -> Judgement {
        let folders = folders.iter().filter_map(|index| line.words.get(*index)).map(super::usage::text);
        let folders: Vec<_> = if folders.clone().next().is_some() { folders.collect() } else { vec!["."] };
        let mut all = Judgement::PASS;
        for (nth, filter) in sorted.values.iter().filter(|value| value.is_filter).enumerate() {
            all = all
                | line.at(filter.index, |site| {
                    // In the syntax of `.gitignore`, these start an exclusion and a comment.
                    if filter.text.starts_with(['!', '#']) || nth >= MAX_FILTERS {
                        return self.fail(site, Judgement::UNSURE, || "does not confine the search".into());
                    }
                    if may_match_a_hidden_name(filter.text) {
                        return self.fail(site, Judgement::UNSURE, || {
                            "may match a closed name that starts with `.env.`; start it with `[!.]`".into()
                        });
                    }
                    // `path` takes a set for any character, a dot too, and judges a leading `*` by its extension.
                    let name = filter.text.replace("[!.]*", "*");
                    let expander =
                        if is_visible(filter.text) { Expander::VisibleFilter } else { Expander::Tool };
                    folders.iter().fold(Judgement::PASS, |all, folder| {
                        all | self.file(site, &format!("{folder}/*/{name}"), PathAccess::Read, Some(expander))
                    })
                });
        }
        all
    }

    /// Judges a word of which there may be any number, so that it may be a glob.
    fn operand(
        &mut self,
        line: Line<'a, '_>,
        index: usize,
        rest: &'a Constraint,
        is_past_options: bool,
    ) -> Judgement {
        line.at(index, |site| match line.words.get(index) {
            Some(Word::Literal(text)) => self.word(site, rest, text),
            Some(Word::Glob(glob)) => {
                let is_harmless = line.runs_one_of(WITH_HARMLESS_OPTIONS);
                let may_be_option = match glob.pieces.first() {
                    Some(Piece::Char(first)) => *first == '-',
                    _ => !is_harmless,
                };
                if may_be_option && !is_past_options {
                    return self.fail(site, Judgement::UNSURE, || {
                        "may match a name that starts with `-`; write `./` before it".into()
                    });
                }
                let shell = self.glob(site, rest, glob);
                let is_plain =
                    (is_harmless || line.runs_one_of(WITHOUT_WILDCARDS)) && !glob.text.contains(['=', '@']);
                if is_plain { shell } else { shell | self.word(site, rest, &glob.text) }
            }
            Some(word) => self.unknown_word(site, word),
            None => Judgement::UNSURE,
        })
    }

    /// Whether every name that the shell could find for `glob` passes. Only `path` can tell.
    fn glob(&mut self, site: Site<'_>, constraint: &'a Constraint, glob: &Glob) -> Judgement {
        let mut all = Judgement::PASS;
        for check in &constraint.checks {
            if let Check::Path(access) = check {
                let pieces = glob.pieces.iter().map(|piece| match piece {
                    Piece::Char(c) => *c,
                    Piece::One => '?',
                    Piece::Any => '*',
                });
                all = all | self.file(site, &pieces.collect::<String>(), *access, Some(Expander::Shell));
                // Where nothing matches, the program gets the text.
                all = all | self.file(site, &glob.text, *access, None);
                continue;
            }
            let passes = |option| self.silent().glob(site, option, glob).passed();
            let is_sure_to_pass = matches!(check, Check::Type(Type::String))
                || matches!(check, Check::AnyOf(options) if options.iter().any(passes));
            if !is_sure_to_pass {
                all = all
                    | self.fail(site, Judgement::UNSURE, || {
                        "is a pattern that could match something that is not allowed".into()
                    });
            }
        }
        all
    }

    /// Judges a later word of a command.
    ///
    /// A word can carry a path, as `if=/etc/motd` and `@/etc/motd` do, while as a whole
    /// it reads as a harmless relative one. So where a word passes only as a path, what it carries must too.
    fn word(&mut self, site: Site<'_>, rest: &'a Constraint, word: &str) -> Judgement {
        let whole = self.value(rest, Json::string(word).value(), site.place);
        let is_name =
            |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let value = word.split_once('=').filter(|(name, _)| is_name(name)).map(|(_, value)| value);
        let file = value.unwrap_or(word).strip_prefix('@');
        if value.or(file).is_none() || !self.passes_only_as_a_path(rest, word) {
            return whole;
        }
        value.into_iter().chain(file).fold(whole, |all, text| {
            let carried = self.value(rest, Json::string(text).value(), site.place);
            // Which reading the command takes is unknown, so `when` and `not` must not rely on either.
            all | Judgement { unsure: carried.unsure || carried.passed() != whole.passed(), ..carried }
        })
    }

    fn passes_only_as_a_path(&self, rest: &'a Constraint, word: &str) -> bool {
        let is_path = |check: &Check| matches!(check, Check::Path(_));
        let passes =
            |option| self.silent().value(option, Json::string(word).value(), &Place::Arguments).passed();
        rest.checks.iter().any(|check| {
            let Check::AnyOf(options) = check else { return is_path(check) };
            check.any(&is_path) && !options.iter().any(|option| !option.any(&is_path) && passes(option))
        })
    }
}

// Catching. Here `Judgement::PASS` means that a listed command was found.
impl<'a> Judge<'a, '_> {
    fn catch(&mut self, site: Site<'_>, value: JsonValue<'_>, commands: &'a [Command]) -> Judgement {
        let invocations = match (value.as_str(), array_words(value)) {
            (Some(script), _) => self.scope.search.commands.invocations(script),
            (None, Some(words)) => shell::argv_invocations(&words).map(Into::into),
            (None, None) => return Judgement::UNSURE,
        };
        let Ok(invocations) = invocations else { return Judgement::UNSURE };
        let outer = self.directories.clone();
        let caught = invocations.iter().find_map(|invocation| {
            self.directories = invocation.directories.clone();
            self.catcher(site, commands, invocation)
        });
        self.directories = outer;
        // The host of an `argv` may split it at line breaks too, with no shell.
        let starts = |entry: &&Command| {
            let text = value.as_str().unwrap_or_default();
            let mut words = text.split_whitespace();
            matches!(site.check, Check::Argv(_))
                && text.contains(|c: char| c.is_whitespace() && c != ' ' && c != '\t')
                && entry.is_open()
                && entry.except.is_empty()
                && entry.prefix.iter().all(|word| words.next() == Some(word))
        };
        let Some(entry) = caught.or_else(|| commands.iter().find(starts)) else { return Judgement::FAIL };
        self.caught = Some(entry);
        Judgement::PASS
    }

    fn catcher(
        &mut self,
        site: Site<'_>,
        commands: &'a [Command],
        invocation: &Invocation,
    ) -> Option<&'a Command> {
        let may_run = invocation.may_run();
        for entry in
            commands.iter().filter(|entry| entry.prefix.first().is_none_or(|program| may_run(program)))
        {
            let later = match invocation.matches(&entry.prefix) {
                Match::No => continue,
                Match::Maybe => return Some(entry),
                Match::Yes { rest } => rest,
            };
            let Some(rest) = &entry.rest else {
                let is_spared =
                    |words: &Vec<String>| agreed(words, invocation.without_targets(&later)) == words.len();
                if entry.except.iter().any(is_spared) {
                    continue;
                }
                return Some(entry);
            };
            let each = later.iter().map(|word| {
                word.literal().map_or(Judgement::UNSURE, |text| self.silent().word(site, rest, text))
            });
            if each.fold(Judgement::PASS, |all, one| all | one).matches() {
                return Some(entry);
            }
            // The first prefix that the command plainly starts with decides.
            if agreed(&entry.prefix, &invocation.words) == entry.prefix.len() {
                return None;
            }
        }
        None
    }
}

/// Unlike the shell's, the wildcards of a search match the dot that starts a name: `*.js` matches `.env.js`.
fn may_match_a_hidden_name(filter: &str) -> bool {
    // A slash between braces may be in one choice only.
    let choices_start = filter.find('{').unwrap_or(filter.len());
    let name = filter.rsplit('/').next().unwrap_or(filter);
    !(is_visible(filter) || is_plain_source(name))
        || filter.rfind('/').is_some_and(|slash| slash > choices_start)
}

/// Whether the last name of `filter` starts with something other than a dot.
fn is_visible(filter: &str) -> bool {
    let name = filter.rsplit('/').next().unwrap_or(filter);
    name.starts_with("[!.]") || name.starts_with(|c: char| c.is_alphanumeric() || c == '_')
}

/// Whether `name` is `*.py`, `*.{c,h}` or the like, in languages in which no tool keeps its secrets as `.env.EXT`.
fn is_plain_source(name: &str) -> bool {
    const WITH_ENV_FILES: [&str; 5] = ["cjs", "js", "mjs", "php", "ts"];
    let Some(ending) = name.strip_prefix("*.") else { return false };
    let choices = ending.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(ending);
    choices.split(',').all(|extension| {
        extension.chars().all(|c| c.is_ascii_alphanumeric())
            && !WITH_ENV_FILES.iter().any(|known| known.eq_ignore_ascii_case(extension))
    })
}

/// How many of the leading `words` are known to be those of `prefix`.
fn agreed<'w>(prefix: &[String], words: impl IntoIterator<Item = &'w Word>) -> usize {
    prefix.iter().zip(words).take_while(|(wanted, word)| word.literal() == Some(wanted.as_str())).count()
}

fn array_words(value: JsonValue<'_>) -> Option<Vec<&str>> {
    value.items()?.map(|item| item.as_str().filter(|word| !word.contains('\0'))).collect()
}
