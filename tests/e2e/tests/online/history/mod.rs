//! Random histories of what people do to two stacks, from fixed seeds. After every step, the rules must hold.

mod by_hand;
mod model;
mod rules;
mod settling;
mod steps;
mod world;

use std::ops::Range;
use std::sync::Mutex;

use rules::Verdict;
use steps::Step;
use world::World;

const STEPS: usize = 13;

struct Breach {
    /// How many steps it took.
    length: usize,
    rule: &'static str,
    what: String,
}

fn take(world: &mut World, step: &Step) -> Verdict {
    match step {
        Step::Edit(id, edit) => world.edit(*id, *edit),
        Step::ByHand(id, handiwork) => world.work_by_hand(*id, *handiwork),
        Step::Command(command) => world.run(command)?,
        Step::Settle(id) => settling::settle(world, *id)?,
    }
    Ok(())
}

/// Gives the exit statuses of the commands, and how often `status` found no difference, to show that the histories do
/// more than get refused.
fn play(history: &[Step]) -> Result<(Vec<Option<i32>>, usize), Breach> {
    let mut world = World::new();
    for (index, step) in history.iter().enumerate() {
        take(&mut world, step).map_err(|(rule, what)| Breach { length: index + 1, rule, what })?;
    }
    Ok((world.statuses, world.times_settled))
}

/// Drops steps, and mishaps from steps, for as long as `fails` still says yes. No single one can go from what is left.
fn shrink(mut history: Vec<Step>, mut fails: impl FnMut(&[Step]) -> bool) -> Vec<Step> {
    let simpler = |history: &[Step], index: usize| {
        let with = |middle: Option<Step>| [&history[..index], middle.as_slice(), &history[index + 1..]].concat();
        [with(None)].into_iter().chain(history[index].without_mishap().map(|step| with(Some(step))))
    };
    loop {
        let candidates: Vec<_> = (0..history.len()).flat_map(|index| simpler(&history, index)).collect();
        match candidates.into_iter().find(|candidate| fails(candidate)) {
            Some(candidate) => history = candidate,
            None => return history,
        }
    }
}

fn describe_failure(seed: u64, history: &[Step], breach: &Breach) -> String {
    let breaks_that_rule = |history: &[Step]| play(history).is_err_and(|again| again.rule == breach.rule);
    let shortest = shrink(history[..breach.length].to_vec(), breaks_that_rule);
    let what = play(&shortest).err().map_or(breach.what.clone(), |again| again.what);
    let steps: String = shortest.iter().map(|step| format!("  {step:?}\n")).collect();
    format!("history {seed} breaks the rule that {}. At its shortest:\n{steps}{what}", breach.rule)
}

fn play_all(seeds: Range<u64>) {
    let (count, queue) = (seeds.clone().count(), Mutex::new(seeds));
    let (played, failures) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    // One failure is enough to work on, and shrinking it takes a while.
    let next = || queue.lock().unwrap().next().filter(|_| failures.lock().unwrap().is_empty());
    let work = || {
        while let Some(seed) = next() {
            let history = steps::history(seed, STEPS);
            match play(&history) {
                Ok(outcome) => played.lock().unwrap().push(outcome),
                Err(breach) => failures.lock().unwrap().push((seed, history, breach)),
            }
        }
    };
    let threads = 2 * std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    if let Some((seed, history, breach)) = failures.into_inner().unwrap().first() {
        panic!("{}", describe_failure(*seed, history, breach));
    }
    let (statuses, settled): (Vec<_>, Vec<_>) = played.into_inner().unwrap().into_iter().unzip();
    let (statuses, settled) = (statuses.concat(), settled.iter().sum::<usize>());
    let [done, signalled] = [Some(0), None].map(|status| statuses.iter().filter(|has| **has == status).count());
    println!("{count} histories, with {} commands: {done} succeeded, and {signalled} were signalled", statuses.len());
    println!("{settled} of them ended with no difference");
    assert!(done > statuses.len() / 4 && settled > count / 4);
}

#[test]
fn a_seeded_sample_of_histories_keeps_the_rules() {
    play_all(0..6);
}

/// `make test-histories`. HISTORIES=FIRST..END picks other seeds.
#[test]
#[ignore = "takes half an hour"]
fn many_histories_keep_the_rules() {
    let seeds = std::env::var("HISTORIES").unwrap_or_else(|_| "0..2000".into());
    let (first, end) = seeds.split_once("..").unwrap();
    play_all(first.parse().unwrap()..end.parse().unwrap());
}

#[test]
fn shrinking_leaves_only_the_steps_that_matter() {
    let history = steps::history(7, STEPS);
    let needed = [history[3].clone(), history[9].clone()];
    let shortest = shrink(history, |history| needed.iter().all(|step| history.contains(step)));
    assert!(shortest.len() == 2 && needed.iter().all(|step| shortest.contains(step)), "{shortest:?}");
}
