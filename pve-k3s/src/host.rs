//! What a probe has found on one node.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use pvepipe_record::k3s::{HASH_DIGITS, Version};
use serde::Deserialize;

pub const API_PORT: u16 = 6443;

#[derive(Clone, Debug, Default)]
pub struct Host {
    pub hostname: String,
    /// The one in our config.
    pub node_name: Option<String>,
    /// As `uname -m` has it.
    pub machine: String,
    pub is_booting: bool,
    pub has_etcd_disk: bool,
    /// The hash of its cluster's CA. It is there before a join has succeeded.
    pub ca: Option<String>,
    pub has_etcd: bool,
    pub has_sqlite: bool,
    pub has_password: bool,
    /// The name that it has, or would have, in etcd.
    pub member: Option<String>,
    pub installer: Installer,
    /// The release in the program's file, which need not be the one that runs.
    pub installed: Option<Version>,
    /// The unit's name.
    pub unit: Option<String>,
    pub service: Service,
    pub entry: Option<Entry>,
    pub is_restart_due: bool,
    /// The digests of the files that we may have written, by path.
    pub files: BTreeMap<String, String>,
    /// The paths of its image archives.
    pub images: BTreeSet<String>,
    /// etcd's members, from a server whose API is ready. So they show that it has quorum.
    pub members: Option<Vec<Member>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Installer {
    #[default]
    Nobody,
    Us,
    Others,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Service {
    #[default]
    Missing,
    /// It is stopped, and stays so after a reboot.
    Disabled,
    Stopped,
    Starting,
    Active,
}

/// How a node that has no database enters the cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    Founds,
    Joins(IpAddr),
}

impl Entry {
    /// As a line of k3s's config.
    pub fn line(self) -> String {
        match self {
            Self::Founds => "cluster-init: true".into(),
            Self::Joins(server) => format!("server: \"https://{}\"", SocketAddr::new(server, API_PORT)),
        }
    }

    fn read(line: &str) -> Option<Self> {
        match line.strip_prefix("server: \"https://") {
            Some(rest) => Some(Self::Joins(rest.strip_suffix('"')?.parse::<SocketAddr>().ok()?.ip())),
            None => Some(Self::Founds).filter(|founds| founds.line() == line),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Member {
    /// It is empty until the member has started.
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    pub is_learner: bool,
}

impl Member {
    /// k3s names a member after its node, with a random ending.
    pub fn node_name(&self) -> &str {
        self.name.rsplit_once('-').map_or(&self.name, |(node, _)| node)
    }

    pub fn is_at(&self, address: IpAddr) -> bool {
        let socket = |url: &String| url.split_once("://")?.1.parse::<SocketAddr>().ok();
        self.peer_urls.iter().filter_map(socket).any(|socket| socket.ip() == address)
    }
}

#[derive(Deserialize)]
struct Members {
    members: Vec<Member>,
}

impl Host {
    /// `None` unless the probe came to its end: half of one could make a member look blank.
    pub fn read(report: &str) -> Option<Self> {
        let lines: Vec<_> = report.lines().filter_map(|line| line.strip_prefix("pvepipe-")?.split_once(": ")).collect();
        let all = |key: &'static str| lines.iter().filter(move |(said, _)| *said == key).map(|(_, value)| *value);
        let value = |key| all(key).next();
        let has = |key| value(key).is_some();
        let installer = match () {
            _ if has("unit") && !has("our-unit") => Installer::Others,
            _ if has("tokens") => Installer::Us,
            _ if ["unit", "program", "config", "ca", "etcd", "sqlite"].into_iter().any(has) => Installer::Others,
            _ => Installer::Nobody,
        };
        let service = match value("state") {
            _ if !has("unit") => Service::Missing,
            Some("active" | "reloading") => Service::Active,
            Some("activating" | "deactivating") => Service::Starting,
            _ if has("enabled") => Service::Stopped,
            _ => Service::Disabled,
        };
        let file = |line: &str| line.split_once("  ").map(|(digest, path)| (path.to_owned(), digest.to_owned()));
        has("probed").then(|| Self {
            hostname: value("hostname").unwrap_or_default().into(),
            node_name: value("node-name").map(str::to_owned),
            machine: value("machine").unwrap_or_default().into(),
            is_booting: has("booting"),
            has_etcd_disk: has("etcd-disk"),
            ca: value("ca").map(|digest| digest.chars().take(HASH_DIGITS).collect()),
            has_etcd: has("etcd"),
            // A server that has joined may keep the file from an earlier life.
            has_sqlite: has("sqlite") && !has("etcd"),
            has_password: has("password"),
            member: value("member").map(str::to_owned),
            installer,
            installed: value("program").and_then(|line| line.split(' ').nth(2)?.parse().ok()),
            unit: value("unit").map(str::to_owned),
            service,
            entry: value("entry").and_then(Entry::read),
            is_restart_due: has("restart-due"),
            files: all("file").filter_map(file).collect(),
            images: all("image").map(str::to_owned).collect(),
            members: value("members")
                .and_then(|json| serde_json::from_str(json).ok())
                .map(|Members { members }| members),
        })
    }

    pub fn is_blank(&self) -> bool {
        self.ca.is_none() && !self.has_etcd && !self.has_sqlite && self.installer != Installer::Others
    }

    pub fn is_running(&self) -> bool {
        matches!(self.service, Service::Starting | Service::Active)
    }
}
