//! Approvals without a manifest or a run.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::tokens::{Approval, distinct_people, invalid, open_each};
use crate::denial::Denial;
use crate::digest::Digest;
use crate::error::Error;
use crate::ids::UserId;
use crate::json::Json;
use crate::keys::envelope::Format;
use crate::keys::{Key, Keys, Purpose, VerifyingKeys};
use crate::rule::Rule;
use crate::timestamp::Timestamp;

const BOUND: Format = Format { label: "rfbind.", noun: "approval", version: 1, max_bytes: 1024 };

/// Single-use approvals for any serializable payload, without a manifest or a run.
///
/// Each approval is bound to a payload and to a context string, which says what the payload is for. Put in
/// the context everything that the approval must not be reused across, such as the tenant and the action.
///
/// ```
/// # use runfence::{Binder, Keys, Rule, SpentApprovals};
/// # let (secret, now) = ([7; 32], std::time::SystemTime::now());
/// # let refund = serde_json::json!({"order": "A1", "amount": 50});
/// let binder = Binder::new(&Keys::new("k1", &secret)?)?;
/// let mut spent = SpentApprovals::new();
/// let approvals = [binder.grant("acme/refund", &refund, &"lead".parse()?, now)?];
/// binder.redeem("acme/refund", &refund, &approvals, &mut spent, now)?;
/// assert!(binder.redeem("acme/refund", &refund, &approvals, &mut spent, now).is_err());
/// # Ok::<(), runfence::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Binder {
    /// `None` with public keys.
    signing: Option<Key>,
    verifying: VerifyingKeys,
    ttl: Duration,
    quorum: NonZeroU32,
}

struct Grant {
    bound_to: Digest,
    approver: UserId,
    given: Timestamp,
    expires: Timestamp,
}

impl Binder {
    /// Creates a binder whose approvals last 15 minutes and need one approver. With [`Keys::public`] it can
    /// redeem them, and cannot grant them.
    ///
    /// # Errors
    /// If `keys` has no key for [`Purpose::Approval`].
    pub fn new(keys: &Keys) -> Result<Self, Error> {
        Ok(Self {
            verifying: keys.verifying(&Purpose::Approval)?,
            signing: keys.ring(&Purpose::Approval).ok().map(|ring| ring.signing),
            ttl: Duration::from_secs(900),
            quorum: NonZeroU32::MIN,
        })
    }

