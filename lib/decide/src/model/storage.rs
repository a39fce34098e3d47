//! The storages that a node has.

use pvepipe_record::{Code, Failure};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Storage {
    pub id: String,
    /// `dir`, `lvmthin`, `zfspool`, …
    pub kind: String,
    pub content: Vec<String>,
    pub shared: bool,
    pub active: bool,
    pub free_bytes: Option<u64>,
}

impl Storage {
    /// Whether a VM's disk is a file here, in the format that it was asked for. Any other storage holds raw volumes.
    pub fn keeps_formats(&self) -> bool {
        ["dir", "nfs", "cifs", "glusterfs"].contains(&self.kind.as_str())
    }

    pub fn holds(&self, content: &str) -> bool {
        self.content.iter().any(|allowed| allowed == content)
    }
}

/// Those that the login may see, sorted by id.
#[derive(Clone, Debug, Default)]
pub struct Storages {
    pub node: String,
    pub all: Vec<Storage>,
}

impl Storages {
    pub fn get(&self, id: &str) -> Option<&Storage> {
        self.all.iter().find(|storage| storage.id == id)
    }

    pub fn is_shared(&self, id: &str) -> bool {
        self.get(id).is_some_and(|storage| storage.shared)
    }

    pub fn holding<'a>(&'a self, content: &'a str) -> impl Iterator<Item = &'a Storage> {
        self.all.iter().filter(move |storage| storage.active && storage.holds(content))
    }

    /// The storage, if it is there and takes this content.
    pub fn usable(&self, id: &str, content: &str) -> Result<&Storage, Failure> {
        let node = &self.node;
        let others = self.holding(content).map(|storage| storage.id.as_str()).collect::<Vec<_>>().join(", ");
        let choice = if others.is_empty() { String::new() } else { format!("name one of {others}, or ") };
        let Some(storage) = self.get(id) else {
            let message = format!("{node} has no storage {id} that this login can see");
            let hint = format!(
                "{choice}check `pvesm status` on {node}, and that the login has Datastore.AllocateSpace on /storage/{id}"
            );
            return Err(Failure::new(Code::NoSuchStorage, message).hint(hint));
        };
        if !storage.active {
            let hint = format!("`pvesm status --storage {id}` on {node} says why");
            return Err(Failure::new(Code::NoSuchStorage, format!("storage {id} is not active on {node}")).hint(hint));
        }
        if storage.holds(content) {
            return Ok(storage);
        }
        let holds_no_files =
            ["lvm", "lvmthin", "zfspool", "zfs", "rbd", "iscsi", "pbs"].contains(&storage.kind.as_str());
        let hint = match content {
            "iso" | "import" | "snippets" if holds_no_files => {
                format!("{choice}add a directory storage: a {} holds no files", storage.kind)
            }
            _ => format!("{choice}run: pvesm set {id} --content {},{content}", storage.content.join(",")),
        };
        Err(Failure::new(Code::StorageContent, format!("storage {id} does not allow `{content}` content")).hint(hint))
    }
}
