//! CPUs, space and memory. Thin storage and overcommitted memory make a shortfall a risk rather than a failure.

use std::collections::BTreeMap;

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::GIB;
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Failure};

use crate::findings::Findings;

const MIB: u64 = 1 << 20;

/// Below this, even thin storage is full.
const NOTHING: u64 = MIB;

fn gib(bytes: u64) -> String {
    format!("{:.1} GiB", bytes as f64 / GIB as f64)
}

pub fn check(cluster: &Cluster, all: &mut [Findings]) -> Result<()> {
    check_cpus(cluster, all)?;
    check_memory(cluster, all)?;
    check_space(cluster, all)
}

/// What the records want of one storage.
struct Demand {
    node: String,
    storage: String,
    bytes: u64,
    /// The indexes of those records.
    wanted_by: Vec<usize>,
}

fn check_space(cluster: &Cluster, all: &mut [Findings]) -> Result<()> {
    let mut demands = BTreeMap::new();
    for (index, findings) in all.iter().enumerate() {
        let Some(node) = &findings.node else { continue };
        for (storage, bytes) in findings.space() {
            let key = cluster.storage_key(node, &storage)?;
            let demand =
                demands.entry(key).or_insert(Demand { node: node.clone(), storage, bytes: 0, wanted_by: Vec::new() });
            demand.bytes += bytes;
            demand.wanted_by.push(index);
        }
    }
    for Demand { node, storage: id, bytes, wanted_by } in demands.into_values() {
        let storages = cluster.storages(&node)?;
        let Some(storage) = storages.get(&id).filter(|storage| storage.active) else { continue };
        let Some(free) = storage.free_bytes else { continue };
        let message = format!("storage {id} on {node} has {} free, and these records take {}", gib(free), gib(bytes));
        if free < NOTHING || (free < bytes && storage.kind == "lvm") {
            let hint = format!("`pvesm list {id}` on {node} shows what could go; or name another storage");
            let failure = Failure::new(Code::NoSpace, message).hint(hint);
            wanted_by.into_iter().for_each(|index| all[index].problems.push(failure.clone()));
        } else if free < bytes {
            say::warn("", format_args!("{message}; that works only on thin storage, and until the disks fill"));
        }
    }
    Ok(())
}

fn check_cpus(cluster: &Cluster, all: &mut [Findings]) -> Result<()> {
    let survey = cluster.survey(Age::Any)?;
    let to_run = all.iter_mut().filter(|findings| findings.has_a_start() || findings.keeps_running);
    for Findings { node, untried_cpus, migrating_cpus, problems, .. } in to_run {
        let Some(node) = node else { continue };
        if let Err(failure) = survey.require_cpus(node, *untried_cpus) {
            problems.push(failure.hint("ask for fewer cores, or name another node"));
        } else if let Err(failure) = survey.require_cpus(node, *migrating_cpus) {
            problems.push(failure.hint("it moves with the cores that it runs with now: restart it first"));
        }
    }
    Ok(())
}

fn check_memory(cluster: &Cluster, all: &mut [Findings]) -> Result<()> {
    let survey = cluster.survey(Age::Any)?;
    let mut more_by_node: BTreeMap<String, u64> = BTreeMap::new();
    for Findings { node, memory_mib, more_memory_mib, problems, .. } in all {
        let Some(node) = node.as_ref().filter(|_| *more_memory_mib > 0) else { continue };
        *more_by_node.entry(node.clone()).or_default() += u64::from(*more_memory_mib) * MIB;
        let installed = survey.nodes.get(node).and_then(|node| node.memory).filter(|bytes| *bytes > 0);
        if let Some(installed) = installed.filter(|installed| u64::from(*memory_mib) * MIB > *installed) {
            let message = format!("{memory_mib} MiB is more memory than {node} has ({})", gib(installed));
            problems.push(Failure::new(Code::NoMemory, message));
        }
    }
    for (name, more) in more_by_node {
        let free = survey.nodes.get(&name).and_then(|node| Some(node.memory?.saturating_sub(node.memory_used?)));
        if let Some(free) = free.filter(|free| *free < more) {
            say::warn(
                "",
                format_args!("{name} has {} of memory free, and these records take {} more", gib(free), gib(more)),
            );
        }
    }
    Ok(())
}
