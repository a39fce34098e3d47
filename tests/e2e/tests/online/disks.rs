//! `pve-disk`, and the hardware of a blank VM.

use pve_sim::{Content, Effect, Fault};
use pvepipe_e2e::Lab;
use serde_json::json;

use crate::fixtures::{add_nfs, add_template, imported, web};

#[test]
fn a_blank_vm_gets_what_cloud_images_need_unless_told_otherwise() {
    let lab = Lab::default();
    lab.apply(&json!([
        imported(json!({})),
        imported(json!({"name": "own", "cpu": "host", "options": {"scsihw": "lsi"}}))
    ]))
    .ok();
    let hardware = |name| ["cpu", "scsihw", "serial0", "boot"].map(|key| lab.config(name)[key].clone());
    assert_eq!(hardware("db1"), ["x86-64-v2-AES", "virtio-scsi-pci", "socket", "order=scsi0"]);
    assert_eq!(hardware("own"), ["host", "lsi", "socket", "order=scsi0"]);
}

#[test]
fn the_creating_call_has_the_mark_but_no_import_tag_or_unasked_format() {
    let lab = Lab::with_cluster(add_nfs);
    let disks = json!([{"from_image": true, "storage": "local-lvm"}, {"interface": "scsi1", "storage": "nfs", "size_gib": 2, "format": "raw"}]);
    lab.apply(&imported(json!({"disks": disks, "tags": ["db"]}))).ok();
    let writes = lab.take_writes();
    let create = &writes.iter().find(|write| write.path.ends_with("/qemu")).unwrap().params;
    assert!(
        create["description"].contains("phase=new") && !create.contains_key("tags") && !create.contains_key("scsi0")
    );
    assert_eq!(create["scsi1"], "nfs:2,format=raw");
    assert!(writes.iter().any(|write| {
        write.params.get("scsi0").is_some_and(|line| line == "local-lvm:0,import-from=local:import/base.qcow2")
    }));
    assert!(
        writes
            .iter()
            .filter(|write| write.path.ends_with("/config") || write.path.ends_with("/resize"))
            .all(|write| write.params.contains_key("digest"))
    );
}

#[test]
fn the_templates_real_boot_disk_is_grown_and_a_larger_one_is_left() {
    let lab = Lab::default();
    add_template(
        &lab,
        "pve1",
        9100,
        json!({"scsi0": null, "virtio0": "local-lvm:base-9100-disk-0,size=20G", "boot": "order=net0;virtio0", "serial0": null}),
    );
    let sized = |name, gib| web(json!({"name": name, "template": 9100, "disks": [{"size_gib": gib}]}));
    let run = lab.apply(&sized("small", 10)).ok();
    assert_eq!([&run.note("virtio0")["before"], &run.note("virtio0")["after"]], ["20G", "10G"]);
    assert!(lab.take_writes().iter().all(|write| !write.path.ends_with("/resize")));
    assert!(lab.apply(&sized("large", 30)).ok().note("serial0")["message"].as_str().unwrap().contains("panic"));
    assert!(lab.config("large")["virtio0"].ends_with("size=30G") && !lab.config("large").contains_key("scsi0"));
}

#[test]
fn a_running_vm_is_grown_before_its_options_go_pending() {
    let lab = Lab::default();
    lab.apply(&web(json!({"disks": [{"size_gib": 10}]}))).ok();
    let run = lab.apply(&web(json!({"disks": [{"size_gib": 15, "cache": "writeback"}]}))).ok();
    assert_eq!(run.changes().iter().map(|change| change["effect"].clone()).collect::<Vec<_>>(), ["now", "restart"]);
    // Growing again while the line is pending must not leave the old size in it.
    let record = web(json!({"disks": [{"size_gib": 20, "cache": "writeback"}]}));
    lab.apply(&record).ok();
    lab.without_writes(|| lab.apply(&record).ok());
    lab.pipe(&record, "pve-vm stop | pve-vm start").ok();
    assert!(lab.vm("web1").1.config["scsi0"].ends_with("cache=writeback,size=20G"));
}

