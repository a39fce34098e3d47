//! What a record's `k3s` must not say. Each of these would otherwise show only as a k3s that does not start.

use std::path::Path;

use super::{K3s, Role};
use crate::names::{self, Verdict, holds};
use crate::url;

const SECRETS: &str = "token t token-file agent-token agent-token-file cluster-secret vpn-auth \
    etcd-s3-access-key etcd-s3-secret-key etcd-s3-session-token";

/// pve-k3s sets these, or relies on their defaults.
const OURS: &str = "server s cluster-init cluster-reset cluster-reset-restore-path datastore-endpoint node-name \
    with-node-id node-ip i data-dir d config c private-registry https-listen-port supervisor-port write-kubeconfig o \
    bind-address disable-agent disable-apiserver disable-etcd rootless";

/// Within Kubernetes's own domains, a kubelet may give itself only these labels, and those of `OPEN_DOMAINS`.
const OPEN_LABELS: [&str; 2] = ["topology.kubernetes.io/region", "topology.kubernetes.io/zone"];
const OPEN_DOMAINS: [&str; 2] = ["node.kubernetes.io", "kubelet.kubernetes.io"];

const MANIFEST_ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];
const ARCHIVE_ENDINGS: [&str; 8] = [".tar", ".tar.zst", ".tzst", ".tar.gz", ".tgz", ".tar.bz2", ".tbz", ".tar.lz4"];

/// The rule for a key of k3s's config file.
pub fn check_key(key: &str) -> Verdict {
    let name = key.strip_suffix('+').unwrap_or(key);
    let is_among = |keys: &str| keys.split_whitespace().any(|listed| listed == name);
    let is_spelt_well = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    holds(is_spelt_well, "is no key of k3s's config file: write it as the flag is, without the dashes before it")?;
    holds(
        !is_among(SECRETS),
        "is a secret, which must not be in a record: pvepipe makes the tokens itself, and k3s can read S3 keys from \
         the Secret that etcd-s3-config-secret names",
    )?;
    holds(!is_among(OURS), "is set by pvepipe, or has to keep its default: leave it out")
}

/// Each as `field: cause`.
pub fn problems(k3s: &K3s) -> Vec<String> {
    let mut verdicts = vec![
        (".manifests".into(), holds(k3s.role == Role::Server || k3s.manifests.is_empty(), "are for servers")),
        (".manifests".into(), have_names_of_their_own(&k3s.manifests, stem)),
        (".images".into(), have_names_of_their_own(&k3s.images, file_name)),
    ];
    let mut check = |field: String, verdict| verdicts.push((field, verdict));
    k3s.source.iter().for_each(|source| check(".source".into(), url::check_no_login(source)));
    k3s.checksum.iter().for_each(|checksum| check(".checksum".into(), url::check_no_login(checksum)));
    k3s.api_endpoint.iter().for_each(|endpoint| check(".api_endpoint".into(), names::ssh_endpoint(endpoint).map(drop)));
    k3s.config.keys().for_each(|key| check(format!(".config[{key:?}]"), check_key(key)));
    for (key, setting) in &k3s.config {
        setting.values().iter().for_each(|value| check(format!(".config[{key:?}]"), config_value(key, value)));
    }
    k3s.labels.iter().for_each(|(key, value)| check(format!(".labels[{key:?}]"), label(key, value)));
    k3s.taints.iter().enumerate().for_each(|(index, text)| check(format!(".taints[{index}]"), taint(text)));
    k3s.manifests.iter().enumerate().for_each(|(index, path)| check(format!(".manifests[{index}]"), manifest(path)));
    k3s.images.iter().enumerate().for_each(|(index, path)| check(format!(".images[{index}]"), archive(path)));
    verdicts.into_iter().filter_map(|(field, verdict)| Some(format!("k3s{field}: {}", verdict.err()?))).collect()
}

fn config_value(key: &str, value: &str) -> Verdict {
    match key.trim_end_matches('+') {
        "node-label" => value.split(',').try_for_each(|pair| {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            label(key, value)
        }),
        "cluster-cidr" | "service-cidr" => {
            holds(!value.contains(':'), "is IPv6, and pvepipe gives k3s only the node's first address: use IPv4 alone")
        }
        _ => Ok(()),
    }
}

fn file_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// k3s knows a manifest by this. Two with the same would delete each other's objects.
fn stem(path: &str) -> &str {
    file_name(path).split('.').next().unwrap_or_default()
}

fn have_names_of_their_own(paths: &[String], name: fn(&str) -> &str) -> Verdict {
    let is_repeated = |path: &String| paths.iter().filter(|other| name(other) == name(path)).count() > 1;
    holds(!paths.iter().any(is_repeated), "two files have the same name up to its ending: rename one")
}

fn manifest(path: &str) -> Verdict {
    let name = file_name(path);
    holds(MANIFEST_ENDINGS.iter().any(|ending| name.ends_with(ending)), "must end in .yaml, .yml or .json")?;
    holds(
        names::dns_name(name).is_ok() && name == name.to_ascii_lowercase(),
        "k3s names an object after the file, so its name may hold only lower-case letters, digits and inner hyphens",
    )
}

fn archive(path: &str) -> Verdict {
    let name = file_name(path);
    holds(!path.contains("://"), "is a URL: download the file, and give its path")?;
    holds(ARCHIVE_ENDINGS.iter().any(|ending| name.ends_with(ending)), "must end in .tar, .tar.zst or .tar.gz")?;
    names::identifier(name)
}

fn is_label_word(word: &str) -> bool {
    let is_at_an_end = |c: char| c.is_ascii_alphanumeric();
    names::identifier(word).is_ok()
        && word.len() <= 63
        && word.starts_with(is_at_an_end)
        && word.ends_with(is_at_an_end)
}

fn pair(key: &str, value: &str) -> Verdict {
    let (domain, name) = key.split_once('/').map_or((None, key), |(domain, name)| (Some(domain), name));
    let is_domain = |domain: &str| names::dns_name(domain).is_ok() && domain == domain.to_ascii_lowercase();
    holds(
        domain.is_none_or(is_domain) && is_label_word(name) && (value.is_empty() || is_label_word(value)),
        "its key and its value may each hold up to 63 letters, digits, and inner _ . and -, and the key a DOMAIN/ too",
    )
}

fn label(key: &str, value: &str) -> Verdict {
    pair(key, value)?;
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_within = |parent: &&str| domain == *parent || domain.ends_with(&format!(".{parent}"));
    let is_open = OPEN_LABELS.contains(&key) || OPEN_DOMAINS.iter().any(is_within);
    holds(
        is_open || !["kubernetes.io", "k8s.io"].iter().any(is_within),
        "a kubelet may not give itself this label: use a domain of your own, or set it with kubectl",
    )
}

fn taint(text: &str) -> Verdict {
    let (key_and_value, effect) = text.split_once(':').unwrap_or((text, ""));
    holds(
        ["NoSchedule", "PreferNoSchedule", "NoExecute"].contains(&effect),
        "is not KEY=VALUE:EFFECT, with NoSchedule, PreferNoSchedule or NoExecute as the effect",
    )?;
    let (key, value) = key_and_value.split_once('=').unwrap_or((key_and_value, ""));
    pair(key, value)
}
