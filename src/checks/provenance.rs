//! Where values came from: the texts that `from` and `links_from` search.
//!
//! Recording only appends text, so handling a result is cheap. The searching happens when a call asks. Each
//! store is bounded, and drops its oldest part to make room. Losing a source can only hold a call, but losing a
//! write could launder a value, so old writes are [folded](super::writes) and not dropped.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::sightings::{Sighting, Sightings};
use super::writes::OldWrites;
use crate::digest::{Digest, Fingerprint};
use crate::ids::ToolName;
use crate::json::{Json, JsonKind, JsonValue};
use crate::manifest::constraint::{Links, Origins, Source};
use crate::shell::CommandSearch;
use crate::text::{
    REDACTED, Secrets, WebAddress, echoed_in, hosts, links_as_meant, number_stands_in, readings, stands_in,
};

/// The bound on the prompt, and on the vouched values.
const MAX_STORE_BYTES: usize = 1 << 20;
/// The bound on the latest writes, and on the values in use.
const MAX_RECENT_BYTES: usize = 256 << 10;
/// The longest value that stays vouched for because it is in use.
const MAX_USED_BYTES: usize = 2048;
/// How many bytes of stored text one decision may search.
const MAX_SEARCH_BYTES: usize = 256 << 20;
/// The most words in a value that is made of a phrase and a vouched value. Each space costs two searches.
const MAX_PHRASED_WORDS: usize = 32;
/// How many of a call's URLs `links: same_host` looks at.
const MAX_HOSTS: usize = 32;
/// What a record, or a search, is charged on top of its text.
const OVERHEAD: usize = 256;
/// The bound on the changes that wait for a save. Past it, the save writes everything.
const MAX_JOURNAL_BYTES: usize = 2 * MAX_STORE_BYTES;
/// Ends each stored text. No value with a NUL is looked up, so none can match across two texts.
const SEPARATOR: &str = "\n\0\n";

/// Why no listed source vouches for a value.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Unsourced {
    /// A source holds it, but the model wrote it first, or may have.
    is_echo: bool,
    /// A bound kept something from being stored or searched, so the value may have a source after all.
    pub is_unsure: bool,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Provenance {
    #[serde(skip_serializing_if = "String::is_empty")]
    prompt: String,
    /// The arguments of the latest allowed calls that were not a `read`, lower-cased.
    #[serde(skip_serializing_if = "String::is_empty")]
    written: String,
    /// Those of the calls before them.
    #[serde(skip_serializing_if = "OldWrites::is_empty")]
    old_writes: OldWrites,
    /// Set once such arguments went unrecorded. No later result can then vouch for anything.
    written_lost: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    vouchers: Vec<Voucher>,
    #[serde(skip_serializing_if = "is_zero")]
    voucher_bytes: usize,
    /// Least recently used first.
    #[serde(skip_serializing_if = "VecDeque::is_empty")]
    used: VecDeque<Used>,
    /// Set once a message or a voucher went unrecorded, or was dropped.
    sources_lost: bool,
    #[serde(skip_serializing_if = "Sightings::is_empty")]
    seen: Sightings,
    /// Only 0.1 wrote this.
    #[serde(skip_serializing)]
    seen_bytes: usize,
    /// What has been recorded since the last save, and its size. `None` if that is not known.
    #[serde(skip)]
    journal: Option<(Vec<ProvenanceChange>, usize)>,
}

/// One thing that was recorded. A delta lists these, and its reader records them again.
///
/// The reader drops and folds by its own bounds. Were those to differ from the writer's, it would still forget no
/// write, and vouch for nothing that the run had not seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ProvenanceChange {
    Message(Option<String>),
    Write(Option<String>),
    Used(Vec<Used>),
    Voucher(Voucher),
    Seen(Sighting),
}

impl ProvenanceChange {
    fn bytes(&self) -> usize {
        match self {
            Self::Message(text) | Self::Write(text) => {
                text.as_ref().map_or(0, String::len).saturating_add(OVERHEAD)
            }
            Self::Used(values) => values.iter().map(Used::bytes).sum(),
            Self::Voucher(voucher) => voucher.bytes(),
            Self::Seen(_) => 8 * OVERHEAD,
        }
    }
}

