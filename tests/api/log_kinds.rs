//! Events as types.

use std::collections::BTreeSet;

use runfence::event::{CallOutcome, Decision, EventKind, Payload};
use runfence::{AlertKind, Alerts, Event, LogErrorKind, LogVerifier, Rule, ToolCall};
use serde_json::{Map, Value};

use crate::support::{at, events, keys, start};

const DIGEST_LOG: &str = include_str!("../golden/v1/log-digest.jsonl");
const FULL_LOG: &str = include_str!("../golden/v1/log-full.jsonl");
const EXECUTOR_LOG: &str = include_str!("../golden/v1/credential-verified.jsonl");

fn event(members: &str) -> Event {
    format!(r#"{{"run_id":"r","seq":2,"time":"2030-01-07T09:00:00Z",{members}}}"#).parse().unwrap()
}

#[test]
fn every_stored_member_is_read_into_the_field_of_its_name() {
    let mut names = BTreeSet::new();
    for line in [DIGEST_LOG, FULL_LOG, EXECUTOR_LOG].into_iter().flat_map(str::lines) {
        let whole: Event = line.parse().unwrap();
        assert!(!matches!(whole.kind(), EventKind::Unknown), "{line}");
        names.insert(whole.name().to_owned());

        let members: Map<String, Value> = serde_json::from_str(line).unwrap();
        let common = ["run_id", "seq", "time", "event", "mode", "key_id", "chain", "mac"];
        for name in members.keys().filter(|name| !common.contains(&name.as_str())) {
            let mut fewer = members.clone();
            fewer.remove(name);
            let without: Event = Value::from(fewer).to_string().parse().unwrap();
            if ["verdict", "rule", "would_deny", "key", "detail"].contains(&name.as_str()) {
                assert_ne!(whole.decision(), without.decision(), "{name} in {line}");
                continue;
            }
            let field = name.trim_end_matches("_digest");
            let lacks = |event: &Event| {
                let shown = format!("{:?}", event.kind());
                ["None", "false", "[]"].iter().any(|nothing| shown.contains(&format!(" {field}: {nothing}")))
            };
            assert!(lacks(&without) && !lacks(&whole), "{name} in {line}");
        }
    }
    assert_eq!(names.len(), 21, "{names:?}");
}

#[test]
fn a_payload_is_whole_or_a_digest_and_debug_shows_no_payload() {
    for payloads in ["full", "digest"] {
        let run = start(&format!("audit: {{payloads: {payloads}}}"));
        drop(run.check_tool(ToolCall::new("wipe", r#"{"disk":"sda"}"#), at(0)));
        run.user_message("my diagnosis", at(0)).unwrap();
        let events = events(&run);

        let EventKind::ToolRequest(request) = events[1].kind() else { panic!("{events:?}") };
        assert_eq!((request.call_id, request.tool), (Some(1.into()), Some("wipe")));
        match request.args.unwrap() {
            Payload::Whole(args) => assert_eq!((payloads, &*args.to_string()), ("full", r#"{"disk":"sda"}"#)),
            Payload::Digest(digest) => assert_eq!((payloads, digest.len()), ("digest", 32)),
        }
        let Some(Decision::Deny(cause)) = events[2].decision() else { panic!("{events:?}") };
        assert_eq!(cause.rule(), Some(Rule::ToolNotAllowlisted));
        assert!(!format!("{:?}", events[3].kind()).contains("diagnosis"));
    }
}

#[test]
fn what_a_later_release_adds_stays_readable() {
    let new =
        event(r#""event":"socket_opened","host":"a.example","verdict":"deny","rule":"private_address""#);
    assert!(matches!(new.kind(), EventKind::Unknown));
    assert_eq!((new.name(), new.text("host")), ("socket_opened", Some("a.example")));
    assert_eq!(Alerts::default().check(&new)[0].kind(), AlertKind::UnlistedDestination);

    let more = event(
        r#""event":"tool_result","bytes":4,"outcome":"partial","verdict":"quarantine","rule":"too_odd","odds":7"#,
    );
    let EventKind::ToolResult(result) = more.kind() else { panic!() };
    assert_eq!(
        (result.bytes, result.outcome, more.number("odds")),
        (Some(4), Some(CallOutcome::Unknown), Some(7))
    );
    let Some(Decision::Deny(cause)) = more.decision() else { panic!() };
    assert_eq!((cause.rule_name, cause.rule()), ("too_odd", None));
}

#[test]
fn a_member_of_another_type_counts_as_absent() {
    let odd = event(r#""event":"network_request","host":7,"port":65536,"call_id":"1","addresses":"x""#);
    let EventKind::NetworkRequest(request) = odd.kind() else { panic!() };
    assert_eq!((request.host, request.port, request.call_id, request.addresses), (None, None, None, vec![]));
}

#[test]
fn a_redirect_says_which_methods_it_can_follow() {
    for (members, expected) in [
        (r#""status":302,"method":"GET""#, [true, true, false]),
        (r#""status":307,"method":"POST""#, [false, true, false]),
        (r#""method":"GET""#, [false; 3]),
    ] {
        let event = event(&format!(r#""event":"network_request",{members}"#));
        let EventKind::NetworkRequest(request) = event.kind() else { panic!() };
        assert_eq!(["GET", "POST", "PUT"].map(|method| request.can_follow(method)), expected, "{members}");
    }
}

#[test]
fn only_a_reader_that_was_told_to_takes_lines_that_it_cannot_verify() {
    let altered = start("").events().as_jsonl().replace(r#""version":1"#, r#""version":0"#);
    let executors = EXECUTOR_LOG.lines().next().unwrap();
    let faults = |verifier: fn() -> LogVerifier| {
        [&*altered, executors].map(|line| verifier().check_line(line).err().map(|error| error.kind()))
    };
    let refused = Some(LogErrorKind::Altered);
    assert_eq!(faults(|| LogVerifier::new(&keys()).unwrap()), [refused, refused]);
    assert_eq!(faults(|| LogVerifier::new(&keys()).unwrap().accept_unsigned()), [refused, None]);
    assert_eq!(faults(LogVerifier::without_keys), [None, refused]);
}

#[test]
fn a_decision_names_its_tool_and_has_a_cause_unless_it_is_a_plain_allow() {
    let run = crate::support::start("tools: {allow: [look]}");
    for tool in ["look", "other"] {
        crate::support::call(&run, tool, "{}");
    }
    let events = crate::support::events(&run);
    let decided =
        events.iter().filter_map(|event| Some((event.tool()?, event.decision()?.cause().is_some())));
    assert_eq!(decided.collect::<Vec<_>>(), [("look", false), ("other", true)]);
}

#[test]
fn the_choice_of_held_repeats_is_read_back_from_its_word() {
    use runfence::HeldRepeats::{self, Ended, Unknown};
    assert_eq!(["unknown", "ended", ""].map(HeldRepeats::from_logged), [Some(Unknown), Some(Ended), None]);
}
