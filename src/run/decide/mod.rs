//! Deciding a tool call. The stages run in order, and nothing is charged until all have passed.

mod answers;
mod approval;
mod arguments;
mod budgets;
mod decision;
mod loops;
mod remembered;
mod repeats;
mod votes;

use std::sync::Arc;

use smallvec::SmallVec;

pub use self::answers::RememberedApproval;
pub(super) use self::answers::{
    pending_requests, record_edit, record_rejection, remembered_approvals, withdraw_approval,
};
use self::answers::{presented, take_in_edits};
use self::approval::Clearance;
use self::arguments::drop_unused_nulls;
pub(super) use self::arguments::without_unused_nulls;
use self::decision::{Decision, Ruling};
pub(super) use self::loops::check_turn;
use self::loops::{check_loops, count_asked};
use self::repeats::KeyClaim;
use super::call::ToolCall;
use super::handle::Handle;
use super::permit::{Grant, Permit};
use super::services::SharedLedger;
use super::tree::Tree;
use crate::approval::ApprovalRequest;
use crate::audit::{Entry, EventName, member};
use crate::checks::call::check_listing;
use crate::checks::finding::{Finding, Findings};
use crate::checks::provenance::Search;
use crate::denial::Denial;
use crate::ids::{CallId, ToolName};
use crate::json::Json;
use crate::rule::Rule;
use crate::state::RunIndex;
use crate::text::{Secrets, excerpt};
use crate::timestamp::Timestamp;

/// The answer to a tool call.
#[derive(Debug)]
#[must_use = "a dropped permit counts as a call with an unknown outcome"]
pub enum Verdict {
    /// Run the tool with the permit's arguments, then complete the permit.
    Allow(Permit),
    /// A person must approve. Ask again with the approval.
    Hold(ApprovalRequest),
    /// Do not run the tool.
    Deny(Denial),
}

/// A verdict other than a denial.
enum Passed {
    Allowed(Grant),
    Held(ApprovalRequest),
}

/// Decides `call`, and logs the request and the verdict.
pub(super) fn check_tool(handle: &Arc<Handle>, mut call: ToolCall<'_>, now: Timestamp) -> Verdict {
    drop_unused_nulls(handle, &mut call);
    // The permit keeps this handle, so the call's later events have its ids too.
    let has_ids = call.trace_id.is_some() || call.provider_call_id.is_some();
    let traced = has_ids.then(|| handle.traced(call.trace_id, call.provider_call_id));
    let handle = traced.as_ref().unwrap_or(handle);
    let index = handle.own.index;
    let mut guard = handle.enter(now);
    let tree = &mut *guard;
    let tool = tree.secrets.admit_tool(call.tool);
    tree.state.last_call = tree.state.last_call.saturating_add(1);
    let id = CallId(tree.state.last_call);

    let mut findings = Findings::default();
    handle.check_paused(tree, tool.as_ref(), &mut findings);
    // A host may ask again and again while it waits for a pause to end, and that is no loop.
    if findings.enforced.is_none() {
        count_asked(handle, tree, &call);
    }
    handle.check_run(tree, None, &mut findings);
    let logged = tree.can_log();
    if !call.approvals.is_empty() && findings.enforced.is_none() {
        take_in_edits(handle, tree, call.approvals);
    }
    if logged {
        call.describe(&mut record_call(tree, index, EventName::ToolRequest, id, tool.as_ref(), call.tool));
    }
    match decide(handle, tree, id, tool.as_ref(), &call, &mut findings) {
        Ok(Passed::Allowed(grant)) => {
            // Only a call with well-formed arguments is allowed.
            Verdict::Allow(Permit::new(handle.clone(), grant, call.args.unwrap_or_else(|_| Json::null())))
        }
        Ok(Passed::Held(request)) => Verdict::Hold(request),
        Err(finding) => {
            let denial = tree.deny(&finding);
            if logged {
                let presented = presented(handle, tree, &call, denial.rule());
                record_call(tree, index, EventName::PolicyDecision, id, tool.as_ref(), call.tool)
                    .deny(denial.reason())
                    .json(member::PRESENTED, presented.list)
                    .flag(member::OUTDATED, presented.are_outdated);
            } else {
                tree.count_unlogged(index);
            }
            Verdict::Deny(denial)
        }
    }
}

/// Starts an event about a call whose name, `text`, may be no tool name at all.
fn record_call<'l>(
    tree: &'l mut Tree,
    index: RunIndex,
    event: EventName,
    id: CallId,
    tool: Option<&ToolName>,
    text: &str,
) -> Entry<'l> {
    tree.note_step();
    let mut entry = tree.log.record(index.position(), tree.state.now, event);
    match tool {
        Some(tool) => entry.call(id, tool),
        None => entry.number(member::CALL_ID, id.0).text(member::TOOL, show_bad_name(text, &tree.secrets)),
    };
    entry
}

