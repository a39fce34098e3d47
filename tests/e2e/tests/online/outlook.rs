//! Preflight judges the template and the record together.

use pve_sim::{Grant, Storage, StorageKind, Version};
use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::{add_template, imported, refused, user_data, web, with, with_role_for};

const PLAN: &str = "pvepipe vms plan";

fn lab_with_template(settings: Value) -> Lab {
    let lab = Lab::default();
    add_template(&lab, "pve1", 9100, settings);
    lab
}

fn clone(name: &str, more: Value) -> Value {
    with(web(json!({"name": name, "template": 9100})), more)
}

#[test]
fn a_templates_static_address_goes_to_one_clone_only() {
    for more in [json!({}), json!({"cloud_init": {"user": "ops"}}), user_data("htop")] {
        let lab = lab_with_template(json!({"ipconfig0": "ip=192.0.2.50/24,gw=192.0.2.1"}));
        let (first, second) = (clone("a", more.clone()), clone("b", more));
        refused(&lab, &json!([first, second]), "address_taken").says("192.0.2.50");
        lab.apply(&first).ok();
        refused(&lab, &second, "address_taken").says("(a)");
        lab.apply(&with(second, json!({"nics": [{"address": "dhcp"}]}))).ok();
    }
}

#[test]
fn replace_checks_an_address_that_is_new_to_the_vm() {
    let at = |name: &str, address: &str| web(json!({"name": name, "nics": [{"address": address}]}));
    let lab = Lab::default();
    lab.apply(&json!([at("a", "10.1.0.5/24"), at("b", "10.1.0.6/24")])).ok();
    let replace = "pvepipe vms replace -auto-approve -health true -target b";
    lab.without_writes(|| lab.pipe(&at("b", "10.1.0.5/24"), replace).exits(1).says("[address_taken]"));
    // A restored backup has the address too, and must not stand in the way.
    lab.add_vm(
        "pve2",
        300,
        json!({"net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0", "ipconfig0": "ip=10.1.0.6/24"}),
        false,
    );
    lab.pipe(&at("b", "10.1.0.6/24"), replace).ok();
}

#[test]
fn a_mac_goes_to_one_card_only() {
    let card = |mac: &str| json!({"mac": mac});
    let vm = |name: &str, nics: Value| web(json!({"name": name, "nics": nics}));
    let (lower, upper) = (card("02:00:00:00:00:0a"), card("02:00:00:00:00:0A"));
    let lab = Lab::default();
    refused(&lab, &json!([vm("a", json!([lower])), vm("b", json!([upper]))]), "address_taken").says("the MAC");
    refused(&lab, &vm("a", json!([lower, upper])), "address_taken");
    lab.apply(&json!([vm("a", json!([lower])), vm("b", json!([]))])).ok();
    refused(&lab, &vm("c", json!([upper])), "address_taken").says("(a)");
    refused(&lab, &vm("b", json!([{}, upper])), "address_taken").says("(a)");
    lab.apply(&vm("c", json!([with(upper, json!({"vlan": 7}))]))).ok();
}

#[test]
fn an_iso_or_a_snippet_that_the_template_has_lost_is_refused() {
    for (setting, line, volume) in [
        ("ide0", "local:iso/gone.iso,media=cdrom", "local:iso/gone.iso"),
        ("cicustom", "user=local:snippets/gone.yaml", "local:snippets/gone.yaml"),
    ] {
        let lab = Lab::default();
        lab.add_file("pve1", volume, b"soon gone");
        add_template(&lab, "pve1", 9100, json!({setting: line}));
        lab.pipe(&clone("a", json!({})), PLAN).ok();
        lab.admin("DELETE", &format!("/nodes/pve1/storage/local/content/{volume}"), Value::Null).unwrap();
        refused(&lab, &clone("a", json!({})), "bad_template").says(&format!("{setting} names {volume}"));
    }
}

#[test]
fn settings_that_proxmox_refuses_together_are_refused_first() {
    for (template, record, cause) in [
        (json!({"memory": "4096", "balloon": 2048}), json!({"memory_mib": 1024}), "`balloon` of 2048"),
        (json!({"cores": 8, "vcpus": 4}), json!({"cores": 2}), "`vcpus` of 4"),
        (json!({}), json!({"options": {"hotplug": "disk,memory"}}), "without NUMA"),
    ] {
        let lab = lab_with_template(template);
        refused(&lab, &clone("a", record.clone()), "invalid_record").says(cause);
        lab.apply(&clone("a", json!({}))).ok();
        refused(&lab, &clone("a", record), "invalid_record").says(cause);
    }
}

