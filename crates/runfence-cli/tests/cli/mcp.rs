//! What `runfence mcp` keeps from one release to the next. The tests that need servers are in `tests/mcp`.

use data_encoding::HEXLOWER;
use ring::digest::{SHA256, digest};
use runfence::{Keys, Manifest, Subject};
use runfence_host::{Host, RunOptions};

use crate::support::Scratch;

const MANIFEST: &str = "{profile: golden, vars: [repo]}";

fn golden(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/golden/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Were the run's id derived otherwise, an upgrade would give each gateway a new run with fresh budgets.
#[tokio::test]
async fn a_configuration_of_version_1_finds_its_stored_run() {
    let (scratch, keys) = (Scratch::new(), Keys::new("k1", &[7; 32]).unwrap());
    scratch.write("gateway.json", golden("gateway-1.json"));
    scratch.write("manifest.yaml", MANIFEST).write("gateway.key", keys.to_key_file());
    let path = scratch.path("gateway.json").canonicalize().unwrap();
    let name = digest(&SHA256, format!("{}\0acme\0u1\0golden", path.display()).as_bytes());
    let id = format!("mcp-{}-1", HEXLOWER.encode(&name.as_ref()[..6]));

    let host =
        Host::open(Manifest::from_yaml(MANIFEST).unwrap(), &keys, scratch.path("runs.db")).await.unwrap();
    let subject = Subject::new("acme".parse().unwrap(), "u1".parse().unwrap());
    host.run_with(id.parse().unwrap(), subject, RunOptions::new().var("repo", "shop")).await.unwrap();

    scratch.words("mcp gateway.json --new-turn").exits(0).prints(&format!("started a new turn of {id}"));
    assert!(scratch.read("log.jsonl").contains(r#""event":"user_message""#));
}

#[test]
fn a_later_version_is_refused_before_its_keys_but_a_clients_version_is_its_own() {
    let scratch = Scratch::new();
    scratch.write("own.json", r#"{"later_key": 1, "version": 2, "manifest": "manifest.yaml"}"#);
    scratch.words("mcp own.json").exits(2).complains("reads only version 1");
    scratch.write("client.json", r#"{"version": 2, "mcpServers": {"a": {"command": "a"}}}"#);
    scratch.words("mcp client.json").exits(2).complains("it names no `manifest`");
}
