//! What the tools report about a record. It is a hint, never an authority.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::default::is_default;
use crate::k3s::{Finding, HASH_DIGITS};
use crate::{Action, Change, Code, Failure, Note};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Status {
    /// The cluster that the rest is about. A record from another cluster is refused.
    #[serde(skip_serializing_if = "is_default")]
    pub endpoint: Option<String>,
    /// The VM's VMID; in a dry run, the one that it would get.
    #[serde(skip_serializing_if = "is_default")]
    pub vmid: Option<u32>,
    /// The node that the VM is on.
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<String>,
    /// The node that preflight has chosen from the record's list.
    #[serde(skip_serializing_if = "is_default")]
    pub placement: Option<String>,
    /// The name that a renamed VM first booted with. Its host key stays filed under it.
    #[serde(skip_serializing_if = "is_default")]
    pub first_name: Option<String>,
    /// The login user that the VM was given. `pve-vm locate` sets it, for a record that names none.
    #[serde(skip_serializing_if = "is_default")]
    pub user: Option<String>,
    /// Set on a record that `pve-vm strays` has added, for something of ours that no record names.
    #[serde(skip_serializing_if = "is_default")]
    pub stray: Option<Stray>,
    /// The phase in the VM's mark.
    #[serde(skip_serializing_if = "is_default")]
    pub phase: Option<Phase>,
    /// Changes exactly when the VM gets a new root disk, and so new host keys.
    #[serde(skip_serializing_if = "is_default")]
    pub instance: Option<String>,
    /// Whether the VM runs, where a tool looked.
    #[serde(skip_serializing_if = "is_default")]
    pub power: Option<Power>,
    /// Set by `locate --if-there`, where the VM does not exist.
    #[serde(skip_serializing_if = "is_default")]
    pub missing: bool,
    /// The hash of the k3s cluster that the VM's mark names.
    #[serde(skip_serializing_if = "is_default")]
    pub k3s_mark: Option<String>,
    /// What `pve-k3s` has found on the node.
    #[serde(skip_serializing_if = "is_default")]
    pub k3s: Option<Finding>,
    /// Set where this run has started the VM's first boot.
    #[serde(skip_serializing_if = "is_default")]
    pub first_boot: Option<FirstBoot>,
    /// A DHCP guest's address, where `pve-wait` has asked its agent.
    #[serde(skip_serializing_if = "is_default")]
    pub address: Option<IpAddr>,
    /// The volume that holds the image.
    #[serde(skip_serializing_if = "is_default")]
    pub image: Option<String>,
    /// The volume that holds the install ISO.
    #[serde(skip_serializing_if = "is_default")]
    pub cdrom: Option<String>,
    /// The task that is still downloading the image. For the tools only.
    #[serde(skip_serializing_if = "is_default")]
    pub download: Option<String>,
    /// The seed ISO that has been uploaded, and is yet to be attached. For the tools only.
    #[serde(skip_serializing_if = "is_default")]
    pub uploaded_seed: Option<String>,
    /// The VM's snapshots, oldest first, where a tool has listed them.
    #[serde(skip_serializing_if = "is_default")]
    pub snapshots: Option<Vec<SnapshotSummary>>,
    /// A stage ran with `--dry-run`, so every later one is dry too.
    #[serde(skip_serializing_if = "is_default")]
    pub dry_run: bool,
    /// `pve-roll` is handing this record to its command.
    #[serde(skip_serializing_if = "is_default")]
    pub rolling: bool,
    /// The roll that holds the VM. Once another has taken over, no tool writes to it for this record. For the tools only.
    #[serde(skip_serializing_if = "is_default")]
    pub holder: Option<String>,
    /// The addresses that preflight found free, for one more look before the first boot. For the tools only.
    #[serde(skip_serializing_if = "is_default")]
    pub claims: Vec<String>,
    /// In a dry run, the VM and the volumes that the real run would stop or free. For the tools only.
    #[serde(skip_serializing_if = "is_default")]
    pub at_stake: Vec<String>,
    /// The `at_stake` of the plan that was confirmed. Nothing else is stopped or freed. For the tools only.
    #[serde(skip_serializing_if = "is_default")]
    pub accepted: Option<Vec<String>>,
    /// In a dry run, the config that earlier stages would leave. For the tools only: its form may change.
    #[serde(skip_serializing_if = "is_default")]
    pub preview: Option<BTreeMap<String, String>>,
    /// Preflight has found that these stages have nothing to do. For the tools only.
    #[serde(skip_serializing_if = "is_default")]
    pub settled: Option<Settled>,
    /// A hash of the record, its VM and its changes, as a saved plan found them. For the tools only.
    #[serde(skip_serializing_if = "is_default")]
    pub planned: Option<String>,
    /// What was done, or would be.
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<Change>,
    /// Differences that were left alone, and what would resolve them.
    #[serde(skip_serializing_if = "is_default")]
    pub notes: Vec<Note>,
    /// Why the record failed. Later tools skip it; the tool that failed retries it.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<RecordError>,
    /// What a later release or a script has put here goes on as it came.
    #[serde(flatten)]
    pub others: serde_json::Map<String, serde_json::Value>,
}

