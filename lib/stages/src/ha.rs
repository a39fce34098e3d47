//! The work of `pve-vm ha`: each VM's HA resource, and then a rule for each `spread` group.

use std::collections::{BTreeMap, BTreeSet};

use pvepipe_cluster::{Cluster, status};
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::difference::{Difference, Remedy};
use pvepipe_decide::plan::ha::{self, Resource, Rule};
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Error, Result};
use pvepipe_record::{Action, Change, Code, Failure, Note, Record};

use crate::execute::{Executor, WriteResource, WriteRule};
use crate::stage::Stage;

pub struct HaStage;

impl Stage for HaStage {
    fn command(&self) -> &'static str {
        "pve-vm ha"
    }

    fn applies_to(&self, record: &Record) -> std::result::Result<bool, Failure> {
        Ok(record.ha.is_some())
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let cluster = executor.cluster;
        let mut vm = cluster.locate(record)?;
        if record.ha == Some(false) {
            let difference = Difference::new("ha", "the VM is an HA resource, and is left one", Remedy::Sync);
            record.status.add_notes(cluster.is_ha_resource(&vm)?.then_some(difference));
            return Ok(());
        }
        if status::is_left_to_a_roll(record, &vm) {
            return Ok(());
        }
        let comment = ha::comment(record);
        let resources = cluster.ha_resources(Age::Any)?;
        let resource = resources.iter().find(|resource| resource.vmid == vm.vmid);
        record.status.add_notes(resource.and_then(Resource::suspension));
        match resource {
            None => {
                cluster.power(&mut vm)?;
                executor.perform(record, WriteResource::Add(&vm))?;
                record.status.add_change(Change::set("ha", None, "a resource"));
            }
            Some(resource) if ha::is_ours(resource) && resource.comment != comment => {
                executor.perform(record, WriteResource::Describe(&vm))?;
                record.status.add_change(Change::set("ha", Some(&resource.comment), comment));
            }
            Some(_) => {}
        }
        Ok(())
    }
}

/// For `sync`.
pub(crate) fn leave_if_asked(executor: &Executor, record: &mut Record, vm: &Vm) -> Result<()> {
    let change = Change::new(Action::Remove, "ha").from("a resource");
    if record.ha != Some(false) || !executor.cluster.is_ha_resource(vm)? {
        return Ok(());
    }
    record.status.put_at_stake(vec![format!("the HA resource of VM {}", vm.vmid)])?;
    let rules = rules_to_leave(executor.cluster, record, vm)?;
    executor.perform(record, WriteResource::Remove(vm))?;
    record.status.add_change(change);
    remove_lone_rules(executor, record, &rules)
}

/// The rules that name a VM which is about to leave HA. Each gets a note, for the confirmation.
pub(crate) fn rules_to_leave(cluster: &Cluster, record: &mut Record, vm: &Vm) -> Result<Vec<Rule>> {
    let mut rules = unless_forbidden(cluster.ha_rules())?.unwrap_or_default();
    rules.retain(|rule| rule.members.contains(&vm.vmid));
    record.status.add_notes(rules.iter().map(Rule::note_on_leaving));
    Ok(rules)
}

/// Proxmox takes a VM that leaves HA out of its rules, and keeps as invalid one that has a single VM left.
pub(crate) fn remove_lone_rules(executor: &Executor, record: &mut Record, left: &[Rule]) -> Result<()> {
    if record.status.dry_run || !left.iter().any(Rule::is_ours) {
        return Ok(());
    }
    // Read again, since another of the group may have left meanwhile.
    for rule in executor.cluster.ha_rules()?.into_iter().flatten() {
        if rule.is_ours() && rule.is_lone() && left.iter().any(|left| left.id == rule.id) {
            let emptied = Rule { members: BTreeSet::new(), ..rule };
            unless_forbidden(executor.perform(record, WriteRule { rule: &emptied, exists: true }))?;
        }
    }
    Ok(())
}

/// Destroying a VM that is under HA takes no right to HA.
fn unless_forbidden<T: Default>(outcome: Result<T>) -> Result<T> {
    outcome.or_else(|error: Error| if error.failure.code == Code::Forbidden { Ok(T::default()) } else { Err(error) })
}

