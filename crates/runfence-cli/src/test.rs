//! `runfence test`

use std::path::{Path, PathBuf};

use runfence::review::visible;
use runfence::scenario::{CaseReport, Runner, Scenario, StepReport};
use runfence::{Manifest, Rule};
use serde::Serialize;

use crate::audit_file::AuditFile;
use crate::exit::{Failure, Status};
use crate::input::{is_stdin, load_manifest, name, raw_name, read_text};
use crate::key_file::{read_keys, test_key};
use crate::output::{Output, notice};
use crate::report::counted;

const OBSERVE_MODE: &str = "OBSERVE MODE, not all is enforced";

/// The end of `--help`.
const DETAILS: &str = "\
A file or case that cannot be used is reported, and the rest still run. A step that observe mode
lets through is always printed. Each run is finished when its case ends. Nonces and times are
predictable, so do not give --key-file keys that guard anything. Anyone can sign with the public
test key, so the log readers accept it only with --test-key.

With --json, the reasons for failures go to standard error, and each step has:
  - file, case, step: the scenario's path or `<stdin>`, the case's name, and the step's number from
    1
  - verdict, rule: what the step got
  - ok: whether that is what it expected
  - would_deny: the rule that observe mode did not enforce. It is absent from other steps";

/// Run scenarios against their manifests
///
/// A step that fails prints its line, what was expected, what happened and why. Exits 1 if a step fails, and 2
/// if a scenario or manifest cannot be used.
#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// Scenarios, in YAML or JSON; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Use this manifest in place of each file's. A case that has its own keeps it
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,

    /// Print one JSON object for each step: file, case, step, verdict, rule and ok
    #[arg(long)]
    json: bool,

    /// Print every step, not only those that fail or have no `expect`
    #[arg(long, short, conflicts_with = "json")]
    verbose: bool,

    /// Write the log of every run to this file. It replaces only an earlier test's log under the same key
    #[arg(long, value_name = "FILE")]
    audit: Option<PathBuf>,

    /// The keys to sign with, as `runfence keygen` writes them [default: the public test key]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

#[derive(Default)]
struct Totals {
    cases: u64,
    steps: u64,
    failed: u64,
    observed: u64,
    unusable: u64,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let keys = args.key_file.as_deref().map_or_else(test_key, read_keys)?;
    let runner = Runner::new(&keys).map_err(|error| Failure::new(format!("--key-file: {error}")))?;
    let mut runner = if args.audit.is_some() { runner.keep_log() } else { runner };
    let manifest = args.manifest.as_deref().map(load_manifest).transpose()?;
    let scenarios: Vec<_> = args.files.iter().map(|path| load(path, manifest.as_ref())).collect();
    let mut audit = args.audit.as_deref().map(|path| AuditFile::create(path, &keys)).transpose()?;

    let mut totals = Totals::default();
    for (path, scenario) in args.files.iter().zip(scenarios) {
        let Ok(scenario) = scenario.map_err(|failure| totals.refuse(&failure, out)) else { continue };
        if !args.json {
            writeln!(out, "{}", name(path));
        }
        for case in runner.run(&scenario) {
            let Ok(case) = case.map_err(|error| totals.refuse(&Failure::load(path, &error), out)) else {
                continue;
            };
            totals.add(&case);
            audit.iter_mut().try_for_each(|audit| audit.write(case.log()))?;
            if args.json { print_json(path, &case, out)? } else { print_case(path, &case, args.verbose, out) }
        }
    }
    audit.map(AuditFile::close).transpose()?;
    if !args.json && (totals.cases > 0 || totals.unusable == 0) {
        writeln!(out, "\n{}", totals.summary());
    }
    Ok(if totals.unusable > 0 { Status::Unusable } else { Status::finding_if(totals.failed > 0) })
}

/// Reads a scenario and the manifests that it names.
fn load(path: &Path, manifest: Option<&Manifest>) -> Result<Scenario, Failure> {
    let text = read_text(path, Scenario::MAX_BYTES)?;
    let loaded = match manifest {
        Some(manifest) => Scenario::from_yaml_under(&text, manifest),
        None => Scenario::from_yaml(&text),
    };
    let mut scenario = loaded.map_err(|error| Failure::load(path, &error))?;
    for written in scenario.missing_manifests() {
        let file = path.with_file_name(&written);
        // Only the command line can ask for standard input.
        let file = if is_stdin(&file) { Path::new(".").join(file) } else { file };
        let whose = |failure: Failure| failure.with_note(format!("the manifest of {}", name(path)));
        scenario.supply_manifest(&written, load_manifest(&file).map_err(whose)?);
    }
    Ok(scenario)
}

fn describe(path: &Path, number: usize, step: &StepReport) -> String {
    let failed = if step.passed() { "" } else { " FAILED" };
    format!("{}:{}: step {number}{failed}: {step}", name(path), step.line())
}

fn print_case(path: &Path, case: &CaseReport, verbose: bool, out: &mut Output) {
    let mark = if case.passed() { "ok  " } else { "FAIL" };
    let mode = if case.is_observed() { format!("[{OBSERVE_MODE}] ") } else { String::new() };
    writeln!(out, "  {mark}  {mode}{}", visible(case.name()));
    for (step, number) in case.steps().iter().zip(1..).filter(|(step, _)| verbose || step.is_notable()) {
        describe(path, number, step).lines().for_each(|line| writeln!(out, "        {line}"));
    }
}

/// A step as `--json` prints it.
#[derive(Serialize)]
struct Line<'a> {
    file: &'a str,
    case: &'a str,
    step: usize,
    verdict: &'static str,
    rule: Option<&'static str>,
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    would_deny: Option<&'static str>,
}

fn print_json(path: &Path, case: &CaseReport, out: &mut Output) -> Result<(), Failure> {
    let file = raw_name(path);
    if case.is_observed() {
        notice(format!("runfence: {OBSERVE_MODE}: {}", visible(case.name())));
    }
    for (step, number) in case.steps().iter().zip(1..) {
        out.json(&Line {
            file: &file,
            case: case.name(),
            step: number,
            verdict: step.verdict().as_str(),
            rule: step.rule().map(Rule::as_str),
            ok: step.passed(),
            would_deny: step.would_deny().map(|reason| reason.rule().as_str()),
        })?;
        if !step.passed() {
            out.flush();
            notice(describe(path, number, step));
        }
    }
    Ok(())
}

impl Totals {
    fn add(&mut self, case: &CaseReport) {
        self.cases += 1;
        self.steps += case.steps().len() as u64;
        self.failed += case.steps().iter().filter(|step| !step.passed()).count() as u64;
        self.observed += u64::from(case.is_observed());
    }

    fn refuse(&mut self, failure: &Failure, out: &mut Output) {
        self.unusable += 1;
        out.report(failure);
    }

    fn summary(&self) -> String {
        let mut line = format!(
            "{}, {}, {} failed",
            counted(self.cases, "case"),
            counted(self.steps, "step"),
            self.failed
        );
        if self.unusable > 0 {
            line += &format!(", {}", counted(self.unusable, "error"));
        }
        if self.observed > 0 {
            line += &format!("; {} in {OBSERVE_MODE}", counted(self.observed, "case"));
        }
        line
    }
}
