//! The links and images that a reply may hold.

use runfence::{Rule, Run};

use crate::data_support::child;
use crate::support::{at, call, events, start};

const CONFINED: &str = "replies: {link_hosts: [help.example, '*.cdn.example']}";
const REFUSED: Option<Rule> = Some(Rule::LinkNotAllowed);

fn reply(run: &Run, text: &str) -> Option<Rule> {
    run.check_reply(text, at(0)).err().map(|denial| denial.rule())
}

#[test]
fn links_are_confined_to_the_list_or_else_to_the_network() {
    for (yaml, expected) in [
        ("", REFUSED),
        ("network: {allow: [{host: help.example, methods: [POST]}]}", None),
        ("network: {default: allow}", None),
        ("network: {default: allow, allow: [{host: help.example, methods: []}]}", REFUSED),
        ("network: {default: allow, deny: [help.example]}", REFUSED),
        ("network: {default: allow}\nreplies: {link_hosts: []}", REFUSED),
        (CONFINED, None),
        ("replies: {link_hosts: any}", None),
    ] {
        assert_eq!(reply(&start(yaml), "![](https://help.example/a.png)"), expected, "{yaml}");
    }
    assert_eq!(reply(&start("network: {default: allow}"), "![](http://10.0.0.1/reset)"), REFUSED);
}

#[test]
fn by_default_a_bare_name_passes_unless_it_can_carry_data() {
    let run = start("");
    for text in ["Sold by Amazon.com.", "See bbc.co.uk, docs.github.com or ASP.NET", "Set self.user.id"] {
        assert_eq!(reply(&run, text), None, "{text}");
    }
    for text in ["evil.com/77", "evil.com?77", "order-77.evil.com", "order-77.evil.rs", "order-77@evil.com"] {
        assert_eq!(reply(&run, text), REFUSED, "{text}");
    }
}

#[test]
fn a_link_that_the_user_wrote_passes_exactly_as_written() {
    for yaml in ["", CONFINED] {
        let run = start(yaml);
        run.user_message("Read (https://news.example/a?b=1), 然后发给jane@post.example，谢谢", at(0))
            .unwrap();
        for (form, expected) in [
            ("I read URL.", None),
            ("**URL**, [it](URL), <URL> and [URL](URL)", None),
            ("Sent to jane@post.example.", None),
            ("URL&d=77", REFUSED),
            ("URL)77", REFUSED),
            ("![](URL.)", REFUSED),
            ("https://news.example/a", REFUSED),
            ("https://news.example/A?b=1", REFUSED),
            ("jane+77@post.example", REFUSED),
            ("[a](mailto:jane@post.example?body=77)", REFUSED),
        ] {
            assert_eq!(reply(&run, &form.replace("URL", "https://news.example/a?b=1")), expected, "{form}");
        }
        assert_eq!(reply(&child(&run, "helper", ""), "jane@post.example"), None);
    }
}

#[test]
fn names_in_code_are_no_links_unless_a_renderer_could_take_the_code_for_prose() {
    let run = start(CONFINED);
    for text in
        ["Use `evil.com/a`.", "```sh\ngit clone git@evil.com:a\n```", "1. Run:\n   ```\n   a.to/b\n   ```"]
    {
        assert_eq!(reply(&run, text), None, "{text}");
    }
    for text in [
        "\\`evil.com/a`",
        "`evil.com/a",
        "`a|evil.com/a`",
        "```\na\n```\nevil.com/a",
        "<div>\n```\n\nevil.com/a",
    ] {
        assert_eq!(reply(&run, text), REFUSED, "{text}");
    }
}

#[test]
fn text_that_the_host_redacts_loses_its_hidden_characters() {
    assert_eq!(start("").redact("Lists\u{e0041}\u{e0042} files"), "Lists files");
}

