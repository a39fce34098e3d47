//! What create and a config write check of their settings before they do anything.

use super::{cards, devices};
use crate::api::storage::check_volume_access;
use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::model::{Config, Drive, Volid, drives, family, is_drive, uuid, with_mac};
use crate::{BridgeKind, StorageKind, schema};

/// The VM options among the call's parameters, checked and in their stored form.
pub fn settings(call: &Call) -> Outcome<Config> {
    let mut settings = call.params.clone();
    settings.retain(|key, _| schema::is_option(key, call.is_v9()));
    devices::check_known(call, &settings)?;
    if let Some(medium) = settings.remove("cdrom") {
        settings.insert("ide2".into(), format!("{medium},media=cdrom"));
    }
    for (key, value) in &mut settings {
        match family(key) {
            "sshkeys" => {
                let keys = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
                if !keys.lines().all(|line| line.trim().is_empty() || schema::is_ssh_key(line)) {
                    die!("SSH public key validation error");
                }
            }
            "net" => *value = with_mac(value, false),
            "vmgenid" if value == "1" => *value = uuid(),
            "description" => {}
            _ if value.contains(['\n', '\r']) => return Err(ApiError::parameter(key, "property contains a line feed")),
            _ if is_drive(key) => *value = checked_drive(call, key, value)?.print(),
            _ => {}
        }
        check_option(call, key)?;
    }
    check_bridges(call, &settings)?;
    drives(&settings).iter().try_for_each(|(key, drive)| check_storage(call, key, drive))?;
    Ok(settings)
}

/// The privilege for an option, where its name alone decides.
pub fn check_option(call: &Call, key: &str) -> Outcome<()> {
    call.need_on_vm(match family(key) {
        _ if call.who.is_root() || is_drive(key) => return Ok(()),
        "unused" | "serial" | "usb" | "hostpci" | "virtiofs" | "tags" => return Ok(()),
        "cores" | "cpu" | "cpulimit" | "cpuunits" | "numa" | "smp" | "sockets" | "vcpus" => "VM.Config.CPU",
        "memory" | "balloon" | "shares" | "allow-ksm" => "VM.Config.Memory",
        "rng" if call.release() < (8, 4) => die!("only root can set '{key}' config"),
        "acpi" | "hotplug" | "kvm" | "machine" | "scsihw" | "smbios" | "tablet" | "vga" | "watchdog" | "audio"
        | "rng" => "VM.Config.HWType",
        "startup" => return call.need_on_vm("VM.Config.Options").and(call.need("/", "Sys.Modify")),
        "agent" | "autostart" | "bios" | "description" | "keyboard" | "localtime" | "migrate_downtime"
        | "migrate_speed" => "VM.Config.Options",
        "name" | "onboot" | "ostype" | "protection" | "reboot" | "startdate" | "tdf" | "template" => {
            "VM.Config.Options"
        }
        "freeze" => "VM.PowerMgmt",
        "boot" | "bootdisk" | "vmstatestorage" => "VM.Config.Disk",
        "net" => "VM.Config.Network",
        "cicustom" | "cipassword" | "citype" | "ciuser" | "ciupgrade" | "nameserver" | "searchdomain" | "sshkeys"
        | "ipconfig" => "VM.Config.Cloudinit|VM.Config.Network",
        _ => die!("only root can set '{key}' config"),
    })
}

/// The pool that a new VM is to join.
pub fn check_pool(call: &Call) -> Outcome<()> {
    call.state().check_pool(call.get("pool")).map_err(|error| ApiError::forbidden(&error.reason))
}

/// A config write looks for the script before it asks whether the caller is root.
pub fn check_hookscript(call: &Call) -> Outcome<()> {
    let Some(volid) = call.get("hookscript").and_then(Volid::parse) else { return Ok(()) };
    let why = match volid.content() {
        Ok("snippets") if call.state().file(&call.node, &volid).is_some() => return Ok(()),
        Ok("snippets") => format!("script '{volid}' does not exist\n"),
        _ => format!("'{volid}' is not in the snippets directory\n"),
    };
    Err(ApiError::parameter("hookscript", why))
}

