//! What a tool has learnt of the way to the cluster.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::shared::lock;

/// On a link that answers sooner, a round trip more or less is not worth an extra call.
pub const SLOW_ANSWER: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Link {
    is_in_use: AtomicBool,
    /// The quickest says most about the link: any other may have waited for a handshake, a worker or a busy machine.
    quickest_answer: Mutex<Option<Duration>>,
}

impl Link {
    pub fn note_call(&self) {
        self.is_in_use.store(true, Relaxed);
    }

    pub fn note_answer(&self, took: Duration) {
        let mut quickest = lock(&self.quickest_answer);
        *quickest = Some(quickest.map_or(took, |quickest| quickest.min(took)));
    }

    pub fn is_in_use(&self) -> bool {
        self.is_in_use.load(Relaxed)
    }

    pub fn has_answered(&self) -> bool {
        lock(&self.quickest_answer).is_some()
    }

    pub fn is_slow(&self) -> bool {
        lock(&self.quickest_answer).is_some_and(|quickest| quickest > SLOW_ANSWER)
    }
}
