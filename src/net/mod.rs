//! URLs, hosts, addresses and methods: values and their parsers, with no policy.

mod address;
mod host;
mod method;
mod prefix;
mod range;
mod target;

pub(crate) use address::{embedded, is_private_address, judged_as, translated_locally};
pub(crate) use host::{Host, HostIndex, HostPattern};
pub(crate) use method::{Method, redirected_method};
pub(crate) use prefix::PathPrefix;
pub(crate) use range::{IpRange, RangeSet};
pub(crate) use target::{MAX_URL_BYTES, Scheme, Target};
