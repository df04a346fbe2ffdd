//! Loading a manifest, or refusing it.

use runfence::Manifest;

use crate::growth::{Case, Cost, measure};
use crate::{KIB, MIB, each, fill, noise};

const ARGS: &str = "profile: p\ntools:\n allow: [t]\n rules:\n  t:\n   args:\n";
const JSON_ARG: &str = r#"{"profile":"p","tools":{"allow":["t"],"rules":{"t":{"args":{"a":"#;

const fn text(name: &'static str, work: fn(usize) -> Cost) -> Case {
    Case::bytes(name, 4 * KIB, 4 * MIB, work)
}

fn loads(text: &str) -> Cost {
    measure(|| Manifest::from_yaml(text).unwrap())
}

fn is_refused(text: &str, cause: &str) -> Cost {
    measure(|| assert!(Manifest::from_yaml(text).unwrap_err().message().contains(cause)))
}

fn one_of(bytes: usize, item: &str) -> Cost {
    loads(&fill(bytes, &format!(r#"{JSON_ARG}{{"one_of":["#), |_| item, "0]}}}}}}"))
}

fn list(bytes: usize, head: &str, item: impl Fn(usize) -> String) -> Cost {
    loads(&fill(bytes, &format!("profile: p\n{head}:\n"), |n| format!(" - {}\n", item(n)), ""))
}

fn tools_with_patterns(count: usize, pattern: &str) -> Cost {
    let names = each(count, |n| format!("t{n}, "));
    let rules = each(count, |n| format!("  t{n}: {{args: {{id: {{pattern: 'T{n}-{pattern}'}}}}}}\n"));
    loads(&format!("profile: p\ntools:\n allow: [{names}]\n rules:\n{rules}"))
}

/// Distinct patterns, of which a few may load. More must meet a limit on their cost.
fn costly(bytes: usize, pattern: &str) -> Cost {
    let text = fill(bytes, ARGS, |n| format!("    a{n}: {{pattern: '{n}{pattern}'}}\n"), "");
    measure(|| match Manifest::from_yaml(&text) {
        Ok(_) => assert!(bytes < MIB),
        Err(error) => assert!(error.message().contains("too large together"), "{error}"),
    })
}

fn one_pattern(pattern: &str) -> Cost {
    loads(&format!("{ARGS}    a: {{pattern: '{pattern}'}}"))
}

/// Characters of which no two are neighbours, so that a class keeps a range for each.
fn scattered(count: usize) -> String {
    (0..count as u32).rev().filter_map(|n| char::from_u32(0x4e00 + 2 * n)).collect()
}

pub const CASES: &[Case] = &[
    text("manifest: ruled tools", |bytes| {
        let head = "profile: p\ntools:\n allow: ['*']\n rules:\n";
        let rule = "{access: read, args: {id: {pattern: 'S-[0-9]+'}, tenant: {bind: tenant_id}}}";
        loads(&fill(bytes, head, |n| format!("  tool_{n}: {rule}\n"), ""))
    }),
    text("manifest: tiny scalars in JSON", |bytes| one_of(bytes, "0,")),
    text("manifest: tiny names in JSON", |bytes| {
        loads(&fill(bytes, r#"{"profile":"p","vars":["#, |_| "0,", "0]}"))
    }),
    text("manifest: lists 32 levels deep", |bytes| {
        one_of(bytes, &format!("{}{},", "[".repeat(25), "]".repeat(25)))
    }),
    text("manifest: numbers of 100 digits", |bytes| one_of(bytes, &format!("{}e300,", "7".repeat(100)))),
    text("manifest: many keys, refused", |bytes| {
        is_refused(&fill(bytes, "", |n| format!("{n:x}: 0\n"), ""), "unknown key")
    }),
    text("manifest: brackets that never close, refused", |bytes| is_refused(&"[".repeat(bytes), "32 levels")),
    text("manifest: a typo among long names, refused", |bytes| {
        let name = |n| noise(n, 256, b"abcdefgh");
        let head = format!("{ARGS}    a: {{equals: {{var: {}}}}}\nvars:\n", name(usize::MAX));
        is_refused(&fill(bytes, &head, |n| format!("- {}\n", name(n)), ""), "not declared")
    }),
    text("manifest: one string of escapes", |bytes| {
        loads(&fill(bytes, "profile: p\nobserve: {reason: \"", |_| r"\u00e9\n", "\"}"))
    }),
    text("manifest: denied ranges", |bytes| {
        list(bytes, "network:\n deny", |n| format!("2a00:{:x}:{:x}::/{}", n >> 16, n & 0xffff, 48 + n % 80))
    }),
    text("manifest: listed paths", |bytes| {
        list(bytes, "runtime:\n readable_paths", |n| format!("/work/{n}"))
    }),
    text("manifest: `any_of` 13 levels deep", |bytes| {
        let (open, close) = (r#"{"any_of":[{},"#.repeat(12), "]}".repeat(12));
        let (head, tail) = (format!(r#"{JSON_ARG}{open}{{"one_of":["#), format!("0]}}{close}}}}}}}}}}}"));
        loads(&fill(bytes, &head, |n| format!(r#""value {n}","#), &tail))
    }),
    Case::items("manifest: globs of 64 alternatives", 2, 2400, |count| {
        let globs = each(count, |n| format!(" - '{}.{n}'\n", "{a,b}".repeat(6)));
        loads(&format!("profile: p\nruntime:\n denied_paths:\n{globs}"))
    }),
    Case::items("manifest: hosts", 10, 110_000, |count| {
        loads(&format!(
            "profile: p\nnetwork:\n allow:\n{}",
            each(count, |n| format!(" - host: api{n}.example\n"))
        ))
    }),
    Case::items("manifest: tiny rules", 10, 65_000, |count| {
        let rules = each(count, |n| format!("  {n:x}: {{args: {{a: {{}}}}}}\n"));
        loads(&format!("profile: p\ntools:\n allow: ['*']\n rules:\n{rules}"))
    }),
    Case::items("manifest: constraints", 30, 300_000, |count| {
        loads(&format!("{ARGS}{}", each(count, |n| format!("    {n:x}: {{}}\n"))))
    }),
    Case::items("manifest: dotted paths of 64 steps", 2, 2700, |count| {
        let paths = each(count, |n| format!("     - {n}{}\n", ".a".repeat(63)));
        loads(&format!("{ARGS}    a: {{}}\n   output:\n    fields:\n{paths}"))
    }),
    Case::items("manifest: values behind aliases", 100, 262_000, |count| {
        let aliases = each(count / 10, |n| format!("    a{n}: {{<<: *shared, max_length: 9}}\n"));
        loads(&format!("{ARGS}    a: &shared {{type: string, one_of: [a, b, c, d, e]}}\n{aliases}"))
    }),
    Case::items("manifest: tokens within YAML's brackets", 400, 399_000, |count| {
        loads(&format!("{{profile: p, vars: [{}]}}", "a,".repeat(count / 2)))
    }),
    Case::items("manifest: names compared with wildcards", 400, 16_700_000, |count| {
        let side = count.isqrt();
        let (names, wildcards) = (each(side, |n| format!("t{n}, ")), each(side, |n| format!("'*x{n}', ")));
        loads(&format!("profile: p\ntools: {{allow: [{names}], deny: [{wildcards}]}}"))
    }),
    Case::items("patterns: a tool each, `[0-9]{1,8}`", 10, 10_000, |count| {
        tools_with_patterns(count, "[0-9]{1,8}")
    }),
    Case::items(r"patterns: a tool each, `\w{1,64}`", 10, 1000, |count| {
        tools_with_patterns(count, r"\w{1,64}")
    }),
    Case::bytes("patterns: one of many alternatives", 64, 64 * KIB, |bytes| {
        one_pattern(&fill(bytes, "a", |n| format!("|{}", noise(n, 12, b"abcdefgh")), ""))
    }),
    Case::items("patterns: one with a long count", 32, 32_000, |count| {
        one_pattern(&format!(".{{0,{count}}}"))
    }),
    text("patterns: costly, with long counts", |bytes| costly(bytes, r"\w{1,200}")),
    text("patterns: costly, with word boundaries", |bytes| costly(bytes, r"\b\w{1,8}")),
    text("patterns: costly, with vast tables", |bytes| costly(bytes, "[ab]*a[ab]{40}")),
    text("patterns: costly, ignoring case", |bytes| costly(bytes, r"(?i)\p{Any}")),
    text("patterns: costly, with empty groups", |bytes| {
        costly(bytes, &format!("({}a){{20}}", "()".repeat(90)))
    }),
    text("patterns: costly, with large classes", |bytes| costly(bytes, &format!("[{}]", scattered(1200)))),
    text("patterns: costly, with many classes", |bytes| costly(bytes, r"[\w\pS][\pL--\p{Lu}]\d\PN")),
];
