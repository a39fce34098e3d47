//! Which nodes reach each other, and which may write.

use super::State;
use crate::error::{Outcome, die};
use std::time::Instant;

impl State {
    pub fn is_quorate(&self, node: &str) -> bool {
        let absent = self.switched_off.union(&self.cut_off).count();
        self.quorate && !self.cut_off.contains(node) && 2 * absent < self.cluster.nodes.len()
    }

    pub fn reaches(&self, from: &str, to: &str) -> bool {
        match self.cut_off.contains(from) {
            true => from == to,
            false => !self.offline.contains_key(to),
        }
    }

    pub fn check_quorum(&self, node: &str) -> Outcome<()> {
        if !self.is_quorate(node) {
            die!("cluster not ready - no quorum?");
        }
        Ok(())
    }

    pub fn check_writable(&self, node: &str, vmid: u32) -> Outcome<()> {
        if !self.is_quorate(node) {
            die!("unable to open file '/etc/pve/nodes/{node}/qemu-server/{vmid}.conf.tmp.4096' - Permission denied");
        }
        Ok(())
    }

    /// What a node goes on believing once it is cut off: the cluster as it is now, with all others offline.
    pub fn as_last_seen_by(&self, node: &str) -> Self {
        let mut view = self.clone();
        for other in self.cluster.nodes.iter().filter(|other| other.name != node) {
            view.offline.entry(other.name.clone()).or_insert(Some(Instant::now()));
        }
        view.offline.remove(node);
        view.quorate = false;
        view
    }
}