impl Status {
    /// The status for side work that is not reported. It is empty, but as dry as this one.
    pub fn afresh(&self) -> Self {
        Self { dry_run: self.dry_run, ..Self::default() }
    }

    /// The status for predicting what a verb would do. Nothing that earlier tools have reported is believed.
    pub fn for_a_prediction(&self) -> Self {
        Self { dry_run: true, placement: self.placement.clone(), ..Self::default() }
    }

    pub fn add_change(&mut self, change: Change) {
        if !self.changes.contains(&change) {
            self.changes.push(change);
        }
    }

    pub fn add_changes(&mut self, changes: impl IntoIterator<Item = Change>) {
        changes.into_iter().for_each(|change| self.add_change(change));
    }

    pub fn add_note(&mut self, note: impl Into<Note>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn add_notes(&mut self, notes: impl IntoIterator<Item = impl Into<Note>>) {
        notes.into_iter().for_each(|note| self.add_note(note));
    }

    /// Says what is about to be stopped or freed. A dry run lists it, and a confirmed run goes on only if its plan did.
    pub fn put_at_stake(&mut self, stakes: Vec<String>) -> Result<(), Failure> {
        if self.dry_run {
            let new: Vec<_> = stakes.into_iter().filter(|stake| !self.at_stake.contains(stake)).collect();
            self.at_stake.extend(new);
            return Ok(());
        }
        let Some(unshown) = stakes.iter().find(|stake| !self.accepts(stake)) else { return Ok(()) };
        let message = format!("the plan that was confirmed did not have {unshown}, so the VM is left alone");
        Err(Failure::new(Code::Conflict, message).hint("the cluster has changed since: run this again, for a new plan"))
    }

    /// Without a confirmation, as when a tool is run by hand, everything is accepted.
    pub fn accepts(&self, stake: &str) -> bool {
        self.accepted.as_ref().is_none_or(|accepted| accepted.iter().any(|shown| shown == stake))
    }

    pub fn has(&self, action: Action) -> bool {
        self.changes.iter().any(|change| change.action == action)
    }

    /// The hash that `pve-k3s found` wants in a mark that has none, and the change that this makes.
    pub fn k3s_to_mark(&self) -> Option<(String, Change)> {
        let is_hash = |hash: &String| hash.len() == HASH_DIGITS && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        let hash = self.k3s.as_ref()?.cluster.clone().filter(|hash| self.k3s_mark.is_none() && is_hash(hash))?;
        let change = Change::set("mark", None, format!("k3s={hash}"));
        Some((hash, change))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stray {
    Vm,
    /// The seeds of a VM that is gone.
    Seeds,
    /// The image in `status.image`, on `status.node`.
    Image,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SnapshotSummary {
    pub name: String,
    /// In seconds since 1970.
    pub time: u64,
}

/// It counts only within one run, and only for a record that has not been edited since.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settled {
    /// The value of PVEPIPE_RUN.
    pub run: String,
    pub record_hash: String,
    pub stages: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Never started: it may still be moved and seeded again.
    New,
    /// Its first start has been asked for.
    Starting,
    /// It has booted, or is a template: nothing is taken away from it.
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Power {
    Running,
    Stopped,
}

impl fmt::Display for Power {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FirstBoot {
    Started,
    /// `pve-wait` has seen cloud-init finish, in a guest that can boot without its seed.
    Finished,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordError {
    pub tool: String,
    #[serde(flatten)]
    pub problem: Problem,
    /// Further problems that preflight found with the same record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// A stable code. It is text here, so that a code from a newer release still passes through.
    pub code: String,
    pub message: String,
    #[serde(default)]
    pub hint: String,
}

impl Problem {
    pub fn is(&self, code: Code) -> bool {
        self.code == code.as_str()
    }

    /// For passing on what another program has reported.
    pub fn into_failure(self) -> Failure {
        let code = Code::ALL.iter().copied().find(|code| self.is(*code)).unwrap_or(Code::CommandFailed);
        Failure::new(code, self.message).hint(self.hint)
    }
}

impl From<&Failure> for Problem {
    fn from(failure: &Failure) -> Self {
        Self { code: failure.code.as_str().into(), message: failure.message.clone(), hint: failure.remedy().into() }
    }
}

impl RecordError {
    pub fn new(tool: &str, failure: &Failure) -> Self {
        Self { tool: tool.into(), problem: failure.into(), more: Vec::new() }
    }
}
