//! What preflight has learnt of one record.

use pvepipe_decide::plan::claims::Claim;
use pvepipe_decide::plan::needs::Need;
use pvepipe_decide::plan::privileges::Privilege;
use pvepipe_record::{Failure, Record, Status};

pub struct Findings<'a> {
    pub record: &'a mut Record,
    pub problems: Vec<Failure>,
    /// What the later stages' operations need.
    pub needs: Vec<Need>,
    /// The node that the VM will be on, once that is known to be online.
    pub node: Option<String>,
    pub vmid: Option<u32>,
    pub memory_mib: u32,
    /// How much of that the node does not give it yet.
    pub more_memory_mib: u32,
    /// Its cores, where its node has yet to start it with so many.
    pub untried_cpus: u32,
    /// The cores that it runs with, if it is to move to another node like that.
    pub migrating_cpus: u32,
    /// It will be running, even if this run does not start it.
    pub keeps_running: bool,
    /// The addresses and MACs that are new to the VM.
    pub claims: Vec<Claim>,
    /// What the later stages would report, if the VM exists and they have nothing to do.
    pub idle_status: Option<Status>,
    /// All that a saved plan of this record would rest on.
    pub grounds: Vec<String>,
}

impl<'a> Findings<'a> {
    pub fn new(record: &'a mut Record) -> Self {
        Self {
            record,
            problems: Vec::new(),
            needs: Vec::new(),
            node: None,
            vmid: None,
            memory_mib: 0,
            more_memory_mib: 0,
            untried_cpus: 0,
            migrating_cpus: 0,
            keeps_running: false,
            claims: Vec::new(),
            idle_status: None,
            grounds: Vec::new(),
        }
    }

    /// Keeps a problem and goes on, so that all are reported at once.
    pub fn keep_problem<T>(&mut self, result: Result<T, impl Into<Failure>>) -> Option<T> {
        result.map_err(|error| self.problems.push(error.into())).ok()
    }

    pub fn has_writes(&self) -> bool {
        !self.needs.is_empty()
    }

    pub fn has_a_start(&self) -> bool {
        self.needs.iter().any(|need| matches!(need, Need::OnVm(_, Privilege::Named("VM.PowerMgmt"))))
    }

    /// Bytes by storage. A file counts as nothing, so that it only needs a storage that is not full.
    pub fn space(&self) -> Vec<(String, u64)> {
        let space = |need: &Need| match need {
            Need::DiskSpace(storage, bytes) => Some((storage.clone(), *bytes)),
            Need::FileSpace(storage) => Some((storage.clone(), 0)),
            _ => None,
        };
        self.needs.iter().filter_map(space).collect()
    }
}
