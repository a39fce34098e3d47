//! Making the volume that a drive line asks for.

use crate::api::storage::await_lock;
use crate::call::Call;
use crate::error::{Outcome, die};
use crate::model::{Config, Disk, Drive, NewDisk, Volid, drives};
use crate::{Content, GIB, LATENCY, MIB, transfer_time};
use std::time::Duration;

/// Runs `make`, and frees the volumes that it notes if it fails.
pub fn with_clean_up<T>(job: &Call, make: impl FnOnce(&mut Vec<Volid>) -> Outcome<T>) -> Outcome<T> {
    let mut made = Vec::new();
    let outcome = make(&mut made);
    if outcome.is_err() && !job.was_killed() {
        for volid in &made {
            if let Err(error) = job.state().try_free(&job.node, volid) {
                job.log(error.text());
            }
        }
    }
    outcome
}

/// The line to store for `key`, beside the drives in `config`.
pub fn realise(job: &Call, config: &Config, key: &str, mut drive: Drive, made: &mut Vec<Volid>) -> Outcome<String> {
    let attached =
        drives(config).into_iter().find(|(slot, other)| drive.is_cloudinit() && slot != key && other.is_cloudinit());
    if let Some((slot, _)) = attached {
        die!("{key} - cloud-init drive is already attached at '{slot}'");
    }
    let (format, source) = (drive.options.remove("format"), drive.options.remove("import-from"));
    let is_blank = drive.allocation().is_some() && source.is_none();
    let is_enrolled = is_blank && drive.get("pre-enrolled-keys") == Some("1") && job.release() >= (9, 2);
    let (volid, size) = match (drive.allocation(), drive.volid()) {
        (Some((storage, gib)), _) => {
            let storage = storage.unwrap_or(job.text("storage"));
            match source {
                Some(source) => {
                    check_import_file(job, &source)?;
                    import(job, &source, storage, format.as_deref(), made)
                        .map_err(|error| error.prefixed(&format!("cannot import from '{source}' - ")))?
                }
                None => {
                    let (volid, size) = blank(job, storage, format.as_deref(), new_size(key, &drive, gib), made)?;
                    // Of an EFI disk, Proxmox records what the storage rounded it up to.
                    let real = job.state().volume_size(&job.node, &volid).filter(|_| key == "efidisk0");
                    (volid, real.unwrap_or(size))
                }
            }
        }
        (None, Some(volid)) if volid.name == "cloudinit" => {
            drive.set("media", "cdrom");
            (cloudinit(job, &volid.storage, job.vmid, format.as_deref(), made)?, 0)
        }
        (None, Some(volid)) => {
            job.state().storage_on(&job.node, &volid.storage)?;
            let Some(size) = job.state().volume_size(&job.node, &volid) else {
                die!("volume '{volid}' does not exist")
            };
            (volid, size)
        }
        (None, None) => return Ok(drive.print()),
    };
    drive.file = volid.to_string();
    if is_enrolled {
        drive.set("ms-cert", "2023k");
    }
    if size > 0 {
        drive.set("size", &size.to_string());
    }
    if made.contains(&volid) {
        job.log(format!("{key}: successfully created disk '{}'", drive.print()));
    }
    Ok(drive.print())
}

pub fn allocate(job: &Call, new: NewDisk, made: &mut Vec<Volid>) -> Outcome<Volid> {
    await_lock(job, new.storage)?;
    let volid = job.state().allocate(&job.node, new)?;
    made.push(volid.clone());
    Ok(volid)
}

/// The firmware's disks have their own sizes, whatever is asked for.
fn new_size(key: &str, drive: &Drive, gib: f64) -> u64 {
    match key {
        "efidisk0" if drive.get("efitype") == Some("4m") => 528 * 1024,
        "efidisk0" => 128 * 1024,
        "tpmstate0" => 4 * MIB,
        _ => (gib * GIB as f64) as u64,
    }
}

fn blank(job: &Call, storage: &str, format: Option<&str>, size: u64, made: &mut Vec<Volid>) -> Outcome<(Volid, u64)> {
    if size == 0 {
        die!("unable to create image: the size may not be zero");
    }
    let disk = Disk::new(size, 0, Content::Blank);
    Ok((
        allocate(job, NewDisk { storage, owner: job.vmid, format: format.unwrap_or("raw"), base: None, disk }, made)?,
        size,
    ))
}

pub fn cloudinit(job: &Call, storage: &str, owner: u32, format: Option<&str>, made: &mut Vec<Volid>) -> Outcome<Volid> {
    let format = format.unwrap_or(if job.state().storage(storage)?.holds_files() { "qcow2" } else { "raw" });
    let disk = Disk::new(4 * MIB, 0, Content::CloudInit);
    allocate(job, NewDisk { storage, owner, format, base: None, disk }, made)
}

