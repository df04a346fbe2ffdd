//! A call that has been allowed: what its closure is given, what stops it, and how its outcome is stored.

use std::convert::identity;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, future, io};

use runfence::{
    CallId, CheckedResult, CheckedUrl, Credential, Denial, Json, Permit, Rule, Run, Subject, Timestamp,
    ToolName, ToolResult,
};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::watch;
use tracing::Span;

use crate::call::{Call, CallResult};
use crate::error::{Error, ErrorKind, Result};
use crate::http::Gate;
use crate::run::StoredRun;
use crate::step::{Draft, Purpose};
use crate::{lock, now, off_executor, telemetry};

/// How long to go on trying to store an outcome, so that a quick restart of the database loses no result.
const REPORT_PATIENCE: Duration = Duration::from_secs(5);

/// The least time between two looks at the kill switch. Every run that finishes changes the list.
pub(crate) const WATCH_INTERVAL: Duration = Duration::from_millis(20);

/// How often to look while a pause keeps moving the deadline.
pub(crate) const PAUSED_INTERVAL: Duration = Duration::from_millis(250);

/// A call that is allowed and committed, for its closure to carry out. Execute [`args`](Self::args), and never the
/// model's own text.
///
/// It is also a [`Gate`], so the [HTTP client](crate::http) can make requests for it.
///
/// If another process takes a step of the run meanwhile, the call still gets its result, but its further HTTP requests
/// are refused.
#[derive(Clone)]
pub struct Action(Arc<Allowed>);

struct Allowed {
    run: StoredRun,
    /// The copy of the run that gave the permit, and its number.
    copy: Run,
    generation: u64,
    /// `None` once the call has ended.
    permit: Mutex<Option<Permit>>,
    id: CallId,
    tool: ToolName,
    args: Json,
    credential: Credential,
    idempotency_key: Option<String>,
    deadline: Option<Timestamp>,
    metered: AtomicU64,
    /// What the last look at the kill switch found.
    stopped: Mutex<Option<Denial>>,
}

impl Action {
    /// The tool to run.
    pub fn tool(&self) -> &ToolName {
        &self.0.tool
    }

    /// The checked arguments. An approver may have edited them.
    pub fn args(&self) -> &Json {
        &self.0.args
    }

    /// The tenant and user for whom the call is made.
    pub fn subject(&self) -> &Subject {
        self.0.run.subject()
    }

    /// The call's credential, for an executor to verify. See [`Permit::credential`].
    pub fn credential(&self) -> &Credential {
        &self.0.credential
    }

    /// For a declared write, the key under which its executor can recognise a repeat.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.0.idempotency_key.as_deref()
    }

    /// The call's number in the log.
    pub fn call_id(&self) -> CallId {
        self.0.id
    }

    /// When the run's lifetime ends, and the call would be cancelled.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.0.deadline
    }

    /// The run, for further steps such as checking a path.
    pub fn run(&self) -> &StoredRun {
        &self.0.run
    }

    fn with_permit<T>(&self, work: impl FnOnce(&mut Permit) -> Result<T, Denial>) -> Result<T, Denial> {
        lock(&self.0.permit)
            .as_mut()
            .map_or_else(|| Err(Denial::by_host(Rule::RunClosed, "the call has ended")), work)
    }

    /// Whether the call must be cancelled, or else when to look again if nothing changes. It takes the run's lock.
    fn look(&self) -> Result<Option<Timestamp>, Denial> {
        let now = now();
        let running =
            self.0.copy.check_running(now).and_then(|()| self.with_permit(|it| it.args().map(drop)));
        let stopped = running.err().filter(|denial| is_a_stop(denial.rule()));
        lock(&self.0.stopped).clone_from(&stopped);
        let deadline = self.0.copy.deadline();
        match stopped.or_else(|| self.with_permit(|it| it.args().map(drop)).err()) {
            Some(denial) if denial.rule() == Rule::RunPaused => Ok(Some(now.saturating_add(PAUSED_INTERVAL))),
            Some(denial) if is_a_stop(denial.rule()) || self.0.copy.is_finished() => Err(denial),
            // A copy that has been overtaken answers `run_closed`, whatever the time.
            _ if deadline.is_some_and(|deadline| deadline <= now) => {
                Err(Denial::by_host(Rule::RunExpired, "the run's time ran out during the call"))
            }
            _ => Ok(deadline),
        }
    }

    /// Ends when the run is killed or out of time, or the tool is revoked.
    async fn cancelled(&self, mut changes: watch::Receiver<()>) -> Error {
        let mut next_look = self.0.deadline;
        loop {
            wait_for_change(&mut changes, next_look).await;
            let action = self.clone();
            match off_executor(move || Ok(action.look()?)).await {
                Ok(time) => next_look = time,
                Err(error) => return error,
            }
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    }
}

