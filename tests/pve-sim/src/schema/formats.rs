//! Rules that many parameters share.

use super::Rule::{self, Format, Int, Integer, Pattern, Worded};
use super::matches;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub(crate) const COUNT: Rule = Int(0, i64::MAX);
pub(crate) const POSITIVE: Rule = Int(1, i64::MAX);
pub(crate) const VMID: Rule = Integer(&Format("VM ID", |text| matches("[1-9][0-9]{2,8}", text)));
pub(crate) const DNS_NAME: Rule = Format("DNS name", is_dns_name);
pub(crate) const NODE: Rule = Format("node name", |text| is_dns_name(text) && !text.contains('.'));
pub(crate) const STORAGE: Rule =
    Worded("storage ID '{}' contains illegal characters", |text| matches("(?i)[a-z][a-z0-9_.-]*[a-z0-9]", text));
pub(crate) const POOL: Rule = Format("pool ID", |text| matches(r"[\w.-]+(/[\w.-]+){0,2}", text));
pub(crate) const CONFIG_ID: Rule =
    Worded("invalid configuration ID '{}'", |text| matches("(?i)[a-z][a-z0-9_-]+", text));
pub(crate) const SNAPSHOT: Rule = Rule::All(&[CONFIG_ID, Rule::Text(40)]);
pub(crate) const VOLUME: Rule = Format("volume ID", is_volume);
pub(crate) const TAG: Rule = Worded("invalid characters in tag", |text| matches("(?i)[a-z0-9_][a-z0-9_+.-]*", text));
pub(crate) const URL: Rule = Pattern("https?://.*");
pub(crate) const CONTENT: Rule = Rule::OneOf("images|rootdir|vztmpl|iso|backup|snippets|import");
pub(crate) const URL_ENCODED: Rule = Worded("invalid urlencoded string: {}", |text| {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-%_.!~*'()".contains(&byte))
});
pub(crate) const MAC: Rule =
    Format("unicast MAC address", |text| matches("(?i)[0-9a-f][02468ace](:[0-9a-f]{2}){5}", text));
pub(crate) const ADDRESS: Rule =
    Worded("value does not look like a valid address: {}", |text| text.parse::<IpAddr>().is_ok() || is_dns_name(text));
pub(crate) const IPV4: Rule = Format("IPv4 address", |text| text.parse::<Ipv4Addr>().is_ok());
pub(crate) const IPV6: Rule = Format("IPv6 address", |text| text.parse::<Ipv6Addr>().is_ok());
pub(crate) const IPV4_CONFIG: Rule =
    Format("ipv4 network configuration", |text| matches!(text, "dhcp" | "manual") || is_cidr::<Ipv4Addr>(text, 32));
pub(crate) const IPV6_CONFIG: Rule = Format("ipv6 network configuration", |text| {
    matches!(text, "dhcp" | "manual" | "auto") || is_cidr::<Ipv6Addr>(text, 128)
});

fn is_dns_name(text: &str) -> bool {
    text.split('.').all(|label| matches("[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?", label))
}

pub(crate) fn is_volume(text: &str) -> bool {
    matches("(?i)[a-z][a-z0-9_.-]*[a-z0-9]:.+", text)
}

pub(crate) fn is_built_in_cpu(text: &str) -> bool {
    matches(
        "host|max|486|athlon|phenom|core2?duo|(kvm|qemu)(32|64)|pentium[23]?|x86-64-v(2|2-AES|3|4)|Opteron_G[1-5]|Conroe|Penryn|KnightsMill\
         |(Broadwell|Cascadelake|ClearwaterForest|Cooperlake|EPYC|GraniteRapids|Haswell|Icelake|IvyBridge|Nehalem|SandyBridge\
         |SapphireRapids|SierraForest|Skylake|Westmere|cortex|neoverse)(-[A-Za-z0-9]+)*",
        text,
    )
}

fn is_cidr<Address: std::str::FromStr>(text: &str, bits: u8) -> bool {
    text.split_once('/').is_some_and(|(address, prefix)| {
        address.parse::<Address>().is_ok() && prefix.parse().is_ok_and(|prefix| (8..=bits).contains(&prefix))
    })
}

/// Stands in for `ssh-keygen -l`: a known type, then base64 that begins with that type's own name.
pub(crate) fn is_ssh_key(line: &str) -> bool {
    let types = [
        ("ssh-ed25519", "AAAAC3NzaC1lZDI1NTE5", 68),
        ("ssh-rsa", "AAAAB3NzaC1yc2E", 200),
        ("ecdsa-sha2-", "AAAAE2VjZHNhLXNoYTIt", 140),
        ("sk-", "AAAA", 90),
    ];
    let words: Vec<&str> = line.split_whitespace().collect();
    words.windows(2).any(|pair| {
        let base64 = pair[1].len().is_multiple_of(4)
            && pair[1].bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        base64
            && types.iter().any(|(kind, start, length)| {
                pair[0].starts_with(kind) && pair[1].starts_with(start) && pair[1].len() >= *length
            })
    })
}
