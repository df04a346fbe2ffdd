//! Checking a log's chains, one line at a time.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use foldhash::HashMap;

use super::VERSION;
use super::chain::{LogKey, MAC_MEMBER};
use super::event::Event;
use crate::error::Error;
use crate::keys::{Keys, Purpose};
use crate::text::excerpt;

/// Verifies a log in which any number of runs are interleaved. Its memory grows with the number of runs,
/// not of lines.
///
/// It finds any edit, removal, reordering or splice within a run. A run whose last lines were cut off is
/// reported as unfinished. The loss of a whole run takes an outside index to find.
///
/// ```
/// # use runfence::{Enforcer, Keys, LogVerifier, Manifest, NewRun, Subject};
/// # let (keys, now) = (Keys::new("k1", &[7; 32])?, std::time::SystemTime::now());
/// # let new = NewRun::new("run_1".parse()?, Subject::new("acme".parse()?, "u1".parse()?), [1; 16]);
/// # let run = Enforcer::new(Manifest::from_yaml("profile: p")?, &keys)?.start(new, now)?;
/// # run.finish(now);
/// # let log = run.events().as_jsonl().to_owned();
/// let mut verifier = LogVerifier::new(&keys)?;
/// for line in log.lines() {
///     verifier.check_line(line)?;
/// }
/// assert!(verifier.finish()?.unfinished.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct LogVerifier {
    keys: HashMap<Arc<str>, Arc<LogKey>>,
    chains: HashMap<String, Head>,
    lines: u64,
    events: u64,
    failure: Option<LogError>,
}

#[derive(Debug)]
struct Head {
    run_id: String,
    first_line: u64,
    seq: u64,
    mac: [u8; 32],
    /// `None` for a child that its parent's log names and whose own has not begun.
    key: Option<Arc<LogKey>>,
    finished: bool,
    observed: bool,
}

/// The first line of a log that does not verify.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct LogError {
    line: u64,
    message: String,
}

impl LogError {
    /// The line's number, from 1.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// What is wrong with it.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// What a log with no bad line holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogReport {
    /// The number of events.
    pub events: u64,
    /// The number of runs.
    pub runs: u64,
    /// How many of them ran in observe mode, and so did not enforce all of their manifest.
    pub observed_runs: u64,
    /// The ids of the runs with no end: live, suspended, crashed or cut short.
    pub unfinished: Vec<String>,
}

impl LogVerifier {
    /// A verifier for logs signed with any of `keys`.
    ///
    /// # Errors
    /// If `keys` do not cover [`Purpose::Log`].
    pub fn new(keys: &Keys) -> Result<Self, Error> {
        let keys = keys.ring(&Purpose::Log)?.into_keys();
        let keys = keys.iter().map(|key| (key.id.clone(), Arc::new(LogKey::new(key)))).collect();
        Ok(Self { keys, chains: HashMap::default(), lines: 0, events: 0, failure: None })
    }

    /// Checks the next line, and gives its event. A blank line gives none. Line ends and a BOM are ignored.
    ///
    /// # Errors
    /// At the first bad line, and with that same error ever after.
    pub fn check_line(&mut self, line: &str) -> Result<Option<Event>, LogError> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.lines = self.lines.saturating_add(1);
        let line = line.trim_start_matches('\u{feff}').trim_ascii();
        if line.is_empty() {
            return Ok(None);
        }
        let checked = self.check_event(line).map_err(|message| LogError { line: self.lines, message });
        self.failure = checked.as_ref().err().cloned();
        checked.map(Some)
    }

    fn check_event(&mut self, line: &str) -> Result<Event, String> {
        let event: Event = line.parse().map_err(|error: Error| error.to_string())?;
        let (signed, mac) = split_mac(line).ok_or("the line does not end in a valid `mac`")?;
        if let Some(version) = event.number("version").filter(|version| *version > VERSION) {
            return Err(format!("the log has format version {version}, and this release reads {VERSION}"));
        }
        let named_key = event.text("key_id").map(|id| {
            let unknown =
                || format!("the line is signed with the key {}, which was not given", excerpt(id, 64));
            self.keys.get(id).cloned().ok_or_else(unknown)
        });
        let head = self.head(event.chain(), event.run_id());
        let run = || excerpt(event.run_id(), 64);
        let expected = head.seq.saturating_add(1);
        if event.seq() != expected {
            let found = event.seq();
            return Err(format!(
                "run {} has event {found} where {expected} belongs: lines were removed, repeated, moved or edited",
                run()
            ));
        }
        let key = named_key.transpose()?.or_else(|| head.key.take());
        if !key.as_ref().is_some_and(|key| key.verify(&head.mac, signed, &mac)) {
            let or_key = if expected == 1 { ", or the key is not the one that signed it" } else { "" };
            return Err(format!(
                "event {expected} of run {} was altered or taken from another log{or_key}",
                run()
            ));
        }
        (head.seq, head.mac, head.key) = (expected, mac, key);
        head.finished = event.name() == "run_finished";
        head.observed |= event.is_observed();
        if let (Some(chain), Some(child)) = (event.text("child_chain"), event.text("child")) {
            self.head(chain, child);
        }
        self.events = self.events.saturating_add(1);
        Ok(event)
    }

    fn head(&mut self, chain: &str, run_id: &str) -> &mut Head {
        self.chains.entry(chain.to_owned()).or_insert_with(|| Head {
            run_id: run_id.to_owned(),
            first_line: self.lines,
            seq: 0,
            mac: [0; 32],
            key: None,
            finished: false,
            observed: false,
        })
    }

    /// Ends the log.
    ///
    /// # Errors
    /// The first bad line, if there was one.
    pub fn finish(self) -> Result<LogReport, LogError> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let mut heads: Vec<_> = self.chains.into_values().collect();
        heads.sort_by_key(|head| head.first_line);
        Ok(LogReport {
            events: self.events,
            runs: heads.len() as u64,
            observed_runs: heads.iter().filter(|head| head.observed).count() as u64,
            unfinished: heads.into_iter().filter(|head| !head.finished).map(|head| head.run_id).collect(),
        })
    }
}

fn split_mac(line: &str) -> Option<(&str, [u8; 32])> {
    let (signed, mac) = line.strip_suffix("\"}")?.rsplit_once(MAC_MEMBER)?;
    Some((signed, URL_SAFE_NO_PAD.decode(mac).ok()?.try_into().ok()?))
}
