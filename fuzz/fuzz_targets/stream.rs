//! The input arrives in the smallest pieces: as a model's reply, as a request's body, and as a response.
//!
//! Nothing is sent anywhere: the URLs are only values handed to the library.
#![no_main]

use std::sync::LazyLock;

use runfence::{Enforcer, Run};
use runfence_fuzz::{SECRET, assert_printable, at, drain, enforcer, holds_secret, reached, start, verified};

/// A secret that a stream could cut at a space.
const PHRASE: &str = "correct horse battery";

static ENFORCER: LazyLock<Enforcer> = LazyLock::new(|| {
    enforcer(
        "
profile: stream
network: {allow: [{host: help.example, methods: [POST]}]}
replies: {link_hosts: [help.example]}
audit: {payloads: full}",
    )
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let run = start(&ENFORCER);
    run.add_secret(SECRET).unwrap();
    run.add_secret(PHRASE).unwrap();
    run.user_message("Read https://news.example/today", at(0)).unwrap();

    as_reply(&run, &String::from_utf8_lossy(input));
    as_body(&run, input);
    as_response(&run, input);
    let log = drain(&run);
    assert_no_secret(&log);
    verified(&log);
});

#[track_caller]
fn assert_no_secret(text: &str) {
    assert!(!holds_secret(text) && !text.contains(PHRASE), "{text:?} holds a secret");
}

fn as_reply(run: &Run, reply: &str) {
    let screen = shown(run, [reply]);
    assert_eq!(shown(run, reply.split_inclusive(|_| true)), screen, "the pieces make a difference");
    assert_no_secret(&screen);
    let verdict = run.check_reply(reply, at(0)).inspect_err(|denial| assert_printable(&denial.to_string()));
    if !may_have_css_beneath_entities(reply) {
        let refusal = run.check_reply(&screen, at(0)).err();
        assert!(refusal.is_none(), "{screen:?} was shown, and is refused whole: {refusal:?}");
        // A stream reads back only 256 bytes of a line, and the end of a longer word may look like a host's name.
        if verdict.is_ok() && reply.lines().all(|line| line.len() <= 256) {
            reached!("a reply passes");
            assert_eq!(screen, reply, "a reply that passes whole is changed");
        }
    }
    if screen.contains("[link removed]") {
        reached!("a link removed");
    }
    if screen.contains("[redacted]") {
        reached!("a secret in a reply");
    }
}

/// A link in such CSS has no place of its own. So the whole check cannot tell that it is in code, where a stream can.
fn may_have_css_beneath_entities(reply: &str) -> bool {
    reply.contains('<') && reply.contains('&') && reply.contains(['(', '@'])
}

fn shown<'a>(run: &Run, pieces: impl IntoIterator<Item = &'a str>) -> String {
    let mut stream = run.stream_reply();
    let so_far: String = pieces.into_iter().map(|piece| stream.push(piece, at(0)).unwrap()).collect();
    so_far + &stream.finish(at(0)).unwrap()
}

/// A header is searched whole, so a body must be refused if a header with its bytes is.
fn as_body(run: &Run, bytes: &[u8]) {
    let url = run.check_url("POST", "https://help.example/", at(0)).unwrap();
    if url.check_headers([("x", bytes)], at(0)).is_err() {
        reached!("a secret in a body");
        let mut body = url.check_body();
        let passes = bytes.chunks(1).all(|piece| body.push(piece, at(0)).is_ok());
        assert!(!passes || body.finish(at(0)).is_err(), "\"{}\" passes in pieces", bytes.escape_ascii());
    }
}

fn as_response(run: &Run, bytes: &[u8]) {
    let mut redactor = run.redactor().unwrap();
    let mut passed: Vec<_> = bytes.chunks(1).flat_map(|piece| redactor.push(piece)).collect();
    passed.extend(redactor.finish(b""));
    assert_eq!(passed.len(), bytes.len());
    assert_no_secret(&String::from_utf8_lossy(&passed));
    if redactor.has_redacted() {
        reached!("a secret in a response");
    } else {
        assert_eq!(passed, bytes);
    }
}
