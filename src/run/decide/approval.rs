//! The Approval and Holds stages: why a call needs a person, and whether people have lifted that.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::decision::{Decision, Ruling};
use super::remembered::Coverage;
use super::repeats::call_fingerprint;
use super::votes::{Quorum, Vote, Voting};
use crate::approval::{Answer, ApprovalRequest, CallBinding, RequestClaims, distinct_people};
use crate::audit::{Entry, EventName, member};
use crate::checks::finding::Finding;
use crate::denial::Reason;
use crate::digest::{Digest, Fingerprint};
use crate::ids::UserId;
use crate::json::Json;
use crate::manifest::policy::{Approvals, Then};
use crate::manifest::tools::When;
use crate::rule::Rule;
use crate::run::tree::Tree;
use crate::state::{Causes, MAX_KEPT_BYTES, Request, ToolTerms};

/// What lifted a call's holds.
pub(super) struct Approved {
    pub approvers: Vec<UserId>,
    /// The causes that their approvals lifted.
    lifted: Vec<Reason>,
    /// The remembered approval that lifted some or all of them.
    grant: Option<u64>,
    /// The rules that unattended mode lifted, and its stated reason.
    skipped: Vec<Rule>,
    skip_reason: Option<String>,
}

impl Approved {
    pub fn describe(&self, entry: &mut Entry<'_>) {
        entry
            .list(member::APPROVERS, &self.approvers)
            .list(member::LIFTED, &self.lifted)
            .list(member::SKIPPED, &self.skipped);
        entry.optional(member::SKIP_REASON, self.skip_reason.as_ref());
        if let Some(grant) = self.grant {
            entry.number(member::GRANT, grant);
        }
    }
}

/// Whether a call that breaks no rule may go ahead.
pub(super) enum Clearance {
    /// Nothing holds it, and the run has no request that it could spend.
    NotNeeded,
    /// Whatever held it has been lifted.
    Approved(Box<Approved>),
    /// It waits on this request.
    Held(ApprovalRequest),
}

impl Ruling<'_> {
    fn approvals(&self) -> &Approvals {
        &self.run.policy().approvals
    }

    fn is_held(&self) -> bool {
        !self.holds.reasons.is_empty()
    }

    /// The quorum for any hold but one by a `when` entry that asks for more.
    pub fn usual_quorum(&self) -> u32 {
        self.rule().and_then(|rule| rule.quorum).unwrap_or(self.approvals().quorum)
    }

    fn conditions(&self) -> impl Iterator<Item = &When> {
        self.run.policy().tools.rules_for(&self.plan).flat_map(|rule| &rule.when)
    }

    /// A fingerprint of one cause of the hold, which is stored with the request.
    ///
    /// A key such as `quotas[0]` will not do. It follows the order of the manifest's text, which can change
    /// while the digest stays. The compiled order among the tool's own entries changes only with its rules.
    fn cause(&self, reason: &Finding) -> Fingerprint {
        let mut quotas = self.plan.quotas.iter().filter_map(|index| self.run.policy().quotas.get(*index));
        let quota = quotas.position(|quota| quota.key == reason.key);
        let entry = quota.or_else(|| self.conditions().position(|when| when.key == reason.key));
        let what = if reason.rule == Rule::UntrustedArgument {
            format!("{} {:?}", reason.key, reason.value)
        } else {
            format!("{entry:?}")
        };
        Digest::of_fields(
            "cause",
            &[format!("{} {} {what}", self.run.index.position(), reason.rule).as_bytes()],
        )
        .short()
    }

    /// Whether `reason` may have arisen since the same call was last held. Quotas fill up and labels are added.
    fn may_be_new(&self, reason: &Finding) -> bool {
        reason.rule == Rule::QuotaExceeded
            || self.conditions().any(|when| when.key == reason.key && !when.labels.is_empty())
    }

    /// How many causes could hold a call to this tool at one time and not at another.
    fn changing_causes(&self) -> usize {
        let policy = self.run.policy();
        let quotas =
            self.plan.quotas.iter().filter_map(|index| policy.quotas.get(*index)).map(|quota| quota.then);
        let on_labels = self.conditions().filter(|when| !when.labels.is_empty()).map(|when| when.then);
        let holding = quotas.chain(on_labels).filter(|then| *then == Then::Hold);
        holding.count().saturating_add(policy.uses_provenance.into())
    }
}

/// Why a call needs a person now, under the manifests that are not in unattended mode.
struct Hold<'a> {
    rulings: Vec<&'a Ruling<'a>>,
    /// In the order in which a request shows them.
    reasons: Vec<&'a Finding>,
    /// The reasons that a remembered approval has lifted. They count for nothing else here.
    covered: Vec<&'a Finding>,
    causes: Causes,
    quorum: u32,
}

