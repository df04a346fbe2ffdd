//! An HTTP client that goes only where the manifest allows.
//!
//! An ordinary client resolves names again, follows redirects and obeys proxy variables. Each of those reaches a
//! place that nobody checked. This one asks the run about the URL, about every address and about each redirect, and
//! has the answers stored before a request leaves.
//!
//! ```no_run
//! use runfence_host::http::{Client, LoggedRun, Request};
//!
//! # async fn example(run: runfence::Run) -> Result<(), Box<dyn std::error::Error>> {
//! let gate = LoggedRun::new(run, std::fs::File::create("run.jsonl")?);
//! let page = Client::new().send(&gate, Request::get("https://docs.example/guide")).await?.text().await?;
//! # Ok(()) }
//! ```

mod connect;
mod error;
mod gate;
mod unpack;

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime};

use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, LOCATION,
    TRANSFER_ENCODING, USER_AGENT,
};
use runfence::{CheckedResult, Permit, Route, ToolResult};
use rustls::ClientConfig;
use serde_json::json;

pub use hyper::StatusCode;
pub use hyper::body::Bytes;
pub use hyper::header::{HeaderMap, HeaderName, HeaderValue};

pub use self::connect::{Connector, StreamedBody, crypto};
pub use self::error::{Error, ErrorKind};
use self::gate::{CallGate, Watch};
pub use self::gate::{Gate, LoggedRun};
pub use self::unpack::Unpacker;

/// One request, before any redirect.
#[derive(Clone)]
pub struct Request {
    /// Such as `GET`, in either case.
    pub method: String,
    /// An `http` or `https` URL.
    pub url: String,
    /// Sent to the first origin only, since any of them may be a credential. The run does not check them.
    pub headers: HeaderMap,
    /// The content type and the body. The run does not check them.
    pub body: Option<(HeaderValue, Bytes)>,
}

impl Request {
    /// A request with no headers and no body.
    pub fn new(method: &str, url: &str) -> Self {
        Self { method: method.into(), url: url.into(), headers: HeaderMap::new(), body: None }
    }

    /// A `GET`.
    pub fn get(url: &str) -> Self {
        Self::new("GET", url)
    }

    /// Adds a header.
    #[must_use]
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.append(name, value);
        self
    }

    /// Sets the body.
    ///
    /// ```
    /// use runfence_host::http::{HeaderValue, Request};
    ///
    /// let json = HeaderValue::from_static("application/json");
    /// let request = Request::new("POST", "https://api.example/refunds").body(json, r#"{"order":7}"#);
    /// ```
    #[must_use]
    pub fn body(mut self, content_type: HeaderValue, bytes: impl Into<Bytes>) -> Self {
        self.body = Some((content_type, bytes.into()));
        self
    }

    /// What goes on the wire for one hop.
    fn to_message(&self) -> hyper::Request<StreamedBody> {
        let mut headers = self.headers.clone();
        // With these, a request could name another site at the same address, or hide a second one in its body.
        for name in [HOST, CONTENT_LENGTH, TRANSFER_ENCODING] {
            headers.remove(name);
        }
        for (name, value) in [(USER_AGENT, "runfence"), (ACCEPT, "*/*"), (ACCEPT_ENCODING, "gzip")] {
            headers.entry(name).or_insert(HeaderValue::from_static(value));
        }
        let mut body = Bytes::new();
        if let Some((content_type, bytes)) = &self.body {
            headers.insert(CONTENT_TYPE, content_type.clone());
            headers.insert(CONTENT_LENGTH, bytes.len().into());
            body = bytes.clone();
        }
        let mut message = hyper::Request::new(Full::new(body).map_err(|never| match never {}).boxed_unsync());
        *message.headers_mut() = headers;
        message
    }
}

/// Sends requests. It costs nothing to make, and its clones share their connections.
///
/// | Risk | Guard |
/// |---|---|
/// | A redirect to a blocked place, or a loop | Each goes through `Route::check_redirect`. |
/// | Credentials follow a redirect | All your headers are dropped once a redirect leaves the first origin, even if a later one comes back. |
/// | A body follows a redirect | It is dropped if the method changes. A 307 or 308 keeps it, if the manifest allows that method at the new place. |
/// | A `Host` header names another site | Yours is removed. |
/// | An endless body, or a gzip bomb | Within a call, reading stops once the decompressed body passes `limits.max_response_bytes`, or 64 MiB without it. |
/// | A slow server | One timeout, 30 s by default, covers lookups, redirects and the body. The run is asked every 50 ms whether it has ended. |
/// | A write is sent twice | Only a read is sent again, and only if a reused connection breaks. `Error::may_have_effect` is true if a server may have got an unsafe request such as `POST`, or any request of a declared write. |
///
/// TLS uses `ring`, which has no post-quantum key exchange. [`tls`](Self::tls) takes any other rustls configuration.
#[derive(Clone, Debug)]
pub struct Client {
    connector: Connector,
    timeout: Option<Duration>,
}

