//! The log's events as types. [`Event::kind`](crate::Event::kind) gives an [`EventKind`] to match on.
//!
//! Each field is the member of that name in the line. It is `None`, `false` or empty if the line does not have
//! the member, or has it with another type. What all lines have, and the verdict, are methods of
//! [`Event`](crate::Event), which also gives any member that a later release adds.
//!
//! ```
//! use runfence::Event;
//! use runfence::event::{EventKind, SpendCharged};
//!
//! let line = r#"{"run_id":"r","seq":2,"time":"2030-01-07T09:00:00Z","event":"spend_charged","cost":"0.25"}"#;
//! let event: Event = line.parse()?;
//! let EventKind::SpendCharged(SpendCharged { cost: Some(cost), .. }) = event.kind() else { panic!() };
//! assert_eq!(cost.to_string(), "0.25");
//! # Ok::<(), runfence::Error>(())
//! ```
//!
//! Besides the members of its struct, a line has these:
//!
//! | On every line | Meaning |
//! |---|---|
//! | `run_id`, `chain` | The host's name for the run, and 16 hex digits that tell apart runs with one name. |
//! | `seq`, `time`, `event` | The line's place in its chain, from 1; the host's time, in UTC; the event's name. |
//! | `tenant`, `user` | Whom the run acts for. Release 0.1 wrote them only in `run_started`. |
//! | `trace_id`, `provider_call_id` | The host's own ids, if it gave them to `Run::with_trace_id` or `ToolCall::provider_call_id`. A call's later events have them too, as long as they go through its permit. |
//! | `mode` | `observe`, if the run or one above it is in observe mode. |
//! | `key_id` | The key that signs from here on. It is on the first line, and wherever the key changes. |
//! | `mac` | Always last. |
//!
//! A payload's digest is 32 hex digits, under a key that is derived from the log's. A `network_request` has `method`,
//! `scheme`, `host`, `port`, `url` and a redirect's `status` at the step `url`, and `host` and `addresses` at the step
//! `addresses`. Only refusals have the other two steps: `content` has `method`, `scheme`, `host` and `port`, and
//! `connection` has `host` and `port`.

use super::member;
pub use super::values::{CallOutcome, Cause, Decision, NetworkStep, Payload, PayloadForm, PresentedApproval};
use crate::digest::Digest;
use crate::ids::CallId;
use crate::json::{Decimal, JsonValue};
use crate::net::{Method, redirected_method};
use crate::timestamp::Timestamp;