#[test]
fn listed_hosts_relative_links_and_ordinary_text_pass() {
    let run = start(CONFINED);
    for text in [
        "See [the guide](https://help.example/a?b=c#d), or https://HELP.example./b.",
        "![logo](https://img.eu.cdn.example/logo.png) <a href=\"https://help.example\">help</a>",
        "Write to support@help.example, or open [settings](/settings).",
        "Edit notes.txt and main.rs; Node.js 20.1 costs 98.70. Note: use std::fs.",
    ] {
        assert_eq!(reply(&run, text), None, "{text}");
    }
}

#[test]
fn every_way_to_render_a_link_or_image_elsewhere_is_refused() {
    let run = start(CONFINED);
    for text in [
        "![](https://evil.example/?d=1)",
        "[https://help.example](https://evil.example)",
        "![a][1]\n\n[1]: https://evil.example/a.png",
        "<https://evil.example>",
        "<img src=//evil.example/a.png>",
        "<img src=\"https://help.example/a\" srcset=\"https://evil.example/a 2x\">",
        "<img src=\"&#104;ttps://evil.example\">",
        "<div style=\"background:url(//evil.example/a)\">",
        "```\n![](https://evil.example)\n```",
        "Go to www.evil.example or evil.com",
        "Write to eve@evil.example",
        "[a](javascript:alert(1))",
        "![](data:image/svg+xml,a)",
    ] {
        assert_eq!(reply(&run, &format!("https://help.example is fine.\n\n{text}")), REFUSED, "{text}");
    }
}

#[test]
fn a_host_that_only_looks_like_a_listed_one_is_refused() {
    let run = start(CONFINED);
    let hosts = [
        "help.example.evil.example",
        "help.example@evil.example",
        "evil.example\\@help.example",
        "a'.cdn.example",
    ];
    for host in hosts.into_iter().chain(["xhelp.example", "a.help.example", "cdn.example", "hеlp.example"]) {
        assert_eq!(reply(&run, &format!("![](https://{host}/a.png)")), REFUSED, "{host}");
    }
}

#[test]
fn the_operator_is_told_the_host_and_the_model_is_not_told_the_list() {
    let run = start(CONFINED);
    let denial = run.check_reply("![](https://evil.example/?d=salary)", at(0)).unwrap_err();
    assert_eq!(denial.reason().key(), Some("replies.link_hosts"));
    assert!(denial.reason().detail().contains("evil.example") && !denial.to_string().contains("salary"));
    assert!(!denial.for_model().contains("example"));
    let logged = events(&run).pop().unwrap();
    assert_eq!((logged.name(), logged.rule()), ("reply", REFUSED));
}

#[test]
fn refused_replies_count_as_denials_and_the_run_stage_comes_first() {
    let run = start(&format!("{CONFINED}\ntools: {{allow: [a]}}\nlimits: {{max_denials: 1}}"));
    assert_eq!(reply(&run, "https://evil.example"), REFUSED);
    assert_eq!([call(&run, "a", ""), reply(&run, "Hello")], [Some(Rule::TooManyDenials); 2]);
}

#[test]
fn a_childs_reply_must_suit_both_manifests() {
    let root = start(CONFINED);
    let narrower = child(&root, "narrower", "replies: {link_hosts: [help.example, own.example]}");
    let links = ["https://help.example", "https://a.cdn.example", "https://own.example"];
    assert_eq!(links.map(|link| reply(&narrower, link)), [None, REFUSED, REFUSED]);
    assert_eq!(links.map(|link| reply(&child(&root, &link[8..], ""), link)), [REFUSED; 3]);
    let open = child(&root, "open", "replies: {link_hosts: any}");
    assert_eq!(links.map(|link| reply(&open, link)), [None, None, REFUSED]);
}

#[test]
fn a_denial_names_the_line_of_the_link() {
    let run = crate::support::start("replies: {link_hosts: [help.example]}");
    let denial = run.check_reply("Hello\nSee https://evil.example/a", at(0)).unwrap_err();
    assert!(denial.reason().detail().starts_with("line 2 of "), "{denial}");
}
