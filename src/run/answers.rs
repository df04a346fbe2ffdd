//! People's answers that lift no hold: a rejection, and the approvals that came with a denied call.

use serde::Serialize;

use super::Run;
use super::repeats::call_fingerprint;
use super::tree::Handle;
use crate::approval::{Answer, Approval, MAX_APPROVALS, Rejection, invalid};
use crate::audit::Chain;
use crate::denial::Denial;
use crate::ids::UserId;
use crate::json::Json;
use crate::rule::Rule;
use crate::timestamp::Timestamp;

/// For the log of a denied call: whose approvals came with it. One that is not authentic is null.
#[cold]
pub(super) fn presented(handle: &Handle, approvals: &[Approval]) -> Option<Json> {
    #[derive(Serialize)]
    struct Presented {
        chain: String,
        request_id: u64,
        approver: UserId,
        granted_at: String,
    }
    if !(1..=MAX_APPROVALS).contains(&approvals.len()) {
        return None;
    }
    let rings = handle.tree.services.rings();
    let describe = |approval| {
        let Answer { call, request, approver, given, .. } =
            Answer::of_approval(approval, &rings.approval).ok()?;
        let (chain, granted_at) = (Chain::id_for(call.instance), given.to_string());
        Some(Presented { chain, request_id: request, approver, granted_at })
    };
    Json::from_value(&approvals.iter().map(describe).collect::<Vec<_>>()).ok()
}

impl Run {
    /// Takes a person's rejection. That tool and payload are then `approval_rejected` for the rest of the
    /// run, its parents and its children, whatever approvals they have.
    ///
    /// # Errors
    /// `approval_invalid` if it is not authentic, `approval_mismatch` if it is for another run, and
    /// `run_closed` if this copy of the run has been suspended.
    pub fn record_rejection(&self, rejection: &Rejection, now: impl Into<Timestamp>) -> Result<(), Denial> {
        let answer =
            Answer::of_rejection(rejection, &self.0.tree.services.rings().approval).map_err(invalid)?;
        let mut live = self.0.enter(now.into());
        live.check_attached().map_err(|finding| live.explain(&finding))?;
        let member = live.state.members.iter().position(|member| member.instance == answer.call.instance);
        let member = member
            .ok_or_else(|| Denial::new(Rule::ApprovalMismatch, "", "the rejection is for another run"))?;
        if live.state.requests.reject(call_fingerprint(&answer.call.tool, answer.call.payload)) {
            let mut entry = live.record(member, "approval_rejected");
            entry.text("tool", answer.call.tool.as_str()).number("request_id", answer.request);
            entry.text("approver", answer.approver.as_str());
        }
        Ok(())
    }
}
