//! Each flow from nothing: what it makes, setting by setting, and that it then has nothing to do.

use std::collections::BTreeMap;

use pve_sim::{Content, Version};
use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::{QFENCE, SITE, WITNESS, seed_text};

const PEERS: &str = "east=10.20.0.11:7000,west=10.20.0.12:7000,witness=10.20.0.19:7000";

fn on_both_versions(test: impl Fn(&Lab)) {
    for version in [Version::V8, Version::V9] {
        test(&Lab::with(|options| options.version = version));
    }
}

/// Plans, applies, and does both again.
fn converge(lab: &Lab, flow: &str, options: &str) {
    let plan = lab.without_writes(|| lab.sh(&format!("pvepipe {flow} plan -detailed-exitcode {options}")).exits(2));
    let apply = lab.sh(&format!("pvepipe {flow} apply {options}")).ok();
    assert_eq!(plan.changes(), apply.changes());
    lab.without_writes(|| {
        lab.sh(&format!("pvepipe {flow} plan -detailed-exitcode {options}"))
            .ok()
            .says("0 to add, 0 to change, 0 to destroy");
        assert_eq!(lab.sh(&format!("pvepipe {flow} apply {options}")).ok().notes_beyond_the_tie(), [Value::Null; 0]);
    });
}

/// The whole config, with `*` for what Proxmox or chance picks.
#[track_caller]
fn assert_config(mut config: BTreeMap<String, String>, expected: Value) {
    config.retain(|key, _| !["digest", "meta", "smbios1", "vmgenid"].contains(&key.as_str()));
    for (key, pattern) in expected.as_object().unwrap() {
        let (value, pattern) = (config.remove(key).unwrap_or_default(), pattern.as_str().unwrap());
        let fits = pattern
            .split_once('*')
            .map_or(value == pattern, |(start, end)| value.starts_with(start) && value.ends_with(end));
        assert!(fits, "{key} is {value:?}, not {pattern:?}");
    }
    assert_eq!(config, BTreeMap::new(), "unexpected settings");
}

#[test]
fn k3s_makes_three_nodes_from_one_download() {
    on_both_versions(|lab| {
        converge(lab, "k3s", "");
        for (number, vmid) in [(1, 68990826), (2, 19058544), (3, 85165331)] {
            let name = format!("k3s-dev-{number}");
            assert_config(
                lab.config(&name),
                json!({
                    "name": name, "cores": "6", "cpu": "host", "memory": "16384", "onboot": "1", "ostype": "l26",
                    "scsihw": "virtio-scsi-pci", "serial0": "socket", "boot": "order=virtio0", "tags": "k3s;k3s-dev;pvepipe-k3s-dev",
                    "description": format!("pvepipe:1 stack=k3s-dev name={name} vmid={vmid} phase=done *"),
                    "net0": "virtio=*,bridge=vmbr0", "ipconfig0": format!("ip=192.168.1.{}/24,gw=192.168.1.1", 49 + number),
                    "virtio0": "Storage:*,discard=on,size=64G",
                    "virtio1": "Storage:*,discard=on,serial=longhorn,size=128G",
                    "virtio2": "local-zfs:*,cache=none,discard=on,iothread=0,serial=k3s-etcd,size=16G",
                    "scsi30": format!("local:iso/pvepipe_k3s-dev_{name}_{vmid}_*"),
                }),
            );
            let (snapshot, (_, vm)) = (lab.snapshot(), lab.vm(&name));
            assert!(vm.running && vm.boots == 1 && vm.node == "proxmox");
            let is_the_image = |content: &Content| matches!(content, Content::Image { file, .. } if file == "local:import/debian-13-generic-amd64.qcow2");
            assert!(is_the_image(&snapshot.disk(vmid, "virtio0").unwrap().content));
            assert_eq!(snapshot.disk(vmid, "virtio1").unwrap().content, Content::Blank);
            let (seed, mac) = (seed_text(lab, &name), vm.config["net0"][7..24].to_lowercase());
            assert!([&mac, "192.168.1.18", "debian", "/var/lib/longhorn"].iter().all(|text| seed.contains(text)));
        }
        assert_eq!(lab.snapshot().files.iter().filter(|file| file.volid.contains("import/")).count(), 1);
    });
}

#[test]
fn template_is_made_as_the_recipe_says_and_can_be_cloned() {
    on_both_versions(|lab| {
        converge(lab, "template", "-var target_node=pve3 -var template_vm_id=9100 -var template_name=jammy");
        assert_config(
            lab.config("jammy"),
            json!({
                "name": "jammy", "template": "1", "cores": "2", "memory": "2048", "cpu": "x86-64-v2-AES", "tags": "pvepipe-template",
                "scsihw": "virtio-scsi-pci", "scsi0": "local-lvm:base-9100-disk-0*", "boot": "order=scsi0",
                "ide2": "local-lvm:vm-9100-cloudinit,media=cdrom*", "serial0": "socket", "vga": "serial0", "net0": "virtio=*,bridge=vmbr0",
                "ipconfig0": "ip=dhcp", "description": "pvepipe:1 stack=template name=jammy vmid=9100 phase=done *",
            }),
        );
        assert_eq!(lab.vm("jammy").1.boots, 0);
        assert_eq!(lab.snapshot().files[0].volid, "local:import/jammy-server-cloudimg-amd64.qcow2");
        converge(lab, "witness", &format!("{WITNESS} -var template_vm_id=9100"));
        assert_eq!(lab.config("qfence-witness")["tags"], "pvepipe-qfence");
    });
}

