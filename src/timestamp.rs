//! Instants, which always come from the host.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use arrayvec::ArrayString;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::error::Error;

/// The last millisecond of the year 9999, past which RFC 3339 cannot write a time.
const LAST: u64 = 253_402_300_799_999;

/// The most that two correct clocks may differ, and the longest that a revocation may take to reach a
/// process.
pub(crate) const CLOCK_SKEW: Duration = Duration::from_secs(300);

/// An instant with millisecond precision, from 1970 to 9999. Times outside that range are clamped to it.
///
/// Every function that needs the time takes `impl Into<Timestamp>`, so a host can pass `SystemTime::now()`.
/// It is displayed and parsed as RFC 3339, and serialized as Unix milliseconds.
///
/// ```
/// # use runfence::*;
/// let time: Timestamp = "1970-01-01T01:00:01+01:00".parse()?;
/// assert_eq!(time.unix_millis(), 1000);
/// assert_eq!(time.to_string(), "1970-01-01T00:00:01.000Z");
/// # Ok::<(), runfence::Error>(())
/// ```
///
/// # Wrong clocks
///
/// A run's time never goes back, so a reading far ahead stays with that run. What runs share does not rest on any one
/// reading. "Far" is over five minutes.
///
/// | Shared | With one wrong reading |
/// |---|---|
/// | A ledger | The run's calls count toward the others' quotas for one window, and the others' calls keep their dates. A call is shed, and an idle ledger in memory freed, only once two different readings are past its window. |
/// | A list's date | One far ahead is passed over for the date before it, and confirms no list that merges it. |
/// | A revocation with an end | A run whose start is far ahead of a later reading is judged as if it had started at that reading. |
/// | `prune` | It follows a long step in time only at the next call, if that agrees. |
/// | A credential, or a binder's approval | One dated far ahead is refused as expired. |
/// | Spent approvals | An entry is forgotten only when another redemption agrees that it has expired. |
///
/// A ledger cannot tell a reading far ahead from a long silence. That run finds the window empty until two other
/// readings have contradicted it, and then shares the quota again. A run far behind is dated by the ledger's newest
/// call, if there is one. The time given to `revoke` is always believed: its target stays killed until then. A
/// binder's approval that is both granted and redeemed far ahead leaves its own context and payload spent until then.
/// A binder cannot tell that from a clock that was set back, under which a spent approval would pay again: use a new
/// context.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Millis")]
pub struct Timestamp(u64);

#[derive(Deserialize)]
struct Millis(u64);

impl From<Millis> for Timestamp {
    fn from(millis: Millis) -> Self {
        Self::from_unix_millis(millis.0)
    }
}

impl Timestamp {
    pub(crate) const MAX: Self = Self(LAST);

    /// The instant this many milliseconds after 1970-01-01T00:00:00Z.
    pub fn from_unix_millis(millis: u64) -> Self {
        Self(millis.min(LAST))
    }

    /// Milliseconds since 1970-01-01T00:00:00Z.
    pub fn unix_millis(self) -> u64 {
        self.0
    }

    /// The instant `duration` later, clamped to the end of the year 9999.
    #[must_use]
    pub fn saturating_add(self, duration: Duration) -> Self {
        Self::from_unix_millis(self.0.saturating_add(millis(duration)))
    }

    /// The time from `earlier` to this instant, or zero if `earlier` is later.
    pub fn saturating_duration_since(self, earlier: impl Into<Self>) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.into().0))
    }

    pub(crate) fn saturating_sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }

    /// Whether it is so much later than `now` that one of the two readings must be wrong.
    pub(crate) fn is_far_ahead_of(self, now: Self) -> bool {
        self > now.saturating_add(CLOCK_SKEW)
    }

    /// Each line of the log has one, so the digits are set by hand.
    pub(crate) fn rfc3339(self) -> ArrayString<24> {
        let time = OffsetDateTime::from_unix_timestamp((self.0 / 1000).cast_signed());
        let time = time.unwrap_or(OffsetDateTime::UNIX_EPOCH);
        let ((year, month, day), (hour, minute, second)) = (time.to_calendar_date(), time.to_hms());
        let mut text = *b"0000-00-00T00:00:00.000Z";
        let mut set = |place: Range<usize>, mut number: u32| {
            for digit in text.get_mut(place).unwrap_or_default().iter_mut().rev() {
                *digit |= (number % 10) as u8;
                number /= 10;
            }
        };
        set(0..4, year.unsigned_abs());
        set(5..7, u8::from(month).into());
        set(8..10, day.into());
        set(11..13, hour.into());
        set(14..16, minute.into());
        set(17..19, second.into());
        set(20..23, (self.0 % 1000) as u32);
        ArrayString::from_byte_string(&text).unwrap_or_default()
    }
}

/// The last two distinct clock readings. State that runs share expires entries only by a time that both have
/// reached, so that one wrong reading cannot expire them early.
///
/// A repeated reading counts once: a run's time never goes back, so a run repeats a reading that was far
/// ahead.
#[derive(Debug, Default)]
pub(crate) struct Witnesses {
    last: Option<Timestamp>,
    before: Option<Timestamp>,
}

impl Witnesses {
    /// Records `now`, and returns the earlier of it and the previous distinct reading, if there was one.
    pub fn agree_on(&mut self, now: Timestamp) -> Option<Timestamp> {
        if self.last != Some(now) {
            self.before = self.last.replace(now);
        }
        Some(self.before?.min(now))
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(0).saturating_add(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        // Where the platform cannot hold the time, the earliest makes a deadline or an expiry err toward refusing.
        UNIX_EPOCH.checked_add(Duration::from_millis(time.0)).unwrap_or(UNIX_EPOCH)
    }
}

impl From<OffsetDateTime> for Timestamp {
    fn from(time: OffsetDateTime) -> Self {
        let millis = time.unix_timestamp().saturating_mul(1000).saturating_add(time.millisecond().into());
        Self::from_unix_millis(millis.try_into().unwrap_or(0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.rfc3339())
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        OffsetDateTime::parse(text, &Rfc3339).map(Self::from).map_err(|cause| {
            Error::input(format!("not an RFC 3339 time such as 2030-01-31T09:00:00Z: {cause}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_written_in_utc_and_clamped_to_what_can_be_written() {
        let time: Timestamp = "2024-02-29T13:04:05.678+01:00".parse().unwrap();
        assert_eq!(time.to_string(), "2024-02-29T12:04:05.678Z");
        assert_eq!(time.saturating_add(Duration::MAX).to_string(), "9999-12-31T23:59:59.999Z");
        assert_eq!(Timestamp::from(UNIX_EPOCH - Duration::from_secs(1)).unix_millis(), 0);
        assert_eq!(SystemTime::from(time), UNIX_EPOCH + Duration::from_millis(1_709_208_245_678));
    }
}
