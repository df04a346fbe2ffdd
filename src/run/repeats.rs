//! The Repeats stage: a declared write runs once.

use super::decide::{Decision, Ruling};
use super::tree::Live;
use crate::digest::{Digest, Fingerprint};
use crate::ids::ToolName;
use crate::names::lower;
use crate::rule::Rule;
use crate::rules::finding::Finding;
use crate::state::{Repeat, State};

const MAX_KEY_BYTES: usize = 256;

/// The idempotency key that a call will carry if it is allowed.
pub(super) struct Claim {
    key: String,
    /// The tool and payload to remember under the key. `None` if the key can never come again.
    call: Option<Fingerprint>,
}

impl Claim {
    pub fn record(self, state: &mut State) -> String {
        if let Some(call) = self.call {
            state.repeats.insert(Repeat::key(&self.key), Repeat { call, failed: false });
        }
        self.key
    }
}

/// Names a tool and payload within a tree. It depends on no key, so rotation changes nothing.
pub(super) fn call_fingerprint(tool: &ToolName, payload: Digest) -> Fingerprint {
    Digest::of_fields("call", &[lower(tool.as_str()).as_bytes(), &payload.0]).short()
}

impl Decision<'_, '_> {
    /// `None` for a tool that is not a declared write.
    #[inline]
    pub fn check_repeats(&self, live: &Live) -> Result<Option<Claim>, Box<Finding>> {
        if self.rulings.iter().any(Ruling::is_write) { self.claim_key(live) } else { Ok(None) }
    }

    fn claim_key(&self, live: &Live) -> Result<Option<Claim>, Box<Finding>> {
        let mut writes =
            self.rulings.iter().filter(|ruling| ruling.is_write()).filter_map(Ruling::rule).peekable();
        let Some(rule) = writes.peek().copied() else { return Ok(None) };
        let refuse =
            |broken, detail: &str| Box::new(Finding::new(broken, format!("{}.access", rule.key), detail));
        let call = call_fingerprint(self.tool, self.payload());
        let root = live.state.members.first().map_or(self.handle.instance, |root| root.instance);
        let derive =
            |nth: u64| Digest::of_fields("idempotency", &[&root.0, &call.0, &nth.to_be_bytes()]).short();

        let key = match self.call.idempotency_key {
            Some(key) if (1..=MAX_KEY_BYTES).contains(&key.len()) => key.to_owned(),
            Some(_) => {
                return Err(refuse(
                    Rule::IdempotencyConflict,
                    "an idempotency key must be 1 to 256 bytes long",
                ));
            }
            None if writes.all(|rule| rule.repeatable) => {
                return Ok(Some(Claim { key: derive(self.id.0).to_string(), call: None }));
            }
            None => derive(0).to_string(),
        };
        match live.state.repeats.get(&Repeat::key(&key)) {
            Some(earlier) if earlier.call != call => {
                Err(refuse(Rule::IdempotencyConflict, "the idempotency key was used for another call"))
            }
            Some(earlier) if !earlier.failed => Err(refuse(
                Rule::DuplicateRequest,
                "the same write was allowed before, and is not known to have failed",
            )),
            _ => Ok(Some(Claim { key, call: Some(call) })),
        }
    }
}
