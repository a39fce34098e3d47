//! `sync` changes a VM that runs, and keeps its contents, its identity and what others have added.

use pve_sim::{Content, Power};
use pvepipe_e2e::{KEY, Lab};
use serde_json::{Value, json};

use crate::fixtures::{
    OTHER_KEY, REPLACE_DB, add_guest_with, add_template, attach_claim, confirmed_after, db, edited, forget_in_mark,
    lab_after, lab_with, user_data, vms, web, with,
};

const SYNC: &str = "sync -auto-approve";

fn card(vlan: u16) -> Value {
    json!([{"bridge": "vmbr0", "vlan": vlan, "address": "10.0.0.5/24", "gateway": "10.0.0.1"}])
}

fn contents(lab: &Lab, name: &str, slot: &str) -> Content {
    lab.snapshot().disk(lab.vm(name).0, slot).unwrap_or_else(|| panic!("no {slot}")).content.clone()
}

fn unused(lab: &Lab, name: &str) -> Vec<Content> {
    let keys = lab.config(name).into_keys().filter(|key| key.starts_with("unused"));
    keys.map(|key| contents(lab, name, &key)).collect()
}

fn data(text: &str) -> Content {
    Content::Data(text.into())
}

#[test]
fn a_running_vm_takes_every_change_and_keeps_all_else() {
    for cloud_init in [json!({"cloud_init": {"user": "ops"}}), user_data("nginx")] {
        let before = with(db(json!({"tags": ["blue", "old"], "nics": card(10)})), cloud_init);
        let lab = lab_with(&before);
        let tags = format!("{};theirs", lab.config("db")["tags"]);
        let theirs = json!({"tags": tags, "net3": "virtio,bridge=vmbr0", "scsi5": "local-lvm:2"});
        lab.on_vm("POST", "db", "/config", theirs);
        let (vmid, was) = lab.vm("db");
        lab.set_content("pve1", &lab.snapshot().disk(vmid, "scsi5").unwrap().volid, data("theirs"));

        let disks = json!([{"interface": "virtio1", "storage": "Storage", "size_gib": 40}]);
        let changes = json!({"name": "store", "renamed_from": "db", "node": "pve2", "tags": ["blue"], "nics": card(20), "disks": disks});
        let after = with(before, changes);
        vms(&lab, SYNC, &after).ok();

        let (same_vmid, is) = lab.vm("store");
        assert_eq!((same_vmid, is.node.as_str(), is.running, is.boots), (vmid, "pve2", true, was.boots));
        assert_eq!(is.config["net0"], was.config["net0"].replace("tag=10", "tag=20"));
        assert_eq!(is.config["net3"], was.config["net3"]);
        assert_eq!(is.config["tags"], "blue;pvepipe-default;theirs");
        assert!(is.config["virtio1"].starts_with("Storage:") && !is.config.contains_key("virtio2"));
        for (slot, text) in [("scsi0", "scsi0"), ("virtio1", "virtio1"), ("scsi5", "theirs")] {
            assert_eq!(contents(&lab, "store", slot), data(text));
        }
        assert!(unused(&lab, "store").contains(&data("virtio2")));
        lab.without_writes(|| vms(&lab, SYNC, &after).ok());

        vms(&lab, "prune -auto-approve", &after).ok();
        assert_eq!((unused(&lab, "store"), contents(&lab, "store", "scsi5")), (Vec::new(), data("theirs")));
        vms(&lab, "status", &after).ok();
    }
}

#[test]
fn a_new_name_keeps_the_instance_id_of_proxmoxs_own_drive() {
    let record = web(json!({"cloud_init": {"user": "ops"}}));
    let lab = lab_after(&record);
    let first_id = lab.events()[0].instance_id.clone().unwrap();
    let renamed = with(record, json!({"name": "shop", "renamed_from": "web1"}));
    vms(&lab, SYNC, &renamed).ok();
    vms(&lab, "restart -auto-approve -health true -target shop", &renamed).ok();
    assert_eq!(lab.events().last().unwrap().instance_id, None);
    let pin = lab.snapshot().medium(lab.vm("shop").0, "ide2").unwrap().bytes.clone().unwrap();
    assert!(String::from_utf8_lossy(&pin).contains(&first_id));
}

