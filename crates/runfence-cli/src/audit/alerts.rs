//! `runfence audit alerts`

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use runfence::event::{Decision, EventKind};
use runfence::{Alert, AlertKind, AlertOptions, Alerts, Timestamp, WorkingHours};
use serde::Serialize;

use crate::exit::{Failure, Status};
use crate::logs::{Logs, read_sound};
use crate::output::Output;
use crate::report::{Trust, counted};

/// The end of `--help`.
const DETAILS: &str = "\
A burst is counted for one run with its children, and alerts once until the rate falls. The offset
in --working-hours is fixed, and knows no daylight saving.

With --json, each line has:
  - alert, detail: its kind, and what happened
  - count: how many alerts the line stands for. The other fields are those of the last
  - run_id, chain, seq, time, rule, would_deny, tool, host, path: those of the event that raised it.
    An executor's event has `seq` 0
  - verified, mode: whether that event was checked with its key, which an executor's never is, and
    `observe` or `enforce`";

/// List what in a log should reach a person
///
/// Attempts at denied tools, sensitive paths and unlisted destinations; secrets; tampered or replayed tokens;
/// bursts of calls or denials; and, against a baseline, the first use of a tool or host. Executors'
/// `credential_verified` events may be among the lines. Alerts are printed as they come, and what repeats is
/// counted and printed once an hour. Exits 1 if there is an alert, or if a run has lost events.
#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    #[command(flatten)]
    logs: Logs,

    /// A log of normal operation: any tool or host that it did not use is an alert. May be repeated
    #[arg(long, value_name = "LOG")]
    baseline: Vec<PathBuf>,

    /// The seconds within which a burst falls
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u64).range(1..))]
    window: u64,

    /// How many calls in one run make a burst
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = value_parser!(u32).range(1..))]
    burst_calls: u32,

    /// How many denials in one run make a burst
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    burst_denials: u32,

    /// Such as `09:00-17:00`, which is in UTC, or `Mon-Fri 09:00-17:00 +02:00`
    #[arg(long, value_name = "HOURS")]
    working_hours: Option<WorkingHours>,

    /// How many calls make a burst outside working hours
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    #[arg(requires = "working_hours")]
    off_hours_calls: u32,

    /// Print every alert, and group none
    #[arg(long)]
    all: bool,

    /// Print one JSON object for each line
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let mut options = AlertOptions::new().window(Duration::from_secs(args.window));
    options = options.burst_calls(args.burst_calls).burst_denials(args.burst_denials);
    if let Some(hours) = args.working_hours {
        options = options.working_hours(hours, args.off_hours_calls);
    }
    let (mut alerts, keys) = (Alerts::new(options), args.logs.keys()?);
    if !args.baseline.is_empty() {
        read_sound(&args.baseline, keys.as_ref(), |event, _| {
            alerts.add_to_baseline(&event);
            Ok(())
        })?;
    }
    // Alerts are printed as they come, so one warning can go before them and the other only after.
    if !args.json {
        write!(out, "{}", Trust::new(args.logs.is_verified(), false));
    }

    let mut print = |alert: &Alert, count: u64| {
        if args.json {
            out.json(&Line::new(alert, count, args.logs.is_verified()))?;
        } else if count > 1 {
            writeln!(out, "{alert} (the last of {count} more)");
        } else {
            writeln!(out, "{alert}");
        }
        // The log may be one that is still being written.
        out.flush();
        Ok::<_, Failure>(())
    };
    let (mut count, mut repeats) = (0, Repeats::default());
    let log = read_sound(&args.logs.files, keys.as_ref(), |event, _| {
        for alert in alerts.check(&event) {
            count += 1;
            let due = if args.all { Some((alert, 1)) } else { repeats.add(alert) };
            if let Some((alert, count)) = due {
                print(&alert, count).map_err(|failure| failure.to_string())?;
            }
        }
        Ok(())
    });
    for (alert, count) in repeats.into_unprinted() {
        print(&alert, count)?;
    }
    let log = log?;
    if !args.json {
        write!(out, "{} in {}", counted(count, "alert"), counted(log.events, "event"));
        match log.unsigned {
            0 => writeln!(out),
            unsigned => writeln!(out, " ({unsigned} from executors, which are not signed)"),
        }
        write!(out, "{}", Trust::new(true, log.observed).with_gaps(log.has_gaps));
    }
    // The events that are missing may be those that would have raised an alert.
    Ok(Status::finding_if(count > 0 || log.has_gaps))
}

