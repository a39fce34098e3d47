//! The rules that a schema can ask a string to follow.

use std::net::{IpAddr, Ipv4Addr};

use pvepipe_record::names::holds;
use pvepipe_record::{Address, Qfence, k3s, names, ssh_keys, url};
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Ip,
    Ipv4,
    Cidr,
    Ipv4Range,
    DnsName,
    Identifier,
    Stack,
    User,
    SshKeys,
    SshEndpoint,
    GitUrl,
    MirrorUrl,
    UrlOrPath,
    K3sVersion,
    /// It is a rule for a map's keys.
    K3sConfig,
}

impl Format {
    /// Gives the rule that `text` breaks, without repeating the text.
    pub fn check(self, text: &str) -> Result<(), String> {
        let verdict = match self {
            Self::Ip => holds(text.parse::<IpAddr>().is_ok(), "is no IP address, such as 10.0.0.1, without a /prefix"),
            Self::Ipv4 => {
                holds(text.parse::<Ipv4Addr>().is_ok(), "is no IPv4 address, such as 10.0.0.1, without a /prefix")
            }
            Self::Cidr => holds(
                matches!(text.parse(), Ok(Address::Static(_))),
                "is no address with its prefix length, such as 10.0.0.1/24",
            ),
            Self::Ipv4Range => holds(
                text.is_empty() || is_range(text),
                "is no range, such as 10.0.0.50-10.0.0.60 or 10.0.0.48/28, nor \"\" for none",
            ),
            Self::DnsName => names::dns_name(text),
            Self::Identifier => names::identifier(text),
            Self::Stack => names::stack(text),
            Self::User => names::user(text),
            Self::SshEndpoint => names::ssh_endpoint(text).map(drop),
            Self::GitUrl => Qfence::check_repo_url(text),
            Self::MirrorUrl => Qfence::check_mirror(text),
            Self::UrlOrPath => url::check_no_login(text),
            Self::SshKeys => return ssh_keys::check(text),
            Self::K3sVersion => return text.parse::<k3s::Version>().map(drop),
            Self::K3sConfig => Ok(()),
        };
        verdict.map_err(String::from)
    }

    /// A secret is refused here, before any stage can save it.
    pub fn check_key(self, key: &str) -> names::Verdict {
        if self == Self::K3sConfig { k3s::check_key(key) } else { Ok(()) }
    }
}

fn is_range(text: &str) -> bool {
    match text.split_once('-').map(|(first, last)| (first.trim().parse::<Ipv4Addr>(), last.trim().parse::<Ipv4Addr>()))
    {
        Some((Ok(first), Ok(last))) => first <= last,
        _ => matches!(text.parse(), Ok(Address::Static(net)) if net.addr().is_ipv4()),
    }
}
