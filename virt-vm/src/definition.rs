//! The XML that libvirt is given.

use pvepipe_record::{Bus, Disk, Slot};

use crate::host::{Card, Link, Pool};
use crate::mark::{self, Mark};
use crate::names;
use crate::wanted::{Nat, Wanted};
use crate::xml::{Element, Tree, tag, text};

const DEFAULT_CORES: u32 = 1;
const DEFAULT_MEMORY_MIB: u32 = 2048;

pub fn domain(wanted: &Wanted, mark: &Mark, pool: &Pool, kvm: bool) -> Element {
    let (kind, cpu) = if kvm {
        ("kvm", tag("cpu", &[("mode", "host-passthrough")]))
    } else {
        // x86-64-v2 with AES, as on Proxmox: enough for cloud images, without newer features that are slow to emulate.
        ("qemu", tag("cpu", &[("mode", "custom"), ("check", "none")]).with([text("model", "Westmere")]))
    };
    let machine = text("type", "hvm").with_attribute("arch", Some("x86_64")).with_attribute("machine", Some("q35"));
    let devices = tag("devices", &[])
        .with(wanted.disks.iter().map(|(slot, disk)| drive(*slot, disk, mark, pool)))
        .with(wanted.rendered.as_ref().map(|_| seed_drive(mark, pool)))
        .with(wanted.cards.iter().map(interface))
        .with([
            tag("controller", &[("type", "scsi"), ("index", "0"), ("model", "virtio-scsi")]),
            tag("serial", &[("type", "pty")]),
            tag("console", &[("type", "pty")]).with([tag("target", &[("type", "serial")])]),
            // A boot loader that is set to a graphical terminal may not get on without a display adapter.
            tag("video", &[]).with([tag("model", &[("type", "vga")])]),
            tag("rng", &[("model", "virtio")])
                .with([text("backend", "/dev/urandom").with_attribute("model", Some("random"))]),
        ]);
    tag("domain", &[("type", kind)]).with([
        text("name", &wanted.name),
        text("uuid", &mark.uuid),
        mark::metadata(mark.element()),
        text("memory", u64::from(wanted.memory_mib.unwrap_or(DEFAULT_MEMORY_MIB)) << 10),
        text("vcpu", wanted.cores.unwrap_or(DEFAULT_CORES)),
        tag("os", &[]).with([machine]),
        tag("features", &[]).with([tag("acpi", &[]), tag("apic", &[])]),
        cpu,
        devices,
    ])
}

/// By path and not as a pool's volume, which AppArmor's helper would not let QEMU open.
pub fn drive(slot: Slot, disk: &Disk, mark: &Mark, pool: &Pool) -> Element {
    let driver = tag("driver", &[("name", "qemu"), ("type", "qcow2")])
        .with_attribute("cache", disk.cache)
        .with_attribute("discard", (disk.discard == Some(true)).then_some("unmap"));
    let of_root = (slot == mark.root).then(|| [backing(&pool.path(&mark.base)), tag("boot", &[("order", "1")])]);
    plugged_in("disk", slot, &pool.path(&names::disk_file(&mark.name, slot)))
        .with([driver])
        .with(of_root.into_iter().flatten())
        .with(disk.guest_serial().map(|serial| text("serial", serial)))
}

fn backing(path: &str) -> Element {
    let parts = [tag("format", &[("type", "qcow2")]), tag("source", &[("file", path)]), tag("backingStore", &[])];
    tag("backingStore", &[("type", "file")]).with(parts)
}

/// The domain as its owner may have edited it, with another backing file for one drive.
pub fn rebased(mut domain: Element, device: &str, base_path: &str) -> Element {
    let devices = domain.get_mut_child("devices").into_iter().flat_map(|devices| &mut devices.children);
    for disk in devices.filter_map(|node| node.as_mut_element()) {
        if disk.name == "disk" && disk.get("target/@dev").as_deref() == Some(device) {
            disk.take_child("backingStore");
            *disk = disk.clone().with([backing(base_path)]);
        }
    }
    domain
}

/// On SCSI, since Debian 12's cloud kernel cannot read SATA, and q35 has no IDE.
pub fn seed_drive(mark: &Mark, pool: &Pool) -> Element {
    plugged_in("cdrom", names::SEED_SLOT, &pool.path(&names::seed_file(&mark.name)))
        .with([tag("driver", &[("name", "qemu"), ("type", "raw")]), tag("readonly", &[])])
}

fn plugged_in(device: &str, slot: Slot, path: &str) -> Element {
    let scsi = slot.bus == Bus::Scsi;
    // Left to itself, libvirt would add a controller for every seven device names.
    let address = tag("address", &[("type", "drive"), ("controller", "0"), ("unit", &slot.index.to_string())]);
    let target = tag("target", &[("dev", &names::device(slot)), ("bus", if scsi { "scsi" } else { "virtio" })]);
    tag("disk", &[("type", "file"), ("device", device)])
        .with([tag("source", &[("file", path)]), target])
        .with(scsi.then_some(address))
}

fn interface(card: &Card) -> Element {
    let (kind, source) = match &card.link {
        Link::Network(name) => ("network", name),
        Link::Bridge(name) => ("bridge", name),
    };
    tag("interface", &[("type", kind)]).with([
        tag("source", &[(kind, source)]),
        tag("mac", &[("address", &card.mac)]),
        tag("model", &[("type", &card.model)]),
    ])
}

/// Without DHCP. libvirt answers DNS at the gateway.
pub fn network(stack: &str, nat: &Nat) -> Element {
    let uuid = names::network_uuid(stack, &nat.name);
    tag("network", &[]).with([
        text("name", &nat.name),
        text("uuid", &uuid),
        mark::metadata(mark::header(stack, &uuid)),
        tag("forward", &[("mode", "nat")]),
        tag("ip", &[("address", &nat.gateway.addr().to_string()), ("prefix", &nat.gateway.prefix_len().to_string())]),
    ])
}

pub fn pool(pool: &Pool) -> Element {
    let target = tag("target", &[]).with([text("path", &pool.folder)]);
    tag("pool", &[("type", "dir")]).with([text("name", &pool.name), text("uuid", &pool.uuid), target])
}

/// Thin, and readable by nobody but libvirt's own user.
pub fn volume(file: &str, format: &str, bytes: u64, backing: Option<&str>) -> Element {
    // libvirt's default is the old qcow2, which cannot give discarded space back.
    let compat = (format == "qcow2").then(|| text("compat", "1.1"));
    let format = || tag("format", &[("type", format)]);
    let target = tag("target", &[]).with([format(), tag("permissions", &[]).with([text("mode", "0600")])]).with(compat);
    tag("volume", &[])
        .with([text("name", file), text("capacity", bytes), text("allocation", 0), target])
        .with(backing.map(|path| tag("backingStore", &[]).with([text("path", path), format()])))
}