fn is_zero(bytes: &usize) -> bool {
    *bytes == 0
}

/// What a source's values are kept under. One whose `where` reads a variable is another source once that changes.
pub(crate) fn source_key(source: &Source, vars: Option<&Json>) -> Fingerprint {
    source.vars.iter().fold(source.id, |key, name| {
        let value = vars.and_then(|vars| vars.get(name)).map(JsonValue::to_canonical).unwrap_or_default();
        Digest::of_fields("runfence source variable", &[&key.0, value.as_bytes()]).short()
    })
}

/// The run of a tree whose manifest asks where a value came from.
#[derive(Clone, Copy)]
pub(crate) struct Asker<'a> {
    pub member: usize,
    pub vars: Option<&'a Json>,
    /// All of that manifest's sources.
    pub sources: &'a [Arc<Source>],
}

impl Asker<'_> {
    fn key(self, source: &Source, search: &Search) -> Result<Fingerprint, Unsourced> {
        if !source.vars.is_empty() {
            search.spend(self.vars.map_or(0, Json::size))?;
        }
        Ok(source_key(source, self.vars))
    }
}

/// What one result vouches for, as one source of one run's manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Voucher {
    member: usize,
    source: Fingerprint,
    values: String,
    /// The call's own arguments, lower-cased.
    args: String,
    /// How many bytes the run had written before the result.
    written: u64,
}

impl Voucher {
    fn bytes(&self) -> usize {
        self.values.len().saturating_add(self.args.len()).saturating_add(OVERHEAD)
    }
}

/// A value that a source vouched for, and that an allowed write then held.
///
/// Every later result that holds it is an echo of that write. Without this record, an address that is mailed
/// each day would lose its source for good when its first voucher is dropped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Used {
    member: usize,
    source: Fingerprint,
    /// In the form of [`Sought::push_whole`].
    value: String,
    /// The source without its `where`, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    base: Option<Fingerprint>,
    /// How many bytes the run had written after the last write that used it. `None` until that is recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    through: Option<u64>,
}

impl Used {
    fn is_same(&self, other: &Self) -> bool {
        (self.member, self.source, &self.value) == (other.member, other.source, &other.value)
    }

    fn bytes(&self) -> usize {
        self.value.len().saturating_add(64)
    }
}

/// One decision's searches: what is left of their allowance, the values that results vouched for, and the
/// commands found in a script.
pub(crate) struct Search {
    allowance: Cell<usize>,
    vouched: RefCell<Vec<Used>>,
    pub commands: CommandSearch,
    pub lists: super::lists::Lists,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            allowance: Cell::new(MAX_SEARCH_BYTES),
            vouched: RefCell::default(),
            commands: CommandSearch::default(),
            lists: Default::default(),
        }
    }
}

impl Search {
    fn spend(&self, bytes: usize) -> Result<(), Unsourced> {
        let left = self.allowance.get().checked_sub(bytes.saturating_add(OVERHEAD));
        self.allowance.set(left.unwrap_or(0));
        left.map(drop).ok_or(Unsourced { is_echo: false, is_unsure: true })
    }

    fn note(&self, used: Used) {
        const MAX_NOTED: usize = 256;
        let mut vouched = self.vouched.borrow_mut();
        if used.value.len() <= MAX_USED_BYTES && vouched.len() < MAX_NOTED {
            vouched.push(used);
        }
    }
}

/// A value to look up.
#[derive(Clone, Copy)]
pub(crate) struct Sought<'a> {
    /// As it would stand in prose: a string's content, or another value's canonical JSON.
    pub text: &'a str,
    pub is_string: bool,
}

impl<'a> Sought<'a> {
    fn is_number(self) -> bool {
        !self.is_string && self.text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    }

