//! Keeps a stack to one roll at a time.
//!
//! A roll holds the VM whose turn it is, and takes the next before it lets that one go. After taking a VM it looks at all
//! the others of the stack. So of two rolls, at least one sees the other and steps back; two that want the same VM are
//! parted by the digest.

use std::collections::BTreeSet;

use pvepipe_cluster::{Cluster, Guest};
use pvepipe_decide::model::{Holder, Mark, Roll, Vm, stack_tag};
use pvepipe_decide::plan::holding::{self, Rights};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, parallel_map};
use pvepipe_record::{Code, Record};

use crate::liveness::{self, Pulse};
use crate::reading::{Blamed, blame, executor, read};

pub struct Hold {
    pulse: Pulse,
    dead: Vec<Holder>,
    /// The indexes of the records whose marks may have this run's token.
    held: Vec<usize>,
}

/// A plan waits for nothing, so it knows only of a roll on this machine.
pub fn refuse_a_roll_seen_here(vms: &[(Vm, Mark)]) -> Blamed<()> {
    let is_at_work = |mark: &Mark| mark.holder.as_ref().and_then(liveness::is_alive_here) == Some(true);
    match vms.iter().position(|(_, mark)| is_at_work(mark)) {
        Some(index) => Err((index, holding::at_work(&vms[index].1))),
        None => Ok(()),
    }
}

impl Hold {
    pub fn new() -> Self {
        Self { pulse: Pulse::start(), dead: Vec::new(), held: Vec::new() }
    }

    fn rights(&self) -> Rights<'_> {
        Rights { own: &self.pulse.holder, dead: &self.dead }
    }

    /// Fails if a roll that is alive holds any of these VMs.
    pub fn require_no_other(&mut self, vms: &[(Vm, Mark)]) -> Result<()> {
        for (vm, mark) in vms {
            let Some(holder) = mark.holder.as_ref().filter(|holder| !self.rights().cover(holder)) else { continue };
            if liveness::is_alive(vm, &mark.name, holder)? {
                return Err(holding::at_work(mark).into());
            }
            self.dead.push(holder.clone());
        }
        Ok(())
    }

    /// `seen` is the mark by which the VM was chosen.
    pub fn take(&mut self, records: &mut [Record], index: usize, seen: &Mark) -> Blamed<()> {
        let record = &mut records[index];
        let (mut vm, _) = blame(index, read(record))?;
        self.held.push(index);
        let taken = executor().converge(record, &mut vm, &|record, vm| holding::take(record, vm, &self.rights(), seen));
        blame(index, taken)?;
        record.status.holder = Some(self.pulse.holder.token.clone());
        self.pulse.beat_in(record);
        Ok(())
    }

    /// Leaves the VM held by nobody, with `roll` in its mark.
    pub fn let_go(&mut self, records: &mut [Record], index: usize, roll: Option<Roll>) -> Blamed<()> {
        blame(index, self.release(&mut records[index], |_| roll))?;
        self.held.retain(|held| *held != index);
        Ok(())
    }

    /// Lets go of what is still held, as after a failure. How far the roll has got stays in the marks.
    pub fn end(self, records: &mut [Record]) {
        let released: Vec<_> = self.held.iter().map(|index| self.release(&mut records[*index], |roll| roll)).collect();
        // A conflict says that the VM is another roll's.
        if released
            .iter()
            .filter_map(|outcome| outcome.as_ref().err())
            .all(|error| error.failure.code == Code::Conflict)
        {
            self.pulse.end();
        }
    }

    fn release(&self, record: &mut Record, roll: impl Fn(Option<Roll>) -> Option<Roll>) -> Result<()> {
        record.status.holder = None;
        let (mut vm, _) = read(record)?;
        executor().converge(record, &mut vm, &|record, vm| holding::let_go(record, vm, &self.rights(), &roll))
    }
}

/// The VMs of the records' stacks that no record names, as when a witness has a flow of its own.
pub fn read_stack_mates(records: &[Record]) -> Result<Vec<(Vm, Mark)>> {
    let cluster = Cluster::get();
    let survey = cluster.survey(Age::Any)?;
    let tags: BTreeSet<_> = records.iter().map(|record| stack_tag(record.stack())).collect();
    let named: BTreeSet<_> = records.iter().filter_map(|record| record.status.vmid).collect();
    let is_mate = |guest: &&Guest| {
        tags.iter().any(|tag| guest.has_tag(tag)) && !named.contains(&guest.vmid) && survey.is_online(&guest.node)
    };
    let vms = parallel_map(survey.vms().filter(is_mate), 8, |guest| cluster.read(&guest.node, guest.vmid));
    let vms = vms.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(vms.into_iter().flatten().filter_map(|vm| Some((vm.clone(), vm.mark().ok()??))).collect())
}
