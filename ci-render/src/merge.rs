//! Merges the user's cloud-config into ours. Neither side loses anything: what cannot be joined is refused.

use pvepipe_record::{Failure, Record};
use pvepipe_seed::yaml::Yaml;

use crate::disks;
use crate::users_own::refusal;

/// A list under one of these keys replaces the image's, so it must keep the modules that our keys need.
const MODULE_LISTS: [(&str, &[&str]); 3] = [
    ("cloud_init_modules", &["bootcmd", "write_files", "users_groups", "ssh"]),
    ("cloud_config_modules", &["runcmd"]),
    ("cloud_final_modules", &["scripts_user"]),
];

pub fn merge(record: &Record, ours: Yaml, theirs: Yaml) -> Result<Yaml, Failure> {
    match undoes_ours(record, &ours, &theirs) {
        Some(cause) => Err(refusal(cause, "take it out of the user_data, or out of the record")),
        None => join("", ours, theirs),
    }
}

/// Our entries come first. Our maps are small, so this takes linear time.
fn join(path: &str, ours: Yaml, theirs: Yaml) -> Result<Yaml, Failure> {
    match (ours, theirs) {
        (Yaml::Map(ours), Yaml::Map(mut theirs)) => {
            let mut entries = Vec::new();
            for (key, mut value) in ours {
                if let Some(position) = theirs.iter().position(|(other, _)| other.text() == key.text()) {
                    let path = format!("{path}.{}", key.text().unwrap_or_default());
                    value = join(path.trim_start_matches('.'), value, theirs.remove(position).1)?;
                }
                entries.push((key, value));
            }
            entries.extend(theirs);
            Ok(Yaml::Map(entries))
        }
        (Yaml::List(mut ours), Yaml::List(theirs)) => {
            ours.extend(theirs);
            Ok(Yaml::List(ours))
        }
        (ours, theirs) if theirs.is_null() || agree(&ours, &theirs) => Ok(ours),
        (Yaml::List(_), _) => Err(refusal(format!("`{path}` cannot be joined with ours"), "write it as a list")),
        _ => Err(refusal(
            format!("`{path}` contradicts what the record's other fields ask for"),
            "set it in one place: in the user_data, or in the record",
        )),
    }
}

fn agree(ours: &Yaml, theirs: &Yaml) -> bool {
    let Some(text) = theirs.text() else { return false };
    let among = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match ours {
        Yaml::Bare(word) if word == "true" => among(["true", "yes", "on"]),
        Yaml::Bare(word) if word == "false" => among(["false", "no", "off"]),
        // `user: NAME` is short for `user: {name: NAME}`.
        _ => ours.get("name").unwrap_or(ours).text() == Some(text),
    }
}

/// What would merge cleanly, and yet cancel out in the guest.
fn undoes_ours(record: &Record, ours: &Yaml, theirs: &Yaml) -> Option<String> {
    let our_files: Vec<_> = written_paths(ours).collect();
    if let Some(path) = written_paths(theirs).find(|path| our_files.contains(path)) {
        return Some(format!("`write_files` writes {path}, as the record's first boot does"));
    }
    let mounts = disks::mounted(record);
    let is_ours = |path: &&str| mounts.iter().any(|(_, m)| m.path.trim_end_matches('/') == path.trim_end_matches('/'));
    if let Some(path) = list(theirs, "mounts").iter().filter_map(|entry| entry.items().get(1)?.text()).find(is_ours) {
        return Some(format!("`mounts` mounts {path}, as one of the record's disks does"));
    }
    if !mounts.is_empty() && written_paths(theirs).any(|path| path == "/etc/fstab") {
        return Some("`write_files` replaces /etc/fstab, which holds the record's mounts".into());
    }
    if theirs.get("swap").is_some() && record.cloud_init.as_ref().is_some_and(|cloud_init| cloud_init.k3s_baseline) {
        return Some("`swap` sets up swap, which the k3s baseline turns off".into());
    }
    MODULE_LISTS.iter().filter(|(key, _)| theirs.get(key).is_some()).find_map(|(key, needed)| {
        let names = list(theirs, key).iter().filter_map(|entry| entry.items().first().unwrap_or(entry).text());
        let kept: Vec<_> = names.map(|name| name.replace('-', "_")).collect();
        let dropped = needed.iter().find(|module| !kept.iter().any(|name| name == *module))?;
        Some(format!("`{key}` leaves out {dropped}, which the record's first boot needs"))
    })
}

fn list<'a>(config: &'a Yaml, key: &str) -> &'a [Yaml] {
    config.get(key).map(Yaml::items).unwrap_or_default()
}

/// The files that are replaced, and not added to.
fn written_paths(config: &Yaml) -> impl Iterator<Item = &str> {
    let appends = |file: &Yaml| file.get("append").is_some_and(|value| agree(&Yaml::Bare("true".into()), value));
    list(config, "write_files").iter().filter(move |file| !appends(file)).filter_map(|file| file.get("path")?.text())
}
