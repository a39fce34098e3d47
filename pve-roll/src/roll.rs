//! The course of a roll: which VMs, whether it can begin, and the flags that outlast each VM's turn.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{self, Mark, RollKind, RollStep, Vm};
use pvepipe_decide::plan::retiring::{Outgoing, Stamps};
use pvepipe_decide::plan::{disks, native, predict_all, roll, settings, snapshots};
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Action, Change, Code, Delivery, Failure, Note, Power, Record};
use pvepipe_roll::choose::{Candidate, choose, refuse_several};
use pvepipe_roll::hooks::Hooks;
use pvepipe_stages::SyncStage;

use crate::command::Commands;
use crate::hold::{self, Hold};
use crate::losses;
use crate::reading::{Blamed, blame, executor, read, read_all};

pub struct Rollout<'a> {
    pub kind: RollKind,
    pub targets: &'a [String],
    pub again: bool,
    pub hooks: &'a Hooks,
    pub commands: &'a Commands,
    /// How many VMs' health is checked at once.
    pub jobs: usize,
}

/// What a run will do, by the records' indexes.
struct Course {
    /// In order, each with the reason.
    chosen: Vec<(usize, String)>,
    /// Not chosen, but with something of an earlier roll in their marks.
    left_over: Vec<usize>,
}

