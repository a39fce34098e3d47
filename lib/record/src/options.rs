//! Settings given by their Proxmox names, and the names that may not be given that way.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Slot;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, a number or a boolean")]
pub enum Scalar {
    Flag(bool),
    Number(serde_json::Number),
    Text(String),
}

impl fmt::Display for Scalar {
    /// As Proxmox spells it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => u8::from(*flag).fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// Parameters that make Proxmox do something, and keys that it keeps for itself.
const ACTIONS: &str = "archive background_delay bwlimit delete digest force ha-managed import-working-storage \
    live-restore lock meta parent revert runningcpu runningmachine skiplock snaptime start storage template unique \
    unused vmgenid vmstate";

const OWNED: [(&str, &str); 13] = [
    ("boot bootdisk", "boot_order"),
    ("cdrom", "disks"),
    ("cicustom cipassword citype ciupgrade ciuser nameserver searchdomain sshkeys", "cloud_init"),
    ("cores", "cores"),
    ("cpu", "cpu"),
    ("description", "description"),
    ("ipconfig net", "nics"),
    ("memory", "memory_mib"),
    ("name", "name"),
    ("node", "node"),
    ("onboot", "on_boot"),
    ("pool", "pool"),
    ("tags", "tags"),
];

/// Why `key` cannot be set through a record's `options`, if it cannot.
pub fn why_not_an_option(key: &str) -> Option<String> {
    let family = setting_family(key);
    let among = |keys: &str| keys.split_whitespace().any(|known| known == family);
    let owner = OWNED.iter().find(|(keys, _)| among(keys)).map(|&(_, field)| field);
    let owner = owner.or(key.parse::<Slot>().ok().map(|_| "disks")).or((key == "vmid").then_some("vmid"));
    if let Some(field) = owner {
        Some(format!("belongs to the field `{field}`: set it there"))
    } else if among(ACTIONS) {
        Some("is not a setting: it tells Proxmox to act, or is Proxmox's own".into())
    } else {
        why_not_a_key(key)
    }
}

/// The same for a disk's `options`.
pub(crate) fn why_not_a_disk_option(key: &str) -> Option<String> {
    match key {
        "backup" | "cache" | "discard" | "format" | "iothread" | "serial" | "ssd" => {
            Some(format!("belongs to the disk's field `{key}`: set it there"))
        }
        "file" | "import-from" | "media" | "size" | "volume" => Some("would change what is in the drive".into()),
        _ => why_not_a_key(key),
    }
}

fn why_not_a_key(key: &str) -> Option<String> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
    (key.is_empty() || !key.chars().all(plain)).then(|| "is no Proxmox name: those are a-z, 0-9, - and _".into())
}

/// A setting's name without its number: `net` for `net0`.
pub fn setting_family(key: &str) -> &str {
    key.trim_end_matches(|c: char| c.is_ascii_digit())
}
