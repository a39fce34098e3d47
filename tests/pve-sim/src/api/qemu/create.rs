//! `POST /nodes/N/qemu`.

use super::{checks, devices, disks, power, tags};
use crate::LATENCY;
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::locks::EXCLUSIVE;
use crate::model::{Config, Guest, drives, drives_by_bus, epoch_seconds, family, uuid};

pub fn create(call: &Call) -> Outcome {
    let vmid = call.vmid;
    if let Some(name) =
        ["force", "unique"].into_iter().find(|name| call.get(name).is_some() && call.get("archive").is_none())
    {
        return Err(ApiError::parameter("archive", format!("missing property required by '{name}'")));
    }
    if let Some(archive) = call.get("archive") {
        die!("volume '{archive}' does not exist");
    }
    call.state().check_quorum(&call.node)?;
    checks::check_pool(call)?;
    call.get("storage").map_or(Ok(()), |storage| call.need_on_storage(storage, "Datastore.AllocateSpace"))?;
    if call.flag("ha-managed") {
        call.need("/", "Sys.Console")?;
    }
    if call.flag("start") {
        call.need_on_vm("VM.PowerMgmt")?;
    }
    call.need_on_vm("VM.Allocate").map_err(|_| ApiError::forbidden(""))?;
    let settings = checks::settings(call)?;
    settings.iter().try_for_each(|(key, value)| devices::check(call, key, value))?;
    devices::check_cpu_model(call, &settings, None)?;
    let failed = move |error: ApiError| error.prefixed(&format!("unable to create VM {vmid} - "));
    let lock = call.lock_file(vmid, EXCLUSIVE, LATENCY.lock_wait / 2).map_err(failed)?;
    call.state().add(vmid, Guest::locked(&call.node, "create")).map_err(failed)?;
    drop(lock);
    call.fork("qmcreate", vmid, move |job| {
        if let Err(error) = build(job, settings) {
            if !job.was_killed() {
                job.state().remove(vmid);
            }
            return Err(failed(error));
        }
        if job.flag("start") {
            job.log("Execute autostart");
            // The start is a task of its own, whose failure this one does not report.
            if let (Ok(_), Some(task)) = (power::start(job), job.forked.get()) {
                task.wait(std::time::Duration::from_secs(3600));
            }
        }
        Ok(())
    })
}

fn build(job: &Call, mut config: Config) -> Outcome<()> {
    let _lock = job.lock_vm()?;
    disks::with_clean_up(job, |made| {
        let mut realised = Config::new();
        for (key, drive) in drives(&config) {
            let line = disks::realise(job, &realised, &key, drive, made)?;
            realised.insert(key, line);
        }
        config.extend(realised);
        job.work(LATENCY.create)?;
        // 8 neither checks nor sorts the tags of a new VM.
        if let Some(tags) = config.get_mut("tags").filter(|_| job.is_v9()) {
            tags::check_change(job, "", tags)?;
            *tags = tags::stored(&job.state().tags, tags);
        }
        let boot = default_boot_order(&config);
        config.entry("boot".into()).or_insert(boot);
        config.entry("smbios1".into()).or_insert(format!("uuid={}", uuid()));
        config.entry("vmgenid".into()).or_insert(uuid());
        config.insert(
            "meta".into(),
            format!("creation-qemu={},ctime={}", if job.is_v9() { "10.1.2" } else { "9.2.0" }, epoch_seconds()),
        );
        let mut state = job.state();
        state.check_writable(&job.node, job.vmid)?;
        state.update(job.vmid, |vm| {
            vm.config = config;
            vm.pool = job.get("pool").map(Into::into);
        })?;
        if job.flag("ha-managed") {
            state.ha.request(job.vmid, if job.flag("start") { "started" } else { "stopped" });
        }
        Ok(())
    })
}

/// The first disk, the first CD-ROM and the first NIC.
fn default_boot_order(config: &Config) -> String {
    let mut drives = drives_by_bus(config);
    drives.retain(|(key, _)| !matches!(family(key), "efidisk" | "tpmstate"));
    let first = |cdrom| drives.iter().find(|(_, drive)| drive.is_cdrom() == cdrom).map(|(key, _)| key);
    let devices = [first(false), first(true), config.keys().find(|key| family(key) == "net")];
    boot_order(&devices.into_iter().flatten().cloned().collect::<Vec<_>>())
}

pub fn boot_order(devices: &[String]) -> String {
    if devices.is_empty() { " ".into() } else { format!("order={}", devices.join(";")) }
}
