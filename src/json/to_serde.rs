//! Handing a parsed value to other serializers and to the host's types.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer, ser};

use super::decimal::Decimal;
use super::error::{Flaw, JsonError};
use super::owned::Json;
use super::tape::{Tag, Tape};
use super::value::JsonValue;
use super::{canonical, from_serde};

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

/// Numbers are never rounded: see [`Json`].
impl Serialize for JsonValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Some(text) = self.as_str() {
            serializer.serialize_str(text)
        } else if let Some(text) = self.number_text() {
            serialize_number(text, serializer)
        } else if let Some(members) = self.members() {
            serializer.collect_map(members)
        } else if let Some(items) = self.items() {
            serializer.collect_seq(items)
        } else if let Some(boolean) = self.as_bool() {
            serializer.serialize_bool(boolean)
        } else {
            serializer.serialize_unit()
        }
    }
}

fn serialize_number<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    if let Ok(integer) = text.parse() {
        serializer.serialize_u64(integer)
    } else if let Ok(integer) = text.parse() {
        serializer.serialize_i64(integer)
    } else if from_serde::takes_exact_numbers::<S>() {
        serializer.serialize_newtype_struct(from_serde::EXACT_NUMBER, text)
    } else if let Some(float) = text.parse().ok().filter(|&float| Decimal::try_from(float) == text.parse()) {
        // Ahead of the 128-bit integers, which many formats lack.
        serializer.serialize_f64(float)
    } else if let Ok(integer) = spelled_out(text).parse() {
        serializer.serialize_i128(integer)
    } else if let Ok(integer) = spelled_out(text).parse() {
        serializer.serialize_u128(integer)
    } else {
        Err(ser::Error::custom(
            "a number cannot be serialized without rounding; `Json::as_canonical` has it exactly",
        ))
    }
}

/// A canonical number, without its exponent if it could be a 128-bit integer.
fn spelled_out(number: &str) -> Cow<'_, str> {
    let wide = number.contains('+').then(|| number.parse::<Decimal>().ok()?.to_wide_integer()).flatten();
    wide.map_or(Cow::Borrowed(number), Cow::Owned)
}

pub(super) fn deserialize<T: DeserializeOwned>(tape: &Tape, canonical: &str) -> Result<T, JsonError> {
    let mut keys =
        tape.nodes.iter().filter(|node| node.tag == Tag::Object).flat_map(|object| tape.children(object));
    if keys.any(|key| tape.bytes(tape.node(key)).starts_with(b"$serde_json::private::")) {
        return Err(Flaw::ReservedKey.into());
    }
    if !tape.nodes.iter().any(|node| node.tag == Tag::Number && tape.bytes(node).contains(&b'+')) {
        return serde_json::from_str(canonical).map_err(|error| mismatch(&error));
    }
    // serde_json takes no exponent in an integer, and the canonical form has one from 1e21 up.
    let mut text = String::with_capacity(canonical.len());
    canonical::write_with(&mut text, tape, tape.node(0), &|out, number| out.push_str(&spelled_out(number)));
    serde_json::from_str(&text).map_err(|error| mismatch(&error).without_offset())
}

/// Keeps the part of serde's message that speaks of the type. The rest may quote the payload.
fn mismatch(error: &serde_json::Error) -> JsonError {
    const QUOTING: [&str; 5] =
        ["invalid type: ", "invalid value: ", "invalid length ", "unknown field `", "unknown variant `"];
    let message = error.to_string();
    let place = format!(" at line {} column {}", error.line(), error.column());
    let message = message.strip_suffix(&place).unwrap_or(&message);
    // With nothing to expect, a last ", expected " could only be the payload's own.
    let expects_nothing =
        message.ends_with("there are no fields") || message.ends_with("there are no variants");
    let detail = if message.starts_with("missing field `") {
        Some(message)
    } else if QUOTING.iter().any(|start| message.starts_with(start)) && !expects_nothing {
        message.rfind(", expected ").and_then(|at| message.get(at..)?.strip_prefix(", "))
    } else {
        None
    };
    JsonError::mismatch(detail, error.column().checked_sub(1))
}
