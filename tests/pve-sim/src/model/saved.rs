//! The snapshots in a VM's config file.

use super::{Config, Guest, Volid, drives_by_bus, family};
use crate::error::{Outcome, die};

/// The keys that describe a snapshot or the present moment, and so pass in neither direction.
const NOT_SAVED: [&str; 6] = ["description", "lock", "snapstate", "snaptime", "unused", "vmstate"];

/// A snapshot's section of the config file.
#[derive(Clone, Debug)]
pub(crate) struct Saved {
    pub name: String,
    /// The VM's settings, and the snapshot's own `description`, `snaptime`, `snapstate` and `vmstate`.
    pub config: Config,
}

impl Saved {
    pub fn of(name: &str, config: &Config) -> Self {
        Self { name: name.into(), config: settings(config) }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.config.get(key).map(String::as_str)
    }

    /// The volumes that the storage has a snapshot of. CD-ROM and cloud-init drives are only named.
    pub fn disks(&self) -> Vec<Volid> {
        let drives = drives_by_bus(&self.config).into_iter().map(|(_, drive)| drive);
        drives.filter(|drive| !drive.is_cdrom()).filter_map(|drive| drive.volid()).collect()
    }

    /// The volume that holds the VM's RAM.
    pub fn memory(&self) -> Option<Volid> {
        Volid::parse(self.get("vmstate")?)
    }
}

fn settings(config: &Config) -> Config {
    let mut settings = config.clone();
    settings.retain(|key, _| !NOT_SAVED.contains(&family(key)));
    settings
}

impl Guest {
    pub fn saved(&self, name: &str) -> Outcome<&Saved> {
        match self.snapshots.iter().find(|saved| saved.name == name) {
            Some(saved) => Ok(saved),
            None => die!("snapshot '{name}' does not exist"),
        }
    }

    /// Sets or clears one key of a snapshot.
    pub fn mark_saved(&mut self, name: &str, key: &str, value: Option<&str>) {
        for saved in self.snapshots.iter_mut().filter(|saved| saved.name == name) {
            saved.config.remove(key);
            saved.config.extend(value.map(|value| (key.into(), value.into())));
        }
    }

    /// Whether a snapshot, or a slot other than this one, has the volume as a disk.
    pub fn uses_elsewhere(&self, slot: &str, volid: &Volid) -> bool {
        let attached = drives_by_bus(&self.config)
            .into_iter()
            .any(|(key, drive)| key != slot && !drive.is_cdrom() && drive.volid().as_ref() == Some(volid));
        attached || self.snapshots.iter().any(|saved| saved.disks().contains(volid))
    }

    pub fn check_freeable(&self, slot: &str, volid: &Volid) -> Outcome<()> {
        if self.uses_elsewhere(slot, volid) {
            die!("unable to delete '{volid}' - volume is still in use (snapshot?)");
        }
        Ok(())
    }

    /// Takes a snapshot's settings. Only the description and the unused disks stay.
    pub fn restore(&mut self, saved: &Saved) {
        self.config.retain(|key, _| key == "description" || family(key) == "unused");
        self.config.extend(settings(&saved.config));
        self.config.insert("parent".into(), saved.name.clone());
        self.pending.clear();
        self.pending_deletes.clear();
    }

    /// Drops a snapshot from the tree. Its children take its parent.
    pub fn forget(&mut self, gone: &Saved) {
        self.snapshots.retain(|saved| saved.name != gone.name);
        let configs = self.snapshots.iter_mut().map(|saved| &mut saved.config).chain([&mut self.config]);
        for config in configs.filter(|config| config.get("parent") == Some(&gone.name)) {
            config.remove("parent");
            config.extend(gone.get("parent").map(|parent| ("parent".into(), parent.into())));
        }
    }
}
