//! What a qfence voter needs to know at its first boot.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Qfence {
    pub voter: Voter,
    /// The voter's raft id.
    pub id: String,
    /// Every voter, as `id=ip:port,…`.
    pub peers: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Voter {
    Site,
    Witness,
}

impl Qfence {
    /// What is wrong with these values, each as `field: cause`.
    pub(crate) fn problems(&self) -> Vec<String> {
        Vec::from_iter(self.id.is_empty().then(|| "cloud_init.qfence.id: is empty".to_owned()))
    }
}
