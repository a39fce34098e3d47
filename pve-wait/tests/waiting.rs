//! pve-wait and scripts/steps/ssh.sh, with a script in the place of ssh. tests/guests has the real thing.

use std::fs::{self, File};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

const SSH_SH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/steps/ssh.sh");
const DONE: &str = "echo 'pvepipe-state: done'";

/// A folder whose `ssh` notes its arguments in `calls`, and then runs `behaviour`.
struct Lab(TempDir);

struct Outcome {
    status: Option<i32>,
    records: Vec<Value>,
    said: String,
}

impl Lab {
    fn new(behaviour: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("ssh.txt"), format!("#!/bin/sh\necho \"$*\" >>calls\n{behaviour}\n")).unwrap();
        // Another process makes the executable: one that this process had written could be "busy" in another test's fork.
        let copied = Command::new("install").args(["-m", "755", "ssh.txt", "ssh"]).current_dir(&folder).status();
        assert!(copied.unwrap().success());
        Self(folder)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:{}", self.0.path().display(), std::env::var("PATH").unwrap());
        command.current_dir(&self.0).env("PATH", path);
        command
    }

    fn wait(&self, arguments: &[&str], records: &Value) -> Outcome {
        let input = self.0.path().join("records");
        fs::write(&input, records.to_string()).unwrap();
        let mut command = self.command(env!("CARGO_BIN_EXE_pve-wait"));
        let output = command.args(arguments).stdin(File::open(input).unwrap()).output().unwrap();
        let records = serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect();
        Outcome { status: output.status.code(), records, said: String::from_utf8(output.stderr).unwrap() }
    }

    fn calls(&self) -> Vec<String> {
        fs::read_to_string(self.0.path().join("calls")).unwrap_or_default().lines().map(String::from).collect()
    }
}

impl Outcome {
    fn assert_failed(&self, code: &str, words: &str) {
        assert_eq!(
            (self.status, &self.records[0]["status"]["error"]["code"]),
            (Some(1), &json!(code)),
            "{}",
            self.said
        );
        assert!(self.said.contains(words), "{}", self.said);
    }
}

fn guest(name: &str) -> Value {
    json!({"name": name, "ssh_endpoint": "127.0.0.1:2250", "status": {"instance": "ab12"}})
}

#[test]
fn the_tool_and_the_shell_reach_a_guest_alike() {
    let at = |endpoint: &str| json!({"name": "a", "ssh_endpoint": endpoint, "nics": [{"address": "127.0.0.9/8"}]});
    for (record, end) in [
        (guest("Web1"), "-oHostKeyAlias=web1.ab12.pvepipe -p2250 -- 127.0.0.1 sh"),
        (at("[::1]:23"), "=30 -p23 -- ::1 sh"),
        (at("::1"), "=30 -p22 -- ::1 sh"),
        (json!({"name": "a", "status": {"address": "127.0.0.8"}}), "=30 -p22 -- 127.0.0.8 sh"),
        (at("localhost"), "=30 -p22 -- localhost sh"),
        (
            json!({"name": "a", "nics": [{}, {"address": "dhcp", "address6": "::1/64"}], "cloud_init": {"user": "me"}}),
            "=30 -lme -p22 -- ::1 sh",
        ),
    ] {
        let lab = Lab::new(DONE);
        assert_eq!(lab.wait(&[], &record).records, std::slice::from_ref(&record));
        let script = r#"set -eu; . "$0"; guest_ssh "$1" sh"#;
        assert!(
            lab.command("bash").args(["-c", script, SSH_SH, &record.to_string()]).output().unwrap().status.success()
        );
        let calls = lab.calls();
        assert_eq!(calls[0], calls[1]);
        assert!(calls[0].ends_with(end) && calls[0].contains("StrictHostKeyChecking=accept-new"), "{}", calls[0]);
    }
}

#[test]
fn failed_dry_and_stopped_records_are_not_dialled() {
    let lab = Lab::new(DONE);
    let error = json!({"tool": "pve-vm", "code": "refused", "message": "no", "hint": ""});
    for (status, exit) in
        [(json!({"dry_run": true}), 0), (json!({"power": "stopped"}), 0), (json!({"error": error}), 1)]
    {
        let record = json!({"name": "a", "ssh_endpoint": "127.0.0.1", "status": status});
        let outcome = lab.wait(&[], &record);
        assert_eq!((outcome.status, outcome.records), (Some(exit), vec![record]));
    }
    lab.wait(&[], &json!({"name": "a", "nics": [{"address": "dhcp"}]})).assert_failed("invalid_record", "ssh_endpoint");
    assert_eq!(lab.calls(), [""; 0]);
}

#[test]
fn it_outlasts_a_boot() {
    let lab = Lab::new(
        "case $(($(wc -l <calls))) in 1) exit 255 ;; 2) echo 'pvepipe-state: running' ;; *) echo 'pvepipe-state: done' ;; esac",
    );
    assert_eq!((lab.wait(&[], &guest("a")).status, lab.calls().len()), (Some(0), 3));
}

#[test]
fn guests_are_awaited_side_by_side_and_a_shared_lease_is_noticed() {
    let lab = Lab::new(&format!("[ $(wc -l <calls) -gt 1 ] || exit 255\n{DONE}; echo 'pvepipe-lease: 10.0.0.7'"));
    let outcome = lab.wait(&[], &json!([guest("a"), guest("b")]));
    assert_eq!(outcome.status, Some(0));
    assert!(lab.calls()[..2].iter().any(|call| call.contains("=b.ab12")));
    assert_eq!(outcome.said.matches("also got 10.0.0.7").count(), 1, "{}", outcome.said);
}

#[test]
fn a_failed_boot_shows_the_log_but_keeps_it_out_of_the_record() {
    let lab = Lab::new("printf 'pvepipe-%s\\n' 'state: error' 'module: bootcmd' 'cause: no disk' 'log: last words'");
    let outcome = lab.wait(&["-q"], &guest("a"));
    outcome.assert_failed("guest_failed", "last words");
    assert_eq!(outcome.records[0]["status"]["error"]["message"], "cloud-init failed in bootcmd; no disk");

    let rebooted = Lab::new(&format!("{DONE}; echo 'pvepipe-unfinished: yes'"));
    rebooted.wait(&[], &guest("a")).assert_failed("guest_failed", "the first boot never finished");
}

#[test]
fn a_changed_host_key_is_refused_at_once() {
    let lab = Lab::new("echo 'Host key verification failed.' >&2; exit 255");
    lab.wait(&[], &guest("a")).assert_failed("unreachable", "ssh-keygen -R 'a.ab12.pvepipe'");
    assert_eq!(lab.calls().len(), 1);
}

#[test]
fn the_wait_is_bounded_and_says_how_far_it_got() {
    let cases = [
        ("exec sleep 600", "unreachable", "no answer"),
        ("echo 'Connection refused' >&2; exit 255", "unreachable", "Connection refused"),
        ("echo 'Permission denied (publickey).' >&2; exit 255", "unauthorized", "ssh-agent"),
        ("echo 'Please login as the user debian'; exit 142", "unauthorized", "Please login"),
        ("printf 'pvepipe-%s\\n' 'state: running' 'log: building'", "timeout", "building"),
    ];
    std::thread::scope(|scope| {
        for (behaviour, code, words) in cases {
            scope.spawn(move || Lab::new(behaviour).wait(&["--timeout", "8"], &guest("a")).assert_failed(code, words));
        }
    });
}
