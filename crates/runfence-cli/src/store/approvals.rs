//! `runfence approvals`

use std::fmt;

use clap::Subcommand;
use runfence::review::{excerpt, visible};
use runfence::{Approver, Json, Rule, TenantId, UserId};
use runfence_host::{Answer, Inbox, InboxItem};
use serde::Serialize;

use super::with_store;
use crate::data::{self, StoreOptions};
use crate::exit::{Failure, Status};
use crate::output::Output;
use crate::report::Report;

/// How much of a call's arguments a list shows.
const LISTED_CHARS: usize = 200;

/// The end of `--help`.
const DETAILS: &str = "\
An answer prints the request as it then stands. With --json, each request has:
  - id, state: its id in the inbox, and `waiting`, `granted`, `edited`, `rejected` or `expired`
  - run_id, tenant, user, tool, args, facts: the call, with every digit of its numbers
  - reasons: why it is held. Each has a `rule`, a manifest `key` and a `detail`
  - remember: the names of the arguments that `approvals remember` would pin
  - quorum, answered_by, expires_at: how many people must approve, who has answered, and when the
    wait ends
  - edited_args: the arguments that an approver put in their place";

/// List and answer the calls that wait for a person
///
/// With no command, it lists them. An answer takes effect when the run makes the call again.
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    list: List,
}

#[derive(Subcommand)]
enum Command {
    /// List the requests that wait, the oldest first
    List(List),
    /// Show the whole of one request, answered or not
    Show(Request),
    /// Approve a call, once
    Grant(Vote),
    /// Approve a call, and for the rest of the run those that its rule's `remember` covers
    Remember(Vote),
    /// Approve a call with other arguments, and void the ones that were asked for
    Edit {
        #[command(flatten)]
        vote: Vote,

        /// All the new arguments, as a JSON object
        #[arg(long, value_name = "JSON")]
        args: String,
    },
    /// Refuse a call for the rest of the run
    Reject(Vote),
}

#[derive(clap::Args)]
struct List {
    /// Only this tenant's requests
    #[arg(long, value_name = "ID")]
    tenant: Option<String>,

    #[command(flatten)]
    store: StoreOptions,

    /// Print one JSON object for each request
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct Request {
    /// The request's id, as `list` prints it
    id: String,

    #[command(flatten)]
    store: StoreOptions,

    /// Print the request as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct Vote {
    #[command(flatten)]
    request: Request,

    /// Who answers, for the log and for a quorum [default: your account's name]
    #[arg(long = "as", value_name = "USER")]
    approver: Option<String>,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    match &args.command {
        None => list(&args.list, out),
        Some(Command::List(args)) => list(args, out),
        Some(Command::Show(request)) => one(request, reader()?, out, Inbox::show),
        Some(Command::Grant(vote)) => one(&vote.request, vote.approver()?, out, Inbox::grant),
        Some(Command::Remember(vote)) => one(&vote.request, vote.approver()?, out, Inbox::remember),
        Some(Command::Reject(vote)) => one(&vote.request, vote.approver()?, out, Inbox::reject),
        Some(Command::Edit { vote, args }) => {
            one(&vote.request, vote.approver()?, out, async |inbox, id| inbox.edit(id, args).await)
        }
    }
}

impl Vote {
    /// Whoever holds the store's keys can sign for any tenant, so none is asked for.
    fn approver(&self) -> Result<Approver, Failure> {
        let user = match &self.approver {
            Some(name) => UserId::new(name)?,
            None => data::user()?,
        };
        Ok(Approver::for_all_tenants(user))
    }
}

/// For an inbox that is only read, where the name goes nowhere.
fn reader() -> Result<Approver, Failure> {
    Ok(Approver::for_all_tenants(UserId::new("reader")?))
}

fn list(args: &List, out: &mut Output) -> Result<Status, Failure> {
    let tenant = args.tenant.as_ref().map(TenantId::new).transpose()?;
    with_store(&args.store, async |store, name| {
        let inbox = store.inbox(reader()?);
        let items = match &tenant {
            Some(tenant) => inbox.list_tenant(tenant).await?,
            None => inbox.list().await?,
        };
        if items.is_empty() && !args.json {
            writeln!(out, "no requests wait in {}", visible(&name));
        }
        for item in &items {
            let shown = Shown::new(item);
            if args.json {
                out.json(&shown)?;
                continue;
            }
            let Shown { id, run_id, tenant, user, quorum, answered_by, .. } = &shown;
            let votes = answered_by.len();
            let head =
                format!("{id}  run {run_id}, user {user} of tenant {tenant}, {votes} of {quorum} votes");
            writeln!(out, "{}", visible(&head));
            writeln!(out, "  {} {}", shown.tool, excerpt(shown.args.as_text(), LISTED_CHARS));
        }
        Ok(Status::Success)
    })
}

/// Does something to one request, and shows it as it then stands.
fn one(
    request: &Request,
    approver: Approver,
    out: &mut Output,
    act: impl AsyncFnOnce(&Inbox, &str) -> Result<InboxItem, runfence_host::Error>,
) -> Result<Status, Failure> {
    with_store(&request.store, async |store, name| {
        let item = act(&store.inbox(approver), &request.id).await;
        let item =
            item.map_err(|error| Failure::new(format!("request `{}` in {name}: {error}", request.id)))?;
        out.show(&Shown::new(&item), request.json)
    })
}

#[derive(Serialize)]
struct Shown<'a> {
    id: &'a str,
    state: &'static str,
    run_id: &'a str,
    tenant: &'a str,
    user: &'a str,
    tool: &'a str,
    args: &'a Json,
    facts: &'a Json,
    reasons: Vec<Reason<'a>>,
    remember: Option<&'a [String]>,
    quorum: u32,
    answered_by: Vec<&'a str>,
    edited_args: Option<&'a Json>,
    expires_at: String,
    #[serde(skip)]
    item: &'a InboxItem,
}

#[derive(Serialize)]
struct Reason<'a> {
    rule: Rule,
    key: Option<&'a str>,
    detail: &'a str,
}

impl<'a> Shown<'a> {
    fn new(item: &'a InboxItem) -> Self {
        let request = &item.request;
        let (state, edited_args) = match &item.answer {
            None => ("waiting", None),
            Some(Answer::Granted) => ("granted", None),
            Some(Answer::Edited(args)) => ("edited", Some(args)),
            Some(Answer::Rejected) => ("rejected", None),
            Some(_) => ("expired", None),
        };
        let reasons = request.reasons().iter();
        Self {
            id: &item.id,
            state,
            run_id: request.run_id().as_str(),
            tenant: request.subject().tenant().as_str(),
            user: request.subject().user().as_str(),
            tool: request.tool().as_str(),
            args: request.args(),
            facts: request.facts(),
            reasons: reasons
                .map(|it| Reason { rule: it.rule(), key: it.key(), detail: it.detail() })
                .collect(),
            remember: request.remembered(),
            quorum: request.quorum(),
            answered_by: item.answered_by.iter().map(UserId::as_str).collect(),
            edited_args,
            expires_at: request.expires_at().to_string(),
            item,
        }
    }
}

impl Report for Shown<'_> {}

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.item)?;
        if let Some(args) = self.edited_args {
            writeln!(f, "  edited to: {}", runfence::review::visible_json(args.as_text()))?;
        }
        if !self.answered_by.is_empty() {
            writeln!(f, "  answered:  {}", visible(&self.answered_by.join(", ")))?;
        }
        writeln!(f, "  state:     {}", self.state)
    }
}
