//! Turning a log's lines into events, and keeping track of how far they can be trusted.

use serde::de::IgnoredAny;

use super::report::Trust;
use crate::audit::{Event, LogReport, LogVerifier};
use crate::error::Error;
use crate::keys::Keys;

/// Reads lines, and verifies them if it has keys.
#[derive(Debug)]
pub struct LogReader {
    verifier: Option<LogVerifier>,
    takes_unsigned: bool,
    summary: LogSummary,
}

/// Why a line gives no event.
#[derive(Debug)]
pub enum BadLine {
    /// It has no line end, and stops in the middle of its JSON.
    CutOff,
    /// It is no event, or does not verify.
    Altered(String),
}

/// What every report must say of the log behind it.
#[derive(Clone, Debug, Default)]
pub struct LogSummary {
    /// The number of events.
    pub events: u64,
    /// How many of them are executors' events, which no chain covers.
    pub unsigned: u64,
    /// Whether any was made in observe mode.
    pub observed: bool,
    /// What verifying found. `None` if the log was read without keys.
    pub report: Option<LogReport>,
}

impl LogReader {
    /// A reader that verifies with `keys`, if there are any. With `takes_unsigned`, executors' events may
    /// stand among the lines.
    ///
    /// # Errors
    /// If `keys` do not cover the log.
    pub fn new(keys: Option<&Keys>, takes_unsigned: bool) -> Result<Self, Error> {
        let verifier = keys.map(LogVerifier::new).transpose()?;
        Ok(Self { verifier, takes_unsigned, summary: LogSummary::default() })
    }

    /// Takes the next line, with its line end if it has one. A blank line gives no event.
    ///
    /// # Errors
    /// Reading may go on after [`BadLine::CutOff`].
    pub fn read(&mut self, line: &[u8]) -> Result<Option<Event>, BadLine> {
        let bare = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        if bare.is_empty() {
            return Ok(None);
        }
        let ends_early = || serde_json::from_slice::<IgnoredAny>(bare).is_err_and(|error| error.is_eof());
        if !line.ends_with(b"\n") && bare.starts_with(b"{") && ends_early() {
            return Err(BadLine::CutOff);
        }
        let text = std::str::from_utf8(bare).map_err(|_| "the line is not UTF-8".to_owned());
        let event = text.and_then(|text| self.parse(text)).map_err(BadLine::Altered)?;
        if let Some(event) = &event {
            self.summary.events = self.summary.events.saturating_add(1);
            self.summary.observed |= event.is_observed();
        }
        Ok(event)
    }

    fn parse(&mut self, line: &str) -> Result<Option<Event>, String> {
        let verifier = self.verifier.as_mut();
        let is_signed = || memchr::memmem::rfind(line.as_bytes(), br#","mac":""#).is_some();
        if verifier.is_none() || !is_signed() {
            let event: Event = line.parse().map_err(|error: Error| error.to_string())?;
            let by_executor = event.seq() == 0 && event.name() == "credential_verified";
            if by_executor && !self.takes_unsigned {
                return Err("the line is an executor's event, which is not signed: keep those in a file of \
                            their own"
                    .to_owned());
            }
            if by_executor || verifier.is_none() {
                self.summary.unsigned = self.summary.unsigned.saturating_add(by_executor.into());
                return Ok(Some(event));
            }
        }
        verifier.map_or(Ok(None), |verifier| {
            verifier.check_line(line).map_err(|error| error.message().to_owned())
        })
    }

    /// Ends the log.
    pub fn finish(self) -> LogSummary {
        LogSummary { report: self.verifier.and_then(|verifier| verifier.finish().ok()), ..self.summary }
    }
}

impl LogSummary {
    /// What a report of this log opens with.
    pub fn trust(&self) -> Trust {
        Trust::new(self.report.is_some(), self.observed)
    }
}
