//! Tests that run the `runfence` program.

mod check;
mod contract;
mod diff;
mod examples;
mod explain;
mod init;
mod keygen;
mod lint;
mod logs;
mod mcp;
mod sandbox;
mod schema;
mod store;
mod support;
mod test;
