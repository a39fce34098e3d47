//! Ctrl-C ends the tool at once, but not its tasks, so it names them.

use std::collections::BTreeSet;
use std::sync::{Mutex, Once};
use std::{process, thread};

use pvepipe_filter::say;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::shared::lock;

static AWAITED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// A task that this process waits for, until the value is dropped.
pub struct Awaited<'a>(&'a str);

impl<'a> Awaited<'a> {
    pub fn new(upid: &'a str) -> Self {
        static HANDLER: Once = Once::new();
        lock(&AWAITED).insert(upid.into());
        HANDLER.call_once(|| drop(thread::Builder::new().spawn(report_on_signal)));
        Self(upid)
    }

    pub fn count_on(node: &str) -> usize {
        let prefix = format!("UPID:{node}:");
        lock(&AWAITED).iter().filter(|upid| upid.starts_with(&prefix)).count()
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        lock(&AWAITED).remove(self.0);
    }
}

fn report_on_signal() {
    let Some(signal) = Signals::new([SIGINT, SIGTERM]).ok().and_then(|mut signals| signals.forever().next()) else {
        return;
    };
    for upid in lock(&AWAITED).iter() {
        say::error("", format_args!("interrupted; Proxmox carries on with the task {upid}"));
    }
    // Dying of the signal itself tells the shell to stop its script too.
    let _ = emulate_default_handler(signal);
    process::exit(128 + signal);
}
