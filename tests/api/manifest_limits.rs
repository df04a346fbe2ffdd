//! Input at and past each stated limit.

use runfence::Manifest;

use crate::manifest::{load, refused, with_constraint, with_rule};

const MIB: usize = 1 << 20;

fn joined(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}

fn with_patterns(count: usize, pattern: impl Fn(usize) -> String) -> String {
    with_rule(&format!("{{args: {{{}}}}}", joined(count, |n| format!("a{n}: {{pattern: '{}'}}", pattern(n)))))
}

#[test]
fn a_manifest_may_be_4_mib_and_no_more() {
    let padded = |size: usize| format!("profile: p\n{}", "#".repeat(size - 11));
    load(&padded(4 * MIB));
    refused(&padded(4 * MIB + 1), &["4 MiB"]);

    let large = serde_json::json!({"profile": "p", "observe": {"reason": "a".repeat(4 * MIB)}});
    assert!(Manifest::from_json(&large.to_string()).unwrap_err().message().contains("4 MiB"));
    assert!(Manifest::from_value(&large).unwrap_err().message().contains("4 MiB"));
    assert!(serde_json::from_value::<Manifest>(large).unwrap_err().to_string().contains("4 MiB"));
}

#[test]
fn a_manifest_may_nest_32_levels_and_no_more() {
    // The constraint is the sixth level.
    let nested = |levels: usize| {
        with_constraint(&format!("{}{{}}{}", "{not: ".repeat(levels - 6), "}".repeat(levels - 6)))
    };
    let deepest = load(&nested(32));
    assert_eq!(Manifest::from_value(&deepest).unwrap(), deepest);
    refused(&nested(33), &["32 levels"]);
}

#[test]
fn endless_nesting_is_refused_in_every_syntax() {
    for opening in ["[", "{a: ", "{\"a\":", "- ", "? ", "[{a: "] {
        refused(&opening.repeat(MIB / opening.len()), &["32 levels"]);
    }
    let closed = format!("{}{}", "[".repeat(MIB), "]".repeat(MIB));
    refused(&closed, &["32 levels"]);
    assert!(Manifest::from_json(&"[".repeat(MIB)).unwrap_err().message().contains("32 levels"));
    assert!(serde_json::from_str::<Manifest>(&closed).unwrap_err().to_string().contains("32 levels"));
}

#[test]
fn aliases_cannot_nest_deeper_than_text_can() {
    let chain: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    refused(&format!("a0: &a0 []\n{chain}"), &["32 levels"]);
    let merges = joined(40, |n| format!("b{n}: &a{} {{<<: *a{n}}}", n + 1));
    load(&with_rule(&format!("{{args: {{a: &a0 {{min: 1}}, {merges}}}}}")));
}

#[test]
fn alias_expansion_is_bounded_in_values_and_in_bytes() {
    let doubling = |form: fn(String) -> String| {
        let levels =
            (1..30).map(|n| format!("a{n}: &a{n} {}\n", form(joined(9, |_| format!("*a{}", n - 1)))));
        format!("a0: &a0 {{}}\n{}", levels.collect::<String>())
    };
    refused(&doubling(|aliases| format!("[{aliases}]")), &["alias expansion"]);
    refused(&doubling(|aliases| format!("{{<<: [{aliases}]}}")), &["alias expansion"]);

    let copies = |count| {
        with_constraint(&format!(
            "{{one_of: [&a {}, {}]}}",
            "a".repeat(MIB / 8),
            joined(count, |_| "*a".into())
        ))
    };
    load(&copies(32));
    refused(&copies(33), &["alias expansion"]);
}

#[test]
fn merges_within_merges_may_copy_only_so_many_members() {
    let members = joined(70_000, |n| format!("{n:x}: 0"));
    refused(&format!("a: {}{{{members}}}{}", "{<<: ".repeat(30), "}".repeat(30)), &["copy too many"]);
}

