//! Without quorum, Proxmox frees, makes and grows volumes before it fails. Nothing of ours may get that far.

use pve_sim::{Effect, Fault, Grant};
use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::{add_nfs, with};

fn vm(more_disks: &[Value]) -> Value {
    let disks = [
        json!({"storage": "local-lvm", "size_gib": 1}),
        json!({"interface": "scsi1", "storage": "nfs", "size_gib": 1}),
    ];
    json!({"name": "q1", "node": "pve1", "disks": ([&disks, more_disks].concat())})
}

fn applied() -> Lab {
    let lab = Lab::with_cluster(add_nfs);
    lab.apply(&vm(&[])).ok();
    lab
}

#[test]
fn destroy_leaves_the_vm_as_it_was() {
    for is_running in [true, false] {
        let lab = applied();
        if !is_running {
            lab.pipe(&vm(&[]), "pve-vm stop").ok();
        }
        let before = lab.snapshot();
        lab.set_quorum(false);
        lab.pipe(&vm(&[]), "pvepipe vms destroy -auto-approve").fails("no_quorum");
        assert_eq!(lab.snapshot(), before);
    }
}

#[test]
fn a_quorum_that_is_lost_during_the_shutdown_costs_no_disk() {
    let lab = applied();
    let before = lab.snapshot().volumes;
    lab.inject(Fault::on("POST", "*/shutdown", Effect::after(|sim, _| sim.set_quorum(false))));
    lab.pipe(&vm(&[]), "pve-vm destroy").fails("no_quorum");
    assert_eq!(lab.snapshot().volumes, before);
}

#[test]
fn apply_makes_and_grows_no_volume() {
    let lab = applied();
    let before = lab.snapshot();
    lab.set_quorum(false);
    let added = vm(&[json!({"interface": "scsi2", "storage": "local-lvm", "size_gib": 1})]);
    let grown = with(vm(&[]), json!({"disks": [{"size_gib": 2}]}));
    for record in [added, grown] {
        lab.apply(&record).fails("no_quorum");
        assert_eq!(lab.snapshot(), before);
    }
}

fn cut_off_from_most_nodes(lab: &Lab) {
    ["pve2", "pve3", "proxmox"].into_iter().for_each(|node| lab.set_long_offline(node));
    lab.set_quorum(false);
}

#[test]
fn a_plan_counts_the_nodes() {
    let lab = applied();
    cut_off_from_most_nodes(&lab);
    let changed = with(vm(&[]), json!({"cores": 2}));
    lab.pipe(&changed, "pvepipe vms plan").fails("no_quorum").says("1 of the cluster's 4 nodes");
    lab.pipe(&changed, "pvepipe vms plan -allow no_quorum").ok();
    lab.pipe(&vm(&[]), "pvepipe vms plan").ok();
}

#[test]
fn a_login_that_may_not_write_a_description_counts_the_nodes_and_can_still_destroy() {
    for has_quorum in [true, false] {
        let lab = applied();
        let token = lab.add_token(vec![Grant::new("/vms", &["VM.Audit", "VM.Allocate", "VM.PowerMgmt"])]);
        let destroy = format!("PROXMOX_VE_API_TOKEN='{token}' pve-vm destroy");
        if has_quorum {
            lab.pipe(&vm(&[]), &destroy).ok();
            assert!(lab.snapshot().named("q1").is_empty());
        } else {
            cut_off_from_most_nodes(&lab);
            let before = lab.snapshot();
            lab.pipe(&vm(&[]), &destroy).fails("no_quorum");
            assert_eq!(lab.snapshot(), before);
        }
    }
}
