//! The administrator's kubeconfig, with an address at which this machine reaches the API.

use std::fs;
use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use pvepipe_filter::say;
use pvepipe_record::{Code, Failure, Note, Record};
use serde::Deserialize;
use serde_json::json;

use crate::cluster::Cluster;
use crate::decide::one_cluster;
use crate::host::API_PORT;
use crate::server::{Server, parse};
use crate::survey::Survey;

#[derive(Deserialize)]
struct Config {
    clusters: [NamedCluster; 1],
    users: [NamedUser; 1],
}

#[derive(Deserialize)]
struct NamedCluster {
    cluster: Authority,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Authority {
    certificate_authority_data: String,
}

#[derive(Deserialize)]
struct NamedUser {
    user: Login,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Login {
    client_certificate_data: String,
    client_key_data: String,
}

pub struct Kubeconfig {
    pub text: String,
    /// The cluster's CA, as the text has it.
    authority: String,
}

fn heading(stack: &str) -> String {
    format!("# Written by pvepipe for the stack {stack}.\n")
}

fn endpoint(cluster: &Cluster) -> Option<String> {
    let first = cluster.servers().filter(|server| server.k3s.is_some()).min_by_key(|it| (!it.is_primary, &it.name))?;
    let k3s = first.k3s.as_ref()?;
    let own = || Some(SocketAddr::new(k3s.vip.map(IpAddr::from).or(first.address)?, API_PORT).to_string());
    let with_port = |given: &String| {
        if given.ends_with(']') || !given.contains(':') { format!("{given}:{API_PORT}") } else { given.clone() }
    };
    k3s.api_endpoint.as_ref().map(with_port).or_else(own)
}

/// Each server has a certificate of its own. The primary's is taken while it is up, so that the file stays the same.
pub fn fetch(survey: &Survey, stack: &str) -> Result<Kubeconfig, Failure> {
    one_cluster::check(survey.cluster.nodes.iter())?;
    let nodes = &survey.cluster.nodes;
    let primary = nodes.iter().position(|node| node.is_primary && node.members().is_some());
    let server = primary.map_or_else(|| survey.speaker(), |index| survey.guest(index).map(Server))?;
    let Config { clusters: [NamedCluster { cluster }], users: [NamedUser { user }] } =
        parse(&server.kubectl(&["config", "view", "--raw", "-o", "json"])?)?;
    let name = json!(stack);
    let lines = [
        "apiVersion: v1".into(),
        "kind: Config".into(),
        format!("current-context: {name}"),
        "contexts:".into(),
        format!("  - {{name: {name}, context: {{cluster: {name}, user: {name}}}}}"),
        "clusters:".into(),
        format!("  - name: {name}"),
        "    cluster:".into(),
        format!("      server: {}", json!(format!("https://{}", endpoint(&survey.cluster).unwrap_or_default()))),
        format!("      certificate-authority-data: {}", json!(cluster.certificate_authority_data)),
        "users:".into(),
        format!("  - name: {name}"),
        "    user:".into(),
        format!("      client-certificate-data: {}", json!(user.client_certificate_data)),
        format!("      client-key-data: {}\n", json!(user.client_key_data)),
    ];
    Ok(Kubeconfig { text: heading(stack) + &lines.join("\n"), authority: cluster.certificate_authority_data })
}

/// Writes the file where it is missing or stale. One without our heading is the user's: kubectl drops that line when
/// it edits the file. This is no change to the cluster, so a plan on another machine does not count it as one.
pub fn keep(record: &mut Record, survey: &Survey, path: &Path) -> Result<(), Failure> {
    let unusable = |error: io::Error| {
        Failure::new(Code::StepFailed, format!("cannot write {}: {error}", path.display()))
            .hint("give kubeconfig_path a place that you can write to, then run again")
    };
    let present = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        bytes => String::from_utf8_lossy(&bytes.map_err(unusable)?).into_owned(),
    };
    let fresh = fetch(survey, record.stack())?;
    let is_ours = present.is_empty() || present.starts_with(&heading(record.stack()));
    if is_ours && present != fresh.text {
        write(path, &fresh.text).map_err(unusable)?;
        say::info("", format_args!("wrote {}", path.display()));
    } else if !present.contains(&fresh.authority) {
        let note = Note::new("kubeconfig", format!("{} is not ours, so it is left as it is", path.display()));
        record.status.add_note(note.hint("move it away, or set kubeconfig_path; the verb kubeconfig prints ours"));
    }
    Ok(())
}

/// With mode 0600, whole or not at all.
fn write(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(&path)?;
    Ok(())
}
