//! `runfence sandbox`

use std::fmt;
use std::path::PathBuf;

use runfence::review::visible;
use runfence::{Mount, SandboxGap, SandboxPlan};
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::exit::{Failure, Status};
use crate::input::load_manifest;
use crate::output::Output;
use crate::report::Report;

/// The end of `--help`.
const DETAILS: &str = "\
With --json, the fields are:
  - mounts: each has a `path`, a `kind`, and the host's path as `source`
  - working_directory: where commands start
  - limits: `lifetime_seconds`, `memory_bytes`, `cpu_millis`, `cpu_seconds`, `max_processes` and
    `disk_bytes`
  - run_gaps, gaps: what `runfence run` does not enforce, and what the bare command does not. Each
    has its manifest `key` and a `detail`
  - bubblewrap_args: the arguments for `bwrap`, to which the command's words are added";

/// Print the sandbox that a manifest asks for
///
/// Shows its mounts and limits, what it cannot enforce, and the bubblewrap command. It starts nothing.
#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// A manifest, in YAML or JSON; `-` is standard input
    file: PathBuf,

    /// Keep disposable folders under this absolute path, so that a run's commands share them
    /// [default: in memory, for one command]
    #[arg(long, value_name = "DIR")]
    run_dir: Option<String>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let (plan, run_directory) = (SandboxPlan::new(&load_manifest(&args.file)?), args.run_dir.as_deref());
    let command = plan.bubblewrap_lines(run_directory).map_err(Failure::new)?;
    out.show(&Shown { plan, run_directory, command }, args.json)
}

/// A plan, whose text ends in a command that can be pasted into a shell.
struct Shown<'a> {
    plan: SandboxPlan,
    run_directory: Option<&'a str>,
    /// Bubblewrap's arguments, in groups that belong together.
    command: Vec<Vec<String>>,
}

impl Shown<'_> {
    fn lifetime_seconds(&self) -> Option<u64> {
        self.plan.lifetime().map(|lifetime| lifetime.as_secs())
    }
}

impl Report for Shown<'_> {}

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plan = &self.plan;
        writeln!(f, "Mounts")?;
        for mount in plan.mounts() {
            writeln!(f, "  {:<11} {}", mount.kind(), shell_word(mount.path()))?;
        }
        writeln!(f, "\nLimits")?;
        for (name, limit, unit) in [
            ("lifetime", self.lifetime_seconds(), "s"),
            ("memory", plan.memory_bytes().map(|bytes| bytes >> 20), "MiB"),
            ("CPU", plan.cpu_millis(), "thousandths of a core"),
            ("processes", Some(plan.max_processes()), "at once"),
            ("disk", Some(plan.disk_bytes() >> 20), "MiB"),
        ] {
            writeln!(f, "  {name:<11} {}", limit.map_or("none".into(), |limit| format!("{limit} {unit}")))?;
        }
        writeln!(
            f,
            "\nUnder `runfence run`, commands also get a view of the project, and no capabilities and none of the \
             host's processes. They reach only the allowed hosts, through a proxy. Closed files are hidden, and changes \
             to closed paths are left out."
        )?;
        writeln!(f, "\nNot enforced by `runfence run`")?;
        plan.run_gaps().iter().try_for_each(|gap| writeln!(f, "  - {gap}"))?;
        writeln!(f, "\nNot enforced by the bare command below, which does less")?;
        plan.gaps().iter().try_for_each(|gap| writeln!(f, "  - {gap}"))?;
        writeln!(f, "\nCommand\n  env -i \"$(command -v bwrap)\" \\")?;
        for words in &self.command {
            let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
            writeln!(f, "    {} \\", words.join(" "))?;
        }
        writeln!(f, "    \"$@\"")
    }
}

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let plan = &self.plan;
        let mount = |mount: &Mount| json!({"path": mount.path(), "kind": mount.kind().as_str(), "source": mount.source(self.run_directory)});
        let gap = |gap: &SandboxGap| json!({"key": gap.key(), "detail": gap.detail()});
        let all = json!({
            "mounts": plan.mounts().iter().map(mount).collect::<Vec<_>>(),
            "working_directory": plan.working_directory(),
            "limits": {
                "lifetime_seconds": self.lifetime_seconds(),
                "memory_bytes": plan.memory_bytes(),
                "cpu_seconds": plan.cpu_seconds(),
                "cpu_millis": plan.cpu_millis(),
                "max_processes": plan.max_processes(),
                "disk_bytes": plan.disk_bytes(),
            },
            "gaps": plan.gaps().iter().map(gap).collect::<Vec<_>>(),
            "run_gaps": plan.run_gaps().iter().map(gap).collect::<Vec<_>>(),
            "bubblewrap_args": self.command.concat(),
        });
        all.serialize(serializer)
    }
}

/// One word for a shell, with nothing in it that could steer a terminal.
fn shell_word(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-_.:=".contains(&byte);
    if !word.is_empty() && word.bytes().all(is_plain) {
        return word.into();
    }
    if visible(word) == word {
        return format!("'{}'", word.replace('\'', r"'\''"));
    }
    // Octal, because some shells read more than two digits after `\x`. Even the quote is escaped so: a shell
    // that lacks `$'..'` then sees a wrong path, but still one word.
    let spell = |byte| if is_plain(byte) { char::from(byte).into() } else { format!("\\{byte:03o}") };
    format!("$'{}'", word.bytes().map(spell).collect::<String>())
}
