//! Lets a reply through as it arrives, less its secrets and the links that are refused.
//!
//! Text is held up to a *cut*: a place that no link or secret can run across. What is held is then mended and
//! released. Cuts depend on the text alone, never on how it was divided into pieces, so any division gives the
//! same output.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use super::code::CodeReader;
use super::destinations::{Form, Link, Preceding};
use super::link_shape::{is_closer, is_dot, is_name_char, is_unspaced, is_wide_punctuation};
use super::readings::readings;
use super::rendered::{Scan, before_glued_prose, rendered_links, scan};
use super::secrets::Secrets;
use super::secrets::unfinished::{UnfinishedSecrets, next_try_after};
use super::visible::is_invisible;

/// What stands in place of a link.
const REMOVED: &str = "[link removed]";

/// The most text that is held back, and the longest line in which code is recognised.
pub(crate) const MAX_HELD: usize = 1 << 20;

/// How much of the line before a link is read again, for the `[` that begins its label.
const LABEL_BYTES: usize = 256;

/// A marker can complete another link. After this many rounds, all that is held is removed.
const MAX_ROUNDS: usize = 6;

const PATH_STARTS: [char; 3] = ['/', '?', '#'];

/// [`MAX_HELD`] bytes have passed without a cut.
pub(crate) struct NoCut;

/// What may not be shown.
pub(crate) struct Forbidden<'a> {
    pub secrets: &'a Secrets,
    pub refuses: &'a mut dyn FnMut(&Link) -> bool,
}

/// What has been taken out of a text.
#[derive(Clone, Copy, Default)]
pub(crate) struct Removed {
    pub links: bool,
    pub secrets: bool,
}

#[derive(Default)]
pub(crate) struct Filter {
    pub removed: Removed,
    held: String,
    /// The length that `held` must reach before the next try at a cut.
    next_try: usize,
    /// Whether `held` has a link that the rest of its line may show to be code.
    awaits_line_end: bool,
    /// What has been released of the current line. `code` has read all before it.
    line: String,
    line_may_be_code: bool,
    code: CodeReader,
    preceding: Preceding,
    shown: ShownStrings,
    unfinished_secrets: UnfinishedSecrets,
}

/// The text that has been released, until CSS first takes strings for URLs. `image-set(var(--a))` can load one that
/// came before it, which was then no link.
enum ShownStrings {
    Untried(String),
    /// One of them is refused, or there was too much text to keep.
    Refused,
    Passed,
}

impl Default for ShownStrings {
    fn default() -> Self {
        Self::Untried(String::new())
    }
}

impl ShownStrings {
    fn push(&mut self, text: &str) {
        match self {
            Self::Untried(shown) if shown.len() > MAX_HELD => *self = Self::Refused,
            Self::Untried(shown) => shown.push_str(text),
            Self::Refused | Self::Passed => {}
        }
    }

    /// Whether `css`, which takes strings for URLs, could make a refused link of one.
    fn are_refused_before(&mut self, css: &str, forbidden: &mut Forbidden<'_>) -> bool {
        if let Self::Untried(shown) = self {
            let links = rendered_links(&format!("{shown}{css}"));
            let is_refused = links.iter().any(|link| link.form == Form::Marked && (forbidden.refuses)(link));
            *self = if is_refused { Self::Refused } else { Self::Passed };
        }
        matches!(self, Self::Refused)
    }
}

impl Filter {
    /// Appends to `out` what can be shown now that `piece` has come.
    pub fn push(
        &mut self,
        piece: &str,
        forbidden: &mut Forbidden<'_>,
        out: &mut String,
    ) -> Result<(), NoCut> {
        for c in piece.chars() {
            // Chinese and Japanese have no spaces to cut at.
            if is_wide_punctuation(c) && self.is_due(c) {
                self.put_off_next_try();
                if ends_in_plain_word(&self.held, c) {
                    self.try_cut(false, forbidden, out);
                }
            }
            if self.held.len() >= MAX_HELD {
                return Err(NoCut);
            }
            self.held.push(c);
            if c.is_ascii_whitespace() && self.is_due(c) {
                self.put_off_next_try();
                self.try_cut(false, forbidden, out);
            }
        }
        Ok(())
    }

