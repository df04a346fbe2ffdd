//! What a manifest may say: each mistake is refused by name, and its nearest correct form loads.

use crate::manifest::{load, refused, with_constraint, with_rule};

fn top(keys: &str) -> String {
    format!("{{profile: p, {keys}}}")
}

fn tools(allow: &str, rules: &str) -> String {
    top(&format!("tools: {{allow: [{allow}], rules: {{{rules}}}}}"))
}

fn quota(quota: &str) -> String {
    let rules = "pay: {args: {amount: {}, memo: {type: string}, id: {pattern: a}}}, 'p*': {args: {fee: {}}}";
    top(&format!("tools: {{allow: [pay, find], rules: {{{rules}}}}}, quotas: [{{{quota}}}]"))
}

/// Each case is a mistake, a word that its error holds, and a correction.
#[track_caller]
fn check(manifest: impl Fn(&str) -> String, cases: &[(&str, &str, &str)]) {
    for (wrong, word, right) in cases {
        refused(&manifest(wrong), &[word]);
        load(&manifest(right));
    }
}

#[test]
fn settings_are_checked() {
    check(
        top,
        &[
            ("version: 2, later_key: 1", "unsupported version 2", "version: 1.0"),
            ("version: 0", "unsupported version 0", "version: 1"),
            ("Limits: {}", "did you mean `limits`", "limits: {}"),
            ("limits: []", "mapping", "limits: {max_tool_calls: 0}"),
            ("vars: region", "list", "vars: [region, region]"),
            ("vars: [' ']", "blank", "vars: []"),
            ("limits: {max_spend: -0.01}", "negative", "limits: {max_spend: 0}"),
            ("limits: {max_holds: 1.5}", "whole", "limits: {max_holds: 1.5e1}"),
            (
                "runtime: {lifetime_seconds: 1e20}",
                "whole",
                "runtime: {lifetime_seconds: 18446744073709551615}",
            ),
            (
                "runtime: {writable_paths: [a]}",
                "relative",
                "runtime: {writable_paths: [a], working_directory: /w}",
            ),
            ("runtime: {working_directory: w}", "relative", "runtime: {persist_after_run: true}"),
            ("runtime: {denied_paths: ['a/../b']}", "`a/../b`", "runtime: {denied_paths: ['**/*.pem']}"),
            ("identity: {bind_to: []}", "`bind_to` is empty", "identity: {bind_to: [TOOL]}"),
            ("identity: {bind_to: [tenant]}", "tenant_id", "identity: {bind_to: [tenant_id]}"),
            ("approvals: {quorum: 0}", "1 to 32", "approvals: {quorum: 1}"),
            ("approvals: {quorum: 33}", "1 to 32", "approvals: {quorum: 32}"),
            ("approvals: {skip: {}}", "reason", "approvals: {skip: {reason: nightly}}"),
            ("approvals: {skip: {reason: ' '}}", "blank", "approvals: {}"),
            ("observe: true", "reason", "observe: {reason: a trial}"),
            ("observe: {reason: true}", "reason", "observe: {reason: 'true'}"),
            ("audit: {max_buffered_events: 63}", "64", "audit: {max_buffered_events: 64}"),
            ("audit: {payloads: all}", "`digest` or `full`", "audit: {payloads: Full}"),
            ("kill_switch: {max_age: 1}", "max_age_seconds", "kill_switch: {max_age_seconds: 1}"),
            ("replies: {}", "link_hosts", "replies: {link_hosts: []}"),
            ("replies: {link_hosts: ['*']}", "`*`", "replies: {link_hosts: ['*.a.example']}"),
        ],
    );
    refused("profile: ''", &["empty"]);
    refused("profile: \"a\\nb\"", &["one line"]);
}

