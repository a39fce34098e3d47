//! Changing VMs that have booted, and what is left alone.

use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::{add_template, add_tofu_nodes, imported, web};

#[test]
fn a_change_says_when_it_takes_effect_and_a_pending_one_is_sent_once() {
    let lab = Lab::default();
    lab.apply(&web(json!({}))).ok();
    let record = web(
        json!({"cores": 4, "on_boot": true, "description": "Tier 1, \"prod\" & 100%\n\nsecond", "options": {"agent": true}, "nics": [{}, {"vlan": 9}]}),
    );
    let effects: Vec<_> = lab
        .apply(&record)
        .ok()
        .changes()
        .iter()
        .map(|change| format!("{} {}", change["setting"], change["effect"]).replace('"', ""))
        .collect();
    assert_eq!(effects, ["cores restart", "onboot now", "agent restart", "net1 now", "description now"]);
    assert!(lab.vm("web1").1.pending.keys().eq(["agent", "cores"]));
    assert!(lab.config("web1")["description"].starts_with("Tier 1, \"prod\" & 100%\n\nsecond\n\npvepipe:1 "));
    assert_eq!(lab.without_writes(|| lab.apply(&record).ok()).note("cores")["effect"], "restart");
    lab.apply(&web(json!({"cores": 2, "options": {"agent": false}}))).ok();
    assert_eq!(lab.vm("web1").1.pending.len(), 0);
}

#[test]
fn what_would_take_something_away_is_a_note() {
    let lab = Lab::default();
    add_template(&lab, "pve1", 9100, json!({}));
    let data = |storage, gib| json!({"disks": [{"interface": "scsi1", "storage": storage, "size_gib": gib}]});
    lab.apply(&json!([web(data("local-lvm", 10)), imported(json!({}))])).ok();
    let image = |url: &str| imported(json!({"image": {"url": url, "transfer": "node"}}));
    for (record, setting, says) in [
        (web(data("local-lvm", 5)), "scsi1", "never shrunk"),
        (web(data("Storage", 10)), "scsi1", "sync"),
        (web(json!({"template": 9100})), "template", "something else"),
        (web(json!({"nics": [{"mac": "BC:24:11:00:00:01"}]})), "net0", "keeps its MAC"),
        (web(json!({"vmid": 300})), "vmid", "keeps its VMID"),
        (image("https://images.example.lan/next.qcow2"), "image", "something else"),
        (image("https://images.example.lan/2027/base.qcow2"), "image", "new file name"),
    ] {
        let note = lab.without_writes(|| lab.apply(&record).ok()).note(setting);
        assert!(note.to_string().contains(says), "{note}");
    }
}

#[test]
fn options_cannot_act_or_override_a_field() {
    let lab = Lab::default();
    for key in ["delete", "virtio0", "template", "net0", "memory", "ciuser", "unused0", "lock", "a&delete"] {
        lab.pipe(&web(json!({"options": {key: "1"}})), "pve-vm ensure").fails("invalid_record");
    }
    lab.pipe(&web(json!({"disks": [{"options": {"aio": "native,file=x"}}]})), "pve-disk").fails("invalid_record");
    assert_eq!(lab.requests(), []);
}

#[test]
fn the_efi_disk_is_allocated_once() {
    let lab = Lab::default();
    let record = imported(json!({"options": {"bios": "ovmf", "efidisk0": "local-lvm:1,efitype=4m"}}));
    lab.apply(&record).ok();
    assert!(lab.config("db1")["efidisk0"].starts_with("local-lvm:vm-"));
    lab.without_writes(|| lab.apply(&record).ok());
}

#[test]
fn a_vm_that_its_owner_stopped_stays_stopped_until_somebody_asks() {
    let lab = Lab::default();
    lab.apply(&web(json!({}))).ok();
    lab.on_vm("POST", "web1", "/status/stop", Value::Null);
    let note = lab.without_writes(|| lab.apply(&web(json!({}))).ok()).note("power");
    lab.sh(note["hint"].as_str().unwrap()).ok();
    assert!(lab.vm("web1").1.running);
}

#[test]
fn a_vm_that_the_variables_no_longer_name_is_reported_and_goes_only_by_name() {
    let lab = Lab::default();
    lab.sh("pvepipe k3s apply").ok();
    lab.without_writes(|| lab.sh("pvepipe k3s apply -var node_count=2").ok().says("destroy -target k3s-dev-3"));
    lab.sh("pvepipe k3s destroy -auto-approve -var node_count=2 -target k3s-dev-3").ok();
    assert_eq!((lab.snapshot().vms.len(), lab.snapshot().files.len()), (3, 3));
    lab.without_writes(|| lab.sh("pvepipe k3s destroy -auto-approve -target k3s-dev-9").exits(1));
}

#[test]
fn a_listed_fleet_round_trips_unchanged_and_can_be_edited() {
    let lab = Lab::default();
    add_tofu_nodes(&lab, true);
    lab.sh("pvepipe k3s apply -adopt").ok();
    lab.apply(&json!([
        web(json!({"nics": [{}, {}, {"address": "dhcp"}]})),
        imported(json!({"description": "x", "tags": ["a"]}))
    ]))
    .ok();
    lab.pipe(&web(json!({"name": "new", "on_boot": true})), "pve-clone | pve-vm ensure").ok();
    let run = lab.without_writes(|| lab.sh("pve-vm list | pve-check | pve-vm ensure | pve-disk").ok());
    assert_eq!((run.records().len(), run.notes()), (6, vec![]));
    lab.sh("pve-vm list --stack k3s-dev | jq '.memory_mib += 1024' | pve-vm ensure").ok();
    let writes = lab.take_writes();
    assert!(writes.len() == 3 && writes.iter().all(|write| write.params.keys().eq(["digest", "memory"])));
    assert_eq!(lab.sh("pve-vm list --all").ok().records().len(), 7);
}
