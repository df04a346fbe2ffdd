//! What a proxy asks: `inject`, the names that a request gives its server, and secrets in headers and streams.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use proptest::prelude::*;
use runfence::{CheckedUrl, Injection, Manifest, NewChild, Rule, Run};

use crate::support::*;

const SECRET: &str = "tk/9fQ2+Lm7Zx&4Vb8Rw1Ne6";
const PUBLIC: [u8; 4] = [93, 184, 215, 14];

const INJECTING: &str = "
network:
  allow:
    - {host: api.example, methods: [GET, POST, DELETE], schemes: [https, http], private_ranges: [10.0.0.0/8]}
    - {host: api.example, paths: [/v1], inject: {header: Authorization, prefix: 'Bearer ', secret: WIDE}}
    - {host: api.example, paths: [/v1/admin], inject: {header: authorization, secret: NARROW}}
    - {host: '*.example.org', inject: {header: X-Key, secret: ANY}}
    - {host: www.example.org, inject: {header: X-Key, secret: WWW}}
    - {host: www.example.org, inject: {header: X-Team, secret: TEAM}}
";

fn injected(run: &Run, method: &str, url: &str, address: [u8; 4]) -> Vec<String> {
    let route = run.check_url(method, url, at(0)).unwrap().check_addresses([address.into()], at(0)).unwrap();
    route.injections().iter().map(|injection| injection.secret().to_owned()).collect()
}

fn post() -> (Run, CheckedUrl) {
    let run = start(INJECTING);
    run.add_secret(SECRET).unwrap();
    let url = run.check_url("POST", "https://api.example/", at(0)).unwrap();
    drain(&run);
    (run, url)
}

/// Ways in which a server may repeat the secret.
fn echoes() -> Vec<String> {
    let each = |spell: fn(u8) -> String| SECRET.bytes().map(spell).collect::<String>();
    let encoded = STANDARD.encode(format!("Authorization: Bearer {SECRET}, and more"));
    vec![
        SECRET.to_owned(),
        SECRET.to_uppercase(),
        SECRET.replace('/', "\\/"),
        SECRET.replace('&', "&amp;"),
        SECRET.replace('/', "%252F"),
        each(|byte| format!("%{byte:02X}")),
        each(|byte| format!("\\u{byte:04x}")),
        each(|byte| format!("&#x{byte:x};")),
        each(|byte| format!("{byte:02x}")),
        URL_SAFE.encode(format!("a{SECRET}")),
        format!("{}\r\n{}", &encoded[..40], &encoded[40..]),
        format!("{}\\n{}", &encoded[..40], &encoded[40..]),
        encoded,
    ]
}

#[test]
fn a_request_gets_the_secrets_of_the_entries_that_it_matches_and_no_others() {
    let run = start(INJECTING);
    for (method, url, expected) in [
        ("GET", "https://api.example/v1/a", &["WIDE"][..]),
        ("GET", "https://api.example/v1/admin/a", &["NARROW"]),
        ("GET", "https://api.example/v10", &[]),
        ("GET", "https://api.example/v1/../v2", &[]),
        ("GET", "https://api.example/v1/..%2fv2", &[]),
        ("POST", "https://api.example/v1/a", &[]),
        ("GET", "http://api.example/v1/a", &[]),
        ("GET", "https://cdn.example.org/", &["ANY"]),
        ("GET", "https://www.example.org/", &["WWW", "TEAM"]),
    ] {
        assert_eq!(injected(&run, method, url, PUBLIC), expected, "{method} {url}");
    }
    assert!(
        injected(&run, "GET", "https://api.example/v1", [10, 0, 0, 5]).is_empty(),
        "another entry opens it"
    );
}

#[test]
fn what_only_observe_mode_or_the_default_lets_through_gets_no_secret() {
    let observing = start(&format!("observe: {{reason: a test}}{INJECTING}"));
    assert!(injected(&observing, "PUT", "https://www.example.org/", PUBLIC).is_empty());
    let open = start(&INJECTING.replace("network:", "network:\n  default: allow"));
    assert!(injected(&open, "GET", "https://other.example/", PUBLIC).is_empty());
}

