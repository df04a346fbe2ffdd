//! Registered secrets.

use std::borrow::Cow;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use proptest::prelude::*;

use super::{awkward_text, check, made_of, noise};
use crate::digest::{Digest, hex};
use crate::json::Json;
use crate::text::{SecretRules, Secrets};

const HORSE: &str = "correct-horse-battery";

fn knowing(values: &[&str]) -> Secrets {
    let mut secrets = Secrets::default();
    values.iter().for_each(|value| secrets.register(value).unwrap());
    secrets
}

fn percent(text: &str, chosen: impl Fn(usize, u8) -> bool) -> String {
    let spell = |(at, byte): (usize, u8)| match (chosen(at, byte) || !byte.is_ascii(), at % 2) {
        (true, 0) => format!("%{byte:02x}"),
        (true, _) => format!("%{byte:02X}"),
        (false, _) => char::from(byte).to_string(),
    };
    text.bytes().enumerate().map(spell).collect()
}

fn url_encoded(text: &str) -> String {
    percent(text, |_, byte| !byte.is_ascii_alphanumeric())
}

fn json_escaped(text: &str) -> String {
    let quoted = serde_json::to_string(text).unwrap();
    quoted[1..quoted.len() - 1].to_owned()
}

fn wrapped(text: &str, width: usize, line_break: &str) -> String {
    text.as_bytes()
        .chunks(width)
        .map(|line| str::from_utf8(line).unwrap())
        .collect::<Vec<_>>()
        .join(line_break)
}

#[test]
fn an_encoding_is_replaced_whole_wherever_a_break_between_long_lines_cuts_it() {
    let (secret, filler) = ("correct-horse-battery-", "word, ".repeat(60));
    let secrets = knowing(&[secret]);
    let spaced: Vec<_> = secret.bytes().map(|byte| hex(&[byte])).collect();
    for spelling in [STANDARD.encode(secret), hex(secret.as_bytes()), spaced.join(":")] {
        for cut in 1..spelling.len() {
            let (before, after) = spelling.split_at(cut);
            let text = format!("{filler}\n{filler}{before}\r\n> {after}.{filler}\n{filler}");
            assert_eq!(
                secrets.redact(&text),
                format!("{filler}\n{filler}[redacted].{filler}\n{filler}"),
                "{cut}"
            );
        }
    }
}

#[test]
fn each_spelling_is_replaced_whole_and_the_rest_is_kept() {
    let secrets = knowing(&[HORSE, "p@ss w\"örd/🙂"]);
    for spelling in [
        HORSE,
        "CORRECT-Horse-battery",
        "Y29ycmVjdC1ob3JzZS1iYXR0ZXJ5",
        "y29ycmvjdc1ob3jzzs1iyxr0zxj5",
        "Y29ycmVjdC1o\r\n  b3JzZS1iYXR0ZXJ5",
        "Y29ycmVjdC1o\\nb3JzZS1iYXR0ZXJ5",
        "636f72726563742D686F7273652d62617474657279",
        "63:6f:72:72:65:63:74:2d:68:6f:72:73:65:2d:62:61:74:74:65:72:79",
        "correct%2Dhorse%2dbattery",
        "%2563orrect%252Dhorse-batter%2579",
        "\\u0063orrect\\x2dhorse&#45;battery",
        "p%40ss+w%22%C3%B6rd%2F%F0%9F%99%82",
        "p@ss w\\\"\\u00f6rd\\/\\ud83d\\ude42",
        "p@ss w&quot;örd/🙂",
    ] {
        let text = format!("é 5% a%20b\\n <{spelling}> &amp; é");
        assert_eq!(secrets.find(&text), Some("a registered secret"), "{spelling}");
        assert_eq!(secrets.redact(&text), "é 5% a%20b\\n <[redacted]> &amp; é", "{spelling}");
    }
}

