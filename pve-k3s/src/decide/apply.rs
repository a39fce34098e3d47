//! What `apply` does with each node. It never restarts a member, and never founds while there may be a cluster.

use std::net::IpAddr;

use pvepipe_record::k3s::{K3s, Membership};
use pvepipe_record::{Code, Failure};

use super::health::{self, Gate};
use super::{agreement, one_cluster, refusal};
use crate::cluster::{Cluster, Node, State, names};
use crate::host::{Entry, Host, Installer, Service};

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Found,
    /// Install what is missing, and start k3s unless it is starting already.
    Join,
    /// The same for the only server, which has the cluster already: it has just founded it, or was restored.
    Resume,
    /// It is a member, and not healthy yet.
    Await,
    Nothing,
    Refuse(Failure),
}

/// One verdict for each node, or one refusal for all.
pub fn decide(cluster: &Cluster, adopt: bool) -> Result<Vec<Verdict>, Failure> {
    one_cluster::check(cluster.nodes.iter())?;
    let is_installed_by_us = |node: &Node| node.ca().is_some() && !cluster.is_adopted(node);
    if cluster.hash().is_some() && cluster.mark().is_none() && !adopt && !cluster.nodes.iter().any(is_installed_by_us) {
        let members = names(cluster.nodes.iter().filter(|node| node.ca().is_some()));
        let hint = "apply -adopt marks the VMs as that cluster's, and changes no member";
        return Err(refusal(format!("others have installed k3s on {members}"), hint));
    }
    let first = match cluster.hash() {
        None => Some((founder(cluster)?, Verdict::Found)),
        Some(_) if cluster.api.is_some() => None,
        Some(_) => Some((only_server(cluster).ok_or_else(|| one_cluster::no_quorum(cluster))?, Verdict::Resume)),
    };
    let verdict = |node: &Node| match &first {
        Some((first, verdict)) if first.name == node.name => verdict.clone(),
        _ => judge(cluster, node).unwrap_or_else(Verdict::Refuse),
    };
    let mut verdicts: Vec<_> = cluster.nodes.iter().map(verdict).collect();
    hold_servers_back(cluster, &mut verdicts);
    Ok(verdicts)
}

/// Every run picks the same one.
fn founder(cluster: &Cluster) -> Result<&Node, Failure> {
    if let Some((node, reason)) = cluster.nodes.iter().find_map(|node| Some((node, node.silence()?))) {
        let message = format!("nothing is founded while {} may have a cluster: {reason}", node.name);
        return Err(Failure::new(Code::Unreachable, message).hint("bring that node back, then run again"));
    }
    if let Some(node) = cluster.nodes.iter().find(|node| cluster.membership(node) == Membership::Foreign) {
        return Err(foreign(node).context("nothing is founded"));
    }
    let has_begun = |node: &Node| node.host().is_some_and(|host| host.entry == Some(Entry::Founds));
    let first = cluster.servers().min_by_key(|node| (!has_begun(node), !node.is_primary, &node.name));
    let first = first.ok_or_else(|| refusal("no record is a server's", "give one the role `server`"))?;
    if !first.is_target {
        let hint = format!("add -target {}, or leave -target out", first.name);
        return Err(refusal(format!("the cluster is founded on {}, which is no target", first.name), hint));
    }
    first.host().iter().try_for_each(|host| check_etcd_disk(first, host))?;
    Ok(first)
}

/// The one server that has the cluster, while all others are seen to have none. Starting it can found nothing.
fn only_server(cluster: &Cluster) -> Option<&Node> {
    let has_it = |host: &Host| host.has_etcd || (host.is_running() && !host.is_blank());
    let may_have_it = |node: &&Node| node.silence().is_some() || node.host().is_some_and(has_it);
    let [only] = Vec::from_iter(cluster.servers().filter(may_have_it))[..] else { return None };
    let host = only.host().filter(|host| host.installer == Installer::Us)?;
    let is_founding = host.is_running() && host.entry == Some(Entry::Founds);
    let is_restored = host.has_etcd && host.entry.is_none();
    (only.is_target && (is_founding || is_restored)).then_some(only)
}

fn foreign(node: &Node) -> Failure {
    let hint = format!("uninstall it, or rebuild the node with replace -target {}", node.name);
    refusal(format!("{} has a k3s that others installed, and that is no member", node.name), hint)
}

fn replace(node: &Node, cause: &str) -> Failure {
    refusal(format!("{} {cause}", node.name), format!("replace -target {}", node.name))
}

/// For a node whose VM is stopped, or does not answer.
pub fn unprobed(node: &Node) -> Failure {
    let message = format!("{} cannot be probed: {}", node.name, node.silence().unwrap_or_default());
    Failure::new(Code::Unreachable, message)
        .hint(format!("bring it back, or rebuild it with replace -target {}", node.name))
}

