//! The user-data: our cloud-config, with the user's own merged in or beside it.

use std::collections::BTreeSet;

use pvepipe_record::{CloudInit, Code, Failure, Record};
use pvepipe_seed::multipart;
use pvepipe_seed::yaml::Yaml;
use serde_json::{Value, json};

use crate::part::{GuestFile, Part};
use crate::users_own::{self, UsersOwn};
use crate::{disks, guest_formats, k3s, merge, qfence};

/// There until our last command has run. Unlike cloud-init's status it outlives a reboot; `wait` looks for it.
const UNFINISHED: &str = "/var/lib/pvepipe/first-boot-unfinished";

pub fn host_name(record: &Record) -> Result<&str, Failure> {
    let name = record.name()?;
    Ok(name.split_once('.').map_or(name, |(host, _)| host))
}

pub fn render(record: &Record) -> Result<String, Failure> {
    let nothing = CloudInit::default();
    let cloud_init = record.cloud_init.as_ref().unwrap_or(&nothing);
    let text = cloud_init.user_data.as_deref().unwrap_or_default();
    if cloud_init.verbatim {
        return Ok(text.into());
    }
    let Some(format) = cloud_init.guest_format() else {
        return cloud_config(record, cloud_init, users_own::read(text)?);
    };
    guest_formats::check(format, text)?;
    let ours = cloud_config(record, cloud_init, UsersOwn::Config(Yaml::Map(Vec::new())))?;
    Ok(multipart::join(format, text, &ours))
}

fn cloud_config(record: &Record, cloud_init: &CloudInit, own: UsersOwn) -> Result<String, Failure> {
    let (theirs, their_script) = match own {
        UsersOwn::Config(config) => (config, Part::default()),
        UsersOwn::Script(text) => (Yaml::Map(Vec::new()), Part::script("user-script", &text, &[])),
    };

    let mut ours = json!({});
    names(&mut ours, record, cloud_init, &theirs)?;
    login(&mut ours, cloud_init, &theirs)?;
    if let Some(upgrade) = cloud_init.upgrade {
        ours["package_upgrade"] = upgrade.into();
    }
    if let Some(command) = disks::boot_command(record) {
        ours["bootcmd"] = json!([command]);
    }
    steps(&mut ours, first_boot(record, cloud_init)?.then(their_script));
    Ok(format!("#cloud-config\n{}", merge::merge(record, Yaml::from(&ours), theirs)?))
}

/// These are only defaults, so they give way to the user's.
fn names(config: &mut Value, record: &Record, cloud_init: &CloudInit, theirs: &Yaml) -> Result<(), Failure> {
    let name = record.name()?;
    if theirs.get("hostname").is_none() && theirs.get("fqdn").is_none() {
        config["hostname"] = host_name(record)?.into();
        if name.contains('.') {
            config["fqdn"] = name.into();
        } else if let Some(domain) = &cloud_init.domain {
            config["fqdn"] = format!("{name}.{domain}").into();
        }
    }
    if theirs.get("manage_etc_hosts").is_none() {
        config["manage_etc_hosts"] = "localhost".into();
    }
    Ok(())
}

fn login(config: &mut Value, cloud_init: &CloudInit, theirs: &Yaml) -> Result<(), Failure> {
    let keys = cloud_init.authorized_keys();
    match &cloud_init.user {
        Some(user) if theirs.get("user").and_then(|user| user.get("primary_group")).is_some() => {
            config["user"] = json!({"name": user});
        }
        Some(user) => config["user"] = pvepipe_seed::login::user(user),
        // A `users` list of the user's own would otherwise drop the account that gets the keys.
        None if !keys.is_empty() || cloud_init.password_hash.is_some() => config["users"] = json!(["default"]),
        None => {}
    }
    if cloud_init.user.as_deref() == Some("root") {
        config["disable_root"] = false.into();
    }
    if !keys.is_empty() {
        config["ssh_authorized_keys"] = keys.into();
    }
    match (&cloud_init.password_hash, &cloud_init.user) {
        (None, _) => {}
        (Some(hash), Some(_)) => {
            config["user"]["hashed_passwd"] = json!(hash);
            config["user"]["lock_passwd"] = false.into();
        }
        // Under `password`, cloud-init takes any other hash for the password itself.
        (Some(hash), None) if ["$1$", "$2a$", "$2y$", "$5$", "$6$"].iter().any(|id| hash.starts_with(id)) => {
            config["password"] = json!(hash);
            config["chpasswd"] = json!({"expire": false});
        }
        (Some(_), None) => {
            let message = "cloud_init.password_hash: cloud-init can give this kind of hash only to a named user";
            return Err(Failure::new(Code::InvalidRecord, message)
                .hint("set cloud_init.user, or make the hash with `openssl passwd -6`"));
        }
    }
    Ok(())
}

fn first_boot(record: &Record, cloud_init: &CloudInit) -> Result<Part, Failure> {
    let mut features = if cloud_init.k3s_baseline { k3s::baseline() } else { Part::default() };
    if let Some(voter) = &cloud_init.qfence {
        features = features.then(qfence::first_boot(voter)?);
    }
    let mut part = disks::checks(record);
    // Not cloud-init's `packages`: that gives up on a held apt lock after 30 s, and carries on after a failure.
    let packages = Vec::from_iter(BTreeSet::from_iter(std::mem::take(&mut features.packages)));
    if !packages.is_empty() {
        part = part.then(Part::script("install-packages.sh", include_str!("../guest/install-packages.sh"), &packages));
    }
    Ok(part.then(features))
}

fn steps(config: &mut Value, Part { mut files, commands, .. }: Part) {
    files.push(GuestFile {
        path: "/etc/cloud/cloud.cfg.d/zz-pvepipe.cfg".into(),
        mode: 0o644,
        content: include_str!("../guest/datasources.cfg").into(),
    });
    if !commands.is_empty() {
        files.push(GuestFile { path: UNFINISHED.into(), mode: 0o644, content: String::new() });
        // cloud-init makes one shell script of `runcmd`. The user's commands follow ours, under its usual rules.
        let (start, end) = ([json!("set -e")], [json!(["rm", "-f", UNFINISHED]), json!("set +e")]);
        config["runcmd"] = start.into_iter().chain(commands.into_iter().map(Value::from)).chain(end).collect();
    }
    let entry = |file: GuestFile| json!({"path": file.path, "permissions": format!("{:04o}", file.mode), "content": file.content});
    config["write_files"] = files.into_iter().map(entry).collect();
}
