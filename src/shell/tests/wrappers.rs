//! How each wrapper's own words are told from the command that it runs.

use super::{assert_caught, invocations};

/// A wrapper, an option of its that takes no value, one that takes a value, and its operands.
const USAGES: &[[&str; 4]] = &[
    ["builtin", "", "", ""],
    ["command", "-p", "", ""],
    ["exec", "-c", "-a", ""],
    ["gtime", "-p", "-o", ""],
    ["env", "-i", "-u", ""],
    ["env", "--ignore-environment", "--unset", ""],
    ["env", "--", "", ""],
    ["timeout", "-v", "-s", "5"],
    ["nice", "", "-n", ""],
    ["ionice", "-t", "-c", ""],
    ["stdbuf", "", "-o", ""],
    ["setsid", "-f", "", ""],
    ["taskset", "-c", "", "0"],
    ["flock", "-n", "-w", "lock"],
    ["faketime", "", "", "yesterday"],
    ["strace", "-f", "-o", ""],
    ["xvfb-run", "-a", "-n", ""],
    ["sshpass", "-e", "-f", ""],
    ["perf stat", "", "", ""],
    ["perf record", "", "", ""],
    ["script", "-q", "", "log"],
    ["xargs", "-0", "-n", ""],
    ["entr", "-r", "", ""],
    ["watch", "-d", "-n", ""],
    ["parallel", "-k", "-j", ""],
    ["sudo", "-n", "-u", ""],
    ["su", "-l", "-s", "ann"],
    ["sg", "-c", "", "staff"],
    ["chroot", "", "", "/srv"],
    ["unshare", "", "", ""],
    ["ssh", "-T", "-p", "host"],
    ["screen", "-d", "-S", ""],
    ["tmux new", "-d", "-s", ""],
    ["tmux new-session", "-d", "-s", ""],
    ["tmux new-window", "-d", "-n", ""],
    ["tmux send-keys", "", "-t", ""],
    ["docker exec", "-i", "-u", "web"],
    ["docker run", "--rm", "-v", "image"],
    ["docker compose exec", "", "", "web"],
    ["docker compose run", "", "", "web"],
    ["docker container exec", "", "", "web"],
    ["docker container run", "", "", "image"],
    ["kubectl exec", "-i", "-c", "pod"],
    ["poetry run", "", "", ""],
    ["uv tool run", "", "", ""],
    ["conda run", "", "-n", ""],
    ["npx", "-y", "", ""],
    ["npm exec", "-y", "", ""],
    ["bundle exec", "", "", ""],
    ["pnpm dlx", "", "", ""],
    ["rustup run", "", "", "stable"],
    ["direnv exec", "", "", "folder"],
    ["op run", "", "", ""],
    ["git bisect run", "", "", ""],
    ["git submodule foreach", "--recursive", "", ""],
];

#[test]
fn the_command_follows_the_wrappers_options_and_operands() {
    for [wrapper, flag, valued, operands] in USAGES {
        assert_caught("git push", "yes", &[&format!("{wrapper} {flag} {operands} git push")]);
        assert_caught("git push", "no", &[&format!("{wrapper} {flag} {operands} echo git push")]);
        if !valued.is_empty() {
            assert_caught("git push", "yes", &[&format!("{wrapper} {valued} value {operands} git push")]);
            // The option takes the next word, whatever that is.
            assert_caught("git push", "no", &[&format!("{wrapper} {valued} {operands} git push")]);
        }
    }
}

#[test]
fn some_wrappers_give_a_word_to_a_shell() {
    for wrapper in [
        "command eval",
        "env eval",
        "env --split-string",
        "env --s",
        "flock lock -c",
        "script -c",
        "entr",
        "watch",
        "parallel",
        "su -c",
        "sg staff",
        "ssh host",
        "tmux new",
        "tmux new-session",
        "tmux new-window",
        "tmux send-keys",
        "npx -c",
        "npm exec -c",
        "nix-shell --run",
        "git rebase -x",
        "git difftool -x",
        "tar --to-command",
        "rsync --rsh",
    ] {
        assert_caught("git push", "yes", &[&format!("{wrapper} 'a; git push'")]);
    }
    assert_caught("git push", "yes", &["watch -x sh -c 'git push'", "at now <<<'git push'"]);
    assert_caught("git push", "maybe", &["env -S git push"]);
    assert_caught(
        "git push",
        "no",
        &["su ann -c a", "ssh host 'echo /bin/sh'", "runuser -c git push", "runuser -u git push"],
    );
}

#[test]
fn an_option_that_is_only_another_options_value_runs_nothing() {
    assert_caught("git push", "no", &["git rebase -i -x -x 'git push'", "git difftool -y -x -x 'git push'"]);
    assert_caught("git push", "no", &["git log -x 'git push'"]);
}

#[test]
fn some_options_make_a_wrapper_run_nothing() {
    for wrapper in ["command -v", "sudo -l", "sudo --list", "ssh -G host", "env --help", "at -l"] {
        assert_caught("git push", "no", &[&format!("{wrapper} git push")]);
    }
}

#[test]
fn an_option_may_be_unlisted_or_have_its_value_attached() {
    assert_caught(
        "git push",
        "yes",
        &["env --new git push", "env --unset=A git push", "runuser -uann git push"],
    );
}

#[test]
fn a_word_that_may_be_several_may_hold_the_command() {
    assert_caught("git push", "maybe", &["timeout $a b", "nice -n $a b"]);
    assert_caught("git push", "no", &["nice -n 5 a", "tar $a", "tar -f $a"]);
}

#[test]
fn the_directory_is_known_only_behind_a_wrapper_that_stays_in_it() {
    let is_known = |script: &str| {
        let found = invocations(script).unwrap();
        found.iter().find(|one| one.words[0].literal() == Some("a")).unwrap().directories.known().is_some()
    };
    for script in ["env a", "env --unset=B a", r"find -exec a \;"] {
        assert!(is_known(script), "{script}");
    }
    for script in ["ssh host a", "env --chdir=b a", r"find -execdir a \;"] {
        assert!(!is_known(script), "{script}");
    }
}

#[test]
fn a_program_wraps_a_command_only_under_its_subcommand() {
    assert_caught("git push", "no", &["bundle git push", "direnv allow git push"]);
}
