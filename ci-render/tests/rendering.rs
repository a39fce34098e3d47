//! What a record's own fields become.

mod support;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};
use support::{KEY, ci_render, config, k3s_node, py_yaml, refusal, rendered, run, with_user_data};

fn by_iso(mut cloud_init: Value) -> Value {
    cloud_init["delivery"] = "iso".into();
    json!({"name": "web1", "cloud_init": cloud_init})
}

#[test]
fn other_deliveries_pass_through() {
    for record in [json!({"name": "a"}), json!({"name": "a", "cloud_init": {"user": "debian"}, "meta": [1.5]})] {
        assert_eq!(String::from_utf8(ci_render(&[], &record).stdout).unwrap(), format!("{record}\n"));
    }
}

#[test]
fn only_first_boot_fields_change_the_files() {
    let first = ci_render(&[], &k3s_node()).stdout;
    let mut again: Value = serde_json::from_slice(&first).unwrap();
    assert_eq!(ci_render(&[], &again).stdout, first);

    again["memory_mib"] = 4096.into();
    again["disks"].as_array_mut().unwrap().reverse();
    assert_eq!(rendered(&again), rendered(&k3s_node()));
    again["cloud_init"]["user"] = "other".into();
    assert_ne!(rendered(&again)["meta_data"], rendered(&k3s_node())["meta_data"]);
}

#[test]
fn names_and_logins() {
    let named = config(&by_iso(json!({"user": "no", "ssh_keys": [KEY], "password_hash": "$y$j$a$b", "domain": "lan"})));
    assert_eq!(named["user"], json!({"name": "no", "hashed_passwd": "$y$j$a$b", "lock_passwd": false}));
    assert_eq!(
        json!([named["hostname"], named["fqdn"], named["ssh_authorized_keys"]]),
        json!(["web1", "web1.lan", [KEY]])
    );
    assert_eq!(named["package_upgrade"], Value::Null);

    let unnamed = config(&by_iso(json!({"password_hash": "$6$a$b", "upgrade": true})));
    assert_eq!(
        json!([unnamed["password"], unnamed["chpasswd"], unnamed["package_upgrade"]]),
        json!(["$6$a$b", {"expire": false}, true])
    );
    assert!(refusal(&by_iso(json!({"password_hash": "$y$j$a$b"}))).contains("set cloud_init.user"));
    assert_eq!(config(&by_iso(json!({"user": "root"})))["disable_root"], false);
}

#[test]
fn disks_are_named_by_serial_and_checked_before_any_command() {
    let node = config(&k3s_node());
    let arguments = &node["bootcmd"][0].as_array().unwrap()[7..];
    let longhorn = ["data-virtio1", "data-virtio1", "/var/lib/longhorn", "defaults,nofail"];
    assert_eq!(arguments, [longhorn, ["k3s-etcd", "k3s-etcd", "/var/lib/rancher", "noatime"]].concat());
    assert_eq!(node["bootcmd"][0][5], include_str!("../guest/mount-disks.sh"));
    let first = json!(["set -e", ["mountpoint", "/var/lib/longhorn"], ["mountpoint", "/var/lib/rancher"]]);
    assert_eq!(json!(node["runcmd"].as_array().unwrap()[..3]), first);
}

#[test]
fn network_cards() {
    let mut record = by_iso(json!({"dns_servers": ["10.0.0.53"], "domain": "lan"}));
    let dns = json!({"addresses": ["10.0.0.53"], "search": ["lan"]});
    let by_dhcp = json!({"dhcp4": true, "dhcp-identifier": "mac", "nameservers": dns});
    assert_eq!(rendered(&record)["network_config"], json!({"version": 2, "ethernets": {"net0": by_dhcp}}));

    record["nics"] = json!([
        {},
        {"address": "10.0.0.2/32", "gateway": "10.0.0.1", "address6": "fd00::2/64", "gateway6": "fd00::1", "mtu": 9000},
        {"address6": "auto"},
    ]);
    let routes = json!([{"to": "0.0.0.0/0", "via": "10.0.0.1", "on-link": true}, {"to": "::/0", "via": "fd00::1"}]);
    let expected = json!({
        "net1": {"addresses": ["10.0.0.2/32", "fd00::2/64"], "routes": routes, "nameservers": dns, "mtu": 9000},
        "net2": {"accept-ra": true, "nameservers": dns},
    });
    assert_eq!(rendered(&record)["network_config"]["ethernets"], expected);
}

#[test]
fn the_files_can_be_looked_at() {
    let folder = tempfile::tempdir().unwrap();
    let out_dir = ["--out-dir", folder.path().to_str().unwrap()];
    let read = |name: &str| fs::read_to_string(folder.path().join("k3s-1").join(name)).unwrap();
    let network = || py_yaml(&[&read("network-config")]).remove(0);
    let mut node = k3s_node();

    assert!(ci_render(&[&out_dir[..], &["--dry-run"]].concat(), &node).status.success());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);

    assert!(ci_render(&out_dir, &node).status.success());
    assert_eq!(read("user-data"), rendered(&node)["user_data"]);
    assert_eq!(py_yaml(&[&read("meta-data")])[0]["local-hostname"], "k3s-1");
    assert_eq!(fs::metadata(folder.path().join("k3s-1/user-data")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(network()["ethernets"]["net0"]["match"], json!({"name": "e*"}));

    // Without quotes, this MAC would be a number in base 60.
    node["nics"][0]["mac"] = "52:54:00:12:34:56".into();
    assert!(ci_render(&out_dir, &node).status.success());
    assert_eq!(network()["config"][0]["mac_address"], "52:54:00:12:34:56");
}

#[test]
fn what_is_rendered_still_fits_down_the_pipe() {
    let large = format!("x: |\n{}", format!("  {}\n", "a".repeat(61)).repeat(4000));
    let output = String::from_utf8(ci_render(&[], &with_user_data(&large)).stdout).unwrap();
    assert!(run(&mut Command::new(env!("CARGO_BIN_EXE_ci-render")), &output).status.success());

    let swells_when_escaped = format!("x:\n{}", "- \\\n".repeat(55_000));
    assert!(refusal(&with_user_data(&swells_when_escaped)).contains("too large for a record"));
}
