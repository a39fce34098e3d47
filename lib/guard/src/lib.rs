//! Makes a signal to a program end everything that the program has started, before the program is seen to exit.
//!
//! A process group of its own would not do: it would cut the hooks off from the terminal, and hide them from a signal to
//! the caller's group. So the program runs as three processes:
//!
//! - The front keeps the process id that the caller knows. It passes signals on, and exits as the watcher does.
//! - The watcher ends the worker and all its descendants on a signal. On Linux it also does so when the front is
//!   killed outright, which no process can see to for itself.
//! - The worker does the job.

mod descendants;
mod signals;

use std::convert::Infallible;
use std::env;
use std::io;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::{self, Command};

use rustix::process::{Pid, Signal, kill_process};

use crate::descendants::Exit;
use crate::signals::{Event, Events};

/// Set for the watcher alone, to the front's process id.
const FRONT: &str = "PVEPIPE_GUARD_FRONT";
/// Set for the worker, to the watcher's process id. Its descendants inherit it, but have another parent.
const WATCHER: &str = "PVEPIPE_GUARD";

/// Call this first in `main`. It returns only in the worker, or if processes cannot be started or listed.
pub fn enter() -> io::Result<()> {
    let is_parent = |id: String| id == parent_id().to_string();
    if env::var(WATCHER).is_ok_and(is_parent) {
        return Ok(());
    }
    let events = Events::listen()?;
    descendants::adopt_orphans()?;
    let Err(error) = match env::var(FRONT) {
        Ok(front) => {
            signals::report_parents_death()?;
            // The front may have been killed before that was asked for.
            if !is_parent(front) {
                signals::die_of(Signal::TERM);
            }
            be_the_watcher(events)
        }
        Err(_) => be_the_front(events),
    };
    Err(error)
}

fn be_the_front(mut events: Events) -> io::Result<Infallible> {
    let watcher = run_again(FRONT)?;
    loop {
        match events.next() {
            Event::ChildChanged => exit_if_ended(watcher)?,
            Event::End(signal) => kill_process(watcher, signal)?,
            Event::ControlC => kill_process(watcher, Signal::INT)?,
            Event::ParentDied => {}
        }
    }
}

fn be_the_watcher(mut events: Events) -> io::Result<Infallible> {
    let worker = run_again(WATCHER)?;
    loop {
        match events.next() {
            Event::ChildChanged => exit_if_ended(worker)?,
            Event::End(signal) => {
                descendants::terminate()?;
                signals::die_of(signal);
            }
            // They have all had it already, and a second signal would cut a hook's own clean-up short.
            Event::ControlC => {
                descendants::await_or_kill()?;
                signals::die_of(Signal::INT);
            }
            Event::ParentDied => {
                descendants::kill()?;
                signals::die_of(Signal::TERM);
            }
        }
    }
}

/// Starts this very program again, with this process's id in the variable `role`.
fn run_again(role: &str) -> io::Result<Pid> {
    let mut arguments = env::args_os();
    let mut command = Command::new(env::current_exe()?);
    command.arg0(arguments.next().unwrap_or_default());
    command.args(arguments);
    command.env_remove(FRONT);
    command.env(role, process::id().to_string());
    Ok(Pid::from_child(&command.spawn()?))
}

fn exit_if_ended(child: Pid) -> io::Result<()> {
    match descendants::reap(Some(child)) {
        None => Ok(()),
        // What a hook has left running on purpose, such as an SSH master, may stay.
        Some(Exit::Status(status)) => process::exit(status),
        Some(Exit::Killed(signal)) => {
            descendants::terminate()?;
            signals::die_of(signal);
        }
    }
}
