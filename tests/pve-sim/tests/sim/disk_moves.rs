//! Moving a disk to another storage.

use crate::client::*;
use pve_sim::{Effect, Fault, Sim, Storage, StorageKind, Version};
use serde_json::json;

#[test]
fn a_moved_disk_keeps_its_contents_and_leaves_its_source_unused() {
    for running in [false, true] {
        let sim = start();
        let config = json!({"scsi0": "local-zfs:base-9-disk-0/vm-100-disk-0,size=1G", "ide0": "none,media=cdrom"});
        sim.add_vm("pve1", 100, config, running);
        let before = sim.snapshot().disk(100, "scsi0").cloned().unwrap();
        Client::new(&sim).expect(
            r#"POST ~/qemu/100/move_disk disk=ide0 storage=nfs => 500 you can't move a cdrom
            POST ~/qemu/100/move_disk disk=scsi0 storage=local => 400 …does not support vm images
            POST ~/qemu/100/move_disk disk=scsi0 storage=nfs digest=0 => 500 detected modified configuration
            POST ~/qemu/100/move_disk disk=scsi0 storage=nfs => task OK
            POST ~/qemu/100/move_disk disk=scsi0 storage=nfs => 500 you can't move to the same storage with same format
            POST ~/qemu/100/move_disk disk=scsi0 storage=nfs format=qcow2 delete=1 => task OK
            GET ~/qemu/100/config => 200 …"scsi0":"nfs:100/vm-100-disk-1.qcow2,size=1G","unused0":"local-zfs:base-9"#,
        );
        let after = sim.snapshot();
        let moved = after.disk(100, "scsi0").unwrap();
        assert_eq!((moved.identity, &moved.content), (before.identity, &before.content));
        assert_eq!((volumes_of(&sim, 100).len(), after.vms[&100].boots), (2, running.into()));
    }
}

#[test]
fn a_moved_cloud_init_drive_leaves_no_source() {
    let sim = start();
    Client::new(&sim).expect(
        "POST ~/qemu vmid=100 ide2=local-lvm:cloudinit => task OK
        POST ~/qemu/100/move_disk disk=ide2 storage=local-zfs => task OK",
    );
    assert_eq!(volumes_of(&sim, 100), ["local-zfs:vm-100-cloudinit"]);
}

#[test]
fn what_a_running_vm_cannot_move() {
    for (version, to_thick) in [(Version::V8, "task storage migration failed: …aio=io_uring"), (Version::V9, "task OK")]
    {
        let mut options = options(version);
        options.cluster.storages.push(Storage::new("thick", StorageKind::Lvm, &["images"]));
        Client::new(&Sim::start(options)).expect(&format!(
            "POST ~/qemu vmid=100 scsi0=local-lvm:1 efidisk0=local-lvm:1 tpmstate0=local-lvm:1 start=1 => task OK
            POST ~/qemu/100/move_disk disk=tpmstate0 storage=nfs => task storage migration failed: cannot move TPM state
            POST ~/qemu/100/move_disk disk=efidisk0 storage=thick => task OK
            POST ~/qemu/100/move_disk disk=scsi0 storage=thick => {to_thick}"
        ));
    }
}

#[test]
fn a_move_blocks_writes_and_a_stopped_one_leaves_nothing() {
    let sim = start();
    sim.add_vm("pve1", 100, json!({"scsi0": "local-lvm:vm-100-disk-0,size=1G"}), true);
    let (client, before) = (Client::new(&sim), sim.snapshot());
    sim.inject(Fault::on("POST", "*/move_disk", Effect::HangTask));
    let upid = client.data("POST ~/qemu/100/move_disk disk=scsi0 storage=nfs");
    sim.settle();
    client.expect("PUT ~/qemu/100/config name=web => 500 can't lock file");
    client.data(&format!("DELETE ~/tasks/{}", upid.as_str().unwrap()));
    assert_like("move", &client.task_outcome(upid.as_str().unwrap()), "task storage migration failed");
    assert_eq!(sim.snapshot(), before);
}
