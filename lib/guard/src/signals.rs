//! The signals that a guard listens to, and what each means.

use std::{io, mem, process, ptr};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1, siginfo_t};
use rustix::process::Signal;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::low_level::emulate_default_handler;

pub enum Event {
    /// Somebody asks this process to end.
    End(Signal),
    /// The terminal has sent SIGINT to the whole process group.
    ControlC,
    ParentDied,
    ChildChanged,
}

pub struct Events(SignalsInfo<WithRawSiginfo>);

impl Events {
    pub fn listen() -> io::Result<Self> {
        let mut signals = vec![SIGINT, SIGTERM, SIGUSR1, SIGCHLD];
        // Under nohup, a run is meant to outlive its terminal.
        if !is_ignored(SIGHUP) {
            signals.push(SIGHUP);
        }
        SignalsInfo::new(signals).map(Self)
    }

    pub fn next(&mut self) -> Event {
        match self.0.forever().next().map(|info| (info.si_signo, is_from_the_kernel(&info))) {
            Some((SIGINT, true)) => Event::ControlC,
            Some((SIGINT, false)) => Event::End(Signal::INT),
            Some((SIGHUP, _)) => Event::End(Signal::HUP),
            Some((SIGUSR1, _)) => Event::ParentDied,
            Some((SIGCHLD, _)) => Event::ChildChanged,
            _ => Event::End(Signal::TERM),
        }
    }
}

/// Asks for [`Event::ParentDied`]. Only Linux offers that.
pub fn report_parents_death() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::USR1))?;
    Ok(())
}

/// Dying of the signal itself tells a calling shell to stop its script too.
pub fn die_of(signal: Signal) -> ! {
    let _ = emulate_default_handler(signal.as_raw());
    process::exit(128 + signal.as_raw())
}

fn is_from_the_kernel(info: &siginfo_t) -> bool {
    const SI_KERNEL: i32 = 0x80;
    cfg!(target_os = "linux") && info.si_code == SI_KERNEL
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only fills in the present one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
