//! The VMs that have a mark, whatever any record says.

use pvepipe_decide::model::{Mark, Vm};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, parallel_map};
use pvepipe_record::{Code, Failure};

use crate::{Cluster, Guest};

pub struct Ours {
    pub vms: Vec<(Vm, Mark)>,
    /// For each candidate on an offline node, that it cannot be read.
    pub hidden: Vec<Failure>,
}

impl Cluster {
    /// Reads the guests that `is_candidate` picks.
    pub fn ours(&self, is_candidate: impl Fn(&Guest) -> bool) -> Result<Ours> {
        let survey = self.survey(Age::Any)?;
        self.permissions()?.require_vm_audit(self.api.principal())?;
        let (readable, hidden): (Vec<_>, Vec<_>) =
            survey.vms().filter(|guest| is_candidate(guest)).partition(|guest| survey.is_online(&guest.node));
        let read = parallel_map(readable, 8, |guest| -> Result<_> {
            let Some(vm) = self.read(&guest.node, guest.vmid)? else { return Ok(None) };
            Ok(vm.mark()?.map(|mark| (Vm { power: guest.power, ..vm }, mark)))
        });
        let unreadable = |Guest { vmid, node, .. }: &Guest| {
            Failure::new(Code::NodeOffline, format!("node {node} is offline, and its VM {vmid} cannot be read"))
        };
        Ok(Ours {
            vms: read.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?,
            hidden: hidden.into_iter().map(unreadable).collect(),
        })
    }
}
