//! `GET …/migrate`. It overlooks much of what stops a migration, such as a local ISO or a node that is down.

use crate::api::ha::placement;
use crate::api::merge;
use crate::api::qemu::passthrough::{Mapped, local_resources};
use crate::call::Call;
use crate::error::Outcome;
use crate::model::ha::sid;
use crate::model::{Guest, Reference, State};
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;

pub fn read(call: &Call) -> Outcome {
    call.state().check_quorum(&call.node)?;
    let vm = call.vm()?;
    vm.check_unlocked()?;
    let state = call.state();
    let mapped = Mapped::all(&state, &vm);
    mapped.iter().try_for_each(Mapped::check_defined)?;
    let mut allowed = Vec::new();
    // An allowed node is listed here too, with no reasons.
    let mut reasons_by_node = Map::new();
    for node in state.cluster.nodes.iter().map(|node| &node.name).filter(|node| **node != call.node) {
        let reasons = merge(reasons(&state, &vm, &mapped, node), ha_reasons(&state, call.vmid, node));
        if reasons == json!({}) {
            allowed.push(node);
        }
        reasons_by_node.insert(node.clone(), reasons);
    }
    let info = |device: &Mapped| {
        let live = device.migrates_live().then_some(1);
        (device.key.clone(), merge(json!({"name": device.name}), json!({"live-migration": live})))
    };
    let answer = json!({
        "running": u8::from(vm.running),
        "allowed_nodes": allowed,
        "not_allowed_nodes": reasons_by_node,
        "local_disks": vm.references().iter().filter(|disk| is_local(&state, disk)).map(disk_row).collect::<Value>(),
        "local_resources": local_resources(&state, &vm),
        "mapped-resources": mapped.iter().map(|device| device.key.as_str()).collect::<Value>(),
        "mapped-resource-info": mapped.iter().map(info).collect::<Value>(),
    });
    if !call.is_v9() {
        return Ok(answer);
    }
    let companions: Vec<String> = placement::companions(&state, call.vmid).into_iter().map(sid).collect();
    let dependent = state.ha.manages(call.vmid).then_some(companions);
    Ok(merge(answer, json!({"has-dbus-vmstate": 1, "dependent-ha-resources": dependent})))
}

fn ha_reasons(state: &State, vmid: u32, node: &str) -> Value {
    let blockers = placement::blockers(state, vmid, node).into_iter();
    let rows: Vec<Value> = blockers.map(|other| json!({"sid": sid(other), "cause": "resource-affinity"})).collect();
    let applies = state.ha.manages(vmid) && !rows.is_empty();
    json!({"blocking-ha-resources": applies.then_some(rows)})
}

fn reasons(state: &State, vm: &Guest, mapped: &[Mapped], node: &str) -> Value {
    let attached = vm.references().into_iter().filter(|reference| reference.attached);
    let storages = attached.filter_map(|reference| Some(reference.volid()?.storage));
    let storages: BTreeSet<String> = storages.filter(|name| state.storage_on(node, name).is_err()).collect();
    let devices: Vec<&String> = mapped.iter().filter(|device| !device.is_on(node)).map(|device| &device.key).collect();
    let reasons = json!({
        "unavailable_storages": (!storages.is_empty()).then_some(storages),
        "unavailable-resources": (!devices.is_empty()).then_some(devices),
    });
    merge(json!({}), reasons)
}

fn is_local(state: &State, reference: &Reference) -> bool {
    let storage = reference.volid().and_then(|volid| state.storage(&volid.storage).ok());
    !storage.is_some_and(|storage| storage.shared()) && !reference.marked_shared && reference.file != "none"
}

fn disk_row(disk: &Reference) -> Value {
    let always = json!({
        "volid": disk.file,
        "cdrom": u8::from(disk.cdrom),
        "is_attached": u8::from(disk.attached),
        "is_cloudinit": u8::from(disk.is_cloudinit()),
        "is_tpmstate": u8::from(disk.is_tpm_state()),
        "is_unused": u8::from(disk.unused),
        "is_vmstate": u8::from(disk.holds_memory),
        "replicate": u8::from(disk.replicate),
        "shared": 0,
    });
    let snapshots: Value = disk.snapshots.iter().map(|name| (name.as_str(), 1)).collect();
    let sometimes = json!({
        "drivename": disk.slot,
        "size": disk.size,
        "referenced_in_pending": disk.pending.then_some(1),
        "referenced_in_snapshot": (!disk.snapshots.is_empty()).then_some(snapshots),
    });
    merge(always, sometimes)
}
