//! The stage of `pve-vm destroy`. It removes a VM with its disks and its seeds.

use pvepipe_cluster::{Cluster, Found, Job, Search, not_ours, status};
use pvepipe_decide::model::{Vm, file_names};
use pvepipe_decide::plan::{doubt, own_mark, removal, snapshots};
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Failure, Note, Power, Record};

use crate::execute::{Destroy, Executor, ProveQuorum};
use crate::stage::Stage;
use crate::stop::shut_down;
use crate::{ha, leftovers, scratch, spare};

pub struct DestroyStage {
    pub shutdown_seconds: u32,
}

impl Stage for DestroyStage {
    fn command(&self) -> &'static str {
        "pve-vm destroy"
    }

    /// A VM that is already gone is success, and its seeds still go.
    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let Search { found, spares } = executor.cluster.search_to_be_sure(record)?;
        match found {
            Found::Ours(vm) => self.destroy(executor, record, Vm { power: None, ..vm })?,
            Found::Unmarked(vm) => {
                return Err(not_ours(record, &vm).hint("it was left alone; to destroy it, adopt it first").into());
            }
            Found::Absent(_) => say::info(&record.label(), format_args!("is not there, in stack {}", record.stack())),
        }
        spare::remove_all(executor, record, spares)?;
        scratch::remove(executor, record)?;
        leftovers::remove_seeds_everywhere(executor, record, Age::Any, &file_names::is_seed_of)?;
        // A plan's records still describe the VM that is there.
        if !record.status.dry_run {
            record.status.phase = None;
            record.status.power = None;
            record.status.instance = None;
            record.status.address = None;
            record.status.k3s_mark = None;
        }
        Ok(())
    }
}

impl DestroyStage {
    fn destroy(&self, executor: &Executor, record: &mut Record, mut vm: Vm) -> Result<()> {
        let cluster = executor.cluster;
        status::update(record, &vm);
        doubt::check_to_destroy(record, &vm, &own_mark(record, &vm)?)?;
        check_losses(cluster, record, &vm)?;
        require_unprotected(&vm)?;
        let is_in_ha = cluster.is_in_ha(&vm)?;
        let rules = if is_in_ha { ha::rules_to_leave(cluster, record, &vm)? } else { Vec::new() };
        note_replicas(cluster, record, &vm);
        record.status.add_notes(snapshots::going(&cluster.known_snapshots(&vm)?));
        cluster.read_power(&mut vm)?;
        status::update(record, &vm);
        if vm.power == Some(Power::Running) {
            // Without quorum a shutdown works, and cannot be undone.
            executor.perform(record, ProveQuorum { vm: &mut vm })?;
            shut_down(executor, record, &mut vm, self.shutdown_seconds, false)?;
            // Somebody may have attached a disk while the guest was shutting down.
            cluster.reread(&mut vm)?;
            check_losses(cluster, record, &vm)?;
        }
        let step = removal::of_vm(&vm, is_in_ha);
        executor.perform(record, Destroy { vm })?;
        step.report_changes(&mut record.status);
        step.report_what_remains(&mut record.status);
        ha::remove_lone_rules(executor, record, &rules)
    }
}

/// Nothing goes that the confirmed plan did not show, or that another VM has attached.
fn check_losses(cluster: &Cluster, record: &mut Record, vm: &Vm) -> Result<()> {
    let stakes = removal::stakes(vm, &own_mark(record, vm)?);
    record.status.put_at_stake(stakes)?;
    for (key, drive) in removal::volumes(vm) {
        if let Some(borrower) = cluster.borrowers(&vm.node, drive.volume(), Age::Any)?.first() {
            let message = format!("VM {borrower} has {} attached, which would go with VM {}", drive.volume(), vm.vmid);
            let hand_over = format!("qm disk move {} {key} --target-vmid {borrower}", vm.vmid);
            let hint = format!("detach it from VM {borrower}. For that VM to keep it, then: {hand_over}");
            return Err(Failure::new(Code::Conflict, message).hint(hint).into());
        }
    }
    Ok(())
}

fn require_unprotected(vm: &Vm) -> Result<()> {
    if !vm.config.is_on("protection") {
        return Ok(());
    }
    let hint = format!("if it really should go, first run on {}: qm set {} --protection 0", vm.node, vm.vmid);
    Err(Failure::new(Code::Protected, format!("VM {} is protected", vm.vmid)).hint(hint).into())
}

/// Proxmox drops a destroyed VM's replication jobs, and leaves what they had copied.
fn note_replicas(cluster: &Cluster, record: &mut Record, vm: &Vm) {
    // Only a note rests on this list, so failing to read it must not stop the VM's removal.
    for Job { id, target, .. } in cluster.replication_jobs(vm.vmid).unwrap_or_default() {
        let note = Note::new("vm", format!("its replication job {id} goes too, but its replicas stay on {target}"));
        let hint = format!("afterwards, on {target}: pvesm list STORAGE --vmid {}, then pvesm free each", vm.vmid);
        record.status.add_note(note.hint(hint));
    }
}
