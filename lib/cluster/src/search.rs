//! Finds a record's VM without a state file. "I cannot tell" is an error here, and never "absent".

use std::collections::BTreeSet;
use std::sync::Arc;

use pvepipe_decide::model::{Mark, Vm, stack_tag, vmid};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, parallel_map};
use pvepipe_record::{Code, Failure, Phase, Power, Record};

use crate::{Cluster, Guest, Survey, status};

pub enum Found {
    Ours(Vm),
    /// It has the name, but no mark of its own.
    Unmarked(Vm),
    /// With the VMID to create it with, or why there is none.
    Absent(std::result::Result<u32, Failure>),
}

pub struct Search {
    pub found: Found,
    /// Twins that were never started, and lose to the VM that was found.
    pub spares: Vec<Vm>,
}

/// What the VMs that have been read turned out to be.
#[derive(Default)]
struct Sorted {
    seen: BTreeSet<u32>,
    ours: Vec<Vm>,
    unmarked: Vec<Vm>,
}

impl Survey {
    /// The VMs that a search reads first.
    fn candidates<'a>(&'a self, record: &'a Record, name: &'a str) -> impl Iterator<Item = &'a Guest> {
        let by_old_name = record.renamed_from.iter().flat_map(|old| self.named(old));
        // An offline node's names may be stale, and say nothing against a VM that is found on a live one.
        self.named(name).chain(by_old_name).chain(self.unlisted()).filter(|guest| self.is_online(&guest.node))
    }

    /// Whether a search would read no other VM than this one, which is stopped and has not moved.
    pub fn has_only_this_stopped_candidate(&self, record: &Record, vm: &Vm) -> bool {
        let name = record.label();
        let is_it =
            |guest: &Guest| guest.vmid == vm.vmid && guest.node == vm.node && guest.power == Some(Power::Stopped);
        matches!(Vec::from_iter(self.candidates(record, &name))[..], [only] if is_it(only))
    }
}

impl Cluster {
    pub fn search(&self, record: &Record, age: Age) -> Result<Search> {
        let (name, survey) = (record.name()?, self.survey(age)?);
        let mut sorted = Sorted::default();
        for guest in survey.candidates(record, name) {
            self.sort(record, guest, &mut sorted)?;
        }
        if sorted.ours.is_empty() {
            self.search_under_other_names(record, &survey, &mut sorted)?;
        }
        require_one_name(record, &sorted)?;
        let (keeper, spares) = pick_keeper(record, sorted.ours)?;
        if let Some(vm) = keeper {
            return Ok(Search { found: Found::Ours(vm), spares });
        }
        self.permissions()?.require_vm_audit(self.api.principal())?;
        require_nothing_hidden(record, &survey)?;
        if sorted.unmarked.len() > 1 {
            let all = list(&sorted.unmarked);
            sorted.unmarked.retain(|vm| Some(vm.vmid) == record.vmid);
            if sorted.unmarked.is_empty() {
                let failure =
                    Failure::new(Code::NotOurs, format!("VMs {all} are all called {name}, and none has our mark"));
                return Err(failure.hint("rename the others, or give `vmid`; then take it over with -adopt").into());
            }
        }
        let found = sorted.unmarked.pop().map_or_else(|| Found::Absent(free_slot(record, &survey)), Found::Unmarked);
        Ok(Search { found, spares })
    }

    /// Ours may be nameless while it is being made, or may have been renamed.
    fn search_under_other_names(&self, record: &Record, survey: &Survey, sorted: &mut Sorted) -> Result<()> {
        let is_readable = |guest: &&Guest| !guest.is_container && survey.is_online(&guest.node);
        let is_nameless = |guest: &Guest| guest.name.as_ref().is_none_or(|name| name.starts_with("VM "));
        let occupant = |vmid: u32| survey.guests.get(&vmid);
        let in_the_way = vmid::slots(record).map_while(occupant);
        let in_the_way = in_the_way.chain(vmid::slots_of_old_name(record).map_while(occupant));
        // One that sits at its own name's VMID is not being made under another, so it is never waited for.
        let range = record.vmid_range.unwrap_or_default();
        let is_at_home = |guest: &Guest| {
            guest.name.iter().any(|name| {
                vmid::derived(record.stack(), name, range).take(vmid::WINDOW).any(|vmid| vmid == guest.vmid)
            })
        };
        let tag = stack_tag(record.stack());
        let tagged = survey.vms().filter(|guest| guest.has_tag(&tag) && !is_at_home(guest));
        // A rollback gives a renamed VM its old name back, and then only its mark tells.
        let marks = self.marks_in_stack(record.stack())?;
        let marked = marks.iter().filter(|mark| record.goes_by(&mark.name));
        let marked = marked.filter_map(|mark| survey.guests.get(&mark.vmid));
        for guest in in_the_way.chain(tagged).chain(marked).filter(is_readable) {
            let may_be_ours = |vm: Vm| vm.mark_for(record).is_some() || vm.is_in_flux();
            if is_nameless(guest) || self.cached_vm(&guest.node, guest.vmid)?.is_some_and(may_be_ours) {
                self.sort(record, guest, sorted)?;
            }
        }
        Ok(())
    }

