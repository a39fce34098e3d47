//! One command that runs in the background, for a test to send signals to.

use std::io::{ErrorKind, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use pve_sim::{Effect, Fault};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process};

use crate::{Lab, Run};

pub struct Job<'a> {
    lab: &'a Lab,
    child: Child,
    /// Of the files that hold its stdout and stderr.
    name: String,
}

pub struct Ending {
    pub run: Run,
    pub signal: Option<Signal>,
    /// A process that it had started was still there when it exited. All have ended since.
    pub was_outlived: bool,
}

impl Lab {
    /// The command takes the shell's process id. Whatever it starts inherits descriptor 9, by which it is seen to live.
    pub fn start(&self, command: &str) -> Job<'_> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("job-{}", COUNT.fetch_add(1, SeqCst));
        Job { lab: self, child: self.spawn(&format!("exec 9>&1 >{name}.out 2>{name}.err; exec {command}")), name }
    }

    /// Runs a command, and sends its own process alone a signal when `fault` strikes.
    pub fn signal_at(&self, command: &str, signal: Signal, fault: impl FnOnce(Effect) -> Fault) -> Ending {
        let process = Arc::new(OnceLock::new());
        let known = process.clone();
        self.inject(fault(Effect::after(move |_, _| _ = kill_process(*known.wait(), signal))));
        let job = self.start(command);
        process.get_or_init(|| Pid::from_child(&job.child));
        let ending = job.wait();
        self.clear_faults();
        ending
    }

    /// Waits until a hook has made this file.
    #[track_caller]
    pub fn await_file(&self, name: &str) {
        assert!(soon(|| self.path(name).exists()), "nothing made {name}");
    }

    /// Waits until this many calls have been answered whose path ends in this way.
    #[track_caller]
    pub fn await_calls(&self, ending: &str, count: usize) {
        let answered = || self.requests().iter().filter(|request| request.path.ends_with(ending)).count();
        assert!(soon(|| answered() >= count), "only {} calls of {ending}", answered());
    }
}

fn soon(has_happened: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !has_happened() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    has_happened()
}

impl Job<'_> {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn wait(mut self) -> Ending {
        let status = self.child.wait().unwrap();
        let mut lifeline = self.child.stdout.take().unwrap();
        // A shell does not wait for a process substitution, which on a busy machine may be about to exit.
        if status.code().is_some() {
            poll(&mut [PollFd::new(&lifeline, PollFlags::IN)], Some(&Timespec { tv_sec: 2, tv_nsec: 0 })).unwrap();
        }
        rustix::io::ioctl_fionbio(&lifeline, true).unwrap();
        let was_outlived = lifeline.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        rustix::io::ioctl_fionbio(&lifeline, false).unwrap();
        lifeline.read_to_end(&mut Vec::new()).unwrap();
        let [stdout, stderr] = ["out", "err"].map(|stream| self.lab.read(&format!("{}.{stream}", self.name)));
        let signal = status.signal().and_then(Signal::from_named_raw);
        Ending { run: Run { status: status.code(), stdout, stderr }, signal, was_outlived }
    }
}
