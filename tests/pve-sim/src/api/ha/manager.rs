//! The HA manager. It acts a while after each request, in tasks of root's on each VM's node.

use super::placement;
use crate::access::Identity;
use crate::api::qemu::{migrate, power};
use crate::call::Call;
use crate::error::{Outcome, die};
use crate::locks::Held;
use crate::model::Config;
use crate::model::ha::{Command, vmid_of};
use crate::world::{Busy, World};
use crate::{LATENCY, Power};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(3600);

pub struct Manager {
    world: Arc<World>,
    /// What a test asks for takes no simulated time.
    instant: bool,
}

/// Has the manager look at every resource, once its time to react has passed.
pub fn wake(call: &Call) {
    Manager::new(&call.world, call.instant).wake();
}

impl Manager {
    pub fn new(world: &Arc<World>, instant: bool) -> Self {
        Self { world: world.clone(), instant }
    }

    pub fn wake(self) {
        if self.vmids().is_empty() {
            return;
        }
        let busy = Busy::new(&self.world);
        std::thread::spawn(move || {
            let _busy = busy;
            if !self.instant {
                std::thread::sleep(self.world.scaled(LATENCY.ha_reaction));
            }
            self.round();
        });
    }

    /// There is one manager, however many requests have woken it.
    fn take_turn(&self) -> Option<Held> {
        self.world.locks.take("ha manager".into(), 1, 1, PATIENCE)
    }

    fn round(&self) {
        let _turn = self.take_turn();
        self.world.state().ha.node_count = self.world.cluster.nodes.len();
        let commands = std::mem::take(&mut self.world.state().ha.commands);
        for (vmid, command) in commands {
            // A command is lost on a resource that the manager meets for the first time.
            let is_known = self.world.state().ha.states.contains_key(&vmid);
            if is_known && self.can_act_on(vmid) && !self.world.state().ha.has_failed(vmid) {
                self.obey(vmid, command);
            }
        }
        self.vmids().into_iter().for_each(|vmid| self.steer(vmid));
    }

    /// Of the resources, and of those that it has yet to forget.
    fn vmids(&self) -> BTreeSet<u32> {
        let ha = &self.world.state().ha;
        ha.resources.keys().filter_map(|sid| vmid_of(sid)).chain(ha.states.keys().copied()).collect()
    }

    fn can_act_on(&self, vmid: u32) -> bool {
        let state = self.world.state();
        let is_well = |node: &String| !state.offline.contains_key(node) && state.is_quorate(node);
        state.ha.manages(vmid) && state.guests().get(&vmid).is_some_and(|vm| is_well(&vm.node))
    }

    fn obey(&self, vmid: u32, command: Command) {
        match command {
            Command::Stop { seconds } => {
                self.world.state().ha.request(vmid, "stopped");
                self.stop(vmid, seconds);
            }
            Command::Migrate { target } => {
                let companions = placement::companions(&self.world.state(), vmid);
                if placement::blockers(&self.world.state(), vmid, &target).is_empty() {
                    [vmid].into_iter().chain(companions).for_each(|vmid| self.migrate(vmid, &target));
                }
            }
        }
    }

    /// Brings a VM to the state that is asked of it, and to a node where it may be.
    fn steer(&self, vmid: u32) {
        let requested = self.world.state().ha.requested(vmid).map(str::to_owned);
        let has_failed = self.world.state().ha.has_failed(vmid);
        match requested.as_deref() {
            None | Some("ignored") => drop(self.world.state().ha.states.remove(&vmid)),
            _ if !self.can_act_on(vmid) => {}
            Some("disabled") => self.stop(vmid, power::SHUTDOWN_SECONDS),
            _ if has_failed => {}
            Some("stopped") => self.stop(vmid, power::SHUTDOWN_SECONDS),
            Some(_) => {
                self.start(vmid);
                let target = placement::better_node(&self.world.state(), vmid);
                if let Some(target) = target.filter(|_| self.is_running(vmid)) {
                    self.migrate(vmid, &target);
                }
            }
        }
    }

    /// Moves a VM with a restart. From a node that is offline, only its config is taken.
    pub fn relocate(&self, vmid: u32, target: &str) -> Outcome<()> {
        let _turn = self.take_turn();
        if !self.world.state().ha.manages(vmid) {
            die!("resource 'vm:{vmid}' is not HA managed");
        }
        if self.can_act_on(vmid) {
            self.stop(vmid, power::SHUTDOWN_SECONDS);
            self.migrate(vmid, target);
        } else {
            // Fencing has reset the node by now, so the VM runs nowhere.
            if self.is_running(vmid) {
                self.world.state().set_power(vmid, Power::Stop)?;
            }
            self.world.state().update(vmid, |vm| vm.node = target.into())?;
        }
        if self.world.state().ha.requested(vmid) == Some("started") {
            self.start(vmid);
        }
        let arrived = self.world.state().vm_on(target, vmid).is_ok();
        if !arrived {
            die!("HA could not migrate VM {vmid} to node '{target}'");
        }
        Ok(())
    }

    fn start(&self, vmid: u32) {
        let restarts =
            self.world.state().ha.resource(vmid).and_then(|resource| resource.get("max_restart")?.parse().ok());
        self.set_state(vmid, "started");
        for _ in 0..=restarts.unwrap_or(1u8) {
            if !self.is_running(vmid) && self.can_act_on(vmid) {
                self.run(vmid, "qmstart", &[], |job| job.lock_vm().and_then(|_lock| power::boot(job)));
            }
        }
        if !self.is_running(vmid) && self.can_act_on(vmid) {
            self.set_state(vmid, "error");
        }
    }

    fn stop(&self, vmid: u32, seconds: u64) {
        if self.is_running(vmid) {
            self.set_state(vmid, "request_stop");
            let timeout = seconds.to_string();
            match seconds {
                0 => self.run(vmid, "qmstop", &[], |job| power::halt_locked(job, false, true)),
                _ => self.run(vmid, "qmshutdown", &[("timeout", &timeout)], |job| power::halt_locked(job, true, true)),
            }
        }
        self.set_state(vmid, if self.is_running(vmid) { "error" } else { "stopped" });
    }

    /// A failure leaves the VM where it was, in the state that it had.
    fn migrate(&self, vmid: u32, target: &str) {
        if self.world.state().vm_on(target, vmid).is_ok() {
            return;
        }
        self.set_state(vmid, "migrate");
        let params = [("target", target), ("online", "1"), ("with-local-disks", "1"), ("force", "1")];
        self.run(vmid, "qmigrate", &params, migrate::run);
        self.set_state(vmid, if self.is_running(vmid) { "started" } else { "stopped" });
    }

    fn is_running(&self, vmid: u32) -> bool {
        self.world.state().guests().get(&vmid).is_some_and(|vm| vm.running)
    }

    fn set_state(&self, vmid: u32, name: &'static str) {
        let ha = &mut self.world.state().ha;
        if ha.manages(vmid) {
            ha.states.insert(vmid, name);
        }
    }

    /// Runs a task to its end. The manager then judges by the VM, and not by the task's result.
    fn run(&self, vmid: u32, kind: &'static str, params: &[(&str, &str)], body: fn(&Call) -> Outcome<()>) {
        let Some(node) = self.world.state().guests().get(&vmid).map(|vm| vm.node.clone()) else { return };
        let params: Config = params.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let mut call = Call::new(&self.world, &node, Identity::root(), params);
        call.vmid = vmid;
        call.instant = self.instant;
        if let (Ok(_), Some(task)) = (call.fork(kind, vmid, body), call.forked.get()) {
            task.wait(PATIENCE);
        }
    }
}
