//! YAML, `defaults`, and the files that a record names.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIE3Knl5QlmX51/x72SA7rG+9uwDp7VLppyypfhzt1AWY you@host";

/// The working folder, with `home` and `infra` in it.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        ["home", "infra"].iter().for_each(|name| fs::create_dir(folder.path(name)).unwrap());
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), bytes).unwrap();
        self
    }

    /// The records, or else what stderr says.
    fn read(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<Value>, String> {
        self.write(name, bytes);
        let mut command = Command::new(env!("CARGO_BIN_EXE_pve-report"));
        command.args(["records", name]).current_dir(self.path("")).env("HOME", self.path("home"));
        let output = command.output().unwrap();
        if !output.status.success() {
            assert!(output.stdout.is_empty());
            return Err(String::from_utf8(output.stderr).unwrap());
        }
        Ok(serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect())
    }
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn defaults_go_under_each_vm_in_either_language() {
    let yaml = "
x-small: &small {cores: 1, memory_mib: 512}
defaults: {cores: 2, tags: [a, b], pool: shop, cloud_init: {user: ops, domain: lab}}
vms:
  - {name: a}
  - <<: *small
    name: b
    memory_mib: 768
    tags: [c]
    pool:
    cloud_init: {domain: null, upgrade: true}
";
    let own = json!({"name": "b", "cores": 1, "memory_mib": 768, "tags": ["c"], "pool": null, "cloud_init": {"domain": null, "upgrade": true}});
    let defaults =
        json!({"cores": 2, "tags": ["a", "b"], "pool": "shop", "cloud_init": {"user": "ops", "domain": "lab"}});
    let expected = Ok(vec![
        json!({"name": "a", "cores": 2, "tags": ["a", "b"], "pool": "shop", "cloud_init": {"user": "ops", "domain": "lab"}}),
        json!({"name": "b", "cores": 1, "memory_mib": 768, "tags": ["c"], "cloud_init": {"user": "ops", "upgrade": true}}),
    ]);
    let folder = Folder::new();
    assert_eq!(folder.read("f.yaml", yaml), expected);
    assert_eq!(folder.read("f.YML", utf16(&yaml.replace('\n', "\r\n"))), expected);
    assert_eq!(folder.read("f.json", json!({"defaults": defaults, "vms": [{"name": "a"}, own]}).to_string()), expected);
}

#[test]
fn yaml_may_be_records_too_and_what_looks_like_another_type_stays_text() {
    let yaml = "- {name: no, tags: [010, 1e3, 1.10, on], nics: [{mac: 52:54:00:12:34:56}]}\n---\nname: !!str 7\n";
    let first = json!({"name": "no", "tags": ["010", "1e3", "1.10", "on"], "nics": [{"mac": "52:54:00:12:34:56"}]});
    assert_eq!(Folder::new().read("f.yaml", yaml), Ok(vec![json!({"name": "7"}), first]));
}

#[test]
fn an_error_names_the_file_and_the_line() {
    let levels = (1..12).map(|level| format!("x-{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    let bomb = format!("x-0: &a0 [x]\n{}", levels.collect::<String>());
    let folder = Folder::new();
    for (text, words) in [
        ("vms:\n- name: a\n  core: 2", &["f.yaml: line 3: core", "`cores`"][..]),
        ("defaults:\n  cloud_init:\n    user: a b\nvms: [{name: a, cloud_init: {}}]", &["line 3: cloud_init.user"]),
        ("vms:\n- name: 2024", &["line 2: name", "put it in quotes"]),
        ("vms:\n- name: a\n  name: b", &["line 3", "given twice"]),
        ("vms:\n- web1", &["line 2", "expected a VM"]),
        ("vms: []\nstack: a", &["line 2", "`stack` has no place"]),
        ("defaults: {}", &["line 1", "needs a list `vms`"]),
        ("\nvms:", &["line 2", "must be a list"]),
        ("vms:\n- {name: a\n- b", &["f.yaml: line "]),
        ("vms:\u{a0}\n  name: a", &["line 2", "no-break space"]),
        ("name: !vault a", &["line 1", "unsupported tag"]),
        ("meta: &a [*a]", &["its own anchor"]),
        (&format!("meta: {}{}", "[".repeat(40), "]".repeat(40)), &["levels deep"]),
        (&bomb, &["aliases are expanded"]),
        (&"#".repeat(5 << 20), &["larger than"]),
    ] {
        let said = folder.read("f.yaml", text).unwrap_err();
        assert!(words.iter().all(|word| said.contains(word)), "{words:?}: {said}");
    }
    let said = folder.read("f.json", "{\"vms\": [\n{\"name\": \"a\",\n\"cores\": 0}]}").unwrap_err();
    assert!(said.contains("f.json: line 3: cores"), "{said}");
}

#[test]
fn named_files_are_found_from_the_file_that_names_them() {
    let folder = Folder::new();
    folder.write("home/id.pub", utf16(&format!("# mine\r\n{KEY}\r\n"))).write("infra/web.yaml", "\u{feff}a: 1\r\n");
    let record = json!({"name": "a", "cloud_init": {"ssh_keys_file": "~/id.pub", "user_data_file": "web.yaml"}});
    for file in ["infra/f.json", "infra/f.yaml"] {
        let records = folder.read(file, record.to_string()).unwrap();
        assert_eq!(records[0]["cloud_init"], json!({"ssh_keys": [KEY], "user_data": "a: 1\n"}));
    }
    let records = folder.read("infra/f.yaml", "{name: a, cloud_init: {verbatim: true, user_data_file: web.yaml}}");
    assert_eq!(records.unwrap()[0]["cloud_init"]["user_data"], "\u{feff}a: 1\r\n");
}

#[test]
fn an_image_is_found_from_the_file_in_the_new_forms_alone() {
    let folder = Folder::new();
    let digest = format!("sha256:{}", "a".repeat(64));
    let record =
        json!({"image": {"path": "./a.qcow2", "checksum": "SUMS"}, "cdrom": {"path": "~/a.iso", "checksum": digest}});
    let anchored = json!({
        "image": {"path": folder.path("infra/a.qcow2"), "checksum": folder.path("infra/SUMS")},
        "cdrom": {"path": folder.path("home/a.iso"), "checksum": digest},
    });
    assert_eq!(folder.read("home/../infra/f.yaml", record.to_string()), Ok(vec![anchored.clone()]));
    assert_eq!(folder.read("infra/f.json", json!({"vms": [record]}).to_string()), Ok(vec![anchored]));
    assert_eq!(folder.read("infra/f.json", record.to_string()), Ok(vec![record]));
}

#[test]
fn a_named_file_that_will_not_do_is_refused_without_being_shown() {
    let private = "-----BEGIN OPENSSH PRIVATE KEY-----\ns3cret\n-----END OPENSSH PRIVATE KEY-----\n";
    let folder = Folder::new();
    folder
        .write("id", private)
        .write("wide", utf16(private))
        .write("empty", "\n")
        .write("big", "s3cret".repeat(50_000));
    for (cloud_init, cause) in [
        (json!({"ssh_keys_file": "id"}), "is a private key"),
        (json!({"ssh_keys_file": "wide"}), "is a private key"),
        (json!({"ssh_keys_file": private}), "is not a file's path"),
        (json!({"ssh_keys_file": "gone"}), "gone: cannot be read"),
        (json!({"user_data_file": "empty"}), "is empty"),
        (json!({"user_data_file": "big"}), "larger than 256 KiB"),
        (json!({"user_data_file": "wide", "verbatim": true}), "is not UTF-8"),
        (json!({"user_data_file": "id", "user_data": "a: 1"}), "together with"),
    ] {
        let said = folder.read("f.yaml", format!("name: a\ncloud_init: {cloud_init}")).unwrap_err();
        assert!(said.contains("f.yaml: line 2") && said.contains(cause) && !said.contains("s3cret"), "{cause}: {said}");
    }
}
