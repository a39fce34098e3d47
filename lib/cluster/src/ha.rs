//! The cluster's HA resources and rules.

use std::sync::Arc;

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::ha::{Resource, Rule};
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Complaint, Result};
use pvepipe_record::{Code, Record};
use serde::Deserialize;

use crate::Cluster;
use crate::loose::Loose;

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceRow {
    sid: String,
    comment: String,
    state: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RuleRow {
    rule: String,
    resources: String,
    disable: Loose,
}

fn vmid_of(sid: &str) -> Option<u32> {
    sid.trim().strip_prefix("vm:")?.parse().ok()
}

impl Cluster {
    /// This takes no privilege beyond seeing the VM.
    pub fn is_in_ha(&self, vm: &Vm) -> Result<bool> {
        Ok(self.listing(Age::Any)?.guests.get(&vm.vmid).is_some_and(|guest| guest.is_in_ha))
    }

    /// The cluster's list shows a resource that has been removed until the manager's next round. This does not.
    pub fn is_ha_resource(&self, vm: &Vm) -> Result<bool> {
        Ok(self.is_in_ha(vm)? && self.ha_resources(Age::fresh())?.iter().any(|resource| resource.vmid == vm.vmid))
    }

    /// Whether HA decides where the VM runs, and the record does not take that from it.
    pub fn is_placed_by_ha(&self, record: &Record, vm: &Vm) -> Result<bool> {
        Ok(record.ha != Some(false) && self.is_in_ha(vm)?)
    }

    /// Whether `sync` leaves the VM where it is.
    pub fn stays_on_its_node(&self, record: &Record, vm: &Vm) -> Result<bool> {
        Ok(record.allows_node(&vm.node) || self.is_placed_by_ha(record, vm)?)
    }

    pub fn ha_resources(&self, age: Age) -> Result<Arc<Vec<Resource>>> {
        self.ha_resources.get((), age, || {
            let rows: Vec<ResourceRow> = match self.api.get("/cluster/ha/resources", &[]) {
                Err(error) if error.failure.code == Code::Forbidden => {
                    return Err(self
                        .permissions()?
                        .refusal(self.api.principal(), "/", &["Sys.Audit", "Sys.Console"])
                        .into());
                }
                answer => answer?,
            };
            let resource = |row: ResourceRow| {
                Some(Resource { vmid: vmid_of(&row.sid)?, comment: row.comment.trim().into(), state: row.state })
            };
            Ok(rows.into_iter().filter_map(resource).collect())
        })
    }

    /// `None` for a cluster that cannot have rules, as before Proxmox VE 9.
    pub fn ha_rules(&self) -> Result<Option<Vec<Rule>>> {
        if !self.version()?.is_at_least(9, 0) {
            return Ok(None);
        }
        let rows: Vec<RuleRow> = match self.api.get("/cluster/ha/rules", &[]) {
            Err(error) if error.is(Complaint::NoHaRules) => return Ok(None),
            answer => answer?,
        };
        let rule = |row: RuleRow| Rule {
            id: row.rule,
            members: row.resources.split(',').filter_map(vmid_of).collect(),
            is_disabled: row.disable.is_on(),
        };
        Ok(Some(rows.into_iter().map(rule).collect()))
    }
}
