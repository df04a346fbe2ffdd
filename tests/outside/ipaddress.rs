//! Address classes against Python's `ipaddress`. Each difference from its `is_global` must have a named reason.
//!
//! It runs `python3`, or the program that `RUNFENCE_PYTHON` names. Any from 3.9 on will do, though their tables
//! differ. `--nocapture` shows how often each reason applied.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::process::{Command, Stdio};

use ipnet::IpNet;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use runfence::Rule;
use serde::Deserialize;

use crate::addresses::{edges, metadata_addresses, registry, verdict, within};

/// Why runfence refuses a block that some Python calls global.
const STRICTER: &[(&str, &str)] = &[
    ("192.0.0.0/24", "older Pythons list only parts of the IETF's block"),
    ("192.88.99.0/24", "the 6to4 relays are withdrawn, and IANA no longer calls them reachable"),
    ("::/96", "an IPv4-compatible address is deprecated, and could be tunnelled anywhere"),
    ("64:ff9b:1::/48", "older Pythons lack the prefix for NAT64 within one network"),
    ("100:0:0:1::/64", "IANA's dummy prefix is newer than this Python's table"),
    ("3fff::/20", "IANA's second documentation prefix is newer than this Python's table"),
    ("5f00::/16", "IANA's prefix for segment routing is newer than this Python's table"),
];

/// Blocks that IANA calls globally reachable, inside blocks that are not. Some Pythons lack the exception.
const REACHABLE: &[&str] = &[
    "192.0.0.9/32",
    "192.0.0.10/32",
    "2001:1::1/128",
    "2001:1::2/128",
    "2001:1::3/128",
    "2001:3::/32",
    "2001:4:112::/48",
    "2001:20::/28",
    "2001:30::/28",
];

#[derive(Debug, Deserialize)]
struct Opinion {
    is_global: bool,
    is_multicast: bool,
    is_site_local: bool,
    /// Its `ipv4_mapped` or `sixtofour`.
    inner: Option<IpAddr>,
}

fn ask_python(command: &str, input: &str) -> String {
    let program = std::env::var("RUNFENCE_PYTHON").unwrap_or("python3".into());
    let mut python = Command::new(&program)
        .args(["-I", "-c", include_str!("ipaddress_oracle.py"), command])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| panic!("cannot start {program}: {error}"));
    // It reads all of its input before it writes, so neither pipe can block the other.
    python.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = python.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

/// Python has no name for NAT64, so this is read here.
fn behind_nat64(address: IpAddr) -> Option<IpAddr> {
    let IpAddr::V6(six) = address else { return None };
    within(address, "64:ff9b::/96").then(|| Ipv4Addr::from(six.to_bits() as u32).into())
}

fn anywhere_in(block: IpNet, random: &mut TestRng) -> IpAddr {
    let bits = u128::from(random.next_u64()) << 64 | u128::from(random.next_u64());
    match block {
        IpNet::V4(block) => (block.network() | block.hostmask() & Ipv4Addr::from(bits as u32)).into(),
        IpNet::V6(block) => (block.network() | block.hostmask() & Ipv6Addr::from(bits)).into(),
    }
}

