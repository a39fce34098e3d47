//! The mark: the one line of a VM's description that makes it ours. docs/formats.md specifies it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use pvepipe_record::{Code, Failure, Item, Parts, Phase, Record, Slot, Verb};

use super::mark_fields::{list, pairs, parse_pairs};
use super::{Drive, Holder, Retired, volume_hash};

const PREFIX: &str = "pvepipe:";
const VERSION: &str = "1";

const PHASES: [(Phase, &str); 3] = [(Phase::New, "new"), (Phase::Starting, "starting"), (Phase::Done, "done")];
const KINDS: [(RollKind, &str); 4] = [
    (RollKind::Replace, "replace"),
    (RollKind::Restart, "restart"),
    (RollKind::Sync, "sync"),
    (RollKind::Upgrade, "upgrade"),
];
/// How many of a VM's earlier origins its mark keeps.
const EARLIER_ROOTS: usize = 4;
const STEPS: [(RollStep, &str); 5] = [
    (RollStep::Queued, "queued"),
    (RollStep::Draining, "draining"),
    (RollStep::Down, "down"),
    (RollStep::Up, "up"),
    (RollStep::Passed, "passed"),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub stack: String,
    pub name: String,
    /// The VM's own, so that a copy or a restored backup is not ours.
    pub vmid: u32,
    pub phase: Phase,
    /// The root disk's slot.
    pub disk: Option<Slot>,
    /// A hash of the template or the image's file name.
    pub root: Option<String>,
    /// A hash of the image's URL or path, to notice a new source behind an old file name.
    pub from: Option<String>,
    /// A hash of the first-boot content that was delivered.
    pub seed: Option<String>,
    /// The same part by part, as the guest has it now. Empty in a mark from an earlier release.
    pub parts: Parts,
    /// The login user that the record named. A seed of ours leaves no other trace of it in Proxmox.
    pub user: Option<String>,
    /// The ids of the SSH keys that we have given the guest.
    pub keys: BTreeSet<String>,
    /// What we have added to the VM, and `sync` may take off again.
    pub wrote: BTreeSet<Item>,
    /// The name that a renamed VM first booted with.
    pub first_name: Option<String>,
    /// The instance-id that the guest has from Proxmox's own drive, noted before a step that could change it.
    pub instance_id: Option<String>,
    /// The drive that `sync` has emptied, and owes a seed.
    pub reseed: Option<Slot>,
    /// The volumes that `sync` has left detached, for `prune`, the earliest first.
    pub left: Vec<Retired>,
    /// The node that `sync` is migrating the VM to. That gives out the volumes' names anew.
    pub moving: Option<String>,
    /// Meanwhile, in the order of `left`: the `unusedN` that holds each, and the slot that it came from.
    pub carried: Vec<(String, Slot)>,
    /// The snapshot that a `rollback` has stopped the VM for, until its whole group has gone back.
    pub going_back: Option<String>,
    /// The values that `root` had before, by which `prune` knows an image for ours.
    pub earlier: Vec<String>,
    /// The cloud-init settings that came from the record, and so go again when it drops them.
    pub told: Vec<String>,
    /// A hash of the volume that each slot had when pvepipe last saw it in order.
    pub disks: BTreeMap<Slot, String>,
    /// The whole GiB that each of those volumes had then. Unlike its name, that outlasts a restore.
    pub sizes: BTreeMap<Slot, u64>,
    /// Switches that are turned on after the first start.
    pub hold: Vec<String>,
    /// How often the root disk has been replaced.
    pub rebuilds: u32,
    pub roll: Option<Roll>,
    /// The run that is rolling the VM now.
    pub holder: Option<Holder>,
    /// Volumes that the roll replaces, and removes once the VM has passed its health gate.
    pub old: Vec<String>,
    /// What else is known of those volumes.
    pub retired: Vec<Retired>,
    /// The bytes of the root disk that the roll replaces, where the record gives no size for the new one.
    pub size: Option<u64>,
    /// Replaced volumes that stay because a snapshot has them. A rollback puts one back in its slot.
    pub kept: Vec<String>,
    /// A hash of the CA of the k3s cluster that the VM is for. While any mark has one, no other cluster is founded.
    pub k3s: Option<String>,
    /// The datacenter's tag policy refused the stack tag.
    pub untagged: bool,
    /// A never-started twin that lost to another, and may only be removed.
    pub spare: bool,
    /// Fields from a later release, which are written back as they were.
    pub others: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Roll {
    pub kind: RollKind,
    pub step: RollStep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RollKind {
    Replace,
    Restart,
    Sync,
    Upgrade,
}

impl RollKind {
    pub fn verb(self) -> Verb {
        match self {
            Self::Replace => Verb::Replace,
            Self::Restart => Verb::Restart,
            Self::Sync => Verb::Sync,
            Self::Upgrade => Verb::Upgrade,
        }
    }

    /// Whether its command leaves the VM running throughout.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Sync | Self::Upgrade)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RollStep {
    /// Chosen by name, and waiting for its turn.
    Queued,
    /// The `before` hook may have run.
    Draining,
    /// It may be stopped and rebuilt.
    Down,
    /// Its start has been asked for; the hooks and the gate remain.
    Up,
    /// It is healthy; only its old volumes remain.
    Passed,
}

impl fmt::Display for RollKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(word(&KINDS, *self))
    }
}

