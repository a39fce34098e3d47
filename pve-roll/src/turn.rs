//! One VM's turn in a roll, from whichever step its mark has reached.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Mark, RollKind, RollStep, Vm};
use pvepipe_decide::plan::retiring::{self, Outgoing};
use pvepipe_decide::plan::{first_start, origin, roll};
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, parallel_map};
use pvepipe_record::{Action, Code, Failure, Power, Record};
use pvepipe_roll::service::Service;

use crate::losses;
use crate::reading::{Blamed, blame, executor, read, read_all};
use crate::roll::Rollout;

/// Each is a process of the user's, and often an SSH connection.
const MOST_HEALTH_CHECKS: usize = 64;

impl Rollout<'_> {
    /// `vms` have just been read.
    pub fn roll_one(&self, records: &mut [Record], vms: &[(Vm, Mark)], index: usize, reason: &str) -> Blamed<()> {
        let (vm, mark) = &vms[index];
        // Its turn may come long after the roll began.
        blame(index, self.check(&mut records[index], vm, mark))?;
        blame(index, Cluster::get().require_claims_free(&records[index], Age::fresh()))?;
        let step = blame(index, self.step_to_resume(&records[index], vm, mark))?;
        let starts_over = blame(index, self.starts_over(&records[index], vm, mark))?;
        // One that is down or sick already takes nothing more from the others.
        if step < RollStep::Down || (step == RollStep::Down && vm.is_running()) {
            self.require_others_healthy(records, vms, index)?;
        }
        let service = self.hooks.service(self.kind, records);
        if step < RollStep::Down {
            self.drain(records, index, mark, &service)?;
        } else if starts_over || (step == RollStep::Down && vm.is_running() && self.kind == RollKind::Restart) {
            // The attempt that halted may have got it back into its cluster, and the others may have fallen sick since.
            blame(index, service.leave(&mut records[index]))?;
        }
        let record = &mut records[index];
        record.status.add_change(self.change(record, reason));
        if self.kind == RollKind::Upgrade {
            return blame(index, self.upgrade(record, mark, &service));
        }
        blame(index, self.rebuild(record, starts_over).and_then(|()| self.gate(record, &service)))
    }

    /// A VM whose owner has put its old root disk back begins again from the start.
    fn step_to_resume(&self, record: &Record, vm: &Vm, mark: &Mark) -> Result<RollStep> {
        let was_backed_out = roll::was_backed_out(record, vm, mark)?;
        Ok(self.step_of(mark).filter(|_| !was_backed_out).unwrap_or(RollStep::Queued))
    }

    /// Whether the VM is taken down anew. The variables may have changed since an attempt that halted.
    pub fn starts_over(&self, record: &Record, vm: &Vm, mark: &Mark) -> Result<bool> {
        let is_replace = self.kind == RollKind::Replace;
        Ok(match self.step_to_resume(record, vm, mark)? {
            RollStep::Queued | RollStep::Draining => true,
            // The guest alone knows how far it has got, and with which ref.
            RollStep::Down | RollStep::Up if self.kind == RollKind::Upgrade => true,
            RollStep::Down => is_replace && origin::root_differs(record, mark),
            RollStep::Up => self.again || (self.kind != RollKind::Restart && self.reason(record, vm, mark)?.is_some()),
            RollStep::Passed => false,
        })
    }

    /// They are checked side by side, so that the wait does not grow with the stack.
    fn require_others_healthy(&self, records: &[Record], vms: &[(Vm, Mark)], index: usize) -> Blamed<()> {
        // One VM that stays up needs no gate.
        if self.kind.is_live() && self.hooks.health.is_none() {
            return Ok(());
        }
        let limit = |other: &Record| {
            let has_just_started = other.status.has(Action::Start);
            if has_just_started { self.hooks.limit() } else { self.hooks.limit_for_others() }
        };
        let is_to_run = |other: usize| {
            records[other].is_to_run() && !vms[other].0.is_template() && !self.hooks.can_do_without(&records[other])
        };
        let others: Vec<_> = (0..records.len()).filter(|other| *other != index && is_to_run(*other)).collect();
        let outcome = match others.iter().find(|other| !vms[**other].0.is_running()) {
            Some(&stopped) => {
                Err((stopped, Failure::new(Code::Unhealthy, format!("{} is not running", records[stopped].label()))))
            }
            None => {
                let check =
                    |other: usize| blame(other, self.hooks.await_health(&records[other], limit(&records[other])));
                parallel_map(others, self.jobs.min(MOST_HEALTH_CHECKS), check).into_iter().collect()
            }
        };
        outcome
            .map_err(|(other, failure)| (other, failure.context(format_args!("{} stays up", records[index].label()))))
    }

    fn drain(&self, records: &mut [Record], index: usize, mark: &Mark, service: &Service) -> Blamed<()> {
        blame(index, self.advance(&mut records[index], Some(RollStep::Draining)))?;
        let drained = self
            .require_no_other_roll(records, index)
            .and_then(|()| blame(index, self.hooks.drain(&mut records[index], service)));
        // Nothing of the VM has changed yet, so it need not wait for this roll to be finished.
        if drained.is_err() && mark.old.is_empty() {
            let before = self.step_of(mark).filter(|step| *step == RollStep::Queued);
            blame(index, self.advance(&mut records[index], before))?;
        }
        drained
    }

    /// A roll of an earlier release holds no VM, but it too marks its VM before it looks at the others.
    fn require_no_other_roll(&self, records: &mut [Record], index: usize) -> Blamed<()> {
        let Some(other) =
            read_all(records)?.iter().enumerate().position(|(other, (_, mark))| other != index && mark.has_its_turn())
        else {
            return Ok(());
        };
        Err((index, Failure::new(Code::Conflict, format!("another roll is at work on {}", records[other].label()))))
    }

    /// Runs the command, unless it has been through already, and leaves the VM running.
    pub fn rebuild(&self, record: &mut Record, starts_over: bool) -> Result<()> {
        let executor = executor();
        let (mut vm, mark) = read(record)?;
        if starts_over {
            // The hook may have taken long.
            self.check(record, &vm, &mark)?;
            let renewed = match self.kind {
                RollKind::Replace => retiring::attached(record, &vm, &mark, true)?,
                _ => Vec::new(),
            };
            let stamps = losses::stamps(&vm, &renewed)?;
            executor.converge(record, &mut vm, &|record, vm| {
                roll::take_down(record, vm, self.kind, mark.rebuilds, &stamps)
            })?;
        }
        if starts_over || self.step_of(&mark) == Some(RollStep::Down) {
            say::info(&record.label(), format_args!("{} begins", self.kind));
            self.run_command(record)?;
            let mark;
            (vm, mark) = read(record)?;
            if self.kind == RollKind::Replace {
                first_start::check_ready(record, &vm, &mark)?;
            }
            executor
                .converge(record, &mut vm, &|record, vm| roll::advance(record, vm, self.kind, Some(RollStep::Up)))?;
        }
        if self.kind.is_live() { Ok(()) } else { pvepipe_stages::start(&executor, record, &mut vm, Age::fresh()) }
    }

    fn run_command(&self, record: &mut Record) -> Result<()> {
        let outcome = self.commands.run(record);
        // The VM is still up, and no hook is left to undo, so nothing need wait for this roll to be finished.
        if outcome.is_err() && self.kind == RollKind::Sync && self.hooks.before.is_none() {
            let _ = self.advance(record, None);
        }
        Ok(outcome?)
    }

    fn gate(&self, record: &mut Record, service: &Service) -> Result<()> {
        // `sync` has stopped it, as its record asks.
        if self.kind == RollKind::Sync && record.status.power == Some(Power::Stopped) {
            return self.advance(record, Some(RollStep::Passed));
        }
        if let Err(failure) = self.hooks.gate(record, service) {
            let (vm, mark) = read(record)?;
            let say_where =
                |old: &Outgoing| format!("\n{} is kept, as {} of VM {}", old.drive.volume(), old.key, vm.vmid);
            let kept: String = retiring::detached(&vm, &mark).iter().map(say_where).collect();
            let hint = format!(
                "mend the VM and run this again to carry on, or add -again to {} it once more{kept}",
                self.kind
            );
            return Err(failure.hint(hint).into());
        }
        self.advance(record, Some(RollStep::Passed))?;
        losses::free(record)
    }
}
