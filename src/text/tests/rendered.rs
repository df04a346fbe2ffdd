//! What a renderer could link to or fetch.

use proptest::prelude::*;
use url::Url;

use super::{awkward_text, check, urls};
use crate::text::{Form, rendered_links, written_links};

/// The host of each destination, or `None` for one that is no plain http(s) URL.
fn hosts(text: &str) -> Vec<Option<String>> {
    let host = |link: &String| {
        let url = Url::parse(link)
            .ok()
            .filter(|url| url.scheme().starts_with("http") && url.username().is_empty())?;
        url.host_str().filter(|_| !link.contains(['\\', ' '])).map(str::to_owned)
    };
    urls(text).iter().map(host).collect()
}

/// Whether a list of `docs.example` and all beneath it would let `text` through.
fn passes(text: &str) -> bool {
    hosts(text)
        .iter()
        .all(|host| host.as_ref().is_some_and(|it| it == "docs.example" || it.ends_with(".docs.example")))
}

#[test]
fn destinations_come_as_absolute_urls() {
    for (text, link) in [
        ("See https://b.example/x?y=1.", "https://b.example/x?y=1"),
        ("![a](https://b.example/i.png \"t\")", "https://b.example/i.png"),
        ("![a](//intranet/i)", "https://intranet/i"),
        ("![a][r]\n\n[r]:\n  <//intranet/i j>", "https://intranet/i%20j"),
        ("<http://b.example:8080/x>", "http://b.example:8080/x"),
        ("http://[2001:db8::1]", "http://[2001:db8::1]"),
        ("Go to www.b.example.", "https://www.b.example"),
        ("Go to b.example/x, now", "https://b.example/x"),
        ("Go to b.example?q=1", "https://b.example?q=1"),
        ("Go to (Shop.COM).", "https://Shop.COM"),
        ("A shop.de-based firm", "https://shop.de"),
        ("见 shop.com获取", "https://shop.com"),
        ("见 shop.com。然后", "https://shop.com"),
        ("пример.рф", "https://пример.рф"),
        ("203.0.113.7:81/x", "https://203.0.113.7:81/x"),
        ("Ask john.me@b.example.", "https://b.example"),
        ("[Eve](mailto:eve@b.example?subject=hi)", "https://b.example"),
        ("[a](javascript:alert(1))", "javascript:alert(1)"),
        ("<img src=\"data:image/png;base64,AAAA\">", "data:image/png;base64,AAAA"),
        ("<app:open>", "app:open"),
        ("ftp://intranet/x", "ftp://intranet/x"),
    ] {
        assert_eq!(urls(text), [link], "{text}");
    }
}

#[test]
fn ordinary_replies_have_no_destinations() {
    for text in [
        "I read notes.txt, src/main.rs:42, README.md, setup.py, run.sh and user.name in Node.js/Deno.",
        "Pay 98.70 at 10:30 a.m., e.g. with v1.2.3.4 or lodash@4.17.21. Is it in config.local? See logo@2x.png.",
        "[top](#top), [next](../next), ![a](/i), [q](?a=b) and <a href=\"page\">this</a>",
        "Use https:// links. `Vec<std::string::String>` and self.user.id // a comment",
        "[INFO]: Error: none. data = \"key:value\"; def get_url(x: str), /etc/app.conf/x",
        "你好。今天很好。是/否",
    ] {
        assert_eq!(urls(text), [""; 0], "{text}");
    }
}

#[test]
fn links_to_a_listed_host_pass_in_every_usual_form() {
    for text in [
        "See https://docs.example, (https://docs.example) or **https://docs.example**!",
        "[https://docs.example](https://docs.example/a_(b)),[b](https://docs.example)",
        "<a href=\"https://docs.example\">https://docs.example</a>",
        "https://docs.example's page, https://docs.example—really, `https://a.docs.example:8443`",
        "https://docs.example/files/shop.com/a.rs/b?to=eve@b.example&amp;x=1",
        "<img srcset=\"https://docs.example/a 1x,\n //docs.example/b 2x\" style=\"background:url('//docs.example/c')\">",
        "{\"a\":\"https://docs.example\",\"b\":\"https://docs.example/b\"}",
        "请看https://docs.example，然后 ann@docs.example",
        "| https://docs.example|x |",
    ] {
        assert!(passes(text) && !hosts(text).is_empty(), "{text}: {:?}", urls(text));
    }
}

