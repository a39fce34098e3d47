//! Puts a seed in a VM that has not booted, and compares that of one that has.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Drive, Vm, file_names};
use pvepipe_decide::plan::seed::{self, Medium};
use pvepipe_decide::plan::{inheritance, native, own_mark};
use pvepipe_proxmox::shared::{Age, join};
use pvepipe_proxmox::{Result, Source, Upload};
use pvepipe_record::{Action, Delivery, Effect, Note, Phase, Record};
use pvepipe_seed::Files;

use crate::leftovers::{free_native_drives, remove_unused};
use crate::snippets;

pub fn deliver(record: &mut Record) -> Result<()> {
    // A new VM may have a seed from before its record dropped all of that. One that this run has made has none.
    let may_have_a_seed = record.status.phase == Some(Phase::New) && !record.status.has(Action::Create);
    if record.delivery().is_none() && !may_have_a_seed {
        return Ok(());
    }
    let cluster = Cluster::for_record(record)?;
    let mut vm = cluster.locate_to_configure(record)?;
    let Some(delivery) = seed::delivery(record, &vm) else { return Ok(()) };
    if Cluster::is_left_to_a_roll(record, &vm) {
        return Ok(());
    }
    let attached = seed::attached(record, &vm).map(|(_, volume)| volume);
    // The storages say whether that seed ties the VM to its node.
    let list_storages = || drop(cluster.storages(&vm.node));
    let gone = match &attached {
        Some(volume) if !join(list_storages, || cluster.has_iso(&vm.node, volume))? => attached.clone(),
        _ => None,
    };
    let mut known = Vec::from_iter(attached.filter(|_| gone.is_none()));
    let medium = match delivery {
        // A VM that has booted is only compared, and that needs no files.
        _ if !vm.awaits_first_boot(&own_mark(record, &vm)?, record) => Medium::Native,
        Delivery::Native => Medium::Native,
        Delivery::Snippet => {
            let files = files(cluster, record, &vm)?;
            snippets::provide(cluster, record, &vm, &files)?
        }
        Delivery::Iso => {
            let (volume, is_new) = provide_iso(cluster, record, &vm, gone.as_deref())?;
            known.extend((is_new && !record.status.dry_run).then(|| volume.clone()));
            Medium::Iso { volume, gone: gone.clone() }
        }
    };
    let drives_before = native_drives(&vm);
    cluster.converge(record, &mut vm, &|record, vm| seed::step(record, vm, &medium))?;
    if !native::has_drive(&vm) && !record.status.dry_run {
        free_native_drives(cluster, record, &vm, &drives_before)?;
    }

    let attached = seed::attached(record, &vm).map(|(_, volume)| volume);
    if let Some(volume) = gone.filter(|gone| Some(gone) == attached.as_ref()) {
        let note = Note::new("seed", format!("{volume} is attached but missing, so the VM cannot start"))
            .effect(Effect::Replace);
        record.status.add_note(note.hint("take it out with `pve-seed eject`: the guest no longer needs it"));
    }
    if attached.is_some() {
        let tie = seed::tie_note(record, &vm, &*cluster.storages(&vm.node)?);
        tie.into_iter().for_each(|note| record.status.add_note(note));
    }
    // A run that was killed may have left an upload. Where the owner has ejected the seed, what is left is theirs.
    let snippets = vm.config.snippets();
    let places = [(attached.as_deref(), "iso"), (snippets.get("user"), "snippets")];
    for (volume, content) in places {
        if let Some((storage, _)) =
            volume.filter(|volume| file_names::names_a_seed(volume)).and_then(|volume| volume.split_once(':'))
        {
            known.extend(cluster.files(&vm.node, storage, content, Age::Any)?.iter().map(|file| file.volume.clone()));
        }
    }
    remove_unused(cluster, record, &mut vm, known)
}

fn native_drives(vm: &Vm) -> Vec<Drive> {
    vm.config.drives().into_iter().map(|(_, drive)| drive).filter(Drive::is_native_seed).collect()
}

fn files(cluster: &Cluster, record: &mut Record, vm: &Vm) -> Result<Files> {
    let inherited = cluster.inherited(record, vm)?;
    inheritance::notes(record, vm, &inherited).into_iter().for_each(|note| record.status.add_note(note));
    let count = vm.config.cards().last().map_or(0, |last| last + 1);
    let macs: Vec<_> = (0..count).map(|index| vm.config.nic_identity(index).and_then(|(_, mac)| mac)).collect();
    Ok(Files::new(&pvepipe_seed::inherit(record, &inherited)?, &macs)?)
}

/// Gives the volume to attach, and whether it had to be uploaded.
fn provide_iso(cluster: &Cluster, record: &mut Record, vm: &Vm, gone: Option<&str>) -> Result<(String, bool)> {
    let (files, storage) = (files(cluster, record, vm)?, cluster.seed_storage(record, &vm.node)?);
    let (iso, hash) = (files.iso()?, files.hash());
    let name = || file_names::seed(record, vm.vmid, &hash, iso.len(), fastrand::u32(..));
    let (file_name, attached) = (name(), seed::attached(record, vm).map(|(_, volume)| volume));
    let planned = format!("{}:iso/{file_name}", storage.id);
    if let Some(volume) =
        attached.filter(|volume| seed::is_same_seed(volume, &planned) && Some(volume.as_str()) != gone)
    {
        return Ok((volume, false));
    }
    let upload = Upload { content: "iso", file_name: &file_name, source: Source::Bytes(&iso) };
    // The listing is for finding leftovers afterwards.
    let list = || drop(cluster.files(&vm.node, &storage.id, "iso", Age::Any));
    let volume = match record.status.dry_run {
        true => planned,
        false => join(list, || cluster.upload(&vm.node, &storage.id, upload, name))?,
    };
    Ok((volume, true))
}
