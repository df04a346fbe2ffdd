//! The inbox as a person sees it: requests for approval, and their answers.

use std::fmt;

use runfence::{
    ApprovalRequest, ApprovalService, Approver, Denial, Json, Revocations, Rule, RunId, TenantId, Timestamp,
    UserId,
};

use crate::error::{Error, ErrorKind, Result};
use crate::store::Store;
use crate::store::requests::{State, call_digest};
use crate::store::sql::{Param, Row, Sql, damaged, params};
use crate::{now, telemetry};

/// How a request for approval was settled.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// Enough people have approved it. Make the same call again.
    Granted,
    /// An approver has changed the arguments to these. Make the call with them, and look up its facts anew.
    Edited(Json),
    /// A person has rejected it.
    Rejected,
    /// It can no longer be answered: `approvals.wait_seconds` has passed, or its run has ended or asked anew.
    Expired,
}

/// A request in the inbox. `Display` shows it as plain text; escape that for HTML or Markdown.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InboxItem {
    /// What to pass to the [`Inbox`]'s methods. It is unique in the store.
    pub id: String,
    /// The call, and why it is held.
    pub request: ApprovalRequest,
    /// Who has answered so far.
    pub answered_by: Vec<UserId>,
    /// `None` while it waits.
    pub answer: Option<Answer>,
}

impl fmt::Display for InboxItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.request.fmt(f)
    }
}

/// The requests that one person may see and answer. Another tenant's are not found.
///
/// An answer takes effect when the run makes the call again, in any process.
#[derive(Clone, Debug)]
pub struct Inbox {
    store: Store,
    approver: Approver,
}

impl Store {
    /// The inbox of `approver`, whom the host has authenticated and allowed to approve.
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    #[doc = include_str!("doctest/held.txt")]
    /// let inbox = store.inbox(Approver::new("acme".parse()?, "lead".parse()?));
    /// for item in inbox.list().await? {
    ///     println!("{}: {item}", item.id);
    /// }
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    pub fn inbox(&self, approver: Approver) -> Inbox {
        Inbox { store: self.clone(), approver }
    }
}

enum Vote {
    Grant,
    Remember,
    Edit(Json),
    Reject,
}

impl Inbox {
    /// The requests that wait for an answer, oldest first. [`Store::inbox`] has an example.
    ///
    /// # Errors
    /// If the store cannot be read, or the keys have none for approvals.
    pub async fn list(&self) -> Result<Vec<InboxItem>> {
        self.waiting(self.approver.tenant().cloned()).await
    }

    /// As [`list`](Self::list), for one tenant. It narrows the inbox of an approver for all tenants.
    ///
    /// # Errors
    /// As for [`list`](Self::list).
    pub async fn list_tenant(&self, tenant: &TenantId) -> Result<Vec<InboxItem>> {
        self.waiting(Some(tenant.clone())).await
    }

    async fn waiting(&self, tenant: Option<TenantId>) -> Result<Vec<InboxItem>> {
        let approver = self.approver.clone();
        let list = self.store.with(move |store, sql| {
            let (service, now) = (ApprovalService::new(&store.keys())?, now());
            let of_tenant = if tenant.is_some() { "tenant = $1" } else { "$1 = ''" };
            let condition = format!("closed = 0 AND {of_tenant} AND state = 'pending' AND expires_at > $2");
            let tenant = tenant.as_ref().map_or("", TenantId::as_str);
            store.kill_switch.pull_if_readable(sql, &store.keys())?;
            let mut waiting = Vec::new();
            for item in read(sql, &service, &approver, &condition, params![tenant, now])? {
                if !is_killed(sql, &store.kill_switch.list, &item)? {
                    waiting.push(item);
                }
            }
            Ok(waiting)
        });
        list.await
    }