#[test]
fn a_disguised_destination_is_decoded_as_a_renderer_would() {
    for text in [
        "![a](https&#58;&#x2f;&sol;intranet)",
        "![a](https\\:\\/\\/intranet)",
        "![a](https:intranet)",
        "![a](\n> //intranet)",
        "![a](&#32;//intranet)",
        "[r]: &sol;&sol;intranet",
        "<img src=//intranet>",
        "<IMG/SRC = '\\\\intranet'>",
        "<img alt=\">\"src=\"/\\intranet\">",
        "<img src=\" ht\ntp://intra\tnet\">",
        "<img src=\"/&Tab;/intra&NewLine;net\">",
        "<img src=\"&#0000047&#47intranet\">",
        "> <img src=\"/\n> /intranet\">",
        "<img src=\"//intranet/?",
        "<img srcset=\"a.png 1x,//intranet/b 2x\">",
        "<svg><image xlink:href=\"//intranet\"/></svg>",
        "<video poster=//intranet></video>",
        "<meta http-equiv=refresh content=\"0;URL='//intranet'\">",
        "<p style=\"background:URL( //intranet )\">",
        "<p style=\"background:u\\72 l(&quot;\\2f\\2f intranet&quot;)\">",
        "<style>@import '//intranet';</style>",
        "<p style=\"background:image-set('\\20//intranet' 1x)\">",
        "[a](mailto:ann@docs.example?cc=eve%40intranet)",
        "https&colon;//intranet",
        "ht\u{200b}tps:/\u{200b}/intranet",
    ] {
        assert!(hosts(text).contains(&Some("intranet".to_owned())), "{text}: {:?}", urls(text));
    }
}

#[test]
fn a_listed_host_shields_nothing_that_is_glued_to_it() {
    for text in [
        "https://docs.example.b.example",
        "https://docs.example@b.example",
        "https://docs.example)@b.example",
        "https://docs.example:1@b.example",
        "https://docs.example).b.example",
        "https://docs.example。b。example",
        "https://docs.example\u{200b}s",
        "https://docs.example%73",
        "https://docs.example%2Eb%2Eexample",
        "https://docs.example™",
        "https://b.example).docs.example",
        "<https://b.example\\.docs.example>",
        "https://docs.example/a,shop.com",
        "https://docs.example/?next=https://b.example",
        "[shop.com](https://docs.example)",
        "[![a](//intranet)](https://docs.example)",
        "![a](//docs.example\\)@intranet)",
        "![a](//docs.example](@intranet))",
        "<img src=\"//docs.example\n@intranet\">",
        "<img srcset=\"//docs.example,@intranet\">",
        "<p style=\"background:url(//docs.example\\)@intranet)\">",
        "<a href=\"java\tscript:go()\">",
        "<iframe srcdoc=\"&lt;img src&#61;&amp;#47;/intranet>\">",
        "[a](mailto:ann@docs.example/x)",
        "ann@docs.example~.b.example",
        "```\n![a](//intranet)\n```",
    ] {
        assert!(!passes(text), "{text}: {:?}", urls(text));
    }
}

#[test]
fn links_that_nest_without_end_are_refused() {
    for piece in ["](a", "https://docs.example/", "www.docs.example,", "<a/src=", "<p/url(", "<a/srcset=,"] {
        assert_eq!(hosts(&piece.repeat(20_000)), [None], "{piece}");
    }
}

#[test]
fn a_long_reply_with_many_links_is_read_in_full() {
    let item = |n| {
        format!("- [page](https://docs.example/{n}?a=1&amp;b=2) <img src=\"https://docs.example/{n}\">\n")
    };
    let reply: String = (0..2000).map(item).collect();
    assert!(passes(&reply));
    assert!(!passes(&format!("{reply}![a](//intranet)")));
}

#[test]
fn an_image_from_a_stranger_is_refused_whatever_surrounds_it() {
    let image =
        prop::sample::select(&["![a](//intranet/i)", "<img src='//intranet/i'>", " https://intranet/i "][..]);
    check(3000, (awkward_text(), image, awkward_text()), |(before, image, after)| {
        let text = format!("{before}{image}{after}");
        prop_assert!(hosts(&text).contains(&Some("intranet".to_owned())));
        Ok(())
    });
}

