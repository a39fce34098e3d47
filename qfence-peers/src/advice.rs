//! What works, but is probably not what was meant.

use std::collections::BTreeMap;

use pvepipe_record::ssh_keys;

use crate::topology::{Topology, needs_a_zone};
use crate::variables::Variables;

pub fn warnings(topology: &Topology, variables: &Variables) -> Vec<String> {
    let mut warnings = Vec::from_iter(even_count(topology));
    warnings.extend(distant_gateway(topology, variables));
    warnings.extend(unreachable_repo(variables));
    if ssh_keys::lines(&variables.ssh_authorized_keys).is_empty() {
        warnings.push("ssh_authorized_keys is empty: nobody will be able to log in to bring the keyring".into());
    }
    warnings
}

fn even_count(topology: &Topology) -> Option<String> {
    let count = topology.members.len();
    let fewer = count - 1;
    count
        .is_multiple_of(2)
        .then(|| format!("{count} voters is an even number: it survives no more losses than {fewer}"))
}

/// `found` is the node of each VM that exists, by its name. The other voters count as where the variables put them.
pub fn shared_nodes(topology: &Topology, found: &BTreeMap<String, String>) -> Vec<String> {
    let mut by_node = BTreeMap::<&str, Vec<&str>>::new();
    for member in &topology.members {
        if let Some(node) = found.get(&member.name()).or(member.node.as_ref()) {
            by_node.entry(node).or_default().push(&member.id);
        }
    }
    let count = topology.members.len();
    let warning = |(node, ids): (&str, Vec<&str>)| {
        let loss = if count - ids.len() > count / 2 { "takes them all down" } else { "breaks quorum" };
        format!("{} share the Proxmox node {node}: losing {node} {loss}", ids.join(" and "))
    };
    by_node.into_iter().filter(|(_, ids)| ids.len() > 1).map(warning).collect()
}

fn distant_gateway(topology: &Topology, variables: &Variables) -> Vec<String> {
    let Some(gateway) = variables.gateway.filter(|gateway| !needs_a_zone(*gateway)) else { return Vec::new() };
    let made = topology.members.iter().filter(|member| member.create);
    made.filter_map(|member| Some((&member.id, member.address.filter(|net| !net.contains(&gateway))?.trunc())))
        .map(|(id, network)| format!("the gateway {gateway} is outside {id}'s network, {network}"))
        .collect()
}

fn unreachable_repo(variables: &Variables) -> Option<String> {
    let url = variables.qfence_repo_url.as_deref()?;
    let open = ["https://", "http://", "git://"].iter().any(|scheme| url.starts_with(scheme));
    (!open && !variables.qfence_repo_private).then(|| {
        "a new VM has neither your SSH key nor your files to clone qfence_repo_url with: set qfence_repo_private = true"
            .into()
    })
}
