//! `POST …/clone`.

use super::{checks, devices, disks};
use crate::LATENCY;
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::locks::EXCLUSIVE;
use crate::model::{Config, Drive, Guest, NewDisk, Volid, drives, family, uuid, with_mac};
use std::time::Duration;

/// A clone that passed its checks.
struct Plan {
    newid: u32,
    source: Guest,
    full: bool,
    target: Option<String>,
    /// The drives that get a volume of their own, in key order.
    drives: Vec<(String, Drive, Volid)>,
}

pub fn clone(call: &Call) -> Outcome {
    let newid: u32 = call.number("newid").unwrap_or_default();
    let in_pool = call.get("pool").is_some_and(|pool| call.may(&format!("/pool/{pool}"), "VM.Allocate"));
    if !in_pool && !call.may(&format!("/vms/{newid}"), "VM.Allocate") {
        return Err(ApiError::forbidden(""));
    }
    let seats = if call.located_vm()?.running { EXCLUSIVE } else { 1 };
    Plan::of(call, newid)?;
    call.fork("qmclone", call.vmid, move |job| {
        let _source = job.lock_file(job.vmid, seats, LATENCY.clone_lock_wait)?;
        let _target = job.lock_file(newid, EXCLUSIVE, LATENCY.clone_lock_wait)?;
        let plan = Plan::of(job, newid)?;
        let mut placeholder = Guest::locked(&job.node, "clone");
        placeholder.config.insert("description".into(), " qmclone temporary file".into());
        if job.state().add(newid, placeholder).is_err() {
            die!(
                "close (rename) atomic file '/etc/pve/nodes/{}/qemu-server/{newid}.conf' failed: File exists",
                job.node
            );
        }
        disks::with_clean_up(job, |made| plan.run(job, made)).map_err(|error| {
            if !job.was_killed() {
                job.state().remove(newid);
            }
            error.prefixed("clone failed: ")
        })
    })
}

impl Plan {
    fn of(call: &Call, newid: u32) -> Outcome<Self> {
        let target = call.get("target").filter(|target| *target != call.node && *target != "localhost");
        check_destination(call, target)?;
        let source = call.vm()?;
        source.check_unlocked()?;
        if let Some(snapshot) = call.get("snapname") {
            source.saved(snapshot)?;
            return Err(ApiError::new(501, "pve-sim does not clone from a snapshot"));
        }
        let full = call.get("full").map_or(!source.is_template(), |full| full == "1");
        if let Some(name) = ["storage", "format"].into_iter().find(|name| !full && call.get(name).is_some()) {
            die!("parameter '{name}' not allowed for linked clones");
        }
        devices::check_clone(call, &source.config)?;
        checks::check_bridges(call, &source.config)?;
        let mut own = Vec::new();
        for (key, drive) in drives(&source.config) {
            if drive.file.starts_with('/') {
                die!("unable to parse volume ID '{}'", drive.file);
            }
            let Some(volid) = drive.volid() else { continue };
            if !drive.is_cdrom() {
                call.need_on_storage(call.get("storage").unwrap_or(&volid.storage), "Datastore.AllocateSpace")?;
            }
            if let Some(target) = target
                && !call.state().storage(&volid.storage)?.shared()
            {
                die!("can't clone VM to node '{target}' (VM uses local storage)");
            }
            let linkable = volid.is_base() && call.state().storage(&volid.storage)?.has_bases();
            if !full && !drive.is_cdrom() && key != "tpmstate0" && !linkable {
                die!("Linked clone feature is not supported for '{volid}' ({key})");
            }
            if !drive.is_medium() {
                own.push((key, drive, volid));
            }
        }
        if call.state().vm_on(&call.node, newid).is_ok() {
            die!("unable to create VM {newid}: config file already exists");
        }
        Ok(Self { newid, source, full, target: target.map(Into::into), drives: own })
    }

