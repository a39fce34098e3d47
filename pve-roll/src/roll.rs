//! Takes the chosen VMs through their steps, one at a time.

use std::time::Duration;

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Mark, RollKind, RollStep, Vm};
use pvepipe_decide::plan::{first_start, own_mark, roll};
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::side_by_side;
use pvepipe_record::{Action, Change, Code, Delivery, Failure, Note, Power, Record};

use crate::choose::{Candidate, choose};
use crate::hooks::{self, Hooks};

/// The others were not touched, so they get only as long as a blip takes.
const OTHERS_SECONDS: u32 = 30;

pub struct Roll<'a> {
    pub kind: RollKind,
    pub targets: &'a [String],
    pub again: bool,
    pub hooks: &'a Hooks,
}

/// A failure, with the index of the record that it is about.
type Blamed<T> = std::result::Result<T, (usize, Failure)>;

fn blame<T, E: Into<Failure>>(index: usize, result: std::result::Result<T, E>) -> Blamed<T> {
    result.map_err(|error| (index, error.into()))
}

/// Reads a record's VM as it is now.
fn read(record: &mut Record) -> Result<(Vm, Mark)> {
    let cluster = Cluster::for_record(record)?;
    let mut vm = cluster.locate(record)?;
    cluster.read_power(&mut vm)?;
    Cluster::report(record, &vm);
    let mark = own_mark(record, &vm)?;
    Ok((vm, mark))
}

fn read_all(records: &mut [Record]) -> Blamed<Vec<(Vm, Mark)>> {
    side_by_side(records.iter_mut().enumerate(), 8, |(index, record)| blame(index, read(record))).into_iter().collect()
}

