//! Drive and NIC lines, and volume ids.

use super::{Config, family};
use crate::error::{Outcome, die};
use crate::schema;

pub(crate) fn is_drive(key: &str) -> bool {
    matches!(family(key), "ide" | "sata" | "scsi" | "virtio" | "efidisk" | "tpmstate")
}

/// A config's drives, in key order.
pub(crate) fn drives(config: &Config) -> Vec<(String, Drive)> {
    let lines = config.iter().filter(|(key, _)| is_drive(key));
    lines.map(|(key, line)| (key.clone(), Drive::parse(line))).collect()
}

/// A config's drives in the order in which Proxmox walks them: by bus, then by number.
pub(crate) fn drives_by_bus(config: &Config) -> Vec<(String, Drive)> {
    let buses = ["ide", "scsi", "virtio", "sata", "efidisk", "tpmstate"];
    let mut drives = drives(config);
    drives.sort_by_key(|(key, _)| (buses.iter().position(|bus| *bus == family(key)), key.len()));
    drives
}

const UNITS: [(char, u32); 4] = [('T', 40), ('G', 30), ('M', 20), ('K', 10)];

pub(crate) fn parse_size(text: &str) -> Option<u64> {
    let unit = UNITS.iter().find_map(|&(unit, shift)| Some((text.strip_suffix(unit)?, shift)));
    let (number, shift) = unit.unwrap_or((text, 0));
    Some((number.parse::<f64>().ok()? * (1u64 << shift) as f64) as u64)
}

pub(crate) fn format_size(bytes: u64) -> String {
    match UNITS.iter().find(|(_, shift)| bytes > 0 && bytes.is_multiple_of(1 << shift)) {
        Some((unit, shift)) => format!("{}{unit}", bytes >> shift),
        None => bytes.to_string(),
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Drive {
    pub file: String,
    pub options: Config,
}

impl Drive {
    /// Reads a line that the schema has passed, or that a test planted.
    pub fn parse(line: &str) -> Self {
        let mut drive = Self { file: String::new(), options: Config::new() };
        for part in line.split(',').filter(|part| !part.trim().is_empty()) {
            match part.split_once('=').unwrap_or(("file", part)) {
                ("file" | "volume", file) => drive.file = file.into(),
                (key, value) if schema::is_drive_flag(key) => drive.set(key, schema::flag(value).unwrap_or(value)),
                (key, value) => drive.set(key, value),
            }
        }
        drive
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.options.get(key).map(String::as_str)
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.options.insert(key.into(), value.into());
    }

    pub fn volid(&self) -> Option<Volid> {
        Volid::parse(&self.file)
    }

    pub fn is_cdrom(&self) -> bool {
        self.get("media") == Some("cdrom")
    }

    pub fn is_cloudinit(&self) -> bool {
        self.volid().is_some_and(|volid| volid.is_cloudinit())
    }

    /// A CD-ROM drive that is not the cloud-init drive.
    pub fn is_medium(&self) -> bool {
        self.is_cdrom() && !self.is_cloudinit()
    }

    /// The storage, if named, and the GiB of `STORAGE:N`.
    pub fn allocation(&self) -> Option<(Option<&str>, f64)> {
        let (storage, size) =
            self.file.split_once(':').map_or((None, &*self.file), |(storage, size)| (Some(storage), size));
        let numeric = size.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        Some((storage, size.parse().ok().filter(|_| numeric)?))
    }

    pub fn print(&self) -> String {
        self.options.iter().fold(self.file.clone(), |line, (key, value)| match parse_size(value) {
            Some(bytes) if key == "size" => format!("{line},size={}", format_size(bytes)),
            _ => format!("{line},{key}={value}"),
        })
    }
}

/// A NIC's line in its stored form, with a new MAC if it has none or `renew` is set.
pub(crate) fn with_mac(line: &str, renew: bool) -> String {
    let mut nic = schema::properties("net0", line);
    let model = nic.remove("model").unwrap_or_else(|| "virtio".into());
    let random = || format!("BC:24:11:{:02X}:{:02X}:{:02X}", fastrand::u8(..), fastrand::u8(..), fastrand::u8(..));
    let mac = nic.remove("macaddr").filter(|_| !renew).unwrap_or_else(random);
    nic.iter().fold(format!("{model}={mac}"), |line, (key, value)| format!("{line},{key}={value}"))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Volid {
    pub storage: String,
    pub name: String,
}

impl Volid {
    pub fn new(storage: &str, name: &str) -> Self {
        Self { storage: storage.into(), name: name.into() }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (storage, name) = text.split_once(':')?;
        (!storage.contains('/') && !name.is_empty()).then(|| Self::new(storage, name))
    }

    /// The name without its folder, or the base of a linked clone.
    pub fn leaf(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    /// The VM that a disk belongs to. A file has none.
    pub fn owner(&self) -> Option<u32> {
        let rest = self.leaf().strip_prefix("vm-").or(self.leaf().strip_prefix("base-"))?;
        rest.split_once('-')?.0.parse().ok().filter(|_| self.folder().is_none())
    }

    fn folder(&self) -> Option<&str> {
        let (folder, _) = self.name.split_once('/')?;
        matches!(folder, "iso" | "import" | "snippets" | "vztmpl").then_some(folder)
    }

    /// The content type, which Proxmox tells from the name alone.
    pub fn content(&self) -> Outcome<&str> {
        match self.folder() {
            Some(folder) if self.name.matches('/').count() == 1 && extension_fits(folder, self.leaf()) => Ok(folder),
            None if self.owner().is_some() => Ok("images"),
            _ => die!("unable to parse directory volume name '{}'", self.name),
        }
    }

    pub fn format(&self) -> &str {
        match self.folder() {
            Some("iso") => "iso",
            Some("snippets") => "snippet",
            _ => self.leaf().rsplit_once('.').map_or("raw", |(_, extension)| extension),
        }
    }

    pub fn is_base(&self) -> bool {
        self.owner().is_some() && self.leaf().starts_with("base-")
    }

    pub fn is_cloudinit(&self) -> bool {
        let stem = self.leaf().split('.').next().unwrap_or_default();
        self.name == "cloudinit" || self.owner().is_some_and(|owner| stem == format!("vm-{owner}-cloudinit"))
    }

    /// The base that a linked clone's name holds. On LVM-thin it holds none.
    pub fn base(&self) -> Option<&str> {
        let at = self.name.find("base-").filter(|_| self.owner().is_some() && !self.is_base())?;
        Some(&self.name[..at + self.name[at..].find('/')?])
    }
}

fn extension_fits(content: &str, name: &str) -> bool {
    match content {
        "iso" => schema::matches(r"(?i).+\.(iso|img)", name),
        "import" => schema::matches(r"[a-zA-Z0-9.+=_-]+\.(ova|qcow2|raw|vmdk)", name),
        "vztmpl" => schema::matches(r".+\.tar(\.(gz|xz|zst|bz2))?", name),
        _ => !name.is_empty(),
    }
}

impl std::fmt::Display for Volid {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}", self.storage, self.name)
    }
}
