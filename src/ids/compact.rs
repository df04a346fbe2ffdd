//! The text of an id. Most are short, and are made and cloned on every step, so those stay off the heap.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use arrayvec::ArrayString;
use serde::{Serialize, Serializer};

#[derive(Clone)]
pub(super) enum Compact {
    Inline(ArrayString<24>),
    Shared(Arc<str>),
}

impl From<&str> for Compact {
    #[inline]
    fn from(text: &str) -> Self {
        ArrayString::from(text).map_or_else(|_| Self::Shared(text.into()), Self::Inline)
    }
}

impl Deref for Compact {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match self {
            Self::Inline(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl PartialEq for Compact {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Compact {}

impl PartialOrd for Compact {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Compact {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl Hash for Compact {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for Compact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl Serialize for Compact {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_and_long_texts_compare_as_their_characters_do() {
        let texts = ["a".repeat(24), "a".repeat(25), "b".to_owned(), "é".repeat(12), "é".repeat(13)];
        for a in &texts {
            assert_eq!(&*Compact::from(a.as_str()), a);
            for b in &texts {
                let (left, right) = (Compact::from(a.as_str()), Compact::from(b.as_str()));
                assert_eq!((left == right, left.partial_cmp(&right)), (a == b, a.partial_cmp(b)));
            }
        }
    }
}
