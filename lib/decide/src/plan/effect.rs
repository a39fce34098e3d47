//! Whether a running VM takes a new value at once, or Proxmox holds it as pending.

use pvepipe_record::{Bus, Effect, Note, Slot, setting_family};

use crate::model::{Drive, Props, Vm, spelling};

const AT_ONCE: &str = "cpulimit cpuunits description hookscript migrate_downtime migrate_speed name onboot protection \
    shares startup tags vmstatestorage";

/// Drive properties that only a restart changes.
const COLD: [&str; 9] = ["aio", "cache", "discard", "iothread", "product", "queues", "ro", "ssd", "vendor"];

fn unless_cold(vm: &Vm, hot: bool) -> Effect {
    if hot || !vm.is_running() { Effect::Now } else { Effect::Restart }
}

pub fn of_setting(vm: &Vm, key: &str, value: &str) -> Effect {
    let features = spelling::hotplug_features(vm.config.in_force("hotplug").unwrap_or("1"));
    let hot = match setting_family(key) {
        "memory" => features.contains("memory"),
        "vcpus" => features.contains("cpu"),
        "net" => features.contains("network"),
        "tablet" | "usb" => features.contains("usb"),
        "balloon" => (vm.config.in_force("balloon") == Some("0")) == (value == "0"),
        "hotplug" => !["memory", "cpu"].iter().any(|feature| value.contains(feature) || features.contains(feature)),
        _ => match key.parse::<Slot>() {
            Ok(slot) => features.contains("disk") && matches!(slot.bus, Bus::Scsi | Bus::Virtio),
            Err(_) => AT_ONCE.split_whitespace().any(|known| known == key),
        },
    };
    unless_cold(vm, hot)
}

/// Proxmox compares the new line with the one in force, letter by letter.
pub fn of_drive_line(vm: &Vm, in_force: Option<&Drive>, line: &Props) -> Effect {
    unless_cold(
        vm,
        in_force.is_some_and(|drive| COLD.iter().all(|property| drive.0.get(property) == line.get(property))),
    )
}

/// A note for a value that Proxmox holds until the next start.
pub fn pending_note(vm: &Vm, key: &str) -> Option<Note> {
    let value = vm.config.pending.get(key)?.as_deref().unwrap_or("(removed)");
    let note =
        Note::new(key, "is pending: Proxmox applies it at the next start").values(vm.config.in_force(key), value);
    Some(note.effect(Effect::Restart))
}
