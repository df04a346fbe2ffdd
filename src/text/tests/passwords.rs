//! Passwords in URLs and headers, and the texts that only look like one.

use crate::text::Secrets;

#[track_caller]
fn assert_found(is_secret: bool, texts: &[&str]) {
    for text in texts {
        assert_eq!(Secrets::default().find(text).is_some(), is_secret, "{text}");
    }
}

#[test]
fn a_password_lies_between_the_name_and_the_host() {
    assert_found(true, &["db://[redacted]:hunter2@host", "db://ann:ab:cd@host"]);
    assert_found(false, &["https://a.example/b:cd@host", "https://intranet:8080,bob@a.example"]);
}

#[test]
fn only_a_generated_password_may_hold_a_slash() {
    assert_found(true, &["db://ann:Abc1/d@host"]);
    assert_found(false, &["db://ann:abc/D1@host", "db://a.example:Abc1/d@host", "db://ann:Ab1://x@host"]);
}

#[test]
fn a_stand_in_is_no_password_even_when_encoded() {
    assert_found(false, &["db://ann:%3Cpassword%3E@host", "db://ann:$DB_PASS@host"]);
    assert_found(true, &["db://ann:$ecret1@host"]);
}

#[test]
fn credentials_follow_the_word_basic_and_a_gap() {
    assert_found(true, &["Basic YW5uOnMzY3IzdC1wdw=="]);
    assert_found(false, &["Masic YW5uOnMzY3IzdC1wdw==", "BasicYW5uOnMzY3IzdC1wdw=="]);
}
