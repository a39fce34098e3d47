//! The stages of `pve-vm snapshot` and `pve-vm rollback`.

use pvepipe_cluster::{Cluster, status};
use pvepipe_decide::model::{Mark, Snapshot, Vm};
use pvepipe_decide::plan::{doubt, own_mark, snapshots};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Action, Change, Code, Failure, Note, Phase, Record, SnapshotSummary};

use crate::execute::{Executor, ProveQuorum, SnapshotCall, WriteSnapshot};
use crate::stage::Stage;
use crate::stop::{SHUTDOWN_SECONDS, shut_down};

/// A group goes back in three passes, so that no VM of the past meets one of the present.
#[derive(Clone, Copy)]
pub enum SnapshotStage<'a> {
    List,
    Take(&'a str),
    Remove(&'a str),
    StopToRollBack(&'a str),
    RollBack(&'a str),
    StartAgain,
}

impl Stage for SnapshotStage<'_> {
    fn command(&self) -> &'static str {
        "pve-vm snapshot"
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let vm = &mut executor.cluster.locate(record)?;
        let all = executor.cluster.snapshots(vm)?;
        match *self {
            Self::List => {
                let summary = |Snapshot { name, time, .. }| SnapshotSummary { name, time };
                record.status.snapshots = Some(all.into_iter().map(summary).collect());
                Ok(())
            }
            Self::Take(name) => take(executor, record, vm, &all, name),
            Self::Remove(name) => remove(executor, record, vm, &all, name),
            Self::StopToRollBack(name) => stop(executor, record, vm, &all, name),
            Self::RollBack(name) => roll_back(executor, record, vm, &all, name),
            Self::StartAgain => start_again(executor, record, vm),
        }
    }
}

/// The mark of a VM that is the record's beyond doubt, and that no other run is half-way through.
fn mark_at_rest(record: &Record, vm: &Vm) -> Result<Mark> {
    let mark = own_mark(record, vm)?;
    doubt::check_to_stop(record, vm, &mark)?;
    let unfinished = match mark.roll.filter(|_| mark.is_rolling()) {
        Some(roll) => Some(roll.kind.to_string()),
        None if mark.moving.is_some() || mark.reseed.is_some() => Some("sync".into()),
        None => (mark.phase != Phase::Done).then(|| "apply".into()),
    };
    match unfinished {
        Some(verb) => Err(Failure::new(Code::Unfinished, format!("the {verb} of VM {} has not finished", vm.vmid))
            .hint(format!("run {verb} first"))
            .into()),
        None => Ok(mark),
    }
}

/// Asked first, so that no VM is stopped, and none of a group is left out, for the lack of a privilege.
fn require_one_of(cluster: &Cluster, vm: &Vm, privileges: &[&str]) -> Result<()> {
    let (permissions, path) = (cluster.permissions()?, format!("/vms/{}", vm.vmid));
    if privileges.iter().any(|privilege| permissions.has(&path, privilege)) {
        return Ok(());
    }
    Err(permissions.refusal(cluster.api.principal(), "/vms", &privileges[..1]).into())
}

fn take(executor: &Executor, record: &mut Record, vm: &mut Vm, all: &[Snapshot], name: &str) -> Result<()> {
    if all.iter().any(|snapshot| snapshot.name == name) {
        let note = Note::new("snapshot", format!("{name} exists already, and is kept as it is"));
        record.status.add_note(note.hint("for the VM as it is now, choose another name"));
        return Ok(());
    }
    mark_at_rest(record, vm)?;
    require_one_of(executor.cluster, vm, &["VM.Snapshot"])?;
    snapshots::check_storages(vm, &*executor.cluster.storages(&vm.node)?)?;
    executor.perform(record, WriteSnapshot { vm, name, call: SnapshotCall::Take })?;
    record.status.add_change(Change::new(Action::Snapshot, "vm").to(name));
    record.status.add_notes(snapshots::foreign_disks(vm));
    Ok(())
}

fn remove(executor: &Executor, record: &mut Record, vm: &mut Vm, all: &[Snapshot], name: &str) -> Result<()> {
    if all.iter().all(|snapshot| snapshot.name != name) {
        record.status.add_note(Note::new("snapshot", format!("{name} is not there")));
        return Ok(());
    }
    doubt::check_to_stop(record, vm, &own_mark(record, vm)?)?;
    require_one_of(executor.cluster, vm, &["VM.Snapshot"])?;
    executor.perform(record, WriteSnapshot { vm, name, call: SnapshotCall::Remove })?;
    record.status.add_change(Change::new(Action::Remove, "snapshot").from(name));
    Ok(())
}

/// The snapshot, provided that the VM can go back to it, and that the confirmed plan showed what it loses.
fn check<'a>(cluster: &Cluster, record: &mut Record, vm: &Vm, all: &'a [Snapshot], name: &str) -> Result<&'a Snapshot> {
    let mark = mark_at_rest(record, vm)?;
    require_one_of(cluster, vm, &["VM.Snapshot.Rollback", "VM.Snapshot"])?;
    let missing = || Failure::new(Code::NoSuchSnapshot, format!("VM {} has no snapshot {name}", vm.vmid));
    let snapshot = all.iter().find(|snapshot| snapshot.name == name).ok_or_else(missing)?;
    snapshots::check_rollback(snapshot, all, &*cluster.storages(&vm.node)?)?;
    if record.is_to_run() {
        let fit = cluster.listing(Age::Any)?.require_cpus(&vm.node, snapshot.config.cpus());
        let hint = "first `sync` it to a larger node, or roll back with `power` set to stopped";
        fit.map_err(|failure| failure.context(format_args!("the snapshot {name}")).hint(hint))?;
    }
    for (slot, drive) in snapshot.config.drives().iter().filter(|(_, drive)| drive.holds_iso()) {
        if !cluster.has_iso(&vm.node, drive.volume())? {
            let message = format!(
                "the snapshot {name} has {} in {slot}, which is gone, so the VM would not start",
                drive.volume()
            );
            let hint = format!("roll back in Proxmox, and then: qm set {} --{slot} none,media=cdrom", vm.vmid);
            return Err(Failure::new(Code::SeedFailed, message).hint(hint).into());
        }
    }
    for (slot, drive) in snapshot.config.disks() {
        let foreign = drive.foreign_to(vm.vmid).map(|what| format!("{slot} holds {what}"));
        let lent = cluster
            .borrowers(&vm.node, drive.volume(), Age::Any)?
            .first()
            .map(|vmid| format!("VM {vmid} has {slot}'s volume attached"));
        if let Some(why) = foreign.or(lent) {
            let failure =
                Failure::new(Code::NotOurs, format!("going back to {name} would rewind another's data: {why}"));
            return Err(failure.hint("if that is meant, roll back in Proxmox").into());
        }
    }
    let mut stakes = vec![vm.as_stake(&mark), format!("the snapshot {name} of {}", snapshot.time)];
    stakes.extend(snapshots::detachments(vm, snapshot).into_iter().filter_map(|change| change.before));
    record.status.put_at_stake(stakes)?;
    Ok(snapshot)
}

