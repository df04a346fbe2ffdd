//! Imports point one way: down the table of layers in docs/contributing/architecture.md, and never in a circle, between
//! modules or between files.
//!
//! It reads the library's tokens, so comments and strings count for nothing, and every feature's code counts.
//! Code that is compiled only for tests may name anything.

#[path = "common/tokens.rs"]
mod tokens;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenTree};

use self::tokens::{is, tokens};

/// Gives the text of a file beneath src/.
type Sources<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A name in the crate's root, and who names it.
struct Mention {
    by: String,
    name: String,
    place: String,
}

#[derive(Default)]
struct Library {
    modules: BTreeSet<String>,
    /// The module behind each name that lib.rs exports.
    exports: BTreeMap<String, String>,
    mentions: Vec<Mention>,
}

fn braces(token: &TokenTree) -> Option<Vec<TokenTree>> {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Some(tokens(group.stream())),
        _ => None,
    }
}

/// What follows the item at the start of `rest`, if that item is only for tests.
fn after_test_item(rest: &[TokenTree]) -> Option<&[TokenTree]> {
    let [hash, TokenTree::Group(attribute), item @ ..] = rest else { return None };
    let written = is(hash, "#").then(|| attribute.stream().to_string().replace(' ', ""))?;
    if !["cfg(test)", "cfg(doctest)"].contains(&written.as_str()) {
        return None;
    }
    let end = item.iter().position(|token| is(token, ";") || braces(token).is_some())?;
    Some(&item[end + 1..])
}

/// The names that the path or `use` tree at the start of `rest` takes from the root, if it begins `depth` modules
/// below that. A root that is imported whole or renamed is `*`.
fn root_names(rest: &[TokenTree], depth: usize) -> Vec<String> {
    match rest {
        [word, colon, _, path @ ..] if is(word, "super") && is(colon, ":") => {
            root_names(path, depth.saturating_sub(1))
        }
        [word, rename, ..] if is(word, "super") && is(rename, "as") && depth == 1 => vec!["*".to_owned()],
        [first, ..] => match braces(first) {
            Some(list) => {
                list.split(|token| is(token, ",")).flat_map(|tree| root_names(tree, depth)).collect()
            }
            None if depth > 0 => Vec::new(),
            None if is(first, "self") => vec!["*".to_owned()],
            None => vec![first.to_string()],
        },
        [] => Vec::new(),
    }
}

/// The name and the tokens of a module's file.
fn source_of(sources: Sources<'_>, module: &[String]) -> (String, Vec<TokenTree>) {
    let stem = if module.is_empty() { "lib".to_owned() } else { module.join("/") };
    let mut files = [format!("{stem}.rs"), format!("{stem}/mod.rs")].into_iter();
    let found = files.find_map(|file| Some((sources(&file)?, file)));
    let (text, file) = found.unwrap_or_else(|| panic!("the module {stem} has no file"));
    (file, tokens(text.parse().unwrap()))
}

impl Library {
    fn read(sources: Sources<'_>) -> Self {
        let mut library = Self::default();
        library.read_file(sources, &[]);
        library
    }

    fn read_file(&mut self, sources: Sources<'_>, module: &[String]) {
        self.modules.extend(module.first().cloned());
        let (file, code) = source_of(sources, module);
        self.scan(sources, &file, module, &code);
    }

    fn scan(&mut self, sources: Sources<'_>, file: &str, module: &[String], mut rest: &[TokenTree]) {
        while let [first, later @ ..] = rest {
            if let Some(after) = after_test_item(rest) {
                rest = after;
                continue;
            }
            let names = match later {
                [TokenTree::Ident(name), body, after @ ..] if is(first, "mod") => {
                    let inner = [module, &[name.to_string()]].concat();
                    match braces(body) {
                        // A module that is written out in lib.rs only exports, and nothing may name it.
                        Some(_) if module.is_empty() => {}
                        Some(body) => self.scan(sources, file, &inner, &body),
                        None => self.read_file(sources, &inner),
                    }
                    rest = after;
                    continue;
                }
                _ if module.is_empty() => {
                    if is(first, "use") {
                        self.export(later.split(|token| is(token, ";")).next().unwrap(), None);
                    }
                    Vec::new()
                }
                [colon, _, path @ ..] if is(first, "crate") && is(colon, ":") => root_names(path, 0),
                [rename, ..] if is(first, "crate") && is(rename, "as") => vec!["*".to_owned()],
                [_, ..] if is(first, "super") => root_names(rest, module.len()),
                _ => Vec::new(),
            };
            self.mentions.extend(names.into_iter().map(|name| Mention {
                by: module[0].clone(),
                name,
                place: format!("src/{file}:{}", first.span().start().line),
            }));
            if let TokenTree::Group(group) = first {
                self.scan(sources, file, module, &tokens(group.stream()));
            }
            rest = later;
        }
    }

