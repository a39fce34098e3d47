//! The scenarios of the verbs for VMs that exist.

use pvepipe_e2e::{KEY, Lab};
use serde_json::{Value, json};

use crate::fixtures::{OTHER_KEY, QFENCE, add_guest_with, db, edited, token_for_every_verb, user_data, web, with};
use crate::voter_upgrades::VOTERS_SSH;

/// Each has a name, a script that prepares the cluster, and the command to disturb.
pub fn scenarios() -> Vec<(&'static str, String, String)> {
    let vms = |line: &str| format!("PROXMOX_VE_API_TOKEN=$(cat token) pvepipe vms {line}");
    let all = |lines: &[&str]| lines.iter().map(|line| vms(line)).collect::<Vec<_>>().join(" && ");
    let sync = |file| format!("sync -auto-approve -health true {file}");
    let (apply, snapshot) = ("apply native.json", "snapshot before native.json");
    vec![
        ("native sync", all(&[apply]), vms(&sync("native-moved.json"))),
        ("iso sync", all(&["apply iso.json"]), vms(&sync("iso-moved.json"))),
        ("keys sync", all(&[apply]), format!("{} && ! grep -F '{KEY}' guest/.ssh/*", vms(&sync("rekeyed.json")))),
        (
            "vms prune",
            all(&["apply native.json other.json", &sync("native-moved.json")]),
            vms("prune -auto-approve -whole-stack default native-moved.json"),
        ),
        ("vms snapshot", all(&[apply]), vms(snapshot)),
        (
            "vms rollback",
            all(&[apply, snapshot, "apply one-more-disk.json"]),
            vms("rollback -auto-approve before native.json"),
        ),
        ("saved plan", all(&[apply]), all(&["plan -out saved tagged.json other.json", "apply -plan saved"])),
        ("ha apply", "true".into(), vms("apply ha.json")),
        (
            "qfence upgrade",
            format!("cat voters-ssh >bin/ssh && pvepipe qfence apply {QFENCE}"),
            format!(
                "pvepipe qfence upgrade -auto-approve {QFENCE} -var qfence_repo_ref=v2 && [ $(cat *.runs) = v2v2v2 ]"
            ),
        ),
    ]
}

/// Every kind of change that `sync` makes through the API.
fn moved(record: &Value) -> Value {
    let disks = json!([{"interface": "virtio1", "storage": "Storage", "size_gib": 40}]);
    let changes = json!({"name": "store", "renamed_from": "db", "node": "pve2", "tags": [], "disks": disks});
    edited(with(record.clone(), changes), "/nics/0/vlan", json!(20))
}

/// Adds the files that the scenarios read.
pub fn furnish(lab: &Lab) {
    // The instance-id is derived from the MAC.
    let card = json!({"mac": "BC:24:11:00:00:05", "vlan": 10, "address": "10.0.0.5/24", "gateway": "10.0.0.1"});
    let native = db(json!({"tags": ["old"], "nics": [card], "cloud_init": {"user": "ops", "ssh_keys": [KEY]}}));
    let iso = with(native.clone(), user_data("nginx"));
    let under_ha =
        |name, node| web(json!({"name": name, "node": node, "spread": "web", "ha": true, "clone": {"storage": "nfs"}}));
    let newer_disk = json!({"interface": "virtio3", "storage": "local-lvm", "size_gib": 1});
    let files = [
        ("native-moved", moved(&native)),
        ("iso-moved", moved(&iso)),
        ("rekeyed", edited(native.clone(), "/cloud_init/ssh_keys", json!([OTHER_KEY]))),
        ("tagged", edited(native.clone(), "/tags", json!(["old", "new"]))),
        ("one-more-disk", with(native.clone(), json!({"disks": [newer_disk]}))),
        ("other", web(user_data("git"))),
        ("ha", json!([under_ha("web1", "pve1"), under_ha("web2", "pve2")])),
        ("native", native),
        ("iso", iso),
    ];
    for (name, records) in files {
        lab.write(&format!("{name}.json"), records.to_string());
    }
    add_guest_with(lab, &format!("{KEY}\n"));
    lab.write("voters-ssh", VOTERS_SSH);
    lab.write("token", token_for_every_verb(lab));
}
