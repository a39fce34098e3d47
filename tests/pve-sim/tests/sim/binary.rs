//! The `pve-sim` command.

use crate::client::assert_like;
use serde_json::{Value, json};
use std::process::Command;

fn sim() -> Command {
    Command::new(env!("CARGO_BIN_EXE_pve-sim"))
}

#[test]
fn runs_a_command_in_its_cluster_and_dumps_it() {
    let folder = tempfile::tempdir().unwrap();
    let cluster = json!({"nodes": [{"name": "n1"}], "vms": [{"node": "n1", "vmid": 100, "config": {"cores": 2}}]});
    std::fs::write(folder.path().join("cluster.json"), cluster.to_string()).unwrap();
    let script = r#"echo "$PROXMOX_VE_ENDPOINT [$PROXMOX_VE_PASSWORD]"; cat "$PVE_SIM_CA_FILE"; exit 7"#;
    let arguments = ["--cluster", "cluster.json", "--dump", "out", "--", "sh", "-c", script];
    let output = sim().current_dir(&folder).env("PROXMOX_VE_PASSWORD", "real").args(arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(7));
    assert_like("stdout", &String::from_utf8_lossy(&output.stdout), "https://127.0.0.1:…/ []\n-----BEGIN CERTIFICATE");
    let dump: Value = serde_json::from_slice(&std::fs::read(folder.path().join("out/snapshot.json")).unwrap()).unwrap();
    assert_eq!(dump["vms"]["100"]["config"], json!({"cores": "2"}));
}

#[test]
fn a_wrong_cluster_file_is_named() {
    let output = sim().args(["--cluster", "Cargo.toml", "--", "true"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_like("stderr", &String::from_utf8_lossy(&output.stderr), "pve-sim: cannot read the cluster in Cargo.toml");
}

#[test]
fn without_a_command_it_serves_until_stdin_closes() {
    let output = sim().output().unwrap();
    assert!(output.status.success());
    assert_like(
        "stdout",
        &String::from_utf8_lossy(&output.stdout),
        "export PROXMOX_VE_ENDPOINT='…export PVE_SIM_CA_FILE='",
    );
}

#[test]
fn prints_the_latencies_for_the_benchmark() {
    let table: Value = serde_json::from_slice(&sim().arg("--print-latency").output().unwrap().stdout).unwrap();
    assert_eq!(table["latency"]["start"], json!({"secs": 1, "nanos": 450_000_000}));
    assert_eq!(table["image_data_bytes"], 400 << 20);
}
