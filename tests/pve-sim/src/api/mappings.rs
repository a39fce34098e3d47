//! `/cluster/mapping`.

use super::merge;
use crate::call::Call;
use crate::error::Outcome;
use crate::{Mapping, MappingKind};
use serde_json::{Value, json};

pub fn pci(call: &Call) -> Outcome {
    let row = |mapping: &Mapping| {
        let row = row(mapping, "id=10de:2236,iommugroup=1,node={},path=0000:01:00.0");
        let capable = mapping.live_migration.then_some(1);
        merge(row, json!({"type": "pci", "live-migration-capable": capable, "checks": findings(call, mapping)}))
    };
    Ok(visible(call, MappingKind::Pci, "/mapping/pci").iter().map(row).collect())
}

/// The findings have another name here than for PCI.
pub fn usb(call: &Call) -> Outcome {
    let row = |mapping: &Mapping| {
        merge(row(mapping, "id=1050:0407,node={}"), json!({"type": "usb", "errors": findings(call, mapping)}))
    };
    Ok(visible(call, MappingKind::Usb, "/mapping/usb").iter().map(row).collect())
}

fn visible(call: &Call, kind: MappingKind, acl_path: &str) -> Vec<Mapping> {
    let mut mappings = call.state().mappings.clone();
    let may_see = |id| call.need(&format!("{acl_path}/{id}"), "Mapping.Modify|Mapping.Use|Mapping.Audit").is_ok();
    mappings.retain(|mapping| mapping.kind == kind && may_see(mapping.id.clone()));
    mappings
}

/// In `entry`, `{}` stands for a node.
fn row(mapping: &Mapping, entry: &str) -> Value {
    let entries: Vec<String> = mapping.nodes.iter().map(|node| entry.replace("{}", node)).collect();
    json!({"id": mapping.id, "map": entries, "digest": "0".repeat(40)})
}

fn findings(call: &Call, mapping: &Mapping) -> Option<Value> {
    let node = call.get("check-node")?;
    Some(match mapping.mismatch_on(node) {
        _ if !mapping.is_on(node) => {
            json!([{"severity": "warning", "message": format!("No mapping for node {node}.")}])
        }
        Some(why) => json!([{"severity": "error", "message": format!("Invalid configuration: {why}\n")}]),
        None => json!([]),
    })
}
