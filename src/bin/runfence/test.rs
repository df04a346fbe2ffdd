//! `runfence test`

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use runfence::Manifest;
use runfence::review::{json_string, visible};
use runfence::scenario::{CaseReport, Runner, Scenario, StepReport};

use crate::exit::{Failure, Status};
use crate::input::{is_stdin, load_manifest, name, read_text};
use crate::key_file::KeyFile;
use crate::output::{Output, notice};

const OBSERVE_MODE: &str = "OBSERVE MODE, not all is enforced";

/// Run scenarios against their manifests
///
/// A step that fails prints its line, what was expected, what happened and why. Exits 1 if a step fails, and 2
/// if a scenario or manifest cannot be used.
#[derive(clap::Args)]
pub struct Args {
    /// Scenarios, in YAML or JSON; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Use this manifest in place of each file's. A case that has its own keeps it
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,

    /// Print one line of JSON for each step: file, case, step, verdict, rule and ok
    #[arg(long)]
    json: bool,

    /// Print every step, not only those that fail or have no `expect`
    #[arg(long, short, conflicts_with = "json")]
    verbose: bool,

    /// Write the log of every run to this file, replacing it
    #[arg(long, value_name = "FILE")]
    audit: Option<PathBuf>,

    #[command(flatten)]
    keys: KeyFile,
}

#[derive(Default)]
struct Totals {
    cases: usize,
    steps: usize,
    failed: usize,
    observed: usize,
    unusable: usize,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let runner =
        Runner::new(&args.keys.load()?).map_err(|error| Failure::new(format!("--key-file: {error}")))?;
    let mut runner = if args.audit.is_some() { runner.keep_log() } else { runner };
    let manifest = args.manifest.as_deref().map(load_manifest).transpose()?;
    let mut inputs = [&args.files[..], args.manifest.as_slice(), args.keys.path().as_slice()].concat();
    let scenarios: Vec<_> =
        args.files.iter().map(|path| load(path, manifest.as_ref(), &mut inputs)).collect();
    let mut audit = args.audit.as_deref().map(|path| AuditFile::create(path, &inputs)).transpose()?;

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
            if args.json { print_json(path, &case, out) } else { print_case(path, &case, args.verbose, out) }
        }
    }
    audit.map(AuditFile::close).transpose()?;
    if !args.json && (totals.cases > 0 || totals.unusable == 0) {
        writeln!(out, "\n{}", totals.summary());
    }
    Ok(if totals.unusable > 0 { Status::Unusable } else { Status::finding_if(totals.failed > 0) })
}

/// Reads a scenario and the manifests that it names, whose paths it adds to `inputs`.
fn load(path: &Path, manifest: Option<&Manifest>, inputs: &mut Vec<PathBuf>) -> Result<Scenario, Failure> {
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
        inputs.push(file.clone());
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

fn print_json(path: &Path, case: &CaseReport, out: &mut Output) {
    let (file, name) = (json_string(&path.to_string_lossy()), json_string(case.name()));
    if case.is_observed() {
        notice(format!("runfence: {OBSERVE_MODE}: {}", visible(case.name())));
    }
    for (step, number) in case.steps().iter().zip(1..) {
        let (verdict, ok) = (step.verdict(), step.passed());
        let rule = step.rule().map_or_else(|| "null".to_owned(), |rule| format!("\"{rule}\""));
        write!(
            out,
            r#"{{"file":{file},"case":{name},"step":{number},"verdict":"{verdict}","rule":{rule},"ok":{ok}"#
        );
        if let Some(reason) = step.would_deny() {
            write!(out, r#","would_deny":"{}""#, reason.rule());
        }
        writeln!(out, "}}");
        if !ok {
            out.flush();
            notice(describe(path, number, step));
        }
    }
}

impl Totals {
    fn add(&mut self, case: &CaseReport) {
        self.cases += 1;
        self.steps += case.steps().len();
        self.failed += case.steps().iter().filter(|step| !step.passed()).count();
        self.observed += usize::from(case.is_observed());
    }

    fn refuse(&mut self, failure: &Failure, out: &mut Output) {
        self.unusable += 1;
        out.report(failure);
    }

    fn summary(&self) -> String {
        let count =
            |number: usize, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
        let mut line =
            format!("{}, {}, {} failed", count(self.cases, "case"), count(self.steps, "step"), self.failed);
        if self.unusable > 0 {
            line += &format!(", {}", count(self.unusable, "error"));
        }
        if self.observed > 0 {
            line += &format!("; {} in {OBSERVE_MODE}", count(self.observed, "case"));
        }
        line
    }
}

struct AuditFile<'a> {
    path: &'a Path,
    writer: BufWriter<File>,
}

impl<'a> AuditFile<'a> {
    fn create(path: &'a Path, inputs: &[PathBuf]) -> Result<Self, Failure> {
        if is_stdin(path) {
            return Err(Failure::new("--audit needs a file: standard output has the report"));
        }
        // In `--audit *.yaml` the first scenario lands here, and is no input at all.
        let is_yaml = path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
        let is_input =
            |real: &PathBuf| inputs.iter().any(|input| input.canonicalize().is_ok_and(|it| it == *real));
        if path.canonicalize().is_ok_and(|real| is_yaml || is_input(&real)) {
            return Err(Failure::in_file(
                path,
                "--audit would overwrite this file; name one such as audit.jsonl",
            ));
        }
        let file = File::create(path).map_err(|error| unwritable(path, error))?;
        Ok(Self { path, writer: BufWriter::new(file) })
    }

    fn write(&mut self, lines: &str) -> Result<(), Failure> {
        self.writer.write_all(lines.as_bytes()).map_err(|error| unwritable(self.path, error))
    }

    fn close(mut self) -> Result<(), Failure> {
        self.writer.flush().map_err(|error| unwritable(self.path, error))
    }
}

fn unwritable(path: &Path, error: io::Error) -> Failure {
    Failure::in_file(path, format!("cannot write the file: {error}"))
}
