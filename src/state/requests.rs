//! The requests for approval that a run has made, and what became of them.

use std::collections::BTreeSet;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::invariants::is_counter_in_range;
use super::remembered::RememberedApprovals;
use super::tool_terms::ToolTerms;
use super::tracked::{Tracked, as_set};
use crate::approval::{ApprovalRequest, KeptRequest};
use crate::digest::{Digest, Fingerprint};
use crate::ids::ToolName;
use crate::manifest::policy::Policy;
use crate::names::lower;
use crate::text::Secrets;
use crate::timestamp::Timestamp;

/// How many replaced requests are remembered for one call. An approval of an older one lifts nothing.
const MAX_REPLACED: usize = 16;
/// How many times one call's requests can be edited.
const MAX_EDITS: usize = 256;
/// Once the tokens of the pending requests take up this much, no more are made.
pub(crate) const MAX_KEPT_BYTES: usize = 32 << 20;

/// The causes of a hold, each named by a fingerprint.
pub(crate) type Causes = BTreeSet<Fingerprint>;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Requests {
    last_id: u64,
    /// Requests up to this one were voided by a move in release 0.1, which spared none.
    void_through: u64,
    /// By the call that was held: its run, tool, payload and facts.
    pub(super) calls: Tracked<Fingerprint, History>,
    /// The tools and payloads that a person has rejected.
    #[serde(with = "as_set")]
    pub(super) rejected: Tracked<Fingerprint, ()>,
    /// The size of all the copies that `calls` keeps.
    #[serde(default, skip_serializing_if = "is_default")]
    kept_bytes: usize,
    #[serde(default, skip_serializing_if = "RememberedApprovals::is_empty")]
    pub remembered: RememberedApprovals,
    /// The lower-cased tools that all of the above are about, so that calls to other tools need no digests.
    /// `None` if that is not known, as after a restore.
    #[serde(skip)]
    tools: Option<HashSet<String>>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct History {
    latest: Request,
    /// Unspent requests that came before `latest`, oldest first. Their approvals may still arrive.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replaced: Vec<Request>,
    /// One permit spends every request made for the call so far.
    spent_through: u64,
    /// An edit, or a change to the tool's rules, voids every request made for the call so far.
    #[serde(default, skip_serializing_if = "is_default")]
    void_through: u64,
    /// Those of the requests that are neither spent nor void. Release 0.1 did not record them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    terms: Option<ToolTerms>,
    /// The last copy of `latest` that was handed out, until it is answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kept: Option<KeptRequest>,
    /// The edits of this call's requests, in the order in which they took effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    edits: Vec<Edit>,
}

/// An edit opens a request for the new payload, and is a vote on that one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Edit {
    pub mark: Fingerprint,
    pub given: Timestamp,
    /// The request that was edited.
    pub of: u64,
    /// The call with the new payload, and its request.
    pub call: Fingerprint,
    pub id: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Request {
    pub id: u64,
    pub created: Timestamp,
    pub expires: Timestamp,
    /// The causes that every copy of the request showed, and so all that an approval of it lifts.
    /// Release 0.1 did not record them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown: Option<Causes>,
    /// The digest that its tokens carry, which is not the run's once it has moved. Release 0.1 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Digest>,
    /// Whether an edit opened it, and its call has not been held since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unjudged_edit: bool,
    /// The request that an edit opened, if this one replaced it at once for a cause that the editor was not shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows_edit: Option<u64>,
}

impl Request {
    /// Its number is given when it is opened.
    pub fn new(
        shown: Option<Causes>,
        manifest: Option<Digest>,
        created: Timestamp,
        expires: Timestamp,
    ) -> Self {
        Self { id: 0, created, expires, shown, manifest, is_unjudged_edit: false, follows_edit: None }
    }
}

/// What a run knows of the request that an approval answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RequestStatus {
    Unspent,
    Spent,
    /// It was edited, it is an edit of a request that was then rejected, or its tool's rules have changed.
    Void,
    /// Never made by this run.
    Unknown,
}

impl Requests {
    pub fn len(&self) -> usize {
        self.calls.len().saturating_add(self.rejected.len()).saturating_add(self.remembered.len())
    }

