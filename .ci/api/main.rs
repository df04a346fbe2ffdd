//! Prints a crate's public API from rustdoc's JSON, so that a break removes or changes a line.
//!
//! `list-api DEFAULT.json [FEATURE.json]…` marks each line that the default build lacks with the name of the
//! first file that has it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::error::Error;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use rustdoc_types::{Attribute, Crate, FORMAT_VERSION, Id, Item, ItemEnum, StructKind, VariantKind};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Stable Rust cannot name these, and they differ between compilers.
const UNSTABLE_TRAITS: [&str; 3] = ["Freeze", "StructuralPartialEq", "UnsafeUnpin"];

fn main() -> ExitCode {
    if let Err(error) = run() {
        eprintln!("list-api: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run() -> Result<()> {
    let mut marks = HashMap::new();
    let mut widest = Vec::new();
    for (position, file) in env::args_os().skip(1).enumerate() {
        let file = Path::new(&file);
        let feature = file.file_stem().unwrap_or_default().display();
        let mark = if position == 0 { String::new() } else { format!("#[cfg(feature = \"{feature}\")] ") };
        let lines = list(file).map_err(|error| format!("{}: {error}", file.display()))?;
        for line in &lines {
            marks.entry(line.clone()).or_insert_with(|| mark.clone());
        }
        widest = lines;
    }
    let lost: BTreeSet<_> = marks.keys().filter(|line| !widest.contains(line)).collect();
    if !lost.is_empty() {
        return Err(format!("a feature may only add, and the last one takes away {lost:#?}").into());
    }
    for line in widest {
        println!("{}{line}", marks[&line]);
    }
    Ok(())
}

fn list(file: &Path) -> Result<Vec<String>> {
    let json: serde_json::Value = serde_json::from_str(&fs::read_to_string(file)?)?;
    let format = &json["format_version"];
    if *format != FORMAT_VERSION {
        return Err(format!(
            "this rustdoc writes format {format}, and the listing needs {FORMAT_VERSION}: use the toolchain \
             that .ci/api/Cargo.toml names, or move the versions there"
        )
        .into());
    }
    let docs: Crate = serde_json::from_value(json)?;
    let api = public_api::Builder::from_rustdoc_json(file).omit_blanket_impls(true).build()?;
    let implied = implied(&docs);
    let lines = api.items().filter(|item| !implied.contains(&item.id())).map(|item| {
        match docs.index.get(&item.id()).and_then(|item| closed_members(&docs, item)) {
            Some(members) => format!("{item} {{ {members} }}"),
            None => item.to_string(),
        }
    });
    Ok(lines.collect())
}

/// What promises nothing of its own: a trait that is absent or unstable, and the methods that a trait dictates.
fn implied(docs: &Crate) -> HashSet<Id> {
    let is_method =
        |id: &&Id| docs.index.get(id).is_some_and(|item| matches!(item.inner, ItemEnum::Function(_)));
    let mut implied = HashSet::new();
    for item in docs.index.values() {
        let ItemEnum::Impl(block) = &item.inner else { continue };
        let Some(name) = block.trait_.as_ref().and_then(|name| name.path.rsplit("::").next()) else {
            continue;
        };
        implied.extend(block.items.iter().filter(is_method));
        if block.is_negative || UNSTABLE_TRAITS.contains(&name) {
            implied.insert(item.id);
        }
    }
    implied
}

/// The members of what users can build, match or implement in full. One more would break them.
fn closed_members(docs: &Crate, item: &Item) -> Option<String> {
    if item.attrs.contains(&Attribute::NonExhaustive) {
        return None;
    }
    let members = match &item.inner {
        ItemEnum::Enum(inner) => &inner.variants,
        ItemEnum::Trait(inner) => &inner.items,
        ItemEnum::Struct(inner) => match &inner.kind {
            StructKind::Plain { fields, has_stripped_fields: false } => fields,
            _ => return None,
        },
        ItemEnum::Variant(inner) => match &inner.kind {
            VariantKind::Struct { fields, .. } => fields,
            _ => return None,
        },
        _ => return None,
    };
    let names: Vec<_> = members.iter().filter_map(|id| docs.index.get(id)?.name.as_deref()).collect();
    Some(names.join(", "))
}