    /// Sets how long an approval lasts. If the binder that grants and the one that redeems differ, the
    /// shorter time applies.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let binder = Binder::new(&keys)?.ttl(Duration::from_secs(60));
    /// let approvals = [binder.grant("acme/refund", &50, &"lead".parse()?, now)?];
    ///
    /// let later = now.saturating_add(Duration::from_secs(60));
    /// let denial = binder.redeem("acme/refund", &50, &approvals, &mut SpentApprovals::new(), later).unwrap_err();
    /// assert_eq!(denial.rule(), Rule::ApprovalExpired);
    /// # Ok::<(), runfence::Error>(())
    /// ```
    #[must_use]
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.ttl = ttl;
        self
    }

    /// Sets how many different people must approve. At most 64 approvals can be redeemed together.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// # let mut spent = SpentApprovals::new();
    /// let binder = Binder::new(&keys)?.quorum(std::num::NonZeroU32::new(2).unwrap());
    /// let mut approvals = vec![binder.grant("acme/refund", &50, &"ann".parse()?, now)?];
    /// assert!(binder.redeem("acme/refund", &50, &approvals, &mut spent, now).is_err());
    ///
    /// approvals.push(binder.grant("acme/refund", &50, &"bob".parse()?, now)?);
    /// assert_eq!(binder.redeem("acme/refund", &50, &approvals, &mut spent, now)?.len(), 2);
    /// # Ok::<(), runfence::Error>(())
    /// ```
    #[must_use]
    pub fn quorum(mut self, people: NonZeroU32) -> Self {
        self.quorum = people;
        self
    }

    /// Signs `approver`'s approval of `payload`. Show the approver this exact payload first.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// # let (binder, mut spent) = (Binder::new(&keys)?, SpentApprovals::new());
    /// let approval = binder.grant("acme/refund", &50, &"lead".parse()?, now)?;
    /// let denial = binder.redeem("acme/refund", &5000, &[approval], &mut spent, now).unwrap_err();
    /// assert_eq!(denial.rule(), Rule::ApprovalMismatch);
    /// # Ok::<(), runfence::Error>(())
    /// ```
    ///
    /// # Errors
    /// `arguments_malformed` if the payload has no exact JSON form: NaN, an infinity or colliding keys.
    /// `approval_invalid` if the binder has only public keys.
    pub fn grant<T: Serialize + ?Sized>(
        &self,
        context: &str,
        payload: &T,
        approver: &UserId,
        now: impl Into<Timestamp>,
    ) -> Result<Approval, Denial> {
        let now = now.into();
        let cannot_sign =
            || Denial::new(Rule::ApprovalInvalid, "", "this binder has only public keys, which cannot sign");
        let mut out = BOUND.write(self.signing.as_ref().ok_or_else(cannot_sign)?);
        out.field(&bind(context, payload)?.0).text(approver).time(now).time(now.saturating_add(self.ttl));
        Ok(out.into_token().into())
    }

    /// Verifies `approvals` against the context and payload, marks them as spent, and returns the approvers.
    ///
    /// Every other approval granted so far for this context and payload is spent too, so a double click does
    /// not pay twice. Store `spent` before you act.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// # let (binder, mut spent) = (Binder::new(&keys)?, SpentApprovals::new());
    /// let lead: UserId = "lead".parse()?;
    /// let approvals = [binder.grant("acme/refund", &50, &lead, now)?];
    /// assert_eq!(binder.redeem("acme/refund", &50, &approvals, &mut spent, now)?, [lead]);
    ///
    /// let replay = binder.redeem("acme/refund", &50, &approvals, &mut spent, now).unwrap_err();
    /// assert_eq!(replay.rule(), Rule::ApprovalUsed);
    /// # Ok::<(), runfence::Error>(())
    /// ```
    ///
    /// Which approvals are spent goes by the time of their grant. An approval that is dated over five minutes ahead of
    /// `now` is refused.
    ///
    /// # Errors
    /// `arguments_malformed`, `approval_invalid`, `approval_mismatch`, `approval_expired`, `approval_used`,
    /// or `approval_required` if too few people have approved. Nothing is spent on an error.
    pub fn redeem<T: Serialize + ?Sized>(
        &self,
        context: &str,
        payload: &T,
        approvals: &[Approval],
        spent: &mut SpentApprovals,
        now: impl Into<Timestamp>,
    ) -> Result<Vec<UserId>, Denial> {
        let now = now.into();
        let bound_to = bind(context, payload)?;
        let refuse = |rule, detail: &str| Err(Denial::new(rule, "", detail));
        let grants = open_each(approvals, |approval| self.open(approval)).map_err(invalid)?;
        if grants.iter().any(|grant| grant.bound_to != bound_to) {
            return refuse(Rule::ApprovalMismatch, "the approval is for another context or payload");
        }
        let expired = |grant: &Grant| {
            now >= grant.expires.min(grant.given.saturating_add(self.ttl))
                || Some(grant.given) <= spent.forgotten_through
        };
        if grants.iter().any(expired) {
            return refuse(Rule::ApprovalExpired, "the approval has expired");
        }
        if grants.iter().any(|grant| grant.given.is_far_ahead_of(now)) {
            return refuse(Rule::ApprovalExpired, "the approval is dated in the future: a clock is wrong");
        }
        if grants.iter().any(|grant| Some(&grant.given) <= spent.spent_through.get(&bound_to)) {
            return refuse(Rule::ApprovalUsed, "the approval has already been used");
        }
        let people = distinct_people(grants.iter().map(|grant| &grant.approver));
        if (people.len() as u64) < self.quorum.get().into() {
            return refuse(
                Rule::ApprovalRequired,
                &format!("{} of {} people have approved", people.len(), self.quorum),
            );
        }
        spent.forget_expired(self.ttl, now);
        spent.spent_through.insert(bound_to, grants.iter().map(|grant| grant.given).fold(now, Ord::max));
        Ok(people)
    }

    fn open(&self, approval: &Approval) -> Result<Grant, Error> {
        BOUND.open(&BOUND.decode(approval.as_str())?, &self.verifying, |claims| {
            Some(Grant {
                bound_to: Digest(claims.array()?),
                approver: claims.parsed()?,
                given: claims.time()?,
                expires: claims.time()?,
            })
        })
    }
}

fn bind<T: Serialize + ?Sized>(context: &str, payload: &T) -> Result<Digest, Denial> {
    let json = Json::from_value(payload)
        .map_err(|cause| Denial::new(Rule::ArgumentsMalformed, "", &cause.to_string()))?;
    Ok(Digest::of_fields("binder", &[context.as_bytes(), json.as_canonical().as_bytes()]))
}

/// The approvals that a [`Binder`] has already redeemed, which is what stops a replay. Share one set among
/// everything that redeems the same approvals, and store it with serde.
///
/// It drops expired entries as it grows, and from then on refuses any approval as old as those.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpentApprovals {
    version: Version,
    /// For each context and payload, the instant up to which its approvals are spent.
    spent_through: BTreeMap<Digest, Timestamp>,
    /// The latest instant among the entries that were dropped. Approvals granted up to then are refused.
    forgotten_through: Option<Timestamp>,
    /// The number of entries at which expired ones are next dropped.
    sweep_at: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Version {
    #[default]
    #[serde(rename = "1")]
    One,
}

impl SpentApprovals {
    /// Creates an empty set.
    pub fn new() -> Self {
        Self::default()
    }

    fn forget_expired(&mut self, ttl: Duration, now: Timestamp) {
        if self.spent_through.len() < self.sweep_at {
            return;
        }
        // If `now` is wrongly far ahead, dropping entries by it would void valid approvals. So expiry is
        // judged by the time of the latest earlier redemption.
        let witnessed = self.spent_through.values().copied().filter(|through| *through < now).max();
        self.spent_through.retain(|_, through| {
            let expired = witnessed.unwrap_or_default() >= through.saturating_add(ttl);
            if expired {
                self.forgotten_through = self.forgotten_through.max(Some(*through));
            }
            !expired
        });
        self.sweep_at = self.spent_through.len().saturating_mul(2);
    }
}
