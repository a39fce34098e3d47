//! The cluster's state as tests see it.

use crate::model::{State, family};
use crate::{Bytes, Config, Content};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Snapshot {
    pub vms: BTreeMap<u32, Vm>,
    /// Each container's node.
    pub containers: BTreeMap<u32, String>,
    pub volumes: Vec<Volume>,
    pub files: Vec<File>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Vm {
    pub node: String,
    /// The current settings, without pending ones.
    pub config: Config,
    /// Pending values; `None` is a pending deletion.
    pub pending: BTreeMap<String, Option<String>>,
    pub running: bool,
    pub pool: Option<String>,
    /// How often it was started. A live migration is no start.
    pub boots: u32,
    /// The names of its snapshots, oldest first.
    pub snapshots: Vec<String>,
    /// Each card and disk that was pulled from it while it ran, in order. A card that was replaced counts too.
    pub unplugged: Vec<String>,
    /// The cards and disks that are in its config, but that a failed change has cut the running guest off from.
    pub disconnected: Vec<String>,
    /// Whether it is an HA resource.
    pub ha: bool,
    /// The state that HA is asked to keep it in: `started`, `stopped`, `disabled` or `ignored`.
    pub ha_request: Option<String>,
    /// `hastate` in `/cluster/resources`, such as `started`, `stopped`, `migrate` or `error`.
    pub ha_state: Option<String>,
    pub in_backup_job: bool,
}

/// A VM's disk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Volume {
    /// None on shared storage.
    pub node: Option<String>,
    pub storage: String,
    pub volid: String,
    pub vmid: u32,
    pub size: u64,
    pub content: Content,
    /// New for each disk that is made, imported or cloned. It follows the contents through moves and migrations,
    /// whatever the volume is then called, and no write changes it.
    pub identity: u64,
}

/// An ISO, an image to import, or a snippet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct File {
    /// None on shared storage.
    pub node: Option<String>,
    pub storage: String,
    pub volid: String,
    pub size: u64,
    pub sha256: String,
    /// From a qcow2 or VMDK header.
    pub virtual_size: Option<u64>,
    /// Kept for files of up to 4 MiB.
    #[serde(skip)]
    pub bytes: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Power {
    Start,
    Stop,
}

/// A VM went up or down. A reboot is both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Event {
    pub vmid: u32,
    pub node: String,
    pub power: Power,
    pub config: Config,
    /// Of the native cloud-init drive. A guest that sees a new one runs first boot again.
    pub instance_id: Option<String>,
}

impl Snapshot {
    pub(crate) fn of(state: &State) -> Self {
        let (volumes, files) = state.all_volumes();
        let mut snapshot = Self { vms: BTreeMap::new(), containers: BTreeMap::new(), volumes, files };
        for (&vmid, guest) in state.guests() {
            if guest.container {
                snapshot.containers.insert(vmid, guest.node.clone());
                continue;
            }
            let changes = guest.pending.iter().map(|(key, value)| (key.clone(), Some(value.clone())));
            let vm = Vm {
                node: guest.node.clone(),
                config: guest.config.clone(),
                pending: changes.chain(guest.pending_deletes.keys().map(|key| (key.clone(), None))).collect(),
                running: guest.running,
                pool: guest.pool.clone(),
                boots: guest.boots,
                snapshots: guest.snapshots.iter().map(|saved| saved.name.clone()).collect(),
                unplugged: guest.unplugged.clone(),
                disconnected: guest.disconnected.iter().cloned().collect(),
                ha: state.ha.resource(vmid).is_some(),
                ha_request: state.ha.requested(vmid).map(Into::into),
                ha_state: state.ha.shown_state(vmid).map(Into::into),
                in_backup_job: guest.in_backup_job,
            };
            snapshot.vms.insert(vmid, vm);
        }
        snapshot
    }

    /// Every VM of that name, by VMID.
    pub fn named(&self, name: &str) -> Vec<(u32, &Vm)> {
        let vms = self.vms.iter().map(|(&vmid, vm)| (vmid, vm));
        vms.filter(|(_, vm)| vm.config.get("name").is_some_and(|own| own == name)).collect()
    }

    /// The disk in a VM's slot, such as `scsi0` or `unused0`.
    pub fn disk(&self, vmid: u32, slot: &str) -> Option<&Volume> {
        let (node, volid) = self.slot(vmid, slot)?;
        self.volumes.iter().find(|volume| volume.volid == volid && volume.node.as_ref().is_none_or(|own| own == node))
    }

    /// The ISO in a VM's CD-ROM drive.
    pub fn medium(&self, vmid: u32, slot: &str) -> Option<&File> {
        let (node, volid) = self.slot(vmid, slot)?;
        self.files.iter().find(|file| file.volid == volid && file.node.as_ref().is_none_or(|own| own == node))
    }

    fn slot(&self, vmid: u32, slot: &str) -> Option<(&str, &str)> {
        let vm = self.vms.get(&vmid)?;
        Some((&vm.node, vm.config.get(slot)?.split(',').next()?))
    }

    /// Blanks what Proxmox draws by chance or from the clock, so that two clusters can be compared.
    pub fn without_chance(mut self) -> Self {
        self.volumes.iter_mut().for_each(|volume| volume.identity = 0);
        for (key, value) in self.vms.values_mut().flat_map(|vm| &mut vm.config) {
            match (family(key), value.find("=BC:24:11:")) {
                ("smbios" | "vmgenid" | "meta", _) => *value = "*".into(),
                ("net", Some(at)) if value.len() >= at + 18 => value.replace_range(at + 1..at + 18, "*"),
                _ => {}
            }
        }
        self
    }
}
