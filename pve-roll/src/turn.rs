//! One VM's turn in a roll, from whichever step its mark has reached.

use std::time::Duration;

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Mark, RollKind, RollStep, Vm};
use pvepipe_decide::plan::{first_start, origin, roll};
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Failure, Note, Power, Record};

use crate::hooks;
use crate::roll::{Blamed, Roll, blame, read, read_all};

/// The others were not touched, so they get only as long as a blip takes.
const OTHERS_SECONDS: u32 = 30;

impl Roll<'_> {
    pub fn roll_one(&self, records: &mut [Record], index: usize) -> Blamed<()> {
        let (vm, mark) = blame(index, read(&mut records[index]))?;
        let is_back = blame(index, roll::was_backed_out(&records[index], &vm, &mark))?;
        let step = self.step_to_resume(&mark, is_back);
        // One that is down or sick already takes nothing more from the others.
        if step < RollStep::Down || (step == RollStep::Down && vm.is_running()) {
            self.require_others_healthy(records, index)?;
        }
        if step < RollStep::Down {
            blame(index, self.advance(&mut records[index], Some(RollStep::Draining)))?;
            let drained = self.require_no_other_roll(records, index);
            let drained = drained
                .and_then(|()| blame(index, hooks::run("before", self.hooks.before.as_deref(), &records[index])));
            // Nothing of the VM has changed yet, so it need not wait for this roll to be finished.
            if drained.is_err() && !is_back {
                let before = self.step_of(&mark).filter(|step| *step == RollStep::Queued);
                blame(index, self.advance(&mut records[index], before))?;
            }
            drained?;
        }
        let record = &mut records[index];
        let starts_over = self.starts_over(record, &vm, &mark, step);
        blame(index, self.rebuild(record, starts_over).and_then(|()| self.gate(record)))
    }

    pub fn step_to_resume(&self, mark: &Mark, was_backed_out: bool) -> RollStep {
        self.step_of(mark).filter(|_| !was_backed_out).unwrap_or(RollStep::Queued)
    }

    /// Whether the VM is taken down anew. The variables may have changed since an attempt that halted.
    pub fn starts_over(&self, record: &Record, vm: &Vm, mark: &Mark, step: RollStep) -> bool {
        let is_outdated = match step {
            RollStep::Down => origin::root_differs(record, mark),
            _ => roll::reason(self.kind, record, vm, mark).is_some(),
        };
        step < RollStep::Down || (self.kind == RollKind::Replace && is_outdated) || (step == RollStep::Up && self.again)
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
    fn require_no_other_roll(&self, records: &mut [Record], index: usize) -> Blamed<()> {
        let Some(other) =
            read_all(records)?.iter().enumerate().position(|(other, (_, mark))| other != index && mark.has_its_turn())
        else {
            return Ok(());
        };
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
        cluster.start(record, &mut vm, Age::fresh())
    }

    fn gate(&self, record: &mut Record) -> Result<()> {
        let passed = hooks::run("ready", self.hooks.ready.as_deref(), record)
            .and_then(|()| hooks::run("after", self.hooks.after.as_deref(), record))
            .and_then(|()| self.hooks.await_health(record, Duration::from_secs(self.hooks.health_timeout.into())));
        if let Err(failure) = passed {
            let (vm, mark) = read(record)?;
            let kept = vm.config.unused().filter(|(_, drive)| mark.retires(drive));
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

    pub fn remove_old(&self, record: &mut Record) -> Result<()> {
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
