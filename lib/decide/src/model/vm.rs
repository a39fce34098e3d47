//! A VM as it was read, and what may be done to it.

use pvepipe_record::{Failure, Phase, Power, Record, Slot, short_hash};

use super::{Config, Drive, Mark};

#[derive(Clone, Debug, PartialEq)]
pub struct Vm {
    pub node: String,
    pub vmid: u32,
    pub config: Config,
    /// Unknown until somebody has looked.
    pub power: Option<Power>,
}

impl Vm {
    pub fn path(&self) -> String {
        format!("/nodes/{}/qemu/{}", self.node, self.vmid)
    }

    pub fn name(&self) -> Option<&str> {
        self.config.in_force("name")
    }

    /// A pending description is left over from a write that failed, and says nothing.
    pub fn description(&self) -> &str {
        self.config.in_force("description").unwrap_or_default()
    }

    pub fn mark(&self) -> Result<Option<Mark>, Failure> {
        Mark::find(self.description(), self.vmid)
    }

    /// Its mark, if that says that it is this record's VM.
    pub fn mark_for(&self, record: &Record) -> Option<Mark> {
        self.mark().ok()?.filter(|mark| mark.stack == record.stack() && record.goes_by(&mark.name))
    }

    /// Its disks, without the volumes of other VMs and the host's devices.
    pub fn own_disks(&self) -> impl Iterator<Item = (Slot, Drive)> {
        self.config.disks().filter(|(_, drive)| drive.foreign_to(self.vmid).is_none())
    }

    pub fn is_running(&self) -> bool {
        self.power == Some(Power::Running)
    }

    pub fn is_template(&self) -> bool {
        self.config.is_on("template")
    }

    /// Locked by a task that is still making, moving or removing it, so its config is not yet to be believed.
    pub fn is_in_flux(&self) -> bool {
        self.config.lock().is_some_and(|lock| ["create", "clone", "migrate", "destroyed", "rollback"].contains(&lock))
    }

    /// A lock that stands in the way of a start or a destroy. A hibernated VM's does not.
    pub fn busy_lock(&self) -> Option<&str> {
        self.config.lock().filter(|lock| *lock != "suspended")
    }

    /// Never started, by us or, as far as can be seen, by its owner.
    pub fn is_new(&self, mark: &Mark) -> bool {
        mark.phase == Phase::New && !self.is_running() && !self.is_template()
    }

    /// It is new, and its record keeps it from booting. So `sync` and `prune` cannot wait for that.
    pub fn is_parked(&self, mark: &Mark, record: &Record) -> bool {
        self.is_new(mark) && !record.is_to_run()
    }

    /// Stopped by `replace`, whose own command this is.
    pub fn is_being_rebuilt(&self, mark: &Mark, record: &Record) -> bool {
        mark.is_down_for_replace() && record.status.rolling && !self.is_running()
    }

    /// Whether a first boot lies ahead, so that seeds, cards and serials may still change.
    pub fn awaits_first_boot(&self, mark: &Mark, record: &Record) -> bool {
        self.is_new(mark) || self.is_being_rebuilt(mark, record)
    }

    /// This very VM, with this very root disk, as a plan puts it at stake.
    pub fn as_stake(&self, mark: &Mark) -> String {
        format!("VM {} (instance {})", self.vmid, self.instance(mark))
    }

    /// Changes exactly when the VM gets a new root disk.
    pub fn instance(&self, mark: &Mark) -> String {
        short_hash(format!("{} {} {}", self.vmid, self.config.uuid().unwrap_or_default(), mark.rebuilds))
    }
}
