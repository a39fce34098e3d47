//! What each verb does: it takes a survey, asks a decision, acts, and reports in the records.

pub mod apply;
pub mod backup;
pub mod kubeconfig;
pub mod leave;
pub mod rejoin;
pub mod status;
pub mod upgrade;

use pvepipe_filter::say;
use pvepipe_record::{Code, Failure, Record, RecordError};

use crate::survey::{Limits, Survey};

/// The records of one cluster.
pub struct Run<'a> {
    pub records: &'a mut [Record],
    pub peers: &'a [Record],
    pub limits: Limits,
    pub dry_run: bool,
}

impl Run<'_> {
    /// A record that has failed is no target.
    pub fn survey(&self, is_target: impl Fn(&Record) -> bool) -> Survey {
        Survey::take(self.records, self.peers, |record| record.status.error.is_none() && is_target(record), self.limits)
    }

    /// Without `k3s_version`, no record has.
    pub fn has_k3s(&self) -> bool {
        self.records.iter().chain(self.peers).any(|record| record.k3s.is_some())
    }

    pub fn has_failed(&self, index: usize) -> bool {
        self.records[index].status.error.is_some()
    }

    /// An earlier failure stands.
    pub fn fail(&mut self, index: usize, failure: &Failure) {
        self.records[index].status.error.get_or_insert_with(|| RecordError::new(say::tool(), failure));
    }

    /// Gives the failure to the first of these records, and holds the others back.
    pub fn fail_all(&mut self, indexes: &[usize], failure: &Failure) {
        let blocked = Failure::new(Code::Blocked, "not done, because of another record's problem");
        let unfailed = Vec::from_iter(indexes.iter().filter(|index| !self.has_failed(**index)));
        for (position, index) in unfailed.into_iter().enumerate() {
            self.fail(*index, if position == 0 { failure } else { &blocked });
        }
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.records.len()).collect()
    }

    /// Says in each record what the survey has found.
    pub fn report(&mut self, survey: &Survey) {
        for (record, node) in self.records.iter_mut().zip(&survey.cluster.nodes) {
            let is_a_node = record.k3s.is_some() || record.status.k3s_mark.is_some();
            record.status.k3s = is_a_node.then(|| survey.cluster.finding(node));
        }
    }
}

fn targets(survey: &Survey) -> Vec<usize> {
    (0..survey.cluster.nodes.len()).filter(|index| survey.cluster.nodes[*index].is_target).collect()
}
