//! `runs`, `approvals`, `kill`, `pause`, `resume` and `audit export`, beside a host that works on the same store.

use runfence::{Keys, Manifest, Rule, Subject, ToolResult};
use runfence_host::{Action, Call, CallResult, Host, StoredRun};
use serde_json::{Value, json};

use crate::support::{Ran, Scratch};

const MANIFEST: &str = "
profile: shop
tools:
  allow: [look, find, pay]
  rules: {look: {access: read}, find: {access: read}, pay: {access: write, remember: [to]}}
audit: {payloads: full}
";

const KEY: &str = "home/.local/share/runfence/runfence.key";
const STORE: &str = "home/.local/share/runfence/runfence.sqlite";

/// A host on the user's own store, which the program has made.
pub struct Shop {
    pub scratch: Scratch,
    host: Host,
}

impl Shop {
    pub async fn new(more_manifest: &str) -> Self {
        let scratch = Scratch::new();
        scratch.words("runs").exits(0).prints("no runs in ").prints("runfence.sqlite");
        let keys = Keys::from_key_file(&scratch.read(KEY)).unwrap();
        let manifest = Manifest::from_yaml(&format!("{MANIFEST}{more_manifest}")).unwrap();
        let host = Host::open(manifest, &keys, scratch.path(STORE)).await.unwrap();
        Self { scratch, host }
    }

    pub async fn run(&self, id: &str, tenant: &str, user: &str) -> StoredRun {
        let subject = Subject::new(tenant.parse().unwrap(), user.parse().unwrap());
        self.host.run(id.parse().unwrap(), subject).await.unwrap()
    }

    fn words(&self, words: &str) -> Ran {
        self.scratch.words(words)
    }

    /// One field of each object that a command prints with `--json`, in order of their text.
    fn column(&self, words: &str, field: &str) -> Value {
        let printed = self.words(&format!("{words} --json")).exits(0).stdout;
        let objects = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let mut values: Vec<_> = objects.map(|object| object[field].clone()).collect();
        values.sort_by_key(Value::to_string);
        values.into()
    }
}

/// The tool's result is the arguments that it got.
async fn call(run: &StoredRun, tool: &str, args: &str) -> CallResult {
    let echo = async |action: Action| Ok(ToolResult::text(action.args().as_text().to_owned()));
    run.call(Call::new(tool, args), echo).await
}

pub async fn hold(run: &StoredRun, args: &str) -> String {
    let CallResult::Held(held) = call(run, "pay", args).await else { panic!("{args} was not held") };
    held.id().to_owned()
}

/// The rule that stops a read that has not been made before.
async fn stopped_by(run: &StoredRun, tool: &str) -> Option<Rule> {
    call(run, tool, &json!({"at": format!("{:?}", std::time::Instant::now())}).to_string()).await.rule()
}

#[tokio::test]
async fn runs_are_listed_by_tenant_and_user_with_their_state() {
    let shop = Shop::new("").await;
    shop.run("r1", "acme", "ann").await;
    shop.run("r2", "acme", "bob").await;
    shop.run("r3", "globex", "ann").await;
    shop.run("r4", "globex", "cy").await.finish().await.unwrap();
    assert_eq!(shop.column("runs --tenant acme", "run_id"), json!(["r1", "r2"]));
    assert_eq!(shop.column("runs --user ann", "run_id"), json!(["r1", "r3"]));

    shop.words("kill r1").exits(0);
    shop.words("pause --tenant acme").exits(0);
    let listed = shop.words("runs").exits(0).prints("paused: tenant acme\n");
    let lines =
        ["r1   killed    acme    ann", "r2   paused    acme", "r3   open      globex", "r4   finished"];
    lines.into_iter().fold(listed, Ran::prints);
}

#[tokio::test]
async fn an_order_stops_its_target_and_nothing_else_and_only_a_pause_is_lifted() {
    for (target, covered, rule) in [
        ("--run r1", 1, Rule::RunKilled),
        ("--tenant acme --user ann", 2, Rule::RunKilled),
        ("--tenant acme", 3, Rule::RunKilled),
        ("--all", 4, Rule::RunKilled),
        ("--tool look", 4, Rule::ToolRevoked),
    ] {
        let shop = Shop::new("").await;
        let runs = [
            shop.run("r1", "acme", "ann").await,
            shop.run("r2", "acme", "ann").await,
            shop.run("r3", "acme", "bob").await,
            shop.run("r4", "globex", "ann").await,
        ];
        let expect = async |stop: Option<Rule>| {
            for (index, run) in runs.iter().enumerate() {
                assert_eq!(
                    stopped_by(run, "look").await,
                    stop.filter(|_| index < covered),
                    "{target} {index}"
                );
            }
        };
        assert_eq!(shop.column(&format!("pause {target}"), "stored_runs"), json!([covered]));
        expect(Some(Rule::RunPaused)).await;
        shop.words(&format!("resume {target}")).exits(0).prints("resumed ");
        expect(None).await;
        shop.words(&format!("resume {target}")).exits(1).prints("there is no pause of ");

        shop.words(&format!("kill {target}")).exits(0).prints(&format!("It covers {covered} unfinished run"));
        shop.words(&format!("resume {target}"));
        expect(Some(rule)).await;
        assert_eq!(stopped_by(&runs[0], "find").await.is_none(), rule == Rule::ToolRevoked);
    }
}

