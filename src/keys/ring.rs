//! The keys for one purpose, ready for use.

use std::fmt;
use std::sync::Arc;

use ring::hmac;
use zeroize::Zeroizing;

use super::fields::push_field;

#[derive(Clone)]
pub(crate) struct Key {
    pub id: Arc<str>,
    pub hmac: hmac::Key,
}

impl Key {
    /// A key with the same id, for a narrower use.
    pub fn child(&self, kind: &str, name: &str) -> Self {
        Self { id: self.id.clone(), hmac: hmac::Key::new(hmac::HMAC_SHA256, &derive(&self.hmac, kind, name)) }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({})", self.id)
    }
}

/// Derives a secret from `parent`. No signed format starts with these bytes, so no MAC that is
/// ever published is also a key.
pub(crate) fn derive(parent: &hmac::Key, kind: &str, name: &str) -> Zeroizing<Vec<u8>> {
    let mut info = Vec::new();
    for field in ["runfence key 1", kind, name] {
        push_field(&mut info, field.as_bytes());
    }
    Zeroizing::new(hmac::sign(parent, &info).as_ref().to_vec())
}

/// The key that signs, and the others that still verify.
#[derive(Clone, Debug)]
pub(crate) struct KeyRing {
    pub signing: Key,
    others: Vec<Key>,
}

impl KeyRing {
    pub fn new(mut keys: impl Iterator<Item = Key>) -> Option<Self> {
        Some(Self { signing: keys.next()?, others: keys.collect() })
    }

    pub fn into_keys(self) -> Vec<Key> {
        std::iter::once(self.signing).chain(self.others).collect()
    }

    pub fn find(&self, id: &str) -> Option<&Key> {
        std::iter::once(&self.signing).chain(&self.others).find(|key| *key.id == *id)
    }
}
