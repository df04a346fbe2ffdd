//! The Approval and Holds stages.

use std::collections::{BTreeMap, BTreeSet};

use super::decide::{Decision, Ruling};
use super::repeats::call_fingerprint;
use super::tree::Live;
use crate::approval::{
    Answer, ApprovalRequest, CallBinding, RequestClaims, distinct_people, open_each, same_person,
};
use crate::audit::Entry;
use crate::denial::Reason;
use crate::ids::UserId;
use crate::json::Json;
use crate::manifest::policy::Approvals;
use crate::rule::Rule;
use crate::rules::finding::{Finding, Findings};
use crate::state::{Request, Standing};

/// What lifted a call's holds.
pub(super) struct Approved {
    pub approvers: Vec<UserId>,
    /// The rules that unattended mode lifted, and its stated reason.
    skipped: Vec<Rule>,
    skip_reason: Option<String>,
}

impl Approved {
    pub fn describe(&self, entry: &mut Entry<'_>) {
        entry.list("approvers", &self.approvers).list("skipped", &self.skipped);
        entry.optional("skip_reason", self.skip_reason.as_ref());
    }
}

/// The call may go ahead, or it waits on this request.
type Cleared = Result<Option<Box<Approved>>, ApprovalRequest>;

impl Ruling<'_> {
    fn approvals(&self) -> &Approvals {
        &self.level.policy().approvals
    }

    fn is_held(&self) -> bool {
        !self.holds.reasons.is_empty()
    }

    fn quorum(&self) -> u32 {
        self.rule().and_then(|rule| rule.quorum).unwrap_or(self.approvals().quorum).max(self.holds.quorum)
    }
}

impl Decision<'_, '_> {
    /// Spends the call's requests if it may go ahead. Nothing after this can refuse it.
    #[inline]
    pub fn check_approval(&self, live: &mut Live) -> Result<Cleared, Box<Finding>> {
        if self.call.approvals.is_empty()
            && live.state.requests.len() == 0
            && !self.rulings.iter().any(Ruling::is_held)
        {
            return Ok(Ok(None));
        }
        self.weigh_approvals(live)
    }

    fn weigh_approvals(&self, live: &mut Live) -> Result<Cleared, Box<Finding>> {
        let facts = self.ruled_facts()?;
        let call = CallBinding {
            manifest: self.handle.own.policy().digest,
            run: self.handle.own.id.clone(),
            instance: self.handle.instance,
            subject: self.handle.subject.clone(),
            tool: self.tool.clone(),
            payload: self.payload(),
            facts: facts.digest(),
        };
        if live.state.requests.is_rejected(call_fingerprint(self.tool, call.payload)) {
            return Err(Box::new(Finding::new(
                Rule::ApprovalRejected,
                "",
                "a person has rejected this call",
            )));
        }
        let answers = self.verify_approvals(live, &call)?;
        // Approvals of different requests do not add up: each approver must have answered the same one.
        let people_for = |request| {
            distinct_people(
                answers.iter().filter(|answer| answer.request == request).map(|answer| &answer.approver),
            )
        };
        let requests: BTreeSet<_> = answers.iter().map(|answer| answer.request).collect();
        let approvers = requests.into_iter().map(people_for).max_by_key(Vec::len).unwrap_or_default();

        let held = self.rulings.iter().filter(|ruling| ruling.is_held());
        let (unattended, attended): (Vec<_>, Vec<_>) =
            held.partition(|ruling| ruling.approvals().skip.is_some());
        let quorum = attended.iter().map(|ruling| ruling.quorum()).max().unwrap_or(0);
        if (approvers.len() as u64) < quorum.into() {
            let request = self.request(live, &call)?;
            self.record_grants(live, &answers);
            return Ok(Err(self.hold(live, call, facts, request, &attended, quorum)));
        }
        live.state.requests.spend(call.fingerprint());
        self.record_grants(live, &answers);
        Ok(Ok(Some(Box::new(Approved {
            approvers,
            skipped: unattended
                .iter()
                .flat_map(|ruling| &ruling.holds.reasons)
                .map(|reason| reason.rule)
                .collect(),
            skip_reason: unattended.first().and_then(|ruling| ruling.approvals().skip.clone()),
        }))))
    }

    /// The facts that some rule names. An approval is bound to these, so others may change freely.
    fn ruled_facts(&self) -> Result<Json, Finding> {
        let rules =
            self.rulings.iter().flat_map(|ruling| ruling.level.policy().tools.rules_for(&ruling.plan));
        let names: BTreeSet<_> = rules
            .flat_map(|rule| rule.facts.keys().chain(rule.when.iter().flat_map(|when| when.facts.keys())))
            .collect();
        let value = |name: &str| self.call.facts_json()?.get(name).filter(|value| !value.is_null());
        let facts: BTreeMap<_, _> = names.into_iter().filter_map(|name| Some((name, value(name)?))).collect();
        Json::from_value(&facts).map_err(|cause| Finding::new(Rule::FactInvalid, "", cause.to_string()))
    }

