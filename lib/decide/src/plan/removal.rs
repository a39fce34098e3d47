//! What goes with a VM that is destroyed, and what stays.

use pvepipe_record::{Action, Change, Note};

use super::Step;
use crate::model::Vm;

/// Proxmox frees only the volumes that the VM owns.
pub fn of_vm(vm: &Vm, is_in_ha: bool) -> Step {
    let attached = vm.config.disks().map(|(slot, drive)| (slot.to_string(), drive));
    let detached = vm.config.unused().map(|(key, drive)| (key.to_owned(), drive));
    let (mut going, mut notes) = (Vec::new(), Vec::new());
    for (key, drive) in attached.chain(detached) {
        match drive.foreign_to(vm.vmid) {
            Some(what) => notes.push(Note::new(key, format!("holds {what}, which stays")).code(Note::FOREIGN_DISK)),
            None => going.push(format!("{key} ({})", drive.0.get("size").unwrap_or(drive.volume()))),
        }
    }
    let ha_resource = if is_in_ha { "HA resource and its " } else { "" };
    going.push(format!("its {ha_resource}entries in backup and replication jobs"));
    let what = format!("VM {} on {}, with {}", vm.vmid, vm.node, going.join(", "));
    Step { write: None, changes: vec![Change::new(Action::Destroy, "vm").from(what)], notes }
}