#[test]
fn two_gateways_of_one_family_are_pointed_out() {
    let second = json!({"address": "198.51.100.15/24", "gateway": "198.51.100.1"});
    let lab = lab_with_template(json!({"ipconfig0": "ip=192.0.2.50/24,gw=192.0.2.1"}));
    for delivery in ["native", "iso"] {
        let cards = |first: Value| json!({"nics": [first, second], "cloud_init": {"delivery": delivery}});
        let own = web(cards(json!({"address": "192.0.2.15/24", "gateway": "192.0.2.1"})));
        for record in [own, clone("a", cards(json!({})))] {
            lab.pipe(&record, PLAN).ok().notes_that("nics", "192.0.2.1 and 198.51.100.1 are each a default gateway");
        }
        lab.pipe(&web(cards(json!({"address": "dhcp"}))), PLAN).ok().notes_that("nics", "that DHCP gives net0");
        let dual_stack = web(cards(json!({"address": "fd00::5/64", "gateway": "fd00::1"})));
        assert!(!lab.pipe(&dual_stack, PLAN).ok().stderr.contains("default gateway"));
    }
}

#[test]
fn what_will_start_but_not_work_is_pointed_out() {
    let lab = lab_with_template(json!({"ostype": "win11"}));
    let hash = json!({"cloud_init": {"user": "ops", "password_hash": "$6$salt$abc"}});
    lab.pipe(&clone("a", hash), PLAN).ok().notes_that("cipassword", "Windows cannot use");
    let keys_but_no_card = imported(json!({"cloud_init": {"ssh_keys": [pvepipe_e2e::KEY]}}));
    lab.pipe(&keys_but_no_card, PLAN).ok().notes_that("net0", "is missing");

    let threaded = web(json!({"disks": [{"iothread": true}]}));
    lab.pipe(&threaded, PLAN).ok().notes_that("scsi0", "gets no I/O thread").says("virtio-scsi-single");
    let mended = with(threaded, json!({"options": {"scsihw": "virtio-scsi-single"}}));
    assert_eq!(lab.pipe(&mended, PLAN).ok().notes(), [] as [Value; 0]);
}

#[test]
fn thick_lvm_has_no_linked_clones() {
    let lab = Lab::with_cluster(|cluster| cluster.storages.push(Storage::new("thick", StorageKind::Lvm, &["images"])));
    add_template(&lab, "pve1", 9100, json!({"scsi0": "thick:vm-9100-disk-0,size=3G"}));
    refused(&lab, &clone("a", json!({"clone": {"linked": true}})), "bad_template").says("make a full clone");
    lab.apply(&clone("a", json!({}))).ok();
}

#[test]
fn mappings_are_checked_and_granted() {
    for (setting, value, path) in [
        ("virtiofs0", "share", "/mapping/dir/share"),
        ("rng0", "source=/dev/hwrng", "/mapping/hwrng"),
        ("cpu", "custom-fast", "/mapping/cpu/fast"),
    ] {
        for version in [Version::V8, Version::V9] {
            let lab =
                Lab::with(|options| (options.version, options.cluster.cpu_models) = (version, vec!["fast".into()]));
            let record =
                web(if setting == "cpu" { json!({"cpu": value}) } else { json!({"options": {setting: value}}) });
            refused(&lab, &record, "forbidden").says(&format!("lacks Mapping.Use on {path}"));
            let role = with_role_for(&lab, &record);
            lab.pipe(&record, &format!("{role}; pve-check | pve-clone | pve-vm ensure")).ok();
        }
        refused(&lab_with_template(json!({setting: value})), &clone("a", json!({})), "forbidden").says(path);
    }
}

#[test]
fn on_version_8_a_clone_needs_no_right_to_its_templates_cpu_model() {
    let lab = Lab::with(|options| (options.version, options.cluster.cpu_models) = (Version::V8, vec!["fast".into()]));
    add_template(&lab, "pve1", 9100, json!({"cpu": "custom-fast"}));
    lab.apply(&clone("a", json!({}))).ok();
}

#[test]
fn a_release_that_cannot_import_is_named() {
    let lab = Lab::with(|options| {
        (options.version, options.cluster.token_acl) = (Version::V8, Some(vec![Grant::administrator()]))
    });
    lab.set_release("8.3.5");
    refused(&lab, &imported(json!({})), "unsupported").says("Proxmox VE 8.3.5, and importing an image takes 8.4");
    lab.pipe(&imported(json!({})), "pve-image").fails("unsupported");
    lab.apply(&web(json!({}))).ok();
}
