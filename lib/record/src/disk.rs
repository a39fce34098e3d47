//! A record's disks.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::default::is_default;
use crate::{Scalar, lenient};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Disk {
    /// Such as `virtio1` or `scsi0`. Left out, it means the VM's boot disk, whichever that is.
    #[serde(skip_serializing_if = "is_default")]
    pub interface: Option<Slot>,
    /// The storage for a new disk. An existing one is never moved.
    #[serde(skip_serializing_if = "is_default")]
    pub storage: Option<String>,
    /// The size in GiB. A disk is grown to it, and never shrunk.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub size_gib: Option<u32>,
    /// Fill the disk from the record's `image`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::value")]
    pub from_image: bool,
    /// Pass the guest's discards on to the storage.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub discard: Option<bool>,
    /// The host's cache mode.
    #[serde(skip_serializing_if = "is_default")]
    pub cache: Option<Cache>,
    /// Give the disk an I/O thread of its own (virtio and SCSI).
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub iothread: Option<bool>,
    /// Show the disk to the guest as an SSD (not on virtio).
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub ssd: Option<bool>,
    /// Include the disk in backups.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub backup: Option<bool>,
    /// The format of a new disk; the storage's own by default.
    #[serde(skip_serializing_if = "is_default")]
    pub format: Option<DiskFormat>,
    /// The serial number that the guest sees: up to 20 characters. A disk with `mount` gets its label by default.
    #[serde(skip_serializing_if = "is_default")]
    pub serial: Option<String>,
    /// Any other drive property, by its Proxmox name.
    #[serde(skip_serializing_if = "is_default")]
    pub options: BTreeMap<String, Scalar>,
    /// Format the disk at first boot, unless it holds a file system, and mount it.
    #[serde(skip_serializing_if = "is_default")]
    pub mount: Option<Mount>,
    /// `replace` swaps this disk for a blank one. Other data disks keep their contents.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::value")]
    pub wipe_on_replace: bool,
    /// Advice to show when this disk is added to a VM that has already booted.
    #[serde(skip_serializing_if = "is_default")]
    pub when_added: Option<String>,
}

impl Disk {
    /// The file system's label, for a disk with `mount`.
    pub fn label(&self) -> Option<String> {
        let by_interface = || self.interface.map(|slot| format!("data-{slot}"));
        self.mount.as_ref()?.label.clone().or_else(by_interface)
    }

    /// The serial by which the guest finds this disk, since device letters change between boots.
    pub fn guest_serial(&self) -> Option<String> {
        self.serial.clone().or_else(|| self.label())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    /// An absolute path in the guest.
    pub path: String,
    /// The label of a new ext4 file system: up to 16 characters; `data-INTERFACE` by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// Mount options; `defaults,nofail` by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cache {
    None,
    Writethrough,
    Writeback,
    Unsafe,
    Directsync,
}

impl fmt::Display for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DiskFormat {
    Raw,
    Qcow2,
    Vmdk,
}

impl fmt::Display for DiskFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// In the order in which Proxmox looks for a disk to boot from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Bus {
    Ide,
    Scsi,
    Virtio,
    Sata,
}

const BUSES: [(Bus, &str, u8); 4] =
    [(Bus::Ide, "ide", 3), (Bus::Scsi, "scsi", 30), (Bus::Virtio, "virtio", 15), (Bus::Sata, "sata", 5)];

/// Where a drive is plugged in, such as `scsi0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub bus: Bus,
    pub index: u8,
}

lenient::as_string!(Slot, "ide0-3, sata0-5, scsi0-30 or virtio0-15");

impl FromStr for Slot {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let on_bus = |&(bus, prefix, last): &(Bus, &str, u8)| {
            let index = text.strip_prefix(prefix)?.parse().ok()?;
            Some(Self { bus, index }).filter(|slot| index <= last && slot.to_string() == text)
        };
        let error = || format!("{text:?} is no disk interface: use ide0-3, sata0-5, scsi0-30 or virtio0-15");
        BUSES.iter().find_map(on_bus).ok_or_else(error)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", BUSES[self.bus as usize].1, self.index)
    }
}
