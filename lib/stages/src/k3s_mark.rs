//! The stage of `pve-vm mark-k3s`. It notes in the mark which k3s cluster the VM is for.

use pvepipe_cluster::status;
use pvepipe_decide::model::{Mark, Vm};
use pvepipe_decide::plan::{Step, own_mark};
use pvepipe_proxmox::Result;
use pvepipe_record::{Failure, Record};

use crate::execute::Executor;
use crate::stage::Stage;

pub struct MarkK3sStage;

impl Stage for MarkK3sStage {
    fn command(&self) -> &'static str {
        "pve-vm mark-k3s"
    }

    fn applies_to(&self, record: &Record) -> std::result::Result<bool, Failure> {
        Ok(record.status.k3s_to_mark().is_some())
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let mut vm = executor.cluster.locate(record)?;
        executor.converge(record, &mut vm, &step)?;
        status::update(record, &vm);
        Ok(())
    }
}

/// A hash that is there stays, so that `pve-k3s` sees it if it is another.
fn step(record: &Record, vm: &Vm) -> std::result::Result<Step, Failure> {
    let mark = own_mark(record, vm)?;
    let (None, Some((cluster, change))) = (&mark.k3s, record.status.k3s_to_mark()) else { return Ok(Step::default()) };
    Ok(Step { changes: vec![change], ..Step::marking(vm, &Mark { k3s: Some(cluster), ..mark }) })
}
