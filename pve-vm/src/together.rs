//! The verbs that need all records at once.

use pvepipe_cluster::Cluster;
use pvepipe_filter::say;
use pvepipe_proxmox::shared::parallel_map;
use pvepipe_record::{Code, Failure, Note, Record, RecordError, Verb};
use pvepipe_stages::ha::{self, HaStage};
use pvepipe_stages::{Stage, StatusStage, placement};

/// More would only queue at Proxmox, and each holds a VM's config.
const MOST_AT_ONCE: usize = 16;

pub struct Together<'a> {
    pub records: &'a mut [Record],
    pub jobs: usize,
}

fn fail(record: &mut Record, failure: &Failure) {
    record.status.error = Some(RecordError::new(say::tool(), failure));
}

impl Together<'_> {
    fn run(&mut self, stage: &dyn Stage) {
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

    fn dry_copies(&self) -> Vec<Record> {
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

    pub fn status(mut self, as_template: bool) {
        // A cluster that cannot be read fails each record in its turn.
        let _ = placement::choose(Cluster::get(), self.records);
        self.run(&StatusStage { as_template });
        if self.records.iter().any(|record| record.ha == Some(true)) {
            self.note_ha_rules();
        }
    }

    fn note_ha_rules(&mut self) {
        let mut copies = self.dry_copies();
        if let Err((index, failure)) = ha::keep_groups_apart(&mut copies) {
            fail(&mut self.records[index], &failure);
        }
        for (record, copy) in self.records.iter_mut().zip(copies) {
            let news = copy.status.changes.into_iter().skip(record.status.changes.len());
            record.status.add_notes(copy.status.notes);
            record.status.add_notes(news.map(|change| Note::of_change(change, Verb::Apply)));
        }
    }
}
