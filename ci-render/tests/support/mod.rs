//! Runs ci-render, and reads what it wrote with the YAML library that cloud-init uses.
#![allow(dead_code, reason = "each test file uses some of these")]

use std::io::{Seek, Write};
use std::process::{Command, Output};

use serde_json::{Value, json};

pub const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIE3Knl5QlmX51/x72SA7rG+9uwDp7VLppyypfhzt1AWY you@host";

pub fn run(command: &mut Command, input: &str) -> Output {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    file.rewind().unwrap();
    command.stdin(file).output().unwrap()
}

pub fn ci_render(arguments: &[&str], record: &Value) -> Output {
    run(Command::new(env!("CARGO_BIN_EXE_ci-render")).args(arguments), &record.to_string())
}

pub fn rendered(record: &Value) -> Value {
    let output = ci_render(&[], record);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["cloud_init"]["rendered"].take()
}

pub fn user_data(record: &Value) -> String {
    rendered(record)["user_data"].as_str().unwrap().into()
}

/// The user-data, as cloud-init would see it.
pub fn config(record: &Value) -> Value {
    py_yaml(&[&user_data(record)]).remove(0)
}

/// What stderr says of a record that must be refused.
pub fn refusal(record: &Value) -> String {
    let output = ci_render(&[], record);
    assert_eq!(output.status.code(), Some(1), "{record}");
    let record: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(record["status"]["error"]["code"], "invalid_record");
    assert_eq!(record["cloud_init"]["rendered"], Value::Null);
    String::from_utf8(output.stderr).unwrap()
}

pub fn with_user_data(text: &str) -> Value {
    json!({"name": "web1", "cloud_init": {"user_data": text}})
}

pub fn k3s_node() -> Value {
    json!({
        "name": "k3s-1",
        "disks": [
            {"interface": "virtio2", "mount": {"path": "/var/lib/rancher", "label": "k3s-etcd", "options": "noatime"}},
            {"interface": "virtio1", "mount": {"path": "/var/lib/longhorn"}},
        ],
        "nics": [{"address": "192.168.1.50/24", "gateway": "192.168.1.1"}],
        "cloud_init": {"user": "debian", "ssh_keys": [KEY], "k3s_baseline": true},
    })
}

/// Values and keys that JSON lacks come back as Python shows them, so that their types still count.
pub fn py_yaml(documents: &[&str]) -> Vec<Value> {
    const SCRIPT: &str = "
import json, sys, yaml
def plain(v):
    if isinstance(v, dict): return {k if isinstance(k, str) else f'<{k!r}>': plain(x) for k, x in v.items()}
    if isinstance(v, list): return [plain(x) for x in v]
    return v if v is None or isinstance(v, (str, int)) else f'<{v!r}>'
json.dump([plain(yaml.safe_load(text)) for text in json.load(sys.stdin.buffer)], sys.stdout)";
    let has_yaml =
        |python: &&str| Command::new(python).args(["-c", "import yaml"]).output().is_ok_and(|o| o.status.success());
    let python = ["/usr/bin/python3", "python3"].into_iter().find(has_yaml).expect("install PyYAML (python3-yaml)");
    let output = run(Command::new(python).args(["-c", SCRIPT]), &json!(documents).to_string());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
