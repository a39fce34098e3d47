//! Whether the nodes are one cluster, and whether that can be asked.

use std::collections::BTreeMap;

use pvepipe_record::{Code, Failure};

use super::refusal;
use crate::cluster::{Cluster, Node, names};

const NOTHING_IS_WIPED: &str =
    "nothing was changed: keep the nodes that hold your data, and rebuild each of the others with replace -target NAME";

/// Refuses nodes that belong to more than one cluster.
pub fn check<'a>(nodes: impl Iterator<Item = &'a Node> + Clone) -> Result<(), Failure> {
    let on_sqlite: Vec<_> = nodes.clone().filter(|node| node.host().is_some_and(|host| host.has_sqlite)).collect();
    if !on_sqlite.is_empty() {
        let message = format!("k3s keeps a cluster of its own in SQLite on {}", names(on_sqlite));
        return Err(refusal(
            message,
            "nothing was changed: restart that k3s with --cluster-init to move it to etcd, or rebuild the node with replace -target NAME",
        ));
    }
    let mut by_hash: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for node in nodes.clone() {
        let of_ca = node.ca().map(|ca| (ca, node.name.clone()));
        let of_mark = node.mark.as_deref().filter(|mark| Some(*mark) != node.ca());
        for (hash, holder) in of_ca.into_iter().chain(of_mark.map(|mark| (mark, format!("the mark of {}", node.name))))
        {
            by_hash.entry(hash).or_default().push(holder);
        }
    }
    if by_hash.len() > 1 {
        let sides = Vec::from_iter(by_hash.iter().map(|(hash, holders)| format!("{hash} on {}", holders.join(", "))));
        return Err(refusal(format!("there is more than one k3s cluster: {}", sides.join("; ")), NOTHING_IS_WIPED));
    }
    // A founder that has lost its database can begin again under the same CA.
    let with_quorum: Vec<_> = nodes.filter_map(|node| Some((node, node.members()?))).collect();
    for (node, members) in &with_quorum {
        let is_apart = |(_, theirs): &&(&Node, &[_])| !theirs.iter().any(|member| members.contains(member));
        let apart: Vec<_> = with_quorum.iter().filter(is_apart).map(|(other, _)| *other).collect();
        if !apart.is_empty() {
            let message =
                format!("there is more than one etcd cluster: {} is not in that of {}", node.name, names(apart));
            return Err(refusal(message, NOTHING_IS_WIPED));
        }
    }
    Ok(())
}

/// For a cluster of which no server has quorum.
pub fn no_quorum(cluster: &Cluster) -> Failure {
    let state = |server: &Node| {
        let reason = match server.host() {
            None => server.silence().unwrap_or("it has no VM yet"),
            Some(host) if host.is_blank() => "it is blank",
            Some(host) if !host.is_running() => "its k3s is stopped",
            Some(host) if host.members.is_some() => "its API does not list the nodes",
            Some(_) => "its API is not ready",
        };
        format!("\n{}: {reason}", server.name)
    };
    let strays = cluster.nodes.iter().filter(|node| node.k3s.is_none() && node.mark.is_some());
    let strays = strays.map(|stray| format!("\n{} is marked as the cluster's, and no record names it", stray.name));
    let states: String = cluster.servers().map(state).chain(strays).collect();
    Failure::new(Code::K3sNoQuorum, format!("no server has quorum, and a second cluster is never founded{states}"))
}

/// For a verb that works on a cluster which `apply` has made or adopted.
pub fn require_marked(cluster: &Cluster) -> Result<(), Failure> {
    let refuse =
        || refusal("no VM's mark names a k3s cluster", "apply first; for a k3s that others installed, with -adopt");
    cluster.mark().map(drop).ok_or_else(refuse)
}
