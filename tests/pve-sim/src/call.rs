//! One API call, and the task that it may become.

use crate::access::Identity;
use crate::error::{ApiError, Outcome};
use crate::locks::{EXCLUSIVE, Held, hold};
use crate::model::{Blob, Config, Guest, State};
use crate::task::{Fate, Task};
use crate::world::{World, release_of};
use crate::{LATENCY, Version};
use serde_json::Value;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

/// At a small time scale, a busy machine alone would otherwise time locks out.
const SHORTEST_LOCK_WAIT: Duration = Duration::from_millis(100);
const ADMIN_LOCK_WAIT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(crate) struct Call {
    pub world: Arc<World>,
    pub who: Arc<Identity>,
    /// The node that the client talks to.
    pub serving: String,
    /// What a node that is cut off answers from, in place of the cluster's state.
    pub stale_view: Option<Arc<Mutex<State>>>,
    /// The node in the path, or else the serving one.
    pub node: String,
    /// The VM in the path, or 0.
    pub vmid: u32,
    /// The path's other placeholders.
    pub placeholders: Config,
    pub params: Config,
    pub upload: Option<Blob>,
    /// A test's own call takes no simulated time.
    pub instant: bool,
    pub fate: Option<Fate>,
    /// The task that the call forked.
    pub forked: Arc<OnceLock<Arc<Task>>>,
    /// The task that this copy of the call runs as.
    task: Option<Arc<Task>>,
}

