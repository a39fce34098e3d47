//! A record's network cards and their addresses.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Route, Trunk, is_default, lenient};

/// A network card. An empty one, `{}`, holds its place in the list and is left alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Nic {
    /// A Linux bridge, an OVS bridge or a VNet; `vmbr0` for a new card.
    #[serde(skip_serializing_if = "is_default")]
    pub bridge: Option<String>,
    /// The VLAN tag.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub vlan: Option<u16>,
    /// The device model; `virtio` for a new card.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// The MAC address; Proxmox picks one by default.
    #[serde(skip_serializing_if = "is_default")]
    pub mac: Option<String>,
    /// The MTU, or 1 for the bridge's.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub mtu: Option<u16>,
    /// Whether Proxmox's firewall filters this card.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub firewall: Option<bool>,
    /// The number of packet queues of a virtio card.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub queues: Option<u16>,
    /// The VLANs that pass through the card with their tags.
    #[serde(skip_serializing_if = "is_default")]
    pub trunks: Vec<Trunk>,
    /// A static address of either family with its prefix length, or `dhcp` for IPv4.
    #[serde(skip_serializing_if = "is_default")]
    pub address: Option<Address>,
    /// The default gateway for `address`.
    #[serde(skip_serializing_if = "is_default")]
    pub gateway: Option<IpAddr>,
    /// A static IPv6 address with its prefix length, `dhcp`, or `auto` for SLAAC.
    #[serde(skip_serializing_if = "is_default")]
    pub address6: Option<Address>,
    /// The default gateway for `address6`.
    #[serde(skip_serializing_if = "is_default")]
    pub gateway6: Option<IpAddr>,
    /// The metric of the card's default routes, static or from DHCP. The lowest wins.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub metric: Option<u32>,
    /// Further routes through this card.
    #[serde(skip_serializing_if = "is_default")]
    pub routes: Vec<Route>,
}

impl Nic {
    pub const DEFAULT_BRIDGE: &str = "vmbr0";
    /// Proxmox's way to say "as the bridge has it".
    const BRIDGES_MTU: u16 = 1;

    /// The MTU for the guest's network-config. The bridge's reaches the guest through the card itself.
    pub fn guest_mtu(&self) -> Option<u16> {
        self.mtu.filter(|&mtu| mtu != Self::BRIDGES_MTU)
    }

    /// `trunks`, as Proxmox spells it.
    pub fn trunk_list(&self) -> Option<String> {
        let trunks: Vec<_> = self.trunks.iter().map(Trunk::to_string).collect();
        (!trunks.is_empty()).then(|| trunks.join(";"))
    }

    /// The first field that Proxmox's own cloud-init settings cannot express.
    pub(crate) fn beyond_native(&self) -> Option<&'static str> {
        let routes = (!self.routes.is_empty()).then_some("a card's routes");
        routes.or(self.metric.map(|_| "a card's metric"))
    }

    /// What the guest is told of this card. `first_boot_hash` rests on this, so a new key appears only where it is set.
    pub(crate) fn as_told(&self) -> Value {
        let mut told = json!({"v4": self.v4(), "v6": self.v6(), "mtu": self.guest_mtu()});
        if let Some(metric) = self.metric {
            told["metric"] = json!(metric);
        }
        if !self.routes.is_empty() {
            told["routes"] = json!(self.routes);
        }
        told
    }

    pub fn is_placeholder(&self) -> bool {
        is_default(self)
    }

    pub fn is_addressed(&self) -> bool {
        self.address.is_some() || self.address6.is_some()
    }

    /// The IPv4 address and gateway.
    pub fn v4(&self) -> Option<(Address, Option<IpAddr>)> {
        self.address.filter(|address| !address.is_static_v6()).map(|address| (address, self.gateway))
    }

    /// The IPv6 address and gateway, from whichever pair of fields holds them.
    pub fn v6(&self) -> Option<(Address, Option<IpAddr>)> {
        let in_address = self.address.filter(Address::is_static_v6).map(|address| (address, self.gateway));
        in_address.or(self.address6.map(|address| (address, self.gateway6)))
    }

    /// Whether a DHCP server tells this card of a resolver.
    pub fn uses_dhcp(&self) -> bool {
        [self.address, self.address6].contains(&Some(Address::Dhcp))
    }

    pub fn static_addresses(&self) -> impl Iterator<Item = IpNet> + use<> {
        [self.address, self.address6].into_iter().filter_map(|address| match address {
            Some(Address::Static(net)) => Some(net),
            _ => None,
        })
    }
}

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
