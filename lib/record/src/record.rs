//! The top level of a record.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::default::is_default;
use crate::k3s::{K3s, Role};
use crate::{
    CloudInit, Code, Delivery, Device, Disk, Failure, Firmware, Given, Image, Item, Nic, Nodes, Power, Scalar, Status,
    lenient,
};

/// One VM. What a record leaves out is left as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Record {
    /// The VM's name: a DNS name, unique within its stack. Only `pve-image` does without.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The group of VMs that this one belongs to; `default` unless named.
    #[serde(skip_serializing_if = "is_default")]
    pub stack: Option<String>,
    /// The name that the VM has until `sync` gives it this record's.
    #[serde(skip_serializing_if = "is_default")]
    pub renamed_from: Option<String>,
    /// The Proxmox node for the VM, or a list of which any will do. Only `sync` moves a VM that has booted.
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<Nodes>,
    /// A group within the stack, whose VMs are placed on different nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub spread: Option<String>,
    /// Whether the VM is an HA resource.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub ha: Option<bool>,
    /// Whether the VM is to run; it is unless this says `stopped`.
    #[serde(skip_serializing_if = "is_default")]
    pub power: Option<Power>,
    /// The VMID to create the VM with. Without it, one is derived from stack and name.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub vmid: Option<u32>,
    /// Where derived VMIDs fall; 10000000 to 99999999 by default.
    #[serde(skip_serializing_if = "is_default")]
    pub vmid_range: Option<VmidRange>,
    /// The VM's resource pool.
    #[serde(skip_serializing_if = "is_default")]
    pub pool: Option<String>,
    /// The VM's notes. The mark is kept on a line below them.
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// The template to clone, by VMID or by name.
    #[serde(skip_serializing_if = "is_default")]
    pub template: Option<Template>,
    /// How to clone the template.
    #[serde(skip_serializing_if = "is_default")]
    pub clone: Option<CloneOptions>,
    /// The cloud image for the disk that says `from_image`.
    #[serde(skip_serializing_if = "is_default")]
    pub image: Option<Image>,
    /// An install ISO, attached before the first boot.
    #[serde(skip_serializing_if = "is_default")]
    pub cdrom: Option<crate::Cdrom>,
    /// CPU cores per socket.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub cores: Option<u32>,
    /// The CPU type, such as `host`.
    #[serde(skip_serializing_if = "is_default")]
    pub cpu: Option<String>,
    /// Memory, in MiB.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub memory_mib: Option<u32>,
    /// Whether the VM starts when its node does.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::some")]
    pub on_boot: Option<bool>,
    /// Tags that the VM must have. It keeps any others.
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Given<Vec<String>>,
    /// Disks, each known by its interface.
    #[serde(skip_serializing_if = "is_default")]
    pub disks: Given<Vec<Disk>>,
    /// The devices to boot from, in order. A new VM made from an image boots from that disk alone.
    #[serde(skip_serializing_if = "is_default")]
    pub boot_order: Vec<String>,
    /// Network cards: the first is `net0`.
    #[serde(skip_serializing_if = "is_default")]
    pub nics: Given<Vec<Nic>>,
    /// What the guest does at its first boot.
    #[serde(skip_serializing_if = "is_default")]
    pub cloud_init: Option<CloudInit>,
    /// Any VM setting that no field owns, by its Proxmox name.
    #[serde(skip_serializing_if = "is_default")]
    pub options: Given<BTreeMap<String, Scalar>>,
    /// What the VM boots with.
    #[serde(skip_serializing_if = "is_default")]
    pub firmware: Option<Firmware>,
    /// Give the VM a TPM 2.0, with its state beside the root disk.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::value")]
    pub tpm: bool,
    /// PCI devices, by their resource mappings: the first is `hostpci0`.
    #[serde(skip_serializing_if = "is_default")]
    pub pci: Given<Vec<Device>>,
    /// USB devices, by their resource mappings: the first is `usb0`.
    #[serde(skip_serializing_if = "is_default")]
    pub usb: Given<Vec<Device>>,
    /// What `sync` is to take off, whoever added it.
    #[serde(skip_serializing_if = "is_default")]
    pub absent: Vec<Item>,
    /// `host:port` at which SSH reaches the guest, when that is not its own address.
    #[serde(skip_serializing_if = "is_default")]
    pub ssh_endpoint: Option<String>,
    /// A primary is the last to be replaced or restarted.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::value")]
    pub primary: bool,
    /// The VM's part in a k3s cluster, for `pve-k3s`.
    #[serde(skip_serializing_if = "is_default")]
    pub k3s: Option<K3s>,
    /// Yours: passed on, and never read.
    #[serde(skip_serializing_if = "is_default")]
    pub meta: Option<serde_json::Value>,
    /// What the tools report. `jq 'del(.status)'` resets a record.
    #[serde(skip_serializing_if = "is_default")]
    pub status: Status,
}

impl Record {
    pub const DEFAULT_STACK: &str = "default";

    /// Proxmox allows 8192, and the mark needs room too.
    pub const MAX_DESCRIPTION_BYTES: usize = 7000;

