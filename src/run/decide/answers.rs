//! What people do between calls: rejecting, editing and withdrawing. Also the lists that they work from.

use std::collections::BTreeMap;
use std::fmt;

use super::repeats::call_fingerprint;
use super::votes::Vote;
use crate::approval::{Answer, Approval, ApprovalRequest, MAX_APPROVALS, Rejection, invalid};
use crate::audit::event::PresentedApproval;
use crate::audit::{Chain, EventName, member};
use crate::denial::Denial;
use crate::digest::Fingerprint;
use crate::error::Error;
use crate::ids::{RunId, ToolName, UserId};
use crate::json::Json;
use crate::rule::Rule;
use crate::run::call::ToolCall;
use crate::run::handle::Handle;
use crate::run::tree::Tree;
use crate::state::{Remembered, RequestStatus, RunIndex, State, Withdrawal};
use crate::timestamp::Timestamp;

/// An approval that stands for the rest of a run, from [`Run::remembered_approvals`](crate::Run::remembered_approvals).
#[derive(Clone)]
pub struct RememberedApproval {
    run: RunId,
    args: Json,
    approval: Remembered,
}

impl RememberedApproval {
    /// The number of the request that was granted. The log names it as the `grant` of each call that it covers.
    pub fn id(&self) -> u64 {
        self.approval.id
    }

    /// The run that it covers. It does not cover that run's parents or children.
    pub fn run_id(&self) -> &RunId {
        &self.run
    }

    /// The tool that it covers.
    pub fn tool(&self) -> &ToolName {
        &self.approval.terms.tool
    }

    /// The arguments that it pins. One that is not in [`args`](Self::args) must stay absent.
    pub fn names(&self) -> &[String] {
        &self.approval.names
    }

    /// Their values, as an object. The model wrote them: escape them before display.
    pub fn args(&self) -> &Json {
        &self.args
    }

    /// Who granted it.
    pub fn approvers(&self) -> &[UserId] {
        &self.approval.approvers
    }

    /// When the last of them did.
    pub fn granted_at(&self) -> Timestamp {
        self.approval.granted
    }
}

impl fmt::Debug for RememberedApproval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RememberedApproval")
            .field("run_id", &self.run)
            .field("id", &self.id())
            .field("tool", self.tool())
            .finish_non_exhaustive()
    }
}

/// The run that made the request which `answer` is to.
fn asker(tree: &Tree, answer: &Answer, noun: &str) -> Result<RunIndex, Denial> {
    let index = tree.state.runs.find(|run| run.instance == answer.call.instance);
    index.ok_or_else(|| Denial::new(Rule::ApprovalMismatch, "", &format!("the {noun} is for another run")))
}

pub(in crate::run) fn record_rejection(
    handle: &Handle,
    rejection: &Rejection,
    now: Timestamp,
) -> Result<(), Denial> {
    let answer =
        Answer::of_rejection(rejection, &handle.shared.services.rings().approval).map_err(invalid)?;
    let mut tree = handle.enter(now);
    tree.check_attached().map_err(|finding| tree.explain(&finding))?;
    let index = asker(&tree, &answer, "rejection")?;
    let has_voided_edits = tree.state.requests.void_edits(answer.call.fingerprint(), answer.request);
    if tree.state.requests.reject(&answer.call.tool, call_fingerprint(&answer.call.tool, answer.call.payload))
        || has_voided_edits
    {
        tree.state.requests.drop_copy(answer.call.fingerprint());
        let mut entry = tree.record(index, EventName::ApprovalRejected);
        entry.text(member::TOOL, answer.call.tool.as_str()).number(member::REQUEST_ID, answer.request);
        entry.text(member::APPROVER, answer.approver.as_str());
    }
    Ok(())
}

pub(in crate::run) fn record_edit(
    handle: &Handle,
    approval: &Approval,
    now: Timestamp,
) -> Result<(), Denial> {
    let answer = Answer::of_approval(approval, &handle.shared.services.rings().approval).map_err(invalid)?;
    let mut tree = handle.enter(now);
    tree.check_attached().map_err(|finding| tree.explain(&finding))?;
    take_in(&mut tree, &answer)
}

