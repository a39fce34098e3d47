//! Migrates a VM that has booted: what stands in the way, and the marks before and after.
//!
//! A migration gives out the names of local volumes anew. So the mark forgets the names first, and learns them again after.

use std::collections::BTreeMap;

use pvepipe_record::{Change, Code, Failure, Record, setting_family};

use crate::model::{Drive, Retired, Snapshot, Storages, Vm, file_names, storage_of, volume_hash};
use crate::plan::retiring::Stamps;
use crate::plan::{Step, own_mark, placement};

/// What a migration rests on, besides the VM.
pub struct Journey<'a> {
    pub here: &'a Storages,
    pub there: &'a Storages,
    pub snapshots: &'a [Snapshot],
    pub is_replicated: bool,
}

impl Journey<'_> {
    pub fn is_local(&self, volume: &str) -> bool {
        volume.contains(':') && !self.here.is_shared(storage_of(volume))
    }

    /// The disks that are copied.
    pub fn local_disks(&self, vm: &Vm) -> Vec<(String, Drive)> {
        vm.config.all_disks().into_iter().filter(|(_, drive)| self.is_local(drive.volume())).collect()
    }

    /// Refuses what Proxmox would, or what would not start on the other node.
    pub fn check(&self, record: &Record, vm: &Vm) -> Result<(), Failure> {
        let obstacles = [self.foreign_iso(record, vm), self.tied_disk(vm), self.snapshot(vm), device(vm)];
        let Some((why, hint)) = obstacles.into_iter().flatten().next() else { return Ok(()) };
        let message = format!("VM {} cannot migrate to {}: {why}", vm.vmid, self.there.node);
        Err(Failure::new(Code::CannotMove, message).hint(hint))
    }

    fn foreign_iso(&self, record: &Record, vm: &Vm) -> Option<(String, String)> {
        let is_in_the_way = |(_, drive): &(_, Drive)| {
            drive.holds_iso()
                && self.is_local(drive.volume())
                && !file_names::is_seed_for(record, vm.vmid, drive.volume())
        };
        let (slot, drive) = vm.config.drives().into_iter().find(is_in_the_way)?;
        let hint = format!("take it out: qm set {} --{slot} none,media=cdrom", vm.vmid);
        Some((format!("{slot} holds the local ISO {}", drive.volume()), hint))
    }

    fn tied_disk(&self, vm: &Vm) -> Option<(String, String)> {
        vm.config.all_disks().into_iter().find_map(|(key, drive)| {
            let is_shared =
                drive.0.get("shared") == Some("1") || (drive.storage().is_some() && !self.is_local(drive.volume()));
            if let Some(what) = drive.foreign_to(vm.vmid).filter(|_| !is_shared) {
                return Some((format!("{key} holds {what}, which only {} has", vm.node), "detach it first".into()));
            }
            let is_linked = !is_shared && drive.volume().contains("base-") && !vm.is_template();
            let hint = "give the disk another `storage` and sync, then prune; that makes it a copy of its own";
            is_linked.then(|| (format!("{key} is a linked clone on local storage"), hint.into()))
        })
    }

    fn snapshot(&self, vm: &Vm) -> Option<(String, String)> {
        self.snapshots.iter().find_map(|Snapshot { name, config, .. }| {
            let local: Vec<_> =
                config.volumes().filter(|drive| self.is_local(drive.volume()) && !drive.is_native_seed()).collect();
            let hint = format!("delete it first, with `snapshot -delete {name}`");
            match local.iter().find(|drive| drive.holds_iso()) {
                Some(iso) => Some((format!("the snapshot {name} names the local ISO {}", iso.volume()), hint)),
                None if local.is_empty() || self.is_replicated => None,
                None if vm.is_running() => {
                    Some((format!("the snapshot {name} is on local storage, and the VM runs"), hint))
                }
                // Only these take their snapshots along.
                None => local
                    .iter()
                    .find(|drive| !self.carries_snapshots(drive))
                    .map(|drive| (format!("the snapshot {name} cannot travel with {}", drive.volume()), hint)),
            }
        })
    }

    fn carries_snapshots(&self, drive: &Drive) -> bool {
        let kind = self.here.get(storage_of(drive.volume())).map(|storage| storage.kind.as_str());
        drive.volume().ends_with(".qcow2") || matches!(kind, Some("zfspool" | "btrfs"))
    }

    /// For each local storage that the other node lacks, the one that the record names for a disk on it.
    pub fn storage_map(&self, record: &Record, vm: &Vm) -> Result<BTreeMap<String, String>, Failure> {
        let placed = placement::placed(record, vm, &own_mark(record, vm)?)?;
        let cloud_init_drives = vm.config.volumes().filter(Drive::is_native_seed);
        let mut map = BTreeMap::new();
        for drive in vm.config.all_disks().into_iter().map(|(_, drive)| drive).chain(cloud_init_drives) {
            let Some(source) = drive.storage() else { continue };
            let Err(lacking) = self.there.usable(source, "images") else { continue };
            let on_it = placed.iter().filter(|placed| placed.drive.as_ref().and_then(Drive::storage) == Some(source));
            let named =
                on_it.filter_map(|placed| placed.other_storage(record)).next().filter(|_| !self.here.is_shared(source));
            let hint = format!("give the disks on {source} a `storage` that {} has", self.there.node);
            map.insert(source.to_owned(), self.there.usable(named.ok_or(lacking.hint(hint))?, "images")?.id.clone());
        }
        Ok(map)
    }
}

