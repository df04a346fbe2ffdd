//! `runfence explain`

use std::fmt;
use std::path::PathBuf;

use runfence::review::{Explanation, explain, visible};
use serde::Serialize;

use crate::exit::{Failure, Status};
use crate::input::load_manifest;
use crate::output::Output;
use crate::report::Report;

const WIDTH: usize = 110;

/// The end of `--help`.
const DETAILS: &str = "\
Observe mode and unattended mode are announced at the top, and each waiver is shown with its reason.

With --json, the fields are:
  - profile, digest: the manifest's
  - warnings: sentences on observe mode and unattended mode
  - sections: each has a `topic`, a `question`, and an `answer` that is a list of statements, each
    with its `text` and a list of `details`. The topics are `read`, `change`, `reach`,
    `credentials`, `noticed` (would an unexpected destination be noticed?), `approvals`, `budgets`,
    `sandbox` and `unattended`";

/// Say in plain words what a manifest lets an agent do
///
/// One page for a reviewer: what the agent can read, change and reach, with which credentials, what needs
/// approval, what the sandbox enforces and what runs unattended. Exits 2 if the manifest cannot be read or is
/// invalid.
#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// A manifest, in YAML or JSON; `-` is standard input
    file: PathBuf,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    out.show(&Page(explain(&load_manifest(&args.file)?)), args.json)
}

#[derive(Serialize)]
struct Page(Explanation);

impl Report for Page {}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(page) = self;
        writeln!(f, "Profile {} ({})", visible(&page.profile), page.digest)?;
        page.warnings.iter().try_for_each(|warning| wrapped(f, "!", warning))?;
        for section in &page.sections {
            writeln!(f, "\n{}", section.question)?;
            for statement in &section.answer {
                wrapped(f, "  -", &statement.text)?;
                statement.details.iter().try_for_each(|detail| wrapped(f, "      .", detail))?;
            }
        }
        Ok(())
    }
}

/// Every line is indented, so that no text of the manifest's can pass for a question. Quoted text stays whole.
fn wrapped(f: &mut fmt::Formatter<'_>, bullet: &str, text: &str) -> fmt::Result {
    f.write_str(bullet)?;
    let (mut column, mut is_quoted) = (bullet.len(), false);
    let text = visible(text);
    let words = text.split(|c| {
        is_quoted ^= matches!(c, '`' | '"');
        c == ' ' && !is_quoted
    });
    for word in words {
        let width = word.chars().count().saturating_add(1);
        if column > bullet.len() && column.saturating_add(width) > WIDTH {
            column = bullet.len();
            write!(f, "\n{:column$}", "")?;
        }
        write!(f, " {word}")?;
        column = column.saturating_add(width);
    }
    writeln!(f)
}