impl Call {
    pub fn new(world: &Arc<World>, serving: &str, who: Arc<Identity>, params: Config) -> Self {
        Self {
            world: world.clone(),
            who,
            serving: serving.into(),
            stale_view: None,
            node: serving.into(),
            vmid: 0,
            placeholders: Config::new(),
            params,
            upload: None,
            instant: false,
            fate: None,
            forked: Arc::default(),
            task: None,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.stale_view.as_deref().map_or_else(|| self.world.state(), hold)
    }

    pub fn is_v9(&self) -> bool {
        self.world.options.version == Version::V9
    }

    /// The major and minor number of the version that the simulator claims.
    pub fn release(&self) -> (u32, u32) {
        release_of(&hold(&self.world.version)).unwrap_or_default()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.placeholders.get(name).or(self.params.get(name)).map(String::as_str)
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.get(name) == Some("1")
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    /// The VM in the path, as it is now.
    pub fn vm(&self) -> Outcome<Guest> {
        self.state().vm_on(&self.node, self.vmid).cloned()
    }

    /// As `vm`, for the calls that first ask whether it runs, and so word its absence differently.
    pub fn located_vm(&self) -> Outcome<Guest> {
        let missing = format!("unable to find configuration file for VM {} on node '{}'", self.vmid, self.node);
        self.vm().map_err(|_| missing.into())
    }

    /// Changes the VM in the path, which takes a quorum.
    pub fn write_config(&self, change: impl FnOnce(&mut Guest, &mut State) -> Outcome<()>) -> Outcome<()> {
        let mut state = self.state();
        state.check_writable(&self.node, self.vmid)?;
        state.edit(self.vmid, change)
    }

    pub fn may(&self, path: &str, privilege: &str) -> bool {
        let pool =
            || self.state().pool_of(path.strip_prefix("/vms/")?.parse().ok()?).map(|pool| format!("/pool/{pool}"));
        self.who.has(path, privilege) || pool().is_some_and(|pool| self.who.has(&pool, privilege))
    }

    /// Demands one of the privileges, which `|` separates.
    pub fn need(&self, path: &str, privileges: &str) -> Outcome<()> {
        match privileges.split('|').any(|privilege| self.may(path, privilege)) {
            true => Ok(()),
            false => Err(ApiError::forbidden(&format!("{path}, {privileges}"))),
        }
    }

    /// As `need`, on the call's VM or on the pool that it is being created in.
    pub fn need_on_vm(&self, privileges: &str) -> Outcome<()> {
        match self.get("pool") {
            Some(pool) if self.need(&format!("/pool/{pool}"), privileges).is_ok() => Ok(()),
            _ => self.need(&format!("/vms/{}", self.vmid), privileges),
        }
    }

    pub fn need_on_storage(&self, storage: &str, privileges: &str) -> Outcome<()> {
        self.need(&format!("/storage/{storage}"), privileges)
    }

    pub fn refuse_unless_root(&self, options: &[&str]) -> Outcome<()> {
        match options.iter().find(|name| self.get(name).is_some_and(|value| value != "0")) {
            Some(name) if !self.who.is_root() => Err(ApiError::parameter(name, "Only root may use this option.")),
            _ => Ok(()),
        }
    }

    /// Lets simulated time pass. In a task, this is where a stop or a fault strikes.
    pub fn work(&self, time: Duration) -> Outcome<()> {
        let time = if self.instant { Duration::ZERO } else { self.world.scaled(time) };
        match &self.task {
            Some(task) => return task.work(time),
            None => std::thread::sleep(time),
        }
        Ok(())
    }

    pub fn log(&self, line: impl Into<String>) {
        if let Some(task) = &self.task {
            hold(&task.progress).log.push(line.into());
        }
    }

    pub fn warn(&self, line: &str) {
        self.log(format!("WARN: {line}"));
        if let Some(task) = &self.task {
            hold(&task.progress).warnings += 1;
        }
    }

    /// A killed task cleans nothing up.
    pub fn was_killed(&self) -> bool {
        self.task.as_ref().is_some_and(|task| hold(&task.progress).killed)
    }

    pub fn take_lock(&self, name: String, seats: usize, wait: Duration) -> Option<Held> {
        let patience = if self.instant { ADMIN_LOCK_WAIT } else { self.world.scaled(wait).max(SHORTEST_LOCK_WAIT) };
        self.world.locks.take(name, seats, EXCLUSIVE, patience)
    }

    /// A VM's file lock, which is per node and apart from the `lock` in its config.
    pub fn lock_file(&self, vmid: u32, seats: usize, wait: Duration) -> Outcome<Held> {
        self.take_lock(format!("vm {vmid} on {}", self.node), seats, wait).ok_or_else(|| {
            self.log("trying to acquire lock...");
            format!("can't lock file '/var/lock/qemu-server/lock-{vmid}.conf' - got timeout").into()
        })
    }

    pub fn lock_vm(&self) -> Outcome<Held> {
        self.lock_file(self.vmid, EXCLUSIVE, LATENCY.lock_wait)
    }

    /// Keeps migrations, rollbacks and the deletion of snapshots apart.
    pub fn lock_migration(&self) -> Outcome<Held> {
        self.take_lock(format!("migration {}", self.vmid), EXCLUSIVE, LATENCY.lock_wait).ok_or_else(|| {
            format!("can't lock file '/var/lock/pve-manager/pve-migrate-{}' - got timeout", self.vmid).into()
        })
    }

    /// Forks a task on the call's node, and answers with its UPID.
    pub fn fork(
        &self,
        kind: &'static str,
        id: impl ToString,
        body: impl FnOnce(&Call) -> Outcome<()> + Send + 'static,
    ) -> Outcome {
        self.fork_on(&self.node, kind, &id.to_string(), body)
    }

    pub fn fork_on(
        &self,
        node: &str,
        kind: &'static str,
        id: &str,
        body: impl FnOnce(&Call) -> Outcome<()> + Send + 'static,
    ) -> Outcome {
        let task = hold(&self.world.tasks).add(node, kind, id, &self.who.id, self.fate.clone());
        let job = Call { task: Some(task.clone()), fate: None, forked: Arc::default(), ..self.clone() };
        let upid = self.forked.get_or_init(|| task.clone()).upid.clone();
        std::thread::spawn(move || {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| body(&job)));
            task.finish(outcome.unwrap_or_else(|_| Err("pve-sim panicked".to_owned().into())));
            hold(&job.world.tasks).running.remove(&task.pid);
        });
        Ok(upid.into())
    }

    /// For `background_delay` and `delay`: the task's result if it comes in time, else its UPID.
    pub fn await_briefly(&self, parameter: &str, upid: Value, prefix: &str) -> Outcome {
        let (Some(seconds), Some(task)) = (self.number(parameter), self.forked.get()) else {
            return Ok(upid);
        };
        match task.wait(self.world.scaled(Duration::from_secs(seconds))) {
            Some(status) if crate::task::succeeded(&status) => Ok(Value::Null),
            Some(status) => Err(format!("{prefix}{status}").into()),
            None => Ok(upid),
        }
    }
}