fn device(vm: &Vm) -> Option<(String, String)> {
    let is_passed = |(key, line): &(&str, &str)| {
        let is_the_hosts = ["hostpci", "usb", "virtiofs"].contains(&setting_family(key)) && !line.contains("spice");
        let is_mapped = line.contains("mapping=") || key.starts_with("virtiofs");
        is_the_hosts && (vm.is_running() || !is_mapped)
    };
    let (key, _) = vm.config.iter().find(is_passed)?;
    let hint =
        "a VM with mapped devices migrates only while it is stopped: shut it down, and sync, which starts it again";
    Some((format!("it has the host's device {key}"), hint.into()))
}

/// `instance_id` is the one that Proxmox's own drive gives the guest here, if another node might give another.
pub fn announce(
    record: &Record,
    vm: &Vm,
    target: &str,
    instance_id: Option<&str>,
    stamps: &Stamps,
) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    if mark.moving.is_none() {
        placement::refuse_astray(record, vm, &mark)?;
        placement::disown_replaced_disks(record, vm, &mut mark);
        for left in std::mem::take(&mut mark.left) {
            let is_it = |volume: &str| volume_hash(volume) == left.volume_hash && !left.is_superseded(volume, stamps);
            let unused = vm.config.unused().find(|(_, drive)| is_it(drive.volume()));
            mark.carried.extend(unused.map(|(key, _)| (key.to_owned(), left.slot)));
        }
        mark.disks.clear();
        mark.instance_id = mark.instance_id.or(instance_id.map(str::to_owned));
    }
    mark.moving = Some(target.into());
    Ok(Step::marking(vm, &mark))
}

/// Learns the volumes' names again, whether or not the VM has moved.
pub fn settle(record: &Record, vm: &Vm, stamps: &Stamps) -> Result<Step, Failure> {
    let mut mark = own_mark(record, vm)?;
    if mark.moving.take().is_none() {
        return Ok(Step::default());
    }
    for (key, slot) in std::mem::take(&mut mark.carried) {
        mark.left.extend(vm.config.get(&key).map(|line| Retired::new(Drive::parse(line).volume(), slot, stamps)));
    }
    placement::remember(record, vm, &mut mark)?;
    let is_news = record.status.changes.iter().all(|change| change.setting != "node");
    let changes = Vec::from_iter(is_news.then(|| Change::set("mark", None, "is cleared of an earlier migration")));
    Ok(Step { changes, ..Step::marking(vm, &mark) })
}

/// Changes `vm` as the migration would.
pub fn predict(vm: &mut Vm, target: &str, storages: &BTreeMap<String, String>) {
    vm.node = target.into();
    for (slot, mut drive) in vm.config.disks() {
        if let Some(storage) = drive.storage().and_then(|source| storages.get(source)) {
            drive.plan_on(storage, slot);
            vm.config.current.insert(slot.to_string(), drive.0.to_string());
        }
    }
}
