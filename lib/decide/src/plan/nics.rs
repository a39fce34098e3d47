//! Network cards. A missing one is added. An existing one is changed before a first boot or by `sync`, and keeps its MAC.

use pvepipe_record::{Change, Item, Nic, Record};

use super::difference::{Difference, Remedy};
use super::{Step, effect};
use crate::model::{Mark, Props, Vm, spelling};

/// What may be done to the cards.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowed {
    Add,
    /// The guest knows a card by its MAC, so that stays.
    ChangeLive,
    AddAndChange,
}

pub fn plan(record: &Record, vm: &Vm, allowed: Allowed, mark: &mut Mark, step: &mut Step) {
    for (index, nic) in record.nics.iter().enumerate().filter(|(_, nic)| !nic.is_placeholder()) {
        let key = format!("net{index}");
        if vm.config.is_leaving(&key) {
            step.differences.extend(effect::pending(vm, &key));
            continue;
        }
        let mut card = read(vm, index);
        let is_missing = card.get("model").is_none();
        if is_missing && allowed == Allowed::ChangeLive {
            continue;
        }
        if is_missing {
            card.set("model", "virtio");
            card.set("bridge", Nic::DEFAULT_BRIDGE);
        }
        let mut differing = properties(nic);
        differing.retain(|(property, value)| !spelling::same(&format!("net.{property}"), card.get(property), value));
        if !is_missing && allowed != Allowed::AddAndChange {
            for (_, mac) in differing.extract_if(.., |(property, _)| *property == "macaddr") {
                let difference = Difference::new(
                    &key,
                    "keeps its MAC, by which the guest knows it",
                    Remedy::replace_by_name(record),
                );
                step.differences.push(difference.values(card.get("macaddr"), mac));
            }
        }
        let show = |card: &Props| {
            let shown =
                differing.iter().map(|(property, _)| format!("{property}={}", card.get(property).unwrap_or("(none)")));
            shown.collect::<Vec<_>>().join(",")
        };
        let before = show(&card);
        differing.iter().for_each(|(property, value)| card.set(property, value));
        if is_missing {
            step.changes.push(Change::set(&key, None, &card).effect(effect::of_setting(vm, &key, "")));
            mark.wrote.insert(Item::Card(index));
        } else if differing.is_empty() {
            step.differences.extend(effect::pending(vm, &key));
            continue;
        } else if allowed == Allowed::Add {
            let difference =
                Difference::new(key, "is left as it is, since changing it would cut a live link", Remedy::Sync);
            step.differences.push(difference.values(Some(&before), show(&card)));
            continue;
        } else {
            step.changes.push(Change::set(&key, Some(&before), show(&card)));
        }
        mark.wrote.extend(differing.iter().any(|(property, _)| *property == "tag").then_some(Item::Vlan(index)));
        step.set(key, card);
    }
}

/// The card's line, with model and MAC as properties of their own.
pub(super) fn read(vm: &Vm, index: usize) -> Props {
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
