//! Takes a seed out of a VM that has booted.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::{own_mark, seed};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Failure, Note, Phase, Record};

use crate::leftovers::remove_unused;

pub fn eject(record: &mut Record) -> Result<()> {
    let cluster = Cluster::for_record(record)?;
    let vm = cluster.locate(record)?;
    take_out(cluster, record, vm)
}

/// Nobody asked for this, so a seed that will not come out is no failure of a run that has done its work.
pub fn eject_if_served(record: &mut Record) {
    if seed::has_served(record)
        && let Err(error) = untie(record)
    {
        record.status.add_note(Note::new("seed", format!("could not be ejected and removed: {}", error.failure)));
    }
}

fn untie(record: &mut Record) -> Result<()> {
    let (cluster, seen_to_boot) = (Cluster::for_record(record)?, record.status.instance.clone());
    let vm = cluster.locate(record)?;
    let is_tied = seed::tie_note(record, &vm, &*cluster.storages(&vm.node)?).is_some();
    // A replace may have given it another first boot meanwhile.
    if is_tied && record.status.instance == seen_to_boot { take_out(cluster, record, vm) } else { Ok(()) }
}

fn take_out(cluster: &Cluster, record: &mut Record, mut vm: Vm) -> Result<()> {
    if own_mark(record, &vm)?.phase != Phase::Done {
        let failure = Failure::new(Code::Unfinished, format!("VM {} still needs its seed for its first boot", vm.vmid));
        return Err(failure.hint("start it, and let cloud-init finish").into());
    }
    if Cluster::is_left_to_a_roll(record, &vm) {
        return Ok(());
    }
    cluster.converge(record, &mut vm, &seed::eject)?;
    record.status.notes.retain(|note| !note.is(Note::TIED_TO_NODE));
    let (now, mut known) = (Age::fresh(), Vec::new());
    for storage in cluster.storages(&vm.node)?.holding("iso") {
        known.extend(cluster.files(&vm.node, &storage.id, "iso", now)?.iter().map(|file| file.volume.clone()));
    }
    remove_unused(cluster, record, &mut vm, known)
}
