//! [`Run`] and all its public methods, in the order in which a host uses them.

use std::fmt;
use std::sync::Arc;

use super::call::ToolCall;
use super::decide::{RememberedApproval, Verdict};
use super::events::Events;
use super::files::CheckedPath;
use super::handle::Handle;
use super::late::LateOutcome;
use super::model_spend::Reservation;
use super::network::CheckedUrl;
use super::replies::ReplyStream;
use super::services::Services;
use super::setup::{NewChild, NewManifest, NewRun, SavedRun};
use super::spending::UnknownCall;
use super::store::{Checkpoint, LedgerCopy};
use super::{
    decide, events, files, lifecycle, model_spend, moving, network, replies, resources, spending, store,
    traffic,
};
use crate::approval::{Approval, ApprovalRequest, Rejection};
use crate::audit::{EventName, member};
use crate::checks::finding::Findings;
use crate::denial::Denial;
use crate::error::Error;
use crate::ids::{CallId, RunId, Subject, UserId};
use crate::json::Decimal;
use crate::manifest::{Injection, Manifest};
use crate::path::PathAccess;
use crate::state::Outcome;
use crate::text::{Redactor, Secrets, excerpt, strip_hidden, written_links};
use crate::timestamp::Timestamp;

/// One task or conversation for one subject. Ask it before every effect, and report every outcome.
///
/// Clones are the same run, and can be used from many threads at once. Each step takes the time from the
/// host. A run's time never goes back: an earlier time counts as the latest that the run has been given.
///
/// Any step can be refused by the rules of the *Run stage*, which are about the run and not the request:
/// `run_killed`, `run_closed`, `run_expired`, `too_many_denials`, `run_paused`, `policy_unavailable` and
/// `audit_backlog`. A run's *tree* is its root run and all that root's children.
#[derive(Clone)]
pub struct Run(Arc<Handle>);

impl Run {
    /// The run's id.
    pub fn id(&self) -> &RunId {
        &self.0.own.id
    }

    /// The tenant and user for whom it acts. After a restore, compare this with whoever is asking.
    pub fn subject(&self) -> &Subject {
        &self.0.subject
    }

    /// Its own manifest. A child is also bound by its ancestors' manifests.
    pub fn manifest(&self) -> &Manifest {
        &self.0.own.terms().manifest
    }

