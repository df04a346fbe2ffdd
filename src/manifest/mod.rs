//! The manifest: text in, a checked and compiled policy out.
//!
//! Each section of a manifest has one file, with its type, its loading, its normal form and its schema. `policy`
//! puts them together. A scalar setting is one row of its section's table, as `setting` defines it, and a constraint
//! keyword is one entry in `constraint`.

pub(crate) mod approvals;
pub(crate) mod audit;
pub(crate) mod bound;
mod common;
pub(crate) mod constraint;
mod declarations;
pub(crate) mod identity;
mod injection;
pub(crate) mod kill_switch;
pub(crate) mod limits;
pub(crate) mod model_spend;
pub(crate) mod network;
pub(crate) mod paths;
pub(crate) mod pattern;
pub(crate) mod policy;
pub(crate) mod quotas;
pub(crate) mod renewal;
pub(crate) mod replies;
pub(crate) mod runtime;
mod secrets;
pub(crate) mod setting;
pub(crate) mod tools;
pub(crate) mod waivers;
pub(crate) mod words;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

pub use self::injection::Injection;
use self::policy::{Per, Policy};
use crate::digest::Digest;
use crate::document::{Document, Format, LoadError, Node};
use crate::json::Json;

pub(crate) const FORMAT: Format = Format { max_bytes: 4 << 20, max_depth: 32, is_policy: true };

/// A policy that has been checked and compiled. Cloning it is cheap.
///
/// Every way to build one passes the same strict validation. Two manifests are equal if they have the same
/// [`digest`](Self::digest). A manifest serializes as its normal form: sorted, without its defaults, and with
/// one spelling for each meaning.
///
/// ```
/// use runfence::Manifest;
///
/// let manifest = Manifest::from_yaml("profile: support\ntools: {allow: [lookup_shipment]}")?;
/// assert_eq!(manifest.profile(), "support");
///
/// let error = Manifest::from_yaml("profile: support\nlimits: {max_tool_call: 6}").unwrap_err();
/// assert_eq!(error.line(), Some(2));
/// assert!(error.message().contains("did you mean `max_tool_calls`?"));
/// # Ok::<(), runfence::LoadError>(())
/// ```
///
/// Prefer to load text, which keeps lines for errors and every digit of a number. With `Deserialize`, a manifest can
/// be a field of a configuration that you read with `serde_yaml`. Aliases and merge keys work, and the digest is the
/// same. That parser reads the text first, so quote text that looks like a number, such as `"3.10"`. It also hides
/// which values had quotes, so the loader cannot refuse slips such as `equals: yes`.
#[derive(Clone)]
pub struct Manifest(Arc<Loaded>);

struct Loaded {
    policy: Policy,
    /// Kept only for reviews, whose findings give line numbers.
    #[cfg(any(feature = "review", test))]
    document: Document,
}

impl Manifest {
    /// The size of the longest text that loads. Read no more than this from a file that you do not trust.
    pub const MAX_BYTES: usize = FORMAT.max_bytes;

