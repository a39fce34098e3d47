//! The description of a cluster: what `--cluster FILE` holds. A field left out takes its default.

use crate::{GIB, Grant, MIB, Mapping};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    /// Each serves the API. [`Sim::endpoint`](crate::Sim::endpoint) is the first one's.
    pub nodes: Vec<Node>,
    pub storages: Vec<Storage>,
    pub vms: Vec<PlantedVm>,
    pub pools: Vec<String>,
    /// The names of the custom CPU models, without `custom-`.
    pub cpu_models: Vec<String>,
    pub mappings: Vec<Mapping>,
    pub tags: TagPolicy,
    /// The default token's rights, if not [`Cluster::least_privileges`].
    pub token_acl: Option<Vec<Grant>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Node {
    pub name: String,
    pub bridges: Vec<Bridge>,
    pub cpus: u64,
    pub memory_mib: u64,
    pub dns: Dns,
}

/// A node's resolver, as `GET /nodes/N/dns` gives it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dns {
    pub search: Option<String>,
    pub dns1: Option<String>,
    pub dns2: Option<String>,
    pub dns3: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bridge {
    pub name: String,
    #[serde(default)]
    pub kind: BridgeKind,
    /// No virtio card on it may have a larger one.
    #[serde(default = "ethernet_mtu")]
    pub mtu: u32,
}

