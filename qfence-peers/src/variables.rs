//! The variables that this tool reads. The three flows differ only in which of them they have.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU16;

use anyhow::anyhow;
use pvepipe_record::Qfence;
use serde::Deserialize;
use serde_json::{Map, Value};

const RAFT_PORT: u16 = 7000;

#[derive(Debug, Deserialize)]
pub struct Variables {
    pub sites: Sites,
    pub create_sites: Option<Vec<String>>,
    pub witness_peer: Option<String>,
    pub witness_ip: Option<String>,
    pub witness_bind: Option<String>,
    witness_id: Option<String>,
    raft_port: Option<NonZeroU16>,
    pub gateway: Option<IpAddr>,
    pub target_node: Option<String>,
    pub placement: Option<BTreeMap<String, String>>,
    #[serde(default)]
    pub ssh_endpoints: BTreeMap<String, String>,
    #[serde(default)]
    pub ssh_authorized_keys: Vec<String>,
    pub qfence_repo_url: Option<String>,
    qfence_repo_ref: Option<String>,
    #[serde(default)]
    pub qfence_repo_private: bool,
    go_mirror: Option<String>,
    go_proxy: Option<String>,
    node_mirror: Option<String>,
    npm_registry: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a map of id to CIDR, or a list of id=ip:port")]
pub enum Sites {
    /// Id to CIDR: enough to make their VMs.
    Addresses(BTreeMap<String, String>),
    /// `id=ip:port`: their VMs are made elsewhere.
    Peers(Vec<String>),
}

impl Variables {
    pub fn from_json(object: &Map<String, Value>) -> anyhow::Result<Self> {
        serde_path_to_error::deserialize(object).map_err(|error| {
            let cause = error.inner().to_string();
            match error.path().to_string() {
                path if path == "." => anyhow!(cause),
                path => anyhow!("{path}: {}", pvepipe_record::without_value(&cause)),
            }
        })
    }

    pub fn witness_id(&self) -> &str {
        self.witness_id.as_deref().unwrap_or("witness")
    }

    pub fn raft_port(&self) -> u16 {
        self.raft_port.map_or(RAFT_PORT, NonZeroU16::get)
    }

    /// What is wrong with where qfence comes from. Checked here so that a credential goes no further down the pipe.
    pub fn source_problems(&self) -> Vec<String> {
        let mirror = |url: &Option<String>| url.as_deref().map(Qfence::check_mirror);
        [
            ("qfence_repo_url", self.qfence_repo_url.as_deref().map(Qfence::check_repo_url)),
            ("qfence_repo_ref", self.qfence_repo_ref.as_deref().map(Qfence::check_ref)),
            ("go_mirror", mirror(&self.go_mirror)),
            ("go_proxy", mirror(&self.go_proxy)),
            ("node_mirror", mirror(&self.node_mirror)),
            ("npm_registry", mirror(&self.npm_registry)),
        ]
        .into_iter()
        .filter_map(|(name, verdict)| Some(format!("{name}: {}", verdict?.err()?)))
        .collect()
    }
}
