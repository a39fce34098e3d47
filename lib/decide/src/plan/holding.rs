//! The writes by which one roll at a time holds a VM.

use pvepipe_record::{Code, Failure, Record};

use super::{Step, own_mark};
use crate::model::{Holder, Mark, Roll, RollStep, Vm};

/// Whose hold a run may end or take over: its own, and those that it has found dead.
pub struct Rights<'a> {
    pub own: &'a Holder,
    pub dead: &'a [Holder],
}

impl Rights<'_> {
    pub fn cover(&self, holder: &Holder) -> bool {
        holder.token == self.own.token || self.dead.contains(holder)
    }

    fn require(&self, mark: &Mark) -> Result<(), Failure> {
        if mark.holder.as_ref().is_none_or(|holder| self.cover(holder)) { Ok(()) } else { Err(at_work(mark)) }
    }
}

pub fn at_work(mark: &Mark) -> Failure {
    let message = format!("another roll is at work on {} of stack {}", mark.name, mark.stack);
    Failure::new(Code::Conflict, message).hint("run this again when it has ended")
}

/// Takes the VM, provided that no roll has got further with it since `seen`, by which it was chosen.
pub fn take(record: &Record, vm: &Vm, rights: &Rights, seen: &Mark) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    if mark.holder.as_ref().is_some_and(|holder| holder.token == rights.own.token) {
        return Ok(Step::default());
    }
    rights.require(&mark)?;
    let progress = |mark: &Mark| (mark.rebuilds, mark.roll.filter(|roll| roll.step != RollStep::Queued));
    if progress(&mark) != progress(seen) {
        return Err(at_work(&mark));
    }
    mark.holder = Some(rights.own.clone());
    Ok(Step::marking(vm, &mark))
}

/// Leaves the VM held by nobody. `roll` is given how far a roll has got with it, and says what the mark keeps of that.
pub fn let_go(
    record: &Record,
    vm: &Vm,
    rights: &Rights,
    roll: impl Fn(Option<Roll>) -> Option<Roll>,
) -> Result<Step, Failure> {
    let mark = own_mark(record, vm)?;
    rights.require(&mark)?;
    Ok(Step::marking(vm, &Mark { holder: None, roll: roll(mark.roll), ..mark }))
}