/// Makes the enum that readers match on and the one that writers name, from one list.
macro_rules! events {
    ($($(#[$doc:meta])* $variant:ident($members:ty) = $name:literal,)*) => {
        /// What an event records, with its members.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub enum EventKind<'a> {
            $(#[doc = concat!("`", $name, "`:")] $(#[$doc])* $variant($members),)*
            /// An event that a later release added. [`Event::name`](crate::Event::name) says which.
            Unknown,
        }

        /// An event without its members.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum EventName {
            $($variant,)*
        }

        impl EventName {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(super) fn parse(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl<'a> EventKind<'a> {
            pub(super) fn read(name: Option<EventName>, line: JsonValue<'a>) -> Self {
                match name {
                    $(Some(EventName::$variant) => Self::$variant(<$members>::read(line)),)*
                    None => Self::Unknown,
                }
            }
        }
    };
}

events! {
    /// the first event of a run.
    RunStarted(RunStarted<'a>) = "run_started",
    /// the user wrote to the agent.
    UserMessage(UserMessage<'a>) = "user_message",
    /// the model said what it is about to do.
    Intent(Intent<'a>) = "intent",
    /// the model asked for a call. Its decision follows.
    ToolRequest(ToolRequest<'a>) = "tool_request",
    /// a call was allowed, held or denied.
    PolicyDecision(PolicyDecision<'a>) = "policy_decision",
    /// a held call waits for people.
    ApprovalRequested(ApprovalRequested<'a>) = "approval_requested",
    /// a call came with a valid approval.
    ApprovalGranted(ApprovalGranted<'a>) = "approval_granted",
    /// a person changed a held call's arguments, which voids the votes for the old ones.
    ApprovalEdited(ApprovalEdited<'a>) = "approval_edited",
    /// an approval now stands for the rest of the run.
    ApprovalRemembered(ApprovalRemembered<'a>) = "approval_remembered",
    /// a person withdrew such an approval.
    ApprovalWithdrawn(ApprovalWithdrawn<'a>) = "approval_withdrawn",
    /// a person refused a held call.
    ApprovalRejected(ApprovalRejected<'a>) = "approval_rejected",
    /// a call ended, or its unknown outcome was settled.
    ToolResult(ToolResult<'a>) = "tool_result",
    /// a URL or its addresses were checked.
    NetworkRequest(NetworkRequest<'a>) = "network_request",
    /// a path was checked for reading.
    FilesystemRead(FileAccess<'a>) = "filesystem_read",
    /// a path was checked for writing.
    FilesystemWrite(FileAccess<'a>) = "filesystem_write",
    /// the model's reply was checked.
    Reply(Reply<'a>) = "reply",
    /// the host marked the run with a label.
    LabelAdded(LabelAdded<'a>) = "label_added",
    /// the host charged a cost that belongs to no call.
    SpendCharged(SpendCharged) = "spend_charged",
    /// the host asked to set money aside for a call to the model.
    SpendReserved(ModelCost) = "spend_reserved",
    /// the real cost of a call to the model replaced its estimate.
    SpendSettled(ModelCost) = "spend_settled",
    /// a call's real cost replaced its estimate.
    CostSettled(CostSettled<'a>) = "cost_settled",
    /// the run asked to start a child.
    RunDelegated(RunDelegated<'a>) = "run_delegated",
    /// the run was saved, and stopped in this process.
    RunSuspended(RunSuspended) = "run_suspended",
    /// the run went on from a snapshot.
    RunRestored(RunRestored<'a>) = "run_restored",
    /// the run went on after a pause, or after it was idle.
    RunResumed(RunResumed) = "run_resumed",
    /// a live run's root moved to another manifest.
    RunMoved(RunMoved<'a>) = "run_moved",
    /// the run ended.
    RunFinished(RunFinished) = "run_finished",
    /// an executor checked a credential. It is in no chain, and is not signed.
    CredentialVerified(CredentialVerified<'a>) = "credential_verified",
}

/// Makes each struct, and its decoder. A field reads the member after its `=`. A field without one is another of
/// these structs, whose members stand in the same line.
macro_rules! members_of {
    ($(
        $(#[$doc:meta])* $name:ident $(<$life:lifetime>)? {
            $($(#[$field_doc:meta])* $field:ident: $value:ty $(= $member:ident)?,)*
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default)]
        #[non_exhaustive]
        pub struct $name $(<$life>)? {
            $($(#[$field_doc])* pub $field: $value,)*
        }

        impl $(<$life>)? $name $(<$life>)? {
            fn read(_line: JsonValue<$($life)?>) -> Self {
                Self { $($field: members_of!(@read _line, $value $(, $member)?),)* }
            }
        }
    )*};
    (@read $line:ident, $value:ty, $member:ident) => { member::$member.read($line) };
    (@read $line:ident, $value:ty) => { <$value>::read($line) };
}

members_of! {
    /// The manifest that governs a run, and whether it holds back from enforcing anything.
    Policy<'a> {
        /// The manifest's name.
        profile: Option<&'a str> = PROFILE,
        /// The manifest's digest.
        manifest: Option<Digest> = MANIFEST,
        /// The form in which the run logs payloads.
        payloads: Option<PayloadForm> = PAYLOADS,
        /// What relative paths are resolved against.
        working_directory: Option<&'a str> = WORKING_DIRECTORY,
        /// Why the manifest is in observe mode, if it is.
        observe_reason: Option<&'a str> = OBSERVE_REASON,
        /// Why the manifest skips approvals, if it does.
        skip_reason: Option<&'a str> = SKIP_REASON,
    }

    /// The members of [`EventKind::RunStarted`].
    RunStarted<'a> {
        /// The log's format version.
        version: Option<u64> = VERSION,
        /// The tenant that the run acts for.
        tenant: Option<&'a str> = TENANT,
        /// The user that the run acts for.
        user: Option<&'a str> = USER,
        /// For a child, the id of the run that delegated to it.
        parent: Option<&'a str> = PARENT,
        /// For a child, that run's chain.
        parent_chain: Option<&'a str> = PARENT_CHAIN,
        /// The run's manifest.
        policy: Policy<'a>,
        /// The model, if the host named it.
        model: Option<&'a str> = MODEL,
        /// The prompt's version, if the host named it.
        prompt_version: Option<&'a str> = PROMPT_VERSION,
        /// Whether the run remembers where values came from.
        keeps_provenance: bool = KEEPS_PROVENANCE,
        /// The case's name, if a scenario started the run.
        test_case: Option<&'a str> = TEST_CASE,
        /// The run's variables.
        vars: Option<Payload<'a, JsonValue<'a>>> = VARS,
    }

    /// The members of [`EventKind::UserMessage`].
    UserMessage<'a> {
        /// The turn that the message starts.
        turn: Option<u64> = TURN,
        /// The message.
        text: Option<Payload<'a, &'a str>> = TEXT,
    }

    /// The members of [`EventKind::Intent`].
    Intent<'a> {
        /// The model's words.
        text: Option<Payload<'a, &'a str>> = TEXT,
    }

    /// The members of [`EventKind::ToolRequest`].
    ToolRequest<'a> {
        /// The call. Calls are numbered across a run and its children.
        call_id: Option<CallId> = CALL_ID,
        /// The tool, as the model named it.
        tool: Option<&'a str> = TOOL,
        /// The arguments, if they are well formed.
        args: Option<Payload<'a, JsonValue<'a>>> = ARGS,
        /// Malformed arguments as they came, up to 64 KiB.
        args_text: Option<Payload<'a, &'a str>> = ARGS_TEXT,
        /// The facts that the host attached.
        facts: Option<Payload<'a, JsonValue<'a>>> = FACTS,
        /// The host's estimate of the cost.
        cost: Option<Decimal> = COST,
        /// The host's idempotency key.
        idempotency_key: Option<&'a str> = IDEMPOTENCY_KEY,
        /// Which repeats the host asked to have held: `unknown` or `ended`.
        hold_repeats: Option<&'a str> = HOLD_REPEATS,
        /// The digest of the tool's definition.
        definition: Option<Digest> = DEFINITION,
        /// How many approvals came with the call, if any did.
        approvals: Option<u64> = APPROVALS,
    }

    /// The members of [`EventKind::PolicyDecision`].
    PolicyDecision<'a> {
        /// The call.
        call_id: Option<CallId> = CALL_ID,
        /// Its tool.
        tool: Option<&'a str> = TOOL,
        /// On an allow, the seconds for which the call's credential is valid.
        credential_ttl: Option<u64> = CREDENTIAL_TTL,
        /// On an allow, the cost that was reserved.
        cost: Option<Decimal> = COST,
        /// On an allow, the key that guards a write against repeats.
        idempotency_key: Option<&'a str> = IDEMPOTENCY_KEY,
        /// Who approved the call.
        approvers: Vec<&'a str> = APPROVERS,
        /// The causes of a hold that their approvals lifted.
        lifted: Vec<&'a str> = LIFTED,
        /// The remembered approval that lifted some or all of them: the number of the request that was granted.
        grant: Option<u64> = GRANT,
        /// In unattended mode, the rules that would have held the call.
        skipped: Vec<&'a str> = SKIPPED,
        /// The manifest's reason for skipping them.
        skip_reason: Option<&'a str> = SKIP_REASON,
        /// On a denial, the approvals that came with the call. `None` stands for one that is not authentic.
        presented: Vec<Option<PresentedApproval<'a>>> = PRESENTED,
        /// Whether those were all given for this call, and have been overtaken by a use, an edit or a move.
        outdated: bool = OUTDATED,
        /// In place of a call, how many requests were denied while the log's buffer was full.
        count: Option<u64> = COUNT,
    }

    /// The members of [`EventKind::ApprovalRequested`].
    ApprovalRequested<'a> {
        /// The call that is held.
        call_id: Option<CallId> = CALL_ID,
        /// Its tool.
        tool: Option<&'a str> = TOOL,
        /// The request's number.
        request_id: Option<u64> = REQUEST_ID,
        /// How many people must approve.
        quorum: Option<u64> = QUORUM,
        /// When the request can no longer be answered.
        expires_at: Option<Timestamp> = EXPIRES_AT,
        /// Every reason for the hold, in words.
        reasons: Vec<&'a str> = REASONS,
    }

    /// The members of [`EventKind::ApprovalGranted`].
    ApprovalGranted<'a> {
        /// The call that presented the approval.
        call_id: Option<CallId> = CALL_ID,
        /// Its tool.
        tool: Option<&'a str> = TOOL,
        /// The request that was answered.
        request_id: Option<u64> = REQUEST_ID,
        /// Who approved.
        approver: Option<&'a str> = APPROVER,
        /// When they did.
        granted_at: Option<Timestamp> = GRANTED_AT,
        /// When the approval would have expired, had it completed the quorum.
        expires_at: Option<Timestamp> = EXPIRES_AT,
        /// Whether it is for the rest of the run.
        for_run: bool = FOR_RUN,
        /// Whether it is an edit, which an `approval_edited` has described.
        edit: bool = EDIT,
    }

    /// The members of [`EventKind::ApprovalEdited`].
    ApprovalEdited<'a> {
        /// The held call's tool.
        tool: Option<&'a str> = TOOL,
        /// The request that was edited.
        request_id: Option<u64> = REQUEST_ID,
        /// Who edited it.
        approver: Option<&'a str> = APPROVER,
        /// When they did.
        granted_at: Option<Timestamp> = GRANTED_AT,
        /// Whether their approval is for the rest of the run.
        for_run: bool = FOR_RUN,
        /// The new arguments.
        args: Option<Payload<'a, JsonValue<'a>>> = ARGS,
    }

    /// The members of [`EventKind::ApprovalRemembered`].
    ApprovalRemembered<'a> {
        /// The call that was approved.
        call_id: Option<CallId> = CALL_ID,
        /// Its tool.
        tool: Option<&'a str> = TOOL,
        /// The number by which uses and a withdrawal name it: that of the request that was granted.
        grant: Option<u64> = GRANT,
        /// Who granted it.
        approvers: Vec<&'a str> = APPROVERS,
        /// The names of the arguments that later calls must have equal.
        remembered: Vec<&'a str> = REMEMBERED,
    }

    /// The members of [`EventKind::ApprovalWithdrawn`].
    ApprovalWithdrawn<'a> {
        /// The tool that it covered.
        tool: Option<&'a str> = TOOL,
        /// The remembered approval.
        grant: Option<u64> = GRANT,
        /// Who withdrew it.
        approver: Option<&'a str> = APPROVER,
    }

    /// The members of [`EventKind::ApprovalRejected`].
    ApprovalRejected<'a> {
        /// The held call's tool.
        tool: Option<&'a str> = TOOL,
        /// The request that was answered.
        request_id: Option<u64> = REQUEST_ID,
        /// Who refused.
        approver: Option<&'a str> = APPROVER,
    }

    /// The members of [`EventKind::ToolResult`].
    ToolResult<'a> {
        /// The call.
        call_id: Option<CallId> = CALL_ID,
        /// Its tool.
        tool: Option<&'a str> = TOOL,
        /// How it ended.
        outcome: Option<CallOutcome> = OUTCOME,
        /// Whether this is the later outcome of a call that had ended as unknown.
        settled: bool = SETTLED,
        /// The result's size as it came.
        bytes: Option<u64> = BYTES,
        /// Whether the result held a secret.
        redacted: bool = REDACTED,
        /// The result, before `output.fields` filtered it.
        result: Option<Payload<'a, JsonValue<'a>>> = RESULT,
        /// With full payloads, whether the result was text and not JSON.
        plain_text: bool = PLAIN_TEXT,
    }

    /// The members of [`EventKind::NetworkRequest`].
    NetworkRequest<'a> {
        /// The call that the request is made for, if any.
        call_id: Option<CallId> = CALL_ID,
        /// Its tool.
        tool: Option<&'a str> = TOOL,
        /// What was checked.
        step: Option<NetworkStep> = STEP,
        /// How many redirects led here, if any did.
        redirects: Option<u64> = REDIRECTS,
        /// For a redirect's URL, the response's status.
        status: Option<u16> = STATUS,
        /// The method in upper case, unless the request is malformed.
        method: Option<&'a str> = METHOD,
        /// The URL's scheme.
        scheme: Option<&'a str> = SCHEME,
        /// The URL's host.
        host: Option<&'a str> = HOST,
        /// The URL's port.
        port: Option<u16> = PORT,
        /// With full payloads, the URL, unless it may hold a password.
        url: Option<&'a str> = URL,
        /// The first [`MAX_ADDRESSES`](Self::MAX_ADDRESSES) addresses of the host.
        addresses: Vec<&'a str> = ADDRESSES,
    }

    /// The members of [`EventKind::FilesystemRead`] and [`EventKind::FilesystemWrite`].
    FileAccess<'a> {
        /// The normalised path.
        path: Option<&'a str> = PATH,
        /// With full payloads, the path as it was given, if that was relative.
        relative: Option<&'a str> = RELATIVE,
    }

    /// The members of [`EventKind::Reply`].
    Reply<'a> {
        /// The reply.
        text: Option<Payload<'a, &'a str>> = TEXT,
        /// Whether a stream removed links from it.
        links_removed: bool = LINKS_REMOVED,
        /// Whether a stream redacted secrets in it.
        secrets_redacted: bool = SECRETS_REDACTED,
    }

    /// The members of [`EventKind::LabelAdded`].
    LabelAdded<'a> {
        /// The label.
        label: Option<&'a str> = LABEL,
    }

    /// The members of [`EventKind::SpendCharged`].
    SpendCharged {
        /// The amount.
        cost: Option<Decimal> = COST,
    }

    /// The members of [`EventKind::SpendReserved`] and [`EventKind::SpendSettled`].
    ModelCost {
        /// The reservation. It is numbered with the tool calls.
        call_id: Option<CallId> = CALL_ID,
        /// The estimate, or the real cost.
        cost: Option<Decimal> = COST,
    }

    /// The members of [`EventKind::CostSettled`].
    CostSettled<'a> {
        /// The call.
        call_id: Option<CallId> = CALL_ID,
        /// Its tool.
        tool: Option<&'a str> = TOOL,
        /// What it really cost.
        cost: Option<Decimal> = COST,
    }

    /// The members of [`EventKind::RunDelegated`].
    RunDelegated<'a> {
        /// The child's id.
        child: Option<&'a str> = CHILD,
        /// The child's chain, if it was allowed to start.
        child_chain: Option<&'a str> = CHILD_CHAIN,
    }

    /// The members of [`EventKind::RunSuspended`]. It has none yet.
    RunSuspended {}

    /// The members of [`EventKind::RunRestored`].
    RunRestored<'a> {
        /// The log's format version.
        version: Option<u64> = VERSION,
        /// The snapshot's number.
        snapshot: Option<u64> = SNAPSHOT,
        /// Whether the host said that it restores after a crash.
        after_crash: bool = AFTER_CRASH,
        /// If so, the milliseconds since the last save, which do not count toward the lifetime.
        uncounted_ms: Option<u64> = UNCOUNTED_MS,
        /// Whether it was restored only to be finished.
        to_finish: bool = TO_FINISH,
        /// Whether the run moved to another manifest.
        moved: bool = MOVED,
        /// That manifest, if it did.
        policy: Policy<'a>,
        /// The run's variables, if they have changed.
        vars: Option<Payload<'a, JsonValue<'a>>> = VARS,
    }

    /// The members of [`EventKind::RunResumed`].
    RunResumed {
        /// The milliseconds that do not count toward its lifetime.
        uncounted_ms: Option<u64> = UNCOUNTED_MS,
        /// Whether the host said that it was idle. Otherwise it was paused.
        idle: bool = IDLE,
    }

    /// The members of [`EventKind::RunMoved`].
    RunMoved<'a> {
        /// The run's own manifest from now on.
        policy: Policy<'a>,
        /// The run's variables, if they have changed.
        vars: Option<Payload<'a, JsonValue<'a>>> = VARS,
    }

    /// The members of [`EventKind::RunFinished`].
    RunFinished {
        /// Whether this only ends the chain once more, after events that followed the end. It then has no other
        /// member.
        again: bool = AGAIN,
        /// How many calls were allowed.
        calls: Option<u64> = CALLS,
        /// How many were held.
        holds: Option<u64> = HOLDS,
        /// How many requests were denied, in the run's whole tree.
        denials: Option<u64> = DENIALS,
        /// What the run spent.
        spend: Option<Decimal> = SPEND,
        /// Whether it was killed.
        killed: bool = KILLED,
    }

    /// The members of [`EventKind::CredentialVerified`]. For a forged credential, only `version` is known.
    CredentialVerified<'a> {
        /// The log's format version.
        version: Option<u64> = VERSION,
        /// The credential's tenant.
        tenant: Option<&'a str> = TENANT,
        /// The credential's user.
        user: Option<&'a str> = USER,
        /// The call that it was made for.
        call_id: Option<CallId> = CALL_ID,
        /// That call's tool.
        tool: Option<&'a str> = TOOL,
    }
}

impl NetworkRequest<'_> {
    /// The most addresses that an event lists. A list of this length may have been cut.
    pub const MAX_ADDRESSES: usize = 16;

    /// Whether this is a redirect that a request with `method` would lead to. The log does not number requests,
    /// so this helps to tell which one a redirect belongs to.
    pub fn can_follow(&self, method: &str) -> bool {
        let Some((earlier, status)) = Method::parse(method).zip(self.status) else { return false };
        redirected_method(&earlier, status) == self.method.and_then(Method::parse)
    }
}
