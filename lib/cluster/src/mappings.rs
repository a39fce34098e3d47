//! Resource mappings. Proxmox accepts any name in a config, and fails only at the start.

use pvepipe_proxmox::Result;
use pvepipe_record::{Code, Failure};
use serde::Deserialize;

use crate::Cluster;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Mapping {
    id: String,
    /// One property string for each device.
    map: Vec<String>,
}

impl Cluster {
    /// `kind` is `pci` or `usb`.
    pub fn require_mapping(&self, node: &str, kind: &str, name: &str) -> Result<()> {
        let all: Vec<Mapping> = self.api.get(&format!("/cluster/mapping/{kind}"), &[])?;
        let is_on_the_node = |device: &String| device.split(',').any(|part| part.strip_prefix("node=") == Some(node));
        let message = match all.iter().find(|mapping| mapping.id == name) {
            Some(mapping) if mapping.map.iter().any(is_on_the_node) => return Ok(()),
            Some(_) => format!("the {kind} mapping {name} has no device on {node}"),
            None => format!("there is no {kind} mapping {name} that this login can see"),
        };
        let hint =
            format!("see Datacenter > Resource Mappings, and that the login has Mapping.Use on /mapping/{kind}/{name}");
        Err(Failure::new(Code::NoSuchMapping, message).hint(hint).into())
    }
}