fn assert_voters(lab: &Lab) {
    for (id, node, host) in [("east", "pve1", 11), ("west", "pve2", 12), ("witness", "pve3", 19)] {
        let name = format!("qfence-{id}");
        assert_config(
            lab.config(&name),
            json!({
                "name": name, "cores": "2", "memory": "4096", "onboot": "1", "tags": "pvepipe-qfence",
                "description": format!("pvepipe:1 stack=qfence name={name} *"), "boot": "c", "bootdisk": "scsi0",
                "scsihw": "virtio-scsi-pci", "serial0": "socket", "vga": "serial0", "net0": "virtio=*,bridge=vmbr0",
                "scsi0": "local-lvm:vm-*,size=32G", "scsi30": "local:iso/pvepipe_qfence_*",
                "ipconfig0": format!("ip=10.20.0.{host}/24,gw=10.20.0.1"),
            }),
        );
        let (_, vm) = lab.vm(&name);
        assert!(vm.running && vm.boots == 1 && vm.node == node, "{vm:?}");
        assert!(seed_text(lab, &name).contains(PEERS));
    }
}

#[test]
fn qfence_puts_each_voter_on_its_node() {
    on_both_versions(|lab| {
        converge(lab, "qfence", QFENCE);
        assert_voters(lab);
    });
}

#[test]
fn sites_and_witness_one_by_one_are_what_qfence_makes() {
    on_both_versions(|lab| {
        converge(lab, "site", SITE);
        converge(lab, "site", &format!(r#"{SITE} -var target_node=pve2 -var 'create_sites=["west"]'"#));
        converge(lab, "witness", WITNESS);
        assert_voters(lab);
        let on_top = lab.without_writes(|| lab.sh(&format!("pvepipe qfence apply {QFENCE}")).ok());
        assert_eq!((on_top.changes(), on_top.notes_beyond_the_tie()), (vec![], vec![]));
    });
}

#[test]
fn vms_applies_its_example() {
    on_both_versions(|lab| {
        converge(lab, "vms", r#""$EXAMPLES/vms/web.json""#);
        assert!(lab.snapshot().vms.iter().all(|(vmid, vm)| vm.running != (*vmid == 9000)));
    });
}

#[test]
fn each_stage_runs_alone_on_the_saved_output_of_the_one_before() {
    for (flow, options) in [
        ("k3s", ""),
        ("qfence", QFENCE),
        ("site", SITE),
        ("witness", WITNESS),
        ("template", "-var target_node=pve2 -var template_vm_id=9100 -var template_name=t"),
        ("vms", r#""$EXAMPLES/vms/web.json""#),
    ] {
        let lab = Lab::default();
        lab.sh(&format!("pvepipe {flow} apply -save steps {options}")).ok();
        let commands = lab.read("steps/commands.txt");
        let commands: Vec<_> = commands.lines().filter(|line| !line.starts_with('#')).collect();
        assert!(commands.len() >= 8, "{commands:?}");
        lab.without_writes(|| commands.iter().for_each(|command| assert!(!lab.sh(command).ok().stdout.is_empty())));

        // On a cluster that has lost the VMs, the same saved steps make them again.
        let made = lab.snapshot().vms.len();
        assert!(made > 1);
        lab.sh(&format!("pvepipe {flow} destroy -auto-approve {options}")).ok();
        commands.iter().for_each(|command| drop(lab.sh(command).ok()));
        assert_eq!(lab.snapshot().vms.len(), made);
        lab.sh(&format!("pvepipe {flow} plan -detailed-exitcode {options}")).ok();
    }
}

#[test]
fn with_nothing_to_do_each_vm_costs_one_read() {
    let reads = |count: usize| {
        let lab = Lab::default();
        let ips: Vec<_> = (0..count).map(|index| format!("192.168.1.{}", 100 + index)).collect();
        let apply = format!("pvepipe k3s apply -var node_count={count} -var 'node_ips={}'", json!(ips));
        lab.sh(&apply).ok();
        lab.take_writes();
        lab.sh(&apply).ok();
        lab.requests().len()
    };
    // Besides: the cluster's list, four nodes' lists, the privileges, the node's storages and the seeds on one of them.
    assert_eq!([reads(3), reads(12)], [3 + 8, 12 + 8]);
}

#[test]
fn a_new_vm_takes_a_fixed_number_of_writes() {
    let lab = Lab::default();
    lab.sh("pvepipe k3s apply").ok();
    // Create, tags, a proof of quorum, import, grow, upload, attach, boot order, mark, start, mark; and one download.
    assert_eq!(lab.take_writes().len(), 3 * 11 + 1);
    lab.sh(&format!("pvepipe qfence apply {QFENCE}")).ok();
    // Clone, tags, settings, a proof of quorum, grow, upload, another proof, attach, mark, start, mark; and two migrations.
    assert_eq!(lab.take_writes().len(), 3 * 11 + 2);
}