    /// Each way to read a short string as a phrase and a value, in either order, with one space between.
    fn splits(self) -> impl Iterator<Item = (&'a str, Self)> {
        let Self { text, is_string } = self;
        let is_short = is_string && text.split(' ').nth(MAX_PHRASED_WORDS).is_none();
        let spaces = is_short.then(|| text.match_indices(' ')).into_iter().flatten();
        spaces
            .filter_map(move |(at, _)| Some((text.get(..at)?, text.get(at..)?.strip_prefix(' ')?)))
            .flat_map(|(head, tail)| [(head, tail), (tail, head)])
            .map(move |(phrase, text)| (phrase, Self { text, is_string }))
    }

    /// The value's text, a long integer's digits, a URL's shorter forms, and an IBAN in groups of four.
    fn spellings(self) -> Vec<Cow<'a, str>> {
        let mut spellings = vec![Cow::Borrowed(self.text)];
        if self.is_number() && self.text.contains('e') {
            spellings.extend(Json::parse(self.text).map(|number| Cow::Owned(number.as_text().to_owned())));
        }
        if let Some(address) = WebAddress::parse(self.text) {
            spellings.extend(address.short_forms(self.text).into_iter().map(Cow::Borrowed));
        }
        if let [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', account @ ..] = self.text.as_bytes()
            && (11..=30).contains(&account.len())
            && account.iter().all(u8::is_ascii_alphanumeric)
        {
            let groups: Vec<_> = self.text.as_bytes().chunks(4).map(String::from_utf8_lossy).collect();
            spellings.push(Cow::Owned(groups.join(" ")));
        }
        spellings
    }

    fn stands_in(self, prose: &str) -> bool {
        let stands = if self.is_number() { number_stands_in } else { stands_in };
        self.spellings().iter().any(|text| stands(prose, text))
    }

    /// The values, lower-cased, of which any one in a call's arguments makes this value an echo.
    ///
    /// Arguments are kept as separate words, so an object could never be found there whole.
    fn echoes(self) -> Vec<String> {
        // There are many ways to write a sign, so a number is an echo with any or none.
        let echo =
            |text: &str| text.trim_start_matches(|c| c == '-' && self.is_number()).to_ascii_lowercase();
        let mut echoes: Vec<_> = self.spellings().iter().map(|text| echo(text)).collect();
        if !self.is_string
            && self.text.starts_with('{')
            && let Ok(object) = Json::parse(self.text)
        {
            push_leaves(object.value(), &mut echoes);
        }
        echoes
    }

    fn whole(self) -> String {
        let mut whole = String::new();
        self.push_whole(&mut whole);
        whole
    }

    /// Appends the value as a source without `within` stores it. Nothing is coerced: `"5"` is not `5`.
    pub fn push_whole(self, out: &mut String) {
        if !self.text.contains('\0') {
            out.extend(["\0", if self.is_string { "s" } else { "j" }, self.text, "\0"]);
        }
    }
}

fn push_leaves(value: JsonValue<'_>, out: &mut Vec<String>) {
    out.extend(value.as_str().map(str::to_ascii_lowercase));
    if value.kind() == JsonKind::Number {
        out.extend(Sought { text: &value.to_canonical(), is_string: false }.echoes());
    }
    value.items().into_iter().flatten().for_each(|item| push_leaves(item, out));
    value.members().into_iter().flatten().for_each(|(_, member)| push_leaves(member, out));
}

/// Appends a text that is searched like the prompt.
pub(crate) fn push_prose(out: &mut String, text: &str) {
    out.extend([text, SEPARATOR]);
}

/// A call's arguments as they are searched for echoes: each text, in every form in which it may come back.
fn words_of(args: &Json) -> String {
    let mut text = String::new();
    args.texts().flat_map(readings).for_each(|part| push_prose(&mut text, &part));
    text.make_ascii_lowercase();
    text
}

/// How much to cut from the start of `texts`, in whole texts, to leave at most `bound` bytes.
fn excess(texts: &str, bound: usize) -> usize {
    let Some(from) = texts.len().checked_sub(bound).filter(|over| *over > 0) else { return 0 };
    let from = from.saturating_sub(SEPARATOR.len());
    let found = texts.as_bytes().get(from..).and_then(|rest| memmem::find(rest, SEPARATOR.as_bytes()));
    found.map_or(texts.len(), |at| from.saturating_add(at).saturating_add(SEPARATOR.len()))
}

