//! Waits for a task, and explains one that failed.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use pvepipe_record::{Code, Failure};
use serde::Deserialize;

use crate::interrupt::Awaited;
use crate::polling::{ListedTask, Listing};
use crate::shared::{Age, Permit};
use crate::{Api, Backoff, Error, Method, Params, Result, pace, segment};

/// From this many tasks on a node, one listing is asked about them all. That costs each task one more call at its end.
const MANY: usize = 2;
const MANY_ON_A_SLOW_LINK: usize = 4;

const SOON: Duration = Duration::from_secs(10);

/// A task that succeeded, with the warnings in its log.
#[derive(Debug, Default)]
pub struct Outcome {
    /// The task only filed a request with the HA manager, which has yet to act on it.
    pub is_ha_request: bool,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
struct TaskStatus {
    status: String,
    exitstatus: Option<String>,
}

#[derive(Deserialize)]
struct LogLine {
    t: String,
}

/// What a task's id says.
struct Task<'a> {
    /// Where it runs, which need not be the node that was asked.
    node: &'a str,
    kind: &'a str,
    about: &'a str,
    path: String,
}

impl<'a> Task<'a> {
    fn of(upid: &'a str) -> Result<Self> {
        let ["UPID", node, _, _, _, kind, about, ..] = upid.split(':').collect::<Vec<_>>()[..] else {
            return Err(Failure::new(Code::NotProxmox, format!("{upid:?} is no task id")).into());
        };
        Ok(Self { node, kind, about, path: format!("/nodes/{}/tasks/{}", segment(node), segment(upid)) })
    }
}

impl Api {
    /// Sends a write that starts a task, and gives the task's id.
    pub fn begin(&self, method: Method, path: &str, params: &Params) -> Result<String> {
        self.call(method, path, params)
    }

