//! The Arguments stage: each manifest's constraints, the tool's schema, and secrets.

use super::decision::Decision;
use crate::checks::call::{check_arguments, is_closed};
use crate::checks::finding::{Finding, Findings};
use crate::checks::provenance::Search;
use crate::json::{Json, JsonError, JsonValue, object_text};
use crate::rule::Rule;
use crate::run::call::ToolCall;
use crate::run::handle::{Handle, RunInfo};
use crate::run::tree::Tree;
use crate::text::REDACTED;

/// A provider's strict mode sends null for each argument that the model does not use. Where the call came with its
/// definition, those for closed arguments are dropped before anything is judged, logged or passed on.
#[inline]
pub(super) fn drop_unused_nulls(handle: &Handle, call: &mut ToolCall<'_>) {
    let (Some(_), Ok(args)) = (call.definition, &call.args) else { return };
    if let Some(args) = without_unused_nulls(handle, call.tool, args) {
        call.args = args.map_err(|cause| cause.to_string());
    }
}

/// `None` if `args` has no null for a closed argument.
pub(in crate::run) fn without_unused_nulls(
    handle: &Handle,
    tool: &str,
    args: &Json,
) -> Option<Result<Json, JsonError>> {
    let members = || args.value().members().into_iter().flatten();
    let is_unused =
        |&(name, value): &(&str, JsonValue<'_>)| value.is_null() && is_closed_to(handle, tool, name);
    members().any(|member| is_unused(&member)).then(|| {
        let kept = members().filter(|member| !is_unused(member));
        Json::parse(&object_text(kept.map(|(name, value)| (name, value.to_canonical()))))
    })
}

fn is_closed_to(handle: &Handle, tool: &str, argument: &str) -> bool {
    let mut policies = handle.lineage().map(RunInfo::policy);
    policies.any(|policy| is_closed(policy, &policy.tools.plan(tool, &policy.quotas), argument))
}

impl Decision<'_, '_> {
    pub fn check_arguments(&mut self, tree: &Tree, search: &Search, findings: &mut Findings) {
        for ruling in self.rulings.iter_mut() {
            let scope = self.handle.scope(
                ruling.run,
                &tree.state,
                self.tool.as_str(),
                self.call.facts_json(),
                search,
            );

            ruling.holds =
                check_arguments(&scope, &ruling.plan, self.args.value(), &tree.state.labels, findings);
        }
        let is_closed = |name: &str| is_closed_to(self.handle, self.tool.as_str(), name);
        if let Some(finding) =
            self.call.schema.as_ref().and_then(|schema| schema.check(self.args, &is_closed))
        {
            findings.under_all(self.handle.lineage().map(RunInfo::policy)).add(finding);
        }
        if let Some(Err(cause)) = &self.call.facts {
            findings.add(Finding::new(Rule::FactInvalid, "", format!("the facts are malformed: {cause}")));
        }
        if let Some(facts) = self.call.facts_json() {
            self.conceal_facts(facts, tree, findings);
        }
        let in_key = || tree.secrets.find(self.call.idempotency_key?);
        let in_name = || tree.secrets.find_in_tool(self.tool);
        if let Some(kind) = tree.secrets.find_in(self.args).or_else(in_name).or_else(in_key) {
            findings.add(Finding::new(Rule::SecretDetected, "", format!("the call contains {kind}")));
            findings.conceal();
        }
        if tree.state.has_shown_redaction && !self.only_reads() {
            self.check_marker(findings);
        }
    }

    /// A model that reads `token = "[redacted]"` and writes the file back would destroy the token.
    fn check_marker(&self, findings: &mut Findings) {
        if self.args.texts().any(|text| text.contains(REDACTED)) {
            let detail =
                format!("the call contains `{REDACTED}`, which replaced a secret in an earlier result");
            findings.add(Finding::new(Rule::RedactedValue, "", detail));
        }
    }

    /// A fact may contain a secret, and a finding may quote a piece of it that redaction would not recognise.
    fn conceal_facts(&mut self, facts: &Json, tree: &Tree, findings: &mut Findings) {
        let reasons = self.rulings.iter().flat_map(|ruling| &ruling.holds.reasons);
        let is_quiet = findings.enforced.is_none() && findings.observed.is_none() && reasons.count() == 0;
        if !is_quiet && tree.secrets.find_in(facts).is_some() {
            findings.conceal();
            let reasons = self.rulings.iter_mut().flat_map(|ruling| &mut ruling.holds.reasons);
            // The request shows the arguments anyway, and their value is part of the cause that an approval lifts.
            reasons.filter(|reason| reason.within.is_none()).for_each(|reason| reason.value = None);
        }
    }
}
