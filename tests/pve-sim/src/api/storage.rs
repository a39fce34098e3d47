//! Storages and what they hold.

use super::merge;
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::model::{Disk, State, Volid, split_list};
use crate::{LATENCY, Storage, StorageKind};
use serde_json::{Value, json};

const READ: &str = "Datastore.Audit|Datastore.AllocateSpace";

fn readable(call: &Call) -> Vec<&Storage> {
    call.world.cluster.storages.iter().filter(|storage| call.need_on_storage(&storage.name, READ).is_ok()).collect()
}

fn describe(storage: &Storage) -> Value {
    let always = json!({"storage": storage.name, "type": storage.type_name(), "content": storage.content.join(","), "digest": "0".repeat(40)});
    merge(
        always,
        json!({
            "shared": storage.shared().then_some(1),
            "path": storage.holds_files().then(|| storage.directory()),
            "nodes": Some(storage.nodes.join(",")).filter(|nodes| !nodes.is_empty()),
        }),
    )
}

pub fn definitions(call: &Call) -> Outcome {
    let wanted = |storage: &&Storage| call.get("type").is_none_or(|kind| kind == storage.type_name());
    Ok(readable(call).into_iter().filter(wanted).map(describe).collect())
}

pub fn definition(call: &Call) -> Outcome {
    Ok(describe(&call.state().storage(call.text("storage"))?))
}

fn usage(state: &State, node: &str, storage: &Storage) -> Value {
    let enabled = storage.is_on(node);
    let (total, used) = if enabled { (storage.capacity(), state.used(node, storage)) } else { (0, 0) };
    json!({
        "type": storage.type_name(), "content": storage.content.join(","), "shared": u8::from(storage.shared()),
        "enabled": u8::from(enabled), "active": u8::from(enabled), "total": total, "used": used, "avail": total - used,
    })
}

/// A storage of other nodes is listed too, as disabled.
pub fn list(call: &Call) -> Outcome {
    let target = call.get("target").filter(|target| *target != call.node);
    let wanted = |storage: &&Storage| {
        call.get("storage").is_none_or(|name| name == storage.name)
            && call.get("content").is_none_or(|kinds| split_list(kinds).any(|kind| storage.allows(kind)))
            && (!call.flag("enabled") || storage.is_on(&call.node))
            && target.is_none_or(|target| storage.shared() && storage.is_on(target) && storage.is_on(&call.node))
    };
    let (storages, state) = (readable(call), call.state());
    Ok(storages.into_iter().filter(wanted).map(|storage| row(&state, &call.node, storage)).collect())
}

fn row(state: &State, node: &str, storage: &Storage) -> Value {
    let fraction = storage.is_on(node).then(|| state.used(node, storage) as f64 / storage.capacity() as f64);
    let row = merge(json!({"storage": storage.name}), usage(state, node, storage));
    merge(row, json!({"used_fraction": fraction}))
}

pub fn status(call: &Call) -> Outcome {
    let state = call.state();
    Ok(usage(&state, &call.node, &state.storage_on(&call.node, call.text("storage"))?))
}

/// Whether the caller may use a volume, on behalf of the call's VM if `for_vm` is set.
pub fn check_volume_access(call: &Call, volid: &Volid, for_vm: bool) -> Outcome<()> {
    let content = volid.content()?;
    match volid.owner() {
        _ if call.need_on_storage(&volid.storage, "Datastore.Allocate").is_ok() => Ok(()),
        None if content == "snippets" => die!("missing privileges to access {volid}"),
        None => call.need_on_storage(&volid.storage, "Datastore.AllocateSpace|Datastore.Audit"),
        Some(owner) if for_vm && owner == call.vmid => Ok(()),
        Some(owner) => call
            .need_on_storage(&volid.storage, "Datastore.Audit")
            .and(call.need(&format!("/vms/{owner}"), "VM.Config.Disk")),
    }
}

