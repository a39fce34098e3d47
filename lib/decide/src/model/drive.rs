//! A drive's line in a VM's config.

use super::{Props, file_names};

pub const GIB: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drive(pub Props);

impl Drive {
    pub fn parse(line: &str) -> Self {
        Self(Props::parse(line, "file"))
    }

    pub fn volume(&self) -> &str {
        self.0.get("file").or(self.0.get("volume")).unwrap_or("none")
    }

    /// `None` for an empty drive and for a host's device.
    pub fn storage(&self) -> Option<&str> {
        self.volume().split_once(':').map(|(storage, _)| storage).filter(|storage| !storage.starts_with('/'))
    }

    /// The VMID that Proxmox reads from the volume's name: `vm-100-disk-0`, or on a directory `100/data.raw`. A linked
    /// clone's volume has its base in front.
    pub fn owner(&self) -> Option<u32> {
        let mut parts = self.volume().split_once(':')?.1.rsplit('/');
        let (name, folder) = (parts.next()?, parts.next());
        let by_name = || name.strip_prefix("vm-").or(name.strip_prefix("base-"))?.split('-').next()?.parse().ok();
        folder.and_then(|folder| folder.parse().ok()).or_else(by_name)
    }

    /// What this disk holds, if that is not the VM's own. CSI drivers attach such volumes to Kubernetes nodes.
    ///
    /// A name that gives no owner, as some storage plugins make, counts as the VM's own.
    pub fn foreign_to(&self, vmid: u32) -> Option<String> {
        let volume = self.volume();
        // An iSCSI LUN is named for its address, as in `0.0.1.scsi-…`.
        let is_lun = |name: &str| name.split('.').take_while(|part| part.parse::<u32>().is_ok()).count() == 3;
        match self.owner() {
            _ if volume.starts_with('/') => Some(format!("the host's device {volume}")),
            Some(owner) => (owner != vmid).then(|| format!("VM {owner}'s volume {volume}")),
            None => volume.split_once(':').filter(|(_, name)| is_lun(name)).map(|_| format!("the LUN {volume}")),
        }
    }

    /// Gives the drive a made-up volume on `storage`, in place of the one that Proxmox will allocate.
    pub(crate) fn plan_on(&mut self, storage: &str, slot: impl std::fmt::Display) {
        self.0.set("file", format!("{storage}:planned-{slot}"));
    }

    pub(crate) fn is_planned(&self) -> bool {
        self.volume().contains(":planned-")
    }

    /// Proxmox can grow only raw and qcow2 files.
    pub fn is_vmdk(&self) -> bool {
        self.volume().ends_with(".vmdk") || self.0.get("format") == Some("vmdk")
    }

    pub fn is_cdrom(&self) -> bool {
        self.0.get("media") == Some("cdrom") || self.is_native_seed()
    }

    /// Proxmox's own cloud-init drive.
    pub fn is_native_seed(&self) -> bool {
        let name = self.volume().rsplit([':', '/']).next().unwrap_or_default();
        let stem = name.split('.').next().unwrap_or_default();
        stem == "cloudinit" || (stem.starts_with("vm-") && stem.ends_with("-cloudinit"))
    }

    /// A seed that pvepipe made, for this VM or for the one that it was cloned from.
    pub fn is_iso_seed(&self) -> bool {
        self.holds_iso() && file_names::is_seed(self.volume())
    }

    pub fn holds_iso(&self) -> bool {
        self.is_cdrom() && self.volume().contains(":iso/")
    }

    pub fn is_empty_cdrom(&self) -> bool {
        self.is_cdrom() && self.volume() == "none"
    }

    /// The GiB that this line asks Proxmox to allocate, if it is a request rather than a volume.
    pub fn allocates_gib(&self) -> Option<u64> {
        self.volume().split_once(':')?.1.parse().ok()
    }

    /// In bytes.
    pub fn size(&self) -> Option<u64> {
        let text = self.0.get("size")?;
        let digits = text.trim_end_matches(['K', 'M', 'G', 'T']);
        let power = ["", "K", "M", "G", "T"].iter().position(|unit| *unit == &text[digits.len()..])?;
        Some((digits.parse::<f64>().ok()? * (1u64 << (10 * power)) as f64) as u64)
    }
}

/// As Proxmox writes a size: in the largest unit that divides it.
pub fn show_size(bytes: u64) -> String {
    let units = [("T", 40), ("G", 30), ("M", 20), ("K", 10)];
    let exact = units.iter().find(|(_, shift)| bytes > 0 && bytes.is_multiple_of(1 << shift));
    exact.map_or_else(|| bytes.to_string(), |(unit, shift)| format!("{}{unit}", bytes >> shift))
}

/// The firmware's own volumes, which are in no slot.
pub const STATE_DISKS: [&str; 2] = ["efidisk0", "tpmstate0"];

/// `local` for `local:iso/a.iso`.
pub fn storage_of(volume: &str) -> &str {
    volume.split(':').next().unwrap_or_default()
}
