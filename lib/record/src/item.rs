//! Something of a VM's that `sync` can take off. `absent` and the mark both spell it this way.

use std::fmt;
use std::str::FromStr;

use crate::{Record, Slot, lenient, names, setting_family, why_not_an_option};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    Disk(Slot),
    Card(usize),
    /// The VLAN tag of this card.
    Vlan(usize),
    /// In lower case, as Proxmox keeps it.
    Tag(String),
    /// Any other setting, by its Proxmox name.
    Setting(String),
}

lenient::as_string!(
    Item,
    "A disk, a card, a card's VLAN, a tag or an option: virtio2, net1, net0.tag, tag:old, balloon"
);

impl Item {
    pub fn tag(tag: &str) -> Self {
        Self::Tag(tag.to_ascii_lowercase())
    }
}

impl FromStr for Item {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let card = |key: &str| key.strip_prefix("net")?.parse().ok().filter(|index| *index < 32);
        let tag = text.strip_prefix("tag:").filter(|tag| names::tag(tag).is_ok() && !tag.starts_with("pvepipe-"));
        // A slip in a disk's name must not pass for an option.
        let is_drive = ["ide", "sata", "scsi", "virtio"].contains(&setting_family(text));
        let forms = [
            text.parse().ok().map(Self::Disk),
            card(text).map(Self::Card),
            text.strip_suffix(".tag").and_then(card).map(Self::Vlan),
            tag.map(Self::tag),
            (why_not_an_option(text).is_none() && !is_drive).then(|| Self::Setting(text.into())),
        ];
        let error = || {
            format!(
                "{text:?} cannot be taken off: name a disk, a card, a tag or an option, as in virtio2, net1, tag:old"
            )
        };
        forms.into_iter().flatten().next().ok_or_else(error)
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(slot) => slot.fmt(f),
            Self::Card(index) => write!(f, "net{index}"),
            Self::Vlan(index) => write!(f, "net{index}.tag"),
            Self::Tag(tag) => write!(f, "tag:{tag}"),
            Self::Setting(key) => key.fmt(f),
        }
    }
}

impl Record {
    pub fn asks_for(&self, item: &Item) -> bool {
        match item {
            Item::Disk(slot) => self.disks.iter().any(|disk| disk.interface == Some(*slot)),
            Item::Card(index) => self.nics.get(*index).is_some_and(|nic| !nic.is_placeholder()),
            Item::Vlan(index) => self.nics.get(*index).is_some_and(|nic| nic.vlan.is_some()),
            Item::Tag(tag) => self.tags.iter().any(|asked| asked.eq_ignore_ascii_case(tag)),
            Item::Setting(key) => self.settings().any(|(asked, _)| asked == *key),
        }
    }

    /// Whether the record gives the list that the item belongs in, and that list lacks it.
    pub fn has_dropped(&self, item: &Item) -> bool {
        let has_its_list = match item {
            Item::Disk(_) => self.disks.is_given(),
            // An empty card holds its place in the list, and is left alone.
            Item::Card(index) => self.nics.is_given() && *index >= self.nics.len(),
            Item::Vlan(index) => self.asks_for(&Item::Card(*index)),
            Item::Tag(_) => self.tags.is_given(),
            Item::Setting(key) => match setting_family(key) {
                "hostpci" => self.pci.is_given(),
                "usb" => self.usb.is_given(),
                _ => self.options.is_given(),
            },
        };
        has_its_list && !self.asks_for(item)
    }
}
