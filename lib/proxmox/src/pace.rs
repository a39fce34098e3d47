//! When to ask again whether a task has ended.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(15);
const LONGEST: Duration = Duration::from_secs(2);

/// The pause at the age of one second. Growing with the root of the age, it gives the least delay for a number of polls.
const AT_ONE_SECOND: Duration = Duration::from_millis(56);

/// A task that makes, copies or starts something seldom ends sooner, unless it fails.
const HEAVY_TASKS_TAKE: Duration = Duration::from_millis(600);
const WHILE_YOUNG: Duration = Duration::from_millis(120);

/// What is known of how long a task takes.
#[derive(Clone, Copy, Debug)]
pub enum ExpectedLength {
    Light,
    Heavy,
    /// A heavy one, of whose kind the quickest so far took this long.
    AsLongAs(Duration),
}

/// The time from one poll to the next, for a task of this age.
pub fn pause(age: Duration, expected: ExpectedLength) -> Duration {
    let usual = |waited: Duration| AT_ONE_SECOND.mul_f64(waited.as_secs_f64().sqrt()).max(age / 50);
    let pause = match expected {
        ExpectedLength::Light => usual(age),
        ExpectedLength::Heavy => usual(age).max((age * 2).min(WHILE_YOUNG).min(HEAVY_TASKS_TAKE.saturating_sub(age))),
        ExpectedLength::AsLongAs(quickest) => {
            let due = quickest - quickest / 16;
            // The poll half-way finds a task that is much quicker, or that has failed.
            if age < due { (due - age).min(quickest / 2) } else { usual(age - due) }
        }
    };
    within_bounds(pause)
}

/// No pause between two tries is shorter or longer, whatever is waited for.
pub fn within_bounds(pause: Duration) -> Duration {
    pause.clamp(SHORTEST, LONGEST)
}

#[cfg(test)]
mod tests {
    use super::ExpectedLength::{AsLongAs, Heavy, Light};
    use super::*;

    /// The number of polls, and by how many milliseconds the last one is late.
    fn watch(milliseconds: u64, expected: ExpectedLength) -> (usize, u128) {
        let takes = Duration::from_millis(milliseconds);
        let ages = std::iter::successors(Some(Duration::ZERO), |age| Some(*age + pause(*age, expected)));
        let (polls, age) = ages.enumerate().find(|(_, age)| *age >= takes).unwrap();
        (polls, (age - takes).as_millis())
    }

    #[test]
    fn an_end_is_seen_soon_and_with_few_polls() {
        for (takes, expected, most_polls, most_delay) in [
            (10, Heavy, 1, 15),
            (200, Light, 13, 30),
            (250, Heavy, 4, 120),
            (1500, Heavy, 24, 75),
            (1500, AsLongAs(Duration::from_millis(1500)), 6, 30),
            (400, AsLongAs(Duration::from_secs(600)), 1, 1600),
            (4000, Heavy, 55, 120),
            (60_000, Heavy, 190, 1200),
            (3_600_000, Heavy, 2000, 2000),
        ] {
            let (polls, delay) = watch(takes, expected);
            assert!(polls <= most_polls && delay <= most_delay, "{takes} ms: {polls} polls, {delay} ms late");
        }
    }
}
