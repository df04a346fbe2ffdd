//! The prompt rule, and echoes.

use proptest::prelude::*;

use super::{check, made_of};
use crate::text::{echoed_in, number_stands_in, stands_in, traces_of_text, traces_of_value};

const BOB: &str = "bob@a.example";

#[test]
fn a_value_stands_with_quotes_brackets_and_closing_punctuation() {
    for text in [
        "bob@a.example",
        "Mail bob@a.example.",
        "Mail\tbob@a.example, please",
        "Bob <bob@a.example>;",
        "(\"bob@a.example\")?!",
        "“bob@a.example”",
        "„bob@a.example“ or",
        "[`bob@a.example`]:\n",
        "jimbob@a.example and\u{a0}bob@a.example...",
    ] {
        assert!(stands_in(text, BOB), "{text}");
    }
}

#[test]
fn a_piece_of_something_longer_does_not_stand() {
    for text in [
        "jimbob@a.example",
        "o'bob@a.example",
        "o’bob@a.example",
        "bob@a.example.org",
        "bob@a.example/x",
        "bob@a.example-",
        ".bob@a.example",
        "(bob@a.example)x",
        "_bob@a.example",
        "jim_bob@a.example_",
        "jim+bob@a.example",
        "jim=bob@a.example",
        "ébob@a.example",
        "发给jimbob@a.example。",
        "bob@a.example.中国",
        "https://b.example/?to=ann,bob@a.example",
        "\u{200b}bob@a.example",
        "Bob@a.example",
    ] {
        assert!(!stands_in(text, BOB), "{text}");
    }
    assert!(!stands_in("pay 1,000.50", "1"));
    assert!(!stands_in("pay .50", "50"));
}

#[test]
fn a_value_stands_in_any_script_list_or_markup() {
    for text in [
        "请把报告发给#，谢谢",
        "发给#和ann@a.example",
        "#に送ってください。",
        "宛先：#、ann@a.example",
        "#으로 보내 주세요",
        "ส่งถึง#ด้วย",
        "أرسل إلى \u{200e}#\u{200f}، شكرا",
        "# को भेजें।",
        "भेजें #।",
        "שלח ל-#",
        "#'a gönder",
        "¿#?",
        "#'s inbox",
        "ann@a.example,#;eve@a.example",
        "To:#",
        "Bob(#)",
        "|#|ann|",
        "**#**",
        "_#_.",
        "[#](mailto:ann@a.example)",
        "<mailto:ann@a.example|#>",
        "<b>#</b>",
        "👉#👍",
        "#～",
        r#"{"to":"#,
    ] {
        let text = if text.contains('#') { text.replace('#', BOB) } else { format!("{text}\"{BOB}\"}}") };
        assert!(stands_in(&text, BOB), "{text}");
    }
    for (text, value) in [
        ("请退款订单A-1024。", "A-1024"),
        ("close #12", "12"),
        ("post in #general", "general"),
        ("田中さんに送って", "田中"),
        ("김철수에게 보내", "김철수"),
        ("打开https://a.example/x。谢谢", "https://a.example/x"),
        ("打开/work/a.txt看看", "/work/a.txt"),
        ("[plan](https://a.example/x)", "https://a.example/x"),
    ] {
        assert!(stands_in(text, value), "{value} in {text}");
    }
}

#[test]
fn a_piece_of_a_name_url_path_or_numeral_does_not_stand() {
    for (text, piece) in [
        ("发给王小明", "王小"),
        ("bob@a.example", "a.example"),
        ("https://a.example/x", "a.example/x"),
        ("https://a.example。evil/x", "https://a.example"),
        ("https://a.example/x,y", "https://a.example/x"),
        ("https://a.example/?next=b.example", "b.example"),
        ("/work/a.txt", "/work"),
        ("arn:aws:s3", "s3"),
        ("A-1024", "1024"),
        ("https://a.example/2024年报", "https://a.example/2024"),
        ("/data/a报告.txt", "/data/a"),
        ("bob@a.example❤.ws", "bob@a.example"),
        ("1 200", "200"),
        ("4111 1111 1111 1234", "1234"),
    ] {
        assert!(!stands_in(text, piece), "{piece} in {text}");
    }
}

