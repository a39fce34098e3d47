//! `replace` frees the root disk, so it must never take another disk for it.

use pve_sim::{Content, Effect, Fault, Power};
use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::{add_nfs, add_template, imported, kill_after, web};

const REPLACE: &str = "pvepipe vms replace -auto-approve -health true -target web1";

fn with_data(wipe: bool) -> Value {
    web(json!({"disks": [{"interface": "scsi1", "storage": "local-lvm", "size_gib": 100, "wipe_on_replace": wipe}]}))
}

fn lab_with_data() -> Lab {
    let lab = Lab::default();
    lab.apply(&with_data(false)).ok();
    lab.set_content(
        "pve1",
        &lab.snapshot().disk(lab.vm("web1").0, "scsi1").unwrap().volid,
        Content::Data("precious".into()),
    );
    lab
}

fn content(lab: &Lab, slot: &str) -> Content {
    lab.snapshot().disk(lab.vm("web1").0, slot).unwrap().content.clone()
}

#[test]
fn the_confirmation_lists_each_volume_that_will_go() {
    let lab = lab_with_data();
    let run =
        lab.without_writes(|| lab.pipe(&with_data(true), "pvepipe vms replace -health true -target web1").exits(1));
    run.says("-disk-0 (2252M), once the VM is healthy").says("-disk-1 (100G), once the VM is healthy");
}

#[test]
fn a_detached_root_is_rebuilt_in_its_own_slot() {
    let lab = lab_with_data();
    lab.on_vm("POST", "web1", "/status/stop", Value::Null);
    lab.on_vm("PUT", "web1", "/config", json!({"delete": "scsi0"}));
    lab.without_writes(|| lab.apply(&with_data(false)).ok().note("scsi0"));
    lab.pipe(&with_data(false), &format!("jq '.clone.storage = \"local-lvm\"' | {REPLACE}")).ok();
    assert_eq!(content(&lab, "scsi1"), Content::Data("precious".into()));
    assert!(matches!(content(&lab, "scsi0"), Content::Copy { .. }) && lab.config("web1")["boot"] == "order=scsi0");
}

#[test]
fn a_boot_order_that_disagrees_with_the_mark_stops_replace() {
    let lab = lab_with_data();
    lab.on_vm("PUT", "web1", "/config", json!({"boot": "order=scsi1;scsi0"}));
    lab.without_writes(|| lab.pipe(&with_data(false), REPLACE).exits(1).says("scsi0 may not be its root disk"));
}

#[test]
fn adoption_does_not_take_a_data_disk_for_the_root() {
    let lab = Lab::default();
    let disks = json!({"name": "web1", "scsi0": "local-lvm:vm-300-disk-0,size=8G", "virtio0": "local-lvm:vm-300-disk-1,size=500G"});
    lab.add_vm("pve1", 300, crate::fixtures::with(disks, json!({"boot": "order=scsi0"})), true);
    let record = imported(json!({"name": "web1", "disks": [{"interface": "virtio0", "from_image": true}]}));
    lab.without_writes(|| {
        lab.pipe(&record, "pve-vm ensure --adopt").fails("invalid_record").says("root disk is scsi0")
    });

    lab.on_vm("PUT", "web1", "/config", json!({"boot": "order=virtio0;scsi0"}));
    lab.pipe(&web(json!({})), "pvepipe vms apply -adopt").ok();
    lab.without_writes(|| lab.pipe(&web(json!({})), REPLACE).exits(1).says("may not be its root disk"));
}

#[test]
fn a_disk_is_not_wiped_once_the_record_no_longer_asks_for_that() {
    let lab = lab_with_data();
    lab.write("wipe.json", with_data(true).to_string());
    kill_after(&lab, &format!("{REPLACE} wipe.json"), "POST", "*/shutdown");
    lab.pipe(&with_data(false), REPLACE).ok();
    assert_eq!(content(&lab, "scsi1"), Content::Data("precious".into()));
}

#[test]
fn an_old_root_that_the_owner_put_back_is_not_passed_off_as_the_new_one() {
    let lab = lab_with_data();
    lab.pipe(&with_data(false), &format!("{REPLACE} -after false")).fails("command_failed");
    let old = lab.config("web1")["unused0"].clone();
    lab.on_vm("POST", "web1", "/status/stop", Value::Null);
    lab.on_vm("PUT", "web1", "/config", json!({"scsi0": old}));
    lab.pipe(&with_data(false), REPLACE).ok();
    assert!(!lab.config("web1")["scsi0"].contains(&old));
}

#[test]
fn a_template_on_shared_storage_but_another_node_still_gives_a_new_root() {
    let lab = Lab::with_cluster(add_nfs);
    add_template(&lab, "pve2", 9100, json!({"scsi0": "nfs:9100/base-9100-disk-0.qcow2,size=3G", "ide2": null}));
    lab.pipe(&web(json!({"template": 9100})), &format!("pvepipe vms apply input.json; {REPLACE}")).ok();
    assert_eq!(
        lab.events().iter().map(|event| event.power).collect::<Vec<_>>(),
        [Power::Start, Power::Stop, Power::Start]
    );
    assert_eq!(lab.snapshot().vms.len(), 3);
}

