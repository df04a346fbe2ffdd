//! What holds of every state that a run can reach, checked again when one is restored.
//!
//! A MAC shows who wrote a record, not that they wrote it well. The engine counts on all of this, and would
//! otherwise allow what it should not.

use super::{State, Sums};
use crate::json::Decimal;

/// Counters saturate, and one that has stopped would give two things one number. No run gets halfway there.
pub(crate) fn can_count_on(counter: u64) -> bool {
    counter <= u64::MAX / 2
}

/// A negative amount would make room in a quota.
pub(super) fn are_sound(sums: &Sums) -> bool {
    !sums.values().any(|amount| amount.is_negative())
}

/// `total` less a call's part of it. A restored call could claim more than its run has spent.
pub(super) fn refunded(total: &Decimal, part: &Decimal) -> Decimal {
    total.minus(part).max(Decimal::ZERO)
}

impl State {
    /// The first thing about it that cannot be, if any.
    pub fn flaw(&self) -> Option<&'static str> {
        // A child with no way up to the root would be free of the root's manifest.
        let is_tree = self.members.iter().enumerate().all(|(index, member)| match member.parent {
            Some(parent) => parent < index,
            None => index == 0,
        });
        let calls_are_sound = self.unsettled.iter().all(|(id, call)| {
            u64::from(*id) <= self.last_call
                && call.member < self.members.len()
                && are_sound(call.sums())
                && !call.charges.iter().flat_map(|charges| &charges.costs).any(|(_, cost)| cost.is_negative())
        });
        if !is_tree {
            Some("its runs do not form a tree")
        } else if !can_count_on(self.last_call) || !can_count_on(self.turn) {
            Some("a counter is out of range")
        } else if !self.members.iter().all(|member| member.is_sound()) {
            Some("a run has spent less than nothing")
        } else if !calls_are_sound {
            Some("an unsettled call was never made")
        } else if !self.requests.are_sound() {
            Some("a request was never made")
        } else {
            None
        }
    }
}
