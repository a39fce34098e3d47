//! Writes to a VM's config, until its planner asks for no more.
//!
//! Each write carries the digest of the read that decided it. So nobody's edit is overwritten, and a write that is sent
//! twice takes effect once.

use pvepipe_cluster::{Cluster, locked, status};
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::ha;
use pvepipe_decide::plan::needs::{self, Need};
use pvepipe_decide::plan::{MOST_WRITES, Planner, Step, Write};
use pvepipe_filter::say;
use pvepipe_proxmox::{Complaint, Error, Method, Params, Result, Retry, Tries};
use pvepipe_record::{Action, Code, Failure, Record};

use super::executor::{Executor, Operation, note_warnings};
use super::quorum::{prove_quorum, without_digest};

impl Executor<'_> {
    pub fn converge(&self, record: &mut Record, vm: &mut Vm, planner: Planner) -> Result<()> {
        let mut attempts = Attempts { tries: self.cluster.tries(), done: Vec::new(), has_quorum: false };
        while attempts.done.len() < MOST_WRITES {
            let step = planner(record, vm)?;
            let Some(write) = &step.write else {
                step.report_what_remains(&mut record.status);
                status::update(record, vm);
                return Ok(());
            };
            // What may be written depends on whether the VM runs, so the planner is asked again once that is known.
            if vm.power.is_none() {
                self.cluster.read_power(vm)?;
                continue;
            }
            self.perform(record, Configure { vm, step: &step, write, attempts: &mut attempts })?;
        }
        Err(Failure::new(Code::Conflict, format!("the settings of VM {} do not settle", vm.vmid)).into())
    }
}

struct Attempts {
    tries: Tries,
    done: Vec<Write>,
    /// A write that has just succeeded proves the quorum for the next.
    has_quorum: bool,
}

/// It either makes its write, or leaves a newer reading in `vm` for the planner to decide on again.
struct Configure<'a> {
    vm: &'a mut Vm,
    step: &'a Step,
    write: &'a Write,
    attempts: &'a mut Attempts,
}

impl Operation for Configure<'_> {
    type Output = ();

    fn needs(&self, record: &Record) -> Vec<Need> {
        [needs::of_write(self.vm, self.write), ha::needs_of_new_disks(record, self.write.allocations())].concat()
    }

    fn predict(mut self, record: &mut Record) {
        self.count_as_done(record, self.write.clone());
        status::set_preview(record, self.vm);
    }

    fn send(mut self, cluster: &Cluster, record: &mut Record) -> Result<()> {
        if !has_digest(self.vm) {
            return self.read_for_a_digest(cluster);
        }
        let write = self.write_to_send()?;
        if !self.attempts.has_quorum
            && write.changes_volumes(self.vm)
            && let Err(error) = prove_quorum(cluster, self.vm)
        {
            self.attempts.tries.again(error)?;
            return cluster.reread(self.vm);
        }
        match self.call(cluster, record, &write) {
            // The volume is larger than its line says, and so large enough.
            Err(error) if error.is(Complaint::CannotShrink) => {}
            Err(error) => return self.recover(cluster, record, error),
            Ok(()) => {}
        }
        self.count_as_done(record, write);
        self.attempts.tries = cluster.tries();
        // A prediction is enough to see that nothing is left to do. But only Proxmox knows a volume's size, and which
        // changes a running VM has to wait for.
        let may_be_pending = self.vm.is_running() && !self.step.changes.is_empty();
        if matches!(self.write, Write::Resize { .. }) || may_be_pending {
            cluster.reread_config(self.vm)?;
        }
        Ok(())
    }
}

