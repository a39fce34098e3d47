//! The network-config, version 2. Each card's `match` is added once its MAC is known.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use pvepipe_record::{Address, Inherited, Nic, Record, Route};
use serde_json::{Map, Value, json};

pub fn config(record: &Record, inherited: &Inherited) -> Value {
    let own = |index: usize| record.nics.get(index).cloned().unwrap_or_default();
    let mut nics: BTreeMap<_, _> =
        record.nics.iter().cloned().enumerate().filter(|(_, nic)| nic.is_addressed()).collect();
    nics.extend(inherited.nics.iter().map(|(&index, nic)| (index, Nic { mtu: own(index).mtu, ..nic.clone() })));
    if nics.is_empty() {
        nics.insert(0, Nic { address: Some(Address::Dhcp), ..own(0) });
    }
    let nameservers = nameservers(record, inherited);
    let cards = nics.iter().map(|(index, nic)| (format!("net{index}"), card(nic, &nameservers).into()));
    json!({"version": 2, "ethernets": cards.collect::<Map<_, _>>()})
}

fn nameservers(record: &Record, inherited: &Inherited) -> Map<String, Value> {
    let own = record.cloud_init.as_ref();
    let servers = own.iter().flat_map(|own| &own.dns_servers).chain(&inherited.dns_servers);
    let domains = own.iter().flat_map(|own| &own.domain).chain(&inherited.search_domains);
    let mut nameservers = Map::new();
    put_list(&mut nameservers, "addresses", servers.map(|server| json!(server)));
    put_list(&mut nameservers, "search", domains.map(|domain| json!(domain)));
    nameservers
}

fn card(nic: &Nic, nameservers: &Map<String, Value>) -> Map<String, Value> {
    let mut card = Map::new();
    if nic.address == Some(Address::Dhcp) {
        card.insert("dhcp4".into(), true.into());
        // The usual client id comes from the machine-id, which clones of a customised template share.
        card.insert("dhcp-identifier".into(), "mac".into());
    }
    if nic.address6 == Some(Address::Dhcp) {
        card.insert("dhcp6".into(), true.into());
    }
    if matches!(nic.address6, Some(Address::Dhcp | Address::Auto)) {
        card.insert("accept-ra".into(), true.into());
    }
    put_list(&mut card, "addresses", nic.static_addresses().map(|net| json!(net)));
    let routes = default_routes(nic).chain(nic.routes.iter().copied());
    put_list(&mut card, "routes", routes.map(|each| route(nic, each)));
    for (address, key) in [(nic.address, "dhcp4-overrides"), (nic.address6, "dhcp6-overrides")] {
        if let (Some(Address::Dhcp), Some(metric)) = (address, nic.metric) {
            card.insert(key.into(), json!({"route-metric": metric}));
        }
    }
    // On the card, because ifupdown ignores resolvers that belong to none.
    if !nameservers.is_empty() {
        card.insert("nameservers".into(), nameservers.clone().into());
    }
    if let Some(mtu) = nic.guest_mtu() {
        card.insert("mtu".into(), mtu.into());
    }
    card
}

/// Older releases of cloud-init do not know `to: default`, so these name the network that holds every address.
fn default_routes(nic: &Nic) -> impl Iterator<Item = Route> {
    let gateways = [nic.v4(), nic.v6()].into_iter().flatten().filter_map(|(_, gateway)| gateway);
    gateways.map(|via| {
        let anywhere: IpAddr = if via.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        Route { to: IpNet::new_assert(anywhere, 0), via, metric: nic.metric }
    })
}

fn route(nic: &Nic, Route { to, via, metric }: Route) -> Value {
    let mut route = json!({"to": to, "via": via});
    if matches!(nic.address_towards(via), Some(Address::Static(net)) if !net.contains(&via)) {
        route["on-link"] = true.into();
    }
    if let Some(metric) = metric {
        route["metric"] = metric.into();
    }
    route
}

fn put_list(map: &mut Map<String, Value>, key: &str, items: impl Iterator<Item = Value>) {
    let items: Vec<_> = items.collect();
    if !items.is_empty() {
        map.insert(key.into(), items.into());
    }
}
