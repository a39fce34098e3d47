//! Another VM's volume, or a host's device, is never changed, and never called the VM's own.

use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::{web, with};

const BORROWED: &str = "local-lvm:vm-9999-disk-0";
const REPLACE: &str = "pvepipe vms replace -auto-approve -health true -target web1";

/// web1, with this in its scsi1, as a CSI driver or an administrator would attach it.
fn lab_with(drive: &str) -> Lab {
    let lab = Lab::default();
    lab.add_vm("pve1", 9999, json!({"name": "csi", "unused0": format!("{BORROWED},size=5G")}), false);
    lab.apply(&web(json!({}))).ok();
    lab.on_vm("PUT", "web1", "/config", json!({"scsi1": drive}));
    lab
}

fn naming_scsi1(more: Value) -> Value {
    web(json!({"disks": [with(json!({"interface": "scsi1", "storage": "local-lvm"}), more)]}))
}

#[test]
fn it_is_not_grown_or_given_options() {
    for (drive, what) in
        [(BORROWED, "VM 9999's volume"), ("/dev/disk/by-id/ata-EXAMPLE,size=500G", "the host's device")]
    {
        let lab = lab_with(drive);
        for verb in ["plan -detailed-exitcode", "apply"] {
            let record = naming_scsi1(json!({"size_gib": 900, "discard": true}));
            let run = lab.without_writes(|| lab.pipe(&record, &format!("pvepipe vms {verb}")).ok());
            assert!(!run.notes_that("scsi1", what).stderr.contains("qm disk move"));
        }
    }
}

#[test]
fn replace_leaves_it_attached_and_refuses_to_have_it_mounted() {
    let lab = lab_with(BORROWED);
    let mounted = naming_scsi1(json!({"size_gib": 5, "mount": {"path": "/srv"}}));
    lab.without_writes(|| lab.pipe(&mounted, REPLACE).exits(1).says("has a `mount`, but holds VM 9999's volume"));
    let run = lab.pipe(&naming_scsi1(json!({"size_gib": 5, "wipe_on_replace": true})), REPLACE).ok();
    assert!(lab.config("web1")["scsi1"].starts_with(BORROWED));
    assert!(!run.stderr.contains("its root disk and scsi1"), "{}", run.stderr);
}

#[test]
fn a_root_disk_that_is_not_the_vms_own_is_not_replaced() {
    let lab = lab_with("none,media=cdrom");
    lab.pipe(&web(json!({})), "pve-vm stop").ok();
    lab.on_vm("PUT", "web1", "/config", json!({"scsi0": BORROWED}));
    lab.without_writes(|| lab.pipe(&web(json!({})), REPLACE).exits(1).says("is VM 9999's volume"));
}

#[test]
fn list_leaves_it_out_a_template_is_refused_and_destroy_says_that_it_stays() {
    let lab = lab_with(BORROWED);
    assert_eq!(lab.sh("pve-vm list | jq -c '[.disks[].interface]'").ok().stdout, "[\"scsi0\"]\n");
    lab.pipe(&web(json!({})), "pve-vm stop | pve-vm template").fails("refused").says("scsi1 holds VM 9999's volume");
    let run = lab.pipe(&web(json!({})), "pve-vm destroy").ok().notes_that("scsi1", "which stays");
    assert!(!json!(run.changes()).to_string().contains("scsi1"));
    assert!(lab.snapshot().volumes.iter().any(|volume| volume.volid == BORROWED));
}
