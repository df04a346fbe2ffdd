//! Compiles and runs the Rust samples of the manual as doctests. The host crate has those of the README and of its own page.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!($path)] mod $name {})*
    };
}

pages! {
    getting_started: "../docs/getting-started.md",
    approvals: "../docs/approvals.md",
    mcp: "../docs/mcp.md",
}
