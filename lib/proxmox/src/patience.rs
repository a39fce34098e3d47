//! How long to keep trying.

use std::thread;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// For a connection or a proxy that fails.
    pub fault: Duration,
    /// For a lock that somebody else holds.
    pub lock: Duration,
    /// For one task.
    pub task: Duration,
    /// How many heavy tasks one tool runs at once on a node, and on a storage.
    pub tasks_per_node: usize,
}

/// Pauses that grow with the time already spent, so that a short wait ends promptly and a long one is cheap.
pub struct Backoff {
    started: Instant,
    limit: Duration,
    /// The next pause is the time spent, divided by this.
    divisor: u32,
}

impl Backoff {
    const SHORTEST: Duration = Duration::from_millis(15);
    const LONGEST: Duration = Duration::from_secs(2);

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
        let pause = (spent / self.divisor).clamp(Self::SHORTEST, Self::LONGEST).mul_f32(0.6 + 0.4 * fastrand::f32());
        thread::sleep(pause.min(left));
        true
    }
}
