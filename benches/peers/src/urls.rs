//! Checking a URL and one address under 1,000 listed hosts, and parsing that URL alone.

use std::hint::black_box;
use std::net::{IpAddr, Ipv4Addr};

use runfence::Run;
use url::Url;

use crate::host::{self, RUN, now};
use crate::measure::Workload;

/// Already in normal form, as most URLs are.
pub const NORMAL: &str = "https://api.shipping.example/v1/shipments/S-1842";
/// The same URL, in a spelling that runfence has to put through the whole parser.
pub const RESPELLED: &str = "https://api.shipping.example:443/v1/shipments/S-1842";
/// A public address. Nothing connects to it.
const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(151, 101, 1, 1));

pub fn floor() -> impl FnMut() {
    || drop(black_box(Url::parse(black_box(NORMAL)).unwrap()))
}

/// Both checks record their events. Draining the log comes after the timed steps.
pub struct Checking {
    url: &'static str,
    run: Run,
    log: String,
}

impl Checking {
    pub fn new(url: &'static str) -> Self {
        let others: String = (1..1000).map(|n| format!(", {{host: api{n}.example}}")).collect();
        let yaml =
            format!("{{profile: bench, network: {{allow: [{{host: api.shipping.example}}{others}]}}}}");
        Self { url, run: host::start(&host::enforcer(&yaml), RUN), log: String::new() }
    }
}

impl Workload for Checking {
    fn step(&mut self) {
        let url = self.run.check_url(black_box("GET"), black_box(self.url), now()).unwrap();
        drop(black_box(url.check_addresses([black_box(ADDRESS)], now()).unwrap()));
    }

    fn tidy(&mut self) {
        host::drain(&self.run, &mut self.log);
    }
}
