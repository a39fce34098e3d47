//! The stage of `pve-vm sync`. It moves, changes and takes off what `apply` leaves alone, and keeps every disk's contents.

mod identity;
mod keys;
mod migration;
mod stakes;

use std::collections::BTreeSet;

use pvepipe_cluster::status;
use pvepipe_decide::model::{RollKind, Vm};
use pvepipe_decide::plan::sync::{self, cards, moves, rename, take_off};
use pvepipe_decide::plan::{disks, doubt, own_mark, snapshots};
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Complaint, Result};
use pvepipe_record::{Action, Change, Effect, Item, Note, Phase, Power, Record, Verb};

pub use self::keys::KeysStage;
use self::stakes::{confirmed, put_at_stake};
use crate::execute::{Executor, Forecast, JoinPool, MoveDisk};
use crate::stage::Stage;
use crate::stop::{SHUTDOWN_SECONDS, shut_down};
use crate::{ha, start};

pub struct SyncStage {
    may_interrupt: bool,
}

impl SyncStage {
    pub fn whole() -> Self {
        Self { may_interrupt: true }
    }

    /// It leaves out what a running guest could notice, for a roll to do one VM at a time.
    pub fn without_interrupting() -> Self {
        Self { may_interrupt: false }
    }

    /// What the whole stage would change in this VM, as it was read.
    pub fn foresee(record: &Record, vm: &Vm) -> Result<Record> {
        let mut dry = Record { status: record.status.for_a_prediction(), ..record.clone() };
        dry.status.rolling = true;
        status::update(&mut dry, vm);
        status::set_preview(&mut dry, vm);
        Self::whole().predict(&mut dry, &Forecast::default())?;
        Ok(dry)
    }
}

/// Why a running VM needs its turn in a roll, once the stage has run without interrupting it.
pub fn reason_to_roll(record: &Record, vm: &Vm) -> Result<Option<String>> {
    if !vm.is_running() {
        return Ok(None);
    }
    let changes = SyncStage::foresee(record, vm)?.status.changes;
    // These two are read off the cluster's list, which does not show yet what that stage has done or predicted.
    let left = changes.iter().map(|change| change.setting.as_str()).filter(|setting| !["pool", "ha"].contains(setting));
    let settings: BTreeSet<_> = left.collect();
    Ok((!settings.is_empty()).then(|| format!("for {}", Vec::from_iter(settings).join(", "))))
}

impl Stage for SyncStage {
    fn command(&self) -> &'static str {
        if self.may_interrupt { "pve-vm sync" } else { "pve-vm sync --without-interrupting" }
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let vm = &mut executor.cluster.locate(record)?;
        let mark = own_mark(record, vm)?;
        if vm.is_parked(&mark, record) && executor.cluster.power(vm)? == Power::Stopped {
            return sync_parked(executor, record, vm);
        }
        // Until its first boot a VM is `apply`'s, which may change anything in it.
        let is_left_to_its_turn =
            !self.may_interrupt && mark.is_rolling() && mark.roll.is_some_and(|roll| roll.kind == RollKind::Sync);
        if mark.phase != Phase::Done || is_left_to_its_turn || status::is_left_to_a_roll(record, vm) {
            return Ok(());
        }
        doubt::check_to_stop(record, vm, &mark)?;
        executor.cluster.power(vm)?;
        record.status.add_notes(disks::astray_notes(record, vm, &mark)?);
        let may_interrupt = self.may_interrupt || !vm.is_running();
        executor.converge(record, vm, &snapshots::give_up_rollback)?;
        if may_interrupt {
            // They are named before a migration renames them.
            let volumes = take_off::volumes_at_stake(record, vm, &mark);
            record.status.put_at_stake(volumes)?;
        }
        ha::leave_if_asked(executor, record, vm)?;
        if may_interrupt {
            stop_if_asked(executor, record, vm)?;
            migration::migrate(executor, record, vm)?;
        }
        migration::settle(executor, record, vm)?;
        identity::pin_if_threatened(executor, record, vm)?;
        identity::give_back_seed(executor, record, vm)?;
        confirmed(executor, record, vm, &rename::step)?;
        confirmed(executor, record, vm, &sync::restore_addresses)?;
        join_pool(executor, record, vm)?;
        if may_interrupt {
            move_disks(executor, record, vm)?;
            record.status.add_notes(cards::advice(record, vm)?);
            confirmed(executor, record, vm, &cards::step)?;
        }
        executor.converge(record, vm, &moves::settle)?;
        take_off_items(executor, record, vm, may_interrupt)?;
        start_if_stopped(executor, record, vm)
    }
}

