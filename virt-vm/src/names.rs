//! The names and identifiers that are stored on hosts, so their recipes never change.
//!
//! Neither a VM's name nor a stack's can hold `_`, so no two files get the same name.

use pvepipe_record::{Bus, Image, Slot};
use sha2::{Digest, Sha256};

pub const SEED_SLOT: Slot = Slot { bus: Bus::Scsi, index: 30 };

pub fn pool(stack: &str) -> String {
    format!("pvepipe-{stack}")
}

pub fn disk_file(name: &str, slot: Slot) -> String {
    format!("{name}_{slot}.qcow2")
}

pub fn seed_file(name: &str) -> String {
    format!("{name}_seed.iso")
}

pub fn base_file(image: &Image) -> String {
    format!("{}_base.qcow2", image.stored_stem())
}

/// `virtio1` is `vdb`, and `scsi26` is `sdaa`.
pub fn device(slot: Slot) -> String {
    let prefix = if slot.bus == Bus::Virtio { "vd" } else { "sd" };
    format!("{prefix}{}{}", if slot.index < 26 { "" } else { "a" }, char::from(b'a' + slot.index % 26))
}

/// The same after a rebuild, so that the neighbours' ARP caches stay right.
pub fn mac(stack: &str, name: &str, index: usize) -> String {
    let hash = Sha256::digest(format!("pvepipe mac {stack} {name} {index}"));
    format!("52:54:00:{:02x}:{:02x}:{:02x}", hash[0], hash[1], hash[2])
}

/// A pool has no metadata to hold a mark: this UUID is what makes it ours.
pub fn pool_uuid(stack: &str) -> String {
    derived_uuid(&format!("pvepipe pool {stack}"))
}

pub fn network_uuid(stack: &str, network: &str) -> String {
    derived_uuid(&format!("pvepipe network {stack} {network}"))
}

/// Random, because libvirt then refuses to define it over a domain of the same name.
pub fn new_domain_uuid() -> String {
    derived_uuid(&fastrand::u128(..).to_string())
}

fn derived_uuid(text: &str) -> String {
    let mut hash = Sha256::digest(text);
    // Version 8 (a recipe of one's own), in the standard variant.
    hash[6] = hash[6] & 0x0f | 0x80;
    hash[8] = hash[8] & 0x3f | 0x80;
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&hash[part])).join("-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recipes_are_frozen() {
        assert_eq!(pool_uuid("lab"), "e7e0ecfd-35f5-81e8-adb0-a7bfa2950bb1");
        assert_eq!(network_uuid("lab", "net"), "f4b3aac8-c574-83e1-b6a0-77043e16ce8f");
        assert_eq!(mac("lab", "a", 0), "52:54:00:9e:39:1e");
        let devices = ["virtio0", "virtio15", "scsi25", "scsi30"].map(|slot| device(slot.parse().unwrap()));
        assert_eq!(devices, ["vda", "vdp", "sdz", "sdae"]);
    }
}