pub(crate) fn is_a_stop(rule: Rule) -> bool {
    matches!(rule, Rule::RunKilled | Rule::RunExpired | Rule::RunPaused | Rule::ToolRevoked)
}

/// Ends when the revocation list changes, or at `time`.
pub(crate) async fn wait_for_change(changes: &mut watch::Receiver<()>, time: Option<Timestamp>) {
    let timer = async {
        match time {
            Some(time) => tokio::time::sleep(time.saturating_duration_since(now())).await,
            None => future::pending().await,
        }
    };
    tokio::select! {
        Ok(()) = changes.changed() => {}
        () = timer => {}
    }
}

/// The trait is synchronous, and the run's lock may be held by long work for another call.
fn may_block<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

impl Gate for Action {
    fn check_url(&self, method: &str, url: &str) -> Result<CheckedUrl, Denial> {
        may_block(|| self.with_permit(|permit| permit.check_url(method, url, now())))
    }

    fn check_running(&self) -> Result<(), Denial> {
        lock(&self.0.stopped).clone().map_or(Ok(()), Err)
    }

    async fn store_log(&self) -> io::Result<()> {
        let generation = self.0.generation;
        let is_current = move |draft: &mut Draft<'_>| draft.generation == generation;
        match self.0.run.commit(Purpose::Report { refunds: false }, is_current, identity).await {
            Ok(true) => Ok(()),
            Ok(false) => {
                Err(io::Error::other("another process took a step of the run while the call was open"))
            }
            Err(error) => Err(io::Error::other(error)),
        }
    }

    fn meter(&self, bytes: u64) -> Result<(), Denial> {
        self.0.metered.fetch_add(bytes, SeqCst);
        self.with_permit(|permit| permit.meter(bytes))
    }

    fn is_write(&self) -> bool {
        self.0.idempotency_key.is_some()
    }
}

impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Action")
            .field("call_id", &self.0.id)
            .field("tool", &self.0.tool)
            .finish_non_exhaustive()
    }
}

/// A tool's error. The model sees its text, checked like a result.
///
/// `?` makes one from any error. A tool that fails may have done part of its work, so the call's outcome is then
/// unknown: it keeps its charges, and a write cannot be repeated.
///
/// ```
#[doc = include_str!("doctest/setup.txt")]
/// let result = run.call(Call::new("lookup", "{}"), async |action| {
///     let id = action.args().get("id").ok_or(Failure::without_effect("give an id"))?;
///     Ok(ToolResult::text(std::fs::read_to_string("orders.txt")?))
/// });
/// assert_eq!(result.await.for_model(), "give an id");
#[doc = include_str!("doctest/end.txt")]
/// ```
#[derive(Clone)]
pub struct Failure {
    text: String,
    may_have_effect: bool,
}

impl Failure {
    /// An error after which the call may or may not have had its effect.
    pub fn new(text: impl fmt::Display) -> Self {
        Self { text: text.to_string(), may_have_effect: true }
    }

    /// An error after which the call **certainly had no effect**, as when it was never sent. The call leaves the
    /// quotas, and a write may be tried again.
    pub fn without_effect(text: impl fmt::Display) -> Self {
        Self { text: text.to_string(), may_have_effect: false }
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        // What runfence's own errors display is for the operator, and can reveal the policy.
        let for_model = (error.downcast_ref().map(Error::for_model))
            .or_else(|| error.downcast_ref().map(Denial::for_model))
            .or_else(|| error.downcast_ref().map(runfence::Error::for_model))
            .map(str::to_owned)
            .or_else(|| error.downcast_ref().map(|error: &crate::http::Error| error.for_model().to_string()));
        Self::new(for_model.unwrap_or_else(|| error.to_string()))
    }
}

impl fmt::Debug for Failure {
    // The text has not been searched for secrets yet.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failure").field("may_have_effect", &self.may_have_effect).finish_non_exhaustive()
    }
}

/// A call that is open in the store. If it is dropped before its outcome is stored, the call becomes unknown.
pub(crate) struct OpenCall {
    action: Action,
    span: Span,
    /// For the flush, since a call may be dropped on any thread.
    runtime: Handle,
    ended: bool,
}