impl<'a> Hold<'a> {
    fn new(rulings: &'a [Ruling<'a>], coverage: Option<&Coverage>) -> Self {
        let rulings: Vec<_> = rulings.iter().filter(|ruling| ruling.approvals().skip.is_none()).collect();
        let (mut reasons, mut covered, mut causes, mut quorum) = (Vec::new(), Vec::new(), Causes::new(), 0);
        for ruling in &rulings {
            for (place, reason) in ruling.holds.reasons.iter().enumerate() {
                if coverage.is_some_and(|coverage| coverage.lifts(ruling, place, reason)) {
                    covered.push(reason);
                } else {
                    reasons.push(reason);
                    causes.insert(ruling.cause(reason));
                    quorum = quorum.max(ruling.usual_quorum()).max(ruling.holds.quorum);
                }
            }
        }
        for reasons in [&mut reasons, &mut covered] {
            reasons.sort_by_key(|reason| {
                [Rule::ApprovalRequired, Rule::UntrustedArgument].map(|rule| reason.rule != rule)
            });
            reasons.dedup();
        }
        Self { rulings, reasons, covered, causes, quorum }
    }

    /// Whether `request` showed every one of these causes, so that an approval of it lifts the hold.
    fn was_shown_by(&self, request: &Request) -> bool {
        if let Some(shown) = &request.shown {
            return self.causes.is_subset(shown);
        }
        // Release 0.1 recorded no causes. Its request must have shown any cause that cannot arise later, and a
        // cause that is the only one possible.
        let may_be_new = |ruling: &&Ruling<'_>| ruling.holds.reasons.iter().any(|it| ruling.may_be_new(it));
        let changing: usize = self.rulings.iter().map(|ruling| ruling.changing_causes()).sum();
        !self.rulings.iter().any(may_be_new) || (self.causes.len(), changing) == (1, 1)
    }
}

impl Decision<'_, '_> {
    /// Spends the call's requests if it may go ahead. Nothing after this can refuse it.
    #[inline]
    pub fn check_approval(&self, tree: &mut Tree) -> Result<Clearance, Box<Finding>> {
        if self.call.approvals.is_empty()
            && !tree.state.requests.may_concern(self.tool)
            && !self.rulings.iter().any(Ruling::is_held)
        {
            return Ok(Clearance::NotNeeded);
        }
        self.weigh_approvals(tree)
    }

    fn weigh_approvals(&self, tree: &mut Tree) -> Result<Clearance, Box<Finding>> {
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
        if tree.state.requests.is_rejected(call_fingerprint(self.tool, call.payload)) {
            return Err(Box::new(Finding::new(
                Rule::ApprovalRejected,
                "",
                "a person has rejected this call",
            )));
        }
        let coverage = self.coverage(tree);
        let hold = Hold::new(self.rulings, coverage.as_ref());
        let voting = Voting {
            requests: &tree.state.requests,
            call: &call,
            earlier_manifest: self.handle.own.policy().earlier_digest,
            separate_approver: self.needs_separate_approver(),
            quorum: hold.quorum,
            lifts: &|request| hold.was_shown_by(request),
            ttl: self.shortest(|approvals| approvals.ttl),
            now: tree.state.now,
        };
        let rings = self.handle.shared.services.rings();
        let (votes, quorum) =
            voting.count(self.call.approvals, |approval| Answer::of_approval(approval, &rings.approval))?;

        let fingerprint = call.fingerprint();
        if quorum.is_none() && hold.quorum > 0 {
            let request = self.request(tree, &call, &hold)?;
            self.record_votes(tree, &votes);
            let call = CallBinding { manifest: request.manifest.unwrap_or(call.manifest), ..call };
            let copy = self.hold(tree, call, facts, &request, &hold, coverage.map(|it| it.names));
            tree.state.requests.hand_out(fingerprint, &copy, hold.causes, self.terms());
            return Ok(Clearance::Held(copy));
        }
        tree.state.requests.spend(fingerprint);
        // An edit for other facts is a vote on another call, and must not be good for a second permit.
        for vote in &votes {
            tree.state.requests.spend(vote.call);
        }
        self.record_votes(tree, &votes);
        let mut approvers = quorum.as_ref().map(Quorum::people).unwrap_or_default();
        let used = coverage.as_ref().and_then(|it| it.standing.as_ref()).filter(|_| !hold.covered.is_empty());
        if let Some(used) = used {
            approvers = distinct_people(approvers.iter().chain(&used.approvers));
        }
        let grant = used.map(|used| used.id);
        if let Some((coverage, quorum)) = coverage.zip(quorum) {
            self.remember(tree, coverage, &quorum, hold.quorum);
        }
        let mut unattended = self.rulings.iter().filter(|it| it.is_held() && it.approvals().skip.is_some());
        Ok(Clearance::Approved(Box::new(Approved {
            approvers,
            lifted: as_logged(tree, &[hold.covered, hold.reasons].concat()),
            grant,
            skipped: unattended.clone().flat_map(|ruling| &ruling.holds.reasons).map(|it| it.rule).collect(),
            skip_reason: unattended.next().and_then(|ruling| ruling.approvals().skip.clone()),
        })))
    }

