//! The configuration file: the gateway's own, or an MCP client's.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use runfence::{Catalogue, Json, Subject};
use runfence_host::http::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use crate::data::{self, StoreOptions, postgres_url};
use crate::exit::Failure;
use crate::input::read_text;
use crate::output::notice;

const MAX_FILE_BYTES: usize = 4 << 20;

/// The format of the gateway's own file. One with no `version` has the first.
const VERSION: &str = "1";

/// What the official SDKs hand to every server, so an entry in a client's file takes them for granted.
const CLIENT_ENVIRONMENT: &[&str] = if cfg!(windows) {
    &[
        "APPDATA",
        "HOMEDRIVE",
        "HOMEPATH",
        "LOCALAPPDATA",
        "PATH",
        "PATHEXT",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "USERNAME",
        "USERPROFILE",
    ]
} else {
    &["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"]
};

/// A variable or header holds a secret if its name ends in one of these.
const SECRET_ENDINGS: [&str; 8] =
    ["AUTHORIZATION", "COOKIE", "CREDENTIALS", "KEY", "PASSWORD", "_PAT", "SECRET", "TOKEN"];

/// A shorter value is a placeholder, and redacting it would damage results.
const MIN_GUESSED_SECRET_BYTES: usize = 8;

/// A configuration with its paths and variables resolved. It has no `Debug`, since it holds secrets.
pub struct Config {
    /// The file itself.
    pub path: PathBuf,
    pub manifest: Option<PathBuf>,
    pub store: StoreOptions,
    pub log: Option<PathBuf>,
    pub subject: Subject,
    pub vars: BTreeMap<String, Json>,
    pub inbox_wait: Duration,
    pub servers: BTreeMap<String, Server>,
    pub secrets: Vec<String>,
}

#[derive(Clone)]
pub struct Server {
    pub launch: Launch,
    pub timeout: Duration,
}

#[derive(Clone)]
pub enum Launch {
    Process(Program),
    Remote { url: String, headers: HeaderMap },
}

#[derive(Clone)]
pub struct Program {
    pub command: PathBuf,
    pub args: Vec<String>,
    /// All of its environment.
    pub env: BTreeMap<String, OsString>,
    pub folder: PathBuf,
}