/// Only what `apply` leaves alone even before a first boot.
fn sync_parked(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    let mark = own_mark(record, vm)?;
    doubt::check_to_stop(record, vm, &mark)?;
    record.status.put_at_stake(take_off::volumes_at_stake(record, vm, &mark))?;
    move_disks(executor, record, vm)?;
    executor.converge(record, vm, &moves::settle)?;
    take_off_items(executor, record, vm, true)
}

fn stop_if_asked(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    if record.is_to_run() || !vm.is_running() {
        return Ok(());
    }
    put_at_stake(record, vm, &[Change::new(Action::Stop, "power")])?;
    shut_down(executor, record, vm, SHUTDOWN_SECONDS, true)
}

fn start_if_stopped(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    if !record.is_to_run() || vm.is_template() || executor.cluster.power(vm)? == Power::Running {
        return Ok(());
    }
    put_at_stake(record, vm, &[Change::new(Action::Start, "power")])?;
    start(executor, record, vm, Age::fresh())
}

fn join_pool(executor: &Executor, record: &mut Record, vm: &Vm) -> Result<()> {
    let cluster = executor.cluster;
    let (Some(pool), Some(true)) = (record.pool.clone(), cluster.is_in_another_pool(record, vm.vmid)?) else {
        return Ok(());
    };
    let from = cluster.pool_of(vm.vmid)?;
    let change = Change::set("pool", from.as_deref(), &pool);
    put_at_stake(record, vm, std::slice::from_ref(&change))?;
    executor.perform(record, JoinPool { vm, from: from.as_deref(), pool: &pool })?;
    record.status.add_change(change);
    Ok(())
}

fn move_disks(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    let mut tries = executor.cluster.tries();
    while let Some(planned) = moves::wanted(record, vm)?.into_iter().next() {
        put_at_stake(record, vm, &[planned.change()])?;
        executor.cluster.storages(&vm.node)?.usable(&planned.storage, "images")?;
        let stamps = executor.cluster.stamps(vm, &[planned.drive.volume()])?;
        executor.converge(record, vm, &|record, vm| moves::announce(record, vm, &planned, &stamps))?;
        executor.perform(record, MoveDisk { vm, planned: &planned, tries: &mut tries })?;
        if planned.is_done(vm) {
            record.status.add_change(planned.change());
            record.status.add_note(Note::new(planned.slot, "leaves its source as an unused disk, until `prune`"));
            executor.converge(record, vm, &moves::settle)?;
        }
    }
    Ok(())
}

fn take_off_items(executor: &Executor, record: &mut Record, vm: &mut Vm, may_interrupt: bool) -> Result<()> {
    let mut items = take_off::items(record, vm, &own_mark(record, vm)?);
    items.retain(|item| may_interrupt || !take_off::interrupts(item));
    for item in items {
        let own_disk = vm.own_disks().find(|(slot, _)| Item::Disk(*slot) == item).map(|(_, drive)| drive);
        let stamps = executor.cluster.stamps(vm, &Vec::from_iter(own_disk.iter().map(|drive| drive.volume())))?;
        let change = take_off::change(vm, &item);
        record.status.add_notes(take_off::advice(vm, &item));
        match confirmed(executor, record, vm, &|record, vm| take_off::step(record, vm, &item, &stamps)) {
            Err(error) if error.is(Complaint::NotHotplugged) => {
                executor.cluster.reread_config(vm)?;
                if !vm.config.pending.contains_key(&change.setting) {
                    return Err(error);
                }
                let note = Note::new(
                    &change.setting,
                    format!("is held by the guest, and goes at the next start: {}", error.failure),
                );
                record.status.add_note(note.verb(Verb::Restart).effect(Effect::Restart));
                record.status.add_change(change.effect(Effect::Restart));
            }
            outcome => outcome?,
        }
    }
    Ok(())
}
