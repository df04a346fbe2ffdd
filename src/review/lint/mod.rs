//! `runfence lint`: what a valid manifest leaves open, or says to no effect.

mod commands;
mod conditions;
mod dead;
mod exfiltration;
mod found;
mod remember;
mod report;
mod settings;
mod shells;
mod strength;
mod writes;

use foldhash::HashMap;

use self::found::Found;
pub use self::report::{Finding, Findings};
use super::lines::{Lines, lineage};
use super::tool::Tool;
use crate::manifest::Manifest;
use crate::manifest::waivers::{LINTS, Lint};
use crate::manifest::words::word_for;
use crate::review::text::quoted;

/// Finds what a valid manifest leaves open, and entries that can have no effect.
///
/// ```
/// use runfence::{Manifest, review};
///
/// let manifest = Manifest::from_yaml("profile: browser\nnetwork: {default: allow}")?;
/// let found = review::lint(&manifest);
/// assert!(found.findings.iter().any(|found| found.finding == "open_egress" && found.line == 2));
/// # Ok::<(), runfence::LoadError>(())
/// ```
///
/// # Findings
///
/// | Finding | When |
/// |---|---|
/// | `unbounded_write` | A write takes unlisted arguments, or one that only its type limits. Free text is fine where a person sees it and another argument is bounded. Also a writable `/`, `/etc`, `/home` or the like. |
/// | `missing_budget` | No `lifetime_seconds`. With tools, no `max_tool_calls` or `max_response_bytes`. With costs, no `max_spend`. |
/// | `open_egress` | `default: allow`, a `block_` flag that is off, a private range wider than /8, or `link_hosts: any`. |
/// | `shared_host_wildcard` | A wildcard under which anyone can get a host, such as `*.github.io`: by the Public Suffix List, and a short list of services that it lacks. |
/// | `exposed_secret` | An entry with `inject` whose host is a wildcard, that allows `TRACE`, or that allows `http` or `ws` beyond this machine. |
/// | `argv_runs_anything` | A prefix such as `[bash]`, `[env]`, `[find]`, `[git]` or `[docker, run]`, without a `rest` that keeps code out. Also a variable such as `PATH` that a script may set. It knows common programs, not all. |
/// | `argv_open_rest` | A prefix that any words can follow, unless its program is as harmless as `echo`. Three or more in one list are one finding. `usage: {}` allows no words. |
/// | `unrestricted_shell` | A tool that runs any command unasked. It is told by its name, such as `bash`, or by an argument such as `command`. |
/// | `command_denylist` | The same, where `when` or `not` catches some commands. That is no boundary without a sandbox. With one, waive it. |
/// | `undeclared_access` | An allowed tool without `access`, or a wildcard in `tools.allow`. |
/// | `exfiltration_path` | Private data, untrusted input and a way out that no person sees, all three. |
/// | `loose_remember` | A tool that needs approval remembers no argument, leaves a destination or an amount unbound, or takes unlisted arguments. |
/// | `unattended_mode`, `observe_mode` | `approvals.skip` or `observe` is on. |
/// | `dead_entry` | An entry that cannot take effect: one that is also denied, repeated, shadowed or unmatchable; a readable path beneath a writable one; an unused variable, label or quorum; a `when` condition that no value meets, or that every value does, as with a bare `type`; a waiver that matches nothing. |
///
/// The three parts of an `exfiltration_path` are:
///
/// | Part | What counts |
/// |---|---|
/// | Private data | The result of any tool with a label, unless its labels say only that it is untrusted. A label that the host gives, if it has the word `private`, `sensitive`, `confidential`, `secret`, `personal`, `pii` or `phi`. |
/// | Untrusted input | A label with `untrusted`, `external` or `tainted`, or `default: allow`. With neither, any tool that is not a declared write and has other labels or none, unless they say that it is private. |
/// | A way out | A tool that may write, with free text or a free destination (`to`, `cc`, `url`, `channel` and the like). A read of a URL that the model chooses. `default: allow`. An entry for any tool that takes uploads or has a shared wildcard. |
///
/// A tool is no way out if it is always held, if a `when` entry on those labels alone stops it, or if each destination
/// is fixed by `from`, `one_of`, `ends_with` or the like. Unattended, a hold stops nothing.
pub fn lint(manifest: &Manifest) -> Findings {
    let policy = manifest.policy();
    let tools = Tool::allowed(policy);
    let mut found = Found::default();
    settings::check(manifest, &tools, &mut found);
    writes::check(manifest, &tools, &mut found);
    commands::check(manifest, &mut found);
    shells::check(&tools, &mut found);
    exfiltration::check(policy, &tools, &mut found);
    remember::check(&tools, &mut found);
    conditions::check(policy, &mut found);
    dead::check(manifest, &tools, &mut found);

    let (lines, waivers) = (Lines::new(manifest), manifest.waivers());
    let finding = |lint, at: String, detail, fix, reason| Finding {
        finding: word_for(LINTS, lint),
        line: lines.nearest(&at),
        at,
        detail,
        fix,
        reason,
    };
    // Each waiver's reason, and whether it has matched.
    let mut by_place: HashMap<_, _> =
        waivers.iter().map(|waiver| ((waiver.finding, waiver.at.clone()), (&waiver.reason, false))).collect();
    let mut findings = Vec::new();
    for ((at, lint), (reason, fix)) in found.0 {
        let mut waived = None;
        for key in lineage(&at) {
            if let Some((why, matched)) = by_place.get_mut(&(lint, key.to_owned())) {
                *matched = true;
                waived.get_or_insert_with(|| why.clone());
            }
        }
        findings.push(finding(lint, at, reason, fix, waived));
    }
    for waiver in &waivers {
        if by_place.get(&(waiver.finding, waiver.at.clone())).is_some_and(|(_, matched)| !matched) {
            let place =
                if waiver.at.is_empty() { String::new() } else { format!(" at {}", quoted(&waiver.at)) };
            let reason = format!(
                "There is no `{}` finding{place}, so this waiver could only hide a later one.",
                word_for(LINTS, waiver.finding)
            );
            let fix = "Remove the waiver, or correct its `at`.".to_owned();
            findings.push(finding(Lint::DeadEntry, waiver.key.clone(), reason, fix, None));
        }
    }
    findings.sort_by_key(|finding| finding.line);
    let (waived, findings) = findings.into_iter().partition(|finding| finding.reason.is_some());
    Findings { findings, waived }
}