    /// Read once in a run, so that making a whole stack does not read it again for each VM.
    fn marks_in_stack(&self, stack: &str) -> Result<Arc<Vec<Mark>>> {
        self.marks_by_stack.get(stack.into(), Age::Any, || {
            let tag = stack_tag(stack);
            Ok(self.marks_of(|guest| guest.has_tag(&tag))?.into_iter().map(|(_, mark)| mark).collect())
        })
    }

    /// The marks of the VMs on online nodes that `is_candidate` picks, each with its VM's node.
    pub(crate) fn marks_of(&self, is_candidate: impl Fn(&Guest) -> bool) -> Result<Vec<(String, Mark)>> {
        let survey = self.survey(Age::Any)?;
        let candidates = survey.vms().filter(|guest| is_candidate(guest) && survey.is_online(&guest.node));
        let vms = parallel_map(candidates, 8, |guest| self.cached_vm(&guest.node, guest.vmid));
        let vms = vms.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(vms.iter().flatten().filter_map(|vm| Some((vm.node.clone(), vm.mark().ok()??))).collect())
    }

    fn sort(&self, record: &Record, guest: &Guest, sorted: &mut Sorted) -> Result<()> {
        if !sorted.seen.insert(guest.vmid) {
            return Ok(());
        }
        let has_our_name = |vm: &Vm| vm.name() == record.name.as_deref();
        let is_another = |vm: &Vm| vm.name().is_some() && !has_our_name(vm) && vm.mark_for(record).is_none();
        let Some(mut vm) = self.read_settled(&guest.node, guest.vmid, is_another)? else { return Ok(()) };
        vm.power = guest.power;
        if vm.mark_for(record).is_some() {
            sorted.ours.push(vm);
        } else if has_our_name(&vm) && vm.mark()?.is_none() {
            sorted.unmarked.push(vm);
        }
        Ok(())
    }

    /// Searches a survey that is at hand, and a newer one before it gives up.
    pub fn search_to_be_sure(&self, record: &Record) -> Result<Search> {
        let now = Age::fresh();
        match self.search(record, Age::Any)? {
            search @ Search { found: Found::Ours(_), .. } => Ok(search),
            _ => self.search(record, now),
        }
    }

    /// The record's VM, which must exist.
    pub fn locate(&self, record: &mut Record) -> Result<Vm> {
        let hinted = self.hinted(record, false)?;
        self.or_search(record, hinted)
    }

    /// The same, for a stage that gives a VM its disks or its seed. What a new VM needs for that is read at once.
    pub fn locate_to_configure(&self, record: &mut Record) -> Result<Vm> {
        let node =
            record.status.node.clone().filter(|_| record.has_a_file() && record.status.phase == Some(Phase::New));
        let hinted = self.listing_storages_meanwhile(node.as_deref(), || self.hinted(record, true))?;
        self.or_search(record, hinted)
    }

    fn or_search(&self, record: &mut Record, hinted: Option<Vm>) -> Result<Vm> {
        let vm = match hinted {
            Some(vm) => vm,
            None => match self.search_to_be_sure(record)?.found {
                // The survey's word on power may be old by now.
                Found::Ours(vm) => Vm { power: None, ..vm },
                Found::Unmarked(vm) => return Err(not_ours(record, &vm).into()),
                Found::Absent(_) => {
                    return Err(Failure::new(
                        Code::NoSuchVm,
                        format!("stack {} has no VM {}", record.stack(), record.label()),
                    )
                    .into());
                }
            },
        };
        status::update(record, &vm);
        Ok(vm)
    }
}

