//! What every renderer shows as code.

use crate::text::code::CodeReader;

#[track_caller]
fn assert_code(cases: &[(&str, &[&str])]) {
    for (text, expected) in cases {
        let code: Vec<_> = CodeReader::default().read(text).into_iter().map(|place| &text[place]).collect();
        assert_eq!(code, *expected, "{text:?}");
    }
}

#[test]
fn a_fence_is_code_until_it_closes_or_renderers_could_disagree() {
    assert_code(&[
        ("```\na\n```\n`b`", &["```\na\n```\n", "`b`"]),
        ("```\n    ```\na\n", &["```\n    ```\na\n"]),
        (" ```\n\n a\n", &[" ```\n\n a\n"]),
        (" ```\na\n", &[" ```\n"]),
        ("```\na\rb\n", &["```\n"]),
        ("```\n ```\n`b`", &["```\n"]),
        ("    ```\n    a\n    ```\n\n`b`", &["`b`"]),
    ]);
}

#[test]
fn nothing_is_code_after_a_line_that_may_take_in_later_ones() {
    for line in ["- <div>", "1. <div>", "[a]: b", "[a", "[a\\]", "a\rb"] {
        assert_code(&[(&format!("{line}\n\n`c`"), &[])]);
    }
    assert_code(&[("[a] b\n\n`c`", &["`c`"])]);
}

#[test]
fn a_span_is_code_unless_the_prose_before_it_may_be_open() {
    assert_code(&[
        ("a `b*`", &["`b*`"]),
        ("*a `b*`", &[]),
        ("a < `b`", &["`b`"]),
        ("a <b `c`", &[]),
        ("[a](b) `c`", &["`c`"]),
        ("[a](b `c`", &[]),
    ]);
}
