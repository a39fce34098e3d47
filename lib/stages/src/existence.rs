//! Makes sure that a record's VM exists, once, on its node.

use pvepipe_cluster::{Cluster, Found, Search, not_ours, status};
use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::create::CreateRequest;
use pvepipe_decide::plan::difference::{Difference, Remedy};
use pvepipe_decide::plan::{Step, clone_route, drift, origin, own_mark, seed};
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Complaint, Error, Result, Retry};
use pvepipe_record::{Action, Change, Code, Failure, Record};

use crate::execute::{Create, Executor, Migrate};
use crate::{leftovers, ownership, spare};

/// A VMID that is refused this often, while no listing shows who has it, is a hidden guest's.
const MOST_REFUSALS: usize = 5;

/// Gives the request that makes a record's VM with a given VMID.
pub type PlanCreation<'a> = &'a dyn Fn(&Record, u32) -> Result<CreateRequest>;

pub fn find_or_create(executor: &Executor, record: &mut Record, adopt: bool, plan: PlanCreation) -> Result<Vm> {
    let mut vm = match executor.cluster.hinted(record, true)? {
        Some(vm) => vm,
        None => search_or_create(executor, record, adopt, plan)?,
    };
    status::update(record, &vm);
    if status::is_left_to_a_roll(record, &vm) {
        return Ok(vm);
    }
    ownership::ensure_mark_and_tags(executor, record, &mut vm)?;
    bring_to_its_node(executor, record, &mut vm)?;
    gain_parts(executor, record, &mut vm);
    let is_in_ha = !record.allows_node(&vm.node) && executor.cluster.is_placed_by_ha(record, &vm)?;
    record.status.add_notes(origin::node_note(record, &vm, is_in_ha));
    let pool = pool_difference(executor.cluster, record, &vm)?;
    let differences = [origin::vmid_difference(record, &vm), origin::rollback_difference(record, &vm), pool];
    record.status.add_notes(differences.into_iter().flatten());
    Ok(vm)
}

/// A mark from an earlier release gains a hash for each part of the first boot. Nobody asked for that, so it is no change,
/// and a login or a moment that does not allow it is no failure.
fn gain_parts(executor: &Executor, record: &mut Record, vm: &mut Vm) {
    let planner =
        |record: &Record, vm: &Vm| Ok(Step::marking(vm, &drift::with_parts(record, vm, own_mark(record, vm)?)));
    if vm.config.lock().is_none() && planner(record, vm).is_ok_and(|step: Step| step.write.is_some()) {
        let _ = executor.needing_only(|_| false, |executor| executor.converge(record, vm, &planner));
    }
}

/// All runs try the same VMID, and Proxmox lets one of them have it. The others look again, and find it theirs too.
fn search_or_create(executor: &Executor, record: &mut Record, adopt: bool, plan: PlanCreation) -> Result<Vm> {
    let cluster = executor.cluster;
    cluster.prepare_to_search();
    let mut age = Age::Any;
    let mut tries = cluster.tries();
    let mut refused = Vec::new();
    loop {
        let Search { found, spares } = cluster.search(record, age)?;
        let obstacle = match found {
            // The survey's word on power may be old by now.
            Found::Ours(vm) => return Ok(Vm { power: None, ..vm }),
            Found::Unmarked(vm) if adopt => return ownership::adopt(executor, record, vm),
            Found::Unmarked(vm) => return Err(not_ours(record, &vm).into()),
            // A dry run would find them again however often it looked.
            Found::Absent(_) if !spares.is_empty() && !record.status.dry_run => {
                let message = format!("VM {} is still listed after its removal", spares[0].vmid);
                spare::remove_all(executor, record, spares)?;
                Error::from(Failure::new(Code::Conflict, message)).retry(Retry::Stale)
            }
            Found::Absent(vmid) => {
                let vmid = vmid?;
                match create(executor, record, vmid, plan) {
                    Ok(vm) => return Ok(vm),
                    // The VM may be newer than the survey that was at hand.
                    Err(error) if error.failure.code == Code::NoSuchVm && matches!(age, Age::Any) => {
                        error.retry(Retry::Stale)
                    }
                    Err(error) if error.is(Complaint::VmidTaken(vmid)) => {
                        refused.push(vmid);
                        require_no_hidden_guest(record, vmid, &refused)?;
                        error.retry(Retry::Stale)
                    }
                    Err(error) => error,
                }
            }
        };
        tries.again(obstacle)?;
        age = Age::fresh();
    }
}

fn create(executor: &Executor, record: &mut Record, vmid: u32, plan: PlanCreation) -> Result<Vm> {
    executor.cluster.survey(Age::Any)?.require_online(record.node()?)?;
    let request = plan(record, vmid)?;
    executor.perform(record, Create(request))
}

fn require_no_hidden_guest(record: &Record, vmid: u32, refused: &[u32]) -> Result<()> {
    if refused.iter().filter(|earlier| **earlier == vmid).count() <= MOST_REFUSALS {
        return Ok(());
    }
    let message =
        format!("VMID {vmid} is taken by a guest that this login cannot see, which could be {}", record.label());
    Err(Failure::new(Code::Forbidden, message).hint(format!("grant VM.Audit on /vms/{vmid}")).into())
}

/// Migrates a VM that has never been started. One that has is followed instead.
fn bring_to_its_node(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    let cluster = executor.cluster;
    let mut tries = cluster.tries();
    while let Some(target) = record.chosen_node().filter(|node| *node != vm.node).map(str::to_owned) {
        cluster.power(vm)?;
        if !vm.is_new(&own_mark(record, vm)?) {
            break;
        }
        cluster.listing(Age::Any)?.require_online(&target)?;
        remove_seed(executor, record, vm)?;
        let change = Change::new(Action::Migrate, "node").from(&vm.node).to(&target);
        let storages = &clone_route::storage_map(record, vm, &*cluster.storages(&vm.node)?).into_iter().collect();
        executor.perform(record, Migrate { vm, target: &target, storages, needs: Vec::new(), tries: &mut tries })?;
        if vm.node == target {
            record.status.add_change(change);
        }
    }
    status::update(record, vm);
    Ok(())
}

/// A seed on a node's own storage would hold the VM there. `pve-seed` makes another once it has moved.
fn remove_seed(executor: &Executor, record: &mut Record, vm: &mut Vm) -> Result<()> {
    let Some((_, volume)) = seed::attached(record, vm) else { return Ok(()) };
    executor.converge(record, vm, &|record, vm| {
        let mut step = Step::default();
        if vm.is_new(&own_mark(record, vm)?)
            && let Some((slot, _)) = seed::attached(record, vm)
        {
            step.delete(slot);
        }
        Ok(step)
    })?;
    if seed::attached(record, vm).is_some() {
        return Ok(());
    }
    leftovers::remove_seed(executor, record, &vm.node, &volume)
}

fn pool_difference(cluster: &Cluster, record: &Record, vm: &Vm) -> Result<Option<Difference>> {
    let (Some(wanted), Some(true)) = (&record.pool, cluster.is_in_another_pool(record, vm.vmid)?) else {
        return Ok(None);
    };
    let difference = Difference::new("pool", "the VM is not in its pool, and is left so", Remedy::Sync);
    Ok(Some(difference.values(cluster.pool_of(vm.vmid)?.as_deref(), wanted)))
}
