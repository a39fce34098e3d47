//! What one record's writes need of the cluster, and whether it has that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use pvepipe_cluster::Cluster;
use pvepipe_decide::model::{Drive, GIB, Props, Storage, Vm};
use pvepipe_decide::plan::Write;
use pvepipe_decide::plan::claims::Claim;
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, Memo};
use pvepipe_record::{Code, Failure, Record, Slot, setting_family};
use serde::Deserialize;

use crate::privileges::{self, Need};

/// Stands for the VM's own path, whose VMID may not be known yet.
const OWN_VM: &str = "";
/// A path that only a grant on all VMs reaches.
pub const ANY_VM: &str = "/vms/any";

#[derive(Default)]
pub struct Needs {
    /// The node, once it is known to be online.
    pub node: Option<String>,
    pub vmid: Option<u32>,
    /// Bytes by storage.
    pub space: Vec<(String, u64)>,
    pub memory_mib: u32,
    pub more_memory_mib: u32,
    /// The addresses and MACs that are new to the VM.
    pub claims: Vec<Claim>,
    /// Privileges by path.
    privileges: BTreeMap<String, BTreeSet<&'static str>>,
    root_only: BTreeSet<String>,
    disk_storages: BTreeSet<String>,
    /// With their VLAN.
    bridges: BTreeSet<(String, Option<String>)>,
    /// VMDK disks that are to grow, with their storage.
    grown_vmdks: Vec<(Slot, String)>,
    is_new: bool,
    /// The lock that the VM is under, where something is to be written to it.
    lock: Option<String>,
}

#[derive(Deserialize)]
pub struct Interface {
    iface: String,
    #[serde(rename = "type", default)]
    kind: String,
}

pub fn bridges(cluster: &Cluster, node: &str) -> Result<Arc<Vec<Interface>>> {
    static BRIDGES: LazyLock<Memo<String, Vec<Interface>>> = LazyLock::new(Memo::default);
    BRIDGES.get(node.into(), Age::Any, || cluster.api.get(&format!("/nodes/{node}/network"), &[("type", "any_bridge")]))
}

impl Needs {
    pub fn privilege(&mut self, path: String, privilege: &'static str) {
        self.privileges.entry(path).or_default().insert(privilege);
    }

    pub fn on_vm(&mut self, privilege: &'static str) {
        self.privilege(OWN_VM.into(), privilege);
    }

    pub fn writes_anything(&self) -> bool {
        !self.privileges.is_empty()
    }

    /// What the record alone shows, so that it is checked even where a missing template stops the rehearsal.
    pub fn add_new_vm(&mut self, record: &Record) {
        self.is_new = true;
        ["VM.Allocate", "VM.Config.Options"].into_iter().for_each(|privilege| self.on_vm(privilege));
        self.disk_storages.extend(record.disks.iter().filter_map(|disk| disk.storage.clone()));
        self.bridges.extend(
            record.nics.iter().filter_map(|nic| Some((nic.bridge.clone()?, nic.vlan.map(|vlan| vlan.to_string())))),
        );
    }

    pub fn add_creation(&mut self, params: &BTreeMap<String, String>) {
        params
            .iter()
            .filter(|(key, _)| !["vmid", "pool"].contains(&key.as_str()))
            .for_each(|(key, value)| self.add_setting(key, value));
    }

    pub fn add_clone(&mut self, cluster: &Cluster, record: &Record, template: &Vm, clone: &Vm) {
        self.privilege(format!("/vms/{}", template.vmid), "VM.Clone");
        if Some(&clone.node) != record.node.as_ref() {
            self.on_vm("VM.Migrate");
        }
        for (_, drive) in clone.config.disks() {
            self.allocate(&drive, drive.size().filter(|_| !record.is_linked_clone()).unwrap_or(0));
        }
        // Proxmox checks the template's own bridges and devices, even those that the record goes on to change.
        for (key, line) in template.config.iter() {
            match setting_family(key) {
                "net" => self.add_card(line),
                // Before 9.2, a clone needs no right to its template's custom CPU model.
                "cpu" if line.contains("custom-") && !cluster.version().is_ok_and(|it| it.is_at_least(9, 2)) => {}
                _ => self.add_needs(key, privileges::for_device(key, line)),
            }
        }
    }

