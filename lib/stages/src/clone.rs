//! The stage of `pve-clone`.

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::{clone_route, create, origin, own_mark};
use pvepipe_proxmox::Result;
use pvepipe_record::{Failure, Record};

use crate::execute::Executor;
use crate::existence::find_or_create;
use crate::stage::Stage;

pub struct CloneStage {
    pub adopt: bool,
}

impl Stage for CloneStage {
    fn command(&self) -> &'static str {
        "pve-clone"
    }

    fn applies_to(&self, record: &Record) -> std::result::Result<bool, Failure> {
        Ok(record.template.is_some())
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        ensure_clone(executor, record, self.adopt)?;
        Ok(())
    }
}

pub fn ensure_clone(executor: &Executor, record: &mut Record, adopt: bool) -> Result<Vm> {
    let cluster = executor.cluster;
    let vm = find_or_create(executor, record, adopt, &|record, vmid| {
        let template = cluster.template(record)?;
        let route = cluster.route(record, &template)?;
        Ok(create::clone(record, &template, &route, vmid)?)
    })?;
    let mark = own_mark(record, &vm)?;
    match origin::template_difference(record, &mark) {
        Some(difference) => record.status.add_note(difference),
        None if vm.is_new(&mark) => clone_route::check_whole(&vm, &cluster.template(record)?)?,
        None => {}
    }
    Ok(vm)
}
