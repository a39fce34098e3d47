//! Proxmox takes more cores than a node has, and refuses only the start. No verb may lead a VM there.

use pve_sim::Grant;
use pvepipe_e2e::{Lab, Run};
use serde_json::{Value, json};

use crate::fixtures::{add_nfs, imported, web, with};

const TOO_MANY: &str = "16 cores are more than pve2 has (8)";

/// pve2 has 8 CPUs, and the other nodes 32.
fn lab() -> Lab {
    Lab::with_cluster(|cluster| {
        // Proxmox shows a node's size only to a login that may audit it.
        cluster.token_acl = Some(vec![Grant::administrator()]);
        cluster.nodes[1].cpus = 8;
        add_nfs(cluster);
    })
}

fn sized(node: &str, cores: u32) -> Value {
    imported(json!({"node": node, "cores": cores}))
}

fn stopped(record: Value) -> Value {
    with(record, json!({"power": "stopped"}))
}

fn run(lab: &Lab, verb: &str, record: &Value) -> Run {
    lab.pipe(record, &format!("pvepipe vms {verb} -auto-approve"))
}

#[track_caller]
fn refused(lab: &Lab, verb: &str, record: &Value) -> Run {
    lab.without_writes(|| run(lab, verb, record)).exits(1).says(TOO_MANY)
}

#[test]
fn a_new_vm_with_more_cores_than_its_node_is_refused_only_if_it_is_to_start() {
    let lab = lab();
    let large = json!({"cores": 20, "options": {"sockets": 2}});
    lab.without_writes(|| {
        lab.apply(&web(large.clone())).fails("unsupported").says("40 cores are more than pve1 has (32)")
    });
    lab.pipe(&web(large), "pve-check --template").ok();
    lab.pipe(&web(json!({"cores": 40, "power": "stopped"})), "pve-check").ok();
    lab.pipe(&web(json!({"cores": 32})), "pve-check").ok();
}

#[test]
fn a_running_vm_gets_no_more_cores_than_the_node_that_it_is_to_be_on() {
    let lab = lab();
    lab.apply(&sized("pve2", 8)).ok();
    refused(&lab, "apply", &sized("pve2", 16)).fails("unsupported");
    lab.pipe(&stopped(sized("pve2", 16)), "pve-check").ok();

    lab.apply(&sized("pve1", 16)).ok();
    refused(&lab, "restart -health true", &sized("pve1", 16)).says("`sync` it to a larger node");
    run(&lab, "sync", &sized("pve1", 16)).ok();
    run(&lab, "restart -health true", &sized("pve1", 16)).ok();
    let (_, vm) = lab.vm("db1");
    assert_eq!((vm.node.as_str(), vm.config["cores"].as_str(), vm.running), ("pve1", "16", true));
}

#[test]
fn a_vm_that_ha_has_moved_is_judged_where_it_is() {
    let lab = lab();
    let under_ha = |cores: u32| web(json!({"cores": cores, "ha": true, "clone": {"storage": "nfs"}}));
    lab.apply(&under_ha(4)).ok();
    lab.settle();
    lab.ha_relocate(lab.vm("web1").0, "pve2");
    lab.settle();
    refused(&lab, "apply", &under_ha(16));
}

#[test]
fn sync_neither_moves_nor_starts_a_vm_on_a_node_with_too_few_cpus() {
    let lab = lab();
    lab.apply(&sized("pve1", 16)).ok();
    refused(&lab, "sync", &sized("pve2", 16)).says("ask for fewer cores");
    lab.apply(&sized("pve2", 4)).ok();
    refused(&lab, "sync", &sized("pve2", 4)).says("restart it first");

    lab.apply(&stopped(sized("pve2", 16))).ok();
    run(&lab, "sync", &stopped(sized("pve2", 16))).ok();
    refused(&lab, "sync", &sized("pve2", 16));
    lab.apply(&sized("pve2", 4)).ok();
    run(&lab, "sync", &sized("pve2", 4)).ok();
    assert!(lab.vm("db1").1.running);
}

#[test]
fn a_rollback_to_more_cores_than_the_node_has_is_refused_unless_the_vm_is_to_stay_off() {
    let lab = lab();
    let disks = json!([{"from_image": true, "storage": "nfs", "format": "qcow2"}]);
    let shared = |node: &str, cores: u32| with(sized(node, cores), json!({"disks": disks}));
    lab.apply(&shared("pve1", 16)).ok();
    run(&lab, "snapshot large", &shared("pve1", 16)).ok();
    for verb in ["apply", "restart -health true", "sync"] {
        run(&lab, verb, &shared("pve2", 4)).ok();
    }
    refused(&lab, "rollback large", &shared("pve2", 4)).says("the snapshot large");
    run(&lab, "rollback large", &stopped(shared("pve2", 4))).ok();
}

#[test]
fn of_several_nodes_one_with_enough_cpus_is_chosen() {
    let lab = lab();
    let on = |nodes: Value| with(sized("", 16), json!({"node": nodes}));
    lab.apply(&on(json!(["pve2", "pve1"]))).ok();
    assert_eq!(lab.vm("db1").1.node, "pve1");
    run(&lab, "sync", &on(json!(["pve2", "pve3"]))).ok();
    assert_eq!(lab.vm("db1").1.node, "pve3");
}