/// The keys of [`OwnFile`] that a client's file does not have. It may well have a `version`.
const OWN_KEYS: [&str; 9] =
    ["manifest", "key_file", "store", "log", "tenant", "user", "vars", "inbox_wait_seconds", "servers"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
struct OwnFile {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    manifest: Option<PathBuf>,
    key_file: Option<PathBuf>,
    store: Option<PathBuf>,
    log: Option<PathBuf>,
    tenant: Option<String>,
    user: Option<String>,
    vars: BTreeMap<String, Box<RawValue>>,
    inbox_wait_seconds: u32,
    servers: BTreeMap<String, OwnEntry>,
    #[serde(rename = "mcpServers")]
    client_servers: BTreeMap<String, ClientEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
struct OwnEntry {
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    /// Variables that are copied from the gateway's environment.
    inherit: Vec<String>,
    /// The same, for values that must stay out of arguments, results and the log.
    secrets: Vec<String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    timeout_seconds: Option<NonZeroU32>,
}

/// A client's file, whose other keys are the client's business.
#[derive(Deserialize)]
struct ClientFile {
    #[serde(rename = "mcpServers")]
    servers: BTreeMap<String, ClientEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct ClientEntry {
    #[serde(rename = "type")]
    transport: Option<String>,
    disabled: bool,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: BTreeMap<String, String>,
    timeout_seconds: Option<NonZeroU32>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

impl Config {
    /// Without `needs_servers` it has no servers and no secrets, and reads no variables.
    pub fn load(path: &Path, needs_servers: bool) -> Result<Self, Failure> {
        let text = read_text(path, MAX_FILE_BYTES)?;
        let absolute = std::path::absolute(path).map_err(|error| Failure::unreadable(path, &error))?;
        Self::parse(&text, absolute, needs_servers).map_err(|cause| Failure::in_file(path, cause))
    }

    fn parse(text: &str, path: PathBuf, needs_servers: bool) -> Result<Self, String> {
        // serde_json alone would keep the last of two servers with one name.
        let json = Json::parse(text).map_err(|error| error.to_string())?;
        let has = |key| json.get(key).is_some();
        let mut file = if has("mcpServers") && !OWN_KEYS.into_iter().any(has) {
            OwnFile { client_servers: read::<ClientFile>(text)?.servers, ..OwnFile::default() }
        } else {
            check_version(&json)?;
            read(text)?
        };
        if !needs_servers {
            (file.servers, file.client_servers) = Default::default();
        }

        // A client may launch the gateway from anywhere, so paths start at the file.
        let folder = path.parent().unwrap_or(&path).to_owned();
        let mut resolver = Resolver { folder: &folder, secrets: Vec::new() };
        let mut servers = BTreeMap::new();
        for (name, entry) in file.servers {
            Catalogue::default().with_prefix(&name).map_err(|error| error.to_string())?;
            servers.insert(
                name.clone(),
                resolver.own(entry).map_err(|cause| format!("servers.{name}: {cause}"))?,
            );
        }
        for (given, entry) in file.client_servers.into_iter().filter(|(_, entry)| entry.is_wanted()) {
            if let Some(key) = entry.others.keys().next() {
                let keys = entry.others.keys().skip(1).fold(key.clone(), |keys, key| keys + "`, `" + key);
                notice(Failure::in_file(&path, format!("mcpServers.{given}: `{keys}` ignored")));
            }
            let server = resolver.client(entry).map_err(|cause| format!("mcpServers.{given}: {cause}"))?;
            let name = server_name(&given);
            if name.is_empty() || servers.insert(name.clone(), server).is_some() {
                return Err(format!("mcpServers.{given}: its tools would start with `{name}__`; rename it"));
            }
        }
        if needs_servers && servers.is_empty() {
            return Err("there is no server under `servers` or `mcpServers`".into());
        }

        let tenant =
            file.tenant.as_deref().unwrap_or("local").parse().map_err(|error| format!("tenant: {error}"))?;
        let user = match file.user {
            Some(name) => name.parse().map_err(|error| format!("user: {error}"))?,
            None => data::user().map_err(|error| error.to_string())?,
        };
        let vars = file.vars.into_iter().map(|(name, value)| Ok((name, Json::parse(value.get())?)));
        let store =
            file.store.map(|store| if postgres_url(&store).is_some() { store } else { folder.join(store) });
        Ok(Self {
            manifest: file.manifest.map(|file| folder.join(file)),
            store: StoreOptions { store, key_file: file.key_file.map(|file| folder.join(file)) },
            log: file.log.map(|file| folder.join(file)),
            subject: Subject::new(tenant, user),
            vars: vars
                .collect::<Result<_, runfence::JsonError>>()
                .map_err(|error| format!("vars: {error}"))?,
            inbox_wait: Duration::from_secs(file.inbox_wait_seconds.into()),
            servers,
            secrets: resolver.secrets,
            path,
        })
    }
}

/// Ask first: a later version has keys that this one does not know.
fn check_version(file: &Json) -> Result<(), String> {
    match file.get("version") {
        Some(version) if version.to_string() != VERSION => Err(format!(
            "version: this release reads only version {VERSION}; upgrade runfence to read a later one"
        )),
        _ => Ok(()),
    }
}

/// An error gives the place and what was expected there. It leaves out what was found, which may be a secret.
fn read<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| {
        let cause = error.inner().to_string();
        match cause.rsplit_once(", expected ").filter(|_| cause.starts_with("invalid ")) {
            Some((_, expected)) => format!("{}: expected {expected}", error.path()),
            None => cause,
        }
    })
}

impl ClientEntry {
    /// The file may well name this gateway too, which would then start itself without end.
    fn is_wanted(&self) -> bool {
        let program = self.command.as_deref().and_then(|command| Path::new(command).file_stem());
        let is_gateway = program.is_some_and(|name| name == "runfence")
            && self.args.first().is_some_and(|arg| arg == "mcp");
        !self.disabled && !is_gateway
    }
}

/// A client's name for a server, as a prefix for tools: `My_Files` becomes `my-files`.
fn server_name(given: &str) -> String {
    let words = given.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase().chars().take(32).collect()
}

/// Turns entries into servers, and gathers the secrets that it meets.
struct Resolver<'a> {
    folder: &'a Path,
    secrets: Vec<String>,
}

impl Resolver<'_> {
    fn own(&mut self, entry: OwnEntry) -> Result<Server, String> {
        let mut env: BTreeMap<_, OsString> =
            entry.env.into_iter().map(|(name, value)| (name, value.into())).collect();
        for name in entry.inherit.iter().chain(&entry.secrets) {
            env.insert(name.clone(), variable(name)?.into());
        }
        for name in &entry.secrets {
            self.secrets.push(variable(name)?);
        }
        let launch = match (entry.command, entry.url) {
            (Some(command), None) if entry.headers.is_empty() => self.process(&command, entry.args, env, ""),
            (Some(_), None) => return Err("`headers` goes with `url`, not with `command`".into()),
            (None, Some(url)) => self.remote(&url, entry.headers)?,
            _ => return Err("give either `command` or `url`".into()),
        };
        Ok(server(launch, entry.timeout_seconds))
    }

    fn client(&mut self, entry: ClientEntry) -> Result<Server, String> {
        if entry.transport.as_deref().is_some_and(|kind| ["sse", "ws"].contains(&kind)) {
            return Err("only stdio and streamable HTTP are supported".into());
        }
        let launch = match (entry.command, entry.url) {
            (Some(command), None) => {
                let usual = CLIENT_ENVIRONMENT
                    .iter()
                    .filter_map(|name| Some(((*name).to_owned(), std::env::var_os(name)?)));
                let mut env: BTreeMap<_, _> = usual.collect();
                for (name, value) in entry.env {
                    let value = self.expand(&value)?;
                    self.keep_if_secret(&name, &value);
                    env.insert(name, value.into());
                }
                let args = entry.args.iter().map(|arg| self.expand(arg)).collect::<Result<_, _>>()?;
                let (command, cwd) = (self.expand(&command)?, self.expand(&entry.cwd.unwrap_or_default())?);
                self.process(&command, args, env, &cwd)
            }
            (None, Some(url)) => self.remote(&url, entry.headers)?,
            _ => return Err("give either `command` or `url`".into()),
        };
        Ok(server(launch, entry.timeout_seconds))
    }

    fn process(
        &self,
        command: &str,
        args: Vec<String>,
        env: BTreeMap<String, OsString>,
        cwd: &str,
    ) -> Launch {
        let folder = self.folder.join(cwd);
        let command = if command.contains('/') { folder.join(command) } else { command.into() };
        Launch::Process(Program { command, args, env, folder })
    }

    fn remote(&mut self, url: &str, given: BTreeMap<String, String>) -> Result<Launch, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in given {
            let value = self.expand(&value)?;
            // What follows `Bearer` is the secret, and a server may repeat it alone.
            self.keep_if_secret(&name, value.rsplit(' ').next().unwrap_or_default());
            let parsed = name.parse::<HeaderName>().ok().zip(value.parse::<HeaderValue>().ok());
            let (name, mut value) =
                parsed.ok_or("a name or value in `headers` has a character that HTTP does not allow")?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Launch::Remote { url: self.expand(url)?, headers })
    }

    /// Fills in `${NAME}`, `${env:NAME}` and `${NAME:-default}`. Other text, such as a script's `${1}`, stays.
    fn expand(&mut self, text: &str) -> Result<String, String> {
        let mut pieces = text.split("${");
        let mut out = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (inside, rest) = piece.split_once('}').unwrap_or_default();
            let inside = inside.strip_prefix("env:").unwrap_or(inside);
            let (name, default) =
                inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
            let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if !is_name {
                out.extend(["${", piece]);
                continue;
            }
            let value = variable(name).or_else(|missing| default.map(str::to_owned).ok_or(missing))?;
            self.keep_if_secret(name, &value);
            out.extend([&value, rest]);
        }
        Ok(out)
    }

    fn keep_if_secret(&mut self, name: &str, value: &str) {
        let name = name.to_ascii_uppercase();
        // `GOOGLE_APPLICATION_CREDENTIALS` and `SSH_KEY` name a file.
        if SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
            && value.trim().len() >= MIN_GUESSED_SECRET_BYTES
            && !Path::new(value).exists()
        {
            self.secrets.push(value.to_owned());
        }
    }
}

fn server(launch: Launch, timeout_seconds: Option<NonZeroU32>) -> Server {
    Server {
        launch,
        timeout: Duration::from_secs(timeout_seconds.map_or(60, |seconds| seconds.get().into())),
    }
}

fn variable(name: &str) -> Result<String, String> {
    // The standard error would quote a value that is not Unicode. And an odd name may be a secret in the wrong place.
    let is_usual = name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    let which = if is_usual {
        format!("the variable `{name}`")
    } else {
        "a variable whose name is not in capitals".into()
    };
    std::env::var(name).map_err(|_| format!("{which} is not set, or is not text"))
}
