//! A snapshot of a VM.

use super::Config;

#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub name: String,
    /// One that pvepipe took has the VM's mark here, as it was then.
    pub description: String,
    /// In seconds since 1970.
    pub time: u64,
    /// The VM's config, as it was then.
    pub config: Config,
}

impl Snapshot {
    /// Whether Proxmox needs this disk or this ISO for a rollback.
    pub fn holds(&self, volume: &str) -> bool {
        self.config.volumes().any(|drive| drive.volume() == volume)
    }
}
