//! `pve-image`.

use pve_sim::{Content, Effect, Fault, Grant};
use pvepipe_e2e::{Lab, Web, qcow2};
use serde_json::{Value, json};

use crate::fixtures::{add_nfs, digest, imported, kill_after};

fn image(lab: &Lab, image: Value) -> pvepipe_e2e::Run {
    lab.pipe(&json!({"node": "pve1", "image": image}), "pve-image")
}

fn stored(lab: &Lab) -> Vec<(String, Vec<u8>)> {
    lab.snapshot().files.into_iter().map(|file| (file.volid, file.bytes.unwrap().to_vec())).collect()
}

#[test]
fn many_records_cost_one_transfer_a_storage_and_a_changed_file_is_not_fetched_again() {
    let (lab, web) = (Lab::with_cluster(add_nfs), Web::start());
    let url = web.serve("jammy.img", qcow2(2, 1));
    let wanting = |node, storage| json!({"node": node, "image": {"url": url, "storage": storage}});
    let records =
        json!([wanting("pve1", "nfs"), wanting("pve2", "nfs"), wanting("pve1", "local"), wanting("pve1", "local")]);
    let run = lab.pipe(&records, "pve-check | pve-image --jobs 1").ok();
    assert_eq!(run.records()[1]["status"]["image"], "nfs:import/jammy.qcow2");
    assert_eq!(lab.take_writes().len(), 2);
    web.serve("jammy.img", qcow2(2, 2));
    lab.without_writes(|| lab.pipe(&records, "pve-image").ok());
    assert!(stored(&lab).iter().all(|(_, bytes)| *bytes == qcow2(2, 1)));
}

#[test]
fn a_checksum_is_a_digest_or_a_sums_file_and_a_mismatch_stores_nothing() {
    let (lab, web) = (Lab::default(), Web::start());
    for transfer in ["node", "upload"] {
        let (name, bytes) = (format!("{transfer}.qcow2"), qcow2(2, 1));
        let url = web.serve(&name, bytes.clone());
        let before = stored(&lab);
        image(&lab, json!({"url": url, "transfer": transfer, "checksum": digest(&lab, "sha256sum", b"other")}))
            .fails("checksum_mismatch");
        assert_eq!(stored(&lab), before);
        let sums = web.serve("SHA512SUMS", format!("{}  {name}\n", digest(&lab, "sha512sum", &bytes)));
        image(&lab, json!({"url": url, "transfer": transfer, "checksum": sums})).ok();
        assert_eq!(stored(&lab).len(), before.len() + 1);
    }
}

#[test]
fn a_packed_image_is_unpacked_here_and_uploaded() {
    let web = Web::start();
    for (packer, suffix) in [("gzip", "gz"), ("xz", "xz"), ("zstd", "zst")] {
        let lab = Lab::default();
        lab.write("a.img", qcow2(2, 7));
        lab.sh(&format!("{packer} <a.img >packed")).ok();
        image(&lab, json!({"url": web.serve(&format!("a.img.{suffix}"), std::fs::read(lab.path("packed")).unwrap())}))
            .ok();
        let [(volume, bytes)] = &stored(&lab)[..] else { panic!() };
        assert!(
            volume.starts_with("local:import/a.pvepipe-4096-") && volume.ends_with(".qcow2") && *bytes == qcow2(2, 7)
        );
    }
}

#[test]
fn this_machine_fetches_what_the_node_cannot_or_may_not() {
    let web = Web::start();
    let url = web.serve("a.qcow2", qcow2(2, 1));
    let cut_off = Lab::default();
    cut_off.set_reaches_urls("pve1", false);
    let forbidden = Lab::with_cluster(|cluster| {
        let grants = cluster.least_privileges().into_iter().filter(|grant: &Grant| !grant.path.starts_with("/nodes"));
        cluster.token_acl = Some(grants.collect());
    });
    for lab in [cut_off, forbidden] {
        image(&lab, json!({"url": url, "transfer": "node"})).exits(1);
        image(&lab, json!({"url": url})).ok().says("so this machine will");
        assert_eq!(stored(&lab)[0].1, qcow2(2, 1));
    }
}

