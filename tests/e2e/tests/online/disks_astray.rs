//! A disk is wiped, freed or made anew only when it is certain which volume the record means, wherever that now is.

use pve_sim::Content;
use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::{REPLACE_DB, db, forget_in_mark, halted_lab, lab_with};

fn edit(lab: &Lab, name: &str, settings: Value) {
    lab.on_vm("POST", name, "/config", settings);
}

fn swap(lab: &Lab, name: &str, one: &str, other: &str) {
    let config = lab.config(name);
    lab.on_vm("POST", name, "/status/stop", Value::Null);
    edit(lab, name, json!({"delete": format!("{one},{other}")}));
    edit(lab, name, json!({one: config[other], other: config[one], "boot": config["boot"]}));
    lab.on_vm("POST", name, "/status/start", Value::Null);
}

fn volume(lab: &Lab, slot: &str) -> String {
    lab.snapshot().disk(lab.vm("db").0, slot).unwrap().volid.clone()
}

/// The slots whose first contents some volume still has.
fn survivors(lab: &Lab) -> Vec<String> {
    let data = |content| if let Content::Data(slot) = content { Some(slot) } else { None };
    let mut slots: Vec<_> = lab.snapshot().volumes.into_iter().filter_map(|volume| data(volume.content)).collect();
    slots.retain(|slot| slot.starts_with("scsi") || slot.starts_with("virtio"));
    slots.sort();
    slots
}

/// A stranger's VM gets this volume of db's.
fn lend(lab: &Lab, volume: &str) {
    lab.add_vm("pve1", 300, json!({"name": "stranger"}), false);
    edit(lab, "stranger", json!({"virtio1": volume}));
}

#[test]
fn swapped_disks_are_known_by_their_serials() {
    let lab = Lab::default();
    lab.sh("pvepipe k3s apply -var node_count=1").ok();
    forget_in_mark(&lab, "k3s-dev-1", &["disks"]);
    swap(&lab, "k3s-dev-1", "virtio1", "virtio2");
    let k3s = "pvepipe k3s -var node_count=1 -var data_disk_gib=200";
    let replace = format!("{k3s} replace -auto-approve -health true -target k3s-dev-1");
    lab.without_writes(|| {
        lab.sh(&replace).exits(1).says("seems to be the disk of virtio2");
        lab.sh(&format!("{k3s} apply")).ok().notes_that("virtio2", "seems to be the disk of virtio1");
    });
    swap(&lab, "k3s-dev-1", "virtio1", "virtio2");
    lab.sh(&replace).ok();
}

#[test]
fn without_serials_they_are_known_by_the_mark_or_else_by_their_sizes() {
    let mut alike = db(json!({}));
    alike["disks"][1]["size_gib"] = 40.into();
    for (record, forgotten, other) in
        [(&alike, "", "virtio2"), (&db(json!({})), "disks", "virtio2"), (&db(json!({})), "", "scsi0")]
    {
        let lab = lab_with(record);
        forget_in_mark(&lab, "db", &[forgotten]);
        swap(&lab, "db", "virtio1", other);
        lab.without_writes(|| {
            lab.sh(REPLACE_DB).exits(1).says("seems to be the disk of");
            assert_eq!(lab.sh("pvepipe vms apply db.json").ok().note("virtio1")["code"], "disk_astray");
        });
    }
}

/// A restore numbers the volumes by their slots, so each slot has the name that the mark remembers for it.
fn swap_and_restore(lab: &Lab, one: &str, other: &str) {
    let ((vmid, _), mut config) = (lab.vm("db"), lab.config("db"));
    let (first, second) = (volume(lab, one), volume(lab, other));
    let crosswise = [(one, config[other].replace(&second, &first)), (other, config[one].replace(&first, &second))];
    config.extend(crosswise.map(|(slot, line)| (slot.to_owned(), line)));
    lab.on_vm("POST", "db", "/status/stop", Value::Null);
    lab.on_vm("DELETE", "db", "", Value::Null);
    lab.add_vm("pve1", vmid, json!(config), true);
}

#[test]
fn a_restore_does_not_hide_a_swap_with_a_root_disk_that_has_no_size_in_the_record() {
    // The template's disk is larger than the one, and smaller than the other.
    for data_gib in [1, 40] {
        let record = db(json!({"disks": [{"interface": "virtio1", "storage": "local-lvm", "size_gib": data_gib}]}));
        let lab = lab_with(&record);
        swap_and_restore(&lab, "scsi0", "virtio1");
        lab.without_writes(|| {
            lab.sh("pvepipe vms apply db.json").ok().notes_that("virtio1", "seems to be the disk of scsi0");
            lab.sh(REPLACE_DB).exits(1).says("seems to be the disk of");
        });
        forget_in_mark(&lab, "db", &["disks"]);
        assert!(lab.sh("pvepipe vms plan db.json").ok().notes().iter().all(|note| note["code"] != "disk_astray"));
    }
}

