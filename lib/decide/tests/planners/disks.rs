use pvepipe_decide::model::{GIB, Vm};
use pvepipe_decide::plan::difference::Remedy;
use pvepipe_decide::plan::needs::{self, Need};
use pvepipe_decide::plan::{Write, disks};
use pvepipe_record::{Code, Failure, Note, Record};
use serde_json::{Value, json};

use crate::support::{BOOTED, NEW, Plan, record, refusal, try_plan, vm};

const ROOT: &str = "scsi0: lvm:vm-100-disk-0,size=8G";
const DATA: &str = "scsi1: lvm:vm-100-disk-1,size=40G";

fn with_disk(disk: Value) -> Record {
    record(json!({"disks": [disk]}))
}

fn plan_disks(record: &Record, vm: &Vm) -> Result<Plan, Failure> {
    try_plan(record, vm, &|record, vm| disks::step(record, vm, Some("local:import/os.qcow2")))
}

#[test]
fn a_disk_is_added_grown_or_given_options() {
    for (disk, writes) in [
        (json!({"interface": "scsi1", "size_gib": 40}), &[][..]),
        (json!({"interface": "scsi1", "size_gib": 50}), &["resize scsi1 50"]),
        (json!({"interface": "scsi1", "ssd": true}), &["scsi1: lvm:vm-100-disk-1,size=40G,ssd=1"]),
        (json!({"interface": "scsi2", "storage": "zfs", "size_gib": 5}), &["scsi2: zfs:5"]),
        (json!({"size_gib": 9}), &["resize scsi0 9"]),
    ] {
        assert_eq!(plan_disks(&with_disk(disk.clone()), &vm(BOOTED, &[ROOT, DATA])).unwrap().writes, writes, "{disk}");
    }
}

#[test]
fn a_disk_is_never_shrunk_moved_or_given_another_serial() {
    for (disk, remedy) in [
        (json!({"interface": "scsi1", "size_gib": 20}), Remedy::RaiseRecordSize { gib: 40 }),
        (json!({"interface": "scsi1", "storage": "zfs"}), Remedy::Sync),
        (json!({"interface": "scsi1", "storage": "zfs", "wipe_on_replace": true}), Remedy::Sync),
        (json!({"interface": "scsi1", "serial": "data"}), Remedy::ReplaceByName("web".into())),
    ] {
        let planned = plan_disks(&with_disk(disk), &vm(BOOTED, &[ROOT, DATA])).unwrap();
        assert_eq!((planned.writes, planned.differences), (vec![], vec![("scsi1".into(), remedy)]));
    }
}

#[test]
fn an_image_is_imported_and_then_grown() {
    let disks = json!([{"from_image": true, "storage": "lvm", "size_gib": 16}]);
    let imported = record(json!({"image": {"path": "os.qcow2"}, "disks": disks}));
    assert_eq!(
        plan_disks(&imported, &vm(NEW, &[])).unwrap().writes,
        ["boot: order=scsi0", "scsi0: lvm:0,import-from=local:import/os.qcow2", "resize scsi0 16"]
    );
}

#[test]
fn a_volume_that_is_not_in_its_place_or_not_the_vms_own_is_left_alone() {
    let data = with_disk(json!({"interface": "scsi1", "storage": "lvm", "size_gib": 50, "serial": "data"}));
    for (has, code) in [
        ("scsi1: lvm:vm-9999-pvc-1,size=1G", Note::FOREIGN_DISK),
        ("scsi1: /dev/sdb,size=1G", Note::FOREIGN_DISK),
        ("scsi2: lvm:vm-100-disk-1,serial=data,size=40G", Note::DISK_ASTRAY),
        ("unused0: lvm:vm-100-disk-1", Note::DISK_ASTRAY),
    ] {
        let step = disks::step(&data, &vm(BOOTED, &[ROOT, has]), None).unwrap();
        assert_eq!((step.write, step.notes[0].code.as_deref()), (None, Some(code)), "{has}");
    }
}

#[test]
fn a_disk_that_cannot_be_what_the_record_says_is_refused() {
    for disk in [
        json!({"interface": "ide2", "size_gib": 1}),
        json!({"interface": "scsi0", "wipe_on_replace": true}),
        json!({"interface": "scsi5", "size_gib": 1}),
    ] {
        let planned = plan_disks(&with_disk(disk.clone()), &vm(BOOTED, &[ROOT, "ide2: none,media=cdrom"]));
        assert_eq!(refusal(planned), Some(Code::InvalidRecord), "{disk}");
    }
}

#[test]
fn a_write_needs_its_privilege_and_the_space_that_it_adds() {
    let vm = vm(BOOTED, &[ROOT]);
    let set = |key: &str, value: &str| Write::Config([(key.into(), Some(value.into()))].into());
    let may = |privilege| Need::on_vm(&vm, privilege);
    for (write, needed) in [
        (set("cores", "2"), vec![may("VM.Config.CPU")]),
        (set("hookscript", "local:snippets/a"), vec![Need::Root("hookscript".into())]),
        (set("scsi1", "zfs:5"), vec![may("VM.Config.Disk"), Need::DiskSpace("zfs".into(), 5 * GIB)]),
        (
            set("net0", "virtio,bridge=lan,tag=7"),
            vec![may("VM.Config.Network"), Need::Bridge { name: "lan".into(), vlan: Some("7".into()) }],
        ),
        (
            Write::Resize { slot: "scsi0".parse().unwrap(), gib: 10 },
            vec![may("VM.Config.Disk"), Need::DiskSpace("lvm".into(), 2 * GIB)],
        ),
    ] {
        assert_eq!(needs::of_write(&vm, &write), needed);
    }
}
