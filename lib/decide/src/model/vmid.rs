//! VMIDs derived from stack and name. Every run picks the same ones, so Proxmox's own "already exists" is our mutex.

use pvepipe_record::{Record, VmidRange};
use sha2::{Digest, Sha256};

/// How many slots past the first are taken to be this name's, where a VM there cannot be read.
pub const WINDOW: usize = 16;

/// Every VMID of the range, starting at the name's own. This recipe never changes.
pub fn derived(stack: &str, name: &str, range: VmidRange) -> impl Iterator<Item = u32> + use<> {
    let digest = Sha256::digest(format!("{stack}/{name}"));
    let number = digest[..8].iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
    let first = range.min + (number % u64::from(range.max - range.min + 1)) as u32;
    (first..=range.max).chain(range.min..first)
}

/// The VMIDs that a record's VM may be created with, in the order in which they are tried.
pub fn slots(record: &Record) -> Box<dyn Iterator<Item = u32>> {
    match record.vmid {
        Some(vmid) => Box::new(std::iter::once(vmid)),
        None => Box::new(derived(record.stack(), &record.label(), record.vmid_range.unwrap_or_default())),
    }
}

/// The VMIDs that a renamed record's VM may have been created with.
pub fn slots_of_old_name(record: &Record) -> impl Iterator<Item = u32> {
    let range = record.vmid_range.unwrap_or_default();
    record.renamed_from.iter().flat_map(move |old| derived(record.stack(), old, range))
}
