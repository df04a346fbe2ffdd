//! Patterns with look-ahead or look-behind, which zod and pydantic emit, matched in linear time.
//!
//! A backtracking engine has no useful bound on a server's pattern. Here one pass over the text marks every
//! position at which a look-around holds, and a last pass runs the rest of the pattern with those marks.

use regex_automata::nfa::thompson::{self, NFA, State, WhichCaptures};

const OPENERS: [(&str, Direction, bool); 4] = [
    ("(?=", Direction::Backward, true),
    ("(?!", Direction::Backward, false),
    ("(?<=", Direction::Forward, true),
    ("(?<!", Direction::Forward, false),
];
const MAX_LOOK_AROUNDS: usize = 32;

/// Which way a pass reads. Read backward, a pattern's matches end where a look-ahead holds.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forward,
    Backward,
}

struct LookAround {
    body: NFA,
    direction: Direction,
    must_match: bool,
}

pub(super) struct Pattern {
    /// Its only capture groups are empty, and stand for the look-arounds in order.
    rest: NFA,
    look_arounds: Vec<LookAround>,
}

impl Pattern {
    /// `None` if the ECMAScript pattern `source` has no look-around. `max_bytes` bounds the compiled size.
    pub fn new(source: &str, max_bytes: usize) -> Result<Option<Self>, String> {
        let (rest, bodies) = split(source)?;
        if bodies.is_empty() {
            return Ok(None);
        }
        let share = max_bytes.checked_div(bodies.len().saturating_add(1));
        let compile = |source: &str, direction, captures| {
            let invalid = "a pattern with look-around is invalid or too large, or has a back-reference";
            let source = jsonschema_regex::to_rust_regex(source).map_err(|()| invalid)?;
            let config = thompson::Config::new().reverse(direction == Direction::Backward);
            let config = config.which_captures(captures).nfa_size_limit(share);
            NFA::compiler().configure(config).build(&source).map_err(|_| invalid)
        };
        let mut look_arounds = Vec::new();
        for (body, direction, must_match) in bodies {
            let body = compile(&body, direction, WhichCaptures::None)?;
            look_arounds.push(LookAround { body, direction, must_match });
        }
        Ok(Some(Self { rest: compile(&rest, Direction::Forward, WhichCaptures::All)?, look_arounds }))
    }

    /// Whether the pattern matches anywhere in `text`. `None` if that takes more than `steps`, which it lowers.
    pub fn is_match(&self, text: &str, steps: &mut usize) -> Option<bool> {
        let mut marks = Vec::new();
        for LookAround { body, direction, must_match } in &self.look_arounds {
            let mut holds = match_ends(body, *direction, text, &[], steps)?;
            for holds in &mut holds {
                *holds = *holds == *must_match;
            }
            marks.push(holds);
        }
        Some(match_ends(&self.rest, Direction::Forward, text, &marks, steps)?.contains(&true))
    }
}

type Body = (String, Direction, bool);

/// Takes the look-arounds out of `source`, and leaves `()` for each. No other group captures any more.
fn split(source: &str) -> Result<(String, Vec<Body>), String> {
    let (mut out, mut bodies) = (String::new(), Vec::new());
    // The look-around that is open: where it starts in `out`, the depth outside it, and its kind.
    let mut open = None;
    let (mut rest, mut depth, mut in_class) = (source, 0_usize, false);
    while let Some(next) = rest.chars().next() {
        let opener = OPENERS.iter().find(|(opener, ..)| !in_class && rest.starts_with(opener));
        if let Some(&(opener, direction, must_match)) = opener {
            if open.replace((out.len(), depth, direction, must_match)).is_some() {
                return Err("a pattern has one look-around inside another".to_owned());
            }
            (rest, depth) = (rest.get(opener.len()..).unwrap_or_default(), depth.saturating_add(1));
            continue;
        }
        let mut after = rest.chars();
        after.next();
        out.push(next);
        match next {
            '\\' => out.extend(after.next()),
            '[' => in_class = true,
            ']' => in_class = false,
            '(' if !in_class => {
                depth = depth.saturating_add(1);
                let named = after.as_str().strip_prefix("?<").and_then(|name| name.split_once('>'));
                if named.is_some() || !after.as_str().starts_with('?') {
                    out.push_str("?:");
                    after = named.map_or(after, |(_, group)| group.chars());
                }
            }
            ')' if !in_class => {
                depth = depth.saturating_sub(1);
                if let Some((start, _, direction, must_match)) = open.take_if(|open| open.1 == depth) {
                    out.pop();
                    bodies.push((out.split_off(start), direction, must_match));
                    out.push_str("()");
                }
            }
            _ => {}
        }
        rest = after.as_str();
    }
    match open {
        Some(_) => Err("a pattern has a look-around that is not closed".to_owned()),
        None if bodies.len() > MAX_LOOK_AROUNDS => {
            Err(format!("a pattern has over {MAX_LOOK_AROUNDS} look-arounds"))
        }
        None => Ok((out, bodies)),
    }
}

