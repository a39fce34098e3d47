//! What a test can see and do, apart from HTTPS. A method panics on a node, storage or VM that is not there.

use crate::access::Identity;
use crate::api::ha::manager::Manager;
use crate::call::Call;
use crate::error::Outcome;
use crate::locks::hold;
use crate::model::{Blob, Disk, Guest, Volid, config_from_json};
use crate::world::{World, release_of};
use crate::{ApiError, Content, Event, Fault, GIB, Grant, Injected, Mapping, PlantedVm, Request, Snapshot, TagPolicy};
use serde_json::Value;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

thread_local! {
    /// Set while a fault's callback runs, which must not wait for its own request.
    pub(crate) static HOLDS_A_REQUEST: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone)]
pub struct Handle(pub(crate) Arc<World>);

#[track_caller]
pub(crate) fn must<T>(outcome: Outcome<T>) -> T {
    match outcome {
        Ok(value) => value,
        Err(error) => panic!("pve-sim: {}", error.text()),
    }
}

#[track_caller]
fn volid(text: &str) -> Volid {
    let volid = must(Volid::parse(text).ok_or(format!("'{text}' is not STORAGE:NAME").into()));
    must(volid.content());
    volid
}

impl Handle {
    /// Calls the API as `root@pam`, and waits for any task: a failed one is an error. `params` is a JSON object or null.
    /// The call is not logged, meets no injected fault and takes no simulated time.
    pub fn admin(&self, method: &str, path: &str, params: Value) -> Result<Value, ApiError> {
        let mut call = Call::new(&self.0, &self.0.healthy_node(), Identity::root(), config_from_json(&params));
        call.instant = true;
        let answer = crate::api::dispatch(&mut call, method, path)?;
        match call.forked.get().map(|task| task.wait(PATIENCE)) {
            Some(Some(status)) if !crate::task::succeeded(&status) => Err(status.into()),
            Some(None) => Err(format!("the task of {method} {path} did not end").into()),
            _ => Ok(answer),
        }
    }

    /// Returns the new token as `PROXMOX_VE_API_TOKEN` takes it.
    pub fn add_token(&self, acl: Vec<Grant>) -> String {
        hold(&self.0.accounts).add_token(acl)
    }

    /// `user` includes its realm, as in `ops@pve`.
    pub fn add_user(&self, user: &str, password: &str, acl: Vec<Grant>) {
        hold(&self.0.accounts).add_user(user, password, acl);
    }

    pub fn least_privileges(&self) -> Vec<Grant> {
        self.0.cluster.least_privileges()
    }

    /// As if two hours had passed since every login.
    pub fn expire_tickets(&self) {
        hold(&self.0.accounts).expire_tickets();
    }

    /// Plants a VM exactly as given, with the disks that its config names, but not its ISOs.
    #[track_caller]
    pub fn add_vm(&self, node: &str, vmid: u32, config: Value, running: bool) {
        must(self.0.state().plant(&PlantedVm { node: node.into(), vmid, config, running }));
    }

    #[track_caller]
    pub fn add_container(&self, node: &str, vmid: u32, name: &str) {
        let config = [("name".into(), name.into())].into();
        must(
            self.0.state().plant_guest(vmid, Guest { node: node.into(), container: true, config, ..Guest::default() }),
        );
    }

    /// Plants a file such as `local:iso/a.iso`, `local:import/a.qcow2` or `local:snippets/a.yaml`.
    #[track_caller]
    pub fn add_file(&self, node: &str, file: &str, bytes: &[u8]) {
        must(self.0.state().put_file(node, &volid(file), Blob::of(bytes)));
    }

    /// Defines a PCI or USB mapping, in place of any of that kind and id.
    #[track_caller]
    pub fn add_mapping(&self, mapping: Mapping) {
        for node in &mapping.nodes {
            self.check_node(node);
        }
        let mut state = self.0.state();
        state.mappings.retain(|known| known.kind != mapping.kind || known.id != mapping.id);
        state.mappings.push(mapping);
    }

    /// Sets what a disk holds. One that is not there is made, of 1 GiB, as an orphan.
    #[track_caller]
    pub fn set_content(&self, node: &str, disk: &str, content: Content) {
        let (volid, mut state) = (volid(disk), self.0.state());
        let old = state.disk(node, &volid).cloned().unwrap_or_else(|| Disk::new(GIB, 0, Content::Blank));
        must(state.put_disk(node, &volid, Disk { content, ..old }));
    }

