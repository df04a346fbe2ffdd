//! A borrowed view of a parsed value.

use std::fmt;

use super::canonical;
use super::decimal::Decimal;
use super::number::{Limits, Literal};
use super::tape::{Node, Tag, Tape};

/// The six kinds of JSON value. It displays as it would stand in a sentence: `a string`, `an array`, `null`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ValueKind {
    /// `null`.
    Null,
    /// `true` or `false`.
    Boolean,
    /// An exact decimal.
    Number,
    /// Unicode text.
    String,
    /// A list of values.
    Array,
    /// Values under distinct keys.
    Object,
}

impl fmt::Display for ValueKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Boolean => "a boolean",
            Self::Number => "a number",
            Self::String => "a string",
            Self::Array => "an array",
            Self::Object => "an object",
        })
    }
}

/// A value inside a [`Json`](super::Json). Nothing is coerced: each accessor gives `None` for another kind.
///
/// Two values are equal when their canonical forms are. `Debug` shows the kind alone.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    tape: &'a Tape,
    node: &'a Node,
}

impl<'a> Value<'a> {
    #[inline]
    pub(super) fn at(tape: &'a Tape, index: usize) -> Self {
        Self { tape, node: tape.node(index) }
    }

    /// What kind of value it is.
    #[inline]
    pub fn kind(self) -> ValueKind {
        match self.node.tag {
            Tag::Null => ValueKind::Null,
            Tag::False | Tag::True => ValueKind::Boolean,
            Tag::Number | Tag::Spelling => ValueKind::Number,
            Tag::PlainString | Tag::String => ValueKind::String,
            Tag::Array => ValueKind::Array,
            Tag::Object => ValueKind::Object,
        }
    }

    /// Whether it is `null`.
    #[inline]
    pub fn is_null(self) -> bool {
        self.node.tag == Tag::Null
    }

    /// The value of a boolean.
    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == ValueKind::Boolean).then_some(self.node.tag == Tag::True)
    }

    /// The decoded text of a string.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        (self.kind() == ValueKind::String).then(|| self.tape.text(self.node))
    }

    /// The exact value of a number.
    pub fn as_number(self) -> Option<Decimal> {
        Literal::parse(self.number_text()?, Limits::PAYLOAD)
            .ok()
            .map(|literal| Decimal::from_literal(&literal))
    }

    /// The canonical text of a number.
    #[inline]
    pub(super) fn number_text(self) -> Option<&'a str> {
        (self.kind() == ValueKind::Number).then(|| self.tape.text(self.node))
    }

    /// The member of an object that has this key. It takes time in proportion to the number of members.
    #[inline]
    pub fn get(self, key: &str) -> Option<Value<'a>> {
        let tape = self.tape;
        let found =
            self.children(Tag::Object)?.find(|&index| tape.bytes(tape.node(index)) == key.as_bytes())?;
        Some(Self::at(tape, found.wrapping_add(1)))
    }

    /// The items of an array.
    #[inline]
    pub fn items(self) -> Option<impl ExactSizeIterator<Item = Value<'a>> + Clone> {
        Some(self.children(Tag::Array)?.map(move |index| Self::at(self.tape, index)))
    }

    /// The keys and values of an object, in canonical order, however they were written.
    #[inline]
    pub fn members(self) -> Option<impl ExactSizeIterator<Item = (&'a str, Value<'a>)> + Clone> {
        let tape = self.tape;
        let member = move |key: usize| (tape.text(tape.node(key)), Self::at(tape, key.wrapping_add(1)));
        Some(self.children(Tag::Object)?.map(member))
    }

    #[inline]
    fn children(self, of: Tag) -> Option<impl ExactSizeIterator<Item = usize> + Clone> {
        (self.node.tag == of).then(|| self.tape.children(self.node))
    }

    /// Its canonical text, as [`Json::as_str`](super::Json::as_str) describes it.
    pub fn to_canonical(self) -> String {
        let mut out = String::new();
        self.write_canonical(&mut out);
        out
    }

    pub(crate) fn write_canonical(self, out: &mut String) {
        canonical::write(out, self.tape, self.node);
    }
}

impl<'b> PartialEq<Value<'b>> for Value<'_> {
    fn eq(&self, other: &Value<'b>) -> bool {
        if self.kind() != other.kind() || self.node.len() != other.node.len() {
            return false;
        }
        let same = |a: usize, b: usize| Value::at(self.tape, a) == Value::at(other.tape, b);
        let children = || self.tape.children(self.node).zip(other.tape.children(other.node));
        match self.kind() {
            ValueKind::Null | ValueKind::Boolean => self.node.tag == other.node.tag,
            ValueKind::Number | ValueKind::String => {
                self.tape.bytes(self.node) == other.tape.bytes(other.node)
            }
            ValueKind::Array => children().all(|(a, b)| same(a, b)),
            ValueKind::Object => {
                children().all(|(a, b)| same(a, b) && same(a.wrapping_add(1), b.wrapping_add(1)))
            }
        }
    }
}

impl Eq for Value<'_> {}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Value({})", self.kind())
    }
}