    /// The same run, whose events carry `trace_id`: those of each step that is taken through this value, through its
    /// permits, or through the children that it starts or finds. Other clones are not affected, so requests that
    /// share a run can each have their own. An id of over 512 bytes is logged as its length.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// run.with_trace_id("4bf92f3577b34da6").user_message("Hello", now)?;
    /// assert!(run.events().as_jsonl().contains(r#""trace_id":"4bf92f3577b34da6""#));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn with_trace_id(&self, trace_id: &str) -> Run {
        Self(self.0.traced(Some(trace_id), None))
    }

    /// As [`with_trace_id`](Self::with_trace_id), for the model provider's id of a response or a tool call. To
    /// decide a tool call, [`ToolCall::provider_call_id`] is shorter.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// run.with_provider_call_id("msg_01").charge(&"0.25".parse()?, now)?;
    /// assert!(run.events().as_jsonl().contains(r#""provider_call_id":"msg_01""#));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn with_provider_call_id(&self, id: &str) -> Run {
        Self(self.0.traced(None, Some(id)))
    }

    /// When its lifetime runs out, unless it is suspended or paused first. Stop its tools then.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let manifest = Manifest::from_yaml("{profile: p, runtime: {lifetime_seconds: 60}}")?;
    #[doc = include_str!("../doctest/restart.txt")]
    /// assert_eq!(run.deadline(), Some("2030-01-07T09:01:00Z".parse()?));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn deadline(&self) -> Option<Timestamp> {
        self.0.deadline(&self.0.shared.lock())
    }

    /// Records the user's message, and starts a turn. It is the `prompt` that `from` trusts, and a reply may
    /// repeat its links. Pass nothing else: a document or tool result could carry a prompt injection.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// run.user_message("Summarise https://blog.example.com/post", now)?;
    /// run.check_reply("I have read https://blog.example.com/post", now)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # How values are found in a message
    ///
    /// A value is found in a text if it is there letter for letter, and is not a piece of a longer word, address, URL,
    /// path or number. A source with `within: true` is searched in the same way.
    ///
    /// | Value | Is found in | Is not found in |
    /// |---|---|---|
    /// | `bob@a.example` | `<bob@a.example>,` `To:bob@a.example`, `ann@a.example,bob@a.example`, `**bob@a.example**`, `请发给bob@a.example，谢谢` | `jimbob@a.example`, `o'bob@a.example`, `_bob@a.example`, `bob@a.example.org` |
    /// | The number 1200 | `$1,200.00`, `1 200`, `1.200 €`, `١٢٠٠`, `1200元`, `1千200円`, `1200%` | `1 200 000`, `-1200`, `负1200`, `1200万`, `1200 million`, `2 million 1200`, `A-1200`, and `1.200`, which could be 1.2 |
    /// | `https://a.example/x` | `[plan](https://a.example/x)`, `a.example/x` | `https://a.example/x/y`, `http://a.example/x`, `www.a.example/x` |
    /// | An IBAN | Itself, also in groups of four | |
    ///
    /// In scripts without spaces, a word ends where the script changes, at punctuation, or before a Japanese or Korean
    /// particle. So a Chinese name within a Chinese sentence needs quotes.
    ///
    /// The source `prompt_hosts` vouches for any web URL on a host that the user wrote, alone or in a URL. The port
    /// must match, and subdomains do not count. Nor does a URL that contains a second URL or an `@`. A name alone
    /// needs a common ending that is not also a file's: `a.com` counts, but `model.pt` does not.
    ///
    /// For `links_from`, `。` is a dot only after a scheme, `//` or `www`, or before a path. Prose that touches an
    /// address or comes before `https://` is not part of it, as in `已发给kim@a.example，请查收`. Prose after a path is,
    /// since a renderer may send it to the host: `https://a.example/x，谢谢` passes only if a source has all of it, or
    /// under `prompt_hosts`. A source's own link counts with and without such prose.
    ///
    /// # Errors
    /// On a child, since what a parent tells it is not a prompt; and if the message cannot be logged.
    pub fn user_message(&self, text: &str, now: impl Into<Timestamp>) -> Result<(), Error> {
        if !self.0.ancestors().is_empty() {
            return Err(Error::state(
                "only the root run takes the user's messages; log a child's task as its `intent`",
            ));
        }
        let mut links = written_links(text);
        let mut tree = self.0.enter(now.into());
        tree.check_can_log()?;
        tree.state.begin_turn();
        // A short secret could be guessed from its link's fingerprint, and no reply may repeat it anyway.
        links.retain(|link| tree.secrets.find(link).is_none());
        tree.state.user_links.remember(&links);
        let kept = tree.state.keeps_provenance.then(|| tree.secrets.redact(text));
        tree.state.provenance.record_message(kept.as_deref());
        let turn = tree.state.turn;
        tree.record(self.0.own.index, EventName::UserMessage)
            .number(member::TURN, turn)
            .payload_text(member::TEXT, text);
        Ok(())
    }

    /// Whether the run may go on. Ask before each call to the model, and poll it to cancel work that is under
    /// way. It counts nothing, and logs no verdict.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// run.check_running(now)?;
    /// enforcer.revocations().revoke(Revocation::run(run.id().clone()), now);
    /// assert_eq!(run.check_running(now).unwrap_err().rule(), Rule::RunKilled);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// The rule of the Run stage that any step would get; `turn_budget_exhausted` once a call has been refused
    /// for it, until the user's next message; and `spend_budget_exhausted` once `limits.max_spend` or a cap
    /// in `model_spend` is used up.
    pub fn check_running(&self, now: impl Into<Timestamp>) -> Result<(), Denial> {
        let tree = self.0.enter(now.into());
        let mut findings = Findings::default();
        self.0.check_run(&tree, None, &mut findings);
        decide::check_turn(&self.0, &tree, &mut findings);
        model_spend::check_left(&self.0, &tree, &mut findings);
        findings.stop().map_err(|finding| tree.explain(&finding))
    }

    /// Logs what the model says that it is about to do. No decision depends on it.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// run.intent("I will look up the order, and then refund it.", now)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If it cannot be logged.
    pub fn intent(&self, text: &str, now: impl Into<Timestamp>) -> Result<(), Error> {
        let mut tree = self.0.enter(now.into());
        tree.check_can_log()?;
        tree.record(self.0.own.index, EventName::Intent).payload_text(member::TEXT, text);
        Ok(())
    }

    /// Decides a tool call.
    ///
    /// A hold or a denial charges no budget and spends no approval. An allow does both, records the call
    /// against repeats and logs it, as one step.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let for_model = match run.check_tool(ToolCall::new("lookup", r#"{"id":7}"#), now) {
    ///     Verdict::Allow(permit) => {
    ///         let output = format!("looked up {}", permit.args()?);
    ///         permit.succeed(ToolResult::text(output), now)?.to_string()
    ///     }
    ///     Verdict::Hold(request) => request.for_model().to_owned(),
    ///     Verdict::Deny(denial) => denial.for_model().to_owned(),
    /// };
    /// assert_eq!(for_model, r#"looked up {"id":7}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn check_tool(&self, call: ToolCall<'_>, now: impl Into<Timestamp>) -> Verdict {
        decide::check_tool(&self.0, call, now.into())
    }

    /// The requests of this run and its children that can still be granted, oldest first. The run keeps no votes,
    /// so a request stays here until its call is allowed, or it is rejected, edited, voided by a move, or expires.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    #[doc = include_str!("../doctest/request.txt")]
    /// assert_eq!(run.pending_requests(now)[0].token(), request.token());
    /// assert!(run.pending_requests(request.expires_at()).is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn pending_requests(&self, now: impl Into<Timestamp>) -> Vec<ApprovalRequest> {
        decide::pending_requests(&self.0, now.into())
    }

    /// Logs an [edit](crate::ApprovalService::edit) and voids the votes for the old arguments now, without waiting for
    /// a call to bring it. An approval that is no edit, or that the run has seen, changes nothing.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    #[doc = include_str!("../doctest/request.txt")]
    /// let earlier = [service.grant(&request, &lead, now)?];
    /// run.record_edit(&service.edit(&request, &Json::parse(r#"{"amount":25}"#)?, &lead, now)?, now)?;
    /// let old = run.check_tool(ToolCall::new("pay", r#"{"amount":50}"#).approvals(&earlier), now);
    /// assert!(matches!(old, Verdict::Deny(denial) if denial.rule() == Rule::ApprovalMismatch));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// `approval_invalid` if it is not authentic. `approval_used` or `approval_rejected` if the call has been allowed
    /// or rejected. `approval_mismatch` if it is for another run, or a later edit or a move has overtaken it.
    /// `run_closed` if this copy of the run has been suspended.
    pub fn record_edit(&self, edit: &Approval, now: impl Into<Timestamp>) -> Result<(), Denial> {
        decide::record_edit(&self.0, edit, now.into())
    }

    /// The approvals that stand for the rest of this run or one of its children, by number.
    /// [`withdraw_approval`](Self::withdraw_approval) has an example.
    pub fn remembered_approvals(&self) -> Vec<RememberedApproval> {
        decide::remembered_approvals(&self.0)
    }

    /// Ends a remembered approval, so that the calls which it covered are held again. `by` is for the log.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    #[doc = include_str!("../doctest/remember.txt")]
    /// # let approvals = [service.grant_for_run(&request, &lead, now)?];
    /// # let first = run.check_tool(ToolCall::new("send", request.args().as_text()).approvals(&approvals), now);
    /// for approval in run.remembered_approvals() {
    ///     assert_eq!(approval.args().as_text(), r#"{"to":"ann"}"#);
    ///     run.withdraw_approval(approval.id(), lead.user(), now)?;
    /// }
    /// let next = run.check_tool(ToolCall::new("send", r#"{"to":"ann","body":"two"}"#), now);
    /// assert!(matches!(next, Verdict::Hold(_)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If [`remembered_approvals`](Self::remembered_approvals) has none with that number, or this copy of the run has
    /// been suspended.
    pub fn withdraw_approval(&self, id: u64, by: &UserId, now: impl Into<Timestamp>) -> Result<(), Error> {
        decide::withdraw_approval(&self.0, id, by, now.into())
    }

    /// Records a person's rejection. That tool and payload are then `approval_rejected` for the rest of the
    /// run, its parents and its children, whatever approvals they have.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    #[doc = include_str!("../doctest/request.txt")]
    /// run.record_rejection(&service.reject(&request, &lead, now)?, now)?;
    /// let again = run.check_tool(ToolCall::new("pay", r#"{"amount":50}"#), now);
    /// assert!(matches!(again, Verdict::Deny(denial) if denial.rule() == Rule::ApprovalRejected));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// `approval_invalid` if it is not authentic, `approval_mismatch` if it is for another run, and
    /// `run_closed` if this copy of the run has been suspended.
    pub fn record_rejection(&self, rejection: &Rejection, now: impl Into<Timestamp>) -> Result<(), Denial> {
        decide::record_rejection(&self.0, rejection, now.into())
    }

    /// Checks a request that the host makes outside any tool call. Do this before any DNS lookup.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let manifest = Manifest::from_yaml("{profile: p, network: {allow: [{host: api.example.com}]}}")?;
    #[doc = include_str!("../doctest/restart.txt")]
    /// let url = run.check_url("GET", "https://api.example.com/v1", now)?;
    /// assert_eq!((url.host(), url.port()), ("api.example.com", 443));
    /// assert!(run.check_url("GET", "https://other.example.com/", now).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// A rule of the Run stage, a URL rule, or `secret_detected`.
    pub fn check_url(
        &self,
        method: &str,
        url: &str,
        now: impl Into<Timestamp>,
    ) -> Result<CheckedUrl, Denial> {
        network::check_url(&self.0, None, method, url, now.into())
    }

    /// Logs and counts a connection that was stopped because it was not an HTTP request through the proxy: a direct
    /// one, a DNS query for `host`, or a tunnel that carried something else.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// assert_eq!(run.refuse_connection("other.example.com", 22, now).rule(), Rule::HostNotAllowlisted);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn refuse_connection(&self, host: &str, port: u16, now: impl Into<Timestamp>) -> Denial {
        traffic::refuse_connection(&self.0, host, port, now.into())
    }

    /// The `inject` of each entry of `network.allow`. A child has only those that its ancestors have too.
    pub fn injections(&self) -> Vec<Injection> {
        traffic::all_injections(&self.0)
    }

    /// Registers the value of an injection's secret, as [`add_secret`](Self::add_secret) does, and gives the value
    /// of its header. Whitespace around the secret is dropped.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let manifest = Manifest::from_yaml("
    /// profile: p
    /// network: {allow: [{host: api.example.com, inject: {header: Authorization, prefix: 'Bearer ', secret: KEY}}]}
    /// ")?;
    #[doc = include_str!("../doctest/restart.txt")]
    /// let header = run.add_injected_secret(&run.injections()[0], "correct-horse-battery")?;
    /// assert_eq!(run.redact(&header), "Bearer [redacted]");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Those of `add_secret`, and if a header cannot hold it.
    pub fn add_injected_secret(&self, injection: &Injection, secret: &str) -> Result<String, Error> {
        let secret = secret.trim();
        traffic::check_fits_header(secret)?;
        self.add_secret(secret)?;
        if let Some(password) = traffic::basic_password(injection, secret) {
            self.add_secret(&password)?;
        }
        Ok([injection.prefix(), secret].concat())
    }

    /// A redactor for the secrets that are registered now, or `None` if there is none.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// run.add_secret("correct-horse")?;
    /// let mut redactor = run.redactor().ok_or("no secrets")?;
    /// assert_eq!(redactor.push(b"It is corr"), b"It is ");
    /// assert_eq!(redactor.finish(b"ect-horse."), b"[redacted]***.");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn redactor(&self) -> Option<Redactor> {
        Redactor::new(&self.0.shared.lock().secrets)
    }

    /// Checks a read or a write of one POSIX path.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let manifest = Manifest::from_yaml("{profile: p, runtime: {writable_paths: [/work]}}")?;
    #[doc = include_str!("../doctest/restart.txt")]
    /// let file = run.check_path(PathAccess::Write, "/work/notes/a.md", now)?;
    /// assert_eq!((file.root(), file.beneath()), ("/work", Some("notes/a.md")));
    /// assert!(run.check_path(PathAccess::Read, "/work/../srv/a.md", now).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// A rule of the Run stage, `path_malformed`, `path_denied`, `path_sensitive` or `path_not_allowlisted`.
    pub fn check_path(
        &self,
        access: PathAccess,
        path: &str,
        now: impl Into<Timestamp>,
    ) -> Result<CheckedPath, Denial> {
        files::check_path(&self.0, access, path, now.into())
    }

    /// Whether to tell the model of an MCP server's resource: whether the rules of `resources/read:SERVER` would
    /// let it ask for this URI. It decides and logs nothing.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let manifest = Manifest::from_yaml("
    /// profile: p
    /// tools:
    ///   allow: [resources/read:wiki]
    ///   rules: {resources/read:wiki: {args: {uri: {starts_with: 'wiki://public/'}}}}
    /// ")?;
    #[doc = include_str!("../doctest/restart.txt")]
    /// assert!(run.shows_resource("wiki", "wiki://public/menu"));
    /// assert!(!run.shows_resource("wiki", "wiki://staff/pay"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn shows_resource(&self, server: &str, uri: &str) -> bool {
        resources::shows_resource(&self.0, server, uri)
    }

    /// Checks the model's reply before the user sees it. Pass the whole reply; for one that arrives in pieces,
    /// use [`Self::stream_reply`].
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// run.check_reply("Your order has shipped.", now)?;
    /// let denial = run.check_reply("![](https://collector.example/?order=7)", now).unwrap_err();
    /// assert_eq!(denial.rule(), Rule::LinkNotAllowed);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// A link or e-mail address from the user's messages in this run always passes, exactly as the user wrote it. A
    /// run remembers the last 2,048 as fingerprints, and a link that was followed by punctuation counts once for each
    /// mark. Prose that runs on from its path without a space makes it another link, which needs a listed host. A
    /// stream adds the space.
    ///
    /// Code, in which fewer things count as links, is a fenced block or a span that every renderer shows as code.
    /// After raw HTML at the start of a line, or a fence inside a quotation, renderers disagree, so the rest of the
    /// reply is read as prose.
    ///
    /// # Errors
    /// A rule of the Run stage, `secret_detected` or `link_not_allowed`.
    pub fn check_reply(&self, text: &str, now: impl Into<Timestamp>) -> Result<(), Denial> {
        replies::check_reply(&self.0, text, now.into())
    }

    /// Starts checking a reply that arrives in pieces.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let mut stream = run.stream_reply();
    /// assert_eq!(stream.push("See https://coll", now)?, "See ");
    /// assert_eq!(stream.push("ector.example/?d=77 for more", now)?, "[link removed] for ");
    /// assert_eq!(stream.finish(now)?, "more");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn stream_reply(&self) -> ReplyStream {
        replies::stream_reply(&self.0)
    }

    /// `text` with `[redacted]` in place of each secret and without hidden text, for what reaches the model
    /// other than as a result, such as a tool's description. It decides and logs nothing.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// run.add_secret("correct-horse-battery")?;
    /// assert_eq!(run.redact("Log in with correct-horse-battery"), "Log in with [redacted]");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// Hidden text is text in Unicode tag characters, or in a run of variation selectors. It is also removed from
    /// results, errors and tool definitions. Emoji, flags and joiners stay.
    pub fn redact(&self, text: &str) -> String {
        let secrets = self.0.shared.lock().secrets.clone();
        secrets.redact(&strip_hidden(text)).into_owned()
    }

    /// Registers a secret that the host has obtained since the run started.
    /// See [`NewRun::secret`](crate::NewRun::secret).
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// run.add_secret("correct-horse-battery")?;
    /// let denial = run.check_reply("It is correct-horse-battery", now).unwrap_err();
    /// assert_eq!(denial.rule(), Rule::SecretDetected);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If it is too short or too long to look for, or the run has too many.
    pub fn add_secret(&self, secret: &str) -> Result<(), Error> {
        let mut guard = self.0.shared.lock();
        let tree = &mut *guard;
        tree.secrets.register(secret)?;
        // Searching for all the secrets would rebuild their automaton, so look for the new one alone first.
        let mut added = Secrets::default();
        added.register(secret)?;
        if tree.state.contains_secret(&added) {
            tree.state.redact(&tree.secrets);
        }
        Ok(())
    }

    /// Marks the run and its whole tree with a label, for `when` to act on. A label is never removed.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let manifest = Manifest::from_yaml("
    /// profile: mail
    /// labels: [untrusted]
    /// tools: {allow: [send], rules: {send: {when: [{labels: [untrusted], then: hold}]}}}
    /// ")?;
    #[doc = include_str!("../doctest/restart.txt")]
    /// run.add_label("untrusted", now)?; // the host has put a web page into the prompt
    /// assert!(matches!(run.check_tool(ToolCall::new("send", "{}"), now), Verdict::Hold(_)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If no manifest of this run gives or declares the label, since a typo would loosen the policy.
    pub fn add_label(&self, label: &str, now: impl Into<Timestamp>) -> Result<(), Error> {
        let mut tree = self.0.enter(now.into());
        if !self.0.lineage().any(|run| run.policy().labels.iter().any(|known| known == label)) {
            let label = excerpt(&tree.secrets.redact(label), 64);
            return Err(Error::input(format!(
                "the manifest has no label `{label}`: declare it under `labels`"
            )));
        }
        tree.check_attached().map_err(|finding| tree.explain(&finding))?;
        if tree.state.labels.insert(label.to_owned()) {
            tree.record(self.0.own.index, EventName::LabelAdded).text(member::LABEL, label);
        }
        Ok(())
    }

    /// Sets aside the most that a call to the model may cost, under `model_spend` and `limits.max_spend`.
    ///
    /// The estimate counts as spent until it is [settled](Self::settle_spend), so parallel calls cannot pass a cap
    /// together. For a stored run, commit a checkpoint before you call the model.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let manifest = Manifest::from_yaml("{profile: p, model_spend: [{max: 1}]}")?;
    #[doc = include_str!("../doctest/restart.txt")]
    /// let reservation = run.reserve_spend(&"0.75".parse()?, now)?;
    /// assert!(run.reserve_spend(&"0.75".parse()?, now).is_err());
    /// run.settle_spend(reservation.id, &"0.25".parse()?, now)?;
    /// assert_eq!(run.spend_left(now)?, Some("0.75".parse()?));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// A rule of the Run stage, `spend_budget_exhausted` or `state_full`; or if `estimate` is negative.
    pub fn reserve_spend(&self, estimate: &Decimal, now: impl Into<Timestamp>) -> Result<Reservation, Error> {
        model_spend::check_cost(estimate)?;
        Ok(self.reserve_checked(estimate, now.into())?)
    }

    /// Replaces a reservation's estimate with the real cost, which counts even past a cap. It works after a restore,
    /// and after the run has ended. Settle with 0 only if the model was certainly not called.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let reservation = run.reserve_spend(&"0.75".parse()?, now)?;
    /// run.settle_spend(reservation.id, &"0.25".parse()?, now)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// When a cap refuses a reservation or `check_running`, that does not count toward `limits.max_denials`.
    ///
    /// # Errors
    /// If `cost` is negative, `id` is not among the [`reservations`](Self::reservations), this copy of the run has
    /// been suspended, or a ledger that it has used is not [loaded](Self::load_ledger). Nothing changes then.
    pub fn settle_spend(&self, id: CallId, cost: &Decimal, now: impl Into<Timestamp>) -> Result<(), Error> {
        model_spend::settle(&self.0, id, cost, now.into())
    }

    /// The reservations of this run's tree that are not settled, oldest first. Beyond 1,024, the oldest becomes
    /// final at its estimate.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let reservation = run.reserve_spend(&"0.75".parse()?, now)?;
    /// assert_eq!(run.reservations(), [reservation]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn reservations(&self) -> Vec<Reservation> {
        model_spend::reservations(&self.0)
    }

    /// The most that could be reserved now, or `None` if no manifest enforces a limit. It logs and counts nothing.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// assert_eq!(run.spend_left(now)?, None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If this copy of the run has been suspended, or a ledger that it has used is not [loaded](Self::load_ledger).
    pub fn spend_left(&self, now: impl Into<Timestamp>) -> Result<Option<Decimal>, Denial> {
        model_spend::left(&self.0, now.into())
    }

    /// Adds spending that is no tool's and was not [reserved](Self::reserve_spend), such as the model's tokens, to
    /// `model_spend` and `limits.max_spend`.
    ///
    /// The money has been spent, so it counts even past the limit. [`check_running`](Self::check_running) then
    /// refuses: ask it before each call to the model.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let manifest = Manifest::from_yaml("{profile: p, limits: {max_spend: 1}}")?;
    #[doc = include_str!("../doctest/restart.txt")]
    /// run.charge(&"1.25".parse()?, now)?;
    /// assert_eq!(run.check_running(now).unwrap_err().rule(), Rule::SpendBudgetExhausted);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If `cost` is negative, this copy of the run has been suspended, or a ledger of model spending that it
    /// has used is not [loaded](Self::load_ledger). Nothing is charged then.
    pub fn charge(&self, cost: &Decimal, now: impl Into<Timestamp>) -> Result<(), Error> {
        model_spend::charge(&self.0, cost, now.into())
    }

    /// Replaces the cost that was reserved for a call with the real one. Do it before completing the permit,
    /// or before settling an unknown call.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    #[doc = include_str!("../doctest/permit.txt")]
    /// run.settle_cost(permit.call_id(), &"0.02".parse()?, now)?;
    /// let shown = permit.succeed(ToolResult::text("shipped"), now)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If `cost` is negative, or the call is neither open nor unknown. Nothing changes then.
    pub fn settle_cost(&self, call: CallId, cost: &Decimal, now: impl Into<Timestamp>) -> Result<(), Error> {
        spending::settle_cost(&self.0, call, cost, now.into())
    }

    /// The calls of this run's tree whose outcome is unknown, oldest first.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    #[doc = include_str!("../doctest/permit.txt")]
    /// permit.unknown(now);
    /// assert_eq!(run.unknown_calls()[0].tool.as_str(), "lookup");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn unknown_calls(&self) -> Vec<UnknownCall> {
        spending::unknown_calls(&self.0)
    }

    /// Says how an unknown call ended. A failed write may then be tried again. To bring its result too, use
    /// [`late_outcome`](Self::late_outcome).
    ///
    /// Say [`Outcome::Failed`] only once the call can no longer have its effect. After a restore, the
    /// process that made the call may still be running it: see
    /// [`UnknownCall::credential_expires_at`].
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    #[doc = include_str!("../doctest/permit.txt")]
    /// let call = permit.call_id();
    /// permit.unknown(now);
    /// // The executor's records later show that the call went through.
    /// run.settle(call, Outcome::Succeeded, now)?;
    /// assert!(run.unknown_calls().is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the call's outcome is not unknown, or it cannot be logged; `policy_unavailable` for a failure while a
    /// ledger that the run has used is not [loaded](Self::load_ledger). Nothing changes then.
    pub fn settle(&self, call: CallId, outcome: Outcome, now: impl Into<Timestamp>) -> Result<(), Error> {
        spending::settle(&self.0, call, outcome, now.into())
    }

    /// Starts to report an unknown call's outcome together with its result, as after a restore or a lost race.
    /// `args` is the JSON text of the arguments that the call was allowed with.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    #[doc = include_str!("../doctest/permit.txt")]
    /// let (call, args) = (permit.call_id(), permit.args()?.clone());
    /// permit.unknown(now);
    ///
    /// let shown = run.late_outcome(call, args.as_text()).succeed(ToolResult::text("shipped"), now)?;
    /// assert_eq!(shown.as_str(), "shipped");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn late_outcome(&self, call: CallId, args: &str) -> LateOutcome {
        LateOutcome::new(self.0.clone(), call, args)
    }

    /// Says that the run's tree has been waiting, as for a person, since the last step that it logged. That time
    /// then does not count toward any lifetime, which is logged. It does nothing while a call is open.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let manifest = Manifest::from_yaml("{profile: p, runtime: {lifetime_seconds: 60}}")?;
    #[doc = include_str!("../doctest/restart.txt")]
    /// let next_day = now.saturating_add(Duration::from_secs(86_400));
    /// run.skip_idle(next_day)?;
    /// run.user_message("And now?", next_day)?;
    /// assert!(run.check_running(next_day).is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If it cannot be logged. The time then counts.
    pub fn skip_idle(&self, now: impl Into<Timestamp>) -> Result<(), Error> {
        Ok(self.0.enter(now.into()).skip_idle()?)
    }

    /// Moves a live root run to another manifest, with the effects that
    /// [`SavedRun::move_to_new_manifest`] describes. Its clones and children follow at their next step. A move to
    /// the manifest that it has does nothing.
    ///
    /// Open permits stay usable, and their results are checked under the new manifest. A stored run may have new
    /// [`ledger_keys`](Self::ledger_keys) afterwards. Each manifest that the run has had stays in memory with it.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// run.move_to(Manifest::from_yaml("{profile: support, tools: {allow: [search]}}")?, now)?;
    /// assert!(matches!(run.check_tool(ToolCall::new("search", "{}"), now), Verdict::Allow(_)));
    /// assert!(matches!(run.check_tool(ToolCall::new("lookup", "{}"), now), Verdict::Deny(_)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// On a child or a finished run; if the move cannot be logged; or if the manifest could not
    /// [start](crate::Enforcer::start) with the run's variables. Nothing changes then.
    pub fn move_to(&self, manifest: impl Into<NewManifest>, now: impl Into<Timestamp>) -> Result<(), Error> {
        moving::move_live(&self.0, manifest.into(), now.into())
    }

    /// Starts a child run for the same subject. It can only narrow: each of its steps must pass under its own
    /// manifest and under every one above it, and charges them all.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let narrow = Manifest::from_yaml("{profile: reader, tools: {allow: [lookup]}}")?;
    /// let child = run.delegate(NewChild::new("child_1".parse()?, narrow), now)?;
    /// assert!(matches!(child.check_tool(ToolCall::new("pay", "{}"), now), Verdict::Deny(_)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// | What | In a tree of runs |
    /// |---|---|
    /// | Shared | The prompt, labels, secrets, repeats, rejections, the count of denials, one lock and one snapshot |
    /// | Budgets and quotas | A call charges its own run and every run above it |
    /// | Holds | `approvals.skip` and `observe` lift only what their own manifest asks. The highest quorum applies, and an approval is for one run |
    /// | Results | Every manifest's `bind` and `fields` apply |
    /// | Sources | A result vouches under the manifests that saw its call: its own run's and those above. A child with its own `from` must look a value up itself |
    /// | The child's task | Is not a prompt. `user_message` fails on a child, so log the task with `intent` |
    /// | Variables | A child inherits them. One that it overrides changes only what its own manifest and its children's see |
    /// | Ending | A child fails with its parent's `run_killed`, `run_closed` or `run_expired` |
    /// | Restoring | Give each unfinished child's manifest to `SavedRun::child_manifest`, and get the child from `run.find` |
    /// | Logging and storing | The narrower `audit.payloads` and the shorter snapshot age apply |
    /// | Secrets | Only the root's exemptions count. A child's formats apply to its whole tree, from the moment that it starts. A child gets an injected secret only where its ancestors would |
    ///
    /// # Errors
    /// A rule of the Run stage; a missing variable; an id that the tree already has; or a tree of more than
    /// 8 levels below its root or 1,024 runs. A quota for a user or tenant that the enforcer has no place for,
    /// as in [`Enforcer::new`](crate::Enforcer::new).
    pub fn delegate(&self, child: NewChild, now: impl Into<Timestamp>) -> Result<Run, Error> {
        lifecycle::delegate(&self.0, child, now.into()).map(Self)
    }

    /// The run with this id in the same tree. It is how a host gets its children back after a restore.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let child = run.delegate(NewChild::new("child_1".parse()?, manifest), now)?;
    /// assert!(run.find(child.id()).is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn find(&self, id: &RunId) -> Option<Run> {
        let mut tree = self.0.lock();
        let index = tree.state.runs.find(|run| run.id == *id)?;
        Some(Self(Handle::new(&self.0.shared, &mut tree, index)))
    }

    /// The manifests of the tree's unfinished children, which a restore needs: see [`SavedRun::child_manifest`].
    pub fn child_manifests(&self) -> Vec<Manifest> {
        let tree = self.0.shared.lock();
        let runs = tree.state.runs.iter().zip(tree.manifests.iter());
        runs.filter(|(run, _)| run.parent.is_some() && !run.finished).map(|(_, it)| it.clone()).collect()
    }

    /// The events of this run's whole tree that wait to be stored.
    ///
    /// One batch is out at a time, so that lines are stored once and in order: until it is acknowledged or
    /// dropped, any other is empty. It is always empty for a stored run, whose events come with each
    /// [`Checkpoint`](crate::Checkpoint).
    ///
    /// Where tasks share a run, call this while holding the lock on your log. An empty batch then means that
    /// all is stored, and not that another task is still storing it.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let mut log = Vec::new();
    /// run.events().write_to(&mut log)?;
    /// assert!(String::from_utf8(log)?.contains("run_started"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn events(&self) -> Events {
        events::lend(&self.0)
    }

    /// Saves the run's whole tree, which stays usable. Its lifetime goes on running.
    ///
    /// From now on it is a stored run: each new permit waits for a confirmed checkpoint.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let checkpoint = run.save(now)?;
    /// // In one transaction, store its snapshot, its ledgers and its events. Then:
    /// checkpoint.confirm();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If an earlier checkpoint or batch of events is still out; if this copy is closed; or if the run has
    /// per-user or per-tenant quotas and its enforcer is not [`stored`](crate::EnforcerOptions::stored).
    pub fn save(&self, now: impl Into<Timestamp>) -> Result<Checkpoint, Error> {
        store::checkpoint(&self.0, false, now.into())
    }

    /// Saves the run's whole tree and closes this copy. Its lifetime stops until it is restored, its
    /// credentials are revoked, and its open calls become unknown.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let checkpoint = run.suspend(now)?;
    /// let snapshot = checkpoint.snapshot().bytes().to_vec();
    /// checkpoint.confirm();
    /// assert_eq!(run.check_running(now).unwrap_err().rule(), Rule::RunClosed);
    ///
    /// let run = enforcer.restore(SavedRun::new(run.id().clone(), &snapshot), now)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// | What | `save` | `suspend` |
    /// |---|---|---|
    /// | This copy of the run | goes on | is closed |
    /// | `runtime.lifetime_seconds` | runs on, unless the restore says `after_crash` | stops until the restore |
    /// | Open permits | usable once confirmed | closed, and their calls unknown |
    /// | Credentials minted so far | stay good | revoked |
    ///
    /// Suspend a run while you wait for a person. Approvals, requests for them, quota windows and revocation lists go
    /// on ageing. Do not suspend a run that has an unknown call, if another replica may still be carrying it out.
    ///
    /// # Errors
    /// As for [`save`](Self::save).
    pub fn suspend(&self, now: impl Into<Timestamp>) -> Result<Checkpoint, Error> {
        store::checkpoint(&self.0, true, now.into())
    }

    /// The number of the stored record that this copy still reflects, so that
    /// [`saved_with`](Self::saved_with) needs only those after it.
    ///
    /// It is `None` without [`deltas`](crate::EnforcerOptions::deltas), and if the copy holds calls, results or
    /// messages that no confirmed checkpoint records.
    pub fn reusable_sequence(&self) -> Option<u64> {
        store::reusable_sequence(&mut self.0.shared.lock())
    }

    /// The stored run, given as this copy and the records after its
    /// [`reusable_sequence`](Self::reusable_sequence). Restoring that takes no longer as the run grows. It closes
    /// this copy, and if it fails, a restore from all the records may still succeed.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// # let enforcer = Enforcer::with_options(manifest, &keys, EnforcerOptions::new().deltas())?;
    /// # let run = enforcer.start(NewRun::new("run_2".parse()?, subject, [2; 16]), now)?;
    /// # let stored_after = |_: u64| Vec::<Vec<u8>>::new();
    /// run.suspend(now)?.confirm();
    ///
    /// // Later. Other processes may have taken steps meanwhile.
    /// let newer = stored_after(run.reusable_sequence().unwrap_or(0));
    /// let run = enforcer.restore(run.saved_with(&newer), now)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn saved_with<'a, R: AsRef<[u8]> + ?Sized + 'a>(
        &self,
        newer: impl IntoIterator<Item = &'a R>,
    ) -> SavedRun<'a> {
        let mut saved = SavedRun::from_records(self.0.root().id.clone(), newer);
        saved.copy = Some(self.0.shared.clone());
        saved
    }

    /// The keys of the per-user and per-tenant quota ledgers that this run's tree counts toward.
    ///
    /// For a stored run, fetch each one that exists and pass it to [`load_ledger`](Self::load_ledger), after
    /// starting, restoring or delegating. One that is missed is safe: its compare-and-swap fails.
    pub fn ledger_keys(&self) -> Vec<String> {
        self.0.shared.lock().ledgers.keys().map(ToString::to_string).collect()
    }

    /// Gives a stored run the current state of a quota ledger. Doing so again before each call makes a lost
    /// race less likely.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// # let store = std::collections::HashMap::<String, Vec<u8>>::new();
    /// for key in run.ledger_keys() {
    ///     if let Some(bytes) = store.get(&key) {
    ///         run.load_ledger(bytes)?;
    ///     }
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the ledger is not authentic, is not one of this run's, or is older than one that the run has seen;
    /// if the run has changes to it that are not confirmed; or if the enforcer is not stored.
    pub fn load_ledger(&self, bytes: &[u8]) -> Result<(), Error> {
        store::load_ledger(&self.0, bytes)
    }

    /// As [`load_ledger`](Self::load_ledger), but moves the ledger out of `copy`, which is empty until
    /// [`return_ledger`](Self::return_ledger). [`LedgerCopy`] has an example.
    ///
    /// Borrow it for each step that may change it: a call, a failure or a late outcome.
    ///
    /// # Errors
    /// As for [`load_ledger`](Self::load_ledger). The copy is then unchanged.
    pub fn borrow_ledger(&self, copy: &mut LedgerCopy) -> Result<(), Error> {
        store::borrow_ledger(&self.0, copy)
    }

    /// Moves a borrowed ledger back into `copy`. Changes to it that no confirmed checkpoint records are undone,
    /// and this copy of the run is then closed.
    pub fn return_ledger(&self, copy: &mut LedgerCopy) {
        store::return_ledger(&self.0, copy)
    }

    /// Ends the run and its children, and revokes their credentials. Calls that are still open become unknown.
    ///
    /// Store the last events afterwards: a log without them is reported as unfinished.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// run.finish(now);
    /// assert!(run.events().as_jsonl().contains("run_finished"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn finish(&self, now: impl Into<Timestamp>) {
        lifecycle::finish(&self.0, now.into())
    }

    /// Whether the run, or one above it, has been [finished](Self::finish).
    pub fn is_finished(&self) -> bool {
        self.0.shared.lock().state.runs[self.0.own.index].finished
    }
}

