//! Makes sure, before a first start, that a race has not left two VMs for one record.
//!
//! Whoever looks second sees the other. The loser is marked by digest before the winner goes on, so two are never started.

use pvepipe_cluster::{Found, Search};
use pvepipe_decide::model::Vm;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Failure, Power, Record};

use crate::execute::Executor;
use crate::spare;

/// The VM existed at `made`. The search for twins needs a newer listing, or it could miss one.
pub fn resolve(executor: &Executor, record: &mut Record, vm: &mut Vm, mut made: Age) -> Result<()> {
    // A search would not find a VM that is only planned.
    if record.status.dry_run {
        return Ok(());
    }
    // With nobody else to read, the VM's own reading will do: the write that announces its start carries the digest.
    if executor.cluster.survey(made)?.has_only_this_stopped_candidate(record, vm) {
        vm.power = Some(Power::Stopped);
        return Ok(());
    }
    let mut tries = executor.cluster.tries();
    let found = loop {
        let Search { found, spares } = executor.cluster.search(record, made)?;
        match spare::remove_all(executor, record, spares) {
            Ok(()) => break found,
            Err(error) => tries.again(error)?,
        }
        made = Age::fresh();
    };
    match found {
        Found::Ours(keeper) if keeper.vmid == vm.vmid => {
            *vm = keeper;
            Ok(())
        }
        _ => {
            let message = format!("another run made {} at the same time, and its VM was kept", record.label());
            Err(Failure::new(Code::Conflict, message).into())
        }
    }
}
