//! Which privilege a setting takes.

use pvepipe_decide::model::{Drive, Props};
use pvepipe_record::{Slot, setting_family};

/// Stands for "VM.Config.Cloudinit or VM.Config.Network".
pub const CLOUD_INIT_VALUES: &str = "cloud-init values";

#[derive(Debug, PartialEq)]
pub enum Need {
    OnVm(&'static str),
    At(String, &'static str),
    Root,
}

const BY_FAMILY: [(&str, &str); 8] = [
    ("VM.Config.CPU", "cores cpu cpulimit cpuunits numa smp sockets vcpus"),
    ("VM.Config.Memory", "allow-ksm balloon memory shares"),
    ("VM.Config.HWType", "acpi audio hostpci hotplug kvm machine rng scsihw serial smbios tablet usb vga watchdog"),
    (
        "VM.Config.Options",
        "agent autostart bios description keyboard localtime migrate_downtime migrate_speed name onboot ostype protection reboot startdate startup tags tdf",
    ),
    ("VM.Config.Disk", "boot efidisk tpmstate unused virtiofs vmstatestorage"),
    ("VM.Config.Network", "net"),
    ("VM.PowerMgmt", "freeze"),
    (CLOUD_INIT_VALUES, "cicustom cipassword ciupgrade ciuser ipconfig nameserver searchdomain sshkeys"),
];

const ROOT_ONLY: &str =
    "affinity amd-sev arch args hookscript hugepages intel-tdx ivshmem keephugepages parallel spice_enhancements";

/// Stands for "Mapping.Use on the model", or what Proxmox asked before it had that path: Sys.Audit on /nodes.
pub const CPU_MODEL: &str = "use of a CPU model";

pub fn grantable(privilege: &'static str) -> &'static str {
    match privilege {
        CLOUD_INIT_VALUES => "VM.Config.Cloudinit",
        CPU_MODEL => "Mapping.Use",
        _ => privilege,
    }
}

/// A setting that is not known here needs nothing: Proxmox will judge it.
pub fn for_setting(key: &str, value: &str) -> Vec<Need> {
    if key.parse::<Slot>().is_ok() {
        return match Drive::parse(value) {
            drive if drive.is_native_seed() => vec![Need::OnVm("VM.Config.CDROM"), Need::OnVm("VM.Config.Cloudinit")],
            drive if drive.is_cdrom() => vec![Need::OnVm("VM.Config.CDROM")],
            _ => vec![Need::OnVm("VM.Config.Disk")],
        };
    }
    let family = setting_family(key);
    let among = |families: &str| families.split_whitespace().any(|known| known == family);
    let further = match family {
        "startup" => Some(Need::At("/".into(), "Sys.Modify")),
        "serial" if value != "socket" => Some(Need::Root),
        _ => for_device(key, value).or(among(ROOT_ONLY).then_some(Need::Root)),
    };
    BY_FAMILY
        .iter()
        .filter(|(_, families)| among(families))
        .map(|(privilege, _)| Need::OnVm(privilege))
        .chain(further)
        .collect()
}

/// What it takes to use something of the host's. Proxmox also asks this of a clone, for each of its template's settings.
pub fn for_device(key: &str, value: &str) -> Option<Need> {
    let mapped = |path: String| Need::At(format!("/mapping/{path}"), "Mapping.Use");
    let property = |name: &'static str| Props::parse(value, name).get(name).map(str::to_owned);
    let device = Props::parse(value, "host");
    match (setting_family(key), device.get("mapping")) {
        ("hostpci", Some(mapping)) => Some(mapped(format!("pci/{mapping}"))),
        ("usb", Some(mapping)) => Some(mapped(format!("usb/{mapping}"))),
        ("hostpci" | "usb", None) => (device.get("host") != Some("spice")).then_some(Need::Root),
        ("virtiofs", _) => Some(mapped(format!("dir/{}", property("dirid")?))),
        ("rng", _) => (property("source")? == "/dev/hwrng").then(|| mapped("hwrng".into())),
        ("cpu", _) => {
            Some(Need::At(format!("/mapping/cpu/{}", property("cputype")?.strip_prefix("custom-")?), CPU_MODEL))
        }
        _ => None,
    }
}
