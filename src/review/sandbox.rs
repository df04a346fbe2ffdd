//! A sandbox plan, for people and as JSON.

use serde_json::json;

use crate::error::Error;
use crate::sandbox::SandboxPlan;
use crate::text::{visible, visible_json};

/// The plan as text, ending in a command that can be pasted into a shell.
///
/// # Errors
/// As for [`SandboxPlan::bubblewrap_args`].
pub fn sandbox_text(plan: &SandboxPlan, run_directory: Option<&str>) -> Result<String, Error> {
    let command = plan.bubblewrap_lines(run_directory)?;
    let mut lines = vec!["Mounts".to_owned()];
    for mount in plan.mounts() {
        lines.push(format!("  {:<11} {}", mount.kind(), quoted(mount.path())));
    }
    let limit = |value: Option<u64>, unit| value.map_or("none".into(), |value| format!("{value} {unit}"));
    lines.extend([
        "\nLimits".to_owned(),
        format!("  lifetime    {}", limit(lifetime_seconds(plan), "s, kept by the host")),
        format!(
            "  memory      {}",
            limit(plan.memory_bytes().map(|bytes| bytes >> 20), "MiB for each process")
        ),
        format!("  CPU time    {}", limit(plan.cpu_seconds(), "s for each process")),
        "\nCommands get no network, no capabilities, and none of the host's environment or processes."
            .to_owned(),
        "\nNot enforced".to_owned(),
    ]);
    lines.extend(plan.gaps().iter().map(|gap| format!("  - {gap}")));
    lines.push("\nCommand\n  env -i \"$(command -v bwrap)\" \\".to_owned());
    for words in command {
        let words: Vec<_> = words.iter().map(|word| quoted(word)).collect();
        lines.push(format!("    {} \\", words.join(" ")));
    }
    lines.push("    \"$@\"".to_owned());
    Ok(lines.join("\n"))
}

/// The plan as one line of JSON.
///
/// # Errors
/// As for [`SandboxPlan::bubblewrap_args`].
pub fn sandbox_json(plan: &SandboxPlan, run_directory: Option<&str>) -> Result<String, Error> {
    let mounts = plan.mounts().iter().map(
        |mount| json!({"path": mount.path(), "kind": mount.kind().as_str(), "source": mount.source(run_directory)}),
    );
    let gaps = plan.gaps().iter().map(|gap| json!({"key": gap.key(), "detail": gap.detail()}));
    let all = json!({
        "mounts": mounts.collect::<Vec<_>>(),
        "working_directory": plan.working_directory(),
        "limits": {
            "lifetime_seconds": lifetime_seconds(plan),
            "memory_bytes": plan.memory_bytes(),
            "cpu_seconds": plan.cpu_seconds(),
        },
        "gaps": gaps.collect::<Vec<_>>(),
        "bubblewrap_args": plan.bubblewrap_args(run_directory)?,
    });
    Ok(visible_json(&all.to_string()).into_owned())
}

fn lifetime_seconds(plan: &SandboxPlan) -> Option<u64> {
    plan.lifetime().map(|lifetime| lifetime.as_secs())
}

/// One word for a shell, with nothing in it that could steer a terminal.
fn quoted(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-_.:=".contains(&byte);
    if !word.is_empty() && word.bytes().all(is_plain) {
        return word.into();
    }
    if visible(word) == word {
        return format!("'{}'", word.replace('\'', r"'\''"));
    }
    // Octal, because some shells read more than two digits after `\x`. Even the quote is escaped so: a shell
    // that lacks `$'..'` then sees a wrong path, but still one word.
    let spell = |byte| if is_plain(byte) { char::from(byte).into() } else { format!("\\{byte:03o}") };
    format!("$'{}'", word.bytes().map(spell).collect::<String>())
}
