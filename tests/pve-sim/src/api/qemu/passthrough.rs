//! The host devices that tie a VM to nodes.

use crate::model::{Guest, State, family};
use crate::{Mapping, MappingKind, schema};

/// A device that a VM names by its mapping.
pub struct Mapped {
    pub key: String,
    pub name: String,
    /// None for a directory, which every node is taken to have.
    kind: Option<MappingKind>,
    mapping: Option<Mapping>,
}

impl Mapped {
    pub fn of(state: &State, key: &str, line: &str) -> Option<Self> {
        let (kind, property) = match family(key) {
            "hostpci" => (Some(MappingKind::Pci), "mapping"),
            "usb" => (Some(MappingKind::Usb), "mapping"),
            "virtiofs" => (None, "dirid"),
            _ => return None,
        };
        let name = schema::properties(key, line).remove(property)?;
        let mapping = state.mappings.iter().find(|mapping| Some(mapping.kind) == kind && mapping.id == name).cloned();
        Some(Self { key: key.into(), name, kind, mapping })
    }

    pub fn all(state: &State, vm: &Guest) -> Vec<Self> {
        vm.config.iter().filter_map(|(key, line)| Self::of(state, key, line)).collect()
    }

    /// Proxmox trips over a mapping that is not defined at all when it asks which nodes have it.
    pub fn check_defined(&self) -> Result<(), String> {
        match self.kind.is_some() && self.mapping.is_none() {
            true => Err("Can't use an undefined value as an ARRAY reference".into()),
            false => Ok(()),
        }
    }

    pub fn is_on(&self, node: &str) -> bool {
        self.kind.is_none() || self.mapping.as_ref().is_some_and(|mapping| mapping.is_on(node))
    }

    pub fn migrates_live(&self) -> bool {
        self.kind == Some(MappingKind::Pci) && self.mapping.as_ref().is_some_and(|mapping| mapping.live_migration)
    }

    /// What a start or a hot-plug asks. A config write does not.
    pub fn check_usable(&self, node: &str) -> Result<(), String> {
        let (missing, invalid) = match self.kind {
            Some(MappingKind::Pci) => ("PCI device mapping not found", "PCI device mapping invalid"),
            _ => ("USB device mapping not found", "USB Mapping invalid"),
        };
        match self.mapping.as_ref().and_then(|mapping| mapping.mismatch_on(node)) {
            _ if !self.is_on(node) => Err(format!("{missing} for '{}'", self.name)),
            Some(why) => Err(format!("{invalid} (hardware probably changed): {why}")),
            None => Ok(()),
        }
    }
}

/// The keys of the devices that Proxmox calls local. Mapped ones are among them, but for a PCI device that can travel.
pub fn local_resources(state: &State, vm: &Guest) -> Vec<String> {
    let is_local = |key: &str, line: &str| match family(key) {
        "hostpci" => Mapped::of(state, key, line).is_none_or(|mapped| vm.running && !mapped.migrates_live()),
        "usb" => !schema::properties(key, line).get("host").is_some_and(|host| host.eq_ignore_ascii_case("spice")),
        "serial" => line != "socket",
        "ivshmem" | "parallel" | "virtiofs" => true,
        _ => false,
    };
    let mut keys: Vec<String> =
        vm.config.iter().filter(|(key, line)| is_local(key, line)).map(|(key, _)| key.clone()).collect();
    if vm.running && keys.iter().any(|key| family(key) == "virtiofs") {
        keys.insert(0, "virtiofs".into());
    }
    keys
}
