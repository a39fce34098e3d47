//! The stage of `pve-vm ensure`.

use pvepipe_cluster::status;
use pvepipe_decide::plan::create::{self, CreateRequest};
use pvepipe_decide::plan::settings;
use pvepipe_proxmox::Result;
use pvepipe_record::{Code, Failure, Record};

use crate::execute::Executor;
use crate::existence::find_or_create;
use crate::stage::Stage;

pub struct EnsureStage {
    pub adopt: bool,
}

impl Stage for EnsureStage {
    fn command(&self) -> &'static str {
        "pve-vm ensure"
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let mut vm = find_or_create(executor, record, self.adopt, &plan_blank_vm)?;
        if status::is_left_to_a_roll(record, &vm) {
            return Ok(());
        }
        executor.converge(record, &mut vm, &settings::step)
    }
}

fn plan_blank_vm(record: &Record, vmid: u32) -> Result<CreateRequest> {
    if record.template.is_some() {
        let message = format!("{} has a template, and has not been cloned yet", record.label());
        return Err(Failure::new(Code::NoSuchVm, message).hint("pass the record through pve-clone first").into());
    }
    Ok(create::blank(record, vmid)?)
}
