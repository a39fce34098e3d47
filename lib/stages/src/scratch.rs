//! The short-lived clone that carries a template's disk to another node, for `replace`.
//!
//! Even on shared storage, Proxmox imports another VM's disk only when that VM is on the same node.

use pvepipe_cluster::{Found, Search};
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::needs::Need;
use pvepipe_decide::plan::{origin, own_mark};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{CloneOptions, Code, Failure, Record};

use crate::clone::ensure_clone;
use crate::execute::Executor;
use crate::spare;

/// Its name is this, and the name of the VM that it is for.
pub const PREFIX: &str = "pvepipe-scratch.";

fn scratch_record(record: &Record) -> Record {
    Record {
        name: Some(format!("{PREFIX}{}", record.label())),
        stack: record.stack.clone(),
        vmid_range: record.vmid_range,
        pool: record.pool.clone(),
        template: record.template.clone(),
        status: record.status.afresh(),
        ..Record::default()
    }
}

/// The template's root disk, or a copy of it, on the node of `vm`.
pub fn template_disk(executor: &Executor, record: &Record, vm: &Vm) -> Result<String> {
    let template = executor.cluster.template(record)?;
    let source = if template.node == vm.node {
        template
    } else {
        executor.needing_only(concerns_a_scratch_clone, |executor| make(executor, record, vm))?
    };
    let root = source.config.boot_disk().and_then(|slot| source.config.drive(slot));
    let root = root.ok_or_else(|| Failure::new(Code::BadTemplate, "the template has no disk"))?;
    Ok(root.volume().into())
}

/// It is never started, and it is gone before the next VM's is made.
fn concerns_a_scratch_clone(need: &Need) -> bool {
    !matches!(need, Need::Bridge { .. } | Need::DiskSpace(..))
}

fn make(executor: &Executor, record: &Record, vm: &Vm) -> Result<Vm> {
    let root_storage = || vm.config.drive(vm.config.boot_disk()?)?.storage().map(str::to_owned);
    let storage = record.clone_storage().map(str::to_owned).or_else(root_storage);
    let scratch = Record {
        node: Some(vm.node.as_str().into()),
        clone: Some(CloneOptions { linked: false, storage }),
        ..scratch_record(record)
    };
    let clone = ensure_clone(executor, &mut scratch.clone(), false)?;
    // A roll that halted may have left a clone of an earlier template.
    if origin::root_differs(&scratch, &own_mark(&scratch, &clone)?) {
        remove(executor, record)?;
        return ensure_clone(executor, &mut scratch.clone(), false);
    }
    Ok(clone)
}

pub fn remove(executor: &Executor, record: &Record) -> Result<()> {
    let mut scratch = scratch_record(record);
    // It exists only during a `replace`, so most surveys settle the matter.
    let age = if record.status.rolling { Age::fresh() } else { Age::Any };
    if executor.cluster.survey(age)?.named(scratch.name()?).next().is_none() {
        return Ok(());
    }
    let Search { found, mut spares } = executor.cluster.search(&scratch, Age::Any)?;
    if let Found::Ours(vm) = found {
        spares.push(vm);
    }
    spare::remove_all(executor, &mut scratch, spares)
}