    /// Whether a running task soon logs a line that holds `text`.
    pub fn soon_logs(&self, upid: &str, text: &str) -> Result<bool> {
        let (task, _awaited) = (Task::of(upid)?, Awaited::new(upid));
        let backoff = Backoff::retries(SOON.min(self.limits.task));
        while backoff.pause() {
            let log = self.log(&task.path);
            if log.last().is_some_and(|line| line.starts_with("TASK ")) {
                break;
            } else if log.iter().any(|line| line.contains(text)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sends a write, and waits for its task if it started one.
    #[expect(clippy::disallowed_methods, reason = "it is one of them itself")]
    pub fn run(&self, method: Method, path: &str, params: &Params) -> Result<Outcome> {
        self.run_in(None, method, path, params)
    }

    /// The same, and gives `permit` back at the first news that the task has ended.
    pub fn run_in(&self, permit: Option<Permit>, method: Method, path: &str, params: &Params) -> Result<Outcome> {
        match self.call::<Option<String>>(method, path, params)? {
            Some(upid) => self.wait_in(permit, &upid),
            None => Ok(Outcome::default()),
        }
    }

    pub fn wait(&self, upid: &str) -> Result<Outcome> {
        self.wait_in(None, upid)
    }

    fn wait_in(&self, mut permit: Option<Permit>, upid: &str) -> Result<Outcome> {
        let task = Task::of(upid)?;
        let _awaited = Awaited::new(upid);
        let is_heavy = permit.is_some();
        let expected = self.polling.expected_length(task.kind, is_heavy);
        let started = Instant::now();
        // The task was running when this was asked. A call's own time counts towards the pause.
        let mut asked = started;
        while let Some(left) = self.limits.task.checked_sub(started.elapsed()) {
            thread::sleep(pace::pause(asked - started, expected).saturating_sub(asked.elapsed()).min(left));
            match self.shared_listing(task.node, asked) {
                Some(listing) if listing.has_running(upid) => {
                    asked = listing.asked;
                    continue;
                }
                // Its result is due, so this poll goes ahead of the others, and they wait the longer.
                Some(_) => _ = (permit.take(), self.polling.book_poll()),
                None => thread::sleep(self.polling.book_poll()),
            }
            asked = Instant::now();
            let status: TaskStatus = self.get(&format!("{}/status", task.path), &[])?;
            if status.status != "running" {
                let outcome = self.outcome(&task, status.exitstatus.as_deref().unwrap_or("unexpected status"))?;
                if is_heavy {
                    self.polling.note_duration(task.kind, asked - started);
                }
                return Ok(outcome);
            }
        }
        let waited = self.limits.task.as_secs_f64();
        let failure = Failure::new(Code::Timeout, format!("the task {upid} is still running after {waited} s"));
        Err(failure
            .hint("let it finish or stop it in Proxmox, then run again; PVEPIPE_TASK_TIMEOUT sets the wait")
            .into())
    }

    fn outcome(&self, Task { node, kind, path, .. }: &Task, exit: &str) -> Result<Outcome> {
        let is_ha_request = kind.starts_with("ha");
        if exit == "OK" {
            return Ok(Outcome { is_ha_request, warnings: Vec::new() });
        }
        let mut log = self.log(path);
        if exit.starts_with("WARNINGS") {
            log.retain(|line| line.starts_with("WARN"));
            return Ok(Outcome { is_ha_request, warnings: log });
        }
        let lines: String = telling(&log, exit).map(|line| format!("\n  {line}")).collect();
        Err(Error::from_text(Code::TaskFailed, format!("{kind} on {node} failed: {exit}{lines}")))
    }

    /// Waits for the tasks that run on a node about one thing: a VMID, or a download's file name. They may be from a
    /// call whose answer was lost, or from a run that was killed. Their results are read off the cluster afterwards.
    /// Gives whether there were any.
    pub fn let_finish(&self, node: &str, id: &str) -> Result<bool> {
        // A console stays open for as long as somebody watches it.
        let is_work =
            |kind: &str| ["qm", "ha", "resize", "download", "imgcopy"].iter().any(|start| kind.starts_with(start));
        let mut tasks = self.active_tasks(node)?;
        tasks.retain(|listed| {
            listed.endtime.is_none() && Task::of(&listed.upid).is_ok_and(|task| task.about == id && is_work(task.kind))
        });
        for task in &tasks {
            if let Err(error) = self.wait(&task.upid)
                && error.failure.code == Code::Timeout
            {
                return Err(error);
            }
        }
        Ok(!tasks.is_empty())
    }

    fn active_tasks(&self, node: &str) -> Result<Vec<ListedTask>> {
        self.get(&format!("/nodes/{}/tasks", segment(node)), &[("source", "active"), ("limit", "1000")])
    }

    /// A listing that is newer than `last_asked`, if enough tasks share it. They then fall into step with each other.
    fn shared_listing(&self, node: &str, last_asked: Instant) -> Option<Arc<Listing>> {
        let enough = if self.link.is_slow() { MANY_ON_A_SLOW_LINK } else { MANY };
        if Awaited::count_on(node) < enough {
            return None;
        }
        let list = || {
            thread::sleep(self.polling.book_poll());
            Ok(Listing { asked: Instant::now(), tasks: self.active_tasks(node)? })
        };
        self.polling.listings.get(node.into(), Age::Since(last_asked), list).ok()
    }

    /// The log only adds detail, so failing to read it must not hide the task's own result.
    fn log(&self, task_path: &str) -> Vec<String> {
        let lines: Vec<LogLine> = self.get(&format!("{task_path}/log"), &[("limit", "50000")]).unwrap_or_default();
        lines.into_iter().map(|line| line.t.trim().to_owned()).collect()
    }
}

/// The last lines of a log that are not progress, and do not repeat the exit status.
fn telling<'a>(log: &'a [String], exit: &str) -> impl Iterator<Item = &'a String> + use<'a> {
    let noise = |line: &str| line.is_empty() || line.contains("....") || line.contains("%)") || line.ends_with(exit);
    let lines: Vec<_> = log.iter().filter(|line| !noise(line)).collect();
    let skipped = lines.len().saturating_sub(6);
    lines.into_iter().skip(skipped)
}
