//! Streaming logs, for every command that reads them.

use std::fmt;
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use runfence::__private::{BadLine, LogReader, LogSummary, visible};
use runfence::{Event, Keys};
use serde::Serialize;

use crate::exit::Failure;
use crate::input::{open, raw_name};
use crate::key_file::KeyFile;
use crate::output::notice;
use crate::progress::Progress;

/// A result of the largest size, with every byte escaped, fits in a line of this length.
const MAX_LINE_BYTES: u64 = 512 << 20;
/// This much of a line is enough to tell that a file is no log.
const HEAD_BYTES: u64 = 64 << 10;

/// For `#[command(flatten)]` in a command that reports on logs.
#[derive(clap::Args)]
pub struct Logs {
    /// Logs, read as one; none or `-` is standard input
    #[arg(value_name = "LOG")]
    pub files: Vec<PathBuf>,

    #[command(flatten)]
    keys: KeyFile,

    /// Read without the key. The output is marked as unverified
    #[arg(long, conflicts_with = "key_file")]
    no_verify: bool,
}

/// As [`Logs`], for a command that works on one agent's runs at a time.
#[derive(clap::Args)]
pub struct ProfileLogs {
    #[command(flatten)]
    logs: Logs,

    /// Only the runs of this profile, with their children
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

/// A line of a file. `Display` is safe to print.
#[derive(Serialize)]
pub struct Place {
    file: String,
    line: u64,
}

/// A log with no bad line.
pub struct WholeLog {
    pub summary: LogSummary,
    /// The last lines that stop in mid-write. They give no event.
    pub cut_off: Vec<Place>,
}

/// Why reading stopped.
pub enum Stop {
    Altered(Place, String),
    Failed(Failure),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", visible(&self.file), self.line)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Logs {
    /// `None` if the logs are not to be verified.
    pub fn keys(&self) -> Result<Option<Keys>, Failure> {
        if self.no_verify { Ok(None) } else { self.keys.load().map(Some) }
    }

    /// Hands each event to `take`, and refuses a log that is altered or empty.
    pub fn read(&self, take: impl FnMut(Event) -> Result<(), String>) -> Result<LogSummary, Failure> {
        read_sound(&self.files, self.keys()?.as_ref(), take)
    }
}

impl ProfileLogs {
    /// As [`Logs::read`]. Every line is verified, and the summary is of the events that were taken.
    pub fn read(&self, mut take: impl FnMut(Event) -> Result<(), String>) -> Result<LogSummary, Failure> {
        let (mut chains, mut events, mut observed) = (HashSet::default(), 0, false);
        let summary = self.logs.read(|event| {
            let wanted = match (&self.profile, event.name(), event.text("parent_chain")) {
                (None, ..) => event.seq() > 0,
                (Some(profile), "run_started", None) => event.text("profile") == Some(profile),
                (Some(_), _, parent) => chains.contains(parent.unwrap_or(event.chain())),
            };
            if !wanted {
                return Ok(());
            }
            if event.seq() == 1 {
                chains.insert(event.chain().to_owned());
            }
            events += 1;
            observed |= event.is_observed();
            take(event)
        })?;
        match &self.profile {
            _ if events > 0 => Ok(LogSummary { events, observed, unsigned: 0, ..summary }),
            Some(profile) => Err(Failure::new(format!("the log has no run of the profile `{profile}`"))),
            None => Err(Failure::new("the log has only executors' events, and no run")),
        }
    }
}

/// As [`Logs::read`], for any files.
pub fn read_sound(
    files: &[PathBuf],
    keys: Option<&Keys>,
    take: impl FnMut(Event) -> Result<(), String>,
) -> Result<LogSummary, Failure> {
    let log = read(files, keys, true, take).map_err(|stop| match stop {
        Stop::Failed(failure) => failure,
        Stop::Altered(place, cause) if keys.is_none() => Failure::new(format!("{place}: {cause}")),
        Stop::Altered(place, cause) => Failure::new(format!(
            "{place}: refused as altered: {cause} (give its key with --key-file, or read it all the same with \
             --no-verify)"
        )),
    })?;
    for place in &log.cut_off {
        notice(format!("runfence: {place}: the line is cut off in mid-write, and was skipped"));
    }
    if log.summary.events == 0 {
        let source = files.first().map_or(Path::new("-"), PathBuf::as_path);
        return Err(Failure::in_file(source, "the log is empty"));
    }
    Ok(log.summary)
}

/// Reads `files` as one log. With `takes_unsigned`, executors' events may be among its lines.
pub fn read(
    files: &[PathBuf],
    keys: Option<&Keys>,
    takes_unsigned: bool,
    mut take: impl FnMut(Event) -> Result<(), String>,
) -> Result<WholeLog, Stop> {
    let mut reader =
        LogReader::new(keys, takes_unsigned).map_err(|error| Failure::new(format!("--key-file: {error}")))?;
    let (mut progress, mut cut_off, mut bytes) = (Progress::new(), Vec::new(), Vec::new());
    for path in files.iter().map(PathBuf::as_path).chain(files.is_empty().then_some(Path::new("-"))) {
        let mut file = open(path)?;
        for line in 1.. {
            let place = || Place { file: raw_name(path), line };
            let whole =
                next_line(&mut file, &mut bytes).map_err(|error| Failure::unreadable(path, &error))?;
            if bytes.is_empty() {
                break;
            }
            if !whole {
                let cause = format!("the line is no event, or is over {} MiB long", MAX_LINE_BYTES >> 20);
                return Err(Stop::Altered(place(), cause));
            }
            progress.add(bytes.len());
            match reader.read(&bytes) {
                Ok(event) => event
                    .map_or(Ok(()), &mut take)
                    .map_err(|cause| Failure::new(format!("{}: {cause}", place())))?,
                Err(BadLine::Altered(cause)) => {
                    return Err(Stop::Altered(place(), visible(&cause).into_owned()));
                }
                Err(BadLine::CutOff) => {
                    // If the file is growing, what follows is the rest of this line.
                    cut_off.push(place());
                    break;
                }
            }
        }
    }
    Ok(WholeLog { summary: reader.finish(), cut_off })
}

/// Reads a line with its end into `bytes`, and says whether that is all of it.
fn next_line(file: &mut impl BufRead, bytes: &mut Vec<u8>) -> io::Result<bool> {
    bytes.clear();
    bytes.shrink_to(HEAD_BYTES as usize);
    let mut read_more = |bytes: &mut Vec<u8>, limit: u64| {
        let read = file.by_ref().take(limit).read_until(b'\n', bytes)?;
        io::Result::Ok((read as u64) < limit || bytes.ends_with(b"\n"))
    };
    if read_more(bytes, HEAD_BYTES)? {
        return Ok(true);
    }
    let start = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    Ok(start.starts_with(b"{\"") && read_more(bytes, MAX_LINE_BYTES - HEAD_BYTES)?)
}
