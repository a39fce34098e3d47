//! `pve-seed`.

use pve_sim::{Effect, Fault};
use pvepipe_e2e::{KEY, Lab};
use serde_json::{Value, json};

use crate::fixtures::{add_nfs, add_template, imported, user_data, web, with};

const HASH: &str = "$6$salt$IxDD3jeSOb5eB1CX5LBsqZFVkJdido3OUILO5Ifz5iwMuTS4XMS130MTSuDDl3aCI6WouIL9AjRbLCelDCy.g.";

fn native(more: Value) -> Value {
    let nic = json!({"address": "10.1.0.5/24", "gateway": "10.1.0.1", "address6": "auto"});
    web(json!({"nics": [nic], "cloud_init": with(json!({"user": "ops", "ssh_keys": [format!("{KEY}\r\n")]}), more)}))
}

fn cidata_drives(lab: &Lab, name: &str) -> Vec<String> {
    let is_seed = |line: &str| line.contains("cloudinit") || line.contains("iso/pvepipe_");
    lab.config(name).into_iter().filter(|(_, line)| is_seed(line)).map(|(slot, _)| slot).collect()
}

#[test]
fn native_delivery_uses_proxmoxs_settings_and_sends_nothing_unasked() {
    let lab = Lab::default();
    let record = native(json!({"dns_servers": ["10.1.0.2", "fd00::2"], "password_hash": HASH}));
    lab.apply(&record).ok();
    let config = lab.vm("web1").1.config;
    assert_eq!(
        ["ciuser", "nameserver", "ipconfig0", "cipassword"].map(|key| config[key].as_str()),
        ["ops", "10.1.0.2 fd00::2", "ip=10.1.0.5/24,gw=10.1.0.1,ip6=auto", HASH]
    );
    assert!(config["sshkeys"].starts_with("ssh-ed25519%20AAAA") && config["sshkeys"].ends_with("you%40example.lan"));
    assert!(!config.contains_key("ciupgrade") && lab.snapshot().files.is_empty());
    lab.without_writes(|| lab.apply(&record).ok());
}

#[test]
fn after_the_first_boot_a_difference_is_a_note_and_the_guest_keeps_its_identity() {
    let lab = Lab::default();
    lab.apply(&native(json!({}))).ok();
    let readdressed = with(native(json!({})), json!({"nics": [{"address": "10.1.0.6/24", "vlan": 7}]}));
    for (record, setting) in [
        (native(json!({"user": "root"})), "ciuser"),
        (native(json!({"user_data": "#cloud-config\n{}"})), "seed"),
        (readdressed.clone(), "ipconfig0"),
    ] {
        assert_eq!(lab.without_writes(|| lab.apply(&record).ok()).note(setting)["effect"], "replace");
    }
    assert_eq!(lab.without_writes(|| lab.apply(&readdressed).ok()).note("net0")["verb"], "sync");
}

#[test]
fn a_vm_that_its_owner_started_counts_as_booted() {
    let lab = Lab::default();
    lab.pipe(&native(json!({})), "pve-clone | pve-seed").ok();
    lab.on_vm("POST", "web1", "/status/start", Value::Null);
    lab.pipe(&native(json!({"user": "root"})), "pve-seed | pve-vm start").ok().note("ciuser");
    assert!(lab.config("web1")["ciuser"] == "ops" && lab.config("web1")["description"].contains("phase=done"));
}

#[test]
fn the_guest_sees_one_seed_on_a_bus_that_it_can_read() {
    let lab = Lab::default();
    add_template(&lab, "pve1", 9100, json!({"scsihw": null, "bios": "ovmf"}));
    let chosen = json!({"name": "chosen", "cloud_init": {"delivery": "iso", "seed": {"interface": "sata1"}}});
    let run = lab
        .apply(&json!([
            web(user_data("a")),
            with(web(user_data("a")), json!({"name": "lsi", "template": 9100})),
            web(chosen)
        ]))
        .ok();
    assert_eq!(["web1", "lsi", "chosen"].map(|name| cidata_drives(&lab, name)), [["scsi30"], ["ide2"], ["sata1"]]);
    assert!(run.note("ide2")["message"].as_str().unwrap().contains("OVMF"));
    assert_eq!([&lab.config("web1")["boot"], &lab.config("lsi")["boot"]], ["c", "order=scsi0"]);
    assert!(lab.snapshot().volumes.iter().all(|volume| volume.vmid < 10_000 || !volume.volid.contains("cloudinit")));
}

#[test]
fn before_the_first_boot_a_seed_is_swapped_and_the_old_one_removed() {
    let lab = Lab::default();
    let seed = |more| drop(lab.pipe(&web(more), "ci-render | pve-clone | pve-seed").ok());
    seed(user_data("a"));
    let first = lab.snapshot().files;
    seed(user_data("b"));
    assert!(lab.snapshot().files.len() == 1 && lab.snapshot().files != first);
    seed(json!({"cloud_init": {"user": "ops"}}));
    assert!(lab.snapshot().files.is_empty() && lab.config("web1")["scsi30"].contains("cloudinit"));
}

