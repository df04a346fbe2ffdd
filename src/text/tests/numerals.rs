//! Where a numeral ends, and which number it means.

use crate::text::numerals::{magnitude, numerals, value};
use crate::text::{echoed_in, number_stands_in};

#[test]
fn marks_and_spaces_join_digits_only_where_they_group_them() {
    for (text, expected) in [
        ("1,2,3", &["1", "2", "3"][..]),
        ("1,2,345", &["1,2,345"]),
        ("1,02,3", &["1,02,3"]),
        ("1.2.3,4", &["1.2.3,4"]),
        ("1 2", &["1", "2"]),
        ("1 234", &["1 234"]),
        ("A-1 234", &["1", "234"]),
        ("10:30 100", &["10", "30", "100"]),
        ("1.5 000", &["1.5", "000"]),
        ("3点", &["3"]),
        ("1만 a", &["1만"]),
        ("1만5 000", &["1만5", "000"]),
    ] {
        assert_eq!(numerals(text).into_iter().map(|place| &text[place]).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_numeral_has_a_value_only_if_it_is_beyond_doubt() {
    for (numeral, expected) in
        [("3十", "30"), ("3百", "300"), ("2十5", "25"), ("1,234,567", "1234567"), ("1,23,456", "123456")]
    {
        assert_eq!(value(numeral, false).as_deref(), Some(expected));
    }
    for numeral in ["3点500", "1234,567,890", "1234 567", "1 23 456"] {
        assert_eq!(value(numeral, false), None, "{numeral}");
    }
}

#[test]
fn a_numeral_has_256_bytes_at_most() {
    let is_read = |digits: String| [value(&digits, false).is_some(), magnitude(&digits).is_some()];
    assert_eq!([256, 257].map(|length| is_read("1".repeat(length))), [[true; 2], [false; 2]]);
}

#[test]
fn a_magnitude_has_digits_at_both_ends_and_no_letter_but_an_exponents() {
    assert_eq!(["-1e+21", "1a1", "1-", "#1"].map(magnitude), [Some("1e+21"), None, None, None]);
}

#[test]
fn a_short_scale_makes_a_numeral_a_piece_of_another_number() {
    let texts = ["5 k", "5 M", "5 m€", "5 m away"];
    assert_eq!(texts.map(|text| number_stands_in(text, "5")), [false, false, false, true]);
    assert!(!number_stands_in("no such number", "1e+21"));
}

#[test]
fn digits_that_touch_letters_are_an_echo_only_beside_a_whole_currency_code() {
    let texts = ["usd12", "12usd", "abc12", "12abc", "xusd12"];
    assert_eq!(texts.map(|text| echoed_in(text, "12")), [true, true, false, false, false]);
}

#[test]
fn a_part_of_a_version_or_a_time_is_no_echo_and_a_part_of_a_longer_number_is() {
    let texts = ["3.12", "10:12", "12.50", "end.12.50", "1.12.34567"];
    assert_eq!(texts.map(|text| echoed_in(text, "12")), [false, false, true, true, true]);
}
