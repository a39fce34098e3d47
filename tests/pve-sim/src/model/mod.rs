//! The cluster's state, apart from time and HTTP.

mod blob;
mod drive;
mod guest;
pub(crate) mod ha;
mod history;
mod quorum;
mod references;
mod saved;
mod state;
mod store;

pub use blob::Bytes;
pub(crate) use blob::{Blob, Intake, hash};
pub(crate) use drive::{Drive, Volid, drives, drives_by_bus, format_size, is_drive, parse_size, with_mac};
pub use guest::Config;
pub(crate) use guest::{Guest, Stats};
pub(crate) use history::DiskSnapshot;
pub(crate) use references::Reference;
pub(crate) use saved::Saved;
pub(crate) use state::State;
pub use store::Content;
pub(crate) use store::{Disk, NewDisk};

use serde_json::Value;

pub(crate) fn epoch_seconds() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

pub(crate) fn uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

/// The items of one of Proxmox's lists.
pub(crate) fn split_list(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ';', ' ', '\0']).filter(|item| !item.is_empty())
}

/// `net` of `net0`.
pub(crate) fn family(key: &str) -> &str {
    key.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// A JSON object's members, as a form would carry them.
pub(crate) fn config_from_json(object: &Value) -> Config {
    fn text(value: &Value) -> String {
        match value {
            Value::String(text) => text.clone(),
            Value::Bool(flag) => u8::from(*flag).to_string(),
            Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join("\0"),
            other => other.to_string(),
        }
    }
    let members = object.as_object().into_iter().flatten();
    members.filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), text(value))).collect()
}
