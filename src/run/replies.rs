//! Checking the model's reply, whole or as it arrives.

use std::sync::Arc;
use std::{fmt, mem};

use super::handle::Handle;
use super::tree::Tree;
use crate::audit::{EventName, member};
use crate::checks::finding::{Finding, Findings};
use crate::checks::replies::{check_link, check_links};
use crate::denial::Denial;
use crate::rule::Rule;
use crate::text::{Filter, Forbidden, Link, MAX_HELD, NoCut, rendered_links};
use crate::timestamp::Timestamp;

/// A longer reply is logged in several events, so that it need not be kept whole.
const EVENT_BYTES: usize = 256 << 10;

pub(super) fn check_reply(handle: &Handle, text: &str, now: Timestamp) -> Result<(), Denial> {
    let mut findings = Findings::default();
    let links = rendered_links(text);
    let mut tree = handle.enter(now);
    handle.check_run(&tree, None, &mut findings);
    handle.under_each(&mut findings, |run, findings| {
        if let Err(finding) = check_links(run.policy(), text, &links, &tree.state.user_links) {
            findings.add(finding);
        }
    });
    // A renderer decodes a link, which can reveal a secret that the text disguises.
    if [text]
        .into_iter()
        .chain(links.iter().map(|link| link.url.as_str()))
        .any(|text| tree.check_secret(text, "the reply", &mut findings))
    {
        findings.conceal();
    }
    handle.log_verdict(&mut tree, findings, EventName::Reply, |entry| {
        _ = entry.payload_text(member::TEXT, text)
    })
}

/// Takes a reply in pieces, and gives back the text that is safe to show so far.
///
/// A link that [`Run::check_reply`](crate::Run::check_reply) would refuse becomes `[link removed]`, a secret becomes `[redacted]`, and
/// the reply goes on. However a reply is divided into pieces, the text that comes out is the same. What was
/// shown is logged as a `reply`, even if the stream is dropped unfinished.
///
/// | Held back | Until |
/// |---|---|
/// | The word that is being written | Whitespace, or if it holds no URL, the punctuation of Chinese and Japanese |
/// | An open destination or attribute, such as `](` or `src="` | It is closed |
/// | What could begin a secret of several words or lines | It is one, or cannot be |
/// | A refused link on a line that may be code | The end of the line |
///
/// A long reply is logged as one event for about each 256 KiB. A removal does not count toward `limits.max_denials`.
#[must_use = "show only the text that `push` and `finish` return"]
pub struct ReplyStream {
    handle: Arc<Handle>,
    filter: Filter,
    /// What has been shown and not yet logged.
    shown: String,
    /// The first link that observe mode let through.
    observed: Findings,
    /// Why the stream has ended early.
    refusal: Option<Denial>,
}

pub(super) fn stream_reply(handle: &Arc<Handle>) -> ReplyStream {
    ReplyStream {
        handle: handle.clone(),
        filter: Filter::default(),
        shown: String::new(),
        observed: Findings::default(),
        refusal: None,
    }
}

impl ReplyStream {
    /// Takes the next piece, and returns the text to append to what the user sees. That may be empty.
    ///
    /// # Errors
    /// A rule of the Run stage, or `link_not_allowed` once 1 MiB has been held back. The stream has then ended,
    /// unless the rule is `run_paused`: that only refuses the piece, so push it again once the pause is over.
    pub fn push(&mut self, piece: &str, now: impl Into<Timestamp>) -> Result<String, Denial> {
        self.advance(Some(piece), now.into())
    }

    /// Ends the reply, and returns the text that was still held back.
    ///
    /// # Errors
    /// As for [`Self::push`], but a pause loses that text. To wait for one to end, push `""` first.
    pub fn finish(mut self, now: impl Into<Timestamp>) -> Result<String, Denial> {
        self.advance(None, now.into())
    }

    /// Takes a piece, or else the end.
    fn advance(&mut self, piece: Option<&str>, now: Timestamp) -> Result<String, Denial> {
        if let Some(denial) = &self.refusal {
            return Err(denial.clone());
        }
        let handle = self.handle.clone();
        let mut tree = handle.enter(now);
        let mut findings = Findings::default();
        handle.check_run(&tree, None, &mut findings);
        let mut out = String::new();
        if findings.enforced.is_none() && self.filter(&tree, piece, &mut out).is_err() {
            let detail = format!(
                "the stream's buffer is full: {MAX_HELD} bytes could all be part of one link or secret"
            );
            findings.add(Finding::new(Rule::LinkNotAllowed, "", detail));
        }
        self.shown.push_str(&out);
        if findings.enforced.is_some() || self.shown.len() >= EVENT_BYTES {
            self.log_shown(&mut tree);
        }
        if findings.enforced.is_some() {
            let verdict = handle.log_verdict(&mut tree, findings, EventName::Reply, |entry| {
                _ = entry.payload_text(member::TEXT, "")
            });
            match verdict {
                Err(denial) if denial.rule() == Rule::RunPaused => return Err(denial),
                verdict => self.refusal = verdict.err(),
            }
        }
        // Text that came before a refusal is given first, as it would have been had it come in a piece of its own.
        self.refusal.clone().filter(|_| out.is_empty()).map_or(Ok(out), Err)
    }

    fn filter(&mut self, tree: &Tree, piece: Option<&str>, out: &mut String) -> Result<(), NoCut> {
        let mut refuses = |link: &Link| {
            self.handle.under_each(&mut self.observed, |run, findings| {
                if let Err(finding) = check_link(run.policy(), link, &tree.state.user_links) {
                    findings.add(finding);
                }
            });
            // A renderer decodes a link, which can reveal a secret that the text disguises.
            self.observed.stop().is_err() || tree.secrets.find(&link.url).is_some()
        };
        let mut forbidden = Forbidden { secrets: &tree.secrets, refuses: &mut refuses };
        match piece {
            Some(piece) => self.filter.push(piece, &mut forbidden, out)?,
            None => self.filter.finish(&mut forbidden, out),
        }
        Ok(())
    }

    fn log_shown(&mut self, tree: &mut Tree) {
        if self.shown.is_empty() {
            return;
        }
        let (shown, removed) = (mem::take(&mut self.shown), mem::take(&mut self.filter.removed));
        // Only what observe mode let through is left among these findings, so the verdict is an allow.
        let _ = self.handle.log_verdict(tree, mem::take(&mut self.observed), EventName::Reply, |entry| {
            entry.payload_text(member::TEXT, &shown);
            entry.flag(member::LINKS_REMOVED, removed.links).flag(member::SECRETS_REDACTED, removed.secrets);
        });
    }
}

impl Drop for ReplyStream {
    fn drop(&mut self) {
        let handle = self.handle.clone();
        self.log_shown(&mut handle.lock());
    }
}

impl fmt::Debug for ReplyStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplyStream").field("run", &self.handle.own.id).finish_non_exhaustive()
    }
}
