//! A VM is built from the bytes that its record names, or not at all.

use pve_sim::Content;
use pvepipe_e2e::{Lab, Web, qcow2};
use serde_json::{Value, json};

use crate::fixtures::{add_template, digest, imported, refused, web};

fn vm(name: &str, image: Value) -> Value {
    imported(json!({"name": name, "image": image}))
}

/// The filling of the image that the VM's root disk was made from.
fn built_from(lab: &Lab, name: &str) -> u8 {
    let snapshot = lab.snapshot();
    let Content::Image { file, .. } = &snapshot.disk(lab.vm(name).0, "scsi0").unwrap().content else { panic!() };
    let image = snapshot.files.iter().find(|image| image.volid.ends_with(file.as_str())).unwrap();
    *image.bytes.as_ref().unwrap().last().unwrap()
}

#[test]
fn a_second_image_with_the_same_file_name_gets_a_copy_of_its_own() {
    for (transfer, has_checksum) in [("node", true), ("node", false), ("upload", true), ("upload", false)] {
        let (lab, web) = (Lab::default(), Web::start());
        let release = |number: u8| json!({"url": web.serve(&format!("v{number}/os.qcow2"), qcow2(2, number)), "transfer": transfer});
        let mut second = release(2);
        second["checksum"] = json!(has_checksum.then(|| digest(&lab, "sha256sum", &qcow2(2, 2))));
        lab.apply(&vm("a", release(1))).ok();
        lab.apply(&vm("b", second.clone())).ok().notes_that("image", "gets a copy of its own");
        lab.apply(&vm("c", second)).ok();
        assert_eq!(lab.snapshot().files.len(), 2);
        lab.apply(&vm("d", release(1))).ok();
        assert_eq!(["a", "b", "c", "d"].map(|name| built_from(&lab, name)), [1, 2, 2, 1]);
    }
}

#[test]
fn a_digest_is_never_skipped_and_a_file_that_passes_is_not_fetched_again() {
    let (lab, web) = (Lab::default(), Web::start());
    let url = web.serve("os.qcow2", qcow2(2, 1));
    let with_digest_of = |bytes: &[u8]| json!({"url": url, "checksum": digest(&lab, "sha256sum", bytes)});
    lab.apply(&vm("a", json!({"url": url}))).ok();
    let plan = lab.without_writes(|| lab.pipe(&vm("b", with_digest_of(b"other")), "pvepipe vms plan").ok());
    plan.notes_that("image", "will be verified, and transferred anew if it differs");
    let run = lab.apply(&vm("b", with_digest_of(&qcow2(2, 1)))).ok().says("verifying");
    assert_eq!((&run.records()[0]["status"]["image"], web.heads().len()), (&json!("local:import/os.qcow2"), 1));
    assert!(run.changes().iter().all(|change| change["action"] != "transfer"));
    lab.apply(&vm("c", with_digest_of(b"other"))).fails("checksum_mismatch");
    assert!(lab.snapshot().named("c").is_empty() && lab.snapshot().files.len() == 1);
}

#[test]
fn a_file_that_no_vm_vouches_for_is_used_with_a_note() {
    let lab = Lab::default();
    lab.add_file("pve1", "local:import/base.qcow2", &qcow2(2, 1));
    lab.pipe(&imported(json!({})), "pvepipe vms plan").ok().notes_that("image", "is taken to be this image");
    lab.apply(&imported(json!({}))).ok();
    assert_eq!(lab.apply(&imported(json!({"name": "db2"}))).ok().notes(), [] as [Value; 0]);
}

