//! The parts of Kubernetes's objects that the decisions read.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use pvepipe_record::k3s::Version;
use serde::Deserialize;

/// On a Node while it has its turn in a roll. Its value is the verb.
pub const TURN: &str = "pvepipe/turn";
/// On a Node that we have cordoned, so that somebody else's cordon is never lifted.
pub const CORDONED: &str = "pvepipe/cordoned";

/// What one server has said about the cluster.
#[derive(Clone, Debug, Default)]
pub struct Api {
    pub nodes: Vec<KubeNode>,
    /// The names of the secrets in kube-system.
    pub secrets: BTreeSet<String>,
}

pub fn password_secret(node_name: &str) -> String {
    format!("{node_name}.node-password.k3s")
}

#[derive(Deserialize)]
pub struct List<T> {
    pub items: Vec<T>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub annotations: BTreeMap<String, String>,
    pub owner_references: Vec<Owner>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct KubeNode {
    pub metadata: Metadata,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Taint {
    key: String,
    value: String,
    effect: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    addresses: Vec<Address>,
    conditions: Vec<Condition>,
    node_info: NodeInfo,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Address {
    r#type: String,
    address: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfo {
    kubelet_version: String,
}

impl KubeNode {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.status.addresses.iter().find(|address| address.r#type == "InternalIP")?.address.parse().ok()
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status == "True")
    }

    /// The release that it last ran.
    pub fn version(&self) -> Option<Version> {
        self.status.node_info.kubelet_version.parse().ok()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    /// k3s's arguments, with those from its config files first.
    pub fn arguments(&self) -> Option<Vec<String>> {
        serde_json::from_str(self.annotation("k3s.io/node-args")?).ok()
    }

    /// `wanted` is KEY=VALUE:EFFECT, or KEY:EFFECT.
    pub fn has_taint(&self, wanted: &str) -> bool {
        self.spec.taints.iter().any(|Taint { key, value, effect }| {
            wanted == format!("{key}={value}:{effect}") || (value.is_empty() && wanted == format!("{key}:{effect}"))
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Metadata,
}

impl Pod {
    /// A drain leaves a DaemonSet's pods, and a kubelet's own.
    pub fn is_to_be_drained(&self) -> bool {
        !self.metadata.owner_references.iter().any(|owner| ["DaemonSet", "Node"].contains(&owner.kind.as_str()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LonghornVolume {
    pub metadata: Metadata,
    status: LonghornStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LonghornStatus {
    robustness: String,
}

impl LonghornVolume {
    pub fn lacks_a_replica(&self) -> bool {
        ["degraded", "faulted"].contains(&self.status.robustness.as_str())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PersistentVolume {
    metadata: Metadata,
    spec: VolumeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    claim_ref: Option<Metadata>,
    node_affinity: Affinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Affinity {
    required: Selector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selector {
    node_selector_terms: Vec<Term>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Expression>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Expression {
    values: Vec<String>,
}

impl PersistentVolume {
    /// Whether k3s's local-path provisioner keeps it on this node.
    pub fn is_local_to(&self, node_name: &str) -> bool {
        let provisioner = self.metadata.annotations.get("pv.kubernetes.io/provisioned-by");
        let terms = self.spec.node_affinity.required.node_selector_terms.iter();
        let mut values = terms.flat_map(|term| &term.match_expressions).flat_map(|expression| &expression.values);
        provisioner.is_some_and(|name| name == "rancher.io/local-path") && values.any(|value| value == node_name)
    }

    pub fn describe(&self) -> String {
        let claim = self.spec.claim_ref.as_ref().map(|claim| format!(" of {}/{}", claim.namespace, claim.name));
        format!("the local-path volume {}{}", self.metadata.name, claim.unwrap_or_default())
    }
}