    /// The facts that some rule names. An approval is bound to these, so others may change freely.
    fn ruled_facts(&self) -> Result<Json, Finding> {
        let rules = self.rulings.iter().flat_map(|ruling| ruling.run.policy().tools.rules_for(&ruling.plan));
        let names: BTreeSet<_> = rules
            .flat_map(|rule| rule.facts.keys().chain(rule.when.iter().flat_map(|when| when.facts.keys())))
            .collect();
        let value = |name: &str| self.call.facts_json()?.get(name).filter(|value| !value.is_null());
        let facts: BTreeMap<_, _> = names.into_iter().filter_map(|name| Some((name, value(name)?))).collect();
        Json::from_value(&facts).map_err(|cause| Finding::new(Rule::FactInvalid, "", cause.to_string()))
    }

    pub fn terms(&self) -> ToolTerms {
        ToolTerms::new(self.handle.root().policy(), self.tool)
    }

    fn shortest(&self, setting: impl Fn(&Approvals) -> Duration) -> Duration {
        self.rulings.iter().map(|ruling| setting(ruling.approvals())).min().unwrap_or_default()
    }

    fn needs_separate_approver(&self) -> bool {
        self.rulings.iter().any(|ruling| ruling.approvals().separate_approver)
    }

    fn record_votes(&self, tree: &mut Tree, votes: &[Vote]) {
        for Vote { answer, .. } in votes {
            let mut entry = tree.record(self.handle.own.index, EventName::ApprovalGranted);
            entry.call(self.id, self.tool).number(member::REQUEST_ID, answer.request);
            entry.text(member::APPROVER, answer.approver.as_str());
            entry
                .text(member::GRANTED_AT, answer.given.to_string())
                .text(member::EXPIRES_AT, answer.expires.to_string());
            entry.flag(member::FOR_RUN, answer.for_run).flag(member::EDIT, answer.edit.is_some());
        }
    }

    /// The pending request for this call, or a new one if there is none or the call has a new cause.
    fn request(&self, tree: &mut Tree, call: &CallBinding, hold: &Hold<'_>) -> Result<Request, Finding> {
        let (state, fingerprint) = (&mut tree.state, call.fingerprint());
        let pending = state.requests.pending(fingerprint, state.now);
        if let Some(request) = pending.filter(|it| hold.was_shown_by(it)) {
            return Ok(request.clone());
        }
        let follows_edit = pending.filter(|it| it.is_unjudged_edit).map(|it| it.id);
        if !state.requests.make_room(state.now) {
            let detail = format!(
                "the run's pending requests take up {} MiB, which is all that it keeps",
                MAX_KEPT_BYTES >> 20
            );
            return Err(Finding::new(Rule::TooManyHolds, "", detail));
        }
        for run in self.handle.lineage() {
            let made = state.runs[run.index].holds;
            if state.runs[run.index].limit(&run.policy().limits.max_holds).is_some_and(|max| made >= max) {
                let detail = format!("{made} requests have already been sent for approval");
                return Err(Finding::new(Rule::TooManyHolds, "limits.max_holds", detail));
            }
        }
        state.for_lineage(self.handle.own.index, |_, run| run.holds = run.holds.saturating_add(1));
        let expires = state.now.saturating_add(self.shortest(|approvals| approvals.wait));
        let request = Request::new(Some(hold.causes.clone()), Some(call.manifest), state.now, expires);
        Ok(state.requests.open(fingerprint, Request { follows_edit, ..request }, self.terms()))
    }

    fn hold(
        &self,
        tree: &mut Tree,
        call: CallBinding,
        facts: Json,
        request: &Request,
        hold: &Hold<'_>,
        remember: Option<Vec<String>>,
    ) -> ApprovalRequest {
        let (causes, quorum) = (&hold.reasons, hold.quorum);
        let for_log = as_logged(tree, causes);
        let for_approver = causes.iter().zip(&for_log).map(|(cause, reason)| match &cause.value {
            Some(value) => {
                let detail = format!("{}: `{}`", reason.detail(), tree.secrets.redact(value));
                Reason::new(cause.rule, &cause.key, &detail)
            }
            None => reason.clone(),
        });
        let claims = RequestClaims {
            call,
            id: request.id,
            profile: self.handle.own.policy().profile.clone(),
            args: self.args.clone(),
            facts: tree.secrets.redact_json(&facts),
            reasons: for_approver.collect(),
            quorum,
            separate_approver: self.needs_separate_approver(),
            created: request.created,
            expires: request.expires,
            approval_ttl: self.shortest(|approvals| approvals.ttl),
            remember,
        };

        let index = self.handle.own.index;
        if let Some(first) = for_log.first() {
            tree.record(index, EventName::PolicyDecision).call(self.id, self.tool).hold(first);
        }
        let mut entry = tree.record(index, EventName::ApprovalRequested);
        entry
            .call(self.id, self.tool)
            .number(member::REQUEST_ID, request.id)
            .number(member::QUORUM, quorum.into());
        entry.text(member::EXPIRES_AT, request.expires.to_string()).list(member::REASONS, &for_log);
        claims.sign(&self.handle.shared.services.rings().request.signing)
    }
}

/// The causes of a hold as the log shows them, both when they are raised and when they are lifted.
fn as_logged(tree: &Tree, causes: &[&Finding]) -> Vec<Reason> {
    causes.iter().map(|cause| tree.explain(cause).reason().clone()).collect()
}