impl Default for Client {
    fn default() -> Self {
        Self::new()
    }
}

impl Client {
    /// A client with the system's resolver and certificate authorities, and a timeout of 30 seconds.
    pub fn new() -> Self {
        Self { connector: Connector::default(), timeout: Some(Duration::from_secs(30)) }
    }

    /// Sets the time for a whole request: its lookups, its redirects and its response's body.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Lets a request last as long as its run, as a stream of events needs.
    #[must_use]
    pub fn no_timeout(self) -> Self {
        Self { timeout: None, ..self }
    }

    /// Looks names up with `resolve`, which answers with every address of a name.
    ///
    /// ```
    /// # use runfence_host::http::Client;
    /// let client = Client::new().resolver(|_name| async { Ok(vec![[127, 0, 0, 1].into()]) });
    /// ```
    #[must_use]
    pub fn resolver<F>(self, resolve: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = std::io::Result<Vec<IpAddr>>> + Send + 'static,
    {
        let connector = self.connector.with_resolver(Arc::new(move |name| Box::pin(resolve(name))));
        Self { connector, ..self }
    }

    /// Uses `config` for TLS, to trust other authorities or to present a certificate.
    #[must_use]
    pub fn tls(self, config: ClientConfig) -> Self {
        Self { connector: self.connector.with_tls(config), ..self }
    }

    /// A connector with this client's resolver and TLS, and connections of its own.
    pub fn connector(&self) -> Connector {
        self.connector.apart()
    }

    /// Sends a request, follows the redirects that the run allows, and returns once the response's headers are in.
    /// The [module](self) has an example.
    ///
    /// # Errors
    /// If the run refuses a step or ends, the log cannot be stored, the time runs out or the server cannot be
    /// reached. A write is never sent twice.
    pub async fn send<G: Gate>(&self, gate: G, request: Request) -> Result<Response<G>, Error> {
        let mut watch = Watch::new(self.timeout);
        let has_written = AtomicBool::new(false);
        let followed = watch.during(&gate, self.follow(&gate, request, &has_written)).await;
        let may_have_effect = has_written.into_inner();
        let opened = followed.and_then(|(route, response)| {
            let (mut head, body) = response.into_parts();
            let unpacker = Unpacker::for_headers(&head.headers)?;
            if unpacker.is_some() {
                head.headers.remove(CONTENT_ENCODING);
                head.headers.remove(CONTENT_LENGTH);
            }
            Ok((route, head, Body { incoming: body, unpacker, packed: Bytes::new() }))
        });
        match opened {
            Ok((route, head, body)) => {
                let _connections = self.connector.clone();
                Ok(Response { gate, watch, may_have_effect, route, head, body, _connections })
            }
            Err(error) => {
                if error.denial().is_some() {
                    // Events that cannot be stored now stay in the run, and the refusal is the better error.
                    let _ = gate.store_log().await;
                }
                Err(error.with_effect(may_have_effect))
            }
        }
    }

    /// Carries out an allowed call of a run that is not stored, and completes its permit. The result is
    /// `{"status", "url", "body"}`.
    ///
    /// ```no_run
    /// # use runfence_host::http::{Client, LoggedRun, Request};
    /// # async fn example(run: LoggedRun, permit: runfence::Permit) -> Result<(), Box<dyn std::error::Error>> {
    /// let request = Request::get(permit.args()?.get("url").and_then(|url| url.as_str()).ok_or("no url")?);
    /// match Client::new().call(&run, permit, request).await {
    ///     Ok(result) => println!("for the model: {result}"),
    ///     Err(error) => println!("for the model: {}", error.for_model()),
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As for [`send`](Self::send), and if the result is too large or is withheld.
    pub async fn call(
        &self,
        run: &LoggedRun,
        permit: Permit,
        request: Request,
    ) -> Result<CheckedResult, Error> {
        let gate = CallGate::new(run, permit);
        let fetched = async {
            let response = self.send(&gate, request).await?;
            let (status, url) = (response.status().as_u16(), response.url().to_owned());
            let may_have_effect = response.may_have_effect;
            Ok::<_, Error>((
                json!({"status": status, "url": url, "body": response.text().await?}),
                may_have_effect,
            ))
        };
        let (fetched, now) = (fetched.await, SystemTime::now());
        let permit = gate.into_permit();
        let (outcome, may_have_effect) = match fetched {
            Ok((page, effect)) => {
                (permit.succeed(ToolResult::from_value(&page), now).map_err(Error::from), effect)
            }
            // Calling it failed would let the model send the same write again.
            Err(error) if error.may_have_effect() => {
                permit.unknown(now);
                (Err(error), true)
            }
            Err(error) => {
                // The text is fixed, or the library's own, so the checked copy would say the same.
                let _ = permit.fail_without_effect(error.for_model(), now);
                (Err(error), false)
            }
        };
        run.write_log().map_err(Error::log).and(outcome).map_err(|error| error.with_effect(may_have_effect))
    }

    async fn follow(
        &self,
        gate: &impl Gate,
        mut request: Request,
        has_written: &AtomicBool,
    ) -> Result<(Route, hyper::Response<Incoming>), Error> {
        let mut checked = gate.check_url(&request.method, &request.url)?;
        loop {
            let route = self.connector.route(gate, checked).await?;
            if route.must_drop_credentials() {
                request.headers.clear();
            }
            if !route.method().eq_ignore_ascii_case(&request.method) {
                request.body = None;
            }
            let response = self.connector.exchange(gate, &route, request.to_message(), has_written).await?;
            let status = response.status().as_u16();
            let location =
                response.headers().get(LOCATION).filter(|_| matches!(status, 301..=303 | 307 | 308));
            let Some(location) = location else { return Ok((route, response)) };
            let location = String::from_utf8_lossy(location.as_bytes());
            checked = route.check_redirect(status, &location, SystemTime::now())?;
        }
    }
}

/// A response whose body has not been read. Dropping it closes its connection.
pub struct Response<G> {
    gate: G,
    watch: Watch,
    may_have_effect: bool,
    route: Route,
    head: hyper::http::response::Parts,
    body: Body,
    /// Keeps the connection open, should the client be dropped first.
    _connections: Connector,
}

impl<G: Gate> Response<G> {
    /// The status. An error's is not turned into an `Err`.
    pub fn status(&self) -> StatusCode {
        self.head.status
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.head.headers
    }