/// What a copy of a disk or of a file to import would hold.
pub fn read(job: &Call, source: &Volid) -> Outcome<Disk> {
    let state = job.state();
    if let Some(disk) = state.disk(&job.node, source) {
        let content = Content::Copy { from: source.to_string(), of: disk.content.clone().into() };
        return Ok(Disk::new(disk.size, disk.data, content));
    }
    let (Some(blob), Some(size)) = (state.file(&job.node, source), state.volume_size(&job.node, source)) else {
        die!("could not get size of {source}");
    };
    let content = match blob.sha256() {
        sha256 if sha256 == "partial" || blob.format != source.format() => Content::Garbage,
        sha256 => Content::Image { file: source.to_string(), sha256 },
    };
    Ok(Disk::new(size, blob.size, content))
}

/// Copies in full, falling back to the storage's own format. Returns the new volume and its real size.
pub fn copy(
    job: &Call,
    source: &Volid,
    storage: &str,
    owner: u32,
    format: Option<&str>,
    made: &mut Vec<Volid>,
) -> Outcome<(Volid, u64)> {
    let format = target_format(job, source, storage, format)?;
    fill(job, NewDisk { storage, owner, format, base: None, disk: read(job, source)? }, made)
}

/// The format that was asked for, or else the source's, if the storage has it. Otherwise raw.
pub fn target_format<'a>(job: &Call, source: &'a Volid, storage: &str, format: Option<&'a str>) -> Outcome<&'a str> {
    let target = job.state().storage_on(&job.node, storage)?;
    if let Some(format) = format.filter(|format| !target.supports(format)) {
        job.log(format!("format '{format}' is not supported by the target storage '{storage}' - using 'raw' instead"));
    }
    Ok(Some(format.unwrap_or(source.format())).filter(|format| target.supports(format)).unwrap_or("raw"))
}

/// Makes a volume and takes the time to write it. Returns it and its real size.
pub fn fill(job: &Call, new: NewDisk, made: &mut Vec<Volid>) -> Outcome<(Volid, u64)> {
    let (mut disk, target) = (new.disk.clone(), job.state().storage(new.storage)?);
    let unfinished = Disk::new(disk.size, disk.data, Content::Garbage);
    let volid = allocate(job, NewDisk { disk: unfinished, ..new }, made)?;
    job.work(transfer_time(disk.data, LATENCY.copy_rate))?;
    // Like qemu-img's, this progress fills the log's first page.
    (0..=100).for_each(|percent| {
        job.log(format!(
            "transferred {} MiB of {} MiB ({percent}.00%)",
            disk.size / MIB * percent / 100,
            disk.size / MIB
        ))
    });
    let size = target.rounded(disk.size);
    disk.size = size;
    job.state().put_disk(&job.node, &volid, disk)?;
    Ok((volid, size))
}

/// Proxmox inspects a file to import before it begins, as such a file is not trusted.
fn check_import_file(job: &Call, source: &str) -> Outcome<()> {
    let Some(volid) = Volid::parse(source).filter(|volid| volid.content() == Ok("import")) else { return Ok(()) };
    let state = job.state();
    if state.file(&job.node, &volid).is_none() {
        die!("failed to stat '{}'", state.storage(&volid.storage)?.path_of(&volid.name));
    }
    Ok(())
}

fn import(
    job: &Call,
    source: &str,
    storage: &str,
    format: Option<&str>,
    made: &mut Vec<Volid>,
) -> Outcome<(Volid, u64)> {
    let Some(source) = Volid::parse(source) else { die!("could not get file size of {source}") };
    if source.is_cloudinit() {
        die!("cannot import from cloudinit disk");
    }
    read(job, &source)?;
    let owner = source.owner().filter(|owner| *owner != job.vmid);
    if let Some(owner) =
        owner.filter(|owner| job.state().guests().get(owner).is_some_and(|guest| guest.node != job.node))
    {
        die!("owner VM {owner} not on local node");
    }
    let _source_lock = owner.map(|owner| job.lock_file(owner, 1, 3 * LATENCY.lock_wait)).transpose()?;
    copy(job, &source, storage, job.vmid, format, made)
}

/// How long the imports among these settings will take.
pub fn import_time(call: &Call, settings: &Config) -> Duration {
    let data = drives(settings)
        .into_iter()
        .filter_map(|(_, drive)| Some(read(call, &Volid::parse(drive.get("import-from")?)?).ok()?.data));
    transfer_time(data.sum(), LATENCY.copy_rate)
}
