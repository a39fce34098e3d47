//! Restarts or replaces domains one at a time. The choice, the steps and the hooks are `pve-roll`'s.
//!
//! It keeps this machine's turn from first to last, so no mark needs a holder.

use clap::Args;
use pvepipe_filter::say;
use pvepipe_record::{Action, Change, Code, Failure, Note, Record};
use pvepipe_roll::choose::{self, Candidate};
use pvepipe_roll::hooks::Hooks;
use pvepipe_roll::service::Service;
use pvepipe_roll::{Blamed, Roll, RollKind, RollStep};

use crate::host::Host;
use crate::mark::Mark;
use crate::names;
use crate::perform::Performer;
use crate::placement::Network;
use crate::plan::{self, Plan, roll};
use crate::verbs::{fail, report, take_turn};
use crate::virsh::Virsh;
use crate::wanted::Wanted;

#[derive(Args)]
pub struct Options {
    /// Roll this NAME or STACK/NAME, whether or not it needs it, and no others; may be repeated
    #[arg(long = "target", value_name = "NAME")]
    pub targets: Vec<String>,
    /// Start over with a domain that did not pass its gate
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    hooks: Hooks,
    #[command(flatten)]
    network: Network,
}

fn blame<T>(index: usize, result: Result<T, Failure>) -> Blamed<T> {
    result.map_err(|failure| (index, failure))
}

struct Rollout<'a> {
    kind: RollKind,
    options: &'a Options,
    virsh: &'a Virsh,
    performer: Performer<'a>,
    /// One for each record.
    wanted: Vec<Wanted>,
    /// As it was after the last write.
    host: Host,
}

pub fn run(kind: RollKind, options: &Options, virsh: &Virsh, records: &mut [Record]) {
    // With one record in doubt, the health of "all the others" is too.
    if records.iter().any(|record| record.status.error.is_some()) {
        return;
    }
    let outcome = blame(0, take_turn()).and_then(|_turn| {
        let wanted = |(index, record)| blame(index, Wanted::new(record, options.network.name.as_deref()));
        let wanted = records.iter().enumerate().map(wanted).collect::<Blamed<_>>()?;
        Rollout { kind, options, virsh, performer: Performer::new(virsh), wanted, host: Host::default() }.run(records)
    });
    if let Err((index, failure)) = outcome {
        fail(&mut records[index], &failure);
    }
}

struct Course {
    /// The domains to take, each with the reason.
    chosen: Vec<(usize, String)>,
    /// The others that have something of this roll in their marks.
    left_over: Vec<usize>,
}

