//! Canonical JSON as docs/contributing/formats.md has it, on top of serde_json's parser.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

const MAX_DEPTH: usize = 64;

/// What serde_json makes of a text.
#[derive(Default)]
pub struct Reading {
    pub canonical: String,
    /// The canonical text with integers of up to 100 digits in full, which is what is passed on.
    pub text: String,
    /// The most digits that an integer is written with before it takes an exponent.
    integer_digits: i64,
    /// Every key and string, decoded.
    pub strings: Vec<String>,
    /// Whether some number is near enough to the limits on digits and exponents that it may be refused.
    pub has_extreme_number: bool,
}

/// `None` for what is not JSON, is too deep, or has a repeated key or a lone surrogate.
pub fn read(text: &str) -> Option<Reading> {
    let raw = serde_json::from_str(text).ok()?;
    let mut reading = Reading { integer_digits: 21, ..Reading::default() };
    reading.canonical = reading.value(raw, 0)?;
    reading.text = Reading { integer_digits: 100, ..Reading::default() }.value(raw, 0)?;
    Some(reading)
}

impl Reading {
    fn value(&mut self, raw: &RawValue, depth: usize) -> Option<String> {
        let text = raw.get();
        match text.as_bytes()[0] {
            b'[' | b'{' if depth == MAX_DEPTH => None,
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                let items: Option<Vec<_>> = items.iter().map(|item| self.value(item, depth + 1)).collect();
                Some(format!("[{}]", items?.join(",")))
            }
            b'{' => {
                let mut members = serde_json::Deserializer::from_str(text).deserialize_map(Members).ok()?;
                members.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
                if members.windows(2).any(|pair| pair[0].0 == pair[1].0) {
                    return None;
                }
                let member =
                    |(key, raw)| Some(format!("{}:{}", self.string(key), self.value(raw, depth + 1)?));
                let members: Option<Vec<_>> = members.into_iter().map(member).collect();
                Some(format!("{{{}}}", members?.join(",")))
            }
            b'"' => Some(self.string(serde_json::from_str(text).ok()?)),
            b't' | b'f' | b'n' => Some(text.into()),
            _ => Some(self.number(text)),
        }
    }

    /// serde_json escapes just what RFC 8785 does.
    fn string(&mut self, text: String) -> String {
        let quoted = serde_json::to_string(&text).unwrap();
        self.strings.push(text);
        quoted
    }

    fn number(&mut self, text: &str) -> String {
        let (sign, unsigned) = text.strip_prefix('-').map_or(("", text), |rest| ("-", rest));
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent = i64::from(exponent.parse().unwrap_or(i32::MAX));
        let all = format!("{whole}{fraction}");
        self.has_extreme_number |= all.len() > 100 || exponent.abs() + all.len() as i64 > 400;

        let digits = all.trim_start_matches('0');
        let point = exponent + digits.len() as i64 - fraction.len() as i64;
        let digits = digits.trim_end_matches('0');
        let places = point.unsigned_abs() as usize;
        match point {
            _ if digits.is_empty() => "0".into(),
            1.. if point <= self.integer_digits && digits.len() <= places => {
                format!("{sign}{digits:0<places$}")
            }
            1..=21 => format!("{sign}{}.{}", &digits[..places], &digits[places..]),
            -5..=0 => format!("{sign}0.{}{digits}", "0".repeat(places)),
            _ if digits.len() == 1 => format!("{sign}{digits}e{:+}", point - 1),
            _ => format!("{sign}{}.{}e{:+}", &digits[..1], &digits[1..], point - 1),
        }
    }
}

/// An object's members, with any repeats.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
