#![doc = include_str!("../README.md")]

mod action;
mod call;
mod error;
mod host;
pub mod http;
mod inbox;
mod ledgers;
mod options;
mod reply;
mod run;
mod step;
mod store;
mod telemetry;

/// Compiles and runs the samples of the manual's page.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/host.md")]
mod manual {}

/// Compiles the host in the repository's README.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
mod readme {}

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

pub use runfence;

pub use action::{Action, Failure};
pub use call::{Call, CallResult, Held};
pub use error::{Error, ErrorKind};
pub use host::Host;
pub use inbox::{Answer, Inbox, InboxItem};
pub use options::RunOptions;
pub use reply::StreamedReply;
pub use run::StoredRun;
pub use store::{Filter, RunSummary, Store, Swept};

fn now() -> runfence::Timestamp {
    SystemTime::now().into()
}

fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::invalid(format!("no source of randomness: {cause}")))?;
    Ok(bytes)
}

/// For data that is sound between any two statements, so that a panic cannot have damaged it.
fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on a blocking thread, in the caller's span. It goes on to its end if the future is dropped.
async fn off_executor<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (subscriber, span) = (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
    let traced = move || tracing::dispatcher::with_default(&subscriber, || span.in_scope(work));
    match tokio::task::spawn_blocking(traced).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => Err(Error::store("the runtime is shutting down")),
    }
}
