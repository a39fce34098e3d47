//! The stage of `pve-vm start`, and the care that a first start takes.

use std::sync::Mutex;

use pvepipe_cluster::{Cluster, status};
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::difference::{Difference, Remedy};
use pvepipe_decide::plan::{first_start, own_mark};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, join};
use pvepipe_record::{Action, Change, Code, Note, Phase, Power, Record};

use crate::execute::{Executor, Start};
use crate::stage::Stage;
use crate::twins;

pub struct StartStage {
    /// Leaves a VM that has booted before as its owner left it.
    pub first_boot_only: bool,
}

impl Stage for StartStage {
    fn command(&self) -> &'static str {
        if self.first_boot_only { "pve-vm start --first-boot-only" } else { "pve-vm start" }
    }

    fn work(&self, executor: &Executor, record: &mut Record) -> Result<()> {
        // Only this start can say that this run began the first boot.
        record.status.first_boot = None;
        let arrival = Age::fresh();
        let seen_earlier = record.status.instance.clone();
        let mut vm = locate(executor.cluster, record, arrival)?;
        if vm.is_template() {
            record.status.add_note(Note::new("power", "a template cannot be started"));
            return Ok(());
        }
        if self.first_boot_only && own_mark(record, &vm)?.phase == Phase::Done {
            return note_other_power(executor.cluster, record, &vm);
        }
        if self.first_boot_only && !record.is_to_run() && executor.cluster.power(&mut vm)? == Power::Stopped {
            status::update(record, &vm);
            return Ok(());
        }
        // If an earlier stage saw this very VM, records that arrive together can share one search for twins.
        let made =
            if seen_earlier.is_some() && seen_earlier == record.status.instance { arrival } else { Age::fresh() };
        start(executor, record, &mut vm, made)
    }
}

/// Where a first start is due, its searches begin while the VM is read.
fn locate(cluster: &Cluster, record: &mut Record, arrival: Age) -> Result<Vm> {
    // One record at a time gets a thread for this. The others share its survey, and a thread each would only take memory.
    static READING_AHEAD: Mutex<()> = Mutex::new(());
    if record.status.phase != Some(Phase::New) || record.status.dry_run || !record.is_to_run() {
        return cluster.locate(record);
    }
    let locate = |record: &mut Record| cluster.locate(record).inspect(|vm| cluster.count_as_a_neighbour(vm));
    let Ok(_turn) = READING_AHEAD.try_lock() else { return locate(record) };
    let has_claims = !record.status.claims.is_empty();
    let search = || if has_claims { drop(cluster.claimed(arrival)) } else { drop(cluster.survey(arrival)) };
    join(search, || locate(record))
}

fn note_other_power(cluster: &Cluster, record: &mut Record, vm: &Vm) -> Result<()> {
    if status::is_left_to_a_roll(record, vm) {
        return Ok(());
    }
    // Only a note rests on this, so what an earlier stage saw will do, unless that was before the first start.
    if record.status.power != Some(Power::Running) || !record.is_to_run() {
        record.status.power = cluster.survey(Age::fresh())?.guests.get(&vm.vmid).and_then(|guest| guest.power);
    }
    let has_failed =
        || cluster.listing(Age::Any).map(|all| all.guests.get(&vm.vmid).is_some_and(|it| it.has_failed_in_ha));
    let reason = match (record.status.power, record.is_to_run()) {
        (Some(Power::Stopped), true) if has_failed()? => {
            let difference = Difference::new("ha", "has given up on the VM, and refuses to start it", Remedy::ByHand);
            let hint = format!(
                "correct the cause, run `ha-manager set vm:{} --state disabled` on a node, and sync 10 s later",
                vm.vmid
            );
            record.status.add_note(difference.hint(hint));
            return Ok(());
        }
        (Some(Power::Stopped), true) => "is stopped, and is left so: somebody stopped it",
        (Some(Power::Running), false) => "is running, and is left so",
        _ => return Ok(()),
    };
    let command = if record.is_to_run() { "start" } else { "stop" };
    let by_itself = format!("pve-vm list --stack {} --name {} | pve-vm {command}", record.stack(), record.label());
    record.status.add_note(Difference::new("power", reason, Remedy::Sync).hint(by_itself));
    Ok(())
}

/// The VM existed at `made`, with its addresses. The searches for twins and for rivals need a newer listing.
pub fn start(executor: &Executor, record: &mut Record, vm: &mut Vm, made: Age) -> Result<()> {
    let cluster = executor.cluster;
    let mark = own_mark(record, vm)?;
    let was_new = mark.phase == Phase::New;
    if was_new || vm.is_being_rebuilt(&mark, record) {
        cluster.require_claims_free(record, made)?;
    }
    record.status.claims.clear();
    if was_new {
        twins::resolve(executor, record, vm, made)?;
    }
    cluster.power(vm)?;
    let mark = own_mark(record, vm)?;
    if vm.is_running() && mark.phase != Phase::Done {
        record.status.add_change(Change::set("mark", None, "has booted"));
    }
    let is_first_boot = vm.awaits_first_boot(&mark, record);
    announce(executor, record, vm, is_first_boot)?;
    if !vm.is_running() {
        switch_on(executor, record, vm, is_first_boot, was_new)?;
    }
    executor.converge(record, vm, &first_start::finish)
}

fn announce(executor: &Executor, record: &mut Record, vm: &mut Vm, is_first_boot: bool) -> Result<()> {
    let unset = if is_first_boot { first_start::unset_defaults(vm) } else { Vec::new() };
    let may_set_cloud_init = unset.is_empty() || executor.cluster.permissions()?.may_set_cloud_init(record, vm.vmid);
    if !may_set_cloud_init {
        record.status.add_notes(unset);
    }
    executor.converge(record, vm, &|record, vm| first_start::announce(record, vm, may_set_cloud_init))
}

fn switch_on(executor: &Executor, record: &mut Record, vm: &mut Vm, is_first_boot: bool, was_new: bool) -> Result<()> {
    if let Err(error) = executor.perform(record, Start { vm, is_first_boot }) {
        let was_refused = matches!(error.failure.code, Code::TaskFailed | Code::Refused | Code::Forbidden);
        if was_new && was_refused {
            vm.power = None;
            // Failing to take the mark back must not hide why the start failed.
            let _ = executor.converge(record, vm, &first_start::retract);
        }
        return Err(error);
    }
    vm.power = Some(Power::Running);
    record.status.add_change(Change::new(Action::Start, "power").from("stopped").to("running"));
    // A start applies pending changes, so the config must be read again before it is written.
    vm.config.current.remove("digest");
    Ok(())
}
