//! Child runs, which can only narrow.

use runfence::{ApprovalService, ErrorKind, NewChild, PathAccess, Revocation, Rule, SavedRun, ToolCall};
use serde_json::json;

use crate::data_support::{HELD, ask, child, decided, prompted, returns, rule, shown, snapshot};
use crate::provenance::{EMAILS, policy, send};
use crate::support::{
    VerdictExt, approver, at, call, enforcer, events, grant, keys, manifest, new_run, start,
};

const ANY: &str = "tools: {allow: ['*']}";
const WRITES: &str = "tools: {allow: ['*'], rules: {pay: {access: write}}}";

#[test]
fn a_child_has_its_parents_subject_and_only_the_tools_that_both_allow() {
    let root = start("tools: {allow: [a, b]}");
    let child = child(&root, "child", "tools: {allow: [a, c]}");
    assert_eq!(child.subject(), root.subject());
    let unlisted = Some(Rule::ToolNotAllowlisted);
    assert_eq!(["a", "b", "c"].map(|tool| call(&child, tool, "")), [None, unlisted, unlisted]);
    assert_eq!(call(&root, "b", ""), None);
    let started = events(&root).into_iter().rfind(|event| event.name() == "run_started").unwrap();
    assert_eq!((started.run_id(), started.text("parent")), ("child", Some("run_1")));
}

#[test]
fn the_earliest_rule_under_either_manifest_is_named() {
    let (bounded, denying) = ("tools: {allow: [a], rules: {a: {args: {}}}}", "tools: {deny: [a]}");
    for (above, below) in [(bounded, denying), (denying, bounded)] {
        assert_eq!(rule(&child(&start(above), "child", below), "a", json!({"n": 1})), Some(Rule::ToolDenied));
    }
}

#[test]
fn urls_and_paths_must_pass_under_both() {
    let reach = |names: [&str; 2]| {
        format!(
            "network: {{allow: [{{host: {0}.example}}, {{host: {1}.example}}]}}\nruntime: {{readable_paths: [/{0}, /{1}]}}",
            names[0], names[1]
        )
    };
    let child = child(&start(&reach(["a", "b"])), "child", &reach(["a", "c"]));
    for (name, allowed) in [("a", true), ("b", false), ("c", false)] {
        assert_eq!(child.check_url("GET", &format!("https://{name}.example"), at(0)).is_ok(), allowed);
        assert_eq!(child.check_path(PathAccess::Read, &format!("/{name}/x"), at(0)).is_ok(), allowed);
    }
}

#[test]
fn a_relative_path_must_suit_the_parent_as_the_child_means_it() {
    let root = start("runtime: {working_directory: /work, readable_paths: [/work]}");
    let child = child(&root, "child", "runtime: {working_directory: /home, readable_paths: [/]}");
    assert_eq!(child.check_path(PathAccess::Read, "x", at(0)).unwrap_err().rule(), Rule::PathNotAllowlisted);
}

#[test]
fn another_working_directory_takes_no_path_past_a_parents_when_or_not() {
    let root = start(
        "runtime: {working_directory: /work, writable_paths: [/work/repo]}
tools:
  allow: [a, b]
  rules:
    a: {when: [{args: {file: {path: write}}, then: deny}]}
    b: {args: {file: {not: {path: write}}}}",
    );
    let child = child(&root, "child", &format!("runtime: {{working_directory: /work/repo}}\n{ANY}"));
    let verdicts = |file| ["a", "b"].map(|tool| rule(&child, tool, json!({"file": file})));
    let refused = [Some(Rule::ConditionDenied), Some(Rule::ArgumentInvalid)];
    assert_eq!((verdicts("/work/repo/x"), verdicts("x")), (refused, refused));
    assert_eq!(verdicts("../x"), [None, None]);
}

