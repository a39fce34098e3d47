//! Who the voters are, where they listen, and which of them these variables make.

use std::net::{IpAddr, SocketAddr};

use anyhow::{anyhow, bail};
use ipnet::IpNet;
use pvepipe_record::{Address, Qfence, Voter, names};

use crate::variables::{Sites, Variables};

#[derive(Debug)]
pub struct Member {
    pub id: String,
    pub voter: Voter,
    pub raft: SocketAddr,
    pub address: Option<IpNet>,
    pub create: bool,
    pub node: Option<String>,
    /// Only where it differs from `raft`.
    pub bind: Option<String>,
    pub ssh_endpoint: Option<String>,
}

impl Member {
    fn elsewhere(voter: Voter, id: &str, raft: SocketAddr) -> Self {
        Self { id: id.into(), voter, raft, address: None, create: false, node: None, bind: None, ssh_endpoint: None }
    }

    fn from_peer(voter: Voter, variable: &str, peer: &str) -> anyhow::Result<Self> {
        let (id, raft) = Qfence::peer(peer.trim()).map_err(|rule| anyhow!("{variable}: {peer:?} {rule}"))?;
        Ok(Self::elsewhere(voter, id, raft))
    }

    fn from_cidr(voter: Voter, variable: &str, id: &str, cidr: &str, port: u16) -> anyhow::Result<Self> {
        let Ok(Address::Static(net)) = cidr.trim().parse() else {
            bail!("{variable}: {cidr:?} is no address with a prefix length, such as 10.0.0.1/24");
        };
        if net.addr().is_ipv4() && net.prefix_len() < 31 && [net.network(), net.broadcast()].contains(&net.addr()) {
            bail!("{variable}: {net} is its network's first or last address, which no VM can have");
        }
        Ok(Self { address: Some(net), create: true, ..Self::elsewhere(voter, id, SocketAddr::new(net.addr(), port)) })
    }

    pub fn name(&self) -> String {
        format!("qfence-{}", self.id)
    }

    pub fn peer(&self) -> String {
        format!("{}={}", self.id, self.raft)
    }

    /// Maps are keyed by a voter's id, or by its VM's name.
    fn answers_to(&self, key: &str) -> bool {
        key == self.id || key == self.name()
    }
}

#[derive(Debug)]
pub struct Topology {
    /// Sorted by id.
    pub members: Vec<Member>,
}

impl Topology {
    /// Fails with every problem, each as `variable: cause`.
    pub fn new(variables: &Variables) -> Result<Self, Vec<String>> {
        let mut problems = variables.source_problems();
        let mut members = Vec::new();
        let mut complete = true;
        for member in sites(variables).into_iter().chain([witness(variables)]) {
            match member {
                Ok(member) => members.push(member),
                Err(problem) => {
                    complete = false;
                    problems.push(problem.to_string());
                }
            }
        }
        members.sort_by(|a, b| a.id.cmp(&b.id));
        let mut topology = Self { members };
        // With a voter missing, what refers to it would be refused for the wrong reason.
        if complete {
            problems.extend(topology.choose(variables));
            problems.extend(topology.place(variables));
            problems.extend(topology.address_problems(variables.gateway));
        }
        if problems.is_empty() { Ok(topology) } else { Err(problems) }
    }

    pub fn peers(&self) -> String {
        self.members.iter().map(Member::peer).collect::<Vec<_>>().join(",")
    }

    fn choose(&mut self, variables: &Variables) -> Vec<String> {
        let Some(chosen) = &variables.create_sites else { return Vec::new() };
        let mut ids = Vec::new();
        for site in self.members.iter_mut().filter(|member| member.voter == Voter::Site) {
            site.create &= chosen.contains(&site.id);
            ids.push(site.id.as_str());
        }
        let unknown = chosen.iter().filter(|id| !ids.contains(&id.as_str()));
        unknown
            .map(|id| format!("create_sites: {id:?} is not a site: the sites are {}", ids.join(", ")))
            .chain(chosen.is_empty().then(|| "create_sites: is empty: leave it out to make every site".into()))
            .collect()
    }

