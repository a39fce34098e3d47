//! Moves a stopped VM to another node.

use pvepipe_cluster::{Cluster, status};
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::clone_route;
use pvepipe_decide::plan::needs::Need;
use pvepipe_filter::say;
use pvepipe_proxmox::{Error, Method, Params, Result, Retry, Tries};
use pvepipe_record::{Code, Failure, Record};

use super::executor::{Operation, note_warnings};

/// One attempt. Afterwards `vm.node` says where the VM is.
pub struct Migrate<'a> {
    pub vm: &'a mut Vm,
    pub target: &'a str,
    pub tries: &'a mut Tries,
}

impl Operation for Migrate<'_> {
    type Output = ();

    fn needs(&self, _: &Record) -> Vec<Need> {
        vec![Need::on_vm(self.vm, "VM.Migrate")]
    }

    fn predict(self, record: &mut Record) {
        self.vm.node = self.target.into();
        status::set_preview(record, self.vm);
    }

    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<()> {
        let Self { vm, target, tries } = self;
        let mut params = Params::from([("target".into(), target.into())]);
        let storage_map = clone_route::storage_map(record, vm, &*cluster.storages(&vm.node)?);
        params.extend(storage_map.map(|map| ("targetstorage".into(), map)));
        let permit = cluster.permit(&vm.node, [])?;
        say::info(&record.label(), format_args!("moving to {target}"));
        let outcome = cluster.api.run_in(Some(permit), Method::POST, &format!("{}/migrate", vm.path()), &params);
        match &outcome {
            Ok(outcome) => note_warnings(record, "node", outcome),
            Err(error) if error.retry == Retry::Lost => cluster.let_tasks_finish(vm)?,
            Err(_) => {}
        }
        // A task can fail after the VM has moved, and another run may have moved it. So where it is decides.
        vm.node = target.into();
        cluster.reread(vm)?;
        if vm.node == target {
            return Ok(());
        }
        let stayed = Error::from(Failure::new(Code::Conflict, format!("VM {} did not move", vm.vmid)));
        tries.again(outcome.err().unwrap_or(stayed.retry(Retry::Locked)))
    }
}
