//! The ids of a run for which a scenario gives none.

pub(crate) const RUN: &str = "run_1";
pub(crate) const TENANT: &str = "acme";
pub(crate) const USER: &str = "u1";
