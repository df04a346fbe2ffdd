//! Links in free text.

use proptest::prelude::*;

use super::{awkward_text, check};
use crate::text::links;

const PLAN: &str = "https://docs.example/plan";

fn found(text: &str) -> Vec<&str> {
    links(text).collect()
}

#[test]
fn every_kind_of_link_is_found_as_written() {
    for link in [
        "https://b.example/x?y=1#z",
        "HTTP://intranet",
        "myapp://open",
        "https:2130706433",
        "//intranet/x",
        "\\\\server\\share",
        "mailto:eve@b.example",
        "tel:+15550100",
        "data:text/html,hi",
        "javascript:alert(1)",
        "www.b.example/x",
        "b.example",
        "t.co",
        "notes.txt",
        "eve@b.example",
        "root@localhost",
        "localhost:3000",
        "пример.рф",
        "例え.みんな",
        "i❤.ws",
        "b.xn--p1ai",
        "b。example/x",
        "www。b。example",
        "https://b。example",
        "a。b。example:81?q=1",
        "ｂ．ｅｘａｍｐｌｅ",
        "例子。中国/x",
        "203.0.113.7",
        "0xcb.0.113.7:8080/x",
        "[2001:db8::1]:80/x",
        "[2001:db8::1]",
        "b\u{200b}.\u{200b}example",
        "b&#46;example",
        "b&period;example",
        "b.&escr;xample",
        "b%2Eexample",
        "b\\.example",
        "b[.]example",
        "b**.**example",
        "https://a.example/wiki/Rust_(language)",
    ] {
        assert_eq!(found(&format!("See {link}, then stop.")), [link]);
    }
}

#[test]
fn numbers_abbreviations_and_sentence_ends_are_no_links() {
    let text = "Pay 98.70, $1,200.50 or 1.234.567,89 € (i.e. 3.5x, e.g. v1.2 or 1.2.3-beta) at 10:30 a.m. or 9.30pm \
        on 2024-05-15 or 15.05.2024. Done. Wait...what? Note:this and/or that, 1/2, 12:30:45, Ph.D. in the U.S.A. \
        @alice said \"no.\" Thanks.🙂 R&D, std::fs, data: 5, 3@4.50 <p>Yes.</p><p>No.</p> Hi.&nbsp;There 你好。今天很好。";
    assert_eq!(found(text), [""; 0]);
}

#[test]
fn punctuation_and_complete_markup_are_taken_off() {
    for form in [
        "URL.",
        "URL?!",
        "(URL).",
        "<URL>",
        "\"URL\",",
        "“URL”",
        "`URL`",
        "URL。",
        "**URL**",
        "_URL_.",
        "**see URL**",
        "[the plan](URL).",
        "**[plan](URL)**",
        "![](URL \"title\")",
        "[plan](<URL>)",
        "[1]: URL",
        "<a href=\"URL\">the plan</a>",
        "<img src='URL'/>",
        "<p>URL</p>",
        "see\u{a0}URL",
    ] {
        assert_eq!(found(&form.replace("URL", PLAN)), [PLAN], "{form}");
    }
}

#[test]
fn the_text_of_a_link_can_be_a_link_too() {
    assert_eq!(found("[docs.example](https://b.example)"), ["docs.example", "https://b.example"]);
    assert_eq!(found("[![a](//a.example/i)](app:open)"), ["//a.example/i", "app:open"]);
    assert_eq!(
        found("<a href=\"//a.example\">b.example</a> <app:open>"),
        ["//a.example", "b.example", "app:open"]
    );
}

#[test]
fn whatever_is_glued_to_a_link_stays_on_it() {
    for form in [
        "URL.b.example",
        "URL?d=secret",
        "URL/",
        "URL,https://b.example",
        "URL(secret)",
        "URL()",
        "URL)secret",
        "URL\"secret",
        "URL\">secret",
        "URL](secret)",
        "URL_",
        "URL*",
        "URL\u{200b}",
        "URL\u{e0041}\u{e0042}",
        "URL&#63",
        "URL|secret",
        "b.example/?URL",
        "view-source:URL",
        "\u{202e}URL",
        "_URL",
    ] {
        let text = form.replace("URL", PLAN);
        assert_eq!(found(&text), [&text], "{form}");
    }
}

