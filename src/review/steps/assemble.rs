//! Reads events in order, and gives each step once its last event has come.

use std::str::FromStr;
use std::sync::Arc;

use foldhash::HashMap;

use super::requests::Requests;
use super::{Action, Call, Grant, LoggedRun, Step};
use crate::audit::Event;
use crate::ids::Subject;
use crate::json::JsonValue;
use crate::path::PathAccess;
use crate::run::MAX_DEPTH;
use crate::state::Outcome;
use crate::text::excerpt;

#[derive(Debug, Default)]
pub(crate) struct Steps {
    /// By chain.
    runs: HashMap<String, Arc<LoggedRun>>,
    /// By chain, for runs that have not finished.
    pending: HashMap<String, Pending>,
    last_request: u64,
}

/// What a run's later events will complete.
#[derive(Debug, Default)]
struct Pending {
    call: Option<Box<Call>>,
    /// The decision that holds `call`.
    hold: Option<Event>,
    /// The chain of a child that is about to start.
    child: Option<String>,
    requests: Requests,
}

impl Steps {
    /// The step that `event` completes, if it completes one.
    pub fn add(&mut self, event: Event) -> Result<Option<Step>, String> {
        if event.seq() == 0 {
            return Ok(None);
        }
        let (name, id) = (|| excerpt(event.name(), 64), || excerpt(event.run_id(), 64));
        let lacking = || format!("this `{}` event lacks a member, or the events that lead up to it", name());
        if event.name() == "run_started" {
            let run = Arc::new(self.started(&event).ok_or_else(lacking)?);
            self.runs.insert(run.chain.clone(), run.clone());
            return Ok(Some(Step { run, event, action: Action::Start }));
        }
        let run = self.runs.get(event.chain()).cloned();
        let run = run.ok_or_else(|| format!("the log lacks the start of run {}", id()))?;
        let pending = self.pending.entry(run.chain.clone()).or_default();
        if pending.child.take().is_some_and(|child| !self.runs.contains_key(&child)) {
            return Err(format!(
                "run {} goes on before its child has started: keep the lines of a run and its children in \
                 the order in which they were written",
                id()
            ));
        }
        self.last_request = self.last_request.saturating_add(1);
        let action = pending.action(&event, &run, self.last_request).ok_or_else(lacking)?;
        let event = pending.hold.take_if(|_| action.is_some()).unwrap_or(event);
        if event.name() == "run_finished" {
            self.pending.remove(&run.chain);
        }
        Ok(action.map(|action| Step { run, event, action }))
    }

    fn started(&self, event: &Event) -> Option<LoggedRun> {
        let parent = match event.text("parent_chain") {
            Some(chain) => Some(self.runs.get(chain)?.clone()),
            None => None,
        };
        let depth = std::iter::successors(parent.as_deref(), |run| run.parent.as_deref()).count();
        (depth <= MAX_DEPTH).then_some(LoggedRun {
            id: parsed(event, "run_id")?,
            chain: event.chain().to_owned(),
            subject: Subject::new(parsed(event, "tenant")?, parsed(event, "user")?),
            parent,
        })
    }
}

fn parsed<T: FromStr>(event: &Event, member: &str) -> Option<T> {
    event.text(member)?.parse().ok()
}

impl Pending {
    /// `None` if the event makes no sense here, and `Some(None)` if it completes no step.
    fn action(&mut self, event: &Event, run: &LoggedRun, request: u64) -> Option<Option<Action>> {
        let call = || event.number("call_id");
        Some(Some(match event.name() {
            "policy_decision" if event.get("count").is_some() => Action::Backlog,
            "tool_request" | "approval_granted" | "policy_decision" | "approval_requested" => {
                return Some(self.continue_call(event)?.map(Action::Call));
            }
            "tool_result" => {
                let outcome = [Outcome::Succeeded, Outcome::Failed]
                    .into_iter()
                    .find(|outcome| event.text("outcome") == Some(outcome.as_str()));
                match event.get("settled") {
                    Some(_) => Action::Settle { call: call()?, outcome: outcome? },
                    None => Action::Result { call: call()?, outcome },
                }
            }
            "run_delegated" => match event.text("child_chain") {
                Some(child) => {
                    self.child = Some(child.to_owned());
                    return Some(None);
                }
                None => Action::RefusedChild,
            },
            "user_message" => Action::Message,
            "intent" => Action::Intent,
            "reply" => Action::Reply,
            "label_added" => Action::Label,
            "spend_charged" => Action::Charge(parsed(event, "cost")?),
            "cost_settled" => Action::SettleCost { call: call()?, cost: parsed(event, "cost")? },
            "network_request" => self.requests.action(event, request)?,
            "filesystem_read" => Action::Path(PathAccess::Read),
            "filesystem_write" => Action::Path(PathAccess::Write),
            "approval_rejected" => {
                Action::Reject { request: event.number("request_id")?, approver: parsed(event, "approver")? }
            }
            "run_suspended" if run.parent.is_none() => Action::Suspend,
            "run_restored" if run.parent.is_none() => Action::Restore,
            "run_finished" if event.get("again").is_none() => Action::Finish,
            _ => return Some(None),
        }))
    }

    /// A call's events follow each other directly. Gives the call after its last one.
    fn continue_call(&mut self, event: &Event) -> Option<Option<Box<Call>>> {
        let id = event.number("call_id")?;
        if event.name() == "tool_request" {
            self.call = Some(Box::new(Call { id, request: event.clone(), grants: Vec::new(), held: None }));
            return Some(None);
        }
        let call = self.call.as_mut().filter(|call| call.id == id)?;
        match (event.name(), event.text("verdict")) {
            ("approval_granted", _) => call.grants.push(grant(event.as_json().value())?),
            ("approval_requested", _) => {
                self.hold.as_ref()?;
                call.held = Some(event.clone());
                return Some(self.call.take());
            }
            (_, Some("hold")) => self.hold = Some(event.clone()),
            (_, Some("allow")) => return Some(self.call.take()),
            _ => {
                call.grants = match event.get("presented").and_then(JsonValue::items) {
                    Some(presented) => presented.map(|each| grant(each).unwrap_or(Grant::Forged)).collect(),
                    None => call.request.get("approvals").map(|_| Grant::Forged).into_iter().collect(),
                };
                return Some(self.call.take());
            }
        }
        Some(None)
    }
}

fn grant(members: JsonValue<'_>) -> Option<Grant> {
    let text = |name| members.get(name)?.as_str();
    Some(Grant::Given {
        chain: text("chain")?.to_owned(),
        request: members.get("request_id")?.as_number()?.to_u64()?,
        approver: text("approver")?.parse().ok()?,
        at: text("granted_at")?.parse().ok()?,
    })
}
