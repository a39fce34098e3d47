//! `prune` removes what is ours and that nothing names any more, and only that.

use pvepipe_e2e::{Lab, Web, qcow2};
use serde_json::{Value, json};

use crate::fixtures::{
    SITE, db, edited, imported, lab_after, lab_with, login_for, reuse_name_of_unused, user_data, vms, web, with,
};

const PRUNE: &str = "prune -auto-approve";

fn exists(lab: &Lab, name: &str) -> bool {
    !lab.snapshot().named(name).is_empty()
}

fn files(lab: &Lab, content: &str) -> Vec<String> {
    lab.snapshot().files.into_iter().map(|file| file.volid).filter(|volume| volume.contains(content)).collect()
}

/// A lab in which `sync` has detached virtio2, and the record that says so.
fn lab_with_a_detached_disk() -> (Lab, Value) {
    let lab = lab_with(&db(json!({})));
    let fewer = edited(db(json!({})), "/disks", json!([db(json!({}))["disks"][0]]));
    vms(&lab, "sync -auto-approve", &fewer).ok();
    (lab, fewer)
}

#[test]
fn a_vm_of_a_file_goes_only_by_target_or_with_its_whole_stack() {
    let named = |name| web(json!({"name": name, "stack": "shop"}));
    let lab = lab_after(&json!([named("a"), named("b"), named("c"), web(json!({"name": "d", "stack": "other"}))]));
    lab.without_writes(|| vms(&lab, PRUNE, &named("a")).ok());
    vms(&lab, &format!("{PRUNE} -target shop/b"), &named("a")).ok();
    assert_eq!(["a", "b", "c", "d"].map(|name| exists(&lab, name)), [true, false, true, true]);
    vms(&lab, &format!("{PRUNE} -whole-stack shop"), &named("a")).ok();
    assert_eq!(["a", "c", "d"].map(|name| exists(&lab, name)), [true, false, true]);
}

#[test]
fn input_that_came_out_empty_prunes_no_stack() {
    let lab = lab_after(&web(json!({"stack": "shop"})));
    for input in ["empty.json", "<empty.json", "/dev/null"] {
        let line = format!(": >empty.json; pvepipe vms prune -auto-approve -whole-stack shop {input}");
        lab.without_writes(|| lab.sh(&line).exits(1).says("holds no records"));
    }
}

