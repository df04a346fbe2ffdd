//! `runfence kill`, `pause` and `resume`

use std::fmt;
use std::time::SystemTime;

use runfence::review::visible;
use runfence::{Pause, Revocation, RunId, Subject, TenantId, ToolName, UserId};
use runfence_host::{Filter, Store};
use serde::Serialize;

use super::with_store;
use crate::data::StoreOptions;
use crate::exit::{Failure, Status};
use crate::output::Output;
use crate::report::{Report, counted};

/// Kill runs, or take a tool away from them
///
/// Calls that are under way are cancelled, and the runs that exist stay killed. Later runs of a user, a tenant or
/// everything, and their calls to a tool, are paused until `runfence resume`.
#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct KillArgs {
    #[command(flatten)]
    args: Args,

    /// Kill later runs too. This cannot be undone
    #[arg(long)]
    forever: bool,
}

/// The end of `--help`.
const DETAILS: &str = "\
The output says if no stored run is covered, and lists the pauses that remain. With --json, the
fields are:
  - outcome: `killed`, `paused`, `resumed` or `not_paused`
  - target, store: what the order named and where it went, for a person
  - stored_runs: how many unfinished root runs in the store it covers
  - pauses: the targets of all the pauses that are now in force";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true).args(["id", "run", "tenant", "tool", "all"]))]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// The same as `--run`
    #[arg(value_name = "RUN")]
    id: Option<String>,

    /// A run and its children. It need not be stored
    #[arg(long, value_name = "ID")]
    run: Option<String>,

    /// A tenant's runs
    #[arg(long, value_name = "ID")]
    tenant: Option<String>,

    /// With `--tenant`, only this user's runs
    #[arg(long, value_name = "ID", requires = "tenant", conflicts_with_all = ["id", "run", "tool", "all"])]
    user: Option<String>,

    /// One tool, in every run
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,

    /// Every run
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    store: StoreOptions,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

enum Target {
    Run(RunId),
    User(Subject),
    Tenant(TenantId),
    Tool(ToolName),
    Everything,
}

impl Target {
    fn of(args: &Args) -> Result<Self, Failure> {
        Ok(match (args.id.as_ref().or(args.run.as_ref()), &args.tenant, &args.user, &args.tool) {
            (Some(id), None, None, None) => Self::Run(RunId::new(id)?),
            (None, Some(tenant), Some(user), None) => {
                Self::User(Subject::new(TenantId::new(tenant)?, UserId::new(user)?))
            }
            (None, Some(tenant), None, None) => Self::Tenant(TenantId::new(tenant)?),
            (None, None, None, Some(tool)) => Self::Tool(ToolName::new(tool)?),
            (None, None, None, None) if args.all => Self::Everything,
            _ => return Err(Failure::new("name one run, tenant, user of a tenant or tool, or pass `--all`")),
        })
    }

    fn revocation(&self) -> Revocation {
        match self {
            Self::Run(id) => Revocation::run(id.clone()),
            Self::User(subject) => Revocation::user(subject.clone()),
            Self::Tenant(tenant) => Revocation::tenant(tenant.clone()),
            Self::Tool(tool) => Revocation::tool(tool.clone()),
            Self::Everything => Revocation::everything(),
        }
    }

    fn pause(&self) -> Pause {
        match self {
            Self::Run(id) => Pause::run(id.clone()),
            Self::User(subject) => Pause::user(subject.clone()),
            Self::Tenant(tenant) => Pause::tenant(tenant.clone()),
            Self::Tool(tool) => Pause::tool(tool.clone()),
            Self::Everything => Pause::everything(),
        }
    }

