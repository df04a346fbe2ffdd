//! A Bloom filter: a set of fixed size that never forgets a key, and mistakes more keys for its own as it fills.
//!
//! Snapshots hold it, so its size and the places of a key's bits are part of that format.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::{Deserialize, Serialize, Serializer};

const BYTES: usize = 2 << 20;

/// It takes no room until its first key.
#[derive(Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Bloom(Vec<u8>);

/// The three bits of `key`, each as the index of a byte and a mask. They come from SplitMix64.
fn bits(key: u64) -> [(usize, u8); 3] {
    [1, 2, 3].map(|step: u64| {
        let mut mixed = key.wrapping_add(step.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^= mixed >> 31;
        ((mixed >> 3) as usize % BYTES, 1 << (mixed & 7))
    })
}

impl Bloom {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, key: u64) {
        self.0.resize(BYTES, 0);
        for (index, mask) in bits(key) {
            if let Some(byte) = self.0.get_mut(index) {
                *byte |= mask;
            }
        }
    }

    /// A filter that is missing from its snapshot may have held any key.
    pub fn may_hold(&self, key: u64) -> bool {
        bits(key).into_iter().all(|(index, mask)| self.0.get(index).is_none_or(|byte| byte & mask != 0))
    }
}

impl fmt::Debug for Bloom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bloom").finish_non_exhaustive()
    }
}

impl Serialize for Bloom {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD_NO_PAD.encode(&self.0))
    }
}

impl TryFrom<String> for Bloom {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = STANDARD_NO_PAD.decode(text).ok().filter(|bytes| bytes.len() == BYTES);
        bytes.map(Self).ok_or("the filter of old writes is damaged")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_bits_of_a_key_are_those_that_snapshots_hold() {
        // SplitMix64's first outputs from the seed 0.
        let outputs = [0xe220_a839_7b1d_cdaf_u64, 0x6e78_9e6a_a1b9_65f4, 0x06c4_5d18_8009_454f];
        assert_eq!(super::bits(0), outputs.map(|it| ((it >> 3) as usize & 0x1f_ffff, 1 << (it & 7))));
    }

    #[test]
    fn a_filter_holds_only_its_own_keys_also_once_it_has_been_stored() {
        let mut filter = super::Bloom::default();
        filter.insert(1);
        let stored: super::Bloom = serde_json::from_str(&serde_json::to_string(&filter).unwrap()).unwrap();
        assert!(stored.may_hold(1) && !stored.may_hold(2));
        assert_eq!(format!("{stored:?}"), "Bloom { .. }");
        assert!(serde_json::from_str::<super::Bloom>(r#""AAAA""#).is_err());
    }
}