#[tokio::test]
async fn after_a_kill_later_runs_wait_for_resume_unless_it_was_forever() {
    let shop = Shop::new("").await;
    for (target, id) in [("--all", "r1"), ("--tool look", "r2")] {
        shop.words(&format!("kill {target}")).exits(0).prints("paused until `runfence resume`: ");
        let later = shop.run(id, "acme", "ann").await;
        assert_eq!(stopped_by(&later, "look").await, Some(Rule::RunPaused));
        shop.words(&format!("resume {target}")).exits(0);
        assert_eq!(stopped_by(&later, "look").await, None);
    }
    shop.words("kill --tool look --forever").exits(0);
    shop.words("resume --tool look").exits(1);
    assert_eq!(stopped_by(&shop.run("r3", "acme", "ann").await, "look").await, Some(Rule::ToolRevoked));
}

#[tokio::test]
async fn an_order_for_a_run_that_is_not_stored_is_kept_and_says_so() {
    let shop = Shop::new("").await;
    shop.words("pause later").exits(0).prints("lists no unfinished run").prints("a live `runfence run`");
    assert_eq!(stopped_by(&shop.run("later", "acme", "ann").await, "look").await, Some(Rule::RunPaused));
    shop.words("resume --all").exits(1).prints("paused until `runfence resume`: run later\n");
    shop.words("kill never").exits(0).prints("killed run never").prints("lists no unfinished run");
}

#[tokio::test]
async fn an_order_needs_exactly_one_target() {
    let shop = Shop::new("").await;
    let run = shop.run("r1", "acme", "ann").await;
    for words in
        ["", " --user ann", " --all --user ann", " r1 --all", " r1 --run r1", " --tenant=", " --tool *"]
    {
        for order in ["kill", "pause"] {
            assert_eq!(shop.words(&format!("{order}{words}")).exits(2).stdout, "");
        }
    }
    assert_eq!(stopped_by(&run, "look").await, None);
}

#[tokio::test]
async fn a_store_that_is_named_must_exist_and_fit_the_keys() {
    let shop = Shop::new("").await;
    for command in ["kill --all", "pause --all", "resume --all", "runs", "approvals list", "audit export"] {
        shop.words(&format!("{command} --store typo.db")).exits(2).complains("typo.db");
        assert!(!shop.scratch.path("typo.db").exists());
    }
    shop.scratch
        .write("empty.db", "")
        .words("kill --all --store empty.db")
        .exits(2)
        .complains("no runfence store");
    shop.words("kill --all --key-file typo.key").exits(2).complains("typo.key");
    assert!(!shop.scratch.path("typo.sqlite").exists());
    shop.words("keygen --out other.key").exits(0);
    shop.words(&format!("kill --all --key-file other.key --store {STORE}")).exits(2).complains("other keys");
    shop.words("kill --all --key-file other.key").exits(0).prints("killed everything in other.sqlite");

    let run = shop.run("r1", "acme", "ann").await;
    assert_eq!(stopped_by(&run, "look").await, None);
    shop.words(&format!("kill r1 --key-file {KEY} --store {STORE}")).exits(0);
    assert_eq!(stopped_by(&run, "look").await, Some(Rule::RunKilled));
}

