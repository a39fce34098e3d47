//! Every run ends, its report keeps the cause and Proxmox's warnings, and each hint leads to something that works.

use pve_sim::{Effect, Fault, Grant, TagAccess, TagPolicy};
use pvepipe_e2e::{Lab, qcow2};
use serde_json::{Value, json};

use crate::fixtures::{add_template, grants, imported, web, with_role_for};

#[test]
fn the_grant_in_a_hint_goes_to_the_user_whose_privileges_the_printed_token_shares() {
    let lab = Lab::default();
    let role = with_role_for(&lab, &web(json!({})));
    let run = lab.pipe(&web(json!({"memory_mib": 1024})), &format!("{role}; pvepipe vms plan")).fails("forbidden");
    let hint = run.records()[0]["status"]["error"]["hint"].as_str().unwrap().to_owned();
    let commands: Vec<_> = hint.lines().filter(|line| !line.starts_with('#')).collect();
    let user = role.split(['\'', '!']).nth(1).unwrap();
    assert!(commands[0].ends_with(&format!("--users '{user}'")) && commands[1].contains("--tokens"), "{hint}");
    let granted = grants(&commands[0].replace("; ", "\n").replace(" --roles", " --users U --roles"));
    assert!(["VM.Config.Memory", "VM.Clone"].iter().all(|name| granted[0].privileges.contains(&name.to_string())));
}

#[test]
fn a_large_upload_that_is_refused_is_forbidden_and_sent_once() {
    let lab = Lab::default();
    lab.write("a.qcow2", qcow2(2, 1));
    let token = lab.add_token(vec![Grant::new("/storage/local", &["Datastore.AllocateSpace"])]);
    let script = format!("truncate -s 30M a.qcow2; PROXMOX_VE_API_TOKEN='{token}' pve-image");
    let run = lab.pipe(&json!({"node": "pve1", "image": {"path": "a.qcow2"}}), &script).fails("forbidden");
    run.says("lacks Datastore.AllocateTemplate on /storage/local");
    assert_eq!(lab.take_writes().len(), 1);
}

#[test]
fn a_refused_tag_points_to_the_tag_policy() {
    let lab = Lab::default();
    lab.set_tag_policy(TagPolicy { user_allow: TagAccess::None, ..TagPolicy::default() });
    let run = lab.apply(&web(json!({"tags": ["prod"]}))).fails("forbidden").says("User Tag Access");
    assert!(!run.stderr.contains("print-role"));
}

#[test]
fn a_paused_vm_is_not_said_to_have_ignored_the_shutdown() {
    let lab = Lab::default();
    lab.apply(&web(json!({}))).ok();
    lab.set_paused(lab.vm("web1").0, true);
    let run = lab.pipe(&web(json!({})), "pve-vm destroy").ok().notes_that("power", "was paused");
    assert!(!run.stdout.contains("120 s"));
}

#[test]
fn destroy_names_the_replicas_that_stay_before_it_asks() {
    let lab = Lab::default();
    let record = web(json!({"clone": {"storage": "local-zfs"}}));
    lab.apply(&record).ok();
    let vmid = lab.vm("web1").0;
    lab.add_replication_job(vmid, "pve2");
    let run = lab.without_writes(|| lab.pipe(&record, "pvepipe vms destroy").exits(1).says("needs a confirmation"));
    run.says(&format!("its replication job {vmid}-0 goes too, but its replicas stay on pve2"));
}

#[test]
fn a_start_without_an_efi_disk_keeps_its_warning() {
    let lab = Lab::default();
    add_template(&lab, "pve1", 9100, json!({}));
    lab.apply(&web(json!({"template": 9100, "options": {"bios": "ovmf"}})))
        .ok()
        .notes_that("power", "no efidisk configured");
}

#[test]
fn so_does_every_other_task_of_a_vm() {
    let elsewhere = web(json!({"node": "pve2", "disks": [{"size_gib": 8}]}));
    for (method, path, record, verb) in [
        ("POST", "*/clone", &elsewhere, "pve-clone"),
        ("POST", "*/migrate", &elsewhere, "pve-clone"),
        ("PUT", "*/resize", &elsewhere, "pve-clone | pve-disk"),
        ("POST", "*/template", &elsewhere, "pve-clone | pve-disk | pve-vm template"),
        ("POST", "*/shutdown", &elsewhere, "pvepipe vms apply | pve-vm stop"),
        ("POST", "*/qemu", &imported(json!({})), "pvepipe vms apply"),
        ("POST", "*/config", &imported(json!({})), "pvepipe vms apply"),
    ] {
        let lab = Lab::default();
        lab.inject(Fault::on(method, path, Effect::WarnTask("mind the gap".into())));
        assert!(json!(lab.pipe(record, verb).ok().notes()).to_string().contains("mind the gap"), "{path}");
    }
}

#[test]
fn a_config_without_a_digest_ends_in_an_error_after_a_few_reads() {
    let lab = Lab::default();
    lab.apply(&web(json!({}))).ok();
    let mut rows = lab.on_vm("GET", "web1", "/pending", Value::Null);
    rows.as_array_mut().unwrap().retain(|row| row["key"] != "digest");
    let (headers, body) = (vec![("Content-Type".into(), "application/json".into())], json!({"data": rows}).to_string());
    for verb in ["ensure", "destroy"] {
        let stripped = Effect::Raw { status: 200, headers: headers.clone(), body: body.clone().into() };
        lab.clear_faults();
        let reads = lab.inject(Fault::on("GET", &format!("*/{}/pending", lab.vm("web1").0), stripped).always());
        let script = format!("PVEPIPE_RETRY_TIMEOUT=0.1 timeout 60 pve-vm {verb}");
        lab.without_writes(|| {
            lab.pipe(&web(json!({"cores": 3})), &script).fails("not_proxmox").says("without its digest")
        });
        assert!(reads.fired() < 10);
    }
}

#[test]
fn a_restart_lets_proxmoxs_cleanup_pass_before_it_starts_the_vm() {
    // At this scale the cleanup comes within 0.3 s of a stop, and would hold the lock for 6 s.
    let lab = Lab::with(|options| options.time_scale = 0.2);
    lab.apply(&web(json!({}))).ok();
    lab.pipe(&web(json!({})), "pvepipe vms restart -auto-approve -health true -target web1").ok();
    let writes = lab.take_writes();
    assert!(writes.iter().all(|write| write.status == 200), "{writes:#?}");
}
