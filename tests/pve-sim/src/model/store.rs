//! Disks and files on storages.

use super::{Blob, DiskSnapshot, State, Volid};
use crate::error::{Outcome, die};
use crate::{File, MIB, Storage, StorageKind, Volume};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

/// What a disk holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Blank,
    CloudInit,
    /// Imported from a file, named by its volume id.
    Image {
        file: String,
        sha256: String,
    },
    /// Would not boot: a qcow2 file imported as raw, a file that was half uploaded, or an unfinished copy.
    Garbage,
    /// Cloned or imported from another disk, which held `of` at the time.
    Copy {
        from: String,
        of: Box<Content>,
    },
    /// Planted, or written by a test to stand for a guest's data.
    Data(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Disk {
    pub size: u64,
    /// The bytes that a copy has to move.
    pub data: u64,
    pub content: Content,
    /// See [`Volume::identity`].
    pub identity: u64,
    /// Oldest first.
    pub snapshots: Vec<DiskSnapshot>,
}

impl Disk {
    /// A disk with an identity of its own.
    pub fn new(size: u64, data: u64, content: Content) -> Self {
        static NEXT_IDENTITY: AtomicU64 = AtomicU64::new(1);
        let identity = NEXT_IDENTITY.fetch_add(1, Ordering::Relaxed);
        Self { size, data, content, identity, snapshots: Vec::new() }
    }

    /// What a block-by-block copy gives: the same contents, without the snapshots.
    pub fn mirrored(&self) -> Self {
        Self { snapshots: Vec::new(), ..self.clone() }
    }
}

pub(crate) struct NewDisk<'a> {
    pub storage: &'a str,
    pub owner: u32,
    pub format: &'a str,
    /// The base's name, for a linked clone.
    pub base: Option<&'a str>,
    pub disk: Disk,
}

#[derive(Clone, Default)]
pub(super) struct Store {
    /// By owner, then by name.
    disks: BTreeMap<u32, BTreeMap<String, Disk>>,
    /// When a disk of each name was made or, if it is a file, last written, in seconds since the epoch.
    written: BTreeMap<String, u64>,
    files: BTreeMap<String, Blob>,
    used: u64,
    full: bool,
    /// The names of the volumes that cannot be freed.
    stuck: BTreeSet<String>,
}

impl Storage {
    pub(crate) fn charge(&self, disk: &Disk) -> u64 {
        if self.is_thin() { disk.data } else { disk.size }
    }

    pub(crate) fn supports(&self, format: &str) -> bool {
        format == "raw" || self.holds_files() && matches!(format, "qcow2" | "vmdk")
    }

    pub(crate) fn rounded(&self, size: u64) -> u64 {
        let unit = match self.kind {
            StorageKind::Lvm | StorageKind::LvmThin => 4 * MIB,
            StorageKind::ZfsPool => MIB,
            _ => 512,
        };
        size.checked_next_multiple_of(unit).unwrap_or(size)
    }
}

fn place(storage: &Storage, node: &str) -> (String, Option<String>) {
    (storage.name.clone(), (!storage.shared()).then(|| node.into()))
}

impl State {
    pub fn storage(&self, name: &str) -> Outcome<Storage> {
        match self.cluster.storages.iter().find(|storage| storage.name == name) {
            Some(storage) => Ok(storage.clone()),
            None => die!("storage '{name}' does not exist"),
        }
    }

    pub fn storage_on(&self, node: &str, name: &str) -> Outcome<Storage> {
        let storage = self.storage(name)?;
        if !storage.is_on(node) {
            die!("storage '{name}' is not available on node '{node}'");
        }
        Ok(storage)
    }

    fn store(&self, node: &str, storage: &str) -> Option<&Store> {
        self.stores.get(&place(&self.storage_on(node, storage).ok()?, node))
    }

    fn store_mut(&mut self, node: &str, storage: &str) -> Outcome<(Storage, &mut Store)> {
        let storage = self.storage_on(node, storage)?;
        let store = self.stores.entry(place(&storage, node)).or_default();
        Ok((storage, store))
    }

    pub fn used(&self, node: &str, storage: &Storage) -> u64 {
        self.store(node, &storage.name)
            .map_or(0, |store| if store.full { storage.capacity() } else { store.used.min(storage.capacity()) })
    }

    pub fn set_full(&mut self, node: &str, storage: &str, full: bool) -> Outcome<()> {
        self.store_mut(node, storage)?.1.full = full;
        Ok(())
    }

    pub fn set_stuck(&mut self, node: &str, volid: &Volid, stuck: bool) -> Outcome<()> {
        let (_, store) = self.store_mut(node, &volid.storage)?;
        match stuck {
            true => store.stuck.insert(volid.name.clone()),
            false => store.stuck.remove(&volid.name),
        };
        Ok(())
    }