#[test]
fn network_entries_are_checked() {
    check(
        |entry| top(&format!("tools: {{allow: [track]}}, network: {{allow: [{entry}]}}")),
        &[
            ("a.example", "{host: ", "{host: a.example}"),
            ("{methods: [GET]}", "`host` is missing", "{host: a.example, methods: []}"),
            ("{host: 'www*.com'}", "www*.com", "{host: '*.a.example'}"),
            ("{host: a.example, methods: ['GET POST']}", "method", "{host: a.example, methods: [get, Post]}"),
            ("{host: a.example, methods: [GTE]}", "`GET`", "{host: a.example, methods: [PROPFIND, PURGE]}"),
            ("{host: a.example, methods: ['*']}", "method", "{host: a.example, methods: [M-SEARCH]}"),
            ("{host: a.example, schemes: [ftp]}", "ftp", "{host: a.example, schemes: [WSS]}"),
            ("{host: a.example, ports: [65536]}", "65535", "{host: a.example, ports: [65535]}"),
            ("{host: a.example, ports: [0]}", "from 1", "{host: a.example, ports: []}"),
            ("{host: a.example, paths: [v1]}", "slash", "{host: a.example, paths: [/v1]}"),
            ("{host: a.example, tools: [trak]}", "`track`", "{host: a.example, tools: ['tr*']}"),
            ("{host: a.example, tools: [Track]}", "`track`", "{host: a.example, tools: []}"),
            ("{host: db.internal}", "private_ranges", "{host: db.internal, private_ranges: [10.0.0.0/8]}"),
            (
                "{host: 10.0.0.7, private_ranges: [10.1.2.3/8]}",
                "10.1.2.3/8",
                "{host: 10.0.0.7, private_ranges: [10.0.0.0/8]}",
            ),
        ],
    );
    check(
        top,
        &[("network: {deny: ['https://a.example']}", "network.deny[0]", "network: {deny: [10.0.0.0/8]}")],
    );
}

#[test]
fn a_rule_names_a_tool_that_is_allowed() {
    refused(&tools("pay", "Pay: {}"), &["did you mean `pay`"]);
    refused(&tools("'list_*'", "get_a: {}"), &["`get_a` is not a tool"]);
    refused(&tools("pay, 'list_*'", "'get_*': {}"), &["`get_*` matches no tool"]);
    refused(&tools("'*_a'", "'*_b': {}"), &["matches no tool"]);
    refused(&tools("'*'", "pay: {}, PAY: {}"), &["letter case"]);
    refused(&tools("'*'", "'a b': {}"), &["`a b`", "1 to 128"]);
    refused(&top("tools: {deny: ['a, b']}"), &["`a, b`", "1 to 128"]);
    refused(&tools(&"a".repeat(129), ""), &["1 to 128"]);
    load(&tools("'list_*', pay", "list_a: {}, '*_issues': {}, 'LIST_A*': {}, 'P*': {}"));
    load(&top("tools: {allow: [pay], deny: [pay, other], rules: {pay: {}}}"));
}

#[test]
fn a_wildcard_rule_only_adds_constraints() {
    for key in ["access: read", "approval: always", "cost: 1", "other_args: deny", "output: {}"] {
        refused(&tools("pay", &format!("'*': {{{key}}}")), &["wildcard rule takes only"]);
    }
}

#[test]
fn rules_are_checked() {
    check(
        |rule| with_rule(&format!("{{{rule}}}")),
        &[
            ("access: WRITE, approval: Never", "contradicts", "access: constrained_write, approval: never"),
            ("approval: true", "always", "approval: ALWAYS"),
            ("approval: {}", "unless", "approval: {unless: {any: {max: 1}}}"),
            ("approval: {unless: {}}", "`unless` is empty", "approval: {unless: {any: {}}}"),
            ("quorum: 0", "1 to 32", "quorum: 2"),
            ("cost: -1", "negative", "cost: 0"),
            ("definition: abc", "sha256:", "repeatable: true"),
            ("other_args: true", "`allow` or `deny`", "other_args: deny"),
            ("args: [a]", "mapping", "args: {}"),
            ("args: {a: string}", "{type: string}", "args: {a: {}}"),
            ("when: [{args: {a: {}}}]", "`then` is missing", "when: []"),
            ("when: [{args: {}, then: deny}]", "no condition", "when: [{args: {a: {}}, then: deny}]"),
            (
                "when: [{args: {a: {}}, then: allow}]",
                "`deny` or `hold`",
                "when: [{args: {a: {}}, then: hold}]",
            ),
            (
                "when: [{args: {a: {}}, then: deny, quorum: 2}]",
                "then: hold",
                "when: [{args: {a: {}}, then: hold, quorum: 2}]",
            ),
            ("when: [{args: {a: {}}, labels: [], then: hold}]", "empty `labels`", "output: {labels: []}"),
            ("output: {fields: [a..b]}", "`a..b`", "output: {fields: [a.b, a]}"),
            ("output: {fields: ['a.*']}", "`a.*`", "output: {fields: []}"),
            ("output: {bind: {a: tool}}", "tenant_id", "output: {bind: {a.b: run_id}}"),
            ("output: {bind: {'a.': user_id}}", "`a.`", "output: {bind: {}}"),
        ],
    );
}

