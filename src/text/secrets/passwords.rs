//! Finds passwords by where they stand: in a URL, or in HTTP's `Basic` scheme.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use percent_encoding::percent_decode;
use zeroize::Zeroizing;

use super::encodings::decode_base64;
use super::found::{Found, MARKER};
use super::shapes::{BASE64, is_one_repeated_byte};
use crate::text::escapes::{head, offset, split_run};

/// How far from `://` a password may end. Some clouds put a signed token there.
const MAX_USERINFO: usize = 2048;

/// Shorter base64 can be a word: `Only` decodes to `:yr`.
const MIN_BASIC: usize = 8;

/// The parameters that libpq, JDBC and their like take a password from. `pwd` is left out: it is what makes a
/// meeting's link work, and people pass those on.
const PASSWORD_PARAMETERS: [&str; 3] = ["password=", "passwd=", "sslpassword="];

/// What stands for an injected secret inside a sandbox.
pub(crate) const PLACEHOLDER: &str = "runfence-placeholder";

const IN_URL: &str = "a password in a URL";

pub(super) fn scan(text: &[u8], found: &mut Found) {
    static AUTHORITY: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("://"));
    static BASIC: LazyLock<[Finder<'_>; 2]> = LazyLock::new(|| ["asic", "ASIC"].map(Finder::new));
    let mut url_end = 0;
    for start in AUTHORITY.find_iter(text).map(|at| at.saturating_add("://".len())) {
        if let Some(password) = url_password(text, start) {
            found.add(IN_URL, password);
        }
        // A URL within another has been searched with it.
        if start >= url_end {
            let (url, after) = split_run(text.get(start..).unwrap_or_default(), in_url);
            url_end = offset(text, after);
            for password in parameter_passwords(url) {
                found.add(IN_URL, start.saturating_add(password.start)..start.saturating_add(password.end));
            }
        }
    }
    // A header's name may be a JSON member's, which is another text, so it is not looked for.
    for at in BASIC.iter().flat_map(|finder| finder.find_iter(text)) {
        if let Some(credentials) = basic_credentials(text, at) {
            found.add("a password for HTTP's Basic scheme", credentials);
        }
    }
}

fn in_url(byte: u8) -> bool {
    byte > b' ' && !b"\"'`\\".contains(&byte)
}

/// Where passwords lie among the parameters of `url`. SQL Server's URLs part these with `;`.
fn parameter_passwords(url: &[u8]) -> impl Iterator<Item = Range<usize>> {
    memchr::memchr3_iter(b'?', b'&', b';', url).filter_map(|at| {
        let parameter = url.get(at.saturating_add(1)..)?;
        let value = PASSWORD_PARAMETERS.iter().find_map(|wanted| {
            let (name, value) = parameter.split_at_checked(wanted.len())?;
            name.eq_ignore_ascii_case(wanted.as_bytes()).then_some(value)
        })?;
        let mut password = split_run(head(value, MAX_USERINFO), |byte| !b"&;#<".contains(&byte)).0;
        // The punctuation of a sentence, of Markdown or of code.
        while let [before @ .., b'.' | b',' | b')' | b'>'] = password {
            password = before;
        }
        // A template's expression may go on past a space, where the URL ends.
        let is_template = matches!(password, [b'{', ..] | [b'$', b'{' | b'(', ..]);
        let is_filled =
            !is_template && !password.starts_with(MARKER.as_bytes()) && !is_any_stand_in(password);
        let start = offset(url, value);
        is_filled.then(|| start..start.saturating_add(password.len()))
    })
}

