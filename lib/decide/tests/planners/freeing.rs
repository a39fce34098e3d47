//! What `sync` and `rollback` detach, and what `prune` then frees.

use pvepipe_decide::plan::prune::{self, Doubt, Evidence};
use pvepipe_decide::plan::retiring::Stamps;
use pvepipe_decide::plan::snapshots;
use pvepipe_decide::plan::sync::take_off;
use pvepipe_record::Code;
use serde_json::json;

use crate::support::{booted, mark, plan, record, refusal, snapshot, storages, try_plan, unmarked};

const DATA: &str = "scsi1: lvm:vm-100-disk-1";
const DETACHED: &str = "unused0: lvm:vm-100-disk-1";
const CLAIM: &str = "scsi1: lvm:vm-9999-pvc-1";

#[test]
fn sync_takes_off_only_what_we_added_or_what_absent_names() {
    let ours = "disks=scsi1:#1 wrote=scsi0,scsi1,tag:old";
    for (fields, noted, has, going) in [
        (json!({}), ours, DATA, ""),
        (json!({"disks": []}), ours, DATA, "scsi1"),
        (json!({"disks": [{"interface": "scsi1"}]}), ours, DATA, ""),
        (json!({"disks": []}), "disks=scsi1:#1", DATA, ""),
        (json!({"disks": []}), ours, "scsi1: lvm:vm-100-disk-2", ""),
        (json!({"disks": []}), "wrote=scsi1", CLAIM, ""),
        (json!({"absent": ["scsi1"]}), "", CLAIM, "scsi1"),
        (json!({"tags": []}), ours, "tags: old;pvepipe-default;theirs", "tag:old"),
    ] {
        let vm = booted(noted, &[has]);
        let items = take_off::items(&record(fields.clone()), &vm, &mark(&vm));
        assert_eq!(String::from_iter(items.iter().map(ToString::to_string)), going, "{fields} {noted} {has}");
    }
}

#[test]
fn a_disk_is_detached_unless_root_or_protected_and_only_the_vms_own_is_left_for_prune() {
    for (slot, has, expected) in [
        ("scsi1", &[DATA][..], Ok("left=#1:scsi1")),
        ("scsi1", &[CLAIM], Ok("")),
        ("scsi1", &[DATA, "protection: 1"], Err(Code::Protected)),
        ("scsi0", &[DATA], Err(Code::InvalidRecord)),
    ] {
        let (record, item) = (record(json!({"absent": [slot]})), slot.parse().unwrap());
        let done = try_plan(&record, &booted("", has), &|record, vm| take_off::step(record, vm, &item, &Stamps::new()));
        let expected = expected.map(|noted| (vec![format!("delete {slot}")], mark(&booted(noted, &[]))));
        assert_eq!(done.map(|done| (done.writes, mark(&done.vm))).map_err(|it| it.code), expected, "{has:?}");
    }
}

#[test]
fn prune_frees_only_a_detached_volume_that_was_left_for_it() {
    let doomed = ["lvm:vm-100-disk-1".into()];
    for (noted, has, expected) in [
        ("left=#1:scsi1", &[DETACHED, "unused1: lvm:vm-100-disk-2"][..], Ok("delete unused0")),
        ("left=#2:scsi1", &[DETACHED, "unused1: lvm:vm-100-disk-2"], Ok("")),
        ("left=#1:scsi1", &[DATA], Ok("")),
        ("left=#1:scsi1 disks=scsi1:#1", &[DETACHED], Ok("")),
        ("left=#1:scsi1", &[DETACHED, "protection: 1"], Err(Code::Protected)),
    ] {
        let done = try_plan(&record(json!({})), &booted(noted, has), &|record, vm| prune::step(record, vm, &doomed));
        assert_eq!(
            done.map(|done| done.writes.concat()).map_err(|it| it.code),
            expected.map(Into::into),
            "{noted} {has:?}"
        );
    }
}

