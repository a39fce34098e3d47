//! Which privilege a setting takes.

use pvepipe_record::settings::{self, Requirement};
use pvepipe_record::{Slot, setting_family};

use crate::model::{Drive, Props};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Privilege {
    Named(&'static str),
    /// Either VM.Config.Cloudinit or VM.Config.Network.
    CloudInitValues,
    /// Either Mapping.Use on the model, or what Proxmox asked before it had that path: Sys.Audit on /nodes.
    CpuModel,
}

impl Privilege {
    /// Where either of two will do, this is the one to grant.
    pub fn name(self) -> &'static str {
        match self {
            Self::Named(name) => name,
            Self::CloudInitValues => "VM.Config.Cloudinit",
            Self::CpuModel => "Mapping.Use",
        }
    }
}

/// Something that a login must have been given.
#[derive(Debug, PartialEq)]
pub enum Grant {
    OnVm(Privilege),
    At(String, Privilege),
    Root,
}

/// A setting that the table does not have needs nothing: Proxmox will judge it.
pub fn for_setting(key: &str, value: &str) -> Vec<Grant> {
    if key.parse::<Slot>().is_ok() {
        return for_drive(&Drive::parse(value)).iter().map(|name| Grant::OnVm(Privilege::Named(name))).collect();
    }
    let own = settings::find(key).map(|setting| match setting.requirement {
        Requirement::Privilege(name) => Grant::OnVm(Privilege::Named(name)),
        Requirement::CloudInitValues => Grant::OnVm(Privilege::CloudInitValues),
        Requirement::Root => Grant::Root,
    });
    let further = match setting_family(key) {
        "startup" => Some(Grant::At("/".into(), Privilege::Named("Sys.Modify"))),
        "serial" if value != "socket" => Some(Grant::Root),
        _ => for_device(key, value),
    };
    own.into_iter().chain(further).collect()
}

fn for_drive(drive: &Drive) -> &'static [&'static str] {
    if drive.is_native_seed() {
        &["VM.Config.CDROM", "VM.Config.Cloudinit"]
    } else if drive.is_cdrom() {
        &["VM.Config.CDROM"]
    } else {
        &["VM.Config.Disk"]
    }
}

/// What it takes to use something of the host's. Proxmox also asks this of a clone, for each of its template's settings.
pub fn for_device(key: &str, value: &str) -> Option<Grant> {
    let mapped = |path: String| Grant::At(format!("/mapping/{path}"), Privilege::Named("Mapping.Use"));
    let property = |name: &'static str| Props::parse(value, name).get(name).map(str::to_owned);
    let device = Props::parse(value, "host");
    match (setting_family(key), device.get("mapping")) {
        ("hostpci", Some(mapping)) => Some(mapped(format!("pci/{mapping}"))),
        ("usb", Some(mapping)) => Some(mapped(format!("usb/{mapping}"))),
        ("hostpci" | "usb", None) => (device.get("host") != Some("spice")).then_some(Grant::Root),
        ("virtiofs", _) => Some(mapped(format!("dir/{}", property("dirid")?))),
        ("rng", _) => (property("source")? == "/dev/hwrng").then(|| mapped("hwrng".into())),
        ("cpu", _) => {
            let model = property("cputype")?;
            Some(Grant::At(format!("/mapping/cpu/{}", model.strip_prefix("custom-")?), Privilege::CpuModel))
        }
        _ => None,
    }
}
