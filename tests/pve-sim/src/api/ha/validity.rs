//! Whether a rule can be kept, by itself and beside the others.

use crate::model::Config;
use crate::model::ha::{Sections, is, members, priorities, sid};
use std::collections::BTreeSet;

/// What is wrong with one rule. The manager ignores a rule that has anything wrong with it.
pub fn complaints(rules: &Sections, id: &str, node_count: usize) -> Vec<String> {
    let Some(rule) = rules.get(id) else { return Vec::new() };
    // A disabled rule conflicts with none, so it is not checked.
    if is(rule, "disable", "1") {
        return Vec::new();
    }
    let rules = Enabled(rules.values().filter(|rule| !is(rule, "disable", "1")).collect());
    match rule.get("affinity").map(String::as_str) {
        None => rules.of_node_affinity(rule),
        Some(affinity) => rules.of_resource_affinity(rule, affinity == "positive", node_count),
    }
}

/// The VMs that positive rules chain to these, with these.
pub fn kept_together(rules: &[&Config], mut vmids: BTreeSet<u32>) -> BTreeSet<u32> {
    let sets: Vec<_> = rules.iter().filter(|rule| is(rule, "affinity", "positive")).map(|rule| members(rule)).collect();
    while let Some(more) = sets.iter().find(|set| !set.is_disjoint(&vmids) && !set.is_subset(&vmids)) {
        vmids.extend(more);
    }
    vmids
}

fn has_several_priorities(rule: &Config) -> bool {
    priorities(rule).into_values().collect::<BTreeSet<_>>().len() > 1
}

fn those_that_hold(checks: &[(bool, &str)]) -> Vec<String> {
    checks.iter().filter(|(holds, _)| *holds).map(|(_, complaint)| (*complaint).into()).collect()
}

struct Enabled<'a>(Vec<&'a Config>);

impl Enabled<'_> {
    /// The rules with this value that name any of the VMs.
    fn touching(&self, key: &str, value: &str, vmids: &BTreeSet<u32>) -> Vec<&Config> {
        self.0.iter().copied().filter(|rule| is(rule, key, value) && !members(rule).is_disjoint(vmids)).collect()
    }

    fn node_rules(&self, vmids: &BTreeSet<u32>) -> Vec<&Config> {
        self.touching("type", "node-affinity", vmids)
    }

    /// Whether VMs that must stay together are in more than one node rule.
    fn is_torn(&self, positive: &Config) -> bool {
        self.node_rules(&kept_together(&self.0, members(positive))).len() > 1
    }

    /// Whether node rules leave VMs that must stay apart too few nodes.
    fn is_cramped(&self, negative: &Config) -> bool {
        let vmids = members(negative);
        let node_rules = self.node_rules(&vmids);
        let nodes: BTreeSet<&str> = node_rules.iter().flat_map(|rule| priorities(rule).into_keys()).collect();
        let placed: BTreeSet<u32> = node_rules.iter().flat_map(|rule| members(rule)).collect();
        nodes.len() < placed.intersection(&vmids).count()
    }

    fn contradict(&self, positive: &Config, negative: &Config) -> bool {
        kept_together(&self.0, members(positive)).intersection(&members(negative)).count() > 1
    }

    fn of_node_affinity(&self, rule: &Config) -> Vec<String> {
        let vmids = members(rule);
        let reused = vmids.iter().filter(|&&vmid| self.node_rules(&[vmid].into()).len() > 1);
        let mut complaints: Vec<String> = reused
            .map(|&vmid| format!("resource '{}' is already used in another node affinity rule", sid(vmid)))
            .collect();
        let positive = self.touching("affinity", "positive", &vmids);
        let negative = self.touching("affinity", "negative", &vmids);
        complaints.extend(those_that_hold(&[
            (
                has_several_priorities(rule) && !(positive.is_empty() && negative.is_empty()),
                "resources are in a resource affinity rule and cannot be in a node affinity rule with multiple priorities",
            ),
            (
                positive.iter().any(|other| self.is_torn(other)),
                "at least one resource is in a positive resource affinity rule and there are other resources in at \
                 least one other node affinity rule already",
            ),
            (
                negative.iter().any(|other| self.is_cramped(other)),
                "at least one resource is in a negative resource affinity rule and this rule would restrict these to \
                 less nodes than available to the resources",
            ),
        ]));
        complaints
    }

    fn of_resource_affinity(&self, rule: &Config, is_positive: bool, node_count: usize) -> Vec<String> {
        let vmids = members(rule);
        let mut complaints = those_that_hold(&[
            (vmids.len() < 2, "rule is ineffective as there are less than two resources"),
            (
                self.node_rules(&vmids).into_iter().any(has_several_priorities),
                "resources are in node affinity rules with multiple priorities",
            ),
        ]);
        complaints.extend(if is_positive { self.of_positive(rule) } else { self.of_negative(rule, node_count) });
        complaints
    }

    fn of_positive(&self, rule: &Config) -> Vec<String> {
        let negative = self.touching("affinity", "negative", &kept_together(&self.0, members(rule)));
        those_that_hold(&[
            (
                negative.iter().any(|other| self.contradict(rule, other)),
                "rule shares two or more resources with a negative resource affinity rule",
            ),
            (self.is_torn(rule), "resources are in multiple node affinity rules"),
        ])
    }

    fn of_negative(&self, rule: &Config, node_count: usize) -> Vec<String> {
        let positive = self.touching("affinity", "positive", &members(rule));
        those_that_hold(&[
            (members(rule).len() > node_count, "rule defines more resources than available nodes"),
            (
                positive.iter().any(|other| self.contradict(other, rule)),
                "rule shares two or more resources with a positive resource affinity rule",
            ),
            (
                self.is_cramped(rule),
                "two or more resources are restricted to less nodes than available to the resources",
            ),
        ])
    }
}