fn ethernet_mtu() -> u32 {
    1500
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BridgeKind {
    #[default]
    Linux,
    Ovs,
    Vnet {
        zone: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Storage {
    pub name: String,
    pub kind: StorageKind,
    /// Such as `images`, `iso`, `import` and `snippets`.
    pub content: Vec<String>,
    /// The nodes that have it; none means all.
    pub nodes: Vec<String>,
    pub capacity_gib: u64,
    /// A thin storage is charged for a disk's data, any other for its size. Thick LVM ignores this.
    pub thin: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StorageKind {
    Dir,
    /// The one shared kind.
    Nfs,
    /// Thick LVM, which has no linked clones.
    Lvm,
    LvmThin,
    ZfsPool,
}

/// A VM that is there from the start. The disks that its config names are made with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlantedVm {
    pub node: String,
    pub vmid: u32,
    /// An object, as `GET …/config` returns it.
    pub config: Value,
    #[serde(default)]
    pub running: bool,
}

/// The datacenter's `tag-style`, `user-tag-access` and `registered-tags`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TagPolicy {
    pub case_sensitive: bool,
    pub keep_order: bool,
    pub user_allow: TagAccess,
    pub allow_list: Vec<String>,
    pub registered: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TagAccess {
    #[default]
    Free,
    Existing,
    List,
    None,
}

/// The bytes of data in a planted disk, and in an image made up for a URL that is not on loopback.
pub const IMAGE_DATA_BYTES: u64 = 400 * MIB;

impl Default for Cluster {
    fn default() -> Self {
        let template = json!({
            "name": "ubuntu-2204-cloudinit", "template": 1, "memory": "2048", "cores": 2,
            "net0": "virtio=BC:24:11:90:00:00,bridge=vmbr0", "scsihw": "virtio-scsi-pci",
            "scsi0": "local-lvm:base-9000-disk-0,size=2252M",
            "ide2": "local-lvm:vm-9000-cloudinit,media=cdrom",
            "boot": "c", "bootdisk": "scsi0", "serial0": "socket", "vga": "serial0",
            "meta": "creation-qemu=9.2.0,ctime=1750000000",
            "smbios1": "uuid=90009000-0000-4000-8000-000000000001",
            "vmgenid": "90009000-0000-4000-8000-000000000002",
        });
        Self {
            nodes: ["pve1", "pve2", "pve3", "proxmox"].map(Node::new).into(),
            storages: vec![
                Storage::new("local", StorageKind::Dir, &["iso", "import", "snippets"]),
                Storage::new("local-lvm", StorageKind::LvmThin, &["images", "rootdir"]),
                Storage::new("Storage", StorageKind::ZfsPool, &["images", "rootdir"]),
                Storage::new("local-zfs", StorageKind::ZfsPool, &["images", "rootdir"]),
            ],
            vms: vec![PlantedVm { node: "pve1".into(), vmid: 9000, config: template, running: false }],
            pools: Vec::new(),
            cpu_models: Vec::new(),
            mappings: Vec::new(),
            tags: TagPolicy::default(),
            token_acl: None,
        }
    }
}

impl Cluster {
    /// The least that is known to be enough to provision VMs anywhere in this cluster.
    pub fn least_privileges(&self) -> Vec<Grant> {
        let vms = "VM.Allocate VM.Audit VM.Clone VM.PowerMgmt VM.Migrate VM.Config.CDROM VM.Config.CPU \
            VM.Config.Cloudinit VM.Config.Disk VM.Config.HWType VM.Config.Memory VM.Config.Network VM.Config.Options";
        let mut acl = vec![Grant::new("/vms", &vms.split(' ').collect::<Vec<_>>())];
        for storage in &self.storages {
            let privileges = ["Datastore.Allocate", "Datastore.AllocateSpace", "Datastore.AllocateTemplate"];
            acl.push(Grant::new(&format!("/storage/{}", storage.name), &privileges));
        }
        for node in &self.nodes {
            acl.push(Grant::new(&format!("/nodes/{}", node.name), &["Sys.AccessNetwork"]));
            for bridge in &node.bridges {
                let grant = Grant::new(&bridge.acl_path(), &["SDN.Use"]);
                if !acl.contains(&grant) {
                    acl.push(grant);
                }
            }
        }
        acl
    }

    pub(crate) fn address_of(&self, name: &str) -> String {
        format!("127.0.1.{}", self.nodes.iter().position(|node| node.name == name).unwrap_or_default() + 1)
    }

    pub(crate) fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name == name)
    }
}

impl Default for Node {
    fn default() -> Self {
        Self::new("pve1")
    }
}

impl Node {
    pub fn new(name: &str) -> Self {
        let bridges = vec![Bridge::new("vmbr0", BridgeKind::Linux)];
        let dns = Dns { search: Some("example.lan".into()), dns1: Some("192.0.2.53".into()), ..Dns::default() };
        Self { name: name.into(), bridges, cpus: 32, memory_mib: 256 * 1024, dns }
    }
}

impl Bridge {
    pub fn new(name: &str, kind: BridgeKind) -> Self {
        Self { name: name.into(), kind, mtu: ethernet_mtu() }
    }

    pub fn acl_path(&self) -> String {
        match &self.kind {
            BridgeKind::Vnet { zone } => format!("/sdn/zones/{zone}/{}", self.name),
            _ => format!("/sdn/zones/localnetwork/{}", self.name),
        }
    }
}

impl Default for Storage {
    fn default() -> Self {
        Self::new("local-lvm", StorageKind::LvmThin, &["images"])
    }
}

impl Storage {
    pub fn new(name: &str, kind: StorageKind, content: &[&str]) -> Self {
        let content = content.iter().map(|&kind| kind.into()).collect();
        Self { name: name.into(), kind, content, nodes: Vec::new(), capacity_gib: 4096, thin: true }
    }

    pub(crate) fn shared(&self) -> bool {
        self.kind == StorageKind::Nfs
    }

    pub(crate) fn is_thin(&self) -> bool {
        self.thin && self.kind != StorageKind::Lvm
    }

    /// Whether a template's disks become bases there, of which linked clones can be made.
    pub(crate) fn has_bases(&self) -> bool {
        self.kind != StorageKind::Lvm
    }

    pub(crate) fn holds_files(&self) -> bool {
        matches!(self.kind, StorageKind::Dir | StorageKind::Nfs)
    }

    pub(crate) fn allows(&self, content: &str) -> bool {
        self.content.iter().any(|allowed| allowed == content)
    }

    pub(crate) fn is_on(&self, node: &str) -> bool {
        self.nodes.is_empty() || self.nodes.iter().any(|name| name == node)
    }

    pub(crate) fn capacity(&self) -> u64 {
        self.capacity_gib.saturating_mul(GIB)
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self.kind {
            StorageKind::Dir => "dir",
            StorageKind::Nfs => "nfs",
            StorageKind::Lvm => "lvm",
            StorageKind::LvmThin => "lvmthin",
            StorageKind::ZfsPool => "zfspool",
        }
    }

    pub(crate) fn directory(&self) -> String {
        match self.name.as_str() {
            "local" => "/var/lib/vz".into(),
            name => format!("/mnt/pve/{name}"),
        }
    }

    /// Where a volume lies on its node.
    pub(crate) fn path_of(&self, volume: &str) -> String {
        match (self.kind, volume.split_once('/')) {
            (StorageKind::Lvm | StorageKind::LvmThin, _) => format!("/dev/pve/{volume}"),
            (StorageKind::ZfsPool, _) => format!("/dev/zvol/{}/{volume}", self.name),
            (_, Some(("iso", _))) => format!("{}/template/{volume}", self.directory()),
            (_, Some(("import" | "snippets", _))) => format!("{}/{volume}", self.directory()),
            _ => format!("{}/images/{volume}", self.directory()),
        }
    }
}
