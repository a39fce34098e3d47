//! The stage of `pve-vm stop`.

use pvepipe_cluster::status;
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::{doubt, first_start, own_mark};
use pvepipe_proxmox::Result;
use pvepipe_record::{Action, Change, Phase, Power, Record};

use crate::execute::{Executor, ShutDown};
use crate::stage::Stage;

/// How long a guest gets to shut down before it is stopped, unless the user says otherwise.
pub const SHUTDOWN_SECONDS: u32 = 120;

pub struct StopStage {
    pub seconds: u32,
}

impl Stage for StopStage {
    fn command(&self) -> &'static str {
        "pve-vm stop"
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        let mut vm = executor.cluster.locate(record)?;
        let mark = own_mark(record, &vm)?;
        doubt::check_to_stop(record, &vm, &mark)?;
        // If somebody else started it, this is the last chance to learn that it has booted.
        if mark.phase != Phase::Done && executor.cluster.read_power(&mut vm)? == Power::Running {
            executor.converge(record, &mut vm, &first_start::finish)?;
        }
        shut_down(executor, record, &mut vm, self.seconds, true)
    }
}

pub fn shut_down(
    executor: &Executor,
    record: &mut Record,
    vm: &mut Vm,
    seconds: u32,
    may_start_next: bool,
) -> Result<()> {
    if executor.cluster.power(vm)? == Power::Running {
        executor.perform(record, ShutDown { vm, seconds, may_start_next })?;
        vm.power = Some(Power::Stopped);
        record.status.add_change(Change::new(Action::Stop, "power").from("running").to("stopped"));
    }
    status::update(record, vm);
    Ok(())
}
