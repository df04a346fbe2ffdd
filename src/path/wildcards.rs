//! Paths with wildcards, and whether one could stand for a path that is closed. Nothing here sees a disk, so the
//! question is about every file that could exist.

use super::alternatives::expand;
use super::fold::{fold, spellings};
use super::glob::{Glob, wildcard};
use super::{NormalPath, PathAccess, closed_names};

/// The most patterns that one path's braces, and its `?`s that may be a `/`, can make.
const MAX_READINGS: usize = 16;

/// A wildcard that crosses folders could reach anything: `*.x` matches `.env.x` and `.aws/a.x`. It passes only if it
/// is confined to source code and documents. Formats that hold settings or data are left out on purpose.
const SOURCE_EXTENSIONS: &str = "adoc astro c cc cjs clj cmake cpp cs css cu cxx dart el erl ex exs f90 go h hh hpp \
    hs htm html java jl js jsx kt less lua m md mdx mjs ml mm php pl pm proto pxd py pyi pyx r rb rs rst sass scala \
    scss svelte swift tex ts tsx vue zig";

/// A denied name with one of these is taken for a file's, and so to have no source code beneath it.
const DATA_EXTENSIONS: &str = "asc cer crt csv db der gpg ini jks json key keystore log p12 p8 pem pfx ppk properties \
    sql sqlite sqlite3 tfstate tfvars toml txt xml yaml yml";

/// Who replaces the wildcards with names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expander {
    /// No wildcard matches a `/`, or the dot that starts a name. The text has only `*` and `?`.
    Shell,
    /// Any program. Its wildcards may match both, as git's do, and it may know `[a-z]` and `{a,b}`.
    Tool,
    /// As `Tool`, but for a search's filter that is known to match no file whose name starts with a dot.
    VisibleFilter,
}

/// One reading of a path with wildcards.
#[derive(Debug)]
pub(crate) struct PathPattern {
    /// Folded, from the root.
    names: Vec<String>,
    /// How many of `names` come before the first wildcard.
    fixed: usize,
    expander: Expander,
    /// If it may match at any depth beneath the fixed names, what the last name of a match looks like.
    deep_name: Option<String>,
}

/// Whether some tool might take `text` for more than one path.
pub(crate) fn has_wildcards(text: &str) -> bool {
    text.contains(['*', '?', '[']) || has_alternatives(text)
}

fn has_alternatives(text: &str) -> bool {
    text.split_once('{')
        .and_then(|(_, rest)| rest.split_once(','))
        .is_some_and(|(_, rest)| rest.contains('}'))
}

impl PathPattern {
    /// Every way to read `text`, which starts from `base` if it is relative.
    pub fn readings(text: &str, base: Option<&NormalPath>, expander: Expander) -> Result<Vec<Self>, String> {
        let is_wild = |name: &str| {
            if expander != Expander::Shell {
                name.contains(['*', '?', '[', '{'])
            } else {
                name.contains(['*', '?'])
            }
        };
        let fixed_bytes = text.split_inclusive('/').take_while(|name| !is_wild(name)).map(str::len).sum();
        let (head, tail) = text.split_at_checked(fixed_bytes).unwrap_or(("", text));
        let folder = NormalPath::parse(if head.is_empty() { "." } else { head }, base)?;
        let tails = if expander != Expander::Shell { tool_readings(tail)? } else { vec![tail.to_owned()] };
        tails.iter().map(|tail| Self::beneath(&folder, tail, expander)).collect()
    }

    fn beneath(folder: &NormalPath, tail: &str, expander: Expander) -> Result<Self, String> {
        let split = |path: &str| -> Vec<String> {
            fold(path).split('/').filter(|name| !matches!(*name, "" | ".")).map(str::to_owned).collect()
        };
        let (mut names, wild) = (split(folder.as_str()), split(tail));
        // Before version 5.2, bash matches `..` with `.*` and `.?`.
        let climbs = |name: &String| {
            name == ".." || expander == Expander::Shell && name.starts_with('.') && overlap(name, "..")
        };
        if tail.starts_with('/') || wild.iter().any(climbs) {
            return Err("a wildcard or `{a,b}` alternative could expand to a path outside the folder that it starts in".into());
        }
        // In zsh, and in bash with `globstar`, `**` is any number of folders.
        let is_deep = tail.contains(if expander != Expander::Shell { "*" } else { "**" });
        let deep_name = wild.last().filter(|_| is_deep).map(|last| match last.rsplit_once('*') {
            Some((_, end)) => format!("*{end}"),
            None => last.clone(),
        });
        let fixed = names.len();
        names.extend(wild);
        Ok(Self { names, fixed, expander, deep_name })
    }

