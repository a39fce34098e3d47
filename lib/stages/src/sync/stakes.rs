//! Holds each step of a `sync` against the plan that was confirmed.

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::Planner;
use pvepipe_proxmox::Result;
use pvepipe_record::{Change, Record};

use crate::execute::Executor;

/// A dry run lists these changes as at stake. A confirmed run makes them only if its plan did.
pub fn put_at_stake(record: &mut Record, vm: &Vm, changes: &[Change]) -> Result<()> {
    let in_words = |Change { action, setting, before, after, .. }: &Change| {
        // What goes is known by what it is, and what comes by what it will be. A migration renames volumes.
        let value = after.as_ref().or(before.as_ref().filter(|_| setting == "tags"));
        format!("the step to {action} {setting} {} of VM {}", value.map_or("", String::as_str), vm.vmid)
    };
    let stakes = changes.iter().filter(|change| change.setting != "mark").map(in_words);
    Ok(record.status.put_at_stake(stakes.collect())?)
}

/// Converges, and holds each step against the plan that was confirmed.
pub fn confirmed(executor: &Executor, record: &mut Record, vm: &mut Vm, planner: Planner) -> Result<()> {
    put_at_stake(record, vm, &planner(record, vm)?.changes)?;
    executor.converge(record, vm, planner)
}
