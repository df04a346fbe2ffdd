//! The secrets that one tree of runs knows: registering them, and searching and redacting whole texts.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use foldhash::HashSet;
use zeroize::Zeroizing;

use super::found::{Hit, MARKER};
use super::rules::SecretRules;
use super::scanner::Scanner;
use super::spellings::{self, Spellings};
use crate::digest::Digest;
use crate::error::Error;
use crate::ids::ToolName;
use crate::json::{Json, JsonValue};

/// Room for the largest private keys in PEM.
const MAX_BYTES: usize = 16 * 1024;
const MAX_SECRETS: usize = 256;

/// Searching for every spelling takes about 800 bytes of memory for each byte of a secret.
const MAX_TOTAL_BYTES: usize = 128 * 1024;

/// In a registered secret that is JSON, a string this long is a secret on its own.
const LONG_STRING: usize = 16;

/// So is one of this length, if its name ends in one of [`SECRET_NAMES`].
const NAMED_STRING: usize = 8;
const SECRET_NAMES: [&str; 4] = ["password", "secret", "token", "key"];

/// Members of OAuth's credential files that name public endpoints, which an honest run goes on to use.
const PUBLIC_MEMBERS: [&str; 3] = ["auth_uri", "token_uri", "auth_provider_x509_cert_url"];

/// How often a text is redacted before it is dropped whole. A marker can complete another secret.
const MAX_ROUNDS: usize = 4;

/// How many tools' names are remembered to hold no secret. Further ones are searched each time.
const MAX_CLEAN_TOOLS: usize = 128;

/// The secrets of one tree of runs: registered values, well-known formats and the manifests' own.
///
/// Each is found beneath a few layers of percent-encoding, JSON's escapes, HTML's entities, base64 and hex, and
/// with invisible characters or terminal codes inside it. Other disguises, such as compression or splitting,
/// are not seen.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    pub(super) registered: Option<Arc<Registered>>,
    /// `None` while no manifest has a `secrets` section.
    pub(super) rules: Option<Arc<SecretRules>>,
    /// Names in which nothing was found. A call's name is checked once and logged three times, and a run calls
    /// the same few tools again and again. Whatever adds to the secrets must clear this.
    clean_tools: HashSet<ToolName>,
}

pub(super) struct Registered {
    values: Vec<Arc<Zeroizing<String>>>,
    /// Made on first use, so that registering many secrets does the work once.
    spellings: OnceLock<Spellings>,
}

impl Secrets {
    /// Adds a secret of 6 bytes to 16 KiB. Whitespace around it, such as a file's last newline, is not looked
    /// for.
    pub(crate) fn register(&mut self, secret: &str) -> Result<(), Error> {
        if secret.len() > MAX_BYTES {
            return Err(Error::input(format!("a secret may have at most {MAX_BYTES} bytes")));
        }
        let core = secret.trim().as_bytes();
        if core.len() < spellings::MIN_BYTES {
            return Err(Error::input(format!(
                "a secret needs at least {} bytes, not counting whitespace around it: a shorter one would match \
                 ordinary text",
                spellings::MIN_BYTES
            )));
        }
        if is_part_of_marker(core) {
            return Err(Error::input(
                "a secret cannot be a substring of `[redacted]`, the marker that replaces secrets",
            ));
        }
        if self.values().iter().any(|known| known.as_str() == secret) {
            return Ok(());
        }
        if self.values().len() >= MAX_SECRETS {
            return Err(Error::input(format!("at most {MAX_SECRETS} secrets can be registered")));
        }
        if self.values().iter().map(|known| known.len()).chain([secret.len()]).sum::<usize>()
            > MAX_TOTAL_BYTES
        {
            return Err(Error::input(format!(
                "the secrets may have at most {MAX_TOTAL_BYTES} bytes together"
            )));
        }
        let added = Arc::new(Zeroizing::new(secret.to_owned()));
        let values = self.values().iter().cloned().chain([added]).collect();
        self.registered = Some(Arc::new(Registered { values, spellings: OnceLock::new() }));
        self.clean_tools.clear();
        Ok(())
    }

    /// Takes on the formats and the exemptions of the root's manifest.
    pub(crate) fn set_rules(&mut self, root: &Arc<SecretRules>) {
        self.rules = (root.has_formats() || !root.exempt().is_empty()).then(|| root.clone());
        self.clean_tools.clear();
    }

    /// Takes on the formats of a child's manifest. A child can only narrow, so its exemptions count for nothing.
    /// Says whether it had any.
    pub(crate) fn add_formats(&mut self, child: &SecretRules) -> bool {
        if child.has_formats() {
            Arc::make_mut(self.rules.get_or_insert_default()).add_formats_of(child);
            self.clean_tools.clear();
        }
        child.has_formats()
    }

    /// The SHA-256 of each registered secret, sorted. A password can be guessed from it: store it under a key
    /// only.
    pub(crate) fn digests(&self) -> Vec<Digest> {
        let mut digests: Vec<_> = self.values().iter().map(|value| Digest::of(value.as_bytes())).collect();
        digests.sort_unstable();
        digests
    }