    /// Takes one `use` tree of lib.rs.
    fn export(&mut self, tree: &[TokenTree], from: Option<&str>) {
        let is_module =
            |token: &&TokenTree| matches!(token, TokenTree::Ident(word) if word != "crate" && word != "self");
        let from = from.map(str::to_owned).or_else(|| tree.iter().find(is_module).map(ToString::to_string));
        let Some(last) = tree.last() else { return };
        match braces(last) {
            Some(list) => {
                list.split(|token| is(token, ",")).for_each(|tree| self.export(tree, from.as_deref()))
            }
            None => self.exports.extend(from.map(|from| (last.to_string(), from))),
        }
    }
}

/// The modules of each row of the page's table of layers, from the top.
fn layers(page: &str) -> Vec<Vec<&str>> {
    let table = page.lines().skip_while(|line| !line.starts_with("| Layer |"));
    let rows = table.take_while(|line| line.starts_with('|')).skip(2);
    rows.map(|row| row.split('|').nth(2).unwrap().split('`').skip(1).step_by(2).collect()).collect()
}

type Imports<'a> = BTreeMap<&'a str, BTreeMap<&'a str, &'a str>>;

/// Whether imports lead from `start` to `goal`.
fn leads_to(imports: &Imports<'_>, start: &str, goal: &str) -> bool {
    let (mut seen, mut waiting) = (BTreeSet::new(), vec![start]);
    while let Some(module) = waiting.pop() {
        if seen.insert(module) {
            waiting.extend(imports.get(module).into_iter().flat_map(BTreeMap::keys));
        }
    }
    seen.contains(goal)
}

fn faults(page: &str, sources: Sources<'_>) -> Vec<String> {
    let (library, layers) = (Library::read(sources), layers(page));
    let row = |module: &str| layers.iter().position(|layer| layer.contains(&module));
    let unlisted = library.modules.iter().filter(|module| row(module).is_none());
    let mut faults: Vec<_> = unlisted.map(|module| format!("`{module}` is in no layer")).collect();
    let gone = layers.iter().flatten().filter(|module| !library.modules.contains(**module));
    faults.extend(gone.map(|module| format!("`{module}` is in a layer, and is no module")));

    let mut imports = Imports::new();
    for Mention { by, name, place } in &library.mentions {
        match library.modules.get(name).or(library.exports.get(name)) {
            None => faults.push(format!("{place}: cannot tell which module `{name}` is from")),
            Some(module) if module == by => {}
            Some(module) if row(module).zip(row(by)).is_some_and(|(theirs, own)| theirs < own) => {
                faults.push(format!("{place}: `{by}` names `{module}`, which is above it"));
            }
            Some(module) => _ = imports.entry(by).or_default().entry(module).or_insert(place),
        }
    }
    for (by, modules) in &imports {
        let circular = modules.iter().filter(|(module, _)| leads_to(&imports, module, by));
        faults
            .extend(circular.map(|(module, place)| format!("{place}: `{by}` names `{module}`, in a circle")));
    }
    faults
}

#[test]
fn the_librarys_imports_point_one_way() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/contributing/architecture.md")).unwrap();
    let faults = faults(&page, &|file| fs::read_to_string(root.join("src").join(file)).ok());
    assert!(
        faults.is_empty(),
        "against the layers in docs/contributing/architecture.md:\n{}",
        faults.join("\n")
    );
}

type ModulePath = Vec<String>;

/// Each file's imports, followed through re-exports to the file that defines the item.
#[derive(Default)]
struct Files {
    of_module: BTreeMap<ModulePath, String>,
    /// The path behind each name that a `use` brings into a module.
    aliases: BTreeMap<(ModulePath, String), Vec<String>>,
    /// Each path that a module writes, in a `use` or in its code.
    paths: Vec<(ModulePath, Vec<String>)>,
}