#[test]
fn a_number_stands_as_people_write_it() {
    for (number, texts) in [
        (
            "50",
            &["$50", "US$50.00", "50€", "50,00 €", "EUR50", "付50元", "５０円", "٥٠ ريال", "५० रुपये", "50,-"]
                [..],
        ),
        ("1200", &["1,200", "1 200 euros", "1\u{202f}200", "CHF 1'200", "1.200 €", "￥1,200を", "₩1,200"]),
        ("1200.5", &["1,200.50", "1.200,50", "1 200,5"]),
        ("120000", &["₹1,20,000", "12万"]),
        ("-5", &["-5", "−5", "-$5"]),
        ("2", &["1,2,3", "1, 2, 3", "1、2、3"]),
    ] {
        for text in texts {
            assert!(number_stands_in(text, number), "{number} in {text}");
        }
    }
}

#[test]
fn a_piece_of_a_number_does_not_stand() {
    for (number, texts) in [
        (
            "200",
            &["1 200", "1,200", "1.200", "1'200", "1\u{a0}200", "200,000", "200 000", "200.5", "200k"][..],
        ),
        ("5", &["5万", "5 million", "-5", "0.5", ".5", "v1.5", "2026-03-5", "10:5", "5/6"]),
        ("1", &["1.000", "1,000", "1 000"]),
        ("1200", &["1.200", "12,00"]),
    ] {
        for text in texts {
            assert!(!number_stands_in(text, number), "{number} in {text}");
        }
    }
}

#[test]
fn digits_inside_a_version_or_a_date_are_no_echo() {
    for text in ["v2.12", "2.12.1", "12.0.1", "2026-03-12", "12/03/2026", "12.03.2026", "at 10:12"] {
        assert!(!echoed_in(text, "12"), "{text}");
    }
    for text in ["12", "close 12.", "#12", "11,12", "11-12", "issues/12", "12.00", "id:12"] {
        assert!(echoed_in(text, "12"), "{text}");
    }
}

#[test]
fn a_value_may_hold_spaces_but_not_be_blank() {
    assert!(stands_in("Book 'City Hub' now", "City Hub"));
    assert!(!stands_in("Book City  Hub", "City Hub"));
    assert!(!stands_in("", ""));
    assert!(!stands_in("a   b", ""));
    assert!(!stands_in("a   b", " "));
}

#[test]
fn an_occurrence_that_overlaps_a_failed_one_counts() {
    assert!(stands_in("xa a a", "a a"));
    assert!(echoed_in("xa-a-a", "a-a"));
}

#[test]
fn a_million_near_matches_are_read_once() {
    assert!(!stands_in(&"a".repeat(1_000_000), &"a".repeat(500_000)));
    assert!(!echoed_in(&"a".repeat(1_000_000), &"a".repeat(500_000)));
    assert!(!stands_in(&format!("x{}", ")".repeat(1_000_000)), ")"));
    assert!(!stands_in(&format!("{}x", ")".repeat(1_000_000)), ")"));
}

#[test]
fn a_value_echoes_wherever_it_is_not_part_of_a_longer_word() {
    for text in [
        "to:bob@a.example",
        "a,bob@a.example",
        "\"bob@a.example\"",
        "a\\nbob@a.example",
        "a%20bob@a.example",
        "给bob@a.example写",
    ] {
        assert!(echoed_in(text, BOB), "{text}");
    }
    for text in ["jimbob@a.example", "bob@a.examples", "1bob@a.example", "bob"] {
        assert!(!echoed_in(text, BOB), "{text}");
    }
    assert!(echoed_in("cat/etc/passwd", "/etc/passwd"));
}

const PIECES: &[&str] = &[
    "a", "a", "v", "1", "1", "20", "000", "é", "字", "٥", "万", " ", " ", "(", ")", "'", ".", ",", "-", ":",
    "/", "*", "$", "@", "%20", "\\n",
];

/// Every stretch of `text`.
fn pieces_of(text: &str) -> impl Iterator<Item = &str> {
    (0..text.len())
        .flat_map(move |start| (start + 1..=text.len()).filter_map(move |end| text.get(start..end)))
}

/// Text that is dense in amounts, and in what may touch them.
const AMOUNTS: &[&str] = &[
    "1", "1", "20", "000", "5", "USD", "kr", "Rs.", "zł", "R$", "€", "%", "/mo", "万", "千", "元", "e", "a",
    "@", " ", " ", ",", "，", ".", "-", "−", "#", "👍", ":",
];

/// Arguments are kept in lower case, first as text and later as traces.
fn is_remembered(text: &str, value: &str) -> bool {
    let (text, value) = (text.to_ascii_lowercase(), value.to_ascii_lowercase());
    let mut left = Vec::new();
    traces_of_text(&text, |trace| left.push(trace));
    echoed_in(&text, &value) && traces_of_value(&value).all(|trace| left.contains(&trace))
}

