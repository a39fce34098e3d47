//! Whether a node can be stopped now, without harm to its cluster.

use std::fmt;

use clap::ValueEnum;
use pvepipe_record::k3s::Membership;
use pvepipe_record::{Code, Failure};

use super::health::{self, Gate};
use super::{apply, one_cluster};
use crate::cluster::{Cluster, Node, State};

/// The verb for which a node is stopped.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Occasion {
    /// It is drained, and comes back as it was
    Restart,
    /// It is only checked, before and afterwards
    Sync,
    /// It is drained and removed, and joins again as a blank node
    Replace,
    /// It is drained and removed
    Destroy,
    /// The same, but only for the records that `pve-vm strays` has added
    Prune,
    #[value(skip)]
    Upgrade,
}

impl Occasion {
    /// Whether the node's Node, member and password go.
    pub fn removes(self) -> bool {
        matches!(self, Self::Replace | Self::Destroy | Self::Prune)
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Destroy | Self::Prune)
    }
}

impl fmt::Display for Occasion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, PartialEq)]
pub enum Cost {
    /// There is no cluster yet, and the node is stopped as any VM is.
    NoCluster,
    None,
    /// The cluster has too few servers to do without this one, so its API is away meanwhile.
    Outage,
}

/// `others_in_turn` says that the other targets have their turns too, each with a check of its own, as in a plan.
pub fn check(cluster: &Cluster, node: &Node, occasion: Occasion, others_in_turn: bool) -> Result<Cost, Failure> {
    if cluster.hash().is_none() || (cluster.mark().is_none() && occasion.is_final()) {
        return Ok(Cost::NoCluster);
    }
    one_cluster::require_marked(cluster)?;
    // To remove a node that has gone its own way is the remedy for that.
    one_cluster::check(cluster.nodes.iter().filter(|other| !(other.is_target && occasion.removes())))?;
    if cluster.api.is_none() {
        // One that is running may be what gives a silent server its quorum.
        let all_answer = cluster.servers().all(|server| !matches!(server.state, State::Unknown(_)));
        let is_harmless = node.is_server() && !occasion.removes() && (all_answer || is_stopped(node));
        return if is_harmless { Ok(Cost::None) } else { Err(one_cluster::no_quorum(cluster)) };
    }
    if occasion == Occasion::Replace {
        node.k3s.iter().try_for_each(|k3s| apply::check_fit(cluster, node, k3s))?;
    }
    let is_excused = |other: &Node| other.is_target && (others_in_turn || occasion.is_final());
    let others = Vec::from_iter(cluster.servers().filter(|other| other.name != node.name));
    let staying = Vec::from_iter(others.iter().copied().filter(|other| !is_excused(other)));
    if !node.is_server() {
        return require_no_turn(cluster, &staying).map(|()| Cost::None);
    }
    // One that is sick takes less from the others, and must be mendable even though another is sick too.
    if cluster.is_voting(node) {
        require_no_turn(cluster, &staying)?;
        let exists = |other: &&&Node| !matches!(other.state, State::Missing) || cluster.member_for(other).is_some();
        staying.iter().filter(exists).try_for_each(|other| require_healthy(cluster, other, node))?;
    }
    if occasion == Occasion::Replace {
        staying.iter().try_for_each(|other| require_no_dead_member(cluster, other, node))?;
    }
    if may_vote(cluster, node) { check_quorum(cluster, node, occasion, &others, &is_excused) } else { Ok(Cost::None) }
}

fn require_no_turn(cluster: &Cluster, servers: &[&Node]) -> Result<(), Failure> {
    let Some((server, verb)) = servers.iter().find_map(|it| Some((it, cluster.turn_of(it)?))) else { return Ok(()) };
    let hint = format!("wait for it; if it has halted, finish it with {verb} -target {}", server.name);
    Err(Failure::new(Code::Conflict, format!("{} has its turn in the {verb}", server.name)).hint(hint))
}

fn is_stopped(node: &Node) -> bool {
    match &node.state {
        State::Missing | State::Off => true,
        State::Unknown(_) => false,
        State::Probed(host) => !host.is_running(),
    }
}

/// A server whose API is sick may still vote in etcd, and so may one that SSH does not reach.
fn may_vote(cluster: &Cluster, node: &Node) -> bool {
    let has_a_voter = cluster.member_for(node).is_some_and(|member| !member.is_learner);
    has_a_voter && !is_stopped(node) && (node.host().is_none() || cluster.is_member(node))
}

/// etcd would not take the rebuilt server back.
fn require_no_dead_member(cluster: &Cluster, other: &Node, node: &Node) -> Result<(), Failure> {
    if cluster.member_for(other).is_none() || cluster.is_voting(other) {
        return Ok(());
    }
    let message = format!("{} could not join again while {} is down", node.name, other.name);
    let hint = format!("mend that one; or remove it with destroy -target {}, and apply afterwards", other.name);
    Err(Failure::new(Code::Unhealthy, message).hint(hint))
}

fn require_healthy(cluster: &Cluster, other: &Node, node: &Node) -> Result<(), Failure> {
    let Some(problem) = health::problem(cluster, other, Gate::Ready) else { return Ok(()) };
    let hint = match cluster.membership(other) {
        Membership::Blank if cluster.member_for(other).is_none() => "apply first, so that it joins".into(),
        _ => format!("mend that server first, or rebuild it with replace -target {}", other.name),
    };
    let message = format!("{} stays up, as {} is not healthy: {problem}", node.name, other.name);
    Err(Failure::new(Code::Unhealthy, message).hint(hint))
}

fn check_quorum(
    cluster: &Cluster,
    node: &Node,
    occasion: Occasion,
    others: &[&Node],
    is_excused: &dyn Fn(&Node) -> bool,
) -> Result<Cost, Failure> {
    // Where several go for good, the last of them is the hardest to spare.
    let goes_too = |other: &Node| occasion.is_final() && other.is_target;
    let going = others.iter().filter(|other| goes_too(other) && cluster.member_for(other).is_some()).count();
    let voters = cluster.voters().saturating_sub(going);
    let staying = others.iter().filter(|it| !goes_too(it) && (cluster.is_voting(it) || is_excused(it))).count();
    if staying > voters / 2 {
        return Ok(Cost::None);
    }
    if voters <= 2 && !occasion.removes() {
        return Ok(Cost::Outage);
    }
    let message = format!("without {}, {staying} of {voters} etcd members would be up, which is no quorum", node.name);
    let hint = match occasion.is_final() {
        true => "keep two healthy servers at least, or destroy the whole cluster, without -target",
        false => {
            "have three healthy servers first; or take a backup, and follow \"Restore a backup\" in the manual's k3s.md"
        }
    };
    Err(Failure::new(Code::K3sNoQuorum, message).hint(hint))
}
