//! Scripts that change signed material, which is minted at run time so that seeds outlive a format's details.
//!
//! Each line is an operator, a place, a space and an operand. A line that does not apply is skipped.
//!
//! | Line | Effect |
//! |---|---|
//! | `~7 abc` | Overwrites bytes from offset 7. Offsets wrap around |
//! | `<7 abc` | Inserts bytes |
//! | `>7 3` | Removes three bytes |
//! | `=/a/b JSON` | Sets a value. A place is a JSON pointer, or a node's number |
//! | `-/a/b` | Removes a value |
//! | `+/a/b name` | Adds a copy of a value beside it, under this name in an object |
//! | `:/a/b /c` | Sets a value to a copy of another |

use serde_json::Value;

/// Copies could otherwise double a value on each line.
const MAX_EDITS: usize = 8;

/// The first line of an input, and the rest.
pub fn first_line(input: &[u8]) -> (&[u8], &[u8]) {
    split_at_first(input, b'\n')
}

/// Applies the edits to bytes.
pub fn bytes(original: &[u8], script: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for (operator, place, operand) in edits(script) {
        let Some(start) = number(place).map(|place| place % (bytes.len() + 1)) else { continue };
        let (removed, added) = match operator {
            b'~' => (operand.len(), operand),
            b'<' => (0, operand),
            b'>' => (number(operand).unwrap_or(1), &[][..]),
            _ => continue,
        };
        let end = start.saturating_add(removed).min(bytes.len());
        bytes.splice(start..end, added.iter().copied());
    }
    bytes
}

/// Applies the edits to values, and then those to the bytes of their text.
pub fn json(original: &Value, script: &[u8]) -> Vec<u8> {
    let mut root = original.clone();
    for (operator, place, operand) in edits(script).filter(|(operator, ..)| b"=-+:".contains(operator)) {
        edit_value(&mut root, operator, place, operand);
    }
    bytes(root.to_string().as_bytes(), script)
}

/// A number in decimal digits.
pub fn number(text: &[u8]) -> Option<usize> {
    str::from_utf8(text).ok()?.parse().ok()
}

fn split_at_first(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let found = text.iter().position(|byte| *byte == separator);
    found.map_or((text, &[]), |at| (&text[..at], &text[at + 1..]))
}

fn edits(script: &[u8]) -> impl Iterator<Item = (u8, &[u8], &[u8])> {
    script.split(|byte| *byte == b'\n').take(MAX_EDITS).filter_map(|line| {
        let (operator, rest) = line.split_first()?;
        let (place, operand) = split_at_first(rest, b' ');
        Some((*operator, place, operand))
    })
}

fn edit_value(root: &mut Value, operator: u8, place: &[u8], operand: &[u8]) -> Option<()> {
    let place = pointer(root, place)?;
    let new = match operator {
        b'=' => Some(serde_json::from_slice(operand).ok()?),
        b':' => Some(root.pointer(&pointer(root, operand)?)?.clone()),
        b'+' => Some(root.pointer(&place)?.clone()),
        _ => None,
    };
    let (parent, name) = place.rsplit_once('/')?;
    match (root.pointer_mut(parent)?, new) {
        (Value::Object(members), Some(new)) => {
            let name = if operator == b'+' { str::from_utf8(operand).ok()? } else { name };
            members.insert(name.into(), new);
        }
        (Value::Object(members), None) => drop(members.remove(name)),
        (Value::Array(items), new) => {
            let index: usize = name.parse().ok().filter(|index| *index < items.len())?;
            items.splice(index..index + usize::from(operator != b'+'), new);
        }
        _ => {}
    }
    Some(())
}

fn pointer(root: &Value, place: &[u8]) -> Option<String> {
    if place.starts_with(b"/") {
        return String::from_utf8(place.to_vec()).ok();
    }
    let mut index = number(place)? % size(root);
    let (mut pointer, mut node) = (String::new(), root);
    while index > 0 {
        index -= 1;
        for (name, child) in children(node) {
            if index < size(child) {
                (pointer, node) = (format!("{pointer}/{name}"), child);
                break;
            }
            index -= size(child);
        }
    }
    Some(pointer)
}

fn children(node: &Value) -> Vec<(String, &Value)> {
    match node {
        Value::Object(members) => members.iter().map(|(name, child)| (name.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(at, child)| (at.to_string(), child)).collect(),
        _ => Vec::new(),
    }
}

fn size(node: &Value) -> usize {
    match node {
        Value::Object(members) => 1 + members.values().map(size).sum::<usize>(),
        Value::Array(items) => 1 + items.iter().map(size).sum::<usize>(),
        _ => 1,
    }
}
