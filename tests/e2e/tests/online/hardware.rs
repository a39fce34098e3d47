//! UEFI, a TPM, and devices of the host.

use pve_sim::{Mapping, MappingKind};
use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::{imported, lab_after, vms, web, with};

#[test]
fn uefi_and_a_tpm_get_their_disks_once() {
    let firmware = json!({"firmware": "uefi", "tpm": true});
    for record in [web(firmware.clone()), imported(firmware)] {
        let (lab, name) = (lab_after(&record), record["name"].as_str().unwrap());
        let config = lab.config(name);
        assert!(config["bios"] == "ovmf" && config["efidisk0"].contains("efitype=4m"), "{config:#?}");
        assert!(config["tpmstate0"].contains("version=v2.0"), "{config:#?}");
        lab.without_writes(|| vms(&lab, "apply", &record).ok());
        vms(&lab, "status", &record).ok();
        vms(&lab, &format!("replace -auto-approve -health true -target {name}"), &record).ok();
        vms(&lab, "status", &record).ok();
    }
}

#[test]
fn in_a_directory_an_efi_disk_allows_snapshots_and_a_tpm_is_named_as_the_obstacle() {
    let mut record = imported(json!({"firmware": "uefi"}));
    record["disks"] = json!([{"from_image": true, "storage": "nfs", "format": "qcow2"}]);
    let lab = lab_after(&record);
    vms(&lab, "snapshot one", &record).ok();
    record["tpm"] = json!(true);
    vms(&lab, "apply", &record).ok();
    lab.without_writes(|| vms(&lab, "snapshot two", &record).fails("unsupported").says("tpmstate0"));
}

#[test]
fn other_firmware_waits_for_a_restart() {
    let lab = lab_after(&web(json!({})));
    let uefi = web(json!({"firmware": "uefi"}));
    vms(&lab, "apply", &uefi).ok().notes_that("bios", "may not boot");
    vms(&lab, "status", &uefi).exits(2).says("restart: bios");
    vms(&lab, "restart -auto-approve -health true", &uefi).ok();
    vms(&lab, "status", &uefi).ok();
}

#[test]
fn a_device_comes_by_a_mapping_that_its_node_has() {
    let lab = Lab::default();
    for (kind, id) in [(MappingKind::Pci, "gpu"), (MappingKind::Usb, "stick")] {
        let nodes = vec!["pve1".into()];
        lab.add_mapping(Mapping { kind, id: id.into(), nodes, changed_on: Vec::new(), live_migration: false });
    }
    let record = web(json!({"pci": [{"mapping": "gpu"}], "usb": [{"mapping": "stick"}]}));
    lab.without_writes(|| vms(&lab, "apply", &with(record.clone(), json!({"node": "pve2"}))).fails("no_such_mapping"));
    vms(&lab, "apply", &record).ok();
    let config = lab.config("web1");
    assert_eq!([&config["hostpci0"], &config["usb0"]], ["mapping=gpu", "mapping=stick"]);
    vms(&lab, "status", &record).ok();
}

#[test]
fn a_k3s_node_takes_a_vlan_further_cards_and_devices_of_its_own() {
    let own = r#"{k3s-dev-2={vlan=30, pci=["gpu"], extra_nics=[{bridge="vmbr1", address="10.30.0.2/24"}]}}"#;
    let run = Lab::default().sh(&format!("pvepipe k3s records -var vlan=20 -var 'node_overrides={own}'")).ok();
    let shown = |node: &Value| json!([node["nics"][0]["vlan"], node["nics"][1]["address"], node["pci"]]);
    let [first, second] = [0, 1].map(|index| shown(&run.records()[index]));
    assert_eq!([first, second], [json!([20, null, null]), json!([30, "10.30.0.2/24", ["gpu"]])]);
}
