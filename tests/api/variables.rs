//! Variables in budgets and lists: their types, and changing them. `scenarios/core/roles.yaml` has their effects.

use runfence::{Manifest, NewChild, Rule, Run, ToolCall, ToolResult};
use serde_json::{Value, json};

use crate::lasting_store::{Store, replica};
use crate::support::{VerdictExt, at, call, enforcer, manifest, new_run};

const CAPPED: &str = "vars: [v]\ntools: {allow: [t]}\nlimits: {max_tool_calls: {var: v}}";

fn start_with(yaml: &str, value: Value) -> Result<Run, String> {
    let enforcer = enforcer(&format!("vars: [v]\n{yaml}"));
    enforcer.start(new_run("run_1").var("v", &value), at(0)).map_err(|error| error.to_string())
}

#[test]
fn a_variable_of_the_wrong_type_stops_the_start_and_names_its_key() {
    let quota = |rest| format!("tools: {{allow: [t]}}\nquotas: [{{tools: [t], max: {{var: v}}, {rest}}}]");
    let list = "tools: {allow: [t], rules: {t: {args: {a: {one_of: {var: v}}}}}}";
    for (yaml, key, good, bad) in [
        (&*quota("sum: a"), "quotas[0].max", json!(0.5), json!(["400", -1, true, [1], {}])),
        (&quota("per: run"), "quotas[0].max", json!(0), json!([0.5, "1", -1, 1e30])),
        (&quota("per: user, window_seconds: 9"), "quotas[0].max", json!(500_000), json!([500_001])),
        ("limits: {max_holds: {var: v}}", "limits.max_holds", json!(2), json!([1.5, "unlimited"])),
        ("limits: {max_spend: {var: v}}", "limits.max_spend", json!(1.5), json!([-0.1, "1"])),
        ("model_spend: [{max: {var: v}}]", "model_spend[0].max", json!(1.5), json!([-0.1, "1"])),
        (list, "tools.rules.t.args.a.one_of", json!([]), json!(["a", 1, {"a": 1}])),
    ] {
        start_with(yaml, good).unwrap();
        assert!(start_with(yaml, Value::Null).unwrap_err().contains("no such variable"));
        for value in bad.as_array().unwrap() {
            let error = start_with(yaml, value.clone()).unwrap_err();
            assert!(error.starts_with("the variable `v` must be") && error.contains(key), "{value}: {error}");
        }
    }
}

#[test]
fn a_variable_must_be_declared_and_a_fact_bounds_no_budget() {
    for (yaml, complaint) in [
        ("limits: {max_denials: {var: caps}}", "did you mean `cap`"),
        ("limits: {max_denials: {fact: cap}}", "a fact belongs to one call"),
        ("model_spend: [{max: {var: other}}]", "is not declared"),
        ("tools: {allow: [t], rules: {t: {when: [{vars: {other: {}}, then: deny}]}}}", "is not declared"),
        ("tools: {allow: [t], rules: {t: {args: {a: {one_of: {fact: f}}}}}}", "is not declared"),
        ("approvals: {ttl_seconds: {var: cap}}", "expected"),
    ] {
        let error = Manifest::from_yaml(&format!("profile: p\nvars: [cap]\n{yaml}")).unwrap_err();
        assert!(error.message().contains(complaint), "{yaml}: {error}");
    }
}

#[test]
fn each_limit_takes_its_bound_from_the_run() {
    for (key, tool, rule) in [
        ("max_tool_calls", "t", Rule::CallBudgetExhausted),
        ("max_calls_per_turn", "t", Rule::TurnBudgetExhausted),
        ("max_identical_calls", "t", Rule::LoopDetected),
        ("max_spend", "t", Rule::SpendBudgetExhausted),
        ("max_denials", "unlisted", Rule::TooManyDenials),
        ("max_holds", "held", Rule::TooManyHolds),
    ] {
        let tools = "tools: {allow: [t, held], rules: {t: {cost: 1}, held: {access: write}}}";
        for max in [1, 3] {
            let run = start_with(&format!("{tools}\nlimits: {{{key}: {{var: v}}}}"), json!(max)).unwrap();
            let args = |nth: usize| json!({"n": if tool == "held" { nth } else { 0 }}).to_string();
            assert_eq!((0..9).position(|nth| call(&run, tool, &args(nth)) == Some(rule)), Some(max), "{key}");
        }
    }
    let limits = "limits: {max_response_bytes: {var: v}, max_retries_per_tool: {var: v}}";
    let run = start_with(&format!("tools: {{allow: [t]}}\n{limits}"), json!(2)).unwrap();
    let ask = || run.check_tool(ToolCall::new("t", ""), at(0));
    assert!(ask().allowed().succeed(ToolResult::text("ab"), at(0)).is_ok());
    assert_eq!(
        ask().allowed().succeed(ToolResult::text("abc"), at(0)).unwrap_err().rule(),
        Rule::ResponseTooLarge
    );
    (0..3).for_each(|_| ask().allowed().unknown(at(0)));
    assert_eq!(ask().denied(), Rule::RetryBudgetExhausted);
}

