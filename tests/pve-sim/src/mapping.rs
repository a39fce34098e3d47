//! Resource mappings: one name for a host device that several nodes have.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    pub kind: MappingKind,
    pub id: String,
    /// The nodes that it has an entry for.
    pub nodes: Vec<String>,
    /// Those of them whose hardware no longer fits their entry.
    #[serde(default)]
    pub changed_on: Vec<String>,
    /// Whether a VM can take this PCI device along while it runs.
    #[serde(default)]
    pub live_migration: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MappingKind {
    Pci,
    Usb,
}

impl Mapping {
    pub fn new(kind: MappingKind, id: &str, nodes: &[&str]) -> Self {
        let nodes = nodes.iter().map(|&node| node.into()).collect();
        Self { kind, id: id.into(), nodes, changed_on: Vec::new(), live_migration: false }
    }

    pub(crate) fn is_on(&self, node: &str) -> bool {
        self.nodes.iter().any(|name| name == node)
    }

    /// Why the node's entry does not fit its hardware.
    pub(crate) fn mismatch_on(&self, node: &str) -> Option<String> {
        let changed = self.changed_on.iter().any(|name| name == node);
        changed.then(|| format!("'id' does not match for '{}'", self.id))
    }
}
