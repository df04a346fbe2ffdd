//! One request from the client: it is decided, perhaps put to a person, sent to its server and checked.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use ring::digest::{SHA256, digest};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, GetPromptRequest, GetPromptRequestParams,
    InputRequiredResult, InputResponses, JsonObject, ProgressNotificationParam, ReadResourceRequest,
    ReadResourceRequestParams,
};
use rmcp::service::RequestContext;
use rmcp::{Peer, RoleClient, RoleServer};
use runfence::{
    ApprovalRequest, ApprovalService, Approver, Catalogue, CheckedResult, HeldRepeats, Json, Manifest,
    Renewal, Rule, Timestamp, ToolResult,
};
use runfence_host::{Action, Call, CallResult, Error, Failure, Held, Inbox};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::ask::{self, Answer, Channel};
use super::conversation::{Conversation, Place, Renewed, Renewing, renewal_asked};
use super::listing::Listing;
use super::redact::Redactor;
use super::results::{self, Layout};
use super::upstream::{Unanswered, Upstream};
use super::wire;

const NOT_APPROVED: &str = "This request needs a person's approval, and did not get it.";
const UNKNOWN_QUESTION: &str = "The approval is not valid.";
const NOT_RECORDED: &str = "The request cannot be recorded right now.";
const NOT_SENT: &str = "The request could not be sent.";
const SERVER_DOWN: &str =
    "The server is not available right now. Nothing was done, so the call can be made again later.";
const NO_ANSWER: &str = "The tool did not answer. It may or may not have done its work.";

/// A call may need a new run, a new turn and then an approval. More rounds than this mean that it is going nowhere.
const MAX_ROUNDS: usize = 8;

/// With no call for this long, the agent is taken to be waiting for its user, and its lifetime stops.
const IDLE: Duration = Duration::from_secs(60);

/// What is asked of a server, by its own name for it.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Tool(&'a str),
    Prompt(&'a str),
    Resource,
}

pub struct Request<'a> {
    /// The name that the manifest knows it by.
    pub name: &'a str,
    pub args: Option<&'a JsonObject>,
    /// `None` if no server goes by that name. The run then refuses it, and logs that.
    pub route: Option<(&'a Arc<Upstream>, Target<'a>)>,
    /// The state of a question that an earlier attempt returned, and the answer to it.
    pub state: Option<&'a str>,
    pub responses: Option<&'a InputResponses>,
    pub context: &'a RequestContext<RoleServer>,
}

pub enum Reply {
    Done {
        checked: CheckedResult,
        layout: Layout,
        /// The arguments that it ran with, if an approver changed them.
        edited: Option<Json>,
    },
    /// A message for the model.
    Failed(String),
    Question(InputRequiredResult),
}

pub struct Calls {
    pub conversation: Conversation,
    pub manifest: Manifest,
    pub redactor: Redactor,
    /// The tools whose results are filtered or bound to their owner. A progress message could say what is kept out.
    filtered: HashSet<String>,
    /// `None` if the keys cannot approve.
    approvals: Option<ApprovalService>,
    inbox_wait: Duration,
    /// What a person types before `--new-turn` or `--new-run`.
    command: String,
    /// The writes that this connection has sent. It decides nothing: it only picks the question that a person gets.
    writes: Mutex<HashSet<CallKey>>,
    activity: Notify,
    /// Each call under way has a clone.
    in_flight: Arc<()>,
}

enum AfterDenial<'a> {
    /// A person must approve a renewal.
    Ask(Held, Renewing<'a>),
    Renewed,
    /// Another call or process has renewed the turn or the run.
    Outdated,
    /// A message for the model.
    Tell(String),
}

/// What an attempt learns beside its result.
#[derive(Default)]
struct Notes {
    layout: Layout,
    /// Whether the request certainly had no effect.
    was_not_sent: bool,
    has_session_expired: bool,
}

