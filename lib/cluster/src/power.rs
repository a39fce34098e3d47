//! Starting and stopping, and the care that a first start takes.

use std::thread;
use std::time::Duration;

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::{first_start, own_mark};
use pvepipe_filter::say;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Backoff, Error, Method, Outcome, Params, Result, Retry};
use pvepipe_record::{Action, Change, Code, Failure, FirstBoot, Note, Phase, Power, Record};

use crate::read::locked;
use crate::status::note_warnings;
use crate::{Cluster, Found, Search};

/// How long a guest gets to shut down before it is stopped, unless the user says otherwise.
pub const SHUTDOWN_SECONDS: u32 = 120;

impl Cluster {
    /// `made` is a moment by which the VM was whole.
    pub fn start(&self, record: &mut Record, vm: &mut Vm, made: Age) -> Result<()> {
        let was_new = own_mark(record, vm)?.phase == Phase::New;
        if was_new || vm.is_being_rebuilt(&own_mark(record, vm)?, record) {
            self.require_claims_free(record, made)?;
        }
        record.status.claims.clear();
        if was_new {
            self.be_the_only_one(record, vm, made)?;
        }
        self.power(vm)?;
        if vm.is_running() && own_mark(record, vm)?.phase != Phase::Done {
            record.status.add_change(Change::set("mark", None, "has booted"));
        }
        let is_first_boot = vm.awaits_first_boot(&own_mark(record, vm)?, record);
        let unset = if is_first_boot { first_start::unset_defaults(vm) } else { Vec::new() };
        let may_set_cloud_init = unset.is_empty() || self.permissions()?.may_set_cloud_init(record, vm.vmid);
        unset.into_iter().filter(|_| !may_set_cloud_init).for_each(|note| record.status.add_note(note));
        self.converge(record, vm, &|record, vm| first_start::announce(record, vm, may_set_cloud_init))?;
        if !vm.is_running() {
            let started = if record.status.dry_run { Ok(()) } else { self.switch_on(record, vm) };
            if let Err(error) = started {
                if was_new && matches!(error.failure.code, Code::TaskFailed | Code::Refused | Code::Forbidden) {
                    vm.power = None;
                    // Failing to take the mark back must not hide why the start failed.
                    let _ = self.converge(record, vm, &first_start::retract);
                }
                return Err(error);
            }
            vm.power = Some(Power::Running);
            if is_first_boot && !record.status.dry_run {
                record.status.first_boot = Some(FirstBoot::Started);
            }
            record.status.add_change(Change::new(Action::Start, "power").from("stopped").to("running"));
            // A start applies pending changes, so the config must be read again before it is written.
            vm.config.current.remove("digest");
        }
        self.converge(record, vm, &first_start::finish)
    }

    /// Before a first start, looks for twins that a race has left. Whoever looks second sees the other, and a loser is
    /// marked as such by digest before the winner goes on, so two are never started.
    pub(crate) fn be_the_only_one(&self, record: &mut Record, vm: &mut Vm, mut made: Age) -> Result<()> {
        if record.status.dry_run {
            return Ok(());
        }
        let mut tries = self.tries();
        loop {
            let Search { found, spares } = self.search(record, made)?;
            if let Err(error) = spares.into_iter().try_for_each(|spare| self.remove_spare(record, spare)) {
                tries.again(error)?;
                made = Age::fresh();
                continue;
            }
            return match found {
                Found::Ours(keeper) if keeper.vmid == vm.vmid => {
                    *vm = keeper;
                    Ok(())
                }
                _ => Err(Failure::new(
                    Code::Conflict,
                    format!("another run made {} at the same time, and its VM was kept", record.label()),
                )
                .into()),
            };
        }
    }

    fn switch_on(&self, record: &mut Record, vm: &mut Vm) -> Result<()> {
        say::info(&record.label(), "starting");
        let outcome = self.power_call(record, vm, "start", &Params::new(), Power::Running)?;
        if outcome.is_ha_request && !self.reaches(vm, Power::Running, self.api.limits.lock)? {
            return Err(Failure::new(Code::Timeout, format!("HA has not started VM {}", vm.vmid))
                .hint("see `ha-manager status`")
                .into());
        }
        Ok(())
    }

