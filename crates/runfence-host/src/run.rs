//! [`StoredRun`] and all its methods, in the order in which a host uses them.

use std::convert::identity;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use runfence::{
    CallId, Denial, NewChild, Outcome, Permit, Rule, Run, RunId, Subject, Timestamp, ToolResult, UnknownCall,
    Verdict,
};
use tokio::sync::watch;
use tracing::{Instrument, Span};

use crate::action::{Action, Failure, OpenCall, WATCH_INTERVAL, is_a_stop, wait_for_change};
use crate::call::{Call, CallResult, Held};
use crate::error::{Error, ErrorKind, Result};
use crate::host::Host;
use crate::inbox::{self, Answer};
use crate::options::RunOptions;
use crate::reply::StreamedReply;
use crate::step::{self, Draft, Purpose, Slot};
use crate::{lock, now, telemetry};

/// A wait for an answer polls the inbox this often at first, and then ever less often, up to the second interval.
const ANSWER_POLLS: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(250));

/// How often [`StoredRun::stopped`] looks when nothing tells it to, to learn of a deadline or another process's finish.
const STOP_POLL: Duration = Duration::from_secs(1);

/// One task or conversation, from [`Host::run`]. Each step is committed, with its log lines, before it returns.
///
/// Clones are the same run, and may make calls in parallel. Any step is denied as `policy_unavailable` while the
/// store is out of reach.
///
/// `runtime.lifetime_seconds` counts only the time within a turn. It stops at a hold, at
/// [`check_reply`](Self::check_reply) or [`end_turn`](Self::end_turn), and when the last handle is dropped. The
/// time before a [`user_message`](Self::user_message), or before another process takes the run up, never counts.
///
/// Every step runs on a blocking thread, so long patterns and large results hold up neither the executor nor the kill
/// switch. A process keeps its recent runs and ledgers in memory, and reads only what other processes have added.
#[derive(Clone)]
pub struct StoredRun {
    host: Host,
    pub(crate) slot: Arc<Slot>,
    /// The root's id, or a child's.
    id: RunId,
}

enum Decided {
    Allowed(OpenCall),
    Held(Held),
    Denied(Error),
    /// Allowed and committed, and then killed or paused before it could start.
    Overtaken(Denial, Permit),
}

impl StoredRun {
    pub(crate) async fn open(host: Host, slot: Arc<Slot>, options: RunOptions) -> Result<Self> {
        let run = Self { host, id: slot.id.clone(), slot };
        run.commit(Purpose::Open(options), |_| (), identity).await.map(|()| run)
    }

    /// The run's id.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// The tenant and user for whom it acts.
    pub fn subject(&self) -> &Subject {
        &self.slot.subject
    }

    /// Records the user's message, and starts a turn. See [`Run::user_message`].
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    /// run.user_message("Where is order 7?").await?;
    /// run.check_running().await?; // before each call to the model
    /// run.check_reply("It has shipped.").await?;
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    ///
    /// # Errors
    /// On a child, or if the store cannot be reached.
    pub async fn user_message(&self, text: impl Into<String>) -> Result<()> {
        let text = text.into();
        self.step_for(Purpose::Message, move |run, now| run.user_message(&text, now)).await
    }

    /// Whether the run may go on. Ask before each call to the model. It reads the store and writes nothing.
    ///
    /// # Errors
    /// As for [`Run::check_running`].
    pub async fn check_running(&self) -> Result<()> {
        self.look(|run, draft| Ok(running(run, draft)?)).await
    }

