use serde_json::{Value, json};

use crate::advice::{shared_nodes, warnings};
use crate::topology::Topology;
use crate::variables::Variables;

fn variables(changes: Value) -> Variables {
    let mut object = json!({
        "sites": {"dc2": "10.0.0.2/24", "dc1": "10.0.0.1/24"},
        "witness_ip": "10.0.0.5/24",
        "ssh_authorized_keys": ["ssh-ed25519 AAAA"],
    });
    let object = object.as_object_mut().unwrap();
    object.extend(changes.as_object().unwrap().clone());
    object.retain(|_, value| !value.is_null());
    Variables::from_json(object).unwrap()
}

fn peers(changes: Value) -> String {
    Topology::new(&variables(changes)).unwrap().peers()
}

fn refusal(changes: Value) -> String {
    Topology::new(&variables(changes)).unwrap_err().join("\n")
}

fn warned(changes: Value) -> Vec<String> {
    let variables = variables(changes);
    let topology = Topology::new(&variables).unwrap();
    [shared_nodes(&topology, &Default::default()), warnings(&topology, &variables)].concat()
}

#[test]
fn every_flow_computes_the_same_sorted_list() {
    for changes in [
        json!({}),
        json!({"witness_ip": null, "witness_peer": " witness=10.0.0.5:7000\n", "create_sites": ["dc2"]}),
        json!({"sites": ["dc2=10.0.0.2:7000", "dc1=10.0.0.1:7000"]}),
    ] {
        assert_eq!(peers(changes), "dc1=10.0.0.1:7000,dc2=10.0.0.2:7000,witness=10.0.0.5:7000");
    }
}

#[test]
fn the_order_is_by_id_and_not_by_entry() {
    let sites = json!({"a-b": "10.0.0.2/24", "a": "10.0.0.1/24"});
    assert_eq!(peers(json!({"sites": sites, "witness_id": "0"})), "0=10.0.0.5:7000,a=10.0.0.1:7000,a-b=10.0.0.2:7000");
}

#[test]
fn ipv6_has_one_spelling() {
    let expected = "dc1=[fd00::1]:7100,witness=[fd00::5]:7100";
    for sites in [json!({"dc1": "FD00:0::0001/64"}), json!(["dc1=[fd00:0:0::1]:7100"])] {
        let changes = json!({"sites": sites, "witness_ip": "fd00::5/64", "raft_port": 7100, "gateway": "fe80::1"});
        assert_eq!(peers(changes), expected);
    }
}

#[test]
fn the_witness_is_dialled_on_the_port_that_it_binds() {
    assert!(peers(json!({"witness_bind": "0.0.0.0:7100"})).ends_with("dc2=10.0.0.2:7000,witness=10.0.0.5:7100"));
}

#[test]
fn what_would_break_the_cluster_is_refused() {
    for (changes, expected) in [
        (json!({"witness_id": "DC1"}), "two voters have the id"),
        (json!({"sites": ["a=10.0.0.1:7000", "a=10.0.0.2:7000"]}), "two voters have the id a"),
        (json!({"witness_ip": "10.0.0.2/16"}), "dc2 and witness both have the address 10.0.0.2"),
        (json!({"create_sites": ["witness"]}), "\"witness\" is not a site: the sites are dc1, dc2"),
        (json!({"create_sites": []}), "create_sites: is empty"),
        (json!({"sites": {}}), "sites: is empty"),
        (json!({"sites": {"a,b": "10.0.0.1/24"}}), "no usable id"),
        (json!({"sites": {"dc_1": "10.0.0.1/24"}}), "no usable id"),
        (json!({"witness_id": "a=b"}), "no usable id"),
        (json!({"sites": {"dc1": "10.0.0.1"}}), "no address with a prefix length"),
        (json!({"sites": {"dc1": "10.0.0.010/24"}}), "no address with a prefix length"),
        (json!({"sites": {"dc1": "10.0.0.0/24"}}), "first or last address"),
        (json!({"sites": ["dc1=10.0.0.1"]}), "is not ID=IP:PORT"),
        (json!({"sites": ["dc1=10.0.0.1:7000,dc2=10.0.0.2:7000"]}), "is not ID=IP:PORT"),
        (json!({"sites": ["dc1=0.0.0.0:7000"]}), "could not reach it"),
        (json!({"witness_ip": null}), "either witness_ip"),
        (json!({"witness_bind": "127.0.0.1:7000"}), "does not have the address 127.0.0.1"),
        (json!({"witness_bind": "7000"}), "is not IP:PORT"),
        (json!({"gateway": "10.0.0.5"}), "is witness's own address"),
        (json!({"gateway": "fd00::1"}), "not of the same family"),
        (json!({"placement": {"dc1": "pve1", "dc2": "pve2"}}), "witness has no node"),
        (json!({"placement": {"dc3": "pve1"}, "target_node": "pve1"}), "\"dc3\" is not a voter"),
        (json!({"ssh_endpoints": {"qfence-dc1": "a b"}}), "is not HOST:PORT"),
        (json!({"qfence_repo_ref": "--upload-pack=x"}), "is no branch"),
        (json!({"qfence_repo_ref": "two\nlines"}), "is no branch"),
        (json!({"qfence_repo_url": "ext::sh"}), "is no git URL"),
    ] {
        let refusal = refusal(changes);
        assert!(refusal.contains(expected), "{refusal} lacks {expected}");
    }
}

