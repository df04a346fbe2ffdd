//! runfence beside Cedar, regorus, jsonwebtoken and Biscuit. docs/performance.md has the method.

mod approvals;
mod calls;
mod chart;
mod heap;
mod host;
mod measure;
mod report;
mod runs;
mod tokens;

use std::process::ExitCode;
use std::time::Duration;

use crate::calls::cedar::Cedar;
use crate::calls::fence::{Fence, MANY_MORE};
use crate::calls::rego::{BY_PREFIX, BY_REGEX, Rego};
use crate::calls::{AMPLE, deciding};
use crate::measure::Entry;
use crate::tokens::verifying;

const USAGE: &str = "usage: runfence-peers [--json] [--quick] [--chart FILE]
       runfence-peers --repeat WORKLOAD STEPS

  --json     end with one line of JSON that holds the ratios
  --quick    check agreement, and run each measurement once; the figures mean little
  --chart    write the median times to FILE as SVG
  --repeat   run one workload alone, in whole batches, for a profiler";

const TIME_FOR_WORKLOADS: Duration = Duration::from_secs(22);
const TIME_FOR_THREADS: Duration = Duration::from_secs(6);

/// A name, the steps in a batch, and how to set it up.
type Recipe = (&'static str, usize, fn() -> Box<dyn measure::Workload>);

const WORKLOADS: [Recipe; 15] = [
    ("decide", 64, || Box::new(Fence::new(0, AMPLE))),
    ("decide_large", 64, || Box::new(Fence::new(MANY_MORE, AMPLE))),
    ("after_hold", 64, || Box::new(Fence::after_a_hold())),
    ("sealed", 64, || {
        let mut fence = Fence::new(0, AMPLE);
        Box::new(move || fence.whole_call())
    }),
    ("log_macs", 64, || Box::new(calls::fence::log_macs())),
    ("cedar", 64, || Box::new(deciding(Cedar::new(AMPLE)))),
    ("regorus", 64, || Box::new(deciding(Rego::new(BY_PREFIX, AMPLE)))),
    ("regorus_regex", 16, || Box::new(deciding(Rego::new(BY_REGEX, AMPLE)))),
    ("credential", 64, || Box::new(verifying::<tokens::fence::Fence>())),
    ("jwt_aws_lc", 64, || Box::new(verifying::<tokens::jwt::OnAwsLc>())),
    ("jwt_rust_crypto", 64, || Box::new(verifying::<tokens::jwt::OnRustCrypto>())),
    ("biscuit", 4, || Box::new(verifying::<tokens::biscuit::Biscuits>())),
    ("approval", 16, || Box::new(approvals::Redeeming::new())),
    ("approved_call", 16, || Box::new(approvals::ApprovedCall::new())),
    ("approval_floor", 16, || Box::new(approvals::floor())),
];

fn set_up((name, batch, make): Recipe) -> Entry {
    Entry { name, batch, work: make() }
}

#[derive(Default)]
struct Options<'a> {
    json: bool,
    quick: bool,
    chart: Option<&'a str>,
}

fn options<'a>(mut args: &[&'a str]) -> Result<Options<'a>, String> {
    let mut options = Options::default();
    loop {
        match args {
            [] => return Ok(options),
            ["--json", rest @ ..] => (options.json, args) = (true, rest),
            ["--quick", rest @ ..] => (options.quick, args) = (true, rest),
            ["--chart", file, rest @ ..] => (options.chart, args) = (Some(*file), rest),
            [other, ..] => return Err(format!("`{other}` is unknown here, or lacks a value\n\n{USAGE}")),
        }
    }
}

fn compare(options: &Options<'_>) -> Result<(), String> {
    let (calls, tokens) = (calls::check_agreement(), tokens::check_agreement());
    println!("runfence, Cedar and regorus agree on {calls} calls.");
    println!("runfence, jsonwebtoken and Biscuit agree on {tokens} tokens.");
    if cfg!(debug_assertions) {
        println!("This is not a release build, so its times mean nothing.");
    }

    let time = |full| if options.quick { Duration::ZERO } else { full };
    let timings = measure::interleave(&mut WORKLOADS.map(set_up), time(TIME_FOR_WORKLOADS));
    report::print_tables(&timings);

    println!("\nAn idle run keeps {:.0} bytes.", runs::idle_bytes());
    let speedup = runs::two_threads(time(TIME_FOR_THREADS));
    println!(
        "Two threads make {:.2} times the calls of one, and {:.2} with an enforcer each.",
        speedup.one_enforcer, speedup.two_enforcers
    );

    if let Some(file) = options.chart {
        std::fs::write(file, chart::svg(&timings))
            .map_err(|cause| format!("cannot write {file}: {cause}"))?;
    }
    if options.json {
        println!("{}", report::json(&timings));
    }
    Ok(())
}

fn repeat(name: &str, steps: &str) -> Result<(), String> {
    let steps: usize = steps.parse().map_err(|_| format!("`{steps}` is not a number of steps"))?;
    let recipe = WORKLOADS.into_iter().find(|(known, ..)| *known == name).ok_or_else(|| {
        format!("there is no workload `{name}`; there are {}", WORKLOADS.map(|(name, ..)| name).join(", "))
    })?;
    let mut entry = set_up(recipe);
    (0..steps.div_ceil(entry.batch)).for_each(|_| entry.run_batch());
    Ok(())
}

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    let outcome = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        ["--repeat", name, steps] => repeat(name, steps),
        ref args => options(args).and_then(|options| compare(&options)),
    };
    if let Err(message) = outcome {
        eprintln!("{message}");
        return ExitCode::from(2);
    }
    ExitCode::SUCCESS
}
