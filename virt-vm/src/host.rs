//! What libvirt has, as read from its XML.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use ipnet::Ipv4Net;
use pvepipe_record::{Code, Failure, Phase};

use crate::mark::{self, Mark, Owner};
use crate::names;
use crate::xml::{Element, Tree};

#[derive(Clone, Debug, Default)]
pub struct Host {
    pub domains: Vec<Domain>,
    pub networks: Vec<Network>,
    pub pools: Vec<Pool>,
}

#[derive(Clone, Debug)]
pub struct Domain {
    pub name: String,
    pub uuid: String,
    pub owner: Owner<Mark>,
    pub autostart: bool,
    pub conditions: Conditions,
    /// What it gets at its next start.
    pub config: Hardware,
    /// What it runs with, if it does.
    pub live: Option<Hardware>,
    /// Every path that it refers to, backing files included.
    pub paths: BTreeSet<String>,
    pub networks: BTreeSet<String>,
    pub pools: BTreeSet<String>,
}

/// What a domain's XML does not show. Only a close look finds it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    pub is_paused: bool,
    pub is_saved: bool,
    pub has_snapshots: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hardware {
    pub cores: Amount,
    pub memory_mib: Amount,
    /// By device name, such as `vda`.
    pub drives: BTreeMap<String, Drive>,
    pub cards: Vec<Card>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Amount {
    pub current: u64,
    pub maximum: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Drive {
    pub path: Option<String>,
    pub serial: Option<String>,
    pub cache: Option<String>,
    pub discard: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Card {
    pub link: Link,
    pub mac: String,
    pub model: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Link {
    Network(String),
    Bridge(String),
}

#[derive(Clone, Debug)]
pub struct Network {
    pub name: String,
    pub uuid: String,
    pub stack: Owner<String>,
    pub gateway: Option<Ipv4Net>,
    pub bridge: Option<String>,
    pub state: State,
}

#[derive(Clone, Debug)]
pub struct Pool {
    pub name: String,
    pub uuid: String,
    pub folder: String,
    pub state: State,
    /// By file name. Only an active pool of ours shows them.
    pub volumes: BTreeMap<String, Volume>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct State {
    pub active: bool,
    pub autostart: bool,
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub bytes: u64,
    pub backing: Option<String>,
}

impl Host {
    /// Our domain, even if it was renamed. Somebody else's with that name is an error.
    pub fn domain(&self, stack: &str, name: &str) -> Result<Option<(&Domain, &Mark)>, Failure> {
        if let Some(ours) = self.domains_of(stack).find(|(_, mark)| mark.name == name) {
            return Ok(Some(ours));
        }
        match self.domains.iter().find(|domain| domain.name == name).map(|domain| &domain.owner) {
            None => Ok(None),
            Some(Owner::Us(mark)) => {
                Err(not_ours(format!("the domain {name} is {} of the stack {}", mark.name, mark.stack)))
            }
            Some(Owner::Stranger) => Err(not_ours(format!("libvirt has a domain {name} that pvepipe did not make"))),
            Some(Owner::Unknown) => Err(bad_mark("domain", name)),
        }
    }

    pub fn domains_of(&self, stack: &str) -> impl Iterator<Item = (&Domain, &Mark)> {
        self.domains.iter().filter_map(move |domain| match &domain.owner {
            Owner::Us(mark) if mark.stack == stack => Some((domain, mark)),
            _ => None,
        })
    }

    pub fn network(&self, stack: &str, name: &str) -> Result<Option<&Network>, Failure> {
        let Some(network) = self.networks.iter().find(|network| network.name == name) else { return Ok(None) };
        match &network.stack {
            Owner::Us(owner) if owner == stack => Ok(Some(network)),
            Owner::Us(owner) => Err(not_ours(format!("the network {name} belongs to the stack {owner}"))),
            Owner::Stranger => Err(not_ours(format!("libvirt has a network {name} that pvepipe did not make"))),
            Owner::Unknown => Err(bad_mark("network", name)),
        }
    }

    pub fn pool(&self, stack: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.uuid == names::pool_uuid(stack))
    }
}

pub fn not_ours(message: String) -> Failure {
    Failure::new(Code::NotOurs, message).hint("choose another name, or remove it yourself")
}

fn bad_mark(kind: &str, name: &str) -> Failure {
    Failure::new(Code::BadMark, format!("the {kind} {name} has a mark that this release cannot read"))
        .hint("upgrade pvepipe, or restore the mark in its <metadata>")
}

impl Domain {
    pub fn read(config: &Element, live: Option<&Element>, autostart: bool) -> Self {
        let mut domain = Self {
            name: config.get("name").unwrap_or_default(),
            uuid: config.get("uuid").unwrap_or_default(),
            owner: Mark::of_domain(config),
            autostart,
            conditions: Conditions::default(),
            config: Hardware::read(config),
            live: live.map(Hardware::read),
            paths: BTreeSet::new(),
            networks: BTreeSet::new(),
            pools: BTreeSet::new(),
        };
        let documents = std::iter::once(config).chain(live);
        documents.flat_map(|document| document.all("devices")).for_each(|devices| domain.note_sources(devices));
        domain
    }

    fn note_sources(&mut self, element: &Element) {
        self.paths.extend(element.get("source/@file"));
        self.pools.extend(element.get("source/@pool"));
        self.networks.extend(element.get("source/@network"));
        element.children.iter().filter_map(|child| child.as_element()).for_each(|child| self.note_sources(child));
    }

    /// Somebody may have started it by hand.
    pub fn has_booted(&self, mark: &Mark) -> bool {
        mark.phase != Phase::New || self.live.is_some()
    }

    pub fn uses_network(&self, network: &Network) -> bool {
        let mut cards = self.config.cards.iter().chain(self.live.iter().flat_map(|live| &live.cards));
        self.networks.contains(&network.name)
            || cards.any(|card| matches!(&card.link, Link::Bridge(bridge) if Some(bridge) == network.bridge.as_ref()))
    }
}

impl Hardware {
    fn read(domain: &Element) -> Self {
        // libvirt prints memory in KiB, whatever unit it was given.
        let amount = |current: &str, maximum: &str, unit: u64| {
            let number = |path| domain.get(path)?.parse::<u64>().ok().map(|number| number / unit);
            let maximum = number(maximum).unwrap_or_default();
            Amount { current: number(current).unwrap_or(maximum), maximum }
        };
        let drive = |disk: &Element| {
            let drive = Drive {
                path: disk.get("source/@file"),
                serial: disk.get("serial"),
                cache: disk.get("driver/@cache"),
                discard: disk.get("driver/@discard").as_deref() == Some("unmap"),
            };
            Some((disk.get("target/@dev")?, drive))
        };
        let card = |interface: &Element| Card {
            link: match interface.get("source/@network") {
                Some(network) => Link::Network(network),
                None => Link::Bridge(interface.get("source/@bridge").unwrap_or_default()),
            },
            mac: interface.get("mac/@address").unwrap_or_default(),
            model: interface.get("model/@type").unwrap_or_default(),
        };
        Self {
            cores: amount("vcpu/@current", "vcpu", 1),
            memory_mib: amount("currentMemory", "memory", 1024),
            drives: domain.all("devices/disk").into_iter().filter_map(drive).collect(),
            cards: domain.all("devices/interface").into_iter().map(card).collect(),
        }
    }
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.model, self.mac)?;
        match &self.link {
            Link::Network(name) => write!(f, ",network={name}"),
            Link::Bridge(name) => write!(f, ",bridge={name}"),
        }
    }
}

impl Network {
    pub fn read(network: &Element, state: State) -> Self {
        let gateway = |ip: &Element| format!("{}/{}", ip.get("@address")?, ip.get("@prefix")?).parse().ok();
        Self {
            name: network.get("name").unwrap_or_default(),
            uuid: network.get("uuid").unwrap_or_default(),
            stack: mark::stack_of_network(network),
            gateway: network.all("ip").into_iter().find_map(gateway),
            bridge: network.get("bridge/@name"),
            state,
        }
    }
}

impl Pool {
    pub fn read(pool: &Element, state: State) -> Self {
        let get = |path| pool.get(path).unwrap_or_default();
        Self { name: get("name"), uuid: get("uuid"), folder: get("target/path"), state, volumes: BTreeMap::new() }
    }

    pub fn path(&self, file: &str) -> String {
        format!("{}/{file}", self.folder)
    }
}

impl Volume {
    pub fn read(volume: &Element) -> Self {
        let bytes = volume.get("capacity").and_then(|bytes| bytes.parse().ok()).unwrap_or_default();
        Self { bytes, backing: volume.get("backingStore/path") }
    }
}
