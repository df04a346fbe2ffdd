//! The egress proxy, which is a sandbox's only way out.
//!
//! A connection goes through these files in order. `tunnel` accepts it and terminates TLS with a certificate from
//! `authority`. `forward` puts each request to the run and sends it on. `bodies` checks what is sent and redacts what
//! comes back, with help from `ranges`, and `websocket` does both for an upgraded connection.

mod authority;
mod bodies;
mod forward;
mod ranges;
mod tunnel;
mod websocket;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use runfence::{Injection, Run};
use runfence_host::http::{Client, Gate, HeaderName, HeaderValue, LoggedRun};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::authority::Authority;
use self::forward::Forwarder;

/// More wait to be accepted. It bounds memory, and with a descriptor on each side it fits the usual limit of 1,024.
const MAX_CONNECTIONS: usize = 256;

const PROXY_VARIABLES: [&str; 6] =
    ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];

/// Each of these tells some client which authorities to trust.
const AUTHORITY_VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
];

/// The names by which a program reaches a server of its own, inside the sandbox.
const LOOPBACK_NAMES: [&str; 4] = ["localhost", "127.0.0.1", "::1", "0.0.0.0"];

/// An HTTP proxy that puts each request to a run, and adds the secrets that the manifest injects.
///
/// ```no_run
/// use runfence_host::http::LoggedRun;
/// use runfence_sandbox::Proxy;
///
/// # async fn example(run: LoggedRun, inside: std::net::TcpListener) -> Result<(), Box<dyn std::error::Error>> {
/// let proxy = Proxy::new(run.run(), run.clone(), |name| std::env::var(name).ok())?;
/// std::fs::write("authority.pem", proxy.certificate_pem())?;
/// let variables = proxy.variables(inside.local_addr()?.port(), "authority.pem");
/// // Start a command with those variables, in a network namespace that holds only `inside`. Meanwhile:
/// let error = proxy.serve(inside).await;
/// # Ok(()) }
/// ```
///
/// A refusal is a 403 with the rule in its status line, its body and the header `X-Runfence-Rule`, and a WebSocket
/// closes with code 1008. A body's first mebibyte is checked before the server is contacted, unless the client pauses
/// for half a second. The rest streams, and is cut off before a secret. The target of a redirect may carry the
/// server's own token. Headers that reroute a request, such as `X-Forwarded-Host`, are dropped, and
/// `X-HTTP-Method-Override` and the like must name an allowed method. The proxy serves 256 connections at once, and
/// more wait.
///
/// # Injected secrets
///
/// The proxy drops the client's own header of that name. Plain http gets the secret only if the entry's `schemes`
/// lists `http`. The value is redacted from every response of every host. `[redacted]` is padded with `*` to the
/// secret's length, and no other byte changes, so packages keep their hashes.
///
/// | An echo | What happens |
/// |---|---|
/// | In a header, a body or a WebSocket message, across any chunks or frames | It is redacted: as written, as base64 or hex, and beneath percent-encoding, JSON's escapes and HTML's entities. |
/// | Compressed | Servers are offered only gzip, which the client gets decompressed. If the client did not ask for it, the body passes unchanged and is cut off before a secret. Any encoding but gzip or deflate gives a 502. |
/// | Fetched in ranges | A wider range is fetched, redacted and cut down. A request for several ranges gets the whole body. |
/// | Inside an archive, spread over several events or messages, or changed in another way | It is **not** seen. |
pub struct Proxy<G = LoggedRun> {
    shared: Arc<Shared<G>>,
    client: Client,
}

/// What lasts as long as the proxy.
struct Shared<G> {
    run: Run,
    gate: G,
    authority: Authority,
    headers: HashMap<Injection, (HeaderName, HeaderValue)>,
}

/// Why a [`Proxy`] cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProxyError {
    /// The variable that an `inject` names has no value.
    #[error("the manifest injects the secret {0}, and that environment variable is not set or is empty")]
    SecretMissing(String),
    /// The variable's value cannot be used.
    #[error("the secret in {name} cannot be injected: {cause}")]
    SecretUnusable {
        /// The variable.
        name: String,
        /// What is wrong with its value, which is not quoted.
        cause: String,
    },
    /// No certificate could be made, as when the system gives no random numbers.
    #[error("cannot make the run's certificate authority: {0}")]
    Authority(String),
}

