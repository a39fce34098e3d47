//! A record's cloud-init as Proxmox's own settings.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use pvepipe_record::{Delivery, Nic, Record, ssh_keys};

use crate::model::{Props, Vm, spelling};

/// `ipconfigN` for each card with an address. Every delivery writes these, so that preflight and people can see them.
pub fn addresses(record: &Record) -> impl Iterator<Item = (String, String)> {
    let line = |nic: &Nic| {
        let families = [("ip", "gw", nic.v4()), ("ip6", "gw6", nic.v6())];
        let parts = families.into_iter().filter_map(|(ip, gw, family)| {
            let (address, gateway) = family?;
            Some(format!("{ip}={address}{}", gateway.map(|gateway| format!(",{gw}={gateway}")).unwrap_or_default()))
        });
        parts.collect::<Vec<_>>().join(",")
    };
    let lines = record.nics.iter().enumerate().map(move |(index, nic)| (format!("ipconfig{index}"), line(nic)));
    lines.filter(|(_, line)| !line.is_empty())
}

/// Every setting but the password, which Proxmox never shows again.
pub fn settings(record: &Record) -> Vec<(String, String)> {
    // Proxmox wants the keys percent-encoded once more inside the form.
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    let cloud_init = record.cloud_init.clone().unwrap_or_default();
    let servers: Vec<_> = cloud_init.dns_servers.iter().map(ToString::to_string).collect();
    let all = [
        ("ciuser", cloud_init.user.clone().unwrap_or_default()),
        ("sshkeys", utf8_percent_encode(&cloud_init.authorized_keys().join("\n"), ESCAPED).to_string()),
        ("nameserver", servers.join(" ")),
        ("searchdomain", cloud_init.domain.clone().unwrap_or_default()),
        ("ciupgrade", cloud_init.upgrade.map(|on| u8::from(on).to_string()).unwrap_or_default()),
    ];
    let given = all.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| (key.to_owned(), value));
    given.chain(addresses(record)).collect()
}

pub fn decode_keys(encoded: &str) -> Vec<String> {
    ssh_keys::lines(&[percent_decode_str(encoded).decode_utf8_lossy().into_owned()])
}

/// A value as people would write it.
pub fn show(key: &str, value: &str) -> String {
    if key == "sshkeys" { decode_keys(value).join("\n") } else { value.into() }
}

pub fn same(key: &str, have: Option<&str>, wanted: &str) -> bool {
    let parts = |text: &str| {
        let mut parts: Vec<_> = match key {
            "sshkeys" => decode_keys(text),
            _ => Props::parse(text, "")
                .iter()
                .map(|(key, value)| format!("{key}={value}").to_ascii_lowercase())
                .collect(),
        };
        parts.sort();
        parts
    };
    match key {
        "nameserver" => have.is_some_and(|have| spelling::tags(have).eq(spelling::tags(wanted))),
        _ if key == "sshkeys" || key.starts_with("ipconfig") => have.is_some_and(|have| parts(have) == parts(wanted)),
        _ => spelling::same(key, have, wanted),
    }
}

pub fn has_drive(vm: &Vm) -> bool {
    vm.config.drives().iter().any(|(_, drive)| drive.is_native_seed())
}

/// Whether the VM's own cloud-init settings tell the guest what the record would.
pub(crate) fn says_the_same(record: &Record, vm: &Vm) -> bool {
    let alike = settings(record).iter().all(|(key, value)| same(key, vm.config.get(key), value));
    // A record with addresses alone asks for no delivery in particular.
    record.delivery() == Some(Delivery::Native) && (has_drive(vm) || record.cloud_init.is_none()) && alike
}
