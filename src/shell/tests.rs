mod builtins;
mod catching;
mod grammar;
mod words;
mod wrappers;

use super::limits::{MAX_BYTES, MAX_DEPTH, MAX_WORDS, ScriptError};
use super::*;

/// The commands, files, assignments and doubts of a script, each with its directories if it has moved.
fn account(script: &str) -> String {
    let script = read(script).unwrap_or_else(|error| panic!("{script:?}: {error}"));
    let word = |word: &Word| match word {
        Word::Literal(text) => text.clone(),
        Word::Glob(glob) => format!("glob({})", glob.text),
        Word::Unknown(unknown) => format!("?{:?}", unknown.reason),
    };
    let place = |directories: &Directories| match directories.known() {
        Some([only]) if only.is_empty() => String::new(),
        Some(paths) => format!(" @{}", paths.join(",")),
        None => " @?".to_owned(),
    };
    let commands = script.commands.iter().map(|command| {
        command.words.iter().map(word).collect::<Vec<_>>().join("·") + &place(&command.directories)
    });
    let files = script
        .files
        .iter()
        .map(|file| format!("{:?} {}{}", file.access, word(&file.path), place(&file.directories)));
    let assignments = script.assignments.iter().map(|one| format!("set {}", one.name));
    let doubts = script.doubts.iter().map(|doubt| format!("doubt {:?}", doubt.reason));
    commands.chain(files).chain(assignments).chain(doubts).collect::<Vec<_>>().join("; ")
}

