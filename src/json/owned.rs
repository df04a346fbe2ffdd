//! The owned, shareable form of a parsed value.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::JsonError;
use super::parse::{Parsed, parse};
use super::string::write_string;
use super::tape::{MAX_SOURCE_BYTES, Node, Tag, Tape};
use super::value::JsonValue;
use super::{MAX_BYTES, MAX_DEPTH, from_serde, rewrite, to_serde};
use crate::digest::Digest;

/// A JSON value that has passed the strict parser. It is immutable, and cloning it copies a pointer.
///
/// Two are equal when their canonical texts are. `Display` writes that text; `Debug` shows only the kind
/// and the size, because a payload may hold a secret.
///
/// Through `Serialize`, a number is the first of `u64`, `i64`, `f64`, `i128` and `u128` that gives the same
/// decimal back. If none does, serializing fails rather than round it. [`Json::as_canonical`] and
/// [`Json::from_value`] keep every digit.
///
/// ```
/// use runfence::Json;
///
/// let json = Json::parse(r#"{"to": "\u0041", "amount": 9007199254740993.0}"#)?;
/// assert_eq!(json.as_canonical(), r#"{"amount":9007199254740993,"to":"A"}"#);
/// assert_eq!(json.get("to").and_then(|to| to.as_str()), Some("A"));
/// assert!(Json::parse(r#"{"to": "A", "to": "B"}"#).is_err());
/// # Ok::<(), runfence::JsonError>(())
/// ```
#[derive(Clone)]
pub struct Json(Arc<Inner>);

struct Inner {
    tape: Tape,
    /// The length of the source, with which the tape's text starts.
    size: usize,
    /// `None` if the source is canonical itself.
    canonical: Option<OnceLock<String>>,
}

impl Json {
    /// Parses one JSON value of any kind.
    ///
    /// # Errors
    ///
    /// Besides what RFC 8259 forbids, these are refused:
    ///
    /// - a repeated key, however it is escaped, and a lone surrogate;
    /// - more than 64 levels of arrays and objects;
    /// - more than 8 MiB, as written or in canonical form;
    /// - a number of over 100 digits (up to six leading zeros, as in `0.000001`, aside);
    /// - an exponent beyond 400 either way, as written or in canonical form (`10e400` is `1e+401`).
    pub fn parse(text: &str) -> Result<Self, JsonError> {
        Self::parse_within(text, MAX_BYTES)
    }

    pub(crate) fn parse_within(text: &str, max_bytes: usize) -> Result<Self, JsonError> {
        Self::parse_to_depth(text, max_bytes, MAX_DEPTH)
    }

    /// Parses an object whose members may be payloads, and so be as deep as any.
    pub(crate) fn parse_enclosing(text: &str) -> Result<Self, JsonError> {
        Self::parse_to_depth(text, MAX_SOURCE_BYTES, MAX_DEPTH.saturating_add(1))
    }

    fn parse_to_depth(text: &str, max_bytes: usize, max_depth: usize) -> Result<Self, JsonError> {
        let max_bytes = max_bytes.min(MAX_SOURCE_BYTES);
        if text.len() > max_bytes {
            return Err(JsonError::too_large(max_bytes));
        }
        let Parsed { tape, is_canonical, growth } = parse(text, max_depth)?;
        let json = Self::new(tape, text.len(), is_canonical);
        // The canonical text must parse again. A lower limit than the usual one is about the source alone.
        let max_canonical = max_bytes.max(MAX_BYTES);
        if text.len().saturating_add(growth) > max_canonical && json.as_canonical().len() > max_canonical {
            return Err(JsonError::too_large(max_canonical));
        }
        Ok(json)
    }

    /// Converts any serializable value, laid out as serde_json would lay it out.
    ///
    /// # Errors
    ///
    /// The limits of [`Json::parse`] hold. NaN, the infinities and keys that collide are errors, as is a map
    /// key that is not a string, an integer, a boolean, a character or a unit variant.
    pub fn from_value<T: Serialize + ?Sized>(value: &T) -> Result<Self, JsonError> {
        Self::from_value_within(value, MAX_BYTES)
    }

    pub(crate) fn from_value_within<T: Serialize + ?Sized>(
        value: &T,
        max_bytes: usize,
    ) -> Result<Self, JsonError> {
        from_serde::to_text(value, max_bytes.min(MAX_SOURCE_BYTES))
            .and_then(|text| Self::parse_within(&text, max_bytes))
            .map_err(JsonError::without_offset)
    }

