//! Answers that one thread of a tool has fetched for all.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::Result;
use crate::shared::lock;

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

/// It is not locked during a fetch, so a thread for which the latest answer will do never waits for the next.
struct Entry<V> {
    state: Mutex<State<V>>,
    fetched: Condvar,
}

struct State<V> {
    /// With the moment at which it was asked for.
    latest: Option<(Instant, Result<Arc<V>>)>,
    is_being_fetched: bool,
}

impl<V> Entry<V> {
    fn new() -> Arc<Self> {
        Arc::new(Self { state: Mutex::new(State { latest: None, is_being_fetched: false }), fetched: Condvar::new() })
    }
}

impl<V> State<V> {
    fn answer(&self, age: Age) -> Option<Result<Arc<V>>> {
        let (asked, answer) = self.latest.as_ref()?;
        let will_do = match age {
            Age::Any => true,
            Age::Since(moment) => *asked >= moment,
        };
        will_do.then(|| answer.clone())
    }
}

/// One thread's turn to fetch. It ends even if the fetch panics.
struct Turn<'a, V>(&'a Entry<V>);

impl<V> Drop for Turn<'_, V> {
    fn drop(&mut self) {
        lock(&self.0.state).is_being_fetched = false;
        self.0.fetched.notify_all();
    }
}

/// Answers by key. Threads that want the same one share one fetch, and its failure.
pub struct Memo<K, V>(Mutex<HashMap<K, Arc<Entry<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> Memo<K, V> {
    pub fn get(&self, key: K, age: Age, fetch: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        self.get_spaced(key, age, |_| Duration::ZERO, fetch)
    }

    /// For a costly answer: a newer one is asked for no sooner than `spacing` after the last, so that more share it.
    pub fn get_spaced(
        &self,
        key: K,
        age: Age,
        spacing: impl FnOnce(&V) -> Duration,
        fetch: impl FnOnce() -> Result<V>,
    ) -> Result<Arc<V>> {
        let entry = lock(&self.0).entry(key).or_insert_with(Entry::new).clone();
        let mut state = lock(&entry.state);
        loop {
            if let Some(answer) = state.answer(age) {
                return answer;
            }
            if !state.is_being_fetched {
                break;
            }
            state = entry.fetched.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        state.is_being_fetched = true;
        let pause = match &state.latest {
            Some((asked, Ok(last))) => spacing(last).saturating_sub(asked.elapsed()),
            _ => Duration::ZERO,
        };
        drop(state);

        let _turn = Turn(&entry);
        thread::sleep(pause);
        let (asked, answer) = (Instant::now(), fetch().map(Arc::new));
        lock(&entry.state).latest = Some((asked, answer.clone()));
        answer
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn an_answer_that_will_do_is_given_while_a_newer_one_is_fetched() {
        let (memo, before) = (Memo::default(), Age::fresh());
        memo.get((), before, || Ok(1)).unwrap();
        let (begin, has_begun) = mpsc::channel();
        let (release, is_released) = mpsc::channel();
        let slow_fetch = move || {
            begin.send(()).unwrap();
            // It goes on by itself where the other thread is kept waiting.
            Ok(is_released.recv_timeout(Duration::from_secs(20)).map_or(0, |()| 2))
        };
        thread::scope(|scope| {
            let newer = scope.spawn(|| memo.get((), Age::fresh(), slow_fetch));
            has_begun.recv().unwrap();
            assert_eq!(*memo.get((), before, || unreachable!()).unwrap(), 1);
            release.send(()).unwrap();
            assert_eq!(*newer.join().unwrap().unwrap(), 2);
        });
        assert_eq!(*memo.get((), Age::Any, || unreachable!()).unwrap(), 2);
    }
}
