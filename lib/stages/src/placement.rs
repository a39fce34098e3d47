//! Chooses a node for each record that lists several, and whose VM is yet to boot or is on none of them.

use std::collections::BTreeMap;

use pvepipe_cluster::{Cluster, Found, Survey};
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::spread::{self, Place, Wish};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, parallel_map};
use pvepipe_record::{Code, Failure, Record};

const MIB: u64 = 1 << 20;
/// What a VM counts as whose record gives no memory.
const USUAL_MIB: u32 = 2048;

/// Sets `status.placement`. A record whose VM cannot be searched for is left to fail in its own stage.
pub fn choose(cluster: &Cluster, records: &mut [Record]) -> Result<()> {
    if records.iter().all(|record| record.nodes().len() < 2) {
        return Ok(());
    }
    let survey = cluster.survey(Age::Any)?;
    let vms = parallel_map(records.iter(), 16, |record| find(cluster, record));
    let mut room = room(&survey);
    let mut wishes = Vec::new();
    for (record, vm) in records.iter().zip(&vms) {
        let memory_mib = record.memory_mib.or(vm.as_ref().map(|vm| vm.config.memory_mib())).unwrap_or(USUAL_MIB);
        let settled_on = vm.as_ref().filter(|vm| is_settled(cluster, record, vm)).map(|vm| vm.node.clone());
        // A saved plan keeps the choice that it showed.
        let planned_on = record.chosen_node().filter(|_| record.nodes().len() == 1 || record.status.planned.is_some());
        if settled_on.is_none() {
            let guest = vm.as_ref().and_then(|vm| survey.guests.get(&vm.vmid));
            guest.iter().for_each(|guest| add(&mut room, &guest.node, (guest.memory / MIB) as i64));
            planned_on.iter().for_each(|node| add(&mut room, node, -i64::from(memory_mib)));
        }
        let place = settled_on
            .or(planned_on.map(str::to_owned))
            .map_or_else(|| Place::AnyOf(large_enough(&survey, record, vm.as_ref())), Place::Fixed);
        let group = record.spread.clone().map(|group| (record.stack().to_owned(), group));
        wishes.push(Wish { group, memory_mib, place });
    }
    for (record, node) in records.iter_mut().zip(spread::choose(&wishes, room)) {
        if record.nodes().len() > 1 {
            // With none of them online, the first is named in the error.
            record.status.placement = node.or(record.nodes().first().cloned());
        }
    }
    Ok(())
}

/// Those of the record's nodes that could start its VM. If none could, all are left for preflight to refuse.
fn large_enough(survey: &Survey, record: &Record, vm: Option<&Vm>) -> Vec<String> {
    let cpus = record.cores.max(vm.map(|vm| vm.config.cpus())).unwrap_or(1);
    let fits = |node: &&String| survey.is_online(node) && survey.require_cpus(node, cpus).is_ok();
    let fitting = Vec::from_iter(record.nodes().iter().filter(fits).cloned());
    if fitting.is_empty() { record.nodes().to_vec() } else { fitting }
}

/// A slip in a list would otherwise only narrow the choice, unseen.
pub fn require_known_nodes(cluster: &Cluster, record: &Record) -> Result<()> {
    let survey = cluster.survey(Age::Any)?;
    let refusals = record.nodes().iter().filter_map(|node| survey.require_online(node).err());
    let mut unknown = refusals.filter(|failure: &Failure| failure.code == Code::NoSuchNode && record.nodes().len() > 1);
    unknown.next().map_or(Ok(()), |failure| Err(failure.into()))
}

fn find(cluster: &Cluster, record: &Record) -> Option<Vm> {
    if record.nodes().len() < 2 && record.spread.is_none() {
        // Only whether it exists matters, and that takes no read.
        let survey = cluster.survey(Age::Any).ok()?;
        let guest = survey.named(record.name.as_deref()?).next()?;
        return Some(Vm { node: guest.node.clone(), vmid: guest.vmid, config: Default::default(), power: guest.power });
    }
    match cluster.search(record, Age::Any).ok()?.found {
        Found::Ours(vm) | Found::Unmarked(vm) => Some(vm),
        Found::Absent(_) => None,
    }
}

/// One that has never been started may only be on its way, from its template's node.
fn is_settled(cluster: &Cluster, record: &Record, vm: &Vm) -> bool {
    let is_in_ha = cluster.is_placed_by_ha(record, vm).unwrap_or(false);
    let is_on_its_way = record.is_to_run() && vm.mark_for(record).is_some_and(|mark| vm.is_new(&mark));
    is_in_ha || (record.allows_node(&vm.node) && !is_on_its_way)
}

/// A node whose memory the login may not see is taken to be as small as any.
fn room(survey: &Survey) -> BTreeMap<String, i64> {
    let installed = |node: &str| survey.nodes[node].memory;
    let smallest = survey.online_nodes().filter_map(installed).min();
    let size = |node: &str| (installed(node).or(smallest).unwrap_or(0) / MIB) as i64;
    let mut room = survey.online_nodes().map(|node| (node.to_owned(), size(node))).collect();
    for guest in survey.guests.values().filter(|guest| !guest.is_template) {
        add(&mut room, &guest.node, -((guest.memory / MIB) as i64));
    }
    room
}

fn add(room: &mut BTreeMap<String, i64>, node: &str, mib: i64) {
    room.entry(node.into()).and_modify(|left| *left += mib);
}