    pub fn name(&self) -> Result<&str, Failure> {
        self.name.as_deref().ok_or_else(|| missing("name", r#""name": "web1""#))
    }

    /// Whether a VM of this name is the record's: it is the record's own, or the one that `sync` is yet to change.
    pub fn goes_by(&self, name: &str) -> bool {
        [&self.name, &self.renamed_from].into_iter().flatten().any(|own| own == name)
    }

    pub fn is_to_run(&self) -> bool {
        self.power != Some(Power::Stopped)
    }

    pub fn stack(&self) -> &str {
        self.stack.as_deref().unwrap_or(Self::DEFAULT_STACK)
    }

    /// Empty if the record names no node.
    pub fn nodes(&self) -> &[String] {
        match &self.node {
            Some(Nodes::One(node)) => std::slice::from_ref(node),
            Some(Nodes::AnyOf(nodes)) => nodes,
            None => &[],
        }
    }

    pub fn allows_node(&self, node: &str) -> bool {
        self.node.is_none() || self.nodes().iter().any(|allowed| allowed == node)
    }

    /// The record's only node, or the one of its list that preflight has chosen.
    pub fn chosen_node(&self) -> Option<&str> {
        match self.nodes() {
            [only] => Some(only),
            nodes => self.status.placement.as_ref().filter(|chosen| nodes.contains(chosen)).map(String::as_str),
        }
    }

    /// The same, where a VM is to be made or moved.
    pub fn node(&self) -> Result<&str, Failure> {
        self.chosen_node().ok_or_else(|| match self.node {
            None => {
                Failure::new(Code::InvalidRecord, "the record has no `node`").hint(r#"add one, as in "node": "pve1""#)
            }
            Some(_) => Failure::new(Code::InvalidRecord, "none of the record's nodes has been chosen")
                .hint("pass the record through pve-check first"),
        })
    }

    /// What to call this record in a message.
    pub fn label(&self) -> String {
        let image = || self.image.as_ref().or(self.cdrom.as_deref()).map(Image::stored_name);
        self.name.clone().or_else(image).unwrap_or_else(|| "(no name)".into())
    }

    /// Where the guest is reached: its first static address, or else the one that its agent gave.
    pub fn address(&self) -> Option<IpAddr> {
        self.static_address().or(self.status.address)
    }

    /// Whether the guest can be reached without asking its agent.
    pub fn says_where_to_reach(&self) -> bool {
        self.ssh_endpoint.is_some() || self.static_address().is_some()
    }

    pub fn static_address(&self) -> Option<IpAddr> {
        self.nics.iter().flat_map(Nic::static_addresses).map(|net| net.addr()).next()
    }

    /// A record that only names an image is `pve-image`'s alone.
    pub fn is_image_only(&self) -> bool {
        self.name.is_none() && (self.image.is_some() || self.cdrom.is_some()) && self.disks.is_empty()
    }

    /// The disk that is filled from the image.
    pub fn image_disk(&self) -> Option<&Disk> {
        self.disks.iter().find(|disk| disk.from_image)
    }

    /// The storage that a full clone's disks should end up on.
    pub fn clone_storage(&self) -> Option<&str> {
        let of_boot_disk = || self.disks.iter().find(|disk| disk.interface.is_none())?.storage.as_deref();
        self.clone.as_ref().and_then(|clone| clone.storage.as_deref()).or_else(of_boot_disk)
    }

    pub fn is_linked_clone(&self) -> bool {
        self.clone.as_ref().is_some_and(|clone| clone.linked)
    }

    /// Whether its VM needs a file on a storage: an image, a seed ISO or snippets.
    pub fn has_a_file(&self) -> bool {
        self.image.is_some() || self.delivery().is_some_and(|delivery| delivery != Delivery::Native)
    }

    /// How cloud-init reaches the guest, or `None` when the record has nothing to tell it.
    pub fn delivery(&self) -> Option<Delivery> {
        if let Some(asked) = self.cloud_init.as_ref().and_then(|cloud_init| cloud_init.delivery) {
            return Some(asked);
        }
        if self.beyond_native().is_some() {
            return Some(Delivery::Iso);
        }
        let addressed = self.nics.iter().any(Nic::is_addressed);
        (self.cloud_init.is_some() || addressed).then_some(Delivery::Native)
    }

    /// The first field that Proxmox's own cloud-init settings cannot express.
    pub fn beyond_native(&self) -> Option<&'static str> {
        let mount = self.disks.iter().any(|disk| disk.mount.is_some()).then_some("a disk's mount");
        let routing = self.nics.iter().find_map(Nic::beyond_native);
        mount.or(routing).or_else(|| self.cloud_init.as_ref()?.beyond_native())
    }

    pub fn is_k3s_agent(&self) -> bool {
        self.k3s.as_ref().is_some_and(|k3s| k3s.role == Role::Agent)
    }

    /// For a verb that would stop a marked VM without looking after its cluster.
    pub fn k3s_is_forgotten(&self) -> Failure {
        let message = format!("{} is in a k3s cluster, and this run would not look after that", self.label());
        Failure::new(Code::K3sRefused, message).hint("use the k3s flow, with k3s_version set as it was for apply")
    }
}

fn missing(field: &str, example: &str) -> Failure {
    Failure::new(Code::InvalidRecord, format!("the record has no `{field}`")).hint(format!("add one, as in {example}"))
}

/// A template's VMID or name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Template {
    Vmid(u32),
    Name(String),
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: String = lenient::value(deserializer)?;
        Ok(text.parse().map_or(Self::Name(text), Self::Vmid))
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vmid(vmid) => vmid.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CloneOptions {
    /// Share the template's disks instead of copying them.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "lenient::value")]
    pub linked: bool,
    /// The storage for a full clone's disks; the template's by default.
    #[serde(skip_serializing_if = "is_default")]
    pub storage: Option<String>,
}

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VmidRange {
    #[serde(deserialize_with = "lenient::value")]
    pub min: u32,
    #[serde(deserialize_with = "lenient::value")]
    pub max: u32,
}

impl Default for VmidRange {
    /// Eight digits: with six, 1,000 names would collide nearly half of the time.
    fn default() -> Self {
        Self { min: 10_000_000, max: 99_999_999 }
    }
}
