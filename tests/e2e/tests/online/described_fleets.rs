//! YAML files and module blocks through the flows, and what they can ask of cards, images and user-data.

use pvepipe_e2e::{KEY, Lab, Web, qcow2};
use serde_json::json;

use crate::fixtures::{add_template, encoded, imported, seed_text, web};

fn lab_with_a_login_in_its_template() -> Lab {
    let lab = Lab::default();
    add_template(
        &lab,
        "pve1",
        9100,
        json!({"ciuser": "deployer", "sshkeys": encoded(KEY), "searchdomain": "lab.example"}),
    );
    lab
}

#[test]
fn a_yaml_file_means_the_same_from_any_folder() {
    let lab = Lab::default();
    lab.sh("mkdir infra").ok();
    lab.write("infra/base.qcow2", qcow2(1, 1));
    lab.write("infra/id.pub", KEY);
    let defaults = "{node: pve1, image: {path: base.qcow2}, disks: [{from_image: true, storage: local-lvm}]}";
    lab.write(
        "infra/f.yaml",
        format!("defaults: {defaults}\nvms: [{{name: a, cloud_init: {{ssh_keys_file: id.pub}}}}]"),
    );
    lab.sh("pvepipe vms apply infra/f.yaml").ok();
    assert!(lab.config("a")["sshkeys"].contains("ed25519"));
    assert!(lab.without_writes(|| lab.sh("cd infra; pvepipe vms apply f.yaml").ok()).notes().is_empty());
}

#[test]
fn a_flow_reads_the_module_that_it_is_told_to() {
    let lab = Lab::default();
    let module = |name| format!("module \"{name}\" {{\n target_node = local.node\n template_name = \"{name}\"\n}}\n");
    lab.write("main.tf", format!("locals {{ node = \"pve1\" }}\n{}{}", module("old"), module("new")));
    assert_eq!(lab.sh("pvepipe template records -module new -var-file main.tf").ok().records()[0]["name"], "new");
}

#[test]
fn a_cards_own_properties_go_to_proxmox_and_its_routing_to_the_guest() {
    let lab = Lab::default();
    let record = web(json!({"nics": [
        {"address": "10.0.0.5/24", "gateway": "10.0.0.1", "mtu": 1, "queues": 4, "trunks": [30, "10-19"]},
        {"address": "10.1.0.5/24", "gateway": "10.1.0.1", "metric": 200},
    ]}));
    assert!(lab.apply(&record).ok().notes().iter().all(|note| note["setting"] != "nics"));
    let (card, seed) = (lab.config("web1")["net0"].clone(), seed_text(&lab, "web1"));
    assert!(["mtu=1", "queues=4", "trunks=30;10-19"].iter().all(|property| card.contains(property)), "{card}");
    assert!(seed.contains("metric: 200") && !seed.contains("mtu:"));
    lab.without_writes(|| lab.apply(&record).ok());
}

#[test]
fn an_image_may_be_packed_with_bzip2() {
    let (lab, server) = (Lab::default(), Web::start());
    let url = server.serve("base.img.bz2", include_bytes!("base.img.bz2"));
    lab.apply(&imported(json!({"image": {"url": url}}))).ok();
    assert_eq!(server.heads().len(), 1);
    assert!(lab.snapshot().files.iter().any(|file| file.volid.ends_with(".qcow2") && file.size == 4096));
}

#[test]
fn verbatim_user_data_inherits_nothing_and_keeps_its_seed() {
    let lab = lab_with_a_login_in_its_template();
    let text = "{\"ignition\":\r\n {\"version\": \"3.4.0\"}}";
    let run = lab.apply(&web(json!({"template": 9100, "cloud_init": {"verbatim": true, "user_data": text}}))).ok();
    let seed = seed_text(&lab, "web1");
    assert!(seed.contains(&format!("\0{text}\0")) && !seed.contains("deployer"));
    let mut record = run.notes_that("sshkeys", "does not reach the guest").records().remove(0);
    record["status"]["first_boot"] = "finished".into();
    lab.without_writes(|| lab.pipe(&record, "pve-seed eject --after-first-boot").ok());
}

#[test]
fn our_part_beside_a_template_inherits_the_login() {
    let lab = lab_with_a_login_in_its_template();
    let text = "## template: jinja\n#cloud-config\nruncmd: [echo {{ v1.distro }}]\n";
    lab.apply(&web(json!({"template": 9100, "cloud_init": {"user_data": text}}))).ok();
    let seed = seed_text(&lab, "web1");
    assert!([text, KEY, "name: \"deployer\"", "- \"default\""].iter().all(|part| seed.contains(part)));
}
