//! The settings that may not be given by their Proxmox names, and what to do instead.

use crate::Slot;
use crate::settings::{self, setting_family};

/// Why `key` cannot be set through a record's `options`, if it cannot, and what to do instead.
pub fn why_not_an_option(key: &str) -> Option<String> {
    let family = setting_family(key);
    if let Some(field) = owner(family) {
        return Some(format!("belongs to the field `{field}`: set it there"));
    }
    if let Some(remedy) = instead_of_action(family) {
        return Some(format!("is not a setting: it tells Proxmox to act, or is Proxmox's own; {remedy}"));
    }
    let card = format!("`nics[{}]`", key[family.len()..].parse().unwrap_or(0));
    let by_hand = format!("set it in Proxmox with `qm set VMID --{key} …`, and pvepipe keeps it");
    Some(match family {
        "net" => format!(
            "belongs to {card}, which has `bridge`, `vlan`, `model`, `mac`, `mtu`, `firewall`, `queues` and `trunks`; \
             records do not support a card's other properties: for one of those, {by_hand}"
        ),
        "ipconfig" => format!("belongs to `address` and `gateway` of {card}, or its `address6` and `gateway6`"),
        "cipassword" => "belongs to the field `cloud_init.password_hash`: set a hash from `openssl passwd -6`".into(),
        "cicustom" => "is not supported in records: give the file's text in `cloud_init.user_data`, \
                       or clone a template that has it (`qm set TEMPLATE --cicustom …`)"
            .into(),
        "cdrom" => format!("an install ISO belongs to the field `cdrom`; for any other CD, {by_hand}"),
        "citype" | "vmgenid" => format!("is not supported in records: {by_hand}"),
        _ if key.parse::<Slot>().is_ok() => format!(
            "is a drive: give a disk in `disks`, with \"interface\": \"{key}\", or an install ISO in `cdrom`; \
             records do not support another CD, an existing volume or a host's device: for one of those, {by_hand}"
        ),
        _ => return why_not_a_key(key),
    })
}

/// The field that says all that the setting can.
fn owner(family: &str) -> Option<&str> {
    Some(match family {
        "description" | "name" | "node" | "pool" | "tags" | "vmid" => family,
        "boot" | "bootdisk" => "boot_order",
        "ciupgrade" => "cloud_init.upgrade",
        "ciuser" => "cloud_init.user",
        "nameserver" => "cloud_init.dns_servers",
        "searchdomain" => "cloud_init.domain",
        "sshkeys" => "cloud_init.ssh_keys",
        _ => settings::find(family)?.field?.name,
    })
}

/// For parameters that make Proxmox do something, and keys that it keeps for itself.
fn instead_of_action(family: &str) -> Option<&'static str> {
    Some(match family {
        "archive" | "live-restore" => "restore a backup with `qmrestore`, then take the VM over with -adopt",
        "delete" => "name the setting in `absent`, and run sync",
        "ha-managed" => "set the field `ha`",
        "revert" => "drop a pending change with `qm set VMID --revert NAME`",
        "start" => "leave it out: `apply` starts a new VM, and `pve-vm start` any other",
        "storage" => "name the storage in a disk's `storage`, or in `clone.storage`",
        "template" => "name the template to clone in the field `template`, or make one with `pve-vm template`",
        "background_delay"
        | "bwlimit"
        | "digest"
        | "force"
        | "import-working-storage"
        | "lock"
        | "meta"
        | "parent"
        | "runningcpu"
        | "runningmachine"
        | "skiplock"
        | "snaptime"
        | "unique"
        | "unused"
        | "vmstate" => "leave it out",
        _ => return None,
    })
}

/// Why `key` cannot be set through a disk's `options`, if it cannot, and what to do instead.
pub(crate) fn why_not_a_disk_option(key: &str) -> Option<String> {
    match key {
        "backup" | "cache" | "discard" | "format" | "iothread" | "serial" | "ssd" => {
            Some(format!("belongs to the disk's field `{key}`: set it there"))
        }
        "size" => Some("belongs to the disk's field `size_gib`: set it there".into()),
        "import-from" => Some("belongs to the record's `image`: name the file there, and set `from_image` here".into()),
        "file" | "media" | "volume" => Some(
            "would change what is in the drive, and records do not support a CD, an existing volume or a host's \
             device: take this disk out, attach it in Proxmox with `qm set VMID --SLOT …`, and pvepipe keeps it"
                .into(),
        ),
        _ => why_not_a_key(key),
    }
}

pub(crate) fn why_not_a_key(key: &str) -> Option<String> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
    (key.is_empty() || !key.chars().all(plain)).then(|| "is no Proxmox name: those are a-z, 0-9, - and _".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_option_leads_to_what_works() {
        for (key, way) in [
            ("ide2", "qm set VMID --ide2"),
            ("scsi1", "`disks`"),
            ("cdrom", "qm set VMID --cdrom"),
            ("net1", "`nics[1]`"),
            ("net0", "qm set VMID --net0"),
            ("ipconfig2", "`address` and `gateway` of `nics[2]`"),
            ("citype", "qm set VMID --citype"),
            ("cicustom", "`cloud_init.user_data`"),
            ("cipassword", "`cloud_init.password_hash`"),
            ("searchdomain", "`cloud_init.domain`"),
            ("template", "pve-vm template"),
            ("storage", "`clone.storage`"),
            ("delete", "`absent`"),
            ("vmgenid", "qm set VMID --vmgenid"),
            ("digest", "leave it out"),
        ] {
            let why = why_not_an_option(key).unwrap();
            assert!(why.contains(way), "{key}: {why}");
        }
        for (key, way) in
            [("media", "qm set"), ("file", "qm set"), ("size", "`size_gib`"), ("import-from", "`from_image`")]
        {
            let why = why_not_a_disk_option(key).unwrap();
            assert!(why.contains(way), "{key}: {why}");
        }
    }
}
