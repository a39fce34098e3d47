//! What the threads of one tool share: answers that one of them has fetched, and limits on how many work at once.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;

pub use crate::memo::{Age, Memo};

/// Every value under these locks is whole at all times, so a panic elsewhere leaves it usable.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets a bounded number of threads at each key at once, in the order in which they came.
pub struct Limiter {
    most: usize,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    keys: HashMap<String, Usage>,
    waiting: Vec<(Vec<String>, mpsc::Sender<()>)>,
}

#[derive(Default)]
struct Usage {
    taken: usize,
    withdrawn: usize,
}

pub struct Permit<'a> {
    limiter: &'a Limiter,
    keys: Vec<String>,
}

impl Limiter {
    pub fn new(most: usize) -> Self {
        Self { most, queue: Mutex::default() }
    }

    /// Takes all the keys at once, so that two threads cannot each hold what the other waits for.
    pub fn take(&self, keys: Vec<String>) -> Permit<'_> {
        let (wake, admitted) = mpsc::channel();
        self.admit_after(|queue| queue.waiting.push((keys.clone(), wake)));
        let _ = admitted.recv();
        Permit { limiter: self, keys }
    }

    pub fn is_in_use(&self, key: &str) -> bool {
        lock(&self.queue).keys.get(key).is_some_and(|usage| usage.taken > 0)
    }

    /// Allows one fewer at this key from now on, down to one.
    pub fn narrow(&self, key: &str) {
        let mut queue = lock(&self.queue);
        let usage = queue.keys.entry(key.into()).or_default();
        usage.withdrawn = (usage.withdrawn + 1).min(self.most - 1);
    }

    /// Wakes only those that may now go ahead, as hundreds may wait.
    fn admit_after(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = lock(&self.queue);
        change(&mut queue);
        let Queue { keys, waiting } = &mut *queue;
        let is_full = |usage: &Usage| usage.taken + usage.withdrawn >= self.most;
        waiting.retain(|(wanted, wake)| {
            let must_wait = wanted.iter().any(|key| keys.get(key).is_some_and(is_full));
            if !must_wait {
                wanted.iter().for_each(|key| keys.entry(key.clone()).or_default().taken += 1);
                let _ = wake.send(());
            }
            must_wait
        });
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let keys = std::mem::take(&mut self.keys);
        self.limiter
            .admit_after(|queue| keys.into_iter().for_each(|key| queue.keys.entry(key).or_default().taken -= 1));
    }
}

/// Asks at once for shared answers that would otherwise be asked for in turn. A failure is met again by whoever needs
/// that answer.
pub fn read_ahead<const N: usize>(reads: [&(dyn Fn() + Sync); N]) {
    parallel_map(reads, N, |read| read());
}

/// Gives the result of `own`, and runs `extra` meanwhile if a thread is to be had.
pub fn join<T>(extra: impl FnOnce() + Send, own: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        let _ = thread::Builder::new().spawn_scoped(scope, extra);
        own()
    })
}

/// Maps over `items` on up to `threads` threads, and keeps their order.
pub fn parallel_map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    threads: usize,
    job: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items: Vec<_> = items.into_iter().enumerate().collect();
    let helpers = threads.min(items.len()).saturating_sub(1);
    let (queue, results) = (Mutex::new(items.into_iter()), Mutex::new(Vec::new()));
    let next = || lock(&queue).next();
    let work = || {
        while let Some((index, item)) = next() {
            let result = job(item);
            lock(&results).push((index, result));
        }
    };
    thread::scope(|scope| {
        for _ in 0..helpers {
            // Where the system allows no more threads, those that exist do the work.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
