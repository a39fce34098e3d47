//! Tells a real difference from one of spelling: order, case, defaults and units.

use pvepipe_record::settings::{self, default_of, is_free_text};

use super::Props;

fn plain(value: &str) -> String {
    let lower = value.trim().to_ascii_lowercase();
    match lower.as_str() {
        "on" | "yes" | "true" => "1".into(),
        "off" | "no" | "false" => "0".into(),
        _ if lower.contains(';') => sorted(&lower, ';'),
        _ if lower.contains('.') => lower.parse::<f64>().map_or(lower, |number| number.to_string()),
        _ => lower,
    }
}

fn sorted(list: &str, separator: char) -> String {
    let mut items: Vec<_> = list.split(separator).map(str::trim).filter(|item| !item.is_empty()).collect();
    items.sort_unstable();
    items.join(",")
}

/// Whether a single value, or its absence, means the same as `wanted`. `key` is `setting` or `setting.property`.
pub fn same(key: &str, have: Option<&str>, wanted: &str) -> bool {
    have.or(default_of(key)).is_some_and(|have| match key {
        "hotplug" => hotplug_features(have) == hotplug_features(wanted),
        _ if is_free_text(key) => have == wanted,
        _ => plain(have) == plain(wanted),
    })
}

pub fn hotplug_features(value: &str) -> String {
    sorted(if plain(value) == "1" { "network,disk,usb" } else { value }, ',')
}

/// The value to write so that a setting says `wanted`, or `None` if it already does. Properties that `wanted` does not
/// name are kept.
pub fn updated(key: &str, have: Option<&str>, wanted: &str) -> Option<String> {
    let property_string = settings::find(key).and_then(|setting| Some((setting.family, setting.bare_property?)));
    let Some((name, implied)) = property_string else {
        return (!same(key, have, wanted)).then(|| wanted.into());
    };
    let (mut props, asked) = (Props::parse(have.unwrap_or_default(), implied), Props::parse(wanted, implied));
    if asked.iter().all(|(property, value)| same(&format!("{name}.{property}"), props.get(property), value)) {
        return None;
    }
    // A device is named by one of these, so the old one must not linger beside the new.
    if asked.get("host").or(asked.get("mapping")).is_some() {
        ["host", "mapping"].into_iter().for_each(|property| props.remove(property));
    }
    asked.iter().for_each(|(property, value)| props.set(property, value));
    Some(props.to_string())
}

pub fn is_on(value: Option<&str>) -> bool {
    value.is_some_and(|value| plain(value) == "1")
}

/// Tags are split as Proxmox splits them: at semicolons, commas and spaces.
pub fn tags(list: &str) -> impl Iterator<Item = &str> {
    list.split([';', ',', ' ']).filter(|tag| !tag.is_empty())
}

#[cfg(test)]
mod tests {
    use super::updated;

    #[test]
    fn another_spelling_is_no_difference() {
        for (key, have, wanted) in [
            ("agent", Some("enabled=0,fstrim_cloned_disks=0,type=virtio"), "0"),
            ("agent", None, "enabled=false"),
            ("agent", Some("1"), "type=virtio,enabled=1"),
            ("memory", Some("current=4096"), "4096"),
            ("cpu", Some("cputype=host,flags=+aes;-pcid"), "host,flags=-pcid;+aes"),
            ("cpu", Some("x86-64-v2-AES"), "x86-64-v2-aes"),
            ("cpulimit", Some("2"), "2.0"),
            ("hotplug", None, "usb,disk,network"),
            ("startup", Some("up=30,order=2"), "2,up=30"),
            ("tablet", None, "1"),
        ] {
            assert_eq!(updated(key, have, wanted), None, "{key}");
        }
    }

    #[test]
    fn a_change_keeps_the_properties_that_it_does_not_name() {
        for (key, have, wanted, written) in [
            ("cpu", Some("kvm64,flags=+aes"), "host", "host,flags=+aes"),
            ("smbios1", Some("uuid=1"), "serial=QQ==,base64=1", "uuid=1,serial=QQ==,base64=1"),
            ("hostpci0", Some("0000:01:00,pcie=1"), "mapping=gpu", "pcie=1,mapping=gpu"),
            ("memory", None, "1024", "1024"),
            ("hotplug", Some("1"), "disk", "disk"),
        ] {
            assert_eq!(updated(key, have, wanted).as_deref(), Some(written));
        }
    }
}
