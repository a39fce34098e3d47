//! Probes the nodes, and keeps what is known of them up to date.

use std::collections::BTreeSet;
use std::time::Duration;

use pvepipe_filter::say;
use pvepipe_proxmox::Backoff;
use pvepipe_proxmox::shared::parallel_map;
use pvepipe_record::k3s::Role;
use pvepipe_record::{Action, Code, Failure, Phase, Power, Record};

use crate::cluster::{Cluster, Node, State};
use crate::decide::health::{self, Gate};
use crate::decide::one_cluster;
use crate::files::unit_name;
use crate::guest::{Guest, LOG, PROBE};
use crate::host::{Host, Service};
use crate::server::Server;

/// Each is an SSH connection.
const MOST_AT_ONCE: usize = 32;
const BLIP: Duration = Duration::from_secs(15);
const SECOND_TRY: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Limits {
    pub jobs: usize,
    /// For each wait: a join, a drain, a gate.
    pub timeout: Duration,
}

/// The nodes are in the order of the records, with the peers after them.
pub struct Survey {
    pub cluster: Cluster,
    pub limits: Limits,
    /// `None` for a node that is not to be asked.
    guests: Vec<Option<Guest>>,
    /// The nodes that have answered in this run. To ask one of the others again would only cost the wait for ssh.
    heard: BTreeSet<usize>,
}

impl Survey {
    pub fn take(records: &[Record], peers: &[Record], is_target: impl Fn(&Record) -> bool, limits: Limits) -> Self {
        let is_new = |peer: &&Record| records.iter().all(|record| record.full_name() != peer.full_name());
        let all = Vec::from_iter(records.iter().chain(peers.iter().filter(is_new)));
        let user = all.iter().find_map(|record| record.cloud_init.as_ref()?.user.as_deref());
        let mut survey = Self { cluster: Cluster::default(), limits, guests: Vec::new(), heard: BTreeSet::new() };
        for (index, record) in all.iter().enumerate() {
            let (state, guest) = match state_by_record(record) {
                Some(state) => (state, None),
                None => reach(record, user),
            };
            survey.cluster.nodes.push(node_of(record, index < records.len() && is_target(record), state));
            survey.guests.push(guest);
        }
        survey.refresh(&Vec::from_iter(0..all.len()));
        survey.sit_out_an_election();
        survey.find_the_unnamed(&all, user);
        survey
    }

    /// For some seconds after etcd's leader has died, a cluster looks as if it had lost quorum.
    fn sit_out_an_election(&mut self) {
        let is_active = |server: &&Node| server.host().is_some_and(|host| host.service == Service::Active);
        let could_elect = self.cluster.servers().filter(is_active).count() > self.cluster.servers().count() / 2;
        let pauses = Backoff::retries(self.limits.timeout.min(BLIP));
        while could_elect && self.cluster.api.is_none() && pauses.pause() {
            self.refresh_with_servers(&[]);
        }
    }

    pub fn has_answered(&self, index: usize) -> bool {
        self.heard.contains(&index)
    }

    /// A VM that the variables no longer name has no address and no role in its record, but the cluster knows both.
    fn find_the_unnamed(&mut self, records: &[&Record], user: Option<&str>) {
        for (index, record) in records.iter().enumerate().filter(|(_, record)| record.k3s.is_none()) {
            let node = &self.cluster.nodes[index];
            let address = node.address.or_else(|| self.cluster.kube_node(node)?.address());
            let role = if self.cluster.member_for(node).is_some() { Role::Server } else { Role::Agent };
            (self.cluster.nodes[index].address, self.cluster.nodes[index].role) = (address, role);
            if self.guests[index].is_none() && state_by_record(record).is_none() && address.is_some() {
                let mut addressed = (*record).clone();
                addressed.status.address = address;
                self.guests[index] = reach(&addressed, user).1;
                self.refresh(&[index]);
            }
        }
    }