/// The password of the URL whose authority begins at `start`.
fn url_password(text: &[u8], start: usize) -> Option<Range<usize>> {
    let ends_authority = |byte: u8| b"/?#".contains(&byte);
    let url = head(text.get(start..)?, MAX_USERINFO);
    // A `[` begins an IPv6 address, unless the name has been redacted.
    let is_address = url.starts_with(b"[") && !url.starts_with(MARKER.as_bytes());
    // The colon in `${USER:-admin}` is the variable's own.
    let mut in_variable = false;
    let user_length = url.iter().position(|&byte| {
        in_variable = byte == b'{' || (in_variable && byte != b'}');
        !in_url(byte) || ends_authority(byte) || (byte == b':' && !in_variable)
    })?;
    let (user, rest) = url.split_at_checked(user_length)?;
    // `user[:password]@host` is a manual's notation.
    let rest = rest.strip_prefix(b":").filter(|_| !is_address && !user.ends_with(b"["))?;

    let (digits, after_digits) = split_run(rest, |byte| byte.is_ascii_digit());
    if !digits.is_empty()
        && digits.len() <= 5
        && after_digits.first().is_some_and(|byte| b"/?#,;|<>)]".contains(byte))
    {
        // That was a host and its port.
        return None;
    }
    // Connection strings often have a generated password with a raw `/` or `#`.
    let (first, _) = split_run(rest, |byte| in_url(byte) && !ends_authority(byte) && byte != b'@');
    let is_generated = !user.contains(&b'.') && !user.contains(&b'@') && is_mixed(first);
    let mut previous = 0;
    let mut length = rest.iter().position(|&byte| {
        let begins_next_url = std::mem::replace(&mut previous, byte) == b':' && byte == b'/';
        byte == b'@' || !in_url(byte) || begins_next_url || (ends_authority(byte) && !is_generated)
    })?;
    // A password may have a raw `@` too: the host follows the last.
    let tail = rest.get(length..).filter(|tail| tail.starts_with(b"@"))?;
    let tail = split_run(tail, |byte| in_url(byte) && !b"/?#,;|<>)".contains(&byte)).0;
    length = length.saturating_add(memchr::memrchr(b'@', tail)?);

    let (password, host) = rest.split_at_checked(length)?;
    // `docker://name:tag@sha256:…` names an image.
    let in_tag = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
    let is_image = host.starts_with(b"@sha256:") && password.iter().all(in_tag);
    let start = start.saturating_add(offset(url, rest));
    (!is_image && !is_any_stand_in(password)).then(|| start..start.saturating_add(length))
}

/// Whether `text` is letters and digits of at least two kinds, as neither a port nor a variable is.
fn is_mixed(text: &[u8]) -> bool {
    let kinds = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit];
    text.first().is_some_and(u8::is_ascii_alphanumeric)
        && kinds.into_iter().filter(|kind| text.iter().any(kind)).count() >= 2
}

/// Whether `text` ends in the word `Basic`, which credentials may follow.
pub(super) fn may_go_on(text: &[u8]) -> bool {
    let gap = text.iter().rev().take_while(|byte| is_gap(**byte)).count();
    let word = head(text, text.len().saturating_sub(gap)).last_chunk::<5>();
    word.is_some_and(|word| word.eq_ignore_ascii_case(b"basic"))
}

/// What may part `Basic` from its credentials. A form's encoding leaves `+` for a space.
fn is_gap(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'+')
}

/// The credentials after the word `Basic`, whose second letter is at `at`.
fn basic_credentials(text: &[u8], at: usize) -> Option<Range<usize>> {
    let (word, rest) = text.get(at.checked_sub(1)?..)?.split_at_checked("basic".len())?;
    let (gap, rest) = split_run(rest, is_gap);
    if !word.eq_ignore_ascii_case(b"basic") || gap.is_empty() {
        return None;
    }
    let (digits, after) = split_run(head(rest, MAX_USERINFO), |byte| BASE64.has(byte));
    let length = digits.len().saturating_add(split_run(head(after, 2), |byte| byte == b'=').0.len());
    let decoded = decode_base64(digits).filter(|_| length >= MIN_BASIC)?;
    let pair = str::from_utf8(&decoded).ok().filter(|pair| !pair.trim_end().contains(char::is_control))?;
    let (user, password) = pair.trim_end().split_once(':')?;
    // Some services take a key as the name, with no password.
    let secret = if password.len() <= 1 { user } else { password };
    let start = offset(text, rest);
    (!is_stand_in(secret.as_bytes())).then(|| start..start.saturating_add(length))
}

/// Whether a URL's `password` is a stand-in, as it is written or once it is decoded.
fn is_any_stand_in(password: &[u8]) -> bool {
    is_stand_in(password) || is_stand_in(&Zeroizing::new(percent_decode(password).collect::<Vec<_>>()))
}

/// Whether `password` only marks where one goes: `****`, `<password>`, `${PASSWORD}`, or a template's like.
fn is_stand_in(password: &[u8]) -> bool {
    match password {
        [b'<', .., b'>'] | [b'{', .., b'}'] | [b'$', b'{', .., b'}'] | [b'$', b'(', .., b')'] => true,
        [b'%', b's' | b'v'] | [b'%', b'(', .., b')', b's'] => true,
        [b'$', name @ ..] if name.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_') => true,
        _ => {
            is_one_repeated_byte(password)
                || password == MARKER.as_bytes()
                || password == PLACEHOLDER.as_bytes()
        }
    }
}