    /// Loads YAML text. JSON is YAML too.
    ///
    /// ```
    /// let manifest = runfence::Manifest::from_yaml(
    ///     "profile: support\ntools: {allow: [lookup_shipment]}\nlimits: {max_tool_calls: 6}",
    /// )?;
    /// # Ok::<(), runfence::LoadError>(())
    /// ```
    ///
    /// # What loading refuses
    ///
    /// | Kind | Refused |
    /// |---|---|
    /// | Keys | Unknown, repeated, or without a value. `null` is a value only in `one_of` and `equals`. |
    /// | Numbers | In quotes, or written as `010`, `0x10`, `1_000`, `1,5` or `.inf`. Negative counts, costs and quotas. |
    /// | Booleans | Anything but `true` and `false`, such as `yes` or `on`. In `equals` and `one_of`, an unquoted `yes`, `no`, `on`, `off`, `y` or `n`, unless the list has other text or the constraint has `type: string`. |
    /// | Paths | A leading `~`, and variables such as `$HOME`, `${HOME}` or `%USERPROFILE%`: nothing is expanded. Names such as `routes/$id` are ordinary. A `*` outside `denied_paths`, and a segment such as `{id}` in a network entry. |
    /// | Run-together entries | An unquoted path, label, variable or output field with `,`, `;`, `:/` or a space before `/`, such as `- secrets, private`. Under `when` or `not`, also an unquoted `one_of` entry with a comma. |
    /// | Tools | A rule, quota, network entry or source for a tool that `allow` does not admit. Two rules that differ only in case. |
    /// | Arguments | A name in `unless`, `when` or `sum` that the tool would refuse as unknown. For a wildcard, that all of its tools would. |
    /// | Facts, variables, labels | One that is not declared. A wildcard rule's fact must be declared for every tool that it matches. |
    /// | Contradictions | `min` above `max`. Two checks that no type fits, such as `type: string` with `max`. `quorum` with `then: deny`. |
    /// | Doubtful emptiness | An empty `unless`, `bind_to`, `when.labels`, `usage` or command prefix. A blank reason. |
    /// | Run-together words | An unquoted word with a space in a command's prefix, such as `[git push]`. Under `when` or `not`, also a quoted program name with one, unless it is a path. |
    /// | Mistaken references | `equals: {vars: x}`, and `{var: x}` inside `one_of`. |
    /// | YAML | Tags. A second document. A list item that is indented into the one before. Unquoted text that starts with a curly quote, a non-breaking space or a `// ` comment. |
    /// | Characters | NUL, and a lone carriage return among line feeds. In YAML also control characters, U+0085, U+2028, U+2029 and direction overrides, which can hide a key from a reviewer. Write them as escapes in double quotes. |
    ///
    /// A byte order mark, CRLF, comments, `---`, anchors and merge keys (`<<`) are ordinary, as is any letter case in
    /// hosts, methods and fixed words. In `one_of` and `equals`, `123` is a number and `"123"` is a string. Where only
    /// text can go, both are text.
    ///
    /// # Limits
    ///
    /// | What | Limit |
    /// |---|---|
    /// | Text | 4 MiB |
    /// | Nesting, with aliases expanded | 32 levels |
    /// | What aliases add | 262,144 values and 4 MiB |
    /// | All values, with the members that merge keys copy | 4,194,304 |
    /// | A YAML document or list item that is all in brackets and is not plain JSON | 400,000 tokens |
    /// | A number | 100 digits, and an exponent of 400 either way |
    /// | A count or a number of seconds | 2^64 − 1 (`max_redirects`: 2^32 − 1) |
    /// | The name of a profile, variable or label | 256 bytes |
    /// | A dotted path | 64 steps |
    /// | A glob | 1,024 bytes |
    /// | One pattern | 64 KiB of text, 128 levels, 4 MiB compiled |
    /// | All distinct patterns | 32 MiB compiled, or about 10,000 short ones |
    /// | Rules, constraints, network entries and paths | 128 MiB compiled: about 300,000 constraints, 110,000 network entries or 50,000 tools with two arguments |
    /// | Tool names × (`*`s + quotas), with the checks of their references | 2^24 comparisons; a `*` counts once for each 32 bytes of its entry |
    ///
    /// Work that compiling a pattern takes is counted as bytes too. Each `\w`, `\d` or `\p{..}` costs a few kilobytes,
    /// whatever its count. Three things cost far more: `(?i)` over `\p{..}`; a count in the thousands, for which there
    /// is `max_length`; and a count of `\w` in a pattern that has `\b` or over 127 different characters beyond ASCII.
    /// `\b\w{1,64}` takes about 1 MiB, and `(?-u:\b)\w{1,64}` does not.
    ///
    /// # Errors
    /// The first fault in the text, with its line, its key and the remedy.
    pub fn from_yaml(text: &str) -> Result<Self, LoadError> {
        Self::compile(Document::from_yaml(text, FORMAT)?)
    }

    /// Loads JSON text.
    ///
    /// ```
    /// let manifest = runfence::Manifest::from_json(r#"{"profile": "support", "tools": {"allow": ["search"]}}"#)?;
    /// # Ok::<(), runfence::LoadError>(())
    /// ```
    ///
    /// # Errors
    /// As [`from_yaml`](Self::from_yaml), and if the text is not strictly JSON.
    pub fn from_json(text: &str) -> Result<Self, LoadError> {
        Self::compile(Document::from_json(text, FORMAT)?)
    }

    /// Loads a value that has a manifest's shape, such as one from `serde_json::json!`.
    ///
    /// ```
    /// let tools = ["lookup_shipment", "search"];
    /// let value = serde_json::json!({"profile": "support", "tools": {"allow": tools}});
    /// let manifest = runfence::Manifest::from_value(&value)?;
    /// # Ok::<(), runfence::LoadError>(())
    /// ```
    ///
    /// # Errors
    /// As [`from_yaml`](Self::from_yaml), but without a line. A field that is `None` is a key with no value,
    /// so leave it out.
    pub fn from_value<T: Serialize + ?Sized>(value: &T) -> Result<Self, LoadError> {
        Self::compile(Document::from_value(value, FORMAT)?)
    }

