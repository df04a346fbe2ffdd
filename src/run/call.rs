//! A tool call as the host presents it.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::approval::Approval;
use crate::audit::{Entry, member};
use crate::checks::finding::Finding;
use crate::digest::Digest;
use crate::json::{Decimal, Json, JsonError, JsonKind};
use crate::rule::Rule;

/// Malformed arguments are logged up to this size.
const MAX_LOGGED_TEXT_BYTES: usize = 64 << 10;

/// What a tool's own definition asks of its arguments, on top of the manifest.
pub(crate) trait SchemaCheck: Send + Sync {
    /// What is wrong with `args`, which are an object. `is_closed` tells the arguments that a manifest refuses.
    fn check(&self, args: &Json, is_closed: &dyn Fn(&str) -> bool) -> Option<Finding>;
}

/// Which repeats of a write [`ToolCall::hold_repeats`] puts to a person. One that is still running never is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HeldRepeats {
    /// Those of a write whose outcome is unknown, as after an error or a timeout.
    Unknown,
    /// Also those of a write that succeeded.
    Ended,
}

impl HeldRepeats {
    /// The choice that the log's `hold_repeats` names.
    pub fn from_logged(word: &str) -> Option<Self> {
        [Self::Unknown, Self::Ended].into_iter().find(|which| which.logged() == word)
    }

    fn logged(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Ended => "ended",
        }
    }
}

/// A model's request to call a tool, with what the host knows about it.
#[derive(Clone)]
#[must_use]
pub struct ToolCall<'a> {
    pub(crate) tool: &'a str,
    /// An object, or why the arguments are malformed.
    pub(super) args: Result<Json, String>,
    text: Option<&'a str>,
    pub(super) facts: Option<Result<Json, String>>,
    pub(super) cost: Option<Decimal>,
    pub(super) idempotency_key: Option<&'a str>,
    pub(super) held_repeats: Option<HeldRepeats>,
    pub(super) approvals: &'a [Approval],
    pub(super) is_unreachable: bool,
    pub(super) definition: Option<Digest>,
    pub(super) trace_id: Option<&'a str>,
    pub(super) provider_call_id: Option<&'a str>,
    /// Why the host or a catalogue refuses the tool, whatever the manifest says.
    pub(crate) unavailable: Option<(Rule, &'static str)>,
    pub(crate) schema: Option<Arc<dyn SchemaCheck>>,
}

fn object(parsed: Result<Json, JsonError>) -> Result<Json, String> {
    let json = parsed.map_err(|cause| cause.to_string())?;
    match json.value().kind() {
        JsonKind::Object => Ok(json),
        other => Err(format!("expected an object, found {other}")),
    }
}

