//! What reaches a guest: its install ISO, and later its keys, name and cards, without a second first boot.

use pvepipe_decide::model::Mark;
use pvepipe_decide::plan::sync::{cards, identity, keys, rename};
use pvepipe_decide::plan::{cdrom, drift};
use pvepipe_record::{Code, Part, ssh_keys};
use serde_json::json;

use crate::support::{BOOTED, NEW, booted, mark, plan, record, refusal, vm};

const OLD: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIE3Knl5QlmX51/x72SA7rG+9uwDp7VLppyypfhzt1AWY";
const FRESH: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGnx9lTng3E7fpGsR4ckUqQY3Li08PoPmCrow1V/hVOu";
const THEIRS: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPFixBAMid+u93FJJdc2QVVE61Qn57yWp8Ckycr+sUiX";
const CARD: &str = "net0: virtio=BC:24:11:00:00:01,bridge=lan";
const DRIVE: &str = "ide2: lvm:vm-100-cloudinit,media=cdrom";

#[test]
fn new_keys_are_added_first_and_then_only_our_dropped_ones_go() {
    let ours = mark(&booted(&format!("keys={}", ssh_keys::id(OLD).unwrap()), &[]));
    let rotation = keys::Rotation::of(&record(json!({"cloud_init": {"ssh_keys": [FRESH]}})), &ours);
    for (has, stays) in [(OLD, false), (&format!("no-pty {OLD} me@laptop"), false), (THEIRS, true), ("# ours", true)] {
        let both = rotation.widened(has);
        assert_eq!(both, format!("{has}\n{FRESH}\n"));
        assert_eq!(rotation.narrowed(&both), if stays { both } else { format!("{FRESH}\n") });
    }
}

#[test]
fn drift_names_the_part_that_changed_and_keys_are_rotated_only_if_one_remains() {
    let told = |user, keys: &[&str]| record(json!({"cloud_init": {"delivery": "iso", "user": user, "ssh_keys": keys}}));
    let vm = booted("", &[]);
    let mark = Mark {
        seed: Some(told("me", &[OLD]).first_boot_hash()),
        parts: told("me", &[OLD]).first_boot_parts(),
        ..mark(&vm)
    };
    for (record, parts, is_due) in [
        (told("me", &[OLD]), &[][..], false),
        (told("me", &[FRESH]), &[Part::Keys], true),
        (told("me", &[]), &[Part::Keys], false),
        (told("you", &[OLD]), &[Part::Base], false),
        (record(json!({})), &[], false),
    ] {
        assert_eq!((&drift::of(&record, &vm, &mark)[..], keys::is_due(&record, &vm, &mark)), (parts, is_due));
    }
}

#[test]
fn a_new_name_or_a_lost_card_pins_the_instance_id_or_is_refused() {
    let renamed = json!({"name": "shop", "renamed_from": "web"});
    for (fields, has, pin) in [
        (&renamed, &[DRIVE][..], Some(None)),
        (&renamed, &[], None),
        (&json!({"absent": ["net0"]}), &[DRIVE, CARD], Some(None)),
        (&json!({"nics": [{"bridge": "dmz"}]}), &[DRIVE, CARD], None),
        (&renamed, &[DRIVE, "ostype: win11"], Some(Some(Code::Refused))),
        (&renamed, &[DRIVE, "citype: configdrive2"], Some(Some(Code::Refused))),
        (&renamed, &[DRIVE, "cicustom: network=local:snippets/a.yaml"], Some(Some(Code::Refused))),
    ] {
        let (record, vm) = (record(fields.clone()), booted("", has));
        let is_threatened = identity::is_threatened(&record, &vm, &mark(&vm));
        assert_eq!(is_threatened.then(|| refusal(identity::check_pinnable(&record, &vm))), pin, "{fields} {has:?}");
    }
}

#[test]
fn a_rename_keeps_the_first_name_and_spares_a_guest_that_was_renamed_by_hand() {
    let record = record(json!({"name": "shop", "renamed_from": "web"}));
    for (noted, has, writes, first) in [
        ("", &[][..], "name: shop", Some("web")),
        ("first=www", &[], "name: shop", Some("www")),
        ("", &[DRIVE, "name: other"], "", None),
    ] {
        let done = plan(&record, &booted(noted, has), &rename::step);
        assert_eq!((&*done.writes.concat(), mark(&done.vm).first_name.as_deref()), (writes, first), "{noted} {has:?}");
    }
}

#[test]
fn a_card_that_sync_changes_keeps_its_mac_and_what_the_record_leaves_out() {
    for (nic, writes) in [
        (json!({"bridge": "dmz"}), "net0: virtio,macaddr=BC:24:11:00:00:01,bridge=dmz,tag=7"),
        (json!({"mac": "BC:24:11:00:00:02"}), ""),
    ] {
        let done = plan(&record(json!({"nics": [nic]})), &booted("", &[&format!("{CARD},tag=7")]), &cards::step);
        assert_eq!(done.writes.concat(), writes);
    }
}

#[test]
fn an_install_iso_takes_a_free_slot_and_only_before_the_first_start() {
    for (phase, boot_order, has, slot) in [
        (NEW, json!(null), &[][..], Some("ide2")),
        (NEW, json!(null), &[DRIVE], Some("ide0")),
        (NEW, json!(null), &[DRIVE, "ide0: lvm:vm-100-disk-1"], Some("ide3")),
        (NEW, json!(["sata0", "sata1"]), &["sata0: lvm:vm-100-disk-0"], Some("sata1")),
        (BOOTED, json!(null), &["ide2: none,media=cdrom"], None),
    ] {
        let record = record(json!({"cdrom": {"path": "os.iso"}, "boot_order": boot_order}));
        let done = plan(&record, &vm(phase, has), &|record, vm| cdrom::attach(record, vm, Some("local:iso/os.iso")));
        assert_eq!(done.writes, Vec::from_iter(slot.map(|slot| format!("{slot}: local:iso/os.iso,media=cdrom"))));
    }
}
