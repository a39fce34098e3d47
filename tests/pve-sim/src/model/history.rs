//! The snapshots that a storage keeps of a disk.

use super::{Content, Disk, State, Volid};
use crate::StorageKind;
use crate::error::{Outcome, die};

#[derive(Clone, Debug)]
pub(crate) struct DiskSnapshot {
    name: String,
    size: u64,
    data: u64,
    content: Content,
}

impl State {
    pub fn can_snapshot(&self, volid: &Volid) -> bool {
        let allows = |kind| match kind {
            StorageKind::Dir | StorageKind::Nfs => volid.format() == "qcow2",
            StorageKind::LvmThin | StorageKind::ZfsPool => true,
            StorageKind::Lvm => false,
        };
        !volid.is_base() && self.storage(&volid.storage).is_ok_and(|storage| allows(storage.kind))
    }

    pub fn snapshot_disk(&mut self, node: &str, volid: &Volid, name: &str) -> Outcome<()> {
        let mut disk = self.existing_disk(node, volid)?;
        let content = disk.content.clone();
        disk.snapshots.push(DiskSnapshot { name: name.into(), size: disk.size, data: disk.data, content });
        self.put_disk(node, volid, disk)
    }

    pub fn delete_disk_snapshot(&mut self, node: &str, volid: &Volid, name: &str) -> Outcome<()> {
        let mut disk = self.existing_disk(node, volid)?;
        disk.snapshots.retain(|snapshot| snapshot.name != name);
        self.put_disk(node, volid, disk)
    }

    /// Only ZFS is asked beforehand. Any other storage fails once the rollback is under way.
    pub fn check_rollback(&self, node: &str, volid: &Volid, name: &str) -> Outcome<()> {
        if self.storage(&volid.storage)?.kind != StorageKind::ZfsPool {
            return Ok(());
        }
        let snapshots = self.existing_disk(node, volid)?.snapshots;
        match snapshots.iter().rev().position(|snapshot| snapshot.name == name) {
            Some(0) => Ok(()),
            Some(_) => die!("can't rollback, '{name}' is not most recent snapshot on '{volid}'"),
            None => die!("can't rollback, snapshot '{name}' does not exist on '{volid}'"),
        }
    }

    pub fn roll_back_disk(&mut self, node: &str, volid: &Volid, name: &str) -> Outcome<()> {
        let disk = self.existing_disk(node, volid)?;
        let Some(then) = disk.snapshots.iter().find(|snapshot| snapshot.name == name).cloned() else {
            die!("snapshot '{name}' does not exist on '{volid}'");
        };
        self.put_disk(node, volid, Disk { size: then.size, data: then.data, content: then.content, ..disk })
    }

    pub fn existing_disk(&self, node: &str, volid: &Volid) -> Outcome<Disk> {
        match self.disk(node, volid) {
            Some(disk) => Ok(disk.clone()),
            None => die!("volume '{volid}' does not exist"),
        }
    }
}
