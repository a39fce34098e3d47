//! The network-config, version 2. Each card's `match` is added once its MAC is known.

use std::net::IpAddr;

use pvepipe_record::{Address, Nic, Record};
use serde_json::{Map, Value, json};

pub fn config(record: &Record) -> Value {
    let addressed = |(_, nic): &(usize, &Nic)| nic.v4().is_some() || nic.v6().is_some();
    let mut nics: Vec<_> = record.nics.iter().enumerate().filter(addressed).collect();
    let by_dhcp = Nic { address: Some(Address::Dhcp), ..record.nics.first().cloned().unwrap_or_default() };
    if nics.is_empty() {
        nics.push((0, &by_dhcp));
    }
    let nameservers = nameservers(record);
    let cards = nics.into_iter().map(|(index, nic)| (format!("net{index}"), card(nic, &nameservers).into()));
    json!({"version": 2, "ethernets": cards.collect::<Map<_, _>>()})
}

fn nameservers(record: &Record) -> Map<String, Value> {
    let mut nameservers = Map::new();
    if let Some(cloud_init) = &record.cloud_init {
        put_list(&mut nameservers, "addresses", cloud_init.dns_servers.iter().map(|server| json!(server)));
        put_list(&mut nameservers, "search", cloud_init.domain.iter().map(|domain| json!(domain)));
    }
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
    let families = [nic.v4(), nic.v6()].into_iter().flatten();
    put_list(&mut card, "routes", families.filter_map(|(address, gateway)| Some(default_route(address, gateway?))));
    // On the card, because ifupdown ignores resolvers that belong to none.
    if !nameservers.is_empty() {
        card.insert("nameservers".into(), nameservers.clone().into());
    }
    if let Some(mtu) = nic.mtu {
        card.insert("mtu".into(), mtu.into());
    }
    card
}

fn default_route(address: Address, gateway: IpAddr) -> Value {
    // Older releases of cloud-init do not know `to: default`.
    let mut route = json!({"to": if gateway.is_ipv4() { "0.0.0.0/0" } else { "::/0" }, "via": gateway});
    if matches!(address, Address::Static(net) if !net.contains(&gateway)) {
        route["on-link"] = true.into();
    }
    route
}

fn put_list(map: &mut Map<String, Value>, key: &str, items: impl Iterator<Item = Value>) {
    let items: Vec<_> = items.collect();
    if !items.is_empty() {
        map.insert(key.into(), items.into());
    }
}
