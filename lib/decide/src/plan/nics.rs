//! Network cards. A missing one is added. An existing one is changed only before a first boot, and keeps its MAC.

use pvepipe_record::{Change, Nic, Record};

use super::difference::{Difference, Remedy};
use super::{Step, effect};
use crate::model::{Props, Vm, spelling};

pub fn plan(record: &Record, vm: &Vm, may_change: bool, step: &mut Step) {
    for (index, nic) in record.nics.iter().enumerate().filter(|(_, nic)| !nic.is_placeholder()) {
        let key = format!("net{index}");
        if vm.config.is_leaving(&key) {
            step.differences.extend(effect::pending(vm, &key));
            continue;
        }
        let mut card = read(vm, index);
        let is_missing = card.get("model").is_none();
        if is_missing {
            card.set("model", "virtio");
            card.set("bridge", Nic::DEFAULT_BRIDGE);
        }
        let mut differing = properties(nic);
        differing.retain(|(property, value)| !spelling::same(&format!("net.{property}"), card.get(property), value));
        let show = |card: &Props| {
            let shown =
                differing.iter().map(|(property, _)| format!("{property}={}", card.get(property).unwrap_or("(none)")));
            shown.collect::<Vec<_>>().join(",")
        };
        let before = show(&card);
        differing.iter().for_each(|(property, value)| card.set(property, value));
        if is_missing {
            step.changes.push(Change::set(&key, None, &card).effect(effect::of_setting(vm, &key, "")));
            step.set(key, card);
        } else if differing.is_empty() {
            step.differences.extend(effect::pending(vm, &key));
        } else if may_change {
            step.changes.push(Change::set(&key, Some(&before), show(&card)));
            step.set(key, card);
        } else {
            let reason = "is left as it is, since changing it would cut a live link";
            let hint = format!("change it in Proxmox, or use replace -target {}", record.label());
            let difference = Difference::new(key, reason, Remedy::replace_by_name(record));
            step.differences.push(difference.values(Some(&before), show(&card)).hint(hint));
        }
    }
}

/// The card's line, with model and MAC as properties of their own.
fn read(vm: &Vm, index: usize) -> Props {
    let mut card = Props::parse("", "model");
    if let Some((model, mac)) = vm.config.nic_identity(index) {
        card.set("model", &model);
        mac.into_iter().for_each(|mac| card.set("macaddr", mac));
        let line = Props::parse(vm.config.get(&format!("net{index}")).unwrap_or_default(), "model");
        line.iter().filter(|(property, _)| *property != model).for_each(|(property, value)| card.set(property, value));
    }
    card
}

fn properties(nic: &Nic) -> Vec<(&'static str, String)> {
    let all = [
        ("model", nic.model.clone()),
        ("macaddr", nic.mac.clone()),
        ("bridge", nic.bridge.clone()),
        ("tag", nic.vlan.map(|vlan| vlan.to_string())),
        ("mtu", nic.mtu.map(|mtu| mtu.to_string())),
        ("firewall", nic.firewall.map(|on| u8::from(on).to_string())),
        ("queues", nic.queues.map(|queues| queues.to_string())),
        ("trunks", nic.trunk_list()),
    ];
    all.into_iter().filter_map(|(property, value)| Some((property, value?))).collect()
}
