//! Adds to the rendered files what they inherit from the VM, which `ci-render` cannot see.

use pvepipe_record::{CloudInit, Code, Failure, Inherited, Record, Rendered};
use serde_json::{Map, Value, json};

use crate::yaml::Yaml;
use crate::{login, multipart, network, read_yaml};

/// With nothing to inherit, the files stay byte for byte as they were rendered.
pub fn inherit(record: &Record, inherited: &Inherited) -> Result<Rendered, Failure> {
    let mut rendered = record.rendered()?.clone();
    let network = network::config(record, inherited);
    if network != network::config(record, &Inherited::default()) {
        rendered.network_config = network;
    }
    let Inherited { user, ssh_keys, upgrade, search_domains, .. } = inherited;
    if user.is_some() || !ssh_keys.is_empty() || *upgrade || !search_domains.is_empty() {
        rendered.user_data = user_data(&record.cloud_init.clone().unwrap_or_default(), &rendered.user_data, inherited)?;
    }
    Ok(rendered)
}

/// Only a cloud-config of ours can be added to.
fn user_data(cloud_init: &CloudInit, text: &str, inherited: &Inherited) -> Result<String, Failure> {
    if cloud_init.verbatim {
        return Ok(text.into());
    }
    let Some((format, theirs)) = cloud_init.guest_format().zip(cloud_init.user_data.as_deref()) else {
        return Ok(with_inherited(&read_config(text)?, inherited));
    };
    let ours = read_config(&multipart::our_config(text).ok_or_else(not_ours)?)?;
    let mut entries = ours.entries().to_vec();
    // Their part may have a `users` list, which would drop the account that gets the keys.
    if !inherited.ssh_keys.is_empty() && ours.get("users").is_none() {
        entries.push((Yaml::Text("users".into()), Yaml::List(Vec::new())));
    }
    Ok(multipart::join(format, theirs, &with_inherited(&Yaml::Map(entries), inherited)))
}

fn read_config(text: &str) -> Result<Yaml, Failure> {
    match read_yaml::read(text) {
        Ok(Some(config @ Yaml::Map(_))) => Ok(config),
        _ => Err(not_ours()),
    }
}

fn not_ours() -> Failure {
    Failure::new(Code::NotRendered, "cloud_init.rendered.user_data is not as ci-render writes it")
}

/// What the user-data says itself wins. Its keys are added to the inherited ones, as they would be to the record's.
fn with_inherited(config: &Yaml, inherited: &Inherited) -> String {
    let mut added = defaults(config, inherited);
    added.retain(|key, _| config.get(key).is_none());
    let mut entries = config.entries().to_vec();
    for (key, value) in entries.iter_mut().filter(|_| !inherited.ssh_keys.is_empty()) {
        match (key.text(), value) {
            (Some("ssh_authorized_keys"), Yaml::List(keys)) => {
                keys.splice(..0, inherited.ssh_keys.iter().cloned().map(Yaml::Text));
            }
            (Some("users"), users) => keep_default_user(users),
            _ => {}
        }
    }
    entries.extend_from_slice(Yaml::from(&Value::Object(added)).entries());
    format!("#cloud-config\n{}", Yaml::Map(entries))
}

/// `users` would otherwise drop the account that gets the keys. cloud-init takes it in three forms.
fn keep_default_user(users: &mut Yaml) {
    let default = || Yaml::Text("default".into());
    let is_default = |user: &Yaml| user.text() == Some("default");
    match users {
        Yaml::List(list) if !list.iter().any(is_default) => list.insert(0, default()),
        Yaml::Map(map) if !map.iter().any(|(name, _)| is_default(name)) => {
            map.push((default(), Yaml::Bare("true".into())))
        }
        _ if users.is_null() => *users = Yaml::List(vec![default()]),
        Yaml::Text(names) | Yaml::Bare(names) => *users = Yaml::Text(format!("default,{names}")),
        _ => {}
    }
}

fn defaults(config: &Yaml, inherited: &Inherited) -> Map<String, Value> {
    let mut defaults = Map::new();
    let names_its_user = config.get("user").or(config.get("system_info").and_then(|info| info.get("default_user")));
    if let Some(user) = inherited.user.as_ref().filter(|_| names_its_user.is_none()) {
        defaults.insert("user".into(), login::user(user));
        defaults.extend((user == "root").then(|| ("disable_root".into(), false.into())));
    }
    if !inherited.ssh_keys.is_empty() {
        defaults.insert("ssh_authorized_keys".into(), json!(inherited.ssh_keys));
    }
    if inherited.upgrade {
        defaults.insert("package_upgrade".into(), true.into());
    }
    let host = config.get("hostname").and_then(Yaml::text).filter(|host| !host.contains('.'));
    if let Some((host, domain)) = host.zip(inherited.search_domains.first()) {
        defaults.insert("fqdn".into(), format!("{host}.{domain}").into());
    }
    defaults
}
