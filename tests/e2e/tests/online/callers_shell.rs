//! No secret reaches output or a saved file, and inherited shell options change nothing.

use pvepipe_e2e::Lab;
use serde_json::json;

use crate::fixtures::imported;

const LOGIN_URL: &str = "https://me:hunter2@127.0.0.1:1/SUMS";

#[test]
fn a_login_in_a_checksums_url_is_refused_and_shown_nowhere() {
    let lab = Lab::default();
    let record = imported(json!({"image": {"url": "https://images.example.lan/a.qcow2", "checksum": LOGIN_URL}}));
    for run in [
        lab.sh(&format!("pvepipe k3s apply -save saved -var image_checksum={LOGIN_URL}")),
        lab.sh(&format!("pvepipe template apply -save saved -var target_node=pve1 -var image_checksum={LOGIN_URL}")),
        lab.pipe(&record, "pvepipe vms apply -save saved"),
        lab.pipe(&record, "pve-image"),
    ] {
        assert!(!format!("{:?}", run.exits(1).says("holds a login")).contains("hunter2"));
    }
    lab.sh("grep -r hunter2 saved").exits(1);
}

#[test]
fn no_trace_of_the_shell_shows_the_token() {
    let lab = Lab::default();
    lab.write("secret.tfvars", "proxmox_api_token = \"me@pve!t=hunter2\"");
    for start in ["env SHELLOPTS=verbose pvepipe", "env SHELLOPTS=xtrace pvepipe", r#"bash -v "$(type -P pvepipe)""#] {
        assert!(
            !lab.sh(&format!("{start} k3s records -var-file secret.tfvars")).ok().stderr.contains("hunter2"),
            "{start}"
        );
    }
}

#[test]
fn inherited_shell_options_change_nothing() {
    let lab = Lab::default();
    let commands = "k3s plan -var node_count=1 -save saved";
    let plain = lab.sh(&format!("pvepipe {commands}")).ok();
    let help = lab.sh("pvepipe --help").ok().stdout;
    for inherited in [
        "SHELLOPTS=errexit:nounset:noclobber:noglob",
        "SHELLOPTS=allexport:keyword:posix",
        "BASHOPTS=nocasematch:failglob:xpg_echo:inherit_errexit",
        "POSIXLY_CORRECT=1",
    ] {
        let run = lab.sh(&format!("env {inherited} pvepipe {commands}")).ok();
        assert_eq!((&run.stdout, &run.stderr), (&plain.stdout, &plain.stderr), "{inherited}");
        assert_eq!(lab.sh(&format!("env {inherited} pvepipe --help")).ok().stdout, help, "{inherited}");
    }
}
