//! The verbs that need all records at once.

use pvepipe_filter::say;
use pvepipe_proxmox::shared::parallel_map;
use pvepipe_record::{Code, Failure, Record, RecordError};
use pvepipe_stages::Stage;
use pvepipe_stages::ha::{self, HaStage};

/// More would only queue at Proxmox, and each holds a VM's config.
const MOST_AT_ONCE: usize = 16;

pub struct Together<'a> {
    pub records: &'a mut [Record],
    pub jobs: usize,
}

pub fn fail(record: &mut Record, failure: &Failure) {
    record.status.error = Some(RecordError::new(say::tool(), failure));
}

impl Together<'_> {
    pub fn run(&mut self, stage: &dyn Stage) {
        let sound = self.records.iter_mut().filter(|record| record.status.error.is_none());
        parallel_map(sound, self.jobs.min(MOST_AT_ONCE), |record| {
            if let Err(failure) = stage.run(record) {
                fail(record, &failure);
            }
        });
    }

    fn has_failed(&self) -> bool {
        self.records.iter().any(|record| record.status.error.is_some())
    }

    /// Tries the first stage dry, and then runs each for all records, until one fails.
    pub fn all_or_none(mut self, stages: &[&dyn Stage]) {
        let mut copies = self.dry_copies();
        Together { records: &mut copies, jobs: self.jobs }.run(stages[0]);
        self.records.iter_mut().zip(copies).for_each(|(record, copy)| record.status.error = copy.status.error);
        for stage in stages {
            if self.has_failed() {
                let blocked = Failure::new(Code::Blocked, "was held back, as another record failed");
                let others = self.records.iter_mut().filter(|record| record.status.error.is_none());
                return others.for_each(|record| fail(record, &blocked));
            }
            self.run(*stage);
        }
    }

    pub fn dry_copies(&self) -> Vec<Record> {
        let mut copies = self.records.to_vec();
        copies.iter_mut().for_each(|copy| copy.status.dry_run = true);
        copies
    }

    pub fn ha(mut self) {
        self.run(&HaStage);
        if let Err((index, failure)) = ha::keep_groups_apart(self.records) {
            fail(&mut self.records[index], &failure);
        }
    }
}
