//! Reads and changes the cluster through one server's own `k3s kubectl`.

use std::time::Duration;

use pvepipe_proxmox::Backoff;
use pvepipe_record::k3s::Role;
use pvepipe_record::{Code, Failure};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::guest::{API, Guest, KUBECTL, Step, TOKENS};
use crate::kubernetes::{Api, List, LonghornVolume, PersistentVolume, Pod};

const ELECTION: Duration = Duration::from_secs(30);

pub struct Server<'a>(pub &'a Guest);

impl Server<'_> {
    /// Each command that is given to it can be repeated without harm.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String, Failure> {
        self.despite_an_election(KUBECTL, &[&["--request-timeout=30s"], arguments].concat())
    }

    /// For some seconds after etcd's leader has been stopped, any call can fail.
    fn despite_an_election(&self, step: Step, arguments: &[&str]) -> Result<String, Failure> {
        let pauses = Backoff::retries(ELECTION);
        loop {
            match self.0.run(step, arguments) {
                Err(failure) if failure.message.contains("etcdserver:") && pauses.pause() => {}
                outcome => return outcome,
            }
        }
    }

    fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, Failure> {
        Ok(parse::<List<T>>(&self.kubectl(&["get", "--raw", path])?)?.items)
    }

    pub fn api(&self) -> Result<Api, Failure> {
        let printed = self.despite_an_election(API, &[])?;
        let (nodes, secrets) = printed.split_once('\n').unwrap_or_default();
        let secrets = secrets.lines().filter_map(|line| line.strip_prefix("secret/")).map(str::to_owned).collect();
        Ok(Api { nodes: parse::<List<_>>(nodes)?.items, secrets })
    }

    /// A Node stays Ready for a while after its kubelet has died, so this asks the kubelet itself.
    pub fn kubelet_answers(&self, node_name: &str) -> bool {
        let path = format!("/api/v1/nodes/{node_name}/proxy/healthz");
        self.0.run(KUBECTL, &["--request-timeout=10s", "get", "--raw", &path]).is_ok()
    }

    /// The names of the Longhorn volumes that lack a replica.
    pub fn degraded_volumes(&self) -> Result<Vec<String>, Failure> {
        let volumes = match self.list::<LonghornVolume>("/apis/longhorn.io/v1beta2/volumes") {
            Err(failure) if failure.message.contains("(NotFound)") => Vec::new(),
            volumes => volumes?,
        };
        Ok(volumes.into_iter().filter(LonghornVolume::lacks_a_replica).map(|volume| volume.metadata.name).collect())
    }

    pub fn persistent_volumes(&self) -> Result<Vec<PersistentVolume>, Failure> {
        self.list("/api/v1/persistentvolumes")
    }

    pub fn drain(&self, node_name: &str, limit: Duration) -> Result<(), Failure> {
        let timeout = format!("--timeout={}s", limit.as_secs());
        let arguments = ["drain", node_name, "--ignore-daemonsets", "--delete-emptydir-data", &timeout];
        let Err(failure) = self.despite_an_election(KUBECTL.with_more_time(limit), &arguments) else { return Ok(()) };
        let pods =
            self.list::<Pod>(&format!("/api/v1/pods?fieldSelector=spec.nodeName={node_name}")).unwrap_or_default();
        let name = |pod: Pod| format!("{}/{}", pod.metadata.namespace, pod.metadata.name);
        let left = Vec::from_iter(pods.into_iter().filter(Pod::is_to_be_drained).map(name));
        if left.is_empty() {
            return Err(failure);
        }
        let message = format!("{node_name} could not be drained of {}\n{failure}", left.join(", "));
        let hint = "the node is in service again: see to those pods' disruption budgets, or delete them yourself, then run again";
        Err(Failure::new(Code::K3sFailed, message).hint(hint))
    }

    /// The lines of config that let a node in. They are secret.
    pub fn tokens(&self, role: Role) -> Result<String, Failure> {
        let printed = self.0.run(TOKENS, &[])?;
        let [server, agent] = Vec::from_iter(printed.lines().filter(|line| line.starts_with("K10")))[..] else {
            return Err(Failure::new(Code::K3sFailed, "a server's token or agent-token is missing"));
        };
        Ok(match role {
            Role::Agent => format!("token: {}\n", json!(agent)),
            // Where the cluster has no token for agents, giving one would keep this server from starting again.
            Role::Server if server == agent => format!("token: {}\n", json!(server)),
            Role::Server => format!("token: {}\nagent-token: {}\n", json!(server), json!(agent)),
        })
    }
}

/// The error says where, and never what: the text may hold a key.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Failure> {
    serde_json::from_str(text).map_err(|error| {
        Failure::new(Code::K3sFailed, format!("kubectl's answer cannot be read, at its byte {}", error.column()))
    })
}
