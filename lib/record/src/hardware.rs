//! Firmware, and the host's devices that a VM is given by their resource mappings.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Scalar;
use crate::default::is_default;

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

    pub(crate) fn line(&self) -> String {
        let options: String = self.options().iter().map(|(key, value)| format!(",{key}={value}")).collect();
        format!("mapping={}{options}", self.mapping())
    }
}
