//! Where qfence's voters are, and what they are called.

use pvepipe_e2e::Lab;
use serde_json::json;

use crate::fixtures::{QFENCE, SITE, WITNESS};

const SHARE: &str = "share the Proxmox node";

#[test]
fn voters_of_two_flows_on_one_node_are_warned_of() {
    let lab = Lab::default();
    assert!(!lab.sh(&format!("pvepipe site {SITE} apply")).ok().stderr.contains(SHARE));
    for verb in ["plan", "apply", "status"] {
        let run = lab.sh(&format!("pvepipe witness {WITNESS} {verb} -var target_node=pve1")).ok();
        assert_eq!(run.says("east and witness share the Proxmox node pve1").stderr.matches(SHARE).count(), 1);
    }
    assert_eq!(lab.sh(&format!("pvepipe site {SITE} status -q")).ok().stderr, "");
}

#[test]
fn the_cluster_has_the_last_word_on_where_a_voter_is() {
    let lab = Lab::default();
    lab.sh(&format!("pvepipe qfence {QFENCE} apply")).ok();
    let together = format!(r#"pvepipe qfence {QFENCE} -var 'placement={{}}' -var target_node=pve1"#);
    lab.sh(&format!("{together} records")).ok().says(SHARE);
    assert!(!lab.sh(&format!("{together} plan")).ok().stderr.contains(SHARE));
}

#[test]
fn a_voter_cannot_be_renamed_to_another() {
    let lab = Lab::default();
    lab.sh(&format!("pvepipe qfence {QFENCE} apply")).ok();
    let north =
        r#"-var 'sites={north="10.20.0.11/24",west="10.20.0.12/24"}' -var 'placement={}' -var target_node=pve1"#;
    for (options, message) in [
        (format!(r#"{north} -var 'renamed={{qfence-east="qfence-north"}}'"#), "is its raft identity"),
        (r#"-var 'renamed={old="qfence-south"}'"#.into(), "which is no VM's"),
    ] {
        let run = lab.without_writes(|| lab.sh(&format!("pvepipe qfence {QFENCE} sync -auto-approve {options}")));
        run.exits(1).says(message);
    }
}

#[test]
fn a_vm_that_was_no_voter_of_ours_can_take_a_voters_name() {
    let lab = Lab::default();
    lab.apply(&json!({"name": "tiebreak", "stack": "qfence", "node": "pve3", "template": 9000})).ok();
    let vmid = lab.vm("tiebreak").0;
    let renamed = r#"-var 'renamed={tiebreak="qfence-witness"}'"#;
    assert_eq!(lab.sh(&format!("pvepipe witness {WITNESS} plan {renamed}")).ok().records()[0]["status"]["vmid"], vmid);
}
