//! Arguments against their tool's JSON Schema.

use runfence::{Catalogue, Denial, Rule, Run, ToolCall, Verdict};
use serde_json::{Map, Value, json};

use crate::support::{VerdictExt, at, drain, start};

const ANY_CALL: &str = "tools: {allow: [t]}";

fn with_schema(schema: impl std::fmt::Display) -> Catalogue {
    Catalogue::from_json(&format!(r#"[{{"name": "t", "inputSchema": {schema}}}]"#)).unwrap()
}

fn denial(run: &Run, tools: &Catalogue, args: &str) -> Option<Denial> {
    match run.check_tool(ToolCall::new("t", args).catalogue(tools), at(0)) {
        Verdict::Deny(denial) => Some(denial),
        other => other.complete(at(0)).map(|rule| panic!("held by {rule}")),
    }
}

fn rule(schema: &Value, args: &str) -> Option<Rule> {
    denial(&start(ANY_CALL), &with_schema(schema), args).map(|denial| denial.rule())
}

fn detail(schema: &Value, args: &str) -> String {
    denial(&start(ANY_CALL), &with_schema(schema), args).unwrap().reason().detail().to_owned()
}

fn payment() -> Value {
    json!({
        "properties": {
            "amount": {"type": "number", "maximum": 100},
            "lines": {"items": {"required": ["sku"], "additionalProperties": {"enum": ["ok"]}}},
        },
        "required": ["amount"],
        "additionalProperties": false,
    })
}

/// `links` definitions, each made by `link` from a reference to the next.
fn chain(links: usize, link: impl Fn(Value) -> Value) -> Value {
    let reference = |n: usize| json!({"$ref": format!("#/$defs/d{n}")});
    let mut all: Map<_, _> = (0..links).map(|n| (format!("d{n}"), link(reference(n + 1)))).collect();
    all.insert(format!("d{links}"), json!({"required": ["x"]}));
    json!({"$ref": "#/$defs/d0", "$defs": all})
}

fn nested(levels: usize, innermost: &str) -> String {
    format!("{}{innermost}{}", r#"{"a":"#.repeat(levels), "}".repeat(levels))
}

#[test]
fn a_misfit_is_denied_under_the_earliest_rule_that_it_breaks() {
    assert_eq!(rule(&payment(), r#"{"amount": 100}"#), None);
    assert_eq!(rule(&payment(), r#"{"amount": 101}"#), Some(Rule::ArgumentInvalid));
    assert_eq!(rule(&payment(), r#"{"amount": 101, "lines": [{}]}"#), Some(Rule::ArgumentMissing));
    assert_eq!(rule(&payment(), r#"{"amount": 101, "lines": [{}], "z": 1}"#), Some(Rule::ArgumentUnknown));
    assert_eq!(rule(&payment(), "[]"), Some(Rule::ArgumentsMalformed));
}

#[test]
fn a_denial_is_logged_and_names_the_argument_but_not_its_value() {
    let run = start(ANY_CALL);
    let args = r#"{"amount": 1, "lines": [{"sku": "ok"}, {"sku": "ok", "0/1": "private-words"}]}"#;
    let denial = denial(&run, &with_schema(payment()), args).unwrap();
    assert_eq!(denial.reason().detail(), "argument `lines[1].0/1` breaks `enum` in the tool's schema");
    assert!(denial.for_model().ends_with("Argument: `lines[1].0/1`."));
    let log = drain(&run);
    assert!(log.contains("argument_invalid") && !log.contains("private-words"), "{log}");
}

#[test]
fn a_secret_in_an_arguments_name_stays_out_of_the_denial() {
    let (run, secret) = (start(ANY_CALL), "s3cr3t-".repeat(12));
    run.add_secret(&secret).unwrap();
    let denial = denial(&run, &with_schema(payment()), &json!({secret: 1}).to_string()).unwrap();
    assert!(!format!("{denial:?}{}", drain(&run)).contains("s3cr3t"));
}

#[test]
fn a_host_can_redact_a_description_before_the_model_reads_it() {
    let run = start(ANY_CALL);
    run.add_secret("hunter2-hunter2").unwrap();
    assert_eq!(run.redact("Signed in with hunter2-hunter2."), "Signed in with [redacted].");
}

#[test]
fn the_schema_and_the_manifest_must_both_pass_before_anyone_is_asked() {
    let run = start("tools: {allow: [t], rules: {t: {access: write, args: {amount: {min: 10}}}}}");
    let tools = with_schema(payment());
    let check = |args| run.check_tool(ToolCall::new("t", args).catalogue(&tools), at(0)).complete(at(0));
    assert_eq!(check(r#"{"amount": 9}"#), Some(Rule::ArgumentInvalid));
    assert_eq!(check(r#"{"amount": 101}"#), Some(Rule::ArgumentInvalid));
    assert_eq!(check(r#"{"amount": 50}"#), Some(Rule::ApprovalRequired));
}

#[test]
fn observe_mode_lets_a_misfit_through_but_not_a_schema_that_cannot_be_used() {
    let run = start("tools: {allow: [t]}\nobserve: {reason: trial}");
    let call = ToolCall::new("t", "{}").catalogue(&with_schema(payment()));
    assert_eq!(run.check_tool(call, at(0)).allowed().would_deny().unwrap().rule(), Rule::ArgumentMissing);
    assert!(denial(&run, &with_schema(json!({"type": "thing"})), "{}").is_some());
}

#[test]
fn each_draft_has_its_own_meaning_and_formats_are_not_checked() {
    let draft7 = "http://json-schema.org/draft-07/schema#";
    let pair = json!({"$schema": draft7, "properties": {"a": {"items": [{"type": "string"}]}}});
    assert_eq!(rule(&pair, r#"{"a": ["x", 1]}"#), None);
    assert_eq!(rule(&pair, r#"{"a": [1]}"#), Some(Rule::ArgumentInvalid));

    let mut later = json!({"properties": {"a": {"prefixItems": [{"type": "string"}], "format": "email"}}});
    assert_eq!(rule(&later, r#"{"a": [1]}"#), Some(Rule::ArgumentInvalid));
    later["$schema"] = json!(draft7);
    assert_eq!(rule(&later, r#"{"a": [1]}"#), None);
    assert_eq!(rule(&later, r#"{"a": "no address"}"#), None);
}

#[test]
fn no_number_passes_by_being_rounded() {
    let limit = |keyword: &str, value: Value| json!({"properties": {"n": {"items": {keyword: value}}}});
    for (schema, good, bad) in [
        (limit("maximum", json!(100)), "99.5", "100.00000000000000000001"),
        (limit("maximum", json!(9007199254740992_u64)), "9007199254740992", "9007199254740993"),
        (limit("maximum", json!(1e20)), "1e19", "100000000000000000001"),
        (limit("minimum", json!(i64::MIN)), "-9223372036854775808", "-9223372036854776000"),
        (limit("maximum", json!(2e21)), "1234567890123456789012", "2000000000000000000001"),
        (limit("type", json!("integer")), "1234567890123456789012", "1234567890123456789012.5"),
        (limit("multipleOf", json!(2)), "4", "1234567890123456789013"),
        (limit("minimum", json!(0)), "0", "-1e-400"),
        (limit("type", json!("integer")), "2.0", "2.00000000000000000001"),
        (limit("multipleOf", json!(0.01)), "0.07", "0.07000000000000002"),
    ] {
        assert_eq!(rule(&schema, &format!(r#"{{"n": [{good}]}}"#)), None, "{good}");
        assert_eq!(rule(&schema, &format!(r#"{{"n": [{bad}]}}"#)), Some(Rule::ArgumentInvalid), "{bad}");
    }
}

#[test]
fn a_schema_that_cannot_be_used_refuses_every_call_and_says_why() {
    let patterns: Map<_, _> = (0..129).map(|n| (format!("^{n}$"), json!({}))).collect();
    let mut unevaluated = chain(1000, |next| json!({"allOf": [next]}));
    unevaluated["unevaluatedProperties"] = json!(false);
    for (schema, cause) in [
        (json!({"type": "thing"}), "thing"),
        (json!({"$ref": "other.json"}), "not a plain JSON Pointer"),
        (json!({"$ref": "#/absent"}), "not a plain JSON Pointer"),
        (json!({"$dynamicRef": "#a", "$dynamicAnchor": "a"}), "$dynamicRef"),
        (json!({"properties": {"a": {"$id": "urn:a", "items": {"$ref": "#"}}}}), "$id"),
        (json!({"$schema": "urn:own-dialect"}), "meta-schema"),
        (json!({"$schema": "http://json-schema.org/draft-04/schema#"}), "draft 4"),
        (json!({"properties": {"a": {"pattern": r"(a+)+\1"}}}), "regex"),
        (json!({"patternProperties": patterns}), "over 128 patterns"),
        (json!({"description": "a".repeat(256 << 10)}), "over 256 KiB"),
        (chain(1024, |next| next), "over 1024 references"),
        (chain(20, |next| (0..50).fold(next, |inner, _| json!({"not": inner}))), "nested too deeply"),
        (unevaluated, "over 4 references"),
    ] {
        let tools = with_schema(&schema);
        let error = tools.get("t").unwrap().schema_error().unwrap_or("none");
        assert!(error.contains(cause), "{cause}: {error}");
        assert!(detail(&schema, r#"{"x": 1}"#).contains(error));
    }
    let rounded = with_schema(r#"{"maximum": 0.10000000000000000001}"#);
    assert!(rounded.get("t").unwrap().schema_error().unwrap().contains("rounded"));
}

#[test]
fn a_schema_cannot_exhaust_the_stack_or_take_exponential_time() {
    let into_a = json!({"properties": {"a": {"$ref": "#"}}});
    for (schema, args) in [
        (json!({"$ref": "#"}), nested(1, "1")),
        (chain(1000, |next| json!({"allOf": [next]})), nested(1, "1")),
        (chain(40, |next| json!({"anyOf": [next, next]})), nested(1, "1")),
        (json!({"type": "object", "oneOf": [into_a, into_a]}), nested(30, "1")),
    ] {
        assert!(detail(&schema, &args).contains("would take too long"));
    }
}

#[test]
fn a_recursive_schema_and_large_arguments_are_checked_to_the_end() {
    let tree = json!({"type": "object", "properties": {"a": {"$ref": "#"}}});
    assert_eq!(rule(&tree, &nested(50, "{}")), None);
    assert!(detail(&tree, &nested(50, "1")).contains("breaks `type`"));

    let list = json!({"properties": {"a": {"items": {"type": "integer"}}}});
    let ending_in = |last: &str| format!(r#"{{"a": [{}{last}]}}"#, "1,".repeat(60_000));
    assert_eq!(rule(&list, &ending_in("1")), None);
    assert_eq!(detail(&list, &ending_in("null")), "the call does not fit the tool's schema");
}

#[test]
fn a_definition_without_a_schema_takes_no_arguments_or_cannot_be_checked() {
    let run = start(ANY_CALL);
    let function = Catalogue::from_json(r#"[{"type": "function", "function": {"name": "t"}}]"#).unwrap();
    assert_eq!(denial(&run, &function, "{}"), None);
    assert_eq!(denial(&run, &function, r#"{"a": 1}"#).unwrap().rule(), Rule::ArgumentUnknown);
    let built_in = Catalogue::from_json(r#"[{"type": "bash_20250124", "name": "t"}]"#).unwrap();
    assert!(denial(&run, &built_in, "{}").unwrap().reason().detail().contains("has no schema"));
}

fn matching(pattern: &str) -> Value {
    json!({"properties": {"a": {"pattern": pattern}, "b": {"pattern": "^b$"}}})
}

#[test]
fn the_look_around_of_zod_and_pydantic_is_checked() {
    let email = r"^(?!\.)(?!.*\.\.)[\w.+-]+@[a-z0-9.-]+$";
    let decimal = r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$";
    let long = format!("{}@b.example", "a".repeat(50_000));
    for (pattern, good, bad) in
        [(email, "a.b@c.example", "a..b@c.example"), (email, &long, ".a@b"), (decimal, "-1.5", "-.")]
    {
        assert_eq!(rule(&matching(pattern), &json!({"a": good, "b": "b"}).to_string()), None);
        assert_eq!(
            detail(&matching(pattern), &json!({"a": bad}).to_string()),
            "argument `a` breaks `pattern` in the tool's schema"
        );
        assert_eq!(rule(&matching(pattern), r#"{"a": 1, "b": "c"}"#), Some(Rule::ArgumentInvalid));
    }
}

#[test]
fn look_around_agrees_with_a_backtracking_engine() {
    let pieces = ["a", "(b|é)*", "^", "$", r"\b", "[(?=]?", r"\(?", ".", "(?<n>a)?"];
    let around = ["(?=ab?$)", "(?!.*é)", "(?<=a)", "(?<!^|b)", r"(?=.\b)", "(?:(?!b).)+", "(?:(?=a)|é)"];
    let texts = ["", "a", "ab", "ba", "éa", "aéb", "bb a", "(a", "=ab"];
    for (before, middle) in pieces.iter().flat_map(|before| around.map(|middle| (before, middle))) {
        for after in ["", "a", "$", "(?!a)"] {
            let schema = matching(&format!("{before}{middle}{after}"));
            let (run, tools) = (start(ANY_CALL), with_schema(&schema));
            let peer = jsonschema::validator_for(&schema).unwrap();
            for args in texts.map(|text| json!({"a": text})) {
                assert_eq!(
                    denial(&run, &tools, &args.to_string()).is_none(),
                    peer.is_valid(&args),
                    "{schema} {args}"
                );
            }
        }
    }
}

#[test]
fn a_costly_look_around_is_refused_even_where_a_mismatch_would_pass() {
    let schema = json!({"properties": {"a": {"not": {"pattern": "(?=ba{1,900})"}}}});
    assert_eq!(rule(&schema, r#"{"a": "aaa"}"#), None);
    assert!(detail(&schema, &json!({"a": "a".repeat(20_000)}).to_string()).contains("too long"));
    for (pattern, cause) in
        [("(?=(?!a))", "inside another"), (r"(?=a)(a)\1", "back-reference"), ("(?=a", "not closed")]
    {
        let error = with_schema(matching(pattern)).get("t").unwrap().schema_error().unwrap().to_owned();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn geminis_dialect_is_checked_as_it_is_meant() {
    let schema = json!({"type": "OBJECT", "required": ["rooms"], "title": null, "properties": {
        "rooms": {"type": "ARRAY", "minItems": "1", "items": {"ref": "#/defs/room"}},
        "note": {"type": "STRING", "nullable": true, "max_length": 2},
    }, "defs": {"room": {"type": "INTEGER", "enum": ["101", "201"]}}});
    assert_eq!(rule(&schema, r#"{"rooms": [101], "note": null}"#), None);
    for bad in [r#"{"rooms": []}"#, r#"{"rooms": [7]}"#, r#"{"rooms": [101], "note": "long"}"#] {
        assert_eq!(rule(&schema, bad), Some(Rule::ArgumentInvalid), "{bad}");
    }
}

#[test]
fn a_custom_tool_takes_its_free_text_as_input() {
    let (run, tools) =
        (start(ANY_CALL), Catalogue::from_json(r#"[{"type": "custom", "name": "t"}]"#).unwrap());
    assert!(denial(&run, &tools, r#"{"input": "SELECT 1"}"#).is_none());
    assert_eq!(denial(&run, &tools, "{}").unwrap().rule(), Rule::ArgumentMissing);
}

#[test]
fn a_schema_may_have_128_patterns_and_a_pattern_32_look_arounds() {
    let with_patterns = |count| {
        let properties: Map<_, _> = (0..count).map(|n| (format!("p{n}"), json!({"pattern": "a"}))).collect();
        rule(&json!({"properties": properties}), "{}")
    };
    assert_eq!([128, 129].map(with_patterns), [None, Some(Rule::ArgumentInvalid)]);
    let looking =
        |count| rule(&json!({"properties": {"a": {"pattern": "(?=a)".repeat(count)}}}), r#"{"a":"a"}"#);
    assert_eq!([32, 33].map(looking), [None, Some(Rule::ArgumentInvalid)]);
}

#[test]
fn a_parenthesis_that_is_escaped_or_in_a_class_neither_opens_nor_closes_a_look_around() {
    for pattern in [r"^(?=\))", "^(?=[)])", "^(?=[(-)])"] {
        let schema = json!({"properties": {"a": {"pattern": pattern}}});
        assert_eq!(
            [r#"{"a":")"}"#, r#"{"a":"?"}"#].map(|args| rule(&schema, args).is_none()),
            [true, false],
            "{pattern}"
        );
    }
}

#[test]
fn null_stands_in_for_a_required_argument_only_if_it_is_closed_and_may_be_null() {
    let outcome = |args: &str, kind: &str| {
        let run = start(&format!("tools: {{allow: [t], rules: {{t: {{args: {args}}}}}}}"));
        let schema = json!({"properties": {"b": {"type": [kind]}}, "required": ["b"]});
        denial(&run, &with_schema(schema), "{}").map(|denial| denial.rule())
    };
    assert_eq!(outcome("{}", "null"), None);
    assert_eq!(outcome("{}", "string"), Some(Rule::ArgumentMissing));
}
