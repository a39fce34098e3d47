//! What an operation needs of the cluster. Preflight checks these before anything is sent.

use pvepipe_record::{Image, Record, Slot, setting_family};

use super::create::CreateRequest;
use super::privileges::{self, Grant, Privilege};
use super::write::Write;
use crate::model::{Drive, GIB, Props, Vm};

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    /// A VM is made with this VMID. It joins the record's pool, whose grants then count for it.
    NewVm(u32),
    OnVm(u32, Privilege),
    At(String, Privilege),
    /// From Proxmox VE 9.2 on, a clone needs the right to its template's custom CPU model, at this path.
    CpuModelOfTemplate(String),
    /// Only root may change this setting.
    Root(String),
    /// A storage that takes disks, with room for so many bytes.
    DiskSpace(String, u64),
    /// A storage that is not full.
    FileSpace(String),
    Bridge {
        name: String,
        vlan: Option<String>,
    },
    /// A card leaves this bridge, which takes the right to use it too.
    FormerBridge {
        name: String,
        vlan: Option<String>,
    },
    /// A resource mapping of this kind, `pci` or `usb`, with a device on the node.
    Mapping {
        kind: &'static str,
        name: String,
    },
    /// HA can start the VM on another node only if this volume is there too.
    Recoverable(String),
    /// The VMDK in this slot is to grow, on this storage.
    GrowingVmdk(Slot, String),
    /// The VM is under this lock, which must end first.
    EndOfLock(String),
    /// A release of Proxmox that can import images.
    Imports,
    /// An image whose source can be read.
    ImageSource(Box<Image>),
    /// A seed is put on this storage, and should be removable later.
    RemovableSeed(String),
    /// A VM under HA gets a seed on this storage, and can start only on the nodes that see it.
    SharedSeed(String),
}

impl Need {
    pub fn on_vm(vm: &Vm, privilege: &'static str) -> Self {
        Self::OnVm(vm.vmid, Privilege::Named(privilege))
    }

    pub fn on_storage(storage: &str, privilege: &'static str) -> Self {
        Self::At(format!("/storage/{storage}"), Privilege::Named(privilege))
    }

    fn to_copy_from(vmid: u32) -> Self {
        Self::At(format!("/vms/{vmid}"), Privilege::Named("VM.Clone"))
    }

    fn from_grant(vmid: u32, key: &str, grant: Grant) -> Self {
        match grant {
            Grant::OnVm(privilege) => Self::OnVm(vmid, privilege),
            Grant::At(path, privilege) => Self::At(path, privilege),
            Grant::Root => Self::Root(key.into()),
        }
    }
}

/// What the record alone shows of a new VM. It can be checked even where the template is missing.
pub fn of_new_vm(record: &Record, vmid: u32) -> Vec<Need> {
    let mut needs = vec![Need::NewVm(vmid)];
    needs.extend(["VM.Allocate", "VM.Config.Options"].map(|name| Need::OnVm(vmid, Privilege::Named(name))));
    needs.extend(record.disks.iter().filter_map(|disk| Some(Need::DiskSpace(disk.storage.clone()?, 0))));
    for nic in &record.nics {
        let vlan = nic.vlan.map(|vlan| vlan.to_string());
        needs.extend(nic.bridge.clone().map(|name| Need::Bridge { name, vlan }));
    }
    needs
}

pub fn of_creation(record: &Record, request: &CreateRequest) -> Vec<Need> {
    let vmid = request.vm.vmid;
    let mut needs = of_new_vm(record, vmid);
    match &request.template {
        Some(template) => needs.extend(of_clone(record, template, &request.vm)),
        None => needs.extend(request.params.iter().flat_map(|(key, value)| of_setting(vmid, key, value))),
    }
    needs
}