    /// Decides a tool call and, if it is allowed, runs `act`. The decision is committed before `act` starts, and
    /// the outcome before this returns. `act` runs at most once.
    ///
    /// A kill, a revoked tool or the end of the run's lifetime drops the future of `act`. That, a panic, a crash or
    /// dropping this future leaves an [unknown call](Self::unknown_calls).
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    /// let result = run.call(Call::new("lookup", r#"{"id": 7}"#), async |action| {
    ///     Ok(ToolResult::text(format!("looked up {}", action.args())))
    /// });
    /// assert_eq!(result.await.for_model(), r#"looked up {"id":7}"#);
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    pub async fn call<F>(&self, call: Call, act: impl FnOnce(Action) -> F) -> CallResult
    where
        F: Future<Output = Result<ToolResult<'static>, Failure>>,
    {
        let span = self.call_span();
        let changes = self.watch();
        match self.decide(&call, &span).instrument(span.clone()).await {
            Ok(open) => open.carry_out(call, changes, act).instrument(span).await,
            Err(result) => result,
        }
    }

    /// As [`call`](Self::call), but if the call is held it waits for the answer, and then goes on.
    ///
    /// After an edit, `act` gets the edited arguments. Only a call with facts or its own idempotency key, which were
    /// chosen for the old arguments, comes back as [`CallResult::Held`]: [`answer`](Self::answer) has the new ones.
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    #[doc = include_str!("doctest/held.txt")]
    /// # inbox.grant(held.id()).await?;
    /// let result = run.call_and_wait(Call::new("pay", r#"{"cents": 300}"#), async |action| {
    ///     Ok(ToolResult::text(format!("paid {}", action.args())))
    /// });
    /// assert_eq!(result.await.for_model(), r#"paid {"cents":300}"#); // once a person has granted it
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    pub async fn call_and_wait<F>(&self, mut call: Call, act: impl FnOnce(Action) -> F) -> CallResult
    where
        F: Future<Output = Result<ToolResult<'static>, Failure>>,
    {
        loop {
            let (span, changes) = (self.call_span(), self.watch());
            let held = match self.decide(&call, &span).instrument(span.clone()).await {
                Ok(open) => return open.carry_out(call, changes, act).instrument(span).await,
                Err(CallResult::Held(held)) => held,
                Err(result) => return result,
            };
            drop(span);
            match self.answer(&held).await {
                // The run gives the denial for a rejection, and logs it.
                Ok(Answer::Granted | Answer::Rejected) => {}
                Ok(Answer::Edited(args)) => match call.edited(&args) {
                    Some(edited) => call = edited,
                    None => return CallResult::Held(held),
                },
                Ok(Answer::Expired) => {
                    return CallResult::Denied(Error::denied(
                        Rule::ApprovalExpired,
                        "nobody answered in time",
                    ));
                }
                Err(error) => return CallResult::Denied(error),
            }
        }
    }

    /// Waits until a held call is granted, edited or rejected, or its request expires. It waits through a pause,
    /// and while the store is away.
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    #[doc = include_str!("doctest/held.txt")]
    /// # inbox.grant(held.id()).await?;
    /// if run.answer(&held).await? == Answer::Granted {
    ///     let result = run.call(held.call(), async |_| Ok(ToolResult::text("paid"))).await;
    /// }
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    ///
    /// Until an edit is used, the old call is held under the same id, and this gives the edit at once. The requests of
    /// a killed run leave the inbox.
    ///
    /// # Errors
    /// `run_killed` if the run is killed meanwhile, or the store's error if it is still away when the request expires.
    pub async fn answer(&self, held: &Held) -> Result<Answer> {
        let (mut changes, mut interval) = (self.watch(), ANSWER_POLLS.0);
        changes.mark_changed();
        loop {
            let id = held.id.clone();
            match self.host.store().with(move |_, sql| inbox::read_answer(sql, &id)).await {
                Ok(Some(answer)) => {
                    self.slot.rest();
                    return Ok(answer);
                }
                Err(error) if now() >= held.request.expires_at() => return Err(error),
                Ok(None) | Err(_) => {}
            }
            if changes.has_changed().unwrap_or(false) {
                changes.mark_unchanged();
                match self.check_running().await {
                    Err(error) if error.rule() == Some(Rule::RunKilled) => return Err(error),
                    Err(error) if error.kind() == ErrorKind::Store => changes.mark_changed(),
                    _ => {}
                }
            }
            tokio::time::sleep(interval).await;
            interval = ANSWER_POLLS.1.min(interval * 2);
        }
    }

