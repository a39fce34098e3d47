//! Puts a seed in a VM, takes one out, and removes those that nothing uses.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Vm, file_names};
use pvepipe_decide::plan::own_mark;
use pvepipe_decide::plan::seed::{self, Medium};
use pvepipe_proxmox::shared::{Age, beside};
use pvepipe_proxmox::{Result, Source, Upload};
use pvepipe_record::{Code, Delivery, Effect, Failure, Note, Phase, Record, short_hash};
use pvepipe_seed::Files;

use crate::snippets;

pub fn deliver(record: &mut Record) -> Result<()> {
    let Some(delivery) = record.delivery() else { return Ok(()) };
    let cluster = Cluster::for_record(record)?;
    let mut vm = cluster.locate_to_configure(record)?;
    if Cluster::is_left_to_a_roll(record, &vm) {
        return Ok(());
    }
    let attached = seed::attached(record, &vm).map(|(_, volume)| volume);
    let gone = match &attached {
        Some(volume) if !cluster.has_iso(&vm.node, volume)? => attached.clone(),
        _ => None,
    };
    let mut known = Vec::from_iter(attached.filter(|_| gone.is_none()));
    let medium = match delivery {
        // A VM that has booted is only compared, and that needs no files.
        _ if !vm.awaits_first_boot(&own_mark(record, &vm)?, record) => Medium::Native,
        Delivery::Native => Medium::Native,
        Delivery::Snippet => snippets::provide(cluster, record, &vm, &files(record, &vm)?)?,
        Delivery::Iso => {
            let (volume, is_new) = provide_iso(cluster, record, &vm, gone.as_deref())?;
            known.extend((is_new && !record.status.dry_run).then(|| volume.clone()));
            Medium::Iso { volume, gone: gone.clone() }
        }
    };
    cluster.converge(record, &mut vm, &|record, vm| seed::step(record, vm, &medium))?;

    let attached = seed::attached(record, &vm).map(|(_, volume)| volume);
    if let Some(volume) = gone.filter(|gone| Some(gone) == attached.as_ref()) {
        let note = Note::new("seed", format!("{volume} is attached but missing, so the VM cannot start"))
            .effect(Effect::Replace);
        record.status.add_note(note.hint("take it out with `pve-seed eject`: the guest no longer needs it"));
    }
    // A run that was killed may have left an upload. Where the owner has ejected the seed, what is left is theirs.
    let places = [
        (attached.as_deref(), "iso"),
        (vm.config.get("cicustom").and_then(|files| files.split('=').nth(1)), "snippets"),
    ];
    for (volume, content) in places {
        if let Some((storage, _)) =
            volume.filter(|volume| file_names::names_a_seed(volume)).and_then(|volume| volume.split_once(':'))
        {
            known.extend(cluster.files(&vm.node, storage, content, Age::Any)?.iter().map(|file| file.volume.clone()));
        }
    }
    remove_unused(cluster, record, &mut vm, known)
}

pub fn eject(record: &mut Record) -> Result<()> {
    let cluster = Cluster::for_record(record)?;
    let mut vm = cluster.locate(record)?;
    if own_mark(record, &vm)?.phase != Phase::Done {
        let failure = Failure::new(Code::Unfinished, format!("VM {} still needs its seed for its first boot", vm.vmid));
        return Err(failure.hint("start it, and let cloud-init finish").into());
    }
    if Cluster::is_left_to_a_roll(record, &vm) {
        return Ok(());
    }
    cluster.converge(record, &mut vm, &seed::eject)?;
    let (now, mut known) = (Age::fresh(), Vec::new());
    for storage in cluster.storages(&vm.node)?.holding("iso") {
        known.extend(cluster.files(&vm.node, &storage.id, "iso", now)?.iter().map(|file| file.volume.clone()));
    }
    remove_unused(cluster, record, &mut vm, known)
}

fn files(record: &Record, vm: &Vm) -> Result<Files> {
    let macs: Vec<_> = (0..32).map(|index| vm.config.nic_identity(index).and_then(|(_, mac)| mac)).collect();
    let count = macs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
    Ok(Files::new(record.rendered()?, &macs[..count])?)
}

pub fn content_hash(files: &Files) -> String {
    short_hash(files.named().map(|(_, text)| text).join("\0"))
}

/// Gives the volume to attach, and whether it had to be uploaded.
fn provide_iso(cluster: &Cluster, record: &mut Record, vm: &Vm, gone: Option<&str>) -> Result<(String, bool)> {
    let (files, storage) = (files(record, vm)?, cluster.seed_storage(record, &vm.node)?);
    let (iso, hash) = (files.iso()?, content_hash(&files));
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
        false => beside(list, || cluster.upload(&vm.node, &storage.id, upload, name))?,
    };
    if !storage.shared {
        let note =
            Note::new("seed", format!("is on {}, which is not shared, so the VM cannot migrate with it", storage.id));
        let eject = format!("pve-vm list --stack {} --name {} | pve-seed eject", record.stack(), record.label());
        record.status.add_note(note.hint(format!("after the first boot: {eject}")));
    }
    Ok((volume, true))
}

/// Removes those of `volumes` that were made for this VM and that its config does not name.
fn remove_unused(cluster: &Cluster, record: &mut Record, vm: &mut Vm, mut volumes: Vec<String>) -> Result<()> {
    let is_named = |vm: &Vm, volume: &str| {
        vm.config.current.values().chain(vm.config.pending.values().flatten()).any(|value| value.contains(volume))
    };
    volumes.retain(|volume| file_names::is_seed_for(record, vm.vmid, volume) && !is_named(vm, volume));
    volumes.sort();
    volumes.dedup();
    // The listing may be newer than the config, and a VM cannot start without an ISO that it has attached.
    if !volumes.is_empty() && !record.status.dry_run {
        cluster.reread(vm)?;
    }
    for volume in volumes.iter().filter(|volume| !is_named(vm, volume)) {
        if vm.config.get("parent").is_some() {
            record.status.add_note(Note::new("seed", format!("{volume} stays, as a snapshot of this VM may use it")));
            continue;
        }
        match cluster.remove_seed(record, &vm.node, volume) {
            Err(error) if error.failure.code == Code::Forbidden => {
                let note = Note::new("seed", format!("{volume} is unused, but this login may not remove it"));
                record.status.add_note(note.hint("grant Datastore.Allocate on that storage"));
            }
            other => other?,
        }
    }
    Ok(())
}
