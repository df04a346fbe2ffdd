//! What must hold on every store. Each test takes its store from `crate::new_place`.

mod calls;
mod golden;
mod inbox;
mod lifetime;
mod store;

use std::future;

use runfence::ToolResult;
use runfence_host::{Call, CallResult, StoredRun};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

/// `pay` is a write that needs no approval, and `refund` one that does.
const TOOLS: &str = "
profile: shop
tools:
  allow: [lookup, pay, refund]
  rules:
    pay: {access: constrained_write}
    refund: {access: write}
";

fn manifest(more: &str) -> String {
    format!("{TOOLS}{more}")
}

/// A call whose closure has started, and waits to be told to end.
struct Underway {
    task: JoinHandle<CallResult>,
    go_on: oneshot::Sender<()>,
}

impl Underway {
    async fn start(run: &StoredRun, tool: &str, args: &str) -> Self {
        let ((started, has_started), (go_on, may_go_on)) = (oneshot::channel(), oneshot::channel());
        let (run, call) = (run.clone(), Call::new(tool, args));
        let act = async move |_| {
            started.send(()).unwrap();
            if may_go_on.await.is_err() {
                future::pending::<()>().await;
            }
            Ok(ToolResult::text("the result"))
        };
        let task = tokio::spawn(async move { run.call(call, act).await });
        has_started.await.expect("the call was refused");
        Self { task, go_on }
    }

    async fn end(self) -> CallResult {
        self.go_on.send(()).unwrap();
        self.task.await.unwrap()
    }

    /// Its result, if something else ends it.
    async fn cancelled(self) -> CallResult {
        crate::support::in_time(self.task).await.unwrap()
    }
}