fn disk_row(state: &State, node: &str, storage: &Storage, volid: &Volid, disk: &Disk) -> Value {
    let mut row = json!({"content": "images", "vmid": volid.owner(), "size": disk.size});
    if storage.kind != StorageKind::ZfsPool {
        row["ctime"] = json!(state.written(node, volid));
    }
    if storage.holds_files() {
        row["used"] = json!(disk.data);
        row["parent"] = json!(volid.base().map(|base| format!("../{base}")));
    }
    row
}

pub fn content(call: &Call) -> Outcome {
    let state = call.state();
    let storage = state.storage_on(&call.node, call.text("storage"))?;
    let wants = |kind: &str| storage.allows(kind) && call.get("content").is_none_or(|wanted| wanted == kind);
    let mut rows = Vec::new();
    if wants("images") {
        for (volid, disk) in state.disks(&call.node, &storage.name, call.number("vmid")) {
            rows.push((disk_row(&state, &call.node, &storage, &volid, disk), volid));
        }
    }
    for (volid, blob) in state.files(&call.node, &storage.name).into_iter().filter(|_| call.get("vmid").is_none()) {
        if let Some(kind) = volid.content().ok().filter(|kind| wants(kind)) {
            rows.push((json!({"content": kind, "size": blob.size, "ctime": blob.created}), volid));
        }
    }
    drop(state);
    let visible = rows.into_iter().filter(|(_, volid)| check_volume_access(call, volid, false).is_ok());
    Ok(visible.map(|(row, volid)| merge(row, json!({"volid": volid.to_string(), "format": volid.format()}))).collect())
}

fn named_volume(call: &Call) -> Outcome<(Storage, Volid)> {
    let storage = call.state().storage_on(&call.node, call.text("storage"))?;
    let volid = Volid::parse(call.text("volume")).unwrap_or_else(|| Volid::new(&storage.name, call.text("volume")));
    if volid.storage != storage.name {
        return Err(ApiError::parameter(
            "volume",
            format!("storage ID mismatch ({} != {})", volid.storage, storage.name),
        ));
    }
    volid.content()?;
    Ok((storage, volid))
}

pub fn volume(call: &Call) -> Outcome {
    let (storage, volid) = named_volume(call)?;
    check_volume_access(call, &volid, false)?;
    let state = call.state();
    let Some(size) = state.volume_size(&call.node, &volid) else {
        die!("volume_size_info on '{volid}' failed - no format")
    };
    let used =
        state.disk(&call.node, &volid).map(|disk| disk.data).or(state.file(&call.node, &volid).map(|blob| blob.size));
    let format = if volid.format() == "iso" { "raw" } else { volid.format() };
    Ok(json!({"path": storage.path_of(&volid.name), "size": size, "used": used, "format": format}))
}

/// Making or freeing a volume takes its storage's lock. Without quorum, a shared one's is awaited in vain.
pub fn await_lock(job: &Call, storage: &str) -> Outcome<()> {
    if job.state().check_lockable(&job.node, storage).is_ok() {
        return Ok(());
    }
    job.log(format!("trying to acquire cfs lock 'storage-{storage}' ..."));
    job.work(LATENCY.lock_wait)?;
    job.state().check_lockable(&job.node, storage)
}

pub fn free(job: &Call, volid: &Volid) -> Outcome<()> {
    await_lock(job, &volid.storage)?;
    job.state().try_free(&job.node, volid)
}

pub fn delete(call: &Call) -> Outcome {
    let (storage, volid) = named_volume(call)?;
    call.need_on_storage(&storage.name, "Datastore.Allocate")?;
    let id = volid.owner().map_or(storage.name.clone(), |owner| format!("{owner}@{}", storage.name));
    let upid = call.fork("imgdel", id, move |job| {
        job.work(LATENCY.file_task)?;
        free(job, &volid)?;
        job.log(format!("Removed volume '{volid}'"));
        Ok(())
    })?;
    call.await_briefly("delay", upid, "")
}
