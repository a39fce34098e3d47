//! The call that creates a VM, and the VM that it is expected to leave.

use std::collections::BTreeMap;

use pvepipe_record::settings::held_switches;
use pvepipe_record::{Action, Bus, Change, Code, DiskFormat, Failure, Power, Record};

use super::clone_route::Route;
use super::{Write, disks, ownership, placement, predict_all, settings};
use crate::model::{Config, Mark, Vm};

#[derive(Clone, Debug)]
pub struct CreateRequest {
    /// The call's parameters.
    pub params: BTreeMap<String, String>,
    /// What is cloned. Without it, the VM is made blank.
    pub template: Option<Vm>,
    /// The storages that the call copies disks to.
    pub storages: Vec<String>,
    /// The VM as the call should leave it.
    pub vm: Vm,
    pub changes: Vec<Change>,
}

/// A blank VM with its settings and its blank disks. Imports and tags come later: an import would leave the VM nameless
/// for minutes, and a refused tag would undo everything.
pub fn blank(record: &Record, vmid: u32) -> Result<CreateRequest, Failure> {
    if record.image.is_some() && record.image_disk().is_none() {
        let failure = Failure::new(Code::InvalidRecord, "the record has an `image`, but no disk to put it on");
        return Err(failure.hint(r#"add "disks": [{"from_image": true, "storage": "local-lvm"}]"#));
    }
    let threaded = record
        .disks
        .iter()
        .any(|disk| disk.iothread == Some(true) && disk.interface.is_none_or(|slot| slot.bus == Bus::Scsi));
    let controller = if threaded { "virtio-scsi-single" } else { "virtio-scsi-pci" };
    let description = Mark { disk: placement::image_slot(record), ..Mark::new(record, vmid)? }.written_below("");
    // What cloud images need, under whatever the record says.
    let base = [
        ("name", record.name()?),
        ("description", &description),
        ("cpu", "x86-64-v2-AES"),
        ("scsihw", controller),
        ("serial0", "socket"),
    ];
    let mut params: BTreeMap<String, String> = base.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    let mut vm = stopped(record.node()?, vmid, params.clone());

    let mut scratch = Record { status: Default::default(), ..record.clone() };
    let mut writes = predict_all(&mut scratch, &mut vm, &settings::step)?;
    writes.extend(predict_all(&mut scratch, &mut vm, &disks::blanks)?);
    for write in writes {
        if let Write::Config(settings) = write {
            params.extend(settings.into_iter().filter_map(|(key, value)| Some((key, value?))));
        }
    }
    params.extend(identity(record, "vmid", vmid));
    let is_unsaid = |key: &&str| scratch.status.changes.iter().all(|change| change.setting != *key);
    let defaults: Vec<_> = ["cpu", "scsihw", "serial0"]
        .into_iter()
        .filter(is_unsaid)
        .map(|key| Change::set(key, None, &params[key]))
        .collect();
    let settings = scratch.status.changes.into_iter().map(|change| Change { before: None, ..change }).chain(defaults);
    let changes = [Change::new(Action::Create, "vm").to(format!("blank, on {}", vm.node))].into_iter().chain(settings);
    Ok(CreateRequest { params, template: None, storages: Vec::new(), vm, changes: changes.collect() })
}

pub fn clone(record: &Record, template: &Vm, route: &Route, vmid: u32) -> Result<CreateRequest, Failure> {
    let mut mark = Mark { disk: template.config.boot_disk(), ..Mark::new(record, vmid)? };
    for switch in held_switches() {
        ownership::hold(&mut mark, switch, template.config.is_on(switch));
    }
    let description = mark.written_below(record.description.as_deref().unwrap_or(template.description()));
    let named = [("name".to_owned(), record.name()?.to_owned()), ("description".to_owned(), description)];
    let mut params = BTreeMap::from(named.clone());
    params.extend(identity(record, "newid", vmid));
    params.insert("full".into(), u8::from(!record.is_linked_clone()).to_string());
    // A directory would keep a VMDK as it is, and Proxmox cannot grow one.
    if !record.is_linked_clone() && template.config.disks().any(|(_, drive)| drive.is_vmdk()) {
        params.insert("format".into(), DiskFormat::Qcow2.to_string());
    }
    params.extend(route.storage.iter().map(|storage| ("storage".into(), storage.clone())));
    params.extend(route.target.iter().map(|node| ("target".into(), node.clone())));

    let mut config = template.config.current.clone();
    config.retain(|key, _| {
        !["digest", "template", "smbios1", "lock"].contains(&key.as_str()) && !key.starts_with("unused")
    });
    config.extend(named);
    for (slot, mut drive) in template.config.drives().into_iter().filter(|(_, drive)| !drive.is_cdrom()) {
        if let Some(storage) = record.clone_storage().or(drive.storage()).map(str::to_owned) {
            drive.plan_on(&storage, slot);
            drive.0.remove("format");
            config.insert(slot.to_string(), drive.0.to_string());
        }
    }
    let kind = if record.is_linked_clone() { "linked" } else { "full" };
    let what =
        format!("{kind} clone of {} ({}), on {}", template.vmid, template.name().unwrap_or("no name"), record.node()?);
    let vm = stopped(route.target.as_deref().unwrap_or(&template.node), vmid, config);
    let storages = match &route.storage {
        Some(storage) => vec![storage.clone()],
        None => template.config.disks().filter_map(|(_, drive)| drive.storage().map(str::to_owned)).collect(),
    };
    let changes = vec![Change::new(Action::Create, "vm").to(what)];
    Ok(CreateRequest { params, template: Some(template.clone()), storages, vm, changes })
}

/// The pool goes in the creating call, as a login with rights on a pool alone is refused without it.
fn identity(record: &Record, key: &str, vmid: u32) -> impl Iterator<Item = (String, String)> + use<> {
    [(key.to_owned(), vmid.to_string())].into_iter().chain(record.pool.clone().map(|pool| ("pool".into(), pool)))
}

fn stopped(node: &str, vmid: u32, current: BTreeMap<String, String>) -> Vm {
    Vm { node: node.into(), vmid, config: Config { current, pending: BTreeMap::new() }, power: Some(Power::Stopped) }
}
