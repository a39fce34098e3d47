//! From the pending section to the config: all of it on a stopped VM, and what can be hot-plugged on a running one.

use crate::error::{ApiError, Outcome};
use crate::model::{Drive, Guest, State, family, is_drive, split_list};
use crate::schema;
use std::collections::BTreeMap;

/// Lets go of a drive's volume: an own disk becomes `unusedN`, and a cloud-init drive is freed.
fn release(vm: &mut Guest, state: &mut State, vmid: u32, line: &str, destroy: bool) {
    let drive = Drive::parse(line);
    let Some(volid) = drive.volid().filter(|volid| volid.owner() == Some(vmid)) else { return };
    if drive.is_cloudinit() || destroy {
        state.free(&vm.node, &volid);
    } else if !vm.config.iter().any(|(key, value)| family(key) == "unused" && *value == drive.file) {
        let slot = (0..256).map(|number| format!("unused{number}")).find(|slot| !vm.config.contains_key(slot));
        vm.config.extend(slot.map(|slot| (slot, drive.file)));
    }
}

/// Drops a pending value, but not the disk that was made for it.
pub fn discard(vm: &mut Guest, state: &mut State, vmid: u32, key: &str) {
    if let Some(line) = vm.pending.remove(key).filter(|_| is_drive(key)) {
        release(vm, state, vmid, &line, false);
    }
}

/// On a running VM, only the `touched` keys are tried.
pub fn apply(vm: &mut Guest, state: &mut State, vmid: u32, touched: &dyn Fn(&str) -> bool) -> Outcome<()> {
    vm.pending.retain(|key, value| vm.config.get(key) != Some(value));
    vm.pending_deletes.retain(|key, _| vm.config.contains_key(key));
    let deletes = vm.pending_deletes.keys().map(|key| (key.clone(), None));
    let changes: Vec<_> =
        deletes.chain(vm.pending.iter().map(|(key, value)| (key.clone(), Some(value.clone())))).collect();
    let mut errors = BTreeMap::new();
    for (key, new) in changes {
        if vm.running && !is_immediate(&key) {
            match if touched(&key) { hot_plugs(vm, state, &key, new.as_deref()) } else { Ok(false) } {
                Ok(true) => {}
                Ok(false) => continue,
                Err(why) => {
                    errors.insert(key, format!("hotplug problem - {why}"));
                    continue;
                }
            }
        }
        vm.pending.remove(&key);
        let destroy = vm.pending_deletes.remove(&key).unwrap_or(false);
        if let Some(old) = vm.config.remove(&key).filter(|_| is_drive(&key))
            && new.as_deref().is_none_or(|new| Drive::parse(new).file != Drive::parse(&old).file)
        {
            // A medium swapped into a running VM's cloud-init drive leaves that volume behind.
            let swapped = vm.running
                && Drive::parse(&old).is_cloudinit()
                && new.as_deref().is_some_and(|new| Drive::parse(new).file != "none");
            if !swapped {
                release(vm, state, vmid, &old, destroy);
            }
        }
        vm.config.extend(new.map(|value| (key, value)));
    }
    if errors.is_empty() { Ok(()) } else { Err(ApiError::parameters(errors)) }
}

fn is_immediate(key: &str) -> bool {
    let general = "description hookscript lock migrate_downtime migrate_speed name onboot protection shares startup tags vmstatestorage";
    let cloud_init = "cicustom cipassword citype ciupgrade ciuser ipconfig nameserver searchdomain sshkeys";
    split_list(general).chain(split_list(cloud_init)).any(|name| name == family(key))
}

fn hot_plugs(vm: &Guest, state: &State, key: &str, new: Option<&str>) -> Result<bool, String> {
    let features = vm.get("hotplug").filter(|features| *features != "1").unwrap_or("network,disk,usb");
    let enabled = |feature| split_list(features).any(|enabled| enabled == feature);
    let old = vm.get(key);
    Ok(match family(key) {
        "cpulimit" | "cpuunits" => true,
        "tablet" | "usb" => enabled("usb"),
        "vcpus" => enabled("cpu"),
        "memory" => enabled("memory"),
        "balloon" => (old == Some("0")) == (new == Some("0")),
        "hotplug" => ![old, new].into_iter().flatten().any(|list| list.contains("cpu") || list.contains("memory")),
        "net" => {
            new.map_or(Ok(()), |line| check_bridge(state, &vm.node, key, line))?;
            enabled("network") || old.zip(new).is_some_and(|(old, new)| old.split(',').next() == new.split(',').next())
        }
        bus @ ("ide" | "sata" | "scsi" | "virtio") => match (old.map(Drive::parse), new.map(Drive::parse)) {
            (Some(old), Some(new)) if old.is_cdrom() != new.is_cdrom() => {
                return Err("unable to change media type".into());
            }
            (Some(old), Some(_)) if old.is_cdrom() => true,
            (Some(old), Some(new)) if old.file == new.file => {
                split_list("aio cache discard iothread product queues ro ssd vendor")
                    .all(|option| old.get(option) == new.get(option))
            }
            _ => enabled("disk") && matches!(bus, "scsi" | "virtio"),
        },
        _ => false,
    })
}

pub fn check_bridge(state: &State, node: &str, key: &str, line: &str) -> Result<(), String> {
    let exists = |name: &String| {
        state.cluster.node(node).is_some_and(|node| node.bridges.iter().any(|bridge| bridge.name == *name))
    };
    match schema::properties(key, line).get("bridge") {
        Some(name) if !exists(name) => Err(format!("bridge '{name}' does not exist")),
        _ => Ok(()),
    }
}
