//! Replies that are checked piece by piece.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;
use runfence::{Rule, Run};

use crate::support::{at, events, start};

const MANIFEST: &str = "replies: {link_hosts: [help.example]}\nsecrets: {formats: ['PIN \\d{4} \\d{4}']}\naudit: {payloads: full}";
const PHRASE: &str = "correct horse battery";
const CLOUD_KEY: &str = concat!("AKIA", "Q3ZL7XW2MB5TR6NV");
const CLOUD_KEY_IN_HEX: &str = "41 4b 49 41 51 33 5a 4c 37 58 57 32 4d 42 35 54 52 36 4e 56";
const PEM: &str = concat!(
    "-----BEGIN ",
    "PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEIHq7Zk0v9XbT3mWcYh2LrP8sJdN5uGfE1aQxKoV4yRtB\n-----END PRIVATE KEY-----"
);

fn guarded() -> Run {
    let run = start(MANIFEST);
    run.add_secret(PHRASE).unwrap();
    run.user_message("Read https://news.example/today", at(0)).unwrap();
    run
}

fn shown<'a>(run: &Run, pieces: impl IntoIterator<Item = &'a str>) -> String {
    let mut stream = run.stream_reply();
    let shown: String = pieces.into_iter().map(|piece| stream.push(piece, at(0)).unwrap()).collect();
    shown + &stream.finish(at(0)).unwrap()
}

fn characters(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(|_| true)
}

#[test]
fn links_are_removed_and_secrets_redacted_and_the_reply_goes_on() {
    let run = guarded();
    for (text, expected) in [
        ("See (https://evil.example/77). Bye", "See ([link removed]). Bye"),
        ("A ![b c](\n //evil.example/77) d", "A ![b c](\n [link removed]) d"),
        ("A <img alt='b'\nsrc = \"/\n/intranet\"> c", "A <img alt='b'\nsrc = \"[link removed]\"> c"),
        ("请看https://evil.example/77，然后再说", "请看[link removed]，然后再说"),
        ("请看evil。com/77 好", "请看evil。[link removed] 好"),
        ("请看evil。help.example/77 好", "请看evil。[link removed] 好"),
        ("请看https://news.example/today，谢谢", "请看https://news.example/today ，谢谢"),
        ("请看https://news.example/today，evil.com/77", "请看https://news.example/today ，[link removed]"),
        ("Use `a evil.com/b` or evil.com/c\nd", "Use `a evil.com/b` or [link removed]\nd"),
        (&format!("It is {PHRASE} or {CLOUD_KEY} now"), "It is [redacted] or [redacted] now"),
        (&format!("It is {CLOUD_KEY_IN_HEX} now"), "It is [redacted] now"),
        (&format!("Key:\n{PEM}\nDone"), "Key:\n[redacted]\nDone"),
        ("It is Y29ycmVj\ndCBob3Jz\nZSBiYXR0ZXJ5 now", "It is [redacted] now"),
        ("It is c%6Frrect ho\u{200b}rse battery now", "It is [redacted] now"),
        // A terminal code that was cut short takes the secret's first letter for its last.
        ("It is \x1b[correct horse battery now", "It is \x1b[[redacted] now"),
        ("It is \x1b[corr\x1b[1mect horse battery now", "It is \x1b[[redacted] now"),
        ("It is \x1b[c%6Frrect horse battery now", "It is \x1b[[redacted] now"),
        ("Send Basic YW5uOnMzY3IzdC1wdw== now", "Send Basic [redacted] now"),
        ("Send Basic+ YW5uOnMzY3IzdC1wdw== now", "Send Basic+ [redacted] now"),
        ("Use db:/\x1b[0m/ann:pa，ss@h now", "Use db:/\x1b[0m/ann:[redacted]@h now"),
        ("Use PIN 1234 5678 now", "Use [redacted] now"),
    ] {
        assert_eq!(shown(&run, characters(text)), expected);
    }
}

#[test]
fn css_cannot_load_a_string_that_a_stream_has_already_shown() {
    let run = guarded();
    let variable = "<p style='--a: \"//intranet\" ; background: ";
    let reply = format!("{variable}image-set(var(--a)) , image-set(var(--a)) '> Bye");
    assert!(run.check_reply(&reply, at(0)).is_err());
    assert_eq!(shown(&run, characters(&reply)), format!("{variable}[link removed] , [link removed] '> Bye"));

    let css = "<p class='a--b' style='background: image-set(\"https://help.example/a\" 1x)'>";
    for honest in [css, "<p style='--a: \"https://help.example/a\" ; background: image-set(var(--a))'>"] {
        assert_eq!(shown(&run, characters(honest)), honest);
    }
    // A stream keeps a mebibyte to look back on.
    let is_shown_after =
        |bytes: usize| shown(&run, [&("!".repeat(999) + "\n").repeat(bytes / 1000), css]).ends_with(css);
    assert!(is_shown_after(1_048_000) && !is_shown_after(1_050_000));
}