/// Applies the edits among a call's approvals, whatever becomes of the call: an edit that breaks a constraint has
/// still withdrawn the old payload. The Approval stage names what is wrong with one that cannot be applied.
#[cold]
pub(super) fn take_in_edits(handle: &Handle, tree: &mut Tree, approvals: &[Approval]) {
    let rings = handle.shared.services.rings();
    let edits = approvals.iter().take(MAX_APPROVALS).filter(|approval| approval.is_edit());
    let mut edits: Vec<_> =
        edits.filter_map(|edit| Answer::of_approval(edit, &rings.approval).ok()).collect();
    edits.sort_by_key(|edit| edit.given);
    for edit in edits {
        let _ = take_in(tree, &edit);
    }
}

fn take_in(tree: &mut Tree, answer: &Answer) -> Result<(), Denial> {
    let index = asker(tree, answer, "approval")?;
    let Some(args) = &answer.edit else { return Ok(()) };
    let (requests, asked, mark) = (&mut tree.state.requests, answer.call.fingerprint(), answer.mark());
    if requests.edits(asked).iter().any(|edit| edit.mark == mark) {
        return Ok(());
    }
    if requests.is_rejected(call_fingerprint(&answer.call.tool, answer.call.payload)) {
        return Err(Denial::new(
            Rule::ApprovalRejected,
            "",
            "a person has rejected the call that was edited",
        ));
    }
    let applied =
        requests.edit((asked, answer.request), answer.approved_call().fingerprint(), mark, answer.given);
    applied.map_err(|status| match status {
        RequestStatus::Spent => {
            Denial::new(Rule::ApprovalUsed, "", "the call was allowed before the edit came")
        }
        _ => {
            Denial::new(Rule::ApprovalMismatch, "", "the request that was edited is not pending in this run")
        }
    })?;
    if answer.approved_call().payload != answer.call.payload {
        requests.remembered.edited_away.insert(call_fingerprint(&answer.call.tool, answer.call.payload));
    }
    let mut entry = tree.record(index, EventName::ApprovalEdited);
    entry.text(member::TOOL, answer.call.tool.as_str()).number(member::REQUEST_ID, answer.request);
    entry.text(member::APPROVER, answer.approver.as_str()).text(member::GRANTED_AT, answer.given.to_string());
    entry.flag(member::FOR_RUN, answer.for_run).payload(member::ARGS, args);
    Ok(())
}

/// The runs from `top` down that can still make calls, by instance.
fn live_runs(state: &mut State, top: RunIndex) -> BTreeMap<Fingerprint, RunIndex> {
    let mut runs = BTreeMap::new();
    for index in state.runs.indices() {
        let (mut is_under, mut has_ended) = (false, false);
        state.for_lineage(index, |above, run| {
            is_under |= above == top;
            has_ended |= run.finished || run.killed;
        });
        if is_under && !has_ended {
            runs.insert(state.runs[index].instance, index);
        }
    }
    runs
}

pub(in crate::run) fn pending_requests(handle: &Handle, now: Timestamp) -> Vec<ApprovalRequest> {
    let mut tree = handle.shared.lock();
    let runs = live_runs(&mut tree.state, handle.own.index);
    let (requests, now) = (&tree.state.requests, now.max(tree.state.now));
    let mut pending: Vec<_> = (requests.copies().map(ApprovalRequest::claims))
        .filter(|it| now < it.expires && runs.contains_key(&it.call.instance))
        .filter(|it| !requests.is_rejected(call_fingerprint(&it.call.tool, it.call.payload)))
        .cloned()
        .collect();
    drop(tree);
    pending.sort_unstable_by_key(|claims| claims.id);
    // Signed anew, since the key that a copy was handed out under may have been retired.
    let rings = handle.shared.services.rings();
    pending.into_iter().map(|claims| claims.sign(&rings.request.signing)).collect()
}

