//! Secrets: refused on the way out, redacted on the way in, and never mistaken for ordinary text.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use runfence::{Rule, Run, SavedRun, ToolCall, ToolResult};
use serde_json::json;

use crate::data_support::{ask, child, decided, returns, rule, shown, snapshot};
use crate::provenance::{EMAILS, policy};
use crate::support::{VerdictExt, at, call, drain, enforcer, grant, new_run, start};

const SECRET: &str = "correct-horse~battery?";
const DETECTED: Option<Rule> = Some(Rule::SecretDetected);
const OPEN: &str = "
tools: {allow: ['*'], rules: {pay: {access: write}}}
network: {allow: [{host: a.example}]}
audit: {payloads: full}
";

fn guarding(yaml: &str) -> Run {
    enforcer(yaml).start(new_run("run_1").secret(SECRET), at(0)).unwrap()
}

/// The forms in which a registered secret is known.
pub fn spellings(secret: &str) -> Vec<String> {
    let each_byte = |write: fn(u8) -> String| secret.bytes().map(write).collect::<String>();
    let mut forms = vec![
        secret.to_owned(),
        each_byte(|byte| format!("{byte:02x}")),
        each_byte(|byte| format!("{byte:02X}")),
        each_byte(|byte| format!("%{byte:02X}")),
        URL_SAFE_NO_PAD.encode(secret),
    ];
    forms.extend(["", "a", "ab"].map(|offset| STANDARD.encode(format!("{offset}{secret}!"))));
    forms
}

/// What becomes of `text` in an argument, a URL and a reply.
fn ways_out(run: &Run, text: &str) -> [Option<Rule>; 3] {
    let url = format!("https://a.example/?q={}", text.replace(' ', "%20").replace('\n', "%0A"));
    [
        rule(run, "post", json!({"deep": [{"text": format!("it is {text} now")}]})),
        run.check_url("GET", &url, at(0)).err().map(|denial| denial.rule()),
        run.check_reply(&format!("it is {text} now"), at(0)).err().map(|denial| denial.rule()),
    ]
}

#[track_caller]
fn assert_guarded(run: &Run, text: &str) {
    assert_eq!(ways_out(run, text), [DETECTED; 3], "{text}");
    let seen = shown(run, "read", json!({}), json!({"log": format!("it is {text} now")})).unwrap();
    let seen = seen["log"].as_str().unwrap();
    assert!(seen.starts_with("it is ") && seen.contains("[redacted]") && seen.ends_with(" now"), "{seen}");
    let log = drain(run);
    assert!(log.contains("it is ") && !log.contains(text) && !seen.contains(text), "{log}");
}

#[test]
fn a_registered_secret_is_refused_and_redacted_in_each_form() {
    let (run, unregistered) = (guarding(OPEN), crate::support::start(OPEN));
    for form in spellings(SECRET).into_iter().chain([SECRET.to_uppercase(), SECRET.replace('-', "%2d")]) {
        assert_guarded(&run, &form);
        assert_eq!(ways_out(&unregistered, &form), [None; 3], "{form}");
    }
}

#[test]
fn well_known_keys_need_no_registering() {
    let run = crate::support::start(OPEN);
    let body = "q7Rk2mX9vB4nT6wZ1cY8dF3gH5jL0pS2aE7u";
    let pem = |edge: &str| format!("-----{edge} PRIVATE KEY-----");
    assert_guarded(&run, &format!("AKIA{}", body[..16].to_uppercase()));
    assert_guarded(&run, &format!("{}\n{body}{body}\n{}", pem("BEGIN"), pem("END")));
    for prefix in ["ghp_", "sk_live_", "sk-ant-", "xoxb-", "npm_"] {
        assert_guarded(&run, &format!("{prefix}{body}"));
    }
}

#[test]
fn runfences_own_credentials_and_approvals_are_secrets() {
    let run = crate::support::start(OPEN);
    let credential = ask(&run, "read", json!({})).allowed().credential().unwrap();
    let approval = grant(&ask(&run, "pay", json!({})).held(), "lead", at(0));
    for token in [credential.as_str(), approval.as_str()] {
        assert_guarded(&run, token);
        assert!(!format!("{credential:?} {approval:?}").contains(token));
    }
}

#[test]
fn ordinary_text_raises_no_alarm() {
    let run = guarding(OPEN);
    let pixels =
        (0..30_000_u32).map(|index| (index.wrapping_mul(index).wrapping_mul(2_654_435_761) >> 24) as u8);
    let image = format!("data:image/png;base64,{}", STANDARD.encode(pixels.collect::<Vec<_>>()));
    for text in [
        "123e4567-e89b-12d3-a456-426614174000",
        "3f786850e387550fdab836ed7e6dc881de23001b",
        "ORD-2024-000123456789 for DE89370400440532013000",
        "sk-learn is a task-runner in ASIA; correct horse",
        &image,
    ] {
        assert_eq!(ways_out(&run, text), [None; 3], "{text}");
        assert_eq!(shown(&run, "read", json!({}), json!([text])), Ok(json!([text])));
    }
}