    pub fn jobs(&self) -> usize {
        self.limits.jobs.min(MOST_AT_ONCE)
    }

    /// Probes these nodes again, and then reads the API.
    pub fn refresh(&mut self, indexes: &[usize]) {
        let probe = |index: usize| Some((index, probe(self.guests[index].as_ref()?, &self.cluster.nodes[index])));
        for (index, state) in parallel_map(indexes.iter().copied(), self.jobs(), probe).into_iter().flatten() {
            self.heard.extend(matches!(state, State::Probed(_)).then_some(index));
            self.cluster.nodes[index].state = state;
        }
        self.cluster.api = self.speaker().and_then(|server| server.api()).inspect_err(|it| say::trace(it)).ok();
    }

    /// Probes these nodes again, and the servers too.
    pub fn refresh_with_servers(&mut self, indexes: &[usize]) {
        let is_asked = |index: &usize| {
            indexes.contains(index) || (self.cluster.nodes[*index].is_server() && self.has_answered(*index))
        };
        self.refresh(&Vec::from_iter((0..self.guests.len()).filter(is_asked)));
    }

    /// Probes these nodes again, and the speaker. The other servers are asked only once that has lost its quorum.
    fn refresh_with_speaker(&mut self, indexes: &[usize]) {
        let speaker = self.cluster.speaker();
        self.refresh(&Vec::from_iter(indexes.iter().copied().chain(speaker.filter(|it| !indexes.contains(it)))));
        if self.cluster.speaker() != speaker || self.cluster.api.is_none() {
            self.refresh_with_servers(&[]);
        }
    }

    pub fn guest(&self, index: usize) -> Result<&Guest, Failure> {
        let node = &self.cluster.nodes[index];
        let cause = || format!("{} cannot be reached: {}", node.name, node.silence().unwrap_or("it has not booted"));
        self.guests[index].as_ref().ok_or_else(|| Failure::new(Code::Unreachable, cause()).hint("start it, or apply"))
    }

    pub fn speaker(&self) -> Result<Server<'_>, Failure> {
        let index = self.cluster.speaker().ok_or_else(|| one_cluster::no_quorum(&self.cluster))?;
        self.guest(index).map(Server)
    }

    pub fn kubelet_answers(&self, index: usize) -> bool {
        let kube_node = self.cluster.kube_node(&self.cluster.nodes[index]);
        kube_node.is_some_and(|kube_node| self.speaker().is_ok_and(|server| server.kubelet_answers(kube_node.name())))
    }

    /// Whether there is anything to drain. Where k3s may run, one unanswered call is not taken for its death.
    pub fn is_alive(&self, index: usize) -> bool {
        let node = &self.cluster.nodes[index];
        let patience = match &node.state {
            State::Probed(host) if host.service == Service::Active && self.cluster.is_member(node) => BLIP,
            State::Unknown(_) if self.cluster.kube_node(node).is_some() => SECOND_TRY,
            _ => Duration::ZERO,
        };
        let pauses = Backoff::retries(self.limits.timeout.min(patience));
        while !self.kubelet_answers(index) {
            if !pauses.pause() {
                return false;
            }
        }
        true
    }

    /// Waits until `problem` finds none with any of these nodes. Gives those that still have one when the time is up.
    pub fn wait(
        &mut self,
        nodes: &[usize],
        problem: impl Fn(&Self, usize) -> Option<String> + Sync,
    ) -> Vec<(usize, String)> {
        let (pauses, mut pending) = (Backoff::retries(self.limits.timeout), nodes.to_vec());
        loop {
            self.refresh_with_speaker(&pending);
            let ask = |index: usize| Some((index, problem(self, index)?));
            let problems = Vec::from_iter(parallel_map(pending, self.jobs(), ask).into_iter().flatten());
            if problems.is_empty() || !pauses.pause() {
                return problems;
            }
            pending = problems.into_iter().map(|(index, _)| index).collect();
        }
    }

    /// Gives a failure for each node that does not pass in time.
    pub fn await_health(&mut self, nodes: &[usize], gate: Gate) -> Vec<(usize, Failure)> {
        let problem = |survey: &Self, index: usize| {
            let problem = health::problem(&survey.cluster, &survey.cluster.nodes[index], gate);
            problem.or_else(|| (!survey.kubelet_answers(index)).then(|| "its kubelet does not answer".into()))
        };
        let sick = self.wait(nodes, problem);
        sick.into_iter().map(|(index, problem)| (index, self.gave_up(index, &problem))).collect()
    }

    /// Shows the end of the node's log, on stderr only: a log may hold what does not belong in a record.
    pub fn gave_up(&self, index: usize, problem: &str) -> Failure {
        let node = &self.cluster.nodes[index];
        let log = self.guest(index).ok().filter(|_| node.host().is_some());
        let log = log.and_then(|guest| guest.run(LOG, &[unit_name(node.role)]).ok()).filter(|log| !log.is_empty());
        log.iter().for_each(|log| say::error(&node.name, format_args!("the end of k3s's log:\n{log}")));
        let seconds = self.limits.timeout.as_secs();
        Failure::new(Code::K3sFailed, format!("{} is not healthy after {seconds} s: {problem}", node.name))
    }
}