/// The alerts that have been printed, by what they say, so that their repeats are counted instead.
#[derive(Default)]
struct Repeats(HashMap<(AlertKind, String, bool), Group>);

struct Group {
    printed: Timestamp,
    /// The latest repeat since then, and how many there were.
    unprinted: Option<(Alert, u64)>,
}

impl Repeats {
    const QUIET_FOR: Duration = Duration::from_secs(3600);
    /// Past this many, a new alert is printed each time.
    const MAX_GROUPS: usize = 100_000;

    /// Gives the alert back if it is due to be printed, with the number of alerts that it stands for.
    fn add(&mut self, alert: Alert) -> Option<(Alert, u64)> {
        let is_let_through = matches!(alert.event().decision(), Some(Decision::LetThrough(_)));
        let (key, time) = ((alert.kind(), alert.detail().to_owned(), is_let_through), alert.event().time());
        let Some(group) = self.0.get_mut(&key) else {
            if self.0.len() < Self::MAX_GROUPS {
                self.0.insert(key, Group { printed: time, unprinted: None });
            }
            return Some((alert, 1));
        };
        let count = group.unprinted.take().map_or(1, |(_, count)| count + 1);
        // Either way round, so that one wrong clock reading silences nothing.
        if time.unix_millis().abs_diff(group.printed.unix_millis()) as u128 >= Self::QUIET_FOR.as_millis() {
            group.printed = time;
            return Some((alert, count));
        }
        group.unprinted = Some((alert, count));
        None
    }

    fn into_unprinted(self) -> Vec<(Alert, u64)> {
        let mut rest: Vec<_> = self.0.into_values().filter_map(|group| group.unprinted).collect();
        rest.sort_by_cached_key(|(alert, _)| (alert.event().time(), alert.to_string()));
        rest
    }
}

/// An alert as `--json` prints it, with those members of its event that say where and what.
#[derive(Serialize)]
struct Line<'a> {
    alert: &'static str,
    count: u64,
    detail: &'a str,
    time: String,
    seq: u64,
    chain: Option<&'a str>,
    host: Option<&'a str>,
    path: Option<&'a str>,
    rule: Option<&'a str>,
    run_id: Option<&'a str>,
    tool: Option<&'a str>,
    would_deny: Option<&'a str>,
    #[serde(flatten)]
    trust: Trust,
}

impl<'a> Line<'a> {
    fn new(alert: &'a Alert, count: u64, has_keys: bool) -> Self {
        let event = alert.event();
        let (rule, would_deny) = match event.decision() {
            Some(Decision::Hold(cause) | Decision::Deny(cause)) => (Some(cause.rule_name), None),
            Some(Decision::LetThrough(cause)) => (None, Some(cause.rule_name)),
            Some(Decision::Allow) | None => (None, None),
        };
        let (host, path) = match event.kind() {
            EventKind::NetworkRequest(request) => (request.host, None),
            EventKind::FilesystemRead(file) | EventKind::FilesystemWrite(file) => (None, file.path),
            _ => (None, None),
        };
        Self {
            alert: alert.kind().as_str(),
            count,
            detail: alert.detail(),
            time: event.time().to_string(),
            seq: event.seq(),
            chain: Some(event.chain()).filter(|chain| !chain.is_empty()),
            host,
            path,
            rule,
            run_id: Some(event.run_id()).filter(|id| !id.is_empty()),
            tool: event.tool(),
            would_deny,
            // An executor's event is not signed.
            trust: Trust::new(has_keys && event.seq() > 0, event.is_observed()),
        }
    }
}
