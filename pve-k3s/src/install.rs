//! Sends a node its files, and starts its k3s.

use std::io::Seek;

use pvepipe_filter::say;
use pvepipe_record::k3s::K3s;
use pvepipe_record::{Code, Failure};

use crate::cluster::Node;
use crate::files::{self, Content, File, PROGRAM};
use crate::guest::{INSTALL, STAGE, text_file};
use crate::host::{Entry, Host};
use crate::release;
use crate::survey::Survey;

/// The probed node at `index`, with its record's `k3s`.
pub fn parts(survey: &Survey, index: usize) -> Result<(&Node, &Host, &K3s), Failure> {
    let node = &survey.cluster.nodes[index];
    let no_k3s = || Failure::new(Code::InvalidRecord, "the record has no `k3s`").hint("set k3s_version");
    let silent = || {
        let message = format!("{} cannot be probed: {}", node.name, node.silence().unwrap_or("it has not booted"));
        Failure::new(Code::Unreachable, message).hint("bring it back, then run again")
    };
    Ok((node, node.host().ok_or_else(silent)?, node.k3s.as_ref().ok_or_else(no_k3s)?))
}

/// It downloads what is not here yet.
pub fn open(file: &File, k3s: &K3s, machine: &str) -> Result<std::fs::File, Failure> {
    match &file.content {
        Content::Text(text) => text_file(text),
        Content::Local(path, _) | Content::Archive(path) => files::open(path),
        Content::Program => files::open(release::program(k3s, machine)?),
        Content::Released(name) => files::open(release::archive(k3s, name, machine)?),
    }
}

/// Leaves the files beside their places, where they change nothing yet. Gives each as DIGEST:PATH.
pub fn stage(survey: &Survey, index: usize, files: &[File]) -> Result<Vec<String>, Failure> {
    let (_, host, k3s) = parts(survey, index)?;
    let opened: Vec<_> = files.iter().map(|file| open(file, k3s, &host.machine)).collect::<Result<_, _>>()?;
    let send = |(file, mut content): (&File, std::fs::File)| {
        let digest = pvepipe_fetch::sha256(&content)?;
        content.rewind().map_err(|error| Failure::new(Code::StepFailed, error.to_string()))?;
        survey.guest(index)?.run_with(STAGE, &[&file.path, &digest, file.mode], content)?;
        Ok(format!("{digest}:{}", file.path))
    };
    files.iter().zip(opened).map(send).collect()
}

/// Without an entry, the node is a server that has its database. It does not wait for k3s.
pub fn install(survey: &Survey, index: usize, entry: Option<Entry>) -> Result<(), Failure> {
    let (node, host, k3s) = parts(survey, index)?;
    // Only `upgrade` changes the program under a database.
    let needs_program = host.installed.is_none() || (host.installed != Some(k3s.version) && !host.has_etcd);
    let is_due = |file: &File| if file.path == PROGRAM { needs_program } else { !file.is_on(host) };
    let files = Vec::from_iter(files::wanted(node, k3s)?.into_iter().filter(is_due));
    say::info(&node.name, format_args!("installing k3s {}", k3s.version));
    let staged = stage(survey, index, &files)?;
    let tokens = match entry {
        Some(Entry::Joins(_)) => survey.speaker()?.tokens(node.role)?,
        _ => String::new(),
    };
    let entry = entry.map(Entry::line).unwrap_or_default();
    let arguments = [files::unit_name(node.role), &entry].into_iter().chain(staged.iter().map(String::as_str));
    survey.guest(index)?.run_with(INSTALL, &Vec::from_iter(arguments), text_file(&tokens)?).map(drop)
}
