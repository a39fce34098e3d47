//! Judges a VM as it will be at its first boot, with its template's settings and its record's together.

use std::net::IpAddr;

use pvepipe_record::{Address, Code, Delivery, Failure, Nic, Note, Record, names};

use super::native;
use crate::model::{Vm, spelling};

/// Whether anything tells the guest the addresses and the login that the VM's config shows.
pub fn reads_cloud_init(record: &Record, vm: &Vm) -> bool {
    record.delivery().is_some() || native::has_drive(vm)
}

/// Settings that Proxmox refuses together, at a write or at the start.
pub fn problems(vm: &Vm) -> Vec<Failure> {
    let number = |key: &str| vm.config.get(key).and_then(|value| value.parse::<u32>().ok());
    let refusal = |message: String, hint: &str| Failure::new(Code::InvalidRecord, message).hint(hint);
    let (memory, cpus) = (vm.config.memory_mib(), vm.config.cpus());
    let mut problems = Vec::new();
    if let Some(balloon) = number("balloon").filter(|balloon| *balloon > memory) {
        let message =
            format!("the VM would have {memory} MiB of memory, which is less than its `balloon` of {balloon}");
        problems.push(refusal(message, "raise memory_mib, or lower options.balloon"));
    }
    if let Some(vcpus) = number("vcpus").filter(|vcpus| *vcpus > cpus) {
        let message = format!("the VM would have {cpus} cores in all, which is less than its `vcpus` of {vcpus}");
        problems.push(refusal(message, "raise cores, or lower options.vcpus"));
    }
    let hotplug = spelling::hotplug_features(vm.config.get("hotplug").unwrap_or("1"));
    if hotplug.contains("memory") && !vm.config.is_on("numa") {
        let message = "the VM would have memory hot-plug without NUMA, and would not start".into();
        problems.push(refusal(message, "set options.numa to 1, or take memory out of options.hotplug"));
    }
    problems
}

/// What will start, and yet not work as the record says.
pub fn notes(record: &Record, vm: &Vm) -> Vec<Note> {
    if !reads_cloud_init(record, vm) {
        return Vec::new();
    }
    let single = [no_card(record, vm), login_user(record, vm), windows_password(record, vm)];
    single.into_iter().flatten().chain(gateways(record, vm)).chain(misread_names(record, vm)).collect()
}

fn no_card(record: &Record, vm: &Vm) -> Option<Note> {
    let has_keys = record.cloud_init.as_ref().is_some_and(|cloud_init| !cloud_init.ssh_keys.is_empty());
    let has_passed_device = vm.config.iter().any(|(key, _)| key.starts_with("hostpci"));
    let note = Note::new("net0", "is missing, so SSH will not reach the guest");
    let is_cut_off = has_keys && vm.config.cards().next().is_none() && !has_passed_device;
    is_cut_off.then(|| note.hint(r#"add "nics": [{"bridge": "vmbr0"}]"#))
}

fn is_native(record: &Record) -> bool {
    record.delivery().is_none_or(|delivery| delivery == Delivery::Native)
}

fn login_user(record: &Record, vm: &Vm) -> Option<Note> {
    let asked = record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.user.as_deref());
    let user = asked.or(vm.config.get("ciuser"))?;
    if names::is_a_system_account(user) {
        let message = format!("most images have an account {user} already, with no shell, so nobody could log in");
        return Some(Note::new("ciuser", message).hint("choose another cloud_init.user"));
    }
    let message = format!("an image that has a group {user} cannot make that user, so nobody could log in");
    let note = Note::new("ciuser", message).hint(r#"choose another cloud_init.user, or set its delivery to "iso""#);
    (names::is_a_group(user) && is_native(record)).then_some(note)
}

/// Proxmox writes these two into the guest's YAML without quotes.
fn misread_names(record: &Record, vm: &Vm) -> Vec<Note> {
    const WORDS: [&str; 7] = ["yes", "no", "on", "off", "true", "false", "null"];
    let is_misread = |name: &str| {
        WORDS.iter().any(|word| word.eq_ignore_ascii_case(name)) || name.chars().all(|c| c.is_ascii_digit())
    };
    let host_name = vm.name().and_then(|name| name.split('.').next());
    let note = |(key, name): (&str, Option<&str>)| {
        let name = name.filter(|name| is_native(record) && is_misread(name))?;
        let note = Note::new(key, format!("Proxmox's cloud-init drive makes the guest read {name} as no text"));
        Some(note.hint(r#"choose another, or set cloud_init.delivery to "iso""#))
    };
    [("name", host_name), ("ciuser", vm.config.get("ciuser"))].into_iter().filter_map(note).collect()
}

fn windows_password(record: &Record, vm: &Vm) -> Option<Note> {
    record.cloud_init.as_ref()?.password_hash.as_ref()?;
    vm.config.get("ostype").filter(|system| system.starts_with('w'))?;
    let note = Note::new("cipassword", "is a hash, which Windows cannot use: Cloudbase-Init needs the password itself");
    Some(note.hint("leave out cloud_init.password_hash, and set the password on the template, in Proxmox"))
}

/// Picks a card's address and gateway of one IP version.
type Family = fn(&Nic) -> Option<(Address, Option<IpAddr>)>;

/// A DHCP server usually names a gateway too. A card with a `metric` has been given its rank.
fn gateways(record: &Record, vm: &Vm) -> Vec<Note> {
    let is_unranked = |index: usize| record.nics.get(index).is_none_or(|nic| nic.metric.is_none());
    let cards: Vec<_> = native::addressed_cards(vm).filter(|(index, _)| is_unranked(*index)).collect();
    let of_family = |family: Family| {
        let given = cards.iter().filter_map(|(_, nic)| Some(family(nic)?.1?.to_string()));
        let mut all: Vec<_> = given.collect();
        let by_dhcp = cards.iter().filter(|(_, nic)| family(nic) == Some((Address::Dhcp, None)));
        if !all.is_empty() {
            all.extend(by_dhcp.map(|(index, _)| format!("the one that DHCP gives net{index}")));
        }
        let message = format!("{} are each a default gateway, and the guest may use either", all.join(" and "));
        (all.len() > 1).then(|| Note::new("nics", message).hint("give only one card a gateway"))
    };
    [Nic::v4, Nic::v6].into_iter().filter_map(of_family).collect()
}
