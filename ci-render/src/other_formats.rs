//! Recognises user-data that is neither a cloud-config nor a script for a Unix guest.

use pvepipe_seed::read_yaml;
use pvepipe_seed::yaml::Yaml;

use crate::known_keys;

/// How cloud-init's other formats start. Most would pass for a YAML comment.
const CLOUD_INITS_HEADERS: [(&str, &str); 8] = [
    ("## template:", "a template"),
    ("#cloud-boothook", "a boothook"),
    ("#cloud-config-archive", "a cloud-config archive"),
    ("#cloud-config-jsonp", "a JSON patch"),
    ("#include", "an include file"),
    ("#part-handler", "a part handler"),
    ("content-type:", "a MIME archive"),
    ("mime-version:", "a MIME archive"),
];

/// The keys that mark another system's YAML or JSON.
const FOREIGN_KEYS: [(&[&str], &str); 4] = [
    (&["ignition"], "an Ignition config"),
    (&["variant", "version"], "a Butane config"),
    (&["machine"], "a Talos machine config"),
    (&["apiVersion", "kind"], "a Kubernetes or Talos manifest"),
];

pub fn by_first_line(text: &str) -> Option<&'static str> {
    let line = text.lines().next()?.trim().to_ascii_lowercase();
    match line.as_str() {
        "#ps1" | "#ps1_sysnative" | "#ps1_x86" => Some("a PowerShell script"),
        _ if line.starts_with("<powershell>") => Some("a PowerShell script"),
        "rem cmd" | "@echo off" => Some("a cmd script"),
        _ if line.starts_with("<script>") => Some("a cmd script"),
        _ if line.starts_with("<?xml") => Some("XML"),
        "#!ipxe" => Some("an iPXE script"),
        _ => CLOUD_INITS_HEADERS.iter().find(|(header, _)| line.starts_with(header)).map(|&(_, format)| format),
    }
}

pub fn by_keys(document: &Yaml) -> Option<&'static str> {
    // With a key that cloud-init acts on it is a cloud-config after all. Butane and Talos have a `version` too.
    let mut keys = document.entries().iter().filter_map(|(key, _)| key.text());
    if keys.any(|key| key != "version" && known_keys::all().any(|known| known == key)) {
        return None;
    }
    let is_marked = |marks: &[&str]| marks.iter().all(|key| document.get(key).is_some());
    FOREIGN_KEYS.iter().find(|(marks, _)| is_marked(marks)).map(|&(_, format)| format)
}

/// Talos and Kubernetes put several documents in one file, which cloud-init never does.
pub fn by_first_document(text: &str) -> Option<&'static str> {
    by_keys(&text.split("\n---").find_map(|document| read_yaml::read(document).ok()?)?)
}