#[test]
fn a_voter_of_the_peer_list_counts_as_named() {
    let lab = Lab::default();
    lab.sh(&format!("pvepipe site apply {SITE}")).ok();
    let first = lab.sh(&format!("pvepipe site records {SITE} | head -n1 | jq -r .name")).stdout;
    let site = first.trim().rsplit('-').next().unwrap();
    lab.without_writes(|| {
        lab.sh(&format!(r#"pvepipe site prune -auto-approve {SITE} -var 'create_sites=["{site}"]'"#)).ok()
    });
}

#[test]
fn a_k3s_node_beyond_the_count_goes() {
    let (lab, server) = (Lab::default(), Web::start());
    let image = server.serve("base.qcow2", qcow2(2, 1));
    let k3s = |verb: &str, count: u8| {
        lab.sh(&format!("pvepipe k3s {verb} -var image_source={image} -var node_count={count}"))
    };
    k3s("apply", 2).ok();
    k3s(PRUNE, 1).ok();
    assert_eq!([exists(&lab, "k3s-dev-1"), exists(&lab, "k3s-dev-2")], [true, false]);
}

#[test]
fn a_disk_that_somebody_else_detached_stays() {
    let (lab, fewer) = lab_with_a_detached_disk();
    lab.on_vm("POST", "db", "/config", json!({"scsi5": "local-lvm:1"}));
    let theirs = lab.config("db")["scsi5"].split(',').next().unwrap().to_owned();
    lab.on_vm("POST", "db", "/config", json!({"delete": "scsi5"}));
    vms(&lab, PRUNE, &fewer).ok();
    let unused: Vec<_> = lab.config("db").into_iter().filter(|(key, _)| key.starts_with("unused")).collect();
    assert_eq!(unused, [("unused1".into(), theirs)]);
}

#[test]
fn a_volume_stays_that_another_vm_has_attached_or_that_the_record_wants_back() {
    let (lab, fewer) = lab_with_a_detached_disk();
    lab.without_writes(|| vms(&lab, PRUNE, &db(json!({}))).ok().says("wanted and empty"));
    lab.add_vm("pve1", 300, json!({"name": "stranger"}), false);
    lab.admin("POST", "/nodes/pve1/qemu/300/config", json!({"scsi1": lab.config("db")["unused0"]})).unwrap();
    lab.without_writes(|| vms(&lab, PRUNE, &fewer).ok().says("VM 300 has it attached"));
}

#[test]
fn the_seed_of_a_vm_that_was_removed_by_hand_goes() {
    let kept = with(web(json!({"name": "kept"})), user_data("git"));
    let lab = lab_after(&json!([kept, web(user_data("nginx"))]));
    lab.on_vm("POST", "web1", "/status/stop", Value::Null);
    lab.on_vm("DELETE", "web1", "", Value::Null);
    vms(&lab, PRUNE, &kept).ok();
    assert!(matches!(&files(&lab, ":iso/")[..], [seed] if seed.contains("kept")), "{:?}", files(&lab, ":iso/"));
}

#[test]
fn images_go_only_when_asked_and_once_no_vm_was_built_from_them() {
    let from = |name: &str, release: u8| {
        let image = json!({"url": format!("https://images.example.lan/base{release}.qcow2"), "transfer": "node"});
        imported(json!({"name": name, "stack": name, "image": image}))
    };
    let lab = lab_after(&json!([from("a", 1), from("b", 1)]));
    lab.add_file("pve1", "local:import/theirs.qcow2", &qcow2(1, 1));
    let count_after = |verb: &str, record: &Value| {
        vms(&lab, verb, record).ok();
        files(&lab, ":import/").len()
    };
    let (replace, prune_images) = ("replace -auto-approve -health true", format!("{PRUNE} -images"));
    assert_eq!(count_after(replace, &from("a", 2)), 3);
    assert_eq!(count_after(&prune_images, &from("a", 2)), 3);
    assert_eq!(count_after(replace, &from("b", 2)), 3);
    assert_eq!(count_after(PRUNE, &from("a", 2)), 3);
    assert_eq!(count_after(&prune_images, &from("a", 2)), 2);
    assert!(files(&lab, "base1").is_empty());
}

#[test]
fn a_migration_does_not_make_a_later_volume_of_the_same_name_ours() {
    let (lab, fewer) = lab_with_a_detached_disk();
    reuse_name_of_unused(&lab);
    let moved = edited(fewer, "/node", json!("pve2"));
    vms(&lab, "sync -auto-approve", &moved).ok();
    lab.without_writes(|| vms(&lab, PRUNE, &moved).ok());
}

#[test]
fn the_hint_for_a_disk_that_is_wanted_again_names_its_latest_volume_and_says_what_prune_does() {
    let lab = lab_with(&db(json!({})));
    let moved = edited(db(json!({})), "/disks/0/storage", json!("Storage"));
    vms(&lab, "sync -auto-approve", &moved).ok();
    vms(&lab, "sync -auto-approve", &edited(moved.clone(), "/disks", json!([moved["disks"][1]]))).ok();
    vms(&lab, "status", &moved).exits(2).says("--virtio1 Storage:vm-").says("and have prune free this one");
}

#[test]
fn a_stray_whose_record_has_lost_its_stack_is_pointed_out() {
    let named = |name| web(json!({"name": name, "stack": "shop"}));
    let lab = lab_after(&json!([named("a"), named("b")]));
    let slip = json!([named("a"), web(json!({"name": "b"}))]);
    vms(&lab, "prune -whole-stack shop", &slip).exits(1).says("a record has this name, but in stack default");
}

#[test]
fn a_login_that_cannot_list_volumes_says_so() {
    let (lab, fewer) = lab_with_a_detached_disk();
    let as_for_apply =
        |lab: &Lab, verb| lab.pipe(&fewer, &format!("{} pvepipe vms {verb}", login_for(lab, "apply", &fewer)));
    lab.without_writes(|| as_for_apply(&lab, PRUNE).ok().says("prune, with Datastore.Audit"));
    assert_eq!(as_for_apply(&lab, "status").exits(2).note("unused0")["verb"], "prune");

    let lab = lab_with(&db(json!({})));
    as_for_apply(&lab, "sync -auto-approve").ok();
    vms(&lab, PRUNE, &fewer).ok().says("is known only by its name");
}
