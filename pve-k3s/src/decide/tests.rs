//! The decision table, the version rules and the quorum rules, on clusters that are written out by hand.

use std::net::IpAddr;

use pvepipe_record::Code;
use pvepipe_record::k3s::Role;
use serde_json::json;

use super::agreement::{self, Flags};
use super::apply::{self, Verdict};
use super::leave::{self, Cost, Occasion};
use super::skew;
use crate::cluster::{Cluster, Node, State};
use crate::host::{Entry, Host, Installer, Member, Service};
use crate::kubernetes::{Api, password_secret};

const VERSION: &str = "v1.34.2+k3s1";
const CA: &str = "aaaaaaaaaaaa";

fn address(index: usize) -> IpAddr {
    [10, 0, 0, index as u8 + 1].into()
}

fn blank_host() -> State {
    State::Probed(Box::new(Host { has_etcd_disk: true, ..Host::default() }))
}

/// The servers `s0`, `s1` and so on, and then the agent `a`.
fn blank(servers: usize) -> Cluster {
    let node = |index: usize| {
        let (name, role) =
            if index < servers { (format!("s{index}"), Role::Server) } else { ("a".into(), Role::Agent) };
        Node {
            node_name: name.clone(),
            name,
            address: Some(address(index)),
            role,
            is_primary: index == 0,
            is_target: true,
            mark: None,
            k3s: serde_json::from_value(json!({"version": VERSION, "role": role, "etcd_disk": index < servers})).ok(),
            state: blank_host(),
        }
    };
    Cluster { nodes: (0..=servers).map(node).collect(), api: None }
}

