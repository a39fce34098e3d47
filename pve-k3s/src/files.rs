//! The files that a node should have, apart from its tokens and its entry.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use pvepipe_record::k3s::{K3s, Role};
use pvepipe_record::{Code, Failure, names};
use serde_json::{Value, json};

use crate::cluster::Node;
use crate::host::Host;
use crate::release;

pub const PROGRAM: &str = "/usr/local/bin/k3s";
const DROP_INS: &str = "/etc/rancher/k3s/config.yaml.d";
const MANIFESTS: &str = "/var/lib/rancher/k3s/server/manifests";
const IMAGES: &str = "/var/lib/rancher/k3s/agent/images";
const ETCD_DISK_CHECK: &str = "# Without its disk, etcd would begin afresh on the root disk.\n\
    ExecStartPre=/usr/bin/mountpoint /var/lib/rancher/k3s/server/db\n";

const KUBE_VIP_IMAGE: &str = "plndr/kube-vip:v1.0.4";

#[derive(Clone, Debug)]
pub struct File {
    /// In the guest.
    pub path: String,
    pub mode: &'static str,
    pub reload: Reload,
    pub content: Content,
}

/// When k3s takes notice of a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reload {
    /// It watches the folder.
    Itself,
    AtStart,
    /// At its start too. These files are large, so they are told apart by their names and the release alone.
    WithProgram,
    AtJoin,
}

#[derive(Clone, Debug)]
pub enum Content {
    Text(String),
    /// A file on this machine, with its digest.
    Local(PathBuf, String),
    /// An image archive on this machine.
    Archive(PathBuf),
    /// The program, for the node's processor.
    Program,
    /// Another file of the release, by its name.
    Released(String),
}

impl File {
    fn new(path: impl Into<String>, reload: Reload, content: Content) -> Self {
        Self { path: path.into(), mode: "600", reload, content }
    }

    /// Whether the node has it already. The program is judged by its version instead.
    pub fn is_on(&self, host: &Host) -> bool {
        let digest = host.files.get(&self.path);
        match &self.content {
            Content::Text(text) => digest == pvepipe_fetch::sha256(text.as_bytes()).ok().as_ref(),
            Content::Local(_, wanted) => digest == Some(wanted),
            Content::Archive(_) | Content::Released(_) => host.images.contains(&self.path),
            Content::Program => host.installed.is_some(),
        }
    }
}

pub fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn is_manifest(path: &str) -> bool {
    path.starts_with(MANIFESTS)
}

/// They are named as k3s's own installer names them.
pub fn unit_name(role: Role) -> &'static str {
    if role == Role::Server { "k3s" } else { "k3s-agent" }
}

/// It reads the record's files on this machine, and downloads nothing.
pub fn wanted(node: &Node, k3s: &K3s) -> Result<Vec<File>, Failure> {
    let unit = format!("/etc/systemd/system/{}.service", unit_name(k3s.role));
    let mut files = vec![
        File::new(format!("{DROP_INS}/50-pvepipe.yaml"), Reload::AtStart, Content::Text(config(node, k3s))),
        File { mode: "755", ..File::new(PROGRAM, Reload::WithProgram, Content::Program) },
        File { mode: "644", ..File::new(unit, Reload::AtStart, Content::Text(unit_file(k3s))) },
    ];
    if !k3s.taints.is_empty() {
        let taints = Content::Text(format!("node-taint+: {}\n", json!(k3s.taints)));
        files.push(File::new(format!("{DROP_INS}/53-pvepipe-taints.yaml"), Reload::AtJoin, taints));
    }
    if let Some(path) = &k3s.registries {
        files.push(File::new("/etc/rancher/k3s/registries.yaml", Reload::AtStart, local(path)?));
    }
    if let Some(manifest) = kube_vip(k3s) {
        files.push(File::new(format!("{MANIFESTS}/pvepipe.yaml"), Reload::Itself, Content::Text(manifest)));
    }
    for path in &k3s.manifests {
        files.push(File::new(format!("{MANIFESTS}/pvepipe-{}", name_of(path)), Reload::Itself, local(path)?));
    }
    for image in &k3s.images {
        let content = match release::has_archive(image) {
            true => Content::Released(image.clone()),
            false => open(image).map(|_| Content::Archive(image.into()))?,
        };
        files.push(File::new(format!("{IMAGES}/{}", name_of(image)), Reload::WithProgram, content));
    }
    Ok(files)
}

pub fn open(path: impl Into<PathBuf>) -> Result<fs::File, Failure> {
    let path = path.into();
    // Asked first, because opening a named pipe would wait for ever.
    let file = fs::metadata(&path).and_then(|metadata| match metadata.is_file() {
        true => fs::File::open(&path),
        false => Err(std::io::Error::other("it is not a regular file")),
    });
    file.map_err(|error| Failure::new(Code::StepFailed, format!("cannot read {}: {error}", path.display())))
}

fn local(path: &str) -> Result<Content, Failure> {
    Ok(Content::Local(path.into(), pvepipe_fetch::sha256(open(path)?)?))
}

/// Each value is written as JSON, which YAML reads as the same text.
fn config(node: &Node, k3s: &K3s) -> String {
    let mut keys = BTreeMap::from_iter(k3s.config.iter().map(|(key, setting)| (key.clone(), json!(setting))));
    let mut add_to = |key: &str, ours: Vec<String>| {
        let theirs = [key.to_owned(), format!("{key}+")].map(|spelling| {
            keys.remove(&spelling);
            k3s.config.get(&spelling).map(|setting| setting.values()).unwrap_or_default()
        });
        let all = [theirs.concat(), ours].concat();
        keys.extend((!all.is_empty()).then(|| (key.to_owned(), Value::from(all))));
    };
    add_to("node-label", k3s.labels.iter().map(|(key, value)| format!("{key}={value}")).collect());
    if k3s.role == Role::Server {
        let behind_nat =
            k3s.api_endpoint.as_deref().and_then(|text| Some(names::ssh_endpoint(text).ok()?.0.to_owned()));
        add_to("tls-san", k3s.vip.map(|vip| vip.to_string()).into_iter().chain(behind_nat).collect());
    }
    keys.insert("node-name".into(), node.node_name.as_str().into());
    // Left to itself, k3s could take the API's floating address for the node's own.
    keys.insert("node-ip".into(), json!(node.address));
    let lines: String = keys.iter().map(|(key, value)| format!("{key}: {value}\n")).collect();
    format!("# Written by pvepipe, whose upgrade undoes any edit.\n{lines}")
}

fn unit_file(k3s: &K3s) -> String {
    let role = if k3s.role == Role::Server { "server" } else { "agent" };
    let checks = if k3s.etcd_disk { ETCD_DISK_CHECK } else { "" };
    include_str!("../guest/k3s.service").replace("@ROLE@", role).replace("@CHECKS@", checks)
}

fn kube_vip(k3s: &K3s) -> Option<String> {
    let address = json!(k3s.vip.filter(|_| k3s.role == Role::Server)?).to_string();
    let image = json!(k3s.kube_vip_image.as_deref().unwrap_or(KUBE_VIP_IMAGE)).to_string();
    Some(include_str!("../guest/kube-vip.yaml").replace("@ADDRESS@", &address).replace("@IMAGE@", &image))
}
