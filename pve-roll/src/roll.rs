//! The course of a roll: which VMs, whether it can begin, and the flags that outlast each VM's turn.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Mark, RollKind, RollStep, Vm};
use pvepipe_decide::plan::{disks, own_mark, rehearse, roll, settings};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::side_by_side;
use pvepipe_record::{Action, Change, Code, Delivery, Failure, Note, Power, Record};

use crate::choose::{Candidate, RESUMED, choose};
use crate::hooks::Hooks;

pub struct Roll<'a> {
    pub kind: RollKind,
    pub targets: &'a [String],
    pub again: bool,
    pub hooks: &'a Hooks,
}

/// A failure, with the index of the record that it is about.
pub type Blamed<T> = std::result::Result<T, (usize, Failure)>;

pub fn blame<T, E: Into<Failure>>(index: usize, result: std::result::Result<T, E>) -> Blamed<T> {
    result.map_err(|error| (index, error.into()))
}

/// Reads a record's VM as it is now.
pub fn read(record: &mut Record) -> Result<(Vm, Mark)> {
    let cluster = Cluster::for_record(record)?;
    let mut vm = cluster.locate(record)?;
    cluster.read_power(&mut vm)?;
    Cluster::report(record, &vm);
    let mark = own_mark(record, &vm)?;
    Ok((vm, mark))
}

pub fn read_all(records: &mut [Record]) -> Blamed<Vec<(Vm, Mark)>> {
    side_by_side(records.iter_mut().enumerate(), 8, |(index, record)| blame(index, read(record))).into_iter().collect()
}

