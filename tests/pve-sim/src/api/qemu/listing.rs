//! Reading VMs.

use crate::api::cluster::may_audit;
use crate::api::merge;
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::model::{Guest, Stats};
use crate::schema;
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub fn usage(call: &Call, stats: &Stats) -> Value {
    let always = json!({
        "name": stats.name, "status": if stats.running { "running" } else { "stopped" }, "uptime": u8::from(stats.running),
        "maxmem": stats.memory, "maxdisk": stats.disk, "mem": 0, "cpu": 0, "disk": 0, "netin": 0, "netout": 0,
    });
    merge(always, json!({"memhost": call.is_v9().then_some(0)}))
}

fn row(call: &Call, vmid: u32, vm: &Guest) -> Value {
    let stats = vm.stats(vmid);
    merge(
        usage(call, &stats),
        json!({
            "vmid": vmid, "cpus": stats.cpus, "template": stats.template.then_some(1), "tags": vm.get("tags"), "lock": vm.get("lock"),
            "pid": vm.running.then_some(vmid % 30_000 + 1000), "serial": vm.get("serial0").map(|_| 1),
        }),
    )
}

/// With what only QEMU and the tap devices know.
fn full_row(call: &Call, vmid: u32, vm: &Guest) -> Value {
    let row = row(call, vmid, vm);
    let qmpstatus = if vm.paused { json!("paused") } else { row["status"].clone() };
    merge(row, json!({"qmpstatus": qmpstatus, "nics": traffic(vmid, vm)}))
}

pub fn list(call: &Call) -> Outcome {
    let state = call.state();
    let visible = state.vms_on(&call.node).filter(|(vmid, vm)| may_audit(call, *vmid, vm));
    // Proxmox's order is arbitrary, so it had better not look sorted.
    let show = if call.flag("full") { full_row } else { row };
    let mut rows: Vec<Value> = visible.map(|(vmid, vm)| show(call, vmid, vm)).collect();
    rows.reverse();
    Ok(rows.into())
}

pub fn status(call: &Call) -> Outcome {
    let vm = call.vm()?;
    let row = full_row(call, call.vmid, &vm);
    let agent = schema::properties("agent", vm.get("agent").unwrap_or_default()).remove("enabled");
    let more = json!({
        "ha": ha_status(call),
        "agent": (agent.as_deref() == Some("1")).then_some(1),
    });
    let mut status = merge(row, more);
    if let Some(vga) = vm.get("vga") {
        status["clipboard"] = json!(schema::properties("vga", vga).get("clipboard"));
    }
    Ok(status)
}

fn ha_status(call: &Call) -> Value {
    let ha = &call.state().ha;
    if !ha.manages(call.vmid) {
        return json!({"managed": 0});
    }
    let group = ha.resource(call.vmid).and_then(|resource| resource.get("group"));
    merge(json!({"managed": 1, "state": ha.states.get(&call.vmid)}), json!({"group": group}))
}

/// By tap device, which only a running VM has.
fn traffic(vmid: u32, vm: &Guest) -> Option<Value> {
    let cards: Vec<&str> = vm.config.keys().filter_map(|key| key.strip_prefix("net")).collect();
    let taps = cards.iter().map(|number| (format!("tap{vmid}i{number}"), json!({"netin": 0, "netout": 0})));
    (vm.running && !cards.is_empty()).then(|| taps.collect())
}

pub fn agent_interfaces(call: &Call) -> Outcome {
    let privileges = if call.is_v9() { "VM.GuestAgent.Audit|VM.GuestAgent.Unrestricted" } else { "VM.Monitor" };
    call.need(&format!("/vms/{}", call.vmid), privileges)?;
    let vm = call.vm()?;
    match &vm.interfaces {
        _ if vm.get("agent").is_none() => die!("No QEMU guest agent configured"),
        _ if !vm.running => die!("VM {} is not running", call.vmid),
        None => call.work(crate::LATENCY.agent_ping).and_then(|()| die!("QEMU guest agent is not running")),
        Some(interfaces) => Ok(json!({"result": interfaces})),
    }
}

pub fn typed(key: &str, value: &str) -> Value {
    match value.parse::<i64>() {
        _ if key == "cipassword" => "**********".into(),
        Ok(number) if key == "snaptime" || schema::is_numeric(key) => number.into(),
        _ => value.into(),
    }
}

pub fn config(call: &Call) -> Outcome {
    let vm = call.vm()?;
    let config = match call.get("snapshot") {
        Some(name) => vm.saved(name)?.config.clone(),
        None if call.flag("current") => vm.config.clone(),
        None => vm.effective(),
    };
    let members = config.iter().map(|(key, value)| (key.as_str(), typed(key, value)));
    Ok(members.chain([("digest", vm.digest().into())]).collect())
}

pub fn pending(call: &Call) -> Outcome {
    let vm = call.vm()?;
    let keys: BTreeSet<&String> = vm.config.keys().chain(vm.pending.keys()).chain(vm.pending_deletes.keys()).collect();
    let rows = keys.into_iter().map(|key| {
        merge(
            json!({"key": key}),
            json!({
                "value": vm.get(key).map(|value| typed(key, value)),
                "pending": vm.pending.get(key).map(|value| typed(key, value)),
                "delete": vm.pending_deletes.get(key).map(|&force| 1 + u8::from(force)),
            }),
        )
    });
    Ok(rows.chain([json!({"key": "digest", "value": vm.digest()})]).collect())
}

pub fn cloudinit_dump(call: &Call) -> Outcome {
    if call.text("type") != "meta" {
        return Err(ApiError::new(501, "pve-sim renders only the meta-data"));
    }
    Ok(json!(format!("instance-id: {}\n", call.vm()?.derived_instance_id(&call.world.cluster))))
}
