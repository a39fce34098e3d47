//! Removes a VM, with its disks and its seeds.

use pvepipe_decide::model::{Mark, Vm, file_names};
use pvepipe_decide::plan::{Step, doubt, own_mark, removal};
use pvepipe_filter::say;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Error, Method, Params, Result, Retry};
use pvepipe_record::{Action, Change, Code, Delivery, Failure, Note, Power, Record};

use crate::replication::Job;
use crate::{Cluster, Found, Search, not_ours};

impl Cluster {
    /// A VM that is already gone is success, and its seeds still go.
    pub fn destroy(&self, record: &mut Record, shutdown_seconds: u32) -> Result<()> {
        let Search { found, spares } = self.search_to_be_sure(record)?;
        match found {
            Found::Ours(vm) => self.destroy_found(record, Vm { power: None, ..vm }, shutdown_seconds)?,
            Found::Unmarked(vm) => {
                return Err(not_ours(record, &vm).hint("it was left alone; to destroy it, adopt it first").into());
            }
            Found::Absent(_) => say::info(&record.label(), format_args!("is not there, in stack {}", record.stack())),
        }
        spares.into_iter().try_for_each(|spare| self.remove_spare(record, spare))?;
        self.remove_scratch(record)?;
        self.remove_seeds(record, Age::Any, &file_names::is_seed_of)?;
        let status = &mut record.status;
        if !status.dry_run {
            (status.phase, status.power, status.instance, status.address) = (None, None, None, None);
        }
        Ok(())
    }

    fn destroy_found(&self, record: &mut Record, mut vm: Vm, shutdown_seconds: u32) -> Result<()> {
        Self::report(record, &vm);
        doubt::check_to_destroy(record, &vm, &own_mark(record, &vm)?)?;
        self.check_losses(record, &vm)?;
        if vm.config.is_on("protection") {
            let failure = Failure::new(Code::Protected, format!("VM {} is protected", vm.vmid));
            return Err(failure
                .hint(format!("if it really should go, first run on {}: qm set {} --protection 0", vm.node, vm.vmid))
                .into());
        }
        let is_in_ha = self.survey(Age::Any)?.guests.get(&vm.vmid).is_some_and(|guest| guest.is_in_ha);
        self.note_replicas(record, &vm);
        let will_stop = self.read_power(&mut vm)? == Power::Running && !record.status.dry_run;
        if will_stop {
            self.require_quorum(record, &mut vm)?;
        }
        self.shut_down(record, &mut vm, shutdown_seconds)?;
        if will_stop {
            self.reread(&mut vm)?;
            self.check_losses(record, &vm)?;
        }
        let step = removal::of_vm(&vm, is_in_ha);
        if !record.status.dry_run {
            self.delete(record, vm)?;
        }
        step.report_changes(&mut record.status);
        step.notes.into_iter().for_each(|note| record.status.add_note(note));
        Ok(())
    }

    /// Nothing goes that the confirmed plan did not show, or that another VM has attached.
    fn check_losses(&self, record: &mut Record, vm: &Vm) -> Result<()> {
        let stakes = removal::stakes(vm, &own_mark(record, vm)?);
        record.status.put_at_stake(stakes)?;
        for (key, drive) in removal::volumes(vm) {
            if let Some(borrower) = self.borrowers(&vm.node, drive.volume(), Age::Any)?.first() {
                let message =
                    format!("VM {borrower} has {} attached, which would go with VM {}", drive.volume(), vm.vmid);
                let hint = format!(
                    "detach it from VM {borrower}. For that VM to keep it, then: qm disk move {} {key} --target-vmid {borrower}",
                    vm.vmid
                );
                return Err(Failure::new(Code::Conflict, message).hint(hint).into());
            }
        }
        Ok(())
    }

    /// Without quorum a shutdown works, and cannot be undone.
    fn require_quorum(&self, record: &Record, vm: &mut Vm) -> Result<()> {
        let mut tries = self.tries();
        while let Err(error) = self.prove_quorum(vm) {
            tries.again(error)?;
            self.reread(vm)?;
            own_mark(record, vm)?;
        }
        Ok(())
    }

    /// Proxmox drops a destroyed VM's replication jobs, and leaves what they had copied.
    fn note_replicas(&self, record: &mut Record, vm: &Vm) {
        // Only a note rests on this list, so failing to read it must not stop the VM's removal.
        for Job { id, target, .. } in self.replication_jobs(vm.vmid).unwrap_or_default() {
            let note = Note::new("vm", format!("its replication job {id} goes too, but its replicas stay on {target}"));
            let hint = format!("afterwards, on {target}: pvesm list STORAGE --vmid {}, then pvesm free each", vm.vmid);
            record.status.add_note(note.hint(hint));
        }
    }

