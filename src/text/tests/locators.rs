//! Where a URL or a path ends in prose, and which host it is on.

use crate::text::locators::locators;
use crate::text::{WebAddress, hosts};

#[test]
fn a_locator_ends_where_its_writer_would_have_ended_it() {
    for (text, expected) in [
        ("see my-a.example/x", &["my-a.example/x"][..]),
        ("https://a.example/x。b", &["https://a.example/x"]),
        ("https://a.example,b", &["https://a.example"]),
        ("a/b,c", &["a/b"]),
        ("https://a.example/x,y", &["https://a.example/x,y"]),
        ("https://a.example/x,https://b.example", &["https://a.example/x", "https://b.example"]),
        ("https://a.example/x,'y'", &["https://a.example/x"]),
        ("https://a.example/x,中", &["https://a.example/x"]),
        ("(https://a.example/x)y", &["https://a.example/x"]),
        ("(https://a.example/x(y)z)w", &["https://a.example/x(y)z"]),
        ("https://a.example/it's", &["https://a.example/it's"]),
        ("https://a.example/x🙂", &["https://a.example/x"]),
        ("*https://a.example/x*", &["https://a.example/x"]),
    ] {
        assert_eq!(locators(text).into_iter().map(|place| &text[place]).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_web_address_has_a_domain_a_numeric_port_and_no_blank_control_or_backslash() {
    assert!(WebAddress::parse("a.example:81/b").is_some());
    for text in [
        "a..example",
        "a!b.example",
        "intranet",
        "a.example:x",
        "a.example/a b",
        "a.example/\x07",
        "a.example/\\",
    ] {
        assert!(WebAddress::parse(text).is_none(), "{text}");
    }
}

#[test]
fn an_address_with_a_mark_that_could_end_it_is_not_single() {
    let is_single = |path| WebAddress::parse(&format!("a.example/{path}")).unwrap().is_single();
    assert_eq!(["x-y", "x@y", "x'y", "x|y"].map(is_single), [true, false, false, false]);
}

#[test]
fn a_host_is_never_the_end_of_a_longer_name() {
    assert_eq!(hosts("müller.example/x 请看a.example/x").collect::<Vec<_>>(), ["a.example"]);
}
