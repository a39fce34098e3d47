//! Gives a VM that has booted its record's name. The guest keeps its host name.

use pvepipe_record::{Change, Failure, Record};

use crate::model::{Mark, Vm};
use crate::plan::difference::{Difference, Remedy};
use crate::plan::{Step, drift, native, own_mark};

/// With Proxmox's own drive, a name that was changed by hand has changed the instance-id. Whether the guest has booted
/// with that one yet cannot be told, so neither name is safe.
fn is_in_doubt(record: &Record, vm: &Vm, mark: &Mark) -> bool {
    let is_known = |name: &str| name == mark.name || Some(name) == mark.first_name.as_deref() || record.goes_by(name);
    native::has_drive(vm) && !vm.is_template() && !vm.name().is_some_and(is_known)
}

fn change(record: &Record, vm: &Vm, mark: &Mark) -> Option<Change> {
    let wanted = record.name.as_deref()?;
    let has = [vm.name().unwrap_or_default(), &mark.name].into_iter().find(|name| *name != wanted)?;
    Some(Change::set("name", Some(has), wanted))
}

pub fn difference(record: &Record, vm: &Vm, mark: &Mark) -> Option<Difference> {
    let change = change(record, vm, mark)?;
    if !is_in_doubt(record, vm, mark) {
        return Some(Difference::for_sync(change, "is not the record's"));
    }
    let reason = "was changed in Proxmox; changing it back could make cloud-init run again";
    let hint = format!("to keep it, name the record {}, with renamed_from {}", vm.name().unwrap_or("so"), mark.name);
    Some(Difference::new("name", reason, Remedy::ByHand).values(vm.name(), record.label()).hint(hint))
}

/// Whether [`step`] would change the name that Proxmox's own drive gives the guest.
pub fn changes_the_name(record: &Record, vm: &Vm, mark: &Mark) -> bool {
    vm.name() != record.name.as_deref() && !is_in_doubt(record, vm, mark)
}

pub fn step(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let mark = own_mark(record, vm)?;
    let Some(change) = change(record, vm, &mark).filter(|_| !is_in_doubt(record, vm, &mark)) else {
        return Ok(Step::default());
    };
    // The hash of the whole covers the name, so this is the last chance to gain the parts.
    let mut mark = drift::with_parts(record, vm, mark);
    let old_name = std::mem::replace(&mut mark.name, record.label());
    mark.first_name = mark.first_name.take().or(Some(old_name)).filter(|first| *first != mark.name);
    let mut step = Step::marking(vm, &mark);
    step.set("name", &mark.name);
    step.changes.push(change);
    Ok(step)
}
