//! What a planner answers: the next write to a VM's config, and what to tell people.

use std::collections::BTreeMap;

use pvepipe_record::{Change, Code, Failure, Note, Record, Status};

use super::difference::Difference;
use super::write::Write;
use crate::model::{Mark, Vm};

pub type Planner<'a> = &'a dyn Fn(&Record, &Vm) -> Result<Step, Failure>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    pub write: Option<Write>,
    /// What that write changes.
    pub changes: Vec<Change>,
    /// What no write of this planner's will change.
    pub differences: Vec<Difference>,
    /// Advice.
    pub notes: Vec<Note>,
}

impl Step {
    pub fn set(&mut self, key: impl ToString, value: impl ToString) {
        self.put(&key.to_string(), Some(&value.to_string()));
    }

    pub fn delete(&mut self, key: impl ToString) {
        self.put(&key.to_string(), None);
    }

    pub fn put(&mut self, key: &str, value: Option<&str>) {
        if let Write::Config(settings) = self.write.get_or_insert_with(|| Write::Config(BTreeMap::new())) {
            settings.insert(key.into(), value.map(str::to_owned));
        }
    }

    /// A step that writes nothing but the mark, and that only if it differs.
    pub fn marking(vm: &Vm, mark: &Mark) -> Self {
        let mut step = Self::default();
        step.set_mark(vm, mark);
        step
    }

    pub(crate) fn set_mark(&mut self, vm: &Vm, mark: &Mark) {
        if vm.mark().ok().flatten().as_ref() != Some(mark) {
            self.set("description", mark.written_below(vm.description()));
        }
    }

    /// The VM as this step's write should leave it.
    pub(crate) fn outcome(&self, vm: &Vm) -> Vm {
        let mut after = vm.clone();
        self.write.iter().for_each(|write| write.predict(&mut after));
        after
    }

    /// For a step whose write has been sent or predicted.
    pub fn report_changes(&self, status: &mut Status) {
        status.add_changes(self.changes.iter().cloned());
    }

    /// For a planner's last step.
    pub fn report_what_remains(self, status: &mut Status) {
        status.add_notes(self.differences);
        status.add_notes(self.notes);
    }
}

/// A VM has at most 57 drives, and each takes at most three writes.
pub const MOST_WRITES: usize = 200;

/// Runs a planner to its end against predictions alone, and gives the writes that it asked for.
pub fn predict_all(record: &mut Record, vm: &mut Vm, planner: Planner) -> Result<Vec<Write>, Failure> {
    let mut writes = Vec::new();
    for _ in 0..MOST_WRITES {
        let mut step = planner(record, vm)?;
        step.report_changes(&mut record.status);
        let Some(write) = step.write.take() else {
            step.report_what_remains(&mut record.status);
            return Ok(writes);
        };
        write.predict(vm);
        writes.push(write);
    }
    Err(Failure::new(Code::Conflict, format!("the settings of VM {} do not settle", vm.vmid)))
}

/// The mark that every write rests on. Each planner asks again, as a VMID can change hands between two reads.
pub fn own_mark(record: &Record, vm: &Vm) -> Result<Mark, Failure> {
    let gone = || {
        Failure::new(
            Code::Conflict,
            format!("VM {} is no longer {} of stack {}", vm.vmid, record.label(), record.stack()),
        )
    };
    let mark = vm.mark_for(record).filter(|mark| !mark.spare).ok_or_else(gone)?;
    let holder = mark.holder.as_ref().map(|holder| &holder.token);
    if record.status.holder.as_ref().is_some_and(|ours| holder != Some(ours)) {
        return Err(Failure::new(Code::Conflict, format!("another roll has taken VM {} over from this one", vm.vmid)));
    }
    Ok(mark)
}
