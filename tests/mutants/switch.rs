//! The run-time switches. `switches.py` adds this module to its copy of the library, and appends `SITES`.
//!
//! `MUTANTS_ON` lists the mutants that are on, as `SITE:CHOICE` with blanks between. If `MUTANTS_REACHED` names a
//! file, each site adds its number there when it is first reached.

use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, Ordering};
use std::{env, fs, option};

const UNREAD: u8 = u8::MAX;
static CHOICES: [AtomicU8; SITES] = [const { AtomicU8::new(UNREAD) }; SITES];

/// Which of a site's mutants is on, from 1. The original code is 0.
pub fn choice(site: usize) -> u8 {
    match CHOICES[site].load(Ordering::Relaxed) {
        UNREAD => first_choice(site),
        choice => choice,
    }
}

#[cold]
fn first_choice(site: usize) -> u8 {
    static ON: LazyLock<Vec<(usize, u8)>> = LazyLock::new(|| {
        let listed = env::var("MUTANTS_ON").unwrap_or_default();
        let pairs = listed.split_whitespace().map(|pair| pair.split_once(':').unwrap());
        pairs.map(|(site, choice)| (site.parse().unwrap(), choice.parse().unwrap())).collect()
    });
    static REACHED: LazyLock<Option<fs::File>> = LazyLock::new(|| {
        env::var_os("MUTANTS_REACHED").map(|path| fs::File::options().append(true).open(path).unwrap())
    });

    if let Some(mut file) = REACHED.as_ref() {
        file.write_all(format!("{site}\n").as_bytes()).unwrap();
    }
    let choice = ON.iter().find(|(on, _)| *on == site).map_or(0, |(_, choice)| *choice);
    CHOICES[site].store(choice, Ordering::Relaxed);
    choice
}

/// One type for all that a function which returns `impl Iterator` may now return.
#[derive(Clone)]
pub enum Items<I: Iterator<Item = T>, T> {
    Original(I),
    Mutated(option::IntoIter<T>),
}

impl<I: Iterator<Item = T>, T> Items<I, T> {
    /// The replacements are `empty()` and `once(…)`, so there is one item at most.
    pub fn mutated(mut items: impl Iterator<Item = T>) -> Self {
        Self::Mutated(items.next().into_iter())
    }
}

impl<I: Iterator<Item = T>, T> Iterator for Items<I, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        match self {
            Self::Original(items) => items.next(),
            Self::Mutated(items) => items.next(),
        }
    }
}