/// The connection to a request's server, if there is one, and the listing to judge the request by.
#[derive(Default)]
struct Link {
    peer: Option<Peer<RoleClient>>,
    listing: Listing,
    /// Whether the model was offered what it asks for, and only its server is down. Any other request without a
    /// connection is refused by the rule that it breaks.
    is_down: bool,
}

/// A digest of a call's name and arguments.
type CallKey = Vec<u8>;

impl Calls {
    pub fn new(
        conversation: Conversation,
        manifest: Manifest,
        approvals: Option<ApprovalService>,
        inbox_wait: Duration,
        command: String,
        redactor: Redactor,
    ) -> Self {
        let filtered = Json::from_value(&manifest).ok().and_then(|normal| {
            let rules = normal.get("tools")?.get("rules")?.members()?;
            let filtered = rules.filter(|(_, rule)| {
                rule.get("output").is_some_and(|it| it.get("fields").or(it.get("bind")).is_some())
            });
            Some(filtered.map(|(name, _)| name.to_owned()).collect())
        });
        let (writes, activity, in_flight) = Default::default();
        let filtered = filtered.unwrap_or_default();
        Self {
            conversation,
            manifest,
            redactor,
            filtered,
            approvals,
            inbox_wait,
            command,
            writes,
            activity,
            in_flight,
        }
    }

    pub async fn handle(&self, request: Request<'_>) -> Reply {
        let _busy = self.in_flight.clone();
        let reply = tokio::select! {
            biased;
            // A call that was under way is left with an unknown outcome.
            () = request.context.ct.cancelled() => {
                self.conversation.flush().await;
                Reply::Failed(NO_ANSWER.into())
            }
            reply = self.pursue(&request) => reply,
        };
        if let Ok(run) = self.conversation.run_id() {
            self.conversation.copy_log_of(&run).await;
        }
        if let Some((server, _)) = request.route {
            server.refresh_if_old();
        }
        self.note_activity();
        reply
    }

    /// Any step of the run sets its lifetime going.
    pub fn note_activity(&self) {
        self.activity.notify_one();
    }

    /// Never returns. Stops the run's lifetime whenever the client has gone quiet.
    pub async fn rest_when_idle(&self) {
        loop {
            self.activity.notified().await;
            while timeout(IDLE, self.activity.notified()).await.is_ok() {}
            if Arc::strong_count(&self.in_flight) == 1 {
                self.conversation.rest();
            }
        }
    }

