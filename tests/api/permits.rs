//! Permits, their credentials, routes and paths, and the story that the log tells of them.

use std::net::IpAddr;

use runfence::Rule::*;
use runfence::{
    Expected, Json, PathAccess, Permit, Revocation, Route, Run, ToolCall, ToolResult, Verdict, Verifier,
};

use crate::support::{
    VerdictExt, at, confirmed_list, enforcer, events, grant, keys, new_run, start, subject,
};

const PUBLIC: [IpAddr; 1] = [IpAddr::V4(std::net::Ipv4Addr::new(151, 101, 1, 1))];

fn open(run: &Run, tool: &str) -> Permit {
    run.check_tool(ToolCall::new(tool, r#"{"n":1}"#), at(0)).allowed()
}

fn route(run: &Run, method: &str, url: &str) -> Route {
    run.check_url(method, url, at(0)).unwrap().check_addresses(PUBLIC, at(0)).unwrap()
}

#[test]
fn what_a_host_holds_can_cross_threads() {
    fn crosses<T: Send + Sync + 'static>() {}
    crosses::<(Run, Verdict, Route, runfence::Enforcer, runfence::Checkpoint, runfence::Events, Verifier)>();
}

#[test]
fn a_kill_stops_an_open_permit_and_a_checked_url() {
    let enforcer = enforcer("tools: {allow: [t]}\nnetwork: {default: allow}");
    let run = enforcer.start(new_run("r"), at(0)).unwrap();
    let permit = open(&run, "t");
    let url = permit.check_url("GET", "https://a.example/", at(0)).unwrap();
    enforcer.revocations().revoke(Revocation::run(run.id().clone()), at(0));
    assert_eq!(permit.args().unwrap_err().rule(), RunKilled);
    assert_eq!(permit.credential().unwrap_err().rule(), RunKilled);
    assert_eq!(url.check_addresses(PUBLIC, at(0)).unwrap_err().rule(), RunKilled);
    assert_eq!(permit.succeed(ToolResult::text("data"), at(0)).unwrap_err().rule(), RunKilled);
    assert_eq!(events(&run).last().unwrap().text("outcome"), Some("succeeded"));
}

#[test]
fn a_call_to_an_unreachable_tool_is_logged_and_spends_nothing() {
    let run = start(
        "tools: {allow: [pay], rules: {pay: {access: write}}}\nlimits: {max_denials: 1, max_tool_calls: 1}",
    );
    let approvals = [grant(&run.check_tool(ToolCall::new("pay", "{}"), at(0)).held(), "lead", at(0))];
    let call = ToolCall::new("pay", "{}").approvals(&approvals);
    assert_eq!(run.check_tool(call.clone().unreachable(), at(0)).denied(), PolicyUnavailable);
    assert_eq!(events(&run).pop().unwrap().rule(), Some(PolicyUnavailable));
    assert_eq!(run.check_tool(call, at(0)).complete(at(0)), None);
}

#[test]
fn a_credential_tells_the_executor_who_asked_and_who_approved() {
    let enforcer =
        enforcer("tools: {allow: [pay], rules: {pay: {access: write}}}\nidentity: {bind_to: [tenant_id]}");
    let run = enforcer.start(new_run("r"), at(0)).unwrap();
    let approvals = [grant(&run.check_tool(ToolCall::new("pay", ""), at(0)).held(), "lead", at(0))];
    let permit = run.check_tool(ToolCall::new("pay", "").approvals(&approvals), at(1)).allowed();
    let (credential, args) = (permit.credential().unwrap(), Json::parse("{}").unwrap());
    let verifier = Verifier::new(&keys(), enforcer.revocations()).unwrap();
    let verify = |expected| verifier.verify(&credential, expected, at(2));

    let colleague = subject("acme", "u2");
    let verification = verify(Expected::new().subject(&colleague).args(&args));
    assert!(verification.to_event().contains(r#""verdict":"allow","run_id":"r""#));
    let claims = verification.into_result().unwrap();
    assert_eq!((claims.subject(), claims.approvers()[0].as_str()), (run.subject(), "lead"));
    assert_eq!((claims.manifest_digest(), claims.expires_at()), (enforcer.manifest().digest(), at(61)));
    assert_eq!(claims.idempotency_key().unwrap(), permit.idempotency_key().unwrap());
    // The SHA-256 of `{}`.
    let payload = "sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a";
    assert_eq!(claims.payload_digest().to_string(), payload);
    // Leaving out what is bound, or the payload of a write, is a mismatch.
    for lazy in [Expected::new().args(&args), Expected::new().subject(&colleague)] {
        assert_eq!(verify(lazy).into_result().unwrap_err().rule(), CredentialMismatch);
    }
}

#[test]
fn a_repeatable_write_gets_a_new_key_each_time_and_a_read_gets_none() {
    let run = start(
        "tools: {allow: [w, r], rules: {w: {access: constrained_write, repeatable: true}, r: {access: read}}}",
    );
    assert_ne!(open(&run, "w").idempotency_key().unwrap(), open(&run, "w").idempotency_key().unwrap());
    assert_eq!(open(&run, "r").idempotency_key(), None);
    let keyed = || run.check_tool(ToolCall::new("w", "").idempotency_key("k"), at(0)).complete(at(0));
    assert_eq!((keyed(), keyed()), (None, Some(DuplicateRequest)));
}

#[test]
fn a_route_has_the_normalised_url_and_only_the_checked_addresses() {
    let run = start("network: {default: allow}");
    let route = route(&run, "post", "https://A.example:443/x/../y");
    assert_eq!((route.method(), route.url()), ("POST", "https://a.example/y"));
    assert_eq!(route.addresses(), ["151.101.1.1:443".parse().unwrap()]);
    assert_eq!(self::route(&run, "GET", "http://9.9.9.9/").addresses(), ["9.9.9.9:80".parse().unwrap()]);
    assert_eq!(run.check_url("GET /x", "https://a.example/", at(0)).unwrap_err().rule(), UrlMalformed);
}

#[test]
fn credentials_stay_dropped_once_a_redirect_has_left_the_origin() {
    let run = start("network: {default: allow}");
    let mut route = route(&run, "POST", "https://a.example/");
    assert_eq!(route.check_redirect(200, "/", at(0)).unwrap_err().rule(), UrlMalformed);
    let hops =
        [(307, "/b", "POST", false), (302, "http://a.example/", "GET", true), (307, "/c", "GET", true)];
    for (status, location, method, dropped) in hops {
        route =
            route.check_redirect(status, location, at(0)).unwrap().check_addresses(PUBLIC, at(0)).unwrap();
        assert_eq!((route.method(), route.must_drop_credentials()), (method, dropped));
    }
}

#[test]
fn a_route_dies_with_its_call() {
    let run = start("tools: {allow: [t]}\nnetwork: {allow: [{host: a.example, tools: [t]}]}");
    let permit = open(&run, "t");
    let route =
        permit.check_url("GET", "https://a.example/", at(0)).unwrap().check_addresses(PUBLIC, at(0)).unwrap();
    drop(permit);
    assert_eq!(route.check_redirect(302, "/b", at(0)).unwrap_err().rule(), RequestNotAllowed);
}

#[test]
fn a_path_comes_with_the_root_to_open_it_beneath() {
    let run = start("runtime: {working_directory: /work/repo, writable_paths: [/work]}");
    let path = run.check_path(PathAccess::Write, "./src/../a.txt", at(0)).unwrap();
    assert_eq!((path.path(), path.root(), path.beneath()), ("/work/repo/a.txt", "/work", Some("repo/a.txt")));
}

#[test]
fn one_run_id_tells_the_whole_story_without_the_payloads() {
    let enforcer =
        enforcer("tools: {allow: [pay], rules: {pay: {access: write}}}\nruntime: {writable_paths: [/work]}");
    let run = enforcer.start(new_run("r").model("m-1").prompt_version("p-2"), at(0)).unwrap();
    run.user_message("private words", at(0)).unwrap();
    run.intent("private words", at(0)).unwrap();
    let args = r#"{"memo":"private words"}"#;
    let approvals = [grant(&run.check_tool(ToolCall::new("pay", args), at(0)).held(), "lead", at(0))];
    let permit = run.check_tool(ToolCall::new("pay", args).approvals(&approvals), at(0)).allowed();
    permit.check_url("GET", "https://a.example/private", at(0)).unwrap_err();
    run.check_path(PathAccess::Read, "/proc/self/environ", at(0)).unwrap_err();
    _ = run.check_path(PathAccess::Write, "/work/a", at(0)).unwrap();
    _ = permit.succeed(ToolResult::text("private words"), at(0)).unwrap();
    run.check_reply("private words", at(0)).unwrap();
    run.finish(at(1));

    let events = events(&run);
    let story = events.iter().map(|event| {
        let told =
            ["event", "verdict", "rule", "outcome", "approver", "host", "path", "model", "prompt_version"];
        told.iter().filter_map(|member| event.text(member)).collect::<Vec<_>>().join(" ")
    });
    let expected = [
        "run_started m-1 p-2",
        "user_message",
        "intent",
        "tool_request",
        "policy_decision hold approval_required",
        "approval_requested",
        "tool_request",
        "approval_granted lead",
        "policy_decision allow",
        "network_request deny host_not_allowlisted a.example",
        "filesystem_read deny path_sensitive /proc/self/environ",
        "filesystem_write allow /work/a",
        "tool_result succeeded",
        "reply allow",
        "run_finished",
    ];
    assert_eq!(story.collect::<Vec<_>>(), expected);
    assert_eq!(events[8].number("credential_ttl"), Some(60));
    for (event, seq) in events.iter().zip(1..) {
        assert_eq!((event.run_id(), event.seq()), ("r", seq));
        assert!(!event.as_json().as_canonical().contains("private"));
    }
}

#[test]
fn an_attempt_after_the_end_is_logged_and_the_log_ends_again() {
    let run = start("tools: {allow: [t]}");
    let permit = open(&run, "t");
    run.finish(at(0));
    assert_eq!(permit.succeed(ToolResult::text(""), at(0)).unwrap_err().rule(), RunClosed);
    assert_eq!(run.check_reply("late", at(0)).unwrap_err().rule(), RunClosed);
    let events = events(&run);
    let names: Vec<_> = events[3..].iter().map(|event| event.name()).collect();
    assert_eq!(names, ["tool_result", "run_finished", "reply", "run_finished"]);
    assert_eq!(events[3].text("outcome"), Some("unknown"));
}

#[test]
fn unattended_mode_logs_each_lifted_hold_with_its_reason() {
    let run = start("tools: {allow: [w], rules: {w: {access: write}}}\napprovals: {skip: {reason: nightly}}");
    let _permit = open(&run, "w");
    let decision = events(&run).pop().unwrap();
    assert_eq!(decision.get("skipped").unwrap().to_canonical(), r#"["approval_required"]"#);
    assert_eq!(decision.text("skip_reason"), Some("nightly"));
}

#[test]
fn an_error_from_a_write_that_may_have_happened_is_checked_and_leaves_the_outcome_unknown() {
    let run = start("tools: {allow: [pay], rules: {pay: {access: constrained_write}}}");
    run.add_secret("the-banks-password").unwrap();
    let permit = run.check_tool(ToolCall::new("pay", "{}"), at(0)).allowed();
    let shown = permit.fail("half paid with the-banks-password", at(1)).unwrap();
    assert!(shown.as_str().starts_with("half paid") && !shown.as_str().contains("the-banks-password"));
    assert_eq!(run.unknown_calls().len(), 1);
    assert_eq!(run.check_tool(ToolCall::new("pay", "{}"), at(2)).denied(), DuplicateRequest);
    assert_eq!(crate::support::drain(&run).matches(r#""outcome":"unknown""#).count(), 1);
}

#[test]
fn a_credential_names_the_approvers_of_a_call_that_is_no_write() {
    let run =
        start("tools: {allow: [look], rules: {look: {approval: always}}}\nidentity: {bind_to: [run_id]}");
    let approvals = [grant(&run.check_tool(ToolCall::new("look", ""), at(0)).held(), "lead", at(0))];
    let permit = run.check_tool(ToolCall::new("look", "").approvals(&approvals), at(0)).allowed();
    let verifier = Verifier::new(&keys(), &confirmed_list()).unwrap();
    let verified = verifier.verify(&permit.credential().unwrap(), Expected::new().run(run.id()), at(0));
    assert_eq!(verified.into_result().unwrap().approvers(), ["lead".parse::<runfence::UserId>().unwrap()]);
}

#[test]
fn the_model_sees_plain_text_as_it_is_and_a_json_string_in_its_quotes() {
    let run = start("tools: {allow: [look]}");
    let seen = [ToolResult::text("a"), ToolResult::json(r#""a""#)].map(|result| {
        run.check_tool(ToolCall::new("look", ""), at(0)).allowed().succeed(result, at(0)).unwrap().to_string()
    });
    assert_eq!(seen, ["a", r#""a""#]);
}

#[test]
fn an_outage_hides_no_fault_of_the_tool_or_its_arguments() {
    let run = start("tools: {allow: [look]}");
    run.add_secret("correct-horse").unwrap();
    let rules = [("other", "{}"), ("look", r#"{"q":"correct-horse"}"#), ("look", "{}")]
        .map(|(tool, args)| run.check_tool(ToolCall::new(tool, args).unreachable(), at(0)).denied());
    assert_eq!(rules, [ToolNotAllowlisted, SecretDetected, PolicyUnavailable]);
}

#[test]
fn a_late_result_is_as_large_as_it_was_metered() {
    let run = crate::support::start("tools: {allow: [t]}\nlimits: {max_response_bytes: 20}");
    let fits = |bytes| {
        let call = run.check_tool(ToolCall::new("t", "{}"), at(0)).allowed().call_id();
        run.late_outcome(call, "{}").metered(bytes).succeed(ToolResult::text(""), at(0)).is_ok()
    };
    assert_eq!([20, 21].map(fits), [true, false]);
}
