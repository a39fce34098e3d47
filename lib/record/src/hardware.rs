//! Firmware, and the host's devices that a VM is given by their resource mappings.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Record, Scalar, is_default};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Firmware {
    /// SeaBIOS.
    Bios,
    /// OVMF, with an EFI disk beside the root disk.
    Uefi,
}

/// A resource mapping's name, alone or with the device's other properties.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a mapping's name, or an object with `mapping` and `options`"
)]
pub enum Device {
    Mapping(String),
    WithOptions {
        mapping: String,
        /// By their Proxmox names, such as `pcie`.
        #[serde(default, skip_serializing_if = "is_default")]
        options: BTreeMap<String, Scalar>,
    },
}

impl Device {
    pub fn mapping(&self) -> &String {
        let (Self::Mapping(mapping) | Self::WithOptions { mapping, .. }) = self;
        mapping
    }

    pub(crate) fn options(&self) -> Vec<(&String, &Scalar)> {
        match self {
            Self::Mapping(_) => Vec::new(),
            Self::WithOptions { options, .. } => options.iter().collect(),
        }
    }

    fn line(&self) -> String {
        let options: String = self.options().iter().map(|(key, value)| format!(",{key}={value}")).collect();
        format!("mapping={}{options}", self.mapping())
    }
}

impl Record {
    /// What `firmware`, `pci` and `usb` say, as Proxmox's settings.
    pub(crate) fn hardware_settings(&self) -> Vec<(String, String)> {
        let bios = self.firmware.map(|firmware| if firmware == Firmware::Uefi { "ovmf" } else { "seabios" });
        let mut settings = Vec::from_iter(bios.map(|bios| ("bios".to_owned(), bios.to_owned())));
        for (family, devices) in [("hostpci", &self.pci), ("usb", &self.usb)] {
            settings
                .extend(devices.iter().enumerate().map(|(index, device)| (format!("{family}{index}"), device.line())));
        }
        settings
    }
}
