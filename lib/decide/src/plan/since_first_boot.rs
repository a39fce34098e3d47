//! Says what has changed of a VM's first-boot content, and which verb settles that with the least loss.

use pvepipe_record::{Delivery, Part, Record, Verb};

use super::difference::{Difference, Remedy};
use super::sync::take_off;
use super::{drift, native};
use crate::model::{Mark, Vm};

pub fn differences(record: &Record, vm: &Vm, mark: &Mark) -> Vec<Difference> {
    let parts = drift::of(record, vm, mark);
    if parts.is_empty() {
        return edited_in_proxmox(record, vm).into_iter().chain(last_keys(record, mark)).collect();
    }
    if needs_a_new_root(record, vm, mark) {
        return for_a_new_root(record, vm, mark);
    }
    let in_place = |part: Part| match part {
        Part::Keys => {
            Some(Difference::new("sshkeys", "the guest has other keys than the record", Remedy::InPlace(Verb::Sync)))
        }
        Part::Ref => Some(Difference::new("qfence", "was built from another ref", Remedy::InPlace(Verb::Upgrade))),
        // The device's own difference says it.
        _ => None,
    };
    parts.into_iter().filter_map(in_place).collect()
}

/// Whether a part has changed that only a first boot can give the guest.
pub(crate) fn needs_a_new_root(record: &Record, vm: &Vm, mark: &Mark) -> bool {
    let going = take_off::items(record, vm, mark);
    drift::of(record, vm, mark).into_iter().any(|part| match part {
        Part::Base => true,
        Part::Keys => drift::wanted_keys(record).is_empty(),
        Part::Ref | Part::Mtu(_) => false,
        Part::Card(_) | Part::Mount(_) => drift::device_of(part).is_none_or(|device| !going.contains(&device)),
    })
}

/// The record's settings that the VM's config shows otherwise, each with what it has and what is wanted.
fn unmet_in_config(record: &Record, vm: &Vm) -> Vec<(String, Option<String>, String)> {
    let is_native = record.delivery() == Some(Delivery::Native) && native::has_drive(vm);
    let shown = native::unmet(record, vm).into_iter().filter(|(key, _)| is_native || key.starts_with("ipconfig"));
    let in_words = |(key, wanted): (String, String)| {
        let (has, wanted) = (vm.config.get(&key).map(|value| native::show(&key, value)), native::show(&key, &wanted));
        (key, has, wanted)
    };
    shown.map(in_words).collect()
}

/// `sync` removes a key only after a login with one that stays, so it cannot remove the last.
fn last_keys(record: &Record, mark: &Mark) -> Option<Difference> {
    let are_dropped = record.cloud_init.is_some() && drift::wanted_keys(record).is_empty() && !mark.keys.is_empty();
    let reason = "the record has none any more, but the guest still has those that it was given";
    let hint = format!("name a key that stays, and sync; or replace -target {}", record.label());
    are_dropped.then(|| Difference::new("sshkeys", reason, Remedy::ByHand).hint(hint))
}

fn edited_in_proxmox(record: &Record, vm: &Vm) -> Vec<Difference> {
    let difference = |(key, has, wanted): (String, Option<String>, String)| {
        let difference = match native::has_drive(vm) {
            true => Difference::new(key, "was changed in Proxmox, which makes the next start a first boot", Remedy::ByHand)
                .hint("put it back under Cloud-Init before the VM's next start; if it has been started since, write the new value in the record"),
            false => Difference::new(key, "was changed in Proxmox, which the guest does not see", Remedy::Sync),
        };
        difference.values(has.as_deref(), wanted)
    };
    unmet_in_config(record, vm).into_iter().map(difference).collect()
}

fn for_a_new_root(record: &Record, vm: &Vm, mark: &Mark) -> Vec<Difference> {
    let unmet = |(key, has, wanted): (String, Option<String>, String)| {
        Difference::new(key, "is read only at a first boot", Remedy::Replace).values(has.as_deref(), wanted)
    };
    let mut differences: Vec<_> = unmet_in_config(record, vm).into_iter().map(unmet).collect();
    if mark.seed.is_none() && record.delivery() != Some(Delivery::Native) {
        let reason = "the VM did not first boot from this record, and keeps its cloud-init identity";
        let mut difference = Difference::new("seed", reason, Remedy::Replace);
        if record.cloud_init.as_ref().is_some_and(|cloud_init| cloud_init.k3s_baseline) {
            difference = difference.hint(r#"if Ansible prepares your nodes, set baseline = "none""#);
        }
        differences.push(difference);
    } else if differences.is_empty() {
        let reason = "the first-boot content has changed since the VM first booted";
        let mut difference = Difference::new("seed", reason, Remedy::Replace);
        if mark.parts.is_empty() && mark.seed.is_some() {
            difference = difference.hint(
                "if only keys or the ref differ: put the old ones back, apply, and change them again; \
                then sync or upgrade keeps the root disk",
            );
        }
        differences.push(difference);
    }
    differences
}
