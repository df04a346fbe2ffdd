//! Tests of the JSON module.

mod decimal;
mod parse;
mod properties;
mod serde;
mod value;

use proptest::test_runner::{Config, RngSeed};

use super::Json;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(8785), failure_persistence: None, ..Config::default() }
}

#[track_caller]
fn json(text: &str) -> Json {
    Json::parse(text).unwrap()
}

/// The canonical text, checked to be the same however it is reached, and to parse to an equal value.
#[track_caller]
fn canonical(text: &str) -> String {
    let parsed = json(text);
    let written = parsed.value().to_canonical();
    assert_eq!(parsed.as_canonical(), written);
    let again = json(&written);
    assert_eq!(again.value().to_canonical(), written);
    assert_eq!(again, parsed);
    written
}

#[track_caller]
fn refusal(text: &str) -> String {
    Json::parse(text).unwrap_err().to_string()
}
