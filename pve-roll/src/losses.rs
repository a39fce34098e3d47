//! The volumes that a `replace` frees: what its plan shows, and what it does once the VM is healthy.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Mark, Vm};
use pvepipe_decide::plan::retiring::{self, Outgoing, Stamps};
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Complaint, Result};
use pvepipe_record::{Note, Record};

use crate::reading::{executor, read};

pub fn stamps(vm: &Vm, volumes: &[Outgoing]) -> Result<Stamps> {
    Cluster::get().stamps(vm, &Vec::from_iter(volumes.iter().map(|outgoing| outgoing.drive.volume())))
}

/// Those that are to be freed, whether still in their slots or detached. Each of the others gets a note.
pub fn foreseen(record: &mut Record, vm: &Vm, mark: &Mark, starts_over: bool) -> Result<Vec<Outgoing>> {
    let attached = retiring::attached(record, vm, mark, starts_over)?;
    let mut doomed = sift(record, vm, mark, attached, &Stamps::new(), Age::Any)?;
    doomed.extend(doomed_of_the_detached(record, vm, mark, Age::Any)?);
    Ok(doomed)
}

fn doomed_of_the_detached(record: &mut Record, vm: &Vm, mark: &Mark, age: Age) -> Result<Vec<Outgoing>> {
    let detached = retiring::detached(vm, mark);
    let stamps = stamps(vm, &detached)?;
    sift(record, vm, mark, detached, &stamps, age)
}

fn sift(
    record: &mut Record,
    vm: &Vm,
    mark: &Mark,
    volumes: Vec<Outgoing>,
    stamps: &Stamps,
    age: Age,
) -> Result<Vec<Outgoing>> {
    let mut doomed = Vec::new();
    for outgoing in volumes {
        let borrower = Cluster::get().borrowers(&vm.node, outgoing.drive.volume(), age)?.first().copied();
        match outgoing.reason_to_stay(record, mark, stamps, borrower) {
            Some(reason) => record.status.add_note(outgoing.stays(vm, &reason)),
            None => doomed.push(outgoing),
        }
    }
    Ok(doomed)
}

/// For a VM that has passed its gate.
pub fn free(record: &mut Record) -> Result<()> {
    let (mut vm, mark) = read(record)?;
    let mut doomed = Vec::new();
    for outgoing in doomed_of_the_detached(record, &vm, &mark, Age::fresh())? {
        if record.status.accepts(outgoing.drive.volume()) {
            doomed.push(outgoing.drive.volume().to_owned());
        } else {
            record.status.add_note(outgoing.stays(&vm, "the plan that was confirmed did not have it"));
        }
    }
    match executor().converge(record, &mut vm, &|record, vm| retiring::free(record, vm, &doomed, false)) {
        Err(error) if error.is(Complaint::VolumeInUse) => {
            let message = format!("a snapshot needs {}, so it stays, detached", doomed.join(" or "));
            record.status.add_note(Note::new("vm", message));
            Cluster::get().reread(&mut vm)?;
            executor().converge(record, &mut vm, &|record, vm| retiring::free(record, vm, &doomed, true))
        }
        other => other,
    }
}
