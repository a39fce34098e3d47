//! What HA is told, and what its manager has made of it.

use super::{Config, split_list};
use std::collections::{BTreeMap, BTreeSet};

/// One of HA's config files, by section id.
pub(crate) type Sections = BTreeMap<String, Config>;

#[derive(Clone, Default)]
pub(crate) struct Ha {
    /// By service id, such as `vm:100`.
    pub resources: Sections,
    pub groups: Sections,
    pub rules: Sections,
    /// The manager's state for each VM. One that it has not seen yet has none.
    pub states: BTreeMap<u32, &'static str>,
    /// How many nodes the manager has reported. It reports none until it has first had a resource to look after.
    pub node_count: usize,
    /// What the manager has yet to read, oldest first.
    pub commands: Vec<(u32, Command)>,
}

#[derive(Clone)]
pub(crate) enum Command {
    /// With 0 seconds, the guest is not asked.
    Stop {
        seconds: u64,
    },
    Migrate {
        target: String,
    },
}

pub(crate) fn sid(vmid: u32) -> String {
    format!("vm:{vmid}")
}

pub(crate) fn vmid_of(sid: &str) -> Option<u32> {
    sid.strip_prefix("vm:").unwrap_or(sid).parse().ok()
}

pub(crate) fn is(section: &Config, key: &str, value: &str) -> bool {
    section.get(key).is_some_and(|own| own == value)
}

/// The VMs of a rule.
pub(crate) fn members(rule: &Config) -> BTreeSet<u32> {
    rule.get("resources").into_iter().flat_map(|list| split_list(list)).filter_map(vmid_of).collect()
}

pub(crate) fn member_list(vmids: &BTreeSet<u32>) -> String {
    let sids: BTreeSet<String> = vmids.iter().map(|&vmid| sid(vmid)).collect();
    Vec::from_iter(sids).join(",")
}

/// The nodes of a group or a rule, from a list such as `a:2,b`.
pub(crate) fn priorities(section: &Config) -> BTreeMap<&str, i64> {
    let entries = section.get("nodes").into_iter().flat_map(|list| split_list(list));
    let pairs = entries.map(|entry| entry.split_once(':').unwrap_or((entry, "0")));
    pairs.map(|(node, priority)| (node, priority.parse().unwrap_or(0))).collect()
}

impl Ha {
    pub fn resource(&self, vmid: u32) -> Option<&Config> {
        self.resources.get(&sid(vmid))
    }

    /// The state that a resource is asked to be in.
    pub fn requested(&self, vmid: u32) -> Option<&str> {
        Some(match self.resource(vmid)?.get("state").map(String::as_str) {
            None | Some("enabled") => "started",
            Some(state) => state,
        })
    }

    /// Makes the VM a resource, if it is none yet.
    pub fn request(&mut self, vmid: u32, state: &str) {
        self.resources.entry(sid(vmid)).or_default().insert("state".into(), state.into());
    }

    /// Whether its starts, stops and migrations go through HA.
    pub fn manages(&self, vmid: u32) -> bool {
        self.requested(vmid).is_some_and(|state| state != "ignored")
    }

    /// `hastate` in `/cluster/resources`.
    pub fn shown_state(&self, vmid: u32) -> Option<&str> {
        self.states.get(&vmid).copied().or_else(|| Some(self.resource(vmid)?.get("state")?))
    }

    pub fn has_failed(&self, vmid: u32) -> bool {
        self.manages(vmid) && self.states.get(&vmid) == Some(&"error")
    }

    /// With `purge`, the VM leaves its rules too, and a rule that is left empty goes. The manager learns of it later.
    pub fn remove(&mut self, vmid: u32, purge: bool) {
        self.resources.remove(&sid(vmid));
        if purge {
            self.rules.retain(|_, rule| {
                let mut rest = members(rule);
                rest.remove(&vmid);
                rule.insert("resources".into(), member_list(&rest));
                !rest.is_empty()
            });
        }
    }
}
