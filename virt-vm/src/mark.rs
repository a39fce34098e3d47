//! The mark: an element in the metadata of a domain or a network that makes it ours. It is the only stored state.
//!
//! It holds its bearer's UUID, so a copy is not ours. A domain's mark also claims files, before they are made.

use std::collections::BTreeSet;

use pvepipe_record::{Phase, Slot, short_hash};
use pvepipe_roll::{Roll, RollKind, RollStep};
use xmltree::Namespace;

use crate::names;
use crate::xml::{Element, Tree, tag};

pub const NAMESPACE: &str = "urn:pvepipe:mark";
pub const PREFIX: &str = "pvepipe";
const VERSION: &str = "1";
const PHASES: [(Phase, &str); 3] = [(Phase::New, "new"), (Phase::Starting, "starting"), (Phase::Done, "done")];
const KINDS: [RollKind; 2] = [RollKind::Replace, RollKind::Restart];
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
    pub uuid: String,
    pub phase: Phase,
    /// The file that backs the root disk.
    pub base: String,
    pub root: Slot,
    /// The slots whose files are ours.
    pub disks: BTreeSet<Slot>,
    /// The hash of what the seed was made from. It is written last, so it also says that the domain is complete.
    pub first_boot: Option<String>,
    /// How far a roll has got with it.
    pub roll: Option<Roll>,
    /// How often `replace` has taken its root disk away.
    pub rebuilds: u32,
    /// A hash of the CA of the k3s cluster that the domain is for.
    pub k3s: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Owner<M> {
    Us(M),
    Stranger,
    /// The mark is from a newer release, or was edited.
    Unknown,
}

impl Mark {
    pub fn of_domain(domain: &Element) -> Owner<Self> {
        owner(domain, |mark| {
            Some(Self {
                stack: mark.get("@stack")?,
                name: mark.get("@name")?,
                uuid: mark.get("@uuid")?,
                phase: PHASES.iter().find(|(_, word)| mark.get("@phase").as_deref() == Some(word))?.0,
                base: mark.get("@base")?,
                root: mark.get("@root")?.parse().ok()?,
                disks: mark.get("@disks")?.split(' ').map(|slot| slot.parse().ok()).collect::<Option<_>>()?,
                first_boot: mark.get("@first-boot"),
                roll: mark.get("@roll").map_or(Some(None), |text| read_roll(&text).map(Some))?,
                rebuilds: mark.get("@rebuilds").map_or(Some(0), |count| count.parse().ok())?,
                k3s: mark.get("@k3s"),
            })
        })
    }

    /// Without its namespace, as `virsh metadata` takes it.
    pub fn element(&self) -> Element {
        let disks: Vec<_> = self.disks.iter().map(Slot::to_string).collect();
        header(&self.stack, &self.uuid)
            .with_attribute("name", Some(&self.name))
            .with_attribute("phase", PHASES.iter().find(|(phase, _)| *phase == self.phase).map(|(_, word)| word))
            .with_attribute("base", Some(&self.base))
            .with_attribute("root", Some(self.root))
            .with_attribute("disks", Some(disks.join(" ")))
            .with_attribute("first-boot", self.first_boot.as_ref())
            .with_attribute("roll", self.roll.and_then(show_roll))
            .with_attribute("rebuilds", Some(self.rebuilds).filter(|count| *count > 0))
            .with_attribute("k3s", self.k3s.as_ref())
    }

    /// The files that are this domain's alone.
    pub fn files(&self) -> Vec<String> {
        let disks = self.disks.iter().map(|&slot| names::disk_file(&self.name, slot));
        disks.chain([names::seed_file(&self.name)]).collect()
    }

    /// Each domain has a UUID of its own, and each of its root disks a number.
    pub fn instance(&self) -> String {
        match self.rebuilds {
            0 => short_hash(&self.uuid),
            rebuilds => short_hash(format!("{} {rebuilds}", self.uuid)),
        }
    }
}

fn show_roll(roll: Roll) -> Option<String> {
    STEPS.iter().find(|(step, _)| *step == roll.step).map(|(_, word)| format!("{}:{word}", roll.kind))
}

fn read_roll(text: &str) -> Option<Roll> {
    let mut all = KINDS.into_iter().flat_map(|kind| STEPS.map(|(step, _)| Roll { kind, step }));
    all.find(|roll| show_roll(*roll).as_deref() == Some(text))
}

/// What every mark says, and all that a network's does.
pub fn header(stack: &str, uuid: &str) -> Element {
    tag("mark", &[("version", VERSION), ("stack", stack), ("uuid", uuid)])
}

pub fn stack_of_network(network: &Element) -> Owner<String> {
    owner(network, |mark| mark.get("@stack"))
}

pub fn metadata(mark: Element) -> Element {
    let mut namespaces = Namespace::empty();
    namespaces.put(PREFIX, NAMESPACE);
    let mark = Element { prefix: Some(PREFIX.into()), namespaces: Some(namespaces), ..mark };
    tag("metadata", &[]).with([mark])
}

fn owner<M>(bearer: &Element, read: impl FnOnce(&Element) -> Option<M>) -> Owner<M> {
    match bearer.all("metadata/mark").into_iter().find(|mark| mark.namespace.as_deref() == Some(NAMESPACE)) {
        None => Owner::Stranger,
        Some(mark) if mark.get("@version").as_deref() != Some(VERSION) => Owner::Unknown,
        Some(mark) if mark.get("@uuid") != bearer.get("uuid") => Owner::Stranger,
        Some(mark) => read(mark).map_or(Owner::Unknown, Owner::Us),
    }
}
