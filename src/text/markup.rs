//! The destinations that Markdown, HTML and CSS mark as such.

use std::borrow::Cow;
use std::iter;

use super::destinations::{Destinations, Form, Sighting};
use super::escapes::Syntax;
use super::link_shape::is_scheme_char;

/// Attributes of HTML and SVG that hold one URL.
const URL_ATTRIBUTES: [&str; 17] = [
    "action",
    "background",
    "base",
    "cite",
    "codebase",
    "data",
    "dynsrc",
    "formaction",
    "from",
    "href",
    "icon",
    "longdesc",
    "lowsrc",
    "manifest",
    "poster",
    "src",
    "to",
];

/// Attributes that hold several, or one among other things, as `content="0; url=..."` does.
const LIST_ATTRIBUTES: [&str; 7] =
    ["archive", "attributionsrc", "content", "imagesrcset", "ping", "srcset", "values"];

/// Finds the destinations in `text`.
pub(super) fn scan(text: &str, found: &mut Destinations) -> Option<()> {
    markdown_destinations(text, found)?;
    markdown_autolinks(text, found)?;
    // Nothing before the first tag is an attribute or a style. Where tags end is not judged: parsers differ.
    let html = if found.preceding.tag { Some(text) } else { from_first_tag(text) };
    if let Some(html) = html {
        found.preceding.tag = true;
        found.is_unfinished |= may_end_in_name(html);
        attributes(html, found)?;
        svg_styles(text, found)?;
        styles(html, found)?;
        if let Cow::Owned(decoded) = Syntax::Html.decode_str(html) {
            styles(&decoded, found)?;
        }
    }
    Some(())
}

/// Whether `html` ends in an attribute's name, or in an escape, which in CSS takes the space after it.
fn may_end_in_name(html: &str) -> bool {
    let html = html.trim_end_matches(is_gap);
    let name = html.rsplit(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    let mut names = URL_ATTRIBUTES.iter().chain(&LIST_ATTRIBUTES).chain(&["srcdoc"]);
    names.any(|known| known.eq_ignore_ascii_case(name))
        || html.rsplit(char::is_whitespace).next().is_some_and(|word| word.contains(['\\', '&']))
}

fn marked(written: &str) -> Sighting<'_> {
    Sighting { within: written, form: Form::Marked, written: Some(written) }
}

/// The text after each occurrence of `marker`, with the text before it.
fn each<'a>(text: &'a str, marker: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    text.match_indices(marker)
        .filter_map(move |(at, _)| Some((text.get(..at)?, text.get(at..)?.strip_prefix(marker)?)))
}

fn until(text: &str, is_end: impl FnMut(char) -> bool) -> &str {
    text.split(is_end).next().unwrap_or_default()
}

/// Whitespace, and the `>` with which a line of a Markdown quotation begins.
fn is_gap(c: char) -> bool {
    c.is_whitespace() || c == '>'
}

/// `[text](url)`, `![text](url)` and the definition `[name]: url`.
fn markdown_destinations(text: &str, found: &mut Destinations) -> Option<()> {
    for (_, after) in each(text, "](").chain(each(text, "]:")) {
        let written = markdown_destination(after.trim_start_matches(is_gap));
        found.charge_value(written, text)?;
        found.add(&Syntax::Markdown.decode_str(written), marked(written))?;
        // marked takes out the backslashes and leaves entities to the browser, so there `\&#47;` is a slash.
        found.add(&Syntax::Html.decode_str(&without_backslashes(written)), marked(written))?;
    }
    Some(())
}

/// `text` without the backslashes that escape punctuation.
pub(super) fn without_backslashes(text: &str) -> String {
    let mut chars = text.chars().peekable();
    let next = || match chars.next()? {
        '\\' => chars.next_if(char::is_ascii_punctuation).or(Some('\\')),
        other => Some(other),
    };
    iter::from_fn(next).collect()
}

fn markdown_destination(text: &str) -> &str {
    let mut is_live = unescaped();
    if let Some(inside) = text.strip_prefix('<') {
        return until(inside, |c| (is_live(c) && c == '>') || c == '\n');
    }
    let mut depth = 0_isize;
    until(text, |c| {
        if is_live(c) {
            depth = depth.saturating_add(isize::from(c == '(')).saturating_sub(isize::from(c == ')'));
        }
        depth < 0 || c.is_ascii_whitespace()
    })
}

/// `<scheme:anything>` and `<name@domain>`.
fn markdown_autolinks(text: &str, found: &mut Destinations) -> Option<()> {
    for (_, after) in each(text, "<") {
        let inside = until(after, |c| c.is_ascii_whitespace() || matches!(c, '<' | '>'));
        let has_scheme = inside
            .split_once(':')
            .is_some_and(|(name, _)| name.len() > 1 && name.chars().all(is_scheme_char));
        let is_address = inside.split_once('@').is_some_and(|(name, domain)| {
            !name.is_empty() && domain.starts_with(|c: char| c.is_ascii_alphanumeric())
        });
        if !after.strip_prefix(inside).is_some_and(|rest| rest.starts_with('>')) {
            continue;
        }
        if has_scheme {
            found.add(inside, marked(inside))?;
            found.add(&Syntax::Html.decode_str(inside), marked(inside))?;
        } else if is_address {
            found.add(&format!("mailto:{inside}"), marked(inside))?;
        }
    }
    Some(())
}

fn from_first_tag(text: &str) -> Option<&str> {
    each(text, "<").map(|(_, after)| after).find(|after| after.starts_with(|c: char| c.is_ascii_alphabetic()))
}

