//! Space and memory. Thin storage and overcommitted memory make a shortfall a risk rather than a failure.

use std::collections::BTreeMap;

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::GIB;
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Failure};

use crate::rehearsal::Rehearsal;

/// Below this, even thin storage is full.
const NOTHING: u64 = 1 << 20;

fn gib(bytes: u64) -> String {
    format!("{:.1} GiB", bytes as f64 / GIB as f64)
}

pub fn check(cluster: &Cluster, rehearsals: &mut [Rehearsal]) -> Result<()> {
    // By storage: its node and id, the bytes, and who wants them.
    let mut space: BTreeMap<String, (String, String, u64, Vec<usize>)> = BTreeMap::new();
    let mut memory: BTreeMap<String, u64> = BTreeMap::new();
    let survey = cluster.survey(Age::Any)?;
    for (index, Rehearsal { needs, problems, .. }) in rehearsals.iter_mut().enumerate() {
        let Some(node) = &needs.node else { continue };
        for (storage, bytes) in &needs.space {
            let (_, _, total, wanting) = space.entry(cluster.storage_key(node, storage)?).or_insert((
                node.clone(),
                storage.clone(),
                0,
                Vec::new(),
            ));
            *total += bytes;
            wanting.push(index);
        }
        *memory.entry(node.clone()).or_default() += u64::from(needs.more_memory_mib) << 20;
        let installed = survey.nodes.get(node).and_then(|node| node.memory).filter(|bytes| *bytes > 0);
        if let Some(installed) =
            installed.filter(|installed| needs.more_memory_mib > 0 && u64::from(needs.memory_mib) << 20 > *installed)
        {
            problems.push(Failure::new(
                Code::NoMemory,
                format!("{} MiB is more memory than {node} has ({})", needs.memory_mib, gib(installed)),
            ));
        }
    }
    for (node, id, wanted, wanting) in space.into_values() {
        let storages = cluster.storages(&node)?;
        let Some((kind, free)) = storages
            .get(&id)
            .filter(|storage| storage.active)
            .and_then(|storage| Some((&storage.kind, storage.free_bytes?)))
        else {
            continue;
        };
        let message = format!("storage {id} on {node} has {} free, and these records take {}", gib(free), gib(wanted));
        if free < NOTHING || (free < wanted && kind == "lvm") {
            let failure = Failure::new(Code::NoSpace, message)
                .hint(format!("`pvesm list {id}` on {node} shows what could go; or name another storage"));
            wanting.into_iter().for_each(|index| rehearsals[index].problems.push(failure.clone()));
        } else if free < wanted {
            say::warn("", format_args!("{message}; that works only on thin storage, and until the disks fill"));
        }
    }
    for (name, wanted) in memory {
        let free = survey.nodes.get(&name).and_then(|node| Some(node.memory?.saturating_sub(node.memory_used?)));
        if let Some(free) = free.filter(|free| *free < wanted) {
            say::warn(
                "",
                format_args!("{name} has {} of memory free, and these records take {} more", gib(free), gib(wanted)),
            );
        }
    }
    Ok(())
}
