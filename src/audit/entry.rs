//! Adding members to the event that is being recorded.

use std::fmt::{Display, Write as _};
use std::net::IpAddr;

use super::chain::LogKey;
use super::event::{CallOutcome, NetworkRequest, PayloadForm};
use super::member::{self, Name, form};
use super::pending::{Field, Item, Pending};
use super::values::VerdictWord;
use crate::denial::Reason;
use crate::ids::{CallId, ToolName};
use crate::json::Json;
use crate::manifest::policy::Policy;

/// A payload up to this size is kept, and digested when drained. A larger one is digested at once.
const DEFERRED_BYTES: usize = 1024;

/// The event being recorded.
pub(crate) struct Entry<'a> {
    pub(super) pending: &'a mut Pending,
    /// The key for digests of payloads. `None` if payloads are logged whole.
    pub(super) digests: Option<&'a LogKey>,
}

impl Entry<'_> {
    #[inline]
    fn push<F>(&mut self, name: Name<F>, field: Field, bytes: usize) -> &mut Self {
        self.pending.push(Item::Member(name.opening(), field), bytes);
        self
    }

    /// Whether payloads are logged whole.
    pub fn logs_payloads(&self) -> bool {
        self.digests.is_none()
    }

    /// A fixed word that needs no escaping.
    #[inline]
    pub fn word(&mut self, name: Name<form::Text>, word: &'static str) -> &mut Self {
        self.push(name, Field::Word(word), 0)
    }

    #[inline]
    pub fn number(&mut self, name: Name<form::Number>, number: u64) -> &mut Self {
        self.push(name, Field::Number(number), 0)
    }

    /// Written as `true`, or left out.
    pub fn flag(&mut self, name: Name<form::Flag>, set: bool) -> &mut Self {
        if set { self.push(name, Field::True, 0) } else { self }
    }

    pub fn text(&mut self, name: Name<form::Text>, text: impl AsRef<str>) -> &mut Self {
        self.pending.push_text(name.opening(), |out| out.push_str(text.as_ref()));
        self
    }

    #[inline]
    pub fn optional(&mut self, name: Name<form::Text>, value: Option<impl Display>) -> &mut Self {
        if let Some(value) = value {
            self.display(name, &value);
        }
        self
    }

    fn display(&mut self, name: Name<form::Text>, value: &dyn Display) {
        // Writing to a `String` cannot fail.
        self.pending.push_text(name.opening(), |out| _ = write!(out, "{value}"));
    }

    /// Left out if it is empty.
    pub fn list(&mut self, name: Name<form::List>, items: impl IntoIterator<Item: Display>) -> &mut Self {
        let items: Box<[String]> = items.into_iter().map(|item| item.to_string()).collect();
        let bytes = items.iter().map(String::len).sum();
        if items.is_empty() { self } else { self.push(name, Field::List(items), bytes) }
    }

    /// As many as an event lists.
    pub fn addresses(&mut self, addresses: &[IpAddr]) -> &mut Self {
        let addresses = addresses.get(..NetworkRequest::MAX_ADDRESSES).unwrap_or(addresses);
        let field = match addresses {
            [one] => Field::Address(*one),
            _ => Field::List(addresses.iter().map(IpAddr::to_string).collect()),
        };
        self.push(member::ADDRESSES, field, 0)
    }

    #[inline]
    pub fn call(&mut self, call: CallId, tool: &ToolName) -> &mut Self {
        self.pending.push(Item::Call(call, tool.clone()), 0);
        self
    }

    /// Which manifest governs the run, and whether it holds back from enforcing anything.
    pub fn policy(&mut self, policy: &Policy) -> &mut Self {
        let payloads = if self.logs_payloads() { PayloadForm::Full } else { PayloadForm::Digest };
        self.text(member::PROFILE, &policy.profile).text(member::MANIFEST, policy.digest.to_string());
        self.word(member::PAYLOADS, payloads.as_str())
            .optional(member::OBSERVE_REASON, policy.observe.as_ref());
        self.optional(member::WORKING_DIRECTORY, policy.paths.working_directory.as_ref());
        self.optional(member::SKIP_REASON, policy.approvals.skip.as_ref())
    }

    pub fn outcome(&mut self, outcome: CallOutcome) -> &mut Self {
        self.word(member::OUTCOME, outcome.as_str())
    }

    pub(super) fn verdict(&mut self, verdict: VerdictWord) -> &mut Self {
        self.word(member::VERDICT, verdict.as_str())
    }

    pub fn deny(&mut self, reason: &Reason) -> &mut Self {
        self.verdict(VerdictWord::Deny).reason(member::RULE, reason)
    }

    pub fn hold(&mut self, reason: &Reason) -> &mut Self {
        self.verdict(VerdictWord::Hold).reason(member::RULE, reason)
    }

    /// An allow, with what observe mode let through, if anything.
    #[inline]
    pub fn allow(&mut self, observed: Option<&Reason>) -> &mut Self {
        self.verdict(VerdictWord::Allow);
        match observed {
            Some(reason) => self.reason(member::WOULD_DENY, reason),
            None => self,
        }
    }

    fn reason(&mut self, name: Name<form::Text>, reason: &Reason) -> &mut Self {
        self.word(name, reason.rule().as_str())
            .optional(member::KEY, reason.key())
            .text(member::DETAIL, reason.detail())
    }

    /// A value that is no payload, and so is always logged whole. Left out if there is none.
    pub fn json(&mut self, name: Name<form::Json>, json: Option<Json>) -> &mut Self {
        let Some(json) = json else { return self };
        let bytes = json.size();
        self.push(name, Field::Json(json), bytes)
    }

    /// A payload: whole as `name`, or as `name_digest`.
    #[inline]
    pub fn payload(&mut self, name: Name<form::Payload>, json: &Json) -> &mut Self {
        if self.logs_payloads() {
            self.push(name, Field::Json(json.clone()), json.size())
        } else if json.size() <= DEFERRED_BYTES {
            self.push(name, Field::DigestOf(json.clone()), json.size())
        } else {
            self.payload_text(name, json.as_canonical())
        }
    }

    /// A payload that is plain text.
    pub fn payload_text(&mut self, name: Name<form::Payload>, text: &str) -> &mut Self {
        match self.digests {
            Some(key) => self.push(name, Field::Digest(key.digest(text)), 0),
            None => {
                self.pending.push_text(name.opening(), |out| out.push_str(text));
                self
            }
        }
    }
}
