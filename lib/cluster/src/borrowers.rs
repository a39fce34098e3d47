//! Which VMs name a volume that is not their own. Proxmox frees a volume without asking who else has it attached.

use std::sync::Arc;

use pvepipe_decide::model::{Vm, file_names, storage_of};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, parallel_map};

use crate::Cluster;

/// A seed, a snippet, or another VM's disk, in a VM's config.
#[derive(Clone)]
pub(crate) struct Loan {
    pub borrower: u32,
    pub volume: String,
}

fn loans_of(vm: &Vm) -> Vec<Loan> {
    let values = vm.config.current.values().chain(vm.config.pending.values().flatten());
    let parts = values.flat_map(|value| value.split([',', '=']));
    let seeds = parts.filter(|part| file_names::names_a_seed(part)).map(str::to_owned);
    let attached = vm.config.all_disks().into_iter().filter(|(key, _)| !key.starts_with("unused"));
    let foreign = attached.filter(|(_, drive)| drive.foreign_to(vm.vmid).is_some());
    let volumes = seeds.chain(foreign.map(|(_, drive)| drive.volume().to_owned()));
    volumes.map(|volume| Loan { borrower: vm.vmid, volume }).collect()
}

impl Cluster {
    /// The VMs that name a volume of `node`'s, as a seed or as a disk that they do not own. Offline nodes are left out.
    pub fn borrowers(&self, node: &str, volume: &str, age: Age) -> Result<Vec<u32>> {
        let is_shared = self.storages(node)?.is_shared(storage_of(volume));
        let mut borrowers = Vec::new();
        for reaching in self.survey(age)?.online_nodes().filter(|other| is_shared || *other == node) {
            let loans = self.loans(reaching, age)?;
            borrowers.extend(loans.iter().filter(|loan| loan.volume == volume).map(|loan| loan.borrower));
        }
        Ok(borrowers)
    }

    fn loans(&self, node: &str, age: Age) -> Result<Arc<Vec<Loan>>> {
        self.loans.get(node.into(), age, || {
            let survey = self.survey(age)?;
            let loans = parallel_map(survey.vms().filter(|guest| guest.node == node), 8, |guest| {
                Ok(self.read_on(node, guest.vmid)?.as_ref().map(loans_of).unwrap_or_default())
            });
            Ok(loans.into_iter().collect::<Result<Vec<_>>>()?.concat())
        })
    }
}
