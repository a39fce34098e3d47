//! Something of a VM's that `sync` can take off. `absent` and the mark both spell it this way.

use std::fmt;
use std::str::FromStr;

use crate::{Slot, lenient, names, setting_family, why_not_an_option};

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
