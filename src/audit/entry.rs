//! Adding members to the event that is being recorded.

use std::fmt::{Display, Write as _};
use std::net::IpAddr;

use super::chain::LogKey;
use super::pending::{Field, Item, Pending};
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
    fn push(&mut self, name: &'static str, field: Field, bytes: usize) -> &mut Self {
        self.pending.push(Item::Member(name, field), bytes);
        self
    }

    /// Whether payloads are logged whole.
    pub fn is_full(&self) -> bool {
        self.digests.is_none()
    }

    /// A fixed word that needs no escaping.
    #[inline]
    pub fn word(&mut self, name: &'static str, word: &'static str) -> &mut Self {
        self.push(name, Field::Word(word), 0)
    }

    #[inline(always)]
    pub fn number(&mut self, name: &'static str, number: u64) -> &mut Self {
        self.push(name, Field::Number(number), 0)
    }

    /// Written as `true`, or left out.
    pub fn flag(&mut self, name: &'static str, set: bool) -> &mut Self {
        if set { self.push(name, Field::True, 0) } else { self }
    }

    pub fn text(&mut self, name: &'static str, text: impl AsRef<str>) -> &mut Self {
        self.pending.push_text(name, |out| out.push_str(text.as_ref()));
        self
    }

    #[inline(always)]
    pub fn optional(&mut self, name: &'static str, value: Option<impl Display>) -> &mut Self {
        if let Some(value) = value {
            self.display(name, &value);
        }
        self
    }

    fn display(&mut self, name: &'static str, value: &dyn Display) {
        // Writing to a `String` cannot fail.
        self.pending.push_text(name, |out| _ = write!(out, "{value}"));
    }

    /// Left out if it is empty.
    pub fn list(&mut self, name: &'static str, items: impl IntoIterator<Item: Display>) -> &mut Self {
        let items: Box<[String]> = items.into_iter().map(|item| item.to_string()).collect();
        let bytes = items.iter().map(String::len).sum();
        if items.is_empty() { self } else { self.push(name, Field::List(items), bytes) }
    }

    pub fn addresses(&mut self, addresses: &[IpAddr]) -> &mut Self {
        let field = match addresses {
            [one] => Field::Address(*one),
            _ => Field::List(addresses.iter().map(IpAddr::to_string).collect()),
        };
        self.push("addresses", field, 0)
    }

    #[inline(always)]
    pub fn call(&mut self, call: CallId, tool: &ToolName) -> &mut Self {
        self.pending.push(Item::Call(call, tool.clone()), 0);
        self
    }

    /// Which manifest governs the run, and whether it holds back from enforcing anything.
    pub fn policy(&mut self, policy: &Policy) -> &mut Self {
        let payloads = if self.is_full() { "full" } else { "digest" };
        self.text("profile", &policy.profile).text("manifest", policy.digest.to_string());
        self.word("payloads", payloads).optional("observe_reason", policy.observe.as_ref());
        self.optional("working_directory", policy.paths.working_directory.as_ref());
        self.optional("skip_reason", policy.approvals.skip.as_ref())
    }

    /// `verdict`, and the reason for it.
    pub fn verdict(&mut self, verdict: &'static str, reason: &Reason) -> &mut Self {
        self.word("verdict", verdict).reason("rule", reason)
    }

    /// An allow, with what observe mode let through, if anything.
    #[inline(always)]
    pub fn allow(&mut self, observed: Option<&Reason>) -> &mut Self {
        self.word("verdict", "allow");
        match observed {
            Some(reason) => self.reason("would_deny", reason),
            None => self,
        }
    }

    fn reason(&mut self, name: &'static str, reason: &Reason) -> &mut Self {
        self.word(name, reason.rule().as_str()).optional("key", reason.key()).text("detail", reason.detail())
    }

    /// A value that is no payload, and so is always logged whole. Left out if there is none.
    pub fn json(&mut self, name: &'static str, json: Option<Json>) -> &mut Self {
        let Some(json) = json else { return self };
        let bytes = json.size();
        self.push(name, Field::Json(json), bytes)
    }

    /// A payload: whole as `name`, or as `name_digest`.
    #[inline(always)]
    pub fn payload(&mut self, name: &'static str, json: &Json) -> &mut Self {
        if self.is_full() {
            self.push(name, Field::Json(json.clone()), json.size())
        } else if json.size() <= DEFERRED_BYTES {
            self.push(name, Field::DigestOf(json.clone()), json.size())
        } else {
            self.payload_text(name, json.as_canonical())
        }
    }

    /// A payload that is plain text.
    pub fn payload_text(&mut self, name: &'static str, text: &str) -> &mut Self {
        match self.digests {
            Some(key) => self.push(name, Field::Digest(key.digest(text)), 0),
            None => self.text(name, text),
        }
    }
}