/// What earlier stages have said, where that makes a probe pointless.
fn state_by_record(record: &Record) -> Option<State> {
    let status = &record.status;
    if let Some(error) = &status.error {
        return Some(State::Unknown(error.problem.message.lines().next().unwrap_or_default().into()));
    }
    let is_planned = status.dry_run && !status.has(Action::Replace) && !status.has(Action::Restart);
    if is_planned && (status.has(Action::Create) || status.has(Action::Start)) {
        return Some(State::Probed(Box::new(Host { has_etcd_disk: true, ..Host::default() })));
    }
    if status.missing || (status.phase == Some(Phase::New) && status.power != Some(Power::Running)) {
        return Some(State::Missing);
    }
    (status.power == Some(Power::Stopped)).then_some(State::Off)
}

fn reach(record: &Record, user: Option<&str>) -> (State, Option<Guest>) {
    match Guest::of(record, user) {
        Ok(guest) => (State::Unknown("it has not been probed".into()), Some(guest)),
        Err(failure) => (State::Unknown(failure.message), None),
    }
}

pub fn node_of(record: &Record, is_target: bool, state: State) -> Node {
    Node {
        name: record.label(),
        node_name: record.status.first_name.clone().unwrap_or_else(|| record.label()).to_ascii_lowercase(),
        address: record.address(),
        role: record.k3s.as_ref().map_or(Role::Agent, |k3s| k3s.role),
        is_primary: record.primary,
        is_target,
        mark: record.status.k3s_mark.clone(),
        k3s: record.k3s.clone(),
        state,
    }
}

fn probe(guest: &Guest, node: &Node) -> State {
    let host = match guest.run(PROBE, &[]).map(|report| Host::read(&report)) {
        Ok(Some(host)) => host,
        Ok(None) => return State::Unknown("its probe did not come to its end".into()),
        Err(failure) => return State::Unknown(failure.message),
    };
    let first_label = |name: &str| name.split('.').next().unwrap_or_default().to_ascii_lowercase();
    match host {
        // Its disks may not be mounted yet.
        host if host.is_blank() && host.is_booting => State::Unknown("its cloud-init is still at work".into()),
        // Two mistyped ssh_endpoints would otherwise give each node the other's config.
        host if host.is_blank() && first_label(&host.hostname) != first_label(&node.node_name) => {
            State::Unknown(format!("the machine at its address is called {}", host.hostname))
        }
        host if host.node_name.as_ref().is_some_and(|name| *name != node.node_name) => {
            State::Unknown(format!("the machine at its address is the node {}", host.node_name.unwrap_or_default()))
        }
        host => State::Probed(Box::new(host)),
    }
}
