//! `runfence runs`

use std::time::SystemTime;

use runfence::review::visible;
use runfence::{Revocations, Rule};
use runfence_host::RunSummary;
use serde::Serialize;

use super::{Whose, with_store};
use crate::data::StoreOptions;
use crate::exit::{Failure, Status};
use crate::output::Output;

/// The end of `--help`.
const DETAILS: &str = "\
With --json, each root run has its `run_id`, `tenant`, `user` and `profile`, the times `started_at`
and `saved_at`, and a `state` of `open`, `paused`, `killed` or `finished`.";

/// List a store's runs, the latest first, and the pauses in force
///
/// A sandbox of `runfence run` is not stored, and so is not listed.
#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    #[command(flatten)]
    whose: Whose,

    #[command(flatten)]
    store: StoreOptions,

    /// Print one JSON object for each run
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    run_id: &'a str,
    state: &'static str,
    tenant: &'a str,
    user: &'a str,
    profile: &'a str,
    started_at: String,
    saved_at: String,
}

impl<'a> Row<'a> {
    fn new(run: &'a RunSummary, list: &Revocations) -> Self {
        let state = match list.stops(&run.id, &run.subject, run.started_at, SystemTime::now()) {
            _ if run.finished => "finished",
            Some(Rule::RunPaused) => "paused",
            Some(_) => "killed",
            None => "open",
        };
        Self {
            run_id: run.id.as_str(),
            state,
            tenant: run.subject.tenant().as_str(),
            user: run.subject.user().as_str(),
            profile: &run.profile,
            started_at: run.started_at.to_string(),
            saved_at: run.saved_at.to_string(),
        }
    }

    fn cells(&self) -> [&str; 6] {
        [self.run_id, self.state, self.tenant, self.user, self.profile, &self.saved_at]
    }
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let filter = args.whose.filter()?;
    with_store(&args.store, async |store, name| {
        let (runs, list) = (store.runs(filter).await?, store.revocations()?);
        let rows: Vec<_> = runs.iter().map(|run| Row::new(run, &list)).collect();
        if args.json {
            return rows.iter().try_for_each(|row| out.json(row)).map(|()| Status::Success);
        }
        if rows.is_empty() {
            writeln!(out, "no runs in {}", visible(&name));
        } else {
            table(&rows, out);
        }
        for pause in store.pauses().await? {
            writeln!(out, "paused: {}", visible(&pause.to_string()));
        }
        Ok(Status::Success)
    })
}

fn table(rows: &[Row<'_>], out: &mut Output) {
    let heading = ["RUN", "STATE", "TENANT", "USER", "PROFILE", "LAST STEP"];
    let lines = || [heading].into_iter().chain(rows.iter().map(Row::cells)).map(|cells| cells.map(visible));
    let mut widths = [0; 5];
    for cells in lines() {
        for (width, cell) in widths.iter_mut().zip(cells) {
            *width = cell.chars().count().max(*width);
        }
    }
    for [cells @ .., last] in lines() {
        for (cell, width) in cells.iter().zip(widths) {
            write!(out, "{cell:width$}  ");
        }
        writeln!(out, "{last}");
    }
}
