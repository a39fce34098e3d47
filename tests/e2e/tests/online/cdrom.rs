//! An install ISO: stored, attached before the first boot, and left alone after it.

use pvepipe_e2e::{Lab, Web, qcow2};
use serde_json::{Value, json};

use crate::fixtures::{digest, imported, refused, web, with, with_role_for};

fn iso(filling: u8) -> Vec<u8> {
    [&[filling; 32768][..], b"\x01CD001\x01"].concat()
}

/// The simulator makes this ISO up, and this machine is never asked to fetch it.
fn on_the_node() -> Value {
    json!({"cdrom": {"url": "https://images.example.lan/base.iso", "transfer": "node"}})
}

fn installer(more: Value) -> Value {
    let disks = json!([{"interface": "virtio0", "storage": "local-lvm", "size_gib": 8}]);
    with(with(json!({"name": "box", "node": "pve1", "disks": disks, "nics": [{}]}), on_the_node()), more)
}

#[test]
fn the_printed_role_attaches_it_behind_the_disk() {
    let (lab, record) = (Lab::default(), installer(json!({})));
    let role = with_role_for(&lab, &record);
    let plan = lab.without_writes(|| lab.pipe(&record, &format!("{role}; pvepipe vms plan")).ok());
    let apply = lab.pipe(&record, &format!("{role}; pvepipe vms apply")).ok();
    assert_eq!(plan.changes(), apply.changes());
    let started_with = lab.events().pop().unwrap().config;
    assert!(started_with["ide2"].starts_with("local:iso/base.iso,media=cdrom"));
    assert_eq!(started_with["boot"], "order=virtio0;ide2");
}

#[test]
fn after_the_first_boot_the_drive_is_its_owners() {
    let (lab, record) = (Lab::default(), imported(on_the_node()));
    assert_eq!(lab.apply(&record).ok().notes(), [] as [Value; 0]);
    assert_eq!(lab.config("db1")["boot"], "order=scsi0;ide2");
    lab.on_vm("PUT", "db1", "/config", json!({"ide2": "none,media=cdrom"}));
    let another = imported(json!({"cdrom": {"path": "missing.iso"}}));
    for record in [&record, &another] {
        let run = lab.without_writes(|| lab.apply(record).ok());
        assert!(run.changes().is_empty() && run.notes().is_empty(), "{}", run.stderr);
    }
    lab.pipe(&another, "pvepipe vms replace -auto-approve -target db1 -health true").ok();
    assert_eq!(lab.config("db1")["ide2"], "none,media=cdrom");
}

#[test]
fn a_boot_order_is_kept_and_may_choose_the_slot() {
    let lab = Lab::default();
    lab.apply(&installer(json!({"boot_order": ["sata0", "virtio0"]}))).ok();
    let config = lab.config("box");
    assert!(config["sata0"].contains("base.iso") && config["boot"] == "order=sata0;virtio0", "{config:?}");
}

#[test]
fn it_makes_way_for_a_templates_cloud_init_drive() {
    let lab = Lab::default();
    lab.apply(&web(on_the_node())).ok();
    let config = lab.config("web1");
    assert!(config["ide2"].contains("cloudinit") && config["boot"] == "order=scsi0;ide0", "{config:?}");
}

#[test]
fn a_packed_file_is_verified_unpacked_and_uploaded_once() {
    let lab = Lab::default();
    lab.write("os.iso", iso(1));
    lab.sh("gzip os.iso").ok();
    let checksum = digest(&lab, "sha256sum", &std::fs::read(lab.path("os.iso.gz")).unwrap());
    let cdrom = json!({"path": "os.iso.gz", "checksum": checksum});
    for name in ["one", "two"] {
        lab.apply(&installer(json!({"name": name, "cdrom": cdrom}))).ok();
    }
    let snapshot = lab.snapshot();
    assert_eq!(snapshot.files.iter().filter(|file| file.volid.contains(":iso/os.")).count(), 1);
    assert_eq!(snapshot.medium(lab.vm("two").0, "ide2").unwrap().size, iso(1).len() as u64);
}

#[test]
fn another_iso_of_the_same_name_is_not_taken_for_it() {
    let (lab, server) = (Lab::default(), Web::start());
    lab.add_file("pve1", "local:iso/os.iso", &iso(1));
    let cdrom = json!({"url": server.serve("os.iso", iso(2)), "checksum": digest(&lab, "sha256sum", &iso(2))});
    lab.apply(&installer(json!({"cdrom": cdrom}))).ok().notes_that("cdrom", "a copy of its own");
    assert!(lab.config("box")["ide2"].starts_with("local:iso/os.pvepipe-"));
}

#[test]
fn preflight_refuses_what_cannot_be_attached() {
    let lab = Lab::default();
    lab.write("disk", qcow2(1, 1));
    lab.write("os.iso", iso(1));
    for (cdrom, code, cause) in [
        (json!({"path": "missing.iso"}), "image_failed", "cannot read it"),
        (json!({"path": "disk"}), "image_failed", "not an ISO"),
        (json!({"path": "os.iso", "storage": "local-lvm"}), "storage_content", "`iso` content"),
    ] {
        refused(&lab, &installer(json!({"cdrom": cdrom})), code).says(cause);
    }
    lab.apply(&installer(json!({"cdrom": {"path": "pvepipe_a.iso"}}))).exits(1).says("is a seed's");
}

#[test]
fn a_vm_is_not_started_without_it_and_a_new_one_may_still_get_another() {
    let (lab, record) = (Lab::default(), installer(json!({})));
    lab.pipe(&record, "pve-vm ensure | pve-vm start").fails("unfinished").says("`cdrom` is not attached");
    lab.pipe(&record, "pve-disk").fails("image_failed");
    lab.pipe(&record, "pve-image | pve-disk").ok();
    lab.write("os.iso", iso(1));
    lab.apply(&installer(json!({"cdrom": {"path": "os.iso"}}))).ok();
    let config = lab.config("box");
    assert!(config["ide2"].starts_with("local:iso/os.") && !config.contains_key("ide0"), "{config:?}");
}
