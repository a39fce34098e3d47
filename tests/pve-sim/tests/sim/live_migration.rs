//! Migrating a running VM, and what stands in the way.

use crate::client::*;
use pve_sim::{Mapping, MappingKind, Sim, Storage, StorageKind, Version};
use serde_json::json;

const LIVE: &str = "POST ~/qemu/100/migrate online=1 with-local-disks=1";

#[test]
fn a_live_migration_renames_disks_but_keeps_their_contents_and_the_guest() {
    for version in VERSIONS {
        let sim = Sim::start(options(version));
        let config = json!({"scsi0": "local-lvm:vm-100-disk-1,size=1G", "scsi1": "local-lvm:vm-100-disk-0,size=2G"});
        sim.add_vm("pve1", 100, config, true);
        let before = sim.snapshot();
        Client::new(&sim).expect(&format!(
            r#"POST ~/qemu/100/migrate target=pve2 => 500 can't migrate running VM without --online
            POST ~/qemu/100/migrate target=pve2 online=1 => task migration aborted…without with-local-disks option
            {LIVE} target=pve2 => task OK
            GET /nodes/pve2/qemu/100/config => 200 …"scsi0":"local-lvm:vm-100-disk-0,format=raw,size=1G"
            POST /nodes/pve2/qemu/100/migrate online=1 with-local-disks=1 target=pve3 targetstorage=local-zfs => task OK"#
        ));
        let after = sim.snapshot();
        for slot in ["scsi0", "scsi1"] {
            assert_eq!(after.disk(100, slot).unwrap().identity, before.disk(100, slot).unwrap().identity);
        }
        assert_eq!(volumes_of(&sim, 100), ["local-zfs:vm-100-disk-0", "local-zfs:vm-100-disk-1"]);
        assert_eq!((after.vms[&100].boots, after.vms[&100].running, sim.events()), (1, true, vec![]));
    }
}

#[test]
fn a_cloud_init_drive_is_copied_and_so_cannot_go_from_lvm_to_zfs() {
    Client::new(&start()).expect(&format!(
        r#"POST ~/qemu vmid=100 ide2=local-lvm:cloudinit start=1 => task OK
        {LIVE} target=pve2 targetstorage=local-zfs => task migration aborted…cannot migrate from storage type
        {LIVE} target=pve2 => task OK
        GET /nodes/pve2/qemu/100/config => 200 …"ide2":"local-lvm:vm-100-cloudinit,media=cdrom,size=4M""#
    ));
}

#[test]
fn snapshots_hold_a_vm_back() {
    let sim = start();
    let config = json!({"scsi0": "local-zfs:vm-100-disk-0,size=1G", "ide0": "local:iso/seed.iso,media=cdrom"});
    sim.add_vm("pve1", 100, config, true);
    sim.add_vm("pve1", 101, json!({"scsi0": "local-lvm:vm-101-disk-0,size=1G"}), false);
    Client::administrator(&sim).expect(&format!(
        "POST ~/qemu/100/snapshot snapname=iso => task OK
        PUT ~/qemu/100/config ide0=none,media=cdrom => 200
        {LIVE} target=pve2 => task migration aborted…non-replicated snapshot exists…local cdrom image
        POST ~/qemu/100/snapshot snapname=bare => task OK
        DELETE ~/qemu/100/snapshot/iso => task OK
        POST ~/qemu/100/status/stop => task OK
        {LIVE} target=pve2 => task OK
        POST /nodes/pve2/qemu/100/snapshot/bare/rollback => task OK
        POST ~/qemu/101/snapshot snapname=thin => task OK
        POST ~/qemu/101/migrate target=pve2 => task migration aborted…non-migratable snapshot exists"
    ));
}

#[test]
fn a_replicated_vm_goes_live_only_to_its_replica() {
    let sim = start();
    sim.add_vm("pve1", 100, json!({"scsi0": "local-zfs:vm-100-disk-3,size=1G"}), true);
    sim.add_replication_job(100, "pve2");
    Client::administrator(&sim).expect(&format!(
        r#"POST ~/qemu/100/snapshot snapname=one => task OK
        {LIVE} target=pve3 => 500 …not a replication target
        {LIVE} target=pve2 => task OK
        GET /cluster/replication => 200 …"source":"pve2","target":"pve1""#
    ));
    assert_eq!(volumes_of(&sim, 100), ["local-zfs:vm-100-disk-3"]);
}

#[test]
fn mapped_devices_and_bridges_must_be_on_the_target() {
    let mut options = options(Version::V9);
    options.cluster.nodes[3].bridges.clear();
    let sim = Sim::start(options);
    let gpu = Mapping::new(MappingKind::Pci, "gpu", &["pve1", "pve2", "proxmox"]);
    sim.add_mapping(gpu.clone());
    sim.add_vm("pve1", 100, json!({"hostpci0": "mapping=gpu", "net0": "virtio,bridge=vmbr0"}), true);
    let client = Client::new(&sim);
    client.expect(&format!(
        "{LIVE} target=pve3 => task migration aborted…missing mapped devices hostpci0
        {LIVE} target=pve2 => task migration aborted…following mapped devices: hostpci0:gpu"
    ));
    sim.add_mapping(Mapping { live_migration: true, ..gpu });
    client.expect(&format!(
        "{LIVE} target=proxmox => task migration problems…bridge 'vmbr0' does not exist
        {LIVE} target=pve2 => task OK"
    ));
}

#[test]
fn the_precondition_lists_every_other_node_as_not_allowed() {
    let mut options = options(Version::V9);
    let nodes = vec!["pve1".into(), "pve2".into()];
    options.cluster.storages.push(Storage { nodes, ..Storage::new("pair", StorageKind::LvmThin, &["images"]) });
    let sim = Sim::start(options);
    let config = json!({"scsi0": "pair:vm-100-disk-0,size=1G", "scsi1": "nfs:100/vm-100-disk-0.raw", "usb0": "1-2"});
    sim.add_vm("pve1", 100, config, true);
    let client = Client::new(&sim);
    let answer = client.data("GET ~/qemu/100/migrate");
    assert_eq!(answer["allowed_nodes"], json!(["pve2"]));
    assert_eq!(answer["not_allowed_nodes"]["pve2"], json!({}));
    assert_eq!(answer["not_allowed_nodes"]["pve3"], json!({"unavailable_storages": ["pair"]}));
    assert_eq!(answer["local_resources"], json!(["usb0"]));
    assert_eq!(answer["local_disks"].as_array().unwrap().len(), 1);
    assert_eq!(answer["local_disks"][0]["drivename"], "scsi0");
    sim.set_quorum(false);
    client.expect("GET ~/qemu/100/migrate => 500 cluster not ready - no quorum?");
}
