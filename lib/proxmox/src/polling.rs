//! What the waits for tasks share: the turns to poll, each node's listing, and how long tasks have taken.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::pace::ExpectedLength;
use crate::shared::{Memo, lock};

/// One tool polls at most 100 times a second, however many tasks it waits for.
const POLL_SPACING: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Polling {
    next: Mutex<Option<Instant>>,
    pub listings: Memo<String, Listing>,
    /// Of the heavy tasks that have succeeded, by kind.
    quickest: Mutex<HashMap<String, Duration>>,
}

impl Polling {
    pub fn expected_length(&self, kind: &str, is_heavy: bool) -> ExpectedLength {
        match lock(&self.quickest).get(kind) {
            Some(quickest) if is_heavy => ExpectedLength::AsLongAs(*quickest),
            _ if is_heavy || kind == "download" => ExpectedLength::Heavy,
            _ => ExpectedLength::Light,
        }
    }

    pub fn note_duration(&self, kind: &str, took: Duration) {
        lock(&self.quickest).entry(kind.into()).and_modify(|quickest| *quickest = took.min(*quickest)).or_insert(took);
    }

    /// Takes the next free moment for a poll, and gives the time until then.
    pub fn book_poll(&self) -> Duration {
        let (now, mut next) = (Instant::now(), lock(&self.next));
        let mine = next.map_or(now, |next| next.max(now));
        *next = Some(mine + POLL_SPACING);
        mine - now
    }
}

/// A node's active tasks.
pub struct Listing {
    pub asked: Instant,
    pub tasks: Vec<ListedTask>,
}

impl Listing {
    pub fn has_running(&self, upid: &str) -> bool {
        self.tasks.iter().any(|task| task.upid == upid && task.endtime.is_none())
    }
}

#[derive(Deserialize)]
pub struct ListedTask {
    pub upid: String,
    pub endtime: Option<serde_json::Value>,
}
