//! Volumes that cannot be freed, and volumes that are not a VM's own.

use crate::client::*;
use pve_sim::Grant;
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
