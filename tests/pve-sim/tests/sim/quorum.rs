//! What a write leaves behind when the cluster has no quorum.

use crate::client::*;
use pve_sim::{GIB, Sim};
use serde_json::json;

const DENIED: &str = "unable to open file '/etc/pve/nodes/pve1/qemu-server/100.conf.tmp.…' - Permission denied";
const NO_QUORUM: &str = "cfs-lock 'storage-nfs' error: no quorum!";

fn without_quorum() -> Sim {
    let sim = start();
    let config = json!({
        "scsi0": "local-lvm:vm-100-disk-0,size=1G",
        "scsi1": "nfs:100/vm-100-disk-0.raw,size=1G",
        "unused0": "local-lvm:vm-100-disk-1",
        "unused1": "nfs:100/vm-100-disk-1.raw",
    });
    sim.add_vm("pve1", 100, config, false);
    sim.set_quorum(false);
    sim
}

#[test]
fn destroy_frees_local_volumes_and_leaves_the_config() {
    let sim = without_quorum();
    let before = sim.snapshot();
    Client::new(&sim).expect(&format!("DELETE ~/qemu/100 purge=1 => task {DENIED}…Could not remove disk…{NO_QUORUM}"));
    assert_eq!(volumes_of(&sim, 100), ["nfs:100/vm-100-disk-0.raw", "nfs:100/vm-100-disk-1.raw"]);
    assert_eq!(sim.snapshot().vms, before.vms);
}

#[test]
fn a_new_local_disk_is_orphaned_and_a_shared_one_is_never_made() {
    let sim = without_quorum();
    let before = sim.snapshot();
    Client::new(&sim).expect(&format!("POST ~/qemu/100/config scsi2=nfs:1 => task {NO_QUORUM}"));
    assert_eq!(sim.snapshot(), before);
    Client::new(&sim).expect(&format!("POST ~/qemu/100/config scsi2=local-lvm:1 => task {DENIED}"));
    assert!(volumes_of(&sim, 100).contains(&"local-lvm:vm-100-disk-2".into()));
    assert_eq!(sim.snapshot().vms, before.vms);
}

#[test]
fn an_unused_local_disk_is_freed_and_stays_in_the_config() {
    let sim = without_quorum();
    let before = sim.snapshot();
    Client::new(&sim).expect(&format!(
        "PUT ~/qemu/100/config delete=unused0 => 500 {DENIED}
        PUT ~/qemu/100/config delete=unused1 => 500 {NO_QUORUM}"
    ));
    let after = sim.snapshot();
    assert_eq!(after.disk(100, "unused0"), None);
    assert_eq!(after.disk(100, "unused1"), before.disk(100, "unused1"));
    assert_eq!(after.vms, before.vms);
}

#[test]
fn a_resize_grows_the_disk_and_does_not_record_it() {
    let sim = without_quorum();
    let before = sim.snapshot();
    for slot in ["scsi0", "scsi1"] {
        Client::new(&sim).expect(&format!("PUT ~/qemu/100/resize disk={slot} size=2G => task {DENIED}"));
        assert_eq!(sim.snapshot().disk(100, slot).unwrap().size, 2 * GIB);
    }
    assert_eq!(sim.snapshot().vms, before.vms);
}

#[test]
fn what_writes_the_config_first_changes_nothing() {
    let sim = without_quorum();
    let before = sim.snapshot();
    Client::new(&sim).expect(&format!(
        "POST ~/qemu/100/template => task {DENIED}
        PUT ~/qemu/100/config delete=scsi0 force=1 => 500 {DENIED}
        PUT ~/qemu/100/config cores=2 => 500 {DENIED}
        PUT ~/qemu/100/config revert=cores => 200
        PUT ~/qemu/100/config delete=cores => 200"
    ));
    assert_eq!(sim.snapshot(), before);
}

#[test]
fn a_shutdown_works_and_leaves_changes_pending() {
    let sim = start();
    sim.add_vm("pve1", 100, json!({}), true);
    Client::new(&sim).expect("PUT ~/qemu/100/config cores=2 => 200");
    sim.set_quorum(false);
    Client::new(&sim).expect("POST ~/qemu/100/status/shutdown => task OK");
    let vm = &sim.snapshot().vms[&100];
    assert!(!vm.running);
    assert!(vm.pending.contains_key("cores"));
}
