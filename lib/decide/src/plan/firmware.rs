//! The EFI disk and the TPM's state, which go on the root disk's storage.

use pvepipe_record::{Code, Disk, DiskFormat, Failure, Firmware, Note, Record};

use crate::model::Vm;

/// Without Microsoft's keys, Secure Boot is off, and any system boots.
const EFI_DISK: &str = "1,efitype=4m,pre-enrolled-keys=0";
const TPM_STATE: &str = "1,version=v2.0";

/// The settings that allocate those which the record asks for. `options` may give either in its own way.
pub fn state_disks(record: &Record, vm: &Vm) -> Result<Vec<(String, String)>, Failure> {
    let asked = [(record.firmware == Some(Firmware::Uefi), "efidisk0", EFI_DISK), (record.tpm, "tpmstate0", TPM_STATE)];
    let mut settings = Vec::new();
    for (_, key, request) in
        asked.into_iter().filter(|(is_asked, key, _)| *is_asked && !record.options.contains_key(*key))
    {
        let line = match vm.config.get(key) {
            Some(line) => line.to_owned(),
            None => {
                let (storage, is_qcow2) = beside_the_root(record, vm, key)?;
                // One raw file would keep the whole VM from having snapshots. Before 9.1, a TPM's state is always raw.
                let format = if is_qcow2 && key == "efidisk0" { ",format=qcow2" } else { "" };
                format!("{storage}:{request}{format}")
            }
        };
        settings.push((key.to_owned(), line));
    }
    Ok(settings)
}

/// For a VM that has booted.
pub fn advice(vm: &Vm) -> Option<Note> {
    let is_changing = vm.config.pending.contains_key("bios");
    is_changing.then(|| Note::new("bios", "a system that was installed under the other firmware may not boot"))
}

/// The root disk's storage, and whether that disk is known to be a qcow2 file.
fn beside_the_root(record: &Record, vm: &Vm, key: &str) -> Result<(String, bool), Failure> {
    let as_asked = |disk: &Disk| Some((disk.storage.clone()?, disk.format == Some(DiskFormat::Qcow2)));
    let of_record = record.image_disk().into_iter().chain(&record.disks).find_map(as_asked);
    let root = vm.config.boot_disk().and_then(|slot| vm.config.drive(slot));
    let of_root = root.and_then(|root| Some((root.storage()?.to_owned(), root.volume().ends_with(".qcow2"))));
    // A blank VM may have its data disks before its root.
    let storage = if record.template.is_some() { of_root.or(of_record) } else { of_record.or(of_root) };
    storage.ok_or_else(|| {
        Failure::new(Code::InvalidRecord, format!("the VM has no disk, so its {key} has no storage"))
            .hint("give the record a disk with a `storage`")
    })
}
