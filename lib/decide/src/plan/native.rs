//! A record's cloud-init as Proxmox's own settings.

use pvepipe_record::{Change, Delivery, Nic, Record, setting_family};

use super::{Step, native_keys};
use crate::model::{Mark, Props, Vm, spelling};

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
    let cloud_init = record.cloud_init.clone().unwrap_or_default();
    let servers: Vec<_> = cloud_init.dns_servers.iter().map(ToString::to_string).collect();
    let all = [
        ("ciuser", cloud_init.user.clone().unwrap_or_default()),
        ("sshkeys", native_keys::encode(&cloud_init.authorized_keys())),
        ("nameserver", servers.join(" ")),
        ("searchdomain", cloud_init.domain.clone().unwrap_or_default()),
        ("ciupgrade", cloud_init.upgrade.map(|on| u8::from(on).to_string()).unwrap_or_default()),
    ];
    let given = all.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| (key.to_owned(), value));
    given.chain(addresses(record)).collect()
}

/// The settings that the record gives. A password is among them, though never compared.
pub(crate) fn keys(record: &Record) -> Vec<String> {
    let has_password = record.cloud_init.as_ref().is_some_and(|cloud_init| cloud_init.password_hash.is_some());
    settings(record).into_iter().map(|(key, _)| key).chain(has_password.then(|| "cipassword".into())).collect()
}

/// Deletes the settings that came from the record, and that it has since dropped. Those of a template stay.
pub fn withdrawal(record: &Record, vm: &Vm) -> Step {
    let (mut step, given) = (Step::default(), keys(record));
    let told = vm.mark_for(record).map(|mark| mark.told).unwrap_or_default();
    for key in told.iter().filter(|key| is_a_setting(key) && !given.contains(key)) {
        if let Some(value) = vm.config.get(key) {
            step.delete(key);
            step.changes.push(Change::set(key, Some(&show(key, value)), "(removed)"));
        }
    }
    step
}

/// Anybody who may edit a VM's notes can edit its mark, so a name from there is checked before it is deleted.
fn is_a_setting(key: &str) -> bool {
    let families = ["ciuser", "cipassword", "ciupgrade", "sshkeys", "nameserver", "searchdomain", "ipconfig"];
    families.contains(&setting_family(key))
}

/// The addresses and gateways that `ipconfigN` gives a card.
pub fn addresses_of(vm: &Vm, index: usize) -> Nic {
    let line = Props::parse(vm.config.get(&format!("ipconfig{index}")).unwrap_or_default(), "");
    let is_static = |family| line.get(family).is_some_and(|address| address.contains('/'));
    let gateway = |family, key| line.get(key).filter(|_| is_static(family))?.parse().ok();
    Nic {
        address: line.get("ip").and_then(|address| address.parse().ok()),
        gateway: gateway("ip", "gw"),
        address6: line.get("ip6").and_then(|address| address.parse().ok()),
        gateway6: gateway("ip6", "gw6"),
        ..Nic::default()
    }
}

/// The same for each card that has an address, by its number.
pub fn addressed_cards(vm: &Vm) -> impl Iterator<Item = (usize, Nic)> {
    vm.config.cards().map(|index| (index, addresses_of(vm, index))).filter(|(_, nic)| nic.is_addressed())
}

/// Adds to `step` what Proxmox's drive needs to give a first boot a network and its keys. `vm` is as `step` leaves it.
pub(crate) fn make_usable(vm: &Vm, step: &mut Step) {
    if !has_drive(vm) {
        return;
    }
    // Proxmox leaves a card without `ipconfigN` out of the network-config, and cloud-init then leaves it down.
    if let Some(index) = vm.config.cards().next()
        && addressed_cards(vm).next().is_none()
        && vm.config.snippets().get("network").is_none()
    {
        step.set(format!("ipconfig{index}"), "ip=dhcp");
        step.changes.push(Change::set(format!("ipconfig{index}"), None, "ip=dhcp"));
    }
    let have = vm.config.get("sshkeys").unwrap_or_default();
    let cleaned = native_keys::encode(&native_keys::decode(have));
    if native_keys::decode(&cleaned) != native_keys::decode(have) && vm.config.snippets().get("user").is_none() {
        step.changes.push(Change::set("sshkeys", Some(&show("sshkeys", have)), show("sshkeys", &cleaned)));
        step.set("sshkeys", cleaned);
    }
}

/// A value as people would write it.
pub fn show(key: &str, value: &str) -> String {
    if key == "sshkeys" { native_keys::decode(value).join("\n") } else { value.into() }
}

pub fn same(key: &str, have: Option<&str>, wanted: &str) -> bool {
    let parts = |text: &str| {
        let mut parts: Vec<_> = match key {
            "sshkeys" => native_keys::decode(text).iter().map(|key| native_keys::cleaned(key)).collect(),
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

/// Whether the VM's own cloud-init settings are what the guest was told. They stay so when `sync` has pinned them.
pub(crate) fn speaks_for(record: &Record, vm: &Vm, mark: &Mark) -> bool {
    // A record with addresses alone asks for no delivery in particular.
    record.delivery() == Some(Delivery::Native)
        && (has_drive(vm) || mark.instance_id.is_some() || record.cloud_init.is_none())
}

/// The record's settings that the VM has otherwise.
pub(crate) fn unmet(record: &Record, vm: &Vm) -> Vec<(String, String)> {
    settings(record).into_iter().filter(|(key, value)| !same(key, vm.config.get(key), value)).collect()
}
