//! `runfence init`

use std::path::{Path, PathBuf};

use runfence::review::{redacted, visible, visible_json};
use runfence::{Catalogue, JsonValue, Manifest, ToolDefinition};

use crate::exit::{Failure, Status};
use crate::input::read_text;
use crate::output::{Output, notice};
use crate::yaml::comment;

const MAX_CATALOGUE_BYTES: usize = 8 << 20;

/// With this, the largest catalogue gives a manifest that is still small enough to load.
const MAX_COMMENT_BYTES: usize = 110;

const HINTS: [&str; 4] = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];

const HEAD: &str = "\
# A starter manifest. Every call waits for a person's approval until you say otherwise.
#
# For each tool:
#   - If the agent does not need it, take it out of `allow` and `rules`.
#   - If it only reads, change `access` to `read`. It then runs without approval.
#   - List its arguments under `args`, such as `args: {path: {path: read}}`. Any other is then refused.
#   - If it must never run twice with the same arguments, even with approval, take out `repeatable`.
#     Take it out too if you let a write run without approval.
#
# `definition` pins what the model is told about the tool. If that changes, the tool is refused.
# The comments above a rule are the tool's own claims, cut short. Nothing has checked them.
";

/// The end of `--help`.
const DETAILS: &str = "\
Each tool gets `access: write` and `repeatable: true`, so that a second read or a retry can be
approved too. Descriptions, argument names and hints such as `readOnlyHint` appear only as comments,
cut short, escaped, and with well-known secrets redacted. Tools that are left out, or whose schema
cannot be used, are named.";

/// Print a starter manifest for a catalogue of tools
///
/// It allows every tool, pins its definition, and holds each call for a person's approval until you edit it.
/// A catalogue is an MCP `tools/list` result, or OpenAI, Anthropic or Gemini tool definitions, in JSON.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("lists").args(["tools", "server"]).required(true).multiple(true))]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// A catalogue; `-` is standard input. May be repeated
    #[arg(long, value_name = "FILE")]
    tools: Vec<PathBuf>,

    /// A catalogue whose tools are renamed `NAME__tool`, to keep servers apart. May be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = server)]
    server: Vec<(String, PathBuf)>,

    /// The manifest's name
    #[arg(long, value_name = "NAME", default_value = "starter")]
    profile: String,
}

fn server(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.split_once('=').map(|(name, file)| (name.to_owned(), file.into())).ok_or("expected NAME=FILE")
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let mut lists = args.tools.iter().map(|path| read(path)).collect::<Result<Vec<_>, _>>()?;
    for (name, path) in &args.server {
        let plain = read(path)?;
        let renamed = plain.with_prefix(name).map_err(|error| Failure::in_file(path, error))?;
        warn(path, &renamed.warnings()[plain.warnings().len()..]);
        lists.push(renamed);
    }
    let catalogue = Catalogue::merge(&lists).map_err(|error| {
        Failure::new(format!("in the catalogues together, {error}; `--server NAME=FILE` keeps names apart"))
    })?;
    let text = starter_manifest(&catalogue, &args.profile);
    Manifest::from_yaml(&text)
        .map_err(|error| Failure::new(format!("{}: {}", error.path(), error.message())))?;
    write!(out, "{text}");
    Ok(Status::Success)
}

fn read(path: &Path) -> Result<Catalogue, Failure> {
    let catalogue = Catalogue::from_json(&read_text(path, MAX_CATALOGUE_BYTES)?)
        .map_err(|error| Failure::in_file(path, error))?;
    warn(path, catalogue.warnings());
    Ok(catalogue)
}

fn warn(path: &Path, warnings: &[String]) {
    for warning in warnings {
        notice(format!("runfence: warning: {}", Failure::in_file(path, warning)));
    }
}

/// A manifest that allows and pins every tool of `catalogue`, and holds every call.
fn starter_manifest(catalogue: &Catalogue, profile: &str) -> String {
    let mut out = format!("{HEAD}version: 1\nprofile: {}\ntools:\n", quoted(profile));
    if catalogue.tools().len() == 0 {
        out.push_str("  allow: []\n");
        return out;
    }
    out.push_str("  allow:\n");
    out.extend(catalogue.tools().map(|tool| format!("    - {}\n", quoted(tool.name().as_str()))));
    out.push_str("  rules:");
    for tool in catalogue.tools() {
        out.push('\n');
        out.extend(notes(tool).iter().filter(|(_, text)| !text.is_empty()).map(note_line));
        let (name, digest) = (quoted(tool.name().as_str()), tool.digest());
        // Any tool may be a read, whatever it claims. A repeat is safe here because a person approves each one.
        out.push_str(&format!(
            "    {name}:\n      access: write\n      repeatable: true\n      definition: {digest}\n"
        ));
    }
    out
}

/// Unquoted, YAML would read some valid names, such as `null`, `-` and `a:`, as something else.
fn quoted(text: &str) -> String {
    visible_json(&serde_json::Value::from(text).to_string()).into_owned()
}

fn notes(tool: &ToolDefinition) -> [(&'static str, String); 4] {
    let description = tool.member("description").and_then(JsonValue::as_str).unwrap_or_default();
    let properties = tool.member("inputSchema").and_then(|schema| schema.get("properties")?.members());
    let arguments: Vec<_> = properties.into_iter().flatten().map(|(name, _)| name).collect();
    let annotations = tool.member("annotations");
    let is_claimed = |hint: &&str| annotations.and_then(|all| all.get(hint)?.as_bool()) == Some(true);
    let hints: Vec<_> = HINTS.into_iter().filter(is_claimed).collect();
    [
        ("Says", description.split_whitespace().collect::<Vec<_>>().join(" ")),
        ("Takes", arguments.join(", ")),
        ("Claims", hints.join(", ")),
        ("Its schema cannot be checked", tool.schema_error().unwrap_or_default().to_owned()),
    ]
}

/// One line, whatever the text holds. It follows a label, so that no tool reads it as a directive either.
fn note_line((label, text): &(&str, String)) -> String {
    // A manifest is committed and shared. Redaction comes before the cut, which would leave half a key.
    let line = format!("{label}: {}", visible(&redacted(text)));
    let cut = line.char_indices().find(|(at, _)| *at >= MAX_COMMENT_BYTES).and_then(|(at, _)| line.get(..at));
    format!("    {}\n", comment(&cut.map_or_else(|| line.clone(), |head| format!("{head}…"))))
}
