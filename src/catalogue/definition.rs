//! One tool's definition, in any provider's format, and its digest.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Serialize, Serializer};

#[cfg(feature = "json-schema")]
use super::schema::{Otherwise, Schema};
use crate::digest::Digest;
use crate::ids::ToolName;
use crate::json::{Json, JsonKind, JsonValue, object_text};
use crate::text::{Secrets, excerpt, strip_hidden_json};

/// What the providers call the schema of the arguments. The first stands for all in a digest.
const INPUT_SCHEMA: [&str; 5] =
    ["inputSchema", "input_schema", "parameters", "parametersJsonSchema", "parameters_json_schema"];

/// Where Chat Completions nests a definition.
const NESTS: [&str; 2] = ["function", "custom"];

/// Members that are addressed to the client or the provider, and that SDKs add and drop. Every other member
/// is in the digest, known or not.
const NOT_FOR_THE_MODEL: [&str; 4] = ["_meta", "cache_control", "execution", "icons"];

/// One tool of a [`Catalogue`](crate::Catalogue). It serializes as [`as_json`](Self::as_json).
///
/// ```
/// use runfence::Catalogue;
///
/// let mcp = Catalogue::from_json(r#"[{"name": "read", "inputSchema": {}}]"#)?;
/// let anthropic = Catalogue::from_json(r#"[{"name": "read", "input_schema": {}}]"#)?;
/// let pin = |catalogue: &Catalogue| catalogue.get("read").map(|tool| tool.digest());
/// assert!(pin(&mcp).is_some() && pin(&mcp) == pin(&anthropic));
/// # Ok::<(), runfence::Error>(())
/// ```
#[derive(Clone)]
pub struct ToolDefinition(Arc<Parts>);

/// A definition without some of its arguments.
#[derive(Clone)]
struct Narrowed {
    hidden: Vec<String>,
    tool: ToolDefinition,
}

#[derive(Clone)]
struct Parts {
    name: ToolName,
    /// The description of the OpenAI namespace that it came in, which the model may have read.
    namespace: Option<String>,
    /// As it was given. The digest is taken over this, so that a pin notices hidden text too.
    json: Json,
    /// What the model is shown.
    shown: Json,
    digest: Digest,
    #[cfg(feature = "json-schema")]
    schema: Arc<Schema>,
    /// The first of a list, which each one's own `narrowed` continues. Manifests that hide the same share one.
    narrowed: OnceLock<Narrowed>,
}

impl ToolDefinition {
    pub(super) fn read(definition: JsonValue<'_>) -> Result<Self, String> {
        Self::parse(&definition.to_canonical(), None)
    }

    /// The tool as a member of an OpenAI namespace, which becomes its prefix.
    pub(super) fn within(&self, namespace: JsonValue<'_>) -> Result<Self, String> {
        let text = |key| namespace.get(key).and_then(JsonValue::as_str);
        let name = format!(
            "{}__{}",
            text("name").ok_or("the namespace has no `name` that is a string")?,
            self.name()
        );
        Self::parse(&with_name(self.0.json.value(), &name), text("description"))
    }

    fn parse(text: &str, namespace: Option<&str>) -> Result<Self, String> {
        let json = Json::parse(text).map_err(|cause| cause.to_string())?;
        let members = normal_members(json.value())?;
        let name = members.get("name").and_then(|name| name.as_str());
        let name = name.ok_or("the definition has no `name` that is a string")?;
        let name = ToolName::new(name).map_err(|_| {
            let name = excerpt(&Secrets::default().redact(name), 160);
            format!("`{name}` is not a valid tool name: use 1 to 128 characters from `A-Z a-z 0-9 _ - . / :`")
        })?;
        for (key, kind) in [("description", JsonKind::String), ("inputSchema", JsonKind::Object)] {
            if let Some(found) = members.get(key).map(|value| value.kind()).filter(|found| *found != kind) {
                let what = if kind == JsonKind::Object { "input schema" } else { key };
                return Err(format!("the {what} of `{name}` is {found}, and must be {kind}"));
            }
        }
        let normal = object_text(members.iter().map(|(key, value)| (*key, value.to_canonical())));
        let hashed: Vec<_> = [normal.as_str()].into_iter().chain(namespace).map(str::as_bytes).collect();
        #[cfg(feature = "json-schema")]
        let otherwise = match json.get("type").and_then(JsonValue::as_str) {
            _ if members.contains_key("type") => Otherwise::Unknown,
            Some("custom") => Otherwise::FreeText,
            _ => Otherwise::Nothing,
        };
        Ok(Self(Arc::new(Parts {
            name,
            namespace: namespace.map(str::to_owned),
            narrowed: OnceLock::new(),
            digest: Digest::of_fields("runfence tool 1", &hashed),
            #[cfg(feature = "json-schema")]
            schema: Arc::new(Schema::new(members.get("inputSchema").copied(), otherwise)),
            shown: strip_hidden_json(&json).unwrap_or_else(|| json.clone()),
            json: json.clone(),
        })))
    }