    async fn pursue(&self, request: &Request<'_>) -> Reply {
        let given = request.args.map_or_else(|| "{}".to_owned(), wire::text_of);
        let key = digest(&SHA256, [request.name, "\0", &given].concat().as_bytes()).as_ref().to_vec();
        // The question that the person has had last. They do not get it twice in one request.
        let mut asked = request.state.map(str::to_owned);
        if let Some(id) = request.state
            && let Err(message) = self.take_answer(id, Answer::of_responses(request.responses), request).await
        {
            return Reply::Failed(message.into());
        }
        let (mut rounds, mut has_reconnected, mut edited) = (0, false, None);
        while rounds < MAX_ROUNDS {
            rounds += 1;
            let link = self.link(request).await;
            let is_down = link.is_down;
            let args = edited.as_ref().map_or(&*given, Json::as_text);
            let place = self.conversation.place();
            let (held, cause, renewing) = match self.attempt(request, link, args, &key).await {
                (CallResult::Done(checked), Notes { layout, .. }) => {
                    return Reply::Done { checked, layout, edited };
                }
                // The next attempt has a new session, and is decided on its listing.
                (CallResult::Failed(_), notes) if notes.has_session_expired && !has_reconnected => {
                    has_reconnected = true;
                    continue;
                }
                (CallResult::Failed(checked), _) => return Reply::Failed(checked.as_str().into()),
                (result @ CallResult::Withheld(_), _) => return Reply::Failed(result.for_model().into()),
                (CallResult::Held(held), _) => match self.edit_of(&held).await {
                    Some(args) => {
                        edited = Some(args);
                        continue;
                    }
                    None => (held, NOT_APPROVED.to_owned(), None),
                },
                (CallResult::Denied(error), _)
                    if is_down && error.rule() == Some(Rule::PolicyUnavailable) =>
                {
                    return Reply::Failed(SERVER_DOWN.into());
                }
                (CallResult::Denied(error), _) => match self.after_denial(place, &error).await {
                    AfterDenial::Ask(held, renewing) => (held, error.for_model().to_owned(), Some(renewing)),
                    AfterDenial::Renewed => continue,
                    // In a large batch, a call may see many turns go to the others.
                    AfterDenial::Outdated => {
                        rounds -= 1;
                        continue;
                    }
                    AfterDenial::Tell(message) => return Reply::Failed(message),
                },
            };
            self.conversation.copy_log_of(held.request().run_id()).await;
            let is_new = asked.as_deref() != Some(held.id());
            match ask::channel(request.context).filter(|_| is_new && self.user_can_approve(held.request())) {
                Some(Channel::InputRequired) => {
                    return Reply::Question(ask::input_required(held.id(), held.request()));
                }
                Some(Channel::Elicitation) => {
                    let answer = tokio::select! {
                        answer = ask::elicit(request.context, held.request()) => answer,
                        () = self.wait_for_answer(&held, request) => continue,
                    };
                    if let Err(message) = self.take_answer(held.id(), answer, request).await {
                        return Reply::Failed(message.into());
                    }
                    asked = Some(held.id().to_owned());
                }
                None => {
                    // Calls take turns at a form, so that it is shown once. In the inbox they wait together.
                    drop(renewing);
                    self.redactor.warn(format_args!(
                        "`{}` waits in the inbox as {}",
                        held.request().tool(),
                        held.id()
                    ));
                    if self.inbox_wait.is_zero()
                        || timeout(self.inbox_wait, self.wait_for_answer(&held, request)).await.is_err()
                    {
                        return Reply::Failed(still_waiting(&held, &cause));
                    }
                }
            }
        }
        Reply::Failed(NOT_APPROVED.into())
    }

    async fn link(&self, request: &Request<'_>) -> Link {
        let Some((server, target)) = request.route else { return Link::default() };
        if let Some((peer, listing)) = server.ready().await {
            return Link { peer: Some(peer), listing, is_down: false };
        }
        let shows =
            |all: &Catalogue| all.visible(&self.manifest).any(|it| it.name().as_str() == request.name);
        let is_offered = match target {
            Target::Tool(_) => shows(&server.first.tools),
            Target::Prompt(_) => shows(&server.first.prompts),
            Target::Resource => server.has_allowed_resources(&self.manifest),
        };
        Link { peer: None, listing: server.first.clone(), is_down: is_offered }
    }

    /// Has the run decide, and makes the call if it is allowed.
    async fn attempt(
        &self,
        request: &Request<'_>,
        link: Link,
        args: &str,
        key: &CallKey,
    ) -> (CallResult, Notes) {
        let mut notes = Notes::default();
        let _kept = self.conversation.keep_run().await;
        let run = match self.conversation.run().await {
            Ok(run) => run,
            Err(error) => return (CallResult::Denied(error), notes),
        };
        let Link { peer, listing, is_down } = link;
        // A write from an earlier connection is likely from another conversation, whose model has not seen it.
        let repeats = if self.writes().contains(key) { HeldRepeats::Unknown } else { HeldRepeats::Ended };
        let call = Call::new(request.name, args).with(move |call| call.hold_repeats(repeats));
        let call = match request.route {
            Some((_, Target::Resource)) => call,
            Some((_, Target::Prompt(_))) => call.catalogue(&listing.prompts),
            _ => call.catalogue(&listing.tools),
        };
        // To allow a call that cannot be sent would only use up its approval.
        let call = if is_down { call.with(|call| call.unreachable()) } else { call };
        let (id, slot) = (run.id(), &mut notes);
        let result = run.call(call, move |action: Action| async move {
            if !self.conversation.copy_log_of(id).await {
                return Err(Failure::without_effect(NOT_RECORDED));
            }
            let is_new_write = action.idempotency_key().is_some() && self.writes().insert(key.clone());
            let result = self.send(request, peer, action.args(), slot).await;
            if is_new_write && slot.was_not_sent {
                self.writes().remove(key);
            }
            result
        });
        (result.await, notes)
    }