pub(in crate::run) fn remembered_approvals(handle: &Handle) -> Vec<RememberedApproval> {
    let state = &mut handle.shared.lock().state;
    let runs = live_runs(state, handle.own.index);
    let listed = |(_, approval): (_, &Remembered)| {
        let run = state.runs[*runs.get(&approval.instance)?].id.clone();
        Some(RememberedApproval { run, args: approval.args(), approval: approval.clone() })
    };
    let mut approvals: Vec<_> = state.requests.remembered.iter().filter_map(listed).collect();
    approvals.sort_unstable_by_key(RememberedApproval::id);
    approvals
}

pub(in crate::run) fn withdraw_approval(
    handle: &Handle,
    id: u64,
    by: &UserId,
    now: Timestamp,
) -> Result<(), Error> {
    let mut guard = handle.enter(now);
    let tree = &mut *guard;
    tree.check_attached().map_err(|finding| tree.explain(&finding))?;
    let runs = live_runs(&mut tree.state, handle.own.index);
    let requests = &mut tree.state.requests;
    let found = requests.remembered.iter().find(|(_, approval)| approval.id == id);
    let (key, tool, index) = found
        .and_then(|(key, approval)| Some((*key, approval.terms.tool.clone(), *runs.get(&approval.instance)?)))
        .ok_or_else(|| Error::input(format!("the run has no remembered approval {id}")))?;
    let withdrawal = Withdrawal { time: tree.state.now, last_request: requests.last_id() };
    requests.remembered.withdraw(key, withdrawal);
    let mut entry = tree.record(index, EventName::ApprovalWithdrawn);
    entry.text(member::TOOL, tool.as_str()).number(member::GRANT, id).text(member::APPROVER, by.as_str());
    Ok(())
}

/// What the log says of the approvals that came with a call that was denied.
#[derive(Default)]
pub(super) struct Presented {
    /// Whose they are. One that is not authentic is null.
    pub list: Option<Json>,
    /// Whether all are the call's own, and were only overtaken: that is no sign of an attack.
    pub are_outdated: bool,
}

#[cold]
pub(super) fn presented(handle: &Handle, tree: &Tree, call: &ToolCall<'_>, denied_by: Rule) -> Presented {
    if !(1..=MAX_APPROVALS).contains(&call.approvals.len()) {
        return Presented::default();
    }
    let rings = handle.shared.services.rings();
    let answers: Vec<_> =
        call.approvals.iter().map(|it| Answer::of_approval(it, &rings.approval).ok()).collect();
    let describe = |answer: &Option<Answer>| {
        let Answer { call, request, approver, given, for_run, edit, .. } = answer.as_ref()?;
        let (chain, approver) = (&Chain::id_for(call.instance), approver.as_str());
        let (request_id, granted_at, for_run, edit) = (*request, *given, *for_run, edit.is_some());
        Some(PresentedApproval { chain, request_id, approver, granted_at, for_run, edit }.to_value())
    };
    let list = Json::from_value(&answers.iter().map(describe).collect::<Vec<_>>()).ok();

    let (requests, payload) = (&tree.state.requests, call.args.as_ref().ok().map(Json::digest));
    let is_outdated = |answer: Answer| {
        let is_own = answer.call.instance == handle.instance && answer.call.tool.as_str() == call.tool;
        let is_for_payload = Some(answer.approved_call().payload) == payload;
        let is_for_old_payload = Some(answer.call.payload) == payload;
        let was_edited = !requests.edits(answer.call.fingerprint()).is_empty();
        is_own
            && match Vote::new(answer, requests).status {
                RequestStatus::Void => is_for_payload || is_for_old_payload || was_edited,
                RequestStatus::Spent => is_for_payload || is_for_old_payload,
                // Another approval of the call was quicker, or the call was made again as it stood before an edit.
                RequestStatus::Unspent if is_for_payload => denied_by != Rule::ApprovalMismatch,
                RequestStatus::Unspent => is_for_old_payload,
                RequestStatus::Unknown => false,
            }
    };
    let is_about_them =
        matches!(denied_by, Rule::ApprovalMismatch | Rule::ApprovalUsed | Rule::DuplicateRequest);
    Presented {
        list,
        are_outdated: is_about_them && answers.into_iter().all(|it| it.is_some_and(is_outdated)),
    }
}
