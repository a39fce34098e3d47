use std::process::ExitCode;

use clap::Parser;
use pvepipe_cluster::{Cluster, Stock};
use pvepipe_decide::model::{Vm, file_names};
use pvepipe_decide::plan::disks;
use pvepipe_filter::Filter;
use pvepipe_filter::cli::{self, Common};
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::Age;
use pvepipe_record::Record;

const EXAMPLE: &str = r#"Example:
  echo '{"name":"db1","node":"pve1","template":9000,
         "disks":[{"size_gib":20},{"interface":"scsi1","storage":"local-lvm","size_gib":100}]}' | pve-clone | pve-disk"#;

/// Make sure that each record's disks exist: import the image, attach blank disks, grow them, set the boot order.
///
/// A disk is never shrunk, moved or removed: such a difference becomes a note. A disk without an `interface` is the
/// VM's boot disk.
#[derive(Parser)]
#[command(name = "pve-disk", version, after_help = EXAMPLE)]
struct Cli {
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let Cli { common } = cli::parse();
    Filter::new("pve-disk", EXAMPLE, &common).each(|record| Ok(ensure_disks(record)?))
}

fn ensure_disks(record: &mut Record) -> Result<()> {
    let renews_a_clone = record.status.rolling && record.template.is_some();
    if record.disks.is_empty() && record.boot_order.is_empty() && !renews_a_clone {
        return Ok(());
    }
    let cluster = Cluster::for_record(record)?;
    let mut vm = cluster.locate_to_configure(record)?;
    if Cluster::is_left_to_a_roll(record, &vm) {
        return Ok(());
    }
    let source = if disks::needs_source(record, &vm)? { root_source(cluster, record, &vm)? } else { None };
    cluster.converge(record, &mut vm, &|record, vm| disks::step(record, vm, source.as_deref()))?;
    if renews_a_clone { cluster.remove_scratch(record) } else { Ok(()) }
}

fn root_source(cluster: &Cluster, record: &Record, vm: &Vm) -> Result<Option<String>> {
    let Some(image) = &record.image else { return cluster.root_source(record, vm).map(Some) };
    let is_copy =
        |volume: &String| file_names::is_image(image, volume, None) || file_names::own_copy_in(image, volume).is_some();
    if let Some(volume) = record.status.image.clone().filter(is_copy) {
        return Ok(Some(volume));
    }
    Ok(match cluster.stock(&vm.node, image, None, Age::fresh())? {
        Stock::Known(volume) | Stock::Assumed(volume) | Stock::Unverified(volume) => Some(volume),
        Stock::Missing | Stock::NameTaken => None,
    })
}
