//! Changes the cards of a VM that has booted.

use pvepipe_record::{Change, Failure, Note, Part, Record};

use crate::model::Vm;
use crate::plan::nics::{self, Allowed};
use crate::plan::{Step, drift, own_mark};

pub fn step(record: &Record, vm: &Vm) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    let mut step = Step::default();
    nics::plan(record, vm, Allowed::ChangeLive, &mut mark, &mut step);
    step.differences.clear();
    for part in drift::of(record, vm, &mark) {
        let Part::Mtu(index) = part else { continue };
        drift::settle(record, vm, &mut mark, part);
        if step.write.is_none() {
            step.changes.push(Change::set("mark", None, format!("knows the MTU of net{index}")));
        }
    }
    step.set_mark(vm, &mark);
    Ok(step)
}

/// A seed of ours gives the guest its MTU at the first boot, and the guest keeps it.
pub fn advice(record: &Record, vm: &Vm) -> Result<Vec<Note>, Failure> {
    let note = |part| match part {
        Part::Mtu(index) => Some(Note::new(format!("net{index}"), "the guest's own network settings keep the old MTU")),
        _ => None,
    };
    let notes = drift::of(record, vm, &own_mark(record, vm)?).into_iter().filter_map(note);
    Ok(notes.map(|note| note.hint("change it there too, if they name one")).collect())
}