    /// Whether its wildcards could match a name that is closed to `access`.
    pub fn may_be_sensitive(&self, access: PathAccess) -> bool {
        if self
            .deep_name
            .as_ref()
            .is_some_and(|name| access == PathAccess::Write || !has_extension(name, SOURCE_EXTENSIONS))
        {
            return true;
        }
        closed_names(access).any(|closed| {
            let ends_at = |end: usize| {
                end.checked_sub(closed.components.len()).is_some_and(|start| {
                    (start == 0 || !closed.rooted)
                        && (start..).zip(&closed.components).all(|(place, name)| self.may_have(place, name))
                })
            };
            let is_named = |name: &String| {
                let is_skipped =
                    |last: &str| self.expander == Expander::VisibleFilter && last.starts_with('.');
                let last = closed.components.last();
                last.is_some_and(|last| !last.ends_with('*') && !is_skipped(last) && overlap(last, name))
            };
            (self.fixed.saturating_add(1)..=self.names.len()).any(ends_at)
                || self.deep_name.as_ref().is_some_and(is_named)
        })
    }

    /// Whether it could match a path that `glob` covers.
    pub fn may_meet(&self, glob: &Glob) -> bool {
        let wanted = glob.components();
        // A glob such as `*.pem` is for files. Any other may be for a folder, with source code in it.
        let may_enter = self.deep_name.is_some()
            && !wanted.iter().any(|name| has_extension(&fold(name), DATA_EXTENSIONS));
        // The places in the glob that the names so far can lead to. The last is its end.
        let mut reached = vec![false; wanted.len().saturating_add(1)];
        reach(&mut reached, wanted, 0);
        for place in 0..self.names.len() {
            if reached.last() == Some(&true) || place == self.fixed && may_enter && reached.contains(&true) {
                return true;
            }
            let mut next = vec![false; reached.len()];
            for (at, name) in wanted.iter().enumerate().filter(|(at, _)| reached.get(*at) == Some(&true)) {
                if name == "**" {
                    reach(&mut next, wanted, at);
                } else if spellings(name).iter().any(|name| self.may_have(place, name)) {
                    reach(&mut next, wanted, at.saturating_add(1));
                }
            }
            reached = next;
        }
        reached.last() == Some(&true)
    }

    /// Whether the name at `place` could be one that `other` matches.
    fn may_have(&self, place: usize, other: &str) -> bool {
        let Some(name) = self.names.get(place) else { return false };
        // What such a `*` matches is judged by `deep_name`.
        let is_left_aside = self.deep_name.is_some() && place >= self.fixed && name.starts_with('*');
        let is_hidden =
            self.expander == Expander::Shell && name.starts_with(['*', '?']) && other.starts_with('.');
        if is_left_aside || is_hidden {
            return false;
        }
        if name.is_ascii() && other.is_ascii() {
            return overlap(name, other);
        }
        // Beyond ASCII, one letter can be several characters.
        spellings(name).iter().any(|name| overlap(&name.replace('?', "*"), &other.replace('?', "*")))
    }
}

/// Marks the place `at` in a glob, and the next one too if a `**` there can match nothing.
fn reach(reached: &mut [bool], glob: &[String], at: usize) {
    let places = if glob.get(at).is_some_and(|name| name == "**") { 2 } else { 1 };
    reached.iter_mut().skip(at).take(places).for_each(|place| *place = true);
}

fn has_extension(name: &str, extensions: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| extensions.split(' ').any(|known| known == extension))
}

/// Whether some name matches both, where each may hold `*` and `?`.
fn overlap(one: &str, other: &str) -> bool {
    fn alike(one: char, other: char) -> bool {
        one == other || one == '?' || other == '?'
    }
    fn agree_up_to_a_star(pairs: impl Iterator<Item = (char, char)>) -> bool {
        pairs.take_while(|(one, other)| *one != '*' && *other != '*').all(|(one, other)| alike(one, other))
    }
    let matches = |glob: &str, name: &str| wildcard(glob.chars(), name.chars(), |c| *c == '*', alike);
    agree_up_to_a_star(one.chars().zip(other.chars()))
        && agree_up_to_a_star(one.chars().rev().zip(other.chars().rev()))
        && match (one.contains('*'), other.contains('*')) {
            // Each one's stars can take up whatever the other has in the middle.
            (true, true) => true,
            (true, false) => matches(one, other),
            (false, _) => matches(other, one),
        }
}

/// `text` with its braces spelled out, its sets as `?`, and each `?` inside a name also as a `/`.
fn tool_readings(text: &str) -> Result<Vec<String>, String> {
    let alternatives = if has_alternatives(text) { expand(text)? } else { vec![text.to_owned()] };
    let mut readings = Vec::new();
    for alternative in alternatives {
        let (plain, first) = (without_sets(&alternative), readings.len());
        readings.push(plain.clone());
        for (at, _) in plain.match_indices('?') {
            let mut split = Vec::new();
            for reading in readings.iter().skip(first) {
                let (before, after) = reading.split_at_checked(at).unwrap_or_default();
                let after = after.strip_prefix('?').unwrap_or_default();
                if !(before.is_empty() || before.ends_with('/') || after.is_empty() || after.starts_with('/'))
                {
                    split.push(format!("{before}/{after}"));
                }
            }
            readings.append(&mut split);
            if readings.len() > MAX_READINGS {
                break;
            }
        }
        if readings.len() > MAX_READINGS {
            return Err(format!(
                "its wildcards expand to over {MAX_READINGS} patterns, which is too many to check"
            ));
        }
    }
    Ok(readings)
}

