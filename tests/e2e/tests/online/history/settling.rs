//! What `status` promises: its verbs settle what it names, and after its 0 no verb changes anything.

use super::model::Id;
use super::rules::Verdict;
use super::steps::{Command, Verb};
use super::world::World;

/// In the order in which a careful operator would take them.
const VERBS: [Verb; 5] = [Verb::Apply, Verb::Sync, Verb::Restart, Verb::Replace, Verb::Prune];
/// Each verb may uncover work for another, as `sync` leaves a volume for `prune`.
const ROUNDS: usize = 4;

pub fn settle(world: &mut World, about: Id) -> Verdict {
    let command = |verb| Command { verb, about, has_target: false, mishap: None };
    let mut last_report = String::new();
    for _ in 0..ROUNDS {
        let status = world.lab.without_writes(|| world.status(about));
        if status.status == Some(0) {
            world.times_settled += 1;
            return VERBS.into_iter().try_for_each(|verb| changes_nothing(world, &command(verb)));
        }
        let names = |verb: &Verb| status.notes().iter().any(|note| note["verb"] == verb.word());
        let named: Vec<_> = VERBS.into_iter().filter(names).collect();
        let earlier = world.statuses.len();
        named.iter().try_for_each(|verb| world.run(&command(*verb)))?;
        // What no verb settles, or what a verb refuses with its reason, is left to people.
        if world.statuses[earlier..].iter().any(|status| *status != Some(0)) || named.is_empty() {
            return Ok(());
        }
        last_report = status.stderr;
    }
    Err(("the verbs that status names settle what it names", last_report))
}

fn changes_nothing(world: &mut World, command: &Command) -> Verdict {
    let before = world.lab.snapshot();
    world.run(command)?;
    if world.lab.snapshot() == before {
        return Ok(());
    }
    Err(("after status 0 no verb changes anything", format!("{command:?} did:\n{}", world.last_said)))
}
