//! User-data that would not do in the guest what it says.

mod support;

use serde_json::{Value, json};
use support::{ci_render, refusal, with_user_data};

/// Each note as `message: hint`.
fn notes_on(record: &Value) -> Vec<String> {
    let output = ci_render(&[], record);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let record: Value = serde_json::from_slice(&output.stdout).unwrap();
    let notes = record["status"]["notes"].as_array().into_iter().flatten();
    notes.map(|note| format!("{}: {}", note["message"], note["hint"])).collect()
}

fn notes(text: &str) -> Vec<String> {
    notes_on(&with_user_data(text))
}

#[test]
fn another_systems_format_is_refused_as_such() {
    for (text, format) in [
        (r#"{"ignition":{"version":"3.4.0"}}"#, "an Ignition config"),
        ("variant: fcos\nversion: 1.5.0\npasswd: {users: [{name: core}]}", "a Butane config"),
        ("version: v1alpha1\nmachine: {type: worker}\ncluster: {}", "a Talos machine config"),
        ("version: v1alpha1\nmachine: {}\n---\napiVersion: v1alpha1\nkind: HostnameConfig", "a Talos machine config"),
        ("apiVersion: v1\nkind: Secret", "a Kubernetes or Talos manifest"),
        ("#ps1_sysnative\r\nWrite-Host note: hello", "a PowerShell script"),
        ("#ps1\nNew-Item C:\\a", "a PowerShell script"),
        ("<powershell>\nNew-Item C:\\a\n</powershell>", "a PowerShell script"),
        ("rem cmd\necho note: hello", "a cmd script"),
        ("@ECHO OFF\necho hello", "a cmd script"),
        ("<?xml version=\"1.0\"?>\n<unattend/>", "XML"),
        ("#!ipxe\ndhcp", "an iPXE script"),
    ] {
        let said = refusal(&with_user_data(text));
        assert!(said.contains(format) && said.contains("verbatim"), "{text}: {said}");
    }
}

#[test]
fn a_cloud_config_that_only_resembles_another_format_is_kept() {
    assert!(notes("#ps1 and aliases for everyone\npackages: [zsh]").is_empty());
    assert_eq!(notes("packages: [zsh]\nignition: {version: 3.4.0}").len(), 1);
}

#[test]
fn a_key_without_effect_is_noted_with_what_works() {
    for (text, remedy) in [
        ("network: {version: 2, ethernets: {eth0: {addresses: [192.0.2.14/24]}}}", "`nics`"),
        ("network: {config: disabled}", "`nics`"),
        ("version: 2\nethernets: {eth0: {dhcp4: true}}", "`nics`"),
        ("local-hostname: a", "`hostname`"),
        ("instance-id: a", "take it out"),
        ("datasource_list: [NoCloud]", "/etc/cloud/cloud.cfg.d"),
        ("autoinstall: {version: 1}", "installer"),
        ("run_cmd: [id]", "did you mean `runcmd`?"),
        ("ssh-authorized-keys: [k]", "did you mean `ssh_authorized_keys`?"),
        ("sudo: ALL", "indent"),
    ] {
        let notes = notes(text);
        assert!(notes.len() == 1 && notes[0].contains(remedy), "{text}: {notes:?}");
    }
}

#[test]
fn keys_that_work_or_only_hold_anchors_get_no_note() {
    let text =
        "x-tools: &tools [git]\npackages: *tools\napt_proxy: http://proxy\nca-certs: {}\nnetwork:\ntimezone: UTC";
    assert_eq!(notes(text), [""; 0]);
}

#[test]
fn notes_are_few_and_repeat_nothing_but_a_name() {
    assert!(!notes("export TOKEN=hunter2 ; echo: a")[0].contains("hunter2"));
    let many: String = (0..500).map(|number| format!("key{number}: 1\n")).collect();
    assert_eq!(notes(&many).len(), 10);
}

#[test]
fn a_user_named_like_a_group_is_noted() {
    for text in [
        "users: [default, {name: admin, groups: sudo}]",
        "users: [admin]",
        "users: default, admin",
        "users: {admin: {shell: /bin/sh}}",
        "user: {name: admin}",
        "user: admin",
        "groups: [ops]\nusers: [{name: ops}]",
        "groups: [{ops: [root]}]\nusers: [{name: ops}]",
    ] {
        let notes = notes(text);
        assert!(notes.len() == 1 && notes[0].contains("primary_group"), "{text}: {notes:?}");
    }
    for text in [
        "users: [{name: admin, primary_group: users}]",
        "users: [{name: admin, primary-group: users}]",
        "users: [{name: admin, no_user_group: true}]",
        "users: {admin: false}",
        "users: [{name: alice, groups: admin}]",
    ] {
        assert_eq!(notes(text), [""; 0], "{text}");
    }
    let login = json!({"name": "a", "cloud_init": {"user": "admin", "user_data": "users: [{name: admin, uid: 2000}]"}});
    assert!(!notes_on(&login).concat().contains("cannot make the user"));
}
