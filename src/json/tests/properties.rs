//! Properties of the parser and the canonical form, on generated values and damaged texts.

use std::collections::BTreeMap;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestRng;

use super::{canonical, json, seeded};
use crate::json::{Json, JsonKind, JsonValue};

/// A value by its meaning: two are equal only if they mean the same.
#[derive(Clone, Debug, PartialEq)]
enum Model {
    Word(&'static str),
    /// A coefficient that does not end in a zero, and an exponent.
    Number(i64, i32),
    String(String),
    Array(Vec<Model>),
    Object(BTreeMap<String, Model>),
}

fn models() -> impl Strategy<Value = Model> {
    let characters = select(&['a', 'b', '/', '"', '\\', '\n', '\0', '\u{7f}', 'é', '\u{e000}', '😀'][..]);
    let text = (select(&["", "long_stem"][..]), vec(characters, 0..4))
        .prop_map(|(stem, rest)| stem.chars().chain(rest).collect::<String>());
    let coefficient = prop_oneof![-99..99_i64, any::<i64>()].prop_filter("ends in zero", |n| n % 10 != 0);
    let leaf = prop_oneof![
        select(&["null", "true", "false", "0"][..]).prop_map(Model::Word),
        (coefficient, -30..30).prop_map(|(coefficient, exponent)| Model::Number(coefficient, exponent)),
        text.clone().prop_map(Model::String),
    ];
    leaf.prop_recursive(3, 40, 6, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..5).prop_map(Model::Array),
            btree_map(text.clone(), inner, 0..12).prop_map(Model::Object),
        ]
    })
}

/// One of the many ways to write a value.
fn spell(model: &Model, rng: &mut TestRng) -> String {
    let text = match model {
        Model::Word("0") => pick(&["0", "-0", "0.00", "-0e7"], rng).to_owned(),
        Model::Word(word) => (*word).to_owned(),
        Model::Number(coefficient, exponent) => spell_number(*coefficient, *exponent, rng),
        Model::String(text) => spell_string(text, rng),
        Model::Array(items) => {
            format!("[{}]", items.iter().map(|item| spell(item, rng)).collect::<Vec<_>>().join(","))
        }
        Model::Object(members) => {
            let mut written = Vec::new();
            for (key, value) in members {
                let member = format!("{}:{}", spell(&Model::String(key.clone()), rng), spell(value, rng));
                written.insert(rng.random_range(0..=written.len()), member);
            }
            format!("{{{}}}", written.join(","))
        }
    };
    let spaces = ["", "", "", "", "", "", " ", "\t\r\n"];
    format!("{}{text}{}", pick(&spaces, rng), pick(&spaces, rng))
}

fn pick<'a>(choices: &[&'a str], rng: &mut TestRng) -> &'a str {
    choices[rng.random_range(0..choices.len())]
}

fn spell_number(coefficient: i64, exponent: i32, rng: &mut TestRng) -> String {
    let written_exponent = if rng.random() { 0 } else { rng.random_range(-9..9) };
    let places = (written_exponent - exponent).max(0) + rng.random_range(0..3);
    let zeros = "0".repeat((exponent - written_exponent + places) as usize);
    let places = places as usize;
    let mut digits = format!("{:0>1$}", format!("{}{zeros}", coefficient.unsigned_abs()), places + 1);
    if places > 0 {
        digits.insert(digits.len() - places, '.');
    }
    let sign = if coefficient < 0 { "-" } else { "" };
    match written_exponent {
        0 => format!("{sign}{digits}"),
        1.. => format!("{sign}{digits}{}{written_exponent}", pick(&["e", "E+", "e0"], rng)),
        _ => format!("{sign}{digits}e{written_exponent}"),
    }
}

fn spell_string(text: &str, rng: &mut TestRng) -> String {
    let spelled = text.chars().map(|character| match (rng.random_range(0..8), character) {
        (0, _) => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect(),
        (1..4, '/') => "\\/".to_owned(),
        _ => {
            let quoted = serde_json::to_string(&character).unwrap();
            quoted[1..quoted.len() - 1].to_owned()
        }
    });
    format!("\"{}\"", spelled.collect::<String>())
}

/// The meaning of a parsed value, read through its accessors.
fn meaning(value: JsonValue<'_>) -> Model {
    match value.kind() {
        JsonKind::Null => Model::Word("null"),
        JsonKind::Boolean => Model::Word(if value.as_bool().unwrap() { "true" } else { "false" }),
        JsonKind::Number => {
            let text = value.as_number().unwrap().to_string();
            let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
            let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
            let digits = format!("{whole}{fraction}");
            let trimmed = digits.trim_end_matches('0');
            let shift = (digits.len() - trimmed.len()) as i32 - fraction.len() as i32;
            trimmed
                .parse()
                .map_or(Model::Word("0"), |n| Model::Number(n, exponent.parse::<i32>().unwrap() + shift))
        }
        JsonKind::String => Model::String(value.as_str().unwrap().to_owned()),
        JsonKind::Array => Model::Array(value.items().unwrap().map(meaning).collect()),
        JsonKind::Object => {
            Model::Object(value.members().unwrap().map(|(k, v)| (k.to_owned(), meaning(v))).collect())
        }
    }
}

