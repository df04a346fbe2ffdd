//! The signed request for a person to approve a held call.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::tokens::{CallBinding, MAX_BYTES};
use crate::denial::{Reason, hold_for_model};
use crate::error::Error;
use crate::ids::{RunId, Subject, ToolName};
use crate::json::Json;
use crate::keys::envelope::Format;
use crate::keys::{Key, Reader, VerifyingKeys};
use crate::rule::Rule;
use crate::text::{Secrets, visible, visible_json};
use crate::timestamp::{Timestamp, millis};

/// Version 2 can be granted for the rest of the run. Any other request is still written as version 1.
const REQUEST: Format =
    Format { label: "rfreq.", noun: "approval request", version: 2, max_bytes: MAX_BYTES };

#[derive(Clone, Debug)]
pub(crate) struct RequestClaims {
    pub call: CallBinding,
    pub id: u64,
    pub profile: String,
    pub args: Json,
    /// The facts that the tool's rules refer to, with secrets redacted.
    pub facts: Json,
    pub reasons: Vec<Reason>,
    pub quorum: u32,
    pub separate_approver: bool,
    pub created: Timestamp,
    pub expires: Timestamp,
    pub approval_ttl: Duration,
    /// The arguments that an approval for the rest of the run would pin.
    pub remember: Option<Vec<String>>,
}

impl RequestClaims {
    pub fn sign(self, key: &Key) -> ApprovalRequest {
        let mut out =
            if self.remember.is_some() { REQUEST } else { Format { version: 1, ..REQUEST } }.write(key);
        self.call.write(&mut out);
        out.number(self.id)
            .text(&self.profile)
            .text(self.args.as_canonical())
            .text(self.facts.as_canonical());
        out.number(self.reasons.len() as u64);
        for reason in &self.reasons {
            out.text(reason.rule().as_str()).text(reason.key().unwrap_or_default()).text(reason.detail());
        }
        out.number(self.quorum.into()).number(self.separate_approver.into());
        out.time(self.created).time(self.expires).number(millis(self.approval_ttl));
        if let Some(names) = &self.remember {
            out.texts(names);
        }
        ApprovalRequest(Arc::new(Signed {
            for_model: OnceLock::new(),
            token: out.into_token(),
            claims: self,
        }))
    }

    fn read(claims: &mut Reader<'_>, version: u8) -> Option<Self> {
        let json = |claims: &mut Reader<'_>| Json::parse_within(claims.text()?, MAX_BYTES).ok();
        Some(Self {
            call: CallBinding::read(claims)?,
            id: claims.number()?,
            profile: claims.text()?.to_owned(),
            args: json(claims)?,
            facts: json(claims)?,
            reasons: claims
                .list(|reason| Some(Reason::new(reason.parsed()?, reason.text()?, reason.text()?)))?,
            quorum: claims.number()?.try_into().ok()?,
            separate_approver: claims.number()? != 0,
            created: claims.time()?,
            expires: claims.time()?,
            approval_ttl: Duration::from_millis(claims.number()?),
            remember: match version {
                1 => None,
                _ => Some(claims.list(Reader::parsed)?),
            },
        })
    }
}

struct Signed {
    for_model: OnceLock<String>,
    token: String,
    claims: RequestClaims,
}

/// A tool call that is waiting for a person's approval: the content of a
/// [`Verdict::Hold`](crate::Verdict::Hold).
///
/// `Display` shows the whole request as plain text, with invisible and bidirectional control characters
/// escaped. To store or send it, use [`token`](Self::token), which
/// [`ApprovalService::open`](crate::ApprovalService::open) turns back into a request.
///
/// ```
#[doc = include_str!("../doctest/run.txt")]
/// let Verdict::Hold(request) = run.check_tool(ToolCall::new("pay", r#"{"amount": 50}"#), now) else { panic!() };
/// assert_eq!(request.tool().as_str(), "pay");
/// assert_eq!(request.args().as_text(), r#"{"amount":50}"#);
/// assert_eq!((request.rule(), request.quorum()), (Rule::ApprovalRequired, 1));
/// assert!(request.for_model().starts_with("This request is waiting for a person's approval."));
/// # Ok::<(), runfence::Error>(())
/// ```
#[derive(Clone)]
pub struct ApprovalRequest(Arc<Signed>);

impl ApprovalRequest {
    pub(super) fn open(token: &str, ring: &VerifyingKeys) -> Result<Self, Error> {
        let bytes = REQUEST.decode(token)?;
        let version = REQUEST.split(&bytes)?.version;
        let claims = REQUEST.open(&bytes, ring, |claims| RequestClaims::read(claims, version))?;
        // What the approver reads must be what the approval is bound to.
        if claims.args.digest() != claims.call.payload {
            return Err(REQUEST.damaged());
        }
        Ok(Self(Arc::new(Signed { for_model: OnceLock::new(), token: token.to_owned(), claims })))
    }

    pub(crate) fn claims(&self) -> &RequestClaims {
        &self.0.claims
    }

    /// The signed request as URL-safe text. It is not encrypted, and contains the arguments and facts.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    #[doc = include_str!("../doctest/request.txt")]
    /// let for_the_inbox = request.token().to_owned();
    /// assert_eq!(service.open(&for_the_inbox)?.id(), request.id());
    /// # Ok::<(), runfence::Error>(())
    /// ```
    pub fn token(&self) -> &str {
        &self.0.token
    }

