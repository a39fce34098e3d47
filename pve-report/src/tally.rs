//! What becomes of each VM, and how many share each fate.

use clap::ValueEnum;
use pvepipe_record::{Action, Code, Note, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Failed,
    /// Held back by another record's problem.
    Blocked,
    Add,
    Destroy,
    Replace,
    Restart,
    Change,
    Unchanged,
}

impl Fate {
    pub fn of(record: &Record) -> Self {
        let status = &record.status;
        match &status.error {
            Some(error) if error.problem.is(Code::Blocked) => Self::Blocked,
            Some(_) => Self::Failed,
            None if status.has(Action::Destroy) => Self::Destroy,
            None if status.stray.is_some() && status.has(Action::Remove) => Self::Destroy,
            None if status.has(Action::Create) => Self::Add,
            None if status.has(Action::Replace) => Self::Replace,
            None if status.has(Action::Restart) => Self::Restart,
            None if status.changes.is_empty() => Self::Unchanged,
            None => Self::Change,
        }
    }
}

/// A verb that asks before it acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Due {
    Destroy,
    Replace,
    Restart,
    Sync,
    Upgrade,
    Prune,
    Rollback,
}

impl Due {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Destroy => "destroy",
            Self::Replace => "replace",
            Self::Restart => "restart",
            Self::Sync => "sync",
            Self::Upgrade => "upgrade",
            Self::Prune => "prune",
            Self::Rollback => "roll back",
        }
    }
}

/// The record as the verb's plan shows it. An image that a roll would fetch is no reason to start one.
pub fn concerning(record: &Record, due: Option<Due>) -> Record {
    let idle = matches!(due, Some(Due::Replace | Due::Restart)) && Fate::of(record) == Fate::Change;
    let mut record = record.clone();
    if idle {
        record.status.changes.retain(|change| change.action != Action::Transfer);
    }
    record
}

pub fn is_left_to_a_roll(record: &Record) -> bool {
    record.status.notes.iter().any(|note| note.is(Note::UNFINISHED_ROLL))
}

pub struct Tally(Vec<Fate>);

impl Tally {
    pub fn of(records: &[Record]) -> Self {
        Self(records.iter().map(Fate::of).collect())
    }

    pub fn count(&self, fates: &[Fate]) -> usize {
        self.0.iter().filter(|fate| fates.contains(fate)).count()
    }

    pub fn has_changes(&self) -> bool {
        self.count(&[Fate::Unchanged, Fate::Failed, Fate::Blocked]) < self.0.len()
    }

    /// `words` name an addition, a change and a destruction, in the right tense.
    pub fn line(&self, words: [&str; 3]) -> String {
        let usual = [&[Fate::Add][..], &[Fate::Change, Fate::Replace, Fate::Restart], &[Fate::Destroy]];
        let usual = usual.iter().zip(words).map(|(fates, word)| (self.count(fates), word));
        let trouble = [(self.count(&[Fate::Failed]), "failed"), (self.count(&[Fate::Blocked]), "held back")];
        let counts = usual.chain(trouble.into_iter().filter(|&(count, _)| count > 0));
        counts.map(|(count, word)| format!("{count} {word}")).collect::<Vec<_>>().join(", ")
    }
}