fn word<T: PartialEq>(table: &[(T, &'static str)], value: T) -> &'static str {
    table.iter().find(|(known, _)| *known == value).map_or("", |(_, word)| word)
}

fn meaning<T: Copy>(table: &[(T, &str)], word: &str) -> Option<T> {
    table.iter().find(|(_, known)| *known == word).map(|(value, _)| *value)
}

/// The tag that makes a stack's VMs easy to find. It proves nothing.
pub fn stack_tag(stack: &str) -> String {
    format!("pvepipe-{stack}")
}

fn is_mark(line: &str) -> bool {
    line.trim_start().strip_prefix(PREFIX).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// The people's part of a description.
pub fn without_mark(description: &str) -> String {
    description.split_inclusive('\n').filter(|line| !is_mark(line)).collect::<String>().trim_end().into()
}

impl Mark {
    /// The mark of a VM that is about to be made from `record`.
    pub fn new(record: &Record, vmid: u32) -> Result<Self, Failure> {
        let mut mark = Self {
            stack: record.stack().into(),
            name: record.name()?.into(),
            vmid,
            phase: Phase::New,
            disk: None,
            root: None,
            from: None,
            seed: None,
            parts: Parts::new(),
            user: None,
            keys: BTreeSet::new(),
            wrote: BTreeSet::new(),
            first_name: None,
            instance_id: None,
            reseed: None,
            left: Vec::new(),
            moving: None,
            carried: Vec::new(),
            going_back: None,
            earlier: Vec::new(),
            told: Vec::new(),
            disks: BTreeMap::new(),
            sizes: BTreeMap::new(),
            hold: Vec::new(),
            rebuilds: 0,
            roll: None,
            holder: None,
            old: Vec::new(),
            retired: Vec::new(),
            size: None,
            kept: Vec::new(),
            k3s: None,
            untagged: false,
            spare: false,
            others: BTreeMap::new(),
        };
        mark.set_origin(record);
        Ok(mark)
    }

    pub(crate) fn set_origin(&mut self, record: &Record) {
        // Only an image has a source.
        if self.from.is_some() && self.root != record.root_hash() {
            self.earlier.splice(..0, self.root.clone());
            self.earlier.truncate(EARLIER_ROOTS);
        }
        (self.root, self.from) = (record.root_hash(), record.image_source_hash());
    }

    /// What `sync` noted of this volume when it left it.
    pub fn leaving_of(&self, drive: &Drive) -> Option<&Retired> {
        self.left.iter().find(|left| left.volume_hash == volume_hash(drive.volume()))
    }

    /// Notes a volume as the latest that was left. An earlier one of its name is gone, or is this one.
    pub fn leave(&mut self, volume: Retired) {
        self.left.retain(|left| left.volume_hash != volume.volume_hash);
        self.left.push(volume);
    }

    /// Whether this switch will be turned on after the first start.
    pub fn holds(&self, switch: &str) -> bool {
        self.hold.iter().any(|held| held == switch)
    }

    pub fn retires(&self, drive: &Drive) -> bool {
        self.old.iter().any(|old| old == drive.volume())
    }

    /// What is known of a volume in `old`. A mark from an earlier release has only its name.
    pub fn retirement(&self, volume: &str) -> Option<&Retired> {
        self.retired.iter().find(|retired| retired.volume_hash == volume_hash(volume))
    }

    /// The slot in which this volume was last seen in order.
    pub fn remembered_slot(&self, drive: &Drive) -> Option<Slot> {
        let hash = volume_hash(drive.volume());
        self.disks.iter().find(|(_, known)| **known == hash).map(|(slot, _)| *slot)
    }

    /// Whether the VM is between a roll's first hook and its end.
    pub fn is_rolling(&self) -> bool {
        self.has_its_turn() || !self.old.is_empty()
    }

    /// A `replace` has taken the VM down, and has not yet asked for its start.
    pub fn is_down_for_replace(&self) -> bool {
        self.roll == Some(Roll { kind: RollKind::Replace, step: RollStep::Down })
    }

    /// A roll is at this VM now, or stopped at it.
    pub fn has_its_turn(&self) -> bool {
        self.roll.is_some_and(|roll| (RollStep::Draining..=RollStep::Up).contains(&roll.step))
    }

    /// The mark of the VM `vmid`. One that was copied from another VM is no mark.
    pub fn find(description: &str, vmid: u32) -> Result<Option<Self>, Failure> {
        let copied = |line: &&str| {
            line.split_whitespace().any(|field| field.strip_prefix("vmid=").is_some_and(|id| id != vmid.to_string()))
        };
        let Some(line) = description.lines().filter(|line| is_mark(line)).find(|line| !copied(line)) else {
            return Ok(None);
        };
        let unreadable = || {
            Failure::new(Code::BadMark, format!("VM {vmid} has a mark that this release cannot read: {}", line.trim()))
        };
        Self::parse(line).map(Some).ok_or_else(unreadable)
    }

    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        words.next()?.strip_prefix(PREFIX).filter(|version| *version == VERSION)?;
        let pairs = words.map(|field| field.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())));
        let mut fields: BTreeMap<_, _> = pairs.collect::<Option<_>>()?;
        let mut take = |key: &str| fields.remove(key);
        let split = |text: Option<String>| -> Vec<_> {
            text.iter().flat_map(|text| text.split(',')).map(str::to_owned).collect()
        };
        let roll = |text: String| {
            let (kind, step) = text.split_once(':')?;
            Some(Roll { kind: meaning(&KINDS, kind)?, step: meaning(&STEPS, step)? })
        };
        Some(Self {
            stack: take("stack")?,
            name: take("name")?,
            vmid: take("vmid")?.parse().ok()?,
            phase: meaning(&PHASES, &take("phase")?)?,
            disk: take("disk").map_or(Some(None), |slot| slot.parse().ok().map(Some))?,
            root: take("root"),
            from: take("from"),
            seed: take("seed"),
            told: split(take("told")),
            disks: parse_pairs(&split(take("disks")))?,
            sizes: parse_pairs(&split(take("sizes")))?,
            parts: parse_pairs(&split(take("parts")))?,
            keys: split(take("keys")).into_iter().collect(),
            wrote: split(take("wrote")).iter().filter_map(|item| item.parse().ok()).collect(),
            user: take("user"),
            first_name: take("first"),
            instance_id: take("iid"),
            reseed: take("reseed").map_or(Some(None), |slot| slot.parse().ok().map(Some))?,
            left: split(take("left")).iter().map(|text| Retired::parse(text)).collect::<Option<_>>()?,
            moving: take("moving"),
            carried: parse_pairs(&split(take("carried")))?,
            going_back: take("rollback"),
            earlier: split(take("earlier")),
            hold: split(take("hold")),
            rebuilds: take("rebuilds").map_or(Some(0), |count| count.parse().ok())?,
            roll: take("roll").map_or(Some(None), |text| roll(text).map(Some))?,
            holder: take("holder").map_or(Some(None), |text| Holder::parse(&text).map(Some))?,
            old: split(take("old")),
            retired: split(take("retired")).iter().map(|text| Retired::parse(text)).collect::<Option<_>>()?,
            size: take("size").map_or(Some(None), |bytes| bytes.parse().ok().map(Some))?,
            kept: split(take("kept")),
            k3s: take("k3s"),
            untagged: take("untagged").is_some(),
            spare: take("spare").is_some(),
            others: fields,
        })
    }

    /// A description with the people's text of `description`, and this mark below it.
    pub fn written_below(&self, description: &str) -> String {
        match without_mark(description) {
            text if text.is_empty() => self.to_string(),
            text => format!("{text}\n\n{self}"),
        }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stack, name, vmid, .. } = self;
        write!(f, "{PREFIX}{VERSION} stack={stack} name={name} vmid={vmid} phase={}", word(&PHASES, self.phase))?;
        let optional = [
            ("disk", self.disk.map(|slot| slot.to_string())),
            ("root", self.root.clone()),
            ("from", self.from.clone()),
            ("seed", self.seed.clone()),
            ("told", list(&self.told)),
            ("disks", pairs(&self.disks)),
            ("sizes", pairs(&self.sizes)),
            ("parts", pairs(&self.parts)),
            ("user", self.user.clone()),
            ("keys", list(&self.keys)),
            ("wrote", list(&self.wrote)),
            ("first", self.first_name.clone()),
            ("iid", self.instance_id.clone()),
            ("reseed", self.reseed.map(|slot| slot.to_string())),
            ("left", list(&self.left)),
            ("moving", self.moving.clone()),
            ("carried", pairs(self.carried.iter().map(|(key, slot)| (key, slot)))),
            ("rollback", self.going_back.clone()),
            ("earlier", list(&self.earlier)),
            ("hold", list(&self.hold)),
            ("rebuilds", (self.rebuilds > 0).then(|| self.rebuilds.to_string())),
            ("roll", self.roll.map(|roll| format!("{}:{}", roll.kind, word(&STEPS, roll.step)))),
            ("holder", self.holder.as_ref().map(Holder::to_string)),
            ("old", list(&self.old)),
            ("retired", list(&self.retired)),
            ("size", self.size.map(|bytes| bytes.to_string())),
            ("kept", list(&self.kept)),
            ("k3s", self.k3s.clone()),
            ("untagged", self.untagged.then(|| "1".into())),
            ("spare", self.spare.then(|| "1".into())),
        ];
        let present = optional.iter().filter_map(|(key, value)| Some((*key, value.as_ref()?)));
        let others = self.others.iter().map(|(key, value)| (key.as_str(), value));
        present.chain(others).try_for_each(|(key, value)| write!(f, " {key}={value}"))
    }
}