    pub(super) fn renamed(&self, name: &str) -> Result<Self, String> {
        Self::parse(&with_name(self.0.json.value(), name), self.0.namespace.as_deref())
    }

    /// The same tool, with the same digest, shown without the arguments that are closed.
    pub(super) fn without(&self, is_closed: impl Fn(&str) -> bool) -> &Self {
        let properties = self.member("inputSchema").and_then(|schema| schema.get("properties")?.members());
        let hidden: Vec<_> =
            properties.into_iter().flatten().map(|(name, _)| name).filter(|name| is_closed(name)).collect();
        if hidden.is_empty() {
            return self;
        }
        let narrow = || {
            // Taking members out of valid JSON leaves it valid.
            let json = Json::parse(&without_arguments(self.0.json.value(), &hidden));
            let json = json.unwrap_or_else(|_| self.0.json.clone());
            let shown = strip_hidden_json(&json).unwrap_or(json);
            let tool = Self(Arc::new(Parts { shown, narrowed: OnceLock::new(), ..Parts::clone(&self.0) }));
            Narrowed { hidden: hidden.iter().map(|name| (*name).to_owned()).collect(), tool }
        };
        let mut last = self;
        loop {
            let next = last.0.narrowed.get_or_init(narrow);
            if next.hidden == hidden {
                return &next.tool;
            }
            last = &next.tool;
        }
    }

    /// The name that the model calls the tool by, and that a manifest lists it under.
    pub fn name(&self) -> &ToolName {
        &self.0.name
    }

    /// The digest to put in `tools.rules.NAME.definition`, to pin the tool to this definition.
    ///
    /// It covers every field but `_meta`, `cache_control`, `execution` and `icons`. Whitespace, key order,
    /// null fields and the provider's format make no difference.
    ///
    /// An SDK that drops members that it does not know changes the digest, so pin the list as your host sees it.
    pub fn digest(&self) -> Digest {
        self.0.digest
    }

    /// The definition to show the model. It keeps its provider's format, and has its server's prefix if it
    /// was given one. Text hidden in Unicode tag characters, a channel for prompt injection, is removed. From
    /// [`Catalogue::visible`](crate::Catalogue::visible), it has only the arguments that the manifest allows.
    pub fn as_json(&self) -> &Json {
        &self.0.shown
    }

    /// A member that the digest covers, by its name in MCP, such as `description` or `inputSchema`. That name also
    /// finds it in another provider's definition.
    pub fn member(&self, key: &str) -> Option<JsonValue<'_>> {
        normal_members(self.0.json.value()).ok()?.remove(key)
    }

    /// Why the input schema cannot be used, if it cannot.
    /// [`ToolCall::catalogue`](crate::ToolCall::catalogue) refuses every call to such a tool.
    ///
    /// ```
    /// # use runfence::*;
    /// let catalogue = Catalogue::from_json(r#"[{"name": "read", "inputSchema": {"$ref": "other.json"}}]"#)?;
    /// assert!(catalogue.get("read").unwrap().schema_error().unwrap().contains("$ref"));
    /// # Ok::<(), runfence::Error>(())
    /// ```
    ///
    /// A schema is a server's text, so it is bounded. These are refused, in observe mode too:
    ///
    /// | Kind | Refused |
    /// |---|---|
    /// | Form | An invalid schema, draft 4, an unknown dialect, or a number that would be rounded. A provider's built-in tool, which has no schema. |
    /// | References | Any but a plain pointer within the schema, such as `#/$defs/a`: nothing is fetched. `$dynamicRef`, `$recursiveRef`, and references together with an inner `$id`. |
    /// | Patterns | Back-references, look-around inside look-around or in `patternProperties`, and over 32 look-arounds: matching takes linear time. Over 128 patterns, or 2 MiB for one when compiled. |
    /// | Size | Over 256 KiB. Over 1,024 references, or 4 with an `unevaluated` keyword. Over 128 levels in the schema's depth plus those of its 8 deepest references. |
    ///
    /// One call is also refused if checking it could go through over 128 nested subschemas, or take over 100,000 steps
    /// plus 8 for each byte of its arguments. A pattern with look-around counts toward those steps.
    #[cfg(feature = "json-schema")]
    pub fn schema_error(&self) -> Option<&str> {
        self.0.schema.error()
    }

    #[cfg(feature = "json-schema")]
    pub(super) fn schema(&self) -> Arc<Schema> {
        self.0.schema.clone()
    }
}

