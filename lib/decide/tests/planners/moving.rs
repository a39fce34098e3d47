//! What `sync` moves to another storage or node, and what it refuses to.

use pvepipe_decide::plan::retiring::Stamps;
use pvepipe_decide::plan::sync::migration::{self, Journey};
use pvepipe_decide::plan::sync::moves;
use pvepipe_record::{Code, Power};
use serde_json::json;

use crate::support::{booted, mark, plan, record, refusal, snapshot, storages, try_plan, unmarked};

#[test]
fn only_the_vms_own_disk_moves_and_its_source_is_left_for_prune() {
    let record = record(json!({"disks": [{"interface": "scsi1", "storage": "zfs"}]}));
    for (has, expected) in [
        (&["scsi1: lvm:vm-100-disk-1"][..], Some(Ok("left=#1:scsi1"))),
        (&["scsi1: zfs:vm-100-disk-1"], None),
        (&["scsi1: lvm:vm-9999-pvc-1"], None),
        (&["scsi1: /dev/sdb"], None),
        (&["scsi1: lvm:vm-100-disk-1", "pending scsi1: lvm:vm-100-disk-1,ssd=1"], Some(Err(Code::CannotMove))),
    ] {
        let vm = booted("", has);
        let left = moves::wanted(&record, &vm).unwrap().pop().map(|wanted| {
            let done = try_plan(&record, &vm, &|record, vm| moves::announce(record, vm, &wanted, &Stamps::new()));
            done.map(|done| mark(&done.vm).left).map_err(|it| it.code)
        });
        assert_eq!(left, expected.map(|it| it.map(|noted| mark(&booted(noted, &[])).left)), "{has:?}");
    }
}

#[test]
fn a_migration_is_refused_for_what_cannot_travel() {
    let (no, storages) = (Some(Code::CannotMove), storages());
    for (has, is_in_a_snapshot, running, stopped) in [
        ("ide2: local:iso/os.iso,media=cdrom", false, no, no),
        ("ide2: nfs:iso/os.iso,media=cdrom", false, None, None),
        ("ide2: local:iso/pvepipe_default_web_100_a_1_b.iso,media=cdrom", false, None, None),
        ("scsi1: local:9000/base-9000-disk-0.qcow2/100/vm-100-disk-1.qcow2", false, no, no),
        ("scsi1: lvm:vm-9999-pvc-1", false, no, no),
        ("scsi1: /dev/sdb", false, no, no),
        ("hostpci0: mapping=gpu", false, no, None),
        ("usb0: host=1-2", false, no, no),
        ("scsi1: lvm:vm-100-disk-1", true, no, no),
        ("scsi1: zfs:vm-100-disk-1", true, no, None),
        ("scsi1: local:100/vm-100-disk-1.qcow2", true, no, None),
        ("scsi1: nfs:100/vm-100-disk-1.qcow2", true, None, None),
        ("ide2: local:iso/pvepipe_default_web_100_a_1_b.iso,media=cdrom", true, no, no),
    ] {
        let mut vm = unmarked(&[has]);
        let snapshots = &Vec::from_iter(is_in_a_snapshot.then(|| snapshot("before", &vm)));
        let journey = Journey { here: &storages, there: &storages, snapshots, is_replicated: false };
        for (power, expected) in [(Power::Running, running), (Power::Stopped, stopped)] {
            vm.power = Some(power);
            assert_eq!(refusal(journey.check(&record(json!({})), &vm)), expected, "{has} {power:?}");
        }
    }
}

#[test]
fn a_left_volume_is_followed_through_a_migration_that_swaps_its_name() {
    let (record, stamps) = (record(json!({})), Stamps::from([("lvm:vm-100-disk-1".into(), "aa".into())]));
    for (before, after) in [("left=#1:scsi1:aa", "left=#2:scsi1"), ("left=#1:scsi1:bb", ""), ("", "")] {
        let vm = booted(before, &["unused0: lvm:vm-100-disk-1", "unused1: lvm:vm-100-disk-2"]);
        let mut vm = plan(&record, &vm, &|record, vm| migration::announce(record, vm, "pve2", None, &stamps)).vm;
        vm.config
            .current
            .extend(unmarked(&["unused0: lvm:vm-100-disk-2", "unused1: lvm:vm-100-disk-1"]).config.current);
        let done = plan(&record, &vm, &|record, vm| migration::settle(record, vm, &stamps));
        assert_eq!(mark(&done.vm), mark(&booted(&format!("disks=scsi0:#0 {after}"), &[])), "{before}");
    }
}
