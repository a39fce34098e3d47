//! How a test takes one node out of the cluster, and brings it back.

use crate::api::ha::manager::Manager;
use crate::handle::{PATIENCE, must};
use crate::locks::hold;
use crate::model::{Guest, State};
use crate::{Handle, Power};
use std::sync::{Arc, Mutex};
use std::time::Instant;

impl Handle {
    /// Cuts a node's power. Its port refuses connections, its tasks die, its VMs stop, and the others see it offline.
    /// They lose their quorum once half of the nodes are switched off or cut off.
    #[track_caller]
    pub fn switch_off(&self, node: &str) {
        self.check_node(node);
        let mut state = self.0.state();
        state.switched_off.insert(node.into());
        state.offline.entry(node.into()).or_insert(Some(Instant::now()));
        drop(state);
        let tasks: Vec<_> = hold(&self.0.tasks).running.values().filter(|task| task.node == node).cloned().collect();
        tasks.iter().for_each(|task| task.kill());
        self.0.listener(node).close();
        // A task that was about to start a VM must have ended before the VMs are stopped.
        tasks.iter().for_each(|task| drop(task.wait(PATIENCE)));
        set_power_where(&mut self.0.state(), node, Power::Stop, |vm| vm.running);
    }

    /// Brings a node back on its old port. Of its VMs, those with `onboot` start, and those that HA wants running.
    #[track_caller]
    pub fn switch_on(&self, node: &str) {
        self.check_node(node);
        let mut state = self.0.state();
        if !state.switched_off.remove(node) {
            return;
        }
        if !state.cut_off.contains(node) {
            state.offline.remove(node);
        }
        let starts = |vm: &Guest| vm.get("onboot") == Some("1") && !vm.is_template() && vm.check_unlocked().is_ok();
        set_power_where(&mut state, node, Power::Start, starts);
        drop(state);
        self.0.listener(node).open(&self.0).expect("pve-sim: the node's port did not open again");
        Manager::new(&self.0, false).wake();
    }

    /// A node that is cut off still answers, but has no quorum and reaches no other node. Its cluster-wide lists stay
    /// as they were at the cut. The others see it offline.
    #[track_caller]
    pub fn set_cut_off(&self, node: &str, cut_off: bool) {
        self.check_node(node);
        let mut state = self.0.state();
        if cut_off {
            let view = Arc::new(Mutex::new(state.as_last_seen_by(node)));
            hold(&self.0.stale_views).entry(node.into()).or_insert(view);
            state.cut_off.insert(node.into());
            state.offline.entry(node.into()).or_insert(Some(Instant::now()));
        } else if state.cut_off.remove(node) {
            hold(&self.0.stale_views).remove(node);
            if !state.switched_off.contains(node) {
                state.offline.remove(node);
            }
        }
    }
}

fn set_power_where(state: &mut State, node: &str, power: Power, chosen: impl Fn(&Guest) -> bool) {
    let vmids: Vec<u32> = state.vms_on(node).filter(|(_, vm)| chosen(vm)).map(|(vmid, _)| vmid).collect();
    for vmid in vmids {
        must(state.set_power(vmid, power));
    }
}
