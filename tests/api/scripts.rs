//! `shell`, entries that describe a program, and commands under `when` and `not`.

use runfence::{Manifest, ToolCall, Verdict};
use serde_json::{Value, json};

use crate::support::{at, start};

/// Why the command is not allowed under `rule`, which is the body of the rule for a tool.
fn refusal(rule: &str, command: &Value) -> Option<String> {
    let runtime =
        "{working_directory: /work, writable_paths: [/work], denied_paths: ['*.pem', /work/private]}";
    let run = start(&format!("runtime: {runtime}\ntools: {{allow: [t], rules: {{t: {rule}}}}}"));
    match run.check_tool(ToolCall::from_value("t", &json!({"c": command})), at(0)) {
        Verdict::Allow(_) => None,
        Verdict::Hold(request) => Some(request.reasons()[0].detail().to_owned()),
        Verdict::Deny(denial) => Some(denial.reason().detail().to_owned()),
    }
}

#[track_caller]
fn assert_rule(rule: &str, allowed: &[&str], refused: &[&str]) {
    for command in allowed {
        assert_eq!(refusal(rule, &json!(command)), None, "{command}");
    }
    for command in refused {
        assert!(refusal(rule, &json!(command)).is_some(), "{command}");
    }
}

#[track_caller]
fn assert_admits(constraint: &str, allowed: &[&str], refused: &[&str]) {
    assert_rule(&format!("{{args: {{c: {constraint}}}}}"), allowed, refused);
}

#[test]
fn a_script_sets_and_uses_only_listed_variables() {
    assert_admits(
        "{shell: {commands: [[echo], [export], {prefix: [cat], rest: {path: read}}], variables: [A, PAGER=cat]}}",
        &[
            "A=1 echo",
            "export A=$(echo)",
            "for A in a b; do echo $A; done",
            "PAGER=cat echo",
            "echo $? $(echo)",
        ],
        &[
            "B=1 echo",
            "PAGER=sh echo",
            "PAGER=$A echo",
            "echo $B",
            "echo ${B:-a}",
            "echo $PAGER",
            "cat $A",
            "cat <<< $B",
        ],
    );
}

#[test]
fn what_cannot_be_known_is_not_left_to_a_wider_entry() {
    assert_admits(
        "{shell: [{prefix: [git, push], usage: {}}, [git], [echo]]}",
        &["git push", "git log $(echo -p)"],
        &["git $(echo push) -f", "git pus? -f", "$(echo git) log", "echo ~", "echo ''~", "echo =git"],
    );
}

#[test]
fn a_command_is_judged_in_each_directory_that_it_may_run_in() {
    assert_admits(
        "{shell: [[cd], [echo], [./run], {prefix: [cat], rest: {any_of: [{path: read}]}}]}",
        &["cd a && cat ../b", "(cd private); cat a", "cd - && echo > /work/a", "cd a && ./run"],
        &["cd a; cat ../b", "cd private && cat a", "cd - && cat a", "cd - && echo > a", "cd - && ./run"],
    );
}

#[test]
fn a_usage_sorts_words_as_getopt_does() {
    let usage = "{flags: -- -a -b -NUM --all --color, operands: [{one_of: [x, -a]}], rest: {path: read},
        options: {-o --out: {path: write}, -U= --color=: {pattern: '[0-9]'}}}";
    let allowed = [
        "p x",
        "p -ab x f -20",
        "p -aof x",
        "p -ao f x",
        "p x --out=f",
        "p --out f x",
        "p -aU3 --color x",
        "p --color=1 -- -a",
    ];
    let refused = [
        "p",
        "p y",
        "p -ac x",
        "p --al x",
        "p --all=1 x",
        "p -NUM x",
        "p -a- x",
        "p x -o",
        "p -ao.git/a x",
        "p --out .git/a x",
        "p -U 3 x",
        "p --color 1 x",
        "p x -- -b",
        "p x .env",
    ];
    for keyword in ["argv", "shell"] {
        assert_admits(&format!("{{{keyword}: [{{prefix: [p], usage: {usage}}}]}}"), &allowed, &refused);
    }
    assert_admits(
        "{argv: [{prefix: [p], usage: {flags: -a -l -name}}]}",
        &["p -a -name"],
        &["p -al", "p --", "p a"],
    );
}

#[test]
fn a_glob_passes_only_where_all_that_it_may_become_would() {
    assert_admits(
        "{shell: [{prefix: [cat], rest: {path: read}}, {prefix: [git], usage: {flags: --, rest: {path: read}}},
            {prefix: [rm], rest: {path: write}}, {prefix: [p], rest: {pattern: '.*'}}]}",
        &["cat *.json a/*.csv", "git a/*.rs", "rm out_*.o", "git -- 'a/*.rs' HEAD:a"],
        &["cat *", "cat priv*/a", "cat ../*.rs", "git a/*.csv", "git -- ?env", "rm *_out.o", "rm ./*.yml", "p a*"],
    );
}