#[test]
fn a_restore_does_not_hide_a_swap_with_a_disk_that_the_record_grows() {
    let lab = lab_with(&db(json!({})));
    swap_and_restore(&lab, "virtio1", "virtio2");
    // The second makes the disk that `replace` wipes as large as the volume that is now in its slot.
    for (index, gib) in [(0, 50), (1, 40)] {
        let mut record = db(json!({}));
        record["disks"][index]["size_gib"] = gib.into();
        lab.write("db.json", record.to_string());
        lab.without_writes(|| {
            lab.sh("pvepipe vms apply db.json").ok().notes_that("virtio1", "seems to be the disk of virtio2");
            lab.sh(REPLACE_DB).exits(1).says("seems to be the disk of");
        });
    }
}

#[test]
fn a_restore_does_not_hide_that_three_disks_have_changed_places() {
    let lab = lab_with(&db(json!({})));
    swap_and_restore(&lab, "virtio1", "virtio2");
    swap_and_restore(&lab, "virtio1", "scsi0");
    lab.without_writes(|| lab.sh(REPLACE_DB).exits(1).says("seems to be the disk of"));
}

#[test]
fn a_restore_does_not_hide_that_a_missing_disk_is_in_the_roots_slot() {
    let lab = lab_with(&db(json!({})));
    swap_and_restore(&lab, "scsi0", "virtio1");
    edit(&lab, "db", json!({"delete": "virtio1"}));
    edit(&lab, "db", json!({"delete": "unused0"}));
    lab.without_writes(|| {
        lab.sh("pvepipe vms apply db.json").ok().notes_that("virtio1", "is in scsi0");
        lab.sh(REPLACE_DB).exits(1);
    });
}

#[test]
fn a_deleted_disk_is_made_again_beside_one_that_has_grown_to_its_size() {
    let (mut record, lab) = (db(json!({})), lab_with(&db(json!({}))));
    record["disks"][1]["size_gib"] = 40.into();
    lab.apply(&record).ok();
    edit(&lab, "db", json!({"delete": "virtio1"}));
    edit(&lab, "db", json!({"delete": "unused0"}));
    lab.apply(&record).ok();
    assert!(lab.config("db").contains_key("virtio1"));
}

#[test]
fn a_data_disk_may_grow_to_the_size_that_the_root_disk_was_given_by_hand() {
    let (mut record, lab) = (db(json!({})), lab_with(&db(json!({}))));
    lab.on_vm("PUT", "db", "/resize", json!({"disk": "scsi0", "size": "60G"}));
    record["disks"][0]["size_gib"] = 60.into();
    lab.apply(&record).ok();
    assert!(lab.config("db")["virtio1"].contains("size=60G"));
}

#[test]
fn a_record_that_follows_the_swap_wipes_the_right_disk() {
    let (mut record, lab) = (db(json!({})), lab_with(&db(json!({}))));
    record["disks"][0]["interface"] = "virtio2".into();
    record["disks"][1]["interface"] = "virtio1".into();
    lab.write("db.json", record.to_string());
    lab.without_writes(|| lab.sh(REPLACE_DB).exits(1));
    swap(&lab, "db", "virtio1", "virtio2");
    lab.sh(REPLACE_DB).ok();
    assert_eq!(survivors(&lab), ["virtio1"]);
}

#[test]
fn a_detached_or_moved_disk_gets_no_blank_stand_in() {
    for forgotten in ["", "disks"] {
        let lab = lab_with(&db(json!({})));
        forget_in_mark(&lab, "db", &[forgotten]);
        let (data, vmid) = (volume(&lab, "virtio1"), lab.vm("db").0);
        edit(&lab, "db", json!({"delete": "virtio1"}));
        lab.without_writes(|| {
            let run =
                lab.sh("pvepipe vms apply db.json").ok().notes_that("virtio1", &format!("{data}, detached as unused0"));
            run.says(&format!("qm set {vmid} --virtio1 {data}")).says(&format!("qm set {vmid} --delete unused0"));
            lab.sh(REPLACE_DB).exits(1).says("detached as unused0");
        });
        edit(&lab, "db", json!({"delete": "unused0"}));
        lab.sh("pvepipe vms apply db.json; pvepipe vms plan -detailed-exitcode db.json").ok();
        assert!(lab.config("db").contains_key("virtio1"));
    }
    let lab = lab_with(&db(json!({})));
    let data = volume(&lab, "virtio1");
    edit(&lab, "db", json!({"delete": "virtio1"}));
    edit(&lab, "db", json!({"virtio7": data}));
    lab.without_writes(|| lab.sh("pvepipe vms apply db.json").ok().notes_that("virtio1", "is in virtio7"));
}