#[test]
fn a_vm_vouches_only_for_the_file_that_it_was_built_from() {
    let (lab, web) = (Lab::default(), Web::start());
    let [first, second] = [1, 2].map(|number| web.serve(&format!("v{number}/os.qcow2"), qcow2(2, number)));
    lab.apply(&vm("a", json!({"url": first}))).ok();
    lab.apply(&vm("b", json!({"url": second, "checksum": digest(&lab, "sha256sum", &qcow2(2, 2))}))).ok();
    lab.pipe(&vm("a", json!({"url": first})), "pve-vm destroy").ok();
    lab.apply(&vm("c", json!({"url": second}))).ok();
    assert_eq!(built_from(&lab, "c"), 2);

    lab.add_file("pve2", "local:import/os.qcow2", &qcow2(2, 1));
    let elsewhere = imported(json!({"name": "d", "node": "pve2", "image": {"url": second}}));
    lab.pipe(&elsewhere, "pvepipe vms plan").ok().notes_that("image", "is taken to be this image");
}

#[test]
fn an_upload_under_the_plain_name_still_serves_a_machine_that_lacks_the_file() {
    let lab = Lab::default();
    lab.write("os.qcow2", qcow2(2, 1));
    lab.apply(&vm("a", json!({"path": "os.qcow2"}))).ok();
    lab.sh("rm os.qcow2").ok();
    let record = vm("a", json!({"path": "os.qcow2", "checksum": digest(&lab, "sha256sum", &qcow2(2, 1))}));
    lab.pipe(&record, "pvepipe vms replace -auto-approve -health true -target a")
        .ok()
        .notes_that("image", "unverified");
}

#[test]
fn an_image_that_fails_at_once_keeps_its_error_to_the_end_of_the_flow() {
    let (lab, web) = (Lab::default(), Web::start());
    let wrong = json!({"url": web.serve("os.qcow2", qcow2(2, 1)), "checksum": "ab".repeat(32)});
    for (image, code) in [(json!({"url": web.url("missing.qcow2")}), "image_failed"), (wrong, "checksum_mismatch")] {
        let run = lab.apply(&vm("bad", image)).fails(code);
        assert!(run.records()[0]["status"]["error"]["tool"] == "pve-image" && !run.stderr.contains("no_such_vm"));
    }
}

#[test]
fn an_installer_is_refused_before_any_write() {
    let (lab, web) = (Lab::default(), Web::start());
    let mut installer = vec![0; 40 << 10];
    installer[510..512].copy_from_slice(&[0x55, 0xAA]);
    installer[32768..32774].copy_from_slice(b"\x01CD001");
    lab.write("install.iso", &installer);
    for image in [json!({"path": "install.iso"}), json!({"url": web.serve("install.iso", installer)})] {
        refused(&lab, &vm("a", image), "image_failed").says("ISO");
    }
}

fn vmdk(gib: u64) -> Vec<u8> {
    [&b"KDMV\x01\0\0\0\0\0\0\0"[..], &(gib << 21).to_le_bytes(), &[0; 4076]].concat()
}

#[test]
fn a_vmdk_becomes_a_disk_that_can_grow_and_one_that_stays_a_vmdk_is_refused() {
    let lab = Lab::with_cluster(|cluster| cluster.storages[0].content.push("images".into()));
    lab.write("os.vmdk", vmdk(2));
    let on = |name: &str, storage: &str, format: Value| {
        let root = json!({"from_image": true, "storage": storage, "size_gib": 8, "format": format});
        imported(json!({"name": name, "image": {"path": "os.vmdk"}, "disks": [root]}))
    };
    refused(&lab, &on("a", "local", json!("vmdk")), "invalid_record").says("is a VMDK, which Proxmox cannot grow");
    add_template(&lab, "pve1", 9100, json!({"scsi0": "local:9100/base-9100-disk-0.vmdk,size=3G"}));
    let clone = web(json!({"name": "c", "template": 9100, "disks": [{"size_gib": 8}]}));
    lab.apply(&json!([on("a", "local", Value::Null), on("b", "local-lvm", Value::Null), clone])).ok();
    for name in ["a", "b", "c"] {
        assert_eq!(lab.snapshot().disk(lab.vm(name).0, "scsi0").unwrap().size, 8 << 30);
    }
}