fn stop(executor: &Executor, record: &mut Record, vm: &mut Vm, all: &[Snapshot], name: &str) -> Result<()> {
    check(executor.cluster, record, vm, all, name)?;
    executor.perform(record, ProveQuorum { vm })?;
    executor.converge(record, vm, &|record, vm| snapshots::mark_going_back(record, vm, Some(name)))?;
    shut_down(executor, record, vm, SHUTDOWN_SECONDS, true)
}

fn roll_back(executor: &Executor, record: &mut Record, vm: &mut Vm, all: &[Snapshot], name: &str) -> Result<()> {
    let snapshot = check(executor.cluster, record, vm, all, name)?;
    let rebuilds = own_mark(record, vm)?.rebuilds;
    let disks: Vec<_> = snapshot.config.disks().map(|(slot, drive)| format!("{slot} ({})", drive.volume())).collect();
    let detachments = snapshots::detachments(vm, snapshot);
    let own = snapshots::newer_disks(vm, snapshot).into_iter().filter(|(_, drive)| drive.foreign_to(vm.vmid).is_none());
    let volumes: Vec<_> = own.map(|(_, drive)| drive.volume().to_owned()).collect();
    let stamps = executor.cluster.stamps(vm, &Vec::from_iter(volumes.iter().map(String::as_str)))?;
    executor.converge(record, vm, &|record, vm| snapshots::leave_newer_disks(record, vm, snapshot, &stamps))?;
    executor.perform(record, WriteSnapshot { vm, name, call: SnapshotCall::RollBack })?;
    let what = format!("{name}, losing all that was written since to {}", disks.join(", "));
    record.status.add_change(Change::new(Action::Rollback, "vm").to(what));
    detachments.into_iter().for_each(|change| record.status.add_change(change));
    executor.converge(record, vm, &|record, vm| snapshots::restore_mark(record, vm, snapshot, rebuilds))?;
    status::update(record, vm);
    Ok(())
}

fn start_again(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    executor.converge(record, vm, &|record, vm| snapshots::mark_going_back(record, vm, None))?;
    if record.is_to_run() { crate::start(executor, record, vm, Age::fresh()) } else { Ok(()) }
}
