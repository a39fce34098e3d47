//! Where groups and rules let a VM be.

use super::validity::{complaints, kept_together};
use crate::model::ha::{is, members, priorities};
use crate::model::{Config, State};
use std::collections::BTreeSet;

/// The priority of a node that a group or a rule does not name, unless that forbids it.
const LAST_RESORT: i64 = -1;

fn rules_in_force(state: &State) -> Vec<&Config> {
    let rules = &state.ha.rules;
    let valid = rules.iter().filter(|(id, _)| complaints(rules, id, state.ha.node_count).is_empty());
    valid.map(|(_, rule)| rule).filter(|rule| !is(rule, "disable", "1")).collect()
}

fn node_of(state: &State, vmid: u32) -> Option<&str> {
    Some(&state.guests().get(&vmid)?.node)
}

/// The other VMs that go wherever this one goes.
pub fn companions(state: &State, vmid: u32) -> Vec<u32> {
    let together = kept_together(&rules_in_force(state), [vmid].into());
    together.into_iter().filter(|&other| other != vmid && state.ha.manages(other)).collect()
}

/// The VMs on a node that keep this one off it.
pub fn blockers(state: &State, vmid: u32, node: &str) -> Vec<u32> {
    let rules = rules_in_force(state);
    let together = kept_together(&rules, [vmid].into());
    let negative = rules.iter().filter(|rule| is(rule, "affinity", "negative")).map(|rule| members(rule));
    let apart: BTreeSet<u32> = negative.filter(|set| !set.is_disjoint(&together)).flatten().collect();
    let others = apart.difference(&together).copied();
    others.filter(|&other| state.ha.manages(other) && node_of(state, other) == Some(node)).collect()
}

/// The online nodes that a VM's group or node rule likes best.
fn favourites(state: &State, vmid: u32) -> Vec<&str> {
    let online = state.cluster.nodes.iter().map(|node| &*node.name).filter(|node| !state.offline.contains_key(*node));
    let (resource, rules) = (state.ha.resource(vmid), rules_in_force(state));
    let together = kept_together(&rules, [vmid].into());
    let group = resource.and_then(|resource| state.ha.groups.get(resource.get("group")?));
    let rule =
        rules.into_iter().find(|rule| is(rule, "type", "node-affinity") && !members(rule).is_disjoint(&together));
    let Some(section) = group.or(rule) else { return online.collect() };
    let is_strict = is(section, "restricted", "1") || is(section, "strict", "1");
    let named = priorities(section);
    let rank = |node: &str| named.get(node).copied().or((!is_strict).then_some(LAST_RESORT));
    let stays = is(section, "nofailback", "1") || resource.is_some_and(|resource| is(resource, "failback", "0"));
    let current = node_of(state, vmid).filter(|node| stays && rank(node).is_some());
    let best = online.clone().filter_map(rank).max();
    online.filter(|node| current == Some(node) || best.is_some() && rank(node) == best).collect()
}

/// Where the manager moves a running VM unasked, if it may not stay and some node will do.
pub fn better_node(state: &State, vmid: u32) -> Option<String> {
    let mut nodes = favourites(state, vmid);
    nodes.retain(|node| blockers(state, vmid, node).is_empty());
    // VMs that belong together gather at the one with the lowest id.
    let leader = companions(state, vmid).into_iter().find(|&other| other < vmid);
    if let Some(home) = leader.and_then(|leader| node_of(state, leader)).filter(|home| nodes.contains(home)) {
        nodes = vec![home];
    }
    if nodes.contains(&node_of(state, vmid)?) {
        return None;
    }
    let load = |node: &str| state.vms_on(node).filter(|(other, _)| state.ha.manages(*other)).count();
    nodes.into_iter().min_by_key(|node| (load(node), *node)).map(Into::into)
}
