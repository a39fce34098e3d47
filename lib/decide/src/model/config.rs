//! A VM's config, with the changes that Proxmox holds as pending.

use std::collections::BTreeMap;

use pvepipe_record::Slot;

use super::{Drive, Props, spelling};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    /// What is in force.
    pub current: BTreeMap<String, String>,
    /// What the next start applies. `None` deletes the setting.
    pub pending: BTreeMap<String, Option<String>>,
}

impl Config {
    /// The value with pending changes applied: what must be compared, so that nothing is sent twice.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.pending.get(key).map_or_else(|| self.in_force(key), Option::as_deref)
    }

    pub fn in_force(&self, key: &str) -> Option<&str> {
        self.current.get(key).map(String::as_str)
    }

    /// In force, but to be removed at the next start. Its key is not free.
    pub(crate) fn is_leaving(&self, key: &str) -> bool {
        self.pending.get(key).is_some_and(Option::is_none)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let added = self.pending.keys().filter(|key| !self.current.contains_key(*key));
        self.current.keys().chain(added).filter_map(|key| Some((key.as_str(), self.get(key)?)))
    }

    pub fn is_on(&self, key: &str) -> bool {
        spelling::is_on(self.get(key))
    }

    pub fn lock(&self) -> Option<&str> {
        self.in_force("lock")
    }

    pub fn tags(&self) -> impl Iterator<Item = &str> {
        spelling::tags(self.get("tags").unwrap_or_default())
    }

    pub fn memory_mib(&self) -> u32 {
        let props = Props::parse(self.get("memory").unwrap_or_default(), "current");
        props.get("current").and_then(|mib| mib.parse().ok()).unwrap_or(512)
    }

    pub fn cores(&self) -> u32 {
        self.get("cores").and_then(|cores| cores.parse().ok()).unwrap_or(1)
    }

    /// The cores of all its sockets.
    pub fn cpus(&self) -> u32 {
        self.cores().saturating_mul(self.get("sockets").and_then(|sockets| sockets.parse().ok()).unwrap_or(1))
    }

    /// The same, without any pending change.
    pub fn cpus_in_force(&self) -> u32 {
        Self { current: self.current.clone(), ..Self::default() }.cpus()
    }

    pub fn uuid(&self) -> Option<String> {
        Props::parse(self.in_force("smbios1")?, "").get("uuid").map(str::to_owned)
    }

    pub fn drive(&self, slot: Slot) -> Option<Drive> {
        self.get(&slot.to_string()).map(Drive::parse)
    }

    pub fn drives(&self) -> Vec<(Slot, Drive)> {
        let mut drives: Vec<_> =
            self.iter().filter_map(|(key, line)| Some((key.parse().ok()?, Drive::parse(line)))).collect();
        drives.sort_by_key(|(slot, _): &(Slot, _)| *slot);
        drives
    }

    pub fn disks(&self) -> impl Iterator<Item = (Slot, Drive)> + use<> {
        self.drives().into_iter().filter(|(_, drive)| !drive.is_cdrom())
    }

    /// Every drive that has a volume on a storage, EFI and TPM state included.
    pub fn volumes(&self) -> impl Iterator<Item = Drive> {
        let state = super::STATE_DISKS.into_iter().filter_map(|key| self.get(key)).map(Drive::parse);
        self.drives().into_iter().map(|(_, drive)| drive).chain(state).filter(|drive| drive.storage().is_some())
    }

    /// Every setting that holds a volume with contents, whether in force, pending or detached. Each volume comes once.
    pub fn all_disks(&self) -> Vec<(String, Drive)> {
        let holds_a_disk =
            |key: &str| key.parse::<Slot>().is_ok() || key.starts_with("unused") || super::STATE_DISKS.contains(&key);
        let in_force = self.current.iter().map(|(key, line)| (key.as_str(), line.as_str()));
        let mut all: Vec<(String, Drive)> = Vec::new();
        for (key, line) in in_force.chain(self.iter()).filter(|(key, _)| holds_a_disk(key)) {
            let drive = Drive::parse(line);
            if !drive.is_cdrom() && all.iter().all(|(_, known)| known.volume() != drive.volume()) {
                all.push((key.into(), drive));
            }
        }
        all
    }

    /// Detached volumes, by their `unusedN` key.
    pub fn unused(&self) -> impl Iterator<Item = (&str, Drive)> {
        self.iter().filter(|(key, _)| key.starts_with("unused")).map(|(key, line)| (key, Drive::parse(line)))
    }

    /// From `boot: order=…`, or from the old `boot: c` with `bootdisk`.
    pub fn boot_order(&self) -> Vec<String> {
        let boot = Props::parse(self.get("boot").unwrap_or_default(), "legacy");
        let devices = boot.get("order").or(self.get("bootdisk")).unwrap_or_default();
        devices.split(';').filter(|device| !device.is_empty()).map(str::to_owned).collect()
    }

    pub fn boot_disk(&self) -> Option<Slot> {
        let mut listed = self.boot_order().into_iter().filter_map(|device| device.parse().ok());
        let is_disk = |slot: &Slot| self.drive(*slot).is_some_and(|drive| !drive.is_cdrom());
        listed.find(is_disk).or_else(|| self.disks().next().map(|(slot, _)| slot))
    }

    /// The numbers of its network cards, in order.
    pub fn cards(&self) -> impl Iterator<Item = usize> {
        (0..32).filter(|index| self.get(&format!("net{index}")).is_some())
    }

    /// The volumes that `cicustom` names, by part: `user`, `meta`, `network` or `vendor`.
    pub fn snippets(&self) -> Props {
        Props::parse(self.get("cicustom").unwrap_or_default(), "")
    }

    /// The model and MAC of a network card. Proxmox writes them as `virtio=MAC`.
    pub fn nic_identity(&self, index: usize) -> Option<(String, Option<String>)> {
        let props = Props::parse(self.get(&format!("net{index}"))?, "model");
        let joined = props.iter().find(|(key, value)| *key != "macaddr" && value.matches(':').count() == 5);
        let apart = || Some((props.get("model")?, props.get("macaddr")));
        let (model, mac) = joined.map(|(model, mac)| (model, Some(mac))).or_else(apart)?;
        Some((model.into(), mac.map(str::to_owned)))
    }
}
