//! The signed formats, from docs/contributing/formats.md and with no code of the library's.
//!
//! A fuzzer cannot guess a MAC. Signing what it has changed lets it reach the parsers behind one.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;

use crate::{KEY_ID, ROOT_KEY};

pub const MAC_BYTES: usize = 32;

pub fn hmac(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), &parts.concat()).as_ref().to_vec()
}

pub fn sha256(bytes: &[u8]) -> Vec<u8> {
    ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().to_vec()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn base64url(bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

/// `bytes`, after their length.
pub fn field(bytes: &[u8]) -> Vec<u8> {
    let (mut out, mut length) = (Vec::new(), bytes.len());
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    out.extend(bytes);
    out
}

pub fn derive(parent: &[u8], kind: &str, name: &[u8]) -> Vec<u8> {
    hmac(parent, &[&field(b"runfence key 1"), &field(kind.as_bytes()), &field(name)])
}

pub fn key_for(purpose: &str) -> Vec<u8> {
    derive(&ROOT_KEY, "purpose", purpose.as_bytes())
}

fn header(label: &str) -> Vec<u8> {
    let version = if label == "rfsnap." { 2 } else { 1 };
    [&[version, 1], &field(KEY_ID.as_bytes())[..]].concat()
}

fn signed(label: &str, key: &[u8], claims: &[u8]) -> Vec<u8> {
    let body = [&header(label), claims].concat();
    let mac = hmac(key, &[label.as_bytes(), &body]);
    [body, mac].concat()
}

fn claims<'a>(label: &str, signed: &'a [u8]) -> &'a [u8] {
    signed[..signed.len() - MAC_BYTES].strip_prefix(&header(label)[..]).unwrap()
}

pub fn seal_token(label: &str, key: &[u8], claims: &[u8]) -> String {
    format!("{label}{}", base64url(&signed(label, key, claims)))
}

/// The label and the claims of a token that the library made.
pub fn open_token(token: &str) -> (&str, Vec<u8>) {
    let (label, text) = token.split_at(token.find('.').unwrap() + 1);
    (label, claims(label, &URL_SAFE_NO_PAD.decode(text).unwrap()).to_vec())
}

/// A record whose one claim is JSON: a snapshot, a ledger or a revocation list.
pub fn seal_record(label: &str, purpose: &str, json: &[u8]) -> Vec<u8> {
    [label.as_bytes(), &signed(label, &key_for(purpose), &field(json))].concat()
}

/// The JSON of a record that the library made.
pub fn open_record(label: &str, record: &[u8]) -> serde_json::Value {
    let mut reader = Reader(claims(label, record.strip_prefix(label.as_bytes()).unwrap()));
    serde_json::from_slice(reader.field()).unwrap()
}

/// Reads claims that the library has accepted, so it panics on any that are malformed.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn number(&mut self) -> u64 {
        let last = self.0.iter().position(|byte| byte & 0x80 == 0).expect("an unfinished number");
        let bytes = self.take(last + 1).iter().rev();
        bytes.fold(0, |high: u64, byte| high.checked_mul(128).expect("over 64 bits") | u64::from(byte & 0x7f))
    }

    pub fn field(&mut self) -> &'a [u8] {
        let length = self.number();
        self.take(length as usize)
    }

    pub fn text(&mut self) -> &'a str {
        str::from_utf8(self.field()).unwrap()
    }

    pub fn texts(&mut self) -> Vec<&'a str> {
        (0..self.number()).map(|_| self.text()).collect()
    }

    pub fn end(self) {
        assert!(self.0.is_empty(), "bytes follow the last claim");
    }

    fn take(&mut self, length: usize) -> &'a [u8] {
        self.0.split_off(..length).expect("the claims end too early")
    }
}
