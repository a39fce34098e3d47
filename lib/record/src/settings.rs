//! What pvepipe knows of each of Proxmox's VM settings. The rows are in `settings/table.rs`.

mod row;
mod table;

pub use row::{Field, Hotplug, Requirement, Setting};
pub use table::ALL;

use crate::{Firmware, Record};

/// A setting's name without its number: `net` for `net0`.
pub fn setting_family(key: &str) -> &str {
    key.trim_end_matches(|c: char| c.is_ascii_digit())
}

pub fn find(key: &str) -> Option<&'static Setting> {
    ALL.iter().find(|setting| setting.family == setting_family(key))
}

/// What an absent value means. `key` is `setting` or `setting.property`.
pub fn default_of(key: &str) -> Option<&'static str> {
    if let Some((_, default)) = table::PROPERTY_DEFAULTS.iter().find(|(known, _)| *known == key) {
        return Some(default);
    }
    match key.split_once('.') {
        None => find(key)?.default,
        Some((family, property)) => find(family).filter(|setting| setting.bare_property == Some(property))?.default,
    }
}

/// Whether the value is a name, a path or base64, in which every letter counts. `key` is as for [`default_of`].
pub fn is_free_text(key: &str) -> bool {
    let family = key.split_once('.').map_or(key, |(family, _)| family);
    table::FREE_TEXT_PROPERTIES.contains(&key) || find(family).is_some_and(|setting| setting.is_free_text)
}

/// The switches that stay off until the VM's first start.
pub fn held_switches() -> impl Iterator<Item = &'static str> {
    ALL.iter().filter(|setting| setting.is_held).map(|setting| setting.family)
}

/// Whether `sync` may take the setting off once it has left `options`.
pub fn goes_with_its_option(key: &str) -> bool {
    find(key).is_none_or(|setting| setting.field.is_none() && !setting.is_vital)
}

pub fn is_held(key: &str) -> bool {
    held_switches().any(|switch| switch == key)
}

impl Record {
    /// Every setting that the record gives in a field of its own or in `options`, as Proxmox spells it.
    pub fn settings(&self) -> impl Iterator<Item = (String, String)> {
        let fields = ALL.iter().filter_map(|setting| Some((setting.family.to_owned(), (setting.field?.get)(self)?)));
        let options = self.options.iter().map(|(key, value)| (key.clone(), value.to_string()));
        fields.chain(self.hardware_settings()).chain(options)
    }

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
