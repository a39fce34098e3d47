//! The stage of `pve-vm prune`. It removes what is ours, and that nothing names any more.

use pvepipe_cluster::{Cluster, Found, status};
use pvepipe_decide::model::{Vm, file_names};
use pvepipe_decide::plan::prune::{self, Doubt, Evidence};
use pvepipe_decide::plan::{doubt, own_mark};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Action, Change, Code, Failure, Phase, Record, Stray};

use crate::execute::{Executor, RemoveVolume};
use crate::stage::Stage;
use crate::{DestroyStage, SHUTDOWN_SECONDS, leftovers, strays};

/// A VM that `pve-vm strays` has added is destroyed only if one of these names it or its stack.
pub struct PruneStage<'a> {
    pub whole_stacks: &'a [String],
    pub targets: &'a [String],
}

impl PruneStage<'_> {
    fn may_destroy(&self, record: &Record) -> bool {
        record.is_among(self.targets) || self.whole_stacks.iter().any(|stack| stack == record.stack())
    }
}

impl Stage for PruneStage<'_> {
    fn command(&self) -> &'static str {
        "pve-vm prune"
    }

    fn applies_to(&self, record: &Record) -> std::result::Result<bool, Failure> {
        Ok(record.name.is_some() || record.status.stray.is_some())
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        match record.status.stray {
            Some(Stray::Vm) if self.may_destroy(record) => {
                // This run settles the difference. The advice stays, for the confirmation.
                record.status.notes.retain(|note| note.setting != "vm");
                DestroyStage { shutdown_seconds: SHUTDOWN_SECONDS }.work(executor, record)
            }
            Some(Stray::Vm) => Ok(()),
            Some(Stray::Image) => remove_image(executor, record),
            // The seeds are listed before the VM is read, so that one which is attached in between is seen to be.
            Some(Stray::Seeds) | None => {
                executor.cluster.seeds_everywhere(Age::Any)?;
                match executor.cluster.search_to_be_sure(record)?.found {
                    Found::Ours(mut vm) => tidy(executor, record, &mut vm),
                    Found::Unmarked(_) | Found::Absent(_) => remove_seeds_of_the_absent(executor, record),
                }
            }
        }
    }
}

/// Frees what `sync` left in the VM, and removes the seeds that it does not use.
pub(crate) fn tidy(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    status::update(record, vm);
    let mark = own_mark(record, vm)?;
    let is_being_made = mark.phase != Phase::Done && !vm.is_parked(&mark, record);
    if is_being_made || mark.reseed.is_some() || status::is_left_to_a_roll(record, vm) {
        return Ok(());
    }
    let doomed = doomed_volumes(executor.cluster, record, vm)?;
    if !doomed.is_empty() {
        doubt::check_to_stop(record, vm, &mark)?;
        record.status.put_at_stake(doomed.clone())?;
        executor.converge(record, vm, &|record, vm| prune::step(record, vm, &doomed))?;
    }
    // Another run may be about to attach a seed.
    if mark.phase != Phase::Done {
        return Ok(());
    }
    let seeds = leftovers::unused_seeds(executor.cluster, record, vm, Age::Any)?;
    remove_seeds(executor, record, seeds)
}

pub(crate) fn remove_seeds_of_the_absent(executor: &Executor, record: &mut Record) -> Result<()> {
    let all = executor.cluster.seeds_everywhere(Age::Any)?;
    let seeds = all.iter().filter(|(_, volume)| file_names::is_seed_of(record, volume)).cloned().collect();
    remove_seeds(executor, record, seeds)
}

fn remove_seeds(executor: &Executor, record: &mut Record, seeds: Vec<(String, String)>) -> Result<()> {
    for (node, volume) in seeds {
        record.status.put_at_stake(vec![volume.clone()])?;
        leftovers::remove_seed(executor, record, &node, &volume)?;
    }
    Ok(())
}

/// Each of the others that `sync` left gets a note.
fn doomed_volumes(cluster: &Cluster, record: &mut Record, vm: &Vm) -> Result<Vec<String>> {
    let mark = own_mark(record, vm)?;
    let candidates = prune::candidates(vm, &mark);
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let stamps = cluster.stamps(vm, &Vec::from_iter(candidates.iter().map(|left| left.drive.volume())))?;
    let snapshots = cluster.snapshots(vm)?;
    let mut doomed = Vec::new();
    for left in &candidates {
        let borrower = cluster.borrowers(&vm.node, left.drive.volume(), Age::Any)?.first().copied();
        let evidence = Evidence { stamps: &stamps, snapshots: &snapshots, borrower };
        if let Some(reason) = prune::reason_to_stay(record, vm, &mark, left, &evidence) {
            record.status.add_note(left.stays(vm, &reason));
            continue;
        }
        match prune::doubt(&mark, left, &stamps) {
            Some(Doubt::NotSeenNow(note)) => {
                record.status.add_note(note);
                continue;
            }
            Some(Doubt::NeverSeen(note)) => record.status.add_note(note),
            None => {}
        }
        doomed.push(left.drive.volume().to_owned());
    }
    Ok(doomed)
}

fn remove_image(executor: &Executor, record: &mut Record) -> Result<()> {
    let found = record.status.node.clone().zip(record.status.image.clone());
    // The record only points at the file. Whether that may go is asked of the cluster again.
    let unused = strays::unused_images(executor.cluster)?;
    let Some((node, volume)) = found.filter(|found| unused.contains(found)) else {
        return Err(Failure::new(Code::Conflict, format!("{} is gone, or in use again", record.label())).into());
    };
    record.status.put_at_stake(vec![format!("{volume} on {node}")])?;
    executor.perform(record, RemoveVolume { node: &node, volume: &volume })?;
    record.status.add_change(Change::new(Action::Remove, "image").from(format!("{volume}, on {node}")));
    Ok(())
}