impl<'a> ToolCall<'a> {
    /// A call whose arguments are JSON text, as OpenAI sends them. Empty text is `{}`.
    ///
    /// Prefer this wherever you have the text: a parse by the host may already have rounded a number or
    /// dropped a repeated key.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let verdict = run.check_tool(ToolCall::new("lookup", r#"{"id": 7}"#), now);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn new(tool: &'a str, args: &'a str) -> Self {
        Self::with(tool, Json::parse(if args.is_empty() { "{}" } else { args }), Some(args))
    }

    /// A call whose arguments are already a value, as Anthropic and MCP clients give them.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let verdict = run.check_tool(ToolCall::from_value("lookup", &serde_json::json!({"id": 7})), now);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_value<T: Serialize + ?Sized>(tool: &'a str, args: &T) -> Self {
        Self::with(tool, Json::from_value(args), None)
    }

    fn with(tool: &'a str, args: Result<Json, JsonError>, text: Option<&'a str>) -> Self {
        Self {
            tool,
            args: object(args),
            text,
            facts: None,
            cost: None,
            idempotency_key: None,
            held_repeats: None,
            approvals: &[],
            is_unreachable: false,
            definition: None,
            trace_id: None,
            provider_call_id: None,
            unavailable: None,
            schema: None,
        }
    }

    /// Business state that the host has looked up, as an object. Never take facts from the model.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let manifest = Manifest::from_yaml("{profile: p, tools: {allow: [lookup], rules: {lookup: {facts: {owner: {bind: user_id}}}}}}")?;
    #[doc = include_str!("../doctest/restart.txt")]
    /// let call = ToolCall::new("lookup", "{}").facts(&serde_json::json!({"owner": "someone else"}));
    /// assert!(matches!(run.check_tool(call, now), Verdict::Deny(_)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn facts<T: Serialize + ?Sized>(self, facts: &T) -> Self {
        Self { facts: Some(object(Json::from_value(facts))), ..self }
    }

    /// The host's estimate of the cost. The larger of this and the rule's counts. A negative one is none.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let manifest = Manifest::from_yaml("{profile: p, tools: {allow: [lookup]}, limits: {max_spend: 1}}")?;
    #[doc = include_str!("../doctest/restart.txt")]
    /// let call = ToolCall::new("lookup", "{}").cost("0.25".parse()?);
    /// assert!(matches!(run.check_tool(call, now), Verdict::Allow(_)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cost(self, estimate: Decimal) -> Self {
        Self { cost: Some(estimate).filter(|cost| !cost.is_negative()), ..self }
    }

    /// The host's own idempotency key for a declared write, of 1 to 256 bytes.
    ///
    /// Do not use the model's id for the call: it differs on each repeat, which turns the guard off.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let call = ToolCall::new("pay", r#"{"amount":50}"#).idempotency_key("invoice-2030-17");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn idempotency_key(self, key: &'a str) -> Self {
        Self { idempotency_key: Some(key), ..self }
    }

    /// Holds the repeat of a write for a person's approval, instead of denying it as `duplicate_request`. It is
    /// for a host that cannot find out how a call ended. In unattended mode the repeat is still denied.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let manifest = Manifest::from_yaml("{profile: p, tools: {allow: [edit], rules: {edit: {access: constrained_write}}}}")?;
    #[doc = include_str!("../doctest/restart.txt")]
    /// let edit = || run.check_tool(ToolCall::new("edit", "{}").hold_repeats(HeldRepeats::Unknown), now);
    /// let Verdict::Allow(permit) = edit() else { panic!() };
    /// let shown = permit.fail("no such file", now)?;
    /// assert!(matches!(edit(), Verdict::Hold(request) if request.rule() == Rule::DuplicateRequest));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn hold_repeats(self, which: HeldRepeats) -> Self {
        Self { held_repeats: Some(which), ..self }
    }

    /// The approvals granted for this call, at most 64. Any bad one denies the call.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    #[doc = include_str!("../doctest/request.txt")]
    /// let approvals = [service.grant(&request, &lead, now)?];
    /// let call = ToolCall::new("pay", r#"{"amount":50}"#).approvals(&approvals);
    /// assert!(matches!(run.check_tool(call, now), Verdict::Allow(_)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn approvals(self, approvals: &'a [Approval]) -> Self {
        Self { approvals, ..self }
    }

    /// Says that the host cannot reach the tool now, as when its server is down. The call is logged, and denied as
    /// `policy_unavailable`. That spends no approval or quota, and does not count toward `limits.max_denials`.
    ///
    /// The tool and its arguments are judged first, so a call that breaks a rule is still denied by that rule.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let verdict = run.check_tool(ToolCall::new("lookup", "{}").unreachable(), now);
    /// assert!(matches!(verdict, Verdict::Deny(denial) if denial.rule() == Rule::PolicyUnavailable));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn unreachable(self) -> Self {
        Self { is_unreachable: true, ..self }
    }

    /// The model provider's id for the call. Each of the call's events carries it, up to its result. No decision
    /// depends on it.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let verdict = run.check_tool(ToolCall::new("lookup", "{}").provider_call_id("toolu_01"), now);
    /// assert!(run.events().as_jsonl().contains(r#""provider_call_id":"toolu_01""#));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn provider_call_id(self, id: &'a str) -> Self {
        Self { provider_call_id: Some(id), ..self }
    }

    /// The host's trace id for this call's events, in place of [the run's](crate::Run::with_trace_id).
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let verdict = run.check_tool(ToolCall::new("lookup", "{}").trace_id("4bf92f3577b34da6"), now);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn trace_id(self, id: &'a str) -> Self {
        Self { trace_id: Some(id), ..self }
    }

    /// The digest of the tool's definition as its server now gives it, for a manifest that pins one.
    pub(crate) fn definition(self, digest: Digest) -> Self {
        Self { definition: Some(digest), ..self }
    }

    /// The canonical arguments, or if they are malformed, whatever tells them from other malformed ones.
    pub(super) fn args_text(&self) -> &str {
        match &self.args {
            Ok(args) => args.as_canonical(),
            Err(cause) => self.text.unwrap_or(cause),
        }
    }

    pub(super) fn facts_json(&self) -> Option<&Json> {
        self.facts.as_ref()?.as_ref().ok()
    }

    /// The members of a `tool_request` event, after the tool's name.
    pub(super) fn describe(&self, entry: &mut Entry<'_>) {
        match (&self.args, self.text.filter(|text| text.len() <= MAX_LOGGED_TEXT_BYTES)) {
            (Ok(args), _) => entry.payload(member::ARGS, args),
            (Err(_), Some(text)) => entry.payload_text(member::ARGS_TEXT, text),
            (Err(_), None) => entry,
        };
        if let Some(facts) = self.facts_json() {
            entry.payload(member::FACTS, facts);
        }
        if let Some(key) = self.idempotency_key.filter(|key| key.len() <= MAX_LOGGED_TEXT_BYTES) {
            entry.text(member::IDEMPOTENCY_KEY, key);
        }
        if let Some(which) = self.held_repeats {
            entry.word(member::HOLD_REPEATS, which.logged());
        }
        if !self.approvals.is_empty() {
            entry.number(member::APPROVALS, self.approvals.len() as u64);
        }
        entry.optional(member::COST, self.cost.as_ref()).optional(member::DEFINITION, self.definition);
    }
}

impl fmt::Debug for ToolCall<'_> {
    // Even the name is the model's text, and could hold a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolCall").field("args", &self.args).finish_non_exhaustive()
    }
}
