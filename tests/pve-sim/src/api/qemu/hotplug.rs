//! What a running VM takes at once, and what it does to the guest.

use super::cards;
use super::passthrough::Mapped;
use crate::model::{Config, Drive, Guest, State, family, split_list};
use crate::schema;

pub const STILL_BUSY: &str = "still busy in guest?";

/// Whether the change took effect. If not, it stays pending, and an error is reported too.
type Attempt = Result<bool, String>;

/// Tries to give a key its `new` value, or to remove it.
pub fn attempt(vm: &mut Guest, state: &State, key: &str, new: Option<&str>) -> Attempt {
    let old = vm.get(key);
    Ok(match family(key) {
        "cpulimit" | "cpuunits" => true,
        "tablet" => vm.hot_plugs("usb"),
        "usb" => usb(vm, state, key, new)?,
        "vcpus" if vm.hot_plugs("cpu") && vm.exceeds_cpus(new) => {
            return Err("you can't add more vcpus than maxcpus".into());
        }
        "vcpus" => vm.hot_plugs("cpu"),
        "memory" => vm.hot_plugs("memory"),
        "balloon" => (old == Some("0")) == (new == Some("0")),
        "hotplug" => ![old, new].into_iter().flatten().any(|list| list.contains("cpu") || list.contains("memory")),
        "net" => card(vm, state, key, new)?,
        "ide" | "sata" | "scsi" | "virtio" => drive(vm, key, new)?,
        _ => false,
    })
}

fn usb(vm: &Guest, state: &State, key: &str, new: Option<&str>) -> Attempt {
    let guest_copes = matches!(vm.get("ostype"), Some("l26" | "win8" | "win10" | "win11"));
    if !vm.hot_plugs("usb") || !guest_copes {
        return Ok(false);
    }
    if let Some(device) = new.and_then(|line| Mapped::of(state, key, line)) {
        device.check_usable(&vm.node)?;
    }
    Ok(true)
}

fn drive(vm: &mut Guest, key: &str, new: Option<&str>) -> Attempt {
    match (vm.get(key).map(Drive::parse), new.map(Drive::parse)) {
        (Some(old), Some(new)) if old.is_cdrom() != new.is_cdrom() => Err("unable to change media type".into()),
        (Some(old), Some(_)) if old.is_cdrom() => Ok(true),
        (Some(old), Some(new)) if old.file == new.file => {
            let mut fixed = split_list("aio cache discard iothread product queues ro ssd vendor");
            Ok(fixed.all(|option| old.get(option) == new.get(option)))
        }
        _ if !vm.hot_plugs("disk") || !matches!(family(key), "scsi" | "virtio") => Ok(false),
        (_, new) => {
            unplug(vm, key)?;
            if new.is_some() {
                vm.disconnected.remove(key);
            }
            Ok(true)
        }
    }
}

fn card(vm: &mut Guest, state: &State, key: &str, new: Option<&str>) -> Attempt {
    let properties = |line: Option<&str>| line.map(|line| schema::properties(key, line)).unwrap_or_default();
    let (before, after): (Config, Config) = (properties(vm.get(key)), properties(new));
    let changes = |names: &str| split_list(names).any(|name| before.get(name) != after.get(name));
    let stays_bridged = before.contains_key("bridge") && after.contains_key("bridge");
    if !stays_bridged || changes("model macaddr queues mtu") {
        if !vm.hot_plugs("network") {
            return Ok(false);
        }
        unplug(vm, key)?;
    } else if changes("bridge tag trunks firewall") {
        // The old link is cut before anything looks at the new bridge.
        vm.disconnected.insert(key.into());
        if cards::check_bridge(state, &vm.node, key, new.unwrap_or_default()).is_err() {
            return Err(format!("interface {} does not exist", after["bridge"]));
        }
    } else {
        return Ok(true);
    }
    if let Some(line) = new {
        cards::check_mtu(state, &vm.node, key, line)?;
        cards::check_bridge(state, &vm.node, key, line)?;
        vm.disconnected.remove(key);
    }
    Ok(true)
}

/// Pulls a device from the guest, if the guest has it.
fn unplug(vm: &mut Guest, key: &str) -> Result<(), String> {
    let is_lost_disk = family(key) != "net" && vm.disconnected.contains(key);
    if vm.get(key).is_none() || is_lost_disk {
        return Ok(());
    }
    if is_boot_drive(vm, key) {
        return Err(format!("can't unplug bootdisk '{key}'"));
    }
    let busy = |device: &str| Err(format!("error on hot-unplugging device '{device}' - {STILL_BUSY}"));
    let is_scsi = family(key) == "scsi";
    if vm.refuses_unplug && !is_scsi {
        return busy(key);
    }
    vm.unplugged.push(key.into());
    vm.disconnected.insert(key.into());
    // A guest has a say only over PCI devices. So it can keep a SCSI disk's own controller, but has lost the disk.
    if vm.refuses_unplug && vm.get("scsihw") == Some("virtio-scsi-single") {
        return busy(&format!("virtio{key}"));
    }
    Ok(())
}

/// What counts is the order that the VM was started with, and not a pending one.
fn is_boot_drive(vm: &Guest, key: &str) -> bool {
    match schema::properties("boot", vm.get("boot").unwrap_or_default()).get("order") {
        Some(order) => family(key) != "net" && split_list(order).any(|device| device == key),
        None => vm.get("bootdisk") == Some(key),
    }
}