#[track_caller]
fn assert_accounts(cases: &[(&str, &str)]) {
    let wrong: Vec<_> = cases.iter().map(|(script, right)| (script, account(script), right)).collect();
    let wrong: Vec<_> = wrong.iter().filter(|(_, found, right)| found != *right).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// `right` is the reason for each script's first doubt.
#[track_caller]
fn assert_doubt(right: Option<Reason>, scripts: &[&str]) {
    let first = |script| read(script).map(|script| script.doubts.first().map(|doubt| doubt.reason));
    let wrong: Vec<_> =
        scripts.iter().map(|script| (script, first(script))).filter(|one| one.1 != Ok(right)).collect();
    assert!(wrong.is_empty(), "not {right:?}: {wrong:#?}");
}

#[test]
fn every_command_is_listed() {
    assert_accounts(&[
        ("", ""),
        ("a; b && c || d | e |& f & g\nh", "a; b; c; d; e; f; g; h"),
        ("(a; { b; }) # c\n! time -p d e#f", "a; b; d·e#f"),
        ("a \\\n b &\\\n& c\\\nc # e \\\nf", "a·b; cc; f"),
        ("if a; then b; elif c; then d; else e; fi", "a; b; c; d; e"),
        ("while a; do b; done; until c\ndo d; done", "a; b; c; d"),
        ("for x in $(a) b; do c; done", "a; c; set x; set x"),
        ("case $(a) in b|$(c)) d;; (e) f;& *) ;; esac", "a; c; d; f"),
        ("[[ -f $(a) && b =~ (c|$(d)) ]]", "a; d"),
        ("a \"$(b `c`)\" <(d)", "c; b·?CommandSubstitution; d; a·?CommandSubstitution·?ProcessSubstitution"),
        ("a ${b:-$(c)} '$(d)' \\$e", "c; a·?Variable·$(d)·$e"),
        ("eval 'a; b'", "eval·a; b; a; b"),
        ("bash -ec 'a | b'", "bash·-ec·a | b; a; b"),
    ]);
}

#[test]
fn words_are_what_the_program_gets() {
    assert_accounts(&[
        (r#"a 'b c'"d\"\e"\ f '' $'g\x41\n'"#, "a·b cd\"\\e f··gA\n"),
        ("a b{c,d{1..2}} {} HEAD@{1} '{e,f}'", "a·bc·bd1·bd2·{}·HEAD@{1}·{e,f}"),
        ("a *.rs '*' b? [cd] [ e]", "a·glob(*.rs)·*·glob(b?)·glob([cd])·[·e]"),
        ("a ~ ''~ b=~/c HEAD~1 '~'", "a·?Tilde·?Tilde·?Tilde·HEAD~1·~"),
        ("a =b = == '=c'", "a·?Equals·=·==·=c"),
        ("a b\r\n", "a·b\r"),
    ]);
}

#[test]
fn redirections_open_files() {
    assert_accounts(&[
        (
            "a <b >c 2>>d &>e >|f <>g >&h",
            "a; Read b; Write c; Write d; Write e; Write f; Read g; Write g; Write h",
        ),
        ("a >/dev/null 2>&1 <&- 3>&2- <<<b", "a"),
        ("{ a; } >b; >c; d $(<e)", "a; d·?CommandSubstitution; Write b; Write c; Read e"),
        ("a >b* <$c", "a; Write ?Pattern; Read ?Variable"),
        ("a >/dev/tcp/b/80", "a; Write /dev/tcp/b/80; doubt Network"),
        ("a {b}>c", "a; Write c; set b"),
        ("a <<'E' >b\n$(c)\nE\nd", "a; d; Write b"),
        ("a <<E <<-F\n$(b) \\$(c)\nE\n\t`d`\n\tF\ne", "b; d; a; e"),
        ("a \"$(b <<'E'\n) it's\nE\n)\"", "b; a·?CommandSubstitution"),
    ]);
}

#[test]
fn cd_is_followed() {
    assert_accounts(&[
        ("cd a && b >c", "cd·a; b @a; Write c @a"),
        ("cd a; b", "cd·a; b @,a"),
        ("cd a || b", "cd·a; b"),
        ("! cd a || b", "cd·a; b @a"),
        ("cd a || exit 1; b", "cd·a; exit·1; b @a"),
        ("cd a && cd ../../b && c", "cd·a; cd·../../b @a; c @../b"),
        ("(cd a); cd b | c; cd d & e $(cd f)", "cd·a; cd·b; c; cd·d; cd·f; e·?CommandSubstitution"),
        ("{ cd /a; } && b", "cd·/a; b @/a"),
        ("if cd a; then b; else c; fi", "cd·a; b @a; c"),
        ("command cd a && b", "command·cd·a; b @a"),
        ("eval cd a && b", "eval·cd·a; cd·a; b @a"),
        ("cd $a && b && cd /c && d", "cd·?Variable; b @?; cd·/c @?; d @/c"),
        ("while a; do cd b; done; c", "a @?; cd·b @?; c @?"),
        ("pushd a && b && popd && c", "pushd·a; b @a; popd @a; c @?"),
        ("pushd +1 && a", "pushd·+1; a @?"),
        ("cd; a", "cd; a @?"),
    ]);
}

#[test]
fn assignments_are_listed() {
    assert_accounts(&[
        ("A=1 B+=$(c) d E=2", "c; d·E=2; set A; set B"),
        ("export A=1; read -r B; unset C", "export·A=1; read·-r·B; unset·C; set A; set B; set C"),
        ("printf -v A b; : ${C:=d}", "printf·-v·A·b; :·?Variable; set A; set C"),
    ]);
}

#[test]
fn what_cannot_be_known_is_a_doubt() {
    for (scripts, reason) in [
        (&["a() { b; }", "function a { b; }"][..], Reason::Function),
        (&["$a", "eval $a", "trap \"$a\" EXIT", "a* b", "bash -c \"$a\""], Reason::Computed),
        (
            &["a $((b))", "((a))", "[[ $a -eq 1 ]]", "a ${!b}", "a ${b@P}", "let a", "a >&$b"],
            Reason::Evaluation,
        ),
        (&["test -v 'a[$(b)]'", "read 'a[$(b)]'", "declare -i a=b", "RANDOM=a"], Reason::Evaluation),
        (&["alias a=b", "hash -p a b", "enable -n cd"], Reason::Renaming),
        (&["set -f", "shopt -s dotglob", "CDPATH=a", "trap a EXIT", "bash -O dotglob -c a"], Reason::Setting),
        (&["sh -c 'a &>b'", "sh -c '((1))'"], Reason::Dialect),
    ] {
        for script in scripts {
            assert!(read(script).unwrap().doubts.iter().any(|doubt| doubt.reason == reason), "{script}");
        }
    }
    assert!(read("set -euo pipefail; a $((1 + 2)); [ \"$b\" = c ]").unwrap().doubts.is_empty());
}

#[test]
fn a_malformed_script_is_refused_with_its_line() {
    for script in
        ["'a", "\"a", "a $(b", "a `b", "a |", "&& a", "a )", "{ a }", "if a; fi", "a <<E\nb", "a >", "a \\"]
    {
        assert!(matches!(read(script), Err(ScriptError::Syntax { .. })), "{script}");
    }
    assert_eq!(
        read("a\nb\nfi").unwrap_err().to_string(),
        "line 3 has an operator or a reserved word out of place"
    );
    assert_eq!(read("a\0").unwrap_err(), ScriptError::ControlCharacter);
}

#[test]
fn size_and_depth_are_bounded() {
    assert!(read(&"a".repeat(MAX_BYTES)).is_ok());
    assert_eq!(read(&"a".repeat(MAX_BYTES + 1)).unwrap_err(), ScriptError::TooLong);
    assert!(read(&"a ".repeat(MAX_WORDS)).is_ok());
    assert_eq!(read(&"a ".repeat(MAX_WORDS + 1)).unwrap_err(), ScriptError::TooManyWords);
    for (open, close) in
        [("( ", " )"), ("a $(", ")"), ("{ ", "; }"), ("a \"${b:-", "}\""), ("eval ", ""), ("env ", "")]
    {
        let nested = |depth| invocations(&format!("{}a{}", open.repeat(depth), close.repeat(depth))).err();
        assert_eq!(nested(MAX_DEPTH), None, "{open}");
        assert_eq!(nested(MAX_DEPTH + 1), Some(ScriptError::TooDeep), "{open}");
    }
    let copied = format!("{}a {}", "env ".repeat(20), "b".repeat(100_000));
    assert_eq!(invocations(&copied).unwrap_err(), ScriptError::TooMuchHandedOn);
}

#[track_caller]
fn assert_caught(prefix: &str, right: &str, scripts: &[&str]) {
    let prefix: Vec<_> = prefix.split(' ').collect();
    let caught = |script: &str| {
        let found = invocations(script).unwrap_or_else(|error| panic!("{script:?}: {error}"));
        let matches: Vec<_> = found.iter().map(|one| one.matches(&prefix)).collect();
        match matches.iter().find(|one| matches!(one, Match::Yes { .. })) {
            Some(_) => "yes",
            None if matches.contains(&Match::Maybe) => "maybe",
            None => "no",
        }
    };
    let wrong: Vec<_> =
        scripts.iter().map(|script| (script, caught(script))).filter(|one| one.1 != right).collect();
    assert!(wrong.is_empty(), "not {right}: {wrong:#?}");
}

#[test]
fn a_command_is_caught_wherever_it_stands() {
    assert_caught(
        "git push",
        "yes",
        &[
            "a && git push origin | b",
            "a \"$(git push)\"",
            "cat <<E\n`git push`\nE",
            "f() { git push; }",
            "trap 'git push' EXIT",
            "A=1 /usr/bin/git 'pu'sh",
            "$HOME/bin/git push",
            "GIT.exe push",
            "/usr/lib/git-core/git-push",
            "{git,push}",
            "git -C a -c b=c --no-pager --git-dir d --work-tree=e push",
            "git -C \"$a\" push",
            "git -c alias.p=push p",
            "git -c 'alias.p=!git push' p",
            "git config alias.p push",
            "git subtree push --prefix a origin b",
            "GIT_EDITOR='git push' git commit",
        ],
    );
}

#[test]
fn a_command_is_caught_behind_wrappers() {
    assert_caught(
        "git push",
        "yes",
        &[
            "env -i -u A B=$C git push",
            "env -S 'git push'",
            "env --uns A git push",
            "timeout -s KILL -k5 10s git push",
            "timeout \"$t\" git push",
            "nohup nice -n 5 stdbuf -oL setsid git push &",
            "nice -10 git push",
            "sudo -Eu a -- command exec git push",
            "a | time -f %e git push",
            "a | xargs -n1 -P 4 git push",
            "a | xargs -I{} git -C {} push",
            "find . -exec a {} + -execdir git push \\;",
            "find . -exec sh -c 'git push' \\;",
            "fd -x git push",
            "parallel -j2 git -C a push ::: b",
            "timeout 5 bash -o pipefail -lc 'a; git push'",
            "zsh -c -- 'git push'",
            "su a -c 'git push'",
            "flock a -c 'git push'",
            "ssh -p 22 a 'cd b && git push'",
            "watch -n 1 git push",
            "docker compose -f a exec -T b git push",
            "uv run --with a git push",
            "python -m poetry run git push",
            "git submodule foreach 'git push'",
            "git rebase -ix 'git push' main",
            "bash <<E\ngit push\nE",
            "sudo -s <<<'git push'",
            "echo git push | sh",
            "cat >a.sh <<'E'\ngit push\nE\nbash a.sh",
            "echo 'git push' >a; chmod +x a; ./a",
            "echo 'git push' | tee a; . a",
        ],
    );
    assert_caught("pip install", "yes", &["python3 -u -m pip install a", "python -mpip -q install a"]);
    assert_caught("deploy.sh", "yes", &["bash -e bin/deploy.sh", "source deploy.sh"]);
    let found = argv_invocations(&["sudo", "sh", "-c", "git push"]).unwrap();
    assert!(found.iter().any(|one| one.matches(&["git", "push"]) == Match::Yes { rest: Vec::new() }));
}

#[test]
fn what_may_be_the_command_is_in_doubt() {
    assert_caught(
        "git push",
        "maybe",
        &[
            "$a",
            "git $a",
            "git \"$a\"",
            "git pus?",
            "gi? push",
            "=git push",
            "git -C $a status",
            "eval \"$a\"",
            "sh -c \"$a\"",
            "a | sh",
            "a >b; sh b",
            "source <(a)",
            "a | xargs git",
            "a | xargs -I% git %",
            "a | xargs -I{} sh -c 'echo {}'",
            "env $a",
            "find . $a",
            "find . \"$a\" git \"$b\" \\;",
            "fd push -x git",
            "alias g=git",
            "a='b[$(git push)]'; echo $((a))",
            "env sh -c '((git push))'",
        ],
    );
}

#[test]
fn a_mention_is_not_caught() {
    assert_caught(
        "git push",
        "no",
        &[
            "echo git push # git push",
            "grep -r 'git push' .",
            "cat >a.sh <<E\ngit push\nE",
            "git commit -m \"$(cat <<'E'\ngit push\nE\n)\"",
            "git log --grep push",
            "git --no-pager stash push",
            "git -C push status",
            "git add $a *",
            "command -v git push",
            "sudo -n grep git push",
            "timeout 5 echo git push",
            "a | xargs -0 grep git push",
            "a | xargs git add",
            "find . -name git -exec grep push {} +",
            "bash a.sh git push",
            "python -m script a",
            "git diff >patch; patch <patch",
            "find \"$a\" \"$b\" -name c",
            "bash -n a.sh; bash --version",
            "source $HOME/a/activate; ~/bin/a",
            "for i in 1 2; do echo $((i + 1)); done",
            "cat >a <<'E'\n#!/usr/bin/env python\nprint('git push')\nE\n./a",
        ],
    );
}

#[test]
fn options_are_caught_in_any_place_and_form() {
    assert_caught("git reset --hard", "yes", &["git reset HEAD --hard", "git -C a reset -q --hard b"]);
    assert_caught("git reset --hard", "maybe", &["git reset --har", "git reset \"$a\""]);
    assert_caught("git reset --hard", "no", &["git reset --soft", "git reset -- --hard", "git log --hard"]);
    assert_caught("rm -rf", "yes", &["rm -fr a", "rm -r a -f", "rm -vrf a"]);
    assert_caught("rm -rf", "no", &["rm -r a", "rm -f *.o", "rm --force a"]);
    assert_caught("find -delete", "no", &["find . -depth -type l"]);
    assert_caught("gh api -X POST", "yes", &["gh api a -X POST", "gh api -XPOST a"]);
    assert_caught("gh api -X POST", "no", &["gh api a -X GET"]);
    assert_caught("gh api --method=POST", "yes", &["gh api a --method POST"]);
    assert_caught("gh pr merge", "yes", &["gh -R pr pr merge", "gh pr --repo a/b merge 1"]);
    assert_caught("gh pr merge", "no", &["gh pr view merge", "gh pr --repo=a/b list merge"]);
    assert_caught("cargo publish", "yes", &["cargo +nightly -q publish"]);
}

#[test]
fn the_rest_leaves_out_global_options_and_what_the_prefix_took() {
    let found = invocations("git -C a push origin --force main").unwrap();
    let Match::Yes { rest } = found[0].matches(&["git", "push", "--force"]) else { panic!("not caught") };
    assert_eq!(rest.iter().map(|word| word.text()).collect::<Vec<_>>(), ["origin", "main"]);
}