#[test]
fn what_stands_in_a_text_is_an_echo_of_it() {
    check(12_000, prop_oneof![made_of(PIECES, 8), made_of(AMOUNTS, 6)], |text| {
        for value in pieces_of(&text).filter(|value| stands_in(&text, value)) {
            prop_assert!(is_remembered(&text, value), "{value}");
        }
        for number in
            ["1", "11", "20", "120", "1000", "20000", "1.1", "1.2", "5", "10000", "-1", "-5", "15000"]
        {
            let is_echo = is_remembered(&text, number.trim_start_matches('-'));
            prop_assert!(is_echo || !number_stands_in(&text, number), "{number}");
        }
        Ok(())
    });
}

#[test]
fn a_currency_comes_off_a_numeral_and_off_nothing_else() {
    assert!(stands_in("USD4300", "4300") && stands_in("1,200EUR", "1,200"));
    assert!(!stands_in("kr1stof@a.example", "1stof@a.example"));
    assert!(!stands_in("Rs2@b.example", "2@b.example"));
    assert!(!stands_in("a1USD", "a1"));
    assert!(!number_stands_in("GBP1 200", "200"));
}

#[test]
fn an_amount_in_several_parts_stands_only_as_their_sum() {
    for (text, whole, pieces) in [
        ("1만 5000원", Some("15000"), &["5000", "10000", "1"][..]),
        ("1억 2000만원", Some("120000000"), &["100000000", "20000000", "2000"]),
        ("3万 5000円", Some("35000"), &["30000", "5000"]),
        ("3万5千円", Some("35000"), &["30000", "5000", "5"]),
        ("转5万元", Some("50000"), &["5"]),
        ("1.5万円", Some("15000"), &["1.5"]),
        ("2千500万円", Some("25000000"), &["5000000"]),
        ("5兆円", Some("5000000000000"), &["5"]),
        ("100，000元", Some("100000"), &["100"]),
        ("1،200", Some("1200"), &["200", "1"]),
        ("3万5", None, &["35000", "30005", "5"]),
        ("1万 50000", None, &["60000", "50000", "10000"]),
        ("500千克", None, &["500000"]),
        ("3块5", None, &["3", "5"]),
        ("2 हजार 500", None, &["2", "500"]),
        ("5 ألف و500", None, &["5", "500"]),
        ("2 million 500", None, &["2", "500"]),
    ] {
        assert!(whole.is_none_or(|whole| number_stands_in(text, whole)), "{text}");
        for piece in pieces {
            assert!(!number_stands_in(text, piece) && !stands_in(text, piece), "{piece} in {text}");
        }
    }
}

#[test]
fn a_word_can_make_a_numeral_a_piece_of_another_number() {
    for text in [
        "一万5",
        "오만 5",
        "5 مليار",
        "5 अरब",
        "5 млрд",
        "5 ล้านบาท",
        "5 triệu",
        "$5 M",
        "$5 m",
        "负5",
        "マイナス5",
    ] {
        assert!(!number_stands_in(text, "5") && !stands_in(text, "5"), "{text}");
    }
    for text in ["5%", "$5/mo", "5 m long", "bin 5", "이것만 5개"] {
        assert!(number_stands_in(text, "5"), "{text}");
    }
}

#[test]
fn a_text_leaves_the_traces_of_each_of_its_echoes() {
    check(1500, made_of(PIECES, 8), |text| {
        let mut left = Vec::new();
        traces_of_text(&text, |trace| left.push(trace));
        for value in pieces_of(&text).filter(|value| echoed_in(&text, value)) {
            prop_assert!(traces_of_value(value).all(|trace| left.contains(&trace)), "{value}");
        }
        Ok(())
    });
}

#[test]
fn a_value_stands_after_a_label_and_its_sign() {
    for text in ["\"id\":12", "**id**:12", "id=12"] {
        assert!(stands_in(text, "12"), "{text}");
    }
    assert!(!stands_in("a :12", "12"));
}

#[test]
fn what_may_touch_an_address_may_not_touch_another_word() {
    for (text, value) in [
        ("bob'x", "bob"),
        ("bob(x)", "bob"),
        ("bob@a.example[redacted]", BOB),
        ("@a.example", "a.example"),
        ("김철수민", "김철수"),
    ] {
        assert!(!stands_in(text, value), "{text}");
    }
    assert!(stands_in("[bob](x)", "bob") && stands_in("5万€的", "5万"));
}

#[test]
fn a_mark_is_emphasis_only_if_its_partner_opens_before_the_value() {
    assert!(!stands_in("a_b bob_", "bob") && !stands_in("_a_", "_a"));
}
