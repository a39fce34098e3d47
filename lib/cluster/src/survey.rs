//! Which nodes and guests there are.
//!
//! The cluster's own list knows at once that a VM exists, but its names lag. Each node's list is fresh, but a VM that
//! is moving can slip between two of them. A survey takes both.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use pvepipe_decide::model::{spelling, stack_tag};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{Age, join, parallel_map};
use pvepipe_record::{Code, Failure, Power, suggestion};
use serde::Deserialize;

use crate::Cluster;
use crate::loose::Loose;

/// One tool surveys at most 4,000 guests a second. On a large cluster, more first starts then share each survey.
const SPACING_PER_GUEST: Duration = Duration::from_micros(250);

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub nodes: BTreeMap<String, Node>,
    pub guests: BTreeMap<u32, Guest>,
    by_name: HashMap<String, Vec<u32>>,
    /// VMs whose names may be stale or missing: their node is down, or they were on the move.
    unlisted: Vec<u32>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub online: bool,
    /// In bytes, and only for a login that may audit the node.
    pub memory: Option<u64>,
    pub memory_used: Option<u64>,
    pub cpus: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Guest {
    pub vmid: u32,
    pub node: String,
    pub is_container: bool,
    pub is_template: bool,
    pub is_in_ha: bool,
    /// HA has given up on it, and takes no request for it but `disabled`.
    pub has_failed_in_ha: bool,
    pub name: Option<String>,
    pub pool: Option<String>,
    pub power: Option<Power>,
    /// QEMU's own word, which tells a VM that is paused from one that runs. Few surveys ask for it.
    pub qemu_state: Option<String>,
    /// As configured, in bytes.
    pub memory: u64,
    tags: String,
}

/// What a survey does beyond the usual, once it has the cluster's own list.
pub(crate) struct Extras<'a> {
    /// It runs while the nodes are listed.
    pub meanwhile: &'a (dyn Fn(&Survey) + Sync),
    pub asks_qemu_on: &'a (dyn Fn(&Survey, &str) -> bool + Sync),
}

impl Extras<'_> {
    pub const NONE: Self = Self { meanwhile: &|_| {}, asks_qemu_on: &|_, _| false };
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Row {
    #[serde(rename = "type")]
    kind: String,
    node: String,
    status: String,
    qmpstatus: Option<String>,
    vmid: Loose,
    name: Loose,
    tags: Loose,
    pool: Loose,
    hastate: Loose,
    template: Loose,
    maxcpu: Loose,
    maxmem: Loose,
    mem: Loose,
}

/// A row of the cluster's list. Each is converted as it is parsed, since thousands of rows would take much memory.
#[derive(Deserialize)]
#[serde(from = "Row")]
enum Resource {
    Node(String, Node),
    Guest(Guest),
    Other,
}

impl From<Row> for Resource {
    fn from(row: Row) -> Self {
        if row.kind != "node" {
            return Guest::from_row(row).map_or(Self::Other, Self::Guest);
        }
        // A node whose statistics have stopped is `unknown`, but may well answer.
        let online = row.status != "offline";
        let node =
            Node { online, memory: row.maxmem.number(), memory_used: row.mem.number(), cpus: row.maxcpu.number() };
        Self::Node(row.node, node)
    }
}

impl Guest {
    fn from_row(row: Row) -> Option<Self> {
        Some(Self {
            vmid: row.vmid.number()?,
            node: row.node,
            is_container: row.kind == "lxc",
            is_template: row.template.is_on(),
            is_in_ha: row.hastate.0.is_some(),
            has_failed_in_ha: row.hastate.0.as_deref() == Some("error"),
            name: row.name.0,
            pool: row.pool.0,
            power: None,
            qemu_state: row.qmpstatus,
            memory: row.maxmem.number().unwrap_or_default(),
            tags: row.tags.0.unwrap_or_default(),
        })
    }

    /// Only a node's own list is fresh enough to tell the power.
    fn from_its_node(row: Row) -> Option<Self> {
        let power = Some(if row.status == "stopped" { Power::Stopped } else { Power::Running });
        Self::from_row(row).map(|guest| Self { power, ..guest })
    }

    pub fn has_a_stack_tag(&self) -> bool {
        spelling::tags(&self.tags).any(|tag| tag.starts_with(&stack_tag("")))
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        spelling::tags(&self.tags).any(|has| has.eq_ignore_ascii_case(tag))
    }
}

impl Survey {
    /// The least time from this survey to the next.
    pub(crate) fn spacing(&self) -> Duration {
        SPACING_PER_GUEST * self.guests.len() as u32
    }

    pub fn vms(&self) -> impl Iterator<Item = &Guest> {
        self.guests.values().filter(|guest| !guest.is_container)
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &Guest> {
        self.by_name.get(name).into_iter().flatten().filter_map(|vmid| self.guests.get(vmid))
    }

    pub(crate) fn unlisted(&self) -> impl Iterator<Item = &Guest> {
        self.unlisted.iter().filter_map(|vmid| self.guests.get(vmid))
    }

    pub fn is_online(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| node.online)
    }

