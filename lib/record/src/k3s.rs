//! A record's part in a k3s cluster, and what `pve-k3s` reports about it.

mod rules;
mod version;

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use rules::check_key;
pub(crate) use rules::problems;
pub use version::Version;

use crate::default::is_default;
use crate::{Scalar, lenient};

/// A cluster is known by this many digits of the SHA-256 of its CA's file.
pub const HASH_DIGITS: usize = 12;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct K3s {
    pub version: Version,
    pub role: Role,
    /// A URL or a folder that holds VERSION/FILE; k3s's own releases by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: Option<String>,
    /// The program's digest, or the URL or path of a SUMS file; the source's own list by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checksum: Option<String>,
    /// Image archives: files on this machine, or a release's own `k3s-airgap-images-…` by its bare name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Vec<String>,
    /// k3s's own settings, by the names in its config file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config: BTreeMap<String, Setting>,
    /// Files on this machine, which a server applies to the cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub manifests: Vec<String>,
    /// A file on this machine, which becomes the node's registries.yaml.
    #[serde(default, skip_serializing_if = "is_default")]
    pub registries: Option<String>,
    /// An address for the API, which kube-vip keeps on one of the servers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vip: Option<Ipv4Addr>,
    /// kube-vip's container image.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kube_vip_image: Option<String>,
    /// `host:port` at which this machine reaches the API, when that is neither `vip` nor the first server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_endpoint: Option<String>,
    /// k3s gives the node these whenever it starts, and removes none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// The node gets these when it joins, each as KEY=VALUE:EFFECT.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taints: Vec<String>,
    /// k3s starts only while a disk is mounted at its database's folder.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "lenient::value")]
    pub etcd_disk: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "K3sRole")]
pub enum Role {
    /// It runs the API, and is a member of etcd.
    Server,
    Agent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, a number, a boolean, or a list of those")]
#[schemars(rename = "K3sSetting")]
pub enum Setting {
    One(Scalar),
    Several(Vec<Scalar>),
}

impl Setting {
    /// Each value as k3s's command line spells it.
    pub fn values(&self) -> Vec<String> {
        let spell = |scalar: &Scalar| match scalar {
            Scalar::Flag(flag) => flag.to_string(),
            other => other.to_string(),
        };
        match self {
            Self::One(one) => vec![spell(one)],
            Self::Several(several) => several.iter().map(spell).collect(),
        }
    }
}

/// What `pve-k3s` has found on a node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "K3sFinding")]
pub struct Finding {
    pub membership: Membership,
    /// The release that the node runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// The hash of the CA of the cluster that the node is to be in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Membership {
    /// It could not be asked, or no server could say.
    Unknown,
    /// It has nothing of any cluster.
    Blank,
    /// It has a k3s that is not this cluster's.
    Foreign,
    /// It has this cluster's CA, and is not a member: it is joining, or has left.
    Outside,
    /// A server that votes in etcd.
    Voter,
    /// A registered agent.
    Agent,
}

impl fmt::Display for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
