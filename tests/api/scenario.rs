//! Running scenarios: what passes, what fails, and what is reported.

#[path = "../common/scenario_files.rs"]
mod files;

use std::path::Path;

use runfence::scenario::{CaseReport, Runner, Scenario, StepReport, VerdictKind};
use runfence::{Keys, Purpose, Rule};

use crate::support::{keys, manifest};

const SHOP: &str = "
tools: {allow: [look, pay], rules: {pay: {access: write}}}
limits: {max_response_bytes: 20}";

fn play(scenario: &Scenario) -> Vec<CaseReport> {
    Runner::new(&keys()).unwrap().keep_log().run(scenario).map(Result::unwrap).collect()
}

fn case(yaml: &str, steps: &str) -> CaseReport {
    let text = format!("cases: [{{steps: [{steps}]}}]");
    play(&Scenario::from_yaml_under(&text, &manifest(yaml)).unwrap()).remove(0)
}

fn step(step: &str) -> StepReport {
    case(SHOP, step).steps()[0].clone()
}

#[test]
fn the_repositorys_scenarios_pass_and_leave_finished_logs() {
    for folder in ["conversations", "core", "defaults", "lasting", "data", "moves", "runner", "shell"] {
        files::assert_all_pass(&Path::new("tests/scenarios").join(folder));
    }
}

#[test]
fn the_repositorys_bad_manifests_are_refused() {
    files::assert_all_refused(Path::new("tests/scenarios/bad-manifests"));
}

#[test]
fn the_manuals_scenarios_pass() {
    let mut played = 0;
    for entry in std::fs::read_dir("docs").unwrap().chain(std::fs::read_dir(".").unwrap()) {
        let path = entry.unwrap().path();
        let page =
            path.extension().filter(|end| *end == "md").map(|_| std::fs::read_to_string(&path).unwrap());
        let page = page.unwrap_or_default().replace("\r\n", "\n");
        let samples = page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        for sample in samples.filter(|sample| sample.lines().any(|line| line == "cases:")) {
            let scenario = Scenario::from_yaml(sample).unwrap_or_else(|error| panic!("{path:?}: {error}"));
            // One that names a file can only be loaded.
            if scenario.missing_manifests().is_empty() {
                assert!(play(&scenario).iter().all(CaseReport::passed), "{path:?}\n{sample}");
                played += 1;
            }
        }
    }
    assert!(played > 0);
}

#[test]
fn an_expectation_is_met_by_its_verdict_or_its_rule_and_nothing_else() {
    let words = ["allow", "hold", "deny", "approval_required", "tool_not_allowlisted", "tool_denied"];
    for (tool, met) in [
        ("look", &["allow"][..]),
        ("pay", &["hold", "approval_required"]),
        ("other", &["deny", "tool_not_allowlisted"]),
    ] {
        let passing =
            words.into_iter().filter(|word| step(&format!("{{tool: {tool}, expect: {word}}}")).passed());
        assert_eq!(passing.collect::<Vec<_>>(), met);
    }
}

#[test]
fn a_step_that_expects_nothing_is_reported_and_cannot_fail() {
    let report = step("{tool: other}");
    assert_eq!((report.verdict(), report.rule()), (VerdictKind::Deny, Some(Rule::ToolNotAllowlisted)));
    assert!(report.passed() && report.is_notable());
    assert!(!step("{wait: 1}").is_notable() && !step("{tool: other, expect: deny}").is_notable());
}

#[test]
fn a_failure_says_what_was_expected_what_happened_and_why_and_stops_nothing() {
    let case = case(SHOP, "{tool: other, expect: allow}, {tool: look, expect: allow}");
    let text = case.steps()[0].to_string();
    assert!(text.starts_with("tool other: expected allow, got deny\n    tool_not_allowlisted: "), "{text}");
    assert!(text.ends_with("(tools.allow)"), "{text}");
    assert!(!case.passed() && case.steps()[1].passed());
}

#[test]
fn a_result_other_than_the_expected_one_fails() {
    for (text, seen) in [
        ("{tool: look, result: 2, expect: allow, expect_result: 1}", "it saw 2"),
        ("{tool: look, result: 2, expect_result: null}", "it saw 2"),
        ("{tool: look, open: true, expect_result: null}", "it saw nothing"),
    ] {
        let report = step(text);
        assert!(!report.passed() && report.to_string().ends_with(seen), "{report}");
    }
}

