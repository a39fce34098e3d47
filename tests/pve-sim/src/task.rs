//! Proxmox's worker processes. Each runs on a thread of its own.

use crate::error::{Outcome, die};
use crate::locks::hold;
use crate::model::epoch_seconds;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

/// What an injected fault does to a task, at its first piece of work.
#[derive(Clone, Debug)]
pub(crate) enum Fate {
    Fail(String),
    Warn(String),
    Kill,
    Hang,
}

#[derive(Default)]
pub(crate) struct Progress {
    pub log: Vec<String>,
    /// The exit status and the end time.
    pub end: Option<(String, u64)>,
    pub warnings: usize,
    pub hung: bool,
    pub killed: bool,
    interrupted: bool,
    fate: Option<Fate>,
}

pub(crate) struct Task {
    pub upid: String,
    pub node: String,
    pub kind: &'static str,
    pub id: String,
    pub user: String,
    pub pid: usize,
    pub started: u64,
    pub progress: Mutex<Progress>,
    changed: Condvar,
}

impl Task {
    /// Spends real time, unless the task is stopped or meets its fate.
    pub fn work(&self, time: Duration) -> Outcome<()> {
        let progress = hold(&self.progress);
        let waited = self.changed.wait_timeout_while(progress, time, |progress| !progress.interrupted);
        let (mut progress, _) = waited.unwrap_or_else(PoisonError::into_inner);
        match progress.fate.take() {
            Some(Fate::Fail(reason)) => die!("{reason}"),
            Some(Fate::Warn(line)) => {
                progress.log.push(format!("WARN: {line}"));
                progress.warnings += 1;
            }
            Some(Fate::Kill) => {
                progress.killed = true;
                die!("unexpected status");
            }
            Some(Fate::Hang) => {
                progress.hung = true;
                let waited = self.changed.wait_while(progress, |progress| progress.hung);
                progress = waited.unwrap_or_else(PoisonError::into_inner);
            }
            None => {}
        }
        if progress.interrupted {
            die!("received interrupt");
        }
        Ok(())
    }

    pub fn interrupt(&self) {
        let mut progress = hold(&self.progress);
        progress.interrupted = true;
        progress.fate = None;
        drop(progress);
        self.resume();
    }

    /// Ends it where it is, with nothing cleaned up.
    pub fn kill(&self) {
        hold(&self.progress).killed = true;
        self.interrupt();
    }

    pub fn resume(&self) {
        hold(&self.progress).hung = false;
        self.changed.notify_all();
    }

    pub fn finish(&self, outcome: Outcome<()>) {
        let mut progress = hold(&self.progress);
        let (status, line) = match (outcome, progress.warnings) {
            _ if progress.killed => ("unexpected status".to_owned(), None),
            (Ok(()), 0) => ("OK".to_owned(), Some("TASK OK".to_owned())),
            (Ok(()), count) => (format!("WARNINGS: {count}"), Some(format!("TASK WARNINGS: {count}"))),
            (Err(error), _) => (error.exit_status(), Some(format!("TASK ERROR: {}", error.exit_status()))),
        };
        progress.log.extend(line);
        progress.end = Some((status, epoch_seconds()));
        self.changed.notify_all();
    }

    pub fn end(&self) -> Option<(String, u64)> {
        hold(&self.progress).end.clone()
    }

    /// The exit status, if it comes in time.
    pub fn wait(&self, patience: Duration) -> Option<String> {
        let waited = self.changed.wait_timeout_while(hold(&self.progress), patience, |progress| progress.end.is_none());
        waited.ok()?.0.end.clone().map(|(status, _)| status)
    }
}

pub(crate) fn succeeded(exit_status: &str) -> bool {
    exit_status == "OK" || exit_status.starts_with("WARNINGS: ")
}

#[derive(Default)]
pub(crate) struct Tasks {
    pub by_upid: HashMap<String, Arc<Task>>,
    /// Oldest first.
    pub by_node: BTreeMap<String, Vec<Arc<Task>>>,
    /// By process id.
    pub running: BTreeMap<usize, Arc<Task>>,
}

impl Tasks {
    pub fn add(&mut self, node: &str, kind: &'static str, id: &str, user: &str, fate: Option<Fate>) -> Arc<Task> {
        let (pid, started) = (4096 + self.by_upid.len(), epoch_seconds());
        let task = Arc::new(Task {
            upid: format!("UPID:{node}:{pid:08X}:{:08X}:{started:08X}:{kind}:{id}:{user}:", pid * 7),
            node: node.into(),
            kind,
            id: id.into(),
            user: user.into(),
            pid,
            started,
            progress: Mutex::new(Progress { fate, ..Progress::default() }),
            changed: Condvar::new(),
        });
        self.by_upid.insert(task.upid.clone(), task.clone());
        self.by_node.entry(node.into()).or_default().push(task.clone());
        self.running.insert(pid, task.clone());
        task
    }
}