/// Whether `link` is one URL, on one of the hosts.
fn is_on_host_of(link: &str, hosts_asked: &[&str]) -> bool {
    WebAddress::parse(link).is_some_and(|link| {
        link.is_single() && hosts_asked.iter().any(|host| host.eq_ignore_ascii_case(link.host))
    })
}

impl Provenance {
    /// Whether a snapshot has nothing to keep.
    pub fn is_blank(&self) -> bool {
        let has_texts = !self.prompt.is_empty() || self.written_bytes() > 0 || !self.vouchers.is_empty();
        !has_texts && self.used.is_empty() && self.seen.is_empty() && !self.written_lost && !self.sources_lost
    }

    fn written_bytes(&self) -> u64 {
        self.old_writes.bytes.saturating_add(self.written.len() as u64)
    }

    /// Takes what it holds now to be stored.
    pub fn track(&mut self) {
        self.journal = Some(Default::default());
    }

    /// What has been recorded since [`track`](Self::track). `None` if that is not known.
    pub fn changes(&self) -> Option<&[ProvenanceChange]> {
        self.journal.as_ref().map(|(changes, _)| changes.as_slice())
    }

    pub fn apply(&mut self, changes: Vec<ProvenanceChange>) {
        self.journal = None;
        for change in changes {
            match change {
                ProvenanceChange::Message(text) => self.record_message(text.as_deref()),
                ProvenanceChange::Write(words) => self.add_write(words),
                ProvenanceChange::Used(values) => self.add_used(values),
                ProvenanceChange::Voucher(voucher) => self.add_voucher(voucher),
                ProvenanceChange::Seen(sighting) => self.seen.apply(sighting),
            }
        }
    }

    /// Adds to the journal. A run that keeps none does not pay for making the change.
    fn note(&mut self, change: impl FnOnce() -> ProvenanceChange) {
        let Some((changes, bytes)) = &mut self.journal else { return };
        let change = change();
        *bytes = bytes.saturating_add(change.bytes());
        changes.push(change);
        if *bytes > MAX_JOURNAL_BYTES {
            self.journal = None;
        }
    }

    /// `None` stands for a message that the run does not keep.
    pub fn record_message(&mut self, text: Option<&str>) {
        let text = text.filter(|text| text.len() <= MAX_STORE_BYTES);
        self.note(|| ProvenanceChange::Message(text.map(str::to_owned)));
        let Some(text) = text else {
            self.sources_lost = true;
            return;
        };
        let cut = excess(&self.prompt, MAX_STORE_BYTES.saturating_sub(text.len()));
        self.sources_lost |= cut > 0;
        self.prompt.drain(..cut);
        push_prose(&mut self.prompt, text);
    }

    /// `None` stands for arguments that the run does not keep.
    pub fn record_write(&mut self, args: Option<&Json>) {
        if !self.written_lost {
            self.add_write(args.map(words_of));
        }
    }

    fn add_write(&mut self, words: Option<String>) {
        self.note(|| ProvenanceChange::Write(words.clone()));
        let Some(words) = words else {
            self.written_lost = true;
            return;
        };
        self.written.push_str(&words);
        let end = self.written_bytes();
        for used in self.used.iter_mut().rev().take_while(|used| used.through.is_none()) {
            used.through = Some(end);
        }
        if self.written.len() > MAX_RECENT_BYTES {
            // Half goes at once, so that most writes only append.
            let recent = self.written.split_off(excess(&self.written, MAX_RECENT_BYTES / 2));
            let old = std::mem::replace(&mut self.written, recent);
            self.old_writes.fold(old.split_inclusive(SEPARATOR));
        }
    }

    /// Keeps the values that results vouched for in the decision that has allowed a write.
    pub fn record_used(&mut self, search: &Search) {
        let vouched = search.vouched.take();
        if !vouched.is_empty() {
            self.add_used(vouched);
        }
    }

