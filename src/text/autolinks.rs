//! The links that chat clients make out of plain text.
//!
//! A word without a scheme becomes a link if it begins with `www.` or `//`, is the domain of an e-mail
//! address, ends in a common top-level domain, or has a path or query after it. So `notes.txt`, `main.rs`,
//! `user.name` and `Node.js` are not links. Neither is a bare `a.rs` or `a.museum`, though some clients would
//! make it one: a reader must still click it, and no image is fetched from it.

use url::Host;

use super::escapes::Syntax;
use super::link_shape::{is_dot, is_ipv4, is_scheme_char, is_unspaced, is_wide_punctuation};
use super::rendered::Destinations;
use super::words::{is_bracket, is_closing_punctuation, is_quote};

/// Generic domains that are common, and seldom end a file's or a member's name.
const GENERIC: &str = "\
    app biz cloud club com dev edu gov icu info int mil mobi net online org pro shop site tech top vip \
    website xxx xyz рф укр 中国 中國 香港 台灣 한국";

/// Country codes, less those that more often end a file's or a member's name, such as `rs`, `py`, `md` and
/// `id`.
const COUNTRIES: &str = "\
    ac ad ae af ag ai al am ao aq ar au aw ax az ba bb bd be bf bg bh bi bj bm bn bo br bs bt bv bw by \
    bz ca cd cf cg ch ci ck cl cm cn co cr cu cv cw cx cy cz de dj dk dm do dz ec ee eg er es et eu fi \
    fj fk fm fo fr ga gb gd ge gf gg gh gi gl gm gn gp gq gr gs gt gu gw gy hk hm hn hr ht hu ie il im \
    io iq ir it je jm jo jp ke kg kh ki km kn kp kr kw ky kz la lb lc li lk lr ls lt lu lv ly ma mc me \
    mg mh mn mp mq mr ms mt mu mv mw mx my mz na nc ne nf ng ni nl no np nr nu nz om pa pe pf pg ph pk \
    pn pr pt pw qa re ro ru rw sa sb sd se sg si sj sk sl sm sn sr ss st su sv sx sy sz tc td tg th tj \
    tk tl tm tn to tr tt tv tw tz ua ug uk us uy uz va vc ve vg vi vn vu wf ws ye yt za zm zw";

/// File extensions that are no top-level domain, so that `Node.js/Deno` and `logo@2x.png` lead nowhere.
const EXTENSIONS: &str = "\
    cpp cs css csv doc docx exe gif go gz htm html jpeg jpg js json jsx lock log pdf php png rb svg tar \
    toml ts tsx txt webp xls xlsx xml yaml yml";

fn is_listed(list: &str, label: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(label))
}

fn is_common_top_level(label: &str) -> bool {
    let is_punycode = label.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("xn--"));
    is_punycode || is_listed(if label.len() == 2 { COUNTRIES } else { GENERIC }, label)
}

pub(super) fn scan(text: &str, found: &mut Destinations) -> Option<()> {
    // Up to here the text is part of a link that has been listed, in which `a.com` is only a piece of a path.
    let mut linked = 0;
    let mut rest = text;
    while let Some(from_name) = rest.find(char::is_alphanumeric).and_then(|at| rest.get(at..)) {
        let start = text.len().saturating_sub(from_name.len());
        let name = leading_name(from_name);
        rest = from_name.strip_prefix(name)?;
        let before = text.get(..start)?;
        let link = match rest.strip_prefix("://") {
            Some(after) => {
                if start >= linked {
                    bare_name(before, name, from_name, found)?;
                }
                let after = after.trim_start_matches(['/', '\\']);
                Some((after, url(&scheme_of(name), after, found)?))
            }
            None if start < linked => None,
            None => Some((from_name, bare_name(before, name, from_name, found)?)),
        };
        if let Some((from, length)) = link {
            linked = linked.max(text.len().saturating_sub(from.len()).saturating_add(length));
        }
    }
    Some(())
}

/// The letters, digits, hyphens and single dots that `text` begins with.
fn leading_name(text: &str) -> &str {
    let mut after_dot = false;
    let is_end = |c: char| {
        let is_second_dot = std::mem::replace(&mut after_dot, is_dot(c)) && is_dot(c);
        is_second_dot || !(c.is_alphanumeric() || c == '-' || is_dot(c))
    };
    text.split(is_end).next().unwrap_or_default().trim_end_matches(is_dot)
}

/// The scheme at the end of `name`: in `see.https` and `请看https`, that is `https`.
fn scheme_of(name: &str) -> String {
    let scheme = name.rsplit(|c| !is_scheme_char(c) || c == '.').next().unwrap_or_default();
    let scheme = scheme.trim_start_matches(|c: char| !c.is_ascii_alphabetic()).to_ascii_lowercase();
    match scheme.rsplit('-').next() {
        Some(web @ ("http" | "https")) => web.to_owned(),
        Some("") | None => "https".to_owned(),
        Some(_) => scheme,
    }
}

