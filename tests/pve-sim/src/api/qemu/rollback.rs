//! `POST …/snapshot/NAME/rollback`.

use super::{pending, power};
use crate::api::ha::manager;
use crate::call::Call;
use crate::error::{Outcome, die};
use crate::model::{Saved, drives_by_bus, uuid};
use crate::{LATENCY, Power};

/// A failure after the VM was stopped leaves the lock `rollback`.
pub fn rollback(call: &Call) -> Outcome {
    if call.flag("start") && call.is_v9() {
        call.need_on_vm("VM.PowerMgmt")?;
    }
    call.fork("qmrollback", call.vmid, |job| {
        let _migration = job.lock_migration()?;
        let saved = stop_and_lock(job)?;
        job.work(LATENCY.snapshot)?;
        for volid in saved.disks() {
            job.state().roll_back_disk(&job.node, &volid, &saved.name)?;
        }
        restore(job, &saved)?;
        // The stop went past HA, which starts the VM again when it notices.
        manager::wake(job);
        if job.flag("start") && !job.vm()?.running {
            // The start is a task of its own, which this one neither awaits nor reports.
            power::start(job)?;
        }
        Ok(())
    })
}

fn stop_and_lock(job: &Call) -> Outcome<Saved> {
    let _lock = job.lock_vm()?;
    let vm = job.vm()?;
    if vm.is_template() {
        die!("you can't rollback if vm is a template");
    }
    let saved = vm.saved(job.text("snapname"))?;
    for volid in saved.disks() {
        job.state().check_rollback(&job.node, &volid, &saved.name)?;
    }
    if let Some(stage) = saved.get("snapstate") {
        die!("unable to rollback to incomplete snapshot (snapstate = {stage})");
    }
    vm.check_unlocked()?;
    if vm.running {
        job.state().set_power(job.vmid, Power::Stop)?;
    }
    job.write_config(|vm, _| {
        vm.config.insert("lock".into(), "rollback".into());
        Ok(())
    })?;
    Ok(saved.clone())
}

fn restore(job: &Call, saved: &Saved) -> Outcome<()> {
    let _lock = job.lock_vm()?;
    job.write_config(|vm, state| {
        let kept: Vec<String> = drives_by_bus(&saved.config).into_iter().map(|(_, drive)| drive.file).collect();
        for (_, drive) in drives_by_bus(&vm.config).iter().filter(|(_, drive)| !kept.contains(&drive.file)) {
            pending::release(job, vm, state, &drive.file);
        }
        vm.restore(saved);
        // A new generation id tells the guest that its time has jumped.
        vm.config.entry("vmgenid".into()).and_modify(|id| *id = uuid());
        Ok(())
    })?;
    if saved.memory().is_some() {
        power::boot(job)?;
    }
    Ok(())
}
