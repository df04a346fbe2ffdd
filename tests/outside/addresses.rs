//! IANA's special-purpose registries, and the cloud metadata endpoints.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use ipnet::IpNet;
use runfence::{Rule, Run, Timestamp};

use crate::{read_data, run_under};

static OPEN_EGRESS: LazyLock<(Run, Timestamp)> = LazyLock::new(|| {
    run_under("{profile: open, network: {default: allow}, audit: {max_buffered_events: 1e6}}")
});

/// The records of a CSV file, less its header.
fn records(relative: &str) -> Vec<csv::StringRecord> {
    csv::Reader::from_reader(read_data(relative).as_bytes()).records().map(Result::unwrap).collect()
}

/// Each block, and whether IANA says that it is globally reachable.
pub fn registry() -> Vec<(IpNet, bool)> {
    let rows = ["4", "6"]
        .into_iter()
        .flat_map(|version| records(&format!("data/ip/iana-ipv{version}-special-registry.csv")));
    let blocks = |row: csv::StringRecord| -> Vec<_> {
        let blocks = row[0].split([',', ' ']).filter_map(|word| word.parse().ok());
        blocks.map(|block| (block, row[8].starts_with("True"))).collect()
    };
    rows.flat_map(blocks).collect()
}

pub fn within(address: IpAddr, block: &str) -> bool {
    block.parse::<IpNet>().unwrap().contains(&address)
}

fn is_private(address: IpAddr, registry: &[(IpNet, bool)]) -> bool {
    if let IpAddr::V6(six) = address {
        let inside =
            |shift: u32| is_private(Ipv4Addr::from((six.to_bits() >> shift) as u32).into(), registry);
        if within(address, "::ffff:0:0/96") || within(address, "64:ff9b::/96") {
            return inside(0);
        }
        if within(address, "2002::/16") {
            return inside(80);
        }
    }
    let row = registry
        .iter()
        .filter(|(block, _)| block.contains(&address))
        .max_by_key(|(block, _)| block.prefix_len());
    row.is_some_and(|(_, reachable)| !reachable)
        || address.is_multicast()
        || within(address, "fec0::/10")
        || within(address, "::/96")
}

fn step(address: IpAddr, by: i8) -> Option<IpAddr> {
    match address {
        IpAddr::V4(four) => {
            four.to_bits().checked_add_signed(by.into()).map(|bits| Ipv4Addr::from(bits).into())
        }
        IpAddr::V6(six) => {
            six.to_bits().checked_add_signed(by.into()).map(|bits| Ipv6Addr::from(bits).into())
        }
    }
}

/// Both ends of `block`, and the addresses just outside.
pub fn edges(block: IpNet) -> impl Iterator<Item = IpAddr> {
    let (first, last) = (block.network(), block.broadcast());
    [step(first, -1), Some(first), Some(last), step(last, 1)].into_iter().flatten()
}

pub fn metadata_addresses() -> Vec<IpAddr> {
    records("data/ip/cloud-metadata.csv").iter().filter_map(|row| row[0].parse().ok()).collect()
}

fn as_literal(host: &str) -> Option<Rule> {
    let (run, now) = OPEN_EGRESS.clone();
    run.check_url("GET", &format!("http://{host}/"), now).err().map(|denial| denial.rule())
}

/// The verdict on `address`, which must be the same in a URL as in an answer from DNS.
pub fn verdict(address: IpAddr) -> Option<Rule> {
    let (run, now) = OPEN_EGRESS.clone();
    let url = run.check_url("GET", "http://name.example/", now).unwrap();
    let resolved = url.check_addresses([address], now).err().map(|denial| denial.rule());
    let host = if address.is_ipv6() { format!("[{address}]") } else { address.to_string() };
    assert_eq!(as_literal(&host), resolved, "{address}");
    resolved
}

#[test]
fn both_ends_of_every_range_and_the_addresses_just_outside_are_judged_as_iana_says() {
    let registry = registry();
    assert_eq!(registry.len(), 51);
    for (block, _) in &registry {
        for address in edges(*block) {
            let expected = is_private(address, &registry).then_some(Rule::PrivateAddress);
            assert_eq!(verdict(address), expected, "{address}, at an end of {block}");
        }
    }
}

#[test]
fn every_metadata_endpoint_is_refused_in_every_spelling() {
    let endpoints = records("data/ip/cloud-metadata.csv");
    assert!(endpoints.len() >= 17);
    for endpoint in endpoints.iter().map(|row| &row[0]) {
        let mut hosts = vec![endpoint.to_uppercase(), format!("{endpoint}.")];
        let mut addresses = Vec::new();
        match endpoint.parse() {
            Ok(IpAddr::V4(four)) => {
                let (bits, [a, b, c, d]) = (four.to_bits(), four.octets());
                hosts.extend([
                    format!("{bits}"),
                    format!("0{bits:o}"),
                    format!("{bits:#x}"),
                    format!("0{a:o}.0{b:o}.0{c:o}.0{d:o}"),
                    format!("{a:#x}.{b:#x}.{c:#x}.{d:#x}"),
                    format!("{a}.{}", bits & 0xff_ffff),
                ]);
                let six_to_four = Ipv6Addr::from(0x2002 << 112 | u128::from(bits) << 80);
                let embedded = ["::ffff:", "64:ff9b::"]
                    .map(|prefix| format!("{prefix}{four}").parse::<IpAddr>().unwrap());
                addresses.extend(embedded.into_iter().chain([four.into(), six_to_four.into()]));
            }
            Ok(six) => (hosts, addresses) = (Vec::new(), vec![six]),
            Err(_) => {}
        }
        for host in hosts {
            assert_eq!(as_literal(&host), Some(Rule::CloudMetadata), "{host}");
        }
        for address in addresses {
            assert_eq!(verdict(address), Some(Rule::CloudMetadata), "{address}");
        }
    }
}
