//! The planners of `sync`: what moves, changes or comes off a VM that has booted, with every disk's contents kept.

pub mod cards;
pub mod identity;
pub mod keys;
pub mod migration;
pub mod moves;
pub mod rename;
pub mod take_off;

use pvepipe_record::{Change, Failure, Record};

use super::{Step, drift, native, own_mark};
use crate::model::Vm;

/// Puts back an address that was edited in Proxmox, where the guest does not read it from there.
pub fn restore_addresses(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let mut step = Step::default();
    if native::has_drive(vm) || !drift::of(record, vm, &own_mark(record, vm)?).is_empty() {
        return Ok(step);
    }
    for (key, line) in native::unmet(record, vm).into_iter().filter(|(key, _)| key.starts_with("ipconfig")) {
        step.changes.push(Change::set(&key, vm.config.get(&key), &line));
        step.set(key, line);
    }
    Ok(step)
}