#[test]
fn until_the_sync_every_verb_takes_the_old_name_for_the_records() {
    let lab = lab_after(&web(json!({})));
    let renamed = web(json!({"name": "shop", "renamed_from": "web1"}));
    assert_eq!(lab.without_writes(|| lab.apply(&renamed).ok()).note("name")["verb"], "sync");
    lab.without_writes(|| vms(&lab, "prune -auto-approve -whole-stack default", &renamed).ok());
}

#[test]
fn a_rename_is_refused_if_both_exist_or_the_old_name_is_taken() {
    let lab = lab_after(&json!([web(json!({})), web(json!({"name": "shop"}))]));
    let renamed = web(json!({"name": "shop", "renamed_from": "web1"}));
    lab.without_writes(|| {
        vms(&lab, SYNC, &renamed).exits(1).says("has that name already");
        lab.pipe(&json!([renamed, web(json!({}))]), "pvepipe vms sync -auto-approve").exits(1).says("means too");
    });
}

#[test]
fn the_old_names_vmid_finds_a_vm_that_has_neither_name_nor_tag() {
    let lab = lab_after(&web(json!({})));
    let vmid = lab.vm("web1").0;
    lab.on_vm("PUT", "web1", "/config", json!({"name": "by-hand", "delete": "tags"}));
    let applied = vms(&lab, "apply", &web(json!({"name": "shop", "renamed_from": "web1"}))).ok();
    assert_eq!(applied.records()[0]["status"]["vmid"], vmid);
}

#[test]
fn a_vm_that_was_made_stopped_is_settled_without_a_boot() {
    let stopped = db(json!({"power": "stopped", "tags": ["old"]}));
    let lab = lab_after(&stopped);
    let disks = json!([{"interface": "virtio1", "storage": "Storage", "size_gib": 40}]);
    let record = with(stopped, json!({"tags": [], "disks": disks}));
    let status = vms(&lab, "status", &record).exits(2);
    assert!(["virtio1", "virtio2", "tags"].iter().all(|setting| status.note(setting)["verb"] == "sync"));
    vms(&lab, SYNC, &record).ok();
    assert_eq!(vms(&lab, "status", &record).exits(2).note("unused0")["verb"], "prune");
    vms(&lab, "prune -auto-approve", &record).ok();
    vms(&lab, "status", &record).ok();
    let (_, vm) = lab.vm("db");
    assert!(vm.boots == 0 && vm.config["virtio1"].starts_with("Storage:") && !vm.config.contains_key("virtio2"));
}

#[test]
fn only_a_list_that_is_given_takes_anything_off() {
    let lab = lab_with(&db(json!({"tags": ["old"]})));
    let bare = json!({"name": "db", "node": "pve1", "template": 9000});
    lab.without_writes(|| vms(&lab, SYNC, &bare).ok());
    vms(&lab, SYNC, &with(bare, json!({"tags": [], "disks": []}))).ok();
    assert_eq!(lab.config("db")["tags"], "pvepipe-default");
    assert_eq!(unused(&lab, "db"), [data("virtio1"), data("virtio2")]);
}

#[test]
fn with_an_older_mark_only_absent_takes_anything_off() {
    let lab = lab_with(&db(json!({"tags": ["old"]})));
    forget_in_mark(&lab, "db", &["wrote", "parts", "keys", "user"]);
    let fewer = json!({"name": "db", "node": "pve1", "template": 9000, "tags": [], "disks": []});
    lab.without_writes(|| vms(&lab, SYNC, &fewer).ok());
    vms(&lab, SYNC, &with(fewer.clone(), json!({"absent": ["virtio2", "tag:old"]}))).ok();
    assert_eq!((lab.config("db")["tags"].as_str(), unused(&lab, "db")), ("pvepipe-default", vec![data("virtio2")]));
    lab.without_writes(|| vms(&lab, SYNC, &with(fewer, json!({"absent": ["scsi0"]}))).exits(1).says("root disk"));
}