#[test]
fn prune_spares_a_volume_that_is_needed_or_may_be_a_later_one_of_that_name() {
    let (seen, holding) = ("left=#1:scsi1:aa", [snapshot("before", &booted("", &[DATA]))]);
    for (disks, noted, stamp, snapshots, borrower, fate) in [
        (json!([]), seen, Some("aa"), &[][..], None, "goes"),
        (json!([]), seen, Some("aa"), &holding, None, "stays"),
        (json!([]), seen, Some("aa"), &[], Some(101), "stays"),
        (json!([{"interface": "scsi1"}]), seen, Some("aa"), &[], None, "stays"),
        (json!([]), seen, Some("bb"), &[], None, "stays"),
        (json!([]), seen, None, &[], None, "stays"),
        (json!([]), "left=#1:scsi1", Some("bb"), &[], None, "goes by its name"),
    ] {
        let (record, vm) = (record(json!({"disks": disks})), booted(noted, &[DETACHED]));
        let stamps = &Stamps::from_iter(stamp.map(|stamp| ("lvm:vm-100-disk-1".into(), stamp.into())));
        let (mark, evidence) = (mark(&vm), Evidence { stamps, snapshots, borrower });
        let volume = &prune::candidates(&vm, &mark)[0];
        let reason = prune::reason_to_stay(&record, &vm, &mark, volume, &evidence);
        let found = match (reason, prune::doubt(&mark, volume, stamps)) {
            (None, None) => "goes",
            (None, Some(Doubt::NeverSeen(_))) => "goes by its name",
            _ => "stays",
        };
        assert_eq!(found, fate, "{disks} {noted} {stamp:?} {borrower:?}");
    }
}

#[test]
fn a_snapshot_is_refused_for_a_raw_file_and_a_rollback_past_a_later_one_on_zfs() {
    for (has, to_take, to_pass) in [
        (DATA, None, None),
        ("scsi1: local:100/vm-100-disk-1.qcow2", None, None),
        ("unused0: local:100/vm-100-disk-1.raw", None, None),
        ("scsi1: local:100/vm-100-disk-1.raw", Some(Code::Unsupported), None),
        ("tpmstate0: local:100/vm-100-disk-1.raw", Some(Code::Unsupported), None),
        ("scsi1: thick:vm-100-disk-1", Some(Code::Unsupported), None),
        ("scsi1: /dev/disk/by-id/ata-1", Some(Code::Unsupported), None),
        ("scsi1: san:0.0.1.scsi-1", Some(Code::Unsupported), None),
        ("scsi1: zfs:vm-100-disk-1", None, Some(Code::Refused)),
    ] {
        let vm = booted("", &[has]);
        let all = [snapshot("early", &vm), snapshot("late", &vm)];
        let back_to = |wanted| refusal(snapshots::check_rollback(wanted, &all, &storages()));
        assert_eq!(refusal(snapshots::check_storages(&vm, &storages())), to_take, "{has}");
        assert_eq!((back_to(&all[0]), back_to(&all[1])), (to_pass, None), "{has}");
    }
}

#[test]
fn a_rollback_leaves_only_our_newer_disks_for_prune() {
    let (ours, bare) = ("disks=scsi1:#1 wrote=scsi1", booted("", &[]));
    for (noted, has, then, left) in [
        (ours, DATA, &bare, "left=#1:scsi1"),
        (ours, DATA, &booted(ours, &[DATA]), ""),
        (ours, DATA, &unmarked(&[]), ""),
        (ours, DETACHED, &bare, ""),
        ("disks=scsi1:#1", DATA, &bare, ""),
        ("wrote=scsi1", CLAIM, &bare, ""),
    ] {
        let (then, vm) = (snapshot("before", then), booted(noted, &[has]));
        let done = plan(&record(json!({})), &vm, &|record, vm| {
            snapshots::leave_newer_disks(record, vm, &then, &Stamps::new())
        });
        assert_eq!(mark(&done.vm).left, mark(&booted(left, &[])).left, "{noted} {has} {}", then.description);
    }
}

#[test]
fn a_rollback_restores_the_mark_but_forgets_no_detached_disk() {
    for (now, has, then, after) in [
        ("seed=b left=#1:scsi1 rollback=before", DETACHED, "seed=a", "seed=a left=#1:scsi1 rollback=before"),
        ("disks=scsi1:#1", DETACHED, "", "disks=scsi1:#1"),
        ("left=#1:scsi1", DATA, "disks=scsi1:#1", "disks=scsi1:#1"),
        ("disks=scsi0:#2 rebuilds=1", DATA, "disks=scsi0:#0", "disks=scsi0:#0 rebuilds=2"),
    ] {
        let (then, vm) = (snapshot("before", &booted(then, &[])), booted(now, &[has]));
        let done = plan(&record(json!({})), &vm, &|record, vm| snapshots::restore_mark(record, vm, &then, 1));
        assert_eq!(mark(&done.vm), mark(&booted(after, &[])), "{now}");
    }
}
