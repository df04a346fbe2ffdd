//! The inbox as a run sees it: the requests that it has open, their answers, and what a step changes.

use data_encoding::HEXLOWER;
use runfence::{Approval, ApprovalRequest, Json, RunId, Timestamp};

use super::sql::{Sql, damaged, params};
use crate::error::Result;
use crate::random;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    /// Short of its quorum.
    Pending,
    Granted,
    Edited,
    Rejected,
}

impl State {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Granted => "granted",
            Self::Edited => "edited",
            Self::Rejected => "rejected",
        }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let all = [Self::Pending, Self::Granted, Self::Edited, Self::Rejected];
        all.into_iter().find(|state| state.as_str() == text).ok_or_else(damaged)
    }
}

/// Finds a call's answers in the inbox. It grants nothing: the run checks each answer's own signature.
pub(crate) fn call_digest(run: &RunId, tool: &str, args: &Json) -> String {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    for part in [run.as_str(), tool, args.as_canonical()] {
        digest.update(&(part.len() as u64).to_le_bytes());
        digest.update(part.as_bytes());
    }
    HEXLOWER.encode(digest.finish().as_ref())
}

/// A request that its run may still act on.
pub(crate) struct Open {
    pub id: String,
    pub number: u64,
    pub state: State,
    asked: String,
    judged: String,
    edited: String,
    version: i64,
    pub expires_at: Timestamp,
    /// Approvals or, once it is rejected, the rejection.
    pub tokens: Vec<String>,
}

impl Open {
    /// Whether this call was held with it.
    pub fn holds(&self, call: &str) -> bool {
        self.asked == call || self.judged == call
    }

    /// Whether its approvals are for this call.
    pub fn covers(&self, call: &str) -> bool {
        match self.state {
            State::Pending | State::Granted => self.holds(call),
            State::Edited => self.edited == call,
            State::Rejected => false,
        }
    }

    pub fn approvals(&self) -> impl Iterator<Item = Approval> {
        self.tokens.iter().cloned().map(Approval::from)
    }

    pub fn change(&self, change: Change) -> (Seen, Change) {
        (Seen { id: self.id.clone(), version: self.version }, change)
    }
}

pub(crate) fn read_open(sql: &mut dyn Sql, run: &RunId) -> Result<Vec<Open>> {
    let query =
        "SELECT id, coalesce(answer.token, ''), number, state, asked, judged, edited, version, expires_at
        FROM runfence_requests LEFT JOIN runfence_answers AS answer ON request = id
        WHERE run = $1 AND closed = 0 ORDER BY number, voter";
    let mut open: Vec<Open> = Vec::new();
    for mut row in sql.query(query, params![run.as_str()])? {
        let (id, token) = (row.text()?, Some(row.text()?).filter(|token| !token.is_empty()));
        match open.last_mut().filter(|last| last.id == id) {
            Some(last) => last.tokens.extend(token),
            None => open.push(Open {
                id,
                number: row.count()?,
                state: State::parse(&row.text()?)?,
                asked: row.text()?,
                judged: row.text()?,
                edited: row.text()?,
                version: row.int()?,
                expires_at: row.time()?,
                tokens: token.into_iter().collect(),
            }),
        }
    }
    Ok(open)
}

/// A request as a step read it.
pub(crate) struct Seen {
    id: String,
    version: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    /// The run has acted on it, or has made another in its place.
    Close,
    /// The run refused its answers, as when they have expired.
    Void,
    /// Its answers are good, and do not yet lift the hold.
    KeepWaiting,
    /// As `Close`. The edited call is held too, and the edit counts as a vote for the new request.
    CarryEdit,
}

/// What a step does to the inbox, in the transaction that commits it.
#[derive(Default)]
pub(crate) struct Changes {
    pub seen: Vec<(Seen, Change)>,
    pub held: Option<Hold>,
}

pub(crate) struct Hold {
    pub id: String,
    pub request: ApprovalRequest,
    pub asked: String,
}

/// The request's id in the inbox: the one that it has, or a new one.
pub(crate) fn id_for(open: &[Open], request: &ApprovalRequest) -> Result<String> {
    match open.iter().find(|it| it.number == request.id()) {
        Some(it) => Ok(it.id.clone()),
        None => Ok(HEXLOWER.encode(&random::<8>()?)),
    }
}

impl Changes {
    /// Whether, after these changes, a call still waits for a person or to be made with their answer.
    pub fn leave_waiting(&self, open: &[Open], now: Timestamp) -> bool {
        let is_closed = |id: &String| {
            self.seen.iter().any(|(seen, change)| seen.id == *id && *change != Change::KeepWaiting)
        };
        self.held.is_some() || open.iter().any(|request| now < request.expires_at && !is_closed(&request.id))
    }

    /// False if someone has answered since the step read the inbox. A rejection must not be overtaken.
    pub fn write(&self, sql: &mut dyn Sql, run: &RunId, now: Timestamp) -> Result<bool> {
        for (Seen { id, version }, change) in &self.seen {
            let set = match change {
                Change::Close | Change::CarryEdit => "closed = 1",
                Change::Void => "closed = 1, state = 'pending'",
                Change::KeepWaiting => "state = 'pending'",
            };
            let update = format!("UPDATE runfence_requests SET {set} WHERE id = $1 AND version = $2");
            if sql.execute(&update, params![id.as_str(), *version])? == 0 {
                return Ok(false);
            }
            if *change == Change::Void {
                sql.execute("DELETE FROM runfence_answers WHERE request = $1", params![id.as_str()])?;
            }
        }
        let Some(Hold { id, request, asked }) = &self.held else { return Ok(true) };
        // A closed request with this number, if there is one, was void: the run has made it again.
        let judged = call_digest(request.run_id(), request.tool().as_str(), request.args());
        sql.execute(
            "INSERT INTO runfence_requests VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'pending', '', '', 0, 0)
             ON CONFLICT (run, number) DO UPDATE SET id = $1, asked = $5, token = $7, closed = 0",
            params![
                id.as_str(),
                run.as_str(),
                request.id(),
                request.subject().tenant().as_str(),
                asked.as_str(),
                judged.as_str(),
                request.token(),
                now,
                request.expires_at()
            ],
        )?;
        for (from, _) in self.seen.iter().filter(|(_, change)| *change == Change::CarryEdit) {
            sql.execute(
                "INSERT INTO runfence_answers SELECT $2, voter, approver, is_edit, token FROM runfence_answers
                 WHERE request = $1 AND is_edit = 1 ON CONFLICT DO NOTHING",
                params![from.id.as_str(), id.as_str()],
            )?;
        }
        Ok(true)
    }
}

pub(crate) fn close_all(sql: &mut dyn Sql, run: &RunId) -> Result<()> {
    let update = "UPDATE runfence_requests SET closed = 1 WHERE run = $1 AND closed = 0";
    sql.execute(update, params![run.as_str()]).map(drop)
}
