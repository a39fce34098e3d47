//! Migration, live and offline. Here is what `POST …/migrate` checks before it forks its task.

mod obstacles;
pub mod precondition;
mod send;
mod task;

pub use task::run;

use crate::api::ha;
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::model::{Guest, split_list};

/// Where `targetstorage` sends a storage's volumes.
fn target_storage<'a>(call: &'a Call, storage: &'a str) -> &'a str {
    let entries = || split_list(call.text("targetstorage")).filter(|entry| *entry != "1");
    let paired = entries().find_map(|entry| entry.strip_prefix(storage)?.strip_prefix(':'));
    paired.or_else(|| entries().find(|entry| !entry.contains(':'))).unwrap_or(storage)
}

pub fn migrate(call: &Call) -> Outcome {
    let target = call.text("target");
    if target == call.node {
        return Err(ApiError::parameter("target", "target is local node."));
    }
    call.state().check_quorum(&call.node)?;
    if call.world.cluster.node(target).is_none() {
        die!("no such cluster node '{target}'");
    }
    call.refuse_unless_root(&["force", "migration_type", "migration_network"])?;
    let vm = call.vm()?;
    vm.check_unlocked()?;
    check_running(call, &vm)?;
    check_storages(call, &vm, target)?;
    if call.state().ha.manages(call.vmid) {
        return ha::requests::migrate(call);
    }
    call.fork("qmigrate", call.vmid, run)
}

fn check_running(call: &Call, vm: &Guest) -> Outcome<()> {
    if !vm.running {
        return Ok(());
    }
    if !call.flag("online") {
        die!("can't migrate running VM without --online");
    }
    let target = call.text("target");
    if !vm.replication_targets.is_empty() && !vm.replicates_to(target) && !call.flag("force") {
        die!(
            "Cannot live-migrate replicated VM to node '{target}' - not a replication target. Use 'force' to override."
        );
    }
    Ok(())
}

fn check_storages(call: &Call, vm: &Guest, target: &str) -> Outcome<()> {
    if matches!(call.text("targetstorage"), "" | "1") {
        let attached = vm.references().into_iter().filter(|reference| reference.attached);
        let mut volumes = attached.filter_map(|reference| reference.volid());
        return volumes.try_for_each(|volid| call.state().storage_on(target, &volid.storage).map(drop));
    }
    call.need_on_vm("VM.Config.Disk")?;
    for entry in split_list(call.text("targetstorage")) {
        let name = entry.split_once(':').map_or(entry, |(_, to)| to);
        let storage = call.state().storage_on(target, name)?;
        call.need_on_storage(name, "Datastore.AllocateSpace")?;
        if !storage.allows("images") {
            die!("storage '{name}' does not support vm images");
        }
    }
    Ok(())
}
