//! JSON text as events. serde_json judges the syntax; the walk here adds what it drops: positions, repeated
//! keys and the digits of numbers.

use serde::de::IgnoredAny;

use super::Document;
use super::build::Builder;
use super::error::LoadError;
use super::tree::Position;

pub(super) fn check_syntax(text: &str) -> Result<(), LoadError> {
    let Err(cause) = serde_json::from_str::<IgnoredAny>(text) else {
        return Ok(());
    };
    // serde_json counts columns in bytes.
    let line = text.split('\n').nth(cause.line().saturating_sub(1)).unwrap_or_default();
    let column = Position::of(line, cause.column().saturating_sub(1)).column();
    let (before, here) = line.split_at_checked(cause.column().saturating_sub(1)).unwrap_or_default();
    let hint = if here.starts_with(['/', '#']) {
        "; JSON has no comments"
    } else if here.starts_with(['}', ']']) && before.trim_end().chars().last().is_none_or(|c| c == ',') {
        "; is there a trailing comma before this bracket?"
    } else {
        ""
    };
    let message = format!("not valid JSON: {}{hint}", without_position(&cause));
    Err(LoadError::new(Some(Position::new(cause.line(), column)), "", message))
}

fn without_position(cause: &serde_json::Error) -> String {
    let text = cause.to_string();
    text.rsplit_once(" at line ").map_or(text.as_str(), |(what, _)| what).to_owned()
}

/// Walks `text`. The result means something only if its syntax is right.
pub(super) fn read(text: &str, mut builder: Builder) -> Result<Document, LoadError> {
    let (mut rest, mut position) = (text, Position::START);
    while let Some((token, after)) = split_token(rest) {
        match token.as_bytes() {
            b"{" => builder.open_mapping(position, None)?,
            b"[" => builder.open_list(position, None)?,
            b"}" | b"]" => builder.close()?,
            [b'"', ..] => {
                let string: String = serde_json::from_str(token).map_err(|_| {
                    builder.error(position, "this string has a lone surrogate: half of a \\u escape pair")
                })?;
                builder.scalar(position, &string, false, None)?;
            }
            [first, ..] if is_word_byte(*first) => builder.scalar(position, token, true, None)?,
            _ => {}
        }
        (rest, position) = (after, position.after(token));
    }
    builder.finish()
}

/// Whether `byte` can be part of a number, `true`, `false` or `null`.
fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.')
}

/// Splits off a string, a word, a run of white space, or one other character.
fn split_token(text: &str) -> Option<(&str, &str)> {
    let run = |test: fn(u8) -> bool| text.bytes().take_while(|byte| test(*byte)).count();
    let length = match text.bytes().next()? {
        b'"' => {
            let mut escaped = false;
            let inside = text.bytes().skip(1).position(|byte| {
                let ends = byte == b'"' && !escaped;
                escaped = byte == b'\\' && !escaped;
                ends
            });
            inside?.saturating_add(2)
        }
        first if is_word_byte(first) => run(is_word_byte),
        first if first.is_ascii_whitespace() => run(|byte| byte.is_ascii_whitespace()),
        _ => 1,
    };
    text.split_at_checked(length)
}