/// The members that a digest covers, with the differences between shapes taken out.
fn normal_members(definition: JsonValue<'_>) -> Result<BTreeMap<&str, JsonValue<'_>>, String> {
    let outer =
        definition.members().ok_or_else(|| format!("expected an object, found {}", definition.kind()))?;
    let nest = NESTS.into_iter().find_map(|key| Some((key, definition.get(key)?.members()?)));
    let (nest, inner) = nest.unzip();
    let mut members = BTreeMap::new();
    for (key, value) in outer.filter(|(key, _)| Some(*key) != nest).chain(inner.into_iter().flatten()) {
        let is_usual_type = key == "type" && matches!(value.as_str(), Some("function" | "custom"));
        if value.is_null() || is_usual_type || NOT_FOR_THE_MODEL.contains(&key) {
            continue;
        }
        let key = if INPUT_SCHEMA.contains(&key) { "inputSchema" } else { key };
        if members.insert(key, value).is_some() {
            let what = if key == "inputSchema" { "input schema" } else { key };
            return Err(format!("the definition gives its {} twice", excerpt(what, 64)));
        }
    }
    Ok(members)
}

/// The text of `definition` with another name, wherever its shape keeps that.
fn with_name(definition: JsonValue<'_>, name: &str) -> String {
    let is_here = definition.get("name").is_some_and(|name| !name.is_null());
    object_text(definition.members().into_iter().flatten().map(|(key, value)| match key {
        "name" if is_here => (key, Json::string(name).to_string()),
        _ if !is_here && is_nest(key, value) => (key, with_name(value, name)),
        _ => (key, value.to_canonical()),
    }))
}

fn is_nest(key: &str, value: JsonValue<'_>) -> bool {
    NESTS.contains(&key) && value.kind() == JsonKind::Object
}

/// The text of `definition`, with no mention of the arguments `hidden` at the top of its schema.
fn without_arguments(definition: JsonValue<'_>, hidden: &[&str]) -> String {
    let hidden_names: BTreeSet<_> = hidden.iter().copied().collect();
    let narrow = |(keyword, value): (_, JsonValue<'_>)| match (keyword, value.members(), value.items()) {
        ("properties", Some(properties), _) => {
            let shown = properties.filter(|(name, _)| !hidden_names.contains(name));
            (keyword, object_text(shown.map(|(name, schema)| (name, schema.to_canonical()))))
        }
        ("required" | "propertyOrdering" | "property_ordering", _, Some(names)) => {
            let shown = names.filter(|name| !name.as_str().is_some_and(|name| hidden_names.contains(name)));
            (keyword, format!("[{}]", shown.map(JsonValue::to_canonical).collect::<Vec<_>>().join(",")))
        }
        _ => (keyword, value.to_canonical()),
    };
    object_text(definition.members().into_iter().flatten().map(|(key, value)| match value.members() {
        Some(schema) if INPUT_SCHEMA.contains(&key) => (key, object_text(schema.map(narrow))),
        _ if is_nest(key, value) => (key, without_arguments(value, hidden)),
        _ => (key, value.to_canonical()),
    }))
}

impl Serialize for ToolDefinition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_json().serialize(serializer)
    }
}

impl fmt::Debug for ToolDefinition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolDefinition").field("name", self.name()).field("digest", &self.digest()).finish()
    }
}
