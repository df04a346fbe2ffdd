//! The input is a command. It is only split, by the library and by the `shlex` crate: nothing runs it.
#![no_main]

use runfence::{Enforcer, Manifest, ToolCall};
use runfence_fuzz::{KEYS, at, permit, reached, start};
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let command = String::from_utf8_lossy(input);
    if splits(&command) {
        reached!("split");
        let words = shlex::split(&command).expect("took a command with an open quote");
        assert_inert(&command);
        assert_splits_into(&command, &words);
    } else {
        reached!("refused");
    }

    // Any words at all come back from their quoted form.
    if !command.contains(['\0', '\n', '\r']) {
        let words: Vec<_> = command.split(',').map(String::from).collect();
        let quoted: Vec<_> = words.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
        assert_splits_into(&quoted.join(" "), &words);
    }
});

fn allows(enforcer: &Enforcer, command: Value) -> bool {
    permit(start(enforcer).check_tool(ToolCall::from_value("sh", &json!({"command": command})), at(0)))
        .is_ok()
}

fn allowing(argv: Value) -> Option<Enforcer> {
    let tools = json!({"allow": ["sh"], "rules": {"sh": {"args": {"command": {"argv": argv}}}}});
    let manifest = Manifest::from_value(&json!({"profile": "p", "tools": tools})).ok()?;
    Some(Enforcer::new(manifest, &KEYS).unwrap())
}

/// Asks a manifest that allows the command's first word, with any after it.
fn splits(command: &str) -> bool {
    let first = shlex::Shlex::new(command).next();
    allowing(json!([[first]])).is_some_and(|enforcer| allows(&enforcer, json!(command)))
}

/// The library's words are not public, so this asks a manifest that allows exactly `words`.
fn assert_splits_into(command: &str, words: &[String]) {
    let Some(exact) = allowing(json!([{"prefix": words, "rest": {"one_of": []}}])) else { return };
    let run = start(&exact);
    // A word that looks like a key is refused, however it splits.
    if run.redact(command) != command {
        return;
    }
    // It goes to the home directory, which no word names, so an entry that limits its words refuses it.
    if words == ["cd"] {
        return assert!(!allows(&exact, json!(command)));
    }
    reached!("words compared");
    assert!(allows(&exact, json!(command)), "{command:?} is not {words:?}");
    assert!(!allows(&exact, json!(format!("{command} x"))));
}

/// A shell would find nothing to do in the command but split it.
fn assert_inert(command: &str) {
    assert!(!command.contains(['\0', '\n', '\r']));
    let (mut chars, mut quote, mut starts_word) = (command.chars(), None, true);
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(chars.next().expect("ends in a backslash")),
            (_, '`') => panic!("a substitution"),
            (_, '$') => {
                let next = chars.clone().next();
                assert!(matches!(next, None | Some(' ' | '\t')) || next == quote, "an expansion");
            }
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            (None, '#' | '~') => assert!(!starts_word, "a comment or a home folder"),
            (None, _) => assert!(!";&|()<>*?[{".contains(c), "an unquoted {c}"),
        }
        starts_word = quote.is_none() && matches!(c, ' ' | '\t');
    }

    let first = command.split([' ', '\t']).find(|word| !word.is_empty()).expect("an empty command");
    assert!(!["!", "case", "for", "if", "until", "while", "time", "coproc"].contains(&first));
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    assert!(!first.split_once('=').is_some_and(|(name, _)| is_name(name)), "an assignment");
}