impl OpenCall {
    /// Takes a permit whose checkpoint is confirmed. It is refused, and given back, if a kill or a pause came first.
    pub fn new(
        run: &StoredRun,
        copy: Run,
        generation: u64,
        permit: Permit,
        span: Span,
    ) -> Result<Self, (Denial, Permit)> {
        let (args, credential) = match permit.args().and_then(|args| Ok((args.clone(), permit.credential()?)))
        {
            Ok(usable) => usable,
            Err(denial) => return Err((denial, permit)),
        };
        lock(&run.slot.calls).open.insert(permit.call_id());
        let allowed = Allowed {
            run: run.clone(),
            id: permit.call_id(),
            tool: permit.tool().clone(),
            idempotency_key: permit.idempotency_key().map(str::to_owned),
            deadline: copy.deadline(),
            permit: Mutex::new(Some(permit)),
            metered: AtomicU64::new(0),
            stopped: Mutex::default(),
            copy,
            generation,
            args,
            credential,
        };
        Ok(Self { action: Action(Arc::new(allowed)), span, runtime: Handle::current(), ended: false })
    }

    pub fn id(&self) -> CallId {
        self.action.0.id
    }

    /// Runs the closure until it ends or the run is stopped, and stores the outcome.
    pub async fn carry_out<F>(
        mut self,
        call: Call,
        changes: watch::Receiver<()>,
        act: impl FnOnce(Action) -> F,
    ) -> CallResult
    where
        F: Future<Output = Result<ToolResult<'static>, Failure>>,
    {
        let ended = tokio::select! {
            biased;
            outcome = act(self.action.clone()) => Ok(outcome),
            error = self.action.cancelled(changes) => Err(error),
        };
        let (name, result) = match ended {
            Ok(outcome) => {
                let (name, wrap): (_, fn(_) -> _) = match &outcome {
                    Ok(_) => ("succeeded", CallResult::Done),
                    Err(failure) if failure.may_have_effect => ("unknown", CallResult::Failed),
                    Err(_) => ("failed", CallResult::Failed),
                };
                (name, self.report(call, outcome).await.map_or_else(CallResult::Withheld, wrap))
            }
            Err(error) => {
                self.abandon();
                // If this fails, the store still has the call open, and the next restore makes it unknown.
                _ = self.action.0.run.flush().await;
                ("cancelled", CallResult::Withheld(error))
            }
        };
        self.abandon();
        self.ended = true;
        telemetry::ended(
            &self.span,
            name,
            if let CallResult::Withheld(error) = &result { Some(error) } else { None },
        );
        result
    }

    async fn report(
        &self,
        call: Call,
        outcome: Result<ToolResult<'static>, Failure>,
    ) -> Result<CheckedResult> {
        let refunds = matches!(&outcome, Err(failure) if !failure.may_have_effect);
        let (report, started) = (Arc::new((self.action.clone(), call, outcome)), Instant::now());
        loop {
            let report = report.clone();
            let work = move |draft: &mut Draft<'_>| complete(&report.0, &report.1, &report.2, draft);
            match self.action.0.run.commit(Purpose::Report { refunds }, work, identity).await {
                Err(error) if error.kind() == ErrorKind::Store && started.elapsed() < REPORT_PATIENCE => {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                stored => return stored?,
            }
        }
    }

    /// Hands the permit, if it is still here, to the run's next step.
    fn abandon(&self) {
        let Allowed { run, permit, id, .. } = &*self.action.0;
        let permit = lock(permit).take();
        let mut calls = lock(&run.slot.calls);
        calls.open.remove(id);
        calls.abandoned.extend(permit);
    }
}

/// Completes the permit or, if its copy of the run has been replaced, reports the outcome as a late one.
fn complete(
    Action(allowed): &Action,
    call: &Call,
    outcome: &Result<ToolResult<'static>, Failure>,
    draft: &Draft<'_>,
) -> Result<CheckedResult> {
    let now = draft.now;
    let permit = lock(&allowed.permit).take().filter(|_| allowed.generation == draft.generation);
    let Some(permit) = permit else {
        let late = call.tag(draft.root).late_outcome(allowed.id, allowed.args.as_text());
        let late = late.metered(allowed.metered.load(SeqCst));
        return Ok(match outcome {
            Ok(result) => late.succeed(result.clone(), now),
            Err(failure) if failure.may_have_effect => late.fail(&failure.text, now),
            Err(failure) => late.fail_without_effect(&failure.text, now),
        }?);
    };
    Ok(match outcome {
        Ok(result) => permit.succeed(result.clone(), now),
        Err(failure) if failure.may_have_effect => permit.fail(&failure.text, now),
        Err(failure) => permit.fail_without_effect(&failure.text, now),
    }?)
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        if self.ended {
            return;
        }
        self.abandon();
        telemetry::ended(&self.span, "cancelled", None);
        // The store has the call open already. This only logs sooner that it is unknown.
        let run = self.action.0.run.clone();
        self.runtime.spawn(async move { run.flush().await });
    }
}
