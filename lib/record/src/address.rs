//! A network card's address: static, from DHCP or from SLAAC.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

use crate::lenient;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Static(IpNet),
    Dhcp,
    Auto,
}

impl Address {
    pub fn is_static_v6(&self) -> bool {
        matches!(self, Self::Static(IpNet::V6(_)))
    }
}

lenient::as_string!(Address, "An address with its prefix length, `dhcp`, or for IPv6 `auto`");

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let error = || format!("{text:?} is no address: write it with its prefix length, as in 10.0.0.1/24, or `dhcp`");
        match text.to_ascii_lowercase().as_str() {
            "dhcp" => Ok(Self::Dhcp),
            "auto" => Ok(Self::Auto),
            // The standard parser goes first because it refuses `010`, which some programs read as octal.
            _ if text.split('/').next().is_some_and(|host| host.parse::<IpAddr>().is_err()) => Err(error()),
            _ => text.parse().map(Self::Static).map_err(|_| error()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Static(net) => net.fmt(f),
            Self::Dhcp => f.write_str("dhcp"),
            Self::Auto => f.write_str("auto"),
        }
    }
}
