//! Reads one VM, wherever it has got to.

use pvepipe_decide::model::{Config, Vm};
use pvepipe_filter::say;
use pvepipe_proxmox::shared::{Age, join};
use pvepipe_proxmox::{Complaint, Error, Result, Retry};
use pvepipe_record::{Code, Failure, Power};
use serde::Deserialize;

use crate::Cluster;
use crate::loose::Loose;

#[derive(Deserialize)]
struct Setting {
    key: String,
    #[serde(default)]
    value: Loose,
    #[serde(default)]
    pending: Loose,
    #[serde(default)]
    delete: Loose,
}

#[derive(Deserialize)]
struct Runtime {
    status: String,
    /// QEMU's own word, which tells a VM that is paused from one that runs.
    qmpstatus: Option<String>,
    #[serde(default)]
    ha: HaRuntime,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HaRuntime {
    managed: Loose,
    /// The manager has none for a resource that it has yet to notice.
    state: Option<String>,
}

impl Runtime {
    fn power(&self) -> Power {
        if self.status == "stopped" { Power::Stopped } else { Power::Running }
    }
}

impl Cluster {
    /// `None` if the VM is not on that node. One call gives the values in force, the pending ones and the digest.
    pub(crate) fn read_on(&self, node: &str, vmid: u32) -> Result<Option<Vm>> {
        let mut vm = Vm { node: node.into(), vmid, config: Config::default(), power: None };
        let settings: Vec<Setting> = match self.api.get(&format!("{}/pending", vm.path()), &[]) {
            Err(error) if error.is(Complaint::NoSuchVm) => return Ok(None),
            other => other?,
        };
        for Setting { key, value, pending, delete } in settings {
            if pending.0.is_some() || delete.is_on() {
                vm.config.pending.insert(key.clone(), pending.0);
            }
            vm.config.current.extend(value.0.map(|value| (key, value)));
        }
        // Proxmox masks the password differently in the two places, which is no change.
        vm.config.pending.remove("cipassword");
        Ok(Some(vm))
    }

    /// The same, with both reads at once. The power stays unknown if its read fails.
    pub(crate) fn read_with_power(&self, node: &str, vmid: u32) -> Result<Option<Vm>> {
        let mut power = None;
        let path = format!("/nodes/{node}/qemu/{vmid}");
        let vm =
            join(|| power = self.runtime_at(&path).ok().map(|runtime| runtime.power()), || self.read_on(node, vmid))?;
        Ok(vm.map(|vm| Vm { power, ..vm }))
    }

    /// Looks on `node` first. `None` means that the VM is gone.
    pub fn read(&self, node: &str, vmid: u32) -> Result<Option<Vm>> {
        let (mut node, mut tries) = (node.to_owned(), self.tries());
        loop {
            if let Some(vm) = self.read_on(&node, vmid)? {
                return Ok(Some(vm));
            }
            let listing = self.listing(Age::fresh())?;
            let Some(guest) = listing.guests.get(&vmid).filter(|guest| !guest.is_container) else { return Ok(None) };
            listing.require_online(&guest.node)?;
            node.clone_from(&guest.node);
            tries.again(
                Error::from(Failure::new(Code::Conflict, format!("VM {vmid} keeps moving"))).retry(Retry::Stale),
            )?;
        }
    }

    /// Reads until no task is making, moving or removing the VM, or until `is_known` says that it is of no interest.
    /// A locked VM is neither present nor absent.
    pub fn read_settled(&self, node: &str, vmid: u32, is_known: impl Fn(&Vm) -> bool) -> Result<Option<Vm>> {
        let (mut node, mut tries, mut said) = (node.to_owned(), self.tries(), false);
        loop {
            match self.read(&node, vmid)? {
                Some(vm) if vm.is_in_flux() && !is_known(&vm) => {
                    let error = locked(&vm);
                    if !std::mem::replace(&mut said, true) {
                        say::info(vm.name().unwrap_or_default(), format_args!("waiting: {}", error.failure));
                    }
                    tries.again(error)?;
                    node = vm.node;
                }
                settled => return Ok(settled),
            }
        }
    }

    /// Replaces `vm` with a new reading, provided that its VMID has not passed to another VM.
    pub fn reread(&self, vm: &mut Vm) -> Result<()> {
        let uuid = vm.config.uuid();
        let again = self.read_settled(&vm.node, vm.vmid, |_| false)?;
        let gone = || Failure::new(Code::Conflict, format!("VM {} was destroyed meanwhile", vm.vmid));
        *vm = again.filter(|again| uuid.is_none() || again.config.uuid() == uuid).ok_or_else(gone)?;
        Ok(())
    }

