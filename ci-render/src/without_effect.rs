//! Notes on what the user's own cloud-config asks for in vain. cloud-init only logs these, and boots on.

use pvepipe_record::{Note, Record, names, suggestion};
use pvepipe_seed::yaml::Yaml;

use crate::known_keys;
use crate::users_own::{self, UsersOwn};

/// More would bury the plan.
const MAX_NOTES: usize = 10;

pub fn notes(record: &Record) -> Vec<Note> {
    let Some(cloud_init) = record.cloud_init.as_ref().filter(|cloud_init| !cloud_init.verbatim) else {
        return Vec::new();
    };
    let Some(Ok(UsersOwn::Config(config))) = cloud_init.user_data.as_deref().map(users_own::read) else {
        return Vec::new();
    };
    let given = config.entries().iter().filter(|(_, value)| !value.is_null());
    let on_keys = given.filter_map(|(key, _)| on_key(key.text()?));
    on_users(&config, cloud_init.user.as_deref()).into_iter().chain(on_keys).take(MAX_NOTES).collect()
}

fn on_key(key: &str) -> Option<Note> {
    let (cause, hint) = match key {
        "network" | "network-interfaces" | "ethernets" | "bonds" | "bridges" | "vlans" => (
            "cloud-init takes no network from user-data",
            "give addresses in the record's `nics`, and name servers in `cloud_init.dns_servers`; \
             for more, write the guest's own network files with `write_files`",
        ),
        "datasource" | "datasource_list" => (
            "cloud-init has chosen its datasource before it reads user-data",
            "take it out, or put it in the image's /etc/cloud/cloud.cfg.d",
        ),
        "autoinstall" => (
            "only Ubuntu's installer reads it, and a cloud image is installed already",
            "move what is under its `user-data` to the top level",
        ),
        "local-hostname" => ("it belongs to meta-data", "use `hostname`, or the record's `name`"),
        "public-keys" => ("it belongs to meta-data", "use `cloud_init.ssh_keys`"),
        "instance-id" => ("it belongs to meta-data, which pvepipe writes", "take it out"),
        _ if known_keys::all().any(|known| known == key) => return None,
        // Such keys are there to hold anchors.
        _ if key.starts_with("x-") || key.starts_with(['.', '_']) => return None,
        _ => return Some(on_unknown_key(key)),
    };
    Some(Note::new("user_data", format!("`{key}` has no effect: {cause}")).hint(hint))
}

fn on_unknown_key(key: &str) -> Note {
    // A stray line of a script can pass for a key, and may hold a secret.
    let is_a_name = key.len() <= 32 && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !is_a_name {
        return Note::new("user_data", "a line at the top level is no key that cloud-init knows, and has no effect")
            .hint("indent it under its key; a script needs #! on its first line");
    }
    let hint = match suggestion(key, known_keys::all()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "indent it under its key, or take it out, unless something else in the image reads it".into(),
    };
    Note::new("user_data", format!("`{key}` is no top-level key that cloud-init knows")).hint(hint)
}

/// `useradd` makes a group of the user's name, and fails if there is one. `login` is the record's own concern.
fn on_users(config: &Yaml, login: Option<&str>) -> Vec<Note> {
    // cloud-init makes these before any user.
    let own_groups = config.get("groups").map(group_names).unwrap_or_default();
    let is_a_group = |name: &str| names::is_a_group(name) || own_groups.contains(&name);
    let note = |name| {
        Note::new("user_data", format!("cloud-init cannot make the user `{name}` where a group has that name"))
            .hint("choose another name, or give the user a `primary_group` that exists, such as `users`")
    };
    let users = ["user", "users"].into_iter().filter_map(|key| config.get(key)).flat_map(users_with_own_group);
    users.filter(|&name| Some(name) != login && is_a_group(name)).map(note).collect()
}

/// cloud-init takes names with commas between them, an account, a map of accounts by name, or a list of these.
fn users_with_own_group(users: &Yaml) -> Vec<&str> {
    match (users, users.get("name").and_then(Yaml::text)) {
        (Yaml::List(items), _) => items.iter().flat_map(users_with_own_group).collect(),
        (_, Some(name)) => gets_own_group(users).then_some(name).into_iter().collect(),
        (Yaml::Map(by_name), None) => {
            by_name.iter().filter(|(_, account)| gets_own_group(account)).filter_map(|(name, _)| name.text()).collect()
        }
        _ => comma_separated(users),
    }
}

fn gets_own_group(account: &Yaml) -> bool {
    let is_set = |value: &Yaml| {
        let is_off = |text: &str| ["false", "no", "off"].contains(&text.to_ascii_lowercase().as_str());
        !value.is_null() && !value.text().is_some_and(is_off)
    };
    let ways_out = ["primary_group", "primary-group", "no_user_group", "no-user-group"];
    is_set(account) && !ways_out.iter().any(|key| account.get(key).is_some_and(is_set))
}

fn group_names(groups: &Yaml) -> Vec<&str> {
    match groups {
        Yaml::List(items) => items.iter().flat_map(group_names).collect(),
        Yaml::Map(members_by_name) => members_by_name.iter().filter_map(|(name, _)| name.text()).collect(),
        _ => comma_separated(groups),
    }
}

fn comma_separated(names: &Yaml) -> Vec<&str> {
    names.text().into_iter().flat_map(|text| text.split(',')).map(str::trim).collect()
}