    /// Removes a VM that has never been started. Marking it by digest first keeps any other run from starting it.
    pub(crate) fn remove_spare(&self, record: &mut Record, mut vm: Vm) -> Result<()> {
        let mut own = Record { status: Default::default(), ..record.clone() };
        own.status.dry_run = record.status.dry_run;
        vm.power = None;
        let marked =
            self.converge(&mut own, &mut vm, &|record, vm| match vm.mark_for(record).filter(|mark| vm.is_new(mark)) {
                Some(mark) => Ok(Step::marking(vm, &Mark { spare: true, ..mark })),
                None => Err(Failure::new(Code::Conflict, format!("VM {} was started meanwhile", vm.vmid))),
            });
        marked.map_err(|error| if error.failure.code == Code::Conflict { error.retry(Retry::Stale) } else { error })?;
        let (vmid, has_seed) =
            (vm.vmid, vm.config.iter().any(|(_, value)| file_names::is_seed_for(record, vm.vmid, value)));
        if !record.status.dry_run {
            // Marking it has used up the digest that `delete` needs.
            if let Some(vm) = self.read(&vm.node, vmid)?.filter(|again| again.config.uuid() == vm.config.uuid()) {
                self.delete(record, vm)?;
            }
        }
        record
            .status
            .add_change(Change::new(Action::Remove, "vm").from(format!("VM {vmid}, a spare that was never started")));
        if has_seed {
            self.remove_seeds(record, Age::fresh(), &|record, volume| file_names::is_seed_for(record, vmid, volume))
        } else {
            Ok(())
        }
    }

    /// `purge` takes the VM out of HA and backup jobs, without which Proxmox may refuse.
    fn delete(&self, record: &mut Record, mut vm: Vm) -> Result<()> {
        say::info(&record.label(), format_args!("destroying VM {}", vm.vmid));
        let mut tries = self.tries();
        loop {
            let destroy = |()| self.api.run(Method::DELETE, &vm.path(), &Params::from([("purge".into(), "1".into())]));
            let outcome = self.prove_quorum(&vm).and_then(destroy);
            let error: Error = match outcome {
                Ok(outcome) => {
                    let leftover =
                        |warning: String| Note::new("vm", format!("Proxmox left something behind: {warning}"));
                    outcome.warnings.into_iter().for_each(|warning| record.status.add_note(leftover(warning)));
                    return Ok(());
                }
                Err(error) => error,
            };
            if error.retry == Retry::Lost {
                self.let_tasks_finish(&vm)?;
            }
            // VMIDs are reused, so a second call could hit this VM's successor.
            let is_ours = |again: &Vm| again.mark_for(record).is_some();
            let is_same =
                |again: &Vm| again.config.uuid() == vm.config.uuid() && (vm.config.uuid().is_some() || is_ours(again));
            let Some(again) = self.read_settled(&vm.node, vm.vmid, |_| false)?.filter(is_same) else { return Ok(()) };
            if !is_ours(&again) {
                return Err(
                    Failure::new(Code::Conflict, format!("VM {} lost its mark meanwhile, and stays", vm.vmid)).into()
                );
            }
            tries.again(error)?;
            vm = again;
        }
    }

    /// A seed stays behind when its VM migrates, so every node is searched.
    fn remove_seeds(&self, record: &mut Record, age: Age, is_doomed: &dyn Fn(&Record, &str) -> bool) -> Result<()> {
        let survey = self.survey(Age::Any)?;
        let mut searched = Vec::new();
        for node in survey.online_nodes() {
            let storages = self.storages(node)?;
            for (content, storage) in ["iso", "snippets"]
                .into_iter()
                .flat_map(|content| storages.holding(content).map(move |storage| (content, storage)))
            {
                let place = (self.storage_key(node, &storage.id)?, content);
                if !searched.contains(&place) {
                    searched.push(place);
                    for file in self.files(node, &storage.id, content, age)?.iter() {
                        if is_doomed(record, &file.volume) {
                            self.remove_seed(record, node, &file.volume)?;
                        }
                    }
                }
            }
        }
        if record.delivery().is_some_and(|delivery| delivery != Delivery::Native) {
            for node in survey.nodes.keys().filter(|node| !survey.is_online(node)) {
                record.status.add_note(Note::new("seed", format!("{node} is offline, and was not searched for seeds")));
            }
        }
        Ok(())
    }
}
