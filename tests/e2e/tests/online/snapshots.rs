//! Snapshots, and what they mean for the other verbs.

use pve_sim::{Content, Power};
use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::{
    attach_claim, confirmed_after, db, edited, kill_after, lab_after, lab_with, login_for, reuse_name_of_unused, vms,
    web,
};

fn lab_with_a_snapshot() -> (Lab, Value) {
    let (lab, record) = (lab_with(&db(json!({}))), db(json!({})));
    vms(&lab, "snapshot before", &record).ok();
    (lab, record)
}

#[test]
fn one_is_taken_listed_and_deleted() {
    let (lab, record) = lab_with_a_snapshot();
    lab.without_writes(|| {
        vms(&lab, "snapshot before", &record).ok().notes_that("snapshot", "exists already");
        assert_eq!(vms(&lab, "snapshot -list", &record).ok().records()[0]["status"]["snapshots"][0]["name"], "before");
        vms(&lab, "snapshot current", &record).says("no snapshot name");
        vms(&lab, "status", &record).ok();
    });
    vms(&lab, "snapshot -delete before", &record).ok();
    assert!(lab.vm("db").1.snapshots.is_empty());
}

#[test]
fn a_rollback_brings_back_the_contents_and_the_mark_that_goes_with_them() {
    let (lab, record) = lab_with_a_snapshot();
    let volume = || lab.snapshot().disk(lab.vm("db").0, "virtio1").unwrap().clone();
    lab.set_content("pve1", &volume().volid, Content::Data("later".into()));
    let tagged = edited(record.clone(), "/tags", json!(["later"]));
    lab.apply(&tagged).ok();
    vms(&lab, "rollback -auto-approve before", &record).ok().says("losing all that was written since");
    assert_eq!((volume().content, lab.vm("db").1.running), (Content::Data("virtio1".into()), true));
    vms(&lab, "status", &record).ok();
    vms(&lab, "status", &tagged).exits(2);
}

#[test]
fn a_group_goes_back_together_or_not_at_all() {
    let pair = json!([web(json!({})), web(json!({"name": "web2"}))]);
    let lab = lab_after(&pair);
    vms(&lab, "snapshot -target web1 before", &pair).ok();
    lab.without_writes(|| vms(&lab, "rollback -auto-approve before", &pair).exits(1).says("[no_such_snapshot]"));
    vms(&lab, "snapshot before", &pair).ok();
    lab.clear_events();
    vms(&lab, "rollback -auto-approve before", &pair).ok();
    let order: Vec<_> = lab.events().iter().map(|event| event.power).collect();
    assert_eq!(order, [Power::Stop, Power::Stop, Power::Start, Power::Start]);
}

#[test]
fn sync_and_prune_say_what_a_snapshot_blocks() {
    let (lab, record) = lab_with_a_snapshot();
    let moved = edited(record.clone(), "/node", json!("pve2"));
    lab.without_writes(|| vms(&lab, "sync -auto-approve", &moved).exits(1).says("snapshot -delete before"));
    let fewer = edited(record.clone(), "/disks", json!([record["disks"][0]]));
    vms(&lab, "sync -auto-approve", &fewer).ok();
    lab.without_writes(|| vms(&lab, "prune -auto-approve", &fewer).ok());
}

#[test]
fn a_raw_file_is_refused() {
    let raw = db(json!({"disks": [{"interface": "virtio1", "storage": "local", "size_gib": 1}]}));
    let lab = Lab::with_cluster(|cluster| cluster.storages[0].content.push("images".into()));
    lab.apply(&raw).ok();
    lab.without_writes(|| vms(&lab, "snapshot before", &raw).fails("unsupported"));
}

#[test]
fn a_disk_that_a_rollback_detaches_is_shown_and_not_replaced_by_a_blank_one() {
    let (lab, mut record) = lab_with_a_snapshot();
    record["disks"]
        .as_array_mut()
        .unwrap()
        .push(json!({"interface": "virtio3", "storage": "local-lvm", "size_gib": 1}));
    lab.apply(&record).ok();
    vms(&lab, "rollback -auto-approve before", &record).ok().says("virtio3  detach");
    assert_eq!(lab.without_writes(|| lab.apply(&record).ok()).note("virtio3")["code"], "disk_astray");
}

