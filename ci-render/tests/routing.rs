//! A card's routes, metric and MTU, in the network-config.

mod support;

use serde_json::{Value, json};
use support::{ci_render, py_yaml, refusal, rendered};

fn with_card(card: Value) -> Value {
    json!({"name": "web1", "nics": [card]})
}

#[test]
fn routes_and_metrics_reach_the_guest_without_being_asked_for_an_iso() {
    let routes = json!([{"to": "10.8.0.0/16", "via": "10.0.0.9", "metric": "5"}]);
    let record = with_card(
        json!({"address": "dhcp", "address6": "fd00::5/64", "gateway6": "fd00::1", "metric": 200, "routes": routes}),
    );
    let card = &rendered(&record)["network_config"]["ethernets"]["net0"];
    assert_eq!(card["dhcp4-overrides"], json!({"route-metric": 200}));
    let expected = json!([
        {"to": "::/0", "via": "fd00::1", "metric": 200},
        {"to": "10.8.0.0/16", "via": "10.0.0.9", "metric": 5},
    ]);
    assert_eq!(card["routes"], expected);
}

#[test]
fn in_version_1_only_a_default_route_without_a_metric_is_the_gateway() {
    let route = json!({"to": "10.8.0.0/16", "via": "10.0.0.9"});
    let cards = json!([
        {"mac": "BC:24:11:00:00:01", "address": "10.0.0.5/24", "routes": [route]},
        {"mac": "BC:24:11:00:00:02", "address": "10.1.0.5/24", "gateway": "10.1.0.1", "metric": 200},
    ]);
    let folder = tempfile::tempdir().unwrap();
    ci_render(&["--out-dir", folder.path().to_str().unwrap()], &json!({"name": "web1", "nics": cards}));
    let network = py_yaml(&[&std::fs::read_to_string(folder.path().join("web1/network-config")).unwrap()]).remove(0);
    let subnets = [0, 1].map(|card| &network["config"][card]["subnets"][0]);
    assert_eq!(subnets.map(|subnet| &subnet["gateway"]), [&Value::Null; 2]);
    assert_eq!(subnets[0]["routes"], json!([{"network": "10.8.0.0/16", "gateway": "10.0.0.9"}]));
    assert_eq!(subnets[1]["routes"], json!([{"network": "0.0.0.0/0", "gateway": "10.1.0.1", "metric": 200}]));
}

#[test]
fn only_what_the_guest_is_told_changes_its_first_boot() {
    let files = |card: Value| rendered(&json!({"name": "web1", "nics": [card], "cloud_init": {"delivery": "iso"}}));
    let plain = files(json!({"address": "dhcp"}));
    assert_eq!(files(json!({"address": "dhcp", "mtu": 1, "queues": 4, "trunks": [7]})), plain);
    assert_ne!(files(json!({"address": "dhcp", "metric": 0}))["of"], plain["of"]);
    assert_ne!(
        files(json!({"address": "dhcp", "routes": [{"to": "10.8.0.0/16", "via": "10.0.0.9"}]}))["of"],
        plain["of"]
    );
}

#[test]
fn a_card_that_could_not_work_is_refused() {
    let routed = |to: &str, via: &str| json!({"address": "10.0.0.5/24", "routes": [{"to": to, "via": via}]});
    for (card, cause) in [
        (routed("10.8.0.1/16", "10.0.0.9"), "write the network, 10.8.0.0/16"),
        (routed("default", "10.0.0.9"), "the card's `gateway`"),
        (routed("fd00::/8", "10.0.0.9"), "both be IPv4"),
        (routed("fd00::/8", "fd00::1"), "needs an address of its family"),
        (routed("10.8.0.0/16", "10.0.0.5"), "own address"),
        (json!({"address": "10.0.0.5/24", "metric": 5}), "needs a gateway"),
        (json!({"queues": 65}), "from 0 to 64"),
        (json!({"trunks": ["30-20"]}), "is no VLAN"),
        (json!({"trunks": ["7,bridge=x"]}), "is no VLAN"),
    ] {
        let said = refusal(&with_card(card));
        assert!(said.contains(cause), "{cause}: {said}");
    }
    let native = json!({"name": "a", "nics": [{"address": "dhcp", "metric": 5}], "cloud_init": {"delivery": "native"}});
    assert!(refusal(&native).contains("cannot deliver a card's metric"));
}
