//! Removes a VM of ours that has never been started, and is not needed: the loser of two twins, or a scratch clone.

use pvepipe_decide::model::{Mark, Vm, file_names};
use pvepipe_decide::plan::Step;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Result, Retry};
use pvepipe_record::{Action, Change, Code, Delivery, Failure, Record};

use crate::execute::{Destroy, Executor};
use crate::leftovers;

pub fn remove_all(executor: &Executor, record: &mut Record, spares: Vec<Vm>) -> Result<()> {
    spares.into_iter().try_for_each(|vm| remove(executor, record, vm))
}

fn remove(executor: &Executor, record: &mut Record, mut vm: Vm) -> Result<()> {
    mark_as_spare(executor, record, &mut vm)?;
    // Marking it has used up the digest that the proof of quorum needs.
    let again = executor.cluster.read(&vm.node, vm.vmid)?;
    if let Some(vm) = again.filter(|again| again.config.uuid() == vm.config.uuid()) {
        executor.perform(record, Destroy { vm })?;
    }
    let what = format!("VM {}, a spare that was never started", vm.vmid);
    record.status.add_change(Change::new(Action::Remove, "vm").from(what));
    let is_its_seed = |record: &Record, volume: &str| file_names::is_seed_for(record, vm.vmid, volume);
    // An ISO is uploaded a while before it is attached.
    if record.delivery() == Some(Delivery::Iso) || vm.config.iter().any(|(_, value)| is_its_seed(record, value)) {
        leftovers::remove_seeds_everywhere(executor, record, Age::fresh(), &is_its_seed)?;
    }
    Ok(())
}

/// The write carries a digest, so from here on no other run can start the VM.
fn mark_as_spare(executor: &Executor, record: &Record, vm: &mut Vm) -> Result<()> {
    let planner = |record: &Record, vm: &Vm| match vm.mark_for(record).filter(|mark| vm.is_new(mark)) {
        Some(mark) => Ok(Step::marking(vm, &Mark { spare: true, ..mark })),
        None => Err(Failure::new(Code::Conflict, format!("VM {} was started meanwhile", vm.vmid))),
    };
    // The record's own status is about another VM.
    let mut unreported = Record { status: record.status.afresh(), ..record.clone() };
    vm.power = None;
    match executor.converge(&mut unreported, vm, &planner) {
        Err(error) if error.failure.code == Code::Conflict => Err(error.retry(Retry::Stale)),
        outcome => outcome,
    }
}
