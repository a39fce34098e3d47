//! Renders a record's cloud-init files, offline.

mod disks;
mod guest_formats;
mod k3s;
mod known_keys;
mod merge;
mod other_formats;
mod part;
mod passwords;
mod qfence;
mod user_data;
mod users_own;
mod without_effect;

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use pvepipe_filter::{Filter, cli, input, say};
use pvepipe_record::{Code, Delivery, Failure, Inherited, Record, Rendered};
use pvepipe_seed::yaml::Yaml;
use pvepipe_seed::{Files, network};
use serde_json::json;

const EXAMPLE: &str = r#"Example:
  echo '{"name": "web1", "cloud_init": {"user_data": "packages: [nginx]"}}' | ci-render --out-dir seeds"#;

/// The next tool must still be able to read the record.
const MAX_USER_DATA_IN_A_RECORD: usize = input::MAX_RECORD_BYTES / 4 * 3;

/// Render a record's cloud-init files into `cloud_init.rendered`, offline
///
/// Records whose delivery is `native`, or that have no cloud-init, pass through unchanged.
#[derive(Parser)]
#[command(version, after_help = EXAMPLE)]
struct Cli {
    /// Also write user-data, meta-data and network-config into DIR/NAME/
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
    /// Pass on unrendered a record whose user_data is another system's, for a pipeline that makes no seed
    #[arg(long)]
    skip_other_formats: bool,
    #[command(flatten)]
    common: cli::Common,
}

fn main() -> ExitCode {
    let cli: Cli = cli::parse();
    Filter::new("ci-render", EXAMPLE, &cli.common).in_order(|record| {
        if !matches!(record.delivery(), Some(Delivery::Iso | Delivery::Snippet)) {
            if cli.out_dir.is_some() {
                say::info(&record.label(), "no files to write: its delivery is not `iso` or `snippet`");
            }
            return Ok(());
        }
        let user_data = record.cloud_init.as_ref().and_then(|cloud_init| cloud_init.user_data.as_deref());
        if cli.skip_other_formats && user_data.is_some_and(users_own::is_another_format) {
            return Ok(());
        }
        let rendered = render(record)?;
        for note in without_effect::notes(record) {
            record.status.add_note(note);
        }
        if let Some(folder) = cli.out_dir.as_ref().filter(|_| !record.status.dry_run) {
            let macs: Vec<_> = record.nics.iter().map(|nic| nic.mac.clone()).collect();
            let folder = folder.join(record.name()?);
            write_files(&folder, &Files::new(&rendered, &macs)?).map_err(|error| {
                Failure::new(Code::SeedFailed, format!("cannot write to {}: {error}", folder.display()))
            })?;
        }
        record.cloud_init.get_or_insert_default().rendered = Some(rendered);
        Ok(())
    })
}

/// Reads only the fields that `first_boot_hash` covers, so that equal hashes mean equal files.
fn render(record: &Record) -> Result<Rendered, Failure> {
    let of = record.first_boot_hash();
    let meta_data = json!({"instance-id": format!("pvepipe-{of}"), "local-hostname": user_data::host_name(record)?});
    let user_data = user_data::render(record)?;
    let source = record.cloud_init.as_ref().map(|cloud_init| &cloud_init.user_data);
    if json!([source, user_data]).to_string().len() > MAX_USER_DATA_IN_A_RECORD {
        return Err(users_own::refusal(
            "is too large for a record, once rendered",
            "let the guest download large files",
        ));
    }
    let meta_data = Yaml::from(&meta_data).to_string();
    Ok(Rendered { of, user_data, meta_data, network_config: network::config(record, &Inherited::default()) })
}

/// For the owner's eyes only: user-data may hold password hashes and the user's secrets.
fn write_files(folder: &Path, files: &Files) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    files.named().into_iter().try_for_each(|(name, text)| {
        let mut file =
            OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(folder.join(name))?;
        file.write_all(text.as_bytes())
    })
}
