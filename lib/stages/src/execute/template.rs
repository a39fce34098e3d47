//! Turns a VM into a template.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::needs::Need;
use pvepipe_filter::say;
use pvepipe_proxmox::{Complaint, Method, Params, Result};
use pvepipe_record::{Code, Record, Slot};

use super::executor::{Operation, note_warnings};

pub struct MakeTemplate<'a> {
    pub vm: &'a mut Vm,
}

impl Operation for MakeTemplate<'_> {
    type Output = ();

    fn needs(&self, _: &Record) -> Vec<Need> {
        vec![Need::on_vm(self.vm, "VM.Allocate")]
    }

    fn predict(self, _: &mut Record) {}

    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<()> {
        let Self { vm } = self;
        let mut tries = cluster.tries();
        while !vm.is_template() {
            say::info(&record.label(), "turning it into a template");
            let outcome = cluster.api.run(Method::POST, &format!("{}/template", vm.path()), &Params::new());
            if outcome.is_err() {
                cluster.let_tasks_finish(vm)?;
            }
            cluster.reread(vm)?;
            match outcome {
                Ok(outcome) => {
                    note_warnings(record, "vm", &outcome);
                    break;
                }
                // Proxmox sets the flag before it converts the disks, so the flag alone does not excuse a failed task.
                Err(error) if error.failure.code == Code::TaskFailed && !error.is(Complaint::AlreadyTemplate) => {
                    return Err(error);
                }
                Err(error) if !vm.is_template() => tries.again(error)?,
                Err(_) => {}
            }
        }
        Ok(())
    }
}

/// A conversion that failed half-way has set the flag, but left disks that no linked clone could use.
pub struct FinishTemplate<'a> {
    pub vm: &'a Vm,
}

impl Operation for FinishTemplate<'_> {
    type Output = ();

    fn needs(&self, _: &Record) -> Vec<Need> {
        vec![Need::on_vm(self.vm, "VM.Allocate")]
    }

    fn predict(self, _: &mut Record) {}

    fn send(self, cluster: &Cluster, _: &mut Record) -> Result<()> {
        cluster.let_tasks_finish(self.vm)?;
        self.vm.own_disks().try_for_each(|(slot, _)| convert_disk(cluster, self.vm.clone(), slot))
    }
}

fn convert_disk(cluster: &Cluster, mut vm: Vm, slot: Slot) -> Result<()> {
    let params = Params::from([("disk".into(), slot.to_string())]);
    let converted = format!("base-{}-", vm.vmid);
    let mut tries = cluster.tries();
    loop {
        cluster.reread(&mut vm)?;
        if vm.config.drive(slot).is_none_or(|drive| drive.volume().contains(&converted)) {
            return Ok(());
        }
        match cluster.api.run(Method::POST, &format!("{}/template", vm.path()), &params) {
            Ok(_) => return Ok(()),
            Err(error) => tries.again(error)?,
        }
    }
}