    /// The server gets the arguments that were judged, and nothing else of the client's request.
    async fn send(
        &self,
        request: &Request<'_>,
        peer: Option<Peer<RoleClient>>,
        args: &Json,
        notes: &mut Notes,
    ) -> Result<ToolResult<'static>, Failure> {
        let (Some((server, target)), Some(peer), Ok(args)) =
            (request.route, peer, wire::value_of::<JsonObject>(args))
        else {
            return Err(Failure::without_effect(NOT_SENT));
        };
        let message = match target {
            Target::Tool(name) => ClientRequest::CallToolRequest(CallToolRequest::new(
                CallToolRequestParams::new(name.to_owned()).with_arguments(args),
            )),
            Target::Prompt(name) => ClientRequest::GetPromptRequest(GetPromptRequest::new(
                GetPromptRequestParams::new(name).with_arguments(args),
            )),
            Target::Resource => {
                let uri = args.get("uri").and_then(|uri| uri.as_str()).unwrap_or_default();
                ClientRequest::ReadResourceRequest(ReadResourceRequest::new(ReadResourceRequestParams::new(
                    uri,
                )))
            }
        };
        // An error does not promise that nothing happened, so the call keeps its quotas, and a write is not
        // repeated unasked.
        match server.send(&peer, message, |step| self.pass_on(step, request)).await {
            Ok(answer) => {
                let (result, layout) = results::open(answer, &self.redactor).map_err(Failure::new)?;
                notes.layout = layout;
                Ok(result)
            }
            Err(Unanswered::Refused(message)) => Err(Failure::new(message)),
            Err(Unanswered::Lost) => Err(Failure::new(NO_ANSWER)),
            Err(cause @ (Unanswered::NotSent | Unanswered::SessionExpired)) => {
                notes.was_not_sent = true;
                notes.has_session_expired = matches!(cause, Unanswered::SessionExpired);
                Err(Failure::without_effect(NOT_SENT))
            }
        }
    }

    async fn pass_on(&self, step: ProgressNotificationParam, request: &Request<'_>) {
        let Some(token) = request.context.meta.get_progress_token() else { return };
        let mut progress = ProgressNotificationParam::new(token, step.progress);
        progress.total = step.total;
        let message = step.message.filter(|_| !self.filtered.contains(request.name));
        progress.message = message.map(|message| self.redactor.text(&message));
        let _ = request.context.peer.notify_progress(progress).await;
    }

    async fn after_denial(&self, place: Place, error: &Error) -> AfterDenial<'_> {
        let (rule, told) = (error.rule(), error.for_model());
        if rule.is_none_or(|rule| rule == Rule::PolicyUnavailable) {
            self.redactor.warn(error);
        }
        if rule.is_none_or(Rule::is_about_the_run) && self.conversation.has_moved_on(place.number).await {
            return AfterDenial::Outdated;
        }
        let Some(renewal) = error.denial().and_then(|denial| self.manifest.renewal(denial.reason())) else {
            return AfterDenial::Tell(match rule {
                // No question for a kill: whoever is at the client may be the one that it was meant to stop.
                None | Some(Rule::RunKilled | Rule::RunClosed) => {
                    format!("{told} {}", self.by_command(Renewal::Run))
                }
                Some(_) => told.to_owned(),
            });
        };
        let Some(renewing) = self.conversation.start_renewing(place).await else {
            return AfterDenial::Outdated;
        };
        match self
            .conversation
            .ask_to_renew(place.number, renewal, error)
            .await
            .unwrap_or_else(Renewed::Refused)
        {
            Renewed::Done => AfterDenial::Renewed,
            // A renewal has nothing to edit, so an edit is no yes.
            Renewed::Held(held) if self.edit_of(&held).await.is_some() => {
                AfterDenial::Tell(format!("{told} {}", self.by_command(renewal)))
            }
            Renewed::Held(held) => AfterDenial::Ask(held, renewing),
            Renewed::Refused(cause) => {
                self.redactor.warn(format_args!("nothing was renewed: {cause}"));
                AfterDenial::Tell(format!("{told} {}", self.by_command(renewal)))
            }
        }
    }

    fn by_command(&self, renewal: Renewal) -> String {
        let what = if renewal == Renewal::Turn { "turn" } else { "run" };
        format!("The user can start a new {what} with `{} --new-{what}`.", self.command)
    }

    /// The run's user is the only person within reach of a form.
    fn approver(&self) -> Approver {
        self.conversation.subject().clone().into()
    }

    fn inbox(&self) -> Inbox {
        self.conversation.store().inbox(self.approver())
    }

    /// Trying a grant changes nothing: it only signs.
    fn user_can_approve(&self, request: &ApprovalRequest) -> bool {
        let grants = |service: &ApprovalService| service.grant(request, &self.approver(), now()).is_ok();
        request.quorum() == 1 && self.approvals.as_ref().is_some_and(grants)
    }

    /// Puts an answer from the client's form into the inbox, where the run finds it.
    async fn take_answer(&self, id: &str, answer: Answer, request: &Request<'_>) -> Result<(), &'static str> {
        let inbox = self.inbox();
        let item = inbox.show(id).await.ok().filter(|item| self.conversation.has_asked(&item.request));
        let item = item.ok_or(UNKNOWN_QUESTION)?;
        let taken = match answer {
            Answer::Yes if self.user_can_approve(&item.request) => inbox.grant(id).await.map(drop),
            Answer::No => inbox.reject(id).await.map(drop),
            Answer::Yes | Answer::None => Ok(()),
        };
        // Another answer came first, or it is too late. The next attempt says where the call stands.
        taken.unwrap_or_else(|error| {
            self.redactor.warn(format_args!("the answer to {id} does not count: {error}"))
        });
        list_again(request);
        Ok(())
    }

    /// Ends when the request is answered in the inbox or expires, or the run is killed. The next attempt says which.
    async fn wait_for_answer(&self, held: &Held, request: &Request<'_>) {
        let _ = self.conversation.answer(held).await;
        list_again(request);
    }

    /// The arguments that an approver has put in place of a held call's. The store keeps them until they are used.
    async fn edit_of(&self, held: &Held) -> Option<Json> {
        match self.inbox().show(held.id()).await.ok()?.answer? {
            runfence_host::Answer::Edited(args) => Some(args),
            _ => None,
        }
    }

    fn writes(&self) -> MutexGuard<'_, HashSet<CallKey>> {
        self.writes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A tool may have changed while a person decided, and beside that wait a listing costs nothing.
fn list_again(request: &Request<'_>) {
    if let Some((server, _)) = request.route {
        server.mark_stale();
    }
}

fn still_waiting(held: &Held, cause: &str) -> String {
    let what = match renewal_asked(held.request()) {
        Some(Renewal::Turn) => "a request for a new turn",
        Some(Renewal::Run) => "a request for a new run",
        None => "it",
    };
    format!(
        "{cause} Tell the user that {what} waits in `runfence approvals` as {}. Once that is approved, make the \
         same call again.",
        held.id()
    )
}

fn now() -> Timestamp {
    SystemTime::now().into()
}