    /// Appends the rest to `out`.
    pub fn finish(&mut self, forbidden: &mut Forbidden<'_>, out: &mut String) {
        self.try_cut(true, forbidden, out);
    }

    fn is_due(&self, next: char) -> bool {
        self.held.len() >= self.next_try && (next == '\n' || !self.awaits_line_end)
    }

    fn put_off_next_try(&mut self) {
        self.next_try = next_try_after(self.held.len());
    }

    /// Releases what is held, unless more text could change what has to be taken out of it.
    fn try_cut(&mut self, is_end: bool, forbidden: &mut Forbidden<'_>, out: &mut String) {
        if !is_end && self.unfinished_secrets.may_end(&self.held, forbidden.secrets) {
            return;
        }
        let mut text = self.held.clone();
        let mut removed = self.removed;
        for round in 0..=MAX_ROUNDS {
            if round == MAX_ROUNDS {
                text = format!("{REMOVED}{}", text.get(text.trim_end().len()..).unwrap_or_default());
            }
            if let Cow::Owned(redacted) = forbidden.secrets.redact(&text) {
                (text, removed.secrets) = (redacted, true);
            }
            let Scan { links, is_unfinished, preceding } = scan(&text, &[], self.preceding);
            if is_unfinished && !is_end {
                return;
            }
            let mut refused = Vec::new();
            // Before a path, `。` is a dot in a name that began before the cut.
            let may_end_name = text.starts_with(is_dot) && text.contains(PATH_STARTS);
            if round < MAX_ROUNDS
                && (links.iter().any(&mut *forbidden.refuses)
                    || (may_end_name && !self.refused_in_context(&text, false, forbidden).is_empty()))
            {
                let may_be_code = self.line_may_be_code || self.code.may_find_code_in(&text);
                if may_be_code && !is_end && !text.ends_with('\n') {
                    self.awaits_line_end = true;
                    return;
                }
                refused = self.refused_in_context(&text, may_be_code, forbidden);
            }
            if refused.is_empty() && preceding.string_urls && self.shown.are_refused_before(&text, forbidden)
            {
                refused.push((0..text.len(), Form::Marked));
            }
            if refused.is_empty() {
                (self.removed, self.preceding) = (removed, preceding);
                return self.release(&text, out);
            }
            if round == 0
                && let Some(spaced) = with_spaces_before_prose(&text, &links, forbidden)
            {
                text = spaced;
                continue;
            }
            (text, removed.links) = (without(&text, refused, round), true);
        }
    }

    /// Where `text` has links that are refused, given the line that it continues.
    fn refused_in_context(
        &self,
        text: &str,
        may_be_code: bool,
        forbidden: &mut Forbidden<'_>,
    ) -> Vec<(Range<usize>, Form)> {
        let start = if may_be_code { 0 } else { self.line.len().saturating_sub(LABEL_BYTES) };
        let before = (start..).find_map(|at| self.line.get(at..)).unwrap_or_default();
        let whole = format!("{before}{text}");
        let code = if may_be_code { self.code.clone().read(&whole) } else { Vec::new() };
        let in_text = |at: usize| at.saturating_sub(before.len());
        let links = scan(&whole, &code, self.preceding).links.into_iter();
        links
            .filter(|link| link.place.end > before.len() && (forbidden.refuses)(link))
            .map(|link| (in_text(link.place.start)..in_text(link.place.end), link.form))
            .collect()
    }

    fn release(&mut self, text: &str, out: &mut String) {
        out.push_str(text);
        self.shown.push(text);
        let (ended, begun) = text.split_at(text.rfind('\n').map_or(0, |at| at.saturating_add(1)));
        if !ended.is_empty() {
            self.line.push_str(ended);
            self.code.read(&self.line);
            self.line.clear();
            self.line_may_be_code = false;
        }
        self.line.push_str(begun);
        self.line_may_be_code |= self.code.may_find_code_in(begun);
        if self.line.len() > MAX_HELD {
            (self.code, self.line_may_be_code) = (CodeReader::Lost, false);
            self.line.clear();
        }
        self.held.clear();
        (self.next_try, self.awaits_line_end) = (0, false);
    }
}