    /// One request, answered or not.
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    #[doc = include_str!("doctest/held.txt")]
    /// assert_eq!(inbox.show(held.id()).await?.request.tool().as_str(), "pay");
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] if this approver has no such request.
    pub async fn show(&self, id: &str) -> Result<InboxItem> {
        let (id, approver) = (id.to_owned(), self.approver.clone());
        self.store
            .with(move |store, sql| find(sql, &ApprovalService::new(&store.keys())?, &approver, &id))
            .await
    }

    /// Approves the call, once. Gives the request as it then stands: short of its quorum, it still waits.
    /// Granting twice changes nothing.
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    #[doc = include_str!("doctest/held.txt")]
    /// assert_eq!(inbox.grant(held.id()).await?.answer, Some(Answer::Granted));
    /// let result = run.call(held.call(), async |_| Ok(ToolResult::text("paid"))).await;
    /// assert_eq!(result.for_model(), "paid");
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    ///
    /// # Errors
    /// As for [`show`](Self::show); if the request is settled already; or as for [`ApprovalService::grant`].
    pub async fn grant(&self, id: &str) -> Result<InboxItem> {
        self.vote(id, Vote::Grant).await
    }

    /// Approves the call, and for the rest of the run those whose `remember` arguments are the same.
    /// [`Run::withdraw_approval`](runfence::Run::withdraw_approval), in a step, takes that back.
    ///
    /// # Errors
    /// As for [`grant`](Self::grant), and if the tool's rule has no `remember`.
    pub async fn remember(&self, id: &str) -> Result<InboxItem> {
        self.vote(id, Vote::Remember).await
    }

    /// Approves the call with other arguments, given as JSON text, and voids the ones that were asked for.
    /// The new ones are judged anew, with this as their only vote.
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    #[doc = include_str!("doctest/held.txt")]
    /// inbox.edit(held.id(), r#"{"cents": 150}"#).await?;
    /// let Answer::Edited(args) = run.answer(&held).await? else { panic!() };
    /// let result = run.call(Call::new("pay", args.as_text()), async |_| Ok(ToolResult::text("paid"))).await;
    /// assert_eq!(result.for_model(), "paid");
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    ///
    /// # Errors
    /// As for [`grant`](Self::grant), and if `args` is not a JSON object.
    pub async fn edit(&self, id: &str, args: &str) -> Result<InboxItem> {
        let args =
            Json::parse(args).map_err(|cause| Error::invalid(format!("the edited arguments: {cause}")))?;
        self.vote(id, Vote::Edit(args)).await
    }

    /// Refuses the call for the rest of the run. It overrules approvals and edits that the run has not used yet.
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    #[doc = include_str!("doctest/held.txt")]
    /// inbox.reject(held.id()).await?;
    /// assert_eq!(run.answer(&held).await?, Answer::Rejected);
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    ///
    /// # Errors
    /// As for [`show`](Self::show), and if the call has been made, as requested or as edited.
    pub async fn reject(&self, id: &str) -> Result<InboxItem> {
        self.vote(id, Vote::Reject).await
    }

    async fn vote(&self, id: &str, vote: Vote) -> Result<InboxItem> {
        let (id, approver) = (id.to_owned(), self.approver.clone());
        let voted = self.store.with(move |store, sql| {
            let service = ApprovalService::new(&store.keys())?;
            let item = find(sql, &service, &approver, &id)?;
            store.kill_switch.pull_if_readable(sql, &store.keys())?;
            if is_killed(sql, &store.kill_switch.list, &item)? {
                return Err(Error::denied(Rule::RunKilled, "the request's run has been killed"));
            }
            sql.begin()?;
            // This locks the row, and makes a step that has read it start again.
            let touch = "UPDATE runfence_requests SET version = version + 1 WHERE id = $1 RETURNING closed";
            let is_closed = sql.first(touch, params![&*id])?.ok_or_else(not_found)?.flag()?;
            let item = find(sql, &service, &approver, &id)?;
            let has_voted = item.answered_by.contains(approver.user());
            match (&item.answer, &vote) {
                (None, _) => {}
                (Some(Answer::Granted), Vote::Reject | Vote::Edit(_) | Vote::Remember) if !is_closed => {}
                (Some(Answer::Edited(_)), Vote::Reject) if !is_closed => {}
                // A double click.
                (Some(Answer::Granted), Vote::Grant | Vote::Remember) if has_voted => return Ok(item),
                (Some(Answer::Rejected), Vote::Reject) => return Ok(item),
                (Some(Answer::Edited(done)), Vote::Edit(args)) if has_voted && done == args => {
                    return Ok(item);
                }
                (Some(answer), _) => return Err(settled(answer)),
            }
            record(sql, &service, &approver, &item, &vote)?;
            let item = find(sql, &service, &approver, &id)?;
            sql.commit()?;
            telemetry::answered(&item.request, vote.name());
            Ok(item)
        });
        voted.await
    }
}

impl Vote {
    fn name(&self) -> &'static str {
        match self {
            Self::Grant => "grant",
            Self::Remember => "remember",
            Self::Edit(_) => "edit",
            Self::Reject => "reject",
        }
    }

    fn sign(
        &self,
        service: &ApprovalService,
        request: &ApprovalRequest,
        by: &Approver,
    ) -> Result<String, Denial> {
        Ok(match self {
            Self::Grant => service.grant(request, by, now())?.as_str().to_owned(),
            Self::Remember => service.grant_for_run(request, by, now())?.as_str().to_owned(),
            Self::Edit(args) => service.edit(request, args, by, now())?.as_str().to_owned(),
            Self::Reject => service.reject(request, by, now())?.as_str().to_owned(),
        })
    }
}

