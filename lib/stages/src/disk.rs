//! The stage of `pve-disk`.

use pvepipe_cluster::{Cluster, Stock, status};
use pvepipe_decide::model::{Vm, file_names};
use pvepipe_decide::plan::{cdrom, disks};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Failure, Image, Record};

use crate::execute::Executor;
use crate::stage::Stage;
use crate::{scratch, seed};

#[derive(Default)]
pub struct DiskStage {
    /// A new VM's seed ISO travels while its disks are made, for `pve-seed` to attach.
    pub uploads_seed: bool,
}

/// A clone gets a new root disk in a `replace`, even if its record names no disk.
fn renews_a_clone(record: &Record) -> bool {
    record.status.rolling && record.template.is_some()
}

impl Stage for DiskStage {
    fn command(&self) -> &'static str {
        "pve-disk"
    }

    fn applies_to(&self, record: &Record) -> std::result::Result<bool, Failure> {
        let has_cdrom = record.cdrom.is_some() && !record.is_image_only();
        Ok(!record.disks.is_empty() || !record.boot_order.is_empty() || has_cdrom || renews_a_clone(record))
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let mut vm = executor.cluster.locate_to_configure(record)?;
        if status::is_left_to_a_roll(record, &vm) {
            return Ok(());
        }
        if self.uploads_seed {
            seed::upload_meanwhile(executor, record, &vm.clone(), |record| make_disks(executor, record, &mut vm))
        } else {
            make_disks(executor, record, &mut vm)
        }
    }
}

fn make_disks(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    let source = root_source(executor, record, vm)?;
    // The CD goes in first, as a `boot_order` may name it.
    if let Some(iso) = cdrom::wanted(record, vm) {
        let volume = stored_copy(executor.cluster, vm, iso, record.status.cdrom.as_deref())?;
        executor.converge(record, vm, &|record, vm| cdrom::attach(record, vm, volume.as_deref()))?;
    }
    executor.converge(record, vm, &|record, vm| disks::step(record, vm, source.as_deref()))?;
    executor.converge(record, vm, &cdrom::boot_order)?;
    if renews_a_clone(record) {
        scratch::remove(executor, record)?;
    }
    Ok(())
}

/// The volume to import the root disk from, if the VM is to get one.
fn root_source(executor: &Executor, record: &Record, vm: &Vm) -> Result<Option<String>> {
    if !disks::needs_source(record, vm)? {
        return Ok(None);
    }
    match &record.image {
        Some(image) => stored_copy(executor.cluster, vm, image, record.status.image.as_deref()),
        None => scratch::template_disk(executor, record, vm).map(Some),
    }
}

/// `reported` is the volume that `pve-image` has named in the record's status.
fn stored_copy(cluster: &Cluster, vm: &Vm, image: &Image, reported: Option<&str>) -> Result<Option<String>> {
    if let Some(volume) = reported.filter(|volume| file_names::is_any_copy(image, volume)) {
        return Ok(Some(volume.into()));
    }
    Ok(match cluster.stock(&vm.node, image, None, Age::fresh())? {
        Stock::Known(volume) | Stock::Assumed(volume) | Stock::Unverified(volume) => Some(volume),
        Stock::Missing | Stock::NameTaken => None,
    })
}
