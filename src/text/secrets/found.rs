//! Where secrets lie in a text.

use std::ops::Range;

/// What stands in place of a secret in results, replies and the log.
pub const MARKER: &str = "[redacted]";

/// One secret.
pub(super) struct Hit {
    /// Such as "an AWS access key".
    pub kind: &'static str,
    pub range: Range<usize>,
    /// The decoded value, if it is a vendor's token. Only those may be excused by a signed URL or a redirect.
    pub token: Option<Box<[u8]>>,
}

impl Hit {
    /// Widens this hit over `other` if the two overlap.
    fn absorb(&mut self, other: &mut Self) -> bool {
        if other.range.start >= self.range.end || self.range.start >= other.range.end {
            return false;
        }
        let both = self.range.start.min(other.range.start)..self.range.end.max(other.range.end);
        if both == other.range && both != self.range {
            std::mem::swap(self, other);
        }
        // A token with another inside it, as a JWT may have, is still one token. Any other mixture is not.
        if both != self.range || other.token.is_none() {
            self.token = None;
        }
        self.range = both;
        true
    }
}

/// The secrets in one text, in the order in which they were seen.
#[derive(Default)]
pub(super) struct Found {
    pub hits: Vec<Hit>,
}

impl Found {
    pub fn add(&mut self, kind: &'static str, range: Range<usize>) {
        self.push(Hit { kind, range, token: None });
    }

    pub fn push(&mut self, mut hit: Hit) {
        // Merging at once keeps the list short when a secret overlaps itself at every byte.
        if !self.hits.last_mut().is_some_and(|last| last.absorb(&mut hit)) {
            self.hits.push(hit);
        }
    }

    pub fn kind(&self) -> Option<&'static str> {
        self.hits.first().map(|hit| hit.kind)
    }

    /// The hits in the order of the text, with those that overlap merged.
    pub fn into_disjoint(mut self) -> Vec<Hit> {
        self.hits.sort_by_key(|hit| hit.range.start);
        self.hits.dedup_by(|next, last| last.absorb(next));
        self.hits
    }
}

#[cfg(test)]
mod tests {
    use super::{Found, Hit};

    #[test]
    fn hits_that_overlap_are_still_a_token_only_if_one_holds_the_other() {
        let merged = |first, second| {
            let mut found = Found::default();
            for (kind, range) in [("first", first), ("second", second)] {
                found.push(Hit { kind, range, token: Some(kind.as_bytes().into()) });
            }
            let [hit] = &found.hits[..] else { panic!("not merged") };
            (hit.kind, hit.range.clone(), hit.token.is_some())
        };
        assert_eq!(merged(0..9, 0..9), ("first", 0..9, true));
        assert_eq!(merged(0..9, 2..5), ("first", 0..9, true));
        assert_eq!(merged(2..5, 0..9), ("second", 0..9, true));
        assert_eq!(merged(0..5, 2..9), ("first", 0..9, false));
    }
}
