//! Scripts on either side of a line that the parser draws.

use super::{Reason, ScriptError, assert_accounts, assert_doubt, read};

/// `cause` is a part of the message for each script.
#[track_caller]
fn assert_refused(cause: &str, scripts: &[&str]) {
    for script in scripts {
        let error = read(script).err();
        let is_right = matches!(error, Some(ScriptError::Syntax { what, .. }) if what.contains(cause));
        assert!(is_right, "{script:?}: {error:?}");
    }
}

#[test]
fn a_reserved_word_is_one_only_when_whole_and_in_its_place() {
    assert_accounts(&[
        ("functions a", "functions·a"),
        ("a; fi<(b)", "a; b; ?CommandSubstitution; doubt Computed"),
        ("case a in b) c\nesac", "c"),
    ]);
    assert_refused("a reserved word out of place", &["a | ! b", "a && fi"]);
    assert_refused("not supported", &["coproc a", "select a in b; do c; done"]);
    assert_refused("no `esac`", &["case a in b) c"]);
}

#[test]
fn a_conditional_has_tests_joined_and_grouped() {
    assert_doubt(None, &["[[ a ]]", "[[ (a) ]]", "[[ a || ! (b && c) ]]", "[[ a < b ]]"]);
    assert_doubt(None, &["[[ a =~ b|c ]]", "[[ (a =~ b) ]]", "[[ a =~ (b c) ]]"]);
    assert_refused("a `[[` that is malformed", &["[[ a ) ]]", "[[ (a ]]", "[[ a ; b ]]"]);
    assert_refused("a malformed test", &["[[ ab c ]]", "[[ -ab c ]]", "[[ a b c ]]"]);
}

#[test]
fn a_test_or_an_expansion_is_in_doubt_only_if_it_evaluates_a_value() {
    assert_doubt(None, &["[[ -v a ]]", "[[ 1 -eq $? ]]", "a ${b#c}", "a ${b:1}", "a $((16#ff + (2)))"]);
    assert_doubt(Some(Reason::Evaluation), &["[[ -v $a ]]", "a ${b:c}", "a $((b + 1))"]);
}

#[test]
fn arrays_and_their_elements_are_assigned() {
    assert_accounts(&[
        ("A=(b $(c)\nd)", "c; set A"),
        ("A[i]=b", "set A; doubt Evaluation"),
        ("A[$i]=b", "set A; doubt Evaluation"),
        ("A\\\nB=c d", "d; set AB"),
    ]);
    assert_refused("starts with a subscript", &["A[i+1]=b", "A[i] b"]);
    assert_refused("an array that is malformed", &["A=(b)c", "A=(b;", "a <<E; B=(c\nE\n)"]);
}

#[test]
fn what_only_bash_has_is_a_doubt_in_sh() {
    assert_doubt(None, &["sh -c 'A=b'", "sh -c 'a 2>b'"]);
    assert_doubt(Some(Reason::Dialect), &["sh -c 'A+=b'", "sh -c 'a 10>b'"]);
}

#[test]
fn a_redirection_takes_only_its_own_words() {
    assert_accounts(&[
        ("a 2 b>c", "a·2·b; Write c"),
        ("a < <(b)", "b; a"),
        ("a >{b,c}", "a; Write ?Pattern"),
    ]);
    assert_refused("a descriptor with a subscript", &["a {b[c]}>d"]);
}

#[test]
fn a_heredoc_ends_at_its_delimiter_alone_on_a_line() {
    assert_accounts(&[
        ("a <<E\nEx\nE)\nE\nb", "a; b"),
        ("a <<E\nb\\\nE\nc\nE", "a"),
        ("a <<E\nb\\\\\nE\nc", "a; c"),
        ("a <<E\nb\\\\\\\nE\nc\nE", "a"),
        ("a <<'E'\nb\\\nE\nc", "a; c"),
    ]);
    assert_refused("not alone on one line", &["a <<EF\nE\\\nF\nEF", "a $(b <<E\nE)\nE\n)"]);
    assert_refused("not plain text", &["a <<'$E'\n$E"]);
    assert_refused("crosses the edge", &["a $(b <<E)\nE", "a <<E $(b\n)\nE"]);
}

#[test]
fn an_expansion_ends_where_bash_ends_it() {
    assert_accounts(&[
        ("a $ b$", "a·$·b$"),
        ("a $? ${10} ${#} ${#b} ${$}", "a·?Variable·?Variable·?Variable·?Variable·?Variable"),
        ("a ${b:-'}'}", "a·?Variable"),
        ("a $(( $(b) ))", "b; a·?Arithmetic; doubt Evaluation"),
    ]);
    assert_eq!(read("a $bc ${#d} $1e").unwrap().variables_read, ["bc", "d"]);
}

#[test]
fn an_expansion_that_bash_may_read_otherwise_is_refused() {
    assert_refused("not supported", &["a $[1]", "a $\"b\""]);
    assert_refused("a lone `$`", &["a \"${b:-$}\""]);
    assert_refused("a `${` that is malformed", &["a ${$-b}"]);
    assert_refused("a process substitution inside", &["a ${b:-<(c)}"]);
    assert_refused("a single quote inside", &["a \"${b:-'c'}\""]);
    assert_refused("arithmetic that is", &["a $((1) + 2))", "a $((b #c))"]);
}
