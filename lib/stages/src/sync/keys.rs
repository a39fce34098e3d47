//! The stage of `pve-vm keys`. It gives a running guest its record's SSH keys.

use pvepipe_cluster::status;
use pvepipe_decide::plan::sync::keys::{self, Rotation};
use pvepipe_decide::plan::{drift, own_mark};
use pvepipe_proxmox::Result;
use pvepipe_record::{Action, Failure, Note, Phase, Power, Record, Verb};

use super::identity;
use super::stakes::put_at_stake;
use crate::execute::{Executor, RotateKeys};
use crate::stage::Stage;

pub struct KeysStage;

impl Stage for KeysStage {
    fn command(&self) -> &'static str {
        "pve-vm keys"
    }

    fn applies_to(&self, record: &Record) -> std::result::Result<bool, Failure> {
        Ok(record.cloud_init.as_ref().is_some_and(|cloud_init| !cloud_init.ssh_keys.is_empty()))
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let vm = &mut executor.cluster.locate(record)?;
        let mark = drift::with_parts(record, vm, own_mark(record, vm)?);
        if mark.phase != Phase::Done || vm.is_template() || !keys::is_due(record, vm, &mark) {
            return Ok(());
        }
        // In a dry run, a sync that has halted at this VM is still in its mark.
        if !record.status.dry_run && status::is_left_to_a_roll(record, vm) {
            return Ok(());
        }
        // A dry run has only predicted the start.
        if executor.cluster.power(vm)? == Power::Stopped && !record.status.has(Action::Start) {
            let note = Note::new("sshkeys", "cannot be changed while the VM is stopped").verb(Verb::Edit);
            record.status.add_note(note.hint("sync once with `power` set to running"));
            return Ok(());
        }
        let rotation = Rotation::of(record, &mark);
        put_at_stake(record, vm, &[rotation.change()])?;
        identity::pin_if_threatened(executor, record, vm)?;
        identity::give_back_seed(executor, record, vm)?;
        executor.converge(record, vm, &keys::announce)?;
        executor.perform(record, RotateKeys { vm, rotation: &rotation })?;
        record.status.add_change(rotation.change());
        executor.converge(record, vm, &keys::settle)
    }
}
