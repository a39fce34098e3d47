//! What the threads of one tool share: answers that one of them has fetched, and turns at scarce things.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Instant;

use crate::Result;

/// Every value under these locks is whole at all times, so a panic elsewhere leaves it usable.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How old a shared answer may be.
#[derive(Clone, Copy, Debug)]
pub enum Age {
    Any,
    /// It must have been asked for after this moment.
    Since(Instant),
}

impl Age {
    pub fn fresh() -> Self {
        Self::Since(Instant::now())
    }
}

type Entry<V> = Arc<Mutex<Option<(Instant, Result<Arc<V>>)>>>;

/// Answers by key. Threads that want the same one share one fetch, and its failure.
pub struct Memo<K, V>(Mutex<HashMap<K, Entry<V>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> Memo<K, V> {
    pub fn get(&self, key: K, age: Age, fetch: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        let entry = lock(&self.0).entry(key).or_default().clone();
        let mut entry = lock(&entry);
        match (&*entry, age) {
            (Some((_, answer)), Age::Any) => answer.clone(),
            (Some((asked, answer)), Age::Since(moment)) if *asked >= moment => answer.clone(),
            _ => entry.insert((Instant::now(), fetch().map(Arc::new))).1.clone(),
        }
    }
}

/// Lets a bounded number of threads at each key at once.
pub struct Turns {
    most: usize,
    keys: Mutex<HashMap<String, Usage>>,
    freed: Condvar,
}

#[derive(Default)]
struct Usage {
    taken: usize,
    withdrawn: usize,
}

pub struct Turn<'a> {
    turns: &'a Turns,
    keys: Vec<String>,
}

impl Turns {
    pub fn new(most: usize) -> Self {
        Self { most, keys: Mutex::default(), freed: Condvar::new() }
    }

    /// Takes all the keys at once, so that two threads cannot each hold what the other waits for.
    pub fn take(&self, keys: Vec<String>) -> Turn<'_> {
        let full = |usage: &Usage| usage.taken + usage.withdrawn >= self.most;
        let busy = |all: &mut HashMap<String, Usage>| keys.iter().any(|key| all.get(key).is_some_and(full));
        let mut all = self.freed.wait_while(lock(&self.keys), busy).unwrap_or_else(PoisonError::into_inner);
        keys.iter().for_each(|key| all.entry(key.clone()).or_default().taken += 1);
        Turn { turns: self, keys }
    }

    /// Allows one fewer at this key from now on, down to one.
    pub fn narrow(&self, key: &str) {
        let mut all = lock(&self.keys);
        let usage = all.entry(key.into()).or_default();
        usage.withdrawn = (usage.withdrawn + 1).min(self.most - 1);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut all = lock(&self.turns.keys);
        self.keys.iter().for_each(|key| all.entry(key.clone()).or_default().taken -= 1);
        self.turns.freed.notify_all();
    }
}

/// Maps over `items` on up to `threads` threads, and keeps their order.
pub fn side_by_side<T: Send, R: Send>(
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