impl Rollout<'_> {
    pub fn run(&self, records: &mut [Record]) -> Blamed<()> {
        let vms = read_all(records)?;
        hold::refuse_a_roll_seen_here(&vms)?;
        if records.iter().any(|record| record.status.dry_run) {
            records.iter_mut().for_each(|record| record.status.dry_run = true);
            let course = self.set_course(records, &vms)?;
            return self.predict_roll(records, &vms, &course);
        }
        let mut hold = Hold::new();
        let outcome = blame(0, hold.require_no_other(&vms))
            .and_then(|()| self.set_course(records, &vms))
            .and_then(|course| self.follow(records, &vms, &course, &mut hold));
        hold.end(records);
        outcome
    }

    /// Chooses the VMs, and refuses whatever would halt the roll half-way.
    fn set_course(&self, records: &mut [Record], vms: &[(Vm, Mark)]) -> Blamed<Course> {
        let all = records.iter().zip(vms).enumerate();
        let candidates = all.map(|(index, (record, (vm, mark)))| blame(index, self.candidate(record, vm, mark)));
        let candidates: Vec<_> = candidates.collect::<Blamed<_>>()?;
        let mut course = Course { chosen: choose(&candidates, self.is_by_name()), left_over: Vec::new() };
        for (index, (vm, mark)) in vms.iter().enumerate() {
            if course.chosen.iter().any(|(chosen, _)| *chosen == index) {
                blame(index, self.check(&mut records[index], vm, mark))?;
                continue;
            }
            blame(index, self.pass_over(&mut records[index], vm, mark))?;
            if self.step_of(mark).is_some() || mark.holder.is_some() {
                course.left_over.push(index);
            }
        }
        if !self.hooks.has_a_gate() {
            refuse_several(&course.chosen, self.kind)?;
        }
        Ok(course)
    }

    /// Whether the targets are taken even if they are up to date. For `sync`, they only narrow the choice.
    fn is_by_name(&self) -> bool {
        !self.targets.is_empty() && self.kind != RollKind::Sync
    }

    pub fn reason(&self, record: &Record, vm: &Vm, mark: &Mark) -> Result<Option<String>> {
        match self.kind {
            RollKind::Sync => pvepipe_stages::reason_to_roll(record, vm),
            kind => Ok(roll::reason(kind, record, vm, mark)),
        }
    }

    fn candidate(&self, record: &Record, vm: &Vm, mark: &Mark) -> Result<Candidate> {
        let is_target = record.is_among(self.targets);
        let is_in_scope = is_target || self.targets.is_empty() || self.is_by_name();
        let step = self.step_of(mark).filter(|_| is_in_scope);
        Ok(Candidate {
            name: record.label(),
            is_target,
            is_primary: record.primary,
            step,
            can_be_called_off: step.is_some() && roll::can_be_called_off(mark),
            reason: if is_in_scope { self.reason(record, vm, mark)? } else { None },
        })
    }

    /// For a VM that is not taken: whether the roll can go on without it, and what its owner should know.
    fn pass_over(&self, record: &mut Record, vm: &Vm, mark: &Mark) -> Result<()> {
        let step = self.step_of(mark);
        if step == Some(RollStep::Draining)
            && (self.targets.is_empty() || !self.is_by_name() && record.is_among(self.targets))
        {
            let note = Note::new("vm", format!("its {} is called off, as nothing differs any more", self.kind));
            record.status.add_note(note.hint("the before hook may have run: undo what that did"));
        } else if mark.is_rolling() && step != Some(RollStep::Passed) {
            roll::check(self.kind, record, vm, mark)?;
            let name = record.label();
            let failure = Failure::new(Code::Unfinished, format!("the {} of {name} has not finished", self.kind));
            return Err(failure.hint(format!("finish it first, with -target {name}")).into());
        } else if self.kind == RollKind::Restart && settings::step(record, vm).is_ok_and(|step| step.write.is_some()) {
            let note = Note::new("vm", "differs from its record, and restart applies only what is pending");
            record.status.add_note(note.hint("apply first"));
        } else if step.is_none() && self.is_by_name() && record.is_among(self.targets) {
            let note = Note::new("vm", format!("is not taken, as this run finishes an earlier {}", self.kind));
            record.status.add_note(note.hint("if that did not cover it, run this again"));
        }
        Ok(())
    }

    fn follow(&self, records: &mut [Record], vms: &[(Vm, Mark)], course: &Course, hold: &mut Hold) -> Blamed<()> {
        let step_at = |index: usize| self.step_of(&vms[index].1);
        let is_by_name =
            self.is_by_name() || course.chosen.iter().any(|(index, _)| step_at(*index) == Some(RollStep::Queued));
        // Named VMs keep their flag until all are through, so that a rerun does not take them again.
        let flag_of_the_done = is_by_name.then_some(self.at(RollStep::Passed));
        let (mut done, never_begun): (Vec<usize>, Vec<usize>) =
            course.left_over.iter().partition(|index| step_at(**index) == Some(RollStep::Passed));

        for index in never_begun {
            let of_another_kind = vms[index].1.roll.filter(|roll| roll.kind != self.kind);
            hold.let_go(records, index, of_another_kind)?;
            records[index].status.add_change(self.clearing());
        }
        let mut previous = None;
        for (position, (index, reason)) in course.chosen.iter().enumerate() {
            let progress = format!("{} of {}", position + 1, course.chosen.len());
            say::info(&records[*index].label(), format_args!("has its turn in the {}, {progress}", self.kind));
            hold.take(records, *index, &vms[*index].1)?;
            let now = read_all(records)?;
            blame(*index, hold.require_no_other(&now))?;
            blame(*index, hold::read_stack_mates(records).and_then(|mates| hold.require_no_other(&mates)))?;
            match previous.replace(*index) {
                Some(previous) => hold.let_go(records, previous, flag_of_the_done)?,
                None => self.queue(records, vms, course, hold)?,
            }
            self.roll_one(records, &now, *index, reason)?;
            done.extend((is_by_name || Some(index) == course.chosen.last().map(|(last, _)| last)).then_some(*index));
        }
        for index in done {
            if course.left_over.contains(&index) {
                blame(index, losses::free(&mut records[index]))?;
                records[index].status.add_change(self.clearing());
            }
            hold.let_go(records, index, None)?;
        }
        Ok(())
    }

    /// Flags the named VMs, the first of which is held already.
    fn queue(&self, records: &mut [Record], vms: &[(Vm, Mark)], course: &Course, hold: &mut Hold) -> Blamed<()> {
        for (position, (index, _)) in course.chosen.iter().enumerate() {
            if !self.is_by_name() || self.step_of(&vms[*index].1).is_some() {
                continue;
            }
            match position {
                0 => blame(*index, self.advance(&mut records[*index], Some(RollStep::Queued)))?,
                _ => hold.let_go(records, *index, Some(self.at(RollStep::Queued)))?,
            }
        }
        Ok(())
    }

    fn at(&self, step: RollStep) -> model::Roll {
        model::Roll { kind: self.kind, step }
    }

    pub fn change(&self, record: &Record, reason: &str) -> Change {
        let action = match self.kind {
            RollKind::Replace => Action::Replace,
            RollKind::Restart => Action::Restart,
            RollKind::Sync => Action::Sync,
            RollKind::Upgrade => Action::Upgrade,
        };
        // Whatever the reason, the reader has to see which ref it is.
        match roll::ref_to_build(record).filter(|to_build| self.kind == RollKind::Upgrade && to_build != reason) {
            Some(to_build) => Change::new(action, "vm").to(format!("{to_build}, {reason}")),
            None => Change::new(action, "vm").to(reason),
        }
    }

    fn clearing(&self) -> Change {
        Change::set("mark", None, format!("is cleared of an earlier {}", self.kind))
    }

    fn predict_roll(&self, records: &mut [Record], vms: &[(Vm, Mark)], course: &Course) -> Blamed<()> {
        for (index, reason) in &course.chosen {
            let (record, (vm, mark)) = (&mut records[*index], &vms[*index]);
            record.status.add_change(self.change(record, reason));
            match self.kind {
                RollKind::Replace => blame(*index, self.predict_replace(record, vm, mark))?,
                RollKind::Sync => blame(*index, predict_sync(record, vm))?,
                RollKind::Restart | RollKind::Upgrade => {}
            }
        }
        for &index in &course.left_over {
            let (record, (vm, mark)) = (&mut records[index], &vms[index]);
            record.status.add_change(self.clearing());
            let freed = blame(index, self.put_at_stake(record, vm, mark, false))?;
            record.status.add_changes(freed.iter().map(Outgoing::removal));
        }
        Ok(())
    }

    fn predict_replace(&self, record: &mut Record, vm: &Vm, mark: &Mark) -> Result<()> {
        let starts_over = self.starts_over(record, vm, mark)?;
        // The new VM gets all of its record, which may be less memory than it has now.
        let (mut rebuilt, mut down) = (record.clone(), Vm { power: Some(Power::Stopped), ..vm.clone() });
        rebuilt.status.rolling = true;
        rebuilt.status.changes.clear();
        if starts_over || self.step_of(mark) == Some(RollStep::Down) {
            let stamps = Stamps::new();
            predict_all(&mut rebuilt, &mut down, &|record, vm| {
                roll::take_down(record, vm, self.kind, mark.rebuilds, &stamps)
            })?;
            predict_all(&mut rebuilt, &mut down, &settings::step)?;
            if record.delivery().is_some() {
                native::withdrawal(record, vm).report_changes(&mut rebuilt.status);
            }
        }
        let freed = self.put_at_stake(record, vm, mark, starts_over)?;
        let changes = rebuilt.status.changes.into_iter().chain(freed.iter().map(Outgoing::removal));
        record.status.add_changes(changes);
        let size = roll::root_size_note(record, vm, mark)?.filter(|_| starts_over);
        let snapshots = Cluster::get().known_snapshots(vm)?;
        let kept = freed.iter().filter_map(|outgoing| snapshots::keeping(&snapshots, outgoing));
        let notes = size.into_iter().chain(disks::foreign_notes(record, vm, mark)?).chain(kept);
        record.status.add_notes(notes);
        Ok(())
    }

    /// Holds what the roll would stop and free against the plan that was confirmed. Gives the volumes.
    fn put_at_stake(&self, record: &mut Record, vm: &Vm, mark: &Mark, starts_over: bool) -> Result<Vec<Outgoing>> {
        let freed = match self.kind {
            RollKind::Replace => losses::foreseen(record, vm, mark, starts_over)?,
            _ => Vec::new(),
        };
        let volumes = freed.iter().map(|outgoing| outgoing.drive.volume().to_owned());
        record.status.put_at_stake(starts_over.then(|| vm.as_stake(mark)).into_iter().chain(volumes).collect())?;
        Ok(freed)
    }

    pub fn step_of(&self, mark: &Mark) -> Option<RollStep> {
        mark.roll.filter(|roll| roll.kind == self.kind).map(|roll| roll.step)
    }

    /// Whatever would keep the VM from coming back up, or would cost more than was confirmed.
    pub fn check(&self, record: &mut Record, vm: &Vm, mark: &Mark) -> Result<()> {
        self.hooks.require_service(self.kind, record)?;
        roll::check(self.kind, record, vm, mark)?;
        let starts_over = self.starts_over(record, vm, mark)?;
        self.put_at_stake(record, vm, mark, starts_over)?;
        if !starts_over && self.step_of(mark) == Some(RollStep::Up) && settings::step(record, vm)?.write.is_some() {
            let note =
                Note::new("vm", format!("differs from its record, and this run only finishes its {}", self.kind));
            record.status.add_note(note.hint("apply afterwards"));
        }
        if self.kind.is_live() {
            return Ok(());
        }
        // A `replace` may lower the cores, so its preflight judges them.
        if self.kind == RollKind::Restart && starts_over {
            let fit = Cluster::get().listing(Age::Any)?.require_cpus(&vm.node, vm.config.cpus());
            fit.map_err(|failure| failure.hint("first `apply` fewer cores, or `sync` it to a larger node"))?;
        }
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
        executor().converge(record, &mut vm, &|record, vm| roll::advance(record, vm, self.kind, step))
    }
}

fn predict_sync(record: &mut Record, vm: &Vm) -> Result<()> {
    let foreseen = SyncStage::foresee(record, vm)?.status;
    record.status.add_changes(foreseen.changes);
    record.status.add_notes(foreseen.notes);
    record.status.put_at_stake(foreseen.at_stake)?;
    // The stages after the roll go on from there.
    (record.status.preview, record.status.node, record.status.power) =
        (foreseen.preview, foreseen.node, foreseen.power);
    Ok(())
}
