//! What builtins and bash's own variables do to the shell.

use super::{Reason, account, assert_accounts, assert_doubt, read};

#[test]
fn a_builtin_is_in_doubt_only_with_arguments_that_change_the_shell() {
    assert_doubt(None, &["shopt", "alias", "alias a", "hash -r", "hash a", "enable", "history", "history 5"]);
    assert_doubt(None, &["jobs -l", "jobs x", "mapfile -t a", "[ $? = 0 ]", "set -- -f", "set - -f"]);
    assert_doubt(Some(Reason::Computed), &["fc", "jobs -x a", "compgen -C a", "mapfile -C a b"]);
    assert_doubt(Some(Reason::Setting), &["history -c", "set -o noglob"]);
    assert_doubt(Some(Reason::Evaluation), &["[ $a = 0 ]", "getopts $a B"]);
}

#[test]
fn a_shell_that_is_given_a_file_is_a_program_like_any_other() {
    assert_doubt(None, &["bash", "bash a.sh", "bash -x a.sh", "bash --norc a.sh", "bash a.sh -c"]);
}

#[test]
fn a_declaration_is_in_doubt_if_its_value_may_be_expanded_again() {
    assert_doubt(None, &["export -p", "export A", "declare -x A=b", "export A=\"$b\""]);
    assert_doubt(Some(Reason::Evaluation), &["declare A=\"$b\"", "declare A='(b)'"]);
}

#[test]
fn setting_a_variable_that_bash_acts_on_is_a_doubt() {
    assert_doubt(Some(Reason::Renaming), &["BASH_ALIASES=a", "BASH_CMDS=a"]);
    assert_doubt(Some(Reason::Evaluation), &["PS4=a"]);
}

#[test]
fn the_variables_that_a_builtin_sets_are_listed() {
    assert_accounts(&[
        ("read", "read; set REPLY"),
        ("printf a", "printf·a"),
        ("mapfile; readarray A", "mapfile; readarray·A; set MAPFILE; set A"),
        ("wait -p A", "wait·-p·A; set A"),
        ("getopts ab C", "getopts·ab·C; set C; set OPTARG"),
        ("eval -- a", "eval·--·a; a"),
    ]);
}

#[test]
fn a_value_is_known_only_if_it_is_assigned_whole() {
    let values = read("A=b B+=c C=d$e").unwrap().assignments.into_iter().map(|one| one.value);
    assert_eq!(values.collect::<Vec<_>>(), [Some("b".to_owned()), None, None]);
}

#[test]
fn a_command_that_may_give_up_its_line_leaves_the_next_in_either_directory() {
    assert_accounts(&[
        ("cd a || exit 1 2; b", "cd·a; exit·1·2; b @,a"),
        ("cd a || exit $c; b", "cd·a; exit·?Variable; b @,a"),
        ("shift 1 2; cd /a || exit\nb", "shift·1·2; cd·/a; exit; b @,/a"),
        ("shift 1 2\ncd /a || exit\nb", "shift·1·2; cd·/a; exit; b @/a"),
    ]);
}

#[test]
fn sixteen_directories_of_1024_bytes_are_followed_and_no_more() {
    let is_lost = |script: &str| account(&format!("{script} z")).ends_with("z @?");
    assert!(!is_lost("cd a; cd b; cd c; cd d;") && is_lost("cd a; cd b; cd c; cd d; cd e;"));
    assert_eq!([1024, 1025].map(|bytes| is_lost(&format!("cd {} &&", "a".repeat(bytes)))), [false, true]);
}

#[test]
fn a_doubt_quotes_its_command_and_never_half_a_word() {
    let part = |script: &str| read(script).unwrap().doubts.remove(0).part;
    assert_eq!(part("set  -f"), "set -f");
    assert_eq!(part(&format!("set -f {}", "a".repeat(80))), "set -f …");
}
