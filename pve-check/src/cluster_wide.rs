//! The checks that look at all records together.

use std::collections::{BTreeSet, HashMap};

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::stack_tag;
use pvepipe_decide::plan::claims;
use pvepipe_filter::say;
use pvepipe_proxmox::shared::{Age, parallel_map};
use pvepipe_record::{Code, Failure, Record, targets};
use serde::Deserialize;

use crate::findings::Findings;
use crate::{addresses, capacity};

/// For each record, what it has that an earlier one has too.
pub fn clashes(records: &[Record]) -> Vec<Vec<Failure>> {
    let mut first = HashMap::new();
    let clashes_of = |record: &Record| {
        let name = record
            .name
            .iter()
            .map(|name| (Code::InvalidRecord, format!("the name {name} in stack {}", record.stack())));
        let vmid = record.vmid.map(|vmid| (Code::VmidTaken, format!("VMID {vmid}")));
        let addresses = record.nics.iter().flat_map(|nic| {
            let segment = claims::segment(nic.bridge.as_deref(), nic.vlan);
            nic.static_addresses().map(move |address| (Code::AddressTaken, format!("{} on {segment}", address.addr())))
        });
        let taken = name.chain(vmid).chain(addresses).filter_map(|(code, what)| {
            let earlier = first.insert(what.clone(), record.label())?;
            Some(Failure::new(code, format!("the record {earlier} has {what} too")).hint("give each record its own"))
        });
        taken.collect()
    };
    let mut all: Vec<Vec<_>> = records.iter().map(clashes_of).collect();
    for (index, message) in targets::rename_clashes(&Vec::from_iter(records)) {
        all[index].push(Failure::new(Code::InvalidRecord, message));
    }
    all
}

pub fn check(cluster: &Cluster, all: &mut [Findings]) {
    if !all.iter().any(|findings| findings.has_writes()) {
        return;
    }
    let is_plan = all.iter().any(|findings| findings.record.status.dry_run);
    let shared = [
        quorum(cluster, is_plan),
        capacity::check(cluster, all).err().map(Into::into),
        addresses::check(cluster, all).err().map(Into::into),
    ];
    for findings in all.iter_mut().filter(|findings| findings.has_writes()) {
        findings.problems.extend(shared.iter().flatten().cloned());
    }
}

#[derive(Deserialize)]
struct StatusRow {
    #[serde(default)]
    quorate: Option<u8>,
}

/// Only a login that may audit the cluster can ask. Any other learns it from its first write, which is a harmless one. A
/// plan sends no write, so it counts the nodes.
fn quorum(cluster: &Cluster, is_plan: bool) -> Option<Failure> {
    if !cluster.permissions().ok()?.has("/", "Sys.Audit") {
        let hint = "restore the quorum (`pvecm status`); if there is one all the same, add -allow no_quorum";
        return cluster.survey(Age::Any).ok()?.minority().filter(|_| is_plan).map(|failure| failure.hint(hint));
    }
    let rows: Vec<StatusRow> = cluster.api.get("/cluster/status", &[]).ok()?;
    rows.iter()
        .any(|row| row.quorate == Some(0))
        .then(|| Failure::new(Code::NoQuorum, "the cluster has no quorum, and takes no writes"))
}

/// `named` are the stack and name of every record, chosen or not.
pub fn warn_of_orphans(cluster: &Cluster, named: &[(String, String)], all: &[Findings]) {
    let Ok(survey) = cluster.survey(Age::Any) else { return };
    let named: BTreeSet<_> = named.iter().map(|(stack, name)| (stack.as_str(), name.as_str())).collect();
    let found: BTreeSet<_> = all.iter().filter_map(|findings| findings.vmid).collect();
    for stack in named.iter().map(|(stack, _)| *stack).collect::<BTreeSet<_>>() {
        let tag = stack_tag(stack);
        let unnamed = survey.vms().filter(|guest| {
            let is_named = guest.name.as_deref().is_some_and(|name| named.contains(&(stack, name)));
            guest.has_tag(&tag) && !is_named && !found.contains(&guest.vmid) && survey.is_online(&guest.node)
        });
        let marks = parallel_map(unnamed, 8, |guest| {
            Some((cluster.cached_vm(&guest.node, guest.vmid).ok()??.mark().ok()??, &guest.node))
        });
        for (mark, node) in
            marks.into_iter().flatten().filter(|(mark, _)| mark.stack == stack && !named.contains(&(stack, &mark.name)))
        {
            let (name, vmid) = (&mark.name, mark.vmid);
            say::warn(
                name,
                format_args!(
                    "VM {vmid} on {node} is in stack {stack}, but not among these records; it stays until `prune`, or `destroy -target {name}`"
                ),
            );
        }
    }
}
