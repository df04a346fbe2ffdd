//! Values from serde, and back to it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;

use serde::ser::{Error, SerializeStruct};
use serde::{Deserialize, Serialize, Serializer};

use super::{canonical, json};
use crate::json::Json;

#[track_caller]
fn text(value: impl Serialize) -> String {
    Json::from_value(&value).unwrap().to_string()
}

#[track_caller]
fn refusal(value: impl Serialize) -> String {
    Json::from_value(&value).unwrap_err().to_string()
}

/// A type whose `Serialize` is the given expression.
macro_rules! serializing {
    (|$serializer:ident| $body:expr) => {{
        struct Custom;
        impl Serialize for Custom {
            fn serialize<S: Serializer>(&self, $serializer: S) -> Result<S::Ok, S::Error> {
                $body
            }
        }
        Custom
    }};
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
enum Shape {
    Unit,
    Newtype(u8),
    Tuple(u8, u8),
    Struct { z: Option<u8>, a: Option<char> },
}

#[derive(Serialize)]
struct Flattened<T> {
    a: u8,
    #[serde(flatten)]
    rest: T,
}

/// Serializes as serde_json's `Number` and `RawValue` do under their features.
struct Private(&'static str, &'static [&'static str]);

const NUMBER: &str = "$serde_json::private::Number";
const RAW: &str = "$serde_json::private::RawValue";

impl Serialize for Private {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct(self.0, 1)?;
        self.1.iter().try_for_each(|text| fields.serialize_field(self.0, text))?;
        fields.end()
    }
}

#[test]
fn every_shape_is_laid_out_as_serde_json_does() {
    let shapes =
        [Shape::Unit, Shape::Newtype(1), Shape::Tuple(1, 2), Shape::Struct { z: None, a: Some('"') }];
    let bytes = serializing!(|s| s.serialize_bytes(&[0, 255]));
    let displayed = serializing!(|s| s.collect_str(&format_args!("{}\n{}", 1, '"')));
    let value =
        (shapes, bytes, displayed, (), true, 0.1_f32, 1e21, i128::MIN, u128::MAX, "é\n".repeat(20_000));
    assert_eq!(canonical(&text(&value)), canonical(&serde_json::to_string(&value).unwrap()));
}

#[test]
fn scalars_are_keys_and_nothing_else_is() {
    assert_eq!(
        text(BTreeMap::from([(9, 0), (10, 0), (i128::MIN, 0)])),
        format!(r#"{{"{}":0,"10":0,"9":0}}"#, i128::MIN)
    );
    assert_eq!(text(BTreeMap::from([(true, 0)])), r#"{"true":0}"#);
    assert_eq!(text(BTreeMap::from([('\n', 0)])), r#"{"\n":0}"#);
    assert_eq!(text(BTreeMap::from([(Shape::Unit, 0)])), r#"{"Unit":0}"#);
    assert!(refusal(BTreeMap::from([((1, 2), 0)])).starts_with("a map key is not"));
    assert!(refusal(BTreeMap::from([(Shape::Newtype(1), 0)])).starts_with("a map key is not"));
}

#[test]
fn nan_infinities_and_colliding_keys_are_errors() {
    for message in [refusal([f64::NAN]), refusal(f64::INFINITY), refusal(Some(f32::NEG_INFINITY))] {
        assert_eq!(message, "NaN and the infinities are not JSON numbers");
    }
    assert_eq!(refusal(Flattened { a: 1, rest: BTreeMap::from([("a", 1)]) }), "an object has a repeated key");
}

#[test]
fn a_failing_serialize_does_not_leak_its_message() {
    let failing = serializing!(|_s| Err(S::Error::custom("hunter2")));
    assert_eq!(refusal(failing), "the value's `Serialize` implementation failed");
}

#[test]
fn serde_jsons_private_types_are_read_as_the_json_they_hold() {
    assert_eq!(text([Private(NUMBER, &["0.100000000000000000010"])]), "[0.10000000000000000001]");
    assert_eq!(text([Private(RAW, &[r#" {"b": 1.0, "a": []} "#])]), r#"[{"a":[],"b":1}]"#);
    assert!(refusal(Private(NUMBER, &["1e999999999"])).contains("exponent"));
    assert!(refusal(Private(RAW, &[r#"{"a":1,"a":2}"#])).contains("repeated key"));
    assert_eq!(text(BTreeMap::from([(NUMBER, "1")])), format!(r#"{{"{NUMBER}":"1"}}"#));
}

#[test]
fn a_private_type_holds_exactly_one_value() {
    for fields in [&["1,2"][..], &[""], &[], &["1", "2"]] {
        assert!(Json::from_value(&[Private(RAW, fields)]).is_err(), "{fields:?}");
    }
}

#[test]
fn endless_nesting_is_refused() {
    let deep = "the nesting is deeper than 64 levels";
    assert_eq!(refusal(serializing!(|s| s.collect_seq([Custom]))), deep);
    assert_eq!(refusal(serializing!(|s| s.serialize_newtype_variant("", 0, "a", &Custom))), deep);
    assert_eq!(refusal(serializing!(|s| s.serialize_some(&Custom))), deep);
    assert_eq!(
        refusal(serializing!(|s| s.collect_map([(serializing!(|s| s.serialize_some(&Custom)), 0)]))),
        deep
    );
}

#[test]
fn depth_counts_nesting_and_not_neighbours() {
    let deepest = json(&format!("{}{}", "[".repeat(64), "]".repeat(64)));
    assert_eq!(Json::from_value(&deepest).unwrap(), deepest);
    assert!(Json::from_value(&[&deepest]).is_err());
    let wide: Vec<_> = (0..300).map(|_| Some(Shape::Tuple(1, 2))).collect();
    assert_eq!(Json::from_value(&wide).unwrap().value().items().unwrap().len(), 300);
}

#[test]
fn serializing_stops_at_the_size_limit() {
    struct Long(Cell<usize>);
    impl fmt::Display for Long {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            (0..10_000).inspect(|&written| self.0.set(written)).try_for_each(|_| f.write_str("x"))
        }
    }
    let long = Long(Cell::new(0));
    assert!(Json::from_value_within(&format_args!("{long}"), 100).unwrap_err().is_too_large());
    assert_eq!(long.0.get(), 99);

    // Were the string written in full, the NaN after it would be the error.
    for string in ["x".repeat(101), "\n".repeat(60)] {
        assert!(Json::from_value_within(&(string, f64::NAN), 100).unwrap_err().is_too_large());
    }
    assert!(Json::from_value_within(&(vec![0; 60], f64::NAN), 100).unwrap_err().is_too_large());
    assert_eq!(Json::from_value_within(&["\n"], 6).unwrap().size(), 6);
}

#[test]
fn from_value_keeps_every_digit_of_a_json() {
    let exact = json(r#"{"b":[0.10000000000000000001,1e+400,-7,2.5]}"#);
    assert_eq!(text(&exact), exact.as_canonical());
    assert_eq!(text(exact.get("b")), "[0.10000000000000000001,1e+400,-7,2.5]");
    assert_eq!(text(Flattened { a: 1, rest: &exact }), exact.as_canonical().replace('{', r#"{"a":1,"#));
}

#[test]
fn other_serializers_get_natural_numbers_or_an_error() {
    let natural = format!("[{},{},0.1,1e-30,{},{}]", u64::MAX, i64::MIN, i128::MIN, u128::MAX);
    assert_eq!(serde_json::to_string(&json(&natural)).unwrap(), natural);
    for inexact in ["0.10000000000000001", "1e400", "1e-400", "3402823669209384634633746074317682114.57"] {
        let error = serde_json::to_string(&json(inexact)).unwrap_err().to_string();
        assert!(error.contains("without rounding"), "{inexact}");
    }
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
struct Transfer {
    amount: u128,
}

#[test]
fn whole_numbers_deserialize_however_they_are_spelled() {
    for (text, amount) in [("2.0", 2), ("1e21", 10_u128.pow(21)), (&u128::MAX.to_string(), u128::MAX)] {
        assert_eq!(json(&format!(r#"{{"amount":{text}}}"#)).deserialize(), Ok(Transfer { amount }));
    }
}

#[test]
fn a_mismatch_speaks_of_the_type_and_never_of_the_payload() {
    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Empty {}

    let hostile = json(r#"{"x, expected hunter2":0}"#);
    for (error, message) in [
        (json("{}").deserialize::<Transfer>().unwrap_err(), ": missing field `amount` at byte 1"),
        (json(r#""a, expected hunter2""#).deserialize::<u8>().unwrap_err(), ": expected u8 at byte 20"),
        (hostile.deserialize::<Transfer>().unwrap_err(), ": expected `amount` at byte 21"),
        (hostile.deserialize::<Empty>().unwrap_err(), " at byte 21"),
    ] {
        assert_eq!(error.to_string(), format!("the JSON does not fit the type{message}"));
    }
}

#[test]
fn a_payload_cannot_pose_as_one_of_serde_jsons_private_types() {
    for token in [NUMBER, RAW] {
        let posing = json(&format!(r#"{{"a":{{"{token}":"1"}}}}"#));
        assert!(
            posing.deserialize::<serde_json::Value>().unwrap_err().to_string().starts_with("a key starts")
        );
        assert_eq!(Json::string(token).deserialize::<String>().unwrap(), token);
    }
}

#[test]
fn a_long_integer_keeps_its_digits_in_json_text_and_is_a_plain_number_in_another_format() {
    let (long, longer) = ("1".repeat(30), "1".repeat(50));
    assert_eq!(serde_json::to_string(&json(&longer)).unwrap(), longer);
    assert_eq!(serde_yaml::to_string(&json(&long)).unwrap().trim(), long);
}

#[test]
fn a_decimal_is_a_number_in_a_serde_json_value_only_if_that_holds_it_exactly() {
    let value = |text: &str| serde_json::to_value(text.parse::<crate::Decimal>().unwrap()).unwrap();
    assert_eq!(
        [value("18446744073709551615"), value("-1")],
        [serde_json::json!(u64::MAX), serde_json::json!(-1)]
    );
    assert_eq!(value("1e20"), "100000000000000000000");
}

#[test]
fn a_decimal_is_read_from_any_integer_and_from_no_float_that_may_be_rounded() {
    use serde::de::IntoDeserializer;
    use serde::de::value::Error;

    fn read<'a>(value: impl IntoDeserializer<'a, Error>) -> Result<String, Error> {
        crate::Decimal::deserialize(value.into_deserializer()).map(|number| number.to_string())
    }
    assert_eq!(
        [read(7_u64), read(-7_i64), read(7_u128), read(-7_i128)].map(Result::unwrap),
        ["7", "-7", "7", "-7"]
    );
    assert_eq!([0.25, 0.1 + 0.2, 1e15].map(|float| read(float).is_ok()), [true, false, false]);
    let error = read(BTreeMap::from([("a", "1")])).unwrap_err();
    assert!(error.to_string().contains("a number of at most 1000 digits"), "{error}");
}
