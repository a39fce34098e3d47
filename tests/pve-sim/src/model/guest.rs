//! A VM or a container.

use super::{Drive, Saved, Volid, drives, drives_by_bus, family, hash, parse_size, split_list};
use crate::Cluster;
use crate::MIB;
use crate::error::{Outcome, die};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

/// Settings or parameters, as text.
pub type Config = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Guest {
    pub node: String,
    pub container: bool,
    pub config: Config,
    pub pending: Config,
    /// Keys to delete, with whether a drive's volume goes too.
    pub pending_deletes: BTreeMap<String, bool>,
    /// Oldest first.
    pub snapshots: Vec<Saved>,
    pub running: bool,
    /// Only a running VM can be paused.
    pub paused: bool,
    pub boots: u32,
    pub power_changed: Option<Instant>,
    pub pool: Option<String>,
    pub in_backup_job: bool,
    /// The target node of each replication job.
    pub replication_targets: Vec<String>,
    pub ignores_shutdown: bool,
    pub refuses_unplug: bool,
    /// The cards and disks in its config that the running guest has lost.
    pub disconnected: BTreeSet<String>,
    /// Each card and disk that was pulled from the running guest, in order.
    pub unplugged: Vec<String>,
    /// What its agent reports, if one runs.
    pub interfaces: Option<serde_json::Value>,
}

/// What pvestatd broadcasts of a guest.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stats {
    pub name: String,
    pub running: bool,
    pub template: bool,
    pub cpus: u64,
    pub memory: u64,
    pub disk: u64,
}

impl Guest {
    pub fn locked(node: &str, lock: &str) -> Self {
        Self { node: node.into(), config: [("lock".into(), lock.into())].into(), ..Self::default() }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.config.get(key).map(String::as_str)
    }

    pub fn is_template(&self) -> bool {
        self.get("template") == Some("1")
    }

    pub fn replicates_to(&self, node: &str) -> bool {
        self.replication_targets.iter().any(|target| target == node)
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty() || !self.pending_deletes.is_empty()
    }

    pub fn check_unlocked(&self) -> Outcome<()> {
        match self.get("lock") {
            Some(lock) => die!("VM is locked ({lock})"),
            None => Ok(()),
        }
    }

    pub fn check_unprotected(&self, action: &str) -> Outcome<()> {
        match self.get("protection") {
            Some("1") => die!("{action} - protection mode enabled"),
            _ => Ok(()),
        }
    }

    pub fn check_digest(&self, digest: Option<&str>) -> Outcome<()> {
        match digest {
            Some(digest) if !digest.is_empty() && digest != self.digest() => {
                die!("checksum mismatch (file change by other user?)")
            }
            _ => Ok(()),
        }
    }

    pub fn digest(&self) -> String {
        let file = (&self.config, &self.pending, &self.pending_deletes, &self.snapshots);
        hash("sha1", format!("{file:?}").as_bytes())
    }

    /// The config with pending changes shown as if applied.
    pub fn effective(&self) -> Config {
        let mut config = self.config.clone();
        config.extend(self.pending.clone());
        config.retain(|key, _| !self.pending_deletes.contains_key(key));
        config
    }

    /// Every volume that it refers to: unused and pending ones too.
    pub fn volumes(&self) -> Vec<Volid> {
        let unused = self.config.iter().filter(|(key, _)| family(key) == "unused").map(|(_, line)| Drive::parse(line));
        let attached = |config| drives_by_bus(config).into_iter().map(|(_, drive)| drive);
        let mut volumes = Vec::new();
        for volid in
            attached(&self.config).chain(unused).chain(attached(&self.pending)).filter_map(|drive| drive.volid())
        {
            if !volumes.contains(&volid) {
                volumes.push(volid);
            }
        }
        volumes
    }

    /// Lists a volume as `unusedN`, unless it is listed already.
    pub fn add_unused(&mut self, volume: &str) {
        if self.config.iter().any(|(key, value)| family(key) == "unused" && value == volume) {
            return;
        }
        let slot = (0..256).map(|number| format!("unused{number}")).find(|slot| !self.config.contains_key(slot));
        self.config.extend(slot.map(|slot| (slot, volume.into())));
    }

    pub fn hot_plugs(&self, feature: &str) -> bool {
        let features = self.get("hotplug").filter(|features| *features != "1").unwrap_or("network,disk,usb");
        split_list(features).any(|enabled| enabled == feature)
    }

    pub fn max_cpus(&self) -> u64 {
        let count = |key| self.get(key).and_then(|text| text.parse().ok()).unwrap_or(1u64);
        count("cores").saturating_mul(count("sockets"))
    }

    pub fn exceeds_cpus(&self, vcpus: Option<&str>) -> bool {
        vcpus.and_then(|text| text.parse().ok()).is_some_and(|vcpus: u64| vcpus > self.max_cpus())
    }

    pub fn stats(&self, vmid: u32) -> Stats {
        let disks = drives(&self.config).into_iter().filter(|(key, drive)| !drive.is_cdrom() && key != "efidisk0");
        Stats {
            name: self.get("name").map_or_else(|| format!("VM {vmid}"), Into::into),
            running: self.running,
            template: self.is_template(),
            cpus: self.max_cpus(),
            memory: Self::memory_mib(self.get("memory")).saturating_mul(MIB),
            disk: disks.filter_map(|(_, drive)| parse_size(drive.get("size")?)).next().unwrap_or(0),
        }
    }

    pub fn memory_mib(line: Option<&str>) -> u64 {
        line.and_then(|line| line.trim_start_matches("current=").parse().ok()).unwrap_or(512)
    }

    /// The instance-id on its native cloud-init drive, if it has one.
    pub fn instance_id(&self, cluster: &Cluster) -> Option<String> {
        drives(&self.config).iter().any(|(_, drive)| drive.is_cloudinit()).then(|| self.derived_instance_id(cluster))
    }

    /// Stands for the id that Proxmox derives from the user-data and the network-config: it changes when that would.
    pub fn derived_instance_id(&self, cluster: &Cluster) -> String {
        let inputs = self.config.iter().filter_map(|(key, value)| match family(key) {
            "net" => value.split(',').next(),
            "name" | "ciuser" | "cipassword" | "ciupgrade" | "cicustom" | "sshkeys" | "ipconfig" | "nameserver"
            | "searchdomain" => Some(value.as_str()),
            _ => None,
        });
        let resolver = cluster.node(&self.node).into_iter().flat_map(|node| {
            [("nameserver", &node.dns.dns1), ("nameserver", &node.dns.dns2), ("searchdomain", &node.dns.search)]
        });
        let of_the_node = resolver.filter(|(key, _)| !self.config.contains_key(*key));
        let all: Vec<_> = inputs.chain(of_the_node.filter_map(|(_, value)| value.as_deref())).collect();
        hash("sha1", all.join("\n").as_bytes())
    }

    /// What a trip through the config file does to it.
    pub(super) fn normalise(&mut self) {
        if let Some(description) = self.config.remove("description").filter(|text| !text.trim().is_empty()) {
            self.config.insert("description".into(), description.trim_end().into());
        }
        if let Some(tags) = self.config.get_mut("tags").filter(|tags| tags.is_empty()) {
            tags.push(' ');
        }
        let attached: Vec<String> =
            drives(&self.config).into_iter().chain(drives(&self.pending)).map(|(_, drive)| drive.file).collect();
        self.config.retain(|key, volid| family(key) != "unused" || !attached.contains(volid));
    }
}
