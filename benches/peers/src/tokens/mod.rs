//! Verifying a token that says who may call which tool, in which run, and until when.

pub mod biscuit;
pub mod fence;
pub mod jwt;

use std::hint::black_box;

use crate::calls::TOOL;
use crate::host::{NOW_SECONDS, RUN, SECRET, TENANT, USER};

pub const TTL_SECONDS: u64 = 60;

#[derive(Clone, Copy, Debug)]
pub struct Grant {
    pub secret: [u8; 32],
    pub tenant: &'static str,
    pub user: &'static str,
    pub run: &'static str,
    pub tool: &'static str,
    pub issued: u64,
}

/// What every executor here expects.
pub const GOOD: Grant =
    Grant { secret: SECRET, tenant: TENANT, user: USER, run: RUN, tool: TOOL, issued: NOW_SECONDS };

pub trait Executor {
    type Token: From<String>;

    fn new() -> Self;

    fn mint(grant: Grant) -> String;

    /// Whether the token is authentic, unexpired, and for the tenant, user, run and tool of [`GOOD`].
    fn accepts(&self, token: &Self::Token) -> bool;
}

pub fn verifying<E: Executor>() -> impl FnMut() {
    let (executor, token) = (E::new(), E::mint(GOOD).into());
    move || assert!(executor.accepts(black_box(&token)))
}

const CASES: [(Grant, bool); 8] = [
    (GOOD, true),
    (Grant { issued: NOW_SECONDS - TTL_SECONDS + 1, ..GOOD }, true),
    (Grant { issued: NOW_SECONDS - TTL_SECONDS, ..GOOD }, false),
    (Grant { secret: [8; 32], ..GOOD }, false),
    (Grant { tenant: "globex", ..GOOD }, false),
    (Grant { user: "u2", ..GOOD }, false),
    (Grant { run: "run_2", ..GOOD }, false),
    (Grant { tool: "lookup_order", ..GOOD }, false),
];

fn check<E: Executor>(name: &str) {
    let executor = E::new();
    for (grant, accepted) in CASES {
        assert_eq!(executor.accepts(&E::mint(grant).into()), accepted, "{name} disagrees on {grant:?}");
    }
    let mut altered = E::mint(GOOD);
    let middle = altered.len() / 2;
    altered.replace_range(middle..=middle, if altered[middle..].starts_with('A') { "B" } else { "A" });
    assert!(!executor.accepts(&altered.into()), "{name} accepts an altered token");
}

/// Panics unless every library gives every case its expected answer. Returns the number of cases.
pub fn check_agreement() -> usize {
    check::<fence::Fence>("runfence");
    check::<jwt::OnAwsLc>("jsonwebtoken on aws-lc");
    check::<jwt::OnRustCrypto>("jsonwebtoken on RustCrypto");
    check::<biscuit::Biscuits>("Biscuit");
    CASES.len() + 1
}