impl Rollout<'_> {
    fn run(&mut self, records: &mut [Record]) -> Blamed<()> {
        let dry_run = records.iter().any(|record| record.status.dry_run);
        records.iter_mut().for_each(|record| record.status.dry_run = dry_run);
        blame(0, self.look())?;
        let Course { chosen, left_over } = self.set_course(records)?;
        for (index, reason) in &chosen {
            let plans = blame(*index, self.prepare(&mut records[*index], *index))?;
            if dry_run {
                records[*index].status.add_change(self.change(reason));
                records[*index].status.add_changes(plans.iter().flat_map(Plan::changes));
            }
        }
        for &index in &left_over {
            records[index].status.add_change(Change::set(
                "mark",
                None,
                format!("is cleared of an earlier {}", self.kind),
            ));
        }
        if dry_run { Ok(()) } else { self.follow(records, &chosen, &left_over) }
    }

    fn set_course(&self, records: &mut [Record]) -> Blamed<Course> {
        let candidates =
            records.iter_mut().enumerate().map(|(index, record)| blame(index, self.candidate(record, index)));
        let candidates: Vec<_> = candidates.collect::<Blamed<_>>()?;
        let chosen = choose::choose(&candidates, self.is_by_name());
        if !self.options.hooks.has_a_gate() {
            choose::refuse_several(&chosen, self.kind)?;
        }
        let mut left_over = Vec::new();
        for (index, Candidate { name, step, .. }) in candidates.iter().enumerate() {
            let status = &mut records[index].status;
            match step {
                _ if chosen.iter().any(|(chosen, _)| *chosen == index) => continue,
                None if candidates[index].is_target && self.is_by_name() => {
                    let note = Note::new("vm", format!("is not taken, as this run finishes an earlier {}", self.kind));
                    status.add_note(note.hint("if that did not cover it, run this again"));
                }
                None | Some(RollStep::Queued | RollStep::Passed) => {}
                Some(RollStep::Draining) if !self.is_by_name() => {
                    let note = Note::new("vm", format!("its {} is called off, as nothing differs any more", self.kind));
                    status.add_note(note.hint("the before hook may have run: undo what that did"));
                }
                Some(_) => {
                    let failure =
                        Failure::new(Code::Unfinished, format!("the {} of {name} has not finished", self.kind));
                    return Err((index, failure.hint(format!("finish it first, with -target {name}"))));
                }
            }
            left_over.extend(step.map(|_| index));
        }
        Ok(Course { chosen, left_over })
    }

    fn candidate(&self, record: &mut Record, index: usize) -> Result<Candidate, Failure> {
        let (domain, mark) = roll::found(&self.host, &self.wanted[index])?;
        report(record, &Plan { mark: Some(mark.clone()), running: domain.live.is_some(), ..Plan::default() });
        if let Some(Roll { kind, .. }) = mark.roll.filter(|roll| roll.kind != self.kind) {
            let failure = Failure::new(Code::Unfinished, format!("its {kind} has not finished"));
            return Err(failure.hint(format!("run {kind} again first")));
        }
        let step = mark.roll.map(|roll| roll.step);
        Ok(Candidate {
            name: record.label(),
            is_target: record.is_among(&self.options.targets),
            is_primary: record.primary,
            step,
            can_be_called_off: step == Some(RollStep::Draining),
            reason: roll::reason(self.kind, &self.wanted[index], domain, mark),
        })
    }

    /// Refuses what would halt the domain's turn half-way, or cost more than was confirmed, and fetches its image.
    /// Gives the plans for taking it down and building it again, or none if only its gate is left.
    fn prepare(&mut self, record: &mut Record, index: usize) -> Result<Vec<Plan>, Failure> {
        self.options.hooks.require_service(self.kind, record)?;
        let (wanted, host) = (&self.wanted[index], &self.host);
        let (domain, mark) = roll::found(host, wanted)?;
        let is_replace = self.kind == RollKind::Replace;
        // The variables may have changed since an attempt that halted.
        let is_outdated = is_replace && roll::reason(self.kind, wanted, domain, mark).is_some();
        if self.step(index)? == Some(RollStep::Up) && !self.options.again && !is_outdated {
            return Ok(Vec::new());
        }
        let mut plans = vec![roll::take_down(self.kind, host, roll::open_pool(host, &wanted.stack)?, wanted)?];
        let mut stakes = vec![format!("the domain {} ({})", domain.name, mark.instance())];
        if is_replace {
            plans.push(roll::foresee(host, wanted, &plans[0])?);
            stakes.extend(roll::erased(wanted, mark).into_iter().map(|slot| names::disk_file(&mark.name, slot)));
        }
        record.status.put_at_stake(stakes)?;
        plans.iter().try_for_each(|plan| self.performer.fetch_images(plan, record.status.dry_run))?;
        Ok(plans)
    }

    fn follow(&mut self, records: &mut [Record], chosen: &[(usize, String)], left_over: &[usize]) -> Blamed<()> {
        // Named domains keep a flag until all are through, so that a rerun takes only those that are left.
        let mut is_by_name = self.is_by_name();
        for &(index, _) in chosen {
            match blame(index, self.step(index))? {
                None if self.is_by_name() => blame(index, self.advance(index, Some(RollStep::Queued)))?,
                step => is_by_name |= step == Some(RollStep::Queued),
            }
        }
        for (position, (index, reason)) in chosen.iter().enumerate() {
            let progress = format!("{} of {}", position + 1, chosen.len());
            say::info(&records[*index].label(), format_args!("has its turn in the {}, {progress}", self.kind));
            self.roll_one(records, *index, reason)?;
            blame(*index, self.advance(*index, is_by_name.then_some(RollStep::Passed)))?;
        }
        let mut all = chosen.iter().map(|(index, _)| index).chain(left_over);
        all.try_for_each(|&index| blame(index, self.advance(index, None)))
    }

    fn roll_one(&mut self, records: &mut [Record], index: usize, reason: &str) -> Blamed<()> {
        let step = blame(index, self.step(index))?;
        // One that is down or sick already takes nothing more from the others.
        if step < Some(RollStep::Down) || (step == Some(RollStep::Down) && self.is_running(index)) {
            self.require_others_healthy(records, index)?;
        }
        let options = self.options;
        let service = options.hooks.service(self.kind, records);
        let record = &mut records[index];
        if step < Some(RollStep::Down) {
            blame(index, self.drain(record, index, step, &service))?;
        } else if !blame(index, self.prepare(record, index))?.is_empty() {
            // The attempt that halted may have got it back into its cluster.
            blame(index, service.leave(record))?;
        }
        blame(index, self.rebuild(record, index, reason))?;
        let hint = format!("mend the VM and run this again to carry on, or add -again to {} it once more", self.kind);
        blame(index, options.hooks.gate(record, &service).map_err(|failure| failure.hint(hint)))
    }

    fn require_others_healthy(&mut self, records: &[Record], index: usize) -> Blamed<()> {
        blame(index, self.look())?;
        let hooks = &self.options.hooks;
        let limit = hooks.limit_for_others();
        let is_needed = |(other, record): &(usize, &Record)| *other != index && !hooks.can_do_without(record);
        for (other, record) in records.iter().enumerate().filter(is_needed) {
            let outcome = match self.is_running(other) {
                true => hooks.await_health(record, limit),
                false => Err(Failure::new(Code::Unhealthy, format!("{} is not running", record.label()))),
            };
            blame(
                other,
                outcome.map_err(|failure| failure.context(format_args!("{} stays up", records[index].label()))),
            )?;
        }
        Ok(())
    }

    fn drain(
        &mut self,
        record: &mut Record,
        index: usize,
        step: Option<RollStep>,
        service: &Service,
    ) -> Result<(), Failure> {
        self.advance(index, Some(RollStep::Draining))?;
        let drained = self.options.hooks.drain(record, service);
        // Nothing of the domain has changed yet, so it need not wait for this roll to be finished.
        if drained.is_err() {
            self.advance(index, step.filter(|step| *step == RollStep::Queued))?;
        }
        drained
    }

    /// Leaves the domain running.
    fn rebuild(&mut self, record: &mut Record, index: usize, reason: &str) -> Result<(), Failure> {
        // The hooks may have taken long.
        self.look()?;
        let plans = self.prepare(record, index)?;
        record.status.add_change(self.change(reason));
        if let Some(take_down) = plans.first() {
            say::info(&record.label(), format_args!("{} begins", self.kind));
            self.perform(record, take_down)?;
            if self.kind == RollKind::Replace {
                self.perform(record, &roll::rebuild(&self.host, &self.wanted[index])?)?;
            }
            self.advance(index, Some(RollStep::Up))?;
        }
        let start = plan::start(&self.host, record, false)?;
        self.perform(record, &start)?;
        report(record, &start);
        Ok(())
    }

    fn advance(&mut self, index: usize, step: Option<RollStep>) -> Result<(), Failure> {
        let plan = roll::advance(self.mark(index)?, step.map(|step| Roll { kind: self.kind, step }));
        self.perform(&mut Record::default(), &plan)
    }

    fn perform(&mut self, record: &mut Record, plan: &Plan) -> Result<(), Failure> {
        for job in &plan.jobs {
            self.performer.job(&record.label(), job)?;
            record.status.add_changes(job.change.clone());
        }
        if plan.jobs.is_empty() { Ok(()) } else { self.look() }
    }

    fn look(&mut self) -> Result<(), Failure> {
        self.host = self.virsh.look_closely(&Vec::from_iter(self.wanted.iter().map(|wanted| wanted.stack.as_str())))?;
        self.virsh.add_backing_files(&mut self.host);
        Ok(())
    }

    fn mark(&self, index: usize) -> Result<&Mark, Failure> {
        Ok(roll::found(&self.host, &self.wanted[index])?.1)
    }

    fn step(&self, index: usize) -> Result<Option<RollStep>, Failure> {
        Ok(self.mark(index)?.roll.map(|roll| roll.step))
    }

    fn is_running(&self, index: usize) -> bool {
        let found = roll::found(&self.host, &self.wanted[index]);
        found.is_ok_and(|(domain, _)| domain.live.is_some() && !domain.conditions.is_paused)
    }

    fn is_by_name(&self) -> bool {
        !self.options.targets.is_empty()
    }

    fn change(&self, reason: &str) -> Change {
        Change::new(if self.kind == RollKind::Replace { Action::Replace } else { Action::Restart }, "vm").to(reason)
    }
}