#[test]
fn a_restore_changes_a_bound_and_keeps_what_was_spent() {
    let (enforcer, mut store) = (replica(CAPPED), Store::default());
    let run = store.start(&enforcer, new_run("run_1").var("v", &5));
    assert_eq!([(); 2].map(|()| store.call(&run, "t", "")), [None; 2]);
    let restored = |value: Value| enforcer.restore(store.saved("run_1").var("v", &value), at(0));
    let ask = |run: Run| run.check_tool(ToolCall::new("t", ""), at(0));
    assert_eq!(ask(restored(json!(2)).unwrap()).denied(), Rule::CallBudgetExhausted);
    drop(ask(restored(json!(3)).unwrap()).allowed());
    assert!(restored(json!("3")).unwrap_err().to_string().contains("limits.max_tool_calls"));
}

#[test]
fn a_child_refuses_a_variable_that_it_cannot_use_whether_inherited_or_changed() {
    let (enforcer, mut store) = (replica("tools: {allow: [t]}"), Store::default());
    let run = store.start(&enforcer, new_run("run_1").var("v", &1));
    let child = || NewChild::new("child".parse().unwrap(), manifest(CAPPED));
    assert!(
        run.delegate(child().var("v", "many"), at(0)).unwrap_err().to_string().contains("it is a string")
    );
    let child = run.delegate(child(), at(0)).unwrap();
    assert_eq!([(); 2].map(|()| store.call(&child, "t", "")), [None, Some(Rule::CallBudgetExhausted)]);

    let restored = |value: Value| {
        enforcer.restore(store.saved("run_1").child_manifest(manifest(CAPPED)).var("v", &value), at(0))
    };
    for bad in [json!("many"), Value::Null] {
        assert!(
            restored(bad).unwrap_err().to_string().starts_with("in the child run child, the variable `v`")
        );
    }
    let child = restored(json!(2)).unwrap().find(child.id()).unwrap();
    drop(child.check_tool(ToolCall::new("t", ""), at(0)).allowed());
}

#[test]
fn a_list_that_is_indexed_answers_as_one_that_is_scanned() {
    let rule =
        "{args: {a: {items: {one_of: {var: v}}}, b: {items: {not: {one_of: {fact: f}}}}}, facts: {f: {}}}";
    let run =
        start_with(&format!("tools: {{allow: [t], rules: {{t: {rule}}}}}"), json!(["x", 1.0, {"k": [1]}]))
            .unwrap();
    for before in [0, 50] {
        let passes = |a: Value, b: Value| {
            let (a, b) =
                ([vec![json!("x"); before], vec![a]].concat(), [vec![json!("x"); before], vec![b]].concat());
            let call = ToolCall::from_value("t", &json!({"a": a, "b": b})).facts(&json!({"f": ["y"]}));
            run.check_tool(call, at(0)).complete(at(0)).is_none()
        };
        assert!(passes(json!(1), json!("z")) && passes(json!({"k": [1.0]}), json!("z")));
        assert!(!passes(json!("y"), json!("z")) && !passes(json!("1"), json!("z")));
        // A number cannot be compared with the names that `not` excludes.
        assert!(!passes(json!("x"), json!("y")) && !passes(json!("x"), json!(7)));
    }
}

#[test]
fn a_number_that_does_not_fit_is_not_told_that_it_is_a_number() {
    let ending = |value| start_with("limits: {max_holds: {var: v}}", value).unwrap_err();
    assert!(ending(json!(-1)).ends_with("and it is not"));
    assert!(ending(json!("1")).ends_with("string"));
}

#[test]
fn a_variable_may_have_a_name_that_looks_like_a_boolean() {
    let yaml =
        "{profile: p, vars: ['on'], tools: {allow: [t], rules: {t: {args: {a: {equals: {var: on}}}}}}}";
    assert!(Manifest::from_yaml(yaml).is_ok());
}
