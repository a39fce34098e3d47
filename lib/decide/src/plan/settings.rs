//! The VM's own settings: CPU, memory, description, options and network cards.

use pvepipe_record::{Change, Failure, Note, Record};

use super::{Step, ownership, effect, nics, own_mark};
use crate::model::{STATE_DISKS, Vm, spelling, without_mark};

/// Every setting that the record names, as Proxmox spells it.
fn wanted(record: &Record) -> impl Iterator<Item = (&str, String)> {
    let fields = [
        ("cores", record.cores.map(|cores| cores.to_string())),
        ("cpu", record.cpu.clone()),
        ("memory", record.memory_mib.map(|mib| mib.to_string())),
        ("onboot", record.on_boot.map(|on| u8::from(on).to_string())),
    ];
    let options = record.options.iter().map(|(key, value)| (key.as_str(), value.to_string()));
    fields.into_iter().filter_map(|(key, value)| Some((key, value?))).chain(options)
}

pub fn step(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let mut step = Step::default();
    let mut mark = own_mark(record, vm)?;
    for (key, value) in wanted(record) {
        let have = vm.config.get(key);
        // Sending it again would allocate a fresh volume in place of the one that holds the firmware's state.
        let is_allocated = have.is_some() && STATE_DISKS.contains(&key);
        let is_held = mark.hold.iter().any(|held| held == key);
        if ownership::HELD.contains(&key) && (is_held || (vm.is_new(&mark) && !vm.config.is_on(key))) {
            if is_held != spelling::is_on(Some(&value)) {
                ownership::hold(&mut mark, key, !is_held);
                step.changes.push(Change::set(key, is_held.then_some("1"), value));
            }
        } else if let Some(new) = spelling::updated(key, have, &value).filter(|_| !is_allocated) {
            let (change, in_force) = (Change::set(key, have, &new), vm.config.in_force(key));
            // Going back to the value in force cancels what is pending, but only in that value's own spelling.
            if spelling::updated(key, in_force, &new).is_none() {
                step.changes.push(change);
                step.put(key, in_force);
            } else {
                step.changes.push(change.effect(effect::of_setting(vm, key, &new)));
                step.set(key, new);
            }
        } else {
            step.notes.extend(effect::pending_note(vm, key));
        }
    }
    nics::plan(record, vm, vm.awaits_first_boot(&mark, record), &mut step);

    let name = record.name()?;
    if vm.name() != Some(name) && vm.awaits_first_boot(&mark, record) {
        step.set("name", name);
        step.changes.push(Change::set("name", vm.name(), name));
    } else if vm.name() != Some(name) {
        step.notes.push(
            Note::new("name", "was changed in Proxmox; changing it back could make cloud-init run again")
                .values(vm.name(), name),
        );
    }

    let text = without_mark(vm.description());
    match record.description.as_deref().map(str::trim_end) {
        Some(wanted) if !wanted.lines().map(str::trim_end).eq(text.lines().map(str::trim_end)) => {
            step.set("description", mark.written_below(wanted));
            step.changes.push(Change::set("description", Some(text.as_str()).filter(|text| !text.is_empty()), wanted));
        }
        _ => step.set_mark(vm, &mark),
    }
    Ok(step)
}