#[test]
fn a_path_cannot_name_a_closed_file_in_its_tools_own_syntax() {
    assert_admits(
        "{path: read}",
        &["app/[id]/page.tsx", "logs/12:30.txt", "src/*.rs", "{{name}}/a"],
        &[
            ".en?",
            ".en[v]",
            ".{env,a}",
            "*",
            "*.rs",
            "HEAD:.env",
            "HEAD:a.pem",
            "HEAD:private/a",
            "HEAD:.e*",
            ":/a",
            ":!a",
        ],
    );
    assert_rule("{when: [{args: {c: {path: write}}, then: deny}]}", &["/etc/a"], &["/wor?/a"]);
}

#[test]
fn a_search_stays_out_of_a_denied_folder() {
    assert_admits(
        "{shell: [[cd], {prefix: [s], usage: {options: {-g: {}}, filters: -g, rest: {path: read}}}]}",
        &["s -g 'a*.rs' a", "cd a && s -g 'a*.rs'"],
        &[
            "s a",
            "s -g 'a*.rs'",
            "cd a && s -g 'a*.rs' ..",
            "s -g 'a*.rs' a .",
            "s -g 'a*.json' a",
            "s -g .env.js a",
            "s -g '*.js' a",
        ],
    );
}

#[test]
fn both_keywords_catch_under_when_and_under_not() {
    let entries = "[[git, push], {prefix: [gh], except: [[pr, view]]}]";
    let let_go = ["git log | grep 'git push'", "cat <<E\ngit push\nE", "gh pr view $n"];
    let caught =
        ["a && nohup git -C b push", "echo $(/bin/git push)", "git $a", "gh pr merge", "gh pr $a", "'a"];
    for keyword in ["argv", "shell"] {
        let check = format!("{{{keyword}: {entries}}}");
        assert_rule(&format!("{{when: [{{args: {{c: {check}}}, then: hold}}]}}"), &let_go, &caught);
        assert_admits(&format!("{{not: {check}}}"), &let_go, &caught);
    }
    let rule = "{args: {c: {not: {argv: [[git, push]]}}}}";
    assert!(
        refusal(rule, &json!(["env", "git", "push"])).is_some()
            && refusal(rule, &json!("git\npush")).is_some()
    );
    assert_eq!(refusal(rule, &json!(["echo", "git", "push"])), None);
}

#[test]
fn a_not_inside_a_when_admits_again() {
    assert_rule(
        "{when: [{args: {c: {not: {shell: [[ls]]}}}, then: hold}]}",
        &["ls; ls"],
        &["ls; rm a", "/a/ls"],
    );
    assert_admits("{not: {not: {argv: [[ls]]}}}", &["ls"], &["ls; rm a", "env ls"]);
}

#[test]
fn a_reason_names_the_command_and_the_part() {
    let unless =
        "{approval: {unless: {c: {shell: [[git, log], {prefix: [cat], usage: {rest: {path: read}}}]}}}}";
    for (command, reason) in [
        ("cat a $FILE", "word 3 of `cat` in argument `c` cannot be known: `$FILE` depends on a variable"),
        ("cat -n a", "word 2 of `cat` in argument `c` has the option `-n`, which is not listed"),
        ("cat a; git push secret-plan", "runs `git push`, which is not one of the listed commands"),
        ("cat a > .git/config", "a redirection in argument `c` is refused: \"/work/.git/config\""),
        ("PATH=. cat a", "sets the variable `PATH`"),
        ("cat 'a", "cannot be read: line 1"),
    ] {
        let found = refusal(unless, &json!(command)).unwrap();
        assert!(found.contains(reason), "{found}");
    }
    let found =
        refusal("{when: [{args: {c: {shell: [[a], [git, push]]}}, then: deny}]}", &json!("b; git push"));
    assert!(found.unwrap().ends_with("(it may run `git push`)"));
}

