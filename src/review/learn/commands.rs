//! The commands that an argument has held, as an `argv` constraint.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::draft::Draft;
use super::never;
use crate::json::JsonValue;
use crate::review::yaml;
use crate::shell;
use crate::text::excerpt;

#[derive(Debug, Default)]
pub(super) struct Commands {
    /// The later words that each program, or program and subcommand, has had.
    by_prefix: BTreeMap<Vec<String>, BTreeSet<String>>,
    /// Command lines that are more than a list of words, such as pipelines.
    scripts: BTreeSet<String>,
    left_out: BTreeSet<String>,
}

impl Commands {
    /// Takes `value` if it is a string or a list of words, and says whether it was.
    pub fn add(commands: &mut Option<Self>, value: JsonValue<'_>) -> bool {
        let listed =
            || value.items()?.map(|word| word.as_str().map(str::to_owned)).collect::<Option<Vec<_>>>();
        let (line, words) = match (value.as_str(), listed()) {
            (Some(line), _) => (line.to_owned(), shell::split(line).ok()),
            (None, Some(words)) if !words.is_empty() => (words.join(" "), Some(words)),
            _ => return false,
        };
        let commands = commands.get_or_insert_default();
        // Quotes can split a name that the shell joins again.
        let hides_one = words.iter().flatten().any(|word| never::is_named_in_command(word));
        match words {
            _ if hides_one || never::is_named_in_command(&line) || line.contains('\0') => {
                commands.left_out.insert(excerpt(&line, 200));
            }
            Some(words) => commands.add_words(words),
            None => _ = commands.scripts.insert(line),
        }
        true
    }

    fn add_words(&mut self, mut prefix: Vec<String>) {
        let is_subcommand = |word: &String| {
            word.starts_with(|c: char| c.is_ascii_lowercase())
                && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
        };
        let rest = prefix.split_off(if prefix.get(1).is_some_and(is_subcommand) { 2 } else { 1 });
        self.by_prefix.entry(prefix).or_default().extend(rest);
    }

    /// The alternatives that allow these commands, each as its checks. `place` names the argument.
    pub fn alternatives(&self, place: &str, draft: &mut Draft) -> Vec<Vec<String>> {
        for line in &self.left_out {
            draft.leave_out(format!(
                "the command `{line}` in {place}: it names a sensitive path or a private destination"
            ));
        }
        draft.decide(
            4,
            &format!(
                "{place} takes only the words that were seen. Widen a `rest`, as with `{{path: read}}`, and \
                 remove any program that runs what it is given."
            ),
        );
        // The first entry that matches decides, so a subcommand comes before its bare program.
        let mut entries: Vec<_> = self.by_prefix.iter().collect();
        entries.sort_by_key(|(prefix, _)| (prefix.first(), Reverse(prefix.len())));
        let entries = entries.into_iter().map(|(prefix, rest)| {
            format!("{{prefix: {}, rest: {{one_of: {}}}}}", yaml::strings(prefix), yaml::strings(rest))
        });
        let scripts =
            (!self.scripts.is_empty()).then(|| vec![format!("one_of: {}", yaml::strings(&self.scripts))]);
        [vec![format!("argv: {}", yaml::list(entries))]].into_iter().chain(scripts).collect()
    }
}