#[test]
fn a_child_cannot_add_a_secret_or_send_one_further() {
    let child = manifest(
        "network: {allow: [{host: api.example, inject: {header: Authorization, prefix: 'Bearer ', secret: WIDE}},
            {host: api.example, inject: {header: X-Key, secret: OTHER}}]}",
    );
    let child = start(INJECTING).delegate(NewChild::new("child".parse().unwrap(), child), at(0)).unwrap();
    assert_eq!(child.injections().iter().map(Injection::secret).collect::<Vec<_>>(), ["WIDE"]);
    assert_eq!(injected(&child, "GET", "https://api.example/v1", PUBLIC), ["WIDE"]);
    assert!(injected(&child, "GET", "https://api.example/v2", PUBLIC).is_empty());
}

#[test]
fn a_wrong_inject_is_refused_without_quoting_what_may_be_the_secret() {
    let load = |inject: &str| {
        Manifest::from_yaml(&format!(
            "profile: p\nnetwork: {{allow: [{{host: a.example, inject: {inject}}}]}}"
        ))
    };
    let key = ["ghp_", "R8x2LmQ9vT4bN7cK1pZ6wY3sD5fH0jA8gE2u"].concat();
    for (inject, expected) in [
        (format!("{{header: X-Key, secret: {key}}}"), "looks like a secret"),
        (format!("{{header: X-Key, prefix: {key}, secret: A}}"), "looks like a secret"),
        (key.clone(), "expected a mapping"),
        ("{header: X-Key, secret: $A}".into(), "name of an environment variable"),
        ("{header: 'X-Key:', secret: A}".into(), "not a header's name"),
        ("{header: HOST, secret: A}".into(), "sets or drops this header"),
        ("{header: X-Key, prefix: \"a\\r\\nb: \", secret: A}".into(), "printable ASCII"),
        ("{header: Authorization, prefix: Bearer , secret: A}".into(), "a space must follow"),
        ("{header: X-Key}".into(), "secret"),
    ] {
        let error = load(&inject).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains(&key), "{error}");
    }
    let digest = |inject| load(inject).unwrap().digest();
    assert_eq!(digest("{header: X-Key, secret: A}"), digest("{secret: A, prefix: '', header: x-key}"));
    assert_ne!(digest("{header: X-Key, secret: A}"), digest("{header: X-Key, secret: B}"));
}

#[test]
fn an_injected_secret_must_fit_a_header_and_its_basic_password_is_a_secret_too() {
    let run = start(
        "network: {allow: [{host: a.example, inject: {header: Authorization, prefix: 'Basic ', secret: A}}]}",
    );
    let injection = &run.injections()[0];
    assert!(run.add_injected_secret(injection, "two lines\r\nof-text: 1").is_err());
    let pair = STANDARD.encode("git:correct-horse");
    assert_eq!(run.add_injected_secret(injection, &format!("{pair}\n")).unwrap(), format!("Basic {pair}"));
    assert_eq!(run.redact("It is correct-horse"), "It is [redacted]");
    let remote = format!("https://git:{}@a.example/", Injection::PLACEHOLDER);
    assert_eq!(run.redact(&remote), remote);
}

