//! The nodes that a record allows its VM on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, Failure, Record};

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

impl Record {
    /// Empty if the record names no node.
    pub fn nodes(&self) -> &[String] {
        match &self.node {
            Some(Nodes::One(node)) => std::slice::from_ref(node),
            Some(Nodes::AnyOf(nodes)) => nodes,
            None => &[],
        }
    }

    pub fn allows_node(&self, node: &str) -> bool {
        self.node.is_none() || self.nodes().iter().any(|allowed| allowed == node)
    }

    /// The record's only node, or the one of its list that preflight has chosen.
    pub fn chosen_node(&self) -> Option<&str> {
        match self.nodes() {
            [only] => Some(only),
            nodes => self.status.placement.as_ref().filter(|chosen| nodes.contains(chosen)).map(String::as_str),
        }
    }

    /// The same, where a VM is to be made or moved.
    pub fn node(&self) -> Result<&str, Failure> {
        self.chosen_node().ok_or_else(|| match self.node {
            None => {
                Failure::new(Code::InvalidRecord, "the record has no `node`").hint(r#"add one, as in "node": "pve1""#)
            }
            Some(_) => Failure::new(Code::InvalidRecord, "none of the record's nodes has been chosen")
                .hint("pass the record through pve-check first"),
        })
    }
}