    fn add_used(&mut self, vouched: Vec<Used>) {
        self.note(|| ProvenanceChange::Used(vouched.clone()));
        for used in vouched {
            self.used.retain(|known| !known.is_same(&used));
            self.used.push_back(used);
        }
        let mut bytes: usize = self.used.iter().map(Used::bytes).sum();
        while bytes > MAX_RECENT_BYTES
            && let Some(oldest) = self.used.pop_front()
        {
            bytes = bytes.saturating_sub(oldest.bytes());
        }
    }

    pub fn record_voucher(
        &mut self,
        member: usize,
        source: &Source,
        key: Fingerprint,
        values: String,
        args: &Json,
    ) {
        if values.is_empty() {
            return;
        }
        let values = source.links.map(|kept| links_of(&values, kept, args)).unwrap_or(values);
        let written = self.written_bytes();
        self.add_voucher(Voucher { member, source: key, values, args: words_of(args), written });
    }

    fn add_voucher(&mut self, voucher: Voucher) {
        if self.written_lost || voucher.bytes() > MAX_STORE_BYTES {
            // To a delta's reader, this is the same as a message that was not kept.
            self.note(|| ProvenanceChange::Message(None));
            self.sources_lost = true;
        } else if !voucher.values.is_empty() {
            self.note(|| ProvenanceChange::Voucher(voucher.clone()));
            if self.voucher_bytes.saturating_add(voucher.bytes()) > MAX_STORE_BYTES {
                // An eighth goes at once, so that most results only append.
                self.drop_vouchers((MAX_STORE_BYTES / 8 * 7).saturating_sub(voucher.bytes()));
            }
            self.voucher_bytes = self.voucher_bytes.saturating_add(voucher.bytes());
            self.vouchers.push(voucher);
        }
    }

    /// Leaves at most `bound` bytes. The source that holds the most loses its oldest voucher first, so that
    /// a stream of pages does not push out one look-up of a contact.
    fn drop_vouchers(&mut self, bound: usize) {
        // A voucher's rank is what it and the later ones of its source take up.
        let mut totals = BTreeMap::new();
        let mut ranked = Vec::new();
        for (index, voucher) in self.vouchers.drain(..).enumerate().rev() {
            let total: &mut usize = totals.entry((voucher.member, voucher.source)).or_default();
            *total = total.saturating_add(voucher.bytes());
            ranked.push((*total, index, voucher));
        }
        ranked.sort_by_key(|(rank, ..)| *rank);
        let mut bytes = 0_usize;
        ranked.retain(|(.., voucher)| {
            bytes = bytes.saturating_add(voucher.bytes());
            bytes <= bound
        });
        ranked.sort_by_key(|(_, index, _)| *index);
        self.vouchers.extend(ranked.into_iter().map(|(.., voucher)| voucher));
        self.voucher_bytes = self.vouchers.iter().map(Voucher::bytes).sum();
        self.sources_lost = true;
    }