/// Each group's changes and notes go on its first record. A failure comes with that record's index.
pub fn keep_groups_apart(records: &mut [Record]) -> std::result::Result<(), (usize, Failure)> {
    let is_enrolled =
        |record: &Record| record.ha == Some(true) && record.status.error.is_none() && record.status.vmid.is_some();
    let enrolled: Vec<_> = (0..records.len()).filter(|index| is_enrolled(&records[*index])).collect();
    let Some(&first) = enrolled.first() else { return Ok(()) };
    let cluster = Cluster::get();
    let groups = groups(cluster, records, &enrolled).map_err(|error| (first, error.failure))?;
    for (index, group) in groups {
        converge(cluster, &mut records[index], group).map_err(|error| (index, error.failure))?;
    }
    Ok(())
}

struct Group {
    rule_id: String,
    /// The node of each VM.
    members: BTreeMap<u32, String>,
    has: Option<Rule>,
}

/// Those that a record is in, or has just left, each with that record's index.
fn groups(cluster: &Cluster, records: &[Record], enrolled: &[usize]) -> Result<Vec<(usize, Group)>> {
    let Some(rules) = cluster.ha_rules()? else { return Ok(Vec::new()) };
    let listing = cluster.listing(Age::fresh())?;
    let mut all = BTreeMap::new();
    for resource in cluster.ha_resources(Age::fresh())?.iter() {
        let node = listing.guests.get(&resource.vmid).map(|guest| guest.node.clone());
        all.insert(resource.vmid, (ha::rule_id(&resource.comment), node.unwrap_or_default()));
    }
    let mut concerned = BTreeMap::new();
    for &index in enrolled {
        let (record, vmid) = (&records[index], records[index].status.vmid.unwrap_or_default());
        let own = ha::rule_id(&ha::comment(record));
        all.insert(vmid, (own.clone(), record.status.node.clone().unwrap_or_default()));
        let former = rules.iter().filter(|rule| rule.is_ours() && rule.members.contains(&vmid));
        for id in own.into_iter().chain(former.map(|rule| rule.id.clone())) {
            concerned.entry(id).or_insert(index);
        }
    }
    let group = |(rule_id, index): (String, usize)| {
        let members = all.iter().filter(|(_, (id, _))| id.as_ref() == Some(&rule_id));
        let members = members.map(|(vmid, (_, node))| (*vmid, node.clone())).collect();
        (index, Group { has: rules.iter().find(|rule| rule.id == rule_id).cloned(), rule_id, members })
    };
    Ok(concerned.into_iter().map(group).collect())
}

fn converge(cluster: &Cluster, record: &mut Record, group: Group) -> Result<()> {
    let mut wanted = Rule { id: group.rule_id, members: group.members.keys().copied().collect(), is_disabled: false };
    record.status.add_notes(group.has.as_ref().and_then(Rule::suspension));
    let nodes: Vec<_> = group.members.values().map(String::as_str).collect();
    // HA itself keeps the members of a rule that stands apart, so where they are right now says nothing against it.
    if group.has.as_ref().is_some_and(|has| has.members == wanted.members) && !wanted.is_lone() {
        return Ok(());
    }
    if let Some(why) = ha::why_no_rule(&nodes, cluster.listing(Age::Any)?.nodes.len()) {
        let note = Note::new("ha", format!("has no rule to keep its `spread` group apart, as {why}"));
        record.status.add_notes((nodes.len() > 1).then_some(note));
        wanted.members.clear();
    }
    let in_words = |members: &BTreeSet<u32>| {
        format!("VMs {} apart", members.iter().map(u32::to_string).collect::<Vec<_>>().join(", "))
    };
    let before = group.has.as_ref().map(|rule| in_words(&rule.members));
    let change = match (wanted.members.is_empty(), before) {
        (true, None) => return Ok(()),
        (true, Some(before)) => Change::new(Action::Remove, "ha rule").from(before),
        (false, before) => Change::set("ha rule", before.as_deref(), in_words(&wanted.members)),
    };
    Executor::new(cluster).perform(record, WriteRule { rule: &wanted, exists: group.has.is_some() })?;
    record.status.add_change(change);
    Ok(())
}
