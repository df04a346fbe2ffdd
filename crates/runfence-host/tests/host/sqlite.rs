//! What is particular to a SQLite file.

use std::fs;

use runfence_host::{ErrorKind, Store};

use crate::support::{Place, ask, keys, open, subject};

const MANIFEST: &str =
    "{profile: p, tools: {allow: [lookup, pay], rules: {pay: {access: constrained_write}}}}";

#[tokio::test]
async fn a_location_that_is_no_store_gives_a_clear_error_and_is_left_alone() {
    let place = Place::sqlite();
    let text = "not a database, but someone's notes\n".repeat(100);
    fs::write(&place.location, &text).unwrap();
    let refused = Store::open(&place.location, &keys()).await.unwrap_err().to_string();
    assert!(refused.contains(&place.location) && refused.contains("not a database"), "{refused}");
    assert_eq!(fs::read_to_string(&place.location).unwrap(), text);
    assert!(Store::open(place.folder.path(), &keys()).await.unwrap_err().to_string().contains("directory"));

    fs::write(&place.location, "").unwrap();
    let refused = Store::open_existing(&place.location, &keys()).await.unwrap_err();
    assert!(
        refused.kind() == ErrorKind::NotFound && refused.to_string().contains(&place.location),
        "{refused}"
    );
    assert!(fs::read(&place.location).unwrap().is_empty());

    let mistaken = [
        "",
        ":memory:",
        "sqlite:runs.db",
        "mysql://u:hunter2@localhost/db",
        "host=localhost password=hunter2",
    ];
    for location in mistaken
        .into_iter()
        .chain(["postgres://u:hunter2@localhost/db?sslmode=maybe", "postgres://u:hunter2@localhost:x/db"])
    {
        let refused = Store::open(location, &keys()).await.unwrap_err();
        assert!(
            refused.kind() == ErrorKind::Invalid && !refused.to_string().contains("hunter2"),
            "{refused}"
        );
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_files_are_their_owners_alone_and_a_host_stops_when_they_are_deleted() {
    use std::os::unix::fs::PermissionsExt;

    let place = Place::sqlite();
    let run = open(&place.host(MANIFEST).await, "r").await;
    let files: Vec<_> = fs::read_dir(place.folder.path()).unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 3);
    for file in files {
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
        fs::remove_file(file).unwrap();
    }
    assert_eq!(ask(&run, "lookup", "{}").await, "denied policy_unavailable");
    place.store().await;
    assert_eq!(ask(&run, "lookup", "{}").await, "denied policy_unavailable");
}

#[tokio::test]
async fn a_run_that_has_left_memory_goes_on_and_one_that_is_in_use_stays() {
    let place = Place::sqlite();
    let host = place.host(MANIFEST).await;
    let (kept, idle) = (open(&host, "kept").await, open(&host, "idle").await);
    assert_eq!(ask(&idle, "pay", "{}").await, "done");
    drop(idle);
    // Each refusal takes a place in memory, without a commit.
    for n in 0..1100 {
        host.run("kept".parse().unwrap(), subject(&format!("stranger-{n}"))).await.unwrap_err();
    }
    assert_eq!(ask(&open(&host, "idle").await, "pay", "{}").await, "denied duplicate_request");
    assert_eq!(ask(&open(&host, "kept").await, "lookup", "{}").await, "done");
    assert_eq!(ask(&kept, "lookup", "{}").await, "done");
    let events = place.events().await;
    let restored: Vec<_> =
        events.iter().filter(|it| it.name() == "run_restored").map(|it| it.run_id()).collect();
    assert_eq!(restored, ["idle"]);
}
