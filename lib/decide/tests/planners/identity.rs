use pvepipe_decide::plan::{claims, doubt, origin, removal};
use pvepipe_record::Code;
use serde_json::json;

use crate::support::{BOOTED, NEW, mark, record, refusal, vm};

const CARD: [&str; 2] = ["net0: virtio=bc:24:11:00:00:01,bridge=lan,tag=7", "ipconfig0: ip=10.0.0.5/24"];

#[test]
fn a_vm_that_differs_in_two_ways_may_be_another_projects() {
    let vm = vm(BOOTED, &CARD);
    let nics = |address: &str| json!([{"address": address}]);
    let doubted = Some(Code::NotOurs);
    for (fields, to_stop, to_destroy) in [
        (json!({"node": "pve2", "nics": nics("10.0.0.5/24"), "template": 9001}), None, None),
        (json!({"nics": nics("10.0.0.6/24")}), None, None),
        (json!({"node": "pve2", "nics": nics("10.0.0.6/24")}), doubted, doubted),
        (json!({"node": "pve2", "template": 9001}), None, doubted),
        (json!({"vmid": 101}), doubted, doubted),
    ] {
        let record = record(fields.clone());
        assert_eq!(refusal(doubt::check_to_stop(&record, &vm, &mark(&vm))), to_stop, "{fields}");
        assert_eq!(refusal(doubt::check_to_destroy(&record, &vm, &mark(&vm))), to_destroy, "{fields}");
    }
}

#[test]
fn a_vm_that_has_booted_is_followed_to_its_node_and_its_vmid() {
    for (fields, settings) in
        [(json!({"vmid": 100}), &[][..]), (json!({"node": "pve2", "vmid": 101}), &["node", "vmid"])]
    {
        let (record, vm) = (record(fields), vm(BOOTED, &[]));
        let node = origin::node_note(&record, &vm, false).map(|_| "node");
        let vmid = origin::vmid_difference(&record, &vm).map(|_| "vmid");
        assert_eq!(Vec::from_iter(node.into_iter().chain(vmid)), settings);
    }
}

#[test]
fn only_a_first_boot_claims_an_address_and_only_the_record_claims_a_mac() {
    for (nic, is_first_boot, claimed) in [
        (json!({"address": "10.0.0.5/24"}), true, &["10.0.0.5 on lan, VLAN 7"][..]),
        (json!({"address": "10.0.0.5/24"}), false, &[]),
        (json!({"mac": "bc:24:11:00:00:01"}), false, &["the MAC BC:24:11:00:00:01 on lan, VLAN 7"]),
    ] {
        let wanted = claims::wanted(&record(json!({"nics": [nic]})), &vm(NEW, &CARD), is_first_boot);
        assert_eq!(Vec::from_iter(wanted.iter().map(ToString::to_string)), claimed);
    }
}

#[test]
fn destroy_takes_every_volume_that_the_vm_owns_and_no_other() {
    for (has, goes) in [
        ("scsi1: lvm:vm-100-disk-1", true),
        ("pending scsi1: lvm:vm-100-disk-1", true),
        ("unused0: lvm:vm-100-disk-1", true),
        ("tpmstate0: lvm:vm-100-disk-1", true),
        ("scsi1: lvm:vm-101-disk-1", false),
        ("ide2: local:iso/a.iso,media=cdrom", false),
    ] {
        assert_eq!(removal::volumes(&vm(BOOTED, &[has])).len(), usize::from(goes), "{has}");
    }
}