fn attributes(html: &str, found: &mut Destinations) -> Option<()> {
    for (before, after) in each(html, "=") {
        let before = before.trim_end_matches(is_gap);
        let start = before.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        // A part of a streamed reply may begin with the name.
        if !start.is_empty() && !start.ends_with(|c| is_gap(c) || matches!(c, '/' | '"' | '\'' | ':')) {
            continue;
        }
        let name = before.get(start.len()..).unwrap_or_default();
        let is_one_of = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
        if is_one_of(&["srcdoc"]) {
            // A whole page under one more layer of entities, to any depth. This is its address.
            found.add("about:srcdoc", Sighting { written: None, ..marked(name) })?;
        } else if is_one_of(&URL_ATTRIBUTES) || is_one_of(&LIST_ATTRIBUTES) {
            let written = attribute_value(after.trim_start_matches(is_gap));
            found.charge_value(written, html)?;
            let value = Syntax::Html.decode_str(written);
            if is_one_of(&URL_ATTRIBUTES) {
                found.add(&value, marked(written))?;
            } else {
                list_items(&value, written, found)?;
                list_items(&value.replace(['\t', '\r', '\n'], ""), written, found)?;
            }
        }
    }
    Some(())
}

/// A quote that is never closed runs to the end, as it would run on into the page around the reply.
fn attribute_value(text: &str) -> &str {
    match opening_quote(text) {
        Some((quote, inside)) => until(inside, |c| c == quote),
        None => until(text, |c| c.is_ascii_whitespace() || c == '>'),
    }
}

fn opening_quote(text: &str) -> Option<(char, &str)> {
    ['"', '\''].into_iter().find_map(|quote| Some((quote, text.strip_prefix(quote)?)))
}

/// An item may begin after any separator. It runs to whitespace, since a URL can hold the separators too.
fn list_items(value: &str, within: &str, found: &mut Destinations) -> Option<()> {
    const SEPARATORS: [char; 5] = [',', ';', '=', '"', '\''];
    for word in value.split_ascii_whitespace() {
        let mut rest = Some(word.trim_end_matches(SEPARATORS));
        while let Some(item) = rest {
            found.add(item, Sighting { within, ..marked(item) })?;
            rest = item.split_once(SEPARATORS).map(|(_, after)| after);
        }
    }
    Some(())
}

/// A `<style>` in SVG cannot be read: tags and comments may split any word of it, and a browser joins the pieces.
fn svg_styles(text: &str, found: &mut Destinations) -> Option<()> {
    for (_, after) in each(text, "<") {
        let name = until(after, |c| !c.is_ascii_alphabetic());
        found.preceding.svg |= name.eq_ignore_ascii_case("svg");
        if found.preceding.svg && name.eq_ignore_ascii_case("style") {
            found.add("about:svg-style", Sighting { written: None, ..marked(name) })?;
        }
    }
    Some(())
}

/// `url(...)`, and the bare strings that `@import` and `image-set()` take. CSS allows escapes in all these
/// names.
fn styles(html: &str, found: &mut Destinations) -> Option<()> {
    let plain = Syntax::Css.decode_str(html).to_ascii_lowercase();
    if plain.contains("url(") {
        for (_, after) in each(html, "(").filter(|(before, _)| ends_with_url_function(before)) {
            let argument = after.trim_start_matches(is_gap);
            let (end, inside) = opening_quote(argument).unwrap_or((')', argument));
            let written = until_unescaped(inside, end);
            found.charge_value(written, html)?;
            found.add(&Syntax::Css.decode_str(written), marked(written))?;
        }
    }
    found.preceding.string_urls |= plain.contains("@import") || plain.contains("image-set(");
    if found.preceding.string_urls {
        for (quote, after) in
            html.match_indices(['"', '\'']).filter_map(|(at, _)| opening_quote(html.get(at..)?))
        {
            let written = until_unescaped(after, quote);
            found.charge(written)?;
            // Any string is tried here, `"color:red"` too, so only what leads to the network counts.
            let value = Syntax::Css.decode_str(written);
            let start = value.chars().filter(|c| *c > ' ').take(6).collect::<String>().to_ascii_lowercase();
            let prefixes = ["/", "\\", "http:", "https:"];
            if prefixes.iter().any(|prefix| start.starts_with(prefix) || prefix.starts_with(&start)) {
                found.charge_value(written, html)?;
                found.add(&value, marked(written))?;
            }
        }
    }
    Some(())
}

fn ends_with_url_function(before: &str) -> bool {
    // Three letters, each at most an escape of nine bytes, and the character before them.
    let tail = before.as_bytes().rchunks(32).next().unwrap_or_default();
    let decoded = Syntax::Css.decode(tail);
    match decoded.as_deref().unwrap_or(tail) {
        [.., b'_', _, _, _] => false,
        [.., u, r, l] => [*u, *r, *l].eq_ignore_ascii_case(b"url"),
        _ => false,
    }
}

/// `text` up to the first `end` that no backslash escapes.
fn until_unescaped(text: &str, end: char) -> &str {
    let mut is_live = unescaped();
    until(text, |c| is_live(c) && c == end)
}

/// Tells of each character of a text in turn whether it stands without a backslash that escapes it.
fn unescaped() -> impl FnMut(char) -> bool {
    let mut escaped = false;
    move |c| {
        let live = !escaped;
        escaped = live && c == '\\';
        live
    }
}
