//! The nodes that a record allows its VM on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A node, or a list of which any will do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a node's name, or a list of names")]
pub enum Nodes {
    One(String),
    AnyOf(Vec<String>),
}

impl From<&str> for Nodes {
    fn from(node: &str) -> Self {
        Self::One(node.into())
    }
}