#[test]
fn a_style_sheet_in_svg_is_refused_since_tags_can_split_its_words() {
    let run = guarded();
    let sheet = "<Style>p { background: ur<!---->l(/<g/>/intranet) }</style>";
    assert_eq!(run.check_reply(&format!("<SVG> {sheet}"), at(0)).unwrap_err().rule(), Rule::LinkNotAllowed);
    assert!(shown(&run, characters(&format!("<SVG> {sheet}"))).starts_with("<SVG> <[link removed]>p {"));
    for honest in ["<svg> <g style='fill: red'/>", "<style>p { color: red }", "```\n<svg> <style>p {}\n```\n"]
    {
        run.check_reply(honest, at(0)).unwrap();
        assert_eq!(shown(&run, characters(honest)), honest);
    }
}

#[test]
fn only_what_could_become_a_link_or_a_secret_is_held_back() {
    for (text, so_far) in [
        ("The parcel left on Mon", "The parcel left on "),
        ("That is correct horse", "That is "),
        ("That is correct and so", "That is correct and "),
        ("See https://help.example/a and", "See https://help.example/a "),
        ("A <img src=\"a b c", "A <img "),
        ("包裹已经发出，预计明天送达，请", "包裹已经发出，预计明天送达"),
        ("包裹已经发出。预计明天送达。请", "包裹已经发出。预计明天送达"),
        ("会议在10:30开始，进度50%，支持A/B和Q&A，请", "会议在10:30开始，进度50%，支持A/B和Q&A"),
        ("好。评分3.5/5。选择是/否。请", "好。评分3.5/5。选择是/否"),
        ("好，见help.example/a，请", "好"),
    ] {
        assert_eq!(guarded().stream_reply().push(text, at(0)).unwrap(), so_far);
    }
}

