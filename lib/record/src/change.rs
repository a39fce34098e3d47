//! One thing that a tool did, or would do.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub action: Action,
    /// The setting's Proxmox name, or `vm`, `image`, `seed`, `node`, `mark` or `power`.
    pub setting: String,
    #[serde(default)]
    pub before: Option<String>,
    #[serde(default)]
    pub after: Option<String>,
    pub effect: Effect,
}

impl Change {
    pub fn new(action: Action, setting: impl ToString) -> Self {
        Self { action, setting: setting.to_string(), before: None, after: None, effect: Effect::Now }
    }

    pub fn set(setting: impl ToString, before: Option<&str>, after: impl ToString) -> Self {
        Self { before: before.map(str::to_owned), ..Self::new(Action::Set, setting).to(after) }
    }

    pub fn from(self, before: impl ToString) -> Self {
        Self { before: Some(before.to_string()), ..self }
    }

    pub fn to(self, after: impl ToString) -> Self {
        Self { after: Some(after.to_string()), ..self }
    }

    pub fn effect(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// A VM is made.
    Create,
    /// Somebody else's VM gets our mark.
    Adopt,
    /// A setting gets a value.
    Set,
    /// A disk is made, blank or from an image.
    Allocate,
    /// A file is put on a storage.
    Transfer,
    /// A VM goes to its node.
    Migrate,
    /// A disk goes to another storage.
    Move,
    /// A disk is taken out of its slot, and keeps its contents.
    Detach,
    Start,
    Stop,
    /// The VM becomes a template.
    Template,
    Restart,
    Replace,
    /// A VM has its turn in a `sync`.
    Sync,
    Upgrade,
    /// A k3s cluster begins on the VM.
    Found,
    /// The VM joins its k3s cluster.
    Join,
    /// The VM leaves its k3s cluster.
    Leave,
    Snapshot,
    Rollback,
    /// A VM is destroyed.
    Destroy,
    /// A setting, a file, a volume, a snapshot or a spare VM is removed.
    Remove,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// When a value reaches the guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Now,
    Restart,
    Replace,
}