#[test]
fn the_yaml_parser_may_hold_back_only_so_many_tokens() {
    refused(&format!("[{}", "1,".repeat(250_000)), &["400000 tokens"]);
    load(&format!("profile: p\nobserve: {{reason: '{}'}}", "[1,".repeat(250_000)));
}

#[test]
fn a_number_with_a_vast_exponent_is_refused() {
    for number in ["1e999999999", "1e-999999999", "1e99999999999999999999999", &"9".repeat(101)] {
        refused(&format!("profile: p\nlimits: {{max_spend: {number}}}"), &["out of range"]);
        refused(&with_constraint(&format!("{{one_of: [{number}]}}")), &["out of range"]);
    }
}

#[test]
fn ordinary_patterns_load_by_the_thousand() {
    load(&with_patterns(1000, |n| format!(r"T{n}-[0-9]{{1,8}}")));
    load(&with_patterns(1000, |n| format!(r"T{n}-\w{{1,64}}")));
    load(&with_patterns(2000, |_| r"\w{1,64}".into()));
    load(&with_constraint("{pattern: '.{0,2000}'}"));
    load(&with_constraint(r"{pattern: '(?i)[\w.+-]+@\p{L}+\.example'}"));
}

#[test]
fn a_pattern_whose_table_would_be_vast_still_loads() {
    load(&with_constraint("{pattern: '[ab]*a[ab]{40}'}"));
}

#[test]
fn a_costly_pattern_is_refused() {
    let scattered: Vec<_> =
        (0..8000).filter_map(|n| char::from_u32(0x4e00 + 2 * n)).map(String::from).collect();
    for pattern in [
        "((a{1000}){1000}){1000}".to_owned(),
        r"\b\w{5000}".into(),
        r"(?i)\p{Any}".repeat(100),
        // These take long to compile, and leave little behind.
        format!("(?:{}ab){{1000}}", "ab|".repeat(1000)),
        format!("[{}]", scattered.concat()),
        format!("[a{}]", scattered[..6000].join("]|[a")),
        scattered.iter().map(|name| format!("(?<{name}>)")).collect(),
    ] {
        refused(&with_patterns(1, |_| pattern.clone()), &["pattern is too large", "4 MiB"]);
    }
    refused(&with_patterns(1, |_| "a".repeat(70_000)), &["64 KiB"]);
    refused(&with_patterns(1, |_| format!("{}{}", "(".repeat(5000), ")".repeat(5000))), &["nested"]);
}

#[test]
fn patterns_share_one_budget() {
    refused(&with_patterns(40, |n| format!(r"{n}{}", r"\d".repeat(1000))), &["together", "32 MiB"]);
    refused(&with_patterns(40, |n| format!("{n}a{{20000}}")), &["together"]);
}

#[test]
fn wildcards_times_names_is_bounded() {
    let manifest = |count| {
        let (names, wildcards) = (joined(count, |n| format!("t{n}")), joined(count, |n| format!("'x{n}*'")));
        format!("profile: p\ntools: {{allow: [{names}], deny: [{wildcards}]}}")
    };
    load(&manifest(300));
    refused(&manifest(5000), &["too many wildcards"]);
}

#[test]
fn a_long_name_over_many_constraints_is_bounded() {
    let options = joined(2000, |_| "{}".into());
    refused(
        &with_rule(&format!("{{args: {{{}: {{any_of: [{options}]}}}}}}", "a".repeat(100_000))),
        &["128 MiB"],
    );
}

#[test]
fn network_entries_count_toward_the_compiled_size() {
    let entries = joined(120_000, |_| r#"{"host":"a.example"}"#.into());
    refused(&format!(r#"{{"profile":"p","network":{{"allow":[{entries}]}}}}"#), &["128 MiB"]);
}

#[test]
fn a_dotted_path_has_at_most_64_steps() {
    let path = |steps: usize| with_rule(&format!("{{output: {{fields: [{}a]}}}}", "a.".repeat(steps - 1)));
    load(&path(64));
    refused(&path(65), &["64 steps"]);
}
