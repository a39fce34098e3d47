//! Finds and ends every process below this one.

use std::collections::HashSet;
use std::io;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

/// How long a process gets to clean up. Docker kills a container after 10 s.
const GRACE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(5);
/// Each round finds only what was forked during the one before.
const ROUNDS: usize = 100;

pub enum Exit {
    Status(i32),
    Killed(Signal),
}

/// A process whose parent has ended stays below this one. Only Linux offers that.
pub fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    Ok(())
}

/// Collects the children that have ended, and gives how `child` did, if it is among them.
pub fn reap(child: Option<Pid>) -> Option<Exit> {
    let mut exit = None;
    while let Ok(Some((ended, status))) = wait(WaitOptions::NOHANG) {
        if Some(ended) == child {
            let signal = status.terminating_signal().and_then(Signal::from_named_raw);
            exit = Some(signal.map_or(Exit::Status(status.exit_status().unwrap_or(1)), Exit::Killed));
        }
    }
    exit
}

/// Asks them all to end, and kills those that do not. It is always SIGTERM, as a shell may carry on after a SIGINT.
pub fn terminate() -> io::Result<()> {
    let frozen = freeze()?;
    send(&frozen, Signal::TERM);
    send(&frozen, Signal::CONT);
    await_or_kill()
}

pub fn await_or_kill() -> io::Result<()> {
    if end_within(GRACE)? { Ok(()) } else { kill() }
}

pub fn kill() -> io::Result<()> {
    send(&freeze()?, Signal::KILL);
    end_within(GRACE).map(drop)
}

/// Stops them all first, so that none forks unseen, or takes a child's end for the cue to its next step.
fn freeze() -> io::Result<HashSet<Pid>> {
    let mut frozen = HashSet::new();
    for _ in 0..ROUNDS {
        let found = &living()? - &frozen;
        if found.is_empty() {
            break;
        }
        send(&found, Signal::STOP);
        frozen.extend(found);
    }
    Ok(frozen)
}

fn send(processes: &HashSet<Pid>, signal: Signal) {
    for process in processes {
        // It may have ended meanwhile.
        let _ = kill_process(*process, signal);
    }
}

fn end_within(limit: Duration) -> io::Result<bool> {
    let deadline = Instant::now() + limit;
    while !living()?.is_empty() {
        if Instant::now() > deadline {
            return Ok(false);
        }
        thread::sleep(POLL);
    }
    reap(None);
    Ok(true)
}

fn living() -> io::Result<HashSet<Pid>> {
    let mut system = System::new().map_err(|error| io::Error::other(format!("no list of processes: {error}")))?;
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing().without_tasks());
    let mut found = HashSet::new();
    let mut parents = vec![sysinfo::Pid::from_u32(std::process::id())];
    while let Some(parent) = parents.pop() {
        for (id, process) in system.processes().iter().filter(|(_, process)| process.parent() == Some(parent)) {
            parents.push(*id);
            if process.status() != ProcessStatus::Zombie {
                found.extend(Pid::from_raw(id.as_u32().cast_signed()));
            }
        }
    }
    Ok(found)
}
