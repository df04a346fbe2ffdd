//! Where a command can hide, and the texts that only look as if one did.

use super::{CommandSearch, MAX_WORDS, Match, ScriptError, argv_invocations, assert_caught, invocations};

#[test]
fn a_search_gives_each_script_its_own_answer() {
    let search = CommandSearch::default();
    let counts = ["a", "a; b", "a; b", "a"].map(|script| search.invocations(script).unwrap().len());
    assert_eq!(counts, [1, 2, 2, 1]);
}

#[test]
fn a_list_of_words_is_bounded_as_a_script_is() {
    let error = |count| argv_invocations(&vec!["a"; count]).err();
    assert_eq!([error(MAX_WORDS), error(MAX_WORDS + 1)], [None, Some(ScriptError::TooManyWords)]);
}

#[test]
fn an_option_is_known_by_its_dashes_and_its_name() {
    assert_caught("a -force", "yes", &["a b --force", "a b -force"]);
    assert_caught("a -f", "no", &["a --f"]);
    assert_caught("cat -", "yes", &["cat -n -"]);
    assert_caught("cat -", "no", &["cat -n a"]);
    assert_caught("git reset --hard", "yes", &[r#"git reset --hard="$a""#]);
    assert_caught("git reset --hard", "maybe", &["git reset a=$(b)"]);
    assert_caught("git reset --hard", "no", &["git reset hard", r#"git reset --soft="$a""#]);
    assert_caught("git stash drop", "yes", &["git stash -x a drop"]);
}

#[test]
fn an_options_value_is_found_and_left_out_of_the_rest() {
    assert_caught("a -f f", "yes", &["a b -f f"]);
    assert_caught("gh api -X POST", "maybe", &[r#"gh api a -X"$b""#]);
    let found = invocations("gh api a -X POST b").unwrap();
    let Match::Yes { rest } = found[0].matches(&["gh", "api", "-X", "POST"]) else { panic!("not caught") };
    assert_eq!(rest.iter().map(|word| word.text()).collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn a_shell_runs_its_script_its_file_or_its_input() {
    let yes = ["fish --command 'git push'", "echo git push | sh -s a", "echo git push | sh /dev/stdin"];
    assert_caught("git push", "yes", &yes);
    assert_caught(
        "git push",
        "maybe",
        &["sh </dev/stdin", "sh /dev/fd/3", r#"zsh -c "$a/b""#, "echo -e a | sh", r"echo 'a\n' | sh"],
    );
    assert_caught(
        "git push",
        "no",
        &["sh <a.sh", "a b.sh; sh b.sh", "zsh --login 'git push'", "zsh -c 'a &>b'", r#"bash "$a/b.sh""#],
    );
}

#[test]
fn a_files_first_line_counts_unless_a_shell_is_given_the_file() {
    let written = "cat >a <<'E'\n#!/usr/bin/env python\ngit push\nE\n";
    assert_caught("git push", "no", &[&format!("{written}./a")]);
    assert_caught("git push", "yes", &[&format!("{written}sh a")]);
}

#[test]
fn arithmetic_hides_a_command_only_if_the_script_spells_one() {
    assert_caught("git push", "no", &["a[i]=1"]);
    assert_caught("git push", "maybe", &["a='$(b)'; echo $((a))"]);
}

#[test]
fn git_runs_its_aliases_and_some_of_its_settings() {
    assert_caught("git push", "yes", &["git -c core.pager='git push' log"]);
    assert_caught(
        "git push",
        "maybe",
        &["GIT_CONFIG_KEY_0=alias.p git p", "git --config-env alias.p=A p", "git --config-env=alias.p=A p"],
    );
    assert_caught(
        "git push",
        "no",
        &["GIT_CONFIG_KEY_0=a.b git log", "A=alias.p b", "git log alias.p push", "git -c a.b='git push' log"],
    );
}

#[test]
fn python_runs_a_module_only_for_an_option_of_its_own() {
    assert_caught("pip install", "yes", &["python -W a -m pip install"]);
    assert_caught("pip install", "no", &["python -c a -m pip install", "a -m pip install"]);
}

#[test]
fn the_command_of_find_ends_at_a_semicolon_or_at_a_plus_after_the_files_name() {
    assert_caught("git push", "yes", &[r"find -exec git -C + push \;", r"find -exec git -C {} push \;"]);
    assert_caught(
        "git push",
        "no",
        &[
            r"find -exec git -C \; push",
            "find -exec git -C {} + push",
            r"find -exec git a{} \;",
            r"find -exec git {}.a \;",
            r"find -exec git -C {} status \;",
        ],
    );
}

#[test]
fn xargs_adds_its_input_at_the_end_or_in_place_of_a_placeholder() {
    assert_caught(
        "git push",
        "maybe",
        &[
            "xargs -I % git %",
            "xargs --replace=% git %",
            "xargs -- git",
            "xargs -E i git",
            "xargs -n 1 git",
            "xargs -I% -L1 git",
            "echo a | xargs -I% sh",
        ],
    );
    assert_caught("git push", "no", &["xargs -I% git", "xargs -I % git", "xargs -I% -P2 git"]);
}
