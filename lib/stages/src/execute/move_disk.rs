//! Moves a disk to another storage, and leaves the source detached. Its guard is the digest.

use pvepipe_cluster::{Cluster, locked, status};
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::ha;
use pvepipe_decide::plan::needs::Need;
use pvepipe_decide::plan::sync::moves::Move;
use pvepipe_filter::say;
use pvepipe_proxmox::{Error, Method, Outcome, Params, Result, Retry, Tries};
use pvepipe_record::{Code, Failure, Record};

use super::executor::{Operation, note_warnings};
use super::quorum::{prove_quorum, without_digest};

/// One attempt. Afterwards `vm` says where the disk is.
pub struct MoveDisk<'a> {
    pub vm: &'a mut Vm,
    pub planned: &'a Move,
    pub tries: &'a mut Tries,
}

impl Operation for MoveDisk<'_> {
    type Output = ();

    fn needs(&self, record: &Record) -> Vec<Need> {
        let Move { drive, storage, .. } = self.planned;
        let mut needs = ha::needs_of_new_disks(record, [self.planned.moved()]);
        needs.push(Need::on_vm(self.vm, "VM.Config.Disk"));
        needs.push(Need::DiskSpace(storage.clone(), drive.size().unwrap_or(0)));
        needs
    }

    fn predict(self, record: &mut Record) {
        self.planned.predict(self.vm);
        status::set_preview(record, self.vm);
    }

    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<()> {
        let Self { vm, planned, tries } = self;
        if vm.config.in_force("digest").is_none() {
            cluster.reread_config(vm)?;
            return if vm.config.in_force("digest").is_some() { Ok(()) } else { tries.again(without_digest(vm)) };
        }
        say::info(&record.label(), format_args!("moving {} to {}", planned.slot, planned.storage));
        let outcome = call(cluster, vm, planned);
        match &outcome {
            Ok(outcome) => note_warnings(record, &planned.slot.to_string(), outcome),
            Err(error) if error.retry == Retry::Lost => cluster.let_tasks_finish(vm)?,
            Err(_) => {}
        }
        cluster.reread_config(vm)?;
        if planned.is_done(vm) {
            return Ok(());
        }
        let stayed = Error::from(Failure::new(Code::Conflict, format!("{} did not move", planned.slot)));
        tries.again(outcome.err().unwrap_or(stayed))
    }
}

fn call(cluster: &Cluster, vm: &Vm, Move { slot, storage, format, .. }: &Move) -> Result<Outcome> {
    if vm.config.lock().is_some() {
        return Err(locked(vm));
    }
    let mut params = Params::from([("disk".into(), slot.to_string()), ("storage".into(), storage.clone())]);
    params.extend(vm.config.in_force("digest").map(|digest| ("digest".into(), digest.into())));
    params.extend(format.map(|format| ("format".into(), format.to_string())));
    let permit = cluster.permit(&vm.node, [storage.as_str()])?;
    prove_quorum(cluster, vm)?;
    cluster.api.run_in(Some(permit), Method::POST, &format!("{}/move_disk", vm.path()), &params)
}
