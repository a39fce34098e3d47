//! The VM's own settings: CPU, memory, description, options and network cards.

use pvepipe_record::settings::{goes_with_its_option, is_held};
use pvepipe_record::{Change, Failure, Item, Record};

use super::nics::Allowed;
use super::sync::{rename, take_off};
use super::{Step, effect, firmware, nics, own_mark, ownership};
use crate::model::{Mark, STATE_DISKS, Vm, spelling, without_mark};

pub fn step(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let mut step = Step::default();
    let mut mark = own_mark(record, vm)?;
    for (key, value) in record.settings().chain(firmware::state_disks(record, vm)?) {
        let changes_before = step.changes.len();
        if waits_in_the_mark(vm, &mark, &key) {
            plan_held_switch(&mut mark, &key, &value, &mut step);
        } else {
            plan_setting(vm, &key, &value, &mut step);
        }
        if step.changes.len() > changes_before && goes_with_its_option(&key) {
            mark.wrote.insert(Item::Setting(key));
        }
    }
    let awaits_first_boot = vm.awaits_first_boot(&mark, record);
    nics::plan(record, vm, if awaits_first_boot { Allowed::AddAndChange } else { Allowed::Add }, &mut mark, &mut step);
    if awaits_first_boot {
        plan_name(record.name()?, vm, &mut mark, &mut step);
    } else {
        step.notes.extend(firmware::advice(vm));
        step.differences.extend(rename::difference(record, vm, &mark));
        step.differences.extend(take_off::differences(record, vm, &mark));
    }
    plan_description(record, vm, &mark, &mut step);
    Ok(step)
}

/// Until the first start, some switches are kept in the mark, and not in the VM's config.
fn waits_in_the_mark(vm: &Vm, mark: &Mark, key: &str) -> bool {
    is_held(key) && (mark.holds(key) || (vm.is_new(mark) && !vm.config.is_on(key)))
}

fn plan_held_switch(mark: &mut Mark, key: &str, value: &str, step: &mut Step) {
    let is_on = mark.holds(key);
    if is_on != spelling::is_on(Some(value)) {
        ownership::hold(mark, key, !is_on);
        step.changes.push(Change::set(key, is_on.then_some("1"), value));
    }
}

fn plan_setting(vm: &Vm, key: &str, value: &str, step: &mut Step) {
    let have = vm.config.get(key);
    // Sending it again would allocate a fresh volume in place of the one that holds the firmware's state.
    let is_allocated = have.is_some() && STATE_DISKS.contains(&key);
    let Some(new) = spelling::updated(key, have, value).filter(|_| !is_allocated) else {
        step.differences.extend(effect::pending(vm, key));
        return;
    };
    let change = Change::set(key, have, &new);
    let in_force = vm.config.in_force(key);
    // Going back to the value in force cancels what is pending, but only in that value's own spelling.
    if spelling::updated(key, in_force, &new).is_none() {
        step.changes.push(change);
        step.put(key, in_force);
    } else {
        step.changes.push(change.effect(effect::of_setting(vm, key, &new)));
        step.set(key, new);
    }
}

fn plan_name(name: &str, vm: &Vm, mark: &mut Mark, step: &mut Step) {
    if vm.name() != Some(name) || mark.name != name {
        step.set("name", name);
        step.changes.push(Change::set("name", vm.name(), name));
        mark.name = name.into();
    }
}

/// The mark is a line of the description, so the two are written together.
fn plan_description(record: &Record, vm: &Vm, mark: &Mark, step: &mut Step) {
    let text = without_mark(vm.description());
    let differs = |wanted: &&str| !wanted.lines().map(str::trim_end).eq(text.lines().map(str::trim_end));
    match record.description.as_deref().map(str::trim_end).filter(differs) {
        Some(wanted) => {
            let before = Some(text.as_str()).filter(|text| !text.is_empty());
            step.set("description", mark.written_below(wanted));
            step.changes.push(Change::set("description", before, wanted));
        }
        None => step.set_mark(vm, mark),
    }
}