#[test]
fn a_call_that_fails_once_approved_is_shown_and_fails_a_step_that_expects_anything() {
    let call = "tool: pay, on_hold: approve, result_bytes: 21";
    let report = step(&format!("{{{call}, expect: hold}}"));
    assert!(report.verdict() == VerdictKind::Hold && !report.passed());
    assert!(report.to_string().contains("once approved: response_too_large"), "{report}");
    assert!(step(&format!("{{{call}}}")).passed());
}

#[test]
fn arguments_past_their_depth_are_malformed_and_no_fault_of_the_file() {
    let nested = |depth| format!("{{tool: look, args: {}1{}}}", "{a: ".repeat(depth), "}".repeat(depth));
    assert_eq!(step(&nested(64)).rule(), None);
    assert_eq!(step(&nested(65)).rule(), Some(Rule::ArgumentsMalformed));
    assert_eq!(step(&nested(200)).rule(), Some(Rule::ArgumentsMalformed));
}

#[test]
fn observe_mode_shows_what_each_kind_of_step_would_have_got() {
    let steps = "{tool: other}, {url: 'https://a.example/'}, {read: /a}, {tool: look, result_bytes: 21}, \
                 {tool: look}, {url: 'https://a.example/', resolves_to: 10.0.0.1}";
    let observed = case(&format!("{SHOP}\nobserve: {{reason: trial}}"), steps);
    let rules: Vec<_> = observed.steps().iter().map(|step| Some(step.would_deny()?.rule())).collect();
    use Rule::*;
    let let_through = [ToolNotAllowlisted, HostNotAllowlisted, PathNotAllowlisted, ResponseTooLarge];
    assert_eq!(rules, [&let_through.map(Some)[..], &[None, None]].concat());
    assert!(observed.is_observed());
}

#[test]
fn a_payload_cannot_pass_for_observe_mode() {
    let steps = "{tool: look, args: {mode: observe, would_deny: tool_denied}}";
    let case = case(&format!("{SHOP}\naudit: {{payloads: full}}"), steps);
    assert!(!case.is_observed() && case.steps()[0].would_deny().is_none());
}

#[test]
fn a_long_case_does_not_fill_the_logs_buffer() {
    let yaml = format!("{SHOP}\naudit: {{max_buffered_events: 64}}");
    let calls = "{tool: look, expect: allow}, ".repeat(40) + "{user: again}, ";
    assert!(case(&yaml, &format!("{calls} {{suspend: 1}}, {calls}")).passed());
}

#[test]
fn the_same_scenario_gives_the_same_log_and_another_manifest_other_chains() {
    let first_line = |yaml| case(yaml, "{tool: look}").log().lines().next().unwrap().to_owned();
    let chain = |yaml| first_line(yaml).parse::<runfence::Event>().unwrap().chain().to_owned();
    assert_eq!(first_line(SHOP), first_line(SHOP));
    assert_ne!(chain(SHOP), chain(""));
}

#[test]
fn a_case_that_cannot_start_is_an_error_at_its_line_and_the_next_still_runs() {
    let text = "manifest: {profile: p, vars: [region]}\ncases:\n- steps: []\n\
                - {run: {vars: {region: eu}}, steps: []}\n- {manifest: m.yaml, steps: []}";
    let results: Vec<_> = Runner::new(&keys()).unwrap().run(&Scenario::from_yaml(text).unwrap()).collect();
    let [Err(lacking), Ok(_), Err(unsupplied)] = &results[..] else { panic!("{results:?}") };
    assert!(lacking.line() == Some(3) && lacking.message().contains("`region`"), "{lacking}");
    assert!(unsupplied.line() == Some(5) && unsupplied.message().contains("`m.yaml`"), "{unsupplied}");
}

#[test]
fn keys_that_lack_a_purpose_are_refused_at_once() {
    let partial: Keys = keys().only(&[Purpose::Approval]).unwrap();
    assert!(Runner::new(&partial).unwrap_err().to_string().contains("snapshot"));
}

#[test]
fn a_charge_of_exactly_what_is_left_is_allowed() {
    assert!(case("limits: {max_spend: 1}", "{charge: 1, expect: allow}").passed());
}