/// For each byte position, whether a match of `nfa` that started anywhere ends there.
///
/// Capture group `n` can be passed only at the positions that `marks[n - 1]` marks.
fn match_ends(
    nfa: &NFA,
    direction: Direction,
    text: &str,
    marks: &[Vec<bool>],
    steps: &mut usize,
) -> Option<Vec<bool>> {
    let bytes = text.as_bytes();
    *steps = steps.checked_sub(bytes.len().saturating_add(nfa.states().len() / 8))?;
    let mut ends = vec![false; bytes.len().saturating_add(1)];
    let mut visited_at = vec![None; nfa.states().len()];
    let (mut waiting, mut after_byte) = (Vec::new(), Vec::new());
    for count in 0..=bytes.len() {
        let (at, byte) = match direction {
            Direction::Forward => (count, bytes.get(count)),
            Direction::Backward => {
                let at = bytes.len().saturating_sub(count);
                (at, at.checked_sub(1).and_then(|before| bytes.get(before)))
            }
        };
        waiting.extend(text.is_char_boundary(at).then(|| nfa.start_anchored()));
        while let Some(id) = waiting.pop() {
            *steps = steps.checked_sub(1)?;
            if visited_at.get_mut(id.as_usize())?.replace(at) == Some(at) {
                continue;
            }
            match nfa.state(id) {
                State::ByteRange { trans } => {
                    after_byte.extend(byte.filter(|byte| trans.matches_byte(**byte)).map(|_| trans.next))
                }
                State::Sparse(sparse) => after_byte.extend(byte.and_then(|byte| sparse.matches_byte(*byte))),
                State::Dense(dense) => after_byte.extend(byte.and_then(|byte| dense.matches_byte(*byte))),
                State::Look { look, next } => {
                    // A backward automaton has its assertions mirrored, and the text is not.
                    let look = if direction == Direction::Backward { look.reversed() } else { *look };
                    waiting.extend(nfa.look_matcher().matches(look, bytes, at).then_some(*next));
                }
                State::Union { alternates } => waiting.extend(alternates.iter()),
                State::BinaryUnion { alt1, alt2 } => waiting.extend([*alt1, *alt2]),
                State::Capture { next, group_index, .. } => {
                    let marks = group_index.as_usize().checked_sub(1).and_then(|index| marks.get(index));
                    waiting.extend(marks.is_none_or(|marks| marks.get(at) == Some(&true)).then_some(*next));
                }
                State::Match { .. } => *ends.get_mut(at)? = true,
                State::Fail => {}
            }
        }
        std::mem::swap(&mut waiting, &mut after_byte);
    }
    Some(ends)
}

#[cfg(test)]
mod tests {
    #[test]
    fn even_an_empty_text_pays_a_step_for_every_eight_states() {
        let pattern = super::Pattern::new("(?=a)b{800}", 1 << 20).unwrap().unwrap();
        assert_eq!([99, 200].map(|mut steps| pattern.is_match("", &mut steps)), [None, Some(false)]);
    }
}
