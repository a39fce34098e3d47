//! Keeps a VM's mark and tags in order, whatever the datacenter's tag policy says.

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::{Step, ownership};
use pvepipe_filter::say;
use pvepipe_proxmox::{Complaint, Error, Result};
use pvepipe_record::{Failure, Record};

use crate::execute::Executor;

/// A planner that is also told whether the stack tag has been refused.
type TagPlanner<'a> = &'a dyn Fn(&Record, &Vm, bool) -> std::result::Result<Step, Failure>;

pub fn ensure_mark_and_tags(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    converge(executor, record, vm, &ownership::step)
}

/// Makes somebody else's VM the record's.
pub fn adopt(executor: &Executor, record: &mut Record, found: Vm) -> Result<Vm> {
    let mut vm = found.clone();
    converge(executor, record, &mut vm, &|record, vm, tag_refused| {
        ownership::adoption(record, &found, vm, tag_refused)
    })?;
    Ok(vm)
}

fn converge(executor: &Executor, record: &mut Record, vm: &mut Vm, planner: TagPlanner) -> Result<()> {
    let mut outcome = executor.converge(record, vm, &|record, vm| planner(record, vm, false));
    // The stack tag is only an index, so a policy against it must not stop the VM.
    if outcome.as_ref().is_err_and(|error| error.is(Complaint::StackTagRefused)) {
        say::warn(&record.label(), "the datacenter's tag policy refuses the stack tag; going on without it");
        outcome = executor.converge(record, vm, &|record, vm| planner(record, vm, true));
    }
    outcome.map_err(with_tag_policy_hint)
}

/// The role that we print does not help here, as it never grants so much.
fn with_tag_policy_hint(mut error: Error) -> Error {
    if error.is(Complaint::TagRefused) {
        let hint = "the datacenter's tag policy refuses this tag. Take it out of the record; or allow it under \
            Datacenter > Options, in User Tag Access and Registered Tags; or set it on the VM as an administrator";
        error.failure = error.failure.hint(hint);
    }
    error
}
