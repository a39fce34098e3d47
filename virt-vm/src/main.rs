//! Makes records into libvirt domains, through `virsh` and `qemu-img`.

mod base_image;
mod definition;
mod host;
mod mark;
mod names;
mod perform;
mod plan;
mod verbs;
mod virsh;
mod wanted;
mod xml;

use std::process::ExitCode;

use clap::{Args, Parser, Subcommand, ValueEnum};
use pvepipe_filter::Filter;
use pvepipe_filter::cli::{self, Common};

use crate::virsh::Virsh;

const DEFAULT_FOLDER: &str = "/var/lib/libvirt/images";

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
    /// Make sure that the domain exists, with its network, base image, disks and seed
    Ensure(Placement),
    /// Start the domain
    Start {
        /// Leave a domain that has booted before as it is
        #[arg(long)]
        first_boot_only: bool,
    },
    /// Remove the domain and its disks, and what only it still needed; never asks
    Destroy,
}

/// What libvirt needs to know and a record does not say.
#[derive(Args, Clone)]
struct Placement {
    /// The NAT network for cards without a `bridge` [default: the stack's name]
    #[arg(long, value_name = "NAME", value_parser = network_name)]
    network: Option<String>,
    /// Where a new stack's folder, pvepipe-STACK, is made
    #[arg(long, value_name = "DIR", default_value = DEFAULT_FOLDER, value_parser = absolute_path)]
    folder: String,
    /// How a new domain runs
    #[arg(long, value_enum, default_value = "auto")]
    accelerator: Accelerator,
}

#[derive(Clone, Copy, ValueEnum)]
enum Accelerator {
    /// KVM where libvirt offers it and this machine's CPU has VT-x or AMD-V, else plain emulation
    Auto,
    Kvm,
    /// Plain emulation
    Tcg,
}

fn network_name(name: &str) -> Result<String, &'static str> {
    pvepipe_record::names::identifier(name).map(|()| name.into())
}

fn absolute_path(path: &str) -> Result<String, &'static str> {
    let usable = path.starts_with('/') && !path.contains(char::is_control);
    usable.then(|| path.trim_end_matches('/').into()).ok_or("must be an absolute path")
}

fn main() -> ExitCode {
    let Cli { verb, connect, common } = cli::parse();
    let tool = match verb {
        Verb::Ensure(_) => "virt-vm ensure",
        Verb::Start { .. } => "virt-vm start",
        Verb::Destroy => "virt-vm destroy",
    };
    let virsh = Virsh { uri: connect };
    Filter::new(tool, EXAMPLE, &common).all(|records| {
        verbs::run(&verb, &virsh, records);
        None
    })
}