#[test]
fn a_disk_that_was_detached_by_hand_before_a_rollback_is_not_for_prune() {
    let (lab, record) = lab_with_a_snapshot();
    let larger =
        edited(record.clone(), "/disks", json!([{"interface": "virtio3", "storage": "local-lvm", "size_gib": 1}]));
    lab.apply(&larger).ok();
    lab.on_vm("POST", "db", "/config", json!({"delete": "virtio3"}));
    vms(&lab, "rollback -auto-approve before", &record).ok();
    lab.without_writes(|| {
        vms(&lab, "prune -auto-approve", &record).ok();
        assert_eq!(lab.apply(&larger).ok().note("virtio3")["code"], "disk_astray");
    });
}

#[test]
fn a_rollback_knows_a_disk_from_an_apply_that_was_killed() {
    let (lab, record) = lab_with_a_snapshot();
    let larger = edited(record, "/disks", json!([{"interface": "virtio3", "storage": "local-lvm", "size_gib": 1}]));
    lab.write("larger.json", larger.to_string());
    kill_after(&lab, "pvepipe vms apply larger.json", "POST", "*/config");
    lab.settle();
    vms(&lab, "rollback -auto-approve before", &larger).ok().says("virtio3  detach");
    assert_eq!(lab.without_writes(|| lab.apply(&larger).ok()).note("virtio3")["code"], "disk_astray");
}

#[test]
fn without_the_privilege_no_vm_is_stopped() {
    let (lab, _) = lab_with_a_snapshot();
    lab.without_writes(|| lab.sh("pvepipe vms rollback -auto-approve before db.json").exits(1).says("[forbidden]"));
    lab.sh("pvepipe vms snapshot db.json").exits(1).says("needs a snapshot's name");
}

#[test]
fn a_vm_that_has_gone_back_to_its_old_name_is_still_found() {
    let (lab, _) = lab_with_a_snapshot();
    let (vmid, renamed) = (lab.vm("db").0, db(json!({"name": "store"})));
    vms(&lab, "sync -auto-approve", &edited(renamed.clone(), "/renamed_from", json!("db"))).ok();
    vms(&lab, "rollback -auto-approve before", &renamed).ok();
    assert_eq!(vms(&lab, "status", &renamed).exits(2).note("name")["verb"], "sync");
    assert_eq!(lab.apply(&renamed).ok().records()[0]["status"]["vmid"], vmid);
    vms(&lab, "sync -auto-approve", &renamed).ok();
    assert_eq!(lab.vm("store").0, vmid);
}

#[test]
fn prune_spares_a_later_volume_with_the_name_of_one_that_a_rollback_detached() {
    let (lab, record) = lab_with_a_snapshot();
    let added = json!([{"interface": "virtio3", "storage": "local-lvm", "size_gib": 1}]);
    lab.apply(&edited(record.clone(), "/disks", added)).ok();
    vms(&lab, "rollback -auto-approve before", &record).ok();
    assert_eq!(vms(&lab, "status", &record).exits(2).note("unused0")["verb"], "prune");
    reuse_name_of_unused(&lab);
    lab.without_writes(|| vms(&lab, "prune -auto-approve", &record).ok());
}

#[test]
fn a_rollback_detaches_only_what_its_plan_showed() {
    let (lab, record) = lab_with_a_snapshot();
    let login = login_for(&lab, "rollback", &record);
    let run =
        confirmed_after(&lab, &format!("{login} pvepipe vms rollback before db.json"), || attach_claim(&lab, 901));
    assert!(run.stderr.contains("[conflict]") && lab.vm("db").1.running, "{}", run.stderr);
    vms(&lab, "snapshot later", &record).ok().notes_that("scsi5", "only Proxmox can go back");
    vms(&lab, "rollback -auto-approve before", &record).ok().says("scsi5  detach");
}

#[test]
fn sync_does_not_start_a_vm_whose_rollback_was_cut_short() {
    let (lab, record) = lab_with_a_snapshot();
    let login = login_for(&lab, "rollback", &record);
    kill_after(&lab, &format!("{login} pvepipe vms rollback -auto-approve before db.json"), "POST", "*/rollback");
    lab.settle();
    vms(&lab, "status", &record).exits(2).says("run rollback before again");
    lab.without_writes(|| vms(&lab, "sync -auto-approve", &record).exits(1).says("[unfinished]"));
    lab.on_vm("POST", "db", "/status/start", Value::Null);
    vms(&lab, "sync -auto-approve", &record).ok();
    vms(&lab, "status", &record).ok();
}