fn record(
    sql: &mut dyn Sql,
    service: &ApprovalService,
    by: &Approver,
    item: &InboxItem,
    vote: &Vote,
) -> Result<()> {
    let (id, request) = (item.id.as_str(), &item.request);
    let token = vote.sign(service, request, by)?;
    if matches!(vote, Vote::Edit(_) | Vote::Reject) {
        sql.execute("DELETE FROM runfence_answers WHERE request = $1", params![id])?;
    }
    // The count below only says when to try the call again. The run counts the people for itself.
    let voter = by.user().as_str().trim().to_lowercase();
    sql.execute(
        "INSERT INTO runfence_answers VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (request, voter) DO UPDATE SET is_edit = $4, token = $5",
        params![id, &*voter, by.user().as_str(), matches!(vote, Vote::Edit(_)), &*token],
    )?;
    let votes = sql.first("SELECT count(*) FROM runfence_answers WHERE request = $1", params![id])?;
    let has_quorum = votes.ok_or_else(damaged)?.count()? >= request.quorum().into();
    let (state, edited, args) = match vote {
        Vote::Edit(args) => {
            (State::Edited, call_digest(request.run_id(), request.tool().as_str(), args), args.as_text())
        }
        Vote::Reject => (State::Rejected, String::new(), ""),
        Vote::Grant | Vote::Remember if has_quorum => (State::Granted, String::new(), ""),
        Vote::Grant | Vote::Remember => (State::Pending, String::new(), ""),
    };
    let update = "UPDATE runfence_requests SET state = $2, edited = $3, edited_args = $4 WHERE id = $1";
    sql.execute(update, params![id, state.as_str(), &*edited, args]).map(drop)
}

fn is_killed(sql: &mut dyn Sql, list: &Revocations, item: &InboxItem) -> Result<bool> {
    let query = "SELECT run, started_at FROM runfence_requests AS item
        JOIN runfence_runs AS root ON root.id = run WHERE item.id = $1";
    let Some(mut row) = sql.first(query, params![&*item.id])? else { return Ok(false) };
    let (root, started): (RunId, _) = (row.text()?.parse().map_err(|_| damaged())?, row.time()?);
    let is_killed = |run| list.stops(run, item.request.subject(), started, now()) == Some(Rule::RunKilled);
    Ok(is_killed(&root) || is_killed(item.request.run_id()))
}

fn settled(answer: &Answer) -> Error {
    match answer {
        Answer::Granted => Error::denied(Rule::ApprovalUsed, "the request has already been granted"),
        Answer::Edited(_) => Error::denied(Rule::ApprovalMismatch, "the request has been edited"),
        Answer::Rejected => Error::denied(Rule::ApprovalRejected, "the request has been rejected"),
        Answer::Expired => Error::denied(Rule::ApprovalExpired, "the request can no longer be answered"),
    }
}

fn not_found() -> Error {
    Error::new(ErrorKind::NotFound, "the inbox has no request with this id")
}

fn find(sql: &mut dyn Sql, service: &ApprovalService, approver: &Approver, id: &str) -> Result<InboxItem> {
    // PostgreSQL refuses a NUL in text, which would read as a failure of the store.
    if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(not_found());
    }
    read(sql, service, approver, "id = $1", params![id])?.pop().ok_or_else(not_found)
}

/// What is shown comes from each request's signed token. One that does not verify is left out.
fn read(
    sql: &mut dyn Sql,
    service: &ApprovalService,
    approver: &Approver,
    condition: &str,
    params: &[Param<'_>],
) -> Result<Vec<InboxItem>> {
    let query = format!(
        "SELECT id, coalesce(approver, ''), item.token, {ANSWER} FROM runfence_requests AS item
         LEFT JOIN runfence_answers ON request = id WHERE {condition} ORDER BY created_at, run, number, voter"
    );
    let mut items: Vec<InboxItem> = Vec::new();
    for mut row in sql.query(&query, params)? {
        let (id, by) = (row.text()?, row.text()?.parse::<UserId>().ok());
        if let Some(last) = items.last_mut().filter(|last| last.id == id) {
            last.answered_by.extend(by);
            continue;
        }
        match service.open(&row.text()?) {
            Ok(request) if approver.may_answer(&request) => {
                let (answered_by, answer) = (by.into_iter().collect(), answer(&mut row, now())?);
                items.push(InboxItem { id, request, answered_by, answer });
            }
            Ok(_) => {}
            Err(_) => telemetry::unreadable_request(&id),
        }
    }
    Ok(items)
}

/// The columns that [`answer`] reads.
const ANSWER: &str = "state, edited_args, closed, expires_at";

fn answer(row: &mut Row, now: Timestamp) -> Result<Option<Answer>> {
    let (state, args, is_closed, expires) =
        (State::parse(&row.text()?)?, row.text()?, row.flag()?, row.time()?);
    Ok(match state {
        State::Granted => Some(Answer::Granted),
        State::Edited => Some(Answer::Edited(Json::parse(&args).map_err(|_| damaged())?)),
        State::Rejected => Some(Answer::Rejected),
        State::Pending => (is_closed || now >= expires).then_some(Answer::Expired),
    })
}

/// For a run that waits. It needs no key, since the run checks the answers themselves when it makes the call.
pub(crate) fn read_answer(sql: &mut dyn Sql, id: &str) -> Result<Option<Answer>> {
    match sql.first(&format!("SELECT {ANSWER} FROM runfence_requests WHERE id = $1"), params![id])? {
        Some(mut row) => answer(&mut row, now()),
        None => Ok(Some(Answer::Expired)),
    }
}