    /// `vm` is the VM before the writes.
    pub fn add_writes(&mut self, vm: &Vm, writes: &[Write]) {
        let mut vm = vm.clone();
        for write in writes {
            self.lock = vm.config.lock().map(str::to_owned);
            match write {
                Write::Config(settings) => {
                    // Removing a drive takes the same privileges as adding it.
                    let removed = |key: &String| vm.config.get(key).map(str::to_owned).unwrap_or_default();
                    for (key, value) in settings {
                        match value {
                            Some(value) => self.add_setting(key, value),
                            None => self.add_privileges(key, &removed(key)),
                        }
                    }
                }
                Write::Resize { slot, gib } => {
                    self.on_vm("VM.Config.Disk");
                    if let Some(drive) = vm.config.drive(*slot) {
                        self.allocate(&drive, (u64::from(*gib) * GIB).saturating_sub(drive.size().unwrap_or(0)));
                        let vmdk = drive.storage().filter(|_| drive.is_vmdk());
                        self.grown_vmdks.extend(vmdk.map(|storage| (*slot, storage.into())));
                    }
                }
            }
            write.predict(&mut vm);
        }
    }

    fn add_setting(&mut self, key: &str, value: &str) {
        self.add_privileges(key, value);
        if key.starts_with("net") {
            self.add_card(value);
        }
        for drive in Write::Config([(key.into(), Some(value.into()))].into()).allocations() {
            self.allocate(&drive, drive.allocates_gib().filter(|_| key.parse::<Slot>().is_ok()).unwrap_or(0) * GIB);
        }
    }

    fn add_privileges(&mut self, key: &str, value: &str) {
        self.add_needs(key, privileges::for_setting(key, value));
    }

    fn add_needs(&mut self, key: &str, needs: impl IntoIterator<Item = Need>) {
        for need in needs {
            match need {
                Need::OnVm(privilege) => self.on_vm(privilege),
                Need::At(path, privilege) => self.privilege(path, privilege),
                Need::Root => drop(self.root_only.insert(key.into())),
            }
        }
    }

    fn add_card(&mut self, line: &str) {
        let card = Props::parse(line, "model");
        self.bridges.extend(card.get("bridge").map(|bridge| (bridge.to_owned(), card.get("tag").map(str::to_owned))));
    }

    fn allocate(&mut self, drive: &Drive, bytes: u64) {
        if let Some(storage) = drive.storage() {
            self.disk_storages.insert(storage.into());
            self.space.push((storage.into(), bytes));
        }
    }

    pub fn check(&mut self, cluster: &Cluster, record: &Record, problems: &mut Vec<Failure>) -> Result<()> {
        let Some(node) = self.node.clone() else { return Ok(()) };
        for storage in self.disk_storages.clone() {
            match cluster.storages(&node)?.usable(&storage, "images") {
                Ok(_) => self.privilege(format!("/storage/{storage}"), "Datastore.AllocateSpace"),
                Err(problem) => problems.push(problem),
            }
        }
        for (slot, storage) in &self.grown_vmdks {
            if cluster.storages(&node)?.get(storage).is_some_and(Storage::keeps_formats) {
                let message = format!("{slot} is a VMDK, which Proxmox cannot grow to its `size_gib`");
                let hint = format!(
                    "for a new disk, leave out `format`; one that exists can be converted: qm disk move VMID {slot} {storage} --format qcow2"
                );
                problems.push(Failure::new(Code::InvalidRecord, message).hint(hint));
            }
        }
        self.check_bridges(cluster, &node, problems)?;
        self.check_privileges(cluster, record, problems)?;
        if let Some(lock) = &self.lock {
            say::warn(&record.label(), format_args!("is locked ({lock}), and its changes will wait for that to end"));
        }
        if let Some(vmid) = self.vmid.filter(|_| self.is_new) {
            self.check_leftovers(cluster, &node, vmid, problems)?;
        }
        Ok(())
    }

