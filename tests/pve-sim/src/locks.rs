//! File locks and API workers.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A panic in a test's callback must not hide behind poisoned locks.
pub(crate) fn hold<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes every seat of a lock; a shared holder takes one.
pub(crate) const EXCLUSIVE: usize = 1 << 20;

#[derive(Default)]
struct Seats {
    taken: Mutex<usize>,
    freed: Condvar,
}

/// Counting semaphores, by name.
#[derive(Default)]
pub(crate) struct Locks(Mutex<HashMap<String, Arc<Seats>>>);

pub(crate) struct Held {
    seats: Arc<Seats>,
    count: usize,
    pub waited: bool,
}

impl Locks {
    /// Takes `count` of `capacity` seats, or gives up after `patience`.
    pub fn take(&self, name: String, count: usize, capacity: usize, patience: Duration) -> Option<Held> {
        let seats = hold(&self.0).entry(name).or_default().clone();
        let taken = hold(&seats.taken);
        let waited = *taken + count > capacity;
        let (mut taken, wait) =
            seats.freed.wait_timeout_while(taken, patience, |taken| *taken + count > capacity).ok()?;
        if wait.timed_out() {
            return None;
        }
        *taken += count;
        drop(taken);
        Some(Held { seats, count, waited })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        *hold(&self.seats.taken) -= self.count;
        self.seats.freed.notify_all();
    }
}