impl Configure<'_> {
    fn count_as_done(&mut self, record: &mut Record, write: Write) {
        self.step.report_changes(&mut record.status);
        write.predict(self.vm);
        self.attempts.done.push(write);
        self.attempts.has_quorum = true;
    }

    fn read_for_a_digest(self, cluster: &Cluster) -> Result<()> {
        cluster.reread_config(self.vm)?;
        if has_digest(self.vm) { Ok(()) } else { self.attempts.tries.again(without_digest(self.vm)) }
    }

    fn write_to_send(&self) -> Result<Write> {
        let done = &self.attempts.done;
        // A resize that is asked for again has left `size=` as it was, because the volume was large enough already.
        let write = if done.contains(self.write) { self.write.as_remeasurement(self.vm) } else { self.write.clone() };
        if done.iter().filter(|earlier| **earlier == write).count() > 1 {
            let message = format!("VM {} does not keep what is written to it: {write:?}", self.vm.vmid);
            return Err(Failure::new(Code::Conflict, message).into());
        }
        Ok(write)
    }

    fn call(&self, cluster: &Cluster, record: &mut Record, write: &Write) -> Result<()> {
        let vm = &*self.vm;
        if vm.config.lock().is_some() {
            return Err(locked(vm));
        }
        let (method, path, params) = request(vm, write);
        let allocations = write.allocations();
        let imports = allocations.iter().filter(|drive| drive.0.get("import-from").is_some());
        let storages: Vec<_> = imports.filter_map(|drive| drive.storage()).collect();
        let permit = if storages.is_empty() { None } else { Some(cluster.permit(&vm.node, storages)?) };
        announce(record, self.step, write);
        let outcome = cluster.api.run_in(permit, method, &path, &params);
        let outcome = outcome.map_err(|error| allow_for_lag(record, vm, error))?;
        note_warnings(record, "vm", &outcome);
        Ok(())
    }

    fn recover(self, cluster: &Cluster, record: &mut Record, error: Error) -> Result<()> {
        self.attempts.has_quorum = false;
        let is_lost = error.retry == Retry::Lost;
        if error.retry == Retry::Locked && !self.attempts.tries.has_met_a_lock() {
            say::info(&record.label(), format_args!("waiting: {}", error.failure));
        }
        self.attempts.tries.again(error)?;
        // If the write has arrived, the planner will not ask for it again, so it must be reported now.
        if is_lost {
            self.step.report_changes(&mut record.status);
            cluster.let_tasks_finish(self.vm)?;
        }
        cluster.reread(self.vm)
    }
}

fn has_digest(vm: &Vm) -> bool {
    vm.config.in_force("digest").is_some()
}

fn request(vm: &Vm, write: &Write) -> (Method, String, Params) {
    let mut params = Params::from_iter(vm.config.in_force("digest").map(|digest| ("digest".into(), digest.into())));
    match write {
        Write::Resize { slot, gib } => {
            params.insert("disk".into(), slot.to_string());
            params.insert("size".into(), format!("{gib}G"));
            (Method::PUT, format!("{}/resize", vm.path()), params)
        }
        Write::Config(settings) => {
            let deleted = settings.iter().filter(|(_, value)| value.is_none());
            let deleted: Vec<_> = deleted.map(|(key, _)| key.as_str()).collect();
            params.extend((!deleted.is_empty()).then(|| ("delete".into(), deleted.join(","))));
            params.extend(settings.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
            // A PUT is quicker, but gives up after 30 s. Making or freeing a volume can take longer than that.
            let method = if write.changes_volumes(vm) { Method::POST } else { Method::PUT };
            (method, format!("{}/config", vm.path()), params)
        }
    }
}

fn announce(record: &Record, step: &Step, write: &Write) {
    let Some(first) = step.changes.first() else { return };
    let doing = match (write, first.action) {
        (Write::Resize { .. }, _) => "growing",
        (_, Action::Allocate) => "making",
        (_, Action::Remove) => "removing",
        _ => "setting",
    };
    let settings: Vec<_> = step.changes.iter().map(|change| change.setting.as_str()).collect();
    say::info(&record.label(), format_args!("{doing} {}", settings.join(", ")));
}

/// On NFS, another node may not see a new volume for a moment.
fn allow_for_lag(record: &Record, vm: &Vm, error: Error) -> Error {
    let is_new = vm.mark_for(record).is_some_and(|mark| vm.is_new(&mark));
    if is_new && error.is(Complaint::VolumeMissing(vm.vmid)) { error.retry(Retry::Transient) } else { error }
}
