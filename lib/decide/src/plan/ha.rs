//! A VM's HA resource, and the rule that keeps the VMs of a `spread` group apart.

use std::collections::BTreeSet;

use pvepipe_record::{Note, Record, short_hash};

use super::difference::{Difference, Remedy};
use super::needs::Need;
use crate::model::{Drive, Vm};

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub vmid: u32,
    pub comment: String,
    /// What HA is asked to do with the VM.
    pub state: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub id: String,
    pub members: BTreeSet<u32>,
    pub is_disabled: bool,
}

impl Resource {
    /// An administrator does this on purpose, as for maintenance, so no verb undoes it.
    pub fn suspension(&self) -> Option<Difference> {
        let Self { vmid, state, .. } = self;
        let difference = Difference::new("ha", format!("is {state}, so HA would not recover the VM"), Remedy::ByHand);
        let difference = difference.hint(format!("on a node: ha-manager set vm:{vmid} --state started"));
        ["ignored", "disabled"].contains(&state.as_str()).then_some(difference)
    }
}

impl Rule {
    pub fn is_ours(&self) -> bool {
        self.id.starts_with("pvepipe-")
    }

    pub fn is_lone(&self) -> bool {
        self.members.len() < 2
    }

    /// As [`Resource::suspension`].
    pub fn suspension(&self) -> Option<Difference> {
        let difference = Difference::new("ha rule", format!("{} is disabled", self.id), Remedy::ByHand);
        self.is_disabled.then(|| difference.hint("enable it in Proxmox, under Datacenter, HA"))
    }

    /// For the confirmation of a step that takes a member out of HA.
    pub fn note_on_leaving(&self) -> Note {
        Note::new("ha rule", format!("{} loses this VM, and goes too if that leaves it too few", self.id))
    }
}

/// The comment on a resource of ours. It names the group, so that a run with `-target` still finds the VM's mates.
pub fn comment(record: &Record) -> String {
    let spread = record.spread.as_ref().map(|group| format!(" spread={group}")).unwrap_or_default();
    format!("pvepipe stack={}{spread}", record.stack())
}

/// Whether the comment is ours to write. Somebody else's is kept.
pub fn is_ours(resource: &Resource) -> bool {
    resource.comment.is_empty() || resource.comment.starts_with("pvepipe stack=")
}

/// The id of the rule for the resources with this comment, if they are a group.
pub fn rule_id(comment: &str) -> Option<String> {
    let (_, group) = comment.split_once(" spread=")?;
    Some(format!("pvepipe-{}-{}", group.replace('.', "-"), &short_hash(comment)[..6]))
}

/// Why a group gets no rule, if it gets none. `nodes` has the node of each member.
pub fn why_no_rule(nodes: &[&str], nodes_in_cluster: usize) -> Option<&'static str> {
    if nodes.len() < 2 {
        Some("it has no mate")
    } else if nodes.len() >= nodes_in_cluster {
        Some("a rule would leave no node to recover onto")
    } else if BTreeSet::from_iter(nodes).len() < nodes.len() {
        Some("two of its VMs share a node, and a rule would move one")
    } else {
        None
    }
}

/// Both reading and writing are granted only on the whole cluster.
pub fn privileges() -> Vec<Need> {
    ["Sys.Audit", "Sys.Console"]
        .map(|privilege| Need::At("/".into(), super::privileges::Privilege::Named(privilege)))
        .into()
}

/// For disks that are about to be made on these storages, or moved there.
pub fn needs_of_new_disks(record: &Record, drives: impl IntoIterator<Item = Drive>) -> Vec<Need> {
    let disks = drives.into_iter().filter(|drive| record.ha == Some(true) && !drive.is_cdrom());
    disks.map(|drive| Need::Recoverable(drive.0.to_string())).collect()
}

/// Proxmox makes the cloud-init drive anew at each start, and a seed has a note of its own.
pub fn needs_of_enrolment(vm: &Vm) -> Vec<Need> {
    let disks = vm.config.volumes().filter(|drive| !drive.is_cdrom());
    disks.map(|drive| Need::Recoverable(drive.0.to_string())).chain(privileges()).collect()
}