fn healthy(servers: usize) -> Cluster {
    let (mut cluster, mut api) = (blank(servers), Api::default());
    let member = |index| Member {
        name: format!("s{index}-0123abcd"),
        peer_urls: vec![format!("https://{}:2380", address(index))],
        is_learner: false,
    };
    for (index, node) in cluster.nodes.iter_mut().enumerate() {
        node.mark = Some(CA.into());
        node.state = State::Probed(Box::new(Host {
            has_etcd_disk: true,
            ca: Some(CA.into()),
            has_etcd: index < servers,
            has_password: true,
            member: Some(member(index).name),
            installer: Installer::Us,
            installed: VERSION.parse().ok(),
            service: Service::Active,
            entry: Some(Entry::Joins(address(usize::from(index == 0)))),
            members: (index < servers).then(|| (0..servers).map(member).collect()),
            ..Host::default()
        }));
        let status =
            json!({"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"kubeletVersion": VERSION}});
        let metadata = json!({"name": node.name, "annotations": {"k3s.io/node-args": r#"["server"]"#}});
        api.nodes.push(serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap());
        api.secrets.insert(password_secret(&node.name));
    }
    Cluster { api: Some(api), ..cluster }
}

impl Cluster {
    fn with_state(mut self, index: usize, state: State) -> Self {
        self.nodes[index].state = state;
        self
    }

    fn silent(self, index: usize) -> Self {
        self.with_state(index, State::Unknown("no SSH".into()))
    }

    fn with_host(mut self, index: usize, change: impl Fn(&mut Host)) -> Self {
        if let State::Probed(host) = &mut self.nodes[index].state {
            change(host);
        }
        self
    }

    fn with_hosts(self, change: impl Fn(&mut Host)) -> Self {
        (0..self.nodes.len()).fold(self, |cluster, index| cluster.with_host(index, &change))
    }

    fn unmarked(mut self) -> Self {
        self.nodes.iter_mut().for_each(|node| node.mark = None);
        self
    }

    fn without_quorum(self) -> Self {
        Self { api: None, ..self.with_hosts(|host| host.members = None) }
    }

    /// The node is blank, and the cluster has forgotten it.
    fn after_removal_of(mut self, index: usize) -> Self {
        let (name, api) = (self.nodes[index].name.clone(), self.api.as_mut().unwrap());
        api.nodes.retain(|node| node.name() != name);
        api.secrets.remove(&password_secret(&name));
        let forget = |host: &mut Host| host.members.iter_mut().for_each(|all| all.retain(|it| it.node_name() != name));
        self.with_hosts(forget).with_state(index, blank_host())
    }

    fn targeting(mut self, targets: &[usize]) -> Self {
        self.nodes.iter_mut().enumerate().for_each(|(index, node)| node.is_target = targets.contains(&index));
        self
    }
}

/// A word for each node, or the refusal of all.
fn verdicts(cluster: &Cluster) -> String {
    let word = |verdict: &Verdict| match verdict {
        Verdict::Refuse(failure) => format!("({failure}; {})", failure.remedy()),
        other => format!("{other:?}"),
    };
    match apply::decide(cluster, false) {
        Ok(verdicts) => Vec::from_iter(verdicts.iter().map(word)).join(" "),
        Err(failure) => format!("all: {failure}; {}", failure.remedy()),
    }
}

#[test]
fn each_row_of_the_decision_table() {
    let others = |host: &mut Host| host.installer = Installer::Others;
    let rows = [
        (blank(3), "Found Join Join Join"),
        (blank(3).silent(3), "all: nothing is founded while a may"),
        (blank(3).with_state(1, State::Off), "all: nothing is founded while s1 may"),
        (blank(3).with_state(1, State::Missing), "Found Nothing Join Join"),
        (blank(3).with_host(2, others), "all: nothing is founded: s2 has a k3s that others"),
        (blank(3).with_host(2, |host| host.entry = Some(Entry::Founds)), "Join Join Found Join"),
        (blank(3).with_host(0, |host| host.has_etcd_disk = false), "all: s0 has no disk mounted"),
        (healthy(3), "Nothing Nothing Nothing Nothing"),
        (healthy(3).unmarked().after_removal_of(3), "Nothing Nothing Nothing Join"),
        (healthy(3).unmarked().with_hosts(others), "all: others have installed k3s on s0, s1, s2, a; apply -adopt"),
        (healthy(3).with_host(3, |host| host.ca = Some("b".into())), "all: there is more than one k3s cluster"),
        (healthy(3).with_host(1, |host| host.has_sqlite = true), "all: k3s keeps a cluster of its own in SQLite on s1"),
        (healthy(3).after_removal_of(0), "Join Nothing Nothing Nothing"),
        (
            healthy(3).with_state(0, blank_host()),
            "(s0 has lost its database, and etcd still has its old member; replace",
        ),
        (healthy(3).with_state(3, blank_host()), "Nothing Nothing Nothing (a was rebuilt"),
        (healthy(3).with_host(1, |host| host.service = Service::Starting), "Nothing Await Nothing Nothing"),
        (healthy(3).with_host(1, |host| host.service = Service::Stopped), "Nothing (k3s is stopped on s1"),
        (healthy(3).without_quorum(), "all: no server has quorum"),
        (
            healthy(5).after_removal_of(0).after_removal_of(5).silent(1),
            "(s0 cannot join while another server is down: s1",
        ),
    ];
    for (cluster, expected) in rows {
        assert!(verdicts(&cluster).starts_with(expected), "{}\nis not\n{expected}", verdicts(&cluster));
    }
    assert!(apply::decide(&healthy(3).unmarked().with_hosts(others), true).is_ok());
}

/// Every way in which three servers and an agent can be blank, silent, stopped, missing, or members without quorum.
#[test]
fn it_founds_only_where_no_mark_and_no_node_can_have_a_cluster() {
    let member = healthy(3).without_quorum().nodes[1].state.clone();
    let states = [blank_host(), State::Missing, State::Unknown(String::new()), State::Off, member];
    for (number, marked) in (0..5_usize.pow(4)).flat_map(|number| (0..5).map(move |marked| (number, marked))) {
        let picks = [0, 1, 2, 3].map(|index| number / 5_usize.pow(index) % 5);
        let mut cluster =
            (0..4).fold(blank(3), |cluster, index| cluster.with_state(index, states[picks[index]].clone()));
        cluster.nodes.iter_mut().skip(marked).take(1).for_each(|node| node.mark = Some(CA.into()));
        let may_found = marked == 4 && picks.iter().all(|pick| *pick < 2);
        assert_eq!(verdicts(&cluster).matches("Found").count(), usize::from(may_found), "{picks:?}, mark on {marked}");
    }
}

#[test]
fn the_founder_is_given_a_peer_as_soon_as_it_has_one() {
    let better = |cluster: Cluster| {
        let cluster = cluster.with_host(0, |host| host.entry = Some(Entry::Founds));
        Vec::from_iter(cluster.nodes.iter().map(|node| apply::better_entry(&cluster, node)))
    };
    assert_eq!(better(healthy(1)), [None, None]);
    assert_eq!(better(healthy(2)), [Some(Entry::Joins(address(1))), None, None]);
}

#[test]
fn a_server_is_stopped_only_where_quorum_survives_it() {
    let cost = |cluster: Cluster, targets: &[usize], occasion| {
        let cluster = cluster.targeting(targets);
        leave::check(&cluster, &cluster.nodes[targets[0]], occasion, false).map_err(|failure| failure.code)
    };
    assert_eq!(cost(healthy(3), &[0], Occasion::Replace), Ok(Cost::None));
    assert_eq!(cost(healthy(3).silent(3), &[0], Occasion::Replace), Ok(Cost::None));
    assert_eq!(cost(healthy(3).silent(1), &[0], Occasion::Restart), Err(Code::Unhealthy));
    assert_eq!(cost(healthy(3).silent(1), &[1], Occasion::Replace), Ok(Cost::None));
    assert_eq!(cost(healthy(5).silent(1).silent(2), &[1], Occasion::Replace), Err(Code::Unhealthy));
    assert_eq!(cost(healthy(5).silent(1).silent(2), &[1], Occasion::Destroy), Ok(Cost::None));
    // Its API has failed one call, and its etcd is what gives the third server quorum.
    let flaky = || healthy(3).with_host(0, |host| host.members = None);
    assert_eq!(cost(flaky(), &[0], Occasion::Restart), Ok(Cost::None));
    assert_eq!(cost(flaky().with_state(1, State::Off), &[0], Occasion::Restart), Err(Code::K3sNoQuorum));
    // Both may be up, with only their SSH down. Or one of them may be what keeps quorum.
    assert_eq!(cost(healthy(3).silent(1).silent(2), &[1], Occasion::Restart), Err(Code::K3sNoQuorum));
    assert_eq!(cost(healthy(3).without_quorum().silent(1), &[1], Occasion::Restart), Err(Code::K3sNoQuorum));
    assert_eq!(cost(healthy(3).without_quorum(), &[1], Occasion::Restart), Ok(Cost::None));
    assert_eq!(cost(healthy(3).without_quorum(), &[1], Occasion::Replace), Err(Code::K3sNoQuorum));
    assert_eq!(cost(healthy(3).after_removal_of(1), &[0], Occasion::Restart), Err(Code::Unhealthy));
    for servers in [1, 2] {
        assert_eq!(cost(healthy(servers), &[0], Occasion::Replace), Err(Code::K3sNoQuorum));
        assert_eq!(cost(healthy(servers), &[0], Occasion::Upgrade), Ok(Cost::Outage));
    }
    assert_eq!(cost(healthy(5), &[2, 3, 4], Occasion::Destroy), Ok(Cost::None));
    assert_eq!(cost(healthy(5), &[1, 2, 3, 4], Occasion::Destroy), Err(Code::K3sNoQuorum));
    assert_eq!(cost(blank(3), &[0], Occasion::Replace), Ok(Cost::NoCluster));
}

#[test]
fn the_steps_between_releases() {
    let hint = |role, from: &str, to: &str| {
        let [from, to] = [from, to].map(|text| format!("v1.{text}").parse().unwrap());
        skew::check("n", role, from, to).err().map(|failure| failure.remedy().to_owned()).unwrap_or_default()
    };
    let bridge = "upgrade to v1.33.10+k3s1 first";
    let steps = [
        ("33.5+k3s1", "33.10+k3s1", ""),
        ("33.5+k3s1", "33.11+k3s1", bridge),
        ("33.7+k3s1", "34.1+k3s1", bridge),
        ("33.7+k3s3", "34.1+k3s1", ""),
        ("32.11+k3s1", "33.13+k3s1", bridge),
        ("32.11+k3s3", "33.13+k3s1", ""),
        ("32.13+k3s1", "34.1+k3s1", bridge),
        ("33.11+k3s1", "34.1+k3s1", ""),
        ("34.1+k3s1", "36.1+k3s1", "upgrade to a release of v1.35 first"),
        ("34.2+k3s2", "34.2+k3s1", "set k3s_version to v1.34.2+k3s2 or later"),
    ];
    for (from, to, expected) in steps {
        assert_eq!(hint(Role::Server, from, to), expected, "{from} to {to}");
    }
    assert_eq!(hint(Role::Agent, "33.5+k3s1", "33.13+k3s1"), "", "an agent has no etcd");
}

#[test]
fn servers_agree_however_a_setting_is_spelt() {
    let agrees = |arguments: &[&str], config| {
        let mut cluster = healthy(1);
        let annotations = &mut cluster.api.as_mut().unwrap().nodes[0].metadata.annotations;
        annotations.insert("k3s.io/node-args".into(), json!(arguments).to_string());
        let k3s = serde_json::from_value(json!({"version": VERSION, "role": "server", "config": config})).unwrap();
        agreement::check(&cluster, &k3s).is_ok()
    };
    assert!(agrees(&["server", "--cluster-cidr", "10.42.0.0/16"], json!({"disable": "traefik"})));
    assert!(agrees(&["server", "--secrets-encryption", "--debug"], json!({"secrets-encryption": true})));
    assert!(agrees(
        &["--cluster-cidr", "10.1.0.0/16,fd00::/56"],
        json!({"cluster-cidr": ["10.1.0.0/16", "fd00::/56"]})
    ));
    assert!(agrees(&["--disable", "traefik,servicelb"], json!({"disable+": ["servicelb"]})));
    assert!(!agrees(&["--disable", "servicelb"], json!({})));
    assert!(!agrees(&["--flannel-backend", "vxlan", "--flannel-backend", "none"], json!({})));
    assert!(Flags::of_arguments(&["--flannel-backend".into(), "none".into()]).has_no_cni());
}

#[test]
fn half_a_probe_is_no_probe() {
    let half = "Welcome!\npvepipe-hostname: s0\npvepipe-machine: x86_64\n";
    assert!(Host::read(half).is_none());
    assert!(Host::read(&format!("{half}pvepipe-probed: yes\n")).unwrap().is_blank());
    for line in ["ca: abc", "etcd: yes", "sqlite: yes", "program: elsewhere", "config: yes", "unit: k3s"] {
        assert!(!Host::read(&format!("{half}pvepipe-{line}\npvepipe-probed: yes\n")).unwrap().is_blank(), "{line}");
    }
}
