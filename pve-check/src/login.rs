//! Whether the login has the privileges that one record's operations need.

use std::collections::{BTreeMap, BTreeSet};

use pvepipe_cluster::{Cluster, Permissions};
use pvepipe_decide::plan::privileges::Privilege;
use pvepipe_proxmox::Result;
use pvepipe_record::{Code, Failure, Record};

#[derive(Default)]
pub struct Demands {
    on_vms: BTreeSet<(u32, Privilege)>,
    on_paths: BTreeSet<(String, Privilege)>,
    /// The settings that only root may change.
    root_only: BTreeSet<String>,
    new_vms: BTreeSet<u32>,
}

impl Demands {
    pub fn add(&mut self, path: String, privilege: Privilege) {
        self.on_paths.insert((path, privilege));
    }

    pub fn add_on_vm(&mut self, vmid: u32, privilege: Privilege) {
        self.on_vms.insert((vmid, privilege));
    }

    pub fn add_root(&mut self, setting: &str) {
        self.root_only.insert(setting.into());
    }

    pub fn add_new_vm(&mut self, vmid: u32) {
        self.new_vms.insert(vmid);
    }

    pub fn refusals(&self, cluster: &Cluster, record: &Record) -> Result<Vec<Failure>> {
        let principal = cluster.api.principal();
        let asks_nothing = self.on_vms.is_empty() && self.on_paths.is_empty() && self.root_only.is_empty();
        if principal == "root@pam" || asks_nothing {
            return Ok(Vec::new());
        }
        let permissions = cluster.permissions()?;
        let refusal = |(path, missing): (&str, Vec<_>)| permissions.refusal(principal, path, &missing);
        let mut refusals: Vec<_> = self.root_only.iter().map(|setting| only_root_can(setting)).collect();
        refusals.extend(self.missing(&permissions, record).into_iter().map(refusal));
        Ok(refusals)
    }

    /// By the path on which to grant them.
    fn missing(&self, permissions: &Permissions, record: &Record) -> Vec<(&str, Vec<&'static str>)> {
        let mut on_vms = BTreeSet::new();
        for &(vmid, privilege) in &self.on_vms {
            // A new VM gets its pool's grants with the call that makes it.
            let pool = record.pool.as_ref().filter(|_| self.new_vms.contains(&vmid));
            let mut paths = pool.map(|pool| format!("/pool/{pool}")).into_iter().chain([format!("/vms/{vmid}")]);
            if !paths.any(|path| permissions.allows(&path, privilege)) {
                on_vms.insert(privilege.name());
            }
        }
        let mut elsewhere: BTreeMap<&str, BTreeSet<_>> = BTreeMap::new();
        for (path, privilege) in self.on_paths.iter().filter(|(path, privilege)| !permissions.allows(path, *privilege))
        {
            elsewhere.entry(path).or_default().insert(privilege.name());
        }
        let all = [("/vms", on_vms)].into_iter().chain(elsewhere);
        all.filter(|(_, names)| !names.is_empty()).map(|(path, names)| (path, Vec::from_iter(names))).collect()
    }
}

fn only_root_can(setting: &str) -> Failure {
    let hint = "no token is root, not even root@pam's: set it by hand, or for a device use a resource mapping, as in \
        mapping=NAME";
    Failure::new(Code::Forbidden, format!("only root can set `{setting}`")).hint(hint)
}
