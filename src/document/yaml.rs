//! YAML text as events. This is the only module that knows the parser.

use std::cell::Cell;
use std::collections::BTreeSet;

use saphyr_parser::{Event, Input, Marker, Parser, ScalarStyle, ScanError, Span, StrInput, Tag};

use super::build::Builder;
use super::characters::mistaken_syntax;
use super::error::{LoadError, quoted};
use super::tree::Position;
use super::{Document, Format};

/// How many tokens the parser may hold back. It holds all of a bracketed value that could turn out to be a
/// key, at over 100 bytes a token.
const MAX_TOKENS_AHEAD: usize = 400_000;

pub(super) fn read(text: &str, format: Format) -> Result<Document, LoadError> {
    let first = Reader::new(text, format, BTreeSet::new()).run();
    let Err(Failure::Outdented(error)) = first else {
        return first.map_err(Failure::into_error);
    };
    // YAML 1.2 wants a closing bracket indented further than its key. libyaml does not, and people align
    // the two, so such lines are moved right by one space for a second attempt.
    let closes = |line: &str| line.trim_start_matches(' ').starts_with([']', '}']);
    let lines = text.split_inclusive('\n');
    let moved = lines.clone().zip(1..).filter(|(line, _)| closes(line)).map(|(_, number)| number).collect();
    let indented: String = lines.flat_map(|line| [if closes(line) { " " } else { "" }, line]).collect();
    Reader::new(&indented, format, moved).run().map_err(|failure| match failure {
        Failure::MovedText => error,
        other => other.into_error(),
    })
}

enum Failure {
    Refused(LoadError),
    /// A line inside brackets is not indented enough.
    Outdented(LoadError),
    /// A line that was moved turned out to be inside a scalar, whose text may have changed.
    MovedText,
}

impl Failure {
    fn into_error(self) -> LoadError {
        match self {
            Self::Refused(error) | Self::Outdented(error) => error,
            Self::MovedText => LoadError::new(Some(Position::START), "", "a closing bracket is not indented"),
        }
    }
}

struct Reader<'a> {
    text: &'a str,
    format: Format,
    /// The lines that have gained a space.
    moved: BTreeSet<usize>,
    builder: Builder,
    started: bool,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, format: Format, moved: BTreeSet<usize>) -> Self {
        Self { text, format, moved, builder: Builder::new(format), started: false }
    }

    fn run(mut self) -> Result<Document, Failure> {
        let tokens = Cell::new(0);
        let mut position = Position::START;
        for parsed in Parser::new(Metered::new(self.text, &tokens)) {
            if tokens.replace(0) > MAX_TOKENS_AHEAD {
                let message = format!(
                    "a value in brackets is too large: the limit is {MAX_TOKENS_AHEAD} tokens; \
                     write it with indentation, or write the whole document as plain JSON"
                );
                return Err(Failure::Refused(self.builder.error(position, message)));
            }
            let (event, span) = parsed.map_err(|cause| self.syntax_error(&cause))?;
            if matches!(event, Event::Scalar(..)) && self.holds_moved_line(span) {
                return Err(Failure::MovedText);
            }
            position = self.position(span.start);
            if let Some(objection) = self.disguise(&event, span) {
                return Err(Failure::Refused(self.builder.error(position, objection)));
            }
            self.take(event, position).map_err(Failure::Refused)?;
        }
        self.builder.finish().map_err(Failure::Refused)
    }

    fn holds_moved_line(&self, span: Span) -> bool {
        let next = self.moved.range(span.start.line().saturating_add(1)..).next();
        next.is_some_and(|line| *line <= span.end.line())
    }

    fn position(&self, marker: Marker) -> Position {
        let was_moved = self.moved.contains(&marker.line());
        Position::new(marker.line(), marker.col().saturating_add(usize::from(!was_moved)))
    }

    /// Why unquoted text in a policy is unlikely to be what its author meant, though YAML accepts it.
    fn disguise(&self, event: &Event<'_>, span: Span) -> Option<String> {
        let (text, why) = match event {
            _ if !self.format.is_policy => return None,
            Event::Scalar(text, ScalarStyle::Plain, ..) => {
                let swallows_item =
                    self.builder.is_in_list() && span.end.line() > span.start.line() && text.contains(" - ");
                let misaligned =
                    "the next item is indented too far and has become part of this one; align them";
                (text, mistaken_syntax(text).or_else(|| swallows_item.then(|| misaligned.to_owned()))?)
            }
            _ => return None,
        };
        Some(format!("in {}, {why}", quoted(text)))
    }

    fn take(&mut self, event: Event<'_>, position: Position) -> Result<(), LoadError> {
        let anchored = |id: usize| (id != 0).then_some(id);
        match event {
            Event::Scalar(_, _, _, Some(tag))
            | Event::SequenceStart(_, Some(tag))
            | Event::MappingStart(_, Some(tag)) => Err(self.builder.error(position, tag_refusal(&tag))),
            Event::DocumentStart(_) if std::mem::replace(&mut self.started, true) => Err(self.builder.error(
                position,
                "a second document starts here; a file holds one, so remove the `---` or `...`",
            )),
            Event::Scalar(text, style, anchor, None) => {
                self.builder.scalar(position, &text, style == ScalarStyle::Plain, anchored(anchor))
            }
            Event::SequenceStart(anchor, None) => self.builder.open_list(position, anchored(anchor)),
            Event::MappingStart(anchor, None) => self.builder.open_mapping(position, anchored(anchor)),
            Event::SequenceEnd | Event::MappingEnd => self.builder.close(),
            Event::Alias(anchor) => self.builder.alias(position, anchor),
            _ => Ok(()),
        }
    }

    fn syntax_error(&self, cause: &ScanError) -> Failure {
        // The parser puts the end of a file that lacks its last line feed on a line of its own.
        let line = self.text.lines().zip(1..).take(cause.marker().line()).last();
        let (line, number) = line.unwrap_or(("", 1));
        let position = Position::new(number, self.position(*cause.marker()).column());
        let info = cause.info();
        if info.contains("recursion limit") {
            return Failure::Refused(self.builder.error(position, self.format.too_deep()));
        }
        // Syntax that is mistaken for text trips the parser only at the next key.
        let mut nearby = self.text.lines().zip(1..).take(number).skip(number.saturating_sub(3));
        let mistake = nearby.find_map(|(line, number): (&str, usize)| {
            let why = mistaken_syntax(line.trim_start_matches([' ', '\t']))?;
            Some(format!("; on line {number}, {why}"))
        });
        let remedy = mistake.or_else(|| remedy(info, line).map(|remedy| format!("; {remedy}")));
        let remedy = remedy.unwrap_or_default();
        let error = self
            .builder
            .error(position, format!("not valid YAML: {info}, at {}{remedy}", quoted(line.trim())));
        if info == "invalid indentation" { Failure::Outdented(error) } else { Failure::Refused(error) }
    }
}