#[test]
fn a_result_is_filtered_and_checked_under_both() {
    let output = |output: &str| format!("tools: {{allow: [a], rules: {{a: {{output: {output}}}}}}}");
    let root = start(&output("{fields: [x, y], bind: {owner: tenant_id}}"));
    let child = child(&root, "child", &output("{fields: [x, z]}"));
    let result = |owner: &str| shown(&child, "a", json!({}), json!({"x": 1, "y": 2, "z": 3, "owner": owner}));
    assert_eq!(result("acme"), Ok(json!({"x": 1})));
    assert_eq!(result("globex").unwrap_err().rule(), Rule::SubjectMismatch);
}

#[test]
fn a_childs_call_charges_every_run_above_it_and_no_other() {
    let limited = |max: u32| format!("{ANY}\nlimits: {{max_tool_calls: {max}}}");
    let root = start(&limited(3));
    let (middle, sibling) = (child(&root, "middle", &limited(1)), child(&root, "sibling", &limited(9)));
    let spent = Some(Rule::CallBudgetExhausted);
    assert_eq!(call(&root, "a", ""), None);
    assert_eq!(call(&child(&middle, "leaf", ANY), "a", ""), None);
    assert_eq!(
        [&middle, &sibling, &sibling, &root].map(|run| call(run, "a", "")),
        [spent, None, spent, spent]
    );
}

#[test]
fn a_child_spends_its_parents_quotas_and_money() {
    let quota = "tools: {allow: [a]}\nquotas: [{tools: [a], max: 1}]";
    let spend = "tools: {allow: [a], rules: {a: {cost: 1}}}\nlimits: {max_spend: 1}";
    for (yaml, expected) in [(quota, Rule::QuotaExceeded), (spend, Rule::SpendBudgetExhausted)] {
        let root = start(yaml);
        let outcomes = ["first", "second"].map(|id| call(&child(&root, id, ANY), "a", ""));
        assert_eq!((outcomes, call(&root, "a", "")), ([None, Some(expected)], Some(expected)));
    }
}

#[test]
fn skip_lifts_only_the_holds_of_its_own_manifest() {
    let skipping = format!("{WRITES}\napprovals: {{skip: {{reason: batch}}}}");
    let held = Some(Rule::ApprovalRequired);
    for (above, below, expected) in [
        (WRITES, &*skipping, held),
        (&*skipping, WRITES, held),
        (ANY, &*skipping, None),
        (&*skipping, ANY, None),
    ] {
        assert_eq!(call(&child(&start(above), "child", below), "pay", ""), expected);
    }
}

#[test]
fn a_child_cannot_lower_the_quorum_or_use_its_parents_approval() {
    let root = start(&format!("{WRITES}\napprovals: {{quorum: 2}}"));
    let child = child(&root, "child", WRITES);
    assert_eq!(ask(&child, "pay", json!({})).held().quorum(), 2);
    let request = ask(&root, "pay", json!({})).held();
    let approvals = ["ann", "bob"].map(|approver| grant(&request, approver, at(0)));
    let verdict = child.check_tool(ToolCall::new("pay", "").approvals(&approvals), at(0));
    assert_eq!(verdict.denied(), Rule::ApprovalMismatch);
}

#[test]
fn a_childs_variable_does_not_change_what_its_parents_manifest_sees() {
    let yaml = "vars: [region]\ntools: {allow: [a], rules: {a: {args: {region: {equals: {var: region}}}}}}";
    let root = enforcer(yaml).start(new_run("run_1").var("region", "eu"), at(0)).unwrap();
    let new = NewChild::new("other".parse().unwrap(), manifest(yaml)).var("region", "us");
    let other = root.delegate(new, at(0)).unwrap();
    assert_eq!(rule(&other, "a", json!({"region": "us"})), Some(Rule::ArgumentInvalid));
    assert_eq!(rule(&child(&root, "heir", yaml), "a", json!({"region": "eu"})), None);
}

