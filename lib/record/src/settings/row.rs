//! The columns of the settings table.

use crate::Record;

#[derive(Clone, Copy)]
pub struct Setting {
    /// Proxmox's name for it, without a number at the end.
    pub family: &'static str,
    pub requirement: Requirement,
    /// Without a field, a record gives the setting in `options`.
    pub field: Option<Field>,
    /// What Proxmox uses when the setting is absent.
    pub default: Option<&'static str>,
    /// For a property string, the property that may be written without its name.
    pub bare_property: Option<&'static str>,
    /// Case and order count when two values are compared.
    pub is_free_text: bool,
    pub hotplug: Hotplug,
    /// It is a switch that stays off until the VM's first start.
    pub is_held: bool,
    /// Without it the guest may not boot, or not be the same machine. So only `absent` takes it off.
    pub is_vital: bool,
}

/// What a login must have to change a setting.
#[derive(Clone, Copy)]
pub enum Requirement {
    /// This privilege on the VM.
    Privilege(&'static str),
    /// Either VM.Config.Cloudinit or VM.Config.Network.
    CloudInitValues,
    Root,
}

/// When a running VM takes a new value without a restart.
#[derive(Clone, Copy)]
pub enum Hotplug {
    Never,
    Always,
    /// Only if the VM's `hotplug` setting lists this feature.
    WithFeature(&'static str),
}

/// The field of the record that gives a setting.
#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub get: fn(&Record) -> Option<String>,
    pub set: fn(&mut Record, &str),
}

impl Setting {
    pub(super) const fn new(family: &'static str, requirement: Requirement) -> Self {
        Self {
            family,
            requirement,
            field: None,
            default: None,
            bare_property: None,
            is_free_text: false,
            hotplug: Hotplug::Never,
            is_held: false,
            is_vital: false,
        }
    }

    pub(super) const fn field(self, field: Field) -> Self {
        Self { field: Some(field), ..self }
    }

    pub(super) const fn default(self, value: &'static str) -> Self {
        Self { default: Some(value), ..self }
    }

    pub(super) const fn property_string(self, bare_property: &'static str) -> Self {
        Self { bare_property: Some(bare_property), ..self }
    }

    pub(super) const fn free_text(self) -> Self {
        Self { is_free_text: true, ..self }
    }

    pub(super) const fn hotplug(self, hotplug: Hotplug) -> Self {
        Self { hotplug, ..self }
    }

    pub(super) const fn vital(self) -> Self {
        Self { is_vital: true, ..self }
    }

    pub(super) const fn held_until_first_start(self) -> Self {
        Self { is_held: true, ..self }
    }
}

/// A type that a field can have, in Proxmox's spelling.
pub(super) trait FieldValue: Sized {
    fn to_proxmox(&self) -> String;
    fn from_proxmox(value: &str) -> Option<Self>;
}

impl FieldValue for String {
    fn to_proxmox(&self) -> String {
        self.clone()
    }

    fn from_proxmox(value: &str) -> Option<Self> {
        Some(value.into())
    }
}

impl FieldValue for u32 {
    fn to_proxmox(&self) -> String {
        self.to_string()
    }

    /// The number may come with its property's name, as in `current=4096`.
    fn from_proxmox(value: &str) -> Option<Self> {
        value.rsplit('=').next()?.parse().ok()
    }
}

impl FieldValue for bool {
    fn to_proxmox(&self) -> String {
        u8::from(*self).to_string()
    }

    fn from_proxmox(value: &str) -> Option<Self> {
        Some(["1", "on", "yes", "true"].iter().any(|word| value.eq_ignore_ascii_case(word)))
    }
}
