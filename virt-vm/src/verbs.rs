//! Looks, plans and performs, and reports in each record's status.

use std::fs::{File, TryLockError};
use std::time::Duration;

use clap::Subcommand;
use pvepipe_filter::say;
use pvepipe_record::{Action, Code, Failure, Power, Record, RecordError};

use crate::host::Host;
use crate::names;
use crate::perform::Performer;
use crate::placement::{Accelerator, DEFAULT_FOLDER, Placement};
use crate::plan::{self, Job, Plan, roll};
use crate::virsh::Virsh;
use crate::wanted::Wanted;

const TURN_MINUTES: u32 = 30;

#[derive(Subcommand)]
pub enum Write {
    /// Make sure that the domain exists, with its network, base image, disks and seed
    Ensure(Placement),
    /// Start the domain
    Start {
        /// Leave a domain that has booted before as it is
        #[arg(long)]
        first_boot_only: bool,
    },
    /// Note in the mark the cluster that `pve-k3s found` has reported
    MarkK3s,
    /// Remove the domain and its disks, and what only it still needed; never asks
    Destroy,
}

struct Run<'a> {
    virsh: &'a Virsh,
    performer: Performer<'a>,
    done: Vec<Job>,
    dry_run: bool,
}

pub fn run(verb: &Write, virsh: &Virsh, records: &mut [Record]) {
    // Records share a network and a base image, so one cannot be dry alone.
    let dry_run = records.iter().any(|record| record.status.dry_run);
    let mut records: Vec<_> = records.iter_mut().filter(|record| record.status.error.is_none()).collect();
    if records.is_empty() {
        return;
    }
    records.iter_mut().for_each(|record| record.status.dry_run = dry_run);
    let mut run = Run { virsh, performer: Performer::new(virsh), done: Vec::new(), dry_run };
    let outcome = take_turn().and_then(|_turn| match verb {
        Write::Ensure(placement) => run.ensure(&mut records, placement),
        Write::Start { first_boot_only } => run.start(&mut records, *first_boot_only),
        Write::MarkK3s => run.mark_k3s(&mut records),
        Write::Destroy => run.destroy(&mut records),
    });
    if let Err(failure) = outcome {
        let mut rest = records.into_iter().filter(|record| record.status.error.is_none());
        rest.next().into_iter().for_each(|record| fail(record, &failure));
        rest.for_each(|record| fail(record, &blocked()));
    }
}

