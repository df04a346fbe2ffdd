//! One line of the log, read back.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;
use crate::json::{Json, JsonValue};
use crate::rule::Rule;
use crate::timestamp::Timestamp;

/// An event, parsed from a line of the log.
///
/// Parsing proves nothing about the line. [`LogVerifier`](crate::LogVerifier) does.
#[derive(Clone, PartialEq, Eq)]
pub struct Event {
    json: Json,
    seq: u64,
    time: Timestamp,
}

impl FromStr for Event {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self, Error> {
        let json = Json::parse_enclosing(line.trim_start_matches('\u{feff}'))
            .map_err(|cause| Error::input(format!("the line is not JSON: {cause}")))?;
        let missing =
            |name: &str| Error::input(format!("the line is not an event: it has no valid `{name}`"));
        let text = |name: &str| json.get(name).and_then(|value| value.as_str()).ok_or_else(|| missing(name));
        let name = text("event")?;
        let time = text("time")?.parse().map_err(|_| missing("time"))?;
        // An executor has no chain, and learns no run id from a credential that is forged.
        if name == "credential_verified" && json.get("seq").is_none() {
            return Ok(Self { json, seq: 0, time });
        }
        text("run_id")?;
        let seq = json.get("seq").and_then(|seq| seq.as_number()?.to_u64()).ok_or_else(|| missing("seq"))?;
        Ok(Self { json, seq, time })
    }
}

impl Event {
    /// The run that it belongs to. It is empty in an executor's event about a forged credential.
    pub fn run_id(&self) -> &str {
        self.text("run_id").unwrap_or_default()
    }

    /// Tells apart runs that share an id.
    pub fn chain(&self) -> &str {
        self.text("chain").unwrap_or_default()
    }

    /// Its place in its run's chain, from 1. It is 0 for an executor's `credential_verified`, which is in none.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// When it happened, by the host's clock.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// The `event` member, such as `policy_decision`. Later releases may add names.
    pub fn name(&self) -> &str {
        self.text("event").unwrap_or_default()
    }

    /// The rule that denied or held the request, if one did and this release knows it.
    pub fn rule(&self) -> Option<Rule> {
        self.text("rule")?.parse().ok()
    }

    /// Whether its run was in observe mode, and so did not enforce all of its manifest.
    pub fn is_observed(&self) -> bool {
        self.text("mode") == Some("observe")
    }

    /// Any member.
    pub fn get(&self, member: &str) -> Option<JsonValue<'_>> {
        self.json.get(member)
    }

    /// A member that is a string.
    pub fn text(&self, member: &str) -> Option<&str> {
        self.get(member)?.as_str()
    }

    /// A member that is a whole number.
    pub fn number(&self, member: &str) -> Option<u64> {
        self.get(member)?.as_number()?.to_u64()
    }

    /// The whole event.
    pub fn as_json(&self) -> &Json {
        &self.json
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("run_id", &self.run_id())
            .field("seq", &self.seq)
            .field("event", &self.name())
            .finish_non_exhaustive()
    }
}
