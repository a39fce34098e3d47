//! The ISOs and snippets that a VM names. Proxmox looks for them only at the start, when the VM is made already.

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Vm, file_names, storage_of};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Code, Delivery, Failure, Record};

/// Those that its node lacks. The record's own seed is left to `pve-seed`.
pub fn missing(cluster: &Cluster, record: &Record, vm: &Vm) -> Result<Vec<Failure>> {
    let isos = vm.config.drives().into_iter().filter(|(_, drive)| drive.holds_iso());
    let mut named: Vec<_> = isos.map(|(slot, drive)| (slot.to_string(), "iso", drive.volume().to_owned())).collect();
    // Only Proxmox's own drive reads snippets.
    if record.delivery() != Some(Delivery::Iso) {
        named.extend(vm.config.snippets().iter().map(|(_, volume)| ("cicustom".into(), "snippets", volume.into())));
    }
    named.retain(|(_, _, volume)| record.delivery().is_none() || !file_names::is_seed(volume));
    // `pve-image` is yet to bring this one.
    named.retain(|(_, _, volume)| record.status.cdrom.as_ref() != Some(volume));

    let mut problems = Vec::new();
    for (setting, content, volume) in named {
        if is_missing(cluster, &vm.node, content, &volume)? {
            let message =
                format!("{setting} names {volume}, which {} does not have, so the VM would not start", vm.node);
            let hint = format!(
                "put that file back, or take it out of the template, and of VM {0} if that exists: qm set VMID --delete {setting}",
                vm.vmid
            );
            problems.push(Failure::new(Code::BadTemplate, message).hint(hint));
        }
    }
    Ok(problems)
}

/// A file that the login cannot list is not known to be missing.
fn is_missing(cluster: &Cluster, node: &str, content: &str, volume: &str) -> Result<bool> {
    let storage = storage_of(volume);
    let (path, permissions) = (format!("/storage/{storage}"), cluster.permissions()?);
    let shown_to: &[&str] = match content {
        "iso" => &["Datastore.Allocate", "Datastore.AllocateSpace", "Datastore.Audit"],
        _ => &["Datastore.Allocate"],
    };
    let may_list = shown_to.iter().any(|privilege| permissions.has(&path, privilege));
    if !may_list || cluster.storages(node)?.usable(storage, content).is_err() {
        return Ok(false);
    }
    Ok(cluster.files(node, storage, content, Age::Any)?.iter().all(|file| file.volume != volume))
}
