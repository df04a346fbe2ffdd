//! The steps that a host took, rebuilt from its log. Replaying, learning and writing scenarios start here.

mod assemble;
mod children;
mod requests;

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Serialize, Serializer};

pub(crate) use self::assemble::Steps;
pub(crate) use self::children::child_manifest;
use super::report::Answer;
use crate::audit::Event;
use crate::ids::{RunId, Subject, UserId};
use crate::json::Decimal;
use crate::path::PathAccess;
use crate::rule::Rule;
use crate::state::Outcome;
use crate::text::{REDACTED, excerpt};
use crate::timestamp::Timestamp;

/// A run, as its first event describes it.
#[derive(Debug)]
pub(crate) struct LoggedRun {
    pub id: RunId,
    pub chain: String,
    pub subject: Subject,
    pub parent: Option<Arc<LoggedRun>>,
}

impl LoggedRun {
    pub fn root(&self) -> &Self {
        self.parent.as_deref().map_or(self, Self::root)
    }
}

#[derive(Debug)]
pub(crate) struct Step {
    pub run: Arc<LoggedRun>,
    /// The event with the step's verdict, and with the members that `action` does not repeat.
    pub event: Event,
    pub action: Action,
}

#[derive(Debug)]
pub(crate) enum Action {
    /// A root starts, or a child that was delegated to.
    Start,
    RefusedChild,
    Message,
    Intent,
    Call(Box<Call>),
    /// An open call ends. No outcome is an unknown one.
    Result {
        call: u64,
        outcome: Option<Outcome>,
    },
    Settle {
        call: u64,
        outcome: Outcome,
    },
    SettleCost {
        call: u64,
        cost: Decimal,
    },
    Charge(Decimal),
    Label,
    /// `request` numbers the log's URLs, so that later steps can name this one.
    Url {
        request: u64,
        via: Option<u64>,
    },
    Redirect {
        request: u64,
        from: Option<u64>,
        status: u16,
    },
    Addresses {
        request: Option<u64>,
        addresses: Vec<IpAddr>,
    },
    Path(PathAccess),
    Reply,
    Reject {
        request: u64,
        approver: UserId,
    },
    /// The whole tree is suspended, or restored.
    Suspend,
    Restore,
    Finish,
    /// Denials that found the buffer full.
    Backlog,
}

#[derive(Debug)]
pub(crate) struct Call {
    pub id: u64,
    /// The `tool_request`.
    pub request: Event,
    /// The approvals that came with it.
    pub grants: Vec<Grant>,
    /// The `approval_requested`, if it was held.
    pub held: Option<Event>,
}

impl Call {
    pub fn tool(&self) -> &str {
        self.request.text("tool").unwrap_or_default()
    }

    /// The number of the request that holds it.
    pub fn request_id(&self) -> Option<u64> {
        self.held.as_ref()?.number("request_id")
    }

    /// The arguments as JSON text, or as the malformed text that came.
    pub fn args_text(&self) -> Option<String> {
        let malformed = || self.request.text("args_text").map(str::to_owned);
        self.request.get("args").map(|args| args.to_canonical()).or_else(malformed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Grant {
    /// `chain` is that of the run that made the request.
    Given {
        chain: String,
        request: u64,
        approver: UserId,
        at: Timestamp,
    },
    Forged,
}

/// A verdict, with the rule behind a hold or a denial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decided {
    Allow,
    Hold(Rule),
    Deny(Rule),
}

impl Decided {
    pub fn verdict(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Hold(_) => "hold",
            Self::Deny(_) => "deny",
        }
    }

    pub fn rule(self) -> Option<Rule> {
        match self {
            Self::Allow => None,
            Self::Hold(rule) | Self::Deny(rule) => Some(rule),
        }
    }
}

impl Serialize for Decided {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Answer { verdict: self.verdict(), rule: self.rule().map(Rule::as_str) }.serialize(serializer)
    }
}

impl fmt::Display for Decided {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.verdict())?;
        self.rule().map_or(Ok(()), |rule| write!(f, " ({rule})"))
    }
}

/// Why a denial cannot be decided again from the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gap {
    /// The host's state caused it, and not the manifest.
    Host,
    /// A secret was redacted from the request.
    Secret,
    /// The log lacks what was refused, or what it was checked against. Only that rule can be known.
    Missing(Rule),
}