    /// The same, and the power too.
    pub fn reread_with_power(&self, vm: &mut Vm) -> Result<()> {
        let (path, mut runtime) = (vm.path(), None);
        join(|| runtime = self.runtime_at(&path).ok(), || self.reread(vm))?;
        vm.power = runtime.filter(|_| vm.path() == path).map(|runtime| runtime.power());
        self.power(vm).map(drop)
    }

    /// Reads the config again, where nothing has happened that would start or stop the VM.
    pub fn reread_config(&self, vm: &mut Vm) -> Result<()> {
        let power = vm.power;
        self.reread(vm)?;
        vm.power = power;
        Ok(())
    }

    /// Whether the VM runs, which is read only if it is not known.
    pub fn power(&self, vm: &mut Vm) -> Result<Power> {
        vm.power.map_or_else(|| self.read_power(vm), Ok)
    }

    pub fn read_power(&self, vm: &mut Vm) -> Result<Power> {
        Ok(self.read_runtime(vm)?.power())
    }

    /// Makes the power known too. Gives QEMU's word for the state of a VM that counts as running, but does no work.
    pub fn read_standstill(&self, vm: &mut Vm) -> Result<Option<String>> {
        let states = ["paused", "suspended", "io-error", "internal-error", "guest-panicked"];
        let surveyed = self.survey(Age::Any)?.guests.get(&vm.vmid).and_then(|guest| guest.qemu_state.clone());
        let state = if surveyed.is_some() && vm.power.is_some() { surveyed } else { self.read_runtime(vm)?.qmpstatus };
        Ok(state.filter(|state| states.contains(&state.as_str())))
    }

    /// Whether the VM runs under HA, whose manager is taking it over, starting it or moving it.
    pub fn is_in_ha_transition(&self, vm: &mut Vm) -> Result<bool> {
        let HaRuntime { managed, state } = self.read_runtime(vm)?.ha;
        let is_passing =
            |state: String| state.starts_with("request_start") || state == "migrate" || state == "relocate";
        Ok(vm.is_running() && managed.is_on() && state.is_none_or(is_passing))
    }

    fn read_runtime(&self, vm: &mut Vm) -> Result<Runtime> {
        let mut tries = self.tries();
        loop {
            match self.runtime_at(&vm.path()) {
                Ok(runtime) => {
                    vm.power = Some(runtime.power());
                    return Ok(runtime);
                }
                Err(error) => tries.again(error)?,
            }
            self.reread(vm)?;
        }
    }

    fn runtime_at(&self, vm_path: &str) -> Result<Runtime> {
        self.api.get(&format!("{vm_path}/status/current"), &[])
    }

    /// The instance-id that Proxmox's own drive gives the guest at its next start.
    pub fn native_instance_id(&self, vm: &Vm) -> Result<String> {
        let meta_data: String = self.api.get(&format!("{}/cloudinit/dump", vm.path()), &[("type", "meta")])?;
        // It is the one long word in either format.
        let id = meta_data.split(|c: char| !c.is_ascii_hexdigit()).find(|word| word.len() == 40);
        let unreadable =
            || Failure::new(Code::NotProxmox, format!("the meta-data of VM {} has no instance-id", vm.vmid));
        Ok(id.ok_or_else(unreadable)?.into())
    }

    pub fn let_tasks_finish(&self, vm: &Vm) -> Result<()> {
        self.api.let_finish(&vm.node, &vm.vmid.to_string()).map(drop)
    }

    /// A template or a neighbour, read once for all records.
    pub fn cached_vm(&self, node: &str, vmid: u32) -> Result<Option<Vm>> {
        Ok((*self.cached_vms.get(vmid, Age::Any, || self.read(node, vmid))?).clone())
    }
}

pub fn locked(vm: &Vm) -> Error {
    let (Vm { node, vmid, .. }, lock) = (vm, vm.config.lock().unwrap_or_default());
    if vm.busy_lock().is_none() {
        return Failure::new(Code::Locked, format!("VM {vmid} is hibernated")).hint("resume it first").into();
    }
    let half_made = if ["create", "clone"].contains(&lock) { format!(" && qm destroy {vmid}") } else { String::new() };
    let hint = format!(
        "run again when that job has ended. If {node} has no such job, the lock is stale; there, run: qm unlock {vmid}{half_made}"
    );
    Error::from(Failure::new(Code::Locked, format!("VM {vmid} is locked ({lock})")).hint(hint)).retry(Retry::Locked)
}
