//! A card's further routes.

use std::net::IpAddr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::default::is_default;
use crate::{Address, lenient};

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
