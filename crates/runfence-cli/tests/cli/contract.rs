//! What scripts rely on, and a release may only add to: options, exit statuses and the fields of `--json`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::store::{Shop, hold};
use crate::support::Scratch;

const OPTIONS: &[(&str, &str)] = &[
    ("init", "--profile --server --tools"),
    ("check", ""),
    ("test", "--audit --json --key-file --manifest --verbose -v"),
    ("lint", "--json"),
    ("learn", "--json --key-file --no-verify --profile --test-key"),
    ("diff", "--json --markdown"),
    ("explain", "--json"),
    ("schema", "--json"),
    ("runs", "--json --key-file --store --tenant --user"),
    ("approvals", "--json --key-file --store --tenant"),
    ("kill", "--all --forever --json --key-file --run --store --tenant --tool --user"),
    ("pause", "--all --json --key-file --run --store --tenant --tool --user"),
    ("resume", "--all --json --key-file --run --store --tenant --tool --user"),
    ("sandbox", "--json --run-dir"),
    ("run", "--bwrap --key-file --log --manifest --patch --probe --project"),
    ("keygen", "--algorithm --id --key-file --only --out --public --rotate"),
    ("mcp", "--key-file --list-tools --log --manifest --new-run --new-turn --store"),
    ("audit verify", "--allow-unfinished --json --key-file --test-key"),
    ("audit show", "--chain --json --key-file --no-verify --test-key --whole"),
    ("audit replay", "--child-manifest --json --key-file --manifest --no-verify --profile --test-key --var"),
    (
        "audit alerts",
        "--all --baseline --burst-calls --burst-denials --json --key-file --no-verify --off-hours-calls --window \
         --test-key --working-hours",
    ),
    ("audit scenario", "--chain --child-manifest --json --key-file --manifest --no-verify --test-key --with"),
    ("audit export", "--key-file --run --store --tenant --user"),
    ("approvals list", "--json --key-file --store --tenant"),
    ("approvals show", "--json --key-file --store"),
    ("approvals grant", "--as --json --key-file --store"),
    ("approvals remember", "--as --json --key-file --store"),
    ("approvals edit", "--args --as --json --key-file --store"),
    ("approvals reject", "--as --json --key-file --store"),
];

/// A command line, its exit status, and each field that it prints with `--json`, with the type that it has here.
const FIELDS: [(&str, i32, &str); 13] = [
    (
        "test cases --manifest observe",
        0,
        "file:string case:string step:number verdict:string rule:null rule:string ok:boolean would_deny:string",
    ),
    (
        "lint strict",
        1,
        "file:string findings.finding:string findings.at:string findings.line:number findings.detail:string \
         findings.fix:string findings.reason:null waived.finding:string waived.at:string waived.line:number \
         waived.detail:string waived.fix:string waived.reason:string",
    ),
    (
        "diff strict loose",
        1,
        "old:string new:string widens:boolean changes.effect:string changes.category:string changes.key:string \
         changes.old_line:number changes.new_line:number changes.old:string changes.new:string \
         changes.detail:string changes.witness.run:null changes.witness.steps:object \
         changes.witness.old.verdict:string changes.witness.old.rule:string changes.witness.new.verdict:string \
         changes.witness.new.rule:null",
    ),
    (
        "explain observe",
        0,
        "profile:string digest:string warnings:string sections.topic:string sections.question:string \
         sections.answer.text:string sections.answer.details:string",
    ),
    (
        "sandbox strict",
        0,
        "mounts.path:string mounts.kind:string mounts.source:string mounts.source:null working_directory:string \
         limits.lifetime_seconds:null limits.memory_bytes:null limits.cpu_seconds:null limits.cpu_millis:null \
         limits.max_processes:number limits.disk_bytes:number run_gaps.key:string run_gaps.key:null run_gaps.detail:string gaps.key:string \
         gaps.key:null gaps.detail:string bubblewrap_args:string",
    ),
    ("learn --test-key log", 0, "verified:boolean mode:string manifest:string left_out:string decide:string"),
    (
        "audit verify --test-key cut",
        1,
        "status:string ok:boolean verified:boolean mode:string events:number runs:number observed_runs:number \
         unfinished_runs:string cut_off.file:string cut_off.line:number damaged_lines:number damage:empty",
    ),
    (
        "audit verify --test-key gap",
        1,
        "status:string ok:boolean verified:boolean mode:string incomplete:boolean events:number runs:number \
         observed_runs:number unfinished_runs:empty cut_off:empty damaged_lines:number damage.file:string \
         damage.line:number damage.detail:string file:string line:number detail:string",
    ),
    ("audit verify --test-key altered", 1, "status:string ok:boolean file:string line:number detail:string"),
    (
        "audit show --test-key run_1 log",
        0,
        "verified:boolean mode:string runs.finished:boolean runs.events:object",
    ),
    (
        "audit replay --test-key --manifest loose log",
        1,
        "verified:boolean mode:string manifest:string manifest_observes:boolean runs:number \
         runs_of_other_manifests:number decided:number carried_over:number unreached:number \
         changes.run_id:string changes.chain:string changes.seq:number changes.time:string changes.detail:string \
         changes.let_through:boolean changes.old.verdict:string changes.old.rule:string \
         changes.new.verdict:string changes.new.rule:null other_rules:empty",
    ),
    (
        "audit alerts --test-key log",
        1,
        "verified:boolean mode:string alert:string count:number detail:string time:string seq:number run_id:string \
         chain:string rule:string would_deny:null tool:string host:null path:null",
    ),
    ("audit scenario --test-key run_1 log", 0, "verified:boolean mode:string scenario:string failures:empty"),
];

