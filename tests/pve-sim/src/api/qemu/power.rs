//! Start, stop, shutdown and reboot.

use super::{launch, pending};
use crate::access::Identity;
use crate::api::ha;
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::locks::{Held, hold};
use crate::model::Guest;
use crate::world::Busy;
use crate::{LATENCY, Power};
use std::time::{Duration, Instant};

pub const SHUTDOWN_SECONDS: u64 = 60;
const PAUSED: &str = "VM is paused - cannot shutdown";

fn is_ha_managed(call: &Call) -> bool {
    call.state().ha.manages(call.vmid)
}

pub fn start(call: &Call) -> Outcome {
    call.refuse_unless_root(&[
        "skiplock",
        "stateuri",
        "migratedfrom",
        "migration_type",
        "migration_network",
        "targetstorage",
        "force-cpu",
    ])?;
    call.state().check_quorum(&call.node)?;
    if is_ha_managed(call) {
        return ha::requests::start(call);
    }
    let asked = Instant::now();
    call.fork("qmstart", call.vmid, move |job| {
        let lock = job.lock_vm()?;
        let cleanup_due = job.vm()?.power_changed.map(|stopped| stopped + job.world.scaled(LATENCY.restart_window));
        boot(job)?;
        if job.release() >= (9, 2) && !job.instant && cleanup_due.is_some_and(|due| asked < due) {
            stall_cleanup(job, lock);
        }
        Ok(())
    })
}

/// The cleanup after the old QEMU takes the new one for it, and waits for it to exit while holding the VM's lock.
fn stall_cleanup(job: &Call, lock: Held) {
    let (busy, patience) = (Busy::new(&job.world), job.world.scaled(LATENCY.restart_penalty));
    std::thread::spawn(move || {
        std::thread::sleep(patience);
        drop((lock, busy));
    });
}

fn unlocked_vm(job: &Call) -> Outcome<Guest> {
    let vm = job.vm()?;
    if !job.flag("skiplock") {
        vm.check_unlocked()?;
    }
    Ok(vm)
}

/// The caller holds the VM's lock.
pub fn boot(job: &Call) -> Outcome<()> {
    let vm = unlocked_vm(job)?;
    if vm.is_template() {
        die!("you can't start a vm if it's a template");
    }
    if vm.running {
        die!("VM {} already running", job.vmid);
    }
    pending::apply_at_rest(job);
    let vm = job.vm()?;
    launch::check(job, &job.state(), &vm)?;
    job.work(LATENCY.start)?;
    job.state().set_power(job.vmid, Power::Start)
}

/// The caller holds the VM's lock, and so holds it for as long as a guest ignores the request.
fn halt(job: &Call, asks_guest: bool, forces: bool) -> Outcome<()> {
    if !job.located_vm()?.running {
        return job.work(Duration::ZERO);
    }
    if unlocked_vm(job)?.ignores_shutdown && asks_guest {
        job.work(Duration::from_secs(job.number("timeout").unwrap_or(SHUTDOWN_SECONDS).min(86_400)))?;
        if !forces {
            die!("VM quit/powerdown failed - got timeout");
        }
        job.log("VM quit/powerdown failed - terminating now with SIGTERM");
    }
    job.work(LATENCY.stop)?;
    job.state().set_power(job.vmid, Power::Stop)
}

/// Once QEMU is gone, its clean-up applies what was pending.
pub fn halt_locked(job: &Call, asks_guest: bool, forces: bool) -> Outcome<()> {
    let _lock = job.lock_vm()?;
    halt(job, asks_guest, forces)?;
    pending::apply_at_rest(job);
    Ok(())
}

pub fn stop(call: &Call) -> Outcome {
    call.refuse_unless_root(&["skiplock", "keepActive", "migratedfrom"])?;
    if is_ha_managed(call) {
        if call.flag("overrule-shutdown") {
            return Err(ApiError::parameter("overrule-shutdown", "Not applicable for HA resources."));
        }
        return ha::requests::stop(call, 0);
    }
    call.fork("qmstop", call.vmid, |job| {
        if job.flag("overrule-shutdown") {
            let tasks = hold(&job.world.tasks);
            let shutdowns =
                tasks.running.values().filter(|task| task.kind == "qmshutdown" && task.id == job.vmid.to_string());
            shutdowns
                .filter(|task| task.user == job.who.id || job.who.has(&format!("/nodes/{}", job.node), "Sys.Modify"))
                .for_each(|task| task.interrupt());
        }
        halt_locked(job, false, true)
    })
}

pub fn shutdown(call: &Call) -> Outcome {
    call.refuse_unless_root(&["skiplock", "keepActive"])?;
    let paused = call.vm().is_ok_and(|vm| vm.paused);
    if paused && !call.flag("forceStop") {
        die!("{PAUSED}");
    }
    match is_ha_managed(call) {
        true => ha::requests::stop(call, call.number("timeout").unwrap_or(SHUTDOWN_SECONDS)),
        false => call.fork("qmshutdown", call.vmid, move |job| halt_locked(job, !paused, job.flag("forceStop"))),
    }
}

pub fn reboot(call: &Call) -> Outcome {
    let vm = call.located_vm()?;
    if vm.paused {
        die!("{PAUSED}");
    }
    if !vm.running {
        die!("VM {} not running", call.vmid);
    }
    call.fork("qmreboot", call.vmid, |job| {
        let lock = job.lock_vm()?;
        halt(job, true, false)?;
        // The reboot's task ends with the VM down. The start is another task, of root's.
        let mut cleanup = job.clone();
        cleanup.who = Identity::root();
        cleanup
            .fork("qmstart", job.vmid, move |job| {
                let _lock = lock;
                boot(job)
            })
            .map(drop)
    })
}