#[test]
fn a_first_start_is_refused_without_the_seed_or_with_a_stale_rendering() {
    let lab = Lab::default();
    lab.pipe(&web(user_data("a")), "pve-clone | pve-vm start").fails("unfinished").says("pve-seed");
    lab.pipe(&web(user_data("a")), "pve-seed").fails("not_rendered");
    lab.pipe(&web(user_data("a")), r#"ci-render | jq '.cloud_init.user = "x"' | pve-seed"#).fails("not_rendered");
    lab.pipe(&imported(json!({})), "pve-vm ensure | pve-vm start").fails("unfinished").says("pve-disk");
    assert_eq!(lab.events(), []);
}

#[test]
fn a_start_that_proxmox_refuses_leaves_the_vm_open_to_correction() {
    let lab = Lab::default();
    lab.pipe(&web(json!({"nics": [{"bridge": "vmbr0"}]})), "pve-clone").ok();
    lab.inject(Fault::on("POST", "*/start", Effect::fail_task("bridge 'vmbr0' does not exist")));
    lab.apply(&native(json!({}))).fails("task_failed");
    lab.apply(&native(json!({"user": "root"}))).ok();
    assert_eq!(lab.events()[0].config["ciuser"], "root");
}

#[test]
fn shared_storage_is_preferred_and_an_ejected_seed_stays_out() {
    let lab = Lab::with_cluster(add_nfs);
    let record = imported(user_data("a"));
    assert!(lab.apply(&record).ok().notes().is_empty() && lab.config("db1")["scsi30"].starts_with("nfs:iso/"));
    lab.sh("pve-vm list | pve-seed eject").ok();
    let (_, vm) = lab.vm("db1");
    assert_eq!(
        (vm.config["scsi30"].as_str(), vm.config["boot"].as_str(), vm.pending.len()),
        ("none,media=cdrom", "order=scsi0", 0)
    );
    assert!(lab.snapshot().files.iter().all(|file| !file.volid.ends_with(".iso")));
    lab.without_writes(|| {
        assert!(lab.apply(&record).ok().notes().is_empty());
        lab.sh("pve-vm list | pve-seed eject").ok();
    });
    lab.pipe(&record, "pve-vm stop | pve-vm start").ok();
}

#[test]
fn a_missing_seed_is_reported_and_restart_leaves_the_vm_up() {
    let lab = Lab::default();
    lab.apply(&web(user_data("a"))).ok();
    lab.admin("DELETE", &format!("/nodes/pve1/storage/local/content/{}", lab.snapshot().files[0].volid), Value::Null)
        .unwrap();
    lab.without_writes(|| {
        lab.pipe(&web(user_data("a")), "pvepipe vms plan").ok().says("attached but missing");
        lab.pipe(&web(user_data("a")), "pvepipe vms restart -target web1 -health true -auto-approve")
            .exits(1)
            .says("would not start again");
    });
}

#[test]
fn snippets_are_written_here_or_over_ssh_and_must_be_seen_by_the_node() {
    for ssh in [None, Some("root@pve1")] {
        let lab = Lab::default();
        lab.program(
            "ssh",
            "#!/bin/sh\nwhile [ \"$1\" != -- ]; do shift; done\n[ \"$2\" = root@pve1 ] && exec sh -c \"$3\"\n",
        );
        let folder = lab.path("it's snippets");
        std::fs::create_dir(&folder).unwrap();
        let record =
            web(json!({"cloud_init": {"delivery": "snippet", "user": "ops", "snippet": {"dir": folder, "ssh": ssh}}}));
        lab.apply(&record).fails("seed_failed").says("is not the snippets folder");
        // From here on the folder is the storage's.
        lab.inject(
            Fault::on(
                "GET",
                "*/content",
                Effect::before(move |sim, _| {
                    for file in std::fs::read_dir(&folder).unwrap().flatten() {
                        sim.add_file(
                            "pve1",
                            &format!("local:snippets/{}", file.file_name().display()),
                            &std::fs::read(file.path()).unwrap(),
                        );
                    }
                }),
            )
            .with_param("content", "snippets"),
        );
        lab.apply(&record).ok();
        let files = lab.snapshot().files;
        assert!(files.len() == 3 && files.iter().all(|file| lab.config("web1")["cicustom"].contains(&file.volid)));
        assert!(
            files[2].bytes.as_ref().unwrap().starts_with(b"#cloud-config") && cidata_drives(&lab, "web1") == ["ide2"]
        );
        lab.without_writes(|| lab.apply(&record).ok());
        lab.pipe(&record, "pve-vm destroy").ok();
        assert_eq!(lab.snapshot().files, []);
    }
}

#[test]
fn a_vm_that_was_started_by_hand_and_stopped_by_us_is_not_seeded_again() {
    let lab = Lab::default();
    lab.pipe(&native(json!({})), "pve-clone | pve-seed").ok();
    lab.on_vm("POST", "web1", "/status/start", Value::Null);
    lab.pipe(&native(json!({})), "pve-vm stop").ok();
    lab.without_writes(|| lab.apply(&native(json!({"user": "root"}))).ok().note("ciuser"));
}

#[test]
fn a_listed_vm_that_was_seeded_by_iso_does_not_look_outdated() {
    let lab = Lab::default();
    lab.sh("pvepipe k3s apply -var node_count=1").ok();
    let run = lab.sh("pve-vm list | pvepipe vms plan -detailed-exitcode").ok();
    assert_eq!((run.records().len(), run.notes_beyond_the_tie()), (1, vec![]));
}