fn tag_refusal(tag: &Tag) -> String {
    let written = if tag.is_yaml_core_schema() { format!("!!{}", tag.suffix) } else { tag.to_string() };
    format!(
        "the YAML tag {} is not allowed; remove it, or put text that starts with `!` in quotes",
        quoted(&written)
    )
}

/// The likely way out of a syntax error, from the parser's words and the line.
fn remedy(info: &str, line: &str) -> Option<&'static str> {
    let content = line.trim_start_matches([' ', '\t']);
    let remedy =
        if line.strip_suffix(content).is_some_and(|indent| indent.contains('\t')) || info.contains("tab") {
            "indent with spaces, not tabs"
        } else if info.contains("anchor") {
            "an alias needs an earlier `&anchor`, and text that starts with `*` or `&` needs quotes"
        } else if info.contains("Unicode character escape") {
            "write a character above U+FFFF as itself or as \\U0001F600, not as a surrogate pair"
        } else if info.contains("escape") || info.contains("hexadecimal") {
            "put text with backslashes, such as a pattern, in single quotes"
        } else if info.contains("flow") && !info.contains("indentation") {
            "close every bracket, and put text that holds `,`, `[` or `{` in quotes"
        } else if info.contains("simple key") || info.contains("mapping values") {
            "write `key: value` with a space after the colon, align the keys, and quote text that holds `: `"
        } else if info.contains("indent") || info.contains("block") {
            "align the line with its neighbours, and indent what belongs to a key further than the key"
        } else {
            return None;
        };
    Some(remedy)
}

/// Input that counts the tokens which the scanner takes, and ends early once there are too many.
struct Metered<'a> {
    inner: StrInput<'a>,
    tokens: &'a Cell<usize>,
}

impl<'a> Metered<'a> {
    fn new(text: &'a str, tokens: &'a Cell<usize>) -> Self {
        Self { inner: StrInput::new(text), tokens }
    }
}

impl Input for Metered<'_> {
    // The scanner looks for a byte order mark once before each token, and at no other time.
    fn next_char_is(&self, c: char) -> bool {
        if c == '\u{feff}' {
            self.tokens.set(self.tokens.get().saturating_add(1));
        }
        self.peek() == c
    }

    fn lookahead(&mut self, count: usize) {
        if self.tokens.get() > MAX_TOKENS_AHEAD {
            self.inner = StrInput::new("");
        }
        self.inner.lookahead(count);
    }

    // All of the text is at hand. The scanner reserves this many bytes for each unquoted scalar.
    fn bufmaxlen(&self) -> usize {
        16
    }

    fn buflen(&self) -> usize {
        self.bufmaxlen()
    }

    fn raw_read_ch(&mut self) -> char {
        self.inner.raw_read_ch()
    }

    fn raw_read_non_breakz_ch(&mut self) -> Option<char> {
        self.inner.raw_read_non_breakz_ch()
    }

    fn skip(&mut self) {
        self.inner.skip();
    }

    fn skip_n(&mut self, count: usize) {
        self.inner.skip_n(count);
    }

    fn peek(&self) -> char {
        self.inner.peek()
    }

    fn peek_nth(&self, n: usize) -> char {
        self.inner.peek_nth(n)
    }

    fn peek_opt(&self) -> Option<char> {
        self.inner.peek_opt()
    }
}