#[tokio::test]
async fn each_answer_reaches_the_run() {
    let shop = Shop::new("").await;
    let run = shop.run("r1", "acme", "ann").await;
    let args = |to: &str, cents: u32| format!(r#"{{"cents":{cents},"to":"{to}"}}"#);
    let pay = async |to: &str, cents: u32| call(&run, "pay", &args(to, cents)).await;
    let answer = async |verb: &str, to: &str| {
        shop.words(&format!("approvals {verb} {}", hold(&run, &args(to, 1)).await)).exits(0)
    };

    answer("grant", "a").await.prints("state:     granted");
    assert_eq!(pay("a", 1).await.for_model(), args("a", 1));
    assert!(matches!(pay("a", 2).await, CallResult::Held(_)));

    answer("remember", "b").await;
    assert_eq!(pay("b", 1).await.for_model(), args("b", 1));
    assert_eq!(pay("b", 2).await.for_model(), args("b", 2));

    answer(&format!("edit --args {}", args("c", 5)), "c")
        .await
        .prints(&format!("edited to: {}", args("c", 5)));
    assert_eq!(pay("c", 5).await.for_model(), args("c", 5));

    let id = hold(&run, &args("d", 1)).await;
    shop.words(&format!("approvals edit {id} --args {{")).exits(2).complains("the edited arguments");
    shop.words(&format!("approvals reject {id}")).exits(0).prints("state:     rejected");
    shop.words(&format!("approvals grant {id}")).exits(2).complains("has been rejected");
    assert_eq!(pay("d", 1).await.rule(), Some(Rule::ApprovalRejected));
    shop.words("approvals grant 00ff").exits(2).complains("`00ff`").complains("no request");
}

#[tokio::test]
async fn a_request_is_listed_until_enough_other_people_have_granted_it() {
    let shop = Shop::new("approvals: {quorum: 2, separate_approver: true}").await;
    let id = hold(&shop.run("r1", "acme", "ann").await, r#"{"to":"a"}"#).await;
    hold(&shop.run("r2", "globex", "ann").await, r#"{"to":"b"}"#).await;
    assert_eq!(shop.column("approvals", "run_id"), json!(["r1", "r2"]));

    let grant = format!("approvals grant {id}");
    shop.words(&format!("{grant} --as ann")).exits(2).complains("own user");
    for _ in 0..2 {
        shop.words(&format!("{grant} --as bob")).exits(0).prints("state:     waiting");
    }
    shop.words("approvals list --tenant acme")
        .exits(0)
        .prints(&id)
        .prints("1 of 2 votes\n  pay {\"to\":\"a\"}");
    assert_eq!(shop.column(&format!("{grant} --as cy"), "answered_by"), json!([["bob", "cy"]]));
    shop.words("approvals list --tenant acme").exits(0).prints("no requests wait");
}

#[tokio::test]
async fn the_approver_is_the_account_whatever_the_environment_calls_it() {
    let shop = Shop::new("approvals: {separate_approver: true}").await;
    let account = whoami::username().unwrap_or_else(|_| "user".into());
    let id = hold(&shop.run("r1", "local", &account).await, r#"{"to":"a"}"#).await;
    let mut grant = shop.scratch.command(&["approvals", "grant", &id]);
    grant.envs(["USER", "USERNAME", "LOGNAME"].map(|name| (name, "someone-else")));
    Ran::from(grant.output().unwrap()).exits(2).complains("own user");
}

#[tokio::test]
async fn names_and_arguments_stay_text_and_keep_their_digits() {
    let shop = Shop::new("").await;
    let (odd, digits) = ("a\u{202e}b", "1234567890123456789012");
    let run = shop.run(odd, odd, odd).await;
    let id = hold(&run, &format!(r#"{{"n":{digits},"to":"\u001b[2J\n\u009b{odd}"}}"#)).await;
    for command in [
        "runs".to_owned(),
        "approvals list".to_owned(),
        format!("approvals show {id}"),
        format!("approvals edit {id} --as {odd} --args {{\"n\":{digits},\"to\":\"{odd}\"}}"),
        format!("pause {odd}"),
        "runs".to_owned(),
    ] {
        for form in ["", " --json"] {
            let printed = shop.words(&format!("{command}{form}")).exits(0).stdout;
            assert!(
                printed.contains("202e") && !printed.contains(['\u{202e}', '\u{1b}', '\u{9b}']),
                "{printed}"
            );
            assert_eq!(printed.contains(digits), command.starts_with("approvals"), "{printed}");
        }
    }
}

#[tokio::test]
async fn the_exported_log_verifies_whole_or_in_part() {
    let shop = Shop::new("").await;
    for (id, tenant) in [("r1", "acme"), ("r2", "acme"), ("r3", "globex")] {
        let run = shop.run(id, tenant, "ann").await;
        assert_eq!(call(&run, "look", "{\"q\":\"é\u{202e}\"}").await.rule(), None);
        run.finish().await.unwrap();
    }
    for (which, runs) in [("", 3), (" --tenant acme", 2), (" --run r3", 1)] {
        shop.scratch.write("log", shop.words(&format!("audit export{which}")).exits(0).stdout);
        assert_eq!(shop.column(&format!("audit verify --key-file {KEY} log"), "runs"), json!([runs]));
    }
    shop.words("audit export --run r9").exits(2).complains("no root run `r9`");
    assert_eq!(shop.scratch.run_into_closed_pipe(&["audit", "export"]).exits(0).stderr, "");
}
