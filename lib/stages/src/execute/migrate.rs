//! Moves a VM to another node, live if it runs.

use std::collections::BTreeMap;

use pvepipe_cluster::{Cluster, status};
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::needs::Need;
use pvepipe_decide::plan::sync::migration;
use pvepipe_filter::say;
use pvepipe_proxmox::{Error, Method, Params, Result, Retry, Tries};
use pvepipe_record::{Code, Failure, Power, Record};

use super::executor::{Operation, note_warnings};

/// One attempt. Afterwards `vm.node` says where the VM is.
pub struct Migrate<'a> {
    pub vm: &'a mut Vm,
    pub target: &'a str,
    /// The storage on the target for each one that it lacks.
    pub storages: &'a BTreeMap<String, String>,
    /// Beyond the right to migrate.
    pub needs: Vec<Need>,
    pub tries: &'a mut Tries,
}

impl Operation for Migrate<'_> {
    type Output = ();

    fn needs(&self, _: &Record) -> Vec<Need> {
        [Need::on_vm(self.vm, "VM.Migrate")].into_iter().chain(self.needs.clone()).collect()
    }

    fn predict(self, record: &mut Record) {
        migration::predict(self.vm, self.target, self.storages);
        status::set_preview(record, self.vm);
    }

    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<()> {
        let Self { vm, target, storages, tries, .. } = self;
        let mut params = Params::from([("target".into(), target.into())]);
        let pairs: Vec<_> = storages.iter().map(|(from, to)| format!("{from}:{to}")).collect();
        params.extend((!pairs.is_empty()).then(|| ("targetstorage".into(), pairs.join(","))));
        if cluster.power(vm)? == Power::Running {
            params.extend(["online", "with-local-disks"].map(|flag| (flag.into(), "1".into())));
        }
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
        cluster.reread_with_power(vm)?;
        if vm.node == target {
            return Ok(());
        }
        let stayed = Error::from(Failure::new(Code::Conflict, format!("VM {} did not move", vm.vmid)));
        tries.again(outcome.err().unwrap_or(stayed.retry(Retry::Locked)))
    }
}
