//! Which VM is ours, without a state file.

use pve_sim::{Effect, Fault, Grant};
use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::{add_template, web};

#[test]
fn strangers_at_the_derived_vmids_are_passed_and_an_explicit_vmid_wins() {
    let lab = Lab::default();
    let home = lab.planned_vmid(&web(json!({})));
    lab.add_vm("pve2", home, json!({"name": "stranger"}), false);
    lab.add_container("pve3", home + 1, "web1");
    let ranged = |name| web(json!({"name": name, "vmid_range": {"min": 300, "max": 301}}));
    lab.apply(&json!([web(json!({})), web(json!({"name": "fixed", "vmid": 123})), ranged("a"), ranged("b")])).ok();
    assert_eq!([lab.vm("web1").0, lab.vm("fixed").0, lab.vm("a").0 + lab.vm("b").0], [home + 2, 123, 601]);
    lab.admin("DELETE", &format!("/nodes/pve2/qemu/{home}"), Value::Null).unwrap();
    lab.without_writes(|| {
        lab.apply(&json!([web(json!({})), web(json!({"name": "fixed"}))])).ok();
        lab.apply(&ranged("c")).fails("vmid_taken");
        lab.apply(&web(json!({"name": "other", "vmid": 123}))).fails("vmid_taken").says("belongs to fixed");
    });
}

#[test]
fn one_name_in_two_stacks_is_two_vms() {
    let lab = Lab::default();
    lab.apply(&json!([web(json!({"stack": "a"})), web(json!({"stack": "b"}))])).ok();
    lab.pipe(&web(json!({"stack": "a"})), "pve-vm destroy").ok();
    assert!(lab.config("web1")["description"].contains("stack=b"));
}

#[test]
fn a_restored_copy_with_our_mark_is_a_stranger() {
    let lab = Lab::default();
    lab.apply(&web(json!({}))).ok();
    let config = lab.config("web1");
    lab.add_vm(
        "pve2",
        500,
        json!({"name": "web1", "description": config["description"], "tags": config["tags"]}),
        false,
    );
    lab.without_writes(|| lab.apply(&web(json!({}))).ok());
    lab.pipe(&web(json!({})), "pve-vm destroy").ok();
    assert_eq!(lab.vm("web1").0, 500);
    lab.without_writes(|| {
        ["pve-clone", "pve-vm destroy"]
            .map(|tool| lab.pipe(&web(json!({})), tool).fails("not_ours").says("restored backup"))
    });
}

#[test]
fn a_vm_that_was_renamed_or_annotated_is_still_found() {
    let lab = Lab::default();
    let records = json!([web(json!({})), web(json!({"name": "fixed", "vmid": 123}))]);
    lab.apply(&records).ok();
    for name in ["web1", "fixed"] {
        let notes = format!("Ask Ops.\r\n{}\r\nReally.", lab.config(name)["description"]);
        lab.on_vm("PUT", name, "/config", json!({"name": format!("old-{name}"), "description": notes}));
    }
    let run = lab.without_writes(|| lab.apply(&json!([web(json!({})), web(json!({"name": "fixed"}))])).ok());
    assert_eq!(run.notes().iter().map(|note| note["before"].clone()).collect::<Vec<_>>(), ["old-fixed", "old-web1"]);
}

#[test]
fn a_stale_vmid_in_status_never_reaches_the_vm_that_has_it_now() {
    let lab = Lab::default();
    let saved = lab.apply(&web(json!({"cores": 4}))).ok().records().remove(0);
    let vmid = lab.vm("web1").0;
    lab.pipe(&saved, "pve-vm destroy").ok();
    lab.add_vm("pve1", vmid, json!({"name": "successor"}), true);
    lab.without_writes(|| {
        for tool in ["pve-vm ensure", "pve-vm stop", "pve-seed eject"] {
            lab.pipe(&saved, tool).fails("no_such_vm");
        }
        lab.pipe(&saved, "pve-vm destroy").ok();
    });
}

#[test]
fn a_mark_from_a_later_format_is_not_guessed_at() {
    let lab = Lab::default();
    lab.add_vm(
        "pve1",
        500,
        json!({"name": "web1", "description": "pvepipe:2 stack=default name=web1 vmid=500 phase=done"}),
        true,
    );
    lab.without_writes(|| lab.pipe(&web(json!({})), "pvepipe vms apply -adopt").fails("bad_mark"));
}

#[test]
fn a_token_that_cannot_see_never_concludes_that_a_vm_is_absent() {
    let lab = Lab::default();
    lab.apply(&web(json!({}))).ok();
    let blind = format!("export PROXMOX_VE_API_TOKEN='{}'", lab.add_token(vec![Grant::new("/vms", &["VM.Allocate"])]));
    for tool in ["pve-check", "pve-clone", "pve-vm destroy"] {
        lab.without_writes(|| {
            lab.pipe(&web(json!({})), &format!("{blind}; {tool}")).fails("forbidden").says("VM.Audit on /vms")
        });
    }
    lab.sh(&format!("{blind}; pve-vm list")).exits(1);

    let hidden = Grant::new(&format!("/vms/{}", lab.vm("web1").0), &["VM.Console"]);
    let token = lab.add_token(lab.least_privileges().into_iter().chain([hidden]).collect());
    lab.pipe(&web(json!({})), &format!("PROXMOX_VE_API_TOKEN='{token}' pve-clone")).fails("forbidden");
    assert_eq!(lab.snapshot().vms.len(), 2);
}

#[test]
fn a_clone_that_a_crash_cut_short_is_never_started() {
    let lab = Lab::default();
    add_template(&lab, "pve1", 9100, json!({}));
    let record = web(json!({"template": 9100}));
    let vmid = lab.planned_vmid(&record);
    lab.inject(Fault::on("POST", "*/clone", Effect::KillTask));
    lab.apply(&record).fails("task_failed");
    lab.without_writes(|| {
        let hint = format!("qm unlock {vmid} && qm destroy {vmid}");
        lab.pipe(&record, "PVEPIPE_LOCK_TIMEOUT=0.3 pvepipe vms apply").fails("locked").says(&hint);
    });
    // Had it got as far as its first drive, it would have our name and mark once it is unlocked.
    lab.set_lock(vmid, None);
    let mark = lab.pipe(&record, "jq '.vmid = 300' | pve-clone --dry-run").ok().records()[0]["status"]["preview"]["description"].clone();
    lab.add_vm("pve1", 300, json!({"name": "web1", "description": mark}), false);
    lab.apply(&record).fails("unfinished").says("half a clone");
    assert_eq!(lab.events(), []);
}
