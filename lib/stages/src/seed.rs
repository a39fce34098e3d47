//! The stage of `pve-seed`. It puts a seed in a VM that has not booted, and compares that of one that has.

use pvepipe_cluster::{Cluster, status};
use pvepipe_decide::model::{Drive, Vm, file_names, storage_of};
use pvepipe_decide::plan::difference::{Difference, Remedy};
use pvepipe_decide::plan::seed::{self, Medium};
use pvepipe_decide::plan::{inheritance, native, own_mark};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, join};
use pvepipe_record::{Delivery, Failure, Phase, Record};
use pvepipe_seed::Files;

use crate::execute::{Executor, RemoveVolume, UploadSeed, WriteSnippets};
use crate::leftovers;
use crate::stage::Stage;

pub struct SeedStage;

impl Stage for SeedStage {
    fn command(&self) -> &'static str {
        "pve-seed"
    }

    /// A new VM may have a seed from before its record dropped all its cloud-init.
    fn applies_to(&self, record: &Record) -> std::result::Result<bool, Failure> {
        Ok(record.delivery().is_some() || record.status.phase == Some(Phase::New))
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let cluster = executor.cluster;
        let mut vm = locate(cluster, record)?;
        let Some(delivery) = seed::delivery(record, &vm) else { return Ok(()) };
        if status::is_left_to_a_roll(record, &vm) {
            return Ok(());
        }
        let attached = attached_volume(record, &vm);
        let gone = missing_from_its_storage(cluster, &vm, attached.as_deref())?;
        let medium = provide(executor, record, &vm, delivery, gone.as_deref())?;
        let native_drives = native_drives(&vm);
        executor.converge(record, &mut vm, &|record, vm| seed::step(record, vm, &medium))?;
        // In a dry run Proxmox has taken no drive out, so there is no failure to look for.
        if !native::has_drive(&vm) && !record.status.dry_run {
            leftovers::free_native_drives(executor, record, &vm, &native_drives)?;
        }
        note_attached_seed(cluster, record, &vm, gone.as_deref())?;

        let mut candidates = listed_beside_the_seed(cluster, record, &vm)?;
        candidates.extend(attached.filter(|_| gone.is_none()));
        candidates.extend(record.status.uploaded_seed.take());
        // Another run may have attached its own upload first.
        if let Medium::Iso { volume, .. } = medium {
            candidates.push(volume);
        }
        leftovers::remove_unused(executor, record, &mut vm, candidates)
    }
}

/// Finds the VM, and keeps `status.uploaded_seed` only if that ISO is within the VM's reach.
fn locate(cluster: &Cluster, record: &mut Record) -> Result<Vm> {
    let Some((node, volume)) = record.status.node.clone().zip(record.status.uploaded_seed.take()) else {
        return cluster.locate_to_configure(record);
    };
    let mut is_there = false;
    let look = || is_there = cluster.has_iso(&node, &volume).unwrap_or(false);
    let vm = join(look, || cluster.locate_to_configure(record))?;
    record.status.uploaded_seed = (is_there && vm.node == node).then_some(volume);
    Ok(vm)
}

/// Runs `job`, and meanwhile uploads the ISO that a new VM lacks. If that fails, this stage tries again and says why.
pub(crate) fn upload_meanwhile(
    executor: &Executor,
    record: &mut Record,
    vm: &Vm,
    job: impl FnOnce(&mut Record) -> Result<()>,
) -> Result<()> {
    let lacks_iso = record.delivery() == Some(Delivery::Iso) && attached_volume(record, vm).is_none();
    if record.status.dry_run || !lacks_iso || !vm.is_new(&own_mark(record, vm)?) {
        return job(record);
    }
    let (cluster, mut unreported) = (executor.cluster, record.clone());
    unreported.status.uploaded_seed = None;
    let mut uploaded = None;
    let upload = || uploaded = provide_iso(&Executor::new(cluster), &mut unreported, vm, None).ok();
    let outcome = join(upload, || job(record));
    match (&outcome, uploaded) {
        // No other run knows of it. If it will not go, the next `apply` or `destroy` finds it.
        (Err(_), Some(volume)) => drop(executor.perform(record, RemoveVolume { node: &vm.node, volume: &volume })),
        (_, uploaded) => record.status.uploaded_seed = uploaded,
    }
    outcome
}

fn attached_volume(record: &Record, vm: &Vm) -> Option<String> {
    seed::attached(record, vm).map(|(_, volume)| volume)
}

fn missing_from_its_storage(cluster: &Cluster, vm: &Vm, attached: Option<&str>) -> Result<Option<String>> {
    let Some(volume) = attached else { return Ok(None) };
    // The storages will say whether that seed ties the VM to its node.
    let is_there = cluster.listing_storages_meanwhile([vm.node.as_str()], || cluster.has_iso(&vm.node, volume))?;
    Ok((!is_there).then(|| volume.to_owned()))
}

