//! Escapes that can hide a link or a secret.

use super::urls;
use crate::text::Secrets;
use crate::text::escapes::Syntax;

/// Names and their code points, as Python's `html.entities.html5` has them.
const ENTITIES: &str = "\
    Tab=9 NewLine=a excl=21 quot=22 QUOT=22 num=23 dollar=24 percnt=25 amp=26 AMP=26 apos=27 lpar=28 \
    rpar=29 ast=2a midast=2a plus=2b comma=2c period=2e sol=2f colon=3a semi=3b lt=3c LT=3c nvlt=3c+20d2 \
    equals=3d bne=3d+20e5 gt=3e GT=3e nvgt=3e+20d2 quest=3f commat=40 lsqb=5b lbrack=5b bsol=5c rsqb=5d \
    rbrack=5d Hat=5e lowbar=5f UnderBar=5f grave=60 DiacriticalGrave=60 fjlig=66+6a lcub=7b lbrace=7b \
    verbar=7c vert=7c VerticalLine=7c rcub=7d rbrace=7d shy=ad ZeroWidthSpace=200b \
    NegativeVeryThinSpace=200b NegativeThinSpace=200b NegativeMediumSpace=200b NegativeThickSpace=200b \
    zwnj=200c zwj=200d lrm=200e rlm=200f NoBreak=2060 af=2061 ApplyFunction=2061 it=2062 \
    InvisibleTimes=2062 ic=2063 InvisibleComma=2063 nbsp=a0 ndash=2013 mdash=2014 lsquo=2018 rsquo=2019 \
    ldquo=201c rdquo=201d hellip=2026";

#[test]
fn each_named_entity_is_read_as_html_defines_it() {
    for (name, codes) in ENTITIES.split(' ').map(|entry| entry.split_once('=').unwrap()) {
        let character = |code| char::from_u32(u32::from_str_radix(code, 16).unwrap()).unwrap();
        let expected: String = codes.split('+').map(character).collect();
        assert_eq!(Syntax::Html.decode_str(&format!("&{name};")), expected, "{name}");
    }
}

#[test]
fn a_secret_is_found_under_each_of_jsons_short_escapes() {
    let mut secrets = Secrets::default();
    secrets.register("a\u{8}b\u{c}c\nd\re\tf").unwrap();
    assert_eq!(secrets.redact(r"<a\bb\fc\nd\re\tf>"), "<[redacted]>");
}

#[test]
fn a_backslash_before_a_letter_is_no_escape_in_markdown() {
    assert_eq!(urls(r"![a](/\intranet)"), ["https://intranet"]);
}

#[test]
fn a_css_escape_takes_a_whole_crlf_after_it() {
    assert_eq!(urls("<p style=\"background:u\\72\r\nl(//intranet)\">"), ["https://intranet"]);
}

#[test]
fn a_terminal_code_may_begin_with_one_character() {
    assert_eq!(Syntax::Invisible.decode_str("a\u{9b}1mb"), "ab");
}
