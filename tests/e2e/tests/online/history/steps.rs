//! The steps of a history, and how they are drawn. Any step can be taken in any state, so any can be left out.

use fastrand::Rng;
use pvepipe_e2e::Signal;

use super::model::{Edit, IDS, Id, KEPT, ROOT, WIPED};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Command(Command),
    Edit(Id, Edit),
    ByHand(Id, Handiwork),
    /// Runs `status` on this VM's stack, and then the verbs that it names, until it names no more.
    Settle(Id),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub verb: Verb,
    /// The command is for this VM's stack.
    pub about: Id,
    pub has_target: bool,
    pub mishap: Option<Mishap>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Apply,
    Replace,
    Restart,
    Sync,
    Prune,
    Snapshot,
    Rollback,
    Destroy,
}

impl Verb {
    pub fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn asks(self) -> bool {
        !matches!(self, Self::Apply | Self::Snapshot)
    }

    pub fn rolls(self) -> bool {
        matches!(self, Self::Replace | Self::Restart | Self::Sync)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// To pvepipe alone, once Proxmox has carried out this many of its writes.
    Signal(Signal, usize),
    HookFails(&'static str),
    /// The file that names the stack came out empty, or has the variable misspelt.
    EmptyVariables,
    MisspeltVariable,
    /// The records of both stacks, in one file.
    BothStacks,
    /// The output of a `plan`, in place of the records.
    PlansRecords,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handiwork {
    Swap(&'static str, &'static str),
    Detach(&'static str),
    /// Puts the first detached volume into the first empty slot.
    Attach,
    /// To another storage. Proxmox keeps the source, detached, unless told otherwise.
    MoveDisk {
        slot: &'static str,
        keeps_source: bool,
    },
    Grow(&'static str),
    /// Attaches the volume to a stranger's VM too.
    Lend(&'static str),
    Migrate,
    Rename,
    Stop,
    Start,
    Clone,
    /// From a backup that was just taken, onto the same VMID.
    Restore,
}

impl Step {
    pub fn without_mishap(&self) -> Option<Self> {
        let Self::Command(command @ Command { mishap: Some(_), .. }) = self else { return None };
        Some(Self::Command(Command { mishap: None, ..command.clone() }))
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Both stacks come up, and then most of what happens is about one VM, so that the steps bear on each other.
pub fn history(seed: u64, length: usize) -> Vec<Step> {
    let rng = &mut Rng::with_seed(seed);
    let favourite = pick(rng, &IDS);
    let mut steps = Vec::new();
    for about in [IDS[0], IDS[1]] {
        let mishap = (rng.u8(..6) == 0).then(|| signal(rng));
        steps.push(Step::Command(Command { verb: Verb::Apply, about, has_target: false, mishap }));
    }
    // A snapshot stands in the way of much, so most histories have none.
    let has_snapshot = rng.u8(..4) == 0;
    if has_snapshot {
        steps.push(Step::Command(Command { verb: Verb::Snapshot, about: favourite, has_target: false, mishap: None }));
    }
    while steps.len() < length {
        let id = if rng.u8(..4) == 0 { pick(rng, &IDS) } else { favourite };
        let is_last = steps.len() + 1 == length;
        steps.push(match rng.u8(..12) {
            _ if is_last => Step::Settle(favourite),
            0..=3 => Step::Edit(id, edit(rng)),
            4..=6 => Step::ByHand(id, handiwork(rng)),
            _ => Step::Command(command(rng, id, has_snapshot)),
        });
    }
    steps
}

fn command(rng: &mut Rng, about: Id, has_snapshot: bool) -> Command {
    use Verb::{Apply, Destroy, Prune, Replace, Restart, Rollback, Sync};
    let often = [Apply, Replace, Sync].repeat(3);
    let rollbacks = [Rollback].repeat(if has_snapshot { 6 } else { 0 });
    let verb = pick(rng, &[&often[..], &rollbacks, &[Restart, Prune, Prune, Destroy]].concat());
    let slips = [Mishap::EmptyVariables, Mishap::MisspeltVariable, Mishap::BothStacks, Mishap::PlansRecords];
    let mishap = match rng.u8(..10) {
        0..=1 => Some(signal(rng)),
        2..=3 if verb.rolls() => Some(Mishap::HookFails(pick(rng, &["before", "after", "after"]))),
        4 => Some(pick(rng, &slips)),
        _ => None,
    };
    Command { verb, about, has_target: rng.bool(), mishap }
}

fn signal(rng: &mut Rng) -> Mishap {
    let most = pick(rng, &[4, 16]);
    Mishap::Signal(pick(rng, &[Signal::TERM, Signal::INT, Signal::HUP, Signal::KILL]), rng.usize(1..=most))
}

fn edit(rng: &mut Rng) -> Edit {
    let (user, host) = (pick(rng, &[None, Some("ops"), Some("Ops"), Some("dev")]), rng.u8(1..=4));
    let others = [Edit::Template, Edit::Memory, Edit::GrowKept, Edit::Wipes, Edit::AddedDisk, Edit::Listed];
    let for_sync = [Edit::Node, Edit::KeptStorage, Edit::AddedDisk, Edit::Vlan, Edit::Tag, Edit::Power, Edit::Name];
    pick(rng, &[&[Edit::User(user), Edit::Host(host)][..], &others, &for_sync].concat())
}

fn handiwork(rng: &mut Rng) -> Handiwork {
    let slot = pick(rng, &[ROOT, KEPT, KEPT, WIPED, WIPED]);
    let choices = [
        Handiwork::Swap(KEPT, WIPED),
        Handiwork::Swap(KEPT, pick(rng, &[ROOT, WIPED])),
        Handiwork::Detach(pick(rng, &[KEPT, WIPED])),
        Handiwork::Attach,
        Handiwork::MoveDisk { slot, keeps_source: rng.bool() },
        Handiwork::Grow(slot),
        Handiwork::Lend(slot),
        Handiwork::Migrate,
        Handiwork::Rename,
        Handiwork::Stop,
        Handiwork::Start,
        Handiwork::Clone,
        Handiwork::Restore,
    ];
    pick(rng, &choices)
}