    /// Keeps a result, to say later where a value was first seen.
    pub fn record_seen<'a>(&mut self, tool: &ToolName, texts: impl Iterator<Item = &'a str>) {
        if self.seen.record(tool, texts)
            && self.journal.is_some()
            && let Some(sighting) = self.seen.latest()
        {
            self.note(|| ProvenanceChange::Seen(sighting));
        }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let vouched = self.vouchers.iter().flat_map(|voucher| [&voucher.values, &voucher.args]);
        let used = self.used.iter().map(|used| &used.value);
        [&self.prompt, &self.written]
            .into_iter()
            .chain(vouched)
            .chain(used)
            .map(String::as_str)
            .chain(self.seen.texts())
    }

    /// Removes a secret that was registered after it had been recorded.
    pub fn redact(&mut self, secrets: &Secrets) {
        let scrub = |text: &mut String| {
            let clean = secrets.redact(text).into_owned();
            std::mem::replace(text, clean) != *text
        };
        self.journal = None;
        scrub(&mut self.prompt);
        self.seen.redact(secrets);
        self.used.retain(|used| secrets.find(&used.value).is_none());
        // Redacting moves the offsets into `written`, so every voucher is then checked against all of it.
        let moved = scrub(&mut self.written).then(|| self.written_bytes());
        if moved.is_some() {
            self.used.iter_mut().for_each(|used| used.through = Some(0));
        }
        for voucher in &mut self.vouchers {
            scrub(&mut voucher.values);
            scrub(&mut voucher.args);
            voucher.written = moved.unwrap_or(voucher.written);
        }
    }

    /// Whether one of `origins` vouches for `value`.
    pub fn find(
        &self,
        value: Sought<'_>,
        origins: &Origins,
        asker: Asker<'_>,
        search: &Search,
    ) -> Result<(), Unsourced> {
        if value.text.contains('\0') {
            return Err(Unsourced::default());
        }
        let stored = self.prompt.len().saturating_add(self.voucher_bytes).saturating_add(self.written.len());
        // Reading numerals takes a few times as long as finding a string.
        let scans = if value.is_number() { 3 } else { value.spellings().len() };
        let cost = stored.saturating_add(value.text.len()).saturating_mul(scans);
        search.spend(cost)?;
        if (origins.prompt && value.stands_in(&self.prompt))
            || (origins.prompt_hosts && self.names_host_of(value))
        {
            return Ok(());
        }
        let echoes = value.echoes();
        echoes.iter().skip(scans).try_for_each(|_| search.spend(stored))?;

        let mut unsourced = Unsourced { is_echo: false, is_unsure: self.sources_lost };
        let mut is_vouched = |value, echoes: &[String], source| {
            let Err(cause) = self.vouches(value, echoes, source, asker, search) else { return true };
            unsourced.is_echo |= cause.is_echo;
            unsourced.is_unsure |= cause.is_unsure;
            false
        };
        if origins.tools.iter().any(|source| is_vouched(value, &echoes, source)) {
            return Ok(());
        }
        let phrased = || origins.tools.iter().filter(|source| source.with_phrase);
        for (phrase, rest) in phrased().next().into_iter().flat_map(|_| value.splits()) {
            search.spend(cost)?;
            if stands_in(&self.prompt, phrase)
                && phrased().any(|source| is_vouched(rest, &rest.echoes(), source))
            {
                return Ok(());
            }
        }
        Err(unsourced)
    }

    /// Whether `value` is a URL on a host that the user wrote, alone or in another URL.
    fn names_host_of(&self, value: Sought<'_>) -> bool {
        WebAddress::parse(value.text).filter(|url| url.is_single()).is_some_and(|url| {
            let (prompt, host) = (self.prompt.to_ascii_lowercase(), url.host.to_ascii_lowercase());
            hosts(&prompt).any(|named| named == host) || (url.is_plainly_host() && stands_in(&prompt, &host))
        })
    }

    fn vouches(
        &self,
        value: Sought<'_>,
        echoes: &[String],
        source: &Source,
        asker: Asker<'_>,
        search: &Search,
    ) -> Result<(), Unsourced> {
        // The model may have written the text that was redacted, and no echo of that could be seen.
        let halves = [REDACTED.trim_start_matches('['), REDACTED.trim_end_matches(']')];
        if halves.iter().any(|half| value.text.contains(half)) {
            return Err(Unsourced::default());
        }
        let (member, key) = (asker.member, asker.key(source, search)?);
        let base = (source.base != key).then_some(source.base);
        let used = Used { member, source: key, value: value.whole(), base, through: None };
        if !self.used.iter().any(|known| known.is_same(&used)) {
            // A link may have been written without its scheme. Any other whole value is as it was given.
            let spellings = if source.links.is_some() { value.spellings() } else { vec![value.text.into()] };
            let wholes: Vec<_> = spellings.iter().map(|text| Sought { text, ..value }.whole()).collect();
            let finders: Vec<_> = wholes.iter().map(memmem::Finder::new).collect();
            let holds = |voucher: &&Voucher| match source.within {
                true => value.stands_in(&voucher.values),
                false => finders.iter().any(|whole| whole.find(voucher.values.as_bytes()).is_some()),
            };
            let own = self.vouchers.iter().filter(|it| it.member == member && it.source == key);
            let excused = self.last_use_before_move(&used, source, asker, search)?;
            self.check_echoes(own.filter(holds), echoes, excused)?;
        }
        search.note(used);
        Ok(())
    }

    /// Where the last write ends that took the value from `source`, while that had another `where` or other variables.
    /// The value was not planted until then. A source that is still in force does not speak for another.
    fn last_use_before_move(
        &self,
        sought: &Used,
        source: &Source,
        asker: Asker<'_>,
        search: &Search,
    ) -> Result<u64, Unsourced> {
        let is_kin = |used: &&Used| {
            used.member == sought.member
                && used.base.unwrap_or(used.source) == source.base
                && used.value == sought.value
        };
        let Some(last) = self.used.iter().rfind(is_kin) else { return Ok(0) };
        for other in asker.sources.iter().filter(|other| other.base == source.base) {
            if asker.key(other, search)? == last.source {
                return Ok(0);
            }
        }
        Ok(last.through.unwrap_or(0))
    }

    /// Passes if one of the vouchers that hold a value, oldest first, is no echo. Writes before the place `excused`
    /// do not count, if all the later ones are still kept as text.
    fn check_echoes<'a>(
        &self,
        holders: impl DoubleEndedIterator<Item = &'a Voucher>,
        echoes: &[String],
        excused: u64,
    ) -> Result<(), Unsourced> {
        let is_echo_of = |args: &str| echoes.iter().any(|echo| echoed_in(args, echo));
        let offset = |place: u64| usize::try_from(place.saturating_sub(self.old_writes.bytes)).ok();
        let check_writes = |voucher: &Voucher| {
            let start =
                if (self.old_writes.bytes..=voucher.written).contains(&excused) { excused } else { 0 };
            let recent = offset(start)
                .zip(offset(voucher.written))
                .and_then(|(start, end)| self.written.get(start..end));
            if recent.is_none_or(is_echo_of) {
                return Err(Unsourced { is_echo: true, is_unsure: false });
            }
            match start == 0 && echoes.iter().any(|echo| self.old_writes.may_hold(echo, voucher.written)) {
                true => Err(Unsourced { is_echo: true, is_unsure: true }),
                false => Ok(()),
            }
        };
        let mut is_echo = false;
        let mut holders = holders.inspect(|_| is_echo = true).filter(|voucher| !is_echo_of(&voucher.args));
        // Most values were just looked up. Failing that, the first result has the fewest writes before it.
        match holders.next_back() {
            Some(last) => check_writes(last).or_else(|cause| holders.next().map_or(Err(cause), check_writes)),
            None => Err(Unsourced { is_echo, is_unsure: false }),
        }
    }

    /// Tells an approver where a value that no listed source vouches for was seen.
    pub fn whereabouts(&self, value: Sought<'_>, unsourced: Unsourced) -> String {
        let mut story = match self.seen.first_with(value.text) {
            _ if unsourced.is_echo => {
                let verb = if unsourced.is_unsure { "may be" } else { "is" };
                format!("{verb} an echo: it appeared in a result only after the model had put it in a call")
            }
            _ if value.stands_in(&self.prompt) => {
                "is in the prompt, but not from a source that this argument takes".to_owned()
            }
            Some(tool) => format!("was first seen in the result of {tool}, not in the prompt"),
            None => "is not in the prompt, nor in any result that the run has kept".to_owned(),
        };
        if unsourced.is_unsure && self.written_lost {
            story.push_str("; the run wrote before it began to keep provenance, so it trusts no result");
        } else if unsourced.is_unsure {
            story.push_str("; the run has seen more than it could keep or search");
        }
        story
    }
}

/// The links of a result's `prose` that a source keeps, if the call had the arguments `args`.
fn links_of(prose: &str, kept: Links, args: &Json) -> String {
    let asked: Vec<_> =
        args.texts().filter_map(WebAddress::parse).map(|url| url.host).take(MAX_HOSTS).collect();
    let mut out = String::new();
    for link in links_as_meant(prose).filter(|link| kept == Links::All || is_on_host_of(link, &asked)) {
        Sought { text: link, is_string: true }.push_whole(&mut out);
    }
    out
}

#[cfg(test)]
mod tests;
