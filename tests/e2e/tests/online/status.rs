//! `status` exits 2 for each kind of difference and names its verb, and exits 0 once that verb has run.

use std::collections::BTreeSet;

use pvepipe_e2e::{KEY, Lab, Run, Web};
use serde_json::{Value, json};

use crate::every_flow::{flows, furnish};
use crate::fixtures::{OTHER_KEY, add_guest_with, add_template, db, edited, halted_lab, lab_after, vms, web, with};

fn record() -> Value {
    let nics = json!([{"bridge": "vmbr0", "vlan": 10, "address": "10.0.0.5/24", "gateway": "10.0.0.1"}, {"vlan": 30}]);
    db(json!({
        "stack": "shop", "memory_mib": 1024, "tags": ["blue", "old"], "options": {"tablet": 0}, "nics": nics,
        "cloud_init": {"user": "ops", "ssh_keys": [KEY]},
    }))
}

fn verbs(run: &Run) -> BTreeSet<String> {
    run.notes().iter().filter_map(|note| note["verb"].as_str().map(str::to_owned)).collect()
}

/// Each of `path` must be named in its turn, and settle what it was named for.
#[track_caller]
fn is_settled_by(lab: &Lab, records: &Value, path: &[&str]) {
    for verb in path {
        let status = lab.without_writes(|| vms(lab, "status", records)).exits(2).says(&format!("{verb}: "));
        assert_eq!(verbs(&status), BTreeSet::from([verb.to_string()]), "{}", status.stderr);
        let options = match *verb {
            "apply" => "",
            "prune" => " -auto-approve -whole-stack shop",
            _ => " -auto-approve -health true",
        };
        vms(lab, &format!("{verb}{options}"), records).ok();
    }
    lab.without_writes(|| vms(lab, "status", records)).ok().says("Nothing differs.");
}

/// Makes one edit of the record after another, on one VM.
#[track_caller]
fn edits_are_settled(lab: &Lab, edits: &[(&str, Value, &[&str])]) {
    let mut wanted = record();
    for (pointer, value, path) in edits {
        println!("{pointer} = {value}");
        wanted = edited(wanted, pointer, value.clone());
        is_settled_by(lab, &wanted, path);
    }
}

#[test]
fn what_is_added_grown_or_rebuilt_names_apply_restart_or_replace() {
    let lab = lab_after(&record());
    add_template(&lab, "pve1", 9100, json!({}));
    edits_are_settled(
        &lab,
        &[
            ("/disks/0/size_gib", json!(50), &["apply"]),
            ("/memory_mib", json!(2048), &["apply", "restart"]),
            ("/template", json!(9100), &["replace"]),
            ("/cloud_init/user", json!("dev"), &["replace"]),
        ],
    );
}

#[test]
fn what_moves_names_sync_and_then_prune() {
    edits_are_settled(
        &lab_after(&record()),
        &[
            ("/node", json!("pve2"), &["sync"]),
            ("/disks/0/storage", json!("Storage"), &["sync", "prune"]),
            ("/disks/1", json!({"storage": "nfs"}), &["sync", "prune"]),
            ("/pool", json!("prod"), &["sync"]),
        ],
    );
}

#[test]
fn what_changes_or_comes_off_names_sync() {
    edits_are_settled(
        &lab_after(&record()),
        &[
            ("/nics/0/vlan", json!(20), &["sync"]),
            ("/nics/0/firewall", json!(true), &["sync"]),
            ("/nics/0/mtu", json!(1400), &["sync"]),
            ("/tags", json!(["blue"]), &["sync"]),
            ("/options", json!({}), &["sync"]),
            ("/power", json!("stopped"), &["sync"]),
            ("/power", json!("running"), &["sync"]),
        ],
    );
}

#[test]
fn a_card_a_name_and_a_key_name_sync() {
    let lab = lab_after(&record());
    add_guest_with(&lab, &format!("{KEY}\n"));
    let one_card = edited(record(), "/nics", json!([record()["nics"][0]]));
    is_settled_by(&lab, &one_card, &["sync"]);
    let renamed = with(one_card, json!({"name": "store", "renamed_from": "db"}));
    is_settled_by(&lab, &renamed, &["sync"]);
    is_settled_by(&lab, &edited(renamed, "/cloud_init/ssh_keys", json!([OTHER_KEY])), &["sync"]);
}

#[test]
fn a_vm_that_is_missing_or_unnamed_is_a_difference() {
    let lab = lab_after(&record());
    let both = json!([record(), web(json!({"stack": "shop"}))]);
    is_settled_by(&lab, &both, &["apply"]);
    is_settled_by(&lab, &record(), &["prune"]);
    assert!(lab.snapshot().named("web1").is_empty());
}