/// The edges of every block that either side knows, random addresses in each, and IPv4 inside IPv6.
fn addresses() -> BTreeSet<IpAddr> {
    let in_python = ask_python("ranges", "");
    assert!(in_python.lines().count() >= 40, "Python's tables have moved:\n{in_python}");
    let listed = in_python.lines().chain(STRICTER.iter().map(|(block, _)| *block));
    let blocks =
        listed.map(|block| block.parse().unwrap()).chain(registry().into_iter().map(|(block, _)| block));
    let blocks: BTreeSet<IpNet> = blocks.chain(metadata_addresses().into_iter().map(IpNet::from)).collect();

    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let mut all = BTreeSet::new();
    for block in blocks {
        // A block sixteen times the size takes in the neighbours, where a wrong prefix length would show.
        let around = IpNet::new(block.addr(), block.prefix_len().saturating_sub(4)).unwrap();
        all.extend(edges(block));
        all.extend([block, around].repeat(16).into_iter().map(|block| anywhere_in(block, &mut random)));
    }
    for everything in ["0.0.0.0/0", "::/0", "2000::/3"] {
        all.extend((0..1000).map(|_| anywhere_in(everything.parse().unwrap(), &mut random)));
    }
    for address in all.clone() {
        let IpAddr::V4(four) = address else { continue };
        let last = ["::", "::ffff:", "64:ff9b::", "64:ff9b:1::"].map(|prefix| format!("{prefix}{four}"));
        let six_to_four = 0x2002 << 112 | u128::from(four.to_bits()) << 80 | u128::from(random.next_u64());
        all.extend(last.map(|text| text.parse::<IpAddr>().unwrap()));
        all.insert(Ipv6Addr::from(six_to_four).into());
    }
    let inner: Vec<_> = all.iter().filter_map(|address| behind_nat64(*address)).collect();
    all.extend(inner);
    all
}

fn classify(addresses: impl IntoIterator<Item = IpAddr>) -> BTreeMap<IpAddr, Opinion> {
    let addresses: Vec<_> = addresses.into_iter().collect();
    let answers = ask_python("classify", &addresses.iter().map(|it| format!("{it}\n")).collect::<String>());
    assert_eq!(answers.lines().count(), addresses.len());
    addresses.into_iter().zip(answers.lines().map(|line| serde_json::from_str(line).unwrap())).collect()
}

/// Whether runfence must let `address` through, and the reason if Python's `is_global` is not the answer.
///
/// A reason fixes the verdict. So it cannot excuse a mistake in a block where this Python happens to agree.
fn expected(address: IpAddr, opinions: &BTreeMap<IpAddr, Opinion>) -> (bool, Option<&'static str>) {
    let opinion = &opinions[&address];
    if let Some(inner) = opinion.inner.or(behind_nat64(address)) {
        (expected(inner, opinions).0, Some("a mapped, 6to4 or NAT64 address is judged by the IPv4 inside it"))
    } else if address == IpAddr::from([168, 63, 129, 16]) {
        (false, Some("Azure keeps a metadata endpoint in public address space"))
    } else if opinion.is_multicast {
        (false, Some("Python calls multicast global, and it is no web server"))
    } else if opinion.is_site_local {
        (false, Some("Python calls the deprecated site-local block global"))
    } else if REACHABLE.iter().any(|block| within(address, block)) {
        (true, Some("this Python lacks one of IANA's reachable exceptions"))
    } else if let Some((_, reason)) = STRICTER.iter().find(|(block, _)| within(address, block)) {
        (false, Some(reason))
    } else {
        (opinion.is_global, None)
    }
}

#[test]
fn every_difference_from_pythons_ipaddress_has_a_reason() {
    let mut opinions = classify(addresses());
    opinions.extend(classify(opinions.values().filter_map(|opinion| opinion.inner)));
    let metadata = metadata_addresses();
    let mut counts = BTreeMap::new();
    for (&address, opinion) in &opinions {
        let (is_public, reason) = expected(address, &opinions);
        let rule = verdict(address);
        assert_eq!(
            rule.is_none(),
            is_public,
            "{address} is {rule:?}; Python: {opinion:?}; reason: {reason:?}"
        );
        assert!(matches!(rule, None | Some(Rule::PrivateAddress | Rule::CloudMetadata)), "{address}");
        assert!(!metadata.contains(&address) || rule == Some(Rule::CloudMetadata), "{address}");
        let agreement = if is_public { "both call it public" } else { "neither calls it public" };
        *counts.entry(reason.filter(|_| is_public != opinion.is_global).unwrap_or(agreement)).or_insert(0) +=
            1;
    }
    println!("{} addresses: {counts:#?}", opinions.len());
    assert!(counts["both call it public"] > 500 && counts["neither calls it public"] > 500);
}
