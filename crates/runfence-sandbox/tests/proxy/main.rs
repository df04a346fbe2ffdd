//! The proxy without a sandbox: a raw client on one side, and on the other a loopback server that each test starts.

// A forbidden server listens on 127.0.0.2, which macOS and the BSDs do not have.
#![cfg(target_os = "linux")]

mod refusals;
mod responses;
mod secrets;
mod streams;
mod support;
