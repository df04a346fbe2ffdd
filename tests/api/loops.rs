//! The limits that end a loop, and the gate before a call to the model.

use runfence::{NewChild, Rule, Run, ToolCall, ToolResult};

use crate::lasting_store::{Store, replica};
use crate::support::{VerdictExt, at, call, drain, manifest, new_run, start};

const TOOLS: &str = "tools: {allow: [look, pay], rules: {pay: {access: write}}}\n";

/// How many calls that each differ from the last get past the loop limits, of at most 3,000.
fn different_calls(run: &Run, tool: &str) -> usize {
    let passes = |n: &usize| {
        drain(run);
        call(run, tool, &format!(r#"{{"n":{n}}}"#)) != Some(Rule::TurnBudgetExhausted)
    };
    (0..3000).take_while(passes).count()
}

fn identical_calls(run: &Run, tool: &str, args: &str) -> usize {
    (0..200).take_while(|_| call(run, tool, args) != Some(Rule::LoopDetected)).count()
}

#[test]
fn by_default_a_turn_has_a_thousand_calls_whatever_their_verdicts() {
    for tool in ["look", "pay", "unlisted"] {
        let run = start(TOOLS);
        assert_eq!(different_calls(&run, tool), 1000, "{tool}");
        assert_eq!(run.check_running(at(0)).unwrap_err().rule(), Rule::TurnBudgetExhausted);
        run.user_message("go on", at(0)).unwrap();
        run.check_running(at(0)).unwrap();
        assert_eq!(call(&run, "look", "{}"), None);
    }
}

#[test]
fn the_turn_follows_a_larger_call_budget_and_its_own_key() {
    for (limits, expected) in [
        ("max_tool_calls: 1200", 1200),
        ("max_tool_calls: 5", 1000),
        ("max_calls_per_turn: 7, max_tool_calls: 1200", 7),
        ("max_calls_per_turn: unlimited", 3000),
    ] {
        assert_eq!(different_calls(&start(&format!("{TOOLS}limits: {{{limits}}}")), "look"), expected);
    }
}

#[test]
fn by_default_the_same_call_is_taken_fifty_times_in_a_row() {
    for (tool, args) in [("look", "{}"), ("pay", "{}"), ("unlisted", "{}"), ("look", "{"), ("no name", "{}")]
    {
        let run = start(TOOLS);
        assert_eq!(identical_calls(&run, tool, args), 50, "{tool} {args}");
        assert_eq!(call(&run, "look", r#"{"n":1}"#), None);
        assert_eq!(identical_calls(&run, tool, args), 50);
        run.user_message("try again", at(0)).unwrap();
        assert_eq!(identical_calls(&run, tool, args), 50);
    }
    assert_eq!(
        identical_calls(&start(&format!("{TOOLS}limits: {{max_identical_calls: unlimited}}")), "look", ""),
        200
    );
}

#[test]
fn another_spelling_is_the_same_call() {
    let run = start(&format!("{TOOLS}limits: {{max_identical_calls: 1}}"));
    assert_eq!(call(&run, "look", r#"{"a":1,"b":"a"}"#), None);
    assert_eq!(call(&run, "look", r#"{ "b": "\u0061", "a": 1.0 }"#), Some(Rule::LoopDetected));
}

#[test]
fn a_child_draws_on_its_parents_turn_and_cannot_lift_its_limits() {
    let run = start(&format!("{TOOLS}limits: {{max_calls_per_turn: 5, max_identical_calls: 2}}"));
    let loose = manifest(&format!(
        "{TOOLS}limits: {{max_calls_per_turn: unlimited, max_identical_calls: unlimited}}"
    ));
    let child = run.delegate(NewChild::new("child".parse().unwrap(), loose), at(0)).unwrap();
    assert_eq!(identical_calls(&child, "look", "{}"), 2);
    assert_eq!(different_calls(&run, "look"), 2);
}

#[test]
fn the_counts_outlast_a_restore() {
    let (enforcer, mut store) =
        (replica(&format!("{TOOLS}limits: {{max_identical_calls: 2}}")), Store::default());
    let mut run = store.start(&enforcer, new_run("run_1"));
    for expected in [Rule::ApprovalRequired, Rule::ApprovalRequired, Rule::LoopDetected] {
        assert_eq!(store.call(&run, "pay", "{}"), Some(expected));
        run = store.restore(&enforcer, at(0));
    }
}

#[test]
fn the_gate_before_the_model_closes_when_the_money_is_spent() {
    let gate = |run: &Run| run.check_running(at(0)).err().map(|denial| denial.rule());
    let run = start(&format!("{TOOLS}limits: {{max_spend: 1}}"));
    run.charge(&"0.99".parse().unwrap(), at(0)).unwrap();
    assert_eq!(gate(&run), None);
    run.charge(&"0.01".parse().unwrap(), at(0)).unwrap();
    assert_eq!(gate(&run), Some(Rule::SpendBudgetExhausted));

    // A tool that polls the gate is not cancelled for the money that it was itself allowed.
    let run = start(&format!("{TOOLS}limits: {{max_spend: 1}}"));
    let permit = run.check_tool(ToolCall::new("look", "{}").cost("1".parse().unwrap()), at(0)).allowed();
    assert_eq!(gate(&run), None);
    let _shown = permit.succeed(ToolResult::json("null"), at(0)).unwrap();
    assert_eq!(gate(&run), Some(Rule::SpendBudgetExhausted));
    let child = run.delegate(NewChild::new("child".parse().unwrap(), manifest(TOOLS)), at(0)).unwrap();
    assert_eq!(gate(&child), Some(Rule::SpendBudgetExhausted));
}

#[test]
fn calls_to_two_tools_with_the_same_arguments_are_no_loop() {
    let run = start("tools: {allow: [a, b]}\nlimits: {max_identical_calls: 1}");
    assert_eq!(
        ["a", "b", "a", "a"].map(|tool| call(&run, tool, "{}")),
        [None, None, None, Some(Rule::LoopDetected)]
    );
}
