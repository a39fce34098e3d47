//! A difference that was left alone, or a piece of advice.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::default::is_default;
use crate::{Action, Change, Effect};

/// What settles a difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Apply,
    Restart,
    Sync,
    Upgrade,
    Replace,
    Prune,
    /// No verb does: the hint says what to write in the record, or to do in Proxmox.
    Edit,
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    /// As in a change.
    pub setting: String,
    pub message: String,
    /// What the VM has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub before: Option<String>,
    /// What the record asks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Option<String>,
    /// What settles it. A note without this is advice, and no difference.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verb: Option<Verb>,
    /// Set where a `restart` or a `replace` would give the guest the value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effect: Option<Effect>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hint: Option<String>,
    /// A stable name, on a note that scripts and reports pick out: `tied_to_node`, `foreign_disk`, `disk_astray` or
    /// `unfinished_roll`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub code: Option<String>,
}

impl Note {
    /// The VM's seed is on a storage that only its node has.
    pub const TIED_TO_NODE: &str = "tied_to_node";
    /// The slot holds another VM's volume or a host's device.
    pub const FOREIGN_DISK: &str = "foreign_disk";
    /// The disk's volume is not in its slot.
    pub const DISK_ASTRAY: &str = "disk_astray";
    /// A roll has halted at this VM, or is at work on it.
    pub const UNFINISHED_ROLL: &str = "unfinished_roll";

    pub fn is(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }

    pub fn code(self, code: &str) -> Self {
        Self { code: Some(code.into()), ..self }
    }

    pub fn new(setting: impl ToString, message: impl Into<String>) -> Self {
        Self {
            setting: setting.to_string(),
            message: message.into(),
            before: None,
            after: None,
            verb: None,
            effect: None,
            hint: None,
            code: None,
        }
    }

    pub fn values(self, before: Option<&str>, after: impl ToString) -> Self {
        Self { before: before.map(str::to_owned), after: Some(after.to_string()), ..self }
    }

    /// The difference that a verb would end with this change.
    pub fn of_change(change: Change, verb: Verb) -> Self {
        let Change { action, setting, before, after, .. } = change;
        let message = match action {
            Action::Set => "is not as the record says".into(),
            Action::Remove => "is no longer needed".into(),
            _ => format!("has a step due: {action}"),
        };
        Self { before, after, ..Self::new(setting, message).verb(verb) }
    }

    pub fn verb(self, verb: Verb) -> Self {
        Self { verb: Some(verb), ..self }
    }

    pub fn effect(self, effect: Effect) -> Self {
        Self { effect: Some(effect), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}
