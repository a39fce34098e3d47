//! Whether a VM was built from what its record now says, and is where the record says.

use pvepipe_record::{Note, Record};

use super::difference::{Difference, Remedy};
use crate::model::{Mark, Vm};

/// The image or template, for people.
pub fn name(record: &Record) -> String {
    match (&record.template, &record.image) {
        (Some(template), _) => format!("template {template}"),
        (_, Some(image)) => image.stored_name(),
        _ => "nothing".into(),
    }
}

pub fn root_differs(record: &Record, mark: &Mark) -> bool {
    record.root_hash().is_some_and(|hash| Some(hash) != mark.root)
}

/// Whether the image now comes from another URL or path.
pub(crate) fn source_differs(record: &Record, mark: &Mark) -> bool {
    mark.from.is_some() && record.image_source_hash().is_some_and(|hash| Some(hash) != mark.from)
}

fn built_otherwise(setting: &str, wanted: impl ToString) -> Difference {
    Difference::new(setting, "the VM was built from something else", Remedy::Replace).values(None, wanted)
}

pub fn template_difference(record: &Record, mark: &Mark) -> Option<Difference> {
    let template = record.template.as_ref()?;
    root_differs(record, mark).then(|| built_otherwise("template", template))
}

pub(crate) fn image_difference(record: &Record, mark: &Mark) -> Option<Difference> {
    let name = record.image.as_ref().filter(|_| record.image_disk().is_some())?.stored_name();
    if root_differs(record, mark) {
        return Some(built_otherwise("image", name));
    }
    let reason = format!("its source has changed, but its file name has not, so {name} still counts as this image");
    let hint = "if it is a new image, give it a new file name, then replace; or replace this VM with -target";
    source_differs(record, mark).then(|| Difference::new("image", reason, Remedy::ByHand).hint(hint))
}

/// A rollback to a snapshot from before a `replace` brings the old root disk back, but not the old mark.
pub fn rollback_difference(record: &Record, vm: &Vm) -> Option<Difference> {
    let mark = vm.mark_for(record)?;
    let slot = mark.disk?;
    let root = vm.config.drive(slot)?;
    let is_rolled_back = mark.kept.iter().any(|kept| kept == root.volume());
    let reason = format!("holds {} again, the root disk from before a replace, as after a rollback", root.volume());
    is_rolled_back.then(|| Difference::new(slot, reason, Remedy::replace_by_name(record)))
}

/// `apply` follows a VM that has booted, and never moves it. Nor does `sync` move one that HA has placed.
pub fn node_note(record: &Record, vm: &Vm, is_in_ha: bool) -> Option<Note> {
    let wanted = record.nodes().join(" or ");
    let note = match is_in_ha {
        true => Note::new("node", "the VM is on another node, and is left where HA put it"),
        false => Difference::new("node", "the VM is on another node, and is left there", Remedy::Sync).into(),
    };
    (!record.allows_node(&vm.node)).then(|| note.values(Some(&vm.node), wanted))
}

pub fn vmid_difference(record: &Record, vm: &Vm) -> Option<Difference> {
    let wanted = record.vmid.filter(|vmid| *vmid != vm.vmid)?;
    let difference = Difference::new("vmid", "a VM keeps its VMID", Remedy::ByHand);
    Some(difference.values(Some(&vm.vmid.to_string()), wanted).hint(format!("give the record the `vmid` {}", vm.vmid)))
}