#[test]
fn a_hibernated_vm_is_neither_rolled_nor_said_to_have_a_stale_lock() {
    let lab = Lab::default();
    lab.add_vm("pve1", 300, json!({"name": "web1", "scsi0": "local-lvm:vm-300-disk-0,size=8G", "vmstate": "local-lvm:vm-300-state-suspend"}), false);
    lab.pipe(&web(json!({})), "pve-clone --adopt").ok();
    lab.set_lock(300, Some("suspended"));
    lab.without_writes(|| {
        lab.pipe(&web(json!({})), REPLACE).exits(1).says("resume it first");
        assert!(
            !lab.apply(&web(json!({"cores": 8}))).fails("locked").says("resume it first").stderr.contains("qm unlock")
        );
    });
}

#[test]
fn the_plan_for_a_halted_roll_lists_what_starting_over_will_remove() {
    let lab = lab_with_data();
    lab.pipe(&with_data(true), &format!("{REPLACE} -after false")).fails("command_failed");
    let removed = |run: pvepipe_e2e::Run| {
        let changes = run.changes().into_iter().filter(|change| change["action"] == "remove");
        let volume = |change: Value| change["before"].as_str().unwrap().split([' ', ',']).next().unwrap().to_owned();
        std::collections::BTreeSet::from_iter(changes.map(volume))
    };
    let plan = |more: &str| {
        let roll = format!("pve-roll replace --dry-run --target web1 {more} -- true");
        removed(lab.pipe(&with_data(true), &roll).ok())
    };
    let (to_carry_on, to_start_over) = (plan(""), plan("--again"));
    assert_eq!((to_carry_on.len(), to_start_over.len()), (2, 4));
    assert_eq!(removed(lab.pipe(&with_data(true), &format!("{REPLACE} -again")).ok()), to_start_over);
}

#[test]
fn an_old_root_that_a_snapshot_needs_stays_detached() {
    let lab = lab_with_data();
    let (vmid, _) = lab.vm("web1");
    let old = lab.snapshot().disk(vmid, "scsi0").unwrap().volid.clone();
    let in_use = format!("unable to delete '{old}' - volume is still in use (snapshot?)");
    lab.inject(Fault::on("POST", "*/config", Effect::fail_task(&in_use)).with_param("delete", "unused0").always());
    let run = lab.pipe(&with_data(false), REPLACE).ok();
    assert!(run.note("vm")["message"].as_str().unwrap().contains("a snapshot needs"));
    assert_eq!(lab.config("web1")["unused0"], old);
    lab.without_writes(|| lab.pipe(&with_data(false), "pvepipe vms replace -auto-approve -health true").ok());
}

#[test]
fn a_root_that_was_grown_by_hand_keeps_its_size_even_if_the_replace_is_killed() {
    let (lab, record) = (Lab::default(), web(json!({})));
    let root_size = || lab.snapshot().disk(lab.vm("web1").0, "scsi0").unwrap().size;
    lab.apply(&record).ok();
    lab.pipe(&record, REPLACE).ok();
    assert_eq!(root_size(), 2252 << 20);

    lab.on_vm("PUT", "web1", "/resize", json!({"disk": "scsi0", "size": "30G"}));
    kill_after(&lab, &format!("{REPLACE} input.json"), "POST", "*/config");
    lab.settle();
    lab.pipe(&record, REPLACE).ok();
    assert_eq!(root_size(), 30 << 30);
    lab.pipe(&record, REPLACE).ok().says("the new root disk gets at least 30G");

    let smaller = web(json!({"disks": [{"size_gib": 4}]}));
    lab.pipe(&smaller, REPLACE).ok().says("gets 4G, as the record says, where this one has 30G");
    assert_eq!(root_size(), 4 << 30);
}

#[test]
fn a_rollback_to_the_root_from_before_a_replace_is_noted() {
    let (lab, record) = (Lab::default(), web(json!({})));
    lab.apply(&record).ok();
    let old_root = lab.config("web1")["scsi0"].clone();
    let in_a_snapshot = Effect::fail_task("unable to delete - volume is still in use (snapshot?)");
    lab.inject(Fault::on("POST", "*/config", in_a_snapshot).with_param("delete", "unused0"));
    lab.pipe(&record, REPLACE).ok();
    assert!(lab.apply(&record).ok().notes().is_empty());

    // A rollback restores every setting but the description.
    lab.pipe(&record, "pve-vm stop").ok();
    lab.on_vm("PUT", "web1", "/config", json!({"scsi0": old_root}));
    lab.pipe(&record, "pvepipe vms plan").ok().notes_that("scsi0", "the root disk from before a replace");
    lab.pipe(&record, REPLACE).ok();
    assert!(lab.apply(&record).ok().notes().is_empty());
}
