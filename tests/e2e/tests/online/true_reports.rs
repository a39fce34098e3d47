//! The report and the exit status say what happened, and a preflight's verdict is the run's.

use pve_sim::{Effect, Fault};
use pvepipe_e2e::{Lab, Web};
use serde_json::json;

use crate::fixtures::{QFENCE, REPLACE_DB, db, halted_lab, imported, lab_with, refused, web};

#[test]
fn a_plans_records_are_refused_by_the_verbs_that_write() {
    let lab = lab_with(&db(json!({})));
    lab.without_writes(|| {
        lab.sh("pvepipe vms plan db.json >p.json; pvepipe vms plan p.json").ok();
        for verb in
            ["apply", "destroy -auto-approve", "replace -auto-approve -target db", "restart -auto-approve -target db"]
        {
            lab.sh(&format!("pvepipe vms {verb} p.json")).exits(1).says("db is from a plan");
        }
    });
}

#[test]
fn the_plan_for_finishing_a_halted_roll_shows_only_what_that_will_do() {
    let lab = halted_lab();
    lab.write("db.json", db(json!({"memory_mib": 8192})).to_string());
    assert!(!lab.sh(REPLACE_DB).ok().notes_that("vm", "only finishes its replace").stderr.contains("-> 8192"));

    let lab = halted_lab();
    lab.write("db.json", db(json!({"memory_mib": 8192})).to_string());
    lab.sh(&format!("{REPLACE_DB} -again")).ok().says("2048 -> 8192");
    assert_eq!(lab.config("db")["memory"], "8192");
}

#[test]
fn a_halted_roll_is_not_a_finished_stack() {
    let lab = halted_lab();
    assert_eq!(lab.sh("pvepipe vms plan -detailed-exitcode db.json").exits(2).note("vm")["code"], "unfinished_roll");
    lab.sh("pvepipe vms plan db.json; pvepipe vms apply db.json").ok().says("left to its roll");
    lab.sh(&format!("{REPLACE_DB}; pvepipe vms plan -detailed-exitcode db.json")).ok();
}

#[test]
fn a_vm_that_a_roll_never_touched_is_not_reported_as_rolled() {
    let lab = lab_with(&db(json!({})));
    assert_eq!(lab.sh(&format!("{REPLACE_DB} -before false")).fails("command_failed").changes().len(), 0);
}

#[test]
fn an_image_that_is_not_there_fails_as_an_image() {
    let (lab, server) = (Lab::default(), Web::start());
    let url = server.serve("there.qcow2", Vec::new()).replace("there", "gone");
    assert_eq!(lab.apply(&imported(json!({"image": {"url": url}}))).exits(1).codes(), ["image_failed"]);
}

#[test]
fn an_earlier_runs_report_hides_neither_growth_nor_half_a_clone() {
    let lab = Lab::default();
    lab.pipe(&db(json!({})), "pve-clone | pve-disk | jq '.disks[0].size_gib = 400' >saved.json").ok();
    for options in ["--dry-run", ""] {
        let changes = lab.sh(&format!("pve-disk {options} <saved.json")).ok().changes();
        assert!(changes.iter().any(|change| change["before"] == "40G" && change["after"] == "400G"), "{changes:#?}");
    }
    lab.on_vm("PUT", "db", "/config", json!({"delete": "scsi0"}));
    lab.sh("pve-clone <saved.json").fails("unfinished");
}

#[test]
fn print_role_refuses_a_target_that_matches_nothing() {
    Lab::default().pipe(&db(json!({})), "pve-check --print-role --target nosuch").exits(2).says("matches nothing");
}

#[test]
fn preflight_asks_for_the_right_to_start_exactly_when_something_will_start() {
    let lab = Lab::with_cluster(|cluster| {
        let mut grants = cluster.least_privileges();
        grants.iter_mut().for_each(|grant| grant.privileges.retain(|privilege| privilege != "VM.PowerMgmt"));
        cluster.token_acl = Some(grants);
    });
    lab.sh("pvepipe template apply -var target_node=pve1 -var template_vm_id=9100 -var template_name=t").ok();
    lab.pipe(&web(json!({})), "pve-clone").ok();
    refused(&lab, &web(json!({"cores": 3})), "forbidden").says("VM.PowerMgmt");
}

#[test]
fn variables_that_give_no_records_give_no_outputs() {
    let run = Lab::default().sh("pvepipe k3s output -var 'node_name_prefix=a b_' -var 'node_overrides={}'");
    assert_eq!(run.exits(1).stdout, "");
}

#[test]
fn a_step_blames_the_guest_only_for_what_happens_there() {
    let lab = Lab::default();
    let step = |step: &str| lab.sh(&format!("pvepipe qfence records {QFENCE} | pvepipe {step}")).codes()[0].clone();
    assert_eq!(["keyring nosuch", "tls nosuch", "quorum"].map(step), ["step_failed", "step_failed", "guest_failed"]);
}

#[test]
fn twenty_thousand_small_records_are_within_the_limit() {
    let records = r#"jq -nc 'range(20000) | {name: "vm\(.)", node: "pve1"}' | pve-report records | wc -l"#;
    assert_eq!(Lab::default().sh(records).ok().stdout.trim(), "20000");
}

#[test]
fn an_error_is_shown_once() {
    let lab = Lab::default();
    let count = |run: pvepipe_e2e::Run, text| run.exits(1).stderr.matches(text).count();
    assert_eq!(count(lab.pipe(&web(json!({"node": "pve9"})), "pvepipe vms plan"), "has no node pve9"), 1);
    lab.inject(Fault::on("POST", "*/clone", Effect::refuse(500, "out of luck")));
    assert_eq!(count(lab.apply(&web(json!({}))), "out of luck"), 1);
}

#[test]
fn the_others_health_is_checked_side_by_side() {
    let lab = Lab::default();
    let records = json!(["a", "b", "c", "d"].map(|name| web(json!({"name": name}))));
    lab.apply(&records).ok();
    // No check ends before all three have begun.
    let all_begun = "[ -e b ] && [ -e c ] && [ -e d ]";
    let health =
        format!("touch $PVEPIPE_NAME; for try in $(seq 1000); do {all_begun} && exit; sleep 0.02; done; false");
    lab.pipe(&records, &format!("pvepipe vms restart -auto-approve -target a -health-timeout 0 -health '{health}'"))
        .ok();
}

#[test]
fn a_target_is_not_reported_as_done_when_there_are_no_records() {
    for verb in ["plan", "apply"] {
        let run = Lab::default().pipe(&json!([]), &format!("pvepipe vms {verb} -target db"));
        run.exits(1).says("the target db matches nothing");
    }
}

#[test]
fn replacing_one_vm_fetches_its_image_for_no_other() {
    let lab = Lab::default();
    let vms = |release: u8| {
        let image = json!({"url": format!("https://images.example.lan/{release}.qcow2"), "transfer": "node"});
        json!(
            [("a", "pve1"), ("b", "pve2")]
                .map(|(name, node)| imported(json!({"name": name, "node": node, "image": image})))
        )
    };
    lab.apply(&vms(1)).ok();
    lab.take_writes();
    lab.pipe(&vms(2), "pvepipe vms replace -auto-approve -health true -target b").ok().says("1 changed");
    let writes = lab.take_writes();
    assert!(writes.iter().all(|write| write.path.starts_with("/nodes/pve2/")), "{writes:#?}");
}
