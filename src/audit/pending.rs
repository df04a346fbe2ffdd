//! Events that are recorded but not yet written: their parts, and how those become lines.

use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;

use super::chain::{Chain, LogKey};
use super::{EventName, Trace, member};
use crate::digest::{Fingerprint, push_hex};
use crate::ids::{CallId, Subject, ToolName};
use crate::json::Json;
use crate::text::{Secrets, push_json_string, visible_json};
use crate::timestamp::Timestamp;

/// Room for a call's request, decision and outcome, so that an ordinary step allocates once.
const ITEMS_PER_STEP: usize = 16;
const TEXT_BYTES_PER_STEP: usize = 128;
/// A little more than an item usually takes in a line.
const LINE_BYTES_PER_ITEM: usize = 88;

pub(super) enum Item {
    Begin {
        chain: usize,
        time: Timestamp,
        event: EventName,
    },
    Call(CallId, ToolName),
    Trace(Arc<Trace>),
    /// The member's [opening](member::Name::opening), and its value.
    Member(&'static str, Field),
}

pub(super) enum Field {
    Word(&'static str),
    Number(u64),
    True,
    /// A part of [`Pending::texts`].
    Text(Range<usize>),
    List(Box<[String]>),
    /// A list of one, which needs no allocation.
    Address(IpAddr),
    Json(Json),
    DigestOf(Json),
    Digest(Fingerprint),
}

#[derive(Default)]
pub(super) struct Pending {
    items: Vec<Item>,
    /// Every text member, end to end, and not yet redacted.
    texts: String,
    /// What lists and payloads hold.
    other_bytes: usize,
}

impl Pending {
    pub fn bytes(&self) -> usize {
        self.texts.len().saturating_add(self.other_bytes)
    }

    #[inline]
    pub fn begin(&mut self, chain: usize, time: Timestamp, event: EventName) {
        if self.items.capacity() == 0 {
            self.items = Vec::with_capacity(ITEMS_PER_STEP);
        }
        self.push(Item::Begin { chain, time, event }, 0);
    }

    /// Adds an item that keeps `bytes` alive elsewhere.
    #[inline]
    pub fn push(&mut self, item: Item, bytes: usize) {
        self.items.push(item);
        self.other_bytes = self.other_bytes.saturating_add(bytes);
    }

    /// Adds a member whose text is all that `write` appends.
    #[inline]
    pub fn push_text(&mut self, opening: &'static str, write: impl FnOnce(&mut String)) {
        self.texts.reserve(TEXT_BYTES_PER_STEP.saturating_sub(self.texts.len()));
        let start = self.texts.len();
        write(&mut self.texts);
        self.push(Item::Member(opening, Field::Text(start..self.texts.len())), 0);
    }

    /// Redacts, formats and chains every event, and says how many lines that added to `out`.
    pub fn seal(
        self,
        chains: &mut [Chain],
        key: &LogKey,
        subject: &Subject,
        secrets: &Secrets,
        out: &mut String,
    ) -> usize {
        out.reserve(self.items.len().saturating_mul(LINE_BYTES_PER_ITEM));
        let mut writer = Writer { out, texts: &self.texts, key, secrets };
        let mut last_time = None;
        // Where the first line has the tenant and user. The others copy that, so they are redacted once.
        let mut written_subject: Option<Range<usize>> = None;
        let mut lines = 0_usize;
        for event in self.items.chunk_by(|_, next| !matches!(next, Item::Begin { .. })) {
            let [Item::Begin { chain, time, event }, members @ ..] = event else { continue };
            let Some(chain) = chains.get_mut(*chain) else { continue };
            last_time.take_if(|(last, _)| last != time);
            let (_, time) = last_time.get_or_insert_with(|| (*time, time.rfc3339()));
            let start = writer.out.len();
            chain.begin(writer.out, time, event.as_str(), key);
            match &written_subject {
                Some(place) => writer.out.extend_from_within(place.clone()),
                None => written_subject = Some(writer.subject(subject)),
            }
            members.iter().for_each(|member| writer.item(member));
            chain.seal(writer.out, start, key);
            lines = lines.saturating_add(1);
        }
        lines
    }
}

struct Writer<'a> {
    out: &'a mut String,
    texts: &'a str,
    key: &'a LogKey,
    secrets: &'a Secrets,
}

impl Writer<'_> {
    /// Says where it wrote them.
    fn subject(&mut self, subject: &Subject) -> Range<usize> {
        let start = self.out.len();
        self.member(member::TENANT, Some(subject.tenant().as_str()));
        self.member(member::USER, Some(subject.user().as_str()));
        start..self.out.len()
    }

    fn member(&mut self, name: member::Name<member::form::Text>, text: Option<&str>) {
        if let Some(text) = text {
            name.push_to(self.out);
            self.text(text);
        }
    }

    fn item(&mut self, item: &Item) {
        match item {
            Item::Begin { .. } => {}
            Item::Call(id, tool) => {
                member::CALL_ID.push_to(self.out);
                self.number(id.0);
                member::TOOL.push_to(self.out);
                self.word(&self.secrets.redact_tool(tool));
            }
            Item::Trace(trace) => {
                self.member(member::TRACE_ID, trace.id.as_deref());
                self.member(member::PROVIDER_CALL_ID, trace.provider_call_id.as_deref());
            }
            Item::Member(opening, field) => {
                if matches!(field, Field::Digest(_) | Field::DigestOf(_)) {
                    self.out.push_str(opening.strip_suffix("\":").unwrap_or(opening));
                    self.out.push_str(member::DIGEST_SUFFIX);
                    self.out.push_str("\":");
                } else {
                    self.out.push_str(opening);
                }
                self.field(field);
            }
        }
    }

    fn field(&mut self, field: &Field) {
        match field {
            Field::Word(word) => self.word(word),
            Field::Number(number) => self.number(*number),
            Field::True => self.out.push_str("true"),
            Field::Text(place) => self.text(self.texts.get(place.clone()).unwrap_or_default()),
            Field::List(texts) => self.list(texts),
            Field::Address(address) => self.list(&[address.to_string()]),
            Field::Json(json) => self.out.push_str(&visible_json(self.secrets.redact_json(json).as_text())),
            Field::DigestOf(json) => self.digest(self.key.digest(json.as_canonical())),
            Field::Digest(digest) => self.digest(*digest),
        }
    }

    /// A string that needs no escaping.
    #[inline]
    fn word(&mut self, word: &str) {
        self.out.push('"');
        self.out.push_str(word);
        self.out.push('"');
    }

    fn number(&mut self, number: u64) {
        self.out.push_str(itoa::Buffer::new().format(number));
    }

    fn text(&mut self, text: &str) {
        push_json_string(self.out, &self.secrets.redact(text));
    }

    fn list(&mut self, texts: &[String]) {
        self.out.push('[');
        for (index, text) in texts.iter().enumerate() {
            self.out.push_str(if index == 0 { "" } else { "," });
            self.text(text);
        }
        self.out.push(']');
    }

    fn digest(&mut self, digest: Fingerprint) {
        self.out.push('"');
        push_hex(self.out, &digest.0);
        self.out.push('"');
    }
}
