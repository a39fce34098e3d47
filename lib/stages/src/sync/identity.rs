//! Takes a booted VM's seed out, and gives it another with the same instance-id.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::own_mark;
use pvepipe_decide::plan::seed::tie_note;
use pvepipe_decide::plan::sync::identity::{self, Content};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::Record;
use pvepipe_seed::Files;

use crate::execute::Executor;
use crate::{leftovers, seed};

pub fn pin_if_threatened(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    if !identity::is_threatened(record, vm, &own_mark(record, vm)?) {
        return Ok(());
    }
    identity::check_pinnable(record, vm)?;
    executor.cluster.seed_storage(record, &vm.node)?;
    // In a dry run, the VM may have got to this node only by prediction.
    let listed_on = executor.cluster.listing(Age::Any)?.guests.get(&vm.vmid).map(|guest| guest.node.clone());
    let node = listed_on.filter(|_| record.status.dry_run).unwrap_or_else(|| vm.node.clone());
    let instance_id = executor.cluster.native_instance_id(&Vm { node, ..vm.clone() })?;
    take_seed_out(executor, record, vm, Some(&instance_id))
}

pub fn take_seed_out(executor: &Executor, record: &mut Record, vm: &mut Vm, instance_id: Option<&str>) -> Result<()> {
    let native_drives = seed::native_drives(vm);
    executor.converge(record, vm, &|record, vm| identity::unseed(record, vm, instance_id))?;
    if record.status.dry_run { Ok(()) } else { leftovers::free_native_drives(executor, record, vm, &native_drives) }
}

/// Does nothing unless the mark says that a seed is owed.
pub fn give_back_seed(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    if own_mark(record, vm)?.reseed.is_none() {
        return Ok(());
    }
    let files = files(executor.cluster, record, vm)?;
    let volume = seed::upload_unless_there(executor, record, vm, &files, None, None)?;
    executor.converge(record, vm, &|record, vm| identity::reseed(record, vm, &volume))?;
    let tie = tie_note(record, vm, &*executor.cluster.storages(&vm.node)?);
    record.status.add_notes(tie);
    for (node, old) in leftovers::unused_seeds(executor.cluster, record, vm, Age::fresh())? {
        leftovers::remove_seed_if_allowed(executor, record, &node, &old)?;
    }
    Ok(())
}

fn files(cluster: &Cluster, record: &Record, vm: &Vm) -> Result<Files> {
    Ok(match identity::content(record, vm, &own_mark(record, vm)?)? {
        Content::Pin { instance_id } => Files::pin(&instance_id),
        // What a first boot would take over from Proxmox's settings is of no interest now.
        Content::Rendered { instance_id } => {
            let files = seed::files(cluster, &mut record.clone(), vm)?;
            let own_id = format!("pvepipe-{}", record.first_boot_hash());
            Files { meta_data: files.meta_data.replace(&own_id, &instance_id), ..files }
        }
    })
}
