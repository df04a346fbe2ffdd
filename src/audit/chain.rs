//! One run's chain of lines. Each line's MAC covers the line and the MAC before it.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::member;
use crate::digest::{Digest, Fingerprint, push_hex};
use crate::ids::RunId;
use crate::keys::{Key, derive};
use crate::text::push_json_string;

/// What ends the signed part of a line.
pub(super) const MAC_MEMBER: &str = r#","mac":""#;

pub(crate) struct LogKey {
    chain: Key,
    digests: Zeroizing<[u8; blake3::KEY_LEN]>,
}

impl fmt::Debug for LogKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.chain.fmt(f)
    }
}

impl LogKey {
    pub fn new(key: &Key) -> Self {
        let digests = derive(&key.hmac, "log", "digest").first_chunk().copied().unwrap_or_default();
        Self { chain: key.child("log", "chain"), digests: Zeroizing::new(digests) }
    }

    /// A keyed digest, so that a reader of the log cannot test guesses at a payload.
    ///
    /// It is BLAKE3 because every byte of every result passes through it: HMAC-SHA256 of a large result
    /// would take longer than all of the checks on it together.
    pub(super) fn digest(&self, text: &str) -> Fingerprint {
        let hash = blake3::keyed_hash(&self.digests, text.as_bytes());
        Fingerprint(hash.as_bytes().first_chunk().copied().unwrap_or_default())
    }

    fn mac(&self, previous: &[u8; 32], line: &[u8]) -> [u8; 32] {
        let mut context = hmac::Context::with_key(&self.chain.hmac);
        context.update(previous);
        context.update(line);
        context.sign().as_ref().first_chunk().copied().unwrap_or_default()
    }

    /// Whether `mac` belongs to `line` after `previous`. Takes constant time.
    pub(super) fn verify(&self, previous: &[u8; 32], line: &str, mac: &[u8; 32]) -> bool {
        hmac::verify(&self.chain.hmac, &[previous, line.as_bytes()].concat(), mac).is_ok()
    }
}

/// Where a run's chain has got to. It is part of a snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Chain {
    run: RunId,
    /// Tells apart runs that share an id.
    pub id: String,
    seq: u64,
    mac: Digest,
    key_id: Option<Arc<str>>,
    /// Whether every line is marked as made in observe mode.
    pub observing: bool,
    pub(super) end: End,
    /// Denials that found the buffer full, and are still to be logged as a count.
    #[serde(skip)]
    pub(super) unlogged: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum End {
    Open,
    Finished,
    /// An event has followed `run_finished`, so the chain needs its end again.
    Reopened,
}

impl Chain {
    pub fn new(run: RunId, instance: Fingerprint, observing: bool) -> Self {
        let id = Self::id_for(instance);
        Self { run, id, seq: 0, mac: Digest([0; 32]), key_id: None, observing, end: End::Open, unlogged: 0 }
    }

    /// Its last `seq`, if it is that run's chain.
    pub fn seq_for(&self, run: &RunId, instance: Fingerprint) -> Option<u64> {
        (self.run == *run && self.id == Self::id_for(instance)).then_some(self.seq)
    }

    pub fn id_for(instance: Fingerprint) -> String {
        let mut id = String::new();
        push_hex(&mut id, instance.0.get(..8).unwrap_or_default());
        id
    }

    /// Writes the members that every line starts with.
    pub(super) fn begin(&mut self, out: &mut String, time: &str, event: &str, key: &LogKey) {
        self.seq = self.seq.saturating_add(1);
        out.push_str("{\"");
        out.push_str(member::RUN_ID.as_str());
        out.push_str("\":");
        push_json_string(out, self.run.as_str());
        member::SEQ.push_to(out);
        out.push_str(itoa::Buffer::new().format(self.seq));
        push_word(out, member::TIME, time);
        push_word(out, member::EVENT, event);
        if self.observing {
            push_word(out, member::MODE, member::OBSERVE_MODE);
        }
        if self.key_id.as_ref() != Some(&key.chain.id) {
            push_word(out, member::KEY_ID, &key.chain.id);
            self.key_id = Some(key.chain.id.clone());
        }
    }

    /// Signs and ends the line that starts at `start`.
    pub(super) fn seal(&mut self, out: &mut String, start: usize, key: &LogKey) {
        push_word(out, member::CHAIN, &self.id);
        self.mac = Digest(key.mac(&self.mac.0, out.as_bytes().get(start..).unwrap_or_default()));
        out.push_str(MAC_MEMBER);
        // The room is exact, and base64 is ASCII. `encode_string` would clear a far larger buffer first.
        let mut encoded = [0; 43];
        let _ = URL_SAFE_NO_PAD.encode_slice(self.mac.0, &mut encoded);
        out.push_str(str::from_utf8(&encoded).unwrap_or_default());
        out.push_str("\"}\n");
    }
}

/// Adds a member whose text needs no escaping.
#[inline]
fn push_word(out: &mut String, name: member::Name<member::form::Text>, word: &str) {
    name.push_to(out);
    out.push('"');
    out.push_str(word);
    out.push('"');
}

/// The log's format version, which `run_started` and `run_restored` state.
pub(crate) const VERSION: u64 = 1;