/// Lists the URL whose authority begins `text`, and gives its length.
fn url(scheme: &str, text: &str, found: &mut Destinations) -> Option<usize> {
    // Some clients end a host at the first odd character, and others only at whitespace or `<`.
    let loose = text.split(|c: char| c.is_ascii_whitespace() || matches!(c, '<' | '/' | '?' | '#')).next()?;
    found.charge(loose)?;
    let strict = match loose.strip_prefix('[').and_then(|inside| inside.split_once(']')) {
        Some((_, after)) => loose.strip_suffix(after)?,
        None => loose.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_' | '.')).next()?,
    };
    let loose = loose.trim_end_matches(is_closer);
    if loose.strip_prefix(strict).is_some_and(changes_host) {
        found.add(&format!("{scheme}://{loose}"))?;
    }
    let link = with_path(text, strict.len(), found)?;
    if !link.is_empty() {
        found.add(&format!("{scheme}://{link}"))?;
    }
    Some(link.len())
}

/// Whether a host with `tail` glued on could be another host that exists. `)'s` makes none, and `).b.example`
/// does.
fn changes_host(tail: &str) -> bool {
    if tail.contains('@') {
        return true;
    }
    let tail = tail.split([':', '\\']).next().unwrap_or_default();
    if Syntax::Percent.decode_str(tail).contains(is_dot) {
        // No browser takes a host with one of these in it.
        return !tail.contains(|c: char| c.is_whitespace() || matches!(c, '>' | '[' | ']' | '^' | '|'));
    }
    // Punycode means a character that IDNA keeps, such as a dash, which no top-level domain holds.
    let is_longer_label = |label: &str| {
        label != "a"
            && !label.starts_with("xn--")
            && label.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
    };
    matches!(Host::parse(&format!("a{tail}")), Ok(Host::Domain(label)) if is_longer_label(&label))
}

fn is_closer(c: char) -> bool {
    is_closing_punctuation(c)
        || is_wide_punctuation(c)
        || is_quote(c)
        || is_bracket(c)
        || matches!(c, '*' | '_' | '~')
}

/// The first `host_length` bytes of `text`, and any port, path and query after them.
fn with_path<'a>(text: &'a str, host_length: usize, found: &mut Destinations) -> Option<&'a str> {
    let (host, after_host) = text.split_at_checked(host_length)?;
    let after_port = after_port(after_host);
    // The path ends wherever any client might end it, so that what follows is searched for a link of its own.
    let is_end = |c: char| !c.is_ascii_graphic() || is_quote(c) || is_bracket(c) || ",;!|*^\\".contains(c);
    let path =
        after_port.split(is_end).next().filter(|path| path.starts_with(['/', '?', '#'])).unwrap_or_default();
    found.charge(path)?;
    // By length: to strip the rest of the reply as a suffix would compare all of it, for every link.
    let link = text.get(..text.len().checked_sub(after_port.len())?.checked_add(path.len())?)?;
    Some(if link == host && host.starts_with('[') { link } else { link.trim_end_matches(is_closer) })
}

fn after_port(text: &str) -> &str {
    text.strip_prefix(':').map_or(text, |port| port.trim_start_matches(|c: char| c.is_ascii_digit()))
}

/// Lists `name`, with which `text` begins, if clients would link it. Gives the length of the link, or zero.
fn bare_name(before: &str, name: &str, text: &str, found: &mut Destinations) -> Option<usize> {
    let Some((_, last_label)) = name.rsplit_once(is_dot) else { return Some(0) };
    let after = text.strip_prefix(name)?;
    let is_www = name.split(is_dot).next().is_some_and(|label| label.eq_ignore_ascii_case("www"));
    if is_www || before.ends_with("//") {
        return url("https", text, found);
    }
    if after.starts_with('@') {
        return Some(0);
    }
    let could_exist = last_label.starts_with(char::is_alphabetic)
        && last_label.len() > 1
        && !is_listed(EXTENSIONS, last_label);
    let is_mailbox =
        before.strip_suffix('@').is_some_and(|local| local.ends_with(|c: char| !c.is_whitespace()));
    let path = after_port(after);
    let has_query =
        path.strip_prefix(['?', '#']).is_some_and(|query| query.starts_with(char::is_alphanumeric));
    // A name after a slash is a folder, and one that holds a Chinese or Japanese full stop is two sentences.
    let is_prose = name.contains(is_wide_punctuation) && last_label.starts_with(is_unspaced);
    let has_path = (path.starts_with('/') || has_query) && !before.ends_with('/') && !is_prose;

    let host = if (could_exist && (is_mailbox || has_path)) || (has_path && is_ipv4(name)) {
        name
    } else {
        up_to_common_top_level(name).unwrap_or_default()
    };
    if host.is_empty() {
        return Some(0);
    }
    // A number after a colon is a port only if a path follows: `app.dev:42` may be a line of a file.
    let link = if has_path && !is_mailbox { with_path(text, host.len(), found)? } else { host };
    found.add(&format!("https://{link}"))?;
    Some(link.len())
}

/// The longest start of `name` that ends in a common top-level domain, and is not followed by a further
/// label.
fn up_to_common_top_level(name: &str) -> Option<&str> {
    let mut rest = name;
    while let Some((earlier, label)) = rest.rsplit_once(is_dot) {
        // In `a.com-based` and `a.com获取`, the domain ends where its letters do.
        let letters = label.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
        if rest.len() == name.len() && is_common_top_level(label) {
            return Some(name);
        }
        if letters.len() < label.len() && is_common_top_level(letters) {
            return rest.strip_suffix(label.strip_prefix(letters)?);
        }
        // Only a sentence that runs on without a space can follow a domain after a dot.
        if label.starts_with(is_unspaced)
            && earlier.rsplit_once(is_dot).is_some_and(|(_, it)| is_common_top_level(it))
        {
            return Some(earlier);
        }
        rest = earlier;
    }
    None
}
