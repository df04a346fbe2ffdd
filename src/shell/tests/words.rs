//! Braces, globs, escapes and splitting.

use super::{assert_accounts, assert_caught, read};

#[test]
fn braces_give_lists_and_sequences_in_either_direction() {
    assert_accounts(&[
        ("a {3..1} {b..d} {D..B}", "a·3·2·1·b·c·d·D·C·B"),
        ("a {'',b}", "a··b"),
        ("a {b..C} {b,$c}", "a·?Pattern·?Variable"),
        ("a b,c}{ {b,c {b.c}", "a·b,c}{·{b,c·{b.c}"),
    ]);
}

#[test]
fn braces_give_256_words_and_no_more() {
    let count = |script| read(script).unwrap().commands[0].words.len() - 1;
    assert_eq!([count("a {1..16}{1..16}"), count("a {1..17}{1..16}")], [256, 1]);
}

#[test]
fn a_set_is_a_glob_once_it_has_a_member_and_is_closed() {
    assert_accounts(&[
        ("a [] [!]", "a·[]·[!]"),
        ("a [!!] []] 'b'*", "a·glob([!!])·glob([]])·glob(b*)"),
        ("a [[:alpha:]]", "a·?Pattern"),
    ]);
}

#[test]
fn only_a_declarations_assignment_is_kept_from_globbing() {
    assert_accounts(&[
        ("export A=*", "export·A=*; set A"),
        ("a B=*", "a·glob(B=*)"),
        ("export A={b,c}", "export·A=b·A=c; set A; set A"),
    ]);
}

#[test]
fn escapes_in_dollar_quotes_are_undone_unless_the_locale_decides() {
    assert_accounts(&[
        (r#"a $'\a\b\e\E\f\r\t\v\\\'\"\?'"#, "a·\x07\x08\x1b\x1b\x0c\r\t\x0b\\'\"?"),
        (r"a $'\u00e9'", "a·?Escape"),
    ]);
}

#[test]
fn a_process_substitution_is_a_pipe_only_as_a_whole_word() {
    assert_accounts(&[("a b<(c) $d/e", "c; a·?CommandSubstitution·?Variable")]);
}

#[test]
fn a_variable_in_a_programs_path_may_split_only_if_the_script_can_have_made_it_so() {
    assert_caught("git push", "no", &["${HOME}/a", "B=c; $HOME/a", "IFS=; $HOME/a", "b=c; $b/a"]);
    assert_caught("git push", "maybe", &["IFS=/; $HOME/a", "$_/a", "b='git push '; $b/a", "${#b}/a"]);
}

#[test]
fn a_quoted_expansion_is_one_word_unless_it_gives_a_list() {
    assert_caught("git push", "no", &[r#"git -C "${a}" status"#, r#"git -C "${a:-$b}" status"#]);
    for word in ["${a}", r#""${@}""#, r#""${a[@]}""#, r#""${a:-$@}""#] {
        assert_caught("git push", "maybe", &[&format!("git -C {word} status")]);
    }
}

#[test]
fn the_known_ends_of_a_word_say_what_it_cannot_be() {
    assert_caught("git push", "no", &[r#"git "$a"x"#, r#"git x"$a" push"#, "git ''"]);
    assert_caught("git push", "maybe", &[r#"git "$a"x push"#, "git *.o push", "git ~a"]);
}
