//! Migrates a VM that has booted.

use pvepipe_cluster::{Cluster, status};
use pvepipe_decide::model::{Vm, file_names, storage_of};
use pvepipe_decide::plan::needs::{self, Need};
use pvepipe_decide::plan::sync::identity;
use pvepipe_decide::plan::sync::migration::{self, Journey};
use pvepipe_decide::plan::{own_mark, seed};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Action, Change, Code, Failure, Record};

use super::identity::take_seed_out;
use super::stakes::put_at_stake;
use crate::execute::{Executor, Migrate};

pub fn migrate(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    let cluster = executor.cluster;
    if cluster.stays_on_its_node(record, vm)? {
        return Ok(());
    }
    let target = record.node()?.to_owned();
    cluster.survey(Age::Any)?.require_online(&target)?;
    let change = Change::new(Action::Migrate, "node").from(&vm.node).to(&target);
    put_at_stake(record, vm, std::slice::from_ref(&change))?;

    let (here, there) = (cluster.storages(&vm.node)?, cluster.storages(&target)?);
    let snapshots = cluster.known_snapshots(vm)?;
    let is_replicated =
        !snapshots.is_empty() && cluster.replication_jobs(vm.vmid)?.iter().any(|job| job.target == target);
    let journey = Journey { here: &here, there: &there, snapshots: &snapshots, is_replicated };
    journey.check(record, vm)?;
    require_snippets(cluster, vm, &journey)?;
    let storages = &journey.storage_map(record, vm)?;
    let mut needs = needs::of_migration(vm);
    for (_, drive) in journey.local_disks(vm) {
        let source = storage_of(drive.volume());
        needs.push(Need::DiskSpace(
            storages.get(source).map_or(source, String::as_str).into(),
            drive.size().unwrap_or(0),
        ));
    }

    let seed = seed::attached(record, vm).map(|(_, volume)| volume);
    let snippet = vm.config.snippets().get("meta").filter(|volume| file_names::is_seed(volume)).map(str::to_owned);
    if seed.or(snippet).is_some_and(|volume| journey.is_local(&volume)) {
        // Neither may fail once the seed is out.
        identity::content(record, vm, &own_mark(record, vm)?)?;
        cluster.seed_storage(record, &target)?;
        take_seed_out(executor, record, vm, None)?;
    }
    let may_change_id = identity::depends_on_the_node(vm) && identity::check_pinnable(record, vm).is_ok();
    let instance_id = may_change_id.then(|| cluster.native_instance_id(vm)).transpose()?;
    let stamps = cluster.stamps_of_unused(vm)?;
    executor.converge(record, vm, &|record, vm| {
        migration::announce(record, vm, &target, instance_id.as_deref(), &stamps)
    })?;

    let mut tries = cluster.tries();
    while vm.node != target {
        own_mark(record, vm)?;
        executor.perform(record, Migrate { vm, target: &target, storages, needs: needs.clone(), tries: &mut tries })?;
    }
    record.status.add_change(change);
    status::update(record, vm);
    Ok(())
}

/// Proxmox migrates a VM without its snippets, and then fails at the next start.
fn require_snippets(cluster: &Cluster, vm: &Vm, journey: &Journey) -> Result<()> {
    let node = &journey.there.node;
    for (_, volume) in
        vm.config.snippets().iter().filter(|(_, volume)| journey.is_local(volume) && !file_names::is_seed(volume))
    {
        let listed = cluster.files(node, storage_of(volume), "snippets", Age::Any);
        if !listed.is_ok_and(|files| files.iter().any(|file| file.volume == volume)) {
            let message = format!("VM {} needs the snippet {volume}, which this login does not see on {node}", vm.vmid);
            return Err(Failure::new(Code::CannotMove, message)
                .hint("copy it there; seeing it takes Datastore.Allocate")
                .into());
        }
    }
    Ok(())
}

/// Brings the mark up to date after a migration, or after an attempt at one.
pub fn settle(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    let mark = own_mark(record, vm)?;
    if mark.moving.is_none() {
        return Ok(());
    }
    let stamps = executor.cluster.stamps_of_unused(vm)?;
    if let Some(before) = mark.instance_id.filter(|_| identity::is_derived(vm)) {
        // A dry run cannot ask a node that the VM is not on yet.
        if record.status.dry_run || executor.cluster.native_instance_id(vm)? == before {
            executor.converge(record, vm, &identity::forget)?;
        } else {
            take_seed_out(executor, record, vm, None)?;
        }
    }
    executor.converge(record, vm, &|record, vm| migration::settle(record, vm, &stamps))
}
