//! One row for each of Proxmox's VM settings. A setting without a row is sent as it is, for Proxmox to judge.

use super::row::Hotplug::{Always, WithFeature};
use super::row::Requirement::{self, CloudInitValues, Privilege, Root};
use super::row::{Field, FieldValue, Setting};

const CPU: Requirement = Privilege("VM.Config.CPU");
const DISK: Requirement = Privilege("VM.Config.Disk");
const HARDWARE: Requirement = Privilege("VM.Config.HWType");
const MEMORY: Requirement = Privilege("VM.Config.Memory");
const NETWORK: Requirement = Privilege("VM.Config.Network");
const OPTIONS: Requirement = Privilege("VM.Config.Options");
const POWER: Requirement = Privilege("VM.PowerMgmt");

/// Ties a setting to the record's field of this name.
macro_rules! field {
    ($name:ident) => {
        Field {
            name: stringify!($name),
            get: |record| record.$name.as_ref().map(FieldValue::to_proxmox),
            set: |record, value| record.$name = FieldValue::from_proxmox(value),
        }
    };
}

pub const ALL: &[Setting] = &[
    Setting::new("acpi", HARDWARE).default("1"),
    Setting::new("affinity", Root),
    Setting::new("agent", OPTIONS).default("0").property_string("enabled"),
    Setting::new("allow-ksm", MEMORY).default("1"),
    Setting::new("amd-sev", Root).property_string("type"),
    Setting::new("arch", Root),
    Setting::new("args", Root).free_text(),
    Setting::new("audio", HARDWARE).property_string("device"),
    Setting::new("autostart", OPTIONS).default("0"),
    Setting::new("balloon", MEMORY),
    Setting::new("bios", OPTIONS).default("seabios").vital(),
    Setting::new("boot", DISK),
    Setting::new("cicustom", CloudInitValues),
    Setting::new("cipassword", CloudInitValues),
    Setting::new("ciupgrade", CloudInitValues).default("1"),
    Setting::new("ciuser", CloudInitValues).free_text(),
    Setting::new("cores", CPU).default("1").field(field!(cores)),
    Setting::new("cpu", CPU).property_string("cputype").field(field!(cpu)),
    Setting::new("cpulimit", CPU).default("0").hotplug(Always),
    Setting::new("cpuunits", CPU).hotplug(Always),
    Setting::new("description", OPTIONS).hotplug(Always),
    Setting::new("efidisk", DISK).vital(),
    Setting::new("freeze", POWER).default("0"),
    Setting::new("hookscript", Root).free_text().hotplug(Always),
    Setting::new("hostpci", HARDWARE).property_string("host"),
    Setting::new("hotplug", HARDWARE).default("1"),
    Setting::new("hugepages", Root),
    Setting::new("intel-tdx", Root).property_string("type"),
    Setting::new("ipconfig", CloudInitValues),
    Setting::new("ivshmem", Root).property_string("size"),
    Setting::new("keephugepages", Root).default("0"),
    Setting::new("keyboard", OPTIONS),
    Setting::new("kvm", HARDWARE).default("1"),
    Setting::new("localtime", OPTIONS),
    Setting::new("machine", HARDWARE).property_string("type").vital(),
    Setting::new("memory", MEMORY)
        .default("512")
        .property_string("current")
        .hotplug(WithFeature("memory"))
        .field(field!(memory_mib)),
    Setting::new("migrate_downtime", OPTIONS).default("0.1").hotplug(Always),
    Setting::new("migrate_speed", OPTIONS).default("0").hotplug(Always),
    Setting::new("name", OPTIONS).hotplug(Always),
    Setting::new("nameserver", CloudInitValues),
    Setting::new("net", NETWORK).hotplug(WithFeature("network")),
    Setting::new("numa", CPU).default("0"),
    // It would let a node's reboot start a half-made VM.
    Setting::new("onboot", OPTIONS).default("0").hotplug(Always).held_until_first_start().field(field!(on_boot)),
    Setting::new("ostype", OPTIONS).default("other"),
    Setting::new("parallel", Root),
    // It would make Proxmox refuse the VM's own seed.
    Setting::new("protection", OPTIONS).default("0").hotplug(Always).held_until_first_start(),
    Setting::new("reboot", OPTIONS).default("1"),
    Setting::new("rng", HARDWARE).property_string("source"),
    Setting::new("scsihw", HARDWARE).default("lsi").vital(),
    Setting::new("searchdomain", CloudInitValues),
    Setting::new("serial", HARDWARE),
    Setting::new("shares", MEMORY).default("1000").hotplug(Always),
    Setting::new("smbios", HARDWARE).property_string("").free_text().vital(),
    Setting::new("smp", CPU).default("1"),
    Setting::new("sockets", CPU).default("1"),
    Setting::new("spice_enhancements", Root).property_string(""),
    Setting::new("sshkeys", CloudInitValues),
    Setting::new("startdate", OPTIONS),
    Setting::new("startup", OPTIONS).property_string("order").hotplug(Always),
    Setting::new("tablet", HARDWARE).default("1").hotplug(WithFeature("usb")),
    Setting::new("tags", OPTIONS).hotplug(Always),
    Setting::new("tdf", OPTIONS).default("0"),
    Setting::new("tpmstate", DISK).vital(),
    Setting::new("unused", DISK),
    Setting::new("usb", HARDWARE).property_string("host").hotplug(WithFeature("usb")),
    Setting::new("vcpus", CPU).hotplug(WithFeature("cpu")),
    Setting::new("vga", HARDWARE).default("std").property_string("type"),
    Setting::new("virtiofs", DISK).property_string("dirid"),
    Setting::new("vmstatestorage", DISK).free_text().hotplug(Always),
    Setting::new("watchdog", HARDWARE).property_string("model"),
];

/// What an absent property means. `drive` stands for a disk in any slot.
pub(super) const PROPERTY_DEFAULTS: &[(&str, &str)] = &[
    ("agent.freeze-fs-on-backup", "1"),
    ("agent.fstrim_cloned_disks", "0"),
    ("agent.type", "virtio"),
    ("cpu.cputype", "kvm64"),
    ("cpu.hidden", "0"),
    ("drive.backup", "1"),
    ("drive.cache", "none"),
    ("drive.discard", "ignore"),
    ("drive.iothread", "0"),
    ("drive.replicate", "1"),
    ("drive.ro", "0"),
    ("drive.shared", "0"),
    ("drive.snapshot", "0"),
    ("drive.ssd", "0"),
    ("net.firewall", "0"),
];

/// The properties in which every letter counts as it is written.
pub(super) const FREE_TEXT_PROPERTIES: &[&str] = &[
    "drive.model",
    "drive.product",
    "drive.serial",
    "drive.vendor",
    "hostpci.mapping",
    "hostpci.mdev",
    "hostpci.romfile",
    "ivshmem.name",
    "net.bridge",
    "usb.mapping",
    "virtiofs.dirid",
];
