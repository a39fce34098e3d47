//! Disks with a `mount`.

use pvepipe_record::{Disk, Mount, Record};

use crate::part::Part;

const DEFAULT_OPTIONS: &str = "defaults,nofail";

/// By path, so that a folder is mounted before those inside it.
pub fn mounted(record: &Record) -> Vec<(&Disk, &Mount)> {
    let mut disks: Vec<_> = record.disks.iter().filter_map(|disk| Some((disk, disk.mount.as_ref()?))).collect();
    disks.sort_by_key(|(_, mount)| &mount.path);
    disks
}

/// A `bootcmd`, so that the disks are in place before any file or package lands on their paths. No file has been
/// written by then, which is why the script is an argument.
pub fn boot_command(record: &Record) -> Option<Vec<String>> {
    let disks = mounted(record);
    let script = include_str!("../guest/mount-disks.sh");
    let once = ["cloud-init-per", "instance", "pvepipe-mount-disks", "sh", "-c", script, "mount-disks"];
    let arguments = disks.iter().flat_map(|(disk, mount)| {
        let options = mount.options.as_deref().unwrap_or(DEFAULT_OPTIONS);
        [disk.guest_serial().unwrap_or_default(), disk.label().unwrap_or_default(), mount.path.clone(), options.into()]
    });
    (!disks.is_empty()).then(|| once.map(String::from).into_iter().chain(arguments).collect())
}

/// cloud-init carries on after a failed `bootcmd`, but no command may run without its disks.
pub fn checks(record: &Record) -> Part {
    let commands = mounted(record).iter().map(|(_, mount)| vec!["mountpoint".into(), mount.path.clone()]).collect();
    Part { commands, ..Part::default() }
}