fn of_clone(record: &Record, template: &Vm, clone: &Vm) -> Vec<Need> {
    let mut needs = vec![Need::to_copy_from(template.vmid)];
    for (_, drive) in clone.config.disks() {
        let bytes = drive.size().filter(|_| !record.is_linked_clone()).unwrap_or(0);
        needs.extend(disk_space(&drive, bytes));
    }
    // Proxmox checks the template's own bridges and devices, even those that the record goes on to change.
    for (key, line) in template.config.iter() {
        needs.extend(bridge(key, line));
        needs.extend(privileges::for_device(key, line).map(|grant| match grant {
            Grant::At(path, Privilege::CpuModel) => Need::CpuModelOfTemplate(path),
            other => Need::from_grant(clone.vmid, key, other),
        }));
    }
    needs
}

/// `vm` is the VM before the write.
pub fn of_write(vm: &Vm, write: &Write) -> Vec<Need> {
    let mut needs = Vec::from_iter(vm.config.lock().map(|lock| Need::EndOfLock(lock.into())));
    match write {
        Write::Config(settings) => {
            for (key, value) in settings {
                if let Some(Need::Bridge { name, vlan }) = vm.config.get(key).and_then(|line| bridge(key, line)) {
                    needs.push(Need::FormerBridge { name, vlan });
                }
                needs.extend(match value {
                    Some(value) => of_setting(vm.vmid, key, value),
                    // Removing a drive takes the same privileges as adding it.
                    None => grants(vm.vmid, key, vm.config.get(key).unwrap_or_default()),
                });
            }
        }
        Write::Resize { slot, gib } => {
            needs.push(Need::on_vm(vm, "VM.Config.Disk"));
            if let Some(drive) = vm.config.drive(*slot) {
                let growth = (u64::from(*gib) * GIB).saturating_sub(drive.size().unwrap_or(0));
                needs.extend(disk_space(&drive, growth));
                let storage_of_vmdk = drive.storage().filter(|_| drive.is_vmdk());
                needs.extend(storage_of_vmdk.map(|storage| Need::GrowingVmdk(*slot, storage.into())));
            }
        }
    }
    needs
}

fn of_setting(vmid: u32, key: &str, value: &str) -> Vec<Need> {
    let mut needs = grants(vmid, key, value);
    needs.extend(bridge(key, value));
    needs.extend(mapping(key, value));
    for drive in Write::Config([(key.into(), Some(value.into()))].into()).allocations() {
        // Proxmox ignores the size that is given for the firmware's own volumes.
        let gib = drive.allocates_gib().filter(|_| key.parse::<Slot>().is_ok()).unwrap_or(0);
        needs.extend(disk_space(&drive, gib * GIB));
        let disk_of_a_vm = drive.0.get("import-from").filter(|source| !source.contains(":import/"));
        needs.extend(disk_of_a_vm.and_then(|source| Drive::parse(source).owner()).map(Need::to_copy_from));
    }
    needs
}

fn grants(vmid: u32, key: &str, value: &str) -> Vec<Need> {
    privileges::for_setting(key, value).into_iter().map(|grant| Need::from_grant(vmid, key, grant)).collect()
}

fn bridge(key: &str, line: &str) -> Option<Need> {
    let card = Props::parse(line, "model");
    let name = card.get("bridge").filter(|_| setting_family(key) == "net")?;
    Some(Need::Bridge { name: name.into(), vlan: card.get("tag").map(str::to_owned) })
}

fn mapping(key: &str, line: &str) -> Option<Need> {
    let kind = match setting_family(key) {
        "hostpci" => "pci",
        "usb" => "usb",
        _ => return None,
    };
    Some(Need::Mapping { kind, name: Props::parse(line, "host").get("mapping")?.into() })
}

/// What a VM needs of the node that it migrates to.
pub fn of_migration(vm: &Vm) -> Vec<Need> {
    vm.config.iter().flat_map(|(key, line)| [bridge(key, line), mapping(key, line)]).flatten().collect()
}

fn disk_space(drive: &Drive, bytes: u64) -> Option<Need> {
    Some(Need::DiskSpace(drive.storage()?.into(), bytes))
}
