//! Reading and rewriting parsed values.

use std::borrow::Cow;

use super::json;
use crate::json::{Decimal, Json, JsonKind};

fn redact(text: &str) -> Cow<'_, str> {
    text.replace("1234", "[x]").replace("5678", "[x]").into()
}

#[test]
fn each_accessor_answers_for_its_own_kind_alone() {
    let all = json(r#"[null, false, 1.0, "1", [], {}]"#);
    let kinds = [
        JsonKind::Null,
        JsonKind::Boolean,
        JsonKind::Number,
        JsonKind::String,
        JsonKind::Array,
        JsonKind::Object,
    ];
    assert_eq!(all.value().items().unwrap().len(), kinds.len());
    for (value, kind) in all.value().items().unwrap().zip(kinds) {
        assert_eq!(value.kind(), kind);
        assert_eq!(value.is_null(), kind == JsonKind::Null);
        assert_eq!(value.as_bool(), (kind == JsonKind::Boolean).then_some(false));
        assert_eq!(value.as_number(), (kind == JsonKind::Number).then_some(Decimal::ONE));
        assert_eq!(value.as_str(), (kind == JsonKind::String).then_some("1"));
        assert_eq!(value.items().map(Iterator::count), (kind == JsonKind::Array).then_some(0));
        assert_eq!(value.members().map(Iterator::count), (kind == JsonKind::Object).then_some(0));
    }
}

#[test]
fn get_finds_an_objects_own_keys_only() {
    let object = json(r#"{"z": {"inner": 1}, "\u0061": "value", "list": ["a", "b"]}"#);
    assert_eq!(object.get("a").unwrap().as_str(), Some("value"));
    assert!(object.get("inner").is_none());
    assert!(object.get("value").is_none());
    assert!(object.get("list").unwrap().get("a").is_none());
    let keys: Vec<_> = object.value().members().unwrap().map(|(key, _)| key).collect();
    assert_eq!(keys, ["a", "list", "z"]);
}

#[test]
fn values_of_different_meaning_are_unequal() {
    let texts = ["null", "true", "false", "1", "2", r#""1""#, r#""""#, "[]", "{}", "[1]", "[1,2]", "[2,1]"];
    let texts = texts.into_iter().chain([r#"{"a":1}"#, r#"{"b":1}"#, r#"{"a":2}"#, r#"{"a":1,"b":1}"#]);
    for (a, b) in texts.clone().flat_map(|a| texts.clone().map(move |b| (a, b))) {
        assert_eq!(json(a) == json(b), a == b, "{a} {b}");
    }
}

#[test]
fn debug_shows_no_content() {
    let secret = json(r#"{"token": "hunter2"}"#);
    assert_eq!(format!("{secret:?}"), "Json(an object, 20 bytes)");
    assert_eq!(format!("{:?}", secret.get("token").unwrap()), "JsonValue(a string)");
}

#[test]
fn built_values_are_the_same_as_parsed_ones() {
    for (built, text) in [
        (Json::null(), "null"),
        (Json::string(""), r#""""#),
        (Json::string("é"), r#""é""#),
        (Json::string("a\"\n\u{1}"), r#""a\"\n\u0001""#),
    ] {
        assert_eq!(built, json(text));
        assert_eq!((built.as_canonical(), built.size()), (text, text.len()));
        assert_eq!(built.value().to_canonical(), text);
    }
}

#[test]
fn texts_are_decoded_and_show_both_spellings_of_a_number() {
    let value = json(r#"{"\u006b": ["a\nb", 7, 1.2e3, true, null], "a": {}}"#);
    assert_eq!(value.texts().collect::<Vec<_>>(), ["k", "a\nb", "7", "1200", "1.2e3", "a"]);
}

#[test]
fn rewriting_reaches_keys_strings_and_both_spellings_of_a_number() {
    let before = json(r#"{"z1234": ["a\u0031234", 91234, 1.234e3, 12345678e20, 5.0], "a": "\n"}"#);
    let after = before.map_texts(redact).unwrap();
    assert_eq!(after.as_canonical(), r#"{"a":"\n","z[x]":["a[x]","9[x]","[x]","1.234[x]e+27",5]}"#);
    let written_only = json("1234e30").map_texts(redact).unwrap();
    assert_eq!(written_only.as_canonical(), r#""[x]e30""#);
    assert_eq!(written_only.texts().collect::<Vec<_>>(), ["[x]e30"]);
}

#[test]
fn rewritten_keys_that_collide_get_a_suffix_and_the_others_keep_theirs() {
    let after = json(r#"{"1234": 1, "5678": 2, "[x]": 3, "[x]#2": 4}"#).map_texts(redact).unwrap();
    assert_eq!(after.as_canonical(), r#"{"[x]":3,"[x]#2":4,"[x]#3":1,"[x]#4":2}"#);
}

#[test]
fn rewriting_nothing_shares_the_value() {
    let before = json(r#"{"b": 1.0, "a": "text"}"#);
    assert_eq!(before.map_texts(redact), None);
}