    fn place(&mut self, variables: &Variables) -> Vec<String> {
        let placement = variables.placement.iter().flatten();
        let ids = self.members.iter().map(|member| member.id.as_str()).collect::<Vec<_>>().join(", ");
        let keys = placement.clone().map(|(key, _)| ("placement", key));
        let mut problems: Vec<_> = keys
            .chain(variables.ssh_endpoints.keys().map(|key| ("ssh_endpoints", key)))
            .filter(|(_, key)| !self.members.iter().any(|member| member.answers_to(key)))
            .map(|(variable, key)| format!("{variable}: {key:?} is not a voter: the voters are {ids}"))
            .collect();
        for (key, endpoint) in &variables.ssh_endpoints {
            let broken = names::ssh_endpoint(endpoint).err();
            problems.extend(broken.map(|rule| format!("ssh_endpoints.{key}: {endpoint:?} {rule}")));
        }
        for member in &mut self.members {
            let own = |(key, value): (&String, &String)| member.answers_to(key).then(|| value.clone());
            let (node, endpoint) = (placement.clone().find_map(own), variables.ssh_endpoints.iter().find_map(own));
            member.node = node.or_else(|| variables.target_node.clone().filter(|_| member.create));
            member.ssh_endpoint = endpoint;
            if member.node.is_none() && member.create && variables.placement.is_some() {
                problems.push(format!("placement: {} has no node: add it, or set target_node", member.id));
            }
        }
        problems
    }

    fn address_problems(&self, gateway: Option<IpAddr>) -> Vec<String> {
        let mut problems = Vec::new();
        for (index, member) in self.members.iter().enumerate() {
            let (id, ip) = (&member.id, member.raft.ip());
            let earlier = &self.members[..index];
            // Host names know no case.
            if earlier.iter().any(|other| other.id.eq_ignore_ascii_case(id)) {
                problems.push(format!("two voters have the id {id}: give each its own"));
            }
            if let Some(other) = earlier.iter().find(|other| other.raft.ip().to_canonical() == ip.to_canonical()) {
                problems.push(format!("{} and {id} both have the address {ip}: give each its own", other.id));
            }
            if ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || needs_a_zone(ip) {
                problems.push(format!("{id}: the other voters could not reach it at {ip}: give it a routable address"));
            }
            match gateway {
                Some(gateway) if gateway == ip => problems.push(format!("gateway: {ip} is {id}'s own address")),
                Some(gateway) if member.create && gateway.is_ipv4() != ip.is_ipv4() => {
                    problems.push(format!("gateway: {gateway} is not of the same family as {id}'s address, {ip}"));
                }
                _ => {}
            }
        }
        problems
    }
}

pub fn needs_a_zone(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local())
}

fn sites(variables: &Variables) -> Vec<anyhow::Result<Member>> {
    let site = |(id, cidr): (&String, &String)| {
        Qfence::check_id(id).map_err(|rule| anyhow!("sites: {id:?} {rule}"))?;
        Member::from_cidr(Voter::Site, &format!("sites.{id}"), id, cidr, variables.raft_port())
    };
    let sites: Vec<_> = match &variables.sites {
        Sites::Addresses(addresses) => addresses.iter().map(site).collect(),
        Sites::Peers(peers) => peers.iter().map(|peer| Member::from_peer(Voter::Site, "sites", peer)).collect(),
    };
    if sites.is_empty() { vec![Err(anyhow!("sites: is empty: name every site"))] } else { sites }
}

fn witness(variables: &Variables) -> anyhow::Result<Member> {
    match (&variables.witness_ip, &variables.witness_peer) {
        (Some(cidr), None) => own_witness(variables, cidr),
        (None, Some(peer)) => Member::from_peer(Voter::Witness, "witness_peer", peer),
        _ => Err(anyhow!("give either witness_ip, to make the witness, or witness_peer, for one made elsewhere")),
    }
}

fn own_witness(variables: &Variables, cidr: &str) -> anyhow::Result<Member> {
    let id = variables.witness_id();
    Qfence::check_id(id).map_err(|rule| anyhow!("witness_id: {id:?} {rule}"))?;
    let mut witness = Member::from_cidr(Voter::Witness, "witness_ip", id, cidr, variables.raft_port())?;
    let Some(bind) = variables.witness_bind.as_deref().map(str::trim) else { return Ok(witness) };
    // The others must dial the port that it listens on.
    witness.raft.set_port(Qfence::bind_port(bind).map_err(|rule| anyhow!("witness_bind: {bind:?} {rule}"))?);
    match bind.parse::<SocketAddr>() {
        Ok(own) if own == witness.raft => {}
        Ok(other) if !other.ip().is_unspecified() => {
            bail!("witness_bind: the witness does not have the address {}: use witness_ip's", other.ip());
        }
        _ => witness.bind = Some(bind.into()),
    }
    Ok(witness)
}
