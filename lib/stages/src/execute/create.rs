//! Makes a VM, blank or as a clone. Its guard is the VMID, which Proxmox gives out only once.

use pvepipe_cluster::{Cluster, status};
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::create::CreateRequest;
use pvepipe_decide::plan::needs::{self, Need};
use pvepipe_decide::plan::own_mark;
use pvepipe_filter::say;
use pvepipe_proxmox::{Complaint, Method, Result, Retry};
use pvepipe_record::{Power, Record};

use super::executor::{Operation, note_warnings};

pub struct Create(pub CreateRequest);

impl Operation for Create {
    type Output = Vm;

    fn needs(&self, record: &Record) -> Vec<Need> {
        needs::of_creation(record, &self.0)
    }

    fn predict(self, record: &mut Record) -> Vm {
        let CreateRequest { vm, changes, .. } = self.0;
        record.status.add_changes(changes);
        status::set_preview(record, &vm);
        vm
    }

    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<Vm> {
        let CreateRequest { params, template, storages, mut vm, changes } = self.0;
        let (node, path) = match &template {
            Some(template) => (&template.node, format!("{}/clone", template.path())),
            None => (&vm.node, format!("/nodes/{}/qemu", vm.node)),
        };
        let permit = cluster.permit(node, storages.iter().map(String::as_str))?;
        say::info(&record.label(), format_args!("creating VM {} on {}", vm.vmid, vm.node));
        let outcome = cluster.api.run_in(Some(permit), Method::POST, &path, &params);
        match &outcome {
            Ok(_) => record.status.add_changes(changes),
            // The caller searches again, and would find the VM without knowing that this call made it.
            Err(error) if error.retry == Retry::Lost => record.status.add_changes(changes),
            Err(error) if error.retry == Retry::Locked && !error.is(Complaint::AboutVmFile) => {
                storages.iter().try_for_each(|storage| cluster.go_easier_on(node, storage))?;
            }
            Err(_) => {}
        }
        note_warnings(record, "vm", &outcome?);
        cluster.reread(&mut vm)?;
        own_mark(record, &vm)?;
        vm.power = Some(Power::Stopped);
        Ok(vm)
    }
}
