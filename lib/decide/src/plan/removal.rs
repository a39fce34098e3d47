//! What goes with a VM that is destroyed, and what stays.

use pvepipe_record::{Action, Change, Note};

use super::Step;
use crate::model::{Drive, Mark, Vm};

/// The volumes that go with the VM, by their setting. Proxmox frees only those that the VM owns.
pub fn volumes(vm: &Vm) -> Vec<(String, Drive)> {
    vm.config.all_disks().into_iter().filter(|(_, drive)| drive.foreign_to(vm.vmid).is_none()).collect()
}

/// The VM and its volumes, as a plan puts them at stake.
pub fn stakes(vm: &Vm, mark: &Mark) -> Vec<String> {
    let volumes = volumes(vm).into_iter().map(|(_, drive)| drive.volume().to_owned());
    [vm.as_stake(mark)].into_iter().chain(volumes).collect()
}

pub fn of_vm(vm: &Vm, is_in_ha: bool) -> Step {
    let going = |(key, drive): (String, Drive)| match drive.0.get("size") {
        Some(size) => format!("{key} ({size}) {}", drive.volume()),
        None => format!("{key} ({})", drive.volume()),
    };
    let staying = |(key, drive): (String, Drive)| {
        let what = drive.foreign_to(vm.vmid)?;
        Some(Note::new(key, format!("holds {what}, which stays")).code(Note::FOREIGN_DISK))
    };
    let mut going: Vec<_> = volumes(vm).into_iter().map(going).collect();
    let ha_resource = if is_in_ha { "HA resource and its " } else { "" };
    going.push(format!("its {ha_resource}entries in backup and replication jobs"));
    let what = format!("VM {} on {}, with {}", vm.vmid, vm.node, going.join(", "));
    let notes = vm.config.all_disks().into_iter().filter_map(staying).collect();
    Step { changes: vec![Change::new(Action::Destroy, "vm").from(what)], notes, ..Step::default() }
}
