//! A VM's snapshots.

use std::collections::BTreeMap;

use pvepipe_decide::model::{Config, Snapshot, Vm};
use pvepipe_proxmox::{Result, segment};
use serde::Deserialize;

use crate::Cluster;
use crate::loose::Loose;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Row {
    name: String,
    description: String,
    parent: Option<String>,
    snaptime: Loose,
}

impl Cluster {
    /// Oldest first.
    pub fn snapshots(&self, vm: &Vm) -> Result<Vec<Snapshot>> {
        let mut rows: Vec<Row> = self.api.get(&format!("{}/snapshot", vm.path()), &[])?;
        rows.retain(|row| row.name != "current");
        let parents: BTreeMap<_, _> =
            rows.iter().filter_map(|row| Some((row.name.clone(), row.parent.clone()?))).collect();
        // Two can be taken within one second, and then the child is the later.
        let depth = |row: &Row| {
            std::iter::successors(Some(&row.name), |name| parents.get(*name)).take(parents.len() + 1).count()
        };
        rows.sort_by_cached_key(|row| (row.snaptime.number::<u64>(), depth(row)));
        rows.into_iter().map(|row| self.with_config(vm, row)).collect()
    }

    /// The same, without a call for a VM whose config shows that it has none.
    pub fn known_snapshots(&self, vm: &Vm) -> Result<Vec<Snapshot>> {
        if vm.config.get("parent").is_some() { self.snapshots(vm) } else { Ok(Vec::new()) }
    }

    fn with_config(&self, vm: &Vm, row: Row) -> Result<Snapshot> {
        let settings: BTreeMap<String, Loose> =
            self.api.get(&format!("{}/snapshot/{}/config", vm.path(), segment(&row.name)), &[])?;
        let current = settings.into_iter().filter_map(|(key, value)| Some((key, value.0?))).collect();
        Ok(Snapshot {
            time: row.snaptime.number().unwrap_or_default(),
            name: row.name,
            description: row.description,
            config: Config { current, ..Config::default() },
        })
    }
}
