//! The input's lines are a method, a URL, the address that it resolves to, and the places that it redirects to.
//!
//! Nothing is resolved or fetched: all of them are only values handed to the library.
#![no_main]

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use runfence::{CheckedUrl, Denial, Enforcer, Route, Run, ToolCall};
use runfence_fuzz::{assert_printable, at, drain, enforcer, permit, reached, start, verified};
use serde_json::json;
use url::{Host, Url};

const PUBLIC: IpAddr = IpAddr::V4(Ipv4Addr::new(93, 184, 216, 34));

static LISTED: LazyLock<Enforcer> = LazyLock::new(|| {
    enforcer(
        "
profile: listed
network:
  allow: [{host: api.example, methods: [GET, POST], paths: [/v1/a]}, {host: '*.cdn.example'}]
  deny: [up.cdn.example, 8.8.8.0/24]
  max_redirects: 2
replies: {link_hosts: [api.example]}
tools: {allow: [fetch], rules: {fetch: {args: {url: {url: GET}}}}}",
    )
});
static OPEN: LazyLock<Enforcer> = LazyLock::new(|| {
    enforcer(
        "{profile: open, network: {default: allow, deny: [up.cdn.example, 8.8.8.0/24], max_redirects: 2}}",
    )
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let lines: Vec<_> = text.splitn(7, '\n').collect();
    let [method, url, address, locations @ ..] = &lines[..] else { return };
    let address = address.parse().unwrap_or(PUBLIC);

    let (listed, open) = (start(&LISTED), start(&OPEN));
    for (run, is_listed) in [(&listed, true), (&open, false)] {
        if let Err(denial) = follow(run, is_listed, method, url, address, locations) {
            reached!("denied");
            assert_printable(&denial.to_string());
        }
    }
    let as_argument = permit(listed.check_tool(ToolCall::from_value("fetch", &json!({"url": url})), at(0)));
    assert!(as_argument.is_err() || listed.check_url("GET", url, at(0)).is_ok(), "the constraint is looser");
    link(&listed, url);
    verified(&drain(&listed));
});

fn follow(
    run: &Run,
    is_listed: bool,
    method: &str,
    url: &str,
    address: IpAddr,
    locations: &[&str],
) -> Result<(), Denial> {
    let mut route = resolve(run, run.check_url(method, url, at(0))?, address, is_listed)?;
    let first = Url::parse(url).unwrap();
    assert_eq!(route.url(), first.as_str());
    assert!(!route.must_drop_credentials());
    let mut has_left = false;
    for (done, location) in locations.iter().enumerate() {
        let from = Url::parse(route.url()).unwrap();
        let status = [301, 302, 303, 307, 308][location.len() % 5];
        route = resolve(run, route.check_redirect(status, location, at(0))?, address, is_listed)?;
        reached!("redirected");
        assert!(done < 2, "too many redirects");
        let to = from.join(location).unwrap();
        assert_eq!(route.url(), to.as_str());
        let origin = |url: &Url| (url.scheme().to_owned(), name(url).to_owned(), url.port());
        has_left |= origin(&to) != origin(&first);
        assert_eq!(route.must_drop_credentials(), has_left);
    }
    Ok(())
}

fn name(url: &Url) -> &str {
    let host = url.host_str().unwrap();
    host.strip_suffix('.').unwrap_or(host)
}

