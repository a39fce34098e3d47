//! A VM as the record that would leave it as it is. What a record cannot say is left out, and so left alone.

use pvepipe_decide::model::{Drive, GIB, Mark, Props, Vm, spelling, stack_tag, without_mark};
use pvepipe_decide::plan::{native, native_keys};
use pvepipe_record::settings::{self, Setting};
use pvepipe_record::{CloudInit, Disk, Nic, Record, Scalar, Slot, names, ssh_keys, why_not_an_option};

/// These make a VM this very one, and must not follow its record when that is edited into another's.
const IDENTITY: [&str; 3] = ["efidisk0", "smbios1", "tpmstate0"];

pub fn describe(vm: &Vm, mark: Option<&Mark>) -> Record {
    let config = &vm.config;
    let is_held = |key: &str| mark.is_some_and(|mark| mark.holds(key));
    let is_option = |(key, value): &(&str, &str)| {
        why_not_an_option(key).is_none() && !IDENTITY.contains(key) && !value.trim().is_empty()
    };
    let option =
        |(key, value): (&str, &str)| (key.to_owned(), Scalar::Text(if is_held(key) { "1" } else { value }.into()));
    let index = mark.map(|mark| stack_tag(&mark.stack));
    let text = without_mark(vm.description());
    let mut nics: Vec<_> = (0..32).map(|index| nic(vm, index)).collect();
    nics.truncate(nics.iter().rposition(|nic| !nic.is_placeholder()).map_or(0, |last| last + 1));
    let has_ordered_boot = config.get("boot").is_some_and(|boot| boot.contains("order="));
    let mut record = Record {
        name: mark.map(|mark| mark.name.as_str()).or(vm.name()).map(str::to_owned),
        stack: mark.map(|mark| mark.stack.clone()),
        node: Some(vm.node.as_str().into()),
        vmid: Some(vm.vmid),
        description: Some(text).filter(|text| {
            !text.is_empty() && text.len() <= Record::MAX_DESCRIPTION_BYTES && !text.contains("pvepipe:")
        }),
        tags: config.tags().filter(|tag| Some(*tag) != index.as_deref()).map(str::to_owned).collect(),
        disks: vm.own_disks().map(|(slot, drive)| disk(slot, &drive)).collect(),
        boot_order: config
            .boot_order()
            .into_iter()
            .filter(|device| has_ordered_boot && config.get(device).is_some())
            .collect(),
        nics: nics.into(),
        cloud_init: native::has_drive(vm).then(|| cloud_init(vm)),
        options: config.iter().filter(is_option).map(option).collect(),
        ..Record::default()
    };
    for Setting { family, field, default, .. } in settings::ALL {
        let value = if is_held(family) { Some("1") } else { config.get(family).or(*default) };
        if let Some((field, value)) = field.zip(value) {
            (field.set)(&mut record, value);
        }
    }
    record
}

fn disk(slot: Slot, drive: &Drive) -> Disk {
    let flag = |key: &str| drive.0.get(key).map(|value| spelling::is_on(Some(value)));
    Disk {
        interface: Some(slot),
        storage: drive.storage().map(str::to_owned),
        size_gib: drive
            .size()
            .filter(|size| *size > 0 && size.is_multiple_of(GIB))
            .and_then(|size| (size / GIB).try_into().ok()),
        discard: flag("discard"),
        cache: drive.0.get("cache").and_then(|mode| serde_json::from_value(mode.into()).ok()),
        iothread: flag("iothread"),
        ssd: flag("ssd"),
        backup: flag("backup"),
        ..Disk::default()
    }
}

fn nic(vm: &Vm, index: usize) -> Nic {
    let Some((model, _)) = vm.config.nic_identity(index) else { return Nic::default() };
    let card = Props::parse(vm.config.get(&format!("net{index}")).unwrap_or_default(), "");
    Nic {
        bridge: card.get("bridge").map(str::to_owned),
        vlan: card.get("tag").and_then(|vlan| vlan.parse().ok()),
        model: Some(model),
        firewall: card.get("firewall").map(|value| spelling::is_on(Some(value))),
        ..native::addresses_of(vm, index)
    }
}

fn cloud_init(vm: &Vm) -> CloudInit {
    let text = |key: &str, rule: fn(&str) -> names::Verdict| {
        vm.config.get(key).filter(|text| rule(text).is_ok()).map(str::to_owned)
    };
    let keys = native_keys::decode(vm.config.get("sshkeys").unwrap_or_default());
    CloudInit {
        user: text("ciuser", names::user),
        ssh_keys: if keys.iter().all(|key| ssh_keys::check(key).is_ok()) { keys } else { Vec::new() },
        dns_servers: spelling::tags(vm.config.get("nameserver").unwrap_or_default())
            .filter_map(|server| server.parse().ok())
            .collect(),
        domain: text("searchdomain", names::dns_name),
        ..CloudInit::default()
    }
}