/// libvirt has no compare-and-swap, so runs on one machine take turns. They lock this program's own file, which every
/// user can open, and which leaves nothing behind.
pub fn take_turn() -> Result<Option<File>, Failure> {
    let Ok(program) = std::env::current_exe().and_then(File::open) else { return Ok(None) };
    for tenth in 0..TURN_MINUTES * 600 {
        if !matches!(program.try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok(Some(program));
        }
        if tenth == 30 {
            say::info("", "waiting for another virt-vm to finish");
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Err(Failure::new(Code::Locked, format!("another virt-vm has been running for {TURN_MINUTES} minutes")))
}

impl Run<'_> {
    /// Nothing is written unless every record has a plan, and every image is at hand.
    fn ensure(&mut self, records: &mut [&mut Record], placement: &Placement) -> Result<(), Failure> {
        let mut seen: Vec<Wanted> = Vec::new();
        let all = for_all(records, |_, record| {
            let wanted = Wanted::new(record, placement.network.name.as_deref())?;
            let clash = seen.iter().find_map(|earlier| wanted.clash(earlier));
            seen.push(wanted.clone());
            clash.map_or(Ok(wanted), Err)
        })?;
        let kvm = match placement.accelerator {
            Accelerator::Auto => self.virsh.kvm_works()?,
            Accelerator::Kvm => true,
            Accelerator::Tcg => false,
        };
        let decide = |host: &Host, wanted: &Wanted| {
            let (pool, opening) = plan::open_pool(host, &wanted.stack, &placement.folder)?;
            let plan = match roll::left_alone(host, &wanted.stack, &wanted.name) {
                Some(plan) => plan,
                None => plan::ensure(host, &pool, wanted, &names::new_domain_uuid(), kvm)?,
            };
            Ok((plan, opening))
        };
        let host = self.look(records)?;
        let mut plans = for_all(records, |index, _| decide(&host, &all[index]))?;
        for (record, (plan, _)) in records.iter_mut().zip(&plans) {
            self.performer
                .fetch_images(plan, self.dry_run)
                .inspect_err(|failure| fail(record, failure))
                .map_err(|_| blocked())?;
        }
        if plans.iter().any(|(_, opening)| opening.is_some()) {
            for_all(records, |index, record| self.perform(record, plans[index].1.as_slice()))?;
            if !self.dry_run {
                // Only now can the folder's files be seen.
                let host = self.look(records)?;
                plans = for_all(records, |index, _| decide(&host, &all[index]))?;
            }
        }
        for (record, (plan, _)) in records.iter_mut().zip(plans) {
            self.carry_out(record, Ok(plan));
        }
        Ok(())
    }

    fn start(&mut self, records: &mut [&mut Record], first_boot_only: bool) -> Result<(), Failure> {
        let host = self.virsh.look(&[])?;
        for record in records {
            let left_alone = roll::left_alone(&host, record.stack(), &record.label());
            self.carry_out(record, left_alone.map_or_else(|| plan::start(&host, record, first_boot_only), Ok));
        }
        Ok(())
    }

    fn mark_k3s(&mut self, records: &mut [&mut Record]) -> Result<(), Failure> {
        let host = self.virsh.look(&[])?;
        for record in records.iter_mut().filter(|record| record.status.k3s_to_mark().is_some()) {
            if let Some(plan) = plan::mark_k3s(&host, record).transpose() {
                self.carry_out(record, plan);
            }
        }
        Ok(())
    }

    fn destroy(&mut self, records: &mut [&mut Record]) -> Result<(), Failure> {
        let mut host = self.look(records)?;
        let stacks = records.iter().map(|record| record.stack());
        let stacks = stacks.filter(|stack| host.pool(stack).is_some() || host.domains_of(stack).next().is_some());
        let openings: Vec<_> =
            stacks.map(|stack| plan::open_pool(&host, stack, DEFAULT_FOLDER)).collect::<Result<_, _>>()?;
        let openings: Vec<_> = openings.into_iter().filter_map(|(_, opening)| opening).collect();
        if !openings.is_empty() && !self.dry_run {
            self.perform(&mut Record::default(), &openings)?;
            host = self.look(records)?;
        }
        self.virsh.add_backing_files(&mut host);
        for record in records {
            let plan = put_at_stake(&host, record).and_then(|()| plan::destroy(&host, record.stack(), record.name()?));
            if let Some(plan) = self.carry_out(record, plan) {
                plan::forget(&mut host, &plan);
            }
        }
        Ok(())
    }

    fn look(&self, records: &[&mut Record]) -> Result<Host, Failure> {
        self.virsh.look(&records.iter().map(|record| record.stack()).collect::<Vec<_>>())
    }

    /// Gives the plan back if all of it was done.
    fn carry_out(&mut self, record: &mut Record, plan: Result<Plan, Failure>) -> Option<Plan> {
        let plan = plan.and_then(|plan| self.perform(record, &plan.jobs).map(|()| plan));
        let plan = plan.inspect_err(|failure| fail(record, failure)).ok()?;
        report(record, &plan);
        Some(plan)
    }

    fn perform(&mut self, record: &mut Record, jobs: &[Job]) -> Result<(), Failure> {
        let subject = record.name.clone().unwrap_or_default();
        for job in jobs {
            if self.done.contains(job) {
                continue;
            }
            if !self.dry_run {
                self.performer.job(&subject, job)?;
            }
            job.change.iter().for_each(|change| record.status.add_change(change.clone()));
            self.done.push(job.clone());
        }
        Ok(())
    }
}

/// A confirmed `destroy` takes only the domain and the files that its plan showed.
fn put_at_stake(host: &Host, record: &mut Record) -> Result<(), Failure> {
    let Some((domain, mark)) = host.domain(record.stack(), record.name()?)? else { return Ok(()) };
    record.status.k3s_mark.clone_from(&mark.k3s);
    let domain = format!("the domain {} ({})", domain.name, domain.uuid);
    record.status.put_at_stake([domain].into_iter().chain(mark.files()).collect())
}

/// One result for each record. If any fails, it gets its error and the rest are blocked.
fn for_all<T>(
    records: &mut [&mut Record],
    mut job: impl FnMut(usize, &mut Record) -> Result<T, Failure>,
) -> Result<Vec<T>, Failure> {
    let attempt = |(index, record): (usize, &mut &mut Record)| {
        job(index, record).inspect_err(|failure| fail(record, failure)).ok()
    };
    let results: Vec<_> = records.iter_mut().enumerate().map(attempt).collect();
    results.into_iter().collect::<Option<_>>().ok_or_else(blocked)
}

/// Tells later stages what the plan leaves.
pub fn report(record: &mut Record, plan: &Plan) {
    let status = &mut record.status;
    plan.notes.iter().for_each(|note| status.add_note(note.clone()));
    let imagined = status.dry_run && status.has(Action::Create);
    status.instance = plan.mark.as_ref().filter(|_| !imagined).map(|mark| mark.instance());
    status.phase = plan.mark.as_ref().map(|mark| mark.phase);
    plan.mark.iter().for_each(|mark| status.k3s_mark.clone_from(&mark.k3s));
    status.power = if plan.running { Some(Power::Running) } else { plan.mark.as_ref().map(|_| Power::Stopped) };
}

pub fn fail(record: &mut Record, failure: &Failure) {
    record.status.error = Some(RecordError::new(say::tool(), failure));
}

fn blocked() -> Failure {
    Failure::new(Code::Blocked, "not done, because another record failed")
}