/// A rename is refused while VMs of both names exist.
fn require_one_name(record: &Record, sorted: &Sorted) -> std::result::Result<(), Failure> {
    let has_old_name =
        |vm: &&Vm| vm.mark_for(record).is_some_and(|mark| Some(&mark.name) == record.renamed_from.as_ref());
    let new = sorted.ours.iter().chain(&sorted.unmarked).find(|vm| !has_old_name(vm));
    let Some((old, new)) = sorted.ours.iter().find(has_old_name).zip(new) else { return Ok(()) };
    let message =
        format!("{} cannot be VM {} renamed, as VM {} has that name already", record.label(), old.vmid, new.vmid);
    Err(Failure::new(Code::Conflict, message).hint("take `renamed_from` out of the record, or choose another name"))
}

/// Of twins, the one that has been started wins, else the lowest VMID. Every run comes to the same choice.
fn pick_keeper(record: &Record, ours: Vec<Vm>) -> std::result::Result<(Option<Vm>, Vec<Vm>), Failure> {
    let is_started = |vm: &Vm| vm.is_running() || vm.mark_for(record).is_some_and(|mark| mark.phase != Phase::New);
    let (mut started, mut spares): (Vec<_>, Vec<_>) = ours.into_iter().partition(is_started);
    if started.len() > 1 {
        let message =
            format!("VMs {} each have the mark of {} in stack {}", list(&started), record.label(), record.stack());
        return Err(Failure::new(Code::Twin, message));
    }
    spares.sort_by_key(|vm| vm.vmid);
    let first_eligible = spares.iter().position(|vm| vm.mark_for(record).is_some_and(|mark| !mark.spare));
    let keeper = started.pop().or_else(|| first_eligible.map(|index| spares.remove(index)));
    Ok((keeper, spares))
}

/// A VM on an offline node cannot be read, so it must be clear from outside that it is not this one.
fn require_nothing_hidden(record: &Record, survey: &Survey) -> std::result::Result<(), Failure> {
    let tag = stack_tag(record.stack());
    let old_window = vmid::slots_of_old_name(record).take(vmid::WINDOW);
    let window: Vec<_> = vmid::slots(record).take(vmid::WINDOW).chain(old_window).collect();
    let may_be_ours = |guest: &&Guest| {
        guest.has_tag(&tag) || guest.name.iter().any(|name| record.goes_by(name)) || window.contains(&guest.vmid)
    };
    match survey.unlisted().filter(|guest| !survey.is_online(&guest.node)).find(may_be_ours) {
        None => Ok(()),
        Some(Guest { node, vmid, .. }) => Err(Failure::new(
            Code::NodeOffline,
            format!("node {node} is offline, and its VM {vmid} could be {}", record.label()),
        )),
    }
}

fn free_slot(record: &Record, survey: &Survey) -> std::result::Result<u32, Failure> {
    vmid::slots(record).find(|vmid| !survey.guests.contains_key(vmid)).ok_or_else(|| {
        let message = match record.vmid.and_then(|vmid| survey.guests.get(&vmid)) {
            Some(Guest { vmid, node, name, .. }) => {
                format!("VMID {vmid} belongs to {} on {node}", name.as_deref().unwrap_or("a guest"))
            }
            None => "every VMID in `vmid_range` is taken".into(),
        };
        Failure::new(Code::VmidTaken, message)
    })
}

pub fn not_ours(record: &Record, vm: &Vm) -> Failure {
    let what = if vm.description().contains("pvepipe:") {
        "is a copy or a restored backup"
    } else {
        "was not made by pvepipe"
    };
    let sizes = format!("{} cores, {} MiB", vm.config.cores(), vm.config.memory_mib());
    Failure::new(
        Code::NotOurs,
        format!("VM {} on {} ({sizes}) is called {}, but {what}", vm.vmid, vm.node, record.label()),
    )
    .hint("to take it over as it is, apply with -adopt (for a single tool, --adopt); or choose another name")
}

fn list(vms: &[Vm]) -> String {
    vms.iter().map(|vm| vm.vmid.to_string()).collect::<Vec<_>>().join(" and ")
}
