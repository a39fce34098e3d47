//! The nodes and their cluster, as a survey has found them. The decisions read nothing else.

use std::net::IpAddr;

use pvepipe_record::k3s::{Finding, K3s, Membership, Role, Version};

use crate::host::{Entry, Host, Installer, Member, Service};
use crate::kubernetes::{Api, KubeNode, TURN, password_secret};

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub nodes: Vec<Node>,
    /// `None` where no server has quorum.
    pub api: Option<Api>,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// Its record's.
    pub name: String,
    /// The one that it first booted with, and so the one that it registers with.
    pub node_name: String,
    pub address: Option<IpAddr>,
    pub role: Role,
    pub is_primary: bool,
    /// This run acts on it. The others are only looked at.
    pub is_target: bool,
    /// The hash in its VM's mark.
    pub mark: Option<String>,
    /// A VM that the variables no longer name has none.
    pub k3s: Option<K3s>,
    pub state: State,
}

#[derive(Clone, Debug)]
pub enum State {
    /// Its VM does not exist, or has never booted.
    Missing,
    /// Its VM is stopped.
    Off,
    /// It could not be probed, for this reason. That never counts as blank.
    Unknown(String),
    Probed(Box<Host>),
}

impl Node {
    pub fn host(&self) -> Option<&Host> {
        match &self.state {
            State::Probed(host) => Some(host),
            _ => None,
        }
    }

    pub fn set_entry(&mut self, entry: Entry) {
        if let State::Probed(host) = &mut self.state {
            host.entry = Some(entry);
        }
    }

    pub fn is_server(&self) -> bool {
        self.role == Role::Server
    }

    pub fn ca(&self) -> Option<&str> {
        self.host()?.ca.as_deref()
    }

    /// etcd's members, if it is a server that has quorum.
    pub fn members(&self) -> Option<&[Member]> {
        self.host()?.members.as_deref()
    }

    /// Why it could not be probed, if its VM may have something of a cluster.
    pub fn silence(&self) -> Option<&str> {
        match &self.state {
            State::Off => Some("its VM is stopped"),
            State::Unknown(reason) => Some(reason),
            State::Missing | State::Probed(_) => None,
        }
    }
}

impl Cluster {
    pub fn servers(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_server())
    }

    pub fn mark(&self) -> Option<&str> {
        self.nodes.iter().find_map(|node| node.mark.as_deref())
    }

    /// The marks' hash, or else that of the CA that a node has.
    pub fn hash(&self) -> Option<&str> {
        self.mark().or_else(|| self.nodes.iter().find_map(Node::ca))
    }

    /// The index of the server that speaks for the cluster. It has quorum, and if possible is not about to be stopped.
    pub fn speaker(&self) -> Option<usize> {
        let can_speak = |(_, node): &(usize, &Node)| node.members().is_some() && node.ca() == self.hash();
        let speakers = self.nodes.iter().enumerate().filter(can_speak);
        speakers.min_by_key(|(_, node)| (node.is_target, !node.is_primary, &node.name)).map(|(index, _)| index)
    }

    pub fn members(&self) -> &[Member] {
        self.speaker().and_then(|speaker| self.nodes[speaker].members()).unwrap_or_default()
    }

    pub fn voters(&self) -> usize {
        self.members().iter().filter(|member| !member.is_learner).count()
    }

    /// Others may have registered it under another name than its VM's.
    pub fn kube_node(&self, node: &Node) -> Option<&KubeNode> {
        let all = &self.api.as_ref()?.nodes;
        let is_named_otherwise = |listed: &&KubeNode| {
            node.address.is_some()
                && listed.address() == node.address
                && self.nodes.iter().all(|other| other.node_name != listed.name())
        };
        all.iter().find(|listed| listed.name() == node.node_name).or_else(|| all.iter().find(is_named_otherwise))
    }

    pub fn registered_name<'a>(&'a self, node: &'a Node) -> &'a str {
        self.kube_node(node).map_or(&node.node_name, KubeNode::name)
    }

    /// The member with the node's name or address. It may be from before the node was rebuilt.
    pub fn member_for(&self, node: &Node) -> Option<&Member> {
        let is_for_it = |member: &&Member| {
            member.node_name() == self.registered_name(node) || node.address.is_some_and(|at| member.is_at(at))
        };
        self.members().iter().find(is_for_it)
    }

    /// The member that the node's k3s is now. One that is being added has no name yet.
    pub fn own_member(&self, node: &Node) -> Option<&Member> {
        let own_name = node.host()?.member.as_ref()?;
        self.member_for(node).filter(|member| member.name == *own_name || member.name.is_empty())
    }

    pub fn has_password_of(&self, node: &Node) -> bool {
        self.api.as_ref().is_some_and(|api| api.secrets.contains(&password_secret(self.registered_name(node))))
    }

    /// The verb of the roll in which it has its turn.
    pub fn turn_of(&self, node: &Node) -> Option<&str> {
        self.kube_node(node)?.annotation(TURN)
    }

    pub fn membership(&self, node: &Node) -> Membership {
        let Some(host) = node.host() else {
            return if node.silence().is_some() { Membership::Unknown } else { Membership::Blank };
        };
        let is_ours = host.ca.is_some() && node.ca() == self.hash() && !host.has_sqlite;
        let is_registered = self.kube_node(node).is_some();
        let votes = host.has_etcd && self.own_member(node).is_some_and(|member| !member.is_learner);
        match node.role {
            _ if host.is_blank() => Membership::Blank,
            _ if !is_ours => Membership::Foreign,
            _ if self.api.is_none() => Membership::Unknown,
            Role::Server if votes => Membership::Voter,
            Role::Agent if is_registered && host.has_password => Membership::Agent,
            _ => Membership::Outside,
        }
    }

    pub fn is_member(&self, node: &Node) -> bool {
        matches!(self.membership(node), Membership::Voter | Membership::Agent)
    }

    /// Whether it is a server that counts towards quorum now, by its own word.
    pub fn is_voting(&self, node: &Node) -> bool {
        node.members().is_some() && self.membership(node) == Membership::Voter
    }

    /// Whether it is a member that others have installed. Its unit's arguments would beat our config.
    pub fn is_adopted(&self, node: &Node) -> bool {
        node.host().is_some_and(|host| host.installer == Installer::Others)
    }

    /// The release that its data may have been written by.
    pub fn version_of(&self, node: &Node) -> Option<Version> {
        let running = self.kube_node(node).and_then(KubeNode::version);
        match node.host() {
            // The program's file has been changed, and has not run yet.
            Some(host) if host.is_restart_due && host.service == Service::Active => running.or(host.installed),
            Some(host) if !host.is_blank() => running.max(host.installed),
            _ => running,
        }
    }

    pub fn finding(&self, node: &Node) -> Finding {
        let running = self.kube_node(node).and_then(KubeNode::version);
        let version = running.or_else(|| node.host()?.installed).filter(|_| self.membership(node) != Membership::Blank);
        Finding {
            membership: self.membership(node),
            version: version.map(|version| version.to_string()),
            cluster: self.hash().map(str::to_owned),
        }
    }
}

/// Their names, for a message.
pub fn names<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> String {
    Vec::from_iter(nodes.into_iter().map(|node| node.name.as_str())).join(", ")
}
