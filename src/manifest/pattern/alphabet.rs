//! One byte for each character, so that a pattern's automaton never has to decode UTF-8.
//!
//! Over UTF-8, `\w` is hundreds of states, and `\w{1,64}` is that 64 times. But a pattern tells only a few groups
//! of characters apart. ASCII stays itself and each group of the others becomes one letter from 0x80 up, so any
//! class is one state.

use std::collections::BTreeSet;

use regex_syntax::hir::{Class, ClassBytes, ClassBytesRange, ClassUnicode, Hir, HirKind, Repetition};

const FIRST_LETTER: u8 = 0x80;

/// The ranges of code points that a class or a literal character has beyond ASCII. Their ends are exclusive.
type Set = Vec<(u32, u32)>;

/// A bit for each set that holds a character.
type Group = u128;

pub(super) struct Alphabet {
    /// Where each run of characters with one letter starts, and that letter.
    runs: Vec<(u32, u8)>,
}

impl Alphabet {
    /// The alphabet of `hir`, and `hir` written in it.
    ///
    /// `None` if that takes over 128 sets or letters, or if it has a Unicode word boundary, which reads UTF-8.
    pub fn of(hir: &Hir) -> Option<(Self, Hir)> {
        if hir.properties().look_set().contains_word_unicode() {
            return None;
        }
        let mut sets = BTreeSet::new();
        gather(hir, &mut sets);
        let alphabet = Self::telling_apart(&sets)?;
        let written = alphabet.write(hir);
        Some((alphabet, written))
    }

    fn telling_apart(sets: &BTreeSet<Set>) -> Option<Self> {
        let mut edges: Vec<(u32, Group)> = vec![(FIRST_LETTER.into(), 0)];
        for (set, index) in sets.iter().zip(0..) {
            let bit = Group::checked_shl(1, index)?;
            edges.extend(set.iter().flat_map(|&(start, end)| [(start, bit), (end, bit)]));
        }
        edges.sort_by_key(|(at, _)| *at);
        let (mut runs, mut groups, mut group) = (Vec::new(), Vec::new(), 0);
        for here in edges.chunk_by(|a, b| a.0 == b.0) {
            group = here.iter().fold(group, |group, (_, bit)| group ^ bit);
            if !groups.contains(&group) {
                groups.push(group);
            }
            let (_, letter) =
                groups.iter().zip(FIRST_LETTER..=u8::MAX).find(|(known, _)| **known == group)?;
            runs.push((here.first()?.0, letter));
        }
        runs.shrink_to_fit();
        Some(Self { runs })
    }

    pub fn memory_usage(&self) -> usize {
        size_of_val(self.runs.as_slice())
    }

    #[inline]
    pub fn spell<'a>(&'a self, text: &'a str) -> impl Iterator<Item = u8> + 'a {
        text.chars().map(|c| if c.is_ascii() { c as u8 } else { self.letter(c) })
    }

    fn letter(&self, c: char) -> u8 {
        self.runs_from(c.into()).first().map_or(FIRST_LETTER, |(_, letter)| *letter)
    }

    /// The run that holds `code`, and those after it.
    fn runs_from(&self, code: u32) -> &[(u32, u8)] {
        let after = self.runs.partition_point(|(start, _)| *start <= code);
        self.runs.get(after.saturating_sub(1)..).unwrap_or_default()
    }

    fn write(&self, hir: &Hir) -> Hir {
        let each = |parts: &[Hir]| parts.iter().map(|part| self.write(part)).collect();
        match hir.kind() {
            // A class of bytes is all ASCII, since a pattern may match only UTF-8.
            HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => hir.clone(),
            HirKind::Literal(literal) => {
                Hir::literal(self.spell(&String::from_utf8_lossy(&literal.0)).collect::<Vec<_>>())
            }
            HirKind::Class(Class::Unicode(class)) => {
                let ascii = class.iter().take_while(|range| range.start().is_ascii());
                let ascii = ascii.map(|range| (range.start() as u8, range.end().min('\x7f') as u8));
                let letters = self.letters_in(&set_of(class)).into_iter().map(|letter| (letter, letter));
                let ranges = ascii.chain(letters).map(|(first, last)| ClassBytesRange::new(first, last));
                Hir::class(Class::Bytes(ClassBytes::new(ranges)))
            }
            HirKind::Repetition(repetition) => {
                Hir::repetition(Repetition::with(repetition, self.write(&repetition.sub)))
            }
            HirKind::Capture(group) => self.write(&group.sub),
            HirKind::Concat(parts) => Hir::concat(each(parts)),
            HirKind::Alternation(options) => Hir::alternation(each(options)),
        }
    }

    fn letters_in(&self, set: &Set) -> BTreeSet<u8> {
        let within =
            |&(start, end): &(u32, u32)| self.runs_from(start).iter().take_while(move |run| run.0 < end);
        let mut letters = BTreeSet::new();
        letters.extend(set.iter().flat_map(within).map(|(_, letter)| *letter));
        letters
    }
}

fn gather(hir: &Hir, sets: &mut BTreeSet<Set>) {
    match hir.kind() {
        HirKind::Literal(literal) => {
            let text = String::from_utf8_lossy(&literal.0);
            sets.extend(text.chars().filter_map(|c| beyond_ascii(c, c)).map(|range| vec![range]));
        }
        HirKind::Class(Class::Unicode(class)) => _ = sets.insert(set_of(class)),
        other => other.subs().iter().for_each(|part| gather(part, sets)),
    }
}

fn set_of(class: &ClassUnicode) -> Set {
    class.iter().filter_map(|range| beyond_ascii(range.start(), range.end())).collect()
}

fn beyond_ascii(first: char, last: char) -> Option<(u32, u32)> {
    (!last.is_ascii()).then(|| (u32::from(first).max(FIRST_LETTER.into()), u32::from(last).saturating_add(1)))
}
