//! Whether a node can connect a network card.

use crate::model::{Config, State};
use crate::{Bridge, schema};

/// Stands for the bridge's MTU.
const INHERITED_MTU: u32 = 1;
const SMALLEST_MTU: u32 = 576;

fn bridge_of<'a>(state: &'a State, node: &str, card: &Config) -> Option<&'a Bridge> {
    let name = card.get("bridge")?;
    state.cluster.node(node)?.bridges.iter().find(|bridge| bridge.name == *name)
}

pub fn check_bridge(state: &State, node: &str, key: &str, line: &str) -> Result<(), String> {
    let card = schema::properties(key, line);
    match card.get("bridge") {
        Some(name) if bridge_of(state, node, &card).is_none() => Err(format!("bridge '{name}' does not exist")),
        _ => Ok(()),
    }
}

/// Only a virtio card has an MTU. Any other ignores the property.
pub fn check_mtu(state: &State, node: &str, key: &str, line: &str) -> Result<(), String> {
    let card = schema::properties(key, line);
    let is_virtio = card.get("model").is_some_and(|model| model == "virtio");
    let Some(bridge) = bridge_of(state, node, &card).filter(|_| is_virtio) else { return Ok(()) };
    match card.get("mtu").and_then(|text| text.parse().ok()).unwrap_or(INHERITED_MTU) {
        INHERITED_MTU => Ok(()),
        mtu if mtu < SMALLEST_MTU => {
            Err(format!("netdev {key}: MTU '{mtu}' is smaller than the IP minimum MTU '{SMALLEST_MTU}'"))
        }
        mtu if mtu > bridge.mtu => {
            Err(format!("netdev {key}: MTU '{mtu}' is bigger than the bridge MTU '{}'", bridge.mtu))
        }
        _ => Ok(()),
    }
}

/// The VLANs that a card reaches, by its `tag` and its `trunks`.
pub fn vlans(card: &Config) -> Vec<u16> {
    let ranges = ["tag", "trunks"].into_iter().filter_map(|name| card.get(name)).flat_map(|list| list.split(';'));
    let bounds = ranges.filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    });
    bounds.flatten().collect()
}
