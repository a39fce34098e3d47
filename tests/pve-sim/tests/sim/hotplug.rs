//! Removing and changing the disks and cards of a running VM.

use crate::client::*;
use pve_sim::{Bridge, BridgeKind, Grant, Sim, Version};
use serde_json::json;

const CARD: &str = "net0=virtio=BC:24:11:00:00:01";

fn with_running_vm(version: Version) -> Sim {
    let mut options = options(version);
    options.cluster.nodes[0].bridges.push(Bridge::new("vmbr1", BridgeKind::Linux));
    let sim = Sim::start(options);
    let config = json!({
        "boot": "order=scsi0;net0",
        "scsi0": "local-lvm:vm-100-disk-0,size=1G",
        "virtio1": "local-lvm:vm-100-disk-1,size=1G",
        "sata0": "local-lvm:vm-100-disk-2,size=1G",
        "net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0",
    });
    sim.add_vm("pve1", 100, config, true);
    sim
}

#[test]
fn a_refused_removal_stays_pending_until_it_is_reverted() {
    for version in VERSIONS {
        let sim = with_running_vm(version);
        let client = Client::new(&sim);
        sim.set_refuses_unplug(100, true);
        client.expect(
            r#"PUT ~/qemu/100/config delete=virtio1 force=1 => 400 …hotplug problem - …'virtio1' - still busy in guest?
            PUT ~/qemu/100/config delete=sata0 => 200
            GET ~/qemu/100/pending => 200 …"key":"sata0"…"delete":1…"key":"virtio1"…"delete":2
            PUT ~/qemu/100/config delete=scsi0 => 400 …hotplug problem - can't unplug bootdisk 'scsi0'
            PUT ~/qemu/100/config revert=scsi0,virtio1,sata0 => 200"#,
        );
        // The removal took the disk out of the boot order, and that is a change of its own.
        assert_eq!(sim.snapshot().vms[&100].pending, [("boot".into(), Some("order=net0".into()))].into());
        sim.set_refuses_unplug(100, false);
        client.expect(
            r#"PUT ~/qemu/100/config protection=1 => 200
            PUT ~/qemu/100/config delete=virtio1 => 500 can't remove drive 'virtio1' - protection mode enabled
            PUT ~/qemu/100/config protection=0 => 200
            PUT ~/qemu/100/config delete=virtio1,net0 => 200
            GET ~/qemu/100/config current=1 => 200 …"unused0":"local-lvm:vm-100-disk-1""#,
        );
        let vm = &sim.snapshot().vms[&100];
        assert_eq!(vm.unplugged, ["net0", "virtio1"]);
        assert!(vm.disconnected.is_empty());
    }
}

#[test]
fn a_guest_cannot_keep_a_scsi_disk() {
    let refusal = "task 400 Parameter verification failed. scsi1: …'virtioscsi1' - still busy in guest?";
    for (controller, outcome, lost) in [("virtio-scsi-pci", "task OK", 0), ("virtio-scsi-single", refusal, 1)] {
        let sim = start();
        sim.add_vm("pve1", 100, json!({"scsihw": controller, "scsi1": "local-lvm:vm-100-disk-0,size=1G"}), true);
        sim.set_refuses_unplug(100, true);
        Client::new(&sim).expect(&format!(
            "POST ~/qemu/100/config delete=scsi1 => {outcome}
            PUT ~/qemu/100/config revert=scsi1 => 200"
        ));
        let vm = &sim.snapshot().vms[&100];
        assert_eq!((vm.unplugged.len(), vm.disconnected.len()), (1, lost));
    }
}

#[test]
fn a_card_is_rewired_in_place_but_replaced_for_queues_and_mtu() {
    let sim = with_running_vm(Version::V9);
    let client = Client::new(&sim);
    client.expect(&format!("PUT ~/qemu/100/config {CARD},bridge=vmbr1,tag=5,firewall=1,trunks=6-8 => 200"));
    assert!(sim.snapshot().vms[&100].unplugged.is_empty());
    client.expect(&format!(
        "PUT ~/qemu/100/config {CARD},bridge=vmbr1,mtu=9000 => 400 …is bigger than the bridge MTU '1500'
        PUT ~/qemu/100/config {CARD},bridge=vmbr1,mtu=1 => 200
        PUT ~/qemu/100/config hotplug=disk => 200
        PUT ~/qemu/100/config {CARD},bridge=vmbr0,mtu=1 => 200
        PUT ~/qemu/100/config {CARD},bridge=vmbr0,mtu=1,queues=2 => 200"
    ));
    let vm = &sim.snapshot().vms[&100];
    assert!(vm.unplugged.contains(&"net0".into()));
    assert!(vm.config["net0"].ends_with("bridge=vmbr0,mtu=1") && vm.pending.contains_key("net0"));
}

#[test]
fn a_missing_bridge_disconnects_the_vm_and_a_revert_does_not_reconnect_it() {
    let sim = with_running_vm(Version::V9);
    let client = Client::administrator(&sim);
    client.expect(&format!(
        "PUT ~/qemu/100/config {CARD},bridge=vmbr9 => 400 …hotplug problem - interface vmbr9 does not exist
        PUT ~/qemu/100/config revert=net0 => 200
        PUT ~/qemu/100/config {CARD},bridge=vmbr0 => 200"
    ));
    assert_eq!(sim.snapshot().vms[&100].disconnected, ["net0"]);
    client.expect(&format!("PUT ~/qemu/100/config {CARD},bridge=vmbr1 => 200"));
    assert!(sim.snapshot().vms[&100].disconnected.is_empty());
}

#[test]
fn each_vlan_of_a_trunk_needs_its_own_right() {
    let sim = start();
    let mut acl = vec![Grant::new("/vms", &["VM.Config.Network"])];
    acl.extend([5, 6].map(|vlan| Grant::new(&format!("/sdn/zones/localnetwork/vmbr0/{vlan}"), &["SDN.Use"])));
    Client::with_token(&sim, &sim.add_token(acl)).expect(
        "PUT ~/qemu/9000/config net1=virtio,bridge=vmbr0,trunks=5-7 => 403 …/vmbr0/7, SDN.Use
        PUT ~/qemu/9000/config net1=virtio,bridge=vmbr0,trunks=5-6 => 200",
    );
}

#[test]
fn a_name_and_a_pool_change_at_once() {
    let sim = with_running_vm(Version::V9);
    Client::administrator(&sim).expect(
        "PUT ~/qemu/100/config name=web => 200
        PUT /pools poolid=a vms=100 => 200
        PUT /pools poolid=b vms=100 => 500 …'allow-move' is not set
        PUT /pools poolid=b vms=100 allow-move=1 => 200
        PUT /pools poolid=a vms=100 delete=1 => 500 …is not a pool member",
    );
    let vm = &sim.snapshot().vms[&100];
    assert_eq!((&*vm.config["name"], vm.pool.as_deref()), ("web", Some("b")));
}
