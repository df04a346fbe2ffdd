//! `runfence learn`

use crate::exit::{Failure, Status};
use crate::logs::ProfileLogs;
use crate::logs::learn::Learner;
use crate::output::Output;

/// The end of `--help`.
const DETAILS: &str = "\
How each part is learned, where * needs full payloads:
  - Tools: those that were called. A declared write stays one, and a denied tool that was tried
    stays denied.
  - Arguments*: types, `optional`, the exact range of numbers, the longest array, and members to
    four levels. A string's `max_length` is the next power of two, from 16.
  - Enums*: up to five short strings, seen in at least three calls and twice as many calls as
    values.
  - bind*: an argument or fact that always equalled the run's tenant, user or id.
  - url*: an argument that was always a URL. Its hosts are listed.
  - path*: an argument with a name such as `path`, `file` or `dir`, or whose absolute paths the run
    also opened. It is `write` for a declared write, or for a tool with a name such as `edit_file`.
  - Hosts: each with its methods, scheme, port and tools. Also* up to eight path prefixes, of up to
    three segments, that stop before an id, and the hosts that replies linked to.
  - Folders: the folder of a file with an extension, and any other path itself. More than eight in
    one folder become that folder.
  - Budgets: the most calls, retries, redirects and spend of one run, and the most calls to each
    tool that writes or is held. The size of results is rounded up, and the lifetime is doubled.

An argument named `command`, `cmd` or `argv` gets* one entry for each program or subcommand. The
constraint is `shell` if some command was more than plain words, and `argv` otherwise:
  - With up to four operands, only the words that were seen are allowed.
  - With more, or a glob, any path in the working directory is allowed, which becomes readable, and
    so are the 32 commonest other words. If they were seen, so are numbers such as `-20`, and text
    with a blank or a mark such as `|`. For a program that is named like one that writes, such as
    `rm` or `sed -i`, the directory becomes writable. Without a working directory, any words are
    allowed.
  - A variable gets its values, or any value if it had more than four. A redirection gets its
    folder.
  - A script with a part that cannot be known, such as `cat $FILE`, is allowed by its exact text,
    for up to 32 scripts of up to 200 bytes.
  - A list with `python`, `make` or `grep -r` can reach closed files, so it needs a sandbox.
    `runfence lint` says which entries run anything.

If arguments tell a tool's held calls from its others, its rule gets `approval: {unless: ...}`
around the others. If none do, as with a quota, a source, a label or a log of digests, every call to
the tool is held, and a DECIDE comment names the rule and the key to put back. A hold that
unattended mode skipped counts as a hold. Higher quorums become `when` entries if one number
explains them, and otherwise the highest applies to all.

These are never learned, even if the logged manifest allowed them:
  - Cloud metadata, private addresses, internal names, and names that resolved to a private address.
  - Sensitive paths, and commands or enum values that name one or a private destination. A log does
    not show what a command did with a path, so one that is closed only to writing, such as `.git`,
    counts there too.
  - `/`, a home folder, or a system folder such as `/etc`. A file directly in one, or in a hidden
    folder, is listed by itself.
  - Wildcards, `network.default: allow`, observe mode and unattended mode.

With --json, the fields are:
  - manifest: the learned manifest, as YAML text
  - left_out, decide: sentences on what was not learned, and on what a person must decide
  - verified: whether the log was checked with its key
  - mode: `observe` if a run in the report was in observe mode, and otherwise `enforce`
  - incomplete: present, and true, only if a run lacks events at a torn line";

/// Write the tightest reasonable manifest that allows what logs show
///
/// It learns from what was allowed, held, or let through by observe mode, and never learns metadata, private
/// addresses or sensitive paths. Comments give the evidence, and `DECIDE` marks what is left to a person. Logs
/// made with `audit: {payloads: full}` also give constraints on arguments.
#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    #[command(flatten)]
    logs: ProfileLogs,

    /// Print one JSON object: the manifest as YAML text, what was left out, and what must be decided
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let mut learner = Learner::default();
    let log = args.logs.read(|event| learner.add(event))?;
    out.show(&learner.finish(&log).map_err(Failure::new)?, args.json)
}
