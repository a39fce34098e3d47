//! A saved plan is carried out as it was shown, or not at all.

use pvepipe_e2e::{Lab, Web, qcow2};
use serde_json::{Value, json};

use crate::every_flow::{flows, furnish};
use crate::fixtures::{db, imported, lab_with, web};

const APPLY: &str = "pvepipe vms apply -plan saved";

/// A lab with a plan that changes one VM and makes another.
fn lab_with_a_plan() -> (Lab, Vec<Value>) {
    let lab = lab_with(&db(json!({})));
    let wanted = json!([db(json!({"tags": ["new"]})), web(json!({}))]);
    let shown = lab.without_writes(|| lab.pipe(&wanted, "pvepipe vms plan -json -out saved").ok()).changes();
    (lab, shown)
}

fn steps(changes: &[Value]) -> Vec<String> {
    changes.iter().map(|change| format!("{} {}", change["action"], change["setting"])).collect()
}

#[test]
fn it_is_applied_as_it_was_shown_whatever_the_file_says_now() {
    let (lab, shown) = lab_with_a_plan();
    lab.write("input.json", "[]");
    assert_eq!(steps(&lab.sh(APPLY).ok().changes()), steps(&shown));
    assert!(lab.config("db")["tags"].contains("new") && lab.vm("web1").1.running);
}

#[test]
fn nothing_is_written_once_one_of_its_vms_has_changed() {
    let edits: [fn(&Lab); 3] = [
        |lab| drop(lab.on_vm("PUT", "db", "/config", json!({"onboot": 1}))),
        |lab| drop(lab.on_vm("POST", "db", "/migrate", json!({"target": "pve2", "online": 1, "with-local-disks": 1}))),
        |lab| drop(lab.apply(&web(json!({"cores": 3}))).ok()),
    ];
    for edit in edits {
        let (lab, _) = lab_with_a_plan();
        edit(&lab);
        lab.without_writes(|| lab.sh(APPLY).fails("stale_plan"));
    }
}

#[test]
fn nothing_is_written_to_another_cluster() {
    let (lab, other) = (Lab::default(), Lab::default());
    lab.pipe(&web(json!({})), "pvepipe vms plan -out saved").ok();
    other.write("saved", lab.read("saved"));
    other.without_writes(|| other.sh(APPLY).exits(1).says("cluster"));
}

#[test]
fn a_file_that_is_no_whole_plan_of_this_flow_is_refused() {
    let (lab, _) = lab_with_a_plan();
    lab.without_writes(|| {
        lab.sh("pvepipe k3s apply saved").exits(1).says("a plan of the flow vms");
        lab.sh("pvepipe vms apply saved").exits(1).says("apply -plan saved");
        lab.sh("pvepipe vms apply -plan db.json").exits(1).says("no saved plan");
        lab.sh("pvepipe vms plan -out db.json db.json").exits(1).says("is no saved plan");
        lab.sh("sed '$d' saved >short; pvepipe vms apply -plan short").exits(1).says("cut short");
    });
}

#[test]
fn each_flows_plan_needs_no_variables_and_holds_no_secret() {
    let web = Web::start();
    for flow in flows(&web) {
        let lab = Lab::default();
        furnish(&lab);
        lab.sh(&format!("TF_VAR_proxmox_api_token=$PROXMOX_VE_API_TOKEN pvepipe {}", flow.line("plan -out saved")))
            .ok();
        assert!(!lab.read("saved").contains(lab.token().rsplit('=').next().unwrap()));
        lab.sh(&format!("env -u TF_VAR_ssh_authorized_key pvepipe {} apply -plan saved", flow.name)).ok();
        lab.sh(&format!("pvepipe {}", flow.line("status"))).ok();
    }
}

#[test]
fn a_flows_own_secret_is_left_out_and_given_again() {
    let lab = Lab::default();
    let secret = json!({"type": "string", "sensitive": true});
    lab.sh(&format!(
        r#"cp -R "$EXAMPLES/flows/web" own; jq '.variables.password = {secret}' own/variables.json >both
        mv both own/variables.json
        TF_VAR_password=hunter2 pvepipe ./own plan -var-file own/example.tfvars -out saved"#
    ))
    .ok();
    assert!(!lab.read("saved").contains("hunter2"));
    lab.sh("pvepipe ./own apply -plan saved").exits(1).says("password");
    lab.sh("TF_VAR_password=hunter2 pvepipe ./own apply -plan saved").ok();
}

#[test]
fn it_is_bound_to_the_contents_of_an_image_that_it_uploads() {
    let lab = Lab::default();
    lab.write("base.qcow2", qcow2(2, 1));
    lab.pipe(&imported(json!({"image": {"path": "base.qcow2"}})), "pvepipe vms plan -out saved").ok();
    lab.write("base.qcow2", qcow2(2, 2));
    lab.without_writes(|| lab.sh(APPLY).fails("stale_plan"));
    lab.write("base.qcow2", qcow2(2, 1));
    lab.sh(APPLY).ok();
}