#[test]
fn a_secret_is_found_in_names_numbers_keys_and_under_json_escapes() {
    let run = guarding(OPEN);
    run.add_secret("4111222233334444").unwrap();
    run.add_secret("tool-shaped").unwrap();
    for call in [
        ToolCall::from_value("post", &json!({SECRET: 1})),
        ToolCall::new("post", r#"{"card": 4111222233334444}"#),
        ToolCall::new("post", r#"{"text": "\u0063orrect-horse~battery?"}"#),
        ToolCall::new("pay", "").idempotency_key(SECRET),
        ToolCall::new("tool-shaped", ""),
    ] {
        assert_eq!(run.check_tool(call, at(0)).complete(at(0)), DETECTED);
    }
    let seen = shown(&run, "read", json!({}), json!({SECRET: 4111222233334444_u64}));
    assert_eq!(seen, Ok(json!({"[redacted]": "[redacted]"})));
}

#[test]
fn a_secret_is_refused_in_a_redirect_and_in_a_link_that_only_a_renderer_would_decode() {
    let run = guarding(&format!("{OPEN}replies: {{link_hosts: [a.example]}}"));
    let checked = run.check_url("GET", "https://a.example/", at(0)).unwrap();
    let route = checked.check_addresses(["93.184.216.34".parse().unwrap()], at(0)).unwrap();
    assert_eq!(
        route.check_redirect(302, &format!("/?q={SECRET}"), at(0)).err().map(|it| it.rule()),
        DETECTED
    );
    let image = "<img src=\"https://a.example/correct-ho\trse~battery?\">";
    assert_eq!(run.check_reply(image, at(0)).err().map(|it| it.rule()), DETECTED);
}

#[test]
fn neither_observe_mode_nor_unattended_mode_nor_a_child_lets_a_secret_out() {
    let lax = format!("{OPEN}observe: {{reason: trial}}\napprovals: {{skip: {{reason: batch}}}}");
    let run = guarding(&lax);
    assert_guarded(&run, SECRET);
    assert_guarded(&child(&run, "child", &lax), SECRET);
}

#[test]
fn a_secret_that_cannot_be_looked_for_is_an_error_that_does_not_quote_it() {
    for secret in ["qz7", "   qz7   ", &"qz7".repeat(6000)] {
        let at_start = enforcer("").start(new_run("run_1").secret(secret), at(0)).unwrap_err();
        for error in [at_start, guarding("").add_secret(secret).unwrap_err()] {
            assert!(error.to_string().contains("bytes") && !format!("{error:?}").contains("qz7"));
        }
    }
}

#[test]
fn a_secret_registered_late_leaves_all_that_the_run_keeps() {
    let run = crate::support::start(&policy(EMAILS));
    run.user_message(&format!("ann {SECRET}"), at(0)).unwrap();
    returns(&run, "save", json!({"note": format!("{SECRET} planted")}), json!(SECRET));
    returns(&run, "find", json!({"key": SECRET}), json!({"email": ["bob", "planted", SECRET]}));
    let open = ask(&run, "find", json!({"key": SECRET})).allowed();
    run.add_secret(SECRET).unwrap();
    drop(open.succeed(ToolResult::json(r#"{"email": "cy"}"#), at(0)).unwrap());
    let held = ["ann", "bob", "cy", "planted"].map(|to| rule(&run, "send", json!({"to": to})).is_some());
    assert_eq!(held, [false, false, false, true]);
    let saved = String::from_utf8_lossy(&snapshot(&run)).into_owned();
    assert!(saved.contains("ann [redacted]") && !saved.contains(SECRET), "{saved}");
}

#[test]
fn a_snapshot_is_restored_only_with_its_secrets() {
    let saved = snapshot(&guarding(OPEN));
    let saved = SavedRun::new("run_1".parse().unwrap(), &saved);
    let error = enforcer(OPEN).restore(saved.clone().secret("another-one"), at(0)).unwrap_err();
    assert!(error.to_string().contains("not been registered again"));
    let run = enforcer(OPEN).restore(saved.secret(SECRET), at(0)).unwrap();
    assert_eq!(decided(&run, "post", json!({"text": SECRET})), DETECTED);
}

#[test]
fn a_secret_is_found_in_a_plain_name() {
    let run = start("tools: {allow: ['*']}\nsecrets: {formats: ['house_[a-z]{10}']}");
    run.add_secret("correct_horse").unwrap();
    for name in ["get_correct_horse", "house_qwertzuiop"] {
        assert_eq!(call(&run, name, "{}"), Some(Rule::SecretDetected), "{name}");
    }
    assert_eq!(call(&run, "get_another_horse", "{}"), None);
}

#[test]
fn a_secret_is_found_in_the_digits_that_a_number_with_an_exponent_stands_for() {
    let run = crate::support::start("tools: {allow: [t]}");
    run.add_secret("3141592653000000000000000").unwrap();
    assert_eq!(crate::support::call(&run, "t", r#"{"a":3.141592653e24}"#), Some(Rule::SecretDetected));
}
