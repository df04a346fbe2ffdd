//! Keys that are known by their shape. The samples are put together here, so that no scanner takes them for
//! real.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use super::noise;
use crate::digest::hex;
use crate::text::{SecretRules, Secrets};

fn find(text: &str) -> Option<&'static str> {
    Secrets::default().find(text)
}

fn redact(text: &str) -> String {
    Secrets::default().redact(text).into_owned()
}

fn random(length: usize) -> String {
    STANDARD.encode(noise(length * 2)).chars().filter(char::is_ascii_alphanumeric).take(length).collect()
}

fn jwt() -> String {
    [r#"{"alg":"HS256","typ":"JWT"}"#.as_bytes(), br#"{"sub":"1"}"#, &noise(32)]
        .map(|part| URL_SAFE_NO_PAD.encode(part))
        .join(".")
}

fn pem(label: &str, body: &str) -> String {
    format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----")
}

fn samples() -> Vec<(&'static str, String)> {
    let key = |prefix: &str, length| format!("{prefix}{}", random(length));
    let body = format!("{}\n{}==", random(64), random(10));
    let mut samples = vec![
        ("an AWS access key", key("AKIA", 16).to_uppercase()),
        ("an AWS access key", key("ASIA", 16).to_uppercase()),
        ("a GitHub token", key("github_pat_", 22) + &key("_", 59)),
        ("a GitLab token", key("glpat-", 20)),
        ("a GitLab token", key("glrt-", 30) + ".01.1a2b3c4d5"),
        ("a Slack token", key(&format!("xoxb-{0}-{0}-", 1_234_567_890), 24)),
        ("a Slack token", key("xoxe.xoxp-1-", 160)),
        ("a Stripe key", key("sk_live_", 24)),
        ("a Stripe key", key("rk_test_", 99)),
        ("an OpenAI key", key("sk-", 48)),
        ("an OpenAI key", key("sk-proj-", 70) + &key("_-", 80)),
        ("an Anthropic key", key("sk-ant-api03-", 93) + "AA"),
        ("a Google API key", key("AIza", 33) + "-_"),
        ("an npm token", key("npm_", 36)),
        ("an xAI key", key("xai-", 80)),
        ("a Replicate token", key("r8_", 37)),
        ("a Figma token", key("figd_", 40)),
        ("a Supabase token", format!("sbp_{}", hex(&noise(20)))),
        ("a Tailscale key", key("tskey-auth-", 17) + &key("-", 32)),
        ("a Discord webhook", key("discord.com/api/webhooks/123456789012345678/", 68)),
        ("a PyPI token", key("pypi-", 85)),
        ("a Hugging Face token", key("hf_", 34)),
        ("a SendGrid key", key("SG.", 22) + &key(".", 43)),
        ("a JSON Web Token", jwt()),
        ("a JSON Web Token", format!("{}..{1}.{1}.{1}", jwt().split('.').next().unwrap(), random(16))),
        ("a private key", pem("PRIVATE KEY", &body)),
        ("a private key", pem("RSA PRIVATE KEY", &format!("Proc-Type: 4,ENCRYPTED\n\n{body}"))),
        ("a private key", pem("PGP PRIVATE KEY BLOCK", &body)),
        ("a runfence credential", key("rfcred.", 40)),
        ("a runfence approval", key("rfappr.", 200) + &key(".", 43)),
        ("a runfence approval", key("rfbind.", 40)),
        ("a runfence key", key("rfkey.", 40)),
    ];
    samples
        .extend(["ghp_", "gho_", "ghu_", "ghs_", "ghr_"].map(|prefix| ("a GitHub token", key(prefix, 36))));
    samples
}

#[test]
fn each_format_is_named_and_replaced_whole() {
    for (kind, key) in samples() {
        for (before, after) in [
            ("", ""),
            ("Use ", ". Then"),
            ("KEY=\"", "\""),
            ("https://a.example/", "?x"),
            ("a\\n", "\\n"),
            ("\x1b[1;31m", "\x1b[0m"),
        ] {
            let text = format!("{before}{key}{after}");
            assert_eq!(find(&text), Some(kind), "{text}");
            assert_eq!(redact(&text), format!("{before}[redacted]{after}"));
        }
    }
}

#[test]
fn each_format_is_found_under_escapes() {
    for (_, key) in samples() {
        let every_byte: String = key.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let as_form: String = url::form_urlencoded::byte_serialize(key.as_bytes()).collect();
        for spelling in [every_byte.replace('%', "%25"), every_byte, as_form, key.replace('\n', "\\n")] {
            assert_eq!(redact(&format!("?q=a%20{spelling}&b")), "?q=a%20[redacted]&b", "{spelling}");
        }
    }
}

#[test]
fn a_list_of_keys_keeps_its_lines() {
    let keys: Vec<_> = samples().into_iter().map(|(_, key)| key).collect();
    assert_eq!(redact(&keys.join("\n")), vec!["[redacted]"; keys.len()].join("\n"));
}

#[test]
fn a_key_that_runs_into_the_next_hides_none_of_it() {
    let block = pem("PRIVATE KEY", &random(64));
    assert_eq!(redact(&format!("ghs_12345_{}", jwt())), "[redacted]");
    assert_eq!(redact(&format!("ghp_{}{block}", random(36))), "[redacted]");
    assert_eq!(redact(&format!("npm_{}rfcred.{}", random(36), random(40))), "[redacted]");
}

#[test]
fn a_credential_needs_forty_characters_and_no_word_boundary() {
    assert_eq!(find(&format!("rfcred.{}", random(39))), None);
    assert_eq!(redact(&format!("xrfcred.{}", "a".repeat(40))), "x[redacted]");
}

#[test]
fn an_unsigned_token_is_found() {
    let token = jwt();
    let unsigned = token.trim_end_matches(|c| c != '.');
    assert_eq!(redact(&format!("a {unsigned} b")), "a [redacted] b");
}

#[test]
fn a_private_key_without_its_end_loses_its_body_and_no_more() {
    let start = format!("-----BEGIN {} KEY-----", "EC PRIVATE");
    let cut = format!("{start}\nComment: x\n\n{0}\n{0}\nAb3", random(64));
    assert_eq!(redact(&cut), "[redacted]");
    assert_eq!(redact(&format!("{cut}\n\nThat is all.")), "[redacted]\n\nThat is all.");
    assert_eq!(find(&format!("It begins with {start} and is short.")), None);
}

#[test]
fn ordinary_text_raises_no_alarm() {
    for text in [
        "550e8400-e29b-41d4-a716-446655440000",
        "Commit 3f786850e387550fdab836ed7e6dc881de23001b is live.",
        "Order 114-3941689-8772232 to GB29NWBK60161331926819",
        "task-management-system-overview",
        "pip install sk-learn and read on",
        "sk-ant-colony-optimization-in-2024",
        "sk-proj-management-handbook-for-teams",
        "npm_config_registry_url_for_the_whole_company",
        "hf_hub_download_with_retries_and_a_timeout",
        "xoxb-your-bot-token-goes-here",
        "SG.getConfiguration().value",
        "ASIA-PACIFIC-REGIONAL-SALES and EURASIAPACIFICOPERATION",
        "ASIAPACIFICOPERATIONS2024",
        "eyJhbGciOiJIUzI1NiJ9.json is a file",
        concat!("sk_", "test_placeholder"),
        &format!("task-{}", hex(&noise(20))),
        &format!("disk_test_{}", hex(&noise(20))),
        &format!("pk_live_{}", random(24)),
        &pem("CERTIFICATE", &random(64)),
        &pem("PUBLIC KEY", &random(64)),
    ] {
        assert_eq!(find(text), None, "{text}");
    }
}

#[test]
fn megabytes_of_encoded_data_raise_no_alarm() {
    let data = noise(3 << 20);
    let standard = STANDARD.encode(&data);
    let lines = standard.as_bytes().chunks(76).collect::<Vec<_>>().join(&b'\n');
    for text in [&standard, &URL_SAFE_NO_PAD.encode(&data), str::from_utf8(&lines).unwrap()] {
        assert_eq!(find(text), None);
    }
}

#[test]
fn a_short_prefix_deep_inside_encoded_data_is_chance() {
    let data = URL_SAFE_NO_PAD.encode(noise(300));
    assert_eq!(find(&format!("{data}-sk-{}_{data}", random(48))), None);
    assert_eq!(find(&format!("{data}\nsk-{}", random(48))), Some("an OpenAI key"));
    assert_eq!(find(&format!("{}sk-{}", "folder/".repeat(30), random(48))), Some("an OpenAI key"));
}

#[test]
fn a_flood_of_prefixes_is_read_once() {
    for prefix in
        ["-eyJ", "-sk-ant", "_hf", "-AIza", "-BEGIN ", "%", "&#", "a://b:", "Basic ", "\x1b[", "41 "]
    {
        let text = prefix.repeat(50_000);
        assert_eq!(find(&redact(&text)), None);
    }
    let header = format!("-BEGIN {} KEY----- ", "PRIVATE");
    assert_eq!(find(&header.repeat(20_000)), None);
    assert_eq!(
        redact(&format!("{header}{} ", random(40)).repeat(2_000)).matches("[redacted]").count(),
        2_000
    );
}

#[test]
fn each_format_is_found_beneath_encodings_and_their_layers() {
    let spaced = |text: &str, separator: &str| {
        text.bytes().map(|byte| format!("{byte:02X}")).collect::<Vec<_>>().join(separator)
    };
    let percent = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    for (kind, key) in samples() {
        let base64 = STANDARD.encode(&key);
        let between = |filler: &str| key.chars().map(String::from).collect::<Vec<_>>().join(filler);
        let wrapped = base64.as_bytes().chunks(76).collect::<Vec<_>>().join(&b"\r\n"[..]);
        for spelling in [
            URL_SAFE_NO_PAD.encode(&key),
            hex(key.as_bytes()),
            spaced(&key, " "),
            spaced(&key, ":"),
            format!("0x{}", spaced(&key, ", 0x")),
            STANDARD.encode(&base64),
            STANDARD.encode(hex(key.as_bytes())),
            hex(base64.as_bytes()),
            percent(&STANDARD.encode(percent(&key))),
            between("\u{200b}"),
            between("\u{E0041}"),
            between("\x1b[m\x1b[K"),
            String::from_utf8(wrapped).unwrap(),
            base64,
        ] {
            assert_eq!(find(&spelling), Some(kind), "{spelling}");
            assert_eq!(redact(&format!("It is ({spelling}).")), "It is ([redacted]).", "{spelling}");
        }
        for before in ["a ", "ab ", "abc "] {
            assert_eq!(find(&STANDARD.encode(format!("{before}{key} and more"))), Some(kind), "{key}");
        }
    }
}

#[test]
fn a_key_is_found_after_any_terminal_code() {
    let key = format!("ghp_{}", random(36));
    for code in
        ["\x1b[K", "\x1b[?25l", "\x1b[2J", "\x1b(B", "\x1bM", "\u{9b}0m", "\\u001b[K", "\\033[1m", "^[[K"]
    {
        assert_eq!(redact(&format!("x{code}{key}")), format!("x{code}[redacted]"));
    }
}

#[test]
fn an_encoded_key_is_found_where_a_terminal_code_would_take_its_first_letter() {
    // `ghp_abcdefghijklmnopqrstuvwxyz0123456789`, in base64 and with an escape.
    let encoded = concat!("Z2hwX2FiY2RlZmdoaWprbG1u", "b3BxcnN0dXZ3eHl6MDEyMzQ1Njc4OQ==");
    let escaped = concat!("%67hp_", "abcdefghijklmnopqrstuvwxyz0123456789");
    for text in [encoded, escaped] {
        for code in ["\x1b", "\x1b ", "\x1b["] {
            assert_eq!(find(&format!("{code}{text}")), Some("a GitHub token"), "{code:?}{text}");
        }
    }
}

#[test]
fn a_placeholder_is_no_key_and_a_vendors_example_is_one() {
    for prefix in ["sk-", "ghp_", "sk-ant-api03-", "glpat-", "sk_live_", "xoxb-"] {
        for body in ["x".repeat(40), "0".repeat(40), "<your key>".into(), "${API_KEY}".into()] {
            assert_eq!(find(&format!("{prefix}{body}")), None, "{prefix}{body}");
        }
    }
    assert_eq!(find(&format!("AKIA{}", "X".repeat(16))), None);
    assert_eq!(find(concat!("AKIA", "IOSFODNN7EXAMPLE")), Some("an AWS access key"));
    assert_eq!(find(concat!("ghp_", "abcdefghijklmnopqrstuvwxyz0123456789")), Some("a GitHub token"));
    for body in
        ["...", "AAAA", "<your key>", "${PRIVATE_KEY}", &"X".repeat(64), "' + readTheKeyFromDisk() + '"]
    {
        assert_eq!(find(&pem("PRIVATE KEY", body)), None, "{body}");
    }
}

#[test]
fn a_password_in_a_url_goes_and_the_rest_stays() {
    for (start, password, end) in [
        ("postgres://shop:", "password", "@db.example/shop"),
        ("redis://:", "s3cret", "@cache.example:6379"),
        ("https://ann%40a.example:", "p%40ss", "@b.example/?to=c@d.example"),
        ("amqp://app:", "p@ss", "@[::1]:5672"),
        ("mongodb+srv://app:", "Ab3/x#9Z", "@db.example"),
        ("mysql://${USER:-app}:", "12345", "@db.example"),
        ("jdbc:postgresql://db.example/shop?user=app&password=", "p%26ss", "&ssl=true"),
        ("jdbc:sqlserver://db.example;user=app;Password=", "s3cret", ";encrypt=true"),
        ("[here](https://a.example/in?password=", "s3cret", ")."),
    ] {
        assert_eq!(redact(&format!("{start}{password}{end}")), format!("{start}[redacted]{end}"));
    }
    for stand_in in
        ["", "****", "<password>", "${PASSWORD}", "${PASSWORD:-}", "$PASSWORD", "{password}", "%s"]
    {
        assert_eq!(find(&format!("postgres://shop:{stand_in}@db.example/shop")), None, "{stand_in}");
        assert_eq!(find(&format!("postgres://db.example/shop?password={stand_in}")), None, "{stand_in}");
    }
    for text in [
        "https://registry.example:8443/@scope/name",
        "http://[::1]:80/a@b",
        "scheme://user[:password]@host",
        "postgres://${USER:-app}:${PASSWORD}@db",
        "docker://alpine:3@sha256:0a1b",
        "https://a.example/?show_password=true&pwd=1234",
        "https://a.example/?password={{ secret }} or ?password=abc",
        "https://a.example/?password=[redacted]",
    ] {
        assert_eq!(find(text), None, "{text}");
    }
}

#[test]
fn basic_credentials_count_and_a_bearer_value_only_in_a_known_format() {
    let basic = |pair: &str| format!("authorization: basic {}", STANDARD.encode(pair));
    assert_eq!(redact(&basic("ann:hunter2")), "authorization: basic [redacted]");
    assert_eq!(redact(&basic("a-key-as-the-name:")), "authorization: basic [redacted]");
    for text in [basic("ann:<password>"), "Basic realm=\"shop\"".into(), format!("Bearer {}", random(40))] {
        assert_eq!(find(&text), None, "{text}");
    }
    assert_eq!(redact(&format!("Bearer {}", jwt())), "Bearer [redacted]");
}

fn github_token() -> String {
    format!("ghp_{}", random(36))
}

#[test]
fn an_encoded_key_is_found_whatever_lies_at_the_edges_of_its_encoding() {
    let (key, encoded) =
        (github_token(), |before: &[u8]| STANDARD.encode([before, github_token().as_bytes()].concat()));
    for text in [format!("x{}", encoded(b"k=")), encoded(b"k=") + "A", encoded(b"ab"), encoded(&[0xff; 3])] {
        assert_eq!(find(&text), find(&key), "{text}");
    }
    assert_eq!(find(&encoded(b"abcdefgh")), None);
}

#[test]
fn a_short_marker_needs_a_body_that_is_not_there_by_chance() {
    let letters: String = random(80).chars().filter(char::is_ascii_alphabetic).take(23).collect();
    assert_eq!(find(&format!("s.{letters}7")), Some("a Vault token"));
    assert_eq!(find(&format!("s.{letters}x")), None);
    assert_eq!(find(&format!("EAAA{}", random(30))), Some("a Square token"));
    assert_eq!(find(&format!("EAAA{}AAA", random(30))), None);
    assert_eq!(find("EAAA-colony-optimization-2024"), None);
}

#[test]
fn a_web_token_begins_a_word_and_has_more_than_a_header() {
    let token = jwt();
    let header = token.split('.').next().unwrap();
    for text in [format!("x{token}"), format!("{header}.a.b"), format!("{header}.xxxxxxxxxx.xxxxxxxxxx")] {
        assert_eq!(find(&text), None, "{text}");
    }
}

#[test]
fn a_private_key_is_told_from_prose_by_its_lines() {
    let (header, prose, line) = (concat!("-----BEGIN ", "PRIVATE KEY-----"), "x, ".repeat(70), random(64));
    assert_eq!(redact(&pem("PRIVATE KEY", "Qw3rTy8u\nZx9cVb2n")), "[redacted]");
    assert_eq!(find(&pem("PRIVATE KEY", "insert your key here")), None);
    for rest in [format!("{prose}{line}"), format!(" br A{}", &line[..19]), format!("\na1{}", &line[..18])] {
        assert_eq!(redact(&format!("{header}{rest}")), "[redacted]", "{rest}");
    }
    assert_eq!(redact(&format!("{header}\n{line} {prose}{line}")), format!("[redacted] {prose}{line}"));
}

#[test]
fn a_signed_url_excuses_only_its_own_key_id_and_session_token() {
    let id = format!("AKIA{}", random(16).to_uppercase());
    let signed = format!("https://b.example/x?AWSAccessKeyId={id}&Signature={}", random(20));
    assert_eq!(find(&format!("{signed}&SecurityToken={}", jwt())), None);
    assert_eq!(find(&format!("{signed}&SecurityToken={id}")), Some("an AWS access key"));
    assert_eq!(find(&signed.replace('&', " &")), Some("an AWS access key"));
}

#[test]
fn a_redirect_may_carry_a_key_of_its_own_and_not_the_requests() {
    let url = |key: &str| format!("https://b.example/x?key={key}");
    let (own, other) = (url(&github_token()), url(&format!("npm_{}", random(36))));
    assert_eq!(Secrets::default().find_in_redirect(&own, &other), None);
    assert_eq!(Secrets::default().find_in_redirect(&own, &own), Some("a GitHub token"));
}

#[test]
fn a_manifests_format_has_512_bytes_and_matches_from_8_to_1024() {
    let loads = |pattern: &str| SecretRules::default().add_format(pattern).is_ok();
    assert_eq!([512, 513].map(|length| loads(&"a".repeat(length))), [true, false]);
    assert_eq!(["a{7}", "a{8}", "a{8,1024}", "a{8,1025}"].map(loads), [false, true, true, false]);
}

#[test]
fn filler_after_a_formats_prefix_is_no_secret_and_a_bare_prefix_is_one() {
    let is_found = |pattern: &str, text: &str| {
        let (mut rules, mut secrets) = (SecretRules::default(), Secrets::default());
        rules.add_format(pattern).unwrap();
        secrets.set_rules(&rules.into());
        secrets.find(text).is_some()
    };
    assert!(!is_found("longprefix_[a-z]{8}", "longprefix_xxxxxxxx") && !is_found("[a-z]{8}", "xxxxxxxx"));
    assert!(is_found("longprefix_[a-z]{0,8}", "longprefix_"));
}