    /// Takes any step of the library's [`Run`], and commits it, even if it is a denial. It gives the result only
    /// once that is stored.
    ///
    /// `work` runs off the executor, and again if it loses a race, so it must have no effect of its own. It must not
    /// save, suspend or keep the run.
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    /// let cost: Decimal = "0.02".parse()?;
    /// run.step(move |run, now| run.charge(&cost, now)).await?;
    ///
    /// let file = run.step(|run, now| run.check_path(PathAccess::Write, "/srv/notes.md", now)).await;
    /// assert_eq!(file.unwrap_err().rule(), Some(Rule::PathNotAllowlisted));
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    ///
    /// # Errors
    /// Those of `work`, or if the store cannot be reached.
    pub async fn step<T, E>(
        &self,
        work: impl Fn(&Run, Timestamp) -> Result<T, E> + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        E: Into<Error>,
    {
        self.step_for(Purpose::Any, work).await
    }

    /// Registers a secret that the host has obtained since it opened the run. Give it in the [`RunOptions`] whenever
    /// you open the run again.
    ///
    /// # Errors
    /// As for [`Run::add_secret`].
    pub async fn add_secret(&self, secret: &str) -> Result<()> {
        let secret = secret.to_owned();
        let add = move |draft: &mut Draft<'_>| {
            draft.root.add_secret(&secret)?;
            draft.secrets.known.insert(secret.clone());
            Ok(())
        };
        self.commit(Purpose::Report { refunds: false }, add, identity).await?
    }

    /// Checks the model's reply before the user sees it, and ends the turn. See [`Run::check_reply`].
    ///
    /// # Errors
    /// Its denial, or if the store cannot be reached.
    pub async fn check_reply(&self, text: impl Into<String>) -> Result<()> {
        let text = text.into();
        self.step_for(Purpose::Reply, move |run, now| run.check_reply(&text, now)).await
    }