fn judge(cluster: &Cluster, node: &Node) -> Result<Verdict, Failure> {
    let host = match &node.state {
        State::Probed(host) => host,
        State::Missing => return Ok(Verdict::Nothing),
        State::Off | State::Unknown(_) => return Err(unprobed(node)),
    };
    let stopped = || {
        let unit = host.unit.as_deref().unwrap_or("k3s");
        let hint = format!("run systemctl enable --now {unit} there, or replace -target {}", node.name);
        refusal(format!("k3s is stopped on {}, and apply starts no member", node.name), hint)
    };
    match cluster.membership(node) {
        // The first server is not up yet, and will tell.
        Membership::Unknown => Ok(Verdict::Await),
        Membership::Voter | Membership::Agent if !host.is_running() => Err(stopped()),
        Membership::Voter | Membership::Agent => {
            Ok(health::problem(cluster, node, gate(cluster)).map_or(Verdict::Nothing, |_| Verdict::Await))
        }
        _ if host.installer == Installer::Others => Err(foreign(node)),
        Membership::Foreign => Err(replace(node, "has a database, and no CA")),
        Membership::Outside if host.service == Service::Disabled => Err(replace(node, "has left the cluster")),
        // It may have been added since the speaker listed the members.
        Membership::Outside if host.has_etcd && host.is_running() => Ok(Verdict::Await),
        Membership::Outside if host.has_etcd && cluster.own_member(node).is_none() => {
            Err(replace(node, "has a database that the cluster does not know, so it must not start"))
        }
        Membership::Blank | Membership::Outside => check_join(cluster, node, host).map(|()| Verdict::Join),
    }
}

fn check_join(cluster: &Cluster, node: &Node, host: &Host) -> Result<(), Failure> {
    if node.is_server() && cluster.member_for(node).is_some() && cluster.own_member(node).is_none() {
        return Err(replace(node, "has lost its database, and etcd still has its old member"));
    }
    if cluster.has_password_of(node) && !host.has_password {
        return Err(replace(node, "was rebuilt, and the cluster still has its old node password"));
    }
    check_etcd_disk(node, host)?;
    node.k3s.iter().try_for_each(|k3s| check_fit(cluster, node, k3s))
}

pub fn check_etcd_disk(node: &Node, host: &Host) -> Result<(), Failure> {
    if host.has_etcd_disk || !node.k3s.as_ref().is_some_and(|k3s| k3s.etcd_disk) {
        return Ok(());
    }
    Err(refusal(
        format!(
            "{} has no disk mounted at /var/lib/rancher/k3s/server/db, so etcd would land on its root disk",
            node.name
        ),
        "mount the etcd disk there, as baseline = \"cloud-init\" does at a first boot, or set etcd_disk_gib = 0",
    ))
}

/// Whether a node that joins with this record would fit the servers that are up.
pub fn check_fit(cluster: &Cluster, node: &Node, k3s: &K3s) -> Result<(), Failure> {
    let versions = cluster.servers().filter(|server| cluster.is_voting(server)).filter_map(|it| cluster.version_of(it));
    // In an upgrade that has halted, a server goes with the newest, and an agent must not be ahead of any.
    let version = if node.is_server() { versions.max() } else { versions.min() };
    if let Some(version) = version.filter(|version| *version != k3s.version) {
        let message = format!("{} would get {}, and the servers run {version}", node.name, k3s.version);
        return Err(refusal(message, format!("run upgrade first, or set k3s_version to {version}")));
    }
    if node.is_server() { agreement::check(cluster, k3s) } else { Ok(()) }
}

/// etcd takes no new member while one of its own is down.
fn hold_servers_back(cluster: &Cluster, verdicts: &mut [Verdict]) {
    let is_down = |(node, verdict): &(&Node, &Verdict)| {
        let is_awaited = node.is_target && matches!(verdict, Verdict::Await | Verdict::Join);
        let is_missed = cluster.member_for(node).is_some() && !cluster.is_voting(node) && !is_awaited;
        node.is_server() && (node.silence().is_some() || is_missed)
    };
    let down = names(cluster.nodes.iter().zip(&*verdicts).filter(is_down).map(|(node, _)| node));
    for (node, verdict) in cluster.nodes.iter().zip(verdicts) {
        if node.is_server() && *verdict == Verdict::Join && !down.is_empty() {
            let message = format!("{} cannot join while another server is down: {down}", node.name);
            *verdict = Verdict::Refuse(refusal(message, "mend or replace that one, then run again"));
        }
    }
}

/// What `apply` waits for.
pub fn gate(cluster: &Cluster) -> Gate {
    let wanted = || cluster.servers().find_map(|server| server.k3s.as_ref()).map(agreement::Flags::of_record);
    let has_no_cni = agreement::running_flags(cluster).or_else(wanted).is_some_and(|flags| flags.has_no_cni());
    if has_no_cni { Gate::Registered } else { Gate::Ready }
}

/// The address of a server, other than the node itself, through which it can join.
pub fn way_in(cluster: &Cluster, node: &Node) -> Option<IpAddr> {
    let voters = cluster.servers().filter(|server| server.name != node.name && cluster.is_voting(server));
    voters.min_by_key(|server| (!server.is_primary, &server.name))?.address
}

/// The entry that a member should have instead of its own. A founder that lost its database would found again, and a
/// server that is gone lets nobody in.
pub fn better_entry(cluster: &Cluster, node: &Node) -> Option<Entry> {
    let host = node.host().filter(|host| host.installer == Installer::Us && cluster.is_member(node))?;
    let is_good =
        matches!(host.entry, Some(Entry::Joins(at)) if cluster.members().iter().any(|member| member.is_at(at)));
    way_in(cluster, node).filter(|_| !is_good).map(Entry::Joins)
}
