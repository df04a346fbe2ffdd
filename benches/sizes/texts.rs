//! URLs, paths, replies, secrets and provenance.

use runfence::{PathAccess, Rule, Run, ToolCall, Verdict};

use crate::common::{allow, drain, now, succeed};
use crate::growth::{Case, Cost, measure};
use crate::{KIB, MIB, each, fill, noise, run_under};

const SOURCES: &str = "
tools:
  allow: [find, note, send, post]
  rules:
    find: {access: read}
    send: {access: read, args: {a: {from: [prompt, {tool: find, field: email, with_phrase: true}]}}}
    post: {access: read, args: {a: {links_from: [prompt]}}}
";

const fn url(name: &'static str, work: fn(usize) -> Cost) -> Case {
    Case::bytes(name, 64, 64 * KIB, work)
}

const fn path(name: &'static str, work: fn(usize) -> Cost) -> Case {
    Case::bytes(name, 40, 4096, work)
}

/// A reply has no limit, so this goes as far as arguments may.
const fn reply(name: &'static str, work: fn(usize) -> Cost) -> Case {
    Case::bytes(name, 2 * KIB, 8 * MIB, work)
}

fn check_url(url: &str, is_allowed: bool) -> Cost {
    let run = run_under("network: {allow: [{host: '*.a.example', paths: [/v1]}]}");
    measure(|| assert_eq!(run.check_url("GET", url, now()).is_ok(), is_allowed))
}

fn check_path(path: &str) -> Cost {
    let run =
        run_under("runtime: {writable_paths: [/work], denied_paths: ['*.pem', 'a/**/a/*b', '*a*a*a*b']}");
    measure(|| run.check_path(PathAccess::Write, path, now()).unwrap())
}

fn check_reply(text: &str, expected: Option<Rule>) -> Cost {
    let run = run_under("replies: {link_hosts: ['*.a.example']}");
    measure(|| assert_eq!(run.check_reply(text, now()).err().map(|denial| denial.rule()), expected))
}

/// Registers the secrets one by one in a run that keeps provenance, and then finds one.
fn secrets(count: usize, length: usize) -> Cost {
    let letters = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let (run, secrets) =
        (run_under(SOURCES), (0..count).map(|n| noise(n, length, letters)).collect::<Vec<_>>());
    run.user_message("Please deploy the site, and tell me when it is up.", now()).unwrap();
    measure(|| {
        secrets.iter().for_each(|secret| run.add_secret(secret).unwrap());
        assert_eq!(run.redact(&secrets[0]), "[redacted]");
    })
}

fn is_held(run: &Run, tool: &str, args: &str) {
    let verdict = run.check_tool(ToolCall::new(tool, args), now());
    assert!(matches!(verdict, Verdict::Hold(request) if request.rule() == Rule::UntrustedArgument));
}

/// A run whose prompt has `a.b` at every fourth byte, and never as a word.
fn after_a_prompt(bytes: usize) -> Run {
    let run = run_under(SOURCES);
    run.user_message(&fill(bytes, "", |_| "a.b-", ""), now()).unwrap();
    run
}

pub const CASES: &[Case] = &[
    url("URL: segments and dot segments", |bytes| {
        check_url(&fill(bytes, "https://x.a.example/v1", |_| "/a/b/..", ""), true)
    }),
    url("URL: a query of escapes", |bytes| {
        check_url(&fill(bytes, "https://x.a.example/v1?", |_| "a=%252541&", ""), true)
    }),
    url("URL: a host of many labels, refused", |bytes| {
        check_url(&fill(bytes, "https://", |_| "é.", "b.example/"), false)
    }),
    url("URL: a host of one Unicode label, refused", |bytes| {
        let letter = |n| char::from_u32(0x4e00 + n as u32 % 20_000).unwrap().to_string();
        check_url(&fill(bytes, "https://", letter, ".example/"), false)
    }),
    path("path: many components, under globs", |bytes| check_path(&fill(bytes, "/work", |_| "/a", ""))),
    path("path: one Unicode name, under globs", |bytes| check_path(&fill(bytes, "/work/", |_| "aẞ", ""))),
    reply("reply: distinct links", |bytes| {
        check_reply(&fill(bytes, "", |n| format!("See [this](https://x.a.example/{n}). "), ""), None)
    }),
    reply("reply: links within links, refused", |bytes| {
        check_reply(&fill(bytes, "", |_| "[a](//b(", ""), Some(Rule::LinkNotAllowed))
    }),
    reply("reply: HTML and entities", |bytes| {
        check_reply(&fill(bytes, "", |_| "<p style='a:url(b)' title=&quot;c&#46;&quot;>", ""), None)
    }),
    reply("reply: one word of dots", |bytes| check_reply(&fill(bytes, "", |_| "a.", "txt"), None)),
    Case::items("secrets: many, of 40 bytes", 2, 256, |count| secrets(count, 40)),
    Case::bytes("secrets: one that is long", 40, 16 * KIB, |bytes| secrets(1, bytes)),
    Case::items("secrets: many, of 512 bytes", 2, 256, |count| secrets(count, 512)),
    Case::bytes("provenance: a prompt of near misses", KIB, MIB, |bytes| {
        measure(|| is_held(&after_a_prompt(bytes), "send", r#"{"a":"a.b"}"#))
    }),
    Case::items("provenance: values sought in a full prompt", 2, 255, |count| {
        let (run, args) = (after_a_prompt(MIB), format!(r#"{{"a":[{}0]}}"#, r#""a.b","#.repeat(count - 1)));
        measure(|| is_held(&run, "send", &args))
    }),
    Case::bytes("provenance: links sought, past the allowance", KIB, 8 * MIB, |bytes| {
        let (run, args) =
            (after_a_prompt(4 * KIB), fill(bytes, r#"{"a":""#, |n| format!("{n}.example "), "\"}"));
        measure(|| is_held(&run, "post", &args))
    }),
    Case::items("provenance: results and writes, kept and searched", 10, 3400, |count| {
        let (run, note) = (run_under(SOURCES), format!(r#"{{"text":"{}"}}"#, each(60, |n| format!("w{n} "))));
        measure(|| {
            for n in 0..count {
                succeed(allow(&run, ToolCall::new("note", &note)), "null");
                succeed(
                    allow(&run, ToolCall::new("find", "{}")),
                    &format!(r#"{{"email":"p{n}@a.example"}}"#),
                );
                drain(&run, |_| ());
            }
            allow(&run, ToolCall::new("send", &format!(r#"{{"a":"p{}@a.example"}}"#, count - 1)))
        })
    }),
];