    /// The kind of a secret that `text` holds, such as "an AWS access key".
    pub(crate) fn find(&self, text: &str) -> Option<&'static str> {
        self.scanner().locate(text).kind()
    }

    /// `text` as a tool's name, if it is a valid one. A name that holds no secret is remembered, so that it is not
    /// searched again.
    pub(crate) fn admit_tool(&mut self, text: &str) -> Option<ToolName> {
        if let Some(known) = self.clean_tools.get(text) {
            return Some(known.clone());
        }
        let tool = ToolName::new(text).ok()?;
        if self.clean_tools.len() < MAX_CLEAN_TOOLS && self.find(text).is_none() {
            self.clean_tools.insert(tool.clone());
        }
        Some(tool)
    }

    /// As [`Self::find`], for a tool's name.
    pub(crate) fn find_in_tool(&self, tool: &ToolName) -> Option<&'static str> {
        if self.clean_tools.contains(tool) { None } else { self.find(tool.as_str()) }
    }

    /// As [`Self::redact`], for a tool's name.
    pub(crate) fn redact_tool<'a>(&self, tool: &'a ToolName) -> Cow<'a, str> {
        if self.clean_tools.contains(tool) { tool.as_str().into() } else { self.redact(tool.as_str()) }
    }

    /// As [`Self::find`], for what may not be UTF-8.
    pub(crate) fn find_bytes(&self, bytes: &[u8]) -> Option<&'static str> {
        self.scanner().locate_bytes(bytes).kind()
    }

    /// As [`Self::find`], for where a request for the URL `requested` is redirected. A vendor's token that the
    /// request did not carry is the server's own, such as that of a signed download, and does not count.
    pub(crate) fn find_in_redirect(&self, location: &str, requested: &str) -> Option<&'static str> {
        let found = self.scanner().locate(location);
        let kind = found.kind()?;
        if let Some(hit) = found.hits.iter().find(|hit| hit.token.is_none()) {
            return Some(hit.kind);
        }
        let tokens = Spellings::of(found.hits.iter().filter_map(|hit| hit.token.as_deref()));
        Scanner::only(&tokens).locate(requested).kind().map(|_| kind)
    }

    /// The kind of a secret in any name, string or number of `json`.
    pub(crate) fn find_in(&self, json: &Json) -> Option<&'static str> {
        let scanner = self.scanner();
        json.texts_from(scanner.shortest()).find_map(|text| scanner.locate(text).kind())
    }

    /// `text` with `[redacted]` in place of each secret. Afterwards [`Self::find`] finds nothing.
    pub(crate) fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        redact(self.scanner(), text)
    }

    /// `json` with each name, string and number redacted.
    pub(crate) fn redact_json(&self, json: &Json) -> Json {
        self.redact_json_if_needed(json).unwrap_or_else(|| json.clone())
    }

    /// The same, or `None` if it holds no secret.
    pub(crate) fn redact_json_if_needed(&self, json: &Json) -> Option<Json> {
        let scanner = self.scanner();
        json.map_texts(|text| redact(scanner, text))
    }

    fn values(&self) -> &[Arc<Zeroizing<String>>] {
        self.registered.as_ref().map_or(&[], |registered| &registered.values)
    }

    pub(super) fn scanner(&self) -> Scanner<'_> {
        Scanner::new(self.registered.as_deref().map(Registered::spellings), self.rules.as_deref())
    }
}

impl Registered {
    pub(super) fn spellings(&self) -> &Spellings {
        self.spellings.get_or_init(|| {
            let documents: Vec<_> =
                self.values.iter().filter_map(|value| Json::parse(value.trim()).ok()).collect();
            let mut secrets: Vec<_> = self.values.iter().map(|value| value.trim()).collect();
            for document in &documents {
                add_long_strings("", document.value(), &mut secrets);
            }
            Spellings::of(secrets.into_iter().map(str::as_bytes))
        })
    }
}

/// Adds the strings in `value` that give a secret away once a tool has parsed it. `name` is its member's.
fn add_long_strings<'a>(name: &str, value: JsonValue<'a>, secrets: &mut Vec<&'a str>) {
    if let Some(text) = value.as_str().map(str::trim) {
        let name = name.to_ascii_lowercase();
        let min = if SECRET_NAMES.iter().any(|end| name.ends_with(end)) { NAMED_STRING } else { LONG_STRING };
        if text.len() >= min
            && !PUBLIC_MEMBERS.contains(&name.as_str())
            && !is_part_of_marker(text.as_bytes())
        {
            secrets.push(text);
        }
    }
    for item in value.items().into_iter().flatten() {
        add_long_strings(name, item, secrets);
    }
    for (name, member) in value.members().into_iter().flatten() {
        add_long_strings(name, member, secrets);
    }
}

fn is_part_of_marker(secret: &[u8]) -> bool {
    MARKER.as_bytes().windows(secret.len()).any(|part| part.eq_ignore_ascii_case(secret))
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").field("registered", &self.values().len()).finish()
    }
}

fn redact<'a>(scanner: Scanner<'_>, text: &'a str) -> Cow<'a, str> {
    let mut text = Cow::Borrowed(text);
    if text.len() < scanner.shortest() {
        return text;
    }
    for _ in 0..MAX_ROUNDS {
        let found = scanner.locate(&text);
        if found.hits.is_empty() {
            return text;
        }
        text = Cow::Owned(mask(&text, &found.into_disjoint()));
    }
    Cow::Owned(MARKER.to_owned())
}

/// `text` with the marker in place of each hit, and of any character that a hit cuts.
fn mask(text: &str, hits: &[Hit]) -> String {
    let is_boundary = |at: &usize| text.is_char_boundary(*at);
    let mut out = String::with_capacity(text.len());
    let mut copied = 0;
    for Hit { range, .. } in hits {
        let start = (0..=range.start).rev().find(is_boundary).unwrap_or_default();
        out.push_str(text.get(copied..start).unwrap_or_default());
        out.push_str(MARKER);
        copied = (range.end..text.len()).find(is_boundary).unwrap_or(text.len());
    }
    out.push_str(text.get(copied..).unwrap_or_default());
    out
}