#[test]
fn a_volume_that_somebody_put_where_ours_was_stays() {
    let lab = lab_with(&db(json!({})));
    lab.on_vm("POST", "db", "/config", json!({"delete": "virtio2"}));
    lab.on_vm("POST", "db", "/config", json!({"virtio2": "Storage:1"}));
    let fewer = edited(db(json!({})), "/disks", json!([db(json!({}))["disks"][0]]));
    // A migration makes the mark learn the volumes' names anew.
    for node in ["pve1", "pve2", "pve2"] {
        vms(&lab, SYNC, &edited(fewer.clone(), "/node", json!(node))).ok();
        assert!(lab.config("db")["virtio2"].starts_with("Storage:"));
    }
}

#[test]
fn a_volume_that_takes_the_slot_during_the_question_stays() {
    let lab = lab_with(&db(json!({})));
    attach_claim(&lab, 901);
    lab.write("db.json", db(json!({"absent": ["scsi5"]})).to_string());
    let run = confirmed_after(&lab, "pvepipe vms sync db.json", || {
        lab.on_vm("POST", "db", "/config", json!({"delete": "scsi5"}));
        attach_claim(&lab, 902);
    });
    assert!(run.stderr.contains("which is only detached") && run.stderr.contains("[conflict]"), "{}", run.stderr);
    assert!(lab.config("db")["scsi5"].contains("vm-902-"));
}

#[test]
fn several_running_vms_are_interrupted_one_at_a_time_behind_the_gate() {
    let pair = |node: &str| json!([web(json!({"node": node})), web(json!({"name": "web2", "node": node}))]);
    let lab = lab_after(&pair("pve1"));
    let nodes = || ["web1", "web2"].map(|name| lab.vm(name).1.node);
    vms(&lab, &format!("{SYNC} -health true -after false"), &pair("pve2")).fails("command_failed");
    assert_eq!(nodes(), ["pve2", "pve1"]);
    vms(&lab, "status", &pair("pve2")).exits(2);
    vms(&lab, &format!("{SYNC} -health true"), &pair("pve2")).ok().says("2 of 2");
    assert_eq!(nodes(), ["pve2", "pve2"]);
    assert!(lab.events().iter().all(|event| event.power == Power::Start));
}

#[test]
fn what_the_confirmation_did_not_show_is_not_done() {
    let lab = lab_with(&db(json!({"tags": ["old"], "nics": card(10)})));
    lab.write("db.json", db(json!({"tags": [], "nics": card(10)})).to_string());
    let retagged = lab.config("db")["net0"].replace("tag=10", "tag=99");
    let run = confirmed_after(&lab, "pvepipe vms sync db.json", || {
        lab.on_vm("PUT", "db", "/config", json!({"net0": retagged}));
    });
    assert_eq!((run.status, &lab.config("db")["net0"]), (Some(1), &retagged), "{}", run.stderr);
}

#[test]
fn a_disk_that_the_guest_holds_goes_at_the_next_start() {
    let lab = lab_with(&db(json!({})));
    lab.set_refuses_unplug(lab.vm("db").0, true);
    let fewer = edited(db(json!({})), "/disks", json!([db(json!({}))["disks"][0]]));
    assert!(vms(&lab, SYNC, &fewer).ok().notes().iter().any(|note| note["verb"] == "restart"));
    vms(&lab, "restart -auto-approve -health true", &fewer).ok();
    assert_eq!(unused(&lab, "db"), [data("virtio2")]);
    vms(&lab, "prune -auto-approve", &fewer).ok();
    vms(&lab, "status", &fewer).ok();
}

