//! Which members `upgrade` takes, in what order, and what it changes on each.

use pvepipe_record::Failure;
use pvepipe_record::k3s::{K3s, Version};

use super::health::{self, Gate};
use super::{agreement, apply, refusal, skew};
use crate::cluster::{Cluster, Node};
use crate::files::{self, File, Reload};
use crate::host::{Host, Service};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restart {
    Never,
    /// The guest looks for itself, so that a run which races with this one does not restart k3s a second time.
    IfChanged,
    Always,
}

impl Restart {
    /// As guest/renew.sh takes it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Never => "never",
            Self::IfChanged => "if-changed",
            Self::Always => "always",
        }
    }
}

/// What a member lacks.
#[derive(Debug, Default)]
pub struct Due {
    /// The release that it has, if it is to get another.
    pub from: Option<Version>,
    pub files: Vec<File>,
    /// Manifests of ours that the record no longer names.
    pub dropped: Vec<String>,
    /// Its files have changed since k3s started.
    pub is_restart_due: bool,
    /// An upgrade has halted at it.
    pub is_unfinished: bool,
}

impl Due {
    /// It is judged by what runs, since a run may have been killed after it had changed the files.
    pub fn of(cluster: &Cluster, node: &Node, k3s: &K3s, wanted: Vec<File>) -> Option<Self> {
        let host = node.host().filter(|_| cluster.is_member(node))?;
        let running = cluster.kube_node(node).and_then(|kube_node| kube_node.version());
        let from = [running, host.installed].into_iter().flatten().find(|version| *version != k3s.version);
        let is_ours = !cluster.is_adopted(node);
        let is_dropped = |path: &&String| files::is_manifest(path) && wanted.iter().all(|file| file.path != **path);
        let dropped = host.files.keys().filter(|path| is_ours && is_dropped(path)).cloned().collect();
        let is_due = |file: &File| match file.reload {
            Reload::AtJoin => false,
            Reload::WithProgram => from.is_some() || (is_ours && !file.is_on(host)),
            Reload::Itself | Reload::AtStart => is_ours && !file.is_on(host),
        };
        let due = Self {
            from,
            files: wanted.into_iter().filter(is_due).collect(),
            dropped,
            is_restart_due: host.is_restart_due,
            is_unfinished: cluster.turn_of(node) == Some("upgrade"),
        };
        (due.restarts() || due.is_unfinished || !due.files.is_empty() || !due.dropped.is_empty()).then_some(due)
    }

    pub fn restarts(&self) -> bool {
        self.from.is_some() || self.is_restart_due || self.files.iter().any(|file| file.reload != Reload::Itself)
    }

    pub fn restart(&self, host: &Host, to: Version) -> Restart {
        let runs_the_old_program = self.from.is_some() && host.installed == Some(to) && host.service == Service::Active;
        let is_left_stopped = !host.is_running() && (self.restarts() || self.is_unfinished);
        if runs_the_old_program || is_left_stopped {
            Restart::Always
        } else if self.restarts() {
            Restart::IfChanged
        } else {
            Restart::Never
        }
    }

    /// Pods outlive a restart of k3s, but a kubelet must not change its minor version under them.
    pub fn drains(&self, to: Version) -> bool {
        self.from.is_some_and(|from| from.minor != to.minor)
    }

    pub fn describe(&self, to: Version) -> String {
        let version = self.from.map(|from| format!("{from} to {to}"));
        let files = self.files.iter().filter(|file| self.from.is_none() || file.reload != Reload::WithProgram);
        let paths = files.map(|file| &file.path).chain(&self.dropped);
        let parts = Vec::from_iter(version.into_iter().chain(paths.map(|path| files::name_of(path).to_owned())));
        if parts.is_empty() { "to finish what was begun".into() } else { parts.join(", ") }
    }
}

/// The servers go first, with the primary last. One that was begun is finished before the others, and an agent that is
/// sick comes after them, so that it holds none up.
pub fn order(cluster: &Cluster, node: &Node, due: &Due) -> impl Ord + use<> {
    let is_begun = due.is_unfinished || due.is_restart_due;
    let is_a_sick_agent = !node.is_server() && health::problem(cluster, node, Gate::Ready).is_some();
    (node.role, !is_begun, is_a_sick_agent, node.is_primary, node.name.clone())
}

pub fn check(cluster: &Cluster, node: &Node, k3s: &K3s, due: &Due) -> Result<(), Failure> {
    let Some(host) = node.host() else { return Ok(()) };
    let (Some(version), Some(_), Some(_)) = (cluster.version_of(node), host.installed, &host.unit) else {
        let message = format!("{} has no release of k3s at /usr/local/bin/k3s, or no unit that runs it", node.name);
        return Err(refusal(message, format!("replace -target {} makes it ours", node.name)));
    };
    // Only a first boot gives a guest its address, so the new config would name one that it does not have.
    let registered = cluster.kube_node(node).and_then(|kube_node| kube_node.address());
    if let Some(address) = registered.filter(|it| Some(*it) != node.address && !cluster.is_adopted(node)) {
        let message = format!("{} has the address {address}, and its record another", node.name);
        return Err(refusal(
            message,
            format!("give it that address again, or rebuild it with replace -target {}", node.name),
        ));
    }
    skew::check(&node.name, node.role, version, k3s.version)?;
    if node.is_server() {
        let is_reconfigured = !cluster.is_adopted(node) && due.restarts();
        return if is_reconfigured {
            apply::check_etcd_disk(node, host).and(agreement::check(cluster, k3s))
        } else {
            Ok(())
        };
    }
    let stays_behind =
        |server: &&Node| !server.is_target && cluster.version_of(server).is_some_and(|it| it < k3s.version);
    match cluster.servers().find(stays_behind) {
        Some(server) => {
            Err(refusal(format!("{} would be ahead of {}", node.name, server.name), "upgrade the servers first"))
        }
        None => Ok(()),
    }
}