#[test]
fn the_tree_shares_its_prompt_and_what_a_parent_tells_a_child_is_none() {
    let root = prompted(&policy(EMAILS), "ann");
    let child = child(&root, "child", &policy(EMAILS));
    root.user_message("bob", at(0)).unwrap();
    assert!(child.user_message("eve", at(0)).is_err());
    child.intent("eve", at(0)).unwrap();
    assert_eq!(["ann", "bob", "eve"].map(|to| send(&child, to)), [None, None, HELD]);
}

#[test]
fn a_result_vouches_only_where_that_runs_manifest_saw_the_call() {
    let root = start(&policy(EMAILS));
    let [finder, sibling] = ["finder", "sibling"].map(|id| child(&root, id, &policy(EMAILS)));
    let sourceless = child(&root, "sourceless", ANY);
    returns(&root, "find", json!({}), json!({"email": "ann"}));
    returns(&finder, "find", json!({}), json!({"email": "bob"}));
    let runs = [&root, &finder, &sibling, &sourceless];
    assert_eq!(runs.map(|run| send(run, "ann")), [None, HELD, HELD, None]);
    assert_eq!(runs.map(|run| send(run, "bob")), [None, None, HELD, None]);
}

#[test]
fn a_childs_manifest_can_neither_add_a_source_nor_pass_a_write_off_as_a_read() {
    let root = start(&policy(EMAILS));
    let lax = policy("[{tool: page}, {tool: find, field: email}]")
        .replace("save: {access: constrained_write}", "other: {access: read}");
    let child = child(&root, "child", &lax);
    returns(&child, "page", json!({}), json!("eve"));
    returns(&child, "other", json!({"note": "mal"}), json!(null));
    returns(&child, "find", json!({}), json!({"email": ["mal", "ann"]}));
    assert_eq!(["eve", "mal", "ann"].map(|to| send(&child, to)), [HELD, HELD, None]);
}

#[test]
fn the_tree_shares_its_labels() {
    let giving = "tools: {allow: ['*'], rules: {read: {output: {labels: [private]}}}}";
    let acting =
        "labels: [private]\ntools: {allow: ['*'], rules: {post: {when: [{labels: [private], then: deny}]}}}";
    let root = start(acting);
    assert_eq!(call(&root, "post", ""), None);
    assert_eq!(call(&child(&root, "reader", giving), "read", ""), None);
    assert_eq!(call(&root, "post", ""), Some(Rule::ConditionDenied));

    let root = start(giving);
    assert_eq!(call(&root, "read", ""), None);
    assert_eq!(call(&child(&root, "poster", acting), "post", ""), Some(Rule::ConditionDenied));
}

#[test]
fn a_child_cannot_repeat_a_write_of_the_tree() {
    let root = start("tools: {allow: [pay], rules: {pay: {access: constrained_write}}}");
    let repeatable = "tools: {allow: [pay], rules: {pay: {access: constrained_write, repeatable: true}}}";
    assert_eq!(call(&child(&root, "first", ANY), "pay", ""), None);
    for run in [&root, &child(&root, "second", ANY), &child(&root, "third", repeatable)] {
        assert_eq!(call(run, "pay", ""), Some(Rule::DuplicateRequest));
    }
}

#[test]
fn a_rejection_holds_for_the_whole_tree() {
    let root = start(ANY);
    let asker = child(&root, "asker", WRITES);
    let request = ask(&asker, "pay", json!({})).held();
    let rejection = ApprovalService::new(&keys()).unwrap().reject(&request, &approver("lead"), at(0));
    asker.record_rejection(&rejection.unwrap(), at(0)).unwrap();
    for run in [&root, &child(&root, "later", ANY)] {
        assert_eq!(call(run, "pay", ""), Some(Rule::ApprovalRejected));
    }
}

#[test]
fn a_childs_denials_count_against_its_parent() {
    let root = start(&format!("{ANY}\nlimits: {{max_denials: 1}}"));
    assert_eq!(call(&child(&root, "child", ""), "a", ""), Some(Rule::ToolNotAllowlisted));
    assert_eq!(call(&root, "a", ""), Some(Rule::TooManyDenials));
}