    /// The request's number, which is unique only within its run. Repeating the call while the request is
    /// pending gives the same number.
    pub fn id(&self) -> u64 {
        self.claims().id
    }

    /// The run that made the call.
    pub fn run_id(&self) -> &RunId {
        &self.claims().call.run
    }

    /// The tenant and user that the run acts for.
    pub fn subject(&self) -> &Subject {
        &self.claims().call.subject
    }

    /// The tool to be called.
    pub fn tool(&self) -> &ToolName {
        &self.claims().call.tool
    }

    /// The exact arguments that an approval covers. The model wrote them: escape them before display.
    pub fn args(&self) -> &Json {
        &self.claims().args
    }

    /// The host's facts about the call, limited to those that the tool's rules refer to.
    pub fn facts(&self) -> &Json {
        &self.claims().facts
    }

    /// The rule of the first of the [`reasons`](Self::reasons).
    pub fn rule(&self) -> Rule {
        self.reasons().first().map_or(Rule::ApprovalRequired, Reason::rule)
    }

    /// Every reason why the call needs approval. An approval covers only these: if another arises later, the
    /// call is held again.
    pub fn reasons(&self) -> &[Reason] {
        &self.claims().reasons
    }

    /// How many different people must approve.
    pub fn quorum(&self) -> u32 {
        self.claims().quorum
    }

    /// The arguments that [`ApprovalService::grant_for_run`](crate::ApprovalService::grant_for_run) would pin to
    /// their values in [`args`](Self::args), or `None` if the tool's rule does not say `remember`. All other
    /// arguments would be left to the model, within their constraints. `Display` says this in words.
    pub fn remembered(&self) -> Option<&[String]> {
        self.claims().remember.as_deref()
    }

    /// When the request expires. It cannot be granted from then on.
    pub fn expires_at(&self) -> Timestamp {
        self.claims().expires
    }

    /// A message for the model, with what it can do meanwhile or instead. It reveals no list or bound.
    pub fn for_model(&self) -> &str {
        self.0.for_model.get_or_init(|| hold_for_model(&self.claims().reasons))
    }
}

impl fmt::Display for ApprovalRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let claims = self.claims();
        let (tenant, user) = (self.subject().tenant().as_str(), self.subject().user().as_str());
        writeln!(f, "Request {} of run {}", claims.id, visible(self.run_id().as_str()))?;
        writeln!(f, "  profile:   {}", visible(&claims.profile))?;
        writeln!(f, "  for:       user {} of tenant {}", visible(user), visible(tenant))?;
        writeln!(f, "  tool:      {}", self.tool())?;
        writeln!(f, "  arguments: {}", visible_json(claims.args.as_text()))?;
        if claims.facts.as_canonical() != "{}" {
            writeln!(f, "  facts:     {}", visible_json(claims.facts.as_text()))?;
        }
        for reason in &claims.reasons {
            writeln!(f, "  held by:   {reason}")?;
        }
        if let Some(names) = &claims.remember {
            let pinned = |name: &String| match claims.args.get(name) {
                Some(value) => format!("{} is {}", visible(name), visible_json(&value.to_string())),
                None => format!("{} is absent", visible(name)),
            };
            write!(f, "  if granted for the run, it covers every later call to {}", self.tool())?;
            match names.iter().map(pinned).collect::<Vec<_>>().join(" and ") {
                pinned if pinned.is_empty() => writeln!(f, ", whatever its arguments")?,
                pinned => writeln!(f, " in which {pinned}, whatever its other arguments")?,
            }
        }
        let people = if claims.quorum == 1 { "person" } else { "people" };
        let others = if claims.separate_approver { " other than the user" } else { "" };
        write!(f, "  needs:     {} {people}{others}, before {}", claims.quorum, claims.expires)
    }
}

impl fmt::Debug for ApprovalRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApprovalRequest")
            .field("run_id", self.run_id())
            .field("id", &self.id())
            .field("tool", self.tool())
            .field("rule", &self.rule())
            .finish_non_exhaustive()
    }
}

/// A pending request, as its run keeps it for the list. A snapshot holds its token.
#[derive(Clone, Debug)]
pub(crate) struct KeptRequest(pub ApprovalRequest);

impl KeptRequest {
    pub fn bytes(&self) -> usize {
        self.0.token().len()
    }

    pub fn contains_secret(&self, secrets: &Secrets) -> bool {
        let RequestClaims { args, facts, reasons, .. } = self.0.claims();
        secrets.find_in(args).or_else(|| secrets.find_in(facts)).is_some()
            || reasons.iter().any(|reason| secrets.find(reason.detail()).is_some())
    }
}

impl Serialize for KeptRequest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.token())
    }
}

impl<'de> Deserialize<'de> for KeptRequest {
    /// The snapshot's signature vouches for the token, whose own key may have been retired since.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let token = String::deserialize(deserializer)?;
        let read = |bytes: Vec<u8>| {
            let envelope = REQUEST.split(&bytes)?;
            let version = envelope.version;
            REQUEST.read(envelope.claims, |claims| RequestClaims::read(claims, version))
        };
        let claims = REQUEST.decode(&token).and_then(read).map_err(de::Error::custom)?;
        Ok(Self(ApprovalRequest(Arc::new(Signed { for_model: OnceLock::new(), token, claims }))))
    }
}