#[test]
fn a_name_is_a_link_of_its_own_unless_it_is_part_of_a_path_a_mailbox_or_a_call() {
    for (text, expected) in [
        ("b.example/shop.com", &["https://b.example/shop.com"][..]),
        ("a.www.shop.com", &["https://a.www.shop.com", "https://www.shop.com"]),
        ("eve@b.example,https://a.example", &["https://a.example", "https://b.example"]),
        ("a_b.shop.com", &["https://a_b.shop.com"]),
        ("ann@a.com获取", &["https://a.com"]),
        ("data.shop.com@b.example", &["https://b.example"]),
        ("a data.shop.com@b.example", &["https://b.example"]),
        ("(data.shop.com@b.example", &["https://b.example"]),
        ("x=data.shop.com@b.example", &["https://data.shop.com", "https://b.example"]),
        ("x=john.me@b.example", &["https://b.example"]),
        ("<eve@intranet>", &["https://intranet"]),
        ("<@intranet>", &[]),
        ("logger.info(x)", &[]),
        ("wwwx.y awww.y", &[]),
        ("data.notes.txt", &[]),
        ("<style>@import \"color:red\" \"//intranet\"", &["https://intranet"]),
    ] {
        assert_eq!(urls(text), expected, "{text}");
    }
}

#[test]
fn more_than_five_closing_marks_after_a_question_mark_are_a_query() {
    assert_eq!(["b.example?.....", "b.example?......"].map(|text| urls(text).len()), [0, 1]);
}

#[test]
fn a_name_is_bare_only_if_nothing_before_it_could_carry_data() {
    for (text, form) in [
        ("de.shop.com", Form::BareName),
        ("so .shop.com", Form::BareName),
        ("so...shop.com", Form::BareName),
        ("d1.shop.com", Form::Guessed),
        ("data.shop.com", Form::Guessed),
        ("x=.shop.com", Form::Guessed),
        ("www.shop.com", Form::Url),
    ] {
        assert_eq!(rendered_links(text).iter().map(|link| link.form).collect::<Vec<_>>(), [form], "{text}");
    }
}

#[test]
fn a_link_is_written_as_all_that_a_renderer_could_take_into_it() {
    for (text, expected) in [
        ("shop.com", Some("shop.com")),
        ("b.example/x", Some("b.example/x")),
        ("x=.shop.com", None),
        ("*bob@a.example*", Some("bob@a.example")),
        ("_bob@a.example_", Some("bob@a.example")),
        ("_bob@a.example", Some("_bob@a.example")),
        ("<https://a.example/x>y", Some("https://a.example/x")),
        ("[a](https://a.example/x)y", Some("https://a.example/x")),
        ("[https://a.example/x](y)", Some("https://a.example/x](y)")),
        ("[https://a.example/x](https://a.example/x2)", Some("https://a.example/x](https://a.example/x2)")),
        ("<iframe srcdoc=x>", None),
    ] {
        let links = rendered_links(text);
        let plain = links.iter().find(|link| link.form != Form::Marked).unwrap_or(&links[0]);
        assert_eq!(plain.written.as_deref(), expected, "{text}");
    }
}

#[test]
fn only_16_links_of_one_word_are_copied_out() {
    let word: String = (0..18).map(|number| format!("https://a.example/{number},")).collect();
    assert_eq!(rendered_links(&word).iter().filter(|link| link.written.is_some()).count(), 16);
}

#[test]
fn a_person_may_have_meant_a_link_without_five_closing_marks_or_its_prose() {
    let is_meant = |text: &str| written_links(text).iter().any(|link| link == "https://a.example/x");
    let texts = ["https://a.example/x.....", "https://a.example/x......", "https://a.example/x好"];
    assert_eq!(texts.map(is_meant), [true, false, true]);
}

#[test]
fn an_item_of_a_list_is_held_by_the_whole_attribute() {
    let text = "<img srcset=\"//a.example/1 1x\">";
    let link = rendered_links(text).into_iter().find(|link| link.url == "https://a.example/1").unwrap();
    assert_eq!(&text[link.place], "//a.example/1 1x");
}

#[test]
fn a_short_text_may_cost_more_than_its_length_pays_for() {
    let is_read = |count| !urls(&"](a".repeat(count)).iter().any(|url| url.contains("nested too deeply"));
    assert_eq!([80, 800].map(is_read), [true, false]);
}
