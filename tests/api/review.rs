//! `runfence::review`, as a host uses it. The program's tests hold each finding and each kind of change.

use runfence::review::{self, Change, Effect};
use runfence::{Enforcer, Keys, Manifest, NewRun, Subject, Timestamp, ToolCall, Verdict};

const REFUNDS: &str = "\
profile: support
tools:
  allow: [refund]
  rules:
    refund: {access: constrained_write, args: {amount: {min: 1, max: 50}, order: {pattern: '[0-9]+'}}}
";

fn enforcer() -> Enforcer {
    Enforcer::new(Manifest::from_yaml(REFUNDS).unwrap(), &Keys::new("k1", &[7; 32]).unwrap()).unwrap()
}

/// Takes the manifest `text` unless it widens, and otherwise gives the first change that does.
fn reload(enforcer: &mut Enforcer, text: &str) -> Option<Change> {
    let manifest = Manifest::from_yaml(text).unwrap();
    let diff = review::diff(enforcer.manifest(), &manifest);
    if diff.widens {
        return diff.changes.into_iter().next();
    }
    *enforcer = enforcer.with_manifest(manifest);
    None
}

fn allows_refund(enforcer: &Enforcer, amount: u32) -> bool {
    let (subject, now) = (Subject::new("acme".parse().unwrap(), "u1".parse().unwrap()), Timestamp::default());
    let run = enforcer.start(NewRun::new("run_1".parse().unwrap(), subject, [1; 16]), now).unwrap();
    let args = format!(r#"{{"amount":{amount},"order":"7"}}"#);
    matches!(run.check_tool(ToolCall::new("refund", args.as_str()), now), Verdict::Allow(_))
}

#[test]
fn a_host_refuses_to_reload_a_wider_manifest_and_can_say_why() {
    let mut enforcer = enforcer();
    let change = reload(&mut enforcer, &REFUNDS.replace("max: 50", "max: 500")).unwrap();
    assert!(allows_refund(&enforcer, 50) && !allows_refund(&enforcer, 51));

    assert_eq!((change.effect, change.new_line), (Effect::Widens, Some(5)));
    assert_eq!(change.key, "tools.rules.refund.args.amount.max");
    let witness = change.witness.unwrap();
    assert_eq!((witness.old.verdict, witness.new.verdict), ("deny", "allow"));
}

#[test]
fn a_host_reloads_a_narrower_manifest_and_then_refuses_the_first() {
    let mut enforcer = enforcer();
    assert!(reload(&mut enforcer, &REFUNDS.replace("max: 50", "max: 20")).is_none());
    assert!(allows_refund(&enforcer, 20) && !allows_refund(&enforcer, 21));
    assert!(reload(&mut enforcer, REFUNDS).is_some());
}

#[test]
fn a_change_that_cannot_be_proven_harmless_is_refused_too() {
    let change = reload(&mut enforcer(), &REFUNDS.replace("[0-9]+", "[0-9][0-9]*")).unwrap();
    assert_eq!(change.effect, Effect::MayWiden);
}

#[test]
fn a_manifest_that_was_built_in_code_is_reviewed_like_its_text() {
    let text = Manifest::from_yaml(REFUNDS).unwrap();
    let built = Manifest::from_value(&text).unwrap();
    assert!(review::diff(&text, &built).changes.is_empty());

    let names = |manifest| {
        let mut names: Vec<_> =
            review::lint(manifest).findings.into_iter().map(|found| (found.finding, found.at)).collect();
        names.sort();
        names
    };
    assert!(!names(&text).is_empty());
    assert_eq!(names(&built), names(&text));
}

#[test]
fn no_part_of_the_schema_is_left_null() {
    let schema = serde_json::to_string(&review::schema()).unwrap();
    assert!(schema.contains("link_hosts") && schema.contains("private_ranges") && schema.contains("filters"));
    assert!(![":null", "[null", ",null"].iter().any(|null| schema.contains(null)), "{schema}");
}
