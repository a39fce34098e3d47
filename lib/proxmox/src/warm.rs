//! Opens connections ahead of need. On a slow link a new one costs two round trips, and each stage has its own.

use std::thread;
use std::time::Duration;

use crate::Api;
use crate::link::SLOW_ANSWER;
use crate::shared::parallel_map;

/// Proxmox closes a connection that has been idle for 5 s.
const RENEWAL: Duration = Duration::from_secs(3);

/// In a run that lasts longer than these, two round trips no longer matter.
const MOST_RENEWALS: usize = 3;

impl Api {
    /// For a thread of its own, from the tool's start. Its calls carry no credentials, and change nothing.
    pub fn keep_connections_warm(&self) {
        if self.limits.warm_connections == 0 || !self.seems_far_away() || !self.greet_side_by_side() {
            return;
        }
        for _ in 0..MOST_RENEWALS {
            thread::sleep(RENEWAL);
            // Calls that are at work would have to wait for the greetings.
            if !self.link.is_slow() || !(self.is_busy() || self.greet_side_by_side()) {
                return;
            }
        }
    }

    fn seems_far_away(&self) -> bool {
        thread::sleep(SLOW_ANSWER);
        if self.link.is_in_use() {
            return !self.link.has_answered();
        }
        // A tool that waits for its input has the time to make sure, with a second call that needs no handshake.
        (0..2).all(|_| self.greet() && self.link.is_slow())
    }

    fn greet_side_by_side(&self) -> bool {
        let count = self.limits.warm_connections;
        parallel_map(0..count, count, |_| self.greet()).into_iter().all(|has_succeeded| has_succeeded)
    }
}