    fn check_bridges(&mut self, cluster: &Cluster, node: &str, problems: &mut Vec<Failure>) -> Result<()> {
        for (bridge, vlan) in self.bridges.clone() {
            let known = bridges(cluster, node)?;
            let path = format!("/sdn/zones/localnetwork/{bridge}");
            match known.iter().find(|interface| interface.iface == bridge) {
                // A VNet's zone is not in the listing, and that it is listed at all shows some right to it.
                Some(interface) if !["bridge", "OVSBridge"].contains(&interface.kind.as_str()) => {}
                Some(_) => self.privilege(vlan.map_or(path.clone(), |vlan| format!("{path}/{vlan}")), "SDN.Use"),
                None => {
                    let names: Vec<_> = known.iter().map(|interface| interface.iface.as_str()).collect();
                    let grant = cluster.permissions()?.grant(cluster.api.principal(), &path, &["SDN.Use"]);
                    let failure = Failure::new(
                        Code::NoSuchBridge,
                        format!("{node} has no bridge or VNet {bridge} that this login may use"),
                    );
                    problems.push(
                        failure.hint(format!("it may use: {}. If {bridge} does exist:\n{grant}", names.join(", "))),
                    );
                }
            }
        }
        Ok(())
    }

    fn check_privileges(&self, cluster: &Cluster, record: &Record, problems: &mut Vec<Failure>) -> Result<()> {
        let principal = cluster.api.principal();
        if principal == "root@pam" || (self.privileges.is_empty() && self.root_only.is_empty()) {
            return Ok(());
        }
        for key in &self.root_only {
            let hint = "no token is root, not even root@pam's: set it by hand, or for a device use a resource mapping, as in mapping=NAME";
            problems.push(Failure::new(Code::Forbidden, format!("only root can set `{key}`")).hint(hint));
        }
        let permissions = cluster.permissions()?;
        let own_path = format!("/vms/{}", self.vmid.unwrap_or_default());
        let pool = record.pool.as_ref().filter(|_| self.is_new).map(|pool| format!("/pool/{pool}"));
        for (path, wanted) in &self.privileges {
            let by_pool =
                |privilege: &str| path == OWN_VM && pool.as_ref().is_some_and(|pool| permissions.has(pool, privilege));
            let has = |privilege: &str| {
                permissions.has(if path == OWN_VM { &own_path } else { path }, privilege) || by_pool(privilege)
            };
            let has = |privilege: &str| match privilege {
                privileges::CLOUD_INIT_VALUES => has("VM.Config.Cloudinit") || has("VM.Config.Network"),
                privileges::CPU_MODEL => has("Mapping.Use") || permissions.has("/nodes", "Sys.Audit"),
                _ => has(privilege),
            };
            let missing: BTreeSet<_> =
                wanted.iter().copied().filter(|privilege| !has(privilege)).map(privileges::grantable).collect();
            if !missing.is_empty() {
                let (missing, path) =
                    (Vec::from_iter(missing), if path == OWN_VM || path == ANY_VM { "/vms" } else { path });
                problems.push(permissions.refusal(principal, path, &missing));
            }
        }
        Ok(())
    }

    /// A crashed node can leave a VMID's cloud-init volume behind, and its fixed name then stops every new VM there.
    fn check_leftovers(&self, cluster: &Cluster, node: &str, vmid: u32, problems: &mut Vec<Failure>) -> Result<()> {
        let (storages, name) = (cluster.storages(node)?, format!("vm-{vmid}-cloudinit"));
        for storage in self.disk_storages.iter().filter(|storage| storages.usable(storage, "images").is_ok()) {
            let Ok(volumes) = cluster.files(node, storage, "images", Age::Any) else { continue };
            // Another run may be making this very VM.
            if let Some(file) = volumes.iter().find(|file| file.volume.contains(&name))
                && !cluster.listing(Age::fresh())?.guests.contains_key(&vmid)
            {
                let failure =
                    Failure::new(Code::VmidTaken, format!("{} is left over from an earlier VM {vmid}", file.volume));
                problems.push(failure.hint(format!("on {node}: pvesm free {}", file.volume)));
            }
        }
        Ok(())
    }
}
