//! Config writes. Every change goes to the pending section first, and stays there if a later one fails.

use super::create::boot_order;
use super::{checks, devices, disks, hotplug, pending, tags};
use crate::api::storage;
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::model::{Config, Drive, Guest, family, hash, is_drive, split_list};
use crate::world::Busy;
use crate::{LATENCY, schema};
use serde_json::Value;

struct Update {
    settings: Config,
    deletes: Vec<String>,
    reverts: Vec<String>,
}

pub fn put(call: &Call) -> Outcome {
    let update = Update::of(call)?;
    if call.is_v9() {
        update.check(call)?;
    }
    let lock = call.lock_vm()?;
    if call.instant || disks::import_time(call, &update.settings) < LATENCY.proxy_timeout {
        return update.run(call).map(|()| Value::Null);
    }
    let (job, busy) = (call.clone(), Busy::new(&call.world));
    std::thread::spawn(move || {
        let _held = (lock, busy);
        update.run(&job)
    });
    call.work(LATENCY.proxy_timeout)?;
    Err(ApiError::new(596, "Connection timed out"))
}

pub fn post(call: &Call) -> Outcome {
    let update = Update::of(call)?;
    // 8 takes the lock before it forks; 9 takes it in the task, and checks again there.
    let early_lock = (!call.is_v9()).then(|| call.lock_vm()).transpose()?;
    update.check(call)?;
    let upid = call.fork("qmconfig", call.vmid, move |job| {
        let _lock = early_lock.map_or_else(|| job.lock_vm(), Ok)?;
        job.work(LATENCY.configure)?;
        update.run(job)
    })?;
    call.await_briefly("background_delay", upid, &format!("failed to update VM {}: ", call.vmid))
}

pub fn unlink(call: &Call) -> Outcome {
    let mut call = call.clone();
    call.params.insert("delete".into(), call.text("idlist").into());
    put(&call)
}

impl Update {
    fn of(call: &Call) -> Outcome<Self> {
        call.refuse_unless_root(&["skiplock"])?;
        if call.get("force").is_some() && call.get("delete").is_none() {
            return Err(ApiError::parameter("delete", "missing property required by 'force'"));
        }
        checks::check_hookscript(call)?;
        let settings = checks::settings(call)?;
        checks::check_replicable(call, &settings)?;
        let keys = |action| {
            let checked = split_list(call.text(action)).map(|key| match if key == "cdrom" { "ide2" } else { key } {
                key if settings.contains_key(key) => Err(ApiError::parameter(
                    "delete",
                    format!("you can't use '-{key}' and -{action} {key}' at the same time"),
                )),
                key if !schema::is_option(key, call.is_v9()) => {
                    Err(ApiError::parameter(action, format!("unknown option '{key}'")))
                }
                key => checks::check_option(call, key).map(|()| key.to_owned()),
            });
            checked.collect::<Outcome<Vec<_>>>()
        };
        let (deletes, reverts) = (keys("delete")?, keys("revert")?);
        if settings.is_empty() && deletes.is_empty() && reverts.is_empty() {
            die!("no options specified");
        }
        Ok(Self { settings, deletes, reverts })
    }

    fn check(&self, call: &Call) -> Outcome<Guest> {
        let vm = call.vm()?;
        vm.check_digest(call.get("digest"))?;
        devices::check_cpu_model(call, &self.settings, Some(&vm.config))?;
        if !call.flag("skiplock") {
            vm.check_unlocked()?;
        }
        let mut after = vm.effective();
        after.extend(self.settings.clone());
        let balloon = after.get("balloon").and_then(|text| text.parse().ok()).unwrap_or(0);
        let touched = self.settings.contains_key("memory") || self.settings.contains_key("balloon");
        if touched && Guest::memory_mib(after.get("memory").map(String::as_str)) < balloon {
            die!("balloon value too large (must be smaller than assigned memory)");
        }
        Ok(vm)
    }

    /// The caller holds the VM's lock.
    fn run(&self, job: &Call) -> Outcome<()> {
        let vm = self.check(job)?;
        job.log(format!("update VM {}: {:?}", job.vmid, crate::journal::without_secrets(&job.params)));
        let mut order = boot_devices(vm.get("boot").unwrap_or_default());
        let old_order = order.clone();
        for key in self.reverts.iter().filter(|key| vm.get(key).is_some() || vm.pending.contains_key(*key)) {
            job.write_config(|vm, state| {
                pending::discard(job, vm, state, key);
                vm.pending_deletes.remove(key);
                Ok(())
            })?;
        }
        for key in &self.deletes {
            let before = order.len();
            order.retain(|device| device != key);
            delete(job, key, (order.len() != before).then(|| boot_order(&order)))?;
        }
        // Proxmox's order is arbitrary. This one is the unkind one: a CD-ROM's effect on the boot order wins.
        for (key, value) in &self.settings {
            let appends = is_drive(key) && Drive::parse(value).is_medium() && !order.is_empty() && !order.contains(key);
            self.set(job, key, value)?;
            if appends {
                order.push(key.clone());
                job.state().update(job.vmid, |vm| drop(vm.pending.insert("boot".into(), boot_order(&order))))?;
            }
        }
        let touched = |key: &str| {
            self.settings.contains_key(key)
                || self.deletes.iter().any(|deleted| deleted == key)
                || key == "boot" && order != old_order
        };
        if !job.vm()?.has_pending() {
            return Ok(());
        }
        let applied = job.write_config(|vm, state| pending::apply(job, vm, state, &touched));
        if applied.as_ref().is_err_and(|error| error.text().contains(hotplug::STILL_BUSY)) {
            job.work(LATENCY.unplug_wait)?;
        }
        applied
    }