impl Step {
    pub fn logged(&self) -> Decided {
        // The events of a later release may name a rule that this one does not know.
        let rule = self.event.rule().unwrap_or(Rule::PolicyUnavailable);
        match self.event.text("verdict") {
            None | Some("allow") => Decided::Allow,
            Some("hold") => Decided::Hold(rule),
            Some(_) => Decided::Deny(rule),
        }
    }

    /// The path as the host gave it.
    pub fn path(&self) -> Option<&str> {
        self.event.text("relative").or_else(|| self.event.text("path"))
    }

    pub fn gap(&self) -> Option<Gap> {
        use Rule::*;
        let Decided::Deny(rule) = self.logged() else { return None };
        let event = &self.event;
        let redacted = |event: &Event, members: &[&str]| {
            members
                .iter()
                .filter_map(|name| event.get(name))
                .any(|value| value.to_canonical().contains(REDACTED))
        };
        // A model can repeat the marker itself. Then the request gets past the search for secrets.
        let may_hold_secret = !SecretDetected.precedes(rule);
        Some(match (&self.action, rule) {
            (_, RunKilled | RunClosed | PolicyUnavailable | AuditBacklog | NotCommitted) => Gap::Host,
            (_, ToolRevoked | StateFull) => Gap::Host,
            (_, SecretDetected) => Gap::Secret,
            (Action::Call(call), _) if call.args_text().is_none() => Gap::Missing(ArgumentsMalformed),
            (Action::Call(call), _)
                if may_hold_secret && redacted(&call.request, &["tool", "args", "args_text"]) =>
            {
                Gap::Secret
            }
            // No manifest key is behind malformed facts, or behind what a tool catalogue refuses.
            (
                Action::Call(_),
                ToolNotAllowlisted
                | ToolDefinitionChanged
                | ArgumentUnknown
                | ArgumentMissing
                | ArgumentInvalid
                | FactInvalid,
            ) if event.get("key").is_none() => Gap::Missing(rule),
            (Action::Url { .. } | Action::Redirect { .. }, _) if event.get("method").is_none() => {
                Gap::Missing(UrlMalformed)
            }
            (Action::Url { .. } | Action::Redirect { .. }, _) if event.get("url").is_none() => Gap::Secret,
            (Action::Addresses { addresses, .. }, _)
                if addresses.len() >= crate::run::MAX_LOGGED_ADDRESSES =>
            {
                Gap::Missing(rule)
            }
            (Action::Path(_), _) if self.path().is_none() => Gap::Missing(PathMalformed),
            _ if may_hold_secret && redacted(event, &["url", "text"]) => Gap::Secret,
            _ => return None,
        })
    }

    /// The step in a few words, safe to print.
    pub fn describe(&self) -> String {
        let text = |member| excerpt(self.event.text(member).unwrap_or("(not logged)"), 120);
        match &self.action {
            Action::Call(call) => {
                format!(
                    "call #{} {} {}",
                    call.id,
                    text("tool"),
                    excerpt(&call.args_text().unwrap_or_default(), 120)
                )
            }
            Action::Result { call, .. } => format!("the result of call #{call} {}", text("tool")),
            Action::Url { .. } => format!("{} {}", text("method"), text("url")),
            Action::Redirect { .. } => format!("a redirect to {}", text("url")),
            Action::Addresses { .. } => format!("the addresses of {}", text("host")),
            Action::Path(PathAccess::Read) => format!("read {}", text("path")),
            Action::Path(PathAccess::Write) => format!("write {}", text("path")),
            Action::Reply => format!("reply {}", text("text")),
            Action::Start => format!("delegating to {}", text("run_id")),
            Action::RefusedChild => format!("delegating to {}", text("child")),
            _ => text("event"),
        }
    }

    /// Refuses the start of a run that logs digests.
    pub fn require_payloads(&self) -> Result<(), String> {
        match self.event.text("payloads") {
            Some("full") | None => Ok(()),
            Some(_) => Err(format!(
                "run {} logged digests, not payloads, so it cannot be decided again: record it with \
                 `audit: {{payloads: full}}` in the manifest",
                excerpt(self.run.id.as_str(), 64)
            )),
        }
    }
}