#[test]
fn a_condition_names_an_argument_that_a_closed_tool_takes() {
    for usage in ["approval: {unless: {amout: {max: 1}}}", "when: [{args: {amout: {min: 1}}, then: deny}]"] {
        refused(
            &tools("pay", &format!("pay: {{args: {{amount: {{}}}}, {usage}}}")),
            &["did you mean `amount`"],
        );
        load(&tools("pay", &format!("pay: {{args: {{amount: {{}}}}, other_args: allow, {usage}}}")));
        load(&tools("pay", &format!("pay: {{args: {{}}, {usage}}}, 'P*': {{args: {{amout: {{}}}}}}")));
    }
    let rules = "pay: {args: {amount: {}}}, '*': {when: [{args: {amout: {}}, then: deny}]}";
    refused(&tools("pay", rules), &["did you mean `amount`"]);
    load(&tools("pay, open", rules));
    load(&tools("'p*'", rules));
}

#[test]
fn a_fact_is_declared_for_every_tool_that_uses_it() {
    for usage in ["args: {a: {max: {fact: limit}}}", "when: [{facts: {limit: {min: 1}}, then: deny}]"] {
        let declared = "facts: {limit: {}}";
        refused(
            &tools("pay", &format!("pay: {{facts: {{limits: {{}}}}, {usage}}}")),
            &["did you mean `limits`"],
        );
        refused(&tools("pay, b", &format!("pay: {{{usage}}}, 'b*': {{{declared}}}")), &["not declared"]);
        load(&tools("pay", &format!("pay: {{{usage}}}, '*': {{{declared}}}")));
        load(&tools("'*'", &format!("'p*': {{{usage}}}, '*': {{{declared}}}")));
        load(&tools("'*'", &format!("'p*': {{{usage}, {declared}}}")));

        let by_each_tool = format!("'p*': {{{usage}}}, pay: {{{declared}}}");
        load(&tools("pay, find", &by_each_tool));
        refused(&tools("pay, put", &by_each_tool), &["`put`"]);
        refused(&tools("'pa*'", &by_each_tool), &["`pa*`"]);
    }
}

#[test]
fn a_label_is_given_by_a_tool_or_declared() {
    let usage = "pay: {when: [{labels: [private], then: hold}]}";
    refused(&tools("pay, b", &format!("{usage}, b: {{output: {{labels: [privat]}}}}")), &["mean `privat`"]);
    load(&tools("pay, b", &format!("{usage}, b: {{output: {{labels: [private]}}}}")));
    load(&top(&format!("labels: [private], tools: {{allow: [pay], rules: {{{usage}}}}}")));
}

#[test]
fn constraints_are_checked() {
    check(
        with_constraint,
        &[
            ("{typ: string}", "`type`", "{type: String}"),
            ("{type: int}", "`integer`", "{type: integer, min: 1, max: 1}"),
            ("{min: 2, max: 1.99}", "above", "{min: 2, max: {fact: limit}}"),
            ("{min: '1'}", "number", "{min: -1}"),
            ("{max_length: -1}", "negative", "{max_length: 0}"),
            ("{equals: {var: regon}}", "`region`", "{equals: {var: region}}"),
            ("{equals: {vars: region}}", "`var`", "{equals: {name: region}}"),
            ("{equals: {var: region, fact: limit}}", "either", "{equals: [1, {a: null}]}"),
            ("{max: {}}", "either", "{max: {var: region}}"),
            ("{starts_with: [a]}", "text", "{starts_with: {var: region}, ends_with: ''}"),
            ("{one_of: a}", "list", "{one_of: []}"),
            ("{one_of: [{var: region}]}", "any_of", "{one_of: [{name: region}]}"),
            ("{pattern: '('}", "unclosed group", "{pattern: '\\('}"),
            ("{pattern: 'a)|(b'}", "unopened group", "{pattern: '(?x) a # b'}"),
            ("{pattern: '(?=a)'}", "look-around", "{pattern: ''}"),
            ("{bind: tool}", "run_id", "{bind: Run_ID}"),
            ("{path: exec}", "`read` or `write`", "{path: READ}"),
            ("{url: ''}", "method", "{url: post}"),
            ("{not: {optional: true}}", "inside `not`", "{not: {fields: {a: {optional: true}}}}"),
            ("{any_of: [{optional: true}]}", "inside `any_of`", "{any_of: [], optional: true}"),
            ("{argv: [{prefix: [a], rest: {optional: true}}]}", "inside `rest`", "{items: {optional: true}}"),
            ("{argv: [git, status]}", "list of words", "{argv: [[git, status]]}"),
            ("{argv: [[]]}", "empty", "{argv: []}"),
            ("{argv: [{rest: {}}]}", "`prefix` is missing", "{argv: [{prefix: [cat]}]}"),
        ],
    );
}