impl<G: Gate + 'static> Proxy<G> {
    /// Makes a certificate authority, asks `secret` for each variable that the manifest injects, and registers the
    /// values with `run`. Requests are decided and logged through `gate`, which is that run or one of its calls.
    ///
    /// # Errors
    /// If a secret is missing, is too short to redact, or does not fit a header.
    pub fn new(run: &Run, gate: G, secret: impl Fn(&str) -> Option<String>) -> Result<Self, ProxyError> {
        let mut headers = HashMap::new();
        for injection in run.injections() {
            let name = injection.secret();
            let unusable = |cause: &dyn fmt::Display| ProxyError::SecretUnusable {
                name: name.into(),
                cause: cause.to_string(),
            };
            let value = secret(name).filter(|value| !value.trim().is_empty());
            let value = value.ok_or_else(|| ProxyError::SecretMissing(name.into()))?;
            let value = run.add_injected_secret(&injection, &value).map_err(|cause| unusable(&cause))?;
            let header = HeaderName::try_from(injection.header()).map_err(|cause| unusable(&cause))?;
            let mut value = HeaderValue::try_from(value).map_err(|cause| unusable(&cause))?;
            value.set_sensitive(true);
            headers.insert(injection, (header, value));
        }
        let authority = Authority::new().map_err(|cause| ProxyError::Authority(cause.to_string()))?;
        Ok(Self {
            shared: Arc::new(Shared { run: run.clone(), gate, authority, headers }),
            client: Client::new(),
        })
    }

    /// Reaches servers with the resolver and the TLS settings of `client`, in place of the system's.
    #[must_use]
    pub fn with_client(self, client: Client) -> Self {
        Self { client, ..self }
    }

    /// The certificate that programs inside must trust. Its key never leaves this process's memory.
    pub fn certificate_pem(&self) -> &str {
        self.shared.authority.pem()
    }

    /// The environment for a program that finds the proxy at `127.0.0.1:port`, and the certificate in the file
    /// `certificate`. Set these last, so that each secret's placeholder replaces any other value.
    pub fn variables(&self, port: u16, certificate: &str) -> Vec<(String, String)> {
        // A loopback name that the manifest lists means a server outside. Clients take `localhost` to cover the names
        // below it as well.
        let listed: BTreeSet<_> = self.shared.run.manifest().listed_hosts().collect();
        let is_listed =
            |name: &str| listed.iter().any(|host| host == name || host.ends_with(&format!(".{name}")));
        let direct = LOOPBACK_NAMES.into_iter().filter(|name| !is_listed(name)).collect::<Vec<_>>().join(",");
        let url = format!("http://127.0.0.1:{port}");
        let secrets: BTreeSet<_> = self.shared.headers.keys().map(Injection::secret).collect();

        let mut variables = vec![("no_proxy", &*direct), ("NO_PROXY", &direct), ("NODE_USE_ENV_PROXY", "1")];
        variables.extend(PROXY_VARIABLES.map(|name| (name, &*url)));
        variables.extend(AUTHORITY_VARIABLES.map(|name| (name, certificate)));
        variables.extend(secrets.into_iter().map(|name| (name, Injection::PLACEHOLDER)));
        variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Serves `listener` until the future is dropped, which closes every connection on both sides. Drop it when the
    /// run is killed, paused or out of time.
    ///
    /// It returns only if the log cannot be stored, or `listener` cannot be used.
    pub async fn serve(&self, listener: std::net::TcpListener) -> io::Error {
        let listener = match listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)) {
            Ok(listener) => listener,
            Err(error) => return error,
        };
        let (log_failed, mut log_failures) = mpsc::channel(1);
        let forwarder = Arc::new(Forwarder::new(self.shared.clone(), self.client.connector(), log_failed));
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(error) = log_failures.recv() => return error,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => _ = connections.spawn(tunnel::serve(forwarder.clone(), stream)),
                    // The process is out of descriptors, or the client has left. Both pass.
                    Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
                },
            }
        }
    }
}

impl<G> fmt::Debug for Proxy<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("run", &self.shared.run).finish_non_exhaustive()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
