//! The parts of a Markdown text that every renderer shows as code.
//!
//! A Markdown parser would say what one grammar takes for code. A reply's author could then write what is code
//! to that parser and a link to the user's renderer. So only the plainest fences and spans count here, and after
//! anything on which renderers could fall out of step, nothing does. `tests/renderers` holds this to real ones.

use std::mem;
use std::ops::Range;

/// Reads a text a line at a time.
#[derive(Clone, Default)]
pub(super) enum CodeReader {
    #[default]
    BetweenBlocks,
    InParagraph(Paragraph),
    InFence(Fence),
    /// Renderers could have fallen out of step.
    Lost,
}

impl CodeReader {
    /// The lines of fenced blocks and the code spans in `text`, with their delimiters, in order. `text` must
    /// begin and end at the end of a line.
    pub fn read(&mut self, text: &str) -> Vec<Range<usize>> {
        let mut code = Vec::new();
        let mut start = 0_usize;
        for whole in text.split_inclusive('\n') {
            let line = whole.strip_suffix("\r\n").or_else(|| whole.strip_suffix('\n')).unwrap_or(whole);
            let place = start..start.saturating_add(whole.len());
            start = place.end;
            *self = mem::take(self).after(line, place, &mut code);
        }
        code
    }

    /// Whether any of `text`, or of the rest of its last line, could be code.
    pub fn may_find_code_in(&self, text: &str) -> bool {
        match self {
            Self::Lost => false,
            Self::InFence(_) => true,
            Self::BetweenBlocks | Self::InParagraph(_) => text.contains('`') || text.contains("~~~"),
        }
    }

    fn after(self, line: &str, place: Range<usize>, code: &mut Vec<Range<usize>>) -> Self {
        let mut paragraph = match self {
            Self::Lost => return Self::Lost,
            Self::InFence(fence) => {
                let Some(closes) = fence.is_closed_by(line) else { return Self::Lost };
                if fence.is_certain() {
                    match code.last_mut().filter(|block| block.end == place.start) {
                        Some(block) => block.end = place.end,
                        None => code.push(place),
                    }
                }
                return match (closes, fence.is_certain()) {
                    (false, _) => Self::InFence(fence),
                    (true, true) => Self::BetweenBlocks,
                    (true, false) => Self::InParagraph(Paragraph { in_doubt: true, closers: Vec::new() }),
                };
            }
            Self::BetweenBlocks => Paragraph::default(),
            Self::InParagraph(paragraph) => paragraph,
        };
        if let Some(fence) = Fence::opened_by(line) {
            code.extend(fence.is_certain().then_some(place));
            Self::InFence(fence)
        } else if may_swallow_later_lines(line) {
            Self::Lost
        } else if line.trim_start_matches(' ').is_empty() {
            Self::BetweenBlocks
        } else {
            paragraph.in_doubt =
                paragraph.in_doubt || paragraph.read_spans(line, place.start, code).is_none();
            Self::InParagraph(paragraph)
        }
    }
}

/// Line breaks to some renderers, and not to others.
fn is_odd_break(c: char) -> bool {
    matches!(c, '\r' | '\u{2028}' | '\u{2029}')
}

/// Whether `line` could begin an HTML block, a link definition or a fence within a list or quotation. Each of
/// these can take in a later line that looks like the start of a fence.
fn may_swallow_later_lines(line: &str) -> bool {
    let content =
        line.trim_start_matches(|c: char| c.is_whitespace() || c.is_ascii_digit() || ">-+*.)".contains(c));
    let may_define = content.starts_with('[')
        && (!content.contains(']') || content.contains("]:") || content.contains('\\'));
    may_define || ["<", "```", "~~~"].iter().any(|it| content.starts_with(it)) || line.contains(is_odd_break)
}

#[derive(Clone, Copy)]
pub(super) struct Fence {
    indent: usize,
    /// The backtick or tilde that opened it, and how many there were. A stream copies its reader for each line with
    /// a refused link, so the marks themselves are not kept.
    mark: char,
    length: usize,
}