    fn verify_approvals(&self, live: &Live, call: &CallBinding) -> Result<Vec<Answer>, Box<Finding>> {
        if self.call.approvals.is_empty() {
            return Ok(Vec::new());
        }
        let rings = self.handle.tree.services.rings();
        let answers =
            open_each(self.call.approvals, |approval| Answer::of_approval(approval, &rings.approval))
                .map_err(|error| Finding::new(Rule::ApprovalInvalid, "", error.to_string()))?;

        let mut findings = Findings::default();
        let fingerprint = call.fingerprint();
        for answer in &answers {
            let standing = live.state.requests.standing(fingerprint, answer.request);
            findings.add(
                if self.needs_separate_approver() && same_person(&answer.approver, call.subject.user()) {
                    Finding::new(
                        Rule::ApprovalInvalid,
                        "approvals.separate_approver",
                        "the run's own user approved",
                    )
                } else if let Some(other) = call.difference(&answer.call) {
                    Finding::new(Rule::ApprovalMismatch, "", format!("the approval is for {other}"))
                } else if standing == Standing::Unknown {
                    Finding::new(
                        Rule::ApprovalMismatch,
                        "",
                        "the approval answers no request of this run under this manifest",
                    )
                } else if live.state.now >= answer.expires {
                    let detail = format!("the approval expired at {}", answer.expires);
                    Finding::new(Rule::ApprovalExpired, "approvals.ttl_seconds", detail)
                } else if standing == Standing::Spent {
                    Finding::new(Rule::ApprovalUsed, "", "the approval was spent on an earlier call")
                } else {
                    continue;
                },
            );
        }
        findings.stop().map(|()| answers)
    }

    fn needs_separate_approver(&self) -> bool {
        self.rulings.iter().any(|ruling| ruling.approvals().separate_approver)
    }

    fn record_grants(&self, live: &mut Live, answers: &[Answer]) {
        for answer in answers {
            let mut entry = live.record(self.handle.own.member, "approval_granted");
            entry.call(self.id, self.tool).number("request_id", answer.request);
            entry.text("approver", answer.approver.as_str());
            entry.text("granted_at", answer.given.to_string()).text("expires_at", answer.expires.to_string());
        }
    }

    /// The live request for this call, or a new one.
    fn request(&self, live: &mut Live, call: &CallBinding) -> Result<Request, Finding> {
        let (state, fingerprint) = (&mut live.state, call.fingerprint());
        if let Some(request) = state.requests.live(fingerprint, state.now) {
            return Ok(request);
        }
        for level in self.handle.levels() {
            let made = state.members.get(level.member).map_or(0, |member| member.holds);
            if level.policy().limits.max_holds.is_some_and(|max| made >= max) {
                let detail = format!("{made} requests have already been sent for approval");
                return Err(Finding::new(Rule::TooManyHolds, "limits.max_holds", detail));
            }
        }
        state.for_lineage(self.handle.own.member, |_, member| member.holds = member.holds.saturating_add(1));
        let wait = self.rulings.iter().map(|ruling| ruling.approvals().wait).min().unwrap_or_default();
        Ok(state.requests.open(fingerprint, state.now, state.now.saturating_add(wait)))
    }

    fn hold(
        &self,
        live: &mut Live,
        call: CallBinding,
        facts: Json,
        request: Request,
        attended: &[&Ruling<'_>],
        quorum: u32,
    ) -> ApprovalRequest {
        let mut causes: Vec<_> = attended.iter().flat_map(|ruling| &ruling.holds.reasons).collect();
        causes.sort_by_key(|cause| {
            [Rule::ApprovalRequired, Rule::UntrustedArgument].map(|rule| cause.rule != rule)
        });
        causes.dedup();
        let for_log: Vec<_> = causes.iter().map(|cause| live.explain(cause).reason().clone()).collect();
        let for_approver = causes.iter().zip(&for_log).map(|(cause, reason)| match &cause.value {
            Some(value) => {
                let detail = format!("{}: `{}`", reason.detail(), live.secrets.redact(value));
                Reason::new(cause.rule, &cause.key, &detail)
            }
            None => reason.clone(),
        });
        let claims = RequestClaims {
            call,
            id: request.id,
            profile: self.handle.own.policy().profile.clone(),
            args: self.args.clone(),
            facts: live.secrets.redact_json(&facts),
            reasons: for_approver.collect(),
            quorum,
            separate_approver: self.needs_separate_approver(),
            created: request.created,
            expires: request.expires,
            approval_ttl: self.rulings.iter().map(|ruling| ruling.approvals().ttl).min().unwrap_or_default(),
        };

        let member = self.handle.own.member;
        if let Some(first) = for_log.first() {
            live.record(member, "policy_decision").call(self.id, self.tool).verdict("hold", first);
        }
        let mut entry = live.record(member, "approval_requested");
        entry.call(self.id, self.tool).number("request_id", request.id).number("quorum", quorum.into());
        entry.text("expires_at", request.expires.to_string()).list("reasons", &for_log);
        claims.sign(&self.handle.tree.services.rings().approval.signing)
    }
}
