//! A store of either kind, hosts on it, and the verified log.

use std::time::{Duration, Instant};

use runfence::{Approver, Event, Keys, LogVerifier, Manifest, Subject, ToolResult};
use runfence_host::{Call, CallResult, Filter, Held, Host, Inbox, Store, StoredRun};
use tempfile::TempDir;

pub fn keys() -> Keys {
    Keys::new("k1", &[7; 32]).unwrap()
}

/// Where a store is. Each host that is opened on it shares nothing else with the others, like another process.
pub struct Place {
    pub location: String,
    pub folder: TempDir,
}

impl Place {
    pub fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self { location: folder.path().join("runs.db").to_str().unwrap().to_owned(), folder }
    }

    pub fn is_postgres(&self) -> bool {
        self.location.starts_with("postgres://")
    }

    pub async fn host(&self, manifest: &str) -> Host {
        Host::open(Manifest::from_yaml(manifest).unwrap(), &keys(), &self.location).await.unwrap()
    }

    pub async fn store(&self) -> Store {
        Store::open(&self.location, &keys()).await.unwrap()
    }

    pub async fn inbox(&self, user: &str) -> Inbox {
        self.store().await.inbox(Approver::new("acme".parse().unwrap(), user.parse().unwrap()))
    }

    /// Runs SQL behind the hosts' backs.
    pub async fn execute(&self, script: &str) {
        #[cfg(feature = "postgres")]
        if self.is_postgres() {
            return postgres(&self.location).await.batch_execute(script).await.unwrap();
        }
        rusqlite::Connection::open(&self.location).unwrap().execute_batch(script).unwrap();
    }

    pub async fn count(&self, rows: &str) -> i64 {
        let query = format!("SELECT count(*) FROM {rows}");
        #[cfg(feature = "postgres")]
        if self.is_postgres() {
            return postgres(&self.location).await.query_one(&query, &[]).await.unwrap().get(0);
        }
        rusqlite::Connection::open(&self.location).unwrap().query_row(&query, [], |row| row.get(0)).unwrap()
    }

    pub async fn log(&self) -> String {
        let mut log = Vec::new();
        self.store().await.export_log(Filter::new(), &mut log).await.unwrap();
        String::from_utf8(log).unwrap()
    }

    /// The log, which must verify.
    pub async fn events(&self) -> Vec<Event> {
        verified(&self.log().await)
    }

    /// The value of `member` in each event that has one.
    pub async fn logged(&self, member: &str) -> Vec<String> {
        self.events().await.iter().filter_map(|event| event.text(member)).map(str::to_owned).collect()
    }
}

#[cfg(feature = "postgres")]
pub async fn postgres(url: &str) -> tokio_postgres::Client {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

pub fn verified(log: &str) -> Vec<Event> {
    let mut verifier = LogVerifier::new(&keys()).unwrap();
    let events = log.lines().filter_map(|line| verifier.check_line(line).unwrap()).collect();
    verifier.finish().unwrap();
    events
}

pub fn subject(user: &str) -> Subject {
    Subject::new("acme".parse().unwrap(), user.parse().unwrap())
}

/// A run of the user `u1`.
pub async fn open(host: &Host, id: &str) -> StoredRun {
    host.run(id.parse().unwrap(), subject("u1")).await.unwrap()
}

/// Calls a tool whose result is its arguments.
pub async fn echo(run: &StoredRun, tool: &str, args: &str) -> CallResult {
    run.call(Call::new(tool, args), async |action| Ok(ToolResult::text(action.args().to_string()))).await
}

/// `done`, `failed`, or the kind of result and its rule.
pub fn told(result: &CallResult) -> String {
    let kind = match result {
        CallResult::Done(_) => return "done".into(),
        CallResult::Failed(_) => return "failed".into(),
        CallResult::Held(_) => "held",
        CallResult::Denied(_) => "denied",
        CallResult::Withheld(_) => "withheld",
    };
    format!("{kind} {}", result.rule().unwrap_or_else(|| panic!("{result:?}")))
}

pub async fn ask(run: &StoredRun, tool: &str, args: &str) -> String {
    told(&echo(run, tool, args).await)
}

pub async fn hold(run: &StoredRun, tool: &str, args: &str) -> Held {
    match echo(run, tool, args).await {
        CallResult::Held(held) => held,
        other => panic!("expected a hold: {other:?}"),
    }
}

/// Tries until there is a result. The limit only keeps a fault from hanging the test.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = attempt().await {
            return value;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "never came about: {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Fails, rather than hangs, if `work` never ends.
pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work).await.expect("it never ended")
}