#[test]
fn checks_that_no_value_could_pass_together_are_refused() {
    check(
        with_constraint,
        &[
            ("{type: string, max: 5}", "type: string", "{type: string, max_length: 5}"),
            ("{type: number, pattern: a}", "type: number", "{type: array, max_length: 5, argv: []}"),
            ("{type: array, path: read}", "`items`", "{type: array, items: {path: read}}"),
            (
                "{type: array, links_from: [prompt]}",
                "`items`",
                "{type: array, items: {links_from: [prompt]}}",
            ),
            ("{type: object, items: {}}", "type: object", "{type: object, fields: {}}"),
            ("{type: string, one_of: [1, 2]}", "quotes", "{type: string, one_of: ['1', null]}"),
            ("{type: integer, equals: 1.5}", "fraction", "{type: integer, equals: 2.0}"),
            ("{type: boolean, equals: yes}", "type: boolean", "{type: boolean, one_of: []}"),
            ("{min: 1, starts_with: a}", "`min`", "{any_of: [{min: 1}, {starts_with: a}]}"),
        ],
    );
}

#[test]
fn sources_are_checked() {
    check(
        |source| with_constraint(&format!("{{from: [{source}]}}")),
        &[
            ("find", "{tool: NAME", "Prompt"),
            ("{field: a}", "`tool` is missing", ""),
            ("{tool: fnd}", "`find`", "{tool: find, within: true}"),
            ("{tool: 'f*'}", "one tool", "{tool: find, field: '*'}"),
            ("{tool: find, field: 'a.*..b'}", "`a.*..b`", "{tool: find, field: 'a.*'}"),
            ("{tool: find, where: {b: {}}}", "add a `field`", "{tool: find, field: a, where: {b: {}}}"),
            (
                "{tool: find, field: a, where: {b: {not: {max: {fact: limit}}}}}",
                "no fact `limit`",
                "{tool: find, field: a, where: {b: {equals: {var: region}}}}",
            ),
        ],
    );
}

#[test]
fn quotas_are_checked() {
    check(
        quota,
        &[
            ("max: 1", "`tools` is missing", "tools: [], max: 1"),
            ("tools: [pay]", "`max` is missing", "tools: [PAY], max: 0"),
            ("tools: [pai], max: 1", "`pay`", "tools: ['F*'], max: 1"),
            ("tools: ['x*'], max: 1", "matches no tool", "tools: ['*'], max: 1, per: Turn"),
            ("tools: [pay], max: 1.5", "whole", "tools: [pay], sum: amount, max: 1.5"),
            ("tools: [pay], sum: amount, max: -1", "negative", "tools: [pay], sum: fee, max: 1"),
            ("tools: [find, PAY], sum: amout, max: 1", "`amount`", "tools: [find], sum: amout, max: 1"),
            ("tools: ['p*'], sum: amout, max: 1", "`amount`", "tools: ['p*'], sum: amount, max: 1"),
            ("tools: [pay], sum: id, max: 1", "numbers", "tools: [pay], sum: amount, max: 1"),
            ("tools: [pay], sum: memo, max: 1", "numbers", "tools: [pay], max: 1, then: hold"),
            (
                "tools: [], max: 1, per: user",
                "window_seconds",
                "tools: [], max: 1, per: user, window_seconds: 1",
            ),
            ("tools: [], max: 1, window_seconds: 9", "per: user", "tools: [], max: 1, per: run"),
            (
                "tools: [], max: 1, per: tenant, window_seconds: 0",
                "from 1",
                "tools: [], max: 1, per: tenant, window_seconds: 1e19",
            ),
        ],
    );
}

#[test]
fn a_variable_in_a_path_is_refused_and_a_name_with_a_dollar_is_not() {
    let places = [
        "runtime: {denied_paths: ['@']}",
        "runtime: {working_directory: /w, readable_paths: ['@']}",
        "runtime: {working_directory: /w, writable_paths: ['@']}",
        "runtime: {working_directory: '/@'}",
        "network: {allow: [{host: a.example, paths: ['/@']}]}",
    ];
    let variables =
        "$HOME/Documents ${HOME}/a $home/a %USERPROFILE%/a %AppData% home/$USER/a a-$STAGE.d $(pwd)/a";
    let names = "routes/$id/a Map$Entry.class a/$batch $RECYCLE.BIN c$ 100% a%20b%20c %C3%A4";
    for place in places {
        for path in variables.split(' ') {
            refused(&top(&place.replace('@', path)), &["not expanded", "in full"]);
        }
        for path in names.split(' ') {
            let manifest = load(&top(&place.replace('@', path)));
            assert_eq!(load(&serde_json::to_string(&manifest).unwrap()).digest(), manifest.digest());
        }
    }
    for glob in ["$workspace/a", "$env:USERPROFILE/a", "{$workspace,a}/b"] {
        refused(&top(&format!("runtime: {{denied_paths: ['{glob}']}}")), &["not expanded"]);
    }
}

