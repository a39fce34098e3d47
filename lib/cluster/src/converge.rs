//! The one loop through which every config write goes.

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::{Planner, Step, Write, ownership, predict_all};
use pvepipe_filter::say;
use pvepipe_proxmox::{Error, Method, Params, Result, Retry};
use pvepipe_record::{Action, Code, Failure, Record};

use crate::Cluster;
use crate::quorum::without_digest;
use crate::read::locked;
use crate::status::{note_warnings, to_preview};

impl Cluster {
    /// Writes what `planner` asks for until it asks for no more. Each write carries the digest of the read that it was
    /// decided on, so nobody's edit is overwritten, and a write that is sent twice takes effect once.
    pub fn converge(&self, record: &mut Record, vm: &mut Vm, planner: Planner) -> Result<()> {
        let (mut tries, mut done) = (self.tries(), Vec::new());
        // A write that has just succeeded proves the quorum for the next.
        let mut has_quorum = false;
        loop {
            let step = planner(record, vm)?;
            let Some(planned) = &step.write else {
                step.notes.into_iter().for_each(|note| record.status.add_note(note));
                break;
            };
            if vm.power.is_none() {
                self.read_power(vm)?;
                continue;
            }
            if record.status.dry_run {
                predict_all(record, vm, planner)?;
                record.status.preview = Some(to_preview(vm));
                break;
            }
            if vm.config.in_force("digest").is_none() {
                self.reread_config(vm)?;
                if vm.config.in_force("digest").is_none() {
                    tries.again(without_digest(vm))?;
                }
                continue;
            }
            // A resize that leaves `size=` as it was has found the volume large enough already.
            let write = &if done.contains(planned) { planned.as_remeasurement(vm) } else { planned.clone() };
            if done.iter().filter(|earlier| *earlier == write).count() > 1 {
                let message = format!("VM {} does not keep what is written to it: {write:?}", vm.vmid);
                return Err(Failure::new(Code::Conflict, message).into());
            }
            if !has_quorum
                && write.changes_volumes(vm)
                && let Err(error) = self.prove_quorum(vm)
            {
                tries.again(error)?;
                self.reread(vm)?;
                continue;
            }
            let outcome = self.write(record, vm, &step, write).or_else(unless_too_large);
            has_quorum = outcome.is_ok();
            if let Err(error) = outcome {
                let is_lost = error.retry == Retry::Lost;
                if error.retry == Retry::Locked && !tries.has_met_a_lock() {
                    say::info(&record.label(), format_args!("waiting: {}", error.failure));
                }
                tries.again(error)?;
                if is_lost {
                    step.report_changes(&mut record.status);
                    self.let_tasks_finish(vm)?;
                }
                self.reread(vm)?;
                continue;
            }
            step.report_changes(&mut record.status);
            tries = self.tries();
            done.push(write.clone());
            // A prediction is enough to see that nothing is left to do, but only Proxmox knows sizes, and what it holds
            // as pending.
            write.predict(vm);
            if matches!(planned, Write::Resize { .. }) || (vm.is_running() && !step.changes.is_empty()) {
                self.reread_config(vm)?;
            }
        }
        Self::report(record, vm);
        Ok(())
    }

    fn write(&self, record: &mut Record, vm: &Vm, step: &Step, write: &Write) -> Result<()> {
        if vm.config.lock().is_some() {
            return Err(locked(vm));
        }
        let mut params = Params::from_iter(vm.config.in_force("digest").map(|digest| ("digest".into(), digest.into())));
        let allocations = write.allocations();
        let (method, call) = match write {
            Write::Resize { slot, gib } => {
                params.extend([("disk".into(), slot.to_string()), ("size".into(), format!("{gib}G"))]);
                (Method::PUT, "resize")
            }
            Write::Config(settings) => {
                let deleted: Vec<_> =
                    settings.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| key.as_str()).collect();
                params.extend((!deleted.is_empty()).then(|| ("delete".into(), deleted.join(","))));
                params.extend(settings.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
                // A PUT is quicker, but gives up after 30 s. Making or freeing a volume can take longer than that.
                (if write.changes_volumes(vm) { Method::POST } else { Method::PUT }, "config")
            }
        };
        let imports = allocations.iter().filter(|drive| drive.0.get("import-from").is_some());
        let heavy: Vec<_> = imports.filter_map(|drive| drive.storage()).collect();
        let permit = if heavy.is_empty() { None } else { Some(self.permit(&vm.node, heavy)?) };
        if !step.changes.is_empty() {
            let settings: Vec<_> = step.changes.iter().map(|change| change.setting.as_str()).collect();
            let doing = match (write, step.changes[0].action) {
                (Write::Resize { .. }, _) => "growing",
                (_, Action::Allocate) => "making",
                (_, Action::Remove) => "removing",
                _ => "setting",
            };
            say::info(&record.label(), format_args!("{doing} {}", settings.join(", ")));
        }
        let outcome = self.api.run_in(permit, method, &format!("{}/{call}", vm.path()), &params);
        note_warnings(record, "vm", &outcome.map_err(|error| just_made(record, vm, error))?);
        Ok(())
    }

    /// Writes a VM's description, without waiting for a lock or trying again.
    pub fn describe_once(&self, vm: &Vm, description: &str) -> Result<()> {
        let digest = vm.config.in_force("digest").ok_or_else(|| without_digest(vm))?;
        let params = Params::from([("description".into(), description.into()), ("digest".into(), digest.into())]);
        self.api.run(Method::PUT, &format!("{}/config", vm.path()), &params).map(drop)
    }

    /// Keeps a VM's mark and tags in order. Given the VM as it was `found`, adopts it.
    pub(crate) fn belong(&self, record: &mut Record, vm: &mut Vm, found: Option<&Vm>) -> Result<()> {
        let mut attempt = |record: &mut Record, tag_refused| {
            self.converge(record, vm, &|record, vm| match found {
                Some(found) => ownership::adoption(record, found, vm, tag_refused),
                None => ownership::step(record, vm, tag_refused),
            })
        };
        let outcome = match attempt(record, false) {
            // The stack tag is only an index, so a policy against it must not stop the VM.
            Err(error) if error.says("for modifying tag") && error.says("pvepipe-") => {
                say::warn(&record.label(), "the datacenter's tag policy refuses the stack tag; going on without it");
                attempt(record, true)
            }
            other => other,
        };
        outcome.map_err(with_tag_policy_hint)
    }
}

/// The role that we print does not help here, as it never grants so much.
fn with_tag_policy_hint(mut error: Error) -> Error {
    if error.says("for modifying tag") {
        let hint = "the datacenter's tag policy refuses this tag. Take it out of the record; or allow it under \
            Datacenter > Options, in User Tag Access and Registered Tags; or set it on the VM as an administrator";
        error.failure = error.failure.hint(hint);
    }
    error
}

fn unless_too_large(error: Error) -> Result<()> {
    if error.says("shrinking disks is not supported") { Ok(()) } else { Err(error) }
}

/// On NFS, another node may not see a new volume for a moment.
fn just_made(record: &Record, vm: &Vm, error: Error) -> Error {
    let is_new = vm.mark_for(record).is_some_and(|mark| vm.is_new(&mark));
    let lags = is_new && error.says("does not exist") && error.says(&format!("vm-{}-", vm.vmid));
    if lags { error.retry(Retry::Transient) } else { error }
}