    /// A shared storage's lock lives in the cluster's file system, which is read-only without quorum.
    pub fn check_lockable(&self, node: &str, storage: &str) -> Outcome<()> {
        if !self.is_quorate(node) && self.storage(storage)?.shared() {
            die!("cfs-lock 'storage-{storage}' error: no quorum!");
        }
        Ok(())
    }

    pub fn has_room(&self, node: &str, storage: &Storage, bytes: u64) -> bool {
        bytes.max(1) <= storage.capacity() - self.used(node, storage)
    }

    pub fn check_room(&self, node: &str, storage: &Storage, bytes: u64) -> Outcome<()> {
        match storage.kind {
            _ if self.has_room(node, storage, bytes) => Ok(()),
            StorageKind::ZfsPool => die!("zfs error: cannot create '{}': out of space", storage.name),
            StorageKind::Lvm => {
                let free = storage.capacity() - self.used(node, storage);
                die!("not enough free space ({free} < {})", bytes / 1024)
            }
            StorageKind::LvmThin => die!(
                "lvcreate error: Cannot create new thin volume, free space in thin pool pve/data reached threshold."
            ),
            _ => die!("unable to create image: No space left on device"),
        }
    }

    pub fn disk(&self, node: &str, volid: &Volid) -> Option<&Disk> {
        self.store(node, &volid.storage)?.disks.get(&volid.owner()?)?.get(&volid.name)
    }

    pub fn written(&self, node: &str, volid: &Volid) -> Option<u64> {
        self.store(node, &volid.storage)?.written.get(&volid.name).copied()
    }

    pub fn file(&self, node: &str, volid: &Volid) -> Option<&Blob> {
        self.store(node, &volid.storage)?.files.get(&volid.name)
    }

    /// The size that a guest would see.
    pub fn volume_size(&self, node: &str, volid: &Volid) -> Option<u64> {
        let of_file = |blob: &Blob| blob.virtual_size.filter(|_| volid.format() == blob.format).unwrap_or(blob.size);
        self.disk(node, volid).map(|disk| disk.size).or_else(|| self.file(node, volid).map(of_file))
    }

    pub fn disks(&self, node: &str, storage: &str, owner: Option<u32>) -> Vec<(Volid, &Disk)> {
        let owners = owner.unwrap_or(0)..=owner.unwrap_or(u32::MAX);
        let owned = self.store(node, storage).into_iter().flat_map(|store| store.disks.range(owners.clone()));
        owned.flat_map(|(_, disks)| disks).map(|(name, disk)| (Volid::new(storage, name), disk)).collect()
    }

    pub fn files(&self, node: &str, storage: &str) -> Vec<(Volid, &Blob)> {
        let files = self.store(node, storage).into_iter().flat_map(|store| &store.files);
        files.map(|(name, blob)| (Volid::new(storage, name), blob)).collect()
    }

    pub fn put_disk(&mut self, node: &str, volid: &Volid, disk: Disk) -> Outcome<()> {
        let is_new = self.disk(node, volid).is_none();
        self.free(node, volid);
        let (storage, store) = self.store_mut(node, &volid.storage)?;
        store.used = store.used.saturating_add(storage.charge(&disk));
        if is_new || storage.holds_files() {
            store.written.insert(volid.name.clone(), super::epoch_seconds());
        }
        store.disks.entry(volid.owner().unwrap_or(0)).or_default().insert(volid.name.clone(), disk);
        Ok(())
    }

    pub fn put_file(&mut self, node: &str, volid: &Volid, blob: Blob) -> Outcome<()> {
        self.free(node, volid);
        let (_, store) = self.store_mut(node, &volid.storage)?;
        store.used = store.used.saturating_add(blob.size);
        store.files.insert(volid.name.clone(), blob);
        Ok(())
    }

    /// Frees a volume as Proxmox does, which can fail. One that is not there is no error.
    pub fn try_free(&mut self, node: &str, volid: &Volid) -> Outcome<()> {
        let storage = self.storage_on(node, &volid.storage)?;
        self.check_lockable(node, &storage.name)?;
        if self.has_linked_clones(node, volid) {
            die!("base volume '{}' is still in use by linked clones", volid.name);
        }
        let stuck = self.store(node, &storage.name).is_some_and(|store| store.stuck.contains(&volid.name));
        if stuck && self.volume_size(node, volid).is_some() {
            die!("{}", busy(&storage, &volid.name));
        }
        self.free(node, volid);
        Ok(())
    }