#[test]
fn markup_that_carries_on_past_whitespace_or_a_bracket_is_not_the_trusted_link() {
    for form in [
        "[a](URL)@b.example",
        "[a](<URL secret>)",
        "[a](URL\u{a0}secret)",
        "<a href=\"URL\n?secret\">",
        "<a href=\"URL\"secret>",
        "URL</secret>",
        "<a href=\"/\n/b\n.\nexample\">",
    ] {
        let text = form.replace("URL", PLAN);
        assert!(found(&text).iter().any(|link| *link != PLAN), "{form}");
    }
}

#[test]
fn a_strangers_domain_is_part_of_some_link_whatever_surrounds_it() {
    check(3000, (awkward_text(), awkward_text()), |(before, after)| {
        let text = format!("{before}eve.stranger{after}");
        prop_assert!(links(&text).any(|link| link.contains("eve.stranger")));
        Ok(())
    });
}

#[test]
fn long_runs_of_markup_are_read_once() {
    for piece in ["](", "[", "a:", "a=\"\">", "<b>", "*", "1.", "&#", "@", "a。", "。", "a@，", "字，"] {
        assert_eq!(links(&format!("{} {PLAN}", piece.repeat(50_000))).last(), Some(PLAN));
    }
    assert_eq!(links(&"](a.example".repeat(20_000)).count(), 20_000);
}

#[test]
fn an_ideographic_full_stop_ends_a_sentence_unless_a_url_is_around_it() {
    for text in [
        "已更新API。Bob明天确认。",
        "完成了。OK",
        "支持A/B测试。Bob确认。",
        "好。请在下面选择是/否",
        "好。可以吗?我想去",
        "設定｡OKです",
    ] {
        assert_eq!(found(text), [""; 0], "{text}");
    }
    assert_eq!(found("见 docs.example。然后联系 bob@a.example。Thanks"), ["docs.example", "bob@a.example"]);
    for link in [
        "https://docs.example。b。example",
        "www.docs.example。cn",
        "docs.example/a。secret",
        "b。example&sol;x",
    ] {
        assert_eq!(found(link), [link]);
    }
}

#[test]
fn prose_comes_off_a_link_where_it_can_go_nowhere() {
    const KIM: &str = "kim@corp.example";
    for form in [
        "已发给#，请查收",
        "詳細は#まで。",
        "#로 보냈습니다",
        "راسل #، شكرا",
        "लिखें #।",
        "Email:#",
        "进度50%，已把PDF发给#（经理）",
        "👉#👍",
    ] {
        assert_eq!(found(&form.replace('#', KIM)), [KIM], "{form}");
    }
    for form in ["链接：#", "請看#。", "完成了。请看#", "Link:#", "#،"] {
        assert_eq!(found(&form.replace('#', PLAN)), [PLAN], "{form}");
    }
    assert_eq!(
        found("发给kim@corp.example、ann@b.example,cy@b.example"),
        [KIM, "ann@b.example", "cy@b.example"]
    );
    assert_eq!(found("请看https://docs.example，谢谢"), ["https://docs.example"]);
}

#[test]
fn prose_stays_on_a_link_where_a_client_could_send_it_somewhere() {
    for link in [
        "https://docs.example/plan，工资三万",
        "https://docs.example/plan工资三万",
        "https://docs.example，工资.b.example",
        "https://docs.example，工资。中国",
        "https://docs.example，@b.example",
        "www.docs.example，工资.b.example",
        "工资docs.example",
        "工资www.docs.example",
        "b.example工资https://docs.example/plan",
        "kim@corp.c㎝",
        "kim@corp.co\u{3164}m",
        "kim@corp.example工资.com",
        "kim@corp.example?body=工资，三万",
        "sip:kim@corp.example",
        "ékim@corp.example",
    ] {
        assert_eq!(found(link), [link]);
    }
}

#[test]
fn a_word_is_parted_only_where_no_client_would_join_it() {
    for link in ["a.example,b.example", "//b。example", "请看@b.example", "ｂ．ｅｘａｍｐｌｅ"] {
        assert_eq!(found(link), [link]);
    }
}

#[test]
fn only_a_url_with_a_scheme_is_also_read_without_its_prose() {
    assert_eq!(crate::text::links_as_meant("请看a.example/x").collect::<Vec<_>>(), ["请看a.example/x"]);
}

#[test]
fn a_wide_full_stop_ends_no_sentence_after_a_scheme_two_slashes_or_www() {
    let count = |word| crate::text::link_shape::sentences(word).count();
    assert_eq!(["a。b", "https:a。b", "//a。b", "www。b"].map(count), [2, 1, 1, 1]);
}
