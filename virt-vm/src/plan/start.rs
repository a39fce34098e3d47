//! Starts a domain. The mark says `starting` before it does, so that no later run seeds it again.

use pvepipe_record::{Action, Change, Code, Failure, Note, Phase, Record};

use super::{Plan, virsh, write_mark};
use crate::host::Host;
use crate::mark::Mark;

pub fn start(host: &Host, record: &Record, first_boot_only: bool) -> Result<Plan, Failure> {
    let mut plan = Plan { running: true, ..Plan::default() };
    let change = Change::new(Action::Start, "power").from("stopped").to("running");
    let dry_run = record.status.dry_run;
    let Some((domain, mark)) = host.domain(record.stack(), record.name()?)? else {
        if dry_run && record.status.has(Action::Create) {
            plan.add(change, [virsh(&["start", record.name()?])]);
            return Ok(plan);
        }
        return Err(
            Failure::new(Code::NoSuchVm, "libvirt has no such domain").hint("make it first, with `virt-vm ensure`")
        );
    };
    let in_phase = |phase| Mark { phase, ..mark.clone() };
    let done = (mark.phase != Phase::Done).then(|| write_mark(&in_phase(Phase::Done)));
    if domain.live.is_some() {
        plan.add(Change::set("mark", None, "done"), done);
    } else if first_boot_only && mark.phase == Phase::Done {
        plan.running = false;
        plan.notes
            .push(Note::new("power", "it was stopped, and stays so").hint(format!("`virsh start {}`", domain.name)));
    } else if mark.phase == Phase::New && mark.first_boot.is_none() && !dry_run {
        return Err(
            Failure::new(Code::Unfinished, "its disks or its seed are not complete").hint("run `virt-vm ensure` first")
        );
    } else {
        let starting = (mark.phase == Phase::New).then(|| write_mark(&in_phase(Phase::Starting)));
        plan.add(change, starting.into_iter().chain([virsh(&["start", &domain.uuid])]).chain(done));
    }
    Ok(Plan { mark: Some(in_phase(Phase::Done)), ..plan })
}