fn resolve(run: &Run, checked: CheckedUrl, address: IpAddr, is_listed: bool) -> Result<Route, Denial> {
    let (host, port) = (checked.host().to_owned(), checked.port());
    let route = checked.check_addresses([PUBLIC, address], at(0))?;
    let url = Url::parse(route.url()).unwrap();

    // A client that only cuts the text at RFC 3986's delimiters must reach the same place.
    let (scheme, rest) = route.url().split_once("://").unwrap();
    let authority = rest.split(['/', '?', '#']).next().unwrap();
    assert_eq!(authority.strip_suffix(&format!(":{port}")).unwrap_or(authority), url.host_str().unwrap());
    assert!(route.url().bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\'));
    assert!(matches!(port, 80 | 443) && url.port_or_known_default() == Some(port));

    let addresses: Vec<_> = route.addresses().iter().map(|socket| socket.ip()).collect();
    assert!(route.addresses().iter().all(|socket| socket.port() == port));
    assert!(!addresses.is_empty() && !addresses.iter().any(is_closed), "{addresses:?}");
    match url.host().unwrap() {
        Host::Domain(_) => {
            assert_eq!(host, name(&url));
            assert!(host != "up.cdn.example" && host != "localhost" && !host.ends_with(".localhost"));
            assert!(!host.ends_with(['.', '%']) && !host.ends_with(".internal") && !is_closed(&address));
        }
        Host::Ipv4(literal) => assert_eq!(addresses, [literal]),
        Host::Ipv6(literal) => {
            assert!(addresses.iter().all(|ip| ip.to_canonical() == literal.to_canonical()))
        }
    }

    if !is_listed {
        reached!("a public host allowed");
    } else if host == "api.example" {
        reached!("a listed path allowed");
        assert!(scheme == "https" && port == 443 && matches!(route.method(), "GET" | "POST"));
        let mut path = url.path().as_bytes().to_vec();
        for _ in 0..4 {
            assert!(resolved(&path).starts_with(&[b"v1", b"a"]), "{} can leave its prefix", url.path());
            path = percent_decoded(&path);
        }
    } else {
        reached!("a wildcard allowed");
        assert!(scheme == "https" && port == 443 && matches!(route.method(), "GET" | "HEAD"));
        assert!(host.ends_with(".cdn.example") && !host.starts_with('.'));
    }

    let again = run.check_url(route.method(), route.url(), at(0)).expect("the normal form is refused");
    assert_eq!(again.check_addresses([PUBLIC], at(0)).unwrap().url(), route.url());
    Ok(route)
}

/// Some of what must never be reached, by the standard library's account.
fn is_closed(address: &IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            v4.is_private()
                || v4.is_loopback()
                || v4.is_link_local()
                || v4.is_multicast()
                || v4.is_documentation()
                || matches!(v4.octets(), [0 | 240.., ..] | [100, 64..128, ..] | [8, 8, 8, _])
        }
        IpAddr::V6(v6) => {
            v6.is_loopback()
                || v6.is_unspecified()
                || v6.is_multicast()
                || v6.is_unique_local()
                || v6.is_unicast_link_local()
        }
    }
}

/// The segments that a lenient server arrives at.
fn resolved(path: &[u8]) -> Vec<&[u8]> {
    let mut segments = Vec::new();
    for segment in path.split(|byte| matches!(byte, b'/' | b'\\')) {
        match segment.split(|byte| *byte == b';').next().unwrap() {
            b"" | b"." => {}
            b".." => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    segments
}

fn percent_decoded(mut text: &[u8]) -> Vec<u8> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let mut out = Vec::new();
    while let Some(byte) = text.split_off_first() {
        match (byte, text.first().and_then(digit), text.get(1).and_then(digit)) {
            (b'%', Some(high), Some(low)) => {
                out.push((high * 16 + low) as u8);
                text = &text[2..];
            }
            _ => out.push(*byte),
        }
    }
    out
}

/// An image in a reply may load only from a listed host.
fn link(run: &Run, url: &str) {
    let allowed = run.check_reply(&format!("![a]({url})"), at(0)).is_ok();
    // Markdown gives these a meaning, so that the image's address would be another text.
    if !allowed || url.contains(|c: char| c.is_whitespace() || c.is_control() || "&\\()<>".contains(c)) {
        return;
    }
    let page = Url::parse("https://api.example/chat").unwrap();
    if let Ok(image) = page.join(url)
        && matches!(image.scheme(), "http" | "https")
    {
        reached!("an image allowed");
        assert_eq!(name(&image), "api.example");
    }
}
