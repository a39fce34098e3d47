//! A start, stop or migration of a managed VM. Its task only files a request, and ends before anything happens.

use super::resources::check_not_failed;
use super::{manager, placement};
use crate::LATENCY;
use crate::call::Call;
use crate::error::{Outcome, die};
use crate::model::State;
use crate::model::ha::Command;

pub fn start(call: &Call) -> Outcome {
    let vmid = call.vmid;
    call.fork("hastart", vmid, move |job| {
        job.log(format!("Requesting HA start for VM {vmid}"));
        file(job, &format!("set vm:{vmid} --state started"), |state| {
            check_not_failed(&state.ha, vmid)?;
            state.ha.request(vmid, "started");
            Ok(())
        })
    })
}

/// The guest gets `seconds` to shut down, and is then stopped whatever `forceStop` says.
pub fn stop(call: &Call, seconds: u64) -> Outcome {
    let vmid = call.vmid;
    call.fork("hastop", vmid, move |job| {
        job.log(format!("Requesting HA stop for VM {vmid}"));
        file(job, &format!("crm-command stop vm:{vmid} {seconds}"), |state| {
            state.ha.commands.push((vmid, Command::Stop { seconds }));
            Ok(())
        })
    })
}

/// Of the call's parameters, only `target` reaches the manager.
pub fn migrate(call: &Call) -> Outcome {
    let vmid = call.vmid;
    call.fork("hamigrate", vmid, move |job| {
        let target = job.text("target");
        job.log(format!("Requesting HA migration for VM {vmid} to node {target}"));
        file(job, &format!("migrate vm:{vmid} {target}"), |state| {
            check_not_failed(&state.ha, vmid)?;
            if let Some(other) = placement::blockers(state, vmid, target).first() {
                job.log(format!("cannot migrate resource 'vm:{vmid}' to node '{target}':"));
                die!(
                    "- resource 'vm:{other}' on target node '{target}' in negative affinity with resource 'vm:{vmid}'"
                );
            }
            state.ha.commands.push((vmid, Command::Migrate { target: target.into() }));
            Ok(())
        })
    })
}

/// The task runs `ha-manager`, so the cause of a failure is only in its log.
fn file(job: &Call, arguments: &str, request: impl FnOnce(&mut State) -> Outcome<()>) -> Outcome<()> {
    job.work(LATENCY.file_task)?;
    let mut state = job.state();
    let filed = match state.is_quorate(&job.node) {
        true => request(&mut state),
        false => Err("cfs-lock 'domain-ha' error: no quorum!".to_owned().into()),
    };
    drop(state);
    if let Err(error) = filed {
        job.log(error.text());
        die!("command 'ha-manager {arguments}' failed: exit code 255");
    }
    manager::wake(job);
    Ok(())
}