#[test]
fn an_entry_that_cannot_mean_what_it_says_is_refused() {
    for (constraint, cause) in [
        ("{shell: [{prefix: [a], rest: {}, usage: {}}]}", "only one of"),
        ("{shell: [{prefix: [a], except: [[b]]}]}", "an entry that catches"),
        ("{not: {shell: [{prefix: [a], usage: {}}]}}", "catches commands"),
        ("{not: {shell: {commands: [], variables: [A]}}}", "catches commands"),
        ("{shell: {commands: [], variables: [$A]}}", "not a variable"),
        ("{shell: [{prefix: [a], usage: []}]}", "empty `usage`"),
        ("{shell: [{prefix: [a], usage: {flags: b}}]}", "not an option's name"),
        ("{shell: [{prefix: [a], usage: {flags: -b, options: {-b: {}}}}]}", "listed twice"),
        ("{shell: [{prefix: [a], usage: {requires: -b}}]}", "neither"),
        ("{shell: [{prefix: [a], usage: {flags: -b, filters: -b}}]}", "not in `options`"),
        ("{type: array, shell: []}", "contradicts"),
    ] {
        let yaml =
            format!("{{profile: p, tools: {{allow: [t], rules: {{t: {{args: {{c: {constraint}}}}}}}}}}}");
        let error = Manifest::from_yaml(&yaml).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_usage_may_require_one_of_some_options() {
    assert_admits(
        "{argv: [{prefix: [p], usage: {flags: -a -b, options: {-o: {}}, requires: -a -o}}]}",
        &["p -a", "p -o x", "p -a -b"],
        &["p", "p -b"],
    );
}

#[test]
fn a_cd_whose_path_is_checked_must_have_one() {
    assert_admits("{shell: [{prefix: [cd], rest: {path: read}}]}", &["cd a"], &["cd"]);
}

#[test]
fn a_command_that_fits_no_usage_is_told_what_the_first_one_lacks() {
    let why = |usages| {
        refusal(&format!("{{args: {{c: {{argv: [{{prefix: [p], usage: [{usages}]}}]}}}}}}"), &json!("p bb"))
    };
    let first = why("{operands: [{one_of: [a]}]}");
    assert!(first.as_ref().is_some_and(|detail| detail.contains("listed values")), "{first:?}");
    assert_eq!(why("{operands: [{one_of: [a]}]}, {operands: [{max_length: 1}]}"), first);
}

#[test]
fn a_glob_is_an_options_value_only_as_the_filter_of_a_harmless_program() {
    let usage = "{options: {--include: {}, --label: {}}, filters: --include, rest: {path: read}}";
    assert_admits(
        &format!("{{shell: [{{prefix: [grep], usage: {usage}}}, {{prefix: [s], usage: {usage}}}]}}"),
        &["grep --include=a*.rs a", "s '--include=a*.rs' a"],
        &["s --include=a*.rs a", "grep --include=a*.rs --label=a* a"],
    );
}

#[test]
fn a_glob_that_may_give_an_option_passes_only_after_the_end_of_options() {
    assert_admits(
        "{shell: [{prefix: [rm], usage: {flags: --, rest: {path: read}}}, {prefix: [p], rest: {type: string}}]}",
        &["rm -- *.json", "p a*"],
        &["rm *.json", "rm *.json --"],
    );
}

#[test]
fn up_to_32_filters_confine_a_search_unless_one_may_match_a_hidden_name() {
    let rule =
        "{args: {c: {shell: [{prefix: [s], usage: {options: {-g: {}}, filters: -g, rest: {path: read}}}]}}}";
    let why = |filter: &str, count| {
        refusal(rule, &json!(format!("s {}a", format!("-g '{filter}' ").repeat(count))))
    };
    for filter in ["*.py", "*.{c,h}", "[!.]*.ts", "[!.]*.js", "_a.ts", "a*.ts", "b/a{c,d}.ts"] {
        assert_eq!(why(filter, 32), None, "{filter}");
    }
    for filter in ["*.js", "*.{c,js}", "*.p?", "-a*.js", "{*,a/b}.js"] {
        assert!(why(filter, 1).unwrap().contains("start it with `[!.]`"), "{filter}");
    }
    for (filter, count) in [("!a.rs", 1), ("a.rs", 33)] {
        assert!(why(filter, count).unwrap().contains("does not confine the search"), "{filter}");
    }
    // In a path, unlike in a filter, a tool's `*` may cross a slash and so reach `.mongorc.js`.
    let as_path = |path: &str| refusal("{args: {c: {path: read}}}", &json!(path));
    assert!(as_path("a/x*rc.js").is_some() && as_path("a/x*rd.js").is_none());
}

#[test]
fn observe_mode_lets_no_search_through_that_the_path_rules_cannot_judge() {
    let observed = |usage: &str| {
        let rule = format!("{{args: {{c: {{argv: [{{prefix: [s], usage: {usage}}}]}}}}}}");
        let run =
            start(&format!("observe: {{reason: a trial}}\ntools: {{allow: [t], rules: {{t: {rule}}}}}"));
        matches!(run.check_tool(ToolCall::new("t", r#"{"c":"s -x"}"#), at(0)), Verdict::Allow(_))
    };
    assert_eq!(["{options: {-g: {}}}", "{options: {-g: {}}, filters: -g}"].map(observed), [true, false]);
}

#[test]
fn what_a_word_carries_is_checked_only_if_the_word_passes_as_a_path() {
    let admits = |rest: &str, allowed: &[&str], refused: &[&str]| {
        assert_admits(&format!("{{argv: [{{prefix: [p], rest: {rest}}}]}}"), allowed, refused);
    };
    admits("{any_of: [{path: read}, {pattern: 'if=.*'}]}", &["p if=/etc/motd"], &["p of=/etc/motd"]);
    admits("{any_of: [{pattern: 'a=b'}, {pattern: c}]}", &["p a=b"], &[]);
    admits("{pattern: 'a=b'}", &["p a=b"], &[]);
}

#[test]
fn a_path_may_have_eight_colons_and_four_inner_question_marks() {
    assert_admits(
        "{path: read}",
        &["ab:b:c:d:e:f:g:h:i", "a?b?c?d?e", "pro?/a", "private?", "private?/a"],
        &["ab:b:c:d:e:f:g:h:i:j", "a?b?c?d?e?f", ".ſs?/a"],
    );
    assert_admits("{shell: [[cd], {prefix: [git], rest: {path: read}}]}", &[], &["cd a && git HEAD:.env"]);
}

#[test]
fn observe_mode_checks_the_wildcards_of_a_path_that_it_lets_through() {
    let run = start("observe: {reason: a trial}\ntools: {allow: [t], rules: {t: {args: {c: {path: read}}}}}");
    let passes = |path| {
        matches!(run.check_tool(ToolCall::from_value("t", &json!({"c": path})), at(0)), Verdict::Allow(_))
    };
    assert_eq!(["/other/a", "/other/.en?"].map(passes), [true, false]);
}

#[test]
fn a_parent_reads_a_childs_wildcards_in_the_childs_directory() {
    let yaml = |runtime: &str| {
        format!(
            "runtime: {{readable_paths: [/work], {runtime}}}\ntools: {{allow: [t], rules: {{t: {{args: {{c: {{path: read}}}}}}}}}}"
        )
    };
    let parent = start(&yaml("working_directory: /work, denied_paths: [/work/a/private]"));
    let child = crate::data_support::child(&parent, "child", &yaml("working_directory: /work/a"));
    let passes = |path| crate::data_support::rule(&child, "t", json!({"c": path})).is_none();
    assert_eq!(["publi?/x", "privat?/x"].map(passes), [true, false]);
}

#[test]
fn the_first_entry_that_a_command_plainly_starts_with_decides_whether_it_is_caught() {
    assert_rule(
        "{when: [{args: {c: {shell: [{prefix: [git, push], rest: {one_of: [-f]}}, [git]]}}, then: hold}]}",
        &["git push a"],
        &["git push -f", "git -C b push a"],
    );
}

#[test]
fn an_exception_holds_after_an_option_that_only_names_the_repository_or_cluster() {
    assert_admits("{not: {shell: [{prefix: [kubectl], except: [[get]]}]}}", &["kubectl -n a get"], &[]);
    assert_admits(
        "{not: {shell: [{prefix: [gh], except: [[pr, view]]}]}}",
        &["gh -R a/b pr view"],
        &["gh -n a pr view"],
    );
}

#[test]
fn an_argv_is_also_split_plainly_only_if_it_has_an_unusual_blank() {
    assert_admits("{not: {argv: [[echo, '#x']]}}", &["echo #x", "echo\t#x"], &["echo\n#x"]);
}

#[test]
fn the_options_of_an_any_of_catch_as_the_condition_around_them_does() {
    let rule = |option: &str| format!("{{when: [{{args: {{c: {{any_of: [{option}]}}}}, then: hold}}]}}");
    assert_rule(&rule("{shell: [[git, push]]}"), &["git log"], &["env git push"]);
    assert!(refusal(&rule("{items: {equals: x}}"), &json!(["x", "y"])).is_some());
}

#[test]
fn an_options_name_has_a_dash_and_something_that_can_follow_one() {
    for usage in ["flags: '-'", "flags: ab", "flags: '-a,b'", "options: {'--': {}}", "options: {'-1': {}}"] {
        let rule = format!("{{args: {{c: {{shell: [{{prefix: [a], usage: {{{usage}}}}}]}}}}}}");
        let error =
            Manifest::from_yaml(&format!("{{profile: p, tools: {{allow: [t], rules: {{t: {rule}}}}}}}"));
        assert!(error.unwrap_err().to_string().contains("not an option's name"), "{usage}");
    }
}

#[test]
fn a_wildcard_may_match_a_letter_of_several_characters() {
    let run = start(
        "runtime: {working_directory: /work, readable_paths: [/work], denied_paths: [/work/résumé]}
tools: {allow: [t], rules: {t: {args: {c: {path: read}}}}}",
    );
    let passes = |path| crate::data_support::rule(&run, "t", json!({"c": path})).is_none();
    assert_eq!(["r?sub?", "r?sum?", "r?sum??"].map(passes), [true, false, false]);
}