    /// Loads a manifest that is part of another document. Errors give their path in that document.
    pub(crate) fn from_node(node: &Node<'_>) -> Result<Self, LoadError> {
        Self::compile(Document::from_node(node, FORMAT)?).map_err(|error| error.beneath(&node.path()))
    }

    fn compile(document: Document) -> Result<Self, LoadError> {
        let policy = Policy::read(&document.root())?;
        waivers::read(&document.root())?;
        Ok(Self(Arc::new(Loaded {
            policy,
            #[cfg(any(feature = "review", test))]
            document,
        })))
    }

    /// The name that the manifest gives itself.
    ///
    /// ```
    /// assert_eq!(runfence::Manifest::from_yaml("profile: support")?.profile(), "support");
    /// # Ok::<(), runfence::LoadError>(())
    /// ```
    pub fn profile(&self) -> &str {
        &self.policy().profile
    }

    /// The `host` of each entry of `network.allow`, such as `api.example`, `*.cdn.example` or `10.2.0.7`.
    pub fn listed_hosts(&self) -> impl Iterator<Item = String> {
        self.policy().network.settings.allow.iter().map(|entry| entry.host.to_string())
    }

    /// Whether `network` allows some request to `host`, which is a name in lower case or an address.
    pub fn allows_host(&self, host: &str) -> bool {
        use crate::net::Host;
        self.policy().network.allows_host(host.parse().map_or(Host::Name(host), Host::Address))
    }

    /// Identifies the manifest's meaning, whatever its layout. Approvals, credentials and logs carry it.
    ///
    /// ```
    /// # use runfence::Manifest;
    /// let one = Manifest::from_yaml("{profile: p, tools: {allow: [a, b]}}")?;
    /// let other = Manifest::from_yaml("{tools: {allow: [b, a]}, profile: p, network: {default: deny}}")?;
    /// assert_eq!(one.digest(), other.digest());
    /// # Ok::<(), runfence::LoadError>(())
    /// ```
    ///
    /// It does not depend on layout, key order, comments, anchors, YAML or JSON, the spelling of a number, the letter
    /// case of what ignores case, the order and repeats of lists that are sets, or whether a default is written out.
    /// Every list is a set except a literal array, a command's words and `operands`, and entries of which some have
    /// `rest` or `usage`. Patterns and reasons count as they are written.
    ///
    /// It is a hash of the normal form, which is compact, sorted JSON without the defaults. `Serialize` writes that
    /// form, and it loads back to the same digest. If the format cannot carry one of its numbers exactly, serializing
    /// fails.
    pub fn digest(&self) -> Digest {
        self.policy().digest
    }

    /// The digest that the rule for `tool` pins its definition to, if it has one.
    ///
    /// ```
    /// let digest = format!("sha256:{}", "ab".repeat(32));
    /// let text = format!("profile: p\ntools:\n  allow: [a, b]\n  rules:\n    a:\n      definition: {digest}");
    /// let manifest = runfence::Manifest::from_yaml(&text)?;
    /// assert_eq!(manifest.pinned_definition("a").map(|pinned| pinned.to_string()), Some(digest));
    /// assert_eq!(manifest.pinned_definition("b"), None);
    /// # Ok::<(), runfence::LoadError>(())
    /// ```
    pub fn pinned_definition(&self, tool: &str) -> Option<Digest> {
        self.policy().tools.rule_named(tool)?.definition
    }

    /// Whether it has a quota that spans runs, and so needs
    /// [`EnforcerOptions::stored`](crate::EnforcerOptions::stored) before a run can be saved.
    ///
    /// ```
    /// let manifest = runfence::Manifest::from_yaml(
    ///     "{profile: p, tools: {allow: [pay]}, quotas: [{tools: [pay], max: 3, per: user, window_seconds: 86400}]}",
    /// )?;
    /// assert!(manifest.has_shared_quotas());
    /// # Ok::<(), runfence::LoadError>(())
    /// ```
    pub fn has_shared_quotas(&self) -> bool {
        self.policy().has_ledgers()
    }

