//! The settings that all servers must agree on. k3s compares them only at a join, so a restart would not notice.

use pvepipe_record::Failure;
use pvepipe_record::k3s::K3s;

use super::refusal;
use crate::cluster::Cluster;

/// Each with its default.
const MUST_AGREE: [(&str, &str); 15] = [
    ("cluster-cidr", "10.42.0.0/16"),
    ("service-cidr", "10.43.0.0/16"),
    ("cluster-dns", "10.43.0.10"),
    ("cluster-domain", "cluster.local"),
    ("flannel-backend", "vxlan"),
    ("flannel-ipv6-masq", "false"),
    ("flannel-external-ip", "false"),
    ("egress-selector-mode", "agent"),
    ("embedded-registry", "false"),
    ("secrets-encryption", "false"),
    ("secrets-encryption-provider", "aescbc"),
    ("supervisor-metrics", "false"),
    ("disable-network-policy", "false"),
    ("disable-helm-controller", "false"),
    ("disable-cloud-controller", "false"),
];

/// k3s's flags, each with one value, in the order in which they are read.
pub struct Flags(Vec<(String, String)>);

impl Flags {
    pub fn of_record(k3s: &K3s) -> Self {
        let flags = k3s.config.iter().flat_map(|(key, setting)| {
            setting.values().into_iter().map(|value| (key.trim_end_matches('+').to_owned(), value))
        });
        Self(flags.collect())
    }

    /// A flag that has no value after it is a switch.
    pub fn of_arguments(arguments: &[String]) -> Self {
        let flag = |(index, word): (usize, &String)| {
            let value = arguments.get(index + 1).filter(|next| !next.starts_with("--"));
            Some((word.strip_prefix("--")?.to_owned(), value.map_or("true", String::as_str).to_owned()))
        };
        Self(arguments.iter().enumerate().filter_map(flag).collect())
    }

    fn all(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(flag, _)| flag == key).flat_map(|(_, value)| value.split(',')).map(str::trim)
    }

    /// Networks and name servers are lists, with one of each IP version. For the rest, the last value wins.
    fn value(&self, key: &str) -> Option<String> {
        let is_list = key.ends_with("-cidr") || key == "cluster-dns";
        let list = Some(Vec::from_iter(self.all(key)).join(",")).filter(|list| !list.is_empty());
        if is_list { list } else { self.all(key).last().map(str::to_owned) }
    }

    pub fn has_no_cni(&self) -> bool {
        self.value("flannel-backend").is_some_and(|backend| backend == "none")
    }

    fn agreed(&self) -> impl Iterator<Item = (&str, String)> {
        let has_no_servicelb = self.all("disable").any(|name| name == "servicelb");
        let plain = MUST_AGREE.into_iter().map(|(key, default)| (key, self.value(key).unwrap_or(default.into())));
        plain.chain([("servicelb in disable", has_no_servicelb.to_string())])
    }
}

/// What the cluster's servers run with.
pub fn running_flags(cluster: &Cluster) -> Option<Flags> {
    let speaker = &cluster.nodes[cluster.speaker()?];
    Some(Flags::of_arguments(&cluster.kube_node(speaker)?.arguments()?))
}

/// For a server that is to be started with this record.
pub fn check(cluster: &Cluster, k3s: &K3s) -> Result<(), Failure> {
    let (Some(running), wanted) = (running_flags(cluster), Flags::of_record(k3s)) else { return Ok(()) };
    let Some(((key, has), (_, asked))) = running.agreed().zip(wanted.agreed()).find(|(has, asked)| has != asked) else {
        return Ok(());
    };
    Err(refusal(
        format!(
            "the cluster has {key} = {has}, and k3s_server_config makes that {asked}: all servers must agree on it"
        ),
        "give k3s_server_config the cluster's value; another takes a new cluster",
    ))
}
