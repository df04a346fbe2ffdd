//! The ratios, and the tables that show them.

use crate::measure::Timing;

/// A name, and the workloads whose times are its numerator and its denominator.
type Ratio = (&'static str, &'static str, &'static str);

const RATIOS: [Ratio; 8] = [
    ("sealed_vs_cedar", "cedar", "sealed"),
    ("sealed_vs_regorus", "regorus", "sealed"),
    ("decide_vs_cedar", "cedar", "decide"),
    ("decide_vs_regorus", "regorus", "decide"),
    ("credential_vs_jwt", "jwt", "credential"),
    ("after_hold_over_decide", "after_hold", "decide"),
    ("large_over_small", "decide_large", "decide"),
    ("approval_over_floor", "approval", "approval_floor"),
];

/// The time of the workload `name`. For `jwt`, it is that of the faster backend.
pub fn median_ns(timings: &[Timing], name: &str) -> f64 {
    if name == "jwt" {
        return median_ns(timings, "jwt_aws_lc").min(median_ns(timings, "jwt_rust_crypto"));
    }
    timings.iter().find(|timing| timing.name == name).expect("a ratio names its workloads").median_ns
}

fn value((_, over, under): Ratio, timings: &[Timing]) -> f64 {
    median_ns(timings, over) / median_ns(timings, under)
}

/// Prints Markdown.
pub fn print_tables(timings: &[Timing]) {
    println!("\n| {:<17} | Median, ns | 99th percentile, ns | Allocations |", "Workload");
    println!("|{:-<19}|{:->11}:|{:->20}:|{:->12}:|", "", "", "", "");
    for Timing { name, median_ns, p99_ns, allocations } in timings {
        println!(
            "| {:<17} | {median_ns:>10.0} | {p99_ns:>19.0} | {allocations:>11.1} |",
            format!("`{name}`")
        );
    }

    println!("\n| {:<24} | {:<29} | Result |", "Ratio", "Time over time");
    println!("|{:-<26}|{:-<31}|{:->7}:|", "", "", "");
    for ratio @ (name, over, under) in RATIOS {
        let (name, fraction) = (format!("`{name}`"), format!("`{over}` / `{under}`"));
        println!("| {name:<24} | {fraction:<29} | {:>6.2} |", value(ratio, timings));
    }
}

pub fn json(timings: &[Timing]) -> String {
    let members = RATIOS.map(|ratio @ (name, ..)| format!(r#""{name}":{:.3}"#, value(ratio, timings)));
    format!("{{{}}}", members.join(","))
}
