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
