//! Whether a record asks for an item, or has dropped it.

use crate::{Item, Record, setting_family};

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
