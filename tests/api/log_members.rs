//! The members of events that replaying and learning depend on.

use runfence::{
    Approval, Credential, Event, Expected, PathAccess, Revocations, Rule, ToolCall, ToolResult, Verifier,
};

use crate::lasting_store::{Store, replica, verify_log};
use crate::support::{VerdictExt, at, enforcer, events, grant, keys, new_run, start};

#[test]
fn a_denied_call_logs_whose_approvals_came_with_it() {
    let run = start("tools: {allow: [pay], rules: {pay: {access: write}}}");
    let request = run.check_tool(ToolCall::new("pay", r#"{"amount":1}"#), at(0)).held();
    let approvals = [grant(&request, "lead", at(5)), Approval::from("forged".to_owned())];
    let changed = ToolCall::new("pay", r#"{"amount":2}"#).approvals(&approvals);
    assert_eq!(run.check_tool(changed, at(9)).denied(), Rule::ApprovalInvalid);

    let denial = events(&run).pop().unwrap();
    let (chain, time) = (denial.chain(), at(5));
    let expected =
        format!(r#"[{{"approver":"lead","chain":"{chain}","granted_at":"{time}","request_id":1}},null]"#);
    assert_eq!(denial.get("presented").unwrap().to_canonical(), expected);
}

#[test]
fn a_full_log_keeps_a_relative_path_as_it_was_given() {
    for (payloads, expected) in [("full", Some("src/../a")), ("digest", None)] {
        let runtime = "runtime: {working_directory: /work, readable_paths: [/work]}";
        let run = start(&format!("{runtime}\naudit: {{payloads: {payloads}}}"));
        for path in ["src/../a", "/work/./a"] {
            assert_eq!(run.check_path(PathAccess::Read, path, at(0)).unwrap().path(), "/work/a");
        }
        let events = events(&run);
        assert_eq!(events[0].text("working_directory"), Some("/work"));
        assert_eq!([events[1].text("relative"), events[2].text("relative")], [expected, None]);
    }
}

#[test]
fn a_run_logs_whether_it_keeps_provenance() {
    for (new, keeps) in [(new_run("a"), false), (new_run("a").keep_provenance(), true)] {
        let run = enforcer("").start(new, at(0)).unwrap();
        assert_eq!(events(&run)[0].get("keeps_provenance").is_some(), keeps);
    }
}

#[test]
fn an_executors_event_parses_without_a_run_or_a_chain() {
    let verifier = Verifier::new(&keys(), &Revocations::new()).unwrap();
    let line = verifier.verify(&Credential::from("forged".to_owned()), Expected::new(), at(0)).to_event();
    let event: Event = line.parse().unwrap();
    assert_eq!((event.run_id(), event.seq(), event.rule()), ("", 0, Some(Rule::CredentialInvalid)));
    assert!(line.replace("credential_verified", "reply").parse::<Event>().is_err());
}

#[test]
fn a_request_logs_what_the_host_gave_with_it() {
    let run = start("tools: {allow: [pay]}\naudit: {payloads: full}");
    let approvals = [Approval::from("forged"), Approval::from("forged")];
    drop(run.check_tool(ToolCall::new("pay", "{oops").idempotency_key("k7").approvals(&approvals), at(0)));
    let long = " ".repeat((64 << 10) + 1);
    drop(run.check_tool(ToolCall::new("pay", &long).idempotency_key(&long), at(0)));

    let events = events(&run);
    let requests = events.iter().filter(|event| event.name() == "tool_request");
    let given: Vec<_> = requests
        .map(|it| (it.text("args_text"), it.text("idempotency_key"), it.number("approvals")))
        .collect();
    assert_eq!(given, [(Some("{oops"), Some("k7"), Some(2)), (None, None, None)]);
}

#[test]
fn a_result_is_logged_whole_or_by_a_digest_of_its_own() {
    let logged = |payloads: &str, result: ToolResult<'_>| {
        let run = start(&format!("tools: {{allow: [look]}}\naudit: {{payloads: {payloads}}}"));
        drop(run.check_tool(ToolCall::new("look", ""), at(0)).allowed().succeed(result, at(0)).unwrap());
        events(&run).pop().unwrap()
    };
    for (result, is_plain) in [(ToolResult::text("a"), true), (ToolResult::json(r#""a""#), false)] {
        let event = logged("full", result);
        assert_eq!((event.text("result"), event.get("plain_text").is_some()), (Some("a"), is_plain));
    }
    let [first, same, other] = ["a", "a", "b"]
        .map(|text| logged("digest", ToolResult::text(text)).text("result_digest").unwrap().to_owned());
    assert!(first == same && first != other);
}

#[test]
fn an_unknown_outcome_is_logged_at_the_time_of_its_report() {
    let run = start("tools: {allow: [look]}");
    run.check_tool(ToolCall::new("look", ""), at(0)).allowed().unknown(at(30));
    let event = events(&run).pop().unwrap();
    assert_eq!((event.text("outcome"), event.time()), (Some("unknown"), at(30)));
}

#[test]
fn each_step_of_a_request_is_logged_with_its_call_and_its_redirects_so_far() {
    let run = start("tools: {allow: [look]}\nnetwork: {allow: [{host: a.example}]}");
    let permit = run.check_tool(ToolCall::new("look", ""), at(0)).allowed();
    let url = permit.check_url("GET", "https://a.example/", at(0)).unwrap();
    assert_eq!(url.host(), "a.example");
    let route = url.check_addresses(["93.184.216.34".parse().unwrap()], at(0)).unwrap();
    drop(route.check_redirect(302, "/next", at(0)).unwrap());

    let events = events(&run);
    let steps: Vec<_> =
        events[3..].iter().map(|it| (it.text("step").unwrap(), it.number("redirects"))).collect();
    assert_eq!(steps, [("url", None), ("addresses", None), ("url", Some(1))]);
    assert!(events[3..].iter().all(|it| it.number("call_id") == Some(1) && it.text("tool") == Some("look")));
}

#[test]
fn every_line_of_an_observed_run_says_so_and_the_verifier_counts_the_run() {
    for (yaml, observed) in [("observe: {reason: trial}", true), ("", false)] {
        let mut store = Store::default();
        store.suspend(&store.start(&replica(yaml), new_run("run_1")), at(0));
        store.suspend(&store.restore(&replica(yaml), at(1)), at(1));
        assert!(store.log.lines().all(|line| line.parse::<Event>().unwrap().is_observed() == observed));
        assert_eq!(verify_log(&store.log, &keys()).unwrap().observed_runs, u64::from(observed));
    }
}

#[test]
fn a_batch_knows_how_many_events_it_has() {
    let run = start("");
    run.finish(at(0));
    let batch = run.events();
    assert_eq!((batch.len(), batch.is_empty()), (2, false));
}

#[test]
fn a_name_that_no_tool_can_have_is_logged_in_part_or_by_its_size() {
    let run = start("");
    let logged = ["two words".to_owned(), "x".repeat(129), "x".repeat(4097)].map(|name| {
        drop(run.check_tool(ToolCall::new(&name, ""), at(0)));
        events(&run).pop().unwrap().text("tool").unwrap().to_owned()
    });
    assert_eq!(logged, ["two words".to_owned(), format!("{}…", "x".repeat(128)), "(4097 bytes)".to_owned()]);
}

#[test]
fn denials_that_found_the_buffer_full_are_counted_before_the_next_event() {
    let run = start("audit: {max_buffered_events: 64}");
    while run.intent("", at(0)).is_ok() {}
    assert_eq!(run.check_reply("", at(0)).unwrap_err().rule(), Rule::AuditBacklog);
    run.finish(at(0));
    let events = events(&run);
    let last: Vec<_> = events.iter().rev().take(3).map(|it| (it.name(), it.number("count"))).collect();
    assert_eq!(last, [("run_finished", None), ("policy_decision", Some(1)), ("intent", None)]);
}
