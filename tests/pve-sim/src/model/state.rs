//! The guests, where they are, and the cluster's health.

use super::ha::Ha;
use super::store::Store;
use super::{Content, Disk, Drive, Guest, Stats, config_from_json, family, is_drive, parse_size};
use crate::error::{Outcome, die};
use crate::{Cluster, Event, GIB, IMAGE_DATA_BYTES, LATENCY, MIB, Mapping, PlantedVm, Power, TagPolicy};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A guest's stats from a moment on. No moment means long ago; no stats, that it was destroyed.
type Broadcast = (Option<Instant>, Option<Stats>);

#[derive(Clone)]
pub(crate) struct State {
    pub cluster: Arc<Cluster>,
    guests: BTreeMap<u32, Guest>,
    by_node: HashMap<String, BTreeSet<u32>>,
    /// Outlives its guest, so that a reused VMID shows the old name for a while.
    broadcasts: HashMap<u32, Vec<Broadcast>>,
    list_lag: Duration,
    /// By storage, and by node unless it is shared.
    pub(super) stores: BTreeMap<(String, Option<String>), Store>,
    /// Since when; `None` is long ago.
    pub offline: HashMap<String, Option<Instant>>,
    /// Those of the offline nodes that have no power.
    pub switched_off: BTreeSet<String>,
    /// Those that run on, but reach no other node.
    pub cut_off: BTreeSet<String>,
    pub without_internet: BTreeSet<String>,
    /// If not, no node has a quorum, however many are up.
    pub quorate: bool,
    pub ha: Ha,
    pub tags: TagPolicy,
    pub mappings: Vec<Mapping>,
    pub events: Vec<Event>,
}

impl State {
    pub fn new(cluster: Arc<Cluster>, list_lag: Duration) -> Self {
        Self {
            tags: cluster.tags.clone(),
            mappings: cluster.mappings.clone(),
            cluster,
            guests: BTreeMap::new(),
            by_node: HashMap::new(),
            broadcasts: HashMap::new(),
            list_lag,
            stores: BTreeMap::new(),
            offline: HashMap::new(),
            switched_off: BTreeSet::new(),
            cut_off: BTreeSet::new(),
            without_internet: BTreeSet::new(),
            quorate: true,
            ha: Ha::default(),
            events: Vec::new(),
        }
    }

    pub fn guests(&self) -> &BTreeMap<u32, Guest> {
        &self.guests
    }

    pub fn vms_on(&self, node: &str) -> impl Iterator<Item = (u32, &Guest)> {
        let guests = self.by_node.get(node).into_iter().flatten().map(|&vmid| (vmid, &self.guests[&vmid]));
        guests.filter(|(_, guest)| !guest.container)
    }

    pub fn vm_on(&self, node: &str, vmid: u32) -> Outcome<&Guest> {
        match self.guests.get(&vmid) {
            Some(guest) if guest.node == node && !guest.container => Ok(guest),
            _ => die!("Configuration file 'nodes/{node}/qemu-server/{vmid}.conf' does not exist"),
        }
    }

    pub fn pool_of(&self, vmid: u32) -> Option<String> {
        self.guests.get(&vmid)?.pool.clone()
    }

    pub fn check_pool(&self, pool: Option<&str>) -> Outcome<()> {
        match pool {
            Some(pool) if !self.cluster.pools.iter().any(|known| known == pool) => die!("pool '{pool}' does not exist"),
            _ => Ok(()),
        }
    }

    pub fn add(&mut self, vmid: u32, guest: Guest) -> Outcome<()> {
        if let Some(holder) = self.guests.get(&vmid) {
            die!("{} {vmid} already exists on node '{}'", if holder.container { "CT" } else { "VM" }, holder.node);
        }
        self.by_node.entry(guest.node.clone()).or_default().insert(vmid);
        self.broadcast(vmid, Some(guest.stats(vmid)));
        self.guests.insert(vmid, guest);
        Ok(())
    }

    pub fn remove(&mut self, vmid: u32) {
        if let Some(guest) = self.guests.remove(&vmid) {
            self.by_node.entry(guest.node).or_default().remove(&vmid);
            self.broadcast(vmid, None);
        }
    }