#[test]
fn another_vm_of_the_default_stack_is_only_advice() {
    let lab = lab_after(&json!([db(json!({})), web(json!({}))]));
    vms(&lab, "status", &db(json!({}))).ok().notes_that("vm", "nothing names it");
}

#[test]
fn edits_by_hand_are_seen() {
    let lab = lab_after(&record());
    let card = lab.config("db")["net0"].replace("tag=10", "tag=11");
    let edits: [(_, _, _, &[_]); 4] = [
        ("POST", "/status/stop", Value::Null, &["sync"]),
        ("PUT", "/config", json!({"net0": card}), &["sync"]),
        ("PUT", "/config", json!({"tags": "blue;pvepipe-shop"}), &["apply"]),
        ("POST", "/migrate", json!({"target": "pve3", "online": 1, "with-local-disks": 1}), &["sync"]),
    ];
    for (method, call, params, path) in edits {
        println!("{call} {params}");
        lab.on_vm(method, "db", call, params);
        is_settled_by(&lab, &record(), path);
    }
}

#[test]
fn a_disk_that_was_grown_by_hand_says_what_to_write() {
    let lab = lab_after(&record());
    lab.on_vm("PUT", "db", "/resize", json!({"disk": "virtio1", "size": "45G"}));
    let note = vms(&lab, "status", &record()).exits(2).note("virtio1");
    assert!(note["verb"] == "edit" && note["hint"].as_str().unwrap().contains("45"), "{note}");
    is_settled_by(&lab, &edited(record(), "/disks/0/size_gib", json!(45)), &[]);
}

#[test]
fn a_halted_roll_is_a_difference() {
    is_settled_by(&halted_lab(), &db(json!({})), &["replace"]);
}

#[test]
fn with_a_node_down_it_cannot_tell_and_still_reports_the_rest() {
    let records = json!([record(), web(json!({"stack": "shop", "node": "pve2"}))]);
    let lab = lab_after(&records);
    lab.set_offline("pve2", true);
    let status = vms(&lab, "status", &edited(records, "/0/tags", json!(["blue"]))).exits(1).says("cannot tell");
    assert_eq!(status.note("tags")["verb"], "sync");
}

#[test]
fn every_flow_has_no_difference_after_its_apply() {
    let web = Web::start();
    for flow in flows(&web) {
        let lab = Lab::default();
        furnish(&lab);
        lab.sh(&format!("pvepipe {}", flow.line("status"))).exits(2);
        lab.sh(&format!("pvepipe {} && pvepipe {}", flow.line("apply"), flow.line("status"))).ok();
    }
}

#[test]
fn what_no_verb_settles_is_a_difference_too() {
    let stop = ("POST", "/status/stop", Value::Null);
    let detach_root = ("PUT", "/config", json!({"delete": "scsi0"}));
    for (calls, advice) in [
        (vec![stop.clone(), ("POST", "/template", Value::Null)], "made a template"),
        (vec![detach_root.clone()], "--revert scsi0"),
        (vec![stop, detach_root], "has no root disk"),
    ] {
        let lab = lab_after(&record());
        for (method, call, params) in calls {
            // Proxmox refuses to unplug a boot disk, and then keeps the removal pending.
            let _ = lab.admin(method, &format!("/nodes/pve1/qemu/{}{call}", lab.vm("db").0), params);
        }
        assert!(verbs(&vms(&lab, "status", &record()).exits(2).says(advice)).contains("edit"));
    }
    let lab = lab_after(&record());
    let without_keys = edited(record(), "/cloud_init/ssh_keys", json!([]));
    vms(&lab, "status", &without_keys).exits(2).says("name a key that stays");
    lab.set_paused(lab.vm("db").0, true);
    vms(&lab, "status", &record()).exits(2).says("qm resume");
}

#[test]
fn without_records_it_cannot_tell() {
    let lab = Lab::default();
    lab.sh("pvepipe vms status </dev/null").exits(1).says("stdin holds no records");
    lab.pipe(&json!([]), "pvepipe vms status -var stack=shop").ok();
}

#[test]
fn without_a_record_it_needs_the_stacks_name() {
    let lab = lab_after(&web(json!({"stack": "shop"})));
    let emptied = json!({"defaults": {"stack": "shop"}, "vms": []});
    lab.pipe(&emptied, "pvepipe vms status").exits(1).says("-var stack=NAME");
    lab.pipe(&emptied, "pvepipe vms status -var stack=shop").exits(2);
}
