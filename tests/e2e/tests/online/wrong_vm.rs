//! A verb that stops, wipes or destroys takes only VMs that the user has named beyond doubt.

use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::{REPLACE_DB, add_template, addressed, confirmed_after, db, lab_with, web, with};

fn in_stack(stack: &str, name: &str) -> Value {
    web(json!({"name": name, "stack": stack}))
}

/// `STACK/NAME` of each VM.
fn listed(lab: &Lab) -> String {
    lab.sh(r#"pve-vm list | jq -j '"\(.stack)/\(.name) "'"#).ok().stdout.trim().into()
}

#[test]
fn a_name_that_two_stacks_have_is_refused_until_its_stack_is_given() {
    let (lab, both) = (Lab::default(), json!([in_stack("prod", "db"), in_stack("test", "db")]));
    lab.apply(&both).ok();
    lab.without_writes(|| {
        for verb in ["destroy -var stack=test", "destroy", "replace -health true", "restart -health true"] {
            lab.pipe(&both, &format!("pvepipe vms {verb} -auto-approve -target db"))
                .exits(1)
                .says("prod/db or test/db");
        }
        lab.pipe(&both, "pve-roll restart --health true --target db -- cat").exits(2).says("prod/db or test/db");
        let only_prod = "pvepipe vms destroy -auto-approve -var stack=test -target db";
        lab.pipe(&in_stack("prod", "db"), only_prod).exits(1).says("prod/db or test/db");
        assert_eq!(lab.pipe(&both, "pvepipe vms apply -target db").ok().records().len(), 2);
    });
    lab.pipe(&both, "pvepipe vms restart -auto-approve -health true -target test/db").ok();
    assert_eq!(lab.snapshot().named("db").iter().map(|(_, vm)| vm.boots).sum::<u32>(), 3);
    lab.pipe(&both, "pvepipe vms destroy -auto-approve -target test/db").ok().says("in stack test");
    assert_eq!(listed(&lab), "prod/db");
}

#[test]
fn a_stray_is_looked_for_only_in_the_stack_of_the_records() {
    let (lab, test) = (Lab::default(), in_stack("test", "db"));
    lab.apply(&json!([in_stack("default", "web"), in_stack("test", "one"), in_stack("test", "two")])).ok();
    lab.without_writes(|| {
        lab.pipe(&test, "pvepipe vms destroy -auto-approve -target web").exits(1).says("matches nothing");
        lab.sh("true | pvepipe vms destroy -auto-approve -target web").exits(1).says("default/web");
    });
    lab.pipe(&test, "pvepipe vms destroy -auto-approve -var stack=test -target one").ok();
    lab.pipe(&test, "pvepipe vms destroy -auto-approve -target two").ok();
    assert_eq!(listed(&lab), "default/web");
    lab.sh("pvepipe vms destroy -auto-approve -target default/web").ok();
    assert_eq!(listed(&lab), "");
}

#[test]
fn another_projects_template_of_the_same_name_stays() {
    let lab = Lab::default();
    let template = |verb: &str, node: &str, vmid: u32| {
        let variables = format!("-var template_name=base -var target_node={node} -var template_vm_id={vmid}");
        lab.sh(&format!("pvepipe template {verb} {variables}"))
    };
    template("apply", "pve1", 9100).ok();
    lab.without_writes(|| {
        template("destroy -auto-approve", "pve2", 9200).exits(1).says("is not VM 9200, and is on pve1, not pve2");
        template("destroy -auto-approve", "pve1", 9200).exits(1).says("pve-vm list --stack");
    });
    template("destroy -auto-approve", "pve1", 9100).ok();
    assert_eq!(listed(&lab), "");
}

#[test]
fn another_projects_vm_of_the_same_name_is_neither_stopped_nor_destroyed() {
    let lab = lab_with(&db(addressed("10.0.0.5")));
    add_template(&lab, "pve2", 9100, json!({}));
    let theirs = with(db(addressed("10.0.0.6")), json!({"node": "pve2", "template": 9100}));
    let differences = "is on pve1, not pve2, and was not built from template 9100, and has the address 10.0.0.5";
    lab.without_writes(|| {
        for verb in ["destroy", "replace -health true", "restart -health true -target db"] {
            lab.pipe(&theirs, &format!("pvepipe vms {verb} -auto-approve")).exits(1).says(differences);
        }
        lab.pipe(&theirs, "pve-vm stop").fails("not_ours");
        lab.pipe(&db(json!({"node": "pve2", "template": 9100})), "pve-vm destroy").fails("not_ours");
    });
    lab.sh("pve-vm list --stack default --name db | pvepipe vms destroy -auto-approve").ok();
    assert_eq!(listed(&lab), "");
}

#[test]
fn a_vm_that_was_migrated_or_is_outdated_still_goes() {
    let (migrated, outdated) = (json!({"node": "pve2"}), with(addressed("10.0.0.6"), json!({"template": 9100})));
    for difference in [migrated, outdated, json!({"node": "pve2", "template": 9100})] {
        let lab = lab_with(&db(addressed("10.0.0.5")));
        lab.pipe(&with(db(addressed("10.0.0.5")), difference), "pvepipe vms destroy -auto-approve").ok();
        assert_eq!(listed(&lab), "");
    }
}

#[test]
fn a_vm_that_was_made_while_the_question_waited_stays() {
    let (lab, b) = (lab_with(&db(json!({}))), web(json!({"name": "b"})));
    lab.write("both.json", json!([db(json!({})), b]).to_string());
    let run = confirmed_after(&lab, "pvepipe vms destroy both.json", || drop(lab.apply(&b).ok()));
    run.says("1 to destroy").fails("conflict");
    assert_eq!(listed(&lab), "default/b");
}

#[test]
fn a_disk_that_was_added_while_the_question_waited_stays() {
    let lab = lab_with(&db(json!({})));
    let add_a_disk = || drop(lab.on_vm("POST", "db", "/config", json!({"virtio5": "local-lvm:1"})));
    confirmed_after(&lab, "pvepipe vms destroy db.json", add_a_disk).fails("conflict");
    assert!(lab.vm("db").1.running);
}

#[test]
fn a_vm_that_was_replaced_while_the_question_waited_is_not_replaced_again() {
    let lab = lab_with(&db(json!({})));
    let asking = REPLACE_DB.replace(" -auto-approve", "");
    confirmed_after(&lab, &asking, || drop(lab.sh(REPLACE_DB).ok())).fails("conflict");
    assert_eq!(lab.vm("db").1.boots, 2);
}
