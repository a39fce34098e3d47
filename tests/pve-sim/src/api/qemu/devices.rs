//! The privileges that depend on a device's value: host devices, mappings and custom CPU models.

use crate::call::Call;
use crate::error::{ApiError, Outcome, die};
use crate::model::{Config, family};
use crate::schema;

/// To set, change or delete a device.
pub fn check(call: &Call, key: &str, value: &str) -> Outcome<()> {
    match family(key) {
        _ if call.who.is_root() => return Ok(()),
        "serial" if value != "socket" => die!("only root can set '{key}' config for real devices"),
        "serial" | "usb" | "hostpci" | "rng" => call.need_on_vm("VM.Config.HWType")?,
        "virtiofs" => call.need_on_vm("VM.Config.Disk")?,
        _ => return Ok(()),
    }
    check_mapping(call, key, value)
}

/// To clone a VM, which takes its mappings but not the privileges to configure it.
pub fn check_clone(call: &Call, config: &Config) -> Outcome<()> {
    config.iter().try_for_each(|(key, value)| check_mapping(call, key, value))?;
    if call.release() >= (9, 2) {
        check_cpu_model(call, config, None)?;
    }
    Ok(())
}

fn check_mapping(call: &Call, key: &str, value: &str) -> Outcome<()> {
    let property = |name| schema::properties(key, value).remove(name);
    let path = match (family(key), property("mapping")) {
        _ if call.who.is_root() => return Ok(()),
        ("usb", Some(name)) => format!("/mapping/usb/{name}"),
        ("usb", None) if value.to_lowercase().contains("spice") => return Ok(()),
        ("usb", None) => die!("only root can set '{key}' config for real devices"),
        ("hostpci", Some(name)) => format!("/mapping/pci/{name}"),
        ("hostpci", None) => die!("only root can set '{key}' config for non-mapped devices"),
        ("virtiofs", _) => format!("/mapping/dir/{}", property("dirid").unwrap_or_default()),
        ("rng", _) if property("source").as_deref() == Some("/dev/hwrng") => "/mapping/hwrng".into(),
        _ => return Ok(()),
    };
    call.need(&path, "Mapping.Use")
}

fn cpu_type(config: &Config) -> Option<String> {
    schema::properties("cpu", config.get("cpu")?).remove("cputype")
}

fn custom_model(config: &Config) -> Option<String> {
    cpu_type(config)?.strip_prefix("custom-").map(Into::into)
}

/// A VM may keep the model that it has, whoever changes its other CPU properties.
pub fn check_cpu_model(call: &Call, new: &Config, old: Option<&Config>) -> Outcome<()> {
    match custom_model(new) {
        None => Ok(()),
        Some(name) if old.and_then(custom_model).as_ref() == Some(&name) => Ok(()),
        Some(name) if call.release() >= (9, 2) => call.need(&format!("/mapping/cpu/{name}"), "Mapping.Use"),
        Some(_) => call.need("/nodes", "Sys.Audit"),
    }
}

/// What the schema's tables cannot refuse, as it depends on the cluster or on its minor release.
pub fn check_known(call: &Call, settings: &Config) -> Outcome<()> {
    if let Some(why) = cpu_type(settings).and_then(|name| cpu_complaint(call, &name)) {
        return Err(ApiError::parameter("cpu", format!("invalid format - {why}\n")));
    }
    match settings.keys().find(|key| family(key) == "virtiofs") {
        Some(key) if call.release() < (8, 4) => Err(ApiError::parameter(key, schema::UNKNOWN)),
        _ => Ok(()),
    }
}

fn cpu_complaint(call: &Call, cpu_type: &str) -> Option<String> {
    match cpu_type.strip_prefix("custom-") {
        Some(name) if call.world.cluster.cpu_models.iter().any(|known| known == name) => None,
        Some(name) => Some(format!("Custom cputype '{name}' not found")),
        None if schema::is_built_in_cpu(cpu_type) => None,
        None => Some(format!("Built-in cputype '{cpu_type}' is not defined (missing 'custom-' prefix?)")),
    }
}
