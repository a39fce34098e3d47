//! Finishes the network-config, once the cards' MACs are known.

use serde_json::{Map, Value, json};

/// `None` if this is not what ci-render writes.
pub fn finish(network: &Value, macs: &[Option<String>]) -> Option<Value> {
    let network = with_matches(network.clone(), macs)?;
    Some(as_version_1(&network).unwrap_or(network))
}

/// A card's name differs between images and machine types, so it is found by its MAC, and then named `ethN` as under
/// Proxmox's own cloud-init.
fn with_matches(mut network: Value, macs: &[Option<String>]) -> Option<Value> {
    let cards = network.get_mut("ethernets")?.as_object_mut()?;
    let alone = cards.len() == 1 && macs.len() <= 1;
    for (id, card) in cards {
        let index: usize = id.strip_prefix("net")?.parse().ok()?;
        let (card, name) = (card.as_object_mut()?, format!("eth{index}"));
        if let Some(mac) = macs.get(index).and_then(Option::as_ref) {
            card.insert("match".into(), json!({"macaddress": mac.to_ascii_lowercase()}));
            card.insert("set-name".into(), name.into());
        } else {
            card.insert("match".into(), json!({"name": if alone { "e*" } else { &name }}));
        }
    }
    Some(network)
}

/// Where it can say everything, version 1 is the safer: on ifupdown, Debian 12's cloud-init sets version 2's routes
/// with `route`, which is not installed, and the guest has no gateway.
fn as_version_1(network: &Value) -> Option<Value> {
    let cards = network["ethernets"].as_object()?.values().map(|card| static_card(card.as_object()?));
    Some(json!({"version": 1, "config": cards.collect::<Option<Vec<_>>>()?}))
}

fn static_card(card: &Map<String, Value>) -> Option<Value> {
    const KNOWN: [&str; 6] = ["match", "set-name", "addresses", "routes", "nameservers", "mtu"];
    let routes = card.get("routes").and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default();
    if card.keys().any(|key| !KNOWN.contains(&key.as_str())) || routes.iter().any(|route| route["on-link"] == true) {
        return None;
    }
    let subnet = |address: &Value| {
        let (gateway, further) = gateway_and_routes(routes, address);
        let dns = |key| card.get("nameservers").and_then(|nameservers| nameservers.get(key));
        without_nulls(json!({
            "type": if is_v6(address) { "static6" } else { "static" },
            "address": address,
            "gateway": gateway,
            "routes": (!further.is_empty()).then_some(further),
            "dns_nameservers": dns("addresses"),
            "dns_search": dns("search"),
        }))
    };
    Some(without_nulls(json!({
        "type": "physical",
        "name": card.get("set-name")?,
        "mac_address": card.get("match")?.get("macaddress")?,
        "mtu": card.get("mtu"),
        "subnets": card.get("addresses")?.as_array()?.iter().map(subnet).collect::<Vec<_>>(),
    })))
}

/// The routes of this address's family. Version 1's `gateway` has no metric, so one with a metric stays a route.
fn gateway_and_routes(routes: &[Value], address: &Value) -> (Option<Value>, Vec<Value>) {
    let (mut gateway, mut further) = (None, Vec::new());
    for route in routes.iter().filter(|route| is_v6(&route["via"]) == is_v6(address)) {
        let is_default = route["to"].as_str().is_some_and(|network| network.ends_with("/0"));
        if is_default && route["metric"].is_null() && gateway.is_none() {
            gateway = Some(route["via"].clone());
        } else {
            let route = json!({"network": route["to"], "gateway": route["via"], "metric": route["metric"]});
            further.push(without_nulls(route));
        }
    }
    (gateway, further)
}

fn is_v6(address: &Value) -> bool {
    address.as_str().is_some_and(|text| text.contains(':'))
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(entries) = object.as_object_mut() {
        entries.retain(|_, value| !value.is_null());
    }
    object
}