#[test]
fn base64_loses_the_characters_that_it_shares_with_its_neighbours() {
    let secrets = knowing(&["hunter2"]);
    assert_eq!(secrets.redact(&format!("Basic {} ok", STANDARD.encode("hunter2"))), "Basic [redacted] ok");
    assert_eq!(secrets.redact(&STANDARD.encode("bob:hunter2")), "Ym9iO[redacted]");
    assert_eq!(secrets.redact(&STANDARD.encode("anna:hunter2:end")), "YW5uYT[redacted]OmVuZA==");
}

#[test]
fn near_misses_raise_no_alarm() {
    let secrets = knowing(&[HORSE, "hunter2"]);
    let other_case = STANDARD.encode("hunter2").to_lowercase();
    for text in ["correct-horse-batter", "correct horse battery", "hunter\n2. Next", &other_case, ""] {
        assert_eq!(secrets.find(text), None, "{text}");
        assert!(matches!(secrets.redact(text), Cow::Borrowed(_)));
    }
    assert_eq!(secrets.find(&STANDARD.encode(noise(1 << 20))), None);
}

#[test]
fn a_secret_that_looks_like_an_escape_is_found_however_it_is_escaped() {
    let secrets = knowing(&["ab%41cd\\nef"]);
    for text in ["ab%41cd\\nef", "%61b%41cd\\nef", "ab%2541cd%5Cnef", "ab%41cd\\\\nef"] {
        assert_eq!(secrets.redact(text), "[redacted]", "{text}");
    }
}

#[test]
fn overlapping_secrets_go_together() {
    let secrets = knowing(&["abcdefgh", "efghijkl", "cdefgh", "xyxyxy"]);
    assert_eq!(secrets.redact("1 abcdefghijkl 2 xyxyxyxy 3"), "1 [redacted] 2 [redacted] 3");
    assert_eq!(secrets.redact("abcd%65fghijkl!"), "[redacted]!");
}

#[test]
fn secrets_are_found_at_every_distance_from_each_other() {
    let secrets = knowing(&[HORSE, "a longer one, with + and spaces"]);
    for gap in (0..150).map(|length| ".".repeat(length)) {
        let text = format!("{gap}{HORSE}{gap}A+longer one,+with   and spaces{gap}");
        assert_eq!(secrets.redact(&text), format!("{gap}[redacted]{gap}[redacted]{gap}"));
    }
}

#[test]
fn a_marker_never_completes_a_secret() {
    let secrets = knowing(&["hunter2", "ted]abc"]);
    assert_eq!(secrets.redact("x hunter2abc y"), "x [redac[redacted] y");
    assert_eq!(secrets.redact(&format!("x hunter2{} y", "abc".repeat(100_000))), "[redacted]");
}

#[test]
fn whitespace_around_a_secret_is_not_needed_to_find_it() {
    assert_eq!(knowing(&["hunter2\n"]).redact("it is hunter2."), "it is [redacted].");
}

#[test]
fn unusable_secrets_are_refused_without_being_shown() {
    let mut secrets = Secrets::default();
    for (secret, cause) in [
        ("zq9xw", "at least 6"),
        ("  zq9x  ", "at least 6"),
        (&"zq9x".repeat(4097), "at most 16384"),
        ("REDACTED", "marker"),
    ] {
        let message = secrets.register(secret).unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("zq9x"), "{message}");
    }
    assert!(secrets.digests().is_empty());
    (0..256).for_each(|n| secrets.register(&format!("secret-{n:03}")).unwrap());
    assert!(secrets.register("one too many").unwrap_err().to_string().contains("at most 256"));
    assert_eq!(secrets.register("secret-007"), Ok(()));
    assert_eq!(secrets.redact("a secret-255"), "a [redacted]");
    assert_eq!(format!("{secrets:?}"), "Secrets { registered: 256 }");
}

#[test]
fn secrets_are_bounded_together() {
    let mut secrets = Secrets::default();
    ('a'..='h').for_each(|letter| secrets.register(&letter.to_string().repeat(16 * 1024)).unwrap());
    assert!(secrets.register("hunter2").unwrap_err().to_string().contains("together"));
}

#[test]
fn the_longest_secret_is_found() {
    let secret = hex(&noise(8192));
    assert_eq!(knowing(&[&secret]).redact(&format!("<{}>", STANDARD.encode(&secret))), "<[redacted]>");
}

