//! The members of the log's lines. Each name stands here once, with the form of its value, so that what is
//! written and what is read cannot drift apart.

use std::marker::PhantomData;

use crate::digest::Digest;
use crate::ids::CallId;
use crate::json::{Decimal, JsonValue};
use crate::timestamp::Timestamp;

/// The name of a member whose value has the form `F`.
pub(crate) struct Name<F> {
    name: &'static str,
    opening: &'static str,
    form: PhantomData<F>,
}

impl<F> Name<F> {
    pub const fn as_str(&self) -> &'static str {
        self.name
    }

    /// What comes before its value in a line that has a member already, such as `,"tool":`.
    pub const fn opening(&self) -> &'static str {
        self.opening
    }

    /// Starts this member in a line that has one already.
    #[inline]
    pub fn push_to(&self, line: &mut String) {
        line.push_str(self.opening);
    }

    /// This member of `object`. One that has another type counts as absent.
    pub fn read<'a, T: Read<'a, F>>(&self, object: JsonValue<'a>) -> T {
        T::read(object, self.name)
    }
}

/// The forms that a value can have.
pub(crate) mod form {
    pub enum Text {}
    pub enum Number {}
    /// `true`, or absent.
    pub enum Flag {}
    /// An array of strings.
    pub enum List {}
    /// JSON that is always logged whole.
    pub enum Json {}
    /// Logged whole under its name, or as a digest under its name and [`DIGEST_SUFFIX`](super::DIGEST_SUFFIX).
    pub enum Payload {}
}

pub(super) const DIGEST_SUFFIX: &str = "_digest";

macro_rules! members {
    ($($form:ident { $($constant:ident = $name:literal,)* })*) => {
        $($(pub(crate) const $constant: Name<form::$form> =
            Name { name: $name, opening: concat!(",\"", $name, "\":"), form: PhantomData };)*)*
    };
}

members! {
    Text {
        APPROVER = "approver",
        CHAIN = "chain",
        CHILD = "child",
        CHILD_CHAIN = "child_chain",
        COST = "cost",
        DEFINITION = "definition",
        DETAIL = "detail",
        EVENT = "event",
        EXPIRES_AT = "expires_at",
        GRANTED_AT = "granted_at",
        HOLD_REPEATS = "hold_repeats",
        HOST = "host",
        IDEMPOTENCY_KEY = "idempotency_key",
        KEY = "key",
        KEY_ID = "key_id",
        LABEL = "label",
        MANIFEST = "manifest",
        METHOD = "method",
        MODE = "mode",
        MODEL = "model",
        OBSERVE_REASON = "observe_reason",
        OUTCOME = "outcome",
        PARENT = "parent",
        PARENT_CHAIN = "parent_chain",
        PATH = "path",
        PAYLOADS = "payloads",
        PROFILE = "profile",
        PROMPT_VERSION = "prompt_version",
        PROVIDER_CALL_ID = "provider_call_id",
        RELATIVE = "relative",
        RULE = "rule",
        RUN_ID = "run_id",
        SCHEME = "scheme",
        SKIP_REASON = "skip_reason",
        SPEND = "spend",
        STEP = "step",
        TENANT = "tenant",
        TEST_CASE = "test_case",
        TIME = "time",
        TOOL = "tool",
        TRACE_ID = "trace_id",
        URL = "url",
        USER = "user",
        VERDICT = "verdict",
        WORKING_DIRECTORY = "working_directory",
        WOULD_DENY = "would_deny",
    }
    Number {
        APPROVALS = "approvals",
        BYTES = "bytes",
        CALL_ID = "call_id",
        CALLS = "calls",
        COUNT = "count",
        CREDENTIAL_TTL = "credential_ttl",
        DENIALS = "denials",
        GRANT = "grant",
        HOLDS = "holds",
        PORT = "port",
        QUORUM = "quorum",
        REDIRECTS = "redirects",
        REQUEST_ID = "request_id",
        SEQ = "seq",
        SNAPSHOT = "snapshot",
        STATUS = "status",
        TURN = "turn",
        UNCOUNTED_MS = "uncounted_ms",
        VERSION = "version",
    }
    Flag {
        AFTER_CRASH = "after_crash",
        AGAIN = "again",
        IDLE = "idle",
        EDIT = "edit",
        FOR_RUN = "for_run",
        KEEPS_PROVENANCE = "keeps_provenance",
        KILLED = "killed",
        LINKS_REMOVED = "links_removed",
        MOVED = "moved",
        OUTDATED = "outdated",
        PLAIN_TEXT = "plain_text",
        REDACTED = "redacted",
        SECRETS_REDACTED = "secrets_redacted",
        SETTLED = "settled",
        TO_FINISH = "to_finish",
    }
    List {
        ADDRESSES = "addresses",
        APPROVERS = "approvers",
        LIFTED = "lifted",
        REASONS = "reasons",
        REMEMBERED = "remembered",
        SKIPPED = "skipped",
    }
    Json {
        PRESENTED = "presented",
    }
    Payload {
        ARGS = "args",
        ARGS_TEXT = "args_text",
        FACTS = "facts",
        RESULT = "result",
        TEXT = "text",
        VARS = "vars",
    }
}

/// The only value of [`MODE`].
pub(crate) const OBSERVE_MODE: &str = "observe";

/// A type that a member of the form `F` can be read as.
pub(crate) trait Read<'a, F> {
    fn read(object: JsonValue<'a>, name: &str) -> Self;
}

impl<'a> Read<'a, form::Text> for Option<&'a str> {
    fn read(object: JsonValue<'a>, name: &str) -> Self {
        object.get(name)?.as_str()
    }
}

macro_rules! read_by_parsing {
    ($($value:ty),*) => {$(
        impl Read<'_, form::Text> for Option<$value> {
            fn read(object: JsonValue<'_>, name: &str) -> Self {
                object.get(name)?.as_str()?.parse().ok()
            }
        }
    )*};
}

read_by_parsing!(Decimal, Digest, Timestamp);

impl Read<'_, form::Number> for Option<u64> {
    fn read(object: JsonValue<'_>, name: &str) -> Self {
        object.get(name)?.as_number()?.to_u64()
    }
}

impl Read<'_, form::Number> for Option<u16> {
    fn read(object: JsonValue<'_>, name: &str) -> Self {
        Option::<u64>::read(object, name)?.try_into().ok()
    }
}

impl Read<'_, form::Number> for Option<CallId> {
    fn read(object: JsonValue<'_>, name: &str) -> Self {
        Option::<u64>::read(object, name).map(CallId)
    }
}

impl Read<'_, form::Flag> for bool {
    fn read(object: JsonValue<'_>, name: &str) -> Self {
        object.get(name).and_then(JsonValue::as_bool) == Some(true)
    }
}

impl<'a> Read<'a, form::List> for Vec<&'a str> {
    fn read(object: JsonValue<'a>, name: &str) -> Self {
        let items = object.get(name).and_then(JsonValue::items);
        items.into_iter().flatten().filter_map(JsonValue::as_str).collect()
    }
}