    /// How many unfinished root runs it covers in the store. None may mean a slip in the name, or the wrong store.
    async fn stored_runs(&self, store: &Store) -> Result<usize, Failure> {
        let runs = match self {
            Self::Run(id) => Vec::from_iter(store.run(id).await?),
            Self::User(subject) => {
                store
                    .runs(Filter::new().tenant(subject.tenant().clone()).user(subject.user().clone()))
                    .await?
            }
            Self::Tenant(tenant) => store.runs(Filter::new().tenant(tenant.clone())).await?,
            Self::Tool(_) | Self::Everything => store.runs(Filter::new()).await?,
        };
        Ok(runs.iter().filter(|run| !run.finished).count())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Killed,
    Paused,
    Resumed,
    NotPaused,
}

#[derive(Serialize)]
struct Ordered {
    outcome: Outcome,
    target: String,
    store: String,
    stored_runs: usize,
    pauses: Vec<String>,
}

pub fn kill(KillArgs { args, forever }: &KillArgs, out: &mut Output) -> Result<Status, Failure> {
    order(args, out, async |store, target| {
        if *forever || matches!(target, Target::Run(_)) {
            store.kill(target.revocation()).await?;
        } else {
            // No revocation can be lifted, so one with no end would make the store useless for this target. The
            // pause keeps an agent from starting over.
            store.kill(target.revocation().until(SystemTime::now())).await?;
            let paused = store.pause(target.pause()).await;
            paused.map_err(|error| {
                Failure::new(error).with_note("the kill holds, but later runs are not paused")
            })?;
        }
        Ok(Outcome::Killed)
    })
}

pub fn pause(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    order(args, out, async |store, target| {
        store.pause(target.pause()).await?;
        Ok(Outcome::Paused)
    })
}

pub fn resume(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    order(args, out, async |store, target| {
        Ok(if store.resume(target.pause()).await? { Outcome::Resumed } else { Outcome::NotPaused })
    })
}

/// The order is given before anything is counted, so that a large store cannot delay it.
fn order(
    args: &Args,
    out: &mut Output,
    give: impl AsyncFnOnce(&Store, &Target) -> Result<Outcome, Failure>,
) -> Result<Status, Failure> {
    let target = Target::of(args)?;
    with_store(&args.store, async |store, name| {
        let outcome = give(&store, &target).await?;
        let looked_up = async { Ok((target.stored_runs(&store).await?, store.pauses().await?)) };
        let (stored_runs, pauses) =
            looked_up.await.map_err(|failure: Failure| failure.with_note("the order itself is stored"))?;
        if let Some(other) = args.store.passed_over()
            && matches!(outcome, Outcome::Killed | Outcome::Paused)
            && let missed @ 1.. = target.stored_runs(&other.open_existing().await?).await?
        {
            let missed = counted(missed as u64, "unfinished run");
            return Err(Failure::new(format!(
                "the order is in {name}, and has NOT reached {missed} in {}",
                other.name()?
            )));
        }
        let pauses = pauses.iter().map(Pause::to_string).collect();
        let target = target.pause().to_string();
        out.show(&Ordered { outcome, target, store: name, stored_runs, pauses }, args.json)
    })
}

impl Report for Ordered {
    fn is_finding(&self) -> bool {
        self.outcome == Outcome::NotPaused
    }
}

impl fmt::Display for Ordered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match self.outcome {
            Outcome::Killed => "killed",
            Outcome::Paused => "paused",
            Outcome::Resumed => "resumed",
            Outcome::NotPaused => "there is no pause of",
        };
        writeln!(f, "{outcome} {} in {}", visible(&self.target), visible(&self.store))?;
        match (self.outcome, self.stored_runs) {
            (Outcome::Resumed | Outcome::NotPaused, _) => {}
            (_, 0) => writeln!(
                f,
                "The store lists no unfinished run for it. The order still reaches a child run or a live \
                 `runfence run`, which are not listed. If it was meant for neither, check the name and the store."
            )?,
            (_, runs) => writeln!(f, "It covers {} in the store.", counted(runs as u64, "unfinished run"))?,
        }
        self.pauses
            .iter()
            .try_for_each(|pause| writeln!(f, "paused until `runfence resume`: {}", visible(pause)))
    }
}
