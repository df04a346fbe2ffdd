//! The host crate, through its public API.

mod conformance;
// Its servers listen on 127.0.0.2 and 127.0.0.3, which macOS and the BSDs do not have.
#[cfg(target_os = "linux")]
mod http;
mod sqlite;
mod support;
mod telemetry;

/// The store on which `conformance` runs in this binary. The binary `chaos` runs it on PostgreSQL.
fn new_place() -> support::Place {
    support::Place::sqlite()
}
