//! Makes sure that a record's VM exists, once, on its node.

use pvepipe_decide::model::Vm;
use pvepipe_decide::plan::create::{self, CreateRequest};
use pvepipe_decide::plan::{Step, clone_route, origin, own_mark, seed};
use pvepipe_filter::say;
use pvepipe_proxmox::shared::Age;
use pvepipe_proxmox::{Error, Method, Params, Result, Retry};
use pvepipe_record::{Action, Change, Code, Failure, Note, Power, Record};

use crate::status::{note_warnings, to_preview};
use crate::{Cluster, Found, Search, not_ours};

/// The call that creates a VM with a given VMID.
pub(crate) struct Creation {
    pub request: CreateRequest,
    /// The node that does the work, and the path of the call.
    pub node: String,
    pub path: String,
    pub storages: Vec<String>,
}

impl Cluster {
    /// For a record without a template, creates a blank VM. One with a template must have been cloned already.
    pub fn ensure_exists(&self, record: &mut Record, adopt: bool) -> Result<Vm> {
        self.find_or_create(record, adopt, &|record, vmid| {
            if record.template.is_some() {
                let failure = Failure::new(
                    Code::NoSuchVm,
                    format!("{} has a template, and has not been cloned yet", record.label()),
                );
                return Err(failure.hint("pass the record through pve-clone first").into());
            }
            let request = create::blank(record, vmid)?;
            let node = request.vm.node.clone();
            Ok(Creation { request, path: format!("/nodes/{node}/qemu"), node, storages: Vec::new() })
        })
    }

    pub(crate) fn find_or_create(
        &self,
        record: &mut Record,
        adopt: bool,
        creation: &dyn Fn(&Record, u32) -> Result<Creation>,
    ) -> Result<Vm> {
        let mut vm = match self.hinted(record, true)? {
            Some(vm) => vm,
            None => self.claim(record, adopt, creation)?,
        };
        Self::report(record, &vm);
        if !Self::is_left_to_a_roll(record, &vm) {
            self.belong(record, &mut vm, None)?;
            self.bring_to_its_node(record, &mut vm)?;
            let notes = origin::place_notes(record, &vm).into_iter().chain(origin::rollback_note(record, &vm));
            notes.for_each(|note| record.status.add_note(note));
            self.note_pool(record, &vm)?;
        }
        Ok(vm)
    }

    /// All runs try the same VMID, and Proxmox lets one of them have it. The others look again, and find it theirs too.
    fn claim(
        &self,
        record: &mut Record,
        adopt: bool,
        creation: &dyn Fn(&Record, u32) -> Result<Creation>,
    ) -> Result<Vm> {
        self.prepare_to_search();
        let (mut age, mut tries, mut refused) = (Age::Any, self.tries(), Vec::new());
        loop {
            let Search { found, spares } = self.search(record, age)?;
            let slot = match found {
                Found::Ours(vm) => return Ok(Vm { power: None, ..vm }),
                Found::Unmarked(found) if adopt => {
                    let mut vm = found.clone();
                    self.belong(record, &mut vm, Some(&found))?;
                    return Ok(vm);
                }
                Found::Unmarked(vm) => return Err(not_ours(record, &vm).into()),
                Found::Absent(_) if !spares.is_empty() && !record.status.dry_run => {
                    let message = format!("VM {} is still listed after its removal", spares[0].vmid);
                    spares.into_iter().try_for_each(|spare| self.remove_spare(record, spare))?;
                    tries.again(Error::from(Failure::new(Code::Conflict, message)).retry(Retry::Stale))?;
                    age = Age::fresh();
                    continue;
                }
                Found::Absent(slot) => slot?,
            };
            self.survey(Age::Any)?.require_online(record.node()?)?;
            let outcome = creation(record, slot).and_then(|creation| self.create(record, &creation));
            let error = match outcome {
                Ok(vm) => return Ok(vm),
                // The VM may be newer than the survey that was at hand.
                Err(error) if error.failure.code == Code::NoSuchVm && matches!(age, Age::Any) => {
                    error.retry(Retry::Stale)
                }
                Err(error) if is_taken(&error, slot) => {
                    refused.push(slot);
                    if refused.iter().filter(|vmid| **vmid == slot).count() > 5 {
                        let message = format!(
                            "VMID {slot} is taken by a guest that this login cannot see, which could be {}",
                            record.label()
                        );
                        return Err(Failure::new(Code::Forbidden, message)
                            .hint(format!("grant VM.Audit on /vms/{slot}"))
                            .into());
                    }
                    error.retry(Retry::Stale)
                }
                Err(error) => error,
            };
            tries.again(error)?;
            age = Age::fresh();
        }
    }