#[test]
fn a_credential_is_refused_unprinted() {
    for (variable, url) in [
        ("qfence_repo_url", "https://me:hunter2@git.example.lan/q.git"),
        ("qfence_repo_url", "https://me:hunter2/x@git.example.lan/q.git"),
        ("qfence_repo_url", "https://hunter2@git.example.lan/q.git"),
        ("qfence_repo_url", "https://git.example.lan/q.git?private_token=hunter2"),
        ("qfence_repo_url", "ssh://git:hunter2@git.example.lan/q.git"),
        ("qfence_repo_url", "me:hunter2@git.example.lan/q.git"),
        ("go_proxy", "https://a.example.lan/x,https://hunter2@b.example.lan"),
        ("npm_registry", "https://me:hunter2@npm.example.lan"),
    ] {
        let refusal = refusal(json!({variable: url}));
        assert!(refusal.starts_with(&format!("{variable}: holds a credential")), "{url}: {refusal}");
        assert!(!refusal.contains("hunter2"));
    }
    for url in ["git@git.example.lan:team/q.git", "ssh://git@git.example.lan:2222/q.git", "https://[fd00::9]:8443/q"] {
        assert_eq!(warned(json!({"qfence_repo_url": url, "qfence_repo_private": true})), [""; 0]);
    }
}

#[test]
fn what_works_badly_is_warned_of() {
    let five = json!({"a": "10.0.0.1/24", "b": "10.0.0.2/24", "c": "10.0.0.3/24", "d": "10.0.0.4/24"});
    let spread = json!({"c": "pve2", "d": "pve3", "witness": "pve4"});
    for (changes, expected) in [
        (json!({"sites": {"dc1": "10.0.0.1/24"}}), "2 voters is an even number"),
        (
            json!({"placement": {"dc1": "pve1"}, "target_node": "pve2"}),
            "dc2 and witness share the Proxmox node pve2: losing pve2 breaks quorum",
        ),
        (json!({"sites": five, "placement": spread, "target_node": "pve1"}), "losing pve1 takes them all down"),
        (json!({"ssh_authorized_keys": ["# none\n"]}), "nobody will be able to log in"),
        (json!({"qfence_repo_url": "git@git.example.lan:q.git"}), "set qfence_repo_private"),
        (json!({"gateway": "10.0.0.254", "witness_ip": "10.0.1.5/24"}), "outside witness's network, 10.0.1.0/24"),
    ] {
        let warnings = warned(changes);
        assert!(warnings.len() == 1 && warnings[0].contains(expected), "{warnings:?} is not {expected}");
    }
    let one_site =
        json!({"witness_ip": null, "witness_peer": "w=10.0.0.5:1", "create_sites": ["dc1"], "target_node": "a"});
    assert_eq!(warned(one_site), [""; 0]);
}