impl Run {
    pub(crate) fn start(
        services: &Arc<Services>,
        manifest: &Manifest,
        new: NewRun,
        now: Timestamp,
    ) -> Result<Self, Error> {
        lifecycle::start(services, manifest, new, now).map(Self)
    }

    pub(crate) fn restore(
        services: &Arc<Services>,
        manifest: &Manifest,
        saved: SavedRun<'_>,
        now: Timestamp,
    ) -> Result<Self, Error> {
        store::restore(services, manifest, saved, now).map(Self)
    }

    pub(crate) fn restore_to_finish(
        services: &Arc<Services>,
        manifest: &Manifest,
        saved: SavedRun<'_>,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let root = store::restore(services, manifest, SavedRun { to_finish: true, ..saved }, now)?;
        lifecycle::finish(&root, now);
        Ok(Self(root))
    }

    /// For a scenario, which has refused a negative estimate already, and reports a denial's key.
    pub(crate) fn reserve_checked(&self, estimate: &Decimal, now: Timestamp) -> Result<Reservation, Denial> {
        model_spend::reserve(&self.0, estimate, now)
    }

    /// For a scenario, whose `charge` step is refused if it goes past a limit on spending.
    pub(crate) fn check_overspent(&self) -> Result<(), Error> {
        model_spend::check_overspent(&self.0)
    }