#[test]
fn a_name_for_the_server_must_be_the_urls_own() {
    let (run, url) = post();
    for name in ["api.example", "API.example.", "api.example:443"] {
        url.check_server_name(name, at(0)).unwrap();
    }
    assert_eq!(drain(&run), "");
    for name in [
        "b.example",
        "api.example:8443",
        "b@api.example",
        "api.example/b",
        "api.example/#b",
        "api.example?",
        "",
    ] {
        let denial = url.check_headers([("Host", name.as_bytes())], at(0)).unwrap_err();
        assert_eq!(denial.rule(), Rule::RequestNotAllowed, "{name}");
        assert!(drain(&run).contains(r#""step":"content""#));
    }
}

#[test]
fn a_header_cannot_override_the_method_with_one_that_is_closed_or_gets_no_secret() {
    let run = start(INJECTING);
    let check = |path: &str, method: &str| {
        let url = run.check_url("GET", &format!("https://api.example{path}"), at(0)).unwrap();
        url.check_headers([("X-HTTP-Method-Override", method.as_bytes())], at(0)).is_ok()
    };
    assert_eq!(
        [check("/", "DELETE"), check("/", "PUT"), check("/v1", "DELETE"), check("/v1", "HEAD")],
        [true, false, false, true]
    );
}

#[test]
fn a_secret_in_a_body_is_refused_before_any_of_it_is_cleared_wherever_it_is_split() {
    let key = ["ghp_", "R8x2LmQ9vT4bN7cK1pZ6wY3sD5fH0jA8gE2u"].concat();
    let basic = format!("Basic {}", STANDARD.encode("user:hunter2-9x"));
    for secret in [SECRET.to_owned(), STANDARD.encode(SECRET), key, basic] {
        // The second has no end of a word, and puts the secret across the edge of what is kept.
        for (before, step) in [("Some words. ".to_owned(), 1), (".".repeat((64 << 10) - 20), 13)] {
            let body = format!("{before}{secret} and more");
            for cut in (before.len()..body.len()).step_by(step) {
                let (run, url) = post();
                let mut check = url.check_body();
                let refused = check.push(&body.as_bytes()[..cut], at(0)).and_then(|held| {
                    assert!(cut - held <= before.len(), "{secret}, cut at {cut}");
                    check.push(&body.as_bytes()[cut..], at(0))?;
                    check.finish(at(0))
                });
                assert_eq!(refused.unwrap_err().rule(), Rule::SecretDetected);
                assert!(check.finish(at(0)).is_err());
                assert_eq!(drain(&run).lines().count(), 1);
            }
        }
    }
}

#[test]
fn a_password_in_a_body_is_refused_though_its_url_begins_in_what_is_cleared() {
    for password_at in [32 << 10, 48 << 10, (64 << 10) - 4] {
        let start = ",".repeat(password_at - "redis://u:".len());
        let body = format!("{start}redis://u:s3cretPw@h/{}", ",".repeat(100 << 10));
        let mut check = post().1.check_body();
        let refusal = body.as_bytes().chunks(4096).find_map(|piece| check.push(piece, at(0)).err());
        assert_eq!(refusal.map(|denial| denial.rule()), Some(Rule::SecretDetected), "{password_at}");
    }
}

#[test]
fn past_256_held_bytes_a_body_is_next_tried_once_they_have_grown_by_an_eighth() {
    let mut check = post().1.check_body();
    // Hex may go on in the next word.
    assert_eq!(check.push(&b"1 ".repeat(400), at(0)).unwrap(), 800);
    assert_eq!(check.push(&b"on ".repeat(33), at(0)).unwrap(), 899);
    assert_eq!(check.push(b" ", at(0)).unwrap(), 0);
    assert_eq!(check.push(b"on ", at(0)).unwrap(), 0);
    assert_eq!(check.push(&b"1 ".repeat(400), at(0)).unwrap(), 800);
    check.finish(at(0)).unwrap();
    assert_eq!(check.push(b"on ", at(0)).unwrap(), 0);
}

#[test]
fn a_body_without_words_is_held_only_so_far() {
    let mut check = post().1.check_body();
    assert!((0..40).all(|_| check.push(&[0xff; 8192], at(0)).unwrap() <= 64 << 10));
}

#[test]
fn each_echo_is_redacted_at_its_own_length_wherever_it_is_split() {
    let (run, _) = post();
    for echo in echoes() {
        let text = [&b"\x00\xff{\"echo\": \""[..], echo.as_bytes(), b"\"}\n"].concat();
        let whole = run.redactor().unwrap().finish(&text);
        assert!(
            whole.len() == text.len() && String::from_utf8_lossy(&whole).contains("[redacted]*"),
            "{echo}"
        );
        for size in 1..text.len() {
            let mut redactor = run.redactor().unwrap();
            let mut shown: Vec<_> = text.chunks(size).flat_map(|piece| redactor.push(piece)).collect();
            shown.extend(redactor.finish(b""));
            // A letter of the marker may happen to be the one that it covers.
            let marker = shown.windows(10).position(|part| part == b"[redacted]").expect(&echo);
            shown[marker..marker + 10].fill(b'*');
            // Base64's padding may pass, and the digit at each edge, which holds a few bits of the secret.
            let passed = shown
                .iter()
                .zip(&whole)
                .zip(&text)
                .filter(|((shown, whole), raw)| shown == raw && whole != raw && **raw != b'=');
            assert!(
                shown.len() == text.len() && passed.count() <= 2,
                "{echo} in {size}s: {}",
                shown.escape_ascii()
            );
        }
    }
}

#[test]
fn a_secret_that_begins_a_longer_one_does_not_hide_it() {
    let run = start("");
    for secret in ["correct-horse", "correct-horse-battery", "horse-stapler"] {
        run.add_secret(secret).unwrap();
    }
    for text in ["correct-horse-battery.", "correct-horse-stapler."] {
        let mut redactor = run.redactor().unwrap();
        let shown: Vec<_> = text.as_bytes().chunks(1).flat_map(|piece| redactor.push(piece)).collect();
        let shown = String::from_utf8(shown).unwrap().replace("[redacted]", "");
        assert_eq!(shown.trim_start_matches('*'), ".");
    }
}

#[test]
fn an_event_or_a_record_is_never_delayed_and_a_known_format_is_not_redacted() {
    let mut redactor = post().0.redactor().unwrap();
    let key = ["ghp_", "R8x2LmQ9vT4bN7cK1pZ6wY3sD5fH0jA8gE2u\n\n"].concat();
    for last in '!'..='~' {
        for event in [
            format!("data: tick {last}\n\n"),
            format!("line {last}\r\n"),
            format!("{{\"a\":\"{last}\"}}"),
            key.clone(),
        ] {
            assert_eq!(redactor.push(event.as_bytes()), event.as_bytes());
        }
    }
    assert!(!redactor.has_redacted() && start("").redactor().is_none());
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn bytes_without_a_secret_pass_unchanged(pieces in prop::collection::vec(
        prop_oneof![prop::collection::vec(any::<u8>(), 0..200), "[tk/9fQ%\\\\&#;u0-7 \n]{0,60}".prop_map(String::into_bytes)],
        0..8,
    )) {
        let mut redactor = post().0.redactor().unwrap();
        let mut shown: Vec<_> = pieces.iter().flat_map(|piece| redactor.push(piece)).collect();
        shown.extend(redactor.finish(b""));
        prop_assert_eq!(shown, pieces.concat());
    }
}

#[test]
fn a_connection_that_is_no_request_is_logged_with_the_rule_that_its_host_breaks() {
    let (run, _) = post();
    for (host, rule) in [
        ("api.example", Rule::RequestNotAllowed),
        ("other.example", Rule::HostNotAllowlisted),
        ("fd00::1", Rule::PrivateAddress),
        (SECRET, Rule::PrivateAddress),
    ] {
        let denial = run.refuse_connection(host, 22, at(0));
        let log = drain(&run);
        assert!(host == SECRET || denial.rule() == rule, "{denial}");
        assert!(
            log.contains(r#""step":"connection""#) && log.contains(r#""port":22"#) && !log.contains(SECRET),
            "{log}"
        );
    }
}

#[cfg(feature = "review")]
#[test]
fn review_names_a_secret_that_goes_further_or_in_the_clear() {
    use runfence::review;
    let with = |entries: &str| {
        manifest(&format!(
            "network: {{allow: [{}]}}",
            entries.replace("KEY", "inject: {header: X-Key, secret: K}")
        ))
    };
    let widens = |old, new| review::diff(&with(old), &with(new)).widens;
    let (plain, part, whole) = (
        "{host: a.example}",
        "{host: a.example}, {host: a.example, paths: [/v1], KEY}",
        "{host: a.example, KEY}",
    );
    assert!(widens(plain, part) && widens(part, whole) && !widens(whole, part) && !widens(part, plain));

    let found =
        |entries| review::lint(&with(entries)).findings.into_iter().filter(|it| it.at.starts_with("network"));
    assert_eq!(found(part).count(), 0, "the narrower entry is not dead");
    let exposed = found("{host: '*.a.example', schemes: [http], methods: [TRACE], KEY}");
    assert_eq!(exposed.filter(|it| it.finding == "exposed_secret").count(), 3);
    assert!(
        format!("{:?}", review::explain(&with(whole))).contains("get the secret `K` in the header `x-key`")
    );
}

#[test]
fn a_route_has_the_parts_of_its_request_and_knows_the_one_that_its_redirect_asks_for() {
    let run =
        start("network: {allow: [{host: a.example, methods: [POST], schemes: [https, http], ports: [81]}]}");
    let route =
        |url| run.check_url("POST", url, at(0)).unwrap().check_addresses([PUBLIC.into()], at(0)).unwrap();
    let (plain, secure) = (route("http://a.example:81/b?c"), route("https://a.example:81/"));
    assert_eq!(
        [plain.host(), plain.authority(), plain.path_and_query()],
        ["a.example", "a.example:81", "/b?c"]
    );
    assert!(secure.uses_tls() && !plain.uses_tls());

    let requests = [
        ("GET", "http://a.example:81/d"),
        ("POST", "http://a.example:81/d"),
        ("GET", "http://a.example:81/e"),
        ("GET", "http://b.example/d"),
    ];
    assert_eq!(
        requests.map(|(method, url)| plain.redirects_to(303, "/d", method, url)),
        [true, false, false, false]
    );
}
