//! The stage of `pve-vm template`.

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::{first_start, own_mark};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::{Action, Change, Code, Failure, Phase, Power, Record};

use crate::execute::{Executor, FinishTemplate, MakeTemplate};
use crate::stage::Stage;
use crate::twins;

pub struct TemplateStage;

impl Stage for TemplateStage {
    fn command(&self) -> &'static str {
        "pve-vm template"
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let mut vm = executor.cluster.locate(record)?;
        if !vm.is_template() {
            check(executor, record, &mut vm)?;
            executor.perform(record, MakeTemplate { vm: &mut vm })?;
            record.status.add_change(Change::new(Action::Template, "vm"));
        } else if own_mark(record, &vm)?.phase != Phase::Done {
            executor.perform(record, FinishTemplate { vm: &vm })?;
            record.status.add_change(Change::set("mark", None, "is a template"));
        }
        executor.converge(record, &mut vm, &first_start::finish)
    }
}

fn check(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    if own_mark(record, vm)?.phase == Phase::New {
        twins::resolve(executor, record, vm, Age::fresh())?;
        first_start::check_ready(record, vm, &own_mark(record, vm)?)?;
    }
    if executor.cluster.power(vm)? == Power::Running {
        let failure = Failure::new(Code::Refused, format!("VM {} is running, and cannot become a template", vm.vmid));
        return Err(failure.hint("pass the record through `pve-vm stop` first").into());
    }
    // Proxmox would convert that volume too.
    if let Some((slot, what)) = vm.config.disks().find_map(|(slot, drive)| Some((slot, drive.foreign_to(vm.vmid)?))) {
        let message = format!("VM {} cannot become a template: {slot} holds {what}", vm.vmid);
        let hint = format!("detach it first: qm set {} --delete {slot}", vm.vmid);
        return Err(Failure::new(Code::Refused, message).hint(hint).into());
    }
    Ok(())
}
