//! Turns a VM into a template.

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::{first_start, own_mark};
use pvepipe_filter::say;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Method, Params, Result};
use pvepipe_record::{Action, Change, Code, Failure, Phase, Power, Record};

use crate::Cluster;
use crate::status::note_warnings;

impl Cluster {
    pub fn make_template(&self, record: &mut Record) -> Result<()> {
        let mut vm = self.locate(record)?;
        if !vm.is_template() {
            self.convert(record, &mut vm)?;
            record.status.add_change(Change::new(Action::Template, "vm"));
        } else if own_mark(record, &vm)?.phase != Phase::Done {
            self.convert_left_over_disks(record, &vm)?;
            record.status.add_change(Change::set("mark", None, "is a template"));
        }
        self.converge(record, &mut vm, &first_start::finish)
    }

    fn convert(&self, record: &mut Record, vm: &mut Vm) -> Result<()> {
        if own_mark(record, vm)?.phase == Phase::New {
            self.be_the_only_one(record, vm, Age::fresh())?;
            first_start::check_ready(record, vm, &own_mark(record, vm)?)?;
        }
        if self.power(vm)? == Power::Running {
            let failure =
                Failure::new(Code::Refused, format!("VM {} is running, and cannot become a template", vm.vmid));
            return Err(failure.hint("pass the record through `pve-vm stop` first").into());
        }
        // Proxmox would convert that volume too.
        if let Some((slot, what)) = vm.config.disks().find_map(|(slot, drive)| Some((slot, drive.foreign_to(vm.vmid)?)))
        {
            let failure =
                Failure::new(Code::Refused, format!("VM {} cannot become a template: {slot} holds {what}", vm.vmid));
            return Err(failure.hint(format!("detach it first: qm set {} --delete {slot}", vm.vmid)).into());
        }
        let mut tries = self.tries();
        while !record.status.dry_run && !vm.is_template() {
            say::info(&record.label(), "turning it into a template");
            let outcome = self.api.run(Method::POST, &format!("{}/template", vm.path()), &Params::new());
            if outcome.is_err() {
                self.let_tasks_finish(vm)?;
            }
            self.reread(vm)?;
            match outcome {
                Ok(outcome) => {
                    note_warnings(record, "vm", &outcome);
                    break;
                }
                // Proxmox sets the flag before it converts the disks, so the flag alone does not excuse a failed task.
                Err(error) if error.failure.code == Code::TaskFailed && !error.says("template to a template") => {
                    return Err(error);
                }
                Err(error) if !vm.is_template() => tries.again(error)?,
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// A conversion that failed half-way has set the flag, but left disks that no linked clone could use.
    fn convert_left_over_disks(&self, record: &Record, vm: &Vm) -> Result<()> {
        self.let_tasks_finish(vm)?;
        let (mut vm, mut tries) = (vm.clone(), self.tries());
        let slots: Vec<_> = vm.own_disks().map(|(slot, _)| slot).collect();
        for slot in slots.into_iter().filter(|_| !record.status.dry_run) {
            let params = Params::from([("disk".into(), slot.to_string())]);
            loop {
                self.reread(&mut vm)?;
                if vm.config.drive(slot).is_none_or(|drive| drive.volume().contains(&format!("base-{}-", vm.vmid))) {
                    break;
                }
                match self.api.run(Method::POST, &format!("{}/template", vm.path()), &params) {
                    Ok(_) => break,
                    Err(error) => tries.again(error)?,
                }
            }
        }
        Ok(())
    }
}
