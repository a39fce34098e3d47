//! The task `qmigrate`.

use super::obstacles::{self, Cargo};
use super::{check_running, send};
use crate::api::qemu::launch;
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::model::{Guest, Volid};
use crate::{LATENCY, transfer_time};

/// The exit status of a failure before the VM is started on the target.
const ABORTED: &str = "migration aborted";
/// The exit status of any later failure, whether or not the VM has moved.
const PROBLEMS: &str = "migration problems";

#[derive(Default)]
struct Progress {
    /// Each volume that was sent, and what it is called on the target.
    sent: Vec<(Cargo, Volid)>,
    holds_lock: bool,
    is_live: bool,
}

pub fn run(job: &Call) -> Outcome<()> {
    let _migration = job.lock_migration()?;
    let mut progress = Progress::default();
    transfer(job, &mut progress).map_err(|cause| abort(job, &progress, &cause))?;
    // The config has moved, still locked, while the source volumes are freed.
    let late = job.work(LATENCY.migrate / 4);
    if !job.was_killed() {
        progress.sent.iter().for_each(|(cargo, _)| job.state().free(&job.node, &cargo.volid));
        job.state().update(job.vmid, |vm| drop(vm.config.remove("lock")))?;
    }
    late.map_err(|_| PROBLEMS.to_owned())?;
    job.log("migration finished successfully (duration 00:00:01)");
    Ok(())
}

fn abort(job: &Call, progress: &Progress, cause: &ApiError) -> String {
    if progress.holds_lock && !job.was_killed() {
        let mut state = job.state();
        progress.sent.iter().for_each(|(_, copy)| state.free(job.text("target"), copy));
        // A VM that is gone has no lock to clear.
        let _ = state.update(job.vmid, |vm| drop(vm.config.remove("lock")));
    }
    if progress.is_live {
        job.log(format!("ERROR: online migrate failure - {}", cause.text()));
        return PROBLEMS.into();
    }
    job.log(format!("ERROR: {ABORTED} (duration 00:00:01): {}", cause.text()));
    ABORTED.into()
}

fn transfer(job: &Call, progress: &mut Progress) -> Outcome<()> {
    let vm = prepare(job)?;
    progress.holds_lock = true;
    job.log(format!("starting migration of VM {} to node '{}'", job.vmid, job.text("target")));
    job.work(LATENCY.migrate * 3 / 4)?;
    let (mirrored, copied): (Vec<_>, Vec<_>) =
        obstacles::cargo(job, &vm)?.into_iter().partition(|cargo| cargo.mirrored_as.is_some());
    copied.into_iter().try_for_each(|cargo| ship(job, cargo, progress))?;
    if vm.running {
        progress.is_live = true;
        launch::check_host(job, &job.state(), &Guest { node: job.text("target").into(), ..vm })?;
        mirrored.into_iter().try_for_each(|cargo| ship(job, cargo, progress))?;
    }
    check_target(job)?;
    hand_over(job, progress)
}

fn prepare(job: &Call) -> Outcome<Guest> {
    let _lock = job.lock_vm()?;
    let vm = job.vm()?;
    vm.check_unlocked()?;
    check_running(job, &vm)?;
    obstacles::check_devices(job, &vm)?;
    check_target(job)?;
    job.state().update(job.vmid, |vm| drop(vm.config.insert("lock".into(), "migrate".into())))?;
    Ok(vm)
}

fn check_target(job: &Call) -> Outcome<()> {
    if !job.state().reaches(&job.node, job.text("target")) {
        die!("Can't connect to destination address using public key");
    }
    Ok(())
}

fn ship(job: &Call, cargo: Cargo, progress: &mut Progress) -> Outcome<()> {
    let volid = &cargo.volid;
    let copy = if cargo.mirrored_as.is_some() { send::mirror(job, volid)? } else { send::copy(job, volid)? };
    job.log(format!("volume '{volid}' is '{copy}' on the target"));
    let data = job.state().disk(&job.node, volid).map_or(0, |disk| disk.data);
    progress.sent.push((cargo, copy));
    job.work(transfer_time(data, LATENCY.network_rate))
}

fn hand_over(job: &Call, progress: &Progress) -> Outcome<()> {
    let target = job.text("target");
    job.write_config(|vm, state| {
        vm.rewrite(|drive| {
            let volid = drive.volid();
            let Some((cargo, copy)) = progress.sent.iter().find(|(cargo, _)| volid.as_ref() == Some(&cargo.volid))
            else {
                return;
            };
            drive.file = copy.to_string();
            let has_size = drive.get("size").is_some() || drive.is_cloudinit();
            if let Some(size) = state.volume_size(target, copy).filter(|_| has_size) {
                drive.set("size", &size.to_string());
            }
            if cargo.mirrored_as.is_some() {
                drive.set("format", copy.format());
            }
        });
        // A job that replicated to the new node now replicates back to the old one.
        for replica in vm.replication_targets.iter_mut().filter(|replica| *replica == target) {
            replica.clone_from(&job.node);
        }
        vm.disconnected.clear();
        vm.node = target.into();
        Ok(())
    })
}
