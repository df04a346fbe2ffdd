//! The answers, as a page and as JSON.

use std::fmt;

use serde::Serialize;

use crate::digest::Digest;
use crate::review::report::Report;
use crate::text::visible;

const WIDTH: usize = 110;

/// What a manifest lets an agent do, in plain words.
#[derive(Debug, Serialize)]
pub struct Explanation {
    /// The manifest's name.
    pub(super) profile: String,
    /// The manifest's digest.
    pub(super) digest: Digest,
    /// The modes that make the rest less true than it reads.
    pub(super) warnings: Vec<String>,
    /// The questions, always the same and in the same order.
    pub(super) sections: Vec<Section>,
}

/// One question.
#[derive(Debug, Serialize)]
pub(super) struct Section {
    /// A stable name, such as `credentials`.
    pub topic: &'static str,
    /// What a reviewer asks.
    pub question: &'static str,
    /// What the manifest answers.
    pub answer: Vec<Statement>,
}

/// One part of an answer.
#[derive(Debug, Serialize)]
pub(super) struct Statement {
    /// A sentence or two.
    pub text: String,
    /// The conditions that go with it.
    pub details: Vec<String>,
}

impl<T: Into<String>> From<T> for Statement {
    fn from(text: T) -> Self {
        Self { text: text.into(), details: Vec::new() }
    }
}

impl Report for Explanation {}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Profile {} ({})", visible(&self.profile), self.digest)?;
        self.warnings.iter().try_for_each(|warning| wrapped(f, "!", warning))?;
        for section in &self.sections {
            writeln!(f, "\n{}", section.question)?;
            for statement in &section.answer {
                wrapped(f, "  -", &statement.text)?;
                statement.details.iter().try_for_each(|detail| wrapped(f, "      .", detail))?;
            }
        }
        Ok(())
    }
}

/// Every line is indented, so that no text of the manifest's can pass for a question. Quoted text stays whole.
fn wrapped(f: &mut fmt::Formatter<'_>, bullet: &str, text: &str) -> fmt::Result {
    f.write_str(bullet)?;
    let (mut column, mut is_quoted) = (bullet.len(), false);
    let text = visible(text);
    let words = text.split(|c| {
        is_quoted ^= matches!(c, '`' | '"');
        c == ' ' && !is_quoted
    });
    for word in words {
        let width = word.chars().count().saturating_add(1);
        if column > bullet.len() && column.saturating_add(width) > WIDTH {
            column = bullet.len();
            write!(f, "\n{:column$}", "")?;
        }
        write!(f, " {word}")?;
        column = column.saturating_add(width);
    }
    writeln!(f)
}