    /// Whether it has `observe`, and so lets through what its allowlists, constraints and budgets would deny.
    pub fn is_in_observe_mode(&self) -> bool {
        self.policy().observe.is_some()
    }

    /// How long a run trusts a revocation list, if that is limited. Confirm the list more often than this.
    pub fn revocations_max_age(&self) -> Option<std::time::Duration> {
        self.policy().revocations_max_age
    }

    /// How long after its last save a run can be restored: `runtime.snapshot_max_age_seconds`.
    pub fn snapshot_max_age(&self) -> std::time::Duration {
        self.policy().runtime.snapshot_max_age
    }

    /// The longest window of any limit for a user or a tenant, or zero. A stored ledger matters for this long.
    pub fn longest_window(&self) -> std::time::Duration {
        let policy = self.policy();
        let windows = policy.quotas.iter().chain(&policy.model_spend).filter_map(|quota| match quota.per {
            Per::User { window } | Per::Tenant { window } => Some(window),
            Per::Run | Per::Turn => None,
        });
        windows.max().unwrap_or_default()
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// The manifest as it was written.
    #[cfg(feature = "review")]
    pub(crate) fn root(&self) -> Node<'_> {
        self.0.document.root()
    }

    #[cfg(feature = "review")]
    pub(crate) fn waivers(&self) -> Vec<waivers::Waiver> {
        // Loading has already refused a manifest whose waivers cannot be read.
        waivers::read(&self.root()).unwrap_or_default()
    }
}

impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manifest").field("profile", &self.profile()).field("digest", &self.digest()).finish()
    }
}

impl PartialEq for Manifest {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl Eq for Manifest {}

impl Hash for Manifest {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest().hash(state);
    }
}

impl Serialize for Manifest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.policy().normal_form();
        Json::parse_within(&text, text.len()).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

/// For a manifest inside your own configuration, such as one that `serde_yaml` reads. A `<<` key is a YAML merge.
///
/// That parser reads the text first, so it may round a long number, respell a bare `3.10` as `3.1`, or drop a
/// repeated key. Where the manifest has a text of its own, [`Manifest::from_yaml`] is exact and gives lines.
impl<'de> Deserialize<'de> for Manifest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::compile(Document::deserialize(deserializer, FORMAT)?).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_embedded_manifest_keeps_its_lines_and_its_own_depth_limit() {
        let deep = format!("{}{}", "[".repeat(32), "]".repeat(32));
        let text = format!("good: {{profile: p}}\nbad:\n  profile: p\n  limts: {{}}\ndeep: {{vars: {deep}}}");
        let outer = Document::from_yaml(&text, Format { max_depth: 64, ..FORMAT }).unwrap();
        let load = |key| Manifest::from_node(&outer.root().get(key).unwrap());
        assert_eq!(load("good").unwrap().0.document.root().get("profile").unwrap().position(), Some((1, 17)));
        let error = load("bad").unwrap_err();
        assert_eq!((error.line(), error.path()), (Some(4), "bad.limts"));
        assert!(load("deep").unwrap_err().message().contains("32 levels"));
    }

    #[test]
    fn manifests_with_one_digest_compile_in_one_order() {
        let maxima = |quotas: &str| {
            let manifest =
                Manifest::from_yaml(&format!("profile: p\ntools: {{allow: [a]}}\nquotas: {quotas}"));
            manifest.unwrap().policy().quotas.iter().map(|quota| quota.max.clone()).collect::<Vec<_>>()
        };
        let (one, two) = ("{tools: [a], max: 1}", "{tools: [a], max: 2}");
        assert_eq!(maxima(&format!("[{one}, {two}]")), maxima(&format!("[{two}, {one}, {two}]")));
    }

    #[test]
    fn a_source_is_compiled_once_and_has_the_same_id_in_any_manifest() {
        let ids = |args: &str| {
            let text = format!("profile: p\ntools: {{allow: [a], rules: {{a: {{args: {args}}}}}}}");
            Manifest::from_yaml(&text).unwrap().policy().sources.iter().map(|it| it.id).collect::<Vec<_>>()
        };
        let alone = ids("{x: {from: [{tool: a, field: b.*}]}}");
        let twice =
            "{y: {from: [{field: b.*, tool: a}]}, z: {links_from: [{tool: a, field: b.*, within: false}]}}";
        assert_eq!(alone, ids(twice));
        assert_ne!(alone, ids("{x: {from: [{tool: a, field: b}]}}"));
    }
}