fn without_sets(mut text: &str) -> String {
    let mut plain = String::new();
    while let Some((before, set)) = text.split_once('[') {
        // The first member may itself be a `]`.
        let mut members = set.strip_prefix(['!', '^']).unwrap_or(set).chars();
        let first = members.next();
        let Some((others, after)) = members.as_str().split_once(']') else { break };
        // Tools differ on where a set with a class in it, such as `[[:alpha:]]`, ends.
        if (first == Some('[') || others.contains('[')) && others.ends_with([':', '=', '.']) {
            return [&plain, before, "*", after.rsplit(']').next().unwrap_or_default()].concat();
        }
        plain.extend([before, "?"]);
        text = after;
    }
    plain + text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::path::{GlobSet, sensitivity};
    use crate::seeded::seeded;

    fn is_open(text: &str, expander: Expander, denied: &str) -> bool {
        let (base, glob) = (NormalPath::parse("/work", None).unwrap(), Glob::parse(denied).unwrap());
        PathPattern::readings(text, Some(&base), expander).is_ok_and(|readings| {
            readings.iter().all(|one| !one.may_be_sensitive(PathAccess::Read) && !one.may_meet(&glob))
        })
    }

    #[track_caller]
    fn assert_split(expander: Expander, denied: &str, open: &str, closed: &str) {
        open.split_whitespace().for_each(|text| assert!(is_open(text, expander, denied), "{text}"));
        closed.split_whitespace().for_each(|text| assert!(!is_open(text, expander, denied), "{text}"));
    }

    #[test]
    fn a_shells_wildcards_stay_in_one_folder_and_skip_hidden_names() {
        let open = "src/*.rs *.json data/*.csv ?env test_*.py crate-?/src/*.rs src/**/*.rs";
        let closed =
            "* .en? .E* certs/*.p?m id_* .ss?/a .?/a a?/../b */a .config/g? .cargo/c*.toml **/*.json";
        assert_split(Expander::Shell, "*.pem", open, closed);
    }

    #[test]
    fn a_tools_wildcards_may_match_dots_and_slashes() {
        let open =
            "*.py src/*.{ts,tsx} app/[id]/[...rest]/page.tsx a/[[...b]]/c.json what?.txt {{name}}/a.json";
        let closed =
            "?env .en[v] .[]e]nv .e[[:alpha:]]v .ssh?config .aws[!a]config *.local *.json src/* .{env,a}
            {/etc/motd,a} {..,a}/b */.aws/a.py .en*.py a?b?c?d?e?f";
        assert_split(Expander::Tool, "*.pem", open, closed);
    }

    #[test]
    fn a_wildcard_that_crosses_folders_cannot_enter_a_denied_one() {
        assert_split(Expander::Tool, "/work/private", "src/*.py", "*.py privat?/a");
        assert_split(Expander::Tool, "private", "src/a?.py", "src/*.py");
        assert_split(Expander::Tool, "*.secret.py", "a?.rs", "*.py");
        assert_split(Expander::Shell, "café", "tea?", "caf? CAFE\u{301}*");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_pattern_made_from_a_closed_path_is_closed(
            path in r"(a/)?(\.env|\.env\.b|\.ssh/a|id_rsa|b\.pem|\.cargo/credentials|keys/b)",
            marks in prop::collection::vec(0..8_u8, 24),
            by_shell: bool,
        ) {
            let normal = NormalPath::parse(&format!("/work/{path}"), None).unwrap();
            let denied = if path.contains("keys") { "keys/?" } else { "*.pem" };
            let covered = GlobSet::new(&[Glob::parse(denied).unwrap()]).covering(&normal).is_some();
            prop_assert!(covered || sensitivity(&normal, PathAccess::Read, 0).is_some());
            let is_literal = |at: usize, c| by_shell && (c == '/' || c == '.' && (at == 0 || path[..at].ends_with('/')));
            let blur = |((at, c), mark): ((usize, char), &u8)| match mark {
                0 if !is_literal(at, c) => '*',
                1 if !is_literal(at, c) => '?',
                _ => c,
            };
            let text: String = path.char_indices().zip(&marks).map(blur).collect();
            // The names before the first wildcard are for the plain check.
            if text.split('/').next().unwrap().contains(['*', '?']) {
                prop_assert!(!is_open(&text, if by_shell { Expander::Shell } else { Expander::Tool }, denied), "{text}");
            }
        }
    }
}
