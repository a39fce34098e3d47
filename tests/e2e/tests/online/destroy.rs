//! `destroy`.

use pve_sim::{Effect, Fault};
use pvepipe_e2e::Lab;
use serde_json::json;

use crate::fixtures::{QFENCE, SITE, WITNESS, add_nfs, user_data, web};

#[test]
fn destroy_leaves_nothing_of_its_vms_and_changes_nothing_else() {
    let lab = Lab::default();
    lab.add_file("pve1", "local:iso/debian.iso", b"iso");
    let empty = lab.snapshot();
    lab.sh(&format!(r#"pvepipe site apply {SITE} -var target_node=pve2 -var 'create_sites=["west"]'"#)).ok();
    let west_alone = lab.snapshot();
    lab.sh(&format!("pvepipe qfence apply {QFENCE}; pvepipe witness destroy -auto-approve {WITNESS}")).ok();
    assert!(lab.vm("qfence-east").1.running && lab.snapshot().named("qfence-witness").is_empty());
    lab.sh(&format!("pvepipe site destroy -auto-approve {SITE}")).ok();
    assert_eq!(lab.snapshot(), west_alone);
    lab.sh(&format!("pvepipe qfence destroy -auto-approve {QFENCE}")).ok();
    assert_eq!(lab.snapshot(), empty);
    assert!(lab.take_writes().iter().all(|write| !write.params.contains_key("destroy-unreferenced-disks")));
    lab.without_writes(|| lab.sh(&format!("pvepipe qfence destroy -auto-approve {QFENCE}")).ok());
}

#[test]
fn one_node_is_destroyed_and_made_again_without_a_write_to_the_others() {
    let lab = Lab::default();
    lab.sh("pvepipe k3s apply").ok();
    let vmid = lab.vm("k3s-dev-2").0.to_string();
    lab.without_writes(|| lab.sh("pvepipe k3s destroy").exits(1).says("3 to destroy").says("-auto-approve"));
    lab.sh("pvepipe k3s destroy -auto-approve -target k3s-dev-2; pvepipe k3s apply").ok();
    let writes = lab.take_writes();
    assert!(
        writes.len() > 10 && writes.iter().all(|write| format!("{} {:?}", write.path, write.params).contains(&vmid)),
        "{writes:#?}"
    );
}

#[test]
fn a_guest_that_ignores_the_shutdown_is_stopped_after_the_timeout() {
    let lab = Lab::default();
    lab.apply(&web(json!({}))).ok();
    lab.set_ignores_shutdown(lab.vm("web1").0, true);
    lab.take_writes();
    lab.pipe(&web(json!({})), "pve-vm destroy --shutdown-timeout 7").ok().note("power");
    let writes = lab.take_writes();
    let calls: Vec<_> = writes.iter().filter_map(|write| write.path.rsplit('/').next()).collect();
    // Each config write proves the quorum.
    assert_eq!(
        (&calls[..4], writes[1].params["timeout"].as_str()),
        (&["config", "shutdown", "stop", "config"][..], "7")
    );
    assert_eq!(lab.snapshot().vms.len(), 1);
}

#[test]
fn a_protected_vm_is_not_even_stopped() {
    let lab = Lab::default();
    lab.apply(&web(json!({"options": {"protection": true}}))).ok();
    lab.without_writes(|| {
        lab.pipe(&web(json!({})), "pve-vm destroy").fails("protected");
        lab.pipe(&web(json!({})), "pvepipe vms replace -target web1 -health true -auto-approve")
            .exits(1)
            .says("is protected");
    });
}

#[test]
fn ha_and_backup_jobs_are_named_in_the_plan_and_do_not_stand_in_the_way() {
    let lab = Lab::default();
    lab.apply(&web(json!({}))).ok();
    lab.set_ha(lab.vm("web1").0, true);
    lab.set_in_backup_job(lab.vm("web1").0, true);
    lab.pipe(&web(json!({})), "pvepipe vms destroy -auto-approve").ok().says("HA resource and its entries in backup");
    assert_eq!(lab.snapshot().vms.len(), 1);
}

#[test]
fn a_seed_goes_even_when_its_vm_went_by_hand_and_a_leftover_is_reported() {
    let lab = Lab::default();
    lab.pipe(&json!([web(user_data("a")), web(json!({"name": "web1-b"}))]), "ci-render | pve-clone | pve-seed").ok();
    lab.on_vm("DELETE", "web1", "", json!({}));
    lab.pipe(&json!({"name": "web1", "node": "pve2"}), "pve-vm destroy").ok();
    assert_eq!(lab.snapshot().files, []);
    lab.inject(Fault::on("DELETE", "*", Effect::WarnTask("Could not remove disk 'x', check manually".into())));
    let note = lab.pipe(&json!({"name": "web1-b"}), "pve-vm destroy").ok().note("vm");
    assert!(note["message"].as_str().unwrap().contains("Could not remove disk"));
}

#[test]
fn a_seed_stays_while_somebodys_copy_of_our_vm_needs_it() {
    let lab = Lab::default();
    lab.apply(&web(user_data("a"))).ok();
    lab.on_vm("POST", "web1", "/clone", json!({"newid": 300, "name": "copy"}));
    assert!(
        lab.pipe(&web(user_data("a")), "pve-vm destroy").ok().note("seed")["message"]
            .as_str()
            .unwrap()
            .contains("VM 300 uses it")
    );
    lab.on_vm("POST", "copy", "/status/start", json!({}));
}

#[test]
fn a_shared_seed_stays_while_a_vm_that_cannot_be_read_might_need_it() {
    let lab = Lab::with_cluster(add_nfs);
    lab.apply(&web(user_data("a"))).ok();
    lab.add_vm("pve3", 300, json!({"name": "copy", "ide2": lab.config("web1")["scsi30"]}), false);
    lab.set_offline("pve3", true);
    let run = lab.pipe(&web(user_data("a")), "pve-vm destroy").ok();
    assert!(run.note("seed")["message"].as_str().unwrap().contains("VM 300"));
    assert_eq!(lab.snapshot().files.len(), 1);
    lab.set_offline("pve3", false);
    lab.on_vm("PUT", "copy", "/config", json!({"delete": "ide2"}));
    lab.pipe(&web(user_data("a")), "pve-vm destroy").ok().says("is not there");
    assert_eq!(lab.snapshot().files.len(), 0);
}

#[test]
fn a_seed_stays_while_it_is_pending_in_another_vm() {
    let lab = Lab::default();
    lab.apply(&web(user_data("a"))).ok();
    lab.add_vm("pve1", 300, json!({"name": "other"}), true);
    lab.on_vm("PUT", "other", "/config", json!({"sata0": lab.config("web1")["scsi30"]}));
    assert!(lab.vm("other").1.pending.contains_key("sata0"));
    lab.pipe(&web(user_data("a")), "pve-vm destroy").ok();
    assert_eq!(lab.snapshot().files.len(), 1);
}

#[test]
fn a_vm_that_loses_its_mark_during_a_failed_destroy_is_not_called_destroyed() {
    let lab = Lab::default();
    lab.apply(&web(user_data("a"))).ok();
    let config = format!("/nodes/pve1/qemu/{}/config", lab.vm("web1").0);
    let unmark = move |sim: &pve_sim::Handle, _: &_| drop(sim.admin("PUT", &config, json!({"description": "mine"})));
    lab.inject(Fault::on("DELETE", "*", Effect::before(unmark)));
    lab.inject(Fault::on("DELETE", "*", Effect::DropBefore));
    lab.pipe(&web(user_data("a")), "pve-vm destroy").fails("conflict");
    lab.on_vm("POST", "web1", "/status/start", json!({}));
}

#[test]
fn user_data_that_is_refused_for_a_first_boot_does_not_stop_a_restart_or_a_destroy() {
    let lab = Lab::default();
    lab.apply(&web(json!({}))).ok();
    let record = web(json!({"cloud_init": {"user_data": r#"{"ignition":{"version":"3.4.0"}}"#}}));
    lab.apply(&record).exits(1).says("an Ignition config");
    lab.pipe(&record, "pvepipe vms restart -auto-approve -health true -target web1").ok();
    lab.pipe(&record, "pvepipe vms destroy -auto-approve").ok();
    assert!(lab.snapshot().named("web1").is_empty());
}
