//! Chooses a node for each VM whose record lists several.
//!
//! Room is counted from the memory that VMs are configured with, and not from what they use. That stays the same between
//! a plan and its apply.

use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Debug)]
pub struct Wish {
    /// Its stack and its `spread`.
    pub group: Option<(String, String)>,
    pub memory_mib: u32,
    pub place: Place,
}

#[derive(Debug)]
pub enum Place {
    /// The VM is there, or has no choice. Its memory is part of that node's room already.
    Fixed(String),
    AnyOf(Vec<String>),
}

/// `room` has the MiB that each online node has left. Gives a node for each wish, or `None` where none is online.
pub fn choose(wishes: &[Wish], mut room: BTreeMap<String, i64>) -> Vec<Option<String>> {
    let mut mates: BTreeMap<_, usize> = BTreeMap::new();
    for wish in wishes {
        if let (Some(group), Place::Fixed(node)) = (&wish.group, &wish.place) {
            *mates.entry((group, node)).or_default() += 1;
        }
    }
    let mut chosen = Vec::new();
    for wish in wishes {
        let listed = match &wish.place {
            Place::Fixed(node) => {
                chosen.push(Some(node.clone()));
                continue;
            }
            Place::AnyOf(listed) => listed,
        };
        let mates_on = |node| wish.group.as_ref().and_then(|group| mates.get(&(group, node)).copied()).unwrap_or(0);
        // Between equals, the first in the record's list wins.
        let best = listed
            .iter()
            .filter(|node| room.contains_key(*node))
            .min_by_key(|node| (mates_on(*node), Reverse(room[*node])));
        if let Some(node) = best {
            room.entry(node.clone()).and_modify(|mib| *mib -= i64::from(wish.memory_mib));
            wish.group.iter().for_each(|group| *mates.entry((group, node)).or_default() += 1);
        }
        chosen.push(best.cloned());
    }
    chosen
}