#[test]
fn a_failed_download_shows_the_cause_from_its_log() {
    image(&Lab::default(), json!({"url": Web::start().url("gone.qcow2")})).fails("image_failed").says("404");
}

#[test]
fn a_file_is_stored_as_what_it_is_and_half_an_upload_is_never_used() {
    let lab = Lab::default();
    lab.write("disk.raw", qcow2(2, 1));
    lab.add_file("pve1", "local:import/disk.pvepipe-4096-00000000.qcow2", &qcow2(2, 1)[..100]);
    let record = imported(json!({"image": {"path": "disk.raw"}}));
    lab.apply(&record).ok();
    let root = lab.snapshot().disk(lab.vm("db1").0, "scsi0").unwrap().content.clone();
    assert!(matches!(root, Content::Image { file, .. } if file.ends_with(".qcow2") && !file.contains("-00000000")));
    lab.without_writes(|| lab.pipe(&record, "pve-image").ok());
}

#[test]
fn a_download_that_another_run_has_begun_is_awaited() {
    let (lab, web) = (Lab::default(), Web::start());
    let url = web.serve("a.qcow2", qcow2(2, 1));
    lab.inject(Fault::on("POST", "*/download-url", Effect::HangTask));
    lab.pipe(&json!({"node": "pve1", "image": {"url": url}}), "PVEPIPE_TASK_TIMEOUT=0.2 pve-image").fails("timeout");
    lab.inject(Fault::on("GET", "*/status", Effect::before(|sim, _| sim.resume_tasks())).always());
    lab.without_writes(|| image(&lab, json!({"url": url})).ok());
}

#[test]
fn two_images_may_not_share_a_file_name() {
    let wanting = |folder| json!({"node": "pve1", "image": {"url": format!("https://example.lan/{folder}/a.qcow2"), "transfer": "node"}});
    Lab::default()
        .pipe(&json!([wanting("v1"), wanting("v2")]), "pve-image")
        .fails("invalid_record")
        .says("image.file_name");
}

/// Bounded, for when a download is held and nothing goes on meanwhile.
const APPLY: &str = "PVEPIPE_TASK_TIMEOUT=60 pvepipe vms apply";

/// The next download says that it is arriving, and then stands still until the tasks are resumed.
fn hold_the_download(lab: &Lab) {
    let body = json!({"data": [{"n": 1, "t": "Length: 4096 (4.0K)"}]}).to_string().into();
    let headers = vec![("Content-Type".into(), "application/json".into())];
    lab.inject(Fault::on("POST", "*/download-url", Effect::HangTask));
    lab.inject(Fault::on("GET", "*/log", Effect::Raw { status: 200, headers, body }));
}

#[test]
fn a_vm_is_made_while_its_image_arrives_and_a_download_that_breaks_off_is_named() {
    let lab = Lab::default();
    hold_the_download(&lab);
    let break_off = |sim: &pve_sim::Handle, _: &_| {
        let download = sim.requests().into_iter().find_map(|request| request.task).unwrap();
        sim.admin("DELETE", &format!("/nodes/pve1/tasks/{download}"), Value::Null).unwrap();
    };
    lab.inject(Fault::on("POST", "*/qemu", Effect::after(break_off)));
    let failed = lab
        .pipe(&imported(json!({})), APPLY)
        .fails("image_failed")
        .says("received interrupt")
        .says("waiting for its image");
    assert_eq!(failed.records()[0]["status"]["image"], Value::Null);
    assert_eq!((lab.vm("db1").1.boots, lab.snapshot().files.len()), (0, 0));

    let run = lab.apply(&imported(json!({}))).ok();
    assert_eq!(run.records()[0]["status"]["download"], Value::Null);
    assert_eq!((lab.vm("db1").1.boots, lab.snapshot().files.len()), (1, 1));
}

#[test]
fn a_run_that_is_killed_while_the_image_arrives_is_finished_with_that_same_download() {
    let lab = Lab::default();
    hold_the_download(&lab);
    lab.write("db1.json", imported(json!({})).to_string());
    kill_after(&lab, &format!("{APPLY} db1.json"), "POST", "*/qemu");
    assert_eq!(lab.snapshot().files.len(), 0);
    lab.inject(Fault::on("GET", "*:download:*/status", Effect::before(|sim, _| sim.resume_tasks())).always());
    lab.sh("pvepipe vms apply db1.json").ok();
    assert_eq!(lab.take_writes().iter().filter(|write| write.path.ends_with("/download-url")).count(), 1);
    assert_eq!(lab.vm("db1").1.boots, 1);
}