#[test]
fn a_linked_clone_on_local_storage_is_refused_before_anything_is_written() {
    let (lab, linked) = (Lab::default(), web(json!({"template": 9100, "clone": {"linked": true}})));
    add_template(&lab, "pve1", 9100, json!({"scsi0": "local-zfs:base-9100-disk-0,size=3G"}));
    lab.apply(&linked).ok();
    lab.without_writes(|| vms(&lab, SYNC, &with(linked, json!({"node": "pve2"}))).exits(1).says("[cannot_move]"));
}

fn with_keys(keys: &[&str]) -> Value {
    web(json!({"nics": card(10), "cloud_init": {"user": "ops", "ssh_keys": keys}}))
}

#[test]
fn a_stopped_vm_is_started_for_its_new_keys_and_others_lines_stay() {
    let lab = lab_after(&with_keys(&[KEY]));
    add_guest_with(&lab, &format!("# kept by hand\n{KEY}\nssh-rsa AAAAB3NzaC1yc2E= theirs\n"));
    lab.on_vm("POST", "web1", "/status/stop", Value::Null);
    vms(&lab, SYNC, &with_keys(&[OTHER_KEY])).ok();
    let expected = format!("# kept by hand\nssh-rsa AAAAB3NzaC1yc2E= theirs\n{OTHER_KEY}\n");
    assert_eq!(lab.read("guest/.ssh/authorized_keys"), expected);
    lab.without_writes(|| vms(&lab, "replace -auto-approve -health true", &with_keys(&[OTHER_KEY])).ok());
}

#[test]
fn the_old_key_stays_until_a_new_one_has_logged_in() {
    let lab = lab_after(&with_keys(&[KEY]));
    add_guest_with(&lab, &format!("{KEY}\n"));
    lab.write("my_keys", format!("{KEY}\n"));
    vms(&lab, SYNC, &with_keys(&[OTHER_KEY])).fails("unauthorized");
    assert_eq!(lab.read("guest/.ssh/authorized_keys"), format!("{KEY}\n{OTHER_KEY}\n"));
    vms(&lab, "status", &with_keys(&[OTHER_KEY])).exits(2);
    // The key that was never proved goes again with the record's line.
    vms(&lab, SYNC, &with_keys(&[KEY])).ok();
    assert_eq!(lab.read("guest/.ssh/authorized_keys"), format!("{KEY}\n"));
}

#[test]
fn a_detach_that_is_taken_back_costs_no_root_disk() {
    let mounted = edited(db(json!({})), "/disks/0/mount", json!({"path": "/data", "label": "data"}));
    let lab = lab_with(&mounted);
    vms(&lab, SYNC, &edited(mounted.clone(), "/disks", json!([mounted["disks"][1]]))).ok();
    lab.on_vm("POST", "db", "/config", json!({"virtio1": lab.config("db")["unused0"]}));
    let status = vms(&lab, "status", &mounted);
    assert!(status.notes().iter().all(|note| note["setting"] != "seed"), "{}", status.stderr);
}

#[test]
fn ssh_logs_in_as_the_user_that_the_vm_was_given() {
    let lab = lab_after(&edited(with_keys(&[KEY]), "/cloud_init/delivery", json!("iso")));
    lab.program("ssh", "#!/bin/sh\necho \"$@\"; exit 7");
    let said = lab.sh("pvepipe vms ssh web1 ls -l").exits(7).stdout;
    assert!(said.contains("-oHostKeyAlias=web1.") && said.ends_with("-lops -p22 -- 10.0.0.5 ls -l\n"), "{said}");
}

#[test]
fn a_data_disk_in_the_roots_slot_is_not_forgotten_when_its_own_slot_is_moved() {
    let lab = lab_with(&db(json!({})));
    let config = lab.config("db");
    lab.on_vm("POST", "db", "/status/stop", Value::Null);
    lab.on_vm("POST", "db", "/config", json!({"delete": "scsi0,virtio1"}));
    lab.on_vm("POST", "db", "/config", json!({"scsi0": config["virtio1"], "virtio1": "Storage:40"}));
    vms(&lab, SYNC, &db(json!({}))).ok();
    lab.without_writes(|| lab.sh(REPLACE_DB).exits(1).says("seems to be the disk of virtio1"));
}