/// The words of the path at the start of `rest`, and what follows it.
fn leading_path(mut rest: &[TokenTree]) -> (Vec<String>, &[TokenTree]) {
    let mut words = Vec::new();
    while let [TokenTree::Ident(word), later @ ..] = rest {
        words.push(word.to_string());
        match later {
            [one, two, after @ ..] if is(one, ":") && is(two, ":") => rest = after,
            _ => return (words, later),
        }
    }
    (words, rest)
}

impl Files {
    fn read_file(&mut self, sources: Sources<'_>, module: &[String]) {
        let (file, code) = source_of(sources, module);
        self.of_module.insert(module.to_vec(), file);
        self.scan(sources, module, &code);
    }

    fn scan(&mut self, sources: Sources<'_>, module: &[String], mut rest: &[TokenTree]) {
        while let [first, later @ ..] = rest {
            rest = match (after_test_item(rest), first, later) {
                (Some(after), ..) => after,
                (_, _, [TokenTree::Ident(name), body, after @ ..]) if is(first, "mod") => {
                    let inner = [module, &[name.to_string()]].concat();
                    if let Some(body) = braces(body) {
                        self.of_module.insert(inner.clone(), self.of_module[module].clone());
                        self.scan(sources, &inner, &body);
                    } else {
                        self.read_file(sources, &inner);
                    }
                    after
                }
                (_, _, [next, ..]) if is(first, "use") && !is(next, "<") => {
                    let end = later.iter().position(|token| is(token, ";")).unwrap();
                    self.import(module, &[], &later[..end]);
                    &later[end..]
                }
                (_, TokenTree::Ident(_), _) => {
                    let (path, after) = leading_path(rest);
                    // A lone word is a variable, unless a `use` has brought it in.
                    if path.len() > 1 {
                        self.paths.push((module.to_vec(), path));
                    }
                    after
                }
                (_, TokenTree::Group(group), _) => {
                    self.scan(sources, module, &tokens(group.stream()));
                    later
                }
                _ => later,
            };
        }
    }

    /// Takes one `use` tree.
    fn import(&mut self, module: &[String], prefix: &[String], tree: &[TokenTree]) {
        let (words, after) = leading_path(tree);
        let mut path = [prefix, &words].concat();
        if let Some(list) = after.first().and_then(braces) {
            for tree in list.split(|token| is(token, ",")).filter(|tree| !tree.is_empty()) {
                self.import(module, &path, tree);
            }
            return;
        }
        path.pop_if(|word| word == "self");
        if let Some(name) = after.last().map(ToString::to_string).or(path.last().cloned()) {
            self.aliases.insert((module.to_vec(), name), path.clone());
        }
        self.paths.push((module.to_vec(), path));
    }

    /// The file that defines the item at `path`. A path to a whole module names no item.
    fn definer(&self, module: &[String], path: &[String]) -> Option<&str> {
        let (word, rest) = path.split_first()?;
        let child = [module, &path[..1]].concat();
        match word.as_str() {
            "crate" => self.definer(&[], rest),
            "self" => self.definer(module, rest),
            "super" => self.definer(module.split_last()?.1, rest),
            _ if self.of_module.contains_key(&child) => self.definer(&child, rest),
            _ => match self.aliases.get(&(module.to_vec(), word.clone())) {
                Some(target) if target.first().is_some_and(|first| first != word) => {
                    self.definer(module, &[target, rest].concat())
                }
                _ => Some(&self.of_module[module]),
            },
        }
    }
}

/// Each import that is part of a circle of files.
fn circles(sources: Sources<'_>) -> Vec<String> {
    let mut files = Files::default();
    files.read_file(sources, &[]);
    let mut imports = Imports::new();
    for (module, path) in &files.paths {
        let own = files.of_module[module].as_str();
        if let Some(other) = files.definer(module, path).filter(|other| *other != own) {
            imports.entry(own).or_default().entry(other).or_insert(path.last().unwrap());
        }
    }
    let all =
        imports.iter().flat_map(|(own, others)| others.iter().map(move |(other, name)| (own, other, name)));
    all.filter(|(own, other, _)| leads_to(&imports, other, own))
        .map(|(own, other, name)| format!("{own} takes `{name}` from {other}"))
        .collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let circles = circles(&|file| fs::read_to_string(root.join(file)).ok());
    assert!(circles.is_empty(), "move what they share to a file of its own:\n{}", circles.join("\n"));
}