    /// Whether a request or a rejection could be about a call to `tool`.
    #[inline]
    pub fn may_concern(&self, tool: &ToolName) -> bool {
        self.len() > 0
            && self.tools.as_ref().is_none_or(|tools| tools.contains(lower(tool.as_str()).as_ref()))
    }

    /// Comes before a request or a rejection is added.
    fn note_tool(&mut self, tool: &ToolName) {
        if self.len() == 0 {
            self.tools = Some(HashSet::default());
        }
        if let Some(tools) = &mut self.tools {
            tools.insert(lower(tool.as_str()).into_owned());
        }
    }

    /// A number that was given twice would bring a spent approval back.
    pub(super) fn are_sound(&self) -> bool {
        is_counter_in_range(self.last_id)
            && self.calls.values().all(|history| history.latest.id <= self.last_id)
    }

    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    pub fn status(&self, call: Fingerprint, id: u64) -> RequestStatus {
        match self.calls.get(&call).filter(|history| id <= history.latest.id) {
            Some(history) if id <= history.void_through.max(self.void_through) => RequestStatus::Void,
            Some(history) if id <= history.spent_through => RequestStatus::Spent,
            Some(_) => RequestStatus::Unspent,
            None => RequestStatus::Unknown,
        }
    }

    pub fn get(&self, call: Fingerprint, id: u64) -> Option<&Request> {
        let history = self.calls.get(&call)?;
        history.replaced.iter().chain([&history.latest]).find(|request| request.id == id)
    }

    /// The request for `call` that can still be granted.
    pub fn pending(&self, call: Fingerprint, now: Timestamp) -> Option<&Request> {
        let latest = &self.calls.get(&call)?.latest;
        (now < latest.expires && self.status(call, latest.id) == RequestStatus::Unspent).then_some(latest)
    }

    /// Numbers `request`, and makes it the latest for `call`.
    pub fn open(&mut self, call: Fingerprint, request: Request, terms: ToolTerms) -> Request {
        self.note_tool(&terms.tool);
        self.push(call, request, Some(terms))
    }

    fn push(&mut self, call: Fingerprint, mut request: Request, terms: Option<ToolTerms>) -> Request {
        self.last_id = self.last_id.saturating_add(1);
        request.id = self.last_id;
        self.drop_copy(call);
        let Some(history) = self.calls.get_mut(&call) else {
            let (replaced, edits, latest) = (Vec::new(), Vec::new(), request.clone());
            let history =
                History { latest, replaced, spent_through: 0, void_through: 0, terms, kept: None, edits };
            self.calls.insert(call, history);
            return request;
        };
        history.terms = terms;
        let previous = std::mem::replace(&mut history.latest, request.clone());
        if previous.id > history.spent_through.max(history.void_through) {
            history.replaced.drain(..history.replaced.len().saturating_sub(MAX_REPLACED - 1));
            history.replaced.push(previous);
        }
        request
    }

    /// Notes that a copy of the latest request for `call` has been handed out, which showed `causes`.
    pub fn hand_out(&mut self, call: Fingerprint, copy: &ApprovalRequest, causes: Causes, terms: ToolTerms) {
        self.drop_copy(call);
        let Some(history) = self.calls.get_mut(&call) else { return };
        // This copy shows fewer causes if one has gone, and an approval does not say which copy was read.
        history.latest.shown = Some(causes);
        history.latest.manifest = Some(copy.claims().call.manifest);
        history.latest.is_unjudged_edit = false;
        history.terms = Some(terms);
        self.kept_bytes =
            self.kept_bytes.saturating_add(history.kept.insert(KeptRequest(copy.clone())).bytes());
    }

    /// The last copy of each request that has been neither spent nor voided.
    pub fn copies(&self) -> impl Iterator<Item = &ApprovalRequest> {
        self.calls.values().filter_map(|history| Some(&history.kept.as_ref()?.0))
    }

    pub fn drop_copy(&mut self, call: Fingerprint) {
        let kept = self.calls.get_mut(&call).and_then(|history| history.kept.take());
        self.kept_bytes = self.kept_bytes.saturating_sub(kept.map_or(0, |kept| kept.bytes()));
    }

    fn calls_where(&self, wanted: impl Fn(&History) -> bool) -> Vec<Fingerprint> {
        self.calls.iter().filter(|(_, history)| wanted(history)).map(|(call, _)| *call).collect()
    }

