//! The links that have been found in a text, to which each scanner adds.

use std::iter;
use std::ops::Range;

use percent_encoding::percent_decode_str;

use super::escapes::Syntax;
use super::link_shape::{is_closer, place_in, scheme};
use super::visible::is_invisible;

/// How many marks may follow a link in prose without making it another link, as in `(**link**).` Some renderers
/// send them to the host, so a longer run could spell out data.
pub(super) const MAX_CLOSERS: usize = 5;

/// One destination in a text.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Link {
    /// Absolute if it is on the network. An e-mail address is `https://` and its domain, and another scheme
    /// (`data:`, `javascript:`) is as it was written.
    pub url: String,
    /// The bytes of the text that hold it: the destination that markup gives, or else the whole word.
    pub place: Range<usize>,
    pub form: Form,
    /// All that any renderer could take into the link, if that is known.
    pub(super) written: Option<String>,
}

/// What makes something a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// Markdown, HTML or CSS says that it is one.
    Marked,
    /// It begins with a scheme or `www.`.
    Url,
    /// Clients guess that it is one, and it can carry data: an address, or a name with a path or a subdomain.
    Guessed,
    /// A name alone, such as `Amazon.com`.
    BareName,
}

impl Link {
    /// The link as it is written, and then without each of the marks that may only close its sentence.
    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        let closers = if self.form == Form::Marked { 0 } else { MAX_CLOSERS };
        without_closers(self.written.as_deref()).take(closers.saturating_add(1))
    }
}

pub(super) fn without_closers(link: Option<&str>) -> impl Iterator<Item = &str> {
    iter::successors(link, |link| link.strip_suffix(is_closer))
}

/// Where and how a link stands in the text.
#[derive(Clone, Copy)]
pub(super) struct Sighting<'a> {
    /// The slice of the text that holds it.
    pub within: &'a str,
    pub form: Form,
    pub written: Option<&'a str>,
}

/// What has been found so far. Each method gives `None` once the work allowed has been spent.
pub(super) struct Destinations<'a> {
    pub(super) text: &'a str,
    pub(super) code: &'a [Range<usize>],
    pub(super) links: Vec<Link>,
    /// Bytes that may still be read. Candidates can lie inside one another, and this keeps their sum linear.
    pub(super) allowance: usize,
    pub is_unfinished: bool,
    pub preceding: Preceding,
}

impl<'a> Destinations<'a> {
    /// Counts `text` as read.
    pub(super) fn charge(&mut self, text: &str) -> Option<()> {
        self.allowance = self.allowance.checked_sub(text.len())?;
        Some(())
    }

    /// Counts `value` as read, and notes if it runs to the end of `text`, of which it is a slice.
    pub(super) fn charge_value(&mut self, value: &str, text: &str) -> Option<()> {
        self.is_unfinished |= place_in(text, value).is_some_and(|place| place.end == text.len());
        self.charge(value)
    }

    /// The text from its start to the end of `word`, which is a slice of it.
    pub(super) fn text_through(&self, word: &str) -> Option<&'a str> {
        self.text.get(..place_in(self.text, word)?.end)
    }

    /// Adds a reference whose escapes have been undone, read as a browser would read it.
    pub(super) fn add(
        &mut self,
        reference: &str,
        Sighting { within, form, written }: Sighting<'_>,
    ) -> Option<()> {
        self.charge(reference)?;
        let reference = absolute(cleaned(reference));
        let Some((name, rest)) = scheme(&reference) else { return Some(()) };
        // What was found in a decoded copy of the whole text has no place of its own.
        let place = place_in(self.text, within).unwrap_or(0..self.text.len());
        let is_web = ["http", "https"].iter().any(|web| web.eq_ignore_ascii_case(name));
        if self.is_code(&place) && !(is_web && matches!(form, Form::Marked | Form::Url)) {
            return Some(());
        }
        let urls = mail_domains(name, rest).unwrap_or_else(|| vec![reference.clone()]);
        for url in urls {
            self.charge(written.unwrap_or_default())?;
            let written = written.map(|it| it.strip_prefix("mailto:").unwrap_or(it).to_owned());
            self.links.push(Link { url, place: place.clone(), form, written });
        }
        Some(())
    }

    pub(super) fn is_code(&self, place: &Range<usize>) -> bool {
        let nearest = self.code.get(self.code.partition_point(|code| code.end <= place.start));
        nearest.is_some_and(|code| code.start <= place.start && place.end <= code.end)
    }
}

/// Browsers drop tabs and line breaks from a URL, and Markdown drops the indentation and `>` that begin a
/// line.
fn cleaned(reference: &str) -> String {
    let joined = Syntax::Wrapping.decode_str(reference);
    let trimmed = joined.trim_matches(|c: char| c.is_control() || c.is_whitespace() || is_invisible(c));
    trimmed.replace('\t', "").replace(' ', "%20")
}

/// Gives `//host` the scheme that it would take from its page.
fn absolute(reference: String) -> String {
    const SLASHES: [char; 2] = ['/', '\\'];
    match reference.strip_prefix(SLASHES).and_then(|rest| rest.strip_prefix(SLASHES)) {
        Some(rest) => format!("https://{}", rest.trim_start_matches(SLASHES)),
        None => reference,
    }
}

/// The domain of each recipient of a `mailto:` link, as a URL.
fn mail_domains(scheme: &str, rest: &str) -> Option<Vec<String>> {
    let recipients =
        scheme.eq_ignore_ascii_case("mailto").then(|| percent_decode_str(rest).decode_utf8_lossy())?;
    let (_, after_first) = recipients.split_once('@')?;
    let domains = after_first.split('@').filter_map(|it| it.split(['?', '&', ',', ';', '>']).next());
    // These would end the host in a URL, but not in an address.
    Some(domains.map(|domain| format!("https://{}", domain.replace(['/', '#'], "%2F"))).collect())
}

/// What the earlier parts of a reply had, that changes how the rest is read.
#[derive(Clone, Copy, Default)]
pub(super) struct Preceding {
    pub(super) tag: bool,
    pub(super) svg: bool,
    /// CSS that takes a bare string for a URL.
    pub(super) string_urls: bool,
}