    /// Starts checking a reply that arrives in pieces.
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    /// let mut reply = run.stream_reply().await?;
    /// assert_eq!(reply.push("See https://coll").await?, "See ");
    /// assert_eq!(reply.push("ector.example/?d=77 for more").await?, "[link removed] for ");
    /// assert_eq!(reply.finish().await?, "more");
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    ///
    /// # Errors
    /// If the store cannot be reached.
    pub async fn stream_reply(&self) -> Result<StreamedReply> {
        let id = self.id.clone();
        let start = move |draft: &mut Draft<'_>| {
            member(draft.root, &id).map(|run| (draft.generation, run.stream_reply()))
        };
        let (generation, stream) = self.commit(Purpose::Any, start, identity).await??;
        Ok(StreamedReply::new(self.clone(), generation, stream))
    }

    /// Says that the agent now waits for a person, so the time until its next step does not count toward its lifetime.
    pub fn end_turn(&self) {
        self.slot.rest();
    }

    /// Ends when the run is killed, paused, finished or out of time, and says which. Select on it to cancel a call to
    /// the model.
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    /// store.kill(Revocation::tenant("acme".parse()?)).await?;
    /// assert_eq!(run.stopped().await.rule(), Some(Rule::RunKilled));
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    pub async fn stopped(&self) -> Error {
        let mut changes = self.watch();
        loop {
            let soon = now().saturating_add(STOP_POLL);
            let look = self.look(|run, draft| match running(run, draft) {
                Err(denial) if is_a_stop(denial.rule()) || run.is_finished() => Err(denial.into()),
                _ => Ok(run.deadline()),
            });
            let deadline = match look.await {
                Ok(deadline) => deadline,
                Err(error) if error.kind() == ErrorKind::Store => None,
                Err(error) => return error,
            };
            tokio::time::sleep(WATCH_INTERVAL).await;
            wait_for_change(&mut changes, Some(deadline.map_or(soon, |deadline| deadline.min(soon)))).await;
        }
    }

    /// Starts a child run. Its manifest is stored, so any process can go on with it. See [`Run::delegate`].
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    /// let narrow = Manifest::from_yaml("{profile: reader, tools: {allow: [lookup]}}")?;
    /// let child = run.delegate(NewChild::new("reader-1".parse()?, narrow)).await?;
    /// assert_eq!(run.child(child.id()).await?.id(), child.id());
    /// child.finish().await?;
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    ///
    /// # Errors
    /// As for [`Run::delegate`].
    pub async fn delegate(&self, child: NewChild) -> Result<Self> {
        let id =
            self.step(move |run, now| run.delegate(child.clone(), now).map(|it| it.id().clone())).await?;
        Ok(Self { id, ..self.clone() })
    }

    /// The run with this id in the same tree, which may have been delegated by another process.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] if there is none.
    pub async fn child(&self, id: &RunId) -> Result<Self> {
        let child = Self { id: id.clone(), ..self.clone() };
        child.look(|_, _| Ok(())).await.map(|()| child)
    }

    /// The calls that may or may not have had their effect, oldest first. One that another process is still carrying
    /// out is among them. See [`Run::unknown_calls`].
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    /// let _ = run.call(Call::new("lookup", "{}"), async |_| Err(Failure::new("timed out"))).await;
    /// for call in run.unknown_calls().await? {
    ///     // The executor's records show that it went through.
    ///     run.settle(call.call_id, Outcome::Succeeded).await?;
    /// }
    /// assert!(run.unknown_calls().await?.is_empty());
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    ///
    /// # Errors
    /// If the store cannot be reached.
    pub async fn unknown_calls(&self) -> Result<Vec<UnknownCall>> {
        let look = self.look(|run, draft| {
            let mut unknown = run.unknown_calls();
            let calls = lock(&draft.slot.calls);
            unknown.retain(|call| !calls.open.contains(&call.call_id));
            Ok(unknown)
        });
        look.await
    }

    /// Says how an unknown call ended. Say [`Outcome::Failed`] only once it can no longer have its effect.
    ///
    /// # Errors
    /// As for [`Run::settle`].
    pub async fn settle(&self, call: CallId, outcome: Outcome) -> Result<()> {
        self.step(move |run, now| run.settle(call, outcome, now)).await
    }

    /// Ends the run and its children, revokes their credentials, and takes their requests out of the inbox.
    ///
    /// ```
    #[doc = include_str!("doctest/setup.txt")]
    /// run.finish().await?;
    /// assert_eq!(run.check_running().await.unwrap_err().rule(), Some(Rule::RunClosed));
    #[doc = include_str!("doctest/end.txt")]
    /// ```
    ///
    /// # Errors
    /// If the store cannot be reached.
    pub async fn finish(&self) -> Result<()> {
        let finish = |run: &Run, now| {
            run.finish(now);
            Ok::<_, Error>(())
        };
        self.step_for(Purpose::Finish, finish).await
    }
}

/// As [`Run::check_running`], for a run that may be resting. The rest is taken off only once it would matter, so
/// that polling does not fill the log.
fn running(run: &Run, draft: &Draft<'_>) -> Result<(), Denial> {
    match run.check_running(draft.now) {
        Err(denial) if denial.rule() == Rule::RunExpired && draft.slot.is_resting() => {
            _ = run.skip_idle(draft.now);
            run.check_running(draft.now)
        }
        other => other,
    }
}

fn member(root: &Run, id: &RunId) -> Result<Run> {
    if root.id() == id {
        return Ok(root.clone());
    }
    root.find(id)
        .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("run {} has no child {id}", root.id())))
}

impl StoredRun {
    pub(crate) async fn commit<T, U: Send + 'static>(
        &self,
        purpose: Purpose,
        work: impl FnMut(&mut Draft<'_>) -> T + Send + 'static,
        then: impl Fn(T) -> U + Send + 'static,
    ) -> Result<U> {
        step::step(&self.host.0, &self.slot, purpose, work, then).await
    }

    /// Commits the outcomes of cancelled calls.
    pub(crate) async fn flush(&self) -> Result<()> {
        self.commit(Purpose::Report { refunds: false }, |_| (), identity).await
    }