    /// Whether another copy can be kept, if need be in the place of those that have expired.
    pub fn make_room(&mut self, now: Timestamp) -> bool {
        if self.kept_bytes >= MAX_KEPT_BYTES {
            for call in self.calls_where(|history| history.kept.is_some() && now >= history.latest.expires) {
                self.drop_copy(call);
            }
        }
        self.kept_bytes < MAX_KEPT_BYTES
    }

    pub fn spend(&mut self, call: Fingerprint) {
        self.close(call, |history| history.spent_through = history.latest.id);
    }

    fn void(&mut self, call: Fingerprint) {
        self.close(call, |history| history.void_through = history.latest.id);
    }

    /// Ends every request for `call` that is still open, and forgets what only an open one needs.
    fn close(&mut self, call: Fingerprint, end: impl FnOnce(&mut History)) {
        self.drop_copy(call);
        if let Some(history) = self.calls.get_mut(&call) {
            end(history);
            let Request { id, created, expires, .. } = history.latest;
            history.latest = Request { id, ..Request::new(None, None, created, expires) };
            (history.replaced, history.terms) = Default::default();
        }
    }

    /// The edits of the requests for `call`, oldest first.
    pub fn edits(&self, call: Fingerprint) -> &[Edit] {
        self.calls.get(&call).map_or(&[], |history| &history.edits)
    }

    /// Applies an edit of request `of` for the call `old`, which was `given` in favour of the call `new`. It voids the
    /// votes so far, and so also an earlier edit, unless that was to the same payload.
    ///
    /// # Errors
    /// The status of what the edit came too late for.
    pub fn edit(
        &mut self,
        (old, of): (Fingerprint, u64),
        new: Fingerprint,
        mark: Fingerprint,
        given: Timestamp,
    ) -> Result<(), RequestStatus> {
        let earlier = self.edits(old).iter().rfind(|edit| edit.of == of).copied();
        let (call, id) = earlier.map_or((old, of), |edit| (edit.call, edit.id));
        let is_overtaken = call != new && earlier.is_some_and(|edit| given < edit.given);
        let request = match (self.status(call, id), self.get(call, id)) {
            (RequestStatus::Unspent, Some(request)) if !is_overtaken && self.edits(old).len() < MAX_EDITS => {
                request
            }
            (RequestStatus::Unspent, _) => return Err(RequestStatus::Void),
            (status, _) => return Err(status),
        };
        let id = if call == new {
            id
        } else {
            let expires = given.saturating_add(request.expires.saturating_duration_since(request.created));
            let request = Request::new(request.shown.clone(), request.manifest, given, expires);
            let terms = self.calls.get(&call).and_then(|history| history.terms.clone());
            self.void(call);
            self.push(new, Request { is_unjudged_edit: true, ..request }, terms).id
        };
        if let Some(history) = self.calls.get_mut(&old) {
            history.edits.push(Edit { mark, given, of, call: new, id });
        }
        Ok(())
    }

    /// Voids the unspent edits of `call` that were made since its request `id`, and the edits of those in turn.
    /// Says whether there were any.
    pub fn void_edits(&mut self, call: Fingerprint, id: u64) -> bool {
        let (mut edited, mut seen, mut has_voided) = (vec![(call, id)], BTreeSet::new(), false);
        while let Some((call, id)) = edited.pop() {
            for edit in self.edits(call).to_vec().iter().filter(|edit| edit.id > id && seen.insert(edit.id)) {
                if self.status(edit.call, edit.id) == RequestStatus::Unspent {
                    self.void(edit.call);
                    has_voided = true;
                }
                edited.push((edit.call, edit.id));
            }
        }
        has_voided
    }

    /// Voids the requests and remembered approvals whose terms are not those of `root`, the run's new manifest.
    pub fn move_to(&mut self, root: &Policy) {
        let is_outdated = |history: &History| {
            history.latest.id > history.spent_through.max(history.void_through)
                && !history.terms.as_ref().is_some_and(|terms| terms.stand_under(root))
        };
        for call in self.calls_where(is_outdated) {
            self.void(call);
        }
        self.remembered.move_to(root);
    }

    pub(super) fn contain_secret(&self, secrets: &Secrets) -> bool {
        self.calls
            .values()
            .filter_map(|history| history.kept.as_ref())
            .any(|kept| kept.contains_secret(secrets))
            || self.remembered.contain_secret(secrets)
    }

