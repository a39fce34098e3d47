//! Whether a node has a bridge, and what it takes to use it.

use std::sync::{Arc, LazyLock};

use pvepipe_cluster::Cluster;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, Memo};
use pvepipe_record::{Code, Failure};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Interface {
    iface: String,
    #[serde(rename = "type", default)]
    kind: String,
}

/// The bridges and VNets that the login may use.
pub fn of_node(cluster: &Cluster, node: &str) -> Result<Arc<Vec<Interface>>> {
    static BRIDGES: LazyLock<Memo<String, Vec<Interface>>> = LazyLock::new(Memo::default);
    BRIDGES.get(node.into(), Age::Any, || cluster.api.get(&format!("/nodes/{node}/network"), &[("type", "any_bridge")]))
}

pub fn local_path(bridge: &str) -> String {
    format!("/sdn/zones/localnetwork/{bridge}")
}

/// The path on which the login needs SDN.Use, where that can be known.
pub fn path_to_use(cluster: &Cluster, node: &str, bridge: &str, vlan: Option<&str>) -> Result<Option<String>> {
    let known = of_node(cluster, node)?;
    let path = local_path(bridge);
    let Some(interface) = known.iter().find(|interface| interface.iface == bridge) else {
        let names: Vec<_> = known.iter().map(|interface| interface.iface.as_str()).collect();
        let grant = cluster.permissions()?.grant(cluster.api.principal(), &path, &["SDN.Use"]);
        let message = format!("{node} has no bridge or VNet {bridge} that this login may use");
        let hint = format!("it may use: {}. If {bridge} does exist:\n{grant}", names.join(", "));
        return Err(Failure::new(Code::NoSuchBridge, message).hint(hint).into());
    };
    // A VNet's zone is not in the listing, and that it is listed at all shows some right to it.
    if !["bridge", "OVSBridge"].contains(&interface.kind.as_str()) {
        return Ok(None);
    }
    Ok(Some(vlan.map_or(path.clone(), |vlan| format!("{path}/{vlan}"))))
}