    /// The new config, before it has any drive of its own.
    fn inherited(&self, job: &Call) -> Config {
        let mut config = self.source.config.clone();
        config.retain(|key, _| {
            !matches!(&**key, "template" | "parent")
                && family(key) != "unused"
                && !self.drives.iter().any(|(own, ..)| own == key)
        });
        for (key, value) in &mut config {
            match family(key) {
                "net" => *value = with_mac(value, true),
                "vmgenid" => *value = uuid(),
                _ => {}
            }
        }
        let smbios = self
            .source
            .get("smbios1")
            .unwrap_or_default()
            .split(',')
            .filter(|part| !part.is_empty() && !part.starts_with("uuid="));
        config.insert("smbios1".into(), smbios.map(|part| format!("{part},")).collect::<String>() + "uuid=" + &uuid());
        let copy_name = format!("Copy-of-VM-{}", self.source.get("name").unwrap_or(&job.vmid.to_string()));
        config.insert("name".into(), job.get("name").map_or(copy_name, Into::into));
        config.extend(
            job.get("description").filter(|text| !text.is_empty()).map(|text| ("description".into(), text.into())),
        );
        config.insert("lock".into(), "clone".into());
        config
    }

    fn run(&self, job: &Call, made: &mut Vec<Volid>) -> Outcome<()> {
        let mut config = self.inherited(job);
        let share = self.take_turn(job)? / (self.drives.len() as u32 + 1);
        for (key, drive, volid) in &self.drives {
            job.log(format!(
                "create {} clone of drive {key} ({volid})",
                if self.full || drive.is_cloudinit() { "full" } else { "linked" }
            ));
            job.work(share)?;
            let (copy, size) = self.copy(job, key, volid, made)?;
            let mut drive = Drive { file: copy.to_string(), ..drive.clone() };
            drive.options.remove("format");
            drive.set("size", &size.to_string());
            config.insert(key.clone(), drive.print());
            job.state().update(self.newid, |vm| vm.config = config.clone())?;
        }
        job.work(share)?;
        config.remove("lock");
        let mut state = job.state();
        state.check_writable(&job.node, self.newid)?;
        state.update(self.newid, |vm| {
            vm.config = config;
            vm.node = self.target.clone().unwrap_or(job.node.clone());
            vm.pool = job.get("pool").map(Into::into);
        })
    }

    /// Queues for a shared storage's lock, and returns what is left of the clone's own time.
    fn take_turn(&self, job: &Call) -> Outcome<Duration> {
        let mut storages = self.drives.iter().map(|(_, _, volid)| job.get("storage").unwrap_or(&volid.storage));
        let Some(storage) = storages.find(|name| job.state().storage(name).is_ok_and(|storage| storage.shared()))
        else {
            return Ok(LATENCY.clone);
        };
        let Some(turn) = job.take_lock(format!("storage {storage}"), EXCLUSIVE, LATENCY.lock_wait) else {
            die!("cfs-lock 'storage-{storage}' error: got lock request timeout");
        };
        job.work(if turn.waited { LATENCY.shared_storage_turn } else { LATENCY.clone })?;
        Ok(Duration::ZERO)
    }

    fn copy(&self, job: &Call, key: &str, source: &Volid, made: &mut Vec<Volid>) -> Outcome<(Volid, u64)> {
        let storage = job.get("storage").unwrap_or(&source.storage);
        if source.is_cloudinit() {
            let format = job.get("format").unwrap_or(source.format());
            let format = if job.state().storage(storage)?.supports(format) { format } else { "raw" };
            return Ok((disks::cloudinit(job, storage, self.newid, Some(format), made)?, 4 * crate::MIB));
        }
        if self.full || key == "tpmstate0" {
            return disks::copy(job, source, storage, self.newid, job.get("format"), made);
        }
        let disk = disks::read(job, source)?;
        let (size, format) = (disk.size, if job.state().storage(storage)?.holds_files() { "qcow2" } else { "raw" });
        Ok((
            disks::allocate(job, NewDisk { storage, owner: self.newid, format, base: Some(&source.name), disk }, made)?,
            size,
        ))
    }
}

fn check_destination(call: &Call, target: Option<&str>) -> Outcome<()> {
    checks::check_pool(call)?;
    let state = call.state();
    if let Some(target) = target.filter(|target| state.cluster.node(target).is_none()) {
        die!("no such cluster node '{target}'");
    }
    if let Some(name) = call.get("storage") {
        if !state.storage_on(&call.node, name)?.allows("images") {
            return Err(ApiError::parameter("storage", format!("storage '{name}' does not support vm images")));
        }
        if let Some(target) = target
            && !state.storage_on(target, name)?.shared()
        {
            die!("can't clone to non-shared storage '{name}'");
        }
    }
    state.check_quorum(&call.node)
}
