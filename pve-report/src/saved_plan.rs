//! A saved plan's file: a header, and then the plan's records, one a line. docs/formats.md specifies it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use clap::Args;
use pvepipe_filter::input::Objects;
use pvepipe_filter::print_line;
use pvepipe_record::Record;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::batch::{Batch, Object, forget};

const VERSION: u32 = 1;

/// The rest of a plan's status is about the dry run.
const KEPT: [&str; 4] = ["endpoint", "placement", "planned", "changes"];

const CONNECTION: [&str; 3] = ["proxmox_endpoint", "proxmox_api_token", "proxmox_insecure"];

#[derive(Serialize, Deserialize)]
struct Header {
    pvepipe_plan: u32,
    flow: String,
    /// How many follow, which shows a file that was cut short.
    records: usize,
    adopt: bool,
    allow: Vec<String>,
    variables: Object,
}

#[derive(Args)]
pub struct Saving {
    /// Where to save the plan
    file: PathBuf,
    /// The flow that made it
    #[arg(long)]
    flow: String,
    /// A file with the flow's variables, as a JSON object without secrets
    #[arg(long, value_name = "FILE")]
    variables: Option<PathBuf>,
    /// The plan takes over VMs that have no mark
    #[arg(long)]
    adopt: bool,
    /// The plan lets this preflight error through; may be repeated
    #[arg(long, value_name = "CODE")]
    allow: Vec<String>,
}

#[derive(Args)]
pub struct Loading {
    /// The saved plan
    file: PathBuf,
    /// Refuse a plan that another flow made
    #[arg(long)]
    flow: Option<String>,
}

pub fn save(Saving { file, flow, variables, adopt, allow }: Saving) -> anyhow::Result<()> {
    let mut batch = Batch::default();
    batch.read("-", |object| {
        if let Some(Value::Object(status)) = object.get_mut("status") {
            status.retain(|field, _| KEPT.contains(&field.as_str()));
        }
    })?;
    batch.records().try_for_each(check)?;
    let mut variables: Object = match variables {
        Some(path) => serde_json::from_reader(File::open(path)?)?,
        None => Object::new(),
    };
    // The connection is for whoever applies the plan to give.
    variables.retain(|name, _| !CONNECTION.contains(&name.as_str()));
    let header = Header { pvepipe_plan: VERSION, flow, records: batch.items.len(), adopt, allow, variables };
    let lines: String =
        [json!(header).to_string().as_str()].into_iter().chain(batch.lines()).map(|line| format!("{line}\n")).collect();
    write_whole(&file, &lines).with_context(|| format!("cannot save the plan as {}", file.display()))
}

fn check(record: &Record) -> anyhow::Result<()> {
    if record.status.planned.is_none() {
        bail!("{} is bound to no plan: pass it through `pve-check --for-saving`", record.label());
    }
    let places =
        record.image.iter().chain(record.cdrom.as_deref()).flat_map(|image| [&image.url, &image.checksum]).flatten();
    if places.into_iter().any(|url| url.contains("://") && url.contains('?')) {
        let name = record.label();
        bail!(
            "an image of {name} has a URL with a query, which may be a secret, so the plan is not saved: download the file, and give its path"
        );
    }
    Ok(())
}

/// Only its owner may read it, and nobody ever sees half of it.
fn write_whole(path: &Path, text: &str) -> anyhow::Result<()> {
    if let Ok(existing) = File::open(path)
        && existing.metadata()?.len() > 0
        && !Objects::new(existing)
            .next()
            .is_some_and(|first| first.is_ok_and(|first| first.contains_key("pvepipe_plan")))
    {
        bail!("that file exists, and is no saved plan: choose another name, or remove it");
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}

/// Prints the header, and then the records, ready for `pve-check`.
pub fn load(Loading { file, flow }: Loading) -> anyhow::Result<()> {
    let name = file.display();
    let no_plan = || anyhow!("{name} is no saved plan: make one with `plan -out FILE`");
    let mut objects = Objects::new(File::open(&file).map_err(|error| anyhow!("{name}: {error}"))?);
    let first = objects.next().and_then(Result::ok).ok_or_else(no_plan)?;
    if first.get("pvepipe_plan").is_some_and(|version| *version != VERSION) {
        bail!("{name} is a plan from a later release: upgrade pvepipe, or make a new plan");
    }
    let header = Header::deserialize(Value::Object(first)).map_err(|_| no_plan())?;
    if let Some(flow) = flow.filter(|flow| *flow != header.flow) {
        bail!("{name} is a plan of the flow {}, not of {flow}: apply it with that one", header.flow);
    }
    let mut records: Vec<_> = objects.collect::<anyhow::Result<_>>().map_err(|cause| anyhow!("{name}: {cause}"))?;
    let is_bound = |record: &Object| record.get("status").is_some_and(|status| status["planned"].is_string());
    if records.len() != header.records || !records.iter().all(is_bound) {
        bail!("{name} has been cut short or edited: make a new plan");
    }
    print_line(&json!(header).to_string());
    for record in &mut records {
        forget(record, &["changes"]);
        print_line(&json!(record).to_string());
    }
    Ok(())
}