/// The same for the commands on a store, where `ID` stands for a request that waits.
const STORE_FIELDS: [(&str, i32, &str); 5] = [
    (
        "runs",
        0,
        "run_id:string state:string tenant:string user:string profile:string started_at:string saved_at:string",
    ),
    (
        "approvals edit ID --args {}",
        0,
        "id:string state:string run_id:string tenant:string user:string tool:string args:object facts:object \
         reasons.rule:string reasons.key:string reasons.detail:string remember:string quorum:number \
         answered_by:string edited_args:object expires_at:string",
    ),
    ("resume --all", 1, "outcome:string target:string store:string stored_runs:number pauses:empty"),
    ("kill r1", 0, "outcome:string target:string store:string stored_runs:number pauses:empty"),
    ("pause r1", 0, "outcome:string target:string store:string stored_runs:number pauses:string"),
];

const STRICT: &str = "
profile: p
tools: {allow: [pay], rules: {pay: {access: constrained_write, args: {}, approval: always}}}
audit: {payloads: full}
lint: {waive: [{finding: missing_budget, at: limits, reason: a test}]}
";

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("strict", STRICT).write("loose", STRICT.replace("always", "never"));
    scratch.write("observe", format!("{STRICT}observe: {{reason: a test}}")).write("invalid", "profil: p");
    scratch.write("cases", "{manifest: strict, cases: [{steps: [{tool: pay}, {tool: wipe}]}]}");
    scratch.write("failing", "{manifest: strict, cases: [{steps: [{tool: wipe, expect: allow}]}]}");
    scratch.write("tools", r#"[{"name": "pay"}]"#);
    scratch.words("test cases --audit log").exits(0);
    let log = scratch.read("log");
    scratch.write("cut", &log[..log.len() - 9]).write("altered", log.replace("wipe", "look"));
    scratch.write("gap", log.replacen(r#""seq":2,"#, "torn", 1));
    scratch.write("quiet", log.split_inclusive('\n').next().unwrap());
    scratch
}

/// Each leaf as `path:type`, where a path passes through arrays.
fn leaves(path: &str, value: &Value, found: &mut BTreeSet<String>) {
    // These hold formats of their own.
    let is_opaque = ["runs.events", "changes.witness.steps", "args", "facts", "edited_args"].contains(&path);
    let kind = match value {
        Value::Object(members) if !is_opaque => {
            let beneath = |name| format!("{path}.{name}").trim_start_matches('.').to_owned();
            return members.iter().for_each(|(name, member)| leaves(&beneath(name), member, found));
        }
        Value::Array(items) if items.is_empty() && !path.ends_with("details") => "empty",
        Value::Array(items) => return items.iter().for_each(|item| leaves(path, item, found)),
        Value::Object(_) => "object",
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    found.insert(format!("{path}:{kind}"));
}

#[test]
fn each_command_has_exactly_its_options() {
    let scratch = Scratch::new();
    let help = |command: &str| scratch.words(format!("{command} -h").trim()).exits(0).stdout;
    for (command, options) in OPTIONS {
        let help = help(command);
        let lines = help.lines().skip_while(|line| *line != "Options:");
        let named = lines.flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-')));
        let named: BTreeSet<_> = named.map(|option| option.trim_end_matches(',')).collect();
        assert_eq!(named, options.split_whitespace().chain(["-h", "--help"]).collect(), "{command}");
    }
    let commands = |parent: &str| {
        let help = help(parent);
        let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = lines.map_while(|line| line.split_whitespace().next());
        let names = names.filter(|name| !["help", "audit"].contains(name));
        names.map(|name| format!("{parent} {name}").trim().to_owned()).collect::<Vec<_>>()
    };
    let expected: Vec<_> = OPTIONS.iter().map(|(command, _)| *command).collect();
    assert_eq!(["", "audit", "approvals"].map(commands).concat(), expected);
}

#[test]
fn each_command_exits_0_for_success_1_for_a_finding_and_2_for_a_file_that_it_cannot_use() {
    let scratch = scratch();
    scratch.write("clean", "{profile: p, runtime: {lifetime_seconds: 9}}");
    for (command, success, finding, unusable) in [
        ("check", "strict", Some("invalid"), "absent"),
        ("test", "cases", Some("failing"), "invalid"),
        ("lint", "clean", Some("strict"), "invalid"),
        ("diff strict", "strict", Some("loose"), "invalid"),
        ("explain", "strict", None, "invalid"),
        ("sandbox", "strict", None, "invalid"),
        ("init --tools", "tools", None, "invalid"),
        ("keygen --out", "new", None, "strict"),
        ("learn --test-key", "log", None, "altered"),
        ("audit verify --test-key", "log", Some("altered"), "absent"),
        ("audit show --test-key run_1", "log", None, "altered"),
        ("audit replay --test-key log --manifest", "strict", Some("loose"), "invalid"),
        ("audit alerts --test-key", "quiet", Some("log"), "altered"),
        ("audit scenario --test-key run_1", "log", None, "altered"),
    ] {
        let run = |last: &str| scratch.words(&format!("{command} {last}"));
        run(success).exits(0);
        finding.into_iter().for_each(|file| drop(run(file).exits(1)));
        run(unusable).exits(2).complains(unusable);
        assert_eq!(run(&format!("{success} --no-such-option")).exits(2).stdout, "");
    }
}

#[test]
fn json_has_exactly_its_fields_and_keeps_the_exit_status() {
    let scratch = scratch();
    for (command, status, fields) in FIELDS {
        assert_fields(&scratch, command, status, fields);
    }
}

#[tokio::test]
async fn so_does_the_json_of_the_commands_on_a_store() {
    let shop = Shop::new("").await;
    let id = hold(&shop.run("r1", "acme", "ann").await, r#"{"to":"a"}"#).await;
    for (command, status, fields) in STORE_FIELDS {
        assert_fields(&shop.scratch, &command.replace("ID", &id), status, fields);
    }
}

fn assert_fields(scratch: &Scratch, command: &str, status: i32, fields: &str) {
    scratch.words(command).exits(status);
    let mut found = BTreeSet::new();
    for line in scratch.words(&format!("{command} --json")).exits(status).stdout.lines() {
        leaves("", &serde_json::from_str(line).unwrap(), &mut found);
    }
    assert_eq!(found, fields.split_whitespace().map(str::to_owned).collect(), "{command}");
}

#[test]
fn the_manual_names_every_option_and_every_field() {
    let page = include_str!("../../../../docs/command-line.md");
    for (command, options) in OPTIONS {
        let row = page.lines().find(|line| line.starts_with(&format!("| [`{command}`]"))).unwrap();
        let named: BTreeSet<_> = row.split(['`', ' ']).filter(|word| word.starts_with('-')).collect();
        assert_eq!(named, options.split_whitespace().collect(), "{command}");
    }
    let table = page.split_once("\n## JSON output\n").unwrap().1;
    let scratch = Scratch::new();
    for (command, _, fields) in FIELDS.into_iter().chain(STORE_FIELDS) {
        let name_in = |row: &'static str| {
            let mut names = row.split('|').nth(1)?.split('`').skip(1).step_by(2);
            Some((names.find(|name| command.starts_with(name))?, row))
        };
        let (command, row) = table.lines().find_map(name_in).unwrap();
        // The manual lists the fields, and the end of the help says what they mean.
        let help = scratch.words(&format!("{command} --help")).exits(0).stdout;
        let meanings = help.split_once("With --json").unwrap().1;
        let explained: BTreeSet<_> = meanings.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        for name in fields.split_whitespace().flat_map(|field| field.split(':').next().unwrap().split('.')) {
            assert!(row.contains(&format!("`{name}`")), "the manual lacks {command}: {name}");
            assert!(explained.contains(name), "the help lacks {command}: {name}");
        }
    }
}

#[test]
fn json_gives_a_files_name_as_it_is_and_escapes_it_once() {
    let (scratch, name) = (scratch(), "a\u{202e}b");
    let ran = scratch.write(name, STRICT).run(&["lint", "--json", name]);
    assert!(!ran.stdout.contains('\u{202e}'));
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap()["file"], name);
}