pub fn check_bridges(call: &Call, config: &Config) -> Outcome<()> {
    for (key, line) in config.iter().filter(|(key, _)| family(key) == "net") {
        let nic = schema::properties(key, line);
        let Some(name) = nic.get("bridge") else { continue };
        let mut known = call.world.cluster.nodes.iter().flat_map(|node| &node.bridges);
        let bridge = known
            .find(|bridge| bridge.name == *name)
            .cloned()
            .unwrap_or_else(|| crate::Bridge::new(name, BridgeKind::Linux));
        let vlans = cards::vlans(&nic);
        if vlans.is_empty() {
            call.need(&bridge.acl_path(), "SDN.Use")?;
        }
        for vlan in vlans {
            call.need(&format!("{}/{vlan}", bridge.acl_path()), "SDN.Use")?;
        }
    }
    Ok(())
}

/// A replicated VM takes only disks that are on ZFS or shared, or that say `replicate=0`.
pub fn check_replicable(call: &Call, settings: &Config) -> Outcome<()> {
    if !call.vm().is_ok_and(|vm| !vm.replication_targets.is_empty()) {
        return Ok(());
    }
    for (_, drive) in drives(settings) {
        if drive.is_cdrom() || drive.is_cloudinit() || drive.get("replicate") == Some("0") {
            continue;
        }
        let Some(volid) = drive.volid() else { die!("cannot add non-managed/pass-through volume to a replicated VM") };
        let storage = call.state().storage(&volid.storage)?;
        if storage.kind != StorageKind::ZfsPool && !storage.shared() {
            die!("cannot add non-replicatable volume to a replicated VM");
        }
    }
    Ok(())
}

fn checked_drive(call: &Call, key: &str, line: &str) -> Outcome<Drive> {
    let mut drive = Drive::parse(line);
    let refuse = |why| Err(ApiError::parameter(key, why));
    if drive.is_cdrom() && (family(key) == "virtio" || drive.get("format").is_some()) {
        return refuse("unable to parse drive options");
    }
    if drive.get("import-from").is_some() && drive.allocation().is_none_or(|(_, size)| size != 0.0) {
        return refuse("'import-from' requires special syntax - use <storage ID>:0,import-from=<source>");
    }
    if matches!(&*drive.file, "none" | "cdrom") && drive.get("media").is_none() {
        drive.set("media", "cdrom");
    }
    if let Some(volid) = drive.volid().filter(|volid| drive.allocation().is_none() && volid.name != "cloudinit") {
        call.state().storage(&volid.storage)?;
        match volid.content()? {
            "iso" if !drive.is_cdrom() => return refuse("explicit 'media=cdrom' is required for iso images"),
            "iso" | "images" => {}
            _ => return refuse("content type needs to be 'images' or 'iso'"),
        }
    }
    Ok(drive)
}

fn check_storage(call: &Call, key: &str, drive: &Drive) -> Outcome<()> {
    let volume = |text: &str| match Volid::parse(text) {
        Some(volid) => check_volume_access(call, &volid, true),
        None if call.who.is_root() => Ok(()),
        None => die!("Only root can pass arbitrary filesystem paths."),
    };
    match drive.allocation() {
        _ if drive.file == "none" || drive.file.ends_with(":cloudinit") => {}
        _ if drive.file == "cdrom" => call.need("/", "Sys.Console")?,
        Some((storage, _)) => {
            let Some(storage) = storage.or(call.get("storage")) else {
                die!("no storage ID specified (and no default storage)")
            };
            call.need_on_storage(storage, "Datastore.AllocateSpace")?;
            if !call.state().storage(storage)?.allows("images") {
                return Err(ApiError::parameter("storage", format!("storage '{storage}' does not support vm images")));
            }
        }
        None => volume(&drive.file)?,
    }
    let Some(source) = drive.get("import-from") else { return Ok(()) };
    if let Some(volid) = Volid::parse(source) {
        call.state().storage(&volid.storage)?;
        match (volid.content()?, volid.owner()) {
            (_, Some(owner)) => return call.need(&format!("/vms/{owner}"), "VM.Clone"),
            ("import", _) => {}
            (other, _) => {
                return Err(ApiError::parameter(
                    key,
                    format!("{source} has wrong type '{other}' - needs to be 'images' or 'import'"),
                ));
            }
        }
    }
    volume(source)
}