    /// Answered requests, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        let mut requests = hold(&self.0.journal).requests.clone();
        requests.sort_by_key(|request| request.number);
        requests
    }

    pub fn clear_requests(&self) {
        hold(&self.0.journal).requests.clear();
    }

    /// Waits until no request is being served and no task runs, hung ones apart.
    pub fn settle(&self) {
        let deadline = Instant::now() + PATIENCE;
        let serving = || !HOLDS_A_REQUEST.get() && self.0.busy.load(Ordering::SeqCst) > 0;
        while serving() || hold(&self.0.tasks).running.values().any(|task| !hold(&task.progress).hung) {
            assert!(Instant::now() < deadline, "pve-sim: still busy after {PATIENCE:?}");
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(&self.0.state())
    }

    /// Every start and stop, in order.
    pub fn events(&self) -> Vec<Event> {
        self.0.state().events.clone()
    }

    pub fn clear_events(&self) {
        self.0.state().events.clear();
    }

    pub fn inject(&self, fault: Fault) -> Injected {
        hold(&self.0.faults).add(fault)
    }

    pub fn clear_faults(&self) {
        *hold(&self.0.faults) = Default::default();
    }

    /// Lets hung tasks go on.
    pub fn resume_tasks(&self) {
        hold(&self.0.tasks).running.values().for_each(|task| task.resume());
    }

    /// While a node is offline its calls answer 595, and its VMs are listed stale, later nameless.
    #[track_caller]
    pub fn set_offline(&self, node: &str, offline: bool) {
        self.check_node(node);
        match offline {
            true => self.0.state().offline.insert(node.into(), Some(Instant::now())),
            false => self.0.state().offline.remove(node),
        };
    }

    /// Offline for so long that its VMs are already nameless.
    #[track_caller]
    pub fn set_long_offline(&self, node: &str) {
        self.check_node(node);
        self.0.state().offline.insert(node.into(), None);
    }

    pub fn set_quorum(&self, quorate: bool) {
        self.0.state().quorate = quorate;
    }

    #[track_caller]
    pub fn set_full(&self, node: &str, storage: &str, full: bool) {
        must(self.0.state().set_full(node, storage, full));
    }

    /// While a volume is stuck, every attempt to free it fails, as if another process held it open.
    #[track_caller]
    pub fn set_volume_stuck(&self, node: &str, volume: &str, stuck: bool) {
        must(self.0.state().set_stuck(node, &volid(volume), stuck));
    }

    /// Whether the node can download from any URL, loopback included.
    #[track_caller]
    pub fn set_reaches_urls(&self, node: &str, reaches: bool) {
        self.check_node(node);
        match reaches {
            true => self.0.state().without_internet.remove(node),
            false => self.0.state().without_internet.insert(node.into()),
        };
    }

    /// Claims a version such as `8.3.5`, and withholds what later releases brought. `Options::version` still
    /// decides what differs between 8 and 9.
    #[track_caller]
    pub fn set_release(&self, version: &str) {
        assert!(release_of(version).is_some(), "pve-sim: '{version}' is not a version such as 8.3.5");
        *hold(&self.0.version) = version.into();
    }

    pub fn set_tag_policy(&self, policy: TagPolicy) {
        self.0.state().tags = policy;
    }

    /// Closes every connection, and lets none be set up for this long. Not scaled.
    pub fn proxy_down_for(&self, time: Duration) {
        self.0.proxy_down_until.send_replace(Instant::now() + time);
    }

    /// Sets or clears the `lock` in a VM's config, such as `backup`.
    #[track_caller]
    pub fn set_lock(&self, vmid: u32, lock: Option<&str>) {
        must(self.0.state().update(vmid, |vm| {
            vm.config.remove("lock");
            vm.config.extend(lock.map(|lock| ("lock".into(), lock.into())));
        }));
    }

    #[track_caller]
    pub fn set_ignores_shutdown(&self, vmid: u32, ignores: bool) {
        must(self.0.state().update(vmid, |vm| vm.ignores_shutdown = ignores));
    }

    /// While set, the guest keeps its cards and virtio disks, and their unplug ends as `still busy in guest?`.
    /// It loses a SCSI disk anyway, but with `virtio-scsi-single` the write gets that error too.
    #[track_caller]
    pub fn set_refuses_unplug(&self, vmid: u32, refuses: bool) {
        must(self.0.state().update(vmid, |vm| vm.refuses_unplug = refuses));
    }

    /// Pauses or resumes a running VM. Its `status` stays `running`, and its `qmpstatus` says `paused`.
    #[track_caller]
    pub fn set_paused(&self, vmid: u32, paused: bool) {
        must(self.0.state().update(vmid, |vm| vm.paused = paused && vm.running));
    }

    /// What the guest's agent says to `network-get-interfaces`. With `None`, no agent runs.
    #[track_caller]
    pub fn set_agent(&self, vmid: u32, interfaces: Option<Value>) {
        must(self.0.state().update(vmid, |vm| vm.interfaces = interfaces));
    }

    /// Makes a VM an HA resource that is asked to stay as it is, running or not. Or takes it out of HA.
    #[track_caller]
    pub fn set_ha(&self, vmid: u32, managed: bool) {
        must(self.0.state().edit(vmid, |vm, state| {
            let now = if vm.running { "started" } else { "stopped" };
            if managed {
                state.ha.request(vmid, now);
                state.ha.states.insert(vmid, now);
                state.ha.node_count = state.cluster.nodes.len();
            } else {
                state.ha.remove(vmid, true);
                state.ha.states.remove(&vmid);
            }
            Ok(())
        }));
    }

    /// Has HA shut a managed VM down, move it and start it again, whatever its rules say. From a node that is offline,
    /// the VM is recovered: its local disks stay behind, and without them it ends in `error`.
    #[track_caller]
    pub fn ha_relocate(&self, vmid: u32, target: &str) {
        self.check_node(target);
        must(Manager::new(&self.0, true).relocate(vmid, target));
    }

    /// Adds a job that replicates the VM to another node. A VM's jobs are named `VMID-0`, `VMID-1` and so on.
    #[track_caller]
    pub fn add_replication_job(&self, vmid: u32, target: &str) {
        self.check_node(target);
        must(self.0.state().update(vmid, |vm| vm.replication_targets.push(target.into())));
    }

    #[track_caller]
    pub fn set_in_backup_job(&self, vmid: u32, member: bool) {
        must(self.0.state().update(vmid, |vm| vm.in_backup_job = member));
    }

    #[track_caller]
    pub(crate) fn check_node(&self, node: &str) {
        assert!(self.0.cluster.node(node).is_some(), "pve-sim: no such cluster node '{node}'");
    }
}