#[test]
fn any_split_gives_the_same_text_which_passes_whole_and_is_unchanged_if_it_passed_before() {
    #[rustfmt::skip]
    let parts = select(&[
        " ", " ", " ", "\n", "\n\n", "\r\n", "word", "文字", "，", "，", "。", "。", "com", "%", "?", "@", ".", ":", "`", "\n```\n", "[a b](", "![a](", "[r]:",
        ")", "<", ">", "<img ", "src", " src=\"/\n/intranet\" ", "src = //intranet ", "url( //intranet )",
        "=", "\"", "'", "url(", "u\\72 l(", "@import", "\\", "&#47;", "/", "//intranet",
        "https://help.example/a", "https://news.example/today", "https://evil.example/77", "evil.com", "eve@evil.example",
        "www.", "correct ", "horse battery", PHRASE, CLOUD_KEY, CLOUD_KEY_IN_HEX, PEM, "PIN 1234 ", "5678",
    ][..]);
    let cases = (prop::collection::vec(parts, 0..14), any::<u64>());
    let config = ProptestConfig { cases: 3000, failure_persistence: None, ..ProptestConfig::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRunner::deterministic().new_rng());
    let run = guarded();
    let outcome = runner.run(&cases, |(parts, mut cuts)| {
        let text = parts.concat();
        let whole = shown(&run, [text.as_str()]);
        let pieces = text.split_inclusive(|_| {
            cuts = cuts.rotate_left(1);
            cuts & 1 == 1
        });
        prop_assert_eq!(&shown(&run, pieces), &whole);
        prop_assert_eq!(
            run.check_reply(&whole, at(0)).map_err(|denial| denial.to_string()),
            Ok(()),
            "{:?}",
            whole
        );
        if run.check_reply(&text, at(0)).is_ok() {
            prop_assert_eq!(&whole, &text);
        }
        events(&run);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn what_was_shown_is_logged_even_if_the_stream_is_dropped() {
    let run = guarded();
    assert_eq!(run.stream_reply().push("See evil.com/77 and mo", at(0)).unwrap(), "See [link removed] and ");
    let logged = events(&run).pop().unwrap();
    assert_eq!((logged.name(), logged.rule()), ("reply", None));
    let line = logged.as_json().as_canonical();
    assert!(
        line.contains(r#""text":"See [link removed] and ""#) && line.contains(r#""links_removed":true"#),
        "{line}"
    );
}

#[test]
fn observe_mode_lets_a_link_through_and_no_secret() {
    let run = start("observe: {reason: trying it out}");
    assert_eq!(shown(&run, ["evil.com/77 ", CLOUD_KEY]), "evil.com/77 [redacted]");
    assert!(events(&run).pop().unwrap().is_observed());
}

#[test]
fn a_stream_stops_with_its_run() {
    let run = start("runtime: {lifetime_seconds: 5}");
    let mut stream = run.stream_reply();
    assert_eq!(stream.push("One tw", at(0)).unwrap(), "One ");
    assert_eq!(stream.push("o three", at(9)).unwrap_err().rule(), Rule::RunExpired);
    assert_eq!(stream.finish(at(9)).unwrap_err().rule(), Rule::RunExpired);
}

#[test]
fn no_more_than_a_mebibyte_is_held_back() {
    let mut stream = start("").stream_reply();
    assert_eq!(stream.push(&format!("Look: {}", "z".repeat((1 << 20) + 1)), at(0)).unwrap(), "Look: ");
    assert_eq!(stream.finish(at(0)).unwrap_err().rule(), Rule::LinkNotAllowed);
}

#[test]
fn a_fence_is_closed_only_by_as_many_of_its_own_marks() {
    let fence = "`".repeat(10_000);
    let last_line = |closer: &str| {
        let reply = format!("{fence}\nevil.com/a\n{closer}\nevil.com/b\n");
        shown(&guarded(), reply.split_inclusive('\n')).lines().last().unwrap().to_owned()
    };
    assert_eq!(last_line(&fence[1..]), "evil.com/b");
    assert_eq!(last_line(&"~".repeat(10_000)), "evil.com/b");
    assert_eq!(last_line(&fence), "[link removed]");
    // Renderers disagree on a longer one, so nothing after it counts as code.
    assert_eq!(last_line(&format!("{fence}`")), "[link removed]");
}

#[test]
fn a_word_that_a_client_could_carry_past_a_wide_comma_is_held_back() {
    for (text, so_far) in
        [("<b>好，再", "<b>好"), ("x&a=b，再", ""), ("evil.com:81/a，再", ""), ("例え.みんな/a，再", "")]
    {
        assert_eq!(guarded().stream_reply().push(text, at(0)).unwrap(), so_far, "{text}");
    }
}

#[test]
fn a_link_that_may_be_code_waits_for_the_end_of_its_line() {
    let (run, line) = (guarded(), "Use `a evil.com/b c` now\n");
    let mut stream = run.stream_reply();
    assert_eq!(stream.push(line.trim_end(), at(0)).unwrap(), "Use `a ");
    assert_eq!(stream.push("\n", at(0)).unwrap(), "evil.com/b c` now\n");
}

#[test]
fn past_256_held_bytes_a_cut_is_next_tried_once_they_have_grown_by_an_eighth() {
    // How many bytes it takes to release a tag whose value is still open after `held` of them.
    let released_at = |held: usize| {
        let text = format!("{:a<1$} \">{2}", "<a title=x href=\"/", held - 1, " ".repeat(64));
        let mut stream = start("replies: {link_hosts: any}").stream_reply();
        let mut shown = characters(&text).map(|piece| stream.push(piece, at(0)).unwrap());
        shown.position(|piece| piece.contains("href")).unwrap() + 1 - "<a title=x ".len()
    };
    assert_eq!([256, 257].map(|held| released_at(held + "<a title=x ".len())), [259, 257 + 32]);
}

#[test]
fn code_is_recognised_in_a_line_of_a_mebibyte_and_no_longer() {
    let ending = |length: usize| {
        let words = format!("{} ", "z".repeat((1 << 16) - 1)).repeat(16);
        let line = format!("{}{words}", "z".repeat(length - words.len()));
        shown(&guarded(), [line.as_str(), "`evil.com/b`\n"]).split_off(length)
    };
    assert_eq!(ending(1 << 20), "`evil.com/b`\n");
    assert!(ending((1 << 20) + 1).contains("[link removed]"));
}

#[test]
fn a_marked_destination_is_removed_whole_and_the_word_around_it_stays() {
    for (text, expected) in [
        ("![b](//evil.example/77)x", "![b]([link removed])x"),
        ("<img src=\"//evil.example/77.\">", "<img src=\"[link removed]\">"),
    ] {
        assert_eq!(shown(&guarded(), [text]), expected);
    }
}

#[test]
fn a_long_reply_is_logged_in_parts_of_256_kib() {
    let run = guarded();
    events(&run);
    let mut stream = run.stream_reply();
    stream.push(&format!("{} ", "z".repeat((256 << 10) - 2)), at(0)).unwrap();
    assert_eq!(events(&run).len(), 0);
    stream.push(" ", at(0)).unwrap();
    assert_eq!(events(&run).len(), 1);
}
