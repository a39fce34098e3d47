//! Taking over VMs that OpenTofu made.

use pvepipe_e2e::Lab;
use serde_json::json;

use crate::fixtures::add_tofu_nodes;

#[test]
fn without_adopt_the_error_says_what_was_found_and_how_to_take_it_over() {
    let lab = Lab::default();
    add_tofu_nodes(&lab, true);
    for verb in ["plan", "apply", "destroy -auto-approve"] {
        lab.without_writes(|| {
            lab.sh(&format!("pvepipe k3s {verb}"))
                .exits(1)
                .says("VM 202 on proxmox (6 cores, 16384 MiB) is called k3s-dev-2")
                .says("adopt")
        });
    }
}

#[test]
fn adoption_writes_the_mark_and_the_stack_tag_and_nothing_else() {
    for baseline in ["cloud-init", "none"] {
        let lab = Lab::default();
        add_tofu_nodes(&lab, true);
        let (before, options) = (lab.snapshot(), format!("-var baseline={baseline}"));
        let plan = lab.without_writes(|| lab.sh(&format!("pvepipe k3s plan -adopt {options}")).ok());
        assert_eq!(lab.sh(&format!("pvepipe k3s apply -adopt {options}")).ok().changes(), plan.changes());
        let writes = lab.take_writes();
        assert!(
            writes.len() == 3 && writes.iter().all(|write| write.params.keys().eq(["description", "digest", "tags"])),
            "{writes:#?}"
        );

        let mut after = lab.snapshot();
        for (vmid, vm) in after.vms.iter_mut().filter(|(vmid, _)| **vmid != 9000) {
            let old = &before.vms[vmid].config;
            assert!(
                vm.config["description"].starts_with(&format!("{}\n\npvepipe:1 stack=k3s-dev ", old["description"]))
            );
            assert_eq!(vm.config["tags"], "k3s;k3s-dev;pvepipe-k3s-dev;tofu");
            vm.config.extend(["description", "tags"].map(|key| (key.to_owned(), old[key].clone())));
        }
        assert_eq!(after, before);
        let next = lab.sh(&format!("pvepipe k3s plan -detailed-exitcode {options}")).ok();
        assert_eq!(next.stderr.contains(r#"set baseline = "none""#), baseline != "none");
        assert_eq!(next.notes().is_empty(), baseline == "none");
    }
}

#[test]
fn adoption_never_shrinks_a_live_node() {
    let lab = Lab::default();
    add_tofu_nodes(&lab, true);
    lab.admin("PUT", "/nodes/proxmox/qemu/203/config", json!({"memory": 24576, "cores": 8})).unwrap();
    lab.without_writes(|| {
        lab.sh("pvepipe k3s apply -adopt").fails("would_shrink").says("memory_mib = 24576, cores = 8")
    });
    lab.sh("pvepipe k3s apply -adopt -var 'node_overrides={k3s-dev-3={memory_mib = 24576, cores = 8}}'").ok();
}

#[test]
fn a_disk_and_more_memory_are_added_in_place_and_only_that_node_restarts() {
    let lab = Lab::default();
    add_tofu_nodes(&lab, false);
    lab.write("terraform.tfvars", "node_overrides = { k3s-dev-3 = { memory_mib = 24576 } }\n");
    let plan = lab.sh("pvepipe k3s plan -adopt").ok();
    assert_eq!(plan.stderr.lines().last(), Some("0 to add, 3 to change, 0 to destroy"));
    let apply = lab
        .sh("pvepipe k3s apply -adopt")
        .ok()
        .says("replace the node, or stop k3s, copy the database")
        .says("one node at a time");
    assert_eq!(apply.changes(), plan.changes());
    assert_eq!([&apply.note("memory")["after"], &apply.note("memory")["effect"]], ["24576", "restart"]);
    assert!(lab.events().is_empty() && lab.snapshot().files.is_empty());
    assert!((201..=203).all(|vmid| lab.snapshot().vms[&vmid].config["virtio2"].starts_with("local-zfs:")));
    lab.without_writes(|| lab.sh("pvepipe k3s plan -detailed-exitcode").ok().says("pending"));

    lab.sh("pvepipe k3s restart -health true -auto-approve").ok();
    assert!(lab.take_writes().iter().all(|write| write.path.contains("/203/")));
    assert_eq!((lab.snapshot().vms[&203].config["memory"].as_str(), lab.events().len()), ("24576", 2));
    lab.without_writes(|| lab.sh("pvepipe k3s restart -health true -auto-approve").ok());
}

#[test]
fn of_two_unmarked_vms_with_the_name_only_the_one_given_by_vmid_is_adopted() {
    let lab = Lab::default();
    [300, 301].into_iter().for_each(|vmid| lab.add_vm("pve1", vmid, json!({"name": "old"}), true));
    lab.without_writes(|| {
        lab.pipe(&json!({"name": "old"}), "pve-vm ensure --adopt").fails("not_ours").says("300 and 301")
    });
    lab.pipe(&json!({"name": "old", "vmid": 301}), "pve-vm ensure --adopt").ok();
    assert!(lab.take_writes().iter().all(|write| write.path.contains("/301/")));
}
