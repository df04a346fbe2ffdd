//! An HTTP service for agents' tool calls. A held call waits, as an open request, until an approver answers.
//!
//! `web-approvals FOLDER [PORT]` reads `runfence.key` and `people.json` in the folder, and keeps `runs.db` and
//! `refunds.jsonl` there. It listens on loopback, for a proxy that does TLS.
//!
//! Its runs, quotas, approvals and log outlast the process. To try it, from the checkout:
//!
//! ```sh
//! mkdir /tmp/desk && runfence keygen --out /tmp/desk/runfence.key
//! agent=$(openssl rand -hex 16) lead=$(openssl rand -hex 16)
//! cat > /tmp/desk/people.json <<END
//! [{"token": "$agent", "tenant": "acme", "user": "u1", "role": "agent"},
//!  {"token": "$lead", "tenant": "acme", "user": "lead", "role": "approver"}]
//! END
//! cargo run -p web-approvals -- /tmp/desk 8080 &
//! ```
//!
//! Once it is listening:
//!
//! ```sh
//! ask() { curl --silent --oauth2-bearer "$1" -X "$2" "http://127.0.0.1:8080$3" "${@:4}"; }
//! ask "$agent" POST /runs/run-1/tools/issue_refund --data '{"order_id": "A-1", "amount": 50}' &
//! ask "$lead" GET /approvals
//! ask "$lead" POST /approvals/TICKET/grant   # with the ticket from that list
//! ```
//!
//! | Endpoint | Role | Answer |
//! |---|---|---|
//! | `POST /runs/RUN/tools/TOOL` | agent | 200 with the checked result, or 403 with a message for the model. The first call starts the run |
//! | `DELETE /runs/RUN` | agent | 204. The run and its log end |
//! | `GET /approvals` | approver | Each ticket of the approver's tenant, with its request for approval as text |
//! | `POST /approvals/TICKET/grant`, `…/reject` | approver | 204, or 403 for a grant by the run's own user. Short of its quorum, the ticket stays in the list |

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use runfence::{Keys, Manifest, RunId, Subject, TenantId, ToolResult, UserId};
use runfence_host::{Action, Call, CallResult, ErrorKind, Host};
use std::{collections::BTreeMap, env, fs, io::Write, sync::Arc};

#[derive(serde::Deserialize)]
struct Person {
    token: String,
    tenant: TenantId,
    user: UserId,
    role: String,
}

type App = State<Arc<(Host, Vec<Person>)>>;
type Reply<T> = Result<T, (StatusCode, String)>;

/// The part to replace with your own. A token has one role, so no token that an agent holds can approve.
fn sign_in(app: &App, headers: &HeaderMap, role: &str) -> Reply<Subject> {
    // Digests are compared, so that the time taken says nothing about any token.
    let digest = |text: &[u8]| ring::digest::digest(&ring::digest::SHA256, text).as_ref().to_vec();
    let given = headers.get("authorization").and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
    let person = app.1.iter().find(|it| given.map(digest) == Some(digest(it.token.as_bytes())));
    let person = person.filter(|person| person.role == role);
    let person = person.ok_or((StatusCode::UNAUTHORIZED, format!("give the bearer token of an {role}")))?;
    Ok(Subject::new(person.tenant.clone(), person.user.clone()))
}

/// An error's own text is for the operator: it may name the manifest's keys and bounds.
fn refuse(error: runfence_host::Error) -> (StatusCode, String) {
    eprintln!("{error}");
    let is_missing = error.kind() == ErrorKind::NotFound;
    (if is_missing { StatusCode::NOT_FOUND } else { StatusCode::FORBIDDEN }, error.for_model().into())
}

/// The body is the arguments as the model wrote them, and the answer is all that the model may be told.
async fn call(app: App, by: HeaderMap, path: Path<(RunId, String)>, args: String) -> Reply<String> {
    let Path((id, tool)) = path;
    let run = app.0.0.run(id, sign_in(&app, &by, "agent")?).await.map_err(refuse)?;
    // Stands for a payment provider. The manifest allows this one tool.
    let refund = async |action: Action| {
        let mut refunds = fs::File::options().create(true).append(true).open("refunds.jsonl")?;
        refunds.write_all(format!("{}\n", action.args()).as_bytes())?;
        Ok(ToolResult::json(r#"{"refunded":true}"#))
    };
    match run.call_and_wait(Call::new(tool, args), refund).await {
        CallResult::Done(result) => Ok(result.to_string()),
        other => Err((StatusCode::FORBIDDEN, other.for_model().into())),
    }
}

async fn finish(app: App, by: HeaderMap, Path(id): Path<RunId>) -> Reply<StatusCode> {
    let run = app.0.0.run(id, sign_in(&app, &by, "agent")?).await.map_err(refuse)?;
    run.finish().await.map(|()| StatusCode::NO_CONTENT).map_err(refuse)
}

/// Each request as plain text. The model wrote part of it, so a page must escape it.
async fn list(app: App, by: HeaderMap) -> Reply<Json<BTreeMap<String, String>>> {
    let items = app.0.0.store().inbox(sign_in(&app, &by, "approver")?.into()).list().await.map_err(refuse)?;
    Ok(Json(items.iter().map(|item| (item.id.clone(), item.to_string())).collect()))
}

async fn answer(app: App, by: HeaderMap, Path((id, verb)): Path<(String, String)>) -> Reply<StatusCode> {
    let inbox = app.0.0.store().inbox(sign_in(&app, &by, "approver")?.into());
    match &*verb {
        "grant" => inbox.grant(&id).await.map(|_| StatusCode::NO_CONTENT).map_err(refuse),
        "reject" => inbox.reject(&id).await.map(|_| StatusCode::NO_CONTENT).map_err(refuse),
        _ => Ok(StatusCode::NOT_FOUND),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    env::set_current_dir(env::args_os().nth(1).ok_or("usage: web-approvals FOLDER [PORT]")?)?;
    let port = env::args().nth(2).map_or(Ok(8080), |port| port.parse::<u16>())?;
    let read = |name| fs::read_to_string(name).map_err(|cause| format!("{name}: {cause}"));
    let people: Vec<Person> = serde_json::from_str(&read("people.json")?)?;
    let uses = |token: &str| people.iter().filter(|it| it.token == token).count();
    if let Some(person) = people.iter().find(|it| it.token.len() < 16 || uses(&it.token) > 1) {
        return Err(format!("{} needs a token of their own, of 16 bytes or more", person.user).into());
    }
    let manifest = Manifest::from_yaml(include_str!("../manifest.yaml"))?;
    let host = Host::open(manifest, &Keys::from_key_file(&read("runfence.key")?)?, "runs.db").await?;
    let agents =
        Router::new().route("/runs/{id}", delete(finish)).route("/runs/{id}/tools/{tool}", post(call));
    let routes = agents.route("/approvals", get(list)).route("/approvals/{id}/{verb}", post(answer));
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, routes.with_state(Arc::new((host, people)))).await?)
}