    fn set(&self, job: &Call, key: &str, value: &str) -> Outcome<()> {
        let vm = job.vm()?;
        if vm.pending.get(key).is_some_and(|pending| pending == value) {
            return Ok(());
        }
        vm.get(key).map_or(Ok(()), |old| check_rights(job, key, old))?;
        check_rights(job, key, value)?;
        let mut drops_bootdisk = false;
        let value = match key {
            "tags" => {
                tags::check_change(job, vm.get(key).unwrap_or_default(), value)?;
                tags::stored(&job.state().tags, value)
            }
            "cipassword" if !schema::matches(r"\$([156]|2[ay])(\$.+){2}", value) => {
                format!("$5$pvesim${}", &hash("sha256", value.as_bytes())[..43])
            }
            "boot" if !boot_devices(value).is_empty() => {
                let exists = |device: &String| {
                    [&vm.config, &vm.pending, &self.settings].iter().any(|config| config.contains_key(device))
                        && !self.deletes.contains(device)
                };
                if let Some(device) = boot_devices(value).iter().find(|device| !exists(device)) {
                    die!("invalid bootorder: device '{device}' does not exist'");
                }
                drops_bootdisk = vm.get("bootdisk").is_some();
                boot_order(&boot_devices(value))
            }
            _ if is_drive(key) => {
                if vm.pending.contains_key(key) {
                    job.write_config(|vm, state| {
                        pending::discard(job, vm, state, key);
                        Ok(())
                    })?;
                }
                let mut present = vm.config.clone();
                present.extend(vm.pending.clone());
                disks::with_clean_up(job, |made| disks::realise(job, &present, key, Drive::parse(value), made))?
            }
            _ => value.into(),
        };
        // A disk that was just made is not freed if this write fails.
        job.write_config(|vm, _| {
            vm.pending_deletes.remove(key);
            vm.pending_deletes.extend(drops_bootdisk.then(|| ("bootdisk".into(), false)));
            vm.pending.insert(key.into(), value);
            Ok(())
        })
    }
}

fn boot_devices(boot: &str) -> Vec<String> {
    schema::properties("boot", boot)
        .get("order")
        .map_or(Vec::new(), |order| split_list(order).map(Into::into).collect())
}

/// The privileges that depend on a value, old or new.
fn check_rights(job: &Call, key: &str, value: &str) -> Outcome<()> {
    match Some(key).filter(|key| is_drive(key)).map(|_| Drive::parse(value)) {
        Some(drive) if drive.is_cloudinit() => {
            job.need_on_vm("VM.Config.Cloudinit").and(job.need_on_vm("VM.Config.CDROM"))
        }
        Some(drive) if drive.is_cdrom() => job.need_on_vm("VM.Config.CDROM"),
        Some(_) => job.need_on_vm("VM.Config.Disk"),
        None if family(key) == "net" => checks::check_bridges(job, &[(key.into(), value.into())].into()),
        None => devices::check(job, key, value),
    }
}

fn delete(job: &Call, key: &str, new_boot: Option<String>) -> Outcome<()> {
    let vm = job.vm()?;
    let Some(value) = vm.config.get(key).or(vm.pending.get(key)) else {
        job.log(format!("cannot delete '{key}' - not set in current configuration!"));
        return Ok(());
    };
    let unused = Drive::parse(value).volid().filter(|_| family(key) == "unused");
    if let Some(volid) = &unused {
        vm.check_unprotected(&format!("can't remove unused disk '{volid}'"))?;
        job.need_on_vm("VM.Config.Disk")?;
        if volid.owner() == Some(job.vmid) {
            job.need_on_storage(&volid.storage, "Datastore.AllocateSpace")?;
            vm.check_freeable(key, volid)?;
            storage::free(job, volid)?;
        }
    } else if is_drive(key) {
        vm.check_unprotected(&format!("can't remove drive '{key}'"))?;
    } else if key == "tags" {
        tags::check_change(job, value, "")?;
    }
    check_rights(job, key, value)?;
    job.write_config(|vm, state| {
        vm.pending.extend(new_boot.map(|order| ("boot".into(), order)));
        pending::discard(job, vm, state, key);
        match unused {
            Some(_) => drop(vm.config.remove(key)),
            None => drop(vm.pending_deletes.insert(key.into(), job.flag("force"))),
        }
        Ok(())
    })
}