    /// Changes a guest. What the change did before it failed is kept, as Proxmox keeps it.
    pub fn edit<T>(&mut self, vmid: u32, change: impl FnOnce(&mut Guest, &mut Self) -> Outcome<T>) -> Outcome<T> {
        let Some(mut guest) = self.guests.get(&vmid).cloned() else {
            die!("Configuration file for VM {vmid} does not exist");
        };
        let node = guest.node.clone();
        let outcome = change(&mut guest, self);
        guest.normalise();
        if guest.node != node {
            self.by_node.entry(node).or_default().remove(&vmid);
            self.by_node.entry(guest.node.clone()).or_default().insert(vmid);
        }
        self.broadcast(vmid, Some(guest.stats(vmid)));
        self.guests.insert(vmid, guest);
        outcome
    }

    /// As `edit`, for a change that cannot fail.
    pub fn update(&mut self, vmid: u32, change: impl FnOnce(&mut Guest)) -> Outcome<()> {
        self.edit(vmid, |guest, _| {
            change(guest);
            Ok(())
        })
    }

    pub fn set_power(&mut self, vmid: u32, power: Power) -> Outcome<()> {
        self.edit(vmid, |guest, state| {
            guest.running = power == Power::Start;
            guest.paused = false;
            guest.disconnected.clear();
            guest.boots += u32::from(guest.running);
            guest.power_changed = Some(Instant::now());
            let (node, config, instance_id) =
                (guest.node.clone(), guest.config.clone(), guest.instance_id(&state.cluster));
            state.events.push(Event { vmid, node, power, config, instance_id });
            Ok(())
        })
    }

    fn broadcast(&mut self, vmid: u32, stats: Option<Stats>) {
        let history = self.broadcasts.entry(vmid).or_default();
        if history.last().is_none_or(|(_, last)| *last != stats) {
            history.push((Some(Instant::now()), stats));
        }
    }

    /// What `/cluster/resources` knows of a guest. Halfway through the lag, a change shows and flips back.
    pub fn listed_stats(&self, vmid: u32, node: &str) -> Option<&Stats> {
        let stale_for = self.list_lag.mul_f64(LATENCY.stale_listing.div_duration_f64(LATENCY.list_lag));
        let now = match self.offline.get(node) {
            Some(since) => since.filter(|since| since.elapsed() < stale_for)?,
            None => Instant::now(),
        };
        let glimpse = self.list_lag / 2..self.list_lag * 6 / 10;
        let shows = |at: Instant| {
            now.checked_duration_since(at).is_some_and(|age| age >= self.list_lag || glimpse.contains(&age))
        };
        self.broadcasts.get(&vmid)?.iter().rev().find(|(at, _)| at.is_none_or(shows))?.1.as_ref()
    }

    /// Adds a guest that has been there for long.
    pub fn plant_guest(&mut self, vmid: u32, guest: Guest) -> Outcome<()> {
        if self.cluster.node(&guest.node).is_none() {
            die!("guest {vmid}: no such cluster node '{}'", guest.node);
        }
        let stats = guest.stats(vmid);
        self.add(vmid, guest)?;
        self.broadcasts.insert(vmid, vec![(None, Some(stats))]);
        Ok(())
    }

    pub fn plant(&mut self, vm: &PlantedVm) -> Outcome<()> {
        let mut config = config_from_json(&vm.config);
        config.remove("digest");
        let guest = Guest {
            node: vm.node.clone(),
            config: config.clone(),
            running: vm.running,
            boots: vm.running.into(),
            ..Guest::default()
        };
        self.plant_guest(vm.vmid, guest)?;
        for (_, line) in config.iter().filter(|(key, _)| is_drive(key) || family(key) == "unused") {
            let drive = Drive::parse(line);
            let Some(volid) = drive.volid().filter(|volid| volid.owner().is_some()) else { continue };
            if volid.owner() != Some(vm.vmid) && self.disk(&vm.node, &volid).is_some() {
                continue;
            }
            let size = drive.get("size").and_then(parse_size).unwrap_or(GIB);
            let disk = match volid.is_cloudinit() {
                true => Disk::new(4 * MIB, 0, Content::CloudInit),
                false => Disk::new(size, size.min(IMAGE_DATA_BYTES), Content::Data(format!("planted as {volid}"))),
            };
            self.put_disk(&vm.node, &volid, disk)?;
        }
        Ok(())
    }
}
