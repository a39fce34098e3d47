//! Plan, preflight and apply are the same stages, and what one stage tells the next never hides a difference.

use std::collections::BTreeSet;

use pve_sim::{Storage, StorageKind};
use pvepipe_e2e::{Lab, Run, Web};
use pvepipe_stages::pipeline::{self, Pipeline};
use serde_json::{Value, json};

use crate::every_flow::{flows, furnish};
use crate::fixtures::{add_template, imported, user_data, web};

/// Each VM's changes, without the old values, which for a new VM only Proxmox knows.
fn operations(run: &Run) -> BTreeSet<String> {
    let of_record = |record: &Value| {
        let changes = record["status"]["changes"].as_array().unwrap().iter();
        let changes = changes.map(|change| json!([change["action"], change["setting"], change["after"]]));
        format!("{} {}", record["name"], Value::from_iter(changes))
    };
    run.records().iter().map(of_record).collect()
}

#[test]
fn apply_sends_the_operations_that_plan_has_described() {
    for flow in flows(&Web::start()) {
        let lab = Lab::default();
        furnish(&lab);
        let plan = lab.without_writes(|| lab.sh(&format!("pvepipe {}", flow.line("plan"))).ok());
        let applied = lab.sh(&format!("pvepipe {}", flow.line("apply"))).ok();
        assert_eq!(operations(&plan), operations(&applied), "{}", flow.name);
    }
}

/// Makes a checkout in which each stage's tool writes its command to `passed`, once the stage before it has ended.
const LOGGING_CHECKOUT: &str = r#"
    built=$(dirname "$(command -v pve-vm)")
    mkdir -p copy/target/debug
    touch copy/Cargo.toml
    cp -R "$EXAMPLES/../scripts" copy
    ln -s "$built"/{ci-render,tfvars,pve-check,pve-guard,pve-report,pve-roll} copy/target/debug
    for tool in pve-image pve-clone pve-vm pve-disk pve-seed; do
        printf '%s\n' '#!/bin/bash' 'input=$(cat)' "echo $tool \"\$@\" >>~/passed" \
            "exec '$built/$tool' \"\$@\" <<<\"\$input\"" >copy/target/debug/$tool
        chmod +x copy/target/debug/$tool
    done"#;

/// The commands that a record has passed in the real run of a verb.
fn commands_passed(lab: &Lab, verb: &str) -> Vec<String> {
    lab.sh(&format!("rm -f passed; env -u CARGO_TARGET_DIR copy/scripts/pvepipe vms {verb} vm.json")).ok();
    let passed = lab.read("passed");
    // The image stage is run in two halves.
    let commands = passed.lines().filter(|line| !line.contains("--dry-run") && !line.contains("--finish"));
    let without_flags =
        |line: &str| line.replace(" --no-wait", "").replace(" --upload-seed", "").replace(" --target=web1", "");
    commands.map(without_flags).collect()
}

#[test]
fn the_flows_run_the_stages_in_the_order_that_preflight_predicts() {
    let commands = |pipeline: Pipeline| Vec::from_iter(pipeline.iter().map(|stage| stage.command()));
    let lab = Lab::default();
    lab.sh(LOGGING_CHECKOUT).ok();
    lab.write("vm.json", web(json!({})).to_string());
    assert_eq!(commands_passed(&lab, "apply"), commands(pipeline::apply(false, false)));
    let replace = "replace -auto-approve -health true -target web1";
    assert_eq!(commands_passed(&lab, replace), commands(pipeline::replace()));
}

#[test]
fn with_nothing_to_do_only_preflight_reads_a_vm_and_only_once() {
    let lab = Lab::default();
    let records = json!([web(user_data("nginx")), imported(json!({"cores": 2}))]);
    lab.apply(&records).ok();
    for verb in ["plan", "apply"] {
        lab.take_writes();
        let run = lab.pipe(&records, &format!("pvepipe vms {verb} -v")).ok().notes_that("seed", "cannot migrate");
        for name in ["web1", "db1"] {
            let of_the_vm = format!("/qemu/{}/", lab.vm(name).0);
            assert_eq!(lab.requests().iter().filter(|request| request.path.contains(&of_the_vm)).count(), 1);
        }
        let mut calls = run.stderr.lines().filter(|line| line.contains("GET /"));
        assert!(calls.all(|line| line.starts_with("pve-check")), "{}", run.stderr);
        assert!(run.records().iter().all(|record| record["status"]["settled"].is_null()));
    }
}

#[test]
fn a_saved_or_an_edited_record_never_hides_a_difference() {
    let lab = Lab::default();
    let record = web(json!({"cores": 2}));
    lab.apply(&record).ok();
    let checked = lab.pipe(&record, "PVEPIPE_RUN=1 pve-check").ok().records().remove(0);
    assert!(checked["status"]["settled"].is_object());
    lab.on_vm("PUT", "web1", "/config", json!({"cores": 3}));
    for (pipe, is_read_again) in [
        ("PVEPIPE_RUN=1 pve-vm ensure --dry-run", false),
        ("pve-vm ensure --dry-run", true),
        ("PVEPIPE_RUN=2 pve-vm ensure --dry-run", true),
        ("jq '.on_boot = true' | PVEPIPE_RUN=1 pve-vm ensure --dry-run", true),
        ("export PVEPIPE_RUN=1; pve-vm start --dry-run | pve-vm ensure", true),
        ("PVEPIPE_RUN=1 pvepipe vms plan", true),
    ] {
        let changes = lab.pipe(&checked, pipe).ok().changes();
        assert_eq!(changes.iter().any(|change| change["setting"] == "cores"), is_read_again, "{pipe}");
    }
}

#[test]
fn a_verbs_help_has_its_own_options_and_an_example() {
    let lab = Lab::default();
    for (verb, has, lacks) in [
        ("plan", "-detailed-exitcode", "-health"),
        ("replace", "-health", "-adopt"),
        ("destroy", "-auto-approve", "-health"),
    ] {
        let help = lab.sh(&format!("pvepipe k3s {verb} --help")).ok().stdout;
        let example = help.split_once("Example").unwrap().1;
        assert!(
            help.contains(has) && !help.contains(lacks) && example.contains(&format!("pvepipe k3s {verb}")),
            "{help}"
        );
    }
}

#[test]
fn the_clone_that_carries_a_root_disk_to_its_node_needs_no_bridge_and_no_lasting_space() {
    let lab = Lab::with_cluster(|cluster| {
        cluster.storages.push(Storage { capacity_gib: 70, ..Storage::new("thick", StorageKind::Lvm, &["images"]) });
    });
    for (vmid, bridge) in [(9100, "vmbr0"), (9101, "only-on-pve1")] {
        let root = format!("thick:base-{vmid}-disk-0,size=10G");
        add_template(
            &lab,
            "pve1",
            vmid,
            json!({"scsi0": root, "net0": format!("virtio=BC:24:11:00:00:99,bridge={bridge}")}),
        );
    }
    let vms =
        |template: u32| json!(["a", "b", "c"].map(|name| json!({"name": name, "node": "pve2", "template": template})));
    lab.apply(&vms(9100)).ok();
    lab.pipe(&vms(9101), "pve-check --replace").ok();
}
