use pvepipe_decide::model::RollKind::{Replace, Restart};
use pvepipe_decide::model::{Holder, Vm};
use pvepipe_decide::plan::holding::{self, Rights};
use pvepipe_decide::plan::retiring::{self, Stamps};
use pvepipe_decide::plan::roll;
use pvepipe_record::{Code, Record};
use serde_json::json;

use crate::support::{mark, plan, record, refusal, vm};

fn clone() -> Record {
    let disks = json!([{"interface": "scsi1"}, {"interface": "scsi2", "wipe_on_replace": true}]);
    record(json!({"template": 9000, "disks": disks}))
}

/// The VM of [`clone`], with more fields in its mark and more settings.
fn cloned(fields: &str, more: &[&str]) -> Vm {
    let disks = ["scsi0: lvm:vm-100-disk-0", "scsi1: lvm:vm-100-disk-1", "scsi2: lvm:vm-100-disk-2"];
    vm(&format!("phase=done disk=scsi0 root={} {fields}", clone().root_hash().unwrap()), &[&disks, more].concat())
}

#[test]
fn a_roll_takes_the_vms_that_it_would_change() {
    for (kind, template, has, is_due) in [
        (Replace, 9000, &["pending cores: 4"][..], false),
        (Replace, 9001, &[], true),
        (Restart, 9001, &[], false),
        (Restart, 9000, &["pending cores: 4"], true),
    ] {
        let vm = cloned("", has);
        assert_eq!(roll::reason(kind, &record(json!({"template": template})), &vm, &mark(&vm)).is_some(), is_due);
    }
}

#[test]
fn what_would_halt_a_roll_is_refused_while_the_vm_is_up() {
    for (kind, fields, has, code) in [
        (Replace, "", &[][..], None),
        (Restart, "", &["protection: 1"], None),
        (Replace, "", &["protection: 1"], Some(Code::Protected)),
        (Restart, "", &["vmstate: lvm:vm-100-state"], Some(Code::Locked)),
        (Restart, "roll=replace:down", &[], Some(Code::Unfinished)),
        (Replace, "", &["boot: order=scsi1"], Some(Code::Unfinished)),
        (Replace, "", &["scsi0: lvm:vm-101-disk-0"], Some(Code::NotOurs)),
    ] {
        let vm = cloned(fields, has);
        assert_eq!(refusal(roll::check(kind, &clone(), &vm, &mark(&vm))), code, "{kind} {fields} {has:?}");
    }
}

#[test]
fn replace_retires_the_root_and_the_wiped_disks_once() {
    for (kind, old, rebuilds) in [(Replace, &["lvm:vm-100-disk-2", "lvm:vm-100-disk-0"][..], 1), (Restart, &[], 0)] {
        let down = plan(&clone(), &cloned("", &[]), &|record, vm| roll::take_down(record, vm, kind, 0, &Stamps::new()));
        let mark = mark(&down.vm);
        assert_eq!((Vec::from_iter(mark.old.iter().map(String::as_str)), mark.rebuilds), (old.to_vec(), rebuilds));
    }
}

#[test]
fn a_retired_volume_is_freed_only_after_the_gate_and_only_if_nothing_needs_it() {
    let old = "lvm:vm-100-disk-9";
    for (step, is_doomed, in_a_snapshot, writes, kept) in [
        ("passed", true, false, &["delete unused0"][..], 0),
        ("up", true, false, &[], 0),
        ("passed", false, false, &[], 0),
        ("passed", true, true, &[], 1),
    ] {
        let vm = cloned(
            &format!("roll=replace:{step} old={old}"),
            &[&format!("unused0: {old}"), "unused1: lvm:vm-100-disk-8"],
        );
        let doomed = Vec::from_iter(is_doomed.then(|| old.to_owned()));
        let freed = plan(&clone(), &vm, &|record, vm| retiring::free(record, vm, &doomed, in_a_snapshot));
        assert_eq!(freed.writes, writes);
        assert_eq!(mark(&freed.vm).kept.len(), kept);
    }
}

#[test]
fn a_vm_is_taken_only_from_nobody_or_from_a_dead_roll_and_only_as_it_was_seen() {
    let holder = |token: &str| Holder { token: token.into(), seconds: 60, beat: 0 };
    let rights = Rights { own: &holder("aa"), dead: &[holder("dd")] };
    let seen = mark(&cloned("", &[]));
    for (fields, code) in [
        ("", None),
        ("holder=dd:60:0", None),
        ("holder=dd:60:1", Some(Code::Conflict)),
        ("holder=bb:60:0", Some(Code::Conflict)),
        ("rebuilds=1", Some(Code::Conflict)),
    ] {
        assert_eq!(refusal(holding::take(&clone(), &cloned(fields, &[]), &rights, &seen)), code, "{fields}");
    }
}
