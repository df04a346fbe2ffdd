//! The numbers and length-prefixed fields that signed formats and keys are made of.

use std::str::FromStr;

use crate::timestamp::Timestamp;

/// Appends an unsigned LEB128 number.
pub(super) fn push_number(out: &mut Vec<u8>, mut number: u64) {
    loop {
        let [low, ..] = number.to_le_bytes();
        number >>= 7;
        if number == 0 {
            return out.push(low);
        }
        out.push(low | 0x80);
    }
}

/// Appends `bytes`, preceded by their length.
pub(super) fn push_field(out: &mut Vec<u8>, bytes: &[u8]) {
    push_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[derive(Clone)]
pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline]
    pub fn number(&mut self) -> Option<u64> {
        match self.0 {
            // Most numbers are lengths, which fit one byte.
            [byte @ ..0x80, rest @ ..] => {
                self.0 = rest;
                Some((*byte).into())
            }
            _ => self.long_number(),
        }
    }

    fn long_number(&mut self) -> Option<u64> {
        let mut number = 0_u64;
        for shift in (0..64).step_by(7) {
            let byte = self.0.split_off_first()?;
            // A shift would drop the bits past the 64th in silence.
            number |= u64::from(byte & 0x7f).checked_mul(1_u64.checked_shl(shift)?)?;
            if byte & 0x80 == 0 {
                return Some(number);
            }
        }
        None
    }

    pub fn time(&mut self) -> Option<Timestamp> {
        self.number().map(Timestamp::from_unix_millis)
    }

    #[inline]
    pub fn field(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.number()?).ok()?;
        self.0.split_off(..length)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.field()?.try_into().ok()
    }

    #[inline]
    pub fn text(&mut self) -> Option<&'a str> {
        std::str::from_utf8(self.field()?).ok()
    }

    pub fn parsed<T: FromStr>(&mut self) -> Option<T> {
        self.text()?.parse().ok()
    }

    /// As [`Self::parsed`], but gives a clone of `likely` if the text is the same.
    #[inline]
    pub fn id<T: FromStr + AsRef<str> + Clone>(&mut self, likely: Option<&T>) -> Option<T> {
        let bytes = self.field()?;
        match likely {
            Some(id) if id.as_ref().as_bytes() == bytes => Some(id.clone()),
            _ => std::str::from_utf8(bytes).ok()?.parse().ok(),
        }
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        for _ in 0..self.number()? {
            items.push(item(self)?);
        }
        Some(items)
    }

    /// `None` if anything is left.
    pub fn end(&self) -> Option<()> {
        self.0.is_empty().then_some(())
    }
}
