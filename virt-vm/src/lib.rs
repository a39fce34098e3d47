//! Makes records into libvirt domains, through `virsh` and `qemu-img`.

mod base_image;
mod definition;
mod host;
mod looks;
mod mark;
mod names;
mod perform;
mod placement;
mod plan;
mod roll;
mod verbs;
mod virsh;
mod wanted;
mod xml;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use pvepipe_filter::cli::{self, Common};
use pvepipe_filter::{EXIT_USAGE, Filter, say};
use pvepipe_record::targets;
use pvepipe_roll::RollKind;

use crate::placement::Network;
use crate::verbs::Write;
use crate::virsh::Virsh;

const EXAMPLE: &str = r#"Example:
  echo '{"name": "web1", "image": {"path": "debian.qcow2"}, "disks": [{"from_image": true, "size_gib": 20}],
         "nics": [{"address": "10.73.1.11/24", "gateway": "10.73.1.1"}], "cloud_init": {"delivery": "iso"}}' |
    ci-render | virt-vm ensure --network web | virt-vm start"#;

/// Make records into libvirt domains
///
/// It reads all of its input first, and handles one record after another.
#[derive(Parser)]
#[command(version, after_help = EXAMPLE)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
    /// The libvirt to talk to
    #[arg(long, global = true, value_name = "URI", env = "LIBVIRT_DEFAULT_URI", default_value = "qemu:///system")]
    connect: String,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Verb {
    #[command(flatten)]
    Write(Write),
    /// Note each way in which the domain differs from its record, with the verb that settles it; only reads
    Status {
        #[command(flatten)]
        network: Network,
        /// The records describe all of this stack: add one for each other domain of it
        #[arg(long, value_name = "STACK")]
        whole_stack: Option<String>,
    },
    /// Add the domain's power, and the instance under which its host key is filed; only reads
    Locate {
        /// A domain that is missing is no error
        #[arg(long)]
        if_there: bool,
    },
    /// Restart the domains that have pending changes, one at a time behind a health gate, as pve-roll does
    Restart(roll::Options),
    /// Give the outdated domains a new root disk in the same way; erases the old one, and never asks
    Replace(roll::Options),
}

pub fn main() -> ExitCode {
    let Cli { verb, connect, common } = cli::parse();
    let tool = match verb {
        Verb::Write(Write::Ensure(_)) => "virt-vm ensure",
        Verb::Write(Write::Start { .. }) => "virt-vm start",
        Verb::Write(Write::Destroy) => "virt-vm destroy",
        Verb::Write(Write::MarkK3s) => "virt-vm mark-k3s",
        Verb::Status { .. } => "virt-vm status",
        Verb::Locate { .. } => "virt-vm locate",
        Verb::Restart(_) => "virt-vm restart",
        Verb::Replace(_) => "virt-vm replace",
    };
    if matches!(verb, Verb::Restart(_) | Verb::Replace(_))
        && let Err(error) = pvepipe_guard::enter()
    {
        say::error(tool, format_args!("cannot watch over its hooks: {error}"));
        return EXIT_USAGE.into();
    }
    let (virsh, mut strays) = (Virsh { uri: connect }, Vec::new());
    let exit = Filter::new(tool, EXAMPLE, &common).all(|records| {
        match &verb {
            Verb::Write(verb) => verbs::run(verb, &virsh, records),
            Verb::Status { network, whole_stack } => {
                strays = looks::status(&virsh, records, network.name.as_deref(), whole_stack.as_deref());
            }
            Verb::Locate { if_there } => looks::locate(&virsh, records, *if_there),
            Verb::Restart(options) | Verb::Replace(options) => {
                let all = Vec::from_iter(&*records);
                let known = targets::check_known(&all, &options.targets);
                if let Err(failure) = known.and(targets::check_beyond_doubt(&all, &options.targets, None)) {
                    say::error("", failure);
                    std::process::exit(EXIT_USAGE.into());
                }
                let kind = if matches!(verb, Verb::Replace(_)) { RollKind::Replace } else { RollKind::Restart };
                roll::run(kind, options, &virsh, records);
            }
        }
        None
    });
    looks::print(&strays);
    exit
}
