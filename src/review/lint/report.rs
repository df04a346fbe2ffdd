//! The findings, as text and as JSON.

use std::fmt;

use serde::Serialize;

use crate::review::report::Report;
use crate::review::text::counted;
use crate::text::visible;

/// One thing that a manifest's author should put right, or waive. `finding`, `at` and `reason` are a waiver's keys.
#[derive(Debug, Serialize)]
pub(super) struct Finding {
    /// The stable name of its kind, such as `open_egress`.
    pub finding: &'static str,
    /// The key at fault, or the one that is missing.
    pub at: String,
    /// The line of that key, or of the place where it belongs.
    pub line: usize,
    /// What could go wrong.
    pub detail: String,
    pub fix: String,
    /// What a waiver says, if one covers it.
    pub reason: Option<String>,
}

/// What `lint` found in one manifest.
#[derive(Debug, Serialize)]
pub struct Findings {
    file: String,
    findings: Vec<Finding>,
    waived: Vec<Finding>,
}

impl Findings {
    pub(super) fn new(file: String, all: Vec<Finding>) -> Self {
        let (waived, findings) = all.into_iter().partition(|finding| finding.reason.is_some());
        Self { file, findings, waived }
    }
}

impl Report for Findings {
    fn is_finding(&self) -> bool {
        !self.findings.is_empty()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = visible(&self.file);
        for Finding { finding, at, line, detail, fix, reason: _ } in &self.findings {
            let [at, detail, fix] = [at, detail, fix].map(|text| visible(text));
            writeln!(f, "{file}:{line}: {finding} at {at}\n  {detail}\n  Fix: {fix}")?;
        }
        match self.findings.len() {
            0 => write!(f, "{file}: no findings")?,
            count => write!(f, "{file}: {}", counted(count as u64, "finding"))?,
        }
        match self.waived.len() {
            0 => writeln!(f),
            waived => writeln!(f, ", {waived} waived"),
        }
    }
}
