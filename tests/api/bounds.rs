//! Each stated limit admits what is exactly at it, and refuses what is past it.

use runfence::{Approval, Binder, Manifest, Rule, SpentApprovals, ToolCall, ToolResult};

use crate::explanations::denial;
use crate::support::{VerdictExt, at, drain, enforcer, grant, keys, new_run, start};

const MIB: usize = 1 << 20;
const POLICY: &str =
    "tools: {allow: [look, save, pay], rules: {save: {access: constrained_write}, pay: {access: write}}}";

fn loads(key: &str, entry: &str) -> bool {
    let (outer, inner) = key.split_once('.').unwrap();
    Manifest::from_yaml(&format!(r#"{{profile: p, {outer}: {{{inner}: ["{entry}"]}}}}"#)).is_ok()
}

#[test]
fn a_call_may_have_64_approvals() {
    let run = start(POLICY);
    let approval = grant(&run.check_tool(ToolCall::new("pay", ""), at(0)).held(), "lead", at(0));
    let outcomes = [66, 65, 64].map(|count| {
        let approvals = vec![approval.clone(); count];
        run.check_tool(ToolCall::new("pay", "").approvals(&approvals), at(0)).complete(at(0))
    });
    assert_eq!(outcomes, [Some(Rule::ApprovalInvalid), Some(Rule::ApprovalInvalid), None]);
}

#[test]
fn a_binder_redeems_64_approvals_together() {
    let binder = Binder::new(&keys()).unwrap();
    let approval = binder.grant("pay", &1, &"lead".parse().unwrap(), at(0)).unwrap();
    let outcomes = [65, 64].map(|count| {
        let approvals = vec![approval.clone(); count];
        let redeemed = binder.redeem("pay", &1, &approvals, &mut SpentApprovals::default(), at(0));
        redeemed.err().map(|denial| denial.rule())
    });
    assert_eq!(outcomes, [Some(Rule::ApprovalInvalid), None]);
}

#[test]
fn an_approval_of_over_4096_bytes_is_not_read() {
    let run = start(POLICY);
    let unread = [4096, 4097].map(|bytes| {
        let approvals = [Approval::from("x".repeat(bytes))];
        denial(&run, ToolCall::new("pay", "").approvals(&approvals)).to_string().contains("over 4096 bytes")
    });
    assert_eq!(unread, [false, true]);
}

#[test]
fn an_idempotency_key_has_1_to_256_bytes() {
    let run = start(POLICY);
    let outcomes = [0, 1, 256, 257].map(|bytes| {
        run.check_tool(ToolCall::new("save", "").idempotency_key(&"k".repeat(bytes)), at(0)).complete(at(0))
    });
    assert_eq!(outcomes, [Some(Rule::IdempotencyConflict), None, None, Some(Rule::IdempotencyConflict)]);
}

#[test]
fn a_result_may_have_64_mib_where_the_manifest_sets_no_limit() {
    let run = start(POLICY);
    let mut permit = run.check_tool(ToolCall::new("look", ""), at(0)).allowed();
    assert_eq!(permit.meter(64 << 20), Ok(()));
    assert_eq!(permit.meter(1).unwrap_err().rule(), Rule::ResponseTooLarge);
}

#[test]
fn a_value_that_is_too_large_to_be_a_result_is_told_from_one_that_is_not_json() {
    let run = start(POLICY);
    let results = [ToolResult::from_value(&"x".repeat(64 * MIB + 1)), ToolResult::from_value(&f64::NAN)];
    let rules = results.map(|result| {
        run.check_tool(ToolCall::new("look", ""), at(0)).allowed().succeed(result, at(0)).unwrap_err().rule()
    });
    assert_eq!(rules, [Rule::ResponseTooLarge, Rule::ResultMalformed]);
}

#[test]
fn the_logs_buffer_is_full_at_64_mib_of_text() {
    let run = start("audit: {payloads: full}");
    drain(&run);
    run.intent(&"x".repeat(64 * MIB - 1), at(0)).unwrap();
    run.intent("x", at(0)).unwrap();
    assert_eq!(run.check_running(at(0)).unwrap_err().rule(), Rule::AuditBacklog);
}

#[test]
fn a_listed_name_may_have_253_bytes_and_1024_as_it_is_written() {
    let longest = format!("{}examp", "abcdefg.".repeat(31));
    assert!(loads("network.deny", &longest) && !loads("network.deny", &format!("{longest}l")));
    // IDNA drops a soft hyphen, which has two bytes.
    let padded = format!("{}ab.example", "\u{ad}".repeat(507));
    assert!(loads("network.deny", &padded) && !loads("network.deny", &format!("{padded}s")));
}

#[test]
fn a_glob_may_have_1024_bytes() {
    assert_eq!([1024, 1025].map(|bytes| loads("runtime.denied_paths", &"a".repeat(bytes))), [true, false]);
}

#[test]
fn each_component_of_a_glob_counts_toward_the_size_of_a_compiled_manifest() {
    // With 64 alternatives, each entry has over 30,000 components.
    let glob = format!("{}/{}", "/a".repeat(480), "{b,c}".repeat(6));
    let globs: Vec<_> = (0..12).map(|number| format!("/{number}{glob}")).collect();
    let error =
        Manifest::from_yaml(&format!("{{profile: p, runtime: {{denied_paths: {globs:?}}}}}")).unwrap_err();
    assert!(error.to_string().contains("too large once compiled"), "{error}");
}

#[test]
fn a_url_may_have_64_kib_as_it_is_given_and_once_normalised() {
    let run = start("network: {allow: [{host: a.example}]}");
    let rule = |start: &str, bytes: usize| {
        let url = format!("{start}{}", "x".repeat(bytes - start.len()));
        run.check_url("GET", &url, at(0)).err().map(|denial| denial.rule())
    };
    for start in ["https://a.example/", "https://A.example/"] {
        assert_eq!(
            [64 << 10, (64 << 10) + 1].map(|bytes| rule(start, bytes)),
            [None, Some(Rule::UrlMalformed)]
        );
    }
    // Percent-encoding makes three bytes of the quote.
    assert_eq!(rule("https://a.example/\"", (64 << 10) - 1), Some(Rule::UrlMalformed));
}

#[test]
fn a_secret_may_have_16_kib_and_a_runs_secrets_128_kib_together() {
    let new = |letters: &str, bytes: usize| {
        letters.chars().fold(new_run("run_1"), |new, letter| new.secret(&letter.to_string().repeat(bytes)))
    };
    let starts = |new| enforcer("").start(new, at(0)).is_ok();
    assert_eq!([new("a", 16 << 10), new("a", (16 << 10) + 1)].map(starts), [true, false]);
    let full = new("abcdefgh", 16 << 10);
    assert_eq!([full.clone(), full.secret("one-more")].map(starts), [true, false]);
}
