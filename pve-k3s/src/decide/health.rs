//! The gate: what still keeps a node from counting as healthy.

use pvepipe_record::k3s::Membership;

use crate::cluster::{Cluster, Node};
use crate::host::Service;

#[derive(Clone, Copy, PartialEq)]
pub enum Gate {
    /// It is a member. That is all that a node can be before a CNI arrives.
    Registered,
    Ready,
}

/// `None` for a healthy node.
pub fn problem(cluster: &Cluster, node: &Node, gate: Gate) -> Option<String> {
    let Some(host) = node.host() else { return Some(node.silence().unwrap_or("it has no VM yet").into()) };
    let kube_node = cluster.kube_node(node);
    let running = kube_node.and_then(|kube_node| kube_node.version());
    let problem = match cluster.membership(node) {
        _ if !host.is_running() && host.is_blank() => "it is blank",
        Membership::Foreign => "its k3s is not this cluster's",
        _ if !host.is_running() => "its k3s is stopped",
        _ if host.service == Service::Starting => "its k3s has not finished starting",
        _ if node.is_server() && host.members.is_none() => "its API is not ready",
        Membership::Unknown => "no server has quorum",
        Membership::Blank | Membership::Outside if node.is_server() => "it does not vote in etcd",
        _ if kube_node.is_none() || !cluster.is_member(node) => "it has not registered",
        _ if host.installed.is_some() && running != host.installed && !host.is_restart_due => {
            "its kubelet does not report the installed version"
        }
        _ if gate == Gate::Ready && !kube_node.is_some_and(|kube_node| kube_node.is_ready()) => "it is not Ready",
        _ => return None,
    };
    Some(problem.into())
}