impl Roll<'_> {
    pub fn run(&self, records: &mut [Record]) -> Blamed<()> {
        let vms = read_all(records)?;
        let candidate = |(record, (vm, mark)): (&Record, &(Vm, Mark))| Candidate {
            name: record.label(),
            is_primary: record.primary,
            step: self.step_of(mark),
            reason: roll::reason(self.kind, record, vm, mark),
        };
        let candidates: Vec<_> = records.iter().zip(&vms).map(candidate).collect();
        let (chosen, reasons): (Vec<_>, Vec<_>) = choose(&candidates, self.targets).into_iter().unzip();
        for (index, (vm, mark)) in vms.iter().enumerate() {
            if mark.is_rolling() || chosen.contains(&index) {
                blame(index, self.check(&records[index], vm, mark))?;
                if !chosen.contains(&index) && candidates[index].step != Some(RollStep::Passed) {
                    let name = &candidates[index].name;
                    let failure =
                        Failure::new(Code::Unfinished, format!("the {} of {name} has not finished", self.kind));
                    return Err((index, failure.hint(format!("finish it first, with -target {name}"))));
                }
            } else if self.kind == RollKind::Restart
                && settings::step(&records[index], vm).is_ok_and(|step| step.write.is_some())
            {
                let note = Note::new("vm", "differs from its record, and restart applies only what is pending");
                records[index].status.add_note(note.hint("apply first"));
            } else if candidates[index].step.is_none() && self.targets.contains(&candidates[index].name) {
                let note = Note::new("vm", format!("is not taken, as this run finishes an earlier {}", self.kind));
                records[index].status.add_note(note.hint("if that did not cover it, run this again"));
            }
        }
        if chosen.len() > 1 && self.hooks.health.is_none() {
            let message = format!("{} VMs are due, and nothing would tell a sick one from a sound one", chosen.len());
            let hint = "give -health a command that checks the VM's service, or -target one VM";
            return Err((chosen[0], Failure::new(Code::Unhealthy, message).hint(hint)));
        }
        let mut passed: Vec<_> =
            (0..records.len()).filter(|&index| candidates[index].step == Some(RollStep::Passed)).collect();
        if records.iter().any(|record| record.status.dry_run) {
            // A run that was killed at its very end has left only its marks to clear.
            let to_clear = passed.iter().filter(|_| chosen.is_empty()).map(|index| (index, RESUMED));
            for (&index, reason) in chosen.iter().zip(reasons.iter().map(String::as_str)).chain(to_clear) {
                blame(index, self.foretell(&mut records[index], &vms[index], reason))?;
            }
            return Ok(());
        }

        let is_queued = |index: &usize| candidates[*index].step == Some(RollStep::Queued);
        let is_by_name = !self.targets.is_empty() || chosen.iter().any(is_queued);
        // A roll that never began has no claim on the VMs that it named.
        for index in (0..records.len()).filter(|index| is_queued(index) && !chosen.contains(index)) {
            blame(index, self.advance(&mut records[index], None))?;
        }
        for &index in chosen.iter().filter(|&&index| !self.targets.is_empty() && candidates[index].step.is_none()) {
            blame(index, self.advance(&mut records[index], Some(RollStep::Queued)))?;
        }
        for (&index, reason) in chosen.iter().zip(&reasons) {
            records[index].status.add_change(self.change(reason));
            self.roll_one(records, index)?;
            if is_by_name { passed.push(index) } else { blame(index, self.advance(&mut records[index], None))? }
        }
        passed.into_iter().try_for_each(|index| {
            let record = &mut records[index];
            blame(index, self.remove_old(record).and_then(|()| self.advance(record, None)))
        })
    }

    fn change(&self, reason: &str) -> Change {
        Change::new(if self.kind == RollKind::Replace { Action::Replace } else { Action::Restart }, "vm").to(reason)
    }

    fn foretell(&self, record: &mut Record, (vm, mark): &(Vm, Mark), reason: &str) -> Result<()> {
        record.status.add_change(self.change(reason));
        if self.kind == RollKind::Replace {
            // The new VM gets all of its record, which may be less memory than it has now.
            let (mut twin, mut down) = (record.clone(), Vm { power: Some(Power::Stopped), ..vm.clone() });
            twin.status.rolling = true;
            rehearse(&mut twin, &mut down, &|record, vm| roll::take_down(record, vm, self.kind, mark.rebuilds))?;
            rehearse(&mut twin, &mut down, &settings::step)?;
            let step = self.step_to_resume(mark, roll::was_backed_out(record, vm, mark)?);
            let starts_over = step != RollStep::Passed && self.starts_over(record, vm, mark, step);
            let freed = roll::at_stake(record, vm, mark, starts_over)?;
            twin.status.changes.into_iter().chain(freed).for_each(|change| record.status.add_change(change));
            let size = roll::root_size_note(record, vm, mark)?.filter(|_| starts_over);
            let notes = size.into_iter().chain(disks::foreign_notes(record, vm, mark)?);
            notes.for_each(|note| record.status.add_note(note));
        }
        Ok(())
    }

    pub fn step_of(&self, mark: &Mark) -> Option<RollStep> {
        mark.roll.filter(|roll| roll.kind == self.kind).map(|roll| roll.step)
    }

    /// Whatever would keep the VM from coming back up.
    fn check(&self, record: &Record, vm: &Vm, mark: &Mark) -> Result<()> {
        roll::check(self.kind, record, vm, mark)?;
        let is_reseeded = self.kind == RollKind::Replace && record.delivery().is_some();
        if is_reseeded && record.delivery() != Some(Delivery::Native) {
            record.rendered()?;
        }
        for (slot, drive) in
            vm.config.drives().iter().filter(|(_, drive)| drive.holds_iso() && !(is_reseeded && drive.is_iso_seed()))
        {
            if !Cluster::get().has_iso(&vm.node, drive.volume())? {
                let failure = Failure::new(
                    Code::SeedFailed,
                    format!("{} is in {slot} but missing, so the VM would not start again", drive.volume()),
                );
                return Err(failure.hint(format!("take it out: qm set {} --{slot} none,media=cdrom", vm.vmid)).into());
            }
        }
        Ok(())
    }

    pub fn advance(&self, record: &mut Record, step: Option<RollStep>) -> Result<()> {
        let (mut vm, _) = read(record)?;
        Cluster::get().converge(record, &mut vm, &|record, vm| roll::advance(record, vm, self.kind, step))
    }
}
