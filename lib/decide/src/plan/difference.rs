//! A way in which a VM differs from its record, and which `apply` leaves alone.

use pvepipe_record::{Change, Effect, Note, Record, Verb};

#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub setting: String,
    pub have: Option<String>,
    pub want: Option<String>,
    pub remedy: Remedy,
    /// Follows the setting's name in a sentence.
    reason: String,
    /// Takes the place of the remedy's own words.
    hint: Option<String>,
}

/// What would end a difference.
#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    Restart,
    RestartThenApply,
    Sync,
    /// A `replace` would end it too, and takes the VM for it, but loses more than this verb does.
    InPlace(Verb),
    Replace,
    /// `replace` does not take the VM for this difference, unless it is told to.
    ReplaceByName(String),
    /// The record should follow the disk, which is never shrunk.
    RaiseRecordSize {
        gib: u64,
    },
    /// An edit of the record, or of the VM in Proxmox.
    ByHand,
}

impl Difference {
    pub fn new(setting: impl ToString, reason: impl Into<String>, remedy: Remedy) -> Self {
        Self { setting: setting.to_string(), have: None, want: None, remedy, reason: reason.into(), hint: None }
    }

    /// What `sync` would end with this change.
    pub fn for_sync(change: Change, reason: &str) -> Self {
        Self { have: change.before, want: change.after, ..Self::new(change.setting, reason, Remedy::Sync) }
    }

    pub fn values(self, have: Option<&str>, want: impl ToString) -> Self {
        Self { have: have.map(str::to_owned), want: Some(want.to_string()), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl Remedy {
    pub fn replace_by_name(record: &Record) -> Self {
        Self::ReplaceByName(record.label())
    }

    fn verb(&self) -> Verb {
        match self {
            Self::Restart | Self::RestartThenApply => Verb::Restart,
            Self::Sync => Verb::Sync,
            Self::InPlace(verb) => *verb,
            Self::Replace | Self::ReplaceByName(_) => Verb::Replace,
            Self::RaiseRecordSize { .. } | Self::ByHand => Verb::Edit,
        }
    }

    fn effect(&self) -> Option<Effect> {
        match self {
            Self::Restart => Some(Effect::Restart),
            Self::InPlace(_) | Self::Replace | Self::ReplaceByName(_) => Some(Effect::Replace),
            _ => None,
        }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::Restart | Self::Sync | Self::InPlace(_) | Self::Replace | Self::ByHand => return None,
            Self::RestartThenApply => "restart, then apply again".into(),
            Self::ReplaceByName(name) => format!("replace -target {name}"),
            Self::RaiseRecordSize { gib } => format!("set its size to {gib} GiB"),
        })
    }
}

impl From<Difference> for Note {
    fn from(Difference { setting, have, want, remedy, reason, hint }: Difference) -> Self {
        Self {
            setting,
            message: reason,
            before: have,
            after: want,
            verb: Some(remedy.verb()),
            effect: remedy.effect(),
            hint: hint.or_else(|| remedy.hint()),
            code: None,
        }
    }
}
