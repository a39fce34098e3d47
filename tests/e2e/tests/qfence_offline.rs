//! The qfence flows and steps, with no Proxmox and no guest. `tests/guests/qfence` has the real ones.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

const PEERS: &str = "east=10.20.0.11:7000,west=10.20.0.12:7000,witness=10.20.0.19:7000";

/// Logs each call as `HOST FUNCTION`, keeps its arguments and stdin, and answers from the script `HOST.FUNCTION`.
const SSH: &str = r#"#!/usr/bin/env bash
[ "$1" != -Q ] || exec cat kex
host=${*: -2:1}
for function in inspect receive switch build check; do [[ ${!#} != *"' '$function'"* ]] || break; done
echo "$host $function" >>calls
printf '%s\n' "$@" >>arguments
cat >"$host.$function.stdin"
if [ -f "$host.$function" ]; then . "./$host.$function"; else echo none; fi
"#;

struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Ran {
    fn values(&self) -> Vec<Value> {
        assert_eq!(self.code, 0, "{}", self.stderr);
        serde_json::Deserializer::from_str(&self.stdout).into_iter().map(Result::unwrap).collect()
    }

    #[track_caller]
    fn failed_with(&self, message: &str) {
        assert!(self.code != 0 && self.stderr.contains(message), "status {}: {}", self.code, self.stderr);
    }
}

fn top() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::Builder::new().prefix("a desk ").tempdir().unwrap());
        desk.write("ssh", SSH);
        fs::set_permissions(desk.0.path().join("ssh"), fs::Permissions::from_mode(0o755)).unwrap();
        desk.write("kex", "curve25519-sha256\nsntrup761x25519-sha512@openssh.com\nmlkem768x25519-sha256\n");
        desk.write("cluster.keys", "c1 the-secret\n");
        desk
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    /// Runs a command line, in which `example FLOW VERB` is that flow with its example variables.
    fn sh(&self, line: &str) -> Ran {
        let prelude = r#"PATH=$PWD:$0/scripts:$PATH; example() { pvepipe "$1" -var-file "$0/examples/qfence/$1.tfvars" "${@:2}"; }"#;
        let output = Command::new("bash")
            .args(["-o", "pipefail", "-c", &format!("{prelude}\n{line}")])
            .arg(top())
            // The examples' hosts must never be dialled.
            .env("GIT_ALLOW_PROTOCOL", "file")
            .current_dir(self.0.path())
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    fn with_certificates() -> Self {
        let desk = Self::new();
        desk.sh(&format!(r#""$0/examples/qfence/make-certificates" certs {PEERS}"#)).values();
        desk
    }
}

#[test]
fn the_three_flows_make_the_same_records_from_the_same_facts() {
    let desk = Desk::new();
    let everything = json!({
        "datastore": "fast", "bridge": "lan1", "disk_interface": "virtio0", "cores": 3, "login_user": "ops",
        "dns_servers": ["10.20.0.53"], "ssh_endpoints": {"east": "nat.example.lan:2201", "qfence-witness": "[fd00::1]:22"},
        "go_mirror": "https://go.example.lan", "node_mirror": "https://node.example.lan", "install_script": "make",
        "qfence_assumptions": {"site_console_dir": "ui", "witness_service": "tiebreak"}, "qfence_repo_private": true,
        "site_env": {"A": "1"}, "witness_env": {"B": "2"}, "witness_bind": "0.0.0.0:7000",
    });
    for facts in [json!({}), everything] {
        desk.write("terraform.tfvars.json", &facts.to_string());
        let apart = desk
            .sh(r#"example site records && example site records -var target_node=pve2 -var 'create_sites=["west"]' &&
            example witness records"#);
        let together = desk.sh("example qfence records").values();
        assert!(apart.values() == together, "the records differ with {facts}");
        assert_eq!(together.len(), 3);
        assert!(together.iter().all(|record| record["cloud_init"]["qfence"]["peers"] == PEERS));
    }
}

/// Marks store this hash: if it moved, every live voter would look outdated.
#[test]
fn a_record_leaves_the_templates_settings_alone_and_its_hash_stays_put() {
    let mut record = Desk::new().sh("example witness records -var 'ssh_authorized_keys=[]'").values().remove(0);
    let rendered = record["cloud_init"].as_object_mut().unwrap().remove("rendered").unwrap();
    let repo = json!({"url": "https://code.example.lan/platform/qfence.git", "ref": "v1.4.0"});
    let qfence = json!({"voter": "witness", "id": "witness", "peers": PEERS, "bootstrap": true, "repo": repo});
    let expected = json!({
        "name": "qfence-witness", "stack": "qfence", "node": "pve3", "template": 9000, "cores": 2, "memory_mib": 4096,
        "on_boot": true, "disks": [{"size_gib": 32}], "nics": [{"address": "10.20.0.19/24", "gateway": "10.20.0.1"}],
        "cloud_init": {"user": "ubuntu", "dns_servers": ["10.20.0.1"], "qfence": qfence},
    });
    assert_eq!(record, expected);
    assert_eq!(rendered["of"], "d13de5811ffb");
}

#[test]
fn one_flows_outputs_are_the_others_variables() {
    let desk = Desk::new();
    let output = |line| desk.sh(line).values().remove(0);
    let (site, witness) = (output("example site output"), output("example witness output"));
    assert_eq!(site["site_addresses"], json!(["east=10.20.0.11:7000", "west=10.20.0.12:7000"]));
    assert_eq!(witness["witness_peer"], "witness=10.20.0.19:7000");
    assert_eq!([&site["raft_peers"], &witness["raft_peers"]], [PEERS; 2]);
    let all = output(r#"example qfence output -var 'ssh_endpoints={west = "nat.example.lan:2202"}'"#);
    let inventory = all["ansible_inventory"].as_str().unwrap();
    assert!(inventory.starts_with("[sites]\nqfence-east ") && inventory.contains("[witness]\nqfence-witness "));
    assert!(inventory.contains("qfence-west ansible_host=nat.example.lan ansible_port=2202"));
    assert!(all["ssh_config"].as_str().unwrap().contains("Host qfence-west\n  HostName nat.example.lan\n  Port 2202"));
}

#[test]
fn a_cluster_can_be_all_ipv6() {
    let line = r#"example qfence records -var 'sites={east = "fd00::1/64", west = "fd00::2/64"}' \
        -var witness_ip=fd00::5/64 -var gateway=fd00::fe"#;
    let record = Desk::new().sh(line).values().remove(0);
    assert_eq!(record["nics"], json!([{"address": "fd00::1/64", "gateway": "fd00::fe"}]));
    let peers = "QFENCE_RAFT_PEERS=east=[fd00::1]:7000,west=[fd00::2]:7000,witness=[fd00::5]:7000";
    assert!(record["cloud_init"]["rendered"]["user_data"].as_str().unwrap().contains(peers));
}

#[test]
fn a_password_in_the_repositorys_url_goes_nowhere() {
    let desk = Desk::new();
    for line in [
        "example qfence records -save steps -var qfence_repo_url=https://me:hunter2@code.example.lan/q.git ||
            { cat steps/*; false; }",
        "example qfence records -save steps -var go_proxy=direct,https://me:hunter2@example.lan || { cat steps/*; false; }",
        r#"example witness records | jq '.cloud_init.qfence.repo.url = "https://me:hunter2@code.example.lan/q"' |
            "${CARGO_TARGET_DIR:-$0/target}/debug/ci-render""#,
    ] {
        let ran = desk.sh(line);
        ran.failed_with("holds a credential");
        assert!(!(ran.stdout + &ran.stderr).contains("hunter2"));
    }
}

#[test]
fn the_manual_lists_every_assumption() {
    let manual = fs::read_to_string(top().join("docs/qfence.md")).unwrap();
    let assumptions = fs::read_to_string(top().join("ci-render/guest/qfence/assumptions.conf")).unwrap();
    for (name, value) in assumptions.lines().filter_map(|line| line.split_once('=')) {
        let row = format!("| `{}` |", name.split_once('_').unwrap().1);
        assert!(manual.lines().any(|line| line.starts_with(&row) && line.contains(&format!("`{value}`"))), "{name}");
    }
}

const KEYRING: &str = "example qfence records | pvepipe keyring cluster.keys";

#[test]
fn the_keyring_goes_to_the_sites_alone_on_stdin_and_post_quantum() {
    let desk = Desk::new();
    let ran = desk.sh(KEYRING);
    assert_eq!(ran.values().len(), 3);
    assert_eq!(desk.read("calls"), "10.20.0.11 inspect\n10.20.0.12 inspect\n10.20.0.11 receive\n10.20.0.12 receive\n");
    let encoded = "YzEgdGhlLXNlY3JldAo=";
    assert!(desk.read("10.20.0.12.receive.stdin").contains(encoded));
    let arguments = desk.read("arguments");
    let kex = "-oKexAlgorithms=mlkem768x25519-sha256,sntrup761x25519-sha512@openssh.com\n";
    assert_eq!([arguments.matches(kex).count(), arguments.matches("-oControlPath=none\n").count()], [4, 4]);
    let shown = arguments + &ran.stdout + &ran.stderr;
    assert!(!shown.contains("the-secret") && !shown.contains(encoded));
}

#[test]
fn the_keyring_is_sent_to_no_site_unless_all_can_take_it() {
    for (file, text, message) in [
        ("10.20.0.12.inspect", "echo 'abc  -'", "qfence-west: error: it has a different keyring"),
        ("10.20.0.12.inspect", "echo no matching key exchange method found; exit 255", "no post-quantum key exchange"),
        ("kex", "curve25519-sha256\n", "this machine's ssh has no post-quantum"),
        ("cluster.keys", "", "the keyring is empty"),
    ] {
        let desk = Desk::new();
        desk.write(file, text);
        desk.sh(KEYRING).failed_with(message);
        assert!(!desk.read("calls").contains("receive"));
    }
}

#[test]
fn a_failed_step_fails_the_next_in_a_hook_without_pipefail() {
    let desk = Desk::new();
    let line = "example qfence records | sh -c 'pvepipe tls nowhere | pvepipe keyring cluster.keys'";
    desk.sh(line).failed_with("cannot read nowhere/ca.crt");
    assert_eq!(desk.read("calls"), "");
}

#[test]
fn tls_reaches_and_supplies_all_voters_before_it_changes_one() {
    let desk = Desk::with_certificates();
    desk.sh("example qfence records | pvepipe tls certs").values();
    let calls = desk.read("calls");
    let functions: Vec<_> = calls.lines().map(|call| call.split_once(' ').unwrap().1).collect();
    assert_eq!(functions, [["inspect"; 3], ["receive"; 3], ["switch"; 3]].concat());
    let sent =
        desk.sh("while read -r line; do echo $line | openssl base64 -d -A; done <10.20.0.19.receive.stdin").stdout;
    assert_eq!(sent, ["ca.crt", "witness.crt", "witness.key"].map(|name| desk.read(&format!("certs/{name}"))).concat());
}

#[test]
fn tls_checks_every_certificate_before_it_reaches_a_vm() {
    for (damage, message) in [
        ("rm certs/witness.key", "witness: error: cannot read"),
        ("cp certs/east.key certs/witness.key", "is not certs/witness.crt's key"),
        ("for x in crt key; do cp certs/east.$x certs/west.$x; done", "another voter has the same key"),
        ("for x in crt key; do cp certs/west.$x certs/east.$x; done", "names neither east nor 10.20.0.11"),
        (r#""$0/examples/qfence/make-certificates" other west=10.20.0.12:1 && cp other/west.* certs"#, "is no good"),
        (
            r#""$0/examples/qfence/make-certificates" public west=10.20.0.12:1 && cp public/west.* certs &&
                cp public/ca.crt "public/$(openssl x509 -noout -hash <public/ca.crt).0" && export SSL_CERT_DIR=public"#,
            "is no good",
        ),
        ("cat certs/ca.key >>certs/ca.crt", "holds a private key"),
    ] {
        let desk = Desk::with_certificates();
        desk.sh(&format!("{damage} && example qfence records | pvepipe tls certs")).failed_with(message);
        assert_eq!(desk.read("calls"), "");
    }
}

#[test]
fn tls_takes_some_of_the_voters_only_to_rejoin() {
    let desk = Desk::with_certificates();
    desk.sh("example site records | pvepipe tls certs").failed_with("the voters must agree");
    desk.sh("example site records | pvepipe tls --rejoin certs").values();
    assert_eq!(desk.read("calls"), "10.20.0.11 inspect\n10.20.0.11 receive\n10.20.0.11 switch\n");
}

#[test]
fn source_sends_the_commits_and_not_the_clones_settings() {
    let desk = Desk::new();
    desk.write("10.20.0.11.inspect", "echo waiting");
    let source = |reference| {
        desk.sh(&format!(
            r#"export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.$PWD/hunter2.insteadOf GIT_CONFIG_VALUE_0=git@code.example.lan:q
            example qfence records -var qfence_repo_private=true -var qfence_repo_url=git@code.example.lan:q \
                -var qfence_repo_ref={reference} | pvepipe source"#
        ))
    };
    let make =
        "git init -qb main hunter2 && git -C hunter2 -c user.name=a -c user.email=a@b commit -q --allow-empty -m one";
    desk.sh(make).values();
    source("v9").failed_with("has no branch, tag or commit v9");
    source("main").values();
    assert!(desk.read("calls").ends_with("10.20.0.19 inspect\n10.20.0.11 receive\n10.20.0.11 build\n"));
    let sent = desk.sh("git ls-remote 10.20.0.11.receive.stdin main && ! grep -a hunter2 10.20.0.11.receive.stdin");
    assert!(sent.code == 0 && sent.stdout.ends_with("refs/heads/main\n"), "{}", sent.stderr);
}
