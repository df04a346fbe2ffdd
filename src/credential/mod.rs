//! Short-lived credentials, which tell an executor that a call was allowed.

mod claims;
mod expected;
mod verifier;

pub use claims::{Claims, Credential};
pub use expected::Expected;
pub use verifier::{Verification, Verifier};