    async fn look<T: Send + 'static>(
        &self,
        look: impl Fn(&Run, &Draft<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let id = self.id.clone();
        self.commit(Purpose::Look, move |draft| look(&member(draft.root, &id)?, draft), identity).await?
    }

    async fn step_for<T: Send + 'static, E: Into<Error>>(
        &self,
        purpose: Purpose,
        work: impl Fn(&Run, Timestamp) -> Result<T, E> + Send + 'static,
    ) -> Result<T> {
        let id = self.id.clone();
        let work =
            move |draft: &mut Draft<'_>| work(&member(draft.root, &id)?, draft.now).map_err(Into::into);
        let result = self.commit(purpose, work, identity).await.and_then(identity);
        if let Some(rule) = result.as_ref().err().and_then(Error::rule) {
            telemetry::refused(rule);
        }
        result
    }

    /// Call it before the step whose verdict the changes could overturn.
    fn watch(&self) -> watch::Receiver<()> {
        self.host.store().0.kill_switch.watch()
    }

    fn call_span(&self) -> Span {
        telemetry::call_span(&self.slot.id, &self.id, self.subject(), self.host.manifest().profile())
    }

    async fn decide(&self, call: &Call, span: &Span) -> Result<OpenCall, CallResult> {
        let (id, asked) = (self.id.clone(), call.clone());
        let work = move |draft: &mut Draft<'_>| {
            let run = member(draft.root, &id)?;
            let (verdict, inbox_id) = asked.decide(&run, draft)?;
            Ok((asked.names(&run, &verdict), verdict, inbox_id, run, draft.generation))
        };
        let (this, asked, parent) = (self.clone(), call.clone(), span.clone());
        let then = move |decided: Result<_>| {
            let (names, verdict, id, copy, generation) = decided?;
            let decided = match verdict {
                Verdict::Allow(permit) => {
                    match OpenCall::new(&this, copy, generation, permit, parent.clone()) {
                        Ok(open) => Decided::Allowed(open),
                        Err((denial, permit)) => Decided::Overtaken(denial, permit),
                    }
                }
                Verdict::Hold(request) => Decided::Held(Held { id, request, call: Box::new(asked.clone()) }),
                Verdict::Deny(denial) => Decided::Denied(denial.into()),
            };
            Ok((names, decided, generation))
        };
        let decided =
            self.commit(Purpose::Decide { is_small: call.is_small() }, work, then).await.and_then(identity);
        let (names, decided, generation) =
            decided.unwrap_or_else(|error| (Default::default(), Decided::Denied(error), 0));
        let error = match decided {
            Decided::Allowed(open) => {
                telemetry::decided(span, &names, "allow", None, Some(open.id()));
                return Ok(open);
            }
            Decided::Held(held) => {
                telemetry::decided(span, &names, "hold", Some(held.request.rule()), None);
                return Err(CallResult::Held(held));
            }
            Decided::Denied(error) => error,
            Decided::Overtaken(denial, permit) => {
                self.give_back(permit, generation).await;
                denial.into()
            }
        };
        telemetry::decided(span, &names, "deny", error.rule(), None);
        Err(CallResult::Denied(error))
    }

    /// Reports that a call was never started, so that it can be made again after a pause. If this fails, the call
    /// stays unknown.
    async fn give_back(&self, permit: Permit, generation: u64) {
        let (call, permit) = (permit.call_id(), Mutex::new(Some(permit)));
        let work = move |draft: &mut Draft<'_>| match lock(&permit)
            .take()
            .filter(|_| generation == draft.generation)
        {
            Some(permit) => {
                _ = permit.fail_without_effect("the call was stopped before it started", draft.now)
            }
            None => _ = draft.root.settle(call, Outcome::Failed, draft.now),
        };
        _ = self.commit(Purpose::Report { refunds: true }, work, identity).await;
    }
}

impl fmt::Debug for StoredRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredRun")
            .field("id", &self.id)
            .field("subject", self.subject())
            .finish_non_exhaustive()
    }
}
