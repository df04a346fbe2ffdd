//! Payloads and numbers at the edges of what is read.

use runfence::{Decimal, Json};

#[test]
fn zero_is_zero_however_many_digits_it_is_written_with() {
    let zero: Decimal = format!("-0.{}", "0".repeat(30)).parse().unwrap();
    assert_eq!((zero.to_string(), format!("{zero:?}").contains('0')), ("0".to_owned(), true));
    assert_eq!(zero, Decimal::ZERO);
}

#[test]
fn an_error_gives_the_offset_of_its_fault() {
    assert_eq!(Json::parse("[1, ?]").unwrap_err().offset(), Some(4));
}

#[test]
fn an_exponent_padded_past_the_limit_has_too_many_digits() {
    let error = Json::parse(&format!("1e{}1", "0".repeat(200))).unwrap_err();
    assert!(error.to_string().contains("digits"), "{error}");
}

#[test]
fn a_canonical_form_may_have_exactly_8_mib() {
    // In canonical form the numbers have 21 and 4 digits, and the spaces go.
    let parses = |size: usize| Json::parse(&format!(r#"[1e20, 1e3, "{}"]"#, "x".repeat(size - 31))).is_ok();
    assert_eq!([8 << 20, (8 << 20) + 1].map(parses), [true, false]);
}