    /// Stops a VM so that it can be started again at once.
    ///
    /// Proxmox cleans up about a second after QEMU has exited. If the VM runs again by then, the cleanup holds its lock
    /// for 30 s. The API does not show when the cleanup has run, so this can only pause.
    pub fn stop(&self, record: &mut Record, vm: &mut Vm, seconds: u32) -> Result<()> {
        let was_running = self.power(vm)? == Power::Running;
        self.shut_down(record, vm, seconds)?;
        if was_running && !record.status.dry_run {
            thread::sleep(self.api.limits.after_stop);
        }
        Ok(())
    }

    /// A clean shutdown, then a hard stop if the guest has not obeyed within `seconds`.
    pub(crate) fn shut_down(&self, record: &mut Record, vm: &mut Vm, seconds: u32) -> Result<()> {
        self.power(vm)?;
        if vm.is_running() {
            if !record.status.dry_run {
                self.switch_off(record, vm, seconds)?;
            }
            vm.power = Some(Power::Stopped);
            record.status.add_change(Change::new(Action::Stop, "power").from("running").to("stopped"));
        }
        Self::report(record, vm);
        Ok(())
    }

    fn switch_off(&self, record: &mut Record, vm: &mut Vm, seconds: u32) -> Result<()> {
        say::info(&record.label(), "shutting down");
        let params = Params::from([("timeout".into(), seconds.to_string())]);
        let too_slow = format!("the guest did not shut down within {seconds} s, and was stopped");
        let why_stopped = match self.power_call(record, vm, "shutdown", &params, Power::Stopped) {
            // The HA manager looks at its requests every 10 s, and stops the VM hard by itself.
            Ok(outcome) if outcome.is_ha_request => {
                if self.reaches(vm, Power::Stopped, Duration::from_secs(u64::from(seconds) + 30))? {
                    return Ok(());
                }
                too_slow
            }
            Ok(_) => return Ok(()),
            Err(error) if is_paused(&error) => "the VM was paused, so it could not shut down, and was stopped".into(),
            Err(error) if is_ignored_shutdown(&error) => too_slow,
            Err(error) => return Err(error),
        };
        record.status.add_note(Note::new("power", why_stopped));
        self.reread(vm)?;
        self.power_call(record, vm, "stop", &Params::new(), Power::Stopped)?;
        if !self.reaches(vm, Power::Stopped, self.api.limits.lock)? {
            return Err(Failure::new(Code::Timeout, format!("VM {} is still running after a stop", vm.vmid)).into());
        }
        Ok(())
    }

    /// These calls take no digest, so one is sent again only after seeing that the same VM is still not as wanted.
    fn power_call(
        &self,
        record: &mut Record,
        vm: &mut Vm,
        call: &str,
        params: &Params,
        wanted: Power,
    ) -> Result<Outcome> {
        let mut tries = self.tries();
        loop {
            own_mark(record, vm)?;
            let path = format!("{}/status/{call}", vm.path());
            let permit = || (wanted == Power::Running).then(|| self.permit(&vm.node, [])).transpose();
            let error = match vm.busy_lock() {
                Some(_) => locked(vm),
                None => match self.api.run_in(permit()?, Method::POST, &path, params) {
                    Ok(outcome) => {
                        note_warnings(record, "power", &outcome);
                        return Ok(outcome);
                    }
                    Err(error) if is_ignored_shutdown(&error) => return Err(error),
                    Err(error) => error,
                },
            };
            if error.retry == Retry::Lost {
                self.let_tasks_finish(vm)?;
            }
            self.reread(vm)?;
            if self.read_power(vm)? == wanted {
                return Ok(Outcome::default());
            }
            tries.again(error)?;
        }
    }

    fn reaches(&self, vm: &mut Vm, wanted: Power, limit: Duration) -> Result<bool> {
        let backoff = Backoff::retries(limit);
        while self.read_power(vm)? != wanted {
            if !backoff.pause() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn is_ignored_shutdown(error: &Error) -> bool {
    error.says("powerdown failed") || is_paused(error)
}

fn is_paused(error: &Error) -> bool {
    error.says("paused - cannot shutdown")
}
