use pvepipe_record::{Code, Rendered};
use pvepipe_seed::Files;
use serde_json::{Value, json};

fn rendered(cards: Value) -> Rendered {
    let network_config = json!({"version": 2, "ethernets": cards});
    Rendered { of: "0".into(), user_data: "#cloud-config\n".into(), meta_data: "a: b\n".into(), network_config }
}

#[test]
fn each_card_gets_its_own_mac() {
    let macs = [Some("BC:24:11:00:00:00".into()), None, Some("BC:24:11:00:00:02".into())];
    let files = Files::new(&rendered(json!({"net1": {}, "net2": {"dhcp4": true}})), &macs).unwrap();
    let expected = r#"version: 2
ethernets:
  net1:
    match:
      name: "eth1"
  net2:
    dhcp4: true
    match:
      macaddress: "bc:24:11:00:00:02"
    set-name: "eth2"
"#;
    assert_eq!(files.network_config, expected);
}

#[test]
fn static_cards_are_written_in_version_1_unless_that_loses_something() {
    let card = json!({
        "addresses": ["10.0.0.2/24", "fd00::2/64"],
        "routes": [{"to": "0.0.0.0/0", "via": "10.0.0.1"}],
        "nameservers": {"addresses": ["10.0.0.53"]},
        "mtu": 9000,
    });
    let text = |card: &Value| {
        Files::new(&rendered(json!({"net0": card})), &[Some("52:54:00:12:34:56".into())]).unwrap().network_config
    };
    let expected = r#"version: 1
config:
  - type: "physical"
    name: "eth0"
    mac_address: "52:54:00:12:34:56"
    mtu: 9000
    subnets:
      - type: "static"
        address: "10.0.0.2/24"
        gateway: "10.0.0.1"
        dns_nameservers:
          - "10.0.0.53"
      - type: "static6"
        address: "fd00::2/64"
        dns_nameservers:
          - "10.0.0.53"
"#;
    assert_eq!(text(&card), expected);

    let (mut with_slaac, mut with_a_far_gateway) = (card.clone(), card);
    with_slaac["accept-ra"] = true.into();
    with_a_far_gateway["routes"][0]["on-link"] = true.into();
    assert!(text(&with_slaac).starts_with("version: 2") && text(&with_a_far_gateway).starts_with("version: 2"));
}

#[test]
fn an_edited_network_config_is_refused() {
    for cards in [json!(null), json!({"eth0": {}}), json!({"net0": 1})] {
        assert_eq!(Files::new(&rendered(cards), &[]).unwrap_err().code, Code::NotRendered);
    }
}

#[test]
fn the_iso_is_labelled_cidata_and_always_the_same() {
    let files = Files::new(&rendered(json!({"net0": {}})), &[]).unwrap();
    let iso = files.iso().unwrap();
    assert_eq!(&iso[0x8001..0x8006], b"CD001");
    assert_eq!(iso[0x8028..0x8048].trim_ascii(), b"cidata");
    for piece in files.named().into_iter().flat_map(|(name, text)| [name, text]) {
        assert!(iso.windows(piece.len()).any(|bytes| bytes == piece.as_bytes()), "{piece}");
    }
    assert!(iso == files.iso().unwrap());
}
