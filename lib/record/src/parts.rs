//! The first-boot content in parts, each with a hash, so that `sync` and `upgrade` can settle one and leave the others.
//!
//! The hashes are stored in marks, so their recipe never changes.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde_json::{Value, json};

use crate::{CloudInit, Record, Slot, short_hash};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// All that no other part covers. The VM's name is in none.
    Base,
    Keys,
    /// The ref of qfence's repository.
    Ref,
    /// This card's addresses and routes.
    Card(usize),
    Mtu(usize),
    Mount(Slot),
}

pub type Parts = BTreeMap<Part, String>;

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Base => f.write_str("base"),
            Self::Keys => f.write_str("keys"),
            Self::Ref => f.write_str("ref"),
            Self::Card(index) => write!(f, "net{index}"),
            Self::Mtu(index) => write!(f, "mtu{index}"),
            Self::Mount(slot) => slot.fmt(f),
        }
    }
}

impl FromStr for Part {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let number = |prefix: &str| text.strip_prefix(prefix)?.parse().ok();
        let named = [Self::Base, Self::Keys, Self::Ref].into_iter().find(|part| part.to_string() == text);
        let of_a_card = number("net").map(Self::Card).or(number("mtu").map(Self::Mtu));
        named.or(of_a_card).or(text.parse().ok().map(Self::Mount)).ok_or(())
    }
}

impl Record {
    pub fn first_boot_parts(&self) -> Parts {
        let mut base = self.told_to_the_guest();
        let mut contents = Vec::new();
        let keys = std::mem::take(&mut base.ssh_keys);
        if !keys.is_empty() {
            contents.push((Part::Keys, json!(keys)));
        }
        if let CloudInit { qfence: Some(qfence), .. } = &mut base {
            contents.push((Part::Ref, json!(std::mem::take(&mut qfence.repo.reference))));
        }
        contents.push((Part::Base, json!(base)));
        for (index, nic) in self.nics.iter().enumerate() {
            if nic.is_addressed() {
                contents.push((Part::Card(index), json!([nic.v4(), nic.v6(), nic.routes, nic.metric])));
            }
            contents.extend(nic.guest_mtu().map(|mtu| (Part::Mtu(index), json!(mtu))));
        }
        for disk in &self.disks {
            if let (Some(slot), Some(mount)) = (disk.interface, &disk.mount) {
                contents
                    .push((Part::Mount(slot), json!([mount.path, disk.guest_serial(), disk.label(), mount.options])));
            }
        }
        contents.into_iter().map(|(part, content)| (part, hash(content))).collect()
    }
}

/// Eight digits, since a description is short of room.
fn hash(mut content: Value) -> String {
    content.sort_all_objects();
    short_hash(content.to_string())[..8].into()
}
