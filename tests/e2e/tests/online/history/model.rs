//! What the users want: two stacks whose VMs have the same names.

use serde_json::{Value, json};

/// The first is where a slip lands that loses the stack's name.
pub const STACKS: [&str; 2] = ["default", "test"];
pub const NAMES: [&str; 2] = ["a", "b"];
pub const ROOT: &str = "scsi0";
pub const KEPT: &str = "virtio1";
pub const WIPED: &str = "virtio2";
pub const ADDED: &str = "virtio3";

/// One of the VMs. The stack `default` has only `a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub stack: &'static str,
    pub name: &'static str,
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
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Template,
    User(Option<&'static str>),
    Host(u8),
    Memory,
    GrowKept,
    Wipes,
    AddDisk,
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
            Edit::AddDisk => self.has_added_disk = true,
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

    /// Without its stack, which comes from a variable.
    pub fn record(&self, name: &str) -> Value {
        let disk = |(slot, gib): (&str, u32)| {
            let wipes = slot == WIPED && self.wipes;
            json!({"interface": slot, "storage": "local-lvm", "size_gib": gib, "wipe_on_replace": wipes})
        };
        json!({
            "name": name, "node": "pve1", "template": self.template, "memory_mib": self.memory_mib,
            "disks": self.disks().into_iter().map(disk).collect::<Vec<_>>(),
            "nics": [{"bridge": "vmbr0", "address": self.address(), "gateway": "10.0.0.254"}],
            "cloud_init": {"user": self.user},
        })
    }
}