impl Fence {
    fn opened_by(line: &str) -> Option<Self> {
        let content = line.trim_start_matches(' ');
        let mark = content.chars().next().filter(|c| matches!(c, '`' | '~'))?;
        let language = content.trim_start_matches(mark);
        let length = content.len().saturating_sub(language.len());
        let is_plain = length >= 3 && !language.contains(['`', '|']) && !language.contains(is_odd_break);
        is_plain.then(|| Self { indent: line.len().saturating_sub(content.len()), mark, length })
    }

    /// Any deeper, it is a fence only inside a list, and otherwise more of a paragraph.
    fn is_certain(&self) -> bool {
        self.indent < 4
    }

    /// `None` if renderers could disagree.
    fn is_closed_by(&self, line: &str) -> Option<bool> {
        let content = line.trim_start_matches(' ');
        let indent = line.len().saturating_sub(content.len());
        // A line that is indented less ends the block if that is in a list, and otherwise does not.
        if (indent < self.indent && !content.is_empty()) || line.contains(is_odd_break) {
            return None;
        }
        let marks = content.trim_start().chars().take_while(|c| *c == self.mark).count();
        if marks >= self.length && indent < self.indent.saturating_add(4) {
            let is_exact = content.trim_end_matches(' ').len() == self.length;
            return (indent == self.indent && is_exact).then_some(true);
        }
        (self.is_certain() || !may_swallow_later_lines(line)).then_some(false)
    }
}

/// What is known of the lines since the last blank one.
#[derive(Clone, Default)]
pub(super) struct Paragraph {
    /// Whether renderers could pair its later backticks differently.
    in_doubt: bool,
    /// The marks that would close something which its prose may have opened.
    closers: Vec<char>,
}

impl Paragraph {
    /// Adds the spans of a line that begins at `start`. Gives `None` at the first doubt.
    fn read_spans(&mut self, line: &str, start: usize, code: &mut Vec<Range<usize>>) -> Option<()> {
        let offset = |rest: &str| start.saturating_add(line.len().saturating_sub(rest.len()));
        let mut rest = line;
        while let Some((prose, span)) = rest.find('`').and_then(|at| rest.split_at_checked(at)) {
            self.read_prose(prose)?;
            // An escape takes the backtick for itself, and so does a plain link or address.
            let glued = prose.rsplit([' ', '\t']).next()?.to_ascii_lowercase();
            if glued.ends_with('\\') || ["//", "www.", "@"].iter().any(|it| glued.contains(it)) {
                return None;
            }
            let (inside, after) = split_span(span)?;
            // A table is cut into cells first, and some renderers look for emphasis and links first too.
            if inside.contains(|c| c == '|' || self.closers.contains(&c)) {
                return None;
            }
            code.push(offset(span)..offset(after));
            rest = after;
        }
        self.read_prose(rest)
    }

    /// Gives `None` if `prose` may leave a tag or a link's destination open, where a backtick is only a character.
    fn read_prose(&mut self, prose: &str) -> Option<()> {
        for (opener, closer) in [('*', '*'), ('_', '_'), ('~', '~'), ('[', ']')] {
            if prose.contains(opener) && !self.closers.contains(&closer) {
                self.closers.push(closer);
            }
        }
        let opens_tag = prose.split('<').skip(1).any(|after| !after.starts_with(' '));
        let is_closed = |destination: &str| {
            destination.matches([')', '(', '"', '\'', '\\', '<', ' ']).next() == Some(")")
        };
        (!opens_tag && prose.split("](").skip(1).all(is_closed)).then_some(())
    }
}

/// What is inside the span with which `text` begins, and what follows the span.
fn split_span(text: &str) -> Option<(&str, &str)> {
    let content = text.trim_start_matches('`');
    let ticks = text.len().saturating_sub(content.len());
    let mut rest = content;
    loop {
        let run = rest.get(rest.find('`')?..)?;
        rest = run.trim_start_matches('`');
        if run.len().saturating_sub(rest.len()) == ticks {
            return Some((content.get(..content.len().checked_sub(run.len())?)?, rest));
        }
    }
}
