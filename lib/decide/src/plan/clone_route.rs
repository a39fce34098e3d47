//! How a template's clone gets to its node and its storage.

use pvepipe_record::{Code, Failure, Record};

use crate::model::{Storage, Storages, Vm};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Route {
    /// The clone call's `storage`.
    pub storage: Option<String>,
    /// The clone call's `target`. Without it, a clone for another node is migrated afterwards.
    pub target: Option<String>,
}

/// `here` are the storages of the template's node, and `there` those of the record's.
pub fn route(record: &Record, template: &Vm, here: &Storages, there: &Storages) -> Result<Route, Failure> {
    if record.is_linked_clone() {
        check_linkable(template, here)?;
    }
    let wanted = record.clone_storage().map(|id| there.usable(id, "images")).transpose()?;
    let direct = Route { storage: wanted.map(|storage| storage.id.clone()), target: None };
    if here.node == there.node {
        return Ok(direct);
    }
    let local: Vec<_> =
        template.config.volumes().filter(|drive| !here.is_shared(drive.storage().unwrap_or_default())).collect();
    if wanted.is_none() {
        for drive in template.config.volumes().filter(|drive| !drive.holds_iso()) {
            there.usable(drive.storage().unwrap_or_default(), "images")?;
        }
    }
    if local.is_empty() && wanted.is_none_or(|storage| storage.shared && here.get(&storage.id).is_some()) {
        return Ok(Route { target: Some(there.node.clone()), ..direct });
    }
    let stuck = |why: String| {
        Failure::new(Code::BadTemplate, format!("template {} cannot reach {}: {why}", template.vmid, there.node))
    };
    if let Some(iso) = local.iter().find(|drive| drive.holds_iso()) {
        return Err(
            stuck(format!("it has the local ISO {} attached", iso.volume())).hint("detach that ISO from the template")
        );
    }
    if record.is_linked_clone() {
        let why = format!("a linked clone cannot leave {}'s own storage", here.node);
        return Err(stuck(why).hint("make a full clone, or keep the template on shared storage"));
    }
    let Some(wanted) = wanted.filter(|storage| here.usable(&storage.id, "images").is_err()) else { return Ok(direct) };
    // Proxmox cannot migrate between most kinds of storage, so the clone starts out on one of the right kind.
    let same_kind = here.holding("images").filter(|storage| storage.kind == wanted.kind && !storage.shared);
    let roomiest = |storage: &&Storage| storage.free_bytes;
    match same_kind.max_by_key(roomiest) {
        Some(stopover) => Ok(Route { storage: Some(stopover.id.clone()), target: None }),
        None => {
            Err(stuck(format!("{} has no {} storage from which to migrate to {}", here.node, wanted.kind, wanted.id))
                .hint(format!("name a storage that both nodes have, or make a template on {}", there.node)))
        }
    }
}

/// These kinds of storage cannot share a volume's blocks between VMs.
fn check_linkable(template: &Vm, here: &Storages) -> Result<(), Failure> {
    let mut storages = template.config.disks().filter_map(|(_, drive)| here.get(drive.storage()?));
    let Some(Storage { id, kind, .. }) =
        storages.find(|storage| ["lvm", "iscsi", "iscsidirect"].contains(&storage.kind.as_str()))
    else {
        return Ok(());
    };
    let message = format!("template {} is on {id}, and {kind} storage has no linked clones", template.vmid);
    Err(Failure::new(Code::BadTemplate, message).hint("leave out `clone.linked`, to make a full clone"))
}

/// The `targetstorage` for migrating a new VM, where its clone was made on a stopover.
pub fn storage_map(record: &Record, vm: &Vm, here: &Storages) -> Option<(String, String)> {
    let wanted = record.clone_storage()?;
    let boot_disk = vm.config.drive(vm.config.boot_disk()?)?;
    let stopover = boot_disk.storage().filter(|id| *id != wanted && !here.is_shared(id))?;
    Some((stopover.into(), wanted.into()))
}

/// A node that crashed during a clone leaves, once unlocked, a VM with our mark and some of its disks.
pub fn check_whole(vm: &Vm, template: &Vm) -> Result<(), Failure> {
    match template.config.disks().find(|(slot, _)| vm.config.drive(*slot).is_none()) {
        None => Ok(()),
        Some((slot, _)) => Err(Failure::new(
            Code::Unfinished,
            format!("VM {} is half a clone: it lacks the template's {slot}", vm.vmid),
        )
        .hint("it has never been started: destroy it, then apply again")),
    }
}
