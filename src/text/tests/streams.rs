//! Secrets in bytes that arrive in pieces.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use crate::text::secrets::unfinished::UnfinishedSecrets;
use crate::text::{Redactor, SecretSearch, Secrets};

const HORSE: &str = "correct-horse-battery";
const HEADER: &str = concat!("-----BEGIN ", "PRIVATE KEY-----");

fn knowing(secret: &str) -> Secrets {
    let mut secrets = Secrets::default();
    secrets.register(secret).unwrap();
    secrets
}

fn may_go_on(text: &str) -> bool {
    UnfinishedSecrets::default().may_end(text, &knowing(HORSE))
}

#[test]
fn a_line_is_awaited_only_if_it_is_long_enough_for_base64() {
    assert!(may_go_on(&format!("{}\n", "G".repeat(24))));
    assert!(!may_go_on("word\n") && !may_go_on("word\nword "));
}

#[test]
fn a_private_key_is_awaited_until_it_ends_or_prose_has_gone_on_for_384_bytes() {
    assert!(may_go_on(&format!("{HEADER}{}", "x, ".repeat(128))));
    assert!(!may_go_on(&format!("{HEADER}{}", "x, ".repeat(129))));
    assert!(may_go_on(&format!("{HEADER}{}", " Qw3rTy8u".repeat(50) + " zZ ")));
    assert!(!may_go_on(&format!("{HEADER}\n-----END PRIVATE KEY----- ")));
}

#[test]
fn a_search_clears_whole_words_and_finds_a_secret_in_them_or_at_the_end() {
    let mut search = SecretSearch::new(knowing(HORSE));
    assert_eq!(search.push(b"one two"), Ok(3));
    assert_eq!(search.finish(), Ok(()));
    assert_eq!(search.push(HORSE.as_bytes()), Ok(HORSE.len()));
    assert_eq!(search.finish(), Err("a registered secret"));
    assert_eq!(search.push(format!("{HORSE} ").as_bytes()), Err("a registered secret"));
}

#[test]
fn a_search_keeps_32_kib_of_a_word_that_reaches_64_and_judges_all_but_the_last_16() {
    let with_secret_at = |start: usize| {
        let mut search = SecretSearch::new(knowing(HORSE));
        let word =
            format!("{}{HORSE}{}", ",".repeat(start), ",".repeat((64 << 10) - start - HORSE.len() - 1));
        assert_eq!(search.push(word.as_bytes()), Ok((64 << 10) - 1));
        search
    };
    assert_eq!(with_secret_at((48 << 10) - 1).push(b","), Err("a registered secret"));
    let mut search = with_secret_at(48 << 10);
    assert_eq!(search.push(b","), Ok(32 << 10));
    assert_eq!(search.finish(), Err("a registered secret"));
}

#[test]
fn a_redactor_writes_its_marker_where_that_fits_and_says_that_it_has() {
    for (secret, expected) in [("hunter2", "*******"), ("hunter2345", "[redacted]")] {
        let mut redactor = Redactor::new(&knowing(secret)).unwrap();
        assert_eq!((redactor.finish(b"plain"), redactor.has_redacted()), (b"plain".to_vec(), false));
        assert_eq!((redactor.finish(secret.as_bytes()), redactor.has_redacted()), (expected.into(), true));
    }
}

#[test]
fn a_redactor_waits_for_an_unfinished_escape_or_an_encoders_next_line_and_no_other() {
    let passed =
        |text: &str| String::from_utf8(Redactor::new(&knowing(HORSE)).unwrap().push(text.as_bytes()));
    let encoded = STANDARD.encode(HORSE);
    assert_eq!(passed("50%z").unwrap(), "50%z");
    assert_eq!(passed("50%6").unwrap(), "50");
    assert_eq!(passed(&format!(": {}\n", &encoded[..16])).unwrap(), ": ");
    let event = format!(": {}\n", &encoded[..15]);
    assert_eq!(passed(&event).unwrap(), event);
}
