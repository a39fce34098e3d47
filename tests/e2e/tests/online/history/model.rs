//! What the users want: two stacks whose VMs have the same names.

use serde_json::{Value, json};

/// The first is where a slip lands that loses the stack's name.
pub const STACKS: [&str; 2] = ["default", "test"];
pub const NAMES: [&str; 2] = ["a", "b"];
pub const ROOT: &str = "scsi0";
pub const KEPT: &str = "virtio1";
pub const WIPED: &str = "virtio2";
pub const ADDED: &str = "virtio3";
pub const TAG: &str = "blue";

/// One of the VMs. The stack `default` has only `a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub stack: &'static str,
    pub name: &'static str,
}

impl Id {
    /// The names that it goes by, before and after a renaming.
    pub fn names(self) -> [String; 2] {
        [self.name.into(), format!("{}-renamed", self.name)]
    }
}

pub const IDS: [Id; 3] = [
    Id { stack: STACKS[0], name: NAMES[0] },
    Id { stack: STACKS[1], name: NAMES[0] },
    Id { stack: STACKS[1], name: NAMES[1] },
];

/// A VM's variables.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub is_listed: bool,
    pub template: u32,
    pub user: Option<&'static str>,
    /// The last number of its address.
    pub host: u8,
    pub memory_mib: u32,
    pub kept_gib: u32,
    pub wipes: bool,
    pub has_added_disk: bool,
    pub node: &'static str,
    pub kept_storage: &'static str,
    pub vlan: u16,
    pub has_tag: bool,
    pub runs: bool,
    /// Whether it goes by its other name.
    pub is_renamed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Template,
    User(Option<&'static str>),
    Host(u8),
    Memory,
    GrowKept,
    Wipes,
    /// Adds a disk, or drops it again.
    AddedDisk,
    Node,
    KeptStorage,
    Vlan,
    Tag,
    Power,
    Name,
    /// Takes the VM out of its file, or puts it back.
    Listed,
}

impl Wanted {
    pub fn new(host: u8) -> Self {
        Self {
            is_listed: true,
            template: 9000,
            user: Some("ops"),
            host,
            memory_mib: 1024,
            kept_gib: 40,
            wipes: true,
            has_added_disk: false,
            node: "pve1",
            kept_storage: "local-lvm",
            vlan: 10,
            has_tag: true,
            runs: true,
            is_renamed: false,
        }
    }

    pub fn edit(&mut self, edit: Edit) {
        match edit {
            Edit::Template => self.template = if self.template == 9000 { 9100 } else { 9000 },
            Edit::User(user) => self.user = user,
            Edit::Host(host) => self.host = host,
            Edit::Memory => self.memory_mib += 512,
            Edit::GrowKept => self.kept_gib += 10,
            Edit::Wipes => self.wipes = !self.wipes,
            Edit::AddedDisk => self.has_added_disk = !self.has_added_disk,
            Edit::Node => self.node = if self.node == "pve1" { "pve2" } else { "pve1" },
            Edit::KeptStorage => {
                self.kept_storage = if self.kept_storage == "Storage" { "local-lvm" } else { "Storage" }
            }
            Edit::Vlan => self.vlan += 1,
            Edit::Tag => self.has_tag = !self.has_tag,
            Edit::Power => self.runs = !self.runs,
            Edit::Name => self.is_renamed = !self.is_renamed,
            Edit::Listed => self.is_listed = !self.is_listed,
        }
    }

    pub fn address(&self) -> String {
        format!("10.0.0.{}/24", self.host)
    }

    /// Each data disk's slot and size.
    pub fn disks(&self) -> Vec<(&'static str, u32)> {
        [(KEPT, self.kept_gib), (WIPED, 8)].into_iter().chain(self.has_added_disk.then_some((ADDED, 16))).collect()
    }

    /// The name that it has now, and the other one.
    pub fn names(&self, id: Id) -> [String; 2] {
        let [first, second] = id.names();
        if self.is_renamed { [second, first] } else { [first, second] }
    }

    /// Without its stack, which comes from a variable.
    pub fn record(&self, id: Id) -> Value {
        let [name, other_name] = self.names(id);
        let disk = |(slot, gib): (&str, u32)| {
            let wipes = slot == WIPED && self.wipes;
            let storage = if slot == KEPT { self.kept_storage } else { "local-lvm" };
            json!({"interface": slot, "storage": storage, "size_gib": gib, "wipe_on_replace": wipes})
        };
        json!({
            "name": name, "renamed_from": other_name, "node": self.node, "template": self.template,
            "memory_mib": self.memory_mib, "tags": Vec::from_iter(self.has_tag.then_some(TAG)),
            "power": if self.runs { "running" } else { "stopped" },
            "disks": self.disks().into_iter().map(disk).collect::<Vec<_>>(),
            "nics": [{"bridge": "vmbr0", "vlan": self.vlan, "address": self.address(), "gateway": "10.0.0.254"}],
            "cloud_init": {"user": self.user},
        })
    }
}
