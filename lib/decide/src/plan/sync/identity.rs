//! Keeps a guest from running its first boot again, which cloud-init does whenever its instance-id changes.
//!
//! Proxmox's own drive derives that id from the name, the keys, the cards and the node's resolver. So before `sync` changes
//! one of those, it *pins* the id: it puts an ISO that has the old one in the drive's place.

use pvepipe_record::{Change, CloudInit, Code, Failure, Item, Note, Record, Slot};

use super::{rename, take_off};
use crate::model::{Mark, Vm, file_names, storage_of};
use crate::plan::{Step, drift, native, own_mark, seed, since_first_boot};

/// Whether the id is Proxmox's own making. With a snippet for meta-data, it is that snippet's.
pub fn is_derived(vm: &Vm) -> bool {
    native::has_drive(vm) && !vm.is_template() && vm.config.snippets().get("meta").is_none()
}

/// Whether the id depends on the node, whose resolver Proxmox uses for what the VM's settings leave out.
pub fn depends_on_the_node(vm: &Vm) -> bool {
    let lacks = |key: &str| vm.config.get(key).is_none();
    is_derived(vm) && vm.config.snippets().get("network").is_none() && (lacks("nameserver") || lacks("searchdomain"))
}

/// Whether something that `sync` is to do would change the id.
pub fn is_threatened(record: &Record, vm: &Vm, mark: &Mark) -> bool {
    let is_generated = |part: &str| vm.config.snippets().get(part).is_none();
    let changes_user_data = rename::changes_the_name(record, vm, mark) || drift::has_other_keys(record, vm, mark);
    let loses_a_card = take_off::items(record, vm, mark).iter().any(|item| matches!(item, Item::Card(_)));
    is_derived(vm) && ((changes_user_data && is_generated("user")) || (loses_a_card && is_generated("network")))
}

/// Proxmox shows the id only as it would be without snippets, and only cloud-init's NoCloud format can be pinned.
pub fn check_pinnable(record: &Record, vm: &Vm) -> Result<(), Failure> {
    let has_snippet = ["user", "network"].iter().any(|part| vm.config.snippets().get(part).is_some());
    let is_windows = vm.config.get("ostype").is_some_and(|system| system.starts_with('w'));
    if !has_snippet && vm.config.get("citype").map_or(!is_windows, |format| format == "nocloud") {
        return Ok(());
    }
    let message =
        format!("this would make VM {} run its first boot again, and its instance-id cannot be pinned", vm.vmid);
    let hint = format!(
        "remove its cloud-init drive in Proxmox, if the guest can do without; or replace -target {}",
        record.label()
    );
    Err(Failure::new(Code::Refused, message).hint(hint))
}

/// Empties the drive that has the guest's seed, of whatever kind, and notes that it is owed another.
pub fn unseed(record: &Record, vm: &Vm, instance_id: Option<&str>) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    let own_drive = vm.config.drives().into_iter().find(|(_, drive)| drive.is_native_seed()).map(|(slot, _)| slot);
    let Some(slot) = seed::attached(record, vm).map(|(slot, _)| slot).or(own_drive) else { return Ok(Step::default()) };
    mark.reseed = Some(slot);
    mark.instance_id = mark.instance_id.or(instance_id.map(str::to_owned));
    let mut step = Step::marking(vm, &mark);
    step.set(slot, "none,media=cdrom");
    if vm.config.snippets().iter().any(|(_, volume)| file_names::is_seed(volume)) {
        step.delete("cicustom");
    }
    Ok(step)
}

/// Forgets an id that turned out to be in no danger.
pub fn forget(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    Ok(Step::marking(vm, &Mark { instance_id: None, ..own_mark(record, vm)? }))
}

/// What the seed that is owed holds.
#[derive(Debug, PartialEq)]
pub enum Content {
    /// The record's own files, under this id.
    Rendered { instance_id: String },
    /// Nothing but this id.
    Pin { instance_id: String },
}

pub fn content(record: &Record, vm: &Vm, mark: &Mark) -> Result<Content, Failure> {
    if let Some(instance_id) = mark.instance_id.clone() {
        return Ok(Content::Pin { instance_id });
    }
    let unknown =
        || Failure::new(Code::CannotMove, format!("VM {} has a seed whose instance-id its mark lacks", vm.vmid));
    let eject = format!(
        "if the guest can do without it: pve-vm list --stack {} --name {} | pve-seed eject",
        mark.stack, mark.name
    );
    let hash = mark.seed.as_ref().ok_or_else(|| unknown().hint(&eject))?;
    let instance_id = format!("pvepipe-{hash}");
    let is_read_at_every_boot = record.cloud_init.as_ref().is_some_and(CloudInit::keeps_its_seed);
    if is_read_at_every_boot && since_first_boot::needs_a_new_root(record, vm, mark) {
        let message =
            format!("VM {} keeps its seed, which cannot be made again, as the record has changed since", vm.vmid);
        return Err(Failure::new(Code::CannotMove, message).hint(format!("replace it first; or {eject}")));
    }
    let is_rendered = is_read_at_every_boot || *hash == record.first_boot_hash();
    Ok(if is_rendered { Content::Rendered { instance_id } } else { Content::Pin { instance_id } })
}

pub fn change(content: &Content, storage: &str, slot: Slot) -> Change {
    let what = match content {
        Content::Rendered { .. } => "the same ISO",
        Content::Pin { .. } => "an ISO that only keeps the guest's instance-id",
    };
    Change::set("seed", None, format!("{what}, on {storage}, at {slot}"))
}

/// Puts the seed that is owed in its drive. The mark says so until the drive is out of the boot order again.
pub fn reseed(record: &Record, vm: &Vm, volume: &str) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    let mut step = Step::default();
    let Some(slot) = mark.reseed.take() else { return Ok(step) };
    match vm.config.drive(slot) {
        Some(drive) if drive.is_empty_cdrom() => {
            step.set(slot, format!("{volume},media=cdrom"));
            step.changes.push(change(&content(record, vm, &mark)?, storage_of(volume), slot));
            return Ok(step);
        }
        Some(drive) if drive.is_iso_seed() => seed::keep_out_of_boot_order(record, vm, slot, &mut step),
        _ => step.notes.push(Note::new(slot, "was to get the guest's seed back, but has been given another use")),
    }
    step.set_mark(vm, &mark);
    Ok(step)
}
