//! A card's further routes, and the rules for its routing.

use std::net::IpAddr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Address, Nic, is_default, lenient};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// A network with its prefix length, such as `10.8.0.0/16`.
    #[serde(deserialize_with = "network")]
    #[schemars(with = "String")]
    pub to: IpNet,
    /// The router that leads there.
    pub via: IpAddr,
    /// Of several routes to one network, the lowest wins.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub metric: Option<u32>,
}

fn network<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IpNet, D::Error> {
    let text = String::deserialize(deserializer)?;
    let cause = match text.trim().parse() {
        Ok(Address::Static(net)) if net == net.trunc() => return Ok(net),
        Ok(Address::Static(net)) => format!("{net} is an address in a network: write the network, {}", net.trunc()),
        _ => format!("{text:?} is no network: write it as in 10.8.0.0/16; a default route is the card's `gateway`"),
    };
    Err(D::Error::custom(cause))
}

/// What the guest would refuse or never be told, each as `field: cause`. `at` names the card.
pub(crate) fn problems(at: &str, nic: &Nic) -> Vec<String> {
    let mut problems = Vec::new();
    let has_default_route = nic.gateway.is_some() || nic.gateway6.is_some() || nic.uses_dhcp();
    if nic.metric.is_some() && !has_default_route {
        problems.push(format!("{at}.metric: is for a default route, so it needs a gateway or `dhcp` beside it"));
    }
    for (index, route) in nic.routes.iter().enumerate() {
        problems.extend(route.problem(nic).map(|cause| format!("{at}.routes[{index}]: {cause}")));
    }
    problems
}

impl Route {
    fn problem(&self, nic: &Nic) -> Option<&'static str> {
        if self.to.addr().is_ipv4() != self.via.is_ipv4() {
            return Some("`to` and `via` must both be IPv4, or both IPv6");
        }
        match nic.address_towards(self.via) {
            None => Some("needs an address of its family on this card, static or `dhcp`"),
            Some(Address::Static(net)) if net.addr() == self.via => Some("`via` is the card's own address"),
            Some(_) => None,
        }
    }
}

impl Nic {
    /// The card's address of the same family as this router's.
    pub fn address_towards(&self, router: IpAddr) -> Option<Address> {
        let family = if router.is_ipv4() { self.v4() } else { self.v6() };
        family.map(|(address, _)| address)
    }
}
