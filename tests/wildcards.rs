//! No `match` over a constraint's keywords, rules or events has a catch-all arm, so the compiler finds each place that
//! must decide about a new one.
//!
//! Clippy's `wildcard_enum_match_arm` cannot be limited to some enums, and does not look inside tuples or options.

#[path = "common/tokens.rs"]
mod tokens;

use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, Spacing, TokenTree};

use self::tokens::{is, tokens};

const GUARDED: &[&str] = &["Check", "Rule", "EventKind", "EventName"];

fn is_block(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

/// The pattern of each arm, with its guard. Nothing, if `body` is not that of a `match`.
fn patterns(mut body: &[TokenTree]) -> Vec<&[TokenTree]> {
    let is_arrow = |pair: &[TokenTree]| {
        matches!(&pair[0], TokenTree::Punct(mark) if mark.as_char() == '=' && mark.spacing() == Spacing::Joint)
            && is(&pair[1], ">")
    };
    let mut patterns = Vec::new();
    while let Some(arrow) = body.windows(2).position(is_arrow) {
        // The arm before this one ends in a comma, or is a block.
        let comma = body[..arrow].iter().rposition(|token| is(token, ","));
        let block = (!patterns.is_empty() && is_block(&body[0])).then_some(0);
        patterns.push(&body[comma.or(block).map_or(0, |end| end + 1)..arrow]);
        body = &body[arrow + 2..];
    }
    patterns
}

fn names_a_variant(pattern: &[TokenTree], enums: &[&str]) -> bool {
    let pattern = pattern.split(|token| is(token, "if")).next().unwrap();
    pattern.windows(2).any(|pair| enums.iter().any(|name| is(&pair[0], name)) && is(&pair[1], ":"))
        || pattern
            .iter()
            .any(|token| matches!(token, TokenTree::Group(group) if names_a_variant(&tokens(group.stream()), enums)))
}

/// `_`, a binding, or `Some`, `Ok` or a tuple of those. An arm with a guard is none.
fn catches_all(pattern: &[TokenTree]) -> bool {
    match pattern {
        [TokenTree::Ident(word)] => word.to_string().starts_with(|c: char| c == '_' || c.is_lowercase()),
        [wrapper, inner @ TokenTree::Group(_)] if is(wrapper, "Some") || is(wrapper, "Ok") => {
            catches_all(std::slice::from_ref(inner))
        }
        [TokenTree::Group(group)] if group.delimiter() == Delimiter::Parenthesis => {
            tokens(group.stream()).split(|token| is(token, ",")).all(catches_all)
        }
        _ => false,
    }
}

/// Adds the line of each catch-all arm. `enums` has `Self` too, inside an `impl` of a guarded enum.
fn scan(code: &[TokenTree], enums: &[&str], lines: &mut Vec<usize>) {
    let arms = patterns(code);
    if arms.iter().any(|pattern| names_a_variant(pattern, enums)) {
        lines.extend(arms.iter().filter(|pattern| catches_all(pattern)).map(|it| it[0].span().start().line));
    }
    for (index, token) in code.iter().enumerate() {
        let TokenTree::Group(group) = token else { continue };
        let is_own_impl = matches!(&code[..index], [.., word, name]
            if (is(word, "impl") || is(word, "for")) && GUARDED.iter().any(|guarded| is(name, guarded)));
        let enums = [enums, if is_own_impl { &["Self"] } else { &[] }].concat();
        scan(&tokens(group.stream()), &enums, lines);
    }
}

fn catch_all_lines(code: &str) -> Vec<usize> {
    let mut lines = Vec::new();
    scan(&tokens(code.parse().unwrap()), GUARDED, &mut lines);
    lines
}

fn faults(path: &Path) -> Vec<String> {
    if path.file_stem().is_some_and(|name| name == "tests") {
        return Vec::new();
    }
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| faults(&entry.unwrap().path())).collect();
    }
    let code = if path.extension().is_some_and(|it| it == "rs") {
        fs::read_to_string(path).unwrap()
    } else {
        String::new()
    };
    catch_all_lines(&code).iter().map(|line| format!("{}:{line}", path.display())).collect()
}

#[test]
fn the_library_has_no_catch_all_arm_over_keywords_rules_or_events() {
    let faults = faults(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert!(faults.is_empty(), "list the variants in place of these arms:\n{}", faults.join("\n"));
}

#[test]
fn each_way_to_write_a_catch_all_is_found() {
    for code in [
        "match c { Check::Min(_) => 1,\n _ => 2 }",
        "match c { Check::Min(_) => { 1 }\n other => 2, }",
        "match (a, b) { (Check::Not(a), Check::Not(b)) => 1,\n (_, _) => 2 }",
        "match r { Some(Rule::A) => 1, None => 2,\n Some(_) => 3 }",
        "impl Check { fn f(&self) { match self { Self::Min(_) => 1,\n _ => 2 } } }",
        "match x { 1 => match c { Check::Min(_) => 1,\n _ => 2 }, 2 => 3 }",
    ] {
        assert_eq!(catch_all_lines(code), [2], "{code}");
    }
}

#[test]
fn guarded_arms_and_matches_over_other_things_pass() {
    for code in [
        "match c { _ if done => 0, Check::Min(_) => 1, Check::Max(_) => 2 }",
        "match kind { Kind::Required => Rule::ArgumentMissing, _ => Rule::ArgumentInvalid }",
        "match x { Some(it) if it == Rule::A => 1, _ => 2 }",
        "impl Other { fn f(&self) { match self { Self::A => 1, _ => 2 } } }",
    ] {
        assert_eq!(catch_all_lines(code), [0; 0], "{code}");
    }
}