    /// A request that shows a secret is no longer listed. Asking again gives a copy without it, or a denial.
    pub(super) fn redact(&mut self, secrets: &Secrets) {
        let shows_secret =
            |history: &History| history.kept.as_ref().is_some_and(|kept| kept.contains_secret(secrets));
        for call in self.calls_where(shows_secret) {
            self.drop_copy(call);
        }
        self.remembered.redact(secrets);
    }

    /// Whether the rejection is new.
    pub fn reject(&mut self, tool: &ToolName, tool_and_payload: Fingerprint) -> bool {
        self.note_tool(tool);
        self.rejected.insert(tool_and_payload, ()).is_none()
    }

    pub fn is_rejected(&self, tool_and_payload: Fingerprint) -> bool {
        self.rejected.contains_key(&tool_and_payload)
    }
}

#[cfg(test)]
mod tests {
    use super::super::remembered::Withdrawal;
    use super::*;

    impl Requests {
        /// Leaves the requests as release 0.1 stored them.
        pub fn forget_causes(&mut self) {
            for call in self.calls_where(|_| true) {
                self.calls.get_mut(&call).unwrap().latest.shown = None;
            }
        }
    }

    fn call(number: usize) -> Fingerprint {
        Fingerprint((number as u128).to_le_bytes())
    }

    fn at(millis: u64) -> Timestamp {
        Timestamp::from_unix_millis(millis)
    }

    fn with_requests(count: usize) -> Requests {
        let mut requests = Requests::default();
        (0..count).for_each(|_| _ = requests.push(call(0), Request::new(None, None, at(0), at(9)), None));
        requests
    }

    #[test]
    fn a_request_is_pending_until_the_instant_of_its_expiry() {
        assert_eq!([8, 9].map(|now| with_requests(1).pending(call(0), at(now)).is_some()), [true, false]);
    }

    #[test]
    fn the_last_16_replaced_requests_are_kept_unless_they_were_spent() {
        let mut requests = with_requests(18);
        assert_eq!([1, 2].map(|id| requests.get(call(0), id).is_some()), [false, true]);
        requests.spend(call(0));
        requests.push(call(0), Request::new(None, None, at(0), at(9)), None);
        assert!(requests.get(call(0), 18).is_none());
    }

    #[test]
    fn there_is_room_for_a_copy_until_the_copies_reach_their_bound() {
        let has_room = |kept_bytes| Requests { kept_bytes, ..Requests::default() }.make_room(at(0));
        assert_eq!([MAX_KEPT_BYTES - 1, MAX_KEPT_BYTES].map(has_room), [true, false]);
    }

    #[test]
    fn an_edit_yields_to_a_later_one_for_another_payload_and_a_call_takes_256() {
        let mut requests = with_requests(1);
        let mut edit = |new, given| requests.edit((call(0), 1), call(new), call(new), at(given));
        assert_eq!([edit(1, 5), edit(2, 4), edit(1, 4)], [Ok(()), Err(RequestStatus::Void), Ok(())]);
        assert_eq!((2..300).filter(|new| edit(*new, 5).is_ok()).count(), MAX_EDITS - 2);
    }

    #[test]
    fn an_edit_that_changes_nothing_opens_no_request_to_void() {
        let mut requests = with_requests(1);
        requests.edit((call(0), 1), call(0), call(0), at(0)).unwrap();
        assert!(!requests.void_edits(call(0), 1));
    }

    #[test]
    fn a_move_leaves_a_spent_request_spent() {
        let mut requests = with_requests(1);
        requests.spend(call(0));
        requests.move_to(crate::Manifest::from_yaml("profile: p").unwrap().policy());
        assert_eq!(requests.status(call(0), 1), RequestStatus::Spent);
    }

    #[test]
    fn a_withdrawal_outweighs_only_a_vote_that_came_before_it_on_an_earlier_request() {
        let mut remembered = RememberedApprovals::default();
        remembered.withdraw(call(0), Withdrawal { time: at(5), last_request: 1 });
        let votes = [(1, 5), (2, 5), (1, 6)];
        assert_eq!(
            votes.map(|(id, given)| remembered.was_withdrawn_since(call(0), id, at(given))),
            [true, false, false]
        );
    }
}