#[test]
fn a_slow_or_lagging_storage_is_tried_again_with_an_absolute_size() {
    let lab = Lab::default();
    let record = web(json!({"disks": [{"size_gib": 10}]}));
    let unseen = format!("volume 'nfs:vm-{}-disk-0.qcow2' does not exist", lab.planned_vmid(&record));
    lab.inject(Fault::on("PUT", "*/resize", Effect::fail_task("command 'qemu-img resize' failed: got timeout")));
    lab.inject(Fault::on("PUT", "*/resize", Effect::fail_task(&unseen)).nth(2));
    lab.apply(&record).ok();
    assert_eq!(lab.take_writes().iter().filter_map(|write| write.params.get("size")).collect::<Vec<_>>(), ["10G"; 3]);
}

#[test]
fn a_disk_that_somebody_adds_meanwhile_is_not_displaced() {
    let lab = Lab::default();
    lab.apply(&web(json!({}))).ok();
    let vmid = lab.vm("web1").0;
    lab.inject(Fault::on(
        "POST",
        "*/config",
        Effect::before(move |sim, request| {
            sim.admin("POST", &request.path, json!({"scsi1": "local-lvm:5"})).unwrap();
            sim.set_content("pve1", &sim.snapshot().disk(vmid, "scsi1").unwrap().volid, Content::Data("theirs".into()));
        }),
    ));
    lab.apply(&web(json!({"disks": [{"interface": "scsi1", "storage": "local-lvm", "size_gib": 5}]}))).ok();
    assert_eq!(lab.snapshot().disk(vmid, "scsi1").unwrap().content, Content::Data("theirs".into()));
    assert!(!lab.config("web1").contains_key("unused0"));
}

#[test]
fn a_disk_is_not_put_in_place_of_a_cd_drive_nor_made_without_a_size() {
    let lab = Lab::default();
    for (disk, why) in [
        (json!({"interface": "ide2", "storage": "local-lvm", "size_gib": 1}), "is a CD drive"),
        (json!({"interface": "scsi1", "storage": "local-lvm"}), "no `size_gib`"),
    ] {
        lab.without_writes(|| lab.apply(&web(json!({"disks": [disk]}))).fails("invalid_record").says(why));
    }
}

#[test]
fn a_disk_or_a_card_that_its_owner_is_detaching_is_not_replaced() {
    let lab = Lab::default();
    let disks = json!([{"interface": "sata0", "storage": "local-lvm", "size_gib": 5}]);
    let record = web(json!({"disks": disks, "nics": [{"bridge": "vmbr0"}], "options": {"hotplug": "0"}}));
    lab.apply(&record).ok();
    lab.on_vm("PUT", "web1", "/config", json!({"delete": "sata0,net0"}));
    let run = lab.without_writes(|| lab.apply(&record).ok());
    assert_eq!([&run.note("sata0")["after"], &run.note("net0")["after"]], ["(removed)"; 2]);
}

#[test]
fn a_size_that_the_config_understates_is_corrected() {
    for real_gib in [10, 12] {
        let lab = Lab::default();
        lab.pipe(&web(json!({})), "pve-clone").ok();
        let (vmid, mut vm) = lab.vm("web1");
        lab.on_vm("DELETE", "web1", "", json!({}));
        // A volume that is larger than its line says, as a resize that timed out leaves it.
        let volume = format!("local-lvm:vm-{vmid}-disk-0");
        vm.config.insert("scsi0".into(), format!("{volume},size=2G"));
        lab.add_vm("pve1", vmid, json!(vm.config), false);
        lab.add_vm("pve1", 300, json!({"scsi0": volume}), false);
        lab.admin("PUT", "/nodes/pve1/qemu/300/resize", json!({"disk": "scsi0", "size": format!("{real_gib}G")}))
            .unwrap();
        lab.apply(&web(json!({"disks": [{"size_gib": 10}]}))).ok();
        assert!(lab.config("web1")["scsi0"].ends_with(&format!("size={real_gib}G")), "{:?}", lab.config("web1"));
    }
}

#[test]
fn a_template_whose_conversion_failed_gets_its_base_disks_on_the_next_run() {
    let lab = Lab::default();
    lab.inject(Fault::on("POST", "*/template", Effect::fail_task("lvrename failed")));
    lab.pipe(&web(json!({})), "pve-clone | pve-vm template").fails("task_failed");
    lab.pipe(&web(json!({})), "pve-vm template").ok();
    assert!(lab.config("web1")["scsi0"].starts_with("local-lvm:base-"));
}