    fn create(&self, record: &mut Record, Creation { request, node, path, storages }: &Creation) -> Result<Vm> {
        let mut vm = request.vm.clone();
        let report =
            |record: &mut Record| request.changes.iter().for_each(|change| record.status.add_change(change.clone()));
        if record.status.dry_run {
            report(record);
            record.status.preview = Some(to_preview(&vm));
            return Ok(vm);
        }
        let permit = self.permit(node, storages.iter().map(String::as_str))?;
        say::info(&record.label(), format_args!("creating VM {} on {}", vm.vmid, vm.node));
        let outcome = self.api.run_in(Some(permit), Method::POST, path, &request.params);
        match &outcome {
            Ok(_) => report(record),
            Err(error) if error.retry == Retry::Lost => report(record),
            Err(error) if error.retry == Retry::Locked && !error.says("/qemu-server/") => {
                storages
                    .iter()
                    .try_for_each(|storage| self.storage_key(node, storage).map(|key| self.limiter.narrow(&key)))?;
            }
            Err(_) => {}
        }
        note_warnings(record, "vm", &outcome?);
        self.reread(&mut vm)?;
        own_mark(record, &vm)?;
        vm.power = Some(Power::Stopped);
        Ok(vm)
    }

    /// Migrates a VM that has never been started. One that has is followed instead.
    fn bring_to_its_node(&self, record: &mut Record, vm: &mut Vm) -> Result<()> {
        let mut tries = self.tries();
        while let Some(target) = record.node.clone().filter(|node| *node != vm.node) {
            self.power(vm)?;
            if !vm.is_new(&own_mark(record, vm)?) {
                break;
            }
            self.listing(Age::Any)?.require_online(&target)?;
            self.unseed(record, vm)?;
            let change = Change::new(Action::Migrate, "node").from(&vm.node).to(&target);
            if record.status.dry_run {
                record.status.add_change(change);
                record.status.preview = Some(to_preview(vm));
                vm.node = target;
                break;
            }
            let map = clone_route::storage_map(record, vm, &*self.storages(&vm.node)?);
            let params = Params::from_iter(
                [("target".into(), target.clone())].into_iter().chain(map.map(|map| ("targetstorage".into(), map))),
            );
            let permit = self.permit(&vm.node, [])?;
            say::info(&record.label(), format_args!("moving to {target}"));
            let outcome = self.api.run_in(Some(permit), Method::POST, &format!("{}/migrate", vm.path()), &params);
            outcome.iter().for_each(|outcome| note_warnings(record, "node", outcome));
            if outcome.as_ref().is_err_and(|error| error.retry == Retry::Lost) {
                self.let_tasks_finish(vm)?;
            }
            // A task can fail after the VM has moved, and another run may have moved it: where it is decides.
            vm.node.clone_from(&target);
            self.reread(vm)?;
            if vm.node == target {
                record.status.add_change(change);
            } else {
                let stayed = || {
                    Error::from(Failure::new(Code::Conflict, format!("VM {} did not move", vm.vmid)))
                        .retry(Retry::Locked)
                };
                tries.again(outcome.err().unwrap_or_else(stayed))?;
            }
        }
        Self::report(record, vm);
        Ok(())
    }

    /// A seed on a node's own storage would hold the VM there. `pve-seed` makes another once it has moved.
    fn unseed(&self, record: &mut Record, vm: &mut Vm) -> Result<()> {
        let Some((_, volume)) = seed::attached(record, vm) else { return Ok(()) };
        self.converge(record, vm, &|record, vm| {
            let (mut step, is_new) = (Step::default(), vm.is_new(&own_mark(record, vm)?));
            seed::attached(record, vm).iter().filter(|_| is_new).for_each(|(slot, _)| step.delete(slot));
            Ok(step)
        })?;
        if seed::attached(record, vm).is_none() { self.remove_seed(record, &vm.node, &volume) } else { Ok(()) }
    }

    fn note_pool(&self, record: &mut Record, vm: &Vm) -> Result<()> {
        let Some(wanted) = record.pool.clone().filter(|_| !record.status.has(Action::Create)) else { return Ok(()) };
        let listing = self.listing(Age::Any)?;
        // Without Pool.Audit, every VM seems to be in no pool.
        let pool = listing.guests.get(&vm.vmid).map(|guest| guest.pool.as_deref());
        if pool.is_some_and(|pool| pool != Some(&wanted))
            && (pool != Some(None) || self.permissions()?.has(&format!("/pool/{wanted}"), "Pool.Audit"))
        {
            let note = Note::new("pool", "a VM joins its pool only when it is made").values(pool.flatten(), &wanted);
            record.status.add_note(note.hint(format!("pveum pool modify {wanted} --vms {} --allow-move 1", vm.vmid)));
        }
        Ok(())
    }
}

/// Proxmox has several ways to say that a VMID is in use. A volume's "already exists" is not one of them.
fn is_taken(error: &Error, vmid: u32) -> bool {
    let in_use =
        [format!("VM {vmid} already exists"), format!("CT {vmid} already exists"), "config file already exists".into()];
    in_use.iter().any(|text| error.says(text)) || (error.says("File exists") && error.says(".conf"))
}