#[test]
fn a_circle_of_files_is_found_however_it_is_spelt() {
    let planted = |code: &str| {
        let files = BTreeMap::from([
            ("lib.rs", "mod m; pub use m::A;"),
            ("m/mod.rs", "mod a; mod b; pub use self::a::A;"),
            ("m/a.rs", "use super::b::B; pub struct A;"),
            ("m/b.rs", code),
        ]);
        circles(&|file| files.get(file).map(|text| (*text).to_owned()))
    };
    for code in [
        "use super::a::A;",
        "use super::A;",
        "use crate::{m::{A as Other}};",
        "fn f(_: crate::A) {}",
        "use super::a::{self}; fn f(_: a::A) {}",
        "mod inner { use super::super::A; }",
    ] {
        assert_eq!(planted(code), ["m/a.rs takes `B` from m/b.rs", "m/b.rs takes `A` from m/a.rs"], "{code}");
    }
    assert_eq!(planted("use std::fmt; #[cfg(test)] use super::A; // super::A"), [""; 0]);
}

const PAGE: &str = "| Layer | Modules |\n|---|---|\n| Top | `high` |\n| Base | `low`, `left`, `right` |";

/// The faults of a small library, in which `code` is the module `low::inner`.
fn planted(page: &str, code: &str) -> Vec<String> {
    let files = BTreeMap::from([
        (
            "lib.rs",
            "mod high; mod low; mod left; mod right; pub use high::{High, Old as New}; pub use low::Low;",
        ),
        ("high.rs", "use crate::{Low, left};"),
        ("left.rs", "use crate::right::Right;"),
        ("right.rs", "use crate::Low;"),
        ("low/mod.rs", "mod inner; #[cfg(test)] mod tests;"),
        ("low/inner.rs", code),
    ]);
    faults(page, &|file| files.get(file).map(|text| (*text).to_owned()))
}

#[test]
fn each_way_to_name_a_higher_layer_is_found() {
    for code in [
        "use crate::high::High;",
        "use crate::High;",
        "use crate::{Low, New};",
        "use crate::{low::{self, Low}, high::{A, B}};",
        "use super::super::high;",
        "use super::{sibling, super::High};",
        "fn f() { println!(\"{}\", crate::high::X) }",
        "macro_rules! m { () => { $crate::High } }",
        "mod deeper { use super::super::super::High; }",
        "#[cfg(feature = \"cli\")] use crate::High;",
        "#[cfg(test)] mod tests {} use crate::High;",
    ] {
        assert_eq!(
            planted(PAGE, code),
            ["src/low/inner.rs:1: `low` names `high`, which is above it"],
            "{code}"
        );
    }
}

#[test]
fn importing_the_whole_root_is_refused_since_it_would_hide_the_rest() {
    for code in
        ["use crate::*;", "use crate as root;", "use crate::{self as root};", "use super::super as root;"]
    {
        assert_eq!(
            planted(PAGE, code),
            ["src/low/inner.rs:1: cannot tell which module `*` is from"],
            "{code}"
        );
    }
}

#[test]
fn comments_strings_tests_and_a_modules_own_parts_are_no_imports() {
    for code in [
        "/// See [`High`](crate::High).\npub(crate) fn f() {} // crate::high",
        "const TEXT: &str = r#\"crate::high\"#;",
        "#[cfg(test)] mod tests { use crate::High; }",
        "#[cfg(test)] use crate::{High, New};",
        "use super::high; pub(super) use crate::low::Low;",
    ] {
        assert_eq!(planted(PAGE, code), [""; 0], "{code}");
    }
}

#[test]
fn a_circle_within_a_layer_is_found() {
    assert_eq!(
        planted(PAGE, "\nuse crate::left;"),
        [
            "src/left.rs:1: `left` names `right`, in a circle",
            "src/low/inner.rs:2: `low` names `left`, in a circle",
            "src/right.rs:1: `right` names `low`, in a circle",
        ]
    );
}

#[test]
fn the_page_lists_every_module_and_no_other() {
    assert_eq!(
        planted(&PAGE.replace("`left`", "`gone`"), ""),
        ["`left` is in no layer", "`gone` is in a layer, and is no module"]
    );
}