#[cold]
fn show_bad_name(text: &str, secrets: &Secrets) -> String {
    const MAX_SHOWN_BYTES: usize = 4096;
    match text.len() {
        ..=MAX_SHOWN_BYTES => excerpt(&secrets.redact(text), 128),
        bytes => format!("({bytes} bytes)"),
    }
}

/// Takes the call through the stages, and charges it if all pass.
fn decide(
    handle: &Handle,
    tree: &mut Tree,
    id: CallId,
    tool: Option<&ToolName>,
    call: &ToolCall<'_>,
    findings: &mut Findings,
) -> Result<Passed, Box<Finding>> {
    // Run
    findings.stop()?;

    // Loops
    check_loops(handle, tree, findings);
    findings.stop()?;

    // Tool
    let no_name = || Finding::new(Rule::ToolNotAllowlisted, "tools.allow", "that is not a valid tool name");
    let tool = tool.ok_or_else(no_name)?;
    tree.check_tool_revoked(tool.as_str(), findings);
    let mut rulings = SmallVec::<[_; 1]>::new();
    for run in handle.lineage() {
        let ruling = Ruling::new(run, tool);
        check_listing(run.policy(), &ruling.plan, call.definition, findings);
        rulings.push(ruling);
    }
    if let Some((rule, detail)) = call.unavailable {
        findings.add(Finding::new(rule, "", detail));
    }
    findings.stop()?;

    // Arguments
    let args = call.args.as_ref().map_err(|cause| Finding::new(Rule::ArgumentsMalformed, "", cause))?;
    let mut decision = Decision::new(handle, id, tool, args, call, &mut rulings);
    let search = Search::default();
    decision.check_arguments(tree, &search, findings);
    findings.stop()?;
    // An outage must neither hide the rules above from the log, nor use up a budget or an approval.
    if call.is_unreachable {
        return Err(Box::new(Finding::new(Rule::PolicyUnavailable, "", "the host cannot reach the tool")));
    }

    // Repeats
    let repeat = decision.check_repeats(tree)?;

    // Budgets. The shared ledgers stay locked until the call is charged.
    let shared = if tree.ledgers.is_empty() { Vec::new() } else { decision.ledgers(tree) };
    let mut ledgers: Vec<_> = shared.iter().map(SharedLedger::lock).collect();
    decision.check_budgets(tree, &mut ledgers, findings);
    findings.stop()?;

    // Approval, then holds
    let approved = match decision.check_approval(tree)? {
        Clearance::NotNeeded => None,
        Clearance::Approved(approved) => Some(approved),
        Clearance::Held(request) => return Ok(Passed::Held(request)),
    };

    // Nothing can refuse the call from here on.
    let (issued, expires) = (tree.state.now, decision.credential_expiry(tree));
    let cost = decision.charge(tree, &mut ledgers, repeat.as_ref().map(KeyClaim::key), expires);
    let idempotency_key = repeat.map(|repeat| repeat.record(id, &mut tree.state));
    decision.record_taint(tree, &search);
    let approvers = approved.as_ref().map(|approved| approved.approvers.clone()).unwrap_or_default();
    let grant = Grant::new(id, tool.clone(), issued, expires, handle.root().moves()).with(
        idempotency_key,
        approvers,
        tree.observed(findings),
    );
    let ttl = expires.unix_millis().saturating_sub(issued.unix_millis());
    // The call's outcome must be logged even if the buffer fills up meanwhile.
    tree.log.reserve();
    let mut entry = tree.record(handle.own.index, EventName::PolicyDecision);
    entry.call(id, tool).allow(grant.observed()).number(member::CREDENTIAL_TTL, ttl.div_ceil(1000));
    entry.optional(member::COST, cost).optional(member::IDEMPOTENCY_KEY, grant.idempotency_key());
    if let Some(approved) = approved {
        approved.describe(&mut entry);
    }
    Ok(Passed::Allowed(grant))
}

impl Decision<'_, '_> {
    /// Marks the run with the tool's labels, and keeps a write's arguments: a later result that
    /// only repeats them must not count as a trusted source.
    #[inline]
    fn record_taint(&self, tree: &mut Tree, search: &Search) {
        for rule in self.rulings.iter().filter_map(Ruling::rule) {
            for label in &rule.output.labels {
                if !tree.state.labels.contains(label) {
                    tree.state.labels.insert(label.clone());
                }
            }
        }
        if !self.only_reads() {
            tree.state.provenance.record_used(search);
            tree.state.provenance.record_write(tree.state.keeps_provenance.then_some(self.args));
        }
    }

    #[inline]
    fn credential_expiry(&self, tree: &Tree) -> Timestamp {
        let ttl = self.rulings.iter().map(|ruling| ruling.run.policy().identity.credential_ttl).min();
        let by_ttl = tree.state.now.saturating_add(ttl.unwrap_or_default());
        self.handle.deadline(tree).map_or(by_ttl, |deadline| deadline.min(by_ttl))
    }
}
