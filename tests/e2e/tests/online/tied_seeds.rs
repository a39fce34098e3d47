//! A seed on unshared storage ties its VM to the node. It goes unasked only after a first boot that the run itself saw.

use pve_sim::{Effect, Fault};
use pvepipe_e2e::Lab;
use serde_json::json;

use crate::fixtures::{QFENCE, add_nfs, grants, user_data, web, with};

const K3S: &str = "-var node_count=2";

fn lab_whose_guests_say(state: &str) -> Lab {
    let lab = Lab::default();
    lab.program("ssh", &format!("#!/bin/sh\necho 'pvepipe-state: {state}'"));
    lab
}

fn seeds(lab: &Lab) -> Vec<String> {
    lab.snapshot().files.into_iter().map(|file| file.volid).filter(|volume| volume.ends_with(".iso")).collect()
}

#[test]
fn every_run_says_it_in_one_line_with_a_command_that_unties_the_stack() {
    let lab = Lab::default();
    let command = "pve-vm list --stack k3s-dev --name k3s-dev-1 --name k3s-dev-2 | pve-seed eject";
    for _ in 0..2 {
        let run = lab.sh(&format!("pvepipe k3s apply {K3S}")).ok().says("keeps k3s-dev-1, k3s-dev-2 from migrating");
        assert_eq!(run.stderr.matches("pve-seed eject").count(), 1);
        assert_eq!(run.says(command).notes().iter().filter(|note| note["code"] == "tied_to_node").count(), 2);
    }
    lab.sh(command).ok();
    assert!(lab.sh(&format!("pvepipe k3s apply {K3S}")).ok().notes().is_empty() && seeds(&lab).is_empty());
}

#[test]
fn that_command_leaves_out_a_seed_that_is_still_needed() {
    let needed = json!({"name": "web2", "cloud_init": {"user_data": "bootcmd: [id]"}});
    let run = Lab::default().pipe(&json!([web(user_data("htop")), web(needed)]), "pvepipe vms plan").ok();
    run.says("keeps web1, web2 from").says("pve-vm list --stack default --name web1 | pve-seed eject");
}

#[test]
fn seed_datastore_puts_the_seeds_on_shared_storage_and_role_grants_that() {
    for (flow, options) in [("k3s", K3S), ("qfence", QFENCE)] {
        let lab = Lab::with_cluster(add_nfs);
        assert!(lab.sh(&format!("pvepipe {flow} role {options}")).ok().stdout.contains("name it in seed_datastore"));
        let options = format!("{options} -var seed_datastore=nfs");
        let role = lab.sh(&format!("pvepipe {flow} role {options}")).ok().stdout;
        assert!(!role.contains("seed_datastore"));
        lab.program("ssh", "#!/bin/sh\necho 'pvepipe-state: done'");
        let token = lab.add_token(grants(&role));
        lab.sh(&format!("PROXMOX_VE_API_TOKEN='{token}' pvepipe {flow} apply -wait {options}")).ok();
        assert!(seeds(&lab).len() > 1 && seeds(&lab).iter().all(|seed| seed.starts_with("nfs:")));
    }
}

#[test]
fn apply_and_replace_eject_a_seed_whose_first_boot_they_saw_finish() {
    let lab = lab_whose_guests_say("done");
    for verb in ["apply -wait", "replace -auto-approve -target k3s-dev-2"] {
        let run = lab.sh(&format!("pvepipe k3s {verb} {K3S}")).ok();
        assert!(seeds(&lab).is_empty() && run.notes().iter().all(|note| note["code"] != "tied_to_node"), "{verb}");
        assert_eq!(lab.config("k3s-dev-2")["scsi30"], "none,media=cdrom");
        assert!(lab.events().last().unwrap().config["scsi30"].contains("iso/pvepipe_"));
        lab.without_writes(|| lab.sh(&format!("pvepipe k3s plan -detailed-exitcode {K3S}")).ok());
    }
    lab.on_vm("POST", "k3s-dev-1", "/migrate", json!({"target": "pve1", "online": 1, "with-local-disks": 1}));
}

#[test]
fn a_boot_that_an_earlier_run_started_proves_nothing() {
    let lab = lab_whose_guests_say("done");
    let record = with(web(user_data("htop")), json!({"ssh_endpoint": "guest:22"}));
    lab.pipe(&record, "pvepipe vms apply >saved.json").ok();
    lab.without_writes(|| {
        lab.pipe(&record, "pvepipe vms apply -wait").ok();
        lab.sh("pvepipe vms apply -wait saved.json").ok();
        lab.sh("pve-vm start <saved.json | pve-wait | pve-seed eject --after-first-boot").ok();
    });
    lab.pipe(&record, "pvepipe vms restart -auto-approve -target web1").ok();
    assert_eq!(seeds(&lab).len(), 1);
}

#[test]
fn the_seed_stays_when_asked_when_it_acts_at_every_boot_and_unless_cloud_init_has_finished() {
    for (state, cloud_init, status) in [
        ("done", json!({"delivery": "iso", "seed": {"keep": true}}), 0),
        ("done", json!({"user_data": "bootcmd: [id]"}), 0),
        ("done\npvepipe-needs-seed: yes", json!({"delivery": "iso"}), 0),
        ("disabled", json!({"delivery": "iso"}), 0),
        ("error", json!({"delivery": "iso"}), 1),
    ] {
        let lab = lab_whose_guests_say(state);
        lab.pipe(&web(json!({"cloud_init": cloud_init, "ssh_endpoint": "guest:22"})), "pvepipe vms apply -wait")
            .exits(status);
        assert_eq!(seeds(&lab).len(), 1, "{state} {cloud_init}");
    }
    let lab = lab_whose_guests_say("done");
    lab.sh(&format!("pvepipe k3s apply -wait -var keep_seed=true {K3S}")).ok();
    assert_eq!(seeds(&lab).len(), 2);
}

#[test]
fn a_seed_that_will_not_come_out_does_not_fail_the_run() {
    let lab = lab_whose_guests_say("done");
    let refusal = Effect::refuse(403, "Permission check failed");
    lab.inject(Fault::on("PUT", "*/config", refusal).with_param("scsi30", "none,media=cdrom"));
    let record = with(web(user_data("htop")), json!({"ssh_endpoint": "guest:22"}));
    let run = lab.pipe(&record, "pvepipe vms apply -wait").ok().notes_that("seed", "could not be ejected");
    run.notes_that("seed", "cannot migrate");
}