    /// A string value, whose size is that of its quoted form. Over 512 MiB, which no tape holds, it is null.
    pub(crate) fn string(text: &str) -> Self {
        if text.len() > MAX_SOURCE_BYTES {
            return Self::null();
        }
        let plain_size = text.len().saturating_add(2);
        let mut source = String::with_capacity(plain_size);
        write_string(&mut source, text);
        let size = source.len();
        let node = if size == plain_size {
            Node::new(Tag::PlainString, 1, text.len())
        } else {
            source.push_str(text);
            Node::new(Tag::String, size, text.len())
        };
        Self::new(Tape { text: source, nodes: vec![node] }, size, true)
    }

    pub(crate) fn null() -> Self {
        let source = "null";
        Self::new(Tape { text: source.into(), nodes: vec![Node::NULL] }, source.len(), true)
    }

    #[inline]
    fn new(tape: Tape, size: usize, is_canonical: bool) -> Self {
        Self(Arc::new(Inner { tape, size, canonical: (!is_canonical).then(OnceLock::new) }))
    }

    /// The value, for reading.
    #[inline]
    pub fn value(&self) -> JsonValue<'_> {
        JsonValue::at(&self.0.tape, 0)
    }

    /// The member with this key, if the value is an object that has one.
    #[inline]
    pub fn get(&self, key: &str) -> Option<JsonValue<'_>> {
        self.value().get(key)
    }

    /// The canonical text: RFC 8785, except that numbers keep all their digits.
    ///
    /// Key order, spacing, escapes, `1.0` for `1` and `-0` for `0` make no difference to it, and any other
    /// change does. It is made on first use and kept.
    pub fn as_canonical(&self) -> &str {
        let Inner { tape, size, canonical } = &*self.0;
        let Some(canonical) = canonical else { return tape.text.get(..*size).unwrap_or_default() };
        canonical.get_or_init(|| {
            let mut out = String::with_capacity(*size);
            self.value().write_canonical(&mut out);
            out
        })
    }

    /// Reads the canonical text into a type of the host's. A float in that type rounds, as floats do.
    ///
    /// # Errors
    ///
    /// If the value does not fit the type, or has a key that starts with `$serde_json::private::`. Under some
    /// of its features serde_json reads such an object as another value than the one that was checked.
    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T, JsonError> {
        to_serde::deserialize(&self.0.tape, self.as_canonical())
    }

    /// The SHA-256 of the canonical text: what approvals and credentials are bound to.
    pub(crate) fn digest(&self) -> Digest {
        Digest::of(self.as_canonical().as_bytes())
    }

    /// The length of the source text.
    pub(crate) fn size(&self) -> usize {
        self.0.size
    }

    /// Every key, string and number, in the order written. A number comes in canonical form, and then as it
    /// was written if that differs: a secret could hide in either.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        self.texts_from(0)
    }

    /// Those of [`Self::texts`] that have `bytes` or more.
    #[inline]
    pub(crate) fn texts_from(&self, bytes: usize) -> impl Iterator<Item = &str> {
        let tape = &self.0.tape;
        tape.nodes
            .iter()
            .filter(move |node| node.len() >= bytes && node.has_text())
            .map(|node| tape.text(node))
    }

    /// Rewrites each of [`Self::texts`]. A changed number becomes a string, and a changed key that collides
    /// with another gets a suffix such as `#2`. A result over 512 MiB, which no tape holds, is null.
    /// `None` if nothing changes.
    pub(crate) fn map_texts(&self, rewrite: impl FnMut(&str) -> Cow<'_, str>) -> Option<Self> {
        let text = rewrite::rewritten(&self.0.tape, rewrite)?;
        // Parsing afresh sorts the new keys, and leaves nothing of the old text behind.
        Some(Self::parse_within(&text, MAX_SOURCE_BYTES).unwrap_or_else(|_| Self::null()))
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.value() == other.value()
    }
}

impl Eq for Json {}

impl FromStr for Json {
    type Err = JsonError;

    fn from_str(text: &str) -> Result<Self, JsonError> {
        Self::parse(text)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_canonical())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Json({}, {} bytes)", self.value().kind(), self.size())
    }
}