/// Whether serde_json read the same content, as nearly as its floats can tell.
fn agrees(ours: JsonValue<'_>, theirs: &serde_json::Value) -> bool {
    match theirs {
        serde_json::Value::Null => ours.is_null(),
        serde_json::Value::Bool(boolean) => ours.as_bool() == Some(*boolean),
        serde_json::Value::String(text) => ours.as_str() == Some(text),
        serde_json::Value::Number(number) => {
            ours.as_number().zip(number.as_f64()).is_none_or(|(ours, theirs)| {
                (ours.to_string().parse::<f64>().unwrap() - theirs).abs() <= theirs.abs() * 1e-14 + 1e-300
            }) && ours.kind() == JsonKind::Number
        }
        serde_json::Value::Array(items) => ours
            .items()
            .is_some_and(|ours| ours.len() == items.len() && ours.zip(items).all(|(a, b)| agrees(a, b))),
        serde_json::Value::Object(members) => ours.members().is_some_and(|mut ours| {
            ours.len() == members.len() && ours.all(|(key, a)| members.get(key).is_some_and(|b| agrees(a, b)))
        }),
    }
}

fn check_against_serde_json(text: &str) {
    match (Json::parse(text), serde_json::from_str(text)) {
        (Ok(ours), Ok(theirs)) => {
            assert!(agrees(json(&canonical(text)).value(), &theirs) && agrees(ours.value(), &theirs))
        }
        (Ok(_), Err(theirs)) => assert!(theirs.to_string().starts_with("number out of range"), "{theirs}"),
        (Err(ours), Ok(_)) => {
            let stricter = ["repeated key", "over 100 digits", "beyond 400"];
            assert!(stricter.iter().any(|cause| ours.to_string().contains(cause)), "{ours}");
        }
        (Err(ours), Err(_)) => assert!(text.is_char_boundary(ours.offset().unwrap())),
    }
}

const PIECES: &[&str] = &[
    "", "{", "}", "[", "]", ",", ":", "\"", "\\", "\\u", "\\ud83d", "\\ude00", "0", "1", "9", "-", "+", ".",
    "e", " ", "\n", "\u{1f}", "é", "\"a\"", "\"a\":", "null", "true",
];

fn spelled() -> impl Strategy<Value = (Model, String, String)> {
    models().prop_perturb(|model, mut rng| (model.clone(), spell(&model, &mut rng), spell(&model, &mut rng)))
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn every_spelling_has_the_same_canonical_form((_, a, b) in spelled()) {
        prop_assert_eq!(canonical(&a), canonical(&b));
        prop_assert_eq!(json(&a), json(&b));
    }

    /// The meaning can be read back from the canonical text, so no two meanings share one.
    #[test]
    fn any_other_value_has_another_canonical_form((model, text, _) in spelled()) {
        prop_assert_eq!(&meaning(json(&text).value()), &model);
        prop_assert_eq!(&meaning(json(&canonical(&text)).value()), &model);
    }

    #[test]
    fn a_value_survives_serde((_, text, _) in spelled()) {
        let parsed = json(&text);
        prop_assert_eq!(&Json::from_value(&parsed)?, &parsed);
        if let Ok(foreign) = serde_json::to_string(&parsed) {
            prop_assert_eq!(json(&foreign), parsed);
        }
    }

    #[test]
    fn damaged_texts_are_judged_as_serde_json_judges_them(
        (_, text, _) in spelled(),
        edits in vec((any::<Index>(), 0..2_usize, select(PIECES)), 12),
    ) {
        let characters: Vec<char> = text.chars().collect();
        for (place, removed, piece) in edits {
            let (before, after) = characters.split_at(place.index(characters.len()));
            let damaged: String = before.iter().copied().chain(piece.chars()).chain(after[removed..].iter().copied()).collect();
            check_against_serde_json(&damaged);
            check_against_serde_json(&String::from_iter(before));
            if let Ok(changed) = Json::parse(&damaged) {
                prop_assert_eq!(changed == json(&text), changed.as_canonical() == json(&text).as_canonical());
            }
        }
    }

    #[test]
    fn numbers_near_the_limits_parse_again_in_canonical_form(
        text in "-?(0|[1-9][0-9]{0,2}|[1-9][0-9]{95,101})(\\.0{0,8}([0-9]{1,3}|[0-9]{92,101}))?(e-?([0-9]|10[0-9]|39[0-9]|400))?",
    ) {
        check_against_serde_json(&text);
    }
}

#[test]
fn every_short_run_of_tokens_is_judged_as_serde_json_judges_it() {
    let pairs = || PIECES.iter().flat_map(|a| PIECES.iter().map(move |b| format!("{a}{b}")));
    for (pair, last) in pairs().flat_map(|pair| PIECES.iter().map(move |last| (pair.clone(), last))) {
        for (open, close) in [("", ""), ("[", "]"), ("{", "}"), ("\"", "\"")] {
            check_against_serde_json(&format!("{open}{pair}{last}{close}"));
        }
    }
}
