//! Input that has plainly gone wrong stops every verb that writes, before its first write.

use pvepipe_e2e::Lab;
use serde_json::json;

use crate::fixtures::{SITE, WITNESS, db, lab_with};

#[test]
fn a_variables_file_that_came_out_empty_stops_every_verb_that_reaches_the_cluster() {
    let lab = Lab::default();
    lab.write("terraform.tfvars", "");
    lab.write("blank.tfvars", "\u{feff}\r\n");
    lab.sh("pvepipe k3s apply -var node_count=1").ok();
    lab.without_writes(|| {
        for verb in ["plan", "apply", "destroy -auto-approve", "replace -auto-approve", "restart -auto-approve"] {
            lab.sh(&format!("pvepipe k3s {verb} -q -var-file <(false)")).exits(1).says("/dev/fd/").says("is empty");
        }
        lab.sh("pvepipe k3s destroy -auto-approve -var-file blank.tfvars")
            .exits(1)
            .says("blank.tfvars: error: is empty");
        lab.sh("pvepipe k3s records -var-file <(false)").ok().says("warning: is empty");
        for file in ["<(echo '# nothing')", "<(echo '{}')", "/dev/null", "terraform.tfvars"] {
            lab.sh(&format!("pvepipe k3s apply -var node_count=1 -var-file {file}")).ok();
        }
    });
}

#[test]
fn a_file_of_records_that_came_out_empty_stops_them_too() {
    let lab = lab_with(&db(json!({})));
    lab.without_writes(|| {
        for verb in ["apply", "destroy -auto-approve -target db", "restart -auto-approve -health true -target db"] {
            lab.sh(&format!("pvepipe vms {verb} db.json <(false)")).exits(1).says("holds no records");
        }
        lab.sh("pvepipe vms apply db.json <(echo '[]')").ok();
    });
}

#[test]
fn a_misspelt_variable_does_not_leave_the_default_in_force() {
    let lab = Lab::default();
    lab.sh(&format!("pvepipe site apply {SITE}")).ok();
    let destroy = format!("pvepipe site destroy -q -auto-approve {SITE}");
    lab.without_writes(|| {
        for name in ["create_site", "Create_Sites", "create-sites", "craete_site"] {
            lab.write("one.tfvars", format!("{name} = [\"west\"]"));
            let run = lab.sh(&format!("{destroy} -var-file one.tfvars")).exits(1);
            run.says("one.tfvars:1").says("did you mean `create_sites`?");
        }
        lab.sh(&format!("TF_VAR_create_site='[\"west\"]' {destroy}")).exits(1).says("TF_VAR_create_site");
    });
}

#[test]
fn a_variable_that_is_meant_for_something_else_only_warns() {
    let lab = Lab::default();
    lab.write("shared.tfvars", "raft_bootstrap = true\ncloudflare_zone = \"a\"\n");
    let run = lab.sh(&format!("pvepipe witness plan {WITNESS} -var-file shared.tfvars")).ok();
    assert!(!run.says("no variable `raft_bootstrap`").says("no variable `cloudflare_zone`").stderr.contains("did you"));

    // One letter from `cores`, but declared by a flow of the user's.
    lab.sh("mkdir -p flows/mine").ok();
    lab.write("flows/mine/variables.json", json!({"variables": {"core": {"type": "string"}}}).to_string());
    let plan = format!("pvepipe witness plan {WITNESS} -var-file <(echo 'core = 1')");
    lab.sh(&plan).exits(1);
    lab.sh(&format!("PVEPIPE_FLOW_PATH=flows {plan}")).ok();
}