    /// Frees a disk or a file, if it is there.
    pub fn free(&mut self, node: &str, volid: &Volid) {
        let Ok((storage, store)) = self.store_mut(node, &volid.storage) else { return };
        let disk = volid.owner().and_then(|owner| store.disks.get_mut(&owner)?.remove(&volid.name));
        let freed =
            disk.map(|disk| storage.charge(&disk)).or_else(|| store.files.remove(&volid.name).map(|blob| blob.size));
        store.used = store.used.saturating_sub(freed.unwrap_or(0));
    }

    pub fn has_linked_clones(&self, node: &str, volid: &Volid) -> bool {
        volid.is_base()
            && self.disks(node, &volid.storage, None).iter().any(|(other, _)| other.base() == Some(&volid.name))
    }

    /// Makes a disk under its owner's first free name.
    pub fn allocate(&mut self, node: &str, new: NewDisk) -> Outcome<Volid> {
        let NewDisk { storage, owner, format, base, mut disk } = new;
        let storage = self.storage_on(node, storage)?;
        if !storage.supports(format) {
            die!("unsupported format '{format}'");
        }
        self.check_room(node, &storage, storage.charge(&disk))?;
        let owned = self.disks(node, &storage.name, Some(owner));
        let taken = |suffix: &str| {
            owned.iter().any(|(volid, _)| volid.leaf().split('.').next().is_some_and(|stem| stem.ends_with(suffix)))
        };
        let named = |suffix: &str| match storage.holds_files() {
            true => format!("{owner}/vm-{owner}{suffix}.{format}"),
            false => format!("vm-{owner}{suffix}"),
        };
        let suffix = match disk.content {
            Content::CloudInit if taken("-cloudinit") => die!("{}", already_exists(&storage, &named("-cloudinit"))),
            Content::CloudInit => "-cloudinit".into(),
            _ => (0..=owned.len())
                .map(|number| format!("-disk-{number}"))
                .find(|suffix| !taken(suffix))
                .unwrap_or_default(),
        };
        let mut name = named(&suffix);
        if let Some(base) = base.filter(|_| storage.kind != StorageKind::LvmThin) {
            name = format!("{base}/{name}");
        }
        disk.size = storage.rounded(disk.size);
        let volid = Volid::new(&storage.name, &name);
        self.put_disk(node, &volid, disk)?;
        Ok(volid)
    }

    /// Renames a disk to `base-…`, as a template's are.
    pub fn make_base(&mut self, node: &str, volid: &Volid) -> Outcome<Volid> {
        let Some(disk) = self.disk(node, volid).cloned() else { die!("volume '{volid}' does not exist") };
        let own_name = volid.base().map_or(&*volid.name, |base| &volid.name[base.len() + 1..]);
        let base = Volid::new(&volid.storage, &own_name.replacen("vm-", "base-", 1));
        self.free(node, volid);
        self.put_disk(node, &base, disk)?;
        Ok(base)
    }

    pub fn all_volumes(&self) -> (Vec<Volume>, Vec<File>) {
        let (mut volumes, mut files) = (Vec::new(), Vec::new());
        for ((storage, node), store) in &self.stores {
            for (&vmid, disks) in &store.disks {
                volumes.extend(disks.iter().map(|(name, disk)| Volume {
                    node: node.clone(),
                    storage: storage.clone(),
                    volid: format!("{storage}:{name}"),
                    vmid,
                    size: disk.size,
                    content: disk.content.clone(),
                    identity: disk.identity,
                }));
            }
            files.extend(store.files.iter().map(|(name, blob)| File {
                node: node.clone(),
                storage: storage.clone(),
                volid: format!("{storage}:{name}"),
                size: blob.size,
                sha256: blob.sha256(),
                virtual_size: blob.virtual_size,
                bytes: blob.bytes.clone(),
            }));
        }
        (volumes, files)
    }
}

fn already_exists(storage: &Storage, name: &str) -> String {
    match storage.kind {
        StorageKind::Lvm | StorageKind::LvmThin => {
            format!("lvcreate 'pve/{name}' error:   Logical Volume \"{name}\" already exists in volume group \"pve\"")
        }
        StorageKind::ZfsPool => format!("zfs error: cannot create '{}/{name}': dataset already exists", storage.name),
        _ => format!("disk image '{}' already exists", storage.path_of(name)),
    }
}

fn busy(storage: &Storage, name: &str) -> String {
    match storage.kind {
        StorageKind::Lvm | StorageKind::LvmThin => {
            format!("lvremove 'pve/{name}' error:   Logical volume pve/{name} in use.")
        }
        StorageKind::ZfsPool => format!("zfs error: cannot destroy '{}/{name}': dataset is busy", storage.name),
        _ => format!("unlink '{}' failed - Device or resource busy", storage.path_of(name)),
    }
}