#[test]
fn a_secret_registered_after_a_search_is_found_but_not_by_an_earlier_clone() {
    let mut secrets = knowing(&[HORSE]);
    assert_eq!(secrets.find("hunter2"), None);
    let earlier = secrets.clone();
    secrets.register("hunter2").unwrap();
    assert!(secrets.find("hunter2").is_some() && secrets.find(HORSE).is_some());
    assert_eq!(earlier.find("hunter2"), None);
}

#[test]
fn digests_ignore_order_and_repeats() {
    assert_eq!(knowing(&[HORSE, "hunter2", HORSE]).digests(), knowing(&["hunter2", HORSE]).digests());
    assert_eq!(knowing(&[HORSE]).digests(), [Digest::of(HORSE.as_bytes())]);
}

#[test]
fn json_is_searched_in_names_strings_and_numbers() {
    let secrets = knowing(&["hunter2", "48151623"]);
    for (text, redacted) in [
        (r#"{"a":[{"b":"is \u0068unter2!"}]}"#, r#"{"a":[{"b":"is [redacted]!"}]}"#),
        (r#"{"hunter2":1}"#, r#"{"[redacted]":1}"#),
        (r#"[4.8151623e7,2]"#, r#"["[redacted]",2]"#),
        (r#""{\"p\":\"\\u0068unter2\"}""#, r#""{\"p\":\"[redacted]\"}""#),
    ] {
        let json = Json::parse(text).unwrap();
        assert_eq!(secrets.find_in(&json), Some("a registered secret"), "{text}");
        assert_eq!(secrets.redact_json(&json).as_canonical(), redacted);
        assert_eq!(secrets.find_in(&secrets.redact_json(&json)), None);
    }
}

#[test]
fn a_secret_that_overlaps_itself_at_every_byte_is_one_range() {
    assert_eq!(knowing(&[&"a".repeat(1000)]).redact(&"a".repeat(300_000)), "[redacted]");
}

fn any_secret() -> impl Strategy<Value = String> {
    "[!-~][ -~\n\té字🙂]{4,40}[!-~]"
}

fn any_prose() -> impl Strategy<Value = String> {
    made_of(&["the ", "é", "5% ", "%20", "\\n", "\n", "&amp;", "字", "x", "+"], 30)
}

#[test]
fn every_encoding_of_any_secret_is_replaced_wherever_it_stands() {
    check(300, (any_secret(), any_prose(), any_prose(), any::<u64>()), |(secret, before, after, choice)| {
        let secrets = knowing(&[&secret]);
        let is_chosen = |at: usize| choice >> (at % 64) & 1 == 1;
        let mixed_case = |(at, c): (usize, char)| if is_chosen(at) { c.to_ascii_uppercase() } else { c };
        let partly = percent(&secret, |at, byte| is_chosen(at) || b"%\\&".contains(&byte));
        for spelling in [
            secret.clone(),
            secret.char_indices().map(mixed_case).collect(),
            hex(secret.as_bytes()).char_indices().map(mixed_case).collect(),
            partly.replace(' ', "+"),
            url_encoded(&partly),
            json_escaped(&secret),
            json_escaped(&json_escaped(&secret)),
            url_encoded(&json_escaped(&secret)),
            secret.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect(),
            STANDARD.encode(&secret),
            URL_SAFE_NO_PAD.encode(&secret),
            url_encoded(&STANDARD.encode(&secret)),
        ] {
            let text = format!("{before}\u{1}{spelling}\u{1}{after}");
            prop_assert!(secrets.find(&text).is_some(), "{spelling}");
            prop_assert_eq!(
                secrets.redact(&text),
                format!("{before}\u{1}[redacted]\u{1}{after}"),
                "{}",
                spelling
            );
        }
        Ok(())
    });
}

#[test]
fn any_secret_is_cut_out_of_longer_base64_at_any_offset() {
    let bytes = || prop::collection::vec(any::<u8>(), 0..50);
    check(300, (any_secret(), bytes(), bytes(), 4..80_usize), |(secret, before, after, width)| {
        let secrets = knowing(&[&secret]);
        let data = [&before, secret.as_bytes(), &after].concat();
        for encoded in [STANDARD.encode(&data), URL_SAFE_NO_PAD.encode(&data)] {
            let (first, end) = (before.len() * 8 / 6, ((before.len() + secret.len()) * 8).div_ceil(6));
            let expected = format!("{}[redacted]{}", &encoded[..first], &encoded[end..]);
            let lines = wrapped(&encoded, width, "\r\n");
            for text in [encoded.clone(), json_escaped(&lines), url_encoded(&lines), lines] {
                let redacted = secrets.redact(&text);
                let unescaped = percent_decoded(&redacted).replace("\\r\\n", "").replace("\r\n", "");
                prop_assert_eq!(unescaped.trim_end_matches('='), expected.trim_end_matches('='), "{}", text);
            }
        }
        Ok(())
    });
}

fn percent_decoded(text: &str) -> String {
    url::form_urlencoded::parse(format!("a={}", text.replace('+', "%2B")).as_bytes())
        .next()
        .unwrap()
        .1
        .into_owned()
}

#[test]
fn nothing_is_found_in_any_redacted_text() {
    check(1500, (awkward_text(), awkward_text(), awkward_text()), |(secret, before, after)| {
        let mut secrets = Secrets::default();
        let is_registered = secrets.register(&secret).is_ok();
        let text = format!("{before}{secret}{after}");
        prop_assert!(!is_registered || secrets.find(&text).is_some());
        prop_assert_eq!(secrets.find(&secrets.redact(&text)), None);
        Ok(())
    });
}

#[test]
fn a_tool_name_that_was_clean_is_searched_again_once_more_secrets_are_known() {
    let mut rules = SecretRules::default();
    rules.add_format("acme_[0-9]{8}").unwrap();
    let rules = std::sync::Arc::new(rules);
    let additions: [&dyn Fn(&mut Secrets); 3] = [
        &|secrets| secrets.register("acme_31415926").unwrap(),
        &|secrets| secrets.set_rules(&rules),
        &|secrets| _ = secrets.add_formats(&rules),
    ];
    for add in additions {
        let mut secrets = Secrets::default();
        let tool = secrets.admit_tool("get.acme_31415926").unwrap();
        assert_eq!((secrets.find_in_tool(&tool), &*secrets.redact_tool(&tool)), (None, tool.as_str()));
        add(&mut secrets);
        assert_eq!(secrets.admit_tool(tool.as_str()).as_ref(), Some(&tool));
        assert!(secrets.find_in_tool(&tool).is_some());
        assert_eq!(secrets.redact_tool(&tool), "get.[redacted]");
    }
}

#[test]
fn the_shortest_secret_is_found_as_a_whole_text() {
    let secrets = knowing(&["hunte2"]);
    assert_eq!(
        (secrets.find("hunte2"), &*secrets.redact("hunte2")),
        (Some("a registered secret"), "[redacted]")
    );
}

#[test]
fn a_highlighted_secret_is_found_after_a_terminal_code_that_was_cut_short() {
    let secrets = knowing(&[HORSE]);
    for cut in ["\x1b", "\x1b* ", "\x1b[1;", "\u{9b}"] {
        for split in ["\x1b[1;31m\x1b[K", "\u{9b}0m", "\u{200b}"] {
            let text = format!("log {cut}correct-{split}horse-battery end");
            assert_eq!(secrets.redact(&text), format!("log {cut}[redacted] end"));
        }
    }
}

#[test]
fn only_what_could_be_a_tag_is_spared_before_an_images_digest() {
    let redacted = |text| Secrets::default().redact(text);
    assert_eq!(redacted("docker://app:v1.2_rc-3@sha256:0a1b"), "docker://app:v1.2_rc-3@sha256:0a1b");
    assert_eq!(redacted("postgres://app:made-up@db@sha256:0a1b"), "postgres://app:[redacted]@sha256:0a1b");
}
