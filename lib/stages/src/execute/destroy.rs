//! Removes a stopped VM with its disks. The call takes no digest, so its guard is the VM's UUID and its mark.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::needs::Need;
use pvepipe_filter::say;
use pvepipe_proxmox::{Method, Outcome, Params, Result, Retry};
use pvepipe_record::{Code, Failure, Note, Record};

use super::executor::Operation;
use super::quorum::prove_quorum;

pub struct Destroy {
    pub vm: Vm,
}

impl Operation for Destroy {
    type Output = ();

    fn needs(&self, _: &Record) -> Vec<Need> {
        vec![Need::on_vm(&self.vm, "VM.Allocate")]
    }

    fn predict(self, _: &mut Record) {}

    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<()> {
        let Self { mut vm } = self;
        say::info(&record.label(), format_args!("destroying VM {}", vm.vmid));
        let mut tries = cluster.tries();
        loop {
            let error = match call(cluster, &vm) {
                Ok(outcome) => {
                    let leftover = |warning| Note::new("vm", format!("Proxmox left something behind: {warning}"));
                    record.status.add_notes(outcome.warnings.iter().map(leftover));
                    return Ok(());
                }
                Err(error) => error,
            };
            if error.retry == Retry::Lost {
                cluster.let_tasks_finish(&vm)?;
            }
            let Some(again) = read_if_still_there(cluster, record, &vm)? else { return Ok(()) };
            tries.again(error)?;
            vm = again;
        }
    }
}

/// `purge` takes the VM out of HA and backup jobs, without which Proxmox may refuse.
fn call(cluster: &Cluster, vm: &Vm) -> Result<Outcome> {
    prove_quorum(cluster, vm)?;
    cluster.api.run(Method::DELETE, &vm.path(), &Params::from([("purge".into(), "1".into())]))
}

/// VMIDs are reused, so a second call could hit this VM's successor.
fn read_if_still_there(cluster: &Cluster, record: &Record, vm: &Vm) -> Result<Option<Vm>> {
    let Some(again) = cluster.read_settled(&vm.node, vm.vmid, |_| false)? else { return Ok(None) };
    if again.config.uuid() != vm.config.uuid() {
        return Ok(None);
    }
    match (again.mark_for(record), vm.config.uuid()) {
        (Some(_), _) => Ok(Some(again)),
        // Without a UUID, only the mark tells that it is the same VM.
        (None, None) => Ok(None),
        (None, Some(_)) => {
            Err(Failure::new(Code::Conflict, format!("VM {} lost its mark meanwhile, and stays", vm.vmid)).into())
        }
    }
}
