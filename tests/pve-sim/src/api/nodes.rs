//! Nodes, their bridges and their resolvers.

use super::merge;
use crate::call::Call;
use crate::error::{ApiError, Outcome};
use crate::locks::hold;
use crate::model::State;
use crate::{Bridge, BridgeKind, MIB, Node};
use serde_json::{Value, json};

const HOST_MEMORY: u64 = 2048 * MIB;

pub fn version(call: &Call) -> Outcome {
    let (major, minor) = call.release();
    let version = hold(&call.world.version).clone();
    Ok(json!({"release": format!("{major}.{minor}"), "version": version, "repoid": "0000000000000000"}))
}

pub fn dns(call: &Call) -> Outcome {
    Ok(merge(json!({}), json!(call.world.cluster.node(&call.node).map(|node| &node.dns))))
}

pub fn row(call: &Call, state: &State, node: &Node) -> Value {
    let online = !state.offline.contains_key(&node.name);
    let row = json!({"id": format!("node/{}", node.name), "type": "node", "node": node.name, "level": "", "status": if online { "online" } else { "offline" }});
    match online && call.who.has(&format!("/nodes/{}", node.name), "Sys.Audit") {
        true => merge(
            row,
            json!({"maxcpu": node.cpus, "maxmem": node.memory_mib * MIB, "cpu": 0.01, "mem": used_memory(state, node), "uptime": 86400}),
        ),
        false => row,
    }
}

pub fn list(call: &Call) -> Outcome {
    let state = call.state();
    // Proxmox's order is arbitrary, so it had better not look sorted.
    let nodes = call.world.cluster.nodes.iter().rev();
    Ok(nodes.map(|node| merge(row(call, &state, node), json!({"ssl_fingerprint": fingerprint(call, node)}))).collect())
}

fn fingerprint<'a>(call: &'a Call, node: &Node) -> &'a str {
    &call.world.listener(&node.name).endpoint.fingerprint
}

/// The node's own share, and all that its running VMs may use. It lags as their statuses do.
fn used_memory(state: &State, node: &Node) -> u64 {
    let guests = state.vms_on(&node.name).filter_map(|(vmid, _)| state.listed_stats(vmid, &node.name));
    let running = guests.filter(|stats| stats.running).map(|stats| stats.memory);
    running.fold(HOST_MEMORY, u64::saturating_add).min(node.memory_mib * MIB)
}

pub fn status(call: &Call) -> Outcome {
    let node = call.world.cluster.node(&call.node).cloned().unwrap_or_default();
    let (total, used) = (node.memory_mib * MIB, used_memory(&call.state(), &node));
    Ok(json!({
        "pveversion": format!("pve-manager/{}/0000000000000000", hold(&call.world.version)), "uptime": 86400, "cpu": 0.01,
        "cpuinfo": {"cpus": node.cpus, "cores": node.cpus, "sockets": 1}, "memory": {"total": total, "used": used, "free": total - used},
    }))
}

pub fn network(call: &Call) -> Outcome {
    let wanted = call.get("type");
    if !call.is_v9() && matches!(wanted, Some("fabric" | "include_sdn")) {
        return Err(ApiError::parameter(
            "type",
            format!("value '{}' does not have a value in the enumeration", call.text("type")),
        ));
    }
    let listed = |kind: &str| match (wanted, kind) {
        (None, _) => kind != "vnet",
        (Some("include_sdn"), _) | (Some("any_local_bridge"), "bridge" | "OVSBridge") => true,
        (Some("any_bridge"), _) => kind != "eth",
        (Some(wanted), _) => wanted == kind,
    };
    // A right on one of a bridge's VLANs is enough to see the bridge.
    let visible = |bridge: &&Bridge| {
        let (path, vlans) = (bridge.acl_path(), bridge.acl_path() + "/");
        let vlans = call.who.acl.iter().map(|grant| &grant.path).filter(|granted| granted.starts_with(&vlans));
        vlans.chain([&path]).any(|path| call.need(path, "SDN.Audit|SDN.Use").is_ok())
    };
    let bridges = call.world.cluster.node(&call.node).into_iter().flat_map(|node| &node.bridges).filter(visible);
    let interfaces = bridges.map(|bridge| match bridge.kind {
        BridgeKind::Linux => (bridge.name.as_str(), "bridge"),
        BridgeKind::Ovs => (bridge.name.as_str(), "OVSBridge"),
        BridgeKind::Vnet { .. } => (bridge.name.as_str(), "vnet"),
    });
    let rows = interfaces.chain([("eno1", "eth")]).filter(|(_, kind)| listed(kind)).map(|(name, kind)| match kind {
        "vnet" => json!({"iface": name, "type": kind, "active": "1"}),
        _ => {
            let row = json!({
                "iface": name, "type": kind, "active": 1, "autostart": 1, "priority": 4,
                "method": "manual", "method6": "manual", "families": ["inet"],
            });
            match kind {
                "bridge" => merge(row, json!({"bridge_ports": "", "bridge_stp": "off", "bridge_fd": "0"})),
                _ => row,
            }
        }
    });
    Ok(rows.collect())
}
