//! The stage of `pve-disk`.

use pvepipe_cluster::{Cluster, Stock, status};
use pvepipe_decide::model::{Vm, file_names};
use pvepipe_decide::plan::disks;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Failure, Image, Record};

use crate::execute::Executor;
use crate::scratch;
use crate::stage::Stage;

pub struct DiskStage;

/// A clone gets a new root disk in a `replace`, even if its record names no disk.
fn renews_a_clone(record: &Record) -> bool {
    record.status.rolling && record.template.is_some()
}

impl Stage for DiskStage {
    fn command(&self) -> &'static str {
        "pve-disk"
    }

    fn applies_to(&self, record: &Record) -> std::result::Result<bool, Failure> {
        Ok(!record.disks.is_empty() || !record.boot_order.is_empty() || renews_a_clone(record))
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let mut vm = executor.cluster.locate_to_configure(record)?;
        if status::is_left_to_a_roll(record, &vm) {
            return Ok(());
        }
        let source = root_source(executor, record, &vm)?;
        executor.converge(record, &mut vm, &|record, vm| disks::step(record, vm, source.as_deref()))?;
        if renews_a_clone(record) {
            scratch::remove(executor, record)?;
        }
        Ok(())
    }
}

/// The volume to import the root disk from, if the VM is to get one.
fn root_source(executor: &Executor, record: &Record, vm: &Vm) -> Result<Option<String>> {
    if !disks::needs_source(record, vm)? {
        return Ok(None);
    }
    match &record.image {
        Some(image) => stored_image(executor.cluster, record, vm, image),
        None => scratch::template_disk(executor, record, vm).map(Some),
    }
}

fn stored_image(cluster: &Cluster, record: &Record, vm: &Vm, image: &Image) -> Result<Option<String>> {
    let is_copy =
        |volume: &String| file_names::is_image(image, volume, None) || file_names::own_copy_in(image, volume).is_some();
    if let Some(volume) = record.status.image.clone().filter(is_copy) {
        return Ok(Some(volume));
    }
    Ok(match cluster.stock(&vm.node, image, None, Age::fresh())? {
        Stock::Known(volume) | Stock::Assumed(volume) | Stock::Unverified(volume) => Some(volume),
        Stock::Missing | Stock::NameTaken => None,
    })
}
