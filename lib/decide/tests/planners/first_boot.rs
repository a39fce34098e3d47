use pvepipe_decide::plan::difference::Remedy;
use pvepipe_decide::plan::lease::Lease;
use pvepipe_decide::plan::seed::{self, Medium};
use pvepipe_decide::plan::{first_start, inheritance, outlook};
use pvepipe_record::{Code, Phase};
use serde_json::json;

use crate::support::{BOOTED, NEW, mark, plan, record, refusal, try_plan, vm};

const ROOT: &str = "scsi0: lvm:vm-100-disk-0,size=8G";
const CARD: &str = "net0: virtio=BC:24:11:00:00:01,bridge=vmbr0";
const DRIVE: &str = "ide2: lvm:vm-100-cloudinit,media=cdrom";
const ISO: &str = "local:iso/pvepipe_default_web_100_abc_1_00000000.iso";

#[test]
fn a_new_vm_ends_up_with_exactly_one_seed() {
    let iso = Medium::Iso { volume: ISO.into(), gone: None };
    let (in_ide2, in_scsi30) = (format!("ide2: {ISO},media=cdrom"), format!("scsi30: {ISO},media=cdrom"));
    for (medium, has, writes) in [
        (&Medium::Native, &[ROOT][..], &["ciuser: ops", "ide2: lvm:cloudinit"][..]),
        (&Medium::Native, &[ROOT, DRIVE, CARD], &["ciuser: ops", "ipconfig0: ip=dhcp"]),
        (&iso, &[ROOT, DRIVE], &[&in_ide2]),
        (&iso, &[ROOT, DRIVE, "scsihw: virtio-scsi-pci"], &["delete ide2", &in_scsi30]),
    ] {
        let record = record(json!({"cloud_init": {"user": "ops"}}));
        assert_eq!(plan(&record, &vm(NEW, has), &|record, vm| seed::step(record, vm, medium)).writes, writes);
    }
}

#[test]
fn after_the_first_boot_cloud_init_is_only_compared() {
    for (user, differences) in [("ops", vec![]), ("dev", vec![("ciuser".into(), Remedy::Replace)])] {
        let record = record(json!({"cloud_init": {"user": user}}));
        let booted = vm(BOOTED, &[ROOT, DRIVE, "ciuser: ops"]);
        let planned = plan(&record, &booted, &|record, vm| seed::step(record, vm, &Medium::Native));
        assert_eq!((planned.writes, planned.differences), (vec![], differences));
    }
}

#[test]
fn an_eject_takes_the_drive_out_of_the_boot_order_that_proxmox_puts_it_in() {
    let booted = vm(BOOTED, &[ROOT, "boot: order=scsi0", &format!("ide2: {ISO},media=cdrom")]);
    let planned = plan(&record(json!({})), &booted, &|record, vm| seed::eject(record, vm, "ide2".parse().ok()));
    assert_eq!(planned.writes, ["ide2: none,media=cdrom", "boot: order=scsi0"]);
}

#[test]
fn a_first_start_waits_for_all_of_the_record() {
    for (fields, code) in [
        (json!({"disks": [{"interface": "scsi0", "size_gib": 8}]}), None),
        (json!({"disks": [{"interface": "scsi0", "size_gib": 9}]}), Some(Code::Unfinished)),
        (json!({"cloud_init": {"user": "ops"}}), Some(Code::Unfinished)),
        (json!({"node": "pve2"}), Some(Code::Unfinished)),
    ] {
        let announced =
            try_plan(&record(fields.clone()), &vm(NEW, &[ROOT]), &|record, vm| first_start::announce(record, vm, true));
        assert_eq!(refusal(announced), code, "{fields}");
    }
}

#[test]
fn the_end_of_a_first_start_turns_on_only_the_switches_that_can_be_held() {
    let finished = plan(&record(json!({})), &vm("phase=starting hold=kvm,onboot", &[]), &first_start::finish);
    assert_eq!((finished.writes, mark(&finished.vm).phase), (vec!["onboot: 1".into()], Phase::Done));
}

#[test]
fn a_seed_inherits_what_the_record_leaves_out() {
    let clone = vm(NEW, &["ciuser: theirs"]);
    for (cloud_init, user) in [(json!({}), Some("theirs")), (json!({"user": "ours"}), None)] {
        assert_eq!(inheritance::of(&record(json!({"cloud_init": cloud_init})), &clone).user.as_deref(), user);
    }
}

#[test]
fn settings_that_proxmox_refuses_together_are_found() {
    for (has, count) in [
        (&["memory: 1024", "balloon: 1024"][..], 0),
        (&["memory: 1024", "balloon: 2048"], 1),
        (&["cores: 2", "sockets: 2", "vcpus: 4"], 0),
        (&["cores: 2", "vcpus: 4"], 1),
        (&["hotplug: memory"], 1),
    ] {
        assert_eq!(outlook::problems(&vm(NEW, has)).len(), count, "{has:?}");
    }
}

#[test]
fn a_guests_address_is_the_routable_one_of_its_own_card() {
    let lease = Lease::of(&record(json!({})), &vm(BOOTED, &[CARD, "agent: 1"])).unwrap();
    let (own, other) = ("bc:24:11:00:00:01", "02:42:00:00:00:01");
    for (reported, address) in [
        (&[(other, "172.17.0.1"), (own, "10.0.0.5")][..], Some("10.0.0.5")),
        (&[(own, "169.254.0.1"), (own, "fd00::5")], None),
    ] {
        assert_eq!(lease.pick(reported.iter().copied()), address.map(|address| address.parse().unwrap()));
    }
}
