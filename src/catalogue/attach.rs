//! Putting what a catalogue knows on a call, so that the run decides and logs it with the rest.

use super::Catalogue;
use crate::rule::Rule;
use crate::run::ToolCall;

impl ToolCall<'_> {
    /// Ties the call to its tool's definition in `catalogue`, which the manifest may pin. A tool that the
    /// catalogue lacks is `tool_not_allowlisted`. A null for an argument that the manifest does not allow, as a
    /// provider's strict mode sends, is dropped from the call.
    ///
    /// With the feature `json-schema`, the arguments must also fit the definition's schema, or they are
    /// `argument_unknown`, `argument_missing` or `argument_invalid`. Every call to a tool whose schema cannot be
    /// used is `argument_invalid`. Without the feature, the library has no validator.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let catalogue = Catalogue::from_json(r#"[{"name": "lookup", "inputSchema": {}}]"#)?;
    /// let verdict = run.check_tool(ToolCall::new("lookup", "{}").catalogue(&catalogue), now);
    /// assert!(matches!(verdict, Verdict::Allow(_)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// | The arguments | Rule |
    /// |---|---|
    /// | Break `additionalProperties: false` or `unevaluatedProperties` | `argument_unknown` |
    /// | Break `required` | `argument_missing` |
    /// | Break anything else, or a branch of `anyOf` or `oneOf` | `argument_invalid` |
    /// | Hold a number that 64 bits cannot, if rounding it could change the verdict: it rounds to a number in the schema or to a whole one, or the schema has `multipleOf` or `uniqueItems` | `argument_invalid`: nothing is rounded to fit |
    ///
    /// The denial names the argument and the keyword, never the value. Where arguments have many thousands of values,
    /// it is `argument_invalid` and names neither. Observe mode logs these and lets them through.
    ///
    /// The [`jsonschema`](https://docs.rs/jsonschema) crate does the checking. A schema is draft 2020-12 unless its
    /// `$schema` says draft 7 (or 6, or 2019-09). `format` is not checked, so use the manifest's `url` and `pattern`.
    /// A function defined without a schema takes no arguments. Gemini's dialect, with `OBJECT` and `nullable`, is read
    /// as it is meant.
    pub fn catalogue(mut self, catalogue: &Catalogue) -> Self {
        if let Some((tool, digest)) = &catalogue.0.logged
            && tool == self.tool
        {
            return self.definition(*digest);
        }
        let Some(entry) = catalogue.entry(self.tool) else {
            self.unavailable = Some((Rule::ToolNotAllowlisted, "the catalogue has no such tool"));
            return self;
        };
        if entry.changed {
            let detail = "the tool is new or has changed since it was first listed";
            self.unavailable = Some((Rule::ToolDefinitionChanged, detail));
        }
        #[cfg(feature = "json-schema")]
        {
            self.schema = Some(entry.tool.schema());
        }
        self.definition(entry.tool.digest())
    }
}