#[test]
fn a_pattern_is_refused_where_a_path_is_taken_as_it_is() {
    for yaml in [
        "runtime: {readable_paths: [/work/*]}",
        "runtime: {writable_paths: ['/work/**/*.rs']}",
        "runtime: {working_directory: /home/*}",
        "network: {allow: [{host: a.example, paths: ['/orders/{id}']}]}",
    ] {
        refused(&top(yaml), &["takes no wildcard", "beneath it"]);
    }
}

#[test]
fn entries_that_run_together_are_refused_unless_they_are_in_quotes() {
    let rule = "tools:\n allow: [t]\n rules:\n  t:\n  ";
    for (list, entry) in [
        ("runtime:\n denied_paths:".to_owned(), "secrets, private"),
        ("runtime:\n denied_paths:".into(), "secrets,private"),
        ("runtime:\n denied_paths:".into(), "a.{pem,key}, b"),
        ("runtime:\n denied_paths:".into(), "secrets; private"),
        ("runtime:\n readable_paths:".into(), "/a /b"),
        ("runtime:\n writable_paths:".into(), "/a:/b"),
        ("network:\n allow:\n - host: a.example\n   paths:".into(), "/v1,/v2"),
        ("vars:".into(), "region, plan"),
        ("labels:".into(), "private, untrusted"),
        (format!("{rule} output:\n    labels:"), "private, untrusted"),
        (format!("{rule} output:\n    fields:"), "id, status"),
        (format!("{rule} args:\n    branch:\n     not:\n      one_of:"), "main, master"),
    ] {
        refused(&format!("profile: p\n{list}\n       - {entry}"), &[entry, "one entry", "quotes"]);
        load(&format!("profile: p\n{list}\n       - '{entry}'"));
    }
    load("profile: p\nruntime:\n denied_paths:\n - a.{pem,key}\n - /Users/a/My Documents");
    load(&format!("profile: p\n{rule} args:\n    city:\n     one_of:\n     - Paris, France"));
}

#[test]
fn a_word_that_other_parsers_read_as_a_boolean_is_refused_unless_it_is_plainly_text() {
    check(
        with_constraint,
        &[
            ("{equals: yes}", "write `true`", "{equals: 'yes'}"),
            ("{not: {equals: Off}}", "write `false`", "{type: string, equals: off}"),
            ("{equals: tRUE}", "write `true`", "{equals: TRUE}"),
            ("{one_of: [on, off]}", "quotes", "{one_of: [on, off, auto]}"),
            ("{one_of: [NO, 1, true]}", "write `false`", "{one_of: [NO, SE]}"),
            ("{equals: {force: y}}", "write `true`", "{equals: {force: true}}"),
            ("{one_of: [a, [no]]}", "write `false`", "{one_of: [a, [no, way]]}"),
        ],
    );
}

#[test]
fn a_dollar_or_a_brace_that_is_no_variable_or_wildcard_is_part_of_a_path() {
    for yaml in [
        "runtime: {readable_paths: ['/a/$A.txt']}",
        "network: {allow: [{host: a.example, paths: ['/a/{b']}]}",
    ] {
        assert!(runfence::Manifest::from_yaml(&format!("profile: p\n{yaml}")).is_ok(), "{yaml}");
    }
}

#[test]
fn an_entry_with_an_empty_list_allows_no_host() {
    let allows = |key| {
        crate::support::manifest(&format!("network: {{allow: [{{host: a.example, {key}}}]}}"))
            .allows_host("a.example")
    };
    assert_eq!(
        ["ports: [443]", "ports: []", "paths: []", "tools: []"].map(allows),
        [true, false, false, false]
    );
}

#[test]
fn the_order_of_sources_does_not_change_the_digest() {
    let digest = |sources| crate::support::manifest(&crate::provenance::policy(sources)).digest();
    assert_eq!(
        digest("[{tool: find, field: a}, {tool: page, field: a}]"),
        digest("[{tool: page, field: a}, {tool: find, field: a}]")
    );
}