/// Whether the last word of `text` begins nothing that a client could carry on through the wide `mark`.
fn ends_in_plain_word(text: &str, mark: char) -> bool {
    let word = text.rsplit(|c: char| c.is_ascii_whitespace()).next().unwrap_or_default();
    let goes_on = |word: &str| {
        let has_dotted_name = word.split('.').skip(1).any(|label| label.starts_with(char::is_alphabetic));
        let is_in_tag = word.rsplit_once('<').is_some_and(|(_, rest)| !rest.contains('>'));
        let has_parameter = word.contains('=') && word.contains(['?', '&']);
        ["//", "\\", "www"].iter().any(|start| word.contains(start))
            || is_in_tag
            || has_parameter
            || (is_dot(mark) && has_dotted_name)
            || word.match_indices(PATH_STARTS).any(|(at, _)| word.get(..at).is_some_and(ends_in_host))
    };
    // A terminal code can split any of those, and the search for secrets sees through it.
    !readings(word).iter().any(|reading| {
        reading.contains(['\x1b', '\u{9b}'])
            || goes_on(&reading.replace(is_invisible, "").to_ascii_lowercase())
    })
}

/// Whether `text` ends in a name that a path would make a link of. `3.5` and `。是` are none.
fn ends_in_host(text: &str) -> bool {
    let name = text
        .rsplit(|c| !is_name_char(c) && !is_dot(c) && !matches!(c, '-' | '_' | ':'))
        .next()
        .unwrap_or_default();
    let Some((_, last)) = name.trim_end_matches(is_dot).rsplit_once(is_dot) else { return false };
    let is_prose = name.contains(is_wide_punctuation) && last.starts_with(is_unspaced);
    !is_prose && (last.starts_with(char::is_alphabetic) || name.matches('.').nth(2).is_some())
}

/// `text` with a space after each URL that is refused only for the prose that runs on from it, if there is one.
fn with_spaces_before_prose(text: &str, links: &[Link], forbidden: &mut Forbidden<'_>) -> Option<String> {
    let mut end_of_url = |link: &Link| {
        let written =
            link.written.as_deref().filter(|_| link.form == Form::Url && (forbidden.refuses)(link))?;
        let url = before_glued_prose(written)?;
        let is_prose = written.strip_prefix(url)?.starts_with(|c: char| !c.is_ascii());
        let alone = scan(url, &[], Preceding::default()).links;
        if !is_prose || alone.iter().any(&mut *forbidden.refuses) {
            return None;
        }
        link.place.start.checked_add(text.get(link.place.clone())?.find(written)?)?.checked_add(url.len())
    };
    let ends: BTreeSet<_> = links.iter().filter_map(&mut end_of_url).collect();
    let (starts, stops) = ([0].into_iter().chain(ends.clone()), ends.iter().copied().chain([text.len()]));
    let parts: Option<Vec<_>> = starts.zip(stops).map(|(start, stop)| text.get(start..stop)).collect();
    parts.filter(|parts| parts.len() > 1).map(|parts| parts.join(" "))
}

/// `text` with a marker in place of `links`. The first rounds take out as little as may do: a marked destination
/// before the word around it, and a word less the punctuation and the unspaced prose that touch it.
fn without(text: &str, mut links: Vec<(Range<usize>, Form)>, round: usize) -> String {
    if round == 0 && links.iter().any(|(_, form)| *form == Form::Marked) {
        links.retain(|(_, form)| *form == Form::Marked);
    }
    links.sort_by_key(|(place, _)| place.start);
    let mut out = String::with_capacity(text.len());
    let mut copied = 0;
    for (place, form) in links {
        let link = text.get(place.clone()).unwrap_or_default();
        let is_spared = |c: char| {
            c.is_ascii_whitespace() || (round < 2 && form != Form::Marked && (is_closer(c) || is_unspaced(c)))
        };
        let start = place.end.saturating_sub(link.trim_start_matches(is_spared).len());
        let end = place.start.saturating_add(link.trim_end_matches(is_spared).len());
        if let Some(kept) = text.get(copied..start).filter(|_| start < end) {
            out.push_str(kept);
            out.push_str(REMOVED);
        }
        if start < end {
            copied = copied.max(end);
        }
    }
    out.push_str(text.get(copied..).unwrap_or_default());
    out
}
