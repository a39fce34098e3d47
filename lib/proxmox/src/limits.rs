//! How long to keep trying, and how much to do at once.

use std::thread;
use std::time::{Duration, Instant};

use crate::{Error, Result, Retry, pace};

/// Proxmox has three workers by default, so more would only queue there.
pub(crate) const CALLS_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For a connection or a proxy that fails.
    pub fault: Duration,
    /// For a lock that somebody else holds.
    pub lock: Duration,
    /// For one task.
    pub task: Duration,
    /// After a stop, for Proxmox to clean up.
    pub after_stop: Duration,
    /// How long a roll may show no sign of life before another takes its VM over.
    pub roll_hold: Duration,
    /// How many heavy tasks one tool runs at once on a node, and on a storage.
    pub tasks_per_node: usize,
    /// How many connections a tool opens ahead of need on a slow link.
    pub warm_connections: usize,
}

/// Pauses that grow with the time already spent, so that a short wait ends promptly and a long one is cheap.
pub struct Backoff {
    started: Instant,
    limit: Duration,
    /// The next pause is the time spent, divided by this.
    divisor: u32,
}

impl Backoff {
    /// For trying again after a failure: pauses roughly double.
    pub fn retries(limit: Duration) -> Self {
        Self { started: Instant::now(), limit, divisor: 1 }
    }

    /// For watching something finish: its end is seen at most about a twentieth late.
    pub fn polls(limit: Duration) -> Self {
        Self { started: Instant::now(), limit, divisor: 20 }
    }

    /// Sleeps, or gives `false` when the time is up.
    pub fn pause(&self) -> bool {
        let spent = self.started.elapsed();
        let Some(left) = self.limit.checked_sub(spent) else { return false };
        // Jitter keeps runs that collided from colliding again.
        let pause = pace::within_bounds(spent / self.divisor).mul_f32(0.6 + 0.4 * fastrand::f32());
        thread::sleep(pause.min(left));
        true
    }
}

/// Bounds a loop that looks at the cluster, decides and writes. Each kind of trouble has an allowance of its own.
pub struct Tries {
    limits: Limits,
    faults: Option<Backoff>,
    locks: Option<Backoff>,
    races: u32,
    transients: u32,
}

impl Tries {
    const RACES: u32 = 40;
    const TRANSIENTS: u32 = 4;

    pub fn new(limits: Limits) -> Self {
        Self { limits, faults: None, locks: None, races: 0, transients: 0 }
    }

    pub fn has_met_a_lock(&self) -> bool {
        self.locks.is_some()
    }

    /// Pauses before another round, or gives the error back as final.
    pub fn again(&mut self, error: Error) -> Result<()> {
        let jitter = |count: &mut u32, most: u32, step: Duration| {
            *count += 1;
            if *count <= most {
                thread::sleep((step * *count).min(self.limits.fault).mul_f32(fastrand::f32()));
            }
            *count <= most
        };
        let allowed = match error.retry {
            Retry::Never => false,
            Retry::NotSent | Retry::Lost => {
                self.faults.get_or_insert_with(|| Backoff::retries(self.limits.fault)).pause()
            }
            Retry::Locked => self.locks.get_or_insert_with(|| Backoff::polls(self.limits.lock)).pause(),
            Retry::Stale => jitter(&mut self.races, Self::RACES, Duration::from_millis(10)),
            Retry::Transient => jitter(&mut self.transients, Self::TRANSIENTS, Duration::from_millis(500)),
        };
        if allowed { Ok(()) } else { Err(error.retry(Retry::Never)) }
    }
}