/// Makes sure that the files exist which the guest is to read. `gone` is an attached seed that its storage has lost.
fn provide(
    executor: &Executor,
    record: &mut Record,
    vm: &Vm,
    delivery: Delivery,
    gone: Option<&str>,
) -> Result<Medium> {
    // A VM that has booted is only compared, and that needs no files.
    if !vm.awaits_first_boot(&own_mark(record, vm)?, record) {
        return Ok(Medium::Native);
    }
    match delivery {
        Delivery::Native => Ok(Medium::Native),
        Delivery::Snippet => provide_snippets(executor, record, vm).map(Medium::Snippets),
        Delivery::Iso => {
            let volume = provide_iso(executor, record, vm, gone)?;
            Ok(Medium::Iso { volume, gone: gone.map(str::to_owned) })
        }
    }
}

fn provide_snippets(executor: &Executor, record: &mut Record, vm: &Vm) -> Result<String> {
    let files = files(executor.cluster, record, vm)?;
    let place = record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.snippet.clone()).unwrap_or_default();
    executor.cluster.storages(&vm.node)?.usable(place.storage(), "snippets")?;
    executor.perform(record, WriteSnippets { vm, place: &place, files: &files })
}

fn provide_iso(executor: &Executor, record: &mut Record, vm: &Vm, gone: Option<&str>) -> Result<String> {
    let files = files(executor.cluster, record, vm)?;
    // A run that has attached another seed may have removed this one since it was listed.
    let uploaded = record.status.uploaded_seed.clone().filter(|_| attached_volume(record, vm).is_none());
    upload_unless_there(executor, record, vm, &files, gone, uploaded)
}

/// Gives the volume. `uploaded` is one that is known to exist, but is not attached.
pub(crate) fn upload_unless_there(
    executor: &Executor,
    record: &mut Record,
    vm: &Vm,
    files: &Files,
    gone: Option<&str>,
    uploaded: Option<String>,
) -> Result<String> {
    let storage = executor.cluster.seed_storage(record, &vm.node)?;
    let must_be_shared = own_mark(record, vm)?.reseed.is_some() && executor.cluster.is_placed_by_ha(record, vm)?;
    let upload =
        UploadSeed { vm, storage: &storage.id, iso: &files.iso()?, content_hash: &files.hash(), must_be_shared };
    let wanted = upload.likely_volume(record);
    let will_do = |volume: &String| seed::is_same_seed(volume, &wanted) && Some(volume.as_str()) != gone;
    match attached_volume(record, vm).into_iter().chain(uploaded).find(will_do) {
        Some(volume) => Ok(volume),
        None => executor.perform(record, upload),
    }
}

pub(crate) fn files(cluster: &Cluster, record: &mut Record, vm: &Vm) -> Result<Files> {
    let inherited = cluster.inherited(record, vm)?;
    let notes = inheritance::notes(record, vm, &inherited);
    record.status.add_notes(notes);
    let count = vm.config.cards().last().map_or(0, |last| last + 1);
    let macs: Vec<_> = (0..count).map(|index| vm.config.nic_identity(index).and_then(|(_, mac)| mac)).collect();
    Ok(Files::new(&pvepipe_seed::inherit(record, &inherited)?, &macs)?)
}

pub(crate) fn native_drives(vm: &Vm) -> Vec<Drive> {
    vm.config.drives().into_iter().map(|(_, drive)| drive).filter(Drive::is_native_seed).collect()
}

fn note_attached_seed(cluster: &Cluster, record: &mut Record, vm: &Vm, gone: Option<&str>) -> Result<()> {
    let Some(volume) = attached_volume(record, vm) else { return Ok(()) };
    if gone == Some(&volume) {
        let reason = format!("{volume} is attached but missing, so the VM cannot start");
        let hint = "take it out with `pve-seed eject`: the guest no longer needs it";
        record.status.add_note(Difference::new("seed", reason, Remedy::ByHand).hint(hint));
    }
    let tie = seed::tie_note(record, vm, &*cluster.storages(&vm.node)?);
    record.status.add_notes(tie);
    Ok(())
}

/// A run that was killed may have left an upload there. Where the owner has ejected the seed, what is left is theirs.
fn listed_beside_the_seed(cluster: &Cluster, record: &Record, vm: &Vm) -> Result<Vec<String>> {
    let user_snippet = vm.config.snippets().get("user").map(str::to_owned);
    let mut volumes = Vec::new();
    for (seed, content) in [(attached_volume(record, vm), "iso"), (user_snippet, "snippets")] {
        if let Some(seed) = seed.filter(|volume| file_names::names_a_seed(volume)) {
            let files = cluster.files(&vm.node, storage_of(&seed), content, Age::Any)?;
            volumes.extend(files.iter().map(|file| file.volume.clone()));
        }
    }
    Ok(volumes)
}
