//! Whether another VM has an address or a MAC that a record's VM is about to get.

use std::collections::HashMap;

use pvepipe_cluster::Cluster;
use pvepipe_decide::plan::claims::{self, Claim, in_use};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, parallel_map};
use pvepipe_record::{Code, Failure};

use crate::findings::Findings;

/// No listing has addresses, so this reads every VM. That is why it is done only when an address is new.
pub fn check(cluster: &Cluster, all: &mut [Findings]) -> Result<()> {
    let mut wanted: HashMap<Claim, Vec<usize>> = HashMap::new();
    for (index, findings) in all.iter().enumerate() {
        findings.claims.iter().for_each(|claim| wanted.entry(claim.clone()).or_default().push(index));
    }
    if wanted.is_empty() {
        return Ok(());
    }
    for (claim, claimants) in &wanted {
        for pair in claimants.windows(2) {
            let message = format!("the record {} has {claim} too", all[pair[0]].record.label());
            let hint = "give each its own. A clone has its template's address unless its record gives one, or `dhcp`";
            all[pair[1]].problems.push(Failure::new(Code::AddressTaken, message).hint(hint));
        }
    }

    let survey = cluster.survey(Age::Any)?;
    let others = survey.vms().filter(|guest| !guest.is_template && survey.is_online(&guest.node));
    // Eight calls are in flight at most. With more threads, the next is ready while an answer is looked through.
    let holders = parallel_map(others, 12, |guest| -> Result<_> {
        let vm = cluster.read(&guest.node, guest.vmid)?;
        Ok(vm.filter(|vm| in_use(vm).iter().any(|claim| wanted.contains_key(claim))))
    });
    for holder in holders {
        let Some(holder) = holder? else { continue };
        for claim in in_use(&holder) {
            for &index in wanted.get(&claim).into_iter().flatten() {
                let Findings { record, problems, .. } = &mut all[index];
                if holder.mark_for(record).is_none() {
                    problems.push(claims::taken(&claim, &holder));
                }
            }
        }
    }
    Ok(())
}
