//! The stages of `pve-seed eject`. They take a seed out of a VM that has booted.

use pvepipe_cluster::status;
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::{own_mark, seed};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Failure, Note, Phase, Record};

use crate::execute::Executor;
use crate::leftovers::remove_unused;
use crate::stage::Stage;

pub struct EjectStage;

impl Stage for EjectStage {
    fn command(&self) -> &'static str {
        "pve-seed eject"
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let vm = executor.cluster.locate(record)?;
        take_out(executor, record, vm)
    }
}

/// Ejects only a seed that ties its VM to the node, and whose first boot this run has started and seen finish.
pub struct UntieStage;

impl Stage for UntieStage {
    fn command(&self) -> &'static str {
        "pve-seed eject --after-first-boot"
    }

    fn applies_to(&self, record: &Record) -> std::result::Result<bool, Failure> {
        Ok(seed::has_served(record))
    }

    /// Nobody asked for this, so a seed that will not come out is no failure of a run that has done its work.
    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        if let Err(error) = untie(executor, record) {
            record.status.add_note(Note::new("seed", format!("could not be ejected and removed: {}", error.failure)));
        }
        Ok(())
    }
}

fn untie(executor: &Executor, record: &mut Record) -> Result<()> {
    let seen_to_boot = record.status.instance.clone();
    let vm = executor.cluster.locate(record)?;
    let is_tied = seed::tie_note(record, &vm, &*executor.cluster.storages(&vm.node)?).is_some();
    // A replace may have given it another first boot meanwhile.
    if is_tied && record.status.instance == seen_to_boot { take_out(executor, record, vm) } else { Ok(()) }
}

fn take_out(executor: &Executor, record: &mut Record, mut vm: Vm) -> Result<()> {
    if own_mark(record, &vm)?.phase != Phase::Done {
        let failure = Failure::new(Code::Unfinished, format!("VM {} still needs its seed for its first boot", vm.vmid));
        return Err(failure.hint("start it, and let cloud-init finish").into());
    }
    if status::is_left_to_a_roll(record, &vm) {
        return Ok(());
    }
    let was_in = seed::attached(record, &vm).map(|(slot, _)| slot);
    executor.converge(record, &mut vm, &|record, vm| seed::eject(record, vm, was_in))?;
    record.status.notes.retain(|note| !note.is(Note::TIED_TO_NODE));
    let now = Age::fresh();
    let mut isos = Vec::new();
    for storage in executor.cluster.storages(&vm.node)?.holding("iso") {
        isos.extend(executor.cluster.files(&vm.node, &storage.id, "iso", now)?.iter().map(|file| file.volume.clone()));
    }
    remove_unused(executor, record, &mut vm, isos)
}
