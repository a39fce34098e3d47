//! Volumes that cannot be freed, and volumes that are not a VM's own.

use crate::client::*;
use pve_sim::{GIB, Grant, Sim};
use serde_json::json;

#[test]
fn a_stuck_cloud_init_volume_outlives_its_drive() {
    for (method, outcome) in [("PUT", "200 null"), ("POST", "task OK…lvremove")] {
        let sim = start();
        sim.add_vm("pve1", 100, json!({"ide2": "local-lvm:vm-100-cloudinit,media=cdrom"}), false);
        sim.set_volume_stuck("pve1", "local-lvm:vm-100-cloudinit", true);
        Client::new(&sim).expect(&format!("{method} ~/qemu/100/config delete=ide2 => {outcome}"));
        assert!(sim.snapshot().vms[&100].config.is_empty());
        assert_eq!(volumes_of(&sim, 100), ["local-lvm:vm-100-cloudinit"]);
    }
}

#[test]
fn a_stuck_disk_fails_its_deletion_and_only_warns_a_destroy() {
    let sim = start();
    let client = Client::new(&sim);
    sim.add_vm("pve1", 100, json!({"scsi0": "Storage:vm-100-disk-0", "unused0": "Storage:vm-100-disk-1"}), false);
    sim.set_volume_stuck("pve1", "Storage:vm-100-disk-0", true);
    sim.set_volume_stuck("pve1", "Storage:vm-100-disk-1", true);
    client.expect(
        "PUT ~/qemu/100/config delete=unused0 => 500 zfs error…dataset is busy
        PUT ~/qemu/100/config delete=scsi0 force=1 => 400 …unable to apply pending change scsi0 : zfs error
        DELETE ~/qemu/100 => task WARNINGS: 2…Could not remove disk
        DELETE ~/storage/Storage/content/vm-100-disk-0 => task zfs error",
    );
    sim.set_volume_stuck("pve1", "Storage:vm-100-disk-0", false);
    client.expect("DELETE ~/storage/Storage/content/vm-100-disk-0 => task OK");
    assert_eq!(volumes_of(&sim, 100), ["Storage:vm-100-disk-1"]);
}

#[test]
fn owning_a_vm_is_not_enough_to_delete_its_image_from_the_storage() {
    let sim = start();
    let acl = vec![
        Grant::new("/vms", &["VM.Allocate", "VM.Config.Disk"]),
        Grant::new("/storage", &["Datastore.AllocateSpace", "Datastore.Audit"]),
    ];
    Client::with_token(&sim, &sim.add_token(acl)).expect(
        "DELETE ~/storage/local-lvm/content/vm-9000-cloudinit => 403 …(/storage/local-lvm, Datastore.Allocate)",
    );
    Client::with_token(&sim, &sim.add_token(vec![Grant::new("/storage", &["Datastore.Allocate"])]))
        .expect("DELETE ~/storage/local-lvm/content/vm-9000-cloudinit => task OK");
}

const DEVICE: &str = "/dev/disk/by-id/ata-DISK_1";

/// VM 101 borrows a disk of VM 100, and a host device.
fn with_borrower() -> Sim {
    let sim = start();
    sim.add_vm("pve1", 100, json!({"scsi0": "local-lvm:vm-100-disk-0,size=2G"}), false);
    sim.add_vm("pve1", 101, json!({"scsi0": "local-lvm:vm-100-disk-0", "scsi1": DEVICE}), false);
    sim
}

#[test]
fn a_borrowed_volume_can_be_resized_and_a_host_device_cannot() {
    let sim = with_borrower();
    Client::new(&sim).expect(&format!(
        "PUT ~/qemu/101/resize disk=scsi0 size=%2B1G => task OK
        PUT ~/qemu/101/resize disk=scsi1 size=9G => task unable to parse volume ID '{DEVICE}'"
    ));
    assert_eq!(sim.snapshot().disk(100, "scsi0").unwrap().size, 3 * GIB);
}

#[test]
fn what_a_vm_borrows_is_neither_freed_nor_listed_as_unused() {
    for call in [
        "PUT ~/qemu/101/config delete=scsi0,scsi1 => 200",
        "PUT ~/qemu/101/config delete=scsi0,scsi1 force=1 => 200",
        "PUT ~/qemu/101/config scsi0=local-lvm:1 scsi1=local-lvm:1 => 200",
        "DELETE ~/qemu/101 purge=1 destroy-unreferenced-disks=1 => task OK",
    ] {
        let sim = with_borrower();
        Client::new(&sim).expect(call);
        assert_eq!(volumes_of(&sim, 100), ["local-lvm:vm-100-disk-0"], "{call}");
        assert!(sim.snapshot().vms.values().all(|vm| !vm.config.contains_key("unused0")), "{call}");
    }
}

#[test]
fn a_host_device_ties_a_vm_down() {
    Client::new(&with_borrower()).expect(&format!(
        "PUT ~/qemu/101/config scsi1={DEVICE},ssd=1 => 500 Only root can pass arbitrary filesystem paths.
        POST ~/qemu/101/clone newid=102 => 500 unable to parse volume ID '{DEVICE}'
        PUT ~/qemu/101/config delete=scsi0 => 200
        POST ~/qemu/101/migrate target=pve2 => task migration aborted…'{DEVICE}': local file/device"
    ));
}
