//! Whether a VM was built from what its record now says, and is where the record says.

use pvepipe_record::{Effect, Note, Record};

use super::native;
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

/// What a record leaves out is no difference, so one that Proxmox's own settings already bear out needs no hash.
pub(crate) fn first_boot_differs(record: &Record, vm: &Vm, mark: &Mark) -> bool {
    let has_password = record.cloud_init.as_ref().is_some_and(|cloud_init| cloud_init.password_hash.is_some());
    let is_borne_out = native::says_the_same(record, vm) && !(has_password && mark.seed.is_some());
    record.delivery().is_some() && !is_borne_out && mark.seed != Some(record.first_boot_hash())
}

pub fn template_note(record: &Record, mark: &Mark) -> Option<Note> {
    let note = Note::new("template", "the VM was built from something else").values(None, record.template.as_ref()?);
    root_differs(record, mark).then(|| note.effect(Effect::Replace))
}

pub(crate) fn image_note(record: &Record, mark: &Mark) -> Option<Note> {
    let image = record.image.as_ref().filter(|_| record.image_disk().is_some())?;
    if root_differs(record, mark) {
        return Some(
            Note::new("image", "the VM was built from something else")
                .values(None, image.stored_name())
                .effect(Effect::Replace),
        );
    }
    let message = format!(
        "its source has changed, but its file name has not, so {} still counts as this image",
        image.stored_name()
    );
    let hint = "if it is a new image, give it a new file name, then replace; or replace this VM with -target";
    let note = Note::new("image", message).hint(hint);
    source_differs(record, mark).then_some(note)
}

/// A rollback to a snapshot from before a `replace` brings the old root disk back, but not the old mark.
pub fn rollback_note(record: &Record, vm: &Vm) -> Option<Note> {
    let mark = vm.mark_for(record)?;
    let (slot, root) = (mark.disk?, vm.config.drive(mark.disk?)?);
    let message = format!("holds {} again, the root disk from before a replace, as after a rollback", root.volume());
    let note = Note::new(slot, message).effect(Effect::Replace).hint(format!("replace -target {}", record.label()));
    mark.kept.iter().any(|kept| kept == root.volume()).then_some(note)
}

/// A VM that has booted is followed, never moved.
pub fn place_notes(record: &Record, vm: &Vm) -> Vec<Note> {
    let node = record.node.as_ref().filter(|node| **node != vm.node);
    let node =
        node.map(|node| Note::new("node", "the VM is on another node, and is left there").values(Some(&vm.node), node));
    let vmid = record.vmid.filter(|vmid| *vmid != vm.vmid);
    let vmid = vmid.map(|vmid| Note::new("vmid", "a VM keeps its VMID").values(Some(&vm.vmid.to_string()), vmid));
    node.into_iter().chain(vmid).collect()
}
