//! Starts a VM, and shuts one down.
//!
//! These calls take no digest. So one is sent again only after seeing that the same VM is still not as wanted.

use std::thread;
use std::time::Duration;

use pvepipe_cluster::{Cluster, locked};
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::needs::Need;
use pvepipe_decide::plan::own_mark;
use pvepipe_filter::say;
use pvepipe_proxmox::{Backoff, Complaint, Method, Outcome, Params, Result, Retry};
use pvepipe_record::{Code, Failure, FirstBoot, Note, Power, Record};

use super::executor::{Operation, note_warnings};

/// The HA manager looks at its requests every 10 s, and then stops the VM hard by itself.
const HA_GRACE: Duration = Duration::from_secs(30);

pub struct Start<'a> {
    pub vm: &'a mut Vm,
    pub is_first_boot: bool,
}

impl Operation for Start<'_> {
    type Output = ();

    fn needs(&self, _: &Record) -> Vec<Need> {
        vec![Need::on_vm(self.vm, "VM.PowerMgmt")]
    }

    fn predict(self, _: &mut Record) {}

    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<()> {
        say::info(&record.label(), "starting");
        let outcome = call(cluster, record, self.vm, "start", &Params::new(), Power::Running)?;
        if outcome.is_ha_request && !reaches(cluster, self.vm, Power::Running, cluster.api.limits.lock)? {
            let failure = Failure::new(Code::Timeout, format!("HA has not started VM {}", self.vm.vmid));
            return Err(failure.hint("see `ha-manager status`").into());
        }
        if self.is_first_boot {
            record.status.first_boot = Some(FirstBoot::Started);
        }
        Ok(())
    }
}

/// A clean shutdown, then a hard stop if the guest has not obeyed within `seconds`.
pub struct ShutDown<'a> {
    pub vm: &'a mut Vm,
    pub seconds: u32,
    /// Proxmox cleans up about a second after QEMU has exited. If the VM runs again by then, the cleanup holds its lock
    /// for 30 s. The API does not show when the cleanup has run, so the only cure is a pause.
    pub may_start_next: bool,
}

impl Operation for ShutDown<'_> {
    type Output = ();

    fn needs(&self, _: &Record) -> Vec<Need> {
        vec![Need::on_vm(self.vm, "VM.PowerMgmt")]
    }

    fn predict(self, _: &mut Record) {}

    fn send(self, cluster: &Cluster, record: &mut Record) -> Result<()> {
        let_ha_settle(cluster, self.vm)?;
        say::info(&record.label(), "shutting down");
        if let Some(why_not) = ask_to_shut_down(cluster, record, self.vm, self.seconds)? {
            record.status.add_note(Note::new("power", why_not));
            stop_hard(cluster, record, self.vm)?;
        }
        if self.may_start_next {
            thread::sleep(cluster.api.limits.after_stop);
        }
        Ok(())
    }
}

/// The HA manager drops a request that arrives while it changes the VM's state. The guest would then never be asked,
/// and would be stopped hard.
fn let_ha_settle(cluster: &Cluster, vm: &mut Vm) -> Result<()> {
    let backoff = Backoff::retries(cluster.api.limits.lock);
    while cluster.is_in_ha_transition(vm)? {
        if !backoff.pause() {
            let failure = Failure::new(Code::Timeout, format!("HA is not ready to shut down VM {}", vm.vmid));
            return Err(failure.hint("see `ha-manager status`").into());
        }
    }
    Ok(())
}

/// Gives the reason if the VM still runs.
fn ask_to_shut_down(cluster: &Cluster, record: &mut Record, vm: &mut Vm, seconds: u32) -> Result<Option<String>> {
    let params = Params::from([("timeout".into(), seconds.to_string())]);
    let has_obeyed = match call(cluster, record, vm, "shutdown", &params, Power::Stopped) {
        Ok(outcome) if outcome.is_ha_request => {
            reaches(cluster, vm, Power::Stopped, Duration::from_secs(seconds.into()) + HA_GRACE)?
        }
        Ok(_) => true,
        Err(error) if error.is(Complaint::Paused) => {
            return Ok(Some("the VM was paused, so it could not shut down, and was stopped".into()));
        }
        Err(error) if error.is(Complaint::ShutdownIgnored) => false,
        Err(error) => return Err(error),
    };
    Ok((!has_obeyed).then(|| format!("the guest did not shut down within {seconds} s, and was stopped")))
}

fn stop_hard(cluster: &Cluster, record: &mut Record, vm: &mut Vm) -> Result<()> {
    cluster.reread(vm)?;
    call(cluster, record, vm, "stop", &Params::new(), Power::Stopped)?;
    if reaches(cluster, vm, Power::Stopped, cluster.api.limits.lock)? {
        return Ok(());
    }
    Err(Failure::new(Code::Timeout, format!("VM {} is still running after a stop", vm.vmid)).into())
}

fn call(
    cluster: &Cluster,
    record: &mut Record,
    vm: &mut Vm,
    action: &str,
    params: &Params,
    wanted: Power,
) -> Result<Outcome> {
    let mut tries = cluster.tries();
    loop {
        own_mark(record, vm)?;
        let error = match call_once(cluster, vm, action, params, wanted) {
            Ok(outcome) => {
                note_warnings(record, "power", &outcome);
                return Ok(outcome);
            }
            Err(error) if error.is(Complaint::ShutdownIgnored) || error.is(Complaint::Paused) => return Err(error),
            Err(error) => error,
        };
        if error.retry == Retry::Lost {
            cluster.let_tasks_finish(vm)?;
        }
        cluster.reread(vm)?;
        if cluster.read_power(vm)? == wanted {
            return Ok(Outcome::default());
        }
        tries.again(error)?;
    }
}

fn call_once(cluster: &Cluster, vm: &Vm, action: &str, params: &Params, wanted: Power) -> Result<Outcome> {
    if vm.busy_lock().is_some() {
        return Err(locked(vm));
    }
    // A start is heavy work for the node, and a shutdown is not.
    let permit = if wanted == Power::Running { Some(cluster.permit(&vm.node, [])?) } else { None };
    cluster.api.run_in(permit, Method::POST, &format!("{}/status/{action}", vm.path()), params)
}

fn reaches(cluster: &Cluster, vm: &mut Vm, wanted: Power, limit: Duration) -> Result<bool> {
    let backoff = Backoff::retries(limit);
    while cluster.read_power(vm)? != wanted {
        if !backoff.pause() {
            return Ok(false);
        }
    }
    Ok(true)
}