    /// The URL that answered, after any redirects.
    pub fn url(&self) -> &str {
        self.route.url()
    }

    /// The next piece of the body, decompressed, or `None` at its end. Nothing is lost if the future is dropped.
    ///
    /// ```no_run
    /// # use runfence_host::http::{Client, Error, LoggedRun, Request};
    /// # async fn example(run: LoggedRun) -> Result<(), Error> {
    /// let mut events = Client::new().no_timeout().send(run, Request::get("https://api.example/events")).await?;
    /// while let Some(chunk) = events.chunk().await? {
    ///     println!("{} bytes", chunk.len());
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the run ends, the time runs out, the connection breaks or the gate's [`meter`](Gate::meter) refuses.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        let read = async {
            let chunk = self.body.next().await?;
            // It is already decompressed, so the budget counts what would reach memory.
            self.gate.meter(chunk.as_ref().map_or(0, Bytes::len) as u64)?;
            Ok(chunk)
        };
        self.watch.during(&self.gate, read).await.map_err(|error| error.with_effect(self.may_have_effect))
    }

    /// The whole body as UTF-8, with U+FFFD for what is not.
    ///
    /// # Errors
    /// As for [`chunk`](Self::chunk), and if the body is over 1 GiB.
    pub async fn text(mut self) -> Result<String, Error> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if body.len() + chunk.len() > 1 << 30 {
                let error = Error::new(ErrorKind::Transfer, "the body is over 1 GiB: read it in chunks");
                return Err(error.with_effect(self.may_have_effect));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(String::from_utf8(body).unwrap_or_else(|not| String::from_utf8_lossy(not.as_bytes()).into_owned()))
    }
}

struct Body {
    incoming: Incoming,
    unpacker: Option<Unpacker>,
    /// What has arrived and is not unpacked yet.
    packed: Bytes,
}

impl Body {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        loop {
            while self.packed.is_empty() {
                let Some(frame) = self.incoming.frame().await else {
                    return self.unpacker.take().map_or(Ok(()), Unpacker::finish).map(|()| None);
                };
                self.packed = frame?.into_data().unwrap_or_default();
            }
            let chunk = match &mut self.unpacker {
                Some(unpacker) => unpacker.step(&mut self.packed)?,
                None => std::mem::take(&mut self.packed),
            };
            if !chunk.is_empty() {
                return Ok(Some(chunk));
            }
        }
    }
}

// A URL's query, a header and a body may each hold a token.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("method", &self.method).finish_non_exhaustive()
    }
}

impl<G> fmt::Debug for Response<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response").field("status", &self.head.status).finish_non_exhaustive()
    }
}