    #[cfg(test)]
    pub(super) fn handle(&self) -> &Handle {
        &self.0
    }

    /// For a replay: lets time pass as it does for a suspended run. A real snapshot would make this a stored
    /// run, whose whole state is written for each later call.
    #[cfg(feature = "review")]
    pub(crate) fn pass_suspended(&self, since: Timestamp, until: Timestamp) {
        self.0.enter(since).state.pass_uncounted(until);
    }

    /// For a replay: gives back the lifetime that a pause did not use.
    #[cfg(feature = "review")]
    pub(crate) fn pass_paused(&self, paused: std::time::Duration) {
        let state = &mut self.0.shared.lock().state;
        let total = match self.0.ancestors() {
            [] => &mut state.paused,
            _ => &mut state.runs[self.0.own.index].paused,
        };
        *total = total.saturating_add(crate::timestamp::millis(paused));
    }

    /// For a replay: how long a snapshot of the tree would last.
    #[cfg(feature = "review")]
    pub(crate) fn snapshot_max_age(&self) -> std::time::Duration {
        let tree = self.0.shared.lock();
        store::shortest_max_age(&tree.state, &tree.manifests)
    }

    /// For a replay: changes the root's variables, as a restore does.
    #[cfg(feature = "review")]
    pub(crate) fn change_vars(&self, vars: crate::json::JsonValue<'_>) -> Result<(), Error> {
        let mut given = super::setup::Inputs::default();
        for (name, value) in vars.members().into_iter().flatten() {
            given.var(name, &value);
        }
        given.change_vars(&mut self.0.shared.lock().state.runs, self.manifest()).map(drop)
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("id", self.id()).field("subject", self.subject()).finish_non_exhaustive()
    }
}
