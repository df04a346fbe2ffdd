//! The threat model's table of escapes cites tests that exist, and leaves none of tests/escapes.rs out.

use std::fs;
use std::path::Path;

/// Each test that the table links to, with the file's path from the root.
fn cited() -> Vec<(String, String)> {
    let page = fs::read_to_string("docs/threat-model.md").unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Escape |")).skip(2);
    let links = rows.take_while(|line| line.starts_with('|')).flat_map(|row| row.split("[`").skip(1));
    links
        .map(|link| link.split_once("`](../").unwrap())
        .map(|(name, rest)| (name.to_owned(), rest.split_once(')').unwrap().0.to_owned()))
        .collect()
}

/// The tests that a Rust or Python file defines. One that is ignored or skipped is no evidence.
fn tests_in(path: &str) -> Vec<String> {
    let source = fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"));
    let is_python = Path::new(path).extension().is_some_and(|end| end == "py");
    let lines: Vec<_> = source.lines().collect();
    let name = |window: &[&str]| {
        let [above, attribute, line] = window else { return None };
        let line = line.trim_start_matches("async ");
        let rest = if is_python {
            line.strip_prefix("def ").filter(|rest| rest.starts_with("test_") && !attribute.contains("skip"))
        } else {
            line.strip_prefix("fn ").filter(|_| attribute.ends_with("test]") && !above.contains("#[ignore"))
        };
        Some(rest?.split_once('(')?.0.to_owned())
    };
    lines.windows(3).filter_map(name).collect()
}

#[test]
fn every_test_that_the_table_cites_exists() {
    let cited = cited();
    assert!(cited.len() > 10);
    for (name, path) in cited {
        assert!(tests_in(&path).contains(&name), "{path} has no test {name}");
    }
}

#[test]
fn the_table_lists_the_escape_tests_in_their_order() {
    let path = "tests/escapes.rs";
    let listed: Vec<_> = cited().into_iter().filter(|link| link.1 == path).map(|link| link.0).collect();
    assert_eq!(listed, tests_in(path));
}
