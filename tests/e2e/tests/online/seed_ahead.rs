//! A new VM's seed ISO travels while its disks are made.

use pve_sim::{Effect, Fault};
use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::{user_data, web};

const UP_TO_THE_DISKS: &str = "ci-render | pve-clone | pve-vm ensure | pve-disk --upload-seed";

fn record(package: &str) -> Value {
    let mut record = web(user_data(package));
    record["disks"] = json!([{"size_gib": 20}]);
    record
}

/// The seeds on the storages, as volumes.
fn seeds(lab: &Lab) -> Vec<String> {
    lab.settle();
    let volumes = lab.snapshot().files.into_iter().map(|file| file.volid);
    volumes.filter(|volume| volume.contains(":iso/")).collect()
}

#[track_caller]
fn has_only_the_attached_seed(lab: &Lab) -> String {
    let [seed] = &seeds(lab)[..] else { panic!("{:?}", seeds(lab)) };
    assert!(lab.config("web1").values().any(|value| value.starts_with(seed)));
    seed.clone()
}

#[test]
fn it_is_sent_before_the_disk_has_grown_and_only_once() {
    let lab = Lab::default();
    lab.inject(Fault::on("PUT", "*/resize", Effect::HangTask));
    lab.write("web.json", record("nginx").to_string());
    let job = lab.start("pvepipe vms apply web.json");
    lab.await_calls("/upload", 1);
    lab.await_calls("/resize", 1);
    lab.settle();
    lab.resume_tasks();
    let run = job.wait().run.ok();
    assert!(run.records()[0]["status"]["uploaded_seed"].is_null());
    assert_eq!(lab.take_writes().iter().filter(|request| request.path.ends_with("/upload")).count(), 1);
    has_only_the_attached_seed(&lab);
}

#[test]
fn a_disk_that_fails_leaves_no_seed_behind() {
    let lab = Lab::default();
    lab.inject(Fault::on("PUT", "*/resize", Effect::fail_task("the disk is on fire")));
    lab.pipe(&record("nginx"), UP_TO_THE_DISKS).fails("task_failed");
    assert!(lab.take_writes().iter().any(|request| request.path.ends_with("/upload")));
    assert_eq!(seeds(&lab), [""; 0]);
}

#[test]
fn an_upload_that_fails_is_left_to_the_seeds_own_stage() {
    let lab = Lab::default();
    lab.inject(Fault::on("POST", "*/upload", Effect::fail_task("the storage is on fire")));
    let with_disks = lab.pipe(&record("nginx"), UP_TO_THE_DISKS).ok().records().remove(0);
    assert!(with_disks["status"]["uploaded_seed"].is_null());
    lab.pipe(&with_disks, "pve-seed").ok();
    has_only_the_attached_seed(&lab);
}

#[test]
fn one_that_has_gone_or_is_of_other_user_data_is_not_attached() {
    for has_gone in [true, false] {
        let lab = Lab::default();
        let with_disks = lab.pipe(&record("nginx"), UP_TO_THE_DISKS).ok().records().remove(0);
        let uploaded = with_disks["status"]["uploaded_seed"].as_str().unwrap();
        let mut next = record(if has_gone { "nginx" } else { "caddy" });
        next["status"] = with_disks["status"].clone();
        if has_gone {
            let path = format!("/nodes/pve1/storage/local/content/{uploaded}");
            lab.admin("DELETE", &path, Value::Null).unwrap();
        }
        lab.pipe(&next, "ci-render | pve-seed").ok();
        assert_ne!(has_only_the_attached_seed(&lab), uploaded);
    }
}

#[test]
fn it_is_not_relied_on_once_another_run_has_attached_a_seed() {
    let lab = Lab::default();
    let with_disks = lab.pipe(&record("nginx"), UP_TO_THE_DISKS).ok().records().remove(0);
    let uploaded = with_disks["status"]["uploaded_seed"].as_str().unwrap();
    // The other run is about to remove it as a leftover.
    lab.inject(Fault::on("DELETE", "*/content/*", Effect::refuse(403, "Permission check failed")));
    lab.pipe(&record("caddy"), "ci-render | pve-seed").ok();
    assert!(seeds(&lab).iter().any(|seed| seed == uploaded));
    lab.pipe(&with_disks, "pve-seed").ok();
    assert_ne!(has_only_the_attached_seed(&lab), uploaded);
}

#[test]
fn a_dry_run_and_a_vm_that_has_booted_upload_nothing() {
    let lab = Lab::default();
    lab.pipe(&record("nginx"), "ci-render | pve-clone").ok();
    lab.without_writes(|| lab.pipe(&record("nginx"), "ci-render | pve-disk --upload-seed --dry-run").ok());
    lab.apply(&record("nginx")).ok();
    lab.pipe(&record("nginx"), "pve-seed eject").ok();
    lab.without_writes(|| lab.pipe(&record("nginx"), UP_TO_THE_DISKS).ok());
}
