//! What parses as a URL, and as what.

use proptest::prelude::*;

use super::*;
use crate::seeded::seeded;

fn target(text: &str) -> Target {
    Target::parse(text).unwrap()
}

#[test]
fn a_url_is_normalised() {
    let url = target(" \tHTTPS://API.Example.:443/a/./b/../c%2f?q=é\n");
    assert_eq!(url.as_str(), "https://api.example./a/c%2f?q=%C3%A9");
    assert_eq!(
        (url.scheme(), url.host(), url.port(), url.path()),
        (Scheme::Https, "api.example", 443, "/a/c%2f")
    );
    assert_eq!(url.address(), None);
    assert_eq!(target("ws://0x7f.1").address(), Some([127, 0, 0, 1].into()));
    assert_eq!(target("wss://[0::1]:8/").host(), "::1");
}

#[test]
fn forms_that_clients_read_differently_are_refused_in_urls_and_locations() {
    let base = target("https://a.example/");
    for (texts, error) in [
        (
            &["file:///etc/passwd", "ftp://a.example/", "blob:https://a.example/", "data:,x"][..],
            UrlError::Scheme,
        ),
        (&["https:a.example", "https:/a.example", "https:///a.example", "http:a.example"], UrlError::Slashes),
        (&["https://@a.example", "https://:@a.example", "https://u:p@a.example/"], UrlError::UserInfo),
        (&["https://a.example\\@b", "https://a.ex\tample", "https://a.example/a b"], UrlError::Character),
        (
            &["https://a.example/\x7f", "https://a.example/?\u{85}", "https://a.example/#\0x"],
            UrlError::Character,
        ),
        (&["https://a.example/v1/c:/../../admin", "https://a.example/v1/c|/%2E./x"], UrlError::DriveLetter),
    ] {
        for text in texts {
            assert_eq!(Target::parse(text), Err(error), "{text:?}");
            assert_eq!(base.join(text), Err(error), "{text:?}");
        }
    }
    assert_eq!(base.join("///b.example"), Err(UrlError::Slashes));
    assert_eq!(base.join("//@b.example"), Err(UrlError::UserInfo));
    assert_eq!(base.join("/\\b.example"), Err(UrlError::Character));
    assert_eq!(target("https://a.example/c:/d").join("../x"), Err(UrlError::DriveLetter));
    assert_eq!(Target::parse("//a.example/"), Err(UrlError::Scheme));
}

#[test]
fn at_signs_and_colons_after_the_host_are_ordinary() {
    for text in ["https://a.example/@me", "https://a.example/?to=a@b", "https://a.example/c:/x?up=/../"] {
        assert_eq!(target(text).as_str(), text);
    }
    assert_eq!(target("https://a.example?a@b").host(), "a.example");
}

#[test]
fn a_location_resolves_against_the_last_url() {
    let base = target("http://a.example:81/x/y?q");
    for (location, url) in [
        ("z", "http://a.example:81/x/z"),
        ("../a:b@c", "http://a.example:81/a:b@c"),
        ("?r", "http://a.example:81/x/y?r"),
        ("", "http://a.example:81/x/y?q"),
        ("//b.example", "http://b.example/"),
        ("WSS://b.example", "wss://b.example/"),
    ] {
        assert_eq!(base.join(location), Ok(target(url)));
    }
}

#[test]
fn the_size_limit_holds_before_and_after_normalising() {
    let of_length = |bytes: usize| format!("https://a.example/{}", "a".repeat(bytes - 18));
    assert_eq!(target(&of_length(MAX_URL_BYTES)).as_str().len(), MAX_URL_BYTES);
    assert_eq!(Target::parse(&of_length(MAX_URL_BYTES + 1)), Err(UrlError::TooLong));
    for filler in ["./".repeat(40_000), "é".repeat(20_000)] {
        assert_eq!(Target::parse(&format!("https://a.example/{filler}")), Err(UrlError::TooLong));
    }
}

#[test]
fn an_origin_is_scheme_host_and_port() {
    let url = target("https://a.example/x");
    assert!(url.same_origin(&target("https://A.example:443/y")));
    for other in ["http://a.example:443/", "https://a.example:444/", "https://b.a.example/"] {
        assert!(!url.same_origin(&target(other)), "{other}");
    }
}

#[test]
fn debug_shows_no_path_or_query() {
    assert!(!format!("{:?}", target("https://a.example/hunter2?hunter2#hunter2")).contains("hunter2"));
}

const PIECES: &str = r"(https?:|ws:|/|//|\.|\.\.|@|:|\?|#|%2e|%2F|%|\[::1\]|0x7f|80|a|B|ü|\\| |\t|;){0,10}";

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn normalising_twice_changes_nothing(start in "(https://)?", rest in prop_oneof![PIECES, ".{0,12}"]) {
        let text = start + &rest;
        for url in [Target::parse(&text), target("https://a.example/x/y").join(&text)].into_iter().flatten() {
            let theirs = Url::parse(url.as_str()).unwrap();
            let host = theirs.host_str().unwrap().trim_matches(['[', ']']);
            prop_assert_eq!(url.host(), host.strip_suffix('.').unwrap_or(host));
            prop_assert_eq!((url.scheme().as_str(), url.path()), (theirs.scheme(), theirs.path()));
            prop_assert_eq!(Target::parse(url.as_str()), Ok(url));
        }
    }
}
