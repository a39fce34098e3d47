//! The flags that say where and how a domain is made.

use clap::{Args, ValueEnum};

pub const DEFAULT_FOLDER: &str = "/var/lib/libvirt/images";

/// What libvirt needs to know and a record does not say.
#[derive(Args, Clone)]
pub struct Placement {
    #[command(flatten)]
    pub network: Network,
    /// Where a new stack's folder, pvepipe-STACK, is made
    #[arg(long, value_name = "DIR", default_value = DEFAULT_FOLDER, value_parser = absolute_path)]
    pub folder: String,
    /// How a new domain runs
    #[arg(long, value_enum, default_value = "auto")]
    pub accelerator: Accelerator,
}

#[derive(Args, Clone)]
pub struct Network {
    /// The NAT network for cards without a `bridge` [default: the stack's name]
    #[arg(long = "network", value_name = "NAME", value_parser = network_name)]
    pub name: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Accelerator {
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