#[test]
fn a_new_disk_is_added_beside_a_volume_that_was_never_its_own_and_is_known_from_then_on() {
    let (mut record, lab) = (db(json!({})), lab_with(&db(json!({}))));
    edit(&lab, "db", json!({"virtio9": "local-lvm:1"}));
    edit(&lab, "db", json!({"delete": "virtio9"}));
    let third = json!({"interface": "virtio3", "storage": "local-lvm", "size_gib": 8});
    record["disks"].as_array_mut().unwrap().push(third);
    lab.write("db.json", record.to_string());
    assert_eq!(lab.sh("pvepipe vms apply db.json").ok().changes().len(), 1);
    swap(&lab, "db", "virtio2", "virtio3");
    lab.without_writes(|| lab.sh(REPLACE_DB).exits(1).says("seems to be the disk of virtio3"));
}

#[test]
fn a_new_volume_that_got_the_old_roots_name_is_not_freed() {
    let lab = halted_lab();
    let config = lab.config("db");
    edit(&lab, "db", json!({"delete": "unused0,unused1"}));
    edit(&lab, "db", json!({"virtio5": "local-lvm:100"}));
    let new = volume(&lab, "virtio5");
    assert!([&config["unused0"], &config["unused1"]].contains(&&new));
    edit(&lab, "db", json!({"delete": "virtio5"}));
    lab.sh(REPLACE_DB).ok().notes_that("vm", "is not the volume that had this name");
    assert_eq!(volume(&lab, "unused0"), new);
}

#[test]
fn old_volumes_are_freed_also_by_a_mark_that_has_only_their_names() {
    for forgotten in [&[][..], &["retired", "disks"]] {
        let lab = halted_lab();
        forget_in_mark(&lab, "db", forgotten);
        lab.sh(REPLACE_DB).ok();
        assert_eq!(survivors(&lab), ["virtio1"]);
    }
}

#[test]
fn a_disk_that_lost_its_wipe_on_replace_during_a_halt_keeps_its_old_volume() {
    let (mut record, lab) = (db(json!({})), halted_lab());
    record["disks"][1]["wipe_on_replace"] = false.into();
    lab.write("db.json", record.to_string());
    lab.sh(REPLACE_DB).ok().notes_that("vm", "no longer has `wipe_on_replace` for virtio2");
    assert_eq!(survivors(&lab), ["virtio1", "virtio2"]);
}

#[test]
fn a_volume_that_another_vm_has_attached_is_freed_by_neither_destroy_nor_replace() {
    let lab = lab_with(&db(json!({})));
    let data = volume(&lab, "virtio1");
    edit(&lab, "db", json!({"delete": "virtio1"}));
    lend(&lab, &data);
    lab.without_writes(|| {
        lab.sh("pvepipe vms destroy -auto-approve db.json").exits(1).says(&format!("VM 300 has {data}"))
    });

    let lab = halted_lab();
    let lent = volume(&lab, "unused0");
    lend(&lab, &lent);
    lab.sh(REPLACE_DB).ok().notes_that("vm", "VM 300 has it attached");
    assert!(survivors(&lab).len() == 2 && lab.snapshot().disk(300, "virtio1").is_some());
}

#[test]
fn the_plan_of_a_destroy_names_every_volume_that_goes() {
    let lab = lab_with(&db(json!({"options": {"efidisk0": "local-lvm:1", "tpmstate0": "local-lvm:1"}})));
    edit(&lab, "db", json!({"sata0": "local-lvm:1"}));
    let (snapshot, vmid) = (lab.snapshot(), lab.vm("db").0);
    let going: Vec<_> =
        snapshot.volumes.iter().filter(|it| it.vmid == vmid && it.content != Content::CloudInit).collect();
    let plan = lab.sh("pvepipe vms destroy db.json").exits(1).stderr;
    assert!(going.len() == 6 && going.iter().all(|volume| plan.contains(&volume.volid)), "{plan}");
}