#[test]
fn a_download_with_a_checksum_is_not_left_to_itself() {
    // The download that the simulator makes up then takes eight seconds.
    let lab = Lab::with(|options| options.time_scale = 2.0);
    let wanting = |node: &str, name: &str, checksum: Value| {
        let image =
            json!({"url": format!("https://images.example.lan/{name}"), "transfer": "node", "checksum": checksum});
        imported(json!({"name": node, "node": node, "image": image}))
    };
    let records = json!([wanting("pve1", "a.qcow2", Value::Null), wanting("pve2", "a.qcow2", json!("ab".repeat(32))),]);
    let run = lab.pipe(&records, "pve-image --no-wait | jq -r 'select(.status.download).node'").ok();
    assert_eq!(run.stdout, "pve1\n");
}

#[test]
fn each_record_is_held_to_its_own_checksum() {
    let (lab, web) = (Lab::default(), Web::start());
    let wanting =
        |checksum| json!({"node": "pve1", "image": {"url": web.serve("a.qcow2", qcow2(2, 1)), "checksum": checksum}});
    let run = lab.pipe(&json!([wanting(None), wanting(Some("ab".repeat(32)))]), "pve-image --jobs 1").exits(1);
    assert_eq!(run.records()[0]["status"]["image"], "local:import/a.qcow2");
    assert_eq!(run.codes(), ["checksum_mismatch"]);
}

#[test]
fn this_machine_takes_over_whatever_wgets_last_words_were_and_no_signature_is_shown() {
    let web = Web::start();
    let url = web.serve("a.qcow2", qcow2(2, 1));
    for (words, is_tried_here) in [
        ("Connecting to h:443... failed: Connection refused.", true),
        ("ERROR: The certificate of 'h' doesn't have a known issuer.", true),
        ("Location: /cdn?sig=hunter2 [following] Giving up.", true),
        ("exit code 8", false),
        ("received interrupt", false),
    ] {
        let lab = Lab::default();
        lab.inject(Fault::on("POST", "*/download-url", Effect::fail_task(&format!("download failed: {words}"))));
        let run = image(&lab, json!({"url": url})).exits((!is_tried_here).into());
        assert_eq!(stored(&lab).len(), usize::from(is_tried_here), "{words}");
        assert!(!format!("{run:?}").contains("hunter2"));
    }
}

#[test]
fn a_download_that_fails_after_the_vm_was_made_is_still_taken_over() {
    let (lab, web) = (Lab::default(), Web::start());
    hold_the_download(&lab);
    lab.inject(Fault::on("POST", "*/qemu", Effect::after(|sim, _| sim.resume_tasks())));
    let url = web.serve("raw.qcow2", [&[0; 510][..], &[0x55, 0xAA], &[0; 3584]].concat());
    let run = lab.pipe(&imported(json!({"image": {"url": url}})), APPLY).ok();
    let said_at = |text| run.stderr.find(text).unwrap_or_else(|| panic!("no {text:?} in {}", run.stderr));
    assert!(said_at("creating VM") < said_at("so this machine will"));
    assert_eq!(lab.vm("db1").1.boots, 1);
}

#[test]
fn an_image_far_larger_than_the_memory_allowed_is_verified_unpacked_and_uploaded() {
    let lab = Lab::default();
    lab.write("a.qcow2", qcow2(2, 1));
    lab.sh("truncate -s 192M a.qcow2; gzip -1 a.qcow2").ok();
    let checksum = digest(&lab, "sha256sum", &std::fs::read(lab.path("a.qcow2.gz")).unwrap());
    let record = json!({"node": "pve1", "image": {"path": "a.qcow2.gz", "checksum": checksum}});
    lab.pipe(&record, "ulimit -d 65536; pve-image").ok();
    assert_eq!(lab.snapshot().files[0].size, 192 << 20);
}
