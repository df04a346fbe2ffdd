//! A detail or an event can quote a piece of a request, cut or normalised so that redaction would miss a
//! secret in it. These tests hold when such quotations are withheld, and when they are not.

use runfence::{Event, Rule, Run, SavedRun, ToolCall};
use serde_json::json;

use crate::data_support::{prompted, snapshot};
use crate::explanations::denial;
use crate::provenance::{EMAILS, policy};
use crate::support::{VerdictExt, at, enforcer, events, new_run};

const SECRET: &str = "correct-horse-battery";
const WITHHELD: &str = "the details are withheld, because the request contains a secret";
const NETWORK: &str = "network: {allow: [{host: a.example}]}\naudit: {payloads: full}";

fn guarding(yaml: &str) -> Run {
    enforcer(yaml).start(new_run("run_1").secret(SECRET), at(0)).unwrap()
}

/// The event of one request.
fn request(run: &Run, method: &str, url: &str) -> Event {
    drop(run.check_url(method, url, at(0)));
    events(run).pop().unwrap()
}

#[test]
fn a_name_that_would_be_cut_inside_a_secret_is_not_quoted() {
    let run = guarding("tools: {allow: [t], rules: {t: {args: {}}}}");
    let name = format!("{}{SECRET}", "x".repeat(50));
    let denial = denial(&run, ToolCall::from_value("t", &json!({name: 1})));
    assert_eq!((denial.rule(), denial.reason().detail()), (Rule::ArgumentUnknown, WITHHELD));
    assert!(!denial.for_model().contains("correct"));
}

#[test]
fn a_denial_that_quotes_nothing_keeps_its_detail() {
    let run = guarding("");
    let detail = || run.check_reply(SECRET, at(0)).unwrap_err().reason().detail().to_owned();
    assert!(detail().starts_with("the reply contains "), "{}", detail());
    run.finish(at(0));
    assert_eq!(detail(), "run run_1 has finished");
}

#[test]
fn a_secret_among_the_facts_withholds_whatever_is_found() {
    const POLICY: &str = "tools: {allow: [t], rules: {t: {args: {n: {max: 1}, to: {from: [prompt]}}}}}";
    let call = |n: u32, to: &[&str], note: &str| {
        ToolCall::from_value("t", &json!({"n": n, "to": to})).facts(&json!({"note": note}))
    };
    for (note, withheld) in [(SECRET, true), ("plain", false)] {
        let run = guarding(POLICY);
        assert_eq!(denial(&run, call(2, &[], note)).reason().detail() == WITHHELD, withheld);
        let request = run.check_tool(call(1, &["eve"], note), at(0)).held();
        assert!(request.reasons()[0].detail().contains("eve"), "an argument is no fact");
        let traced = guarding("tools: {allow: [t], rules: {t: {facts: {payee: {from: [prompt]}}}}}");
        let facts = json!({"payee": "eve", "note": note});
        let request = traced.check_tool(ToolCall::new("t", "{}").facts(&facts), at(0)).held();
        assert_eq!(request.reasons()[0].detail().contains("eve"), !withheld);

        let observed = guarding(&format!("{POLICY}\nobserve: {{reason: trial}}"));
        let permit = observed.check_tool(call(2, &[], note), at(0)).allowed();
        assert_eq!(permit.would_deny().unwrap().detail() == WITHHELD, withheld);
    }
}

#[test]
fn a_secret_in_a_url_or_its_method_withholds_the_detail() {
    let run = guarding(NETWORK);
    for (method, url, detail) in [
        ("GET", format!("https://b.example/{SECRET}"), WITHHELD),
        ("GET", format!("https://b.example/{SECRET}/.."), WITHHELD),
        (SECRET, "https://a.example/".to_owned(), WITHHELD),
        ("GET", "https://B.example/x/..".to_owned(), "b.example is not listed"),
    ] {
        assert_eq!(request(&run, method, &url).text("detail"), Some(detail), "{method} {url}");
    }
}

#[test]
fn a_url_with_a_secret_is_logged_as_it_was_given_since_normalising_could_disguise_the_secret() {
    let run = guarding(NETWORK);
    for (url, host, logged) in [
        ("https://A.example/x/../y".to_owned(), Some("a.example"), "https://a.example/y"),
        (format!("https://a.example/{SECRET}/.."), Some("a.example"), "https://a.example/[redacted]/.."),
        (format!("https://é{SECRET}.example/"), None, "https://é[redacted].example/"),
    ] {
        let event = request(&run, "GET", &url);
        assert_eq!((event.text("host"), event.text("url")), (host, Some(logged)));
    }
}

#[test]
fn a_malformed_url_is_logged_unless_it_could_hold_a_password_or_is_too_long() {
    let run = guarding(NETWORK);
    assert_eq!(request(&run, "GET", "https://a b/").text("url"), Some("https://a b/"));
    assert_eq!(request(&run, "GET", "https://me:hunter2@a.example/").text("url"), None);
    assert_eq!(request(&run, "GET", &" ".repeat((64 << 10) + 1)).text("url"), None);
}

#[test]
fn a_secret_that_is_first_given_at_a_restore_leaves_the_next_snapshot() {
    let yaml = policy(EMAILS);
    let saved = snapshot(&prompted(&yaml, &format!("use {SECRET}")));
    let saved = SavedRun::new("run_1".parse().unwrap(), &saved).secret(SECRET);
    let next = snapshot(&enforcer(&yaml).restore(saved, at(0)).unwrap());
    assert!(String::from_utf8_lossy(&next).contains("use [redacted]"));
}

#[test]
fn a_host_can_redact_any_text() {
    assert_eq!(guarding("").redact(&format!("use {SECRET} here")), "use [redacted] here");
}

#[test]
fn a_denial_quotes_a_fact_unless_the_facts_hold_a_secret() {
    let detail = |other: &str| {
        let run = crate::support::start("tools: {allow: [t], rules: {t: {facts: {file: {path: read}}}}}");
        run.add_secret("correct-horse").unwrap();
        let facts = serde_json::json!({"file": "/a/quoted", "other": other});
        let verdict = run.check_tool(runfence::ToolCall::new("t", "{}").facts(&facts), crate::support::at(0));
        let runfence::Verdict::Deny(denial) = verdict else { panic!("not denied") };
        denial.reason().detail().to_owned()
    };
    assert_eq!(["plain", "correct-horse"].map(|other| detail(other).contains("quoted")), [true, false]);
}
