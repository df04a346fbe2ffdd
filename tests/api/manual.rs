//! The README and the manual stay true: samples are run or loaded, links lead somewhere, every rule is listed.

use std::fs;
use std::path::{Path, PathBuf};

use runfence::{Manifest, Rule};

/// The path from the root and the text of each page in `folder`.
fn pages_in(folder: &str) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|end| end == "md")).map(page).collect()
}

fn page(path: PathBuf) -> (PathBuf, String) {
    let text = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    (path, text)
}

/// The README, the manual and the contributors' pages.
fn pages() -> Vec<(PathBuf, String)> {
    [vec![page("README.md".into())], pages_in("docs"), pages_in("docs/contributing")].concat()
}

/// The lines outside fenced code.
fn prose(text: &str) -> impl Iterator<Item = &str> {
    let mut is_code = false;
    text.lines().filter(move |line| {
        let is_fence = line.trim_start().starts_with("```");
        is_code ^= is_fence;
        !is_code && !is_fence
    })
}

/// The anchor that GitHub gives each heading.
fn anchors(text: &str) -> Vec<String> {
    let titles = prose(text).filter_map(|line| line.strip_prefix('#')).map(|it| it.trim_matches(['#', ' ']));
    let is_kept = |c: &char| c.is_alphanumeric() || matches!(c, '-' | '_');
    titles.map(|title| title.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()).collect()
}

/// The links in the page at `path` that lead to no file, or to no heading in it.
fn broken_links(path: &Path, text: &str) -> Vec<String> {
    let link = regex::Regex::new(r"\]\(([\w./-]*)(?:#([^)\s]+))?\)").unwrap();
    // Code may show Markdown that is no link of the page's own.
    let outside_code: String = prose(text).collect::<Vec<_>>().join("\n").split('`').step_by(2).collect();
    let is_broken = |link: &regex::Captures<'_>| {
        let target = if link[1].is_empty() { path.to_owned() } else { path.with_file_name(&link[1]) };
        let lacks =
            |anchor: regex::Match<'_>| !anchors(&page(target.clone()).1).contains(&anchor.as_str().into());
        !target.exists() || link.get(2).is_some_and(lacks)
    };
    link.captures_iter(&outside_code).filter(is_broken).map(|link| link[0].to_owned()).collect()
}

#[test]
fn every_page_with_rust_in_it_is_a_doctest() {
    let doctests = ["src/manual.rs", "crates/runfence-host/src/lib.rs"].map(fs::read_to_string);
    let doctests = doctests.map(Result::unwrap).concat();
    for (path, _) in pages().iter().filter(|(_, text)| text.contains("```rust")) {
        let name = path.to_str().unwrap().replace('\\', "/");
        // The host crate includes a README of its own too.
        let from = if name == "README.md" { "../../.." } else { ".." };
        assert!(doctests.contains(&format!("{from}/{name}\"")), "add {name} to src/manual.rs");
    }
}

#[test]
fn every_yaml_sample_loads() {
    let mut loaded = 0;
    for (path, text) in pages() {
        for sample in text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            // The tests of the scenario runner play the samples that are scenarios.
            if !sample.lines().any(|line| line == "cases:") {
                Manifest::from_yaml(sample)
                    .unwrap_or_else(|error| panic!("{}: {error}\n{sample}", path.display()));
                loaded += 1;
            }
        }
    }
    assert!(loaded > 5);
}

#[test]
fn every_link_leads_to_a_file_and_to_its_heading() {
    let crates = ["cli", "host", "sandbox"].map(|name| pages_in(&format!("crates/runfence-{name}")));
    let others = ["CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"].map(|name| page(name.into()));
    let all = [pages(), others.to_vec(), crates.concat()].concat();
    let broken = all.iter().map(|(path, text)| (path, broken_links(path, text)));
    let broken: Vec<_> = broken.filter(|(_, links)| !links.is_empty()).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_link_to_a_missing_file_or_heading_is_found() {
    let text = "[a](log.md#events) [b](#run) [c](absent.md) [d](log.md#absent) [e](#events) `[f](absent.md)`";
    let broken = broken_links(Path::new("docs/rules.md"), text);
    assert_eq!(broken, ["](absent.md)", "](log.md#absent)", "](#events)"]);
}

#[test]
fn every_page_is_listed() {
    for (folder, index) in [("docs", "README.md"), ("docs/contributing", "CONTRIBUTING.md")] {
        let list = fs::read_to_string(index).unwrap();
        for (path, _) in pages_in(folder) {
            let name = path.file_name().unwrap().to_str().unwrap();
            assert!(list.contains(&format!("({folder}/{name})")), "{index} lacks {name}");
        }
    }
}

#[cfg(feature = "review")]
#[test]
fn the_manifests_that_a_newcomer_copies_pass_lint() {
    for path in ["README.md", "docs/getting-started.md"] {
        let (_, text) = page(path.into());
        let sample = text.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
        let findings = runfence::review::lint(&Manifest::from_yaml(sample).unwrap()).findings;
        assert!(findings.is_empty(), "{path}: {findings:#?}");
    }
}

#[test]
fn every_rule_has_its_cause_and_cure() {
    let page = include_str!("../../docs/rules.md");
    for rule in Rule::ALL {
        assert!(page.contains(&format!("\n| `{rule}` |")), "docs/rules.md lacks {rule}");
    }
}