#[test]
fn a_child_fails_with_its_parents_run_rule_and_no_new_one_starts() {
    for expected in [Rule::RunKilled, Rule::RunClosed, Rule::RunExpired] {
        let enforcer = enforcer(&format!("{ANY}\nruntime: {{lifetime_seconds: 10}}"));
        let root = enforcer.start(new_run("run_1"), at(0)).unwrap();
        let leaf = child(&child(&root, "middle", ANY), "leaf", &format!("{ANY}\nobserve: {{reason: trial}}"));
        match expected {
            Rule::RunKilled => enforcer.revocations().revoke(Revocation::run(root.id().clone()), at(0)),
            Rule::RunClosed => root.finish(at(0)),
            _ => assert!(leaf.check_running(at(10)).is_err()),
        }
        assert_eq!(call(&leaf, "a", ""), Some(expected));
        let refused = leaf.delegate(NewChild::new("late".parse().unwrap(), manifest(ANY)), at(0));
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Denied(expected));
    }
}

#[test]
fn a_childs_end_leaves_its_parent_running() {
    let root = start(ANY);
    let child = child(&root, "child", ANY);
    child.finish(at(0));
    assert_eq!([call(&child, "a", ""), call(&root, "a", "")], [Some(Rule::RunClosed), None]);
}

#[test]
fn a_tree_has_at_most_8_levels_of_children_and_1024_runs_each_with_its_own_id() {
    let (root, manifest) = (start(ANY), manifest(ANY));
    let new = |id: &str| NewChild::new(id.parse().unwrap(), manifest.clone());
    assert!(root.delegate(new("run_1"), at(0)).unwrap_err().to_string().contains("already has"));
    let deepest = (0..8).fold(root.clone(), |parent, level| child(&parent, &format!("level{level}"), ANY));
    assert_eq!(call(&deepest, "a", ""), None);
    assert!(deepest.delegate(new("deeper"), at(0)).unwrap_err().to_string().contains("8 levels"));
    let started = (0..1100).filter(|number| root.delegate(new(&format!("c{number}")), at(0)).is_ok());
    assert_eq!(started.count(), 1024 - 9);
}

#[test]
fn one_snapshot_holds_the_tree_and_needs_the_childs_own_manifest() {
    let narrow = "tools: {allow: [a]}\nlimits: {max_tool_calls: 1}";
    let root = start(ANY);
    let child = child(&root, "child", narrow);
    assert_eq!(call(&child, "a", ""), None);
    let saved = snapshot(&child);
    assert_eq!(call(&root, "a", ""), Some(Rule::RunClosed));

    let saved = SavedRun::new(root.id().clone(), &saved);
    assert!(enforcer(ANY).restore(saved.clone().child_manifest(manifest(ANY)), at(0)).is_err());
    let root = enforcer(ANY).restore(saved.child_manifest(manifest(narrow)), at(0)).unwrap();
    let child = root.find(child.id()).unwrap();
    assert_eq!(decided(&child, "a", json!({})), Some(Rule::CallBudgetExhausted));
    assert_eq!(decided(&root, "a", json!({})), None);
}

#[test]
fn a_finished_child_needs_no_manifest_and_logs_no_move() {
    use crate::data_support::child;
    let run = crate::support::start("");
    let [done, live] = [("done", "tools: {allow: [a]}"), ("live", "tools: {allow: [b]}")]
        .map(|(id, yaml)| child(&run, id, yaml));
    done.finish(at(0));
    assert!(done.is_finished() && !live.is_finished());
    assert_eq!(
        run.child_manifests().iter().map(|it| it.digest()).collect::<Vec<_>>(),
        [live.manifest().digest()]
    );

    run.move_to(crate::support::manifest("tools: {allow: [c]}"), at(0)).unwrap();
    let events = crate::support::events(&run);
    let moved = events.iter().filter(|event| event.name() == "run_moved").map(|event| event.run_id());
    assert_eq!(moved.collect::<Vec<_>>(), ["run_1", "live"]);
}
