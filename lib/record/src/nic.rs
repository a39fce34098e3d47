//! A record's network cards.

use std::net::IpAddr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::default::is_default;
use crate::{Address, Route, Trunk, lenient};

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

    /// The card's address of the same family as this router's.
    pub fn address_towards(&self, router: IpAddr) -> Option<Address> {
        let family = if router.is_ipv4() { self.v4() } else { self.v6() };
        family.map(|(address, _)| address)
    }

    /// What the guest would refuse or never be told, each as `field: cause`. `at` names the card.
    pub(crate) fn routing_problems(&self, at: &str) -> Vec<String> {
        let mut problems = Vec::new();
        let has_default_route = self.gateway.is_some() || self.gateway6.is_some() || self.uses_dhcp();
        if self.metric.is_some() && !has_default_route {
            problems.push(format!("{at}.metric: is for a default route, so it needs a gateway or `dhcp` beside it"));
        }
        for (index, route) in self.routes.iter().enumerate() {
            problems.extend(self.route_problem(route).map(|cause| format!("{at}.routes[{index}]: {cause}")));
        }
        problems
    }

    fn route_problem(&self, route: &Route) -> Option<&'static str> {
        if route.to.addr().is_ipv4() != route.via.is_ipv4() {
            return Some("`to` and `via` must both be IPv4, or both IPv6");
        }
        match self.address_towards(route.via) {
            None => Some("needs an address of its family on this card, static or `dhcp`"),
            Some(Address::Static(net)) if net.addr() == route.via => Some("`via` is the card's own address"),
            Some(_) => None,
        }
    }
}