    pub fn online_nodes(&self) -> impl Iterator<Item = &str> {
        self.nodes.keys().map(String::as_str).filter(|node| self.is_online(node))
    }

    /// Why there is almost surely no quorum, if most of the nodes are offline.
    pub fn minority(&self) -> Option<Failure> {
        let (online, all) = (self.online_nodes().count(), self.nodes.len());
        let message = format!("only {online} of the cluster's {all} nodes can be reached, which is no quorum");
        (online * 2 < all).then(|| Failure::new(Code::NoQuorum, message))
    }

    pub fn require_online(&self, node: &str) -> std::result::Result<(), Failure> {
        if self.is_online(node) {
            return Ok(());
        }
        if self.nodes.contains_key(node) {
            return Err(Failure::new(Code::NodeOffline, format!("node {node} is offline")));
        }
        let known: Vec<_> = self.nodes.keys().map(String::as_str).collect();
        let guess = suggestion(node, known.iter().copied()).map(|meant| format!("did you mean {meant}? "));
        let hint = format!("{}the nodes are {}", guess.unwrap_or_default(), known.join(", "));
        Err(Failure::new(Code::NoSuchNode, format!("the cluster has no node {node}")).hint(hint))
    }

    /// Proxmox takes any number of cores, and refuses only the start or the live migration. A node whose size the login
    /// may not see is taken to be large enough.
    pub fn require_cpus(&self, node: &str, cpus: u32) -> std::result::Result<(), Failure> {
        let installed = self.nodes.get(node).and_then(|node| node.cpus).filter(|installed| *installed > 0);
        let Some(installed) = installed.filter(|installed| *installed < cpus) else { return Ok(()) };
        let message = format!("{cpus} cores are more than {node} has ({installed}), so the VM could not start");
        Err(Failure::new(Code::Unsupported, message))
    }
}

impl Cluster {
    /// The cluster's own list alone: right about what exists and where, but not about names.
    pub fn listing(&self, age: Age) -> Result<Arc<Survey>> {
        // A node that is cut off answers from its own copy of the cluster, which may be stale.
        self.listing
            .get((), age, || self.api.first_sound(|| self.read_listing(), |listing| listing.minority().is_none()))
    }

    fn read_listing(&self) -> Result<Survey> {
        let mut survey = Survey::default();
        for resource in self.api.get::<Vec<Resource>>("/cluster/resources", &[])? {
            match resource {
                Resource::Node(name, node) => drop(survey.nodes.insert(name, node)),
                Resource::Guest(guest) => drop(survey.guests.insert(guest.vmid, guest)),
                Resource::Other => {}
            }
        }
        Ok(survey)
    }

    pub fn survey(&self, age: Age) -> Result<Arc<Survey>> {
        self.survey_with(age, &Extras::NONE)
    }

    pub(crate) fn survey_with(&self, age: Age, extras: &Extras) -> Result<Arc<Survey>> {
        self.survey.get_spaced((), age, Survey::spacing, || {
            let listing = self.listing(Age::fresh())?;
            let list = |node: &str| {
                let query: &[_] = if (extras.asks_qemu_on)(&listing, node) { &[("full", "1")] } else { &[] };
                let rows = self.api.get::<Vec<Row>>(&format!("/nodes/{node}/qemu"), query);
                (rows.map(|rows| Vec::from_iter(rows.into_iter().filter_map(Guest::from_its_node))), node.to_owned())
            };
            let lists = join(|| (extras.meanwhile)(&listing), || parallel_map(listing.online_nodes(), 8, list));
            let mut survey = Survey::clone(&listing);
            for (guests, node) in lists {
                match guests {
                    Ok(guests) => guests.into_iter().for_each(|guest| freshen(&mut survey, &node, guest)),
                    Err(error) if matches!(error.failure.code, Code::NodeOffline | Code::Unreachable) => {
                        survey.nodes.entry(node).and_modify(|node| node.online = false);
                    }
                    Err(error) => return Err(error),
                }
            }
            for guest in survey.guests.values().filter(|guest| !guest.is_container) {
                guest.name.iter().for_each(|name| survey.by_name.entry(name.clone()).or_default().push(guest.vmid));
                survey.unlisted.extend(guest.power.is_none().then_some(guest.vmid));
            }
            Ok(survey)
        })
    }
}

fn freshen(survey: &mut Survey, node: &str, fresh: Guest) {
    let listed = survey.guests.remove(&fresh.vmid);
    let (pool, is_in_ha, has_failed_in_ha) =
        listed.map(|old| (old.pool, old.is_in_ha, old.has_failed_in_ha)).unwrap_or_default();
    survey.guests.insert(fresh.vmid, Guest { node: node.into(), pool, is_in_ha, has_failed_in_ha, ..fresh });
}
