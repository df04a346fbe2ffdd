//! `runfence mcp`: an MCP server, over stdio, that puts other MCP servers under one manifest. See docs/mcp.md.

mod ask;
mod calls;
mod config;
mod conversation;
mod gateway;
mod listing;
mod log;
mod pending;
mod process;
mod redact;
mod remote;
mod results;
mod upstream;
mod wire;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use runfence::{ApprovalService, Catalogue, Manifest, Renewal};
use serde_json::{Value, json};
use tokio::time::timeout;

use self::calls::Calls;
use self::config::{Config, Launch};
use self::conversation::Conversation;
use self::gateway::Gateway;
use self::redact::Redactor;
use self::remote::Remote;
use self::upstream::{Endpoint, Upstream};
use crate::data::{StoreOptions, postgres_url};
use crate::exit::{Failure, Status};
use crate::input::{is_stdin, load_manifest};
use crate::output::Output;

/// How long the last answers get to reach a client that has closed its side.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

type Servers = BTreeMap<String, Arc<Upstream>>;

/// The end of `--help`.
const DETAILS: &str = "\
--list-tools needs no entry in `network.allow`, and fails if any server does not start. --new-turn
and --new-run fail if they find no run. Parallel calls share one renewal, and an approved new run
waits for the connection's calls that are under way. A kill ends the calls that are under way or
waiting, and so does the run's deadline. Check a live --log with `runfence audit verify
--allow-unfinished`.

Servers:
  - The gateway names its store on standard error as it starts, and stops if no server starts. A
    definition that breaks the protocol is left out with a warning.
  - A local server that fails at `server/discover`, or is silent for 12 seconds, gets a second
    process with `initialize`.
  - After five quick starts, a server is left alone for 30 seconds, and has no tools. A call to a
    server that is down is denied as `policy_unavailable`, and keeps its approval.
  - A call that meets an expired HTTP session is decided again, on a new listing.
  - On Unix each server has a process group, which is killed when the server or the gateway ends,
    even by SIGKILL.
  - Progress, standard error, and the instructions of a server that the model may use pass through
    with secrets redacted. Progress loses its message if the tool has `output.fields` or
    `output.bind`.

Held calls, if the client has form elicitation:
  - At protocol 2026-07-28, the call returns `input_required`. The answer counts once, for that run,
    tool and arguments.
  - At an earlier version, the call waits while the gateway sends `elicitation/create`. An answer in
    the inbox takes the form back.

Arguments and results:
  - If a key is repeated in the arguments, the last is judged and sent, with every digit of its
    numbers.
  - One text block that is a JSON object or array is checked as that JSON. The client gets the text,
    or the checked JSON if anything was taken out. Any other single text block, and an error, are
    checked as text.
  - Structured content that is an object is checked with the blocks as its member `_content`, and
    the client gets both. If a filter applies or the data was redacted, the blocks are replaced by
    the checked data as text.
  - Other structured content, or an object that already has `_content`, is checked alone. The client
    also gets it as text, and the blocks are left out.
  - Tools are listed without `outputSchema`, which a filtered result need not fit, and without
    `icons` and `_meta`, which no pin covers.";

/// Serve other MCP servers' tools under a manifest, over standard input and output
///
/// Name this command in an MCP client, in place of the servers behind it. Its run outlasts the connection.
/// An option takes the place of the configuration's key of the same name.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("instead").args(["list_tools", "new_turn", "new_run"]))]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// The gateway's configuration, or a client's file with `mcpServers`, in JSON
    config: PathBuf,

    /// The manifest
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,

    #[command(flatten)]
    store: StoreOptions,

    /// Also append the log to this file
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,

    /// Print the servers' tools, for `runfence init --tools -`, and exit
    #[arg(long)]
    list_tools: bool,

    /// Start a new turn, with fresh budgets for a turn, and exit
    #[arg(long)]
    new_turn: bool,

    /// Finish the run, start a new one, and exit. Live connections move to it
    #[arg(long)]
    new_run: bool,
}

impl Args {
    /// The command that reaches this gateway's run from a shell in any folder.
    fn command(&self) -> String {
        let word = |path: &Path| {
            // A URL may hold a password.
            if postgres_url(path).is_some() {
                return "URL".to_owned();
            }
            let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).display().to_string();
            let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
            if is_plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) }
        };
        let options = [
            ("manifest", &self.manifest),
            ("key-file", &self.store.key_file),
            ("store", &self.store.store),
            ("log", &self.log),
        ];
        let options = options
            .into_iter()
            .filter_map(|(name, path)| Some(format!(" --{name} {}", word(path.as_ref()?))));
        format!("runfence mcp {}{}", word(&self.config), options.collect::<String>())
    }
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    // One thread, so that a message passes from the client to its server without waking another.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::new)?;
    let ended = runtime.block_on(start(args, out));
    // A read of standard input may still be waiting on a thread.
    runtime.shutdown_background();
    ended.map(|()| Status::Success)
}

async fn start(args: &Args, out: &mut Output) -> Result<(), Failure> {
    let renewal = args.new_run.then_some(Renewal::Run).or(args.new_turn.then_some(Renewal::Turn));
    let mut config = Config::load(&args.config, renewal.is_none())?;
    config.manifest = args.manifest.clone().or(config.manifest);
    config.log = args.log.clone().or(config.log);
    config.store.store = args.store.store.clone().or(config.store.store);
    config.store.key_file = args.store.key_file.clone().or(config.store.key_file);

    let missing = || Failure::in_file(&args.config, "it names no `manifest`; pass `--manifest FILE`");
    let manifest = config.manifest.as_deref().ok_or_else(missing).and_then(load_manifest);
    let normal_form = manifest.as_ref().map_or(Ok(Value::Null), serde_json::to_value).unwrap_or_default();
    let redactor = Redactor::new(&config.secrets, &normal_form)?;
    // The tools are listed in order to write the manifest, so that needs none.
    if args.list_tools {
        // A manifest is written from this list, so it must lack no server.
        let servers = try_join_all(start_servers(&config, None, &redactor)).await.map(Servers::from_iter)?;
        let tools: Vec<_> = servers.values().flat_map(|server| server.first.tools.tools()).collect();
        let printed = out.json(&redactor.json(json!(tools)));
        stop(&servers).await;
        return printed;
    }

    let manifest = manifest?;
    let store =
        if renewal.is_some() { config.store.open_existing().await? } else { config.store.open().await? };
    let conversation = Conversation::open(&config, store, manifest.clone(), &redactor).await?;
    if let Some(renewal) = renewal {
        if !conversation.has_started() {
            let (user, profile, store) = (config.subject.user(), manifest.profile(), config.store.name()?);
            let cause = format!(
                "it has no run for the user `{user}` and the profile `{profile}` in {store}; \
                 pass the options that the client passes"
            );
            return Err(Failure::in_file(&args.config, cause));
        }
        conversation.renew(conversation.number(), renewal).await.map_err(Failure::new)?;
        let what = if renewal == Renewal::Run { "the run" } else { "a new turn of" };
        writeln!(out, "started {what} {}", conversation.run_id().map_err(Failure::new)?);
        return Ok(());
    }
    let inputs = [Some(&args.config), config.manifest.as_ref(), config.store.key_file.as_ref()];
    if inputs.into_iter().flatten().any(|path| is_stdin(path)) {
        return Err(Failure::new("standard input belongs to the MCP client, so no file can be `-`"));
    }
    redactor.warn(format_args!("runs and approvals are kept in {}", config.store.name()?));
    // A run that is spent or killed is for a person to renew. Anything else, such as a missing variable, is a fault.
    match conversation.run().await {
        Ok(run) => {
            redactor.warn(format_args!("calls go to the run {}", run.id()));
            conversation.copy_log_of(run.id()).await;
        }
        Err(error) if error.kind() == runfence_host::ErrorKind::Denied => redactor.warn(error),
        Err(error) => return Err(Failure::new(error)),
    }
    let approvals = ApprovalService::new(&config.store.keys()?).ok();
    let mut servers = Servers::new();
    for started in join_all(start_servers(&config, Some((&manifest, &normal_form)), &redactor)).await {
        servers.extend(started.map_err(|failure| redactor.warn(failure)));
    }
    if servers.is_empty() {
        return Err(Failure::new("no server has started"));
    }
    for tool in servers.values().flat_map(|server| server.first.tools.visible(&manifest)) {
        if let Some(cause) = tool.schema_error() {
            redactor.warn(format_args!(
                "calls to `{}` will be refused: its schema cannot be used: {cause}",
                tool.name()
            ));
        }
    }
    let catalogues = servers.values().flat_map(|server| [&server.first.tools, &server.first.prompts]);
    for definition in catalogues.flat_map(Catalogue::tools) {
        let (name, digest) = (definition.name(), definition.digest());
        if manifest.pinned_definition(name.as_str()).is_some_and(|pin| pin != digest) {
            redactor.warn(format_args!(
                "`{name}` does not fit the `definition` that the manifest pins, so it is hidden and refused; \
                 review it with `--list-tools`"
            ));
        }
    }
    let calls = Calls::new(conversation, manifest, approvals, config.inbox_wait, args.command(), redactor);
    let gateway = Arc::new(Gateway::new(calls, servers.clone()));
    let ended = serve(&gateway).await;
    stop(&servers).await;
    ended
}

/// The start of each server. `manifest` comes with its normal form.
fn start_servers(
    config: &Config,
    manifest: Option<(&Manifest, &Value)>,
    redactor: &Redactor,
) -> Vec<impl Future<Output = Result<(String, Arc<Upstream>), Failure>>> {
    let (manifest, normal_form) = manifest.unzip();
    let starts = config.servers.iter().map(|(name, server)| async move {
        let started = async {
            let endpoint = match &server.launch {
                Launch::Process(program) => Endpoint::Process(program.clone()),
                Launch::Remote { url, headers } => Endpoint::Remote(Remote::new(url, headers, normal_form)?),
            };
            Upstream::start(name, endpoint, server.timeout, manifest, redactor).await
        };
        let failed = |cause| {
            Failure::new(redactor.for_operator(&format!("cannot start the server `{name}`: {cause}")))
        };
        Ok((name.clone(), Arc::new(started.await.map_err(failed)?)))
    });
    starts.collect()
}

async fn stop(servers: &Servers) {
    join_all(servers.values().map(|server| server.stop())).await;
}

/// Serves until the client leaves or a signal comes.
async fn serve(gateway: &Arc<Gateway>) -> Result<(), Failure> {
    let (input, output) = rmcp::transport::io::stdio_pipes();
    let (transport, written) = wire::transport(input, output);
    let told_to_stop = stop_signal().map_err(Failure::new)?;
    tokio::pin!(told_to_stop);
    let service = tokio::select! {
        greeted = gateway.clone().serve(transport) => match greeted {
            Ok(service) => service,
            Err(error) => {
                let _ = timeout(FLUSH_TIMEOUT, written).await;
                let has_left = matches!(error, ServerInitializeError::ConnectionClosed(_));
                return if has_left { Ok(()) } else { Err(Failure::new(gateway.calls.redactor.for_operator(&error.to_string()))) };
            }
        },
        () = &mut told_to_stop => return Ok(()),
    };
    let cancel = service.cancellation_token();
    let served = service.waiting();
    tokio::pin!(served);
    tokio::select! {
        _ = &mut served => {}
        () = gateway.calls.rest_when_idle() => {}
        // Calls under way are cancelled, which logs their unknown outcomes.
        () = told_to_stop => {
            cancel.cancel();
            let _ = timeout(FLUSH_TIMEOUT, served).await;
        }
    }
    let _ = timeout(FLUSH_TIMEOUT, written).await;
    Ok(())
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