impl Roll<'_> {
    pub fn run(&self, records: &mut [Record]) -> Blamed<()> {
        let (cluster, vms) = (Cluster::get(), read_all(records)?);
        let candidate = |(record, (vm, mark)): (&Record, &(Vm, Mark))| Candidate {
            name: record.label(),
            is_primary: record.primary,
            step: self.step_of(mark),
            reason: roll::reason(self.kind, record, vm, mark),
        };
        let candidates: Vec<_> = records.iter().zip(&vms).map(candidate).collect();
        let chosen = choose(&candidates, self.targets);
        for (index, (vm, mark)) in vms.iter().enumerate() {
            if mark.is_rolling() || chosen.iter().any(|(chosen, _)| *chosen == index) {
                blame(index, self.check(cluster, &records[index], vm, mark))?;
            }
        }
        if let [(first, _), _, ..] = chosen[..]
            && self.hooks.health.is_none()
        {
            let failure = Failure::new(
                Code::Unhealthy,
                format!("{} VMs are due, and nothing would tell a sick one from a sound one", chosen.len()),
            );
            return Err((
                first,
                failure.hint("give -health a command that checks the VM's service, or -target one VM"),
            ));
        }
        let action = if self.kind == RollKind::Replace { Action::Replace } else { Action::Restart };
        let change = |reason: &str| Change::new(action, "vm").to(reason);
        let flagged = |index: &usize| candidates[*index].step == Some(RollStep::Passed);
        if records.iter().any(|record| record.status.dry_run) {
            chosen.iter().for_each(|(index, reason)| records[*index].status.add_change(change(reason)));
            // A run that was killed at its very end has left only its marks to clear.
            let unfinished = (0..records.len()).filter(|index| flagged(index) && chosen.is_empty());
            unfinished.for_each(|index| records[index].status.add_change(change("to finish what was begun")));
            return Ok(());
        }

        let is_by_name =
            !self.targets.is_empty() || candidates.iter().any(|candidate| candidate.step == Some(RollStep::Queued));
        for &(index, _) in
            chosen.iter().filter(|(index, _)| !self.targets.is_empty() && candidates[*index].step.is_none())
        {
            blame(index, self.advance(&mut records[index], Some(RollStep::Queued)))?;
        }
        for (index, reason) in &chosen {
            records[*index].status.add_change(change(reason));
            self.roll_one(records, *index)?;
            if !is_by_name {
                blame(*index, self.advance(&mut records[*index], None))?;
            }
        }
        for index in (0..records.len())
            .filter(|index| flagged(index) || (is_by_name && chosen.iter().any(|(chosen, _)| chosen == index)))
        {
            blame(index, self.remove_old(&mut records[index]).and_then(|()| self.advance(&mut records[index], None)))?;
        }
        for (record, _) in records
            .iter_mut()
            .zip(&candidates)
            .enumerate()
            .filter(|(index, (_, candidate))| {
                self.targets.contains(&candidate.name)
                    && candidate.step.is_none()
                    && chosen.iter().all(|(chosen, _)| chosen != index)
            })
            .map(|(_, pair)| pair)
        {
            let note = Note::new("vm", format!("was not taken, as this run finished an earlier {}", self.kind));
            record.status.add_note(note.hint("if that did not cover it, run this again"));
        }
        Ok(())
    }

    fn step_of(&self, mark: &Mark) -> Option<RollStep> {
        mark.roll.filter(|roll| roll.kind == self.kind).map(|roll| roll.step)
    }

    /// Whatever would keep the VM from coming back up.
    fn check(&self, cluster: &Cluster, record: &Record, vm: &Vm, mark: &Mark) -> Result<()> {
        roll::check(self.kind, record, vm, mark)?;
        let is_reseeded = self.kind == RollKind::Replace && record.delivery().is_some();
        if is_reseeded && record.delivery() != Some(Delivery::Native) {
            record.rendered()?;
        }
        for (slot, drive) in
            vm.config.drives().iter().filter(|(_, drive)| drive.holds_iso() && !(is_reseeded && drive.is_iso_seed()))
        {
            if !cluster.has_iso(&vm.node, drive.volume())? {
                let failure = Failure::new(
                    Code::SeedFailed,
                    format!("{} is in {slot} but missing, so the VM would not start again", drive.volume()),
                );
                return Err(failure.hint(format!("take it out: qm set {} --{slot} none,media=cdrom", vm.vmid)).into());
            }
        }
        Ok(())
    }

    fn advance(&self, record: &mut Record, step: Option<RollStep>) -> Result<()> {
        let (mut vm, _) = read(record)?;
        Cluster::get().converge(record, &mut vm, &|record, vm| roll::advance(record, vm, self.kind, step))
    }

    fn roll_one(&self, records: &mut [Record], index: usize) -> Blamed<()> {
        let (vm, mark) = blame(index, read(&mut records[index]))?;
        let step = self.step_of(&mark).unwrap_or(RollStep::Queued);
        // One that is down or sick already takes nothing more from the others.
        if step < RollStep::Down || (step == RollStep::Down && vm.is_running()) {
            self.require_others_healthy(records, index)?;
        }
        if step < RollStep::Down {
            blame(index, self.advance(&mut records[index], Some(RollStep::Draining)))?;
            self.require_no_other_roll(records, index, mark.roll.map(|roll| roll.step))?;
            blame(index, hooks::run("before", self.hooks.before.as_deref(), &records[index]))?;
        }
        let record = &mut records[index];
        // The variables may have changed since the attempt that halted.
        let is_outdated = match step {
            RollStep::Down => pvepipe_decide::plan::origin::root_differs(record, &mark),
            _ => roll::reason(self.kind, record, &vm, &mark).is_some(),
        };
        let starts_over = step < RollStep::Down
            || (self.kind == RollKind::Replace && is_outdated)
            || (step == RollStep::Up && self.again);
        blame(index, self.rebuild(record, starts_over).and_then(|()| self.gate(record)))
    }

    fn require_others_healthy(&self, records: &mut [Record], index: usize) -> Blamed<()> {
        let (vms, name) = (read_all(records)?, records[index].label());
        let limit = Duration::from_secs(self.hooks.health_timeout.min(OTHERS_SECONDS).into());
        for (other, (vm, _)) in vms.iter().enumerate().filter(|(other, (vm, _))| *other != index && !vm.is_template()) {
            let stopped = || Failure::new(Code::Unhealthy, format!("{} is not running", records[other].label()));
            let health = if vm.power == Some(Power::Running) {
                self.hooks.await_health(&records[other], limit)
            } else {
                Err(stopped())
            };
            blame(other, health.map_err(|failure| failure.context(format_args!("{name} stays up"))))?;
        }
        Ok(())
    }

    /// Each of two rolls marks its VM before it looks, so at least one of them sees the other and steps back.
    fn require_no_other_roll(&self, records: &mut [Record], index: usize, before: Option<RollStep>) -> Blamed<()> {
        let is_busy =
            |mark: &Mark| mark.roll.is_some_and(|roll| (RollStep::Draining..=RollStep::Up).contains(&roll.step));
        let Some(other) =
            read_all(records)?.iter().enumerate().position(|(other, (_, mark))| other != index && is_busy(mark))
        else {
            return Ok(());
        };
        blame(index, self.advance(&mut records[index], before.filter(|step| *step == RollStep::Queued)))?;
        Err((index, Failure::new(Code::Conflict, format!("another roll is at work on {}", records[other].label()))))
    }

    /// Runs the command, unless it has been through already, and leaves the VM running.
    fn rebuild(&self, record: &mut Record, starts_over: bool) -> Result<()> {
        let (cluster, (mut vm, mark)) = (Cluster::get(), read(record)?);
        if starts_over {
            cluster.converge(record, &mut vm, &|record, vm| roll::take_down(record, vm, self.kind, mark.rebuilds))?;
        }
        if starts_over || self.step_of(&mark) == Some(RollStep::Down) {
            say::info(&record.label(), format_args!("{} begins", self.kind));
            self.hooks.command(record)?;
            let mark;
            (vm, mark) = read(record)?;
            if self.kind == RollKind::Replace {
                first_start::check_ready(record, &vm, &mark)?;
            }
            cluster
                .converge(record, &mut vm, &|record, vm| roll::advance(record, vm, self.kind, Some(RollStep::Up)))?;
        }
        cluster.start(record, &mut vm)
    }

    fn gate(&self, record: &mut Record) -> Result<()> {
        let passed = hooks::run("ready", self.hooks.ready.as_deref(), record)
            .and_then(|()| hooks::run("after", self.hooks.after.as_deref(), record))
            .and_then(|()| self.hooks.await_health(record, Duration::from_secs(self.hooks.health_timeout.into())));
        if let Err(failure) = passed {
            let (vm, mark) = read(record)?;
            let kept = vm.config.unused().filter(|(_, drive)| mark.old.iter().any(|old| old == drive.volume()));
            let kept: String =
                kept.map(|(key, drive)| format!("\n{} is kept, as {key} of VM {}", drive.volume(), vm.vmid)).collect();
            let hint = format!(
                "mend the VM and run this again to carry on, or add -again to {} it once more{kept}",
                self.kind
            );
            return Err(failure.hint(hint).into());
        }
        self.advance(record, Some(RollStep::Passed))?;
        self.remove_old(record)
    }

    fn remove_old(&self, record: &mut Record) -> Result<()> {
        let (cluster, (mut vm, mark)) = (Cluster::get(), read(record)?);
        match cluster.converge(record, &mut vm, &|record, vm| roll::remove_old(record, vm, false)) {
            Err(error) if error.says("still in use") => {
                record.status.add_note(Note::new(
                    "vm",
                    format!("a snapshot needs {}, so it stays, detached", mark.old.join(" or ")),
                ));
                cluster.reread(&mut vm)?;
                cluster.converge(record, &mut vm, &|record, vm| roll::remove_old(record, vm, true))
            }
            other => other,
        }
    }
}
