//! Snapshots, rollbacks, and what a snapshot stands in the way of.

use crate::client::*;
use pve_sim::{Content, Effect, Fault, Grant, Sim, Version};
use serde_json::json;

const ROOT: &str = "local-lvm:vm-100-disk-0";

fn with_vm(version: Version, running: bool) -> Sim {
    let sim = Sim::start(options(version));
    let config = json!({"name": "old", "description": "then", "scsi0": format!("{ROOT},size=1G")});
    sim.add_vm("pve1", 100, config, running);
    sim
}

#[test]
fn snapshots_form_a_tree() {
    let sim = with_vm(Version::V9, false);
    Client::new(&sim).expect("POST ~/qemu/100/snapshot snapname=one => 403 …(/vms/100, VM.Snapshot)");
    Client::administrator(&sim).expect(
        r#"POST ~/qemu/100/snapshot snapname=current => 500 …(reserved name)
        POST ~/qemu/100/snapshot snapname=1st => 400
        POST ~/qemu/100/snapshot snapname=a2345678901234567890123456789012345678901 => 400 …40 characters
        POST ~/qemu/9000/snapshot snapname=one => task you can't take a snapshot if it's a template
        POST ~/qemu/100/snapshot snapname=one description=why => task OK
        POST ~/qemu/100/snapshot snapname=one => task snapshot name 'one' already used
        POST ~/qemu/100/snapshot snapname=two => task OK
        GET ~/qemu/100/snapshot => 200 [{"name":"two"…"parent":"one"},{"name":"one"…"why"},{"name":"current"…"parent":"two"}]
        GET ~/qemu/100/snapshot/one/config => 200 {"description":"why","name":"old","scsi0"
        GET ~/qemu/100/config => 200 …"parent":"two"
        DELETE ~/qemu/100/snapshot/two => task OK
        DELETE ~/qemu/100/snapshot/two => task snapshot 'two' does not exist
        POST ~/qemu/100/clone newid=101 => task OK"#,
    );
    let vms = sim.snapshot().vms;
    assert_eq!(vms[&100].snapshots, ["one"]);
    assert_eq!(vms[&100].config["parent"], "one");
    assert_eq!((vms[&100].config.get("unused0"), vms[&101].config.get("parent")), (None, None));
}

#[test]
fn a_rollback_stops_the_vm_and_rewinds_all_but_the_description() {
    for version in VERSIONS {
        let sim = with_vm(version, true);
        let client = Client::administrator(&sim);
        let before = sim.snapshot().disk(100, "scsi0").cloned();
        client.expect("POST ~/qemu/100/snapshot snapname=one => task OK");
        sim.set_content("pve1", ROOT, Content::Data("later".into()));
        client.expect(
            "PUT ~/qemu/100/config name=new description=now cores=4 protection=1 scsi1=local-lvm:1 => 200
            PUT ~/qemu/100/resize disk=scsi0 size=2G => task OK
            POST ~/qemu/100/snapshot/one/rollback => task OK",
        );
        let after = sim.snapshot();
        let vm = &after.vms[&100];
        assert_eq!(after.disk(100, "scsi0"), before.as_ref());
        assert_eq!((&*vm.config["name"], &*vm.config["description"]), ("old", "now"));
        assert_eq!(vm.config["unused0"], "local-lvm:vm-100-disk-1");
        assert!(!vm.running && vm.pending.is_empty());
    }
}

#[test]
fn on_9_a_rollback_that_starts_needs_the_right_to_start() {
    for (version, outcome) in [(Version::V8, "task OK"), (Version::V9, "403 …VM.PowerMgmt")] {
        let sim = with_vm(version, false);
        sim.admin("POST", "/nodes/pve1/qemu/100/snapshot", json!({"snapname": "one"})).unwrap();
        let token = sim.add_token(vec![Grant::new("/vms", &["VM.Snapshot.Rollback"])]);
        Client::with_token(&sim, &token).expect(&format!("POST ~/qemu/100/snapshot/one/rollback start=1 => {outcome}"));
        sim.settle();
        assert_eq!(sim.snapshot().vms[&100].running, version == Version::V8);
    }
}

#[test]
fn the_storage_decides_what_is_possible() {
    Client::administrator(&start()).expect(
        "POST ~/qemu vmid=100 scsi0=nfs:1 => task OK
        POST ~/qemu/100/snapshot snapname=one => task snapshot feature is not available
        POST ~/qemu vmid=101 scsi0=nfs:1,format=qcow2 scsi1=local-zfs:1 => task OK
        POST ~/qemu/101/snapshot snapname=one => task OK
        POST ~/qemu/101/snapshot snapname=two => task OK
        POST ~/qemu/101/snapshot/one/rollback => task can't rollback, 'one' is not most recent snapshot on 'local-zfs:
        DELETE ~/qemu/101/snapshot/two => task OK
        POST ~/qemu/101/snapshot/one/rollback => task OK",
    );
}

#[test]
fn a_snapshot_holds_its_volumes_until_the_vm_is_destroyed() {
    let sim = with_vm(Version::V9, true);
    Client::administrator(&sim).expect(
        r#"POST ~/qemu/100/snapshot snapname=ram vmstate=1 => task OK
        GET ~/storage/local-lvm/content vmid=100 => 200 …vm-100-state-ram
        POST ~/qemu/100/status/stop => task OK
        POST ~/qemu/100/template => 500 unable to create template, because VM contains snapshots
        POST ~/qemu/100/move_disk disk=scsi0 storage=nfs delete=1 => 500 you can't move a disk with snapshots and delete
        POST ~/qemu/100/move_disk disk=scsi0 storage=nfs => task OK…snapshots will not be moved
        PUT ~/qemu/100/config delete=unused0 => 500 …volume is still in use (snapshot?)
        POST ~/qemu/100/snapshot/ram/rollback => task OK
        GET ~/qemu/100/status/current => 200 …"status":"running"
        POST ~/qemu/100/status/stop => task OK
        PUT ~/qemu/100/config delete=scsi0 force=1 => 400 …volume is still in use (snapshot?)
        DELETE ~/qemu/100 => task OK"#,
    );
    assert_eq!(volumes_of(&sim, 100), [""; 0]);
}

#[test]
fn a_failed_snapshot_cleans_up_and_a_failed_rollback_leaves_its_lock() {
    let sim = with_vm(Version::V9, false);
    sim.inject(Fault::on("POST", "*/snapshot", Effect::fail_task("no space")));
    sim.inject(Fault::on("POST", "*/rollback", Effect::fail_task("busy")));
    Client::administrator(&sim).expect(
        "POST ~/qemu/100/snapshot snapname=one => task no space
        POST ~/qemu/100/snapshot snapname=one => task OK
        POST ~/qemu/100/snapshot/one/rollback => task busy
        PUT ~/qemu/100/config cores=2 => 500 VM is locked (rollback)",
    );
}
