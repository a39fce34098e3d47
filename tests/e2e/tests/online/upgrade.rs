//! What an earlier release has left, on a cluster or in a file, is taken on by today's code. Run by `tests/upgrade/run`.

use pve_sim::{Content, Power, Snapshot};
use pvepipe_e2e::{Lab, Run, Web};

use crate::every_flow::{Flow, fill_blank_volumes, flows, furnish};

const REPLACE: &str = "replace -auto-approve -health true";

/// The command that runs the earlier release.
fn earlier_pvepipe() -> String {
    let checkout = std::env::var("EARLIER_RELEASE").expect("tests/upgrade/run sets EARLIER_RELEASE");
    format!("env -u CARGO_TARGET_DIR '{checkout}/scripts/pvepipe'")
}

/// A lab in which the earlier release has made the flow's VMs, and the cluster as it was before that.
fn made_earlier(flow: &Flow) -> (Lab, Snapshot) {
    println!("the flow {}", flow.name);
    let lab = Lab::default();
    furnish(&lab);
    let untouched = lab.snapshot();
    lab.sh(&format!("{} {} >applied.json", earlier_pvepipe(), flow.line("apply"))).ok();
    fill_blank_volumes(&lab);
    lab.clear_events();
    (lab, untouched)
}

#[track_caller]
fn assert_nothing_is_left(lab: &Lab, untouched: &Snapshot) {
    let left = lab.snapshot();
    assert_eq!(Vec::from_iter(left.vms.keys()), Vec::from_iter(untouched.vms.keys()));
    assert_eq!(left.volumes.len(), untouched.volumes.len(), "{:#?}", left.volumes);
    assert!(!left.files.iter().any(|file| file.volid.contains("/pvepipe_")), "{:#?}", left.files);
}

/// An older mark gains the hashes of its parts, once.
#[track_caller]
fn only_completes_the_marks(lab: &Lab, script: &str) -> Run {
    lab.take_writes();
    let run = lab.sh(script).ok();
    for write in lab.take_writes() {
        assert!(write.params.keys().eq(["description", "digest"]), "{write:#?}");
    }
    lab.without_writes(|| lab.sh(script).ok());
    run
}

#[test]
#[ignore = "needs an earlier release"]
fn its_vms_need_no_change_and_can_be_destroyed() {
    for flow in flows(&Web::start()) {
        let (lab, untouched) = made_earlier(&flow);
        let rolls = flow.edited_line(REPLACE).map(|_| [REPLACE, "restart -auto-approve -health true"]);
        for verb in ["plan -detailed-exitcode", "status"].into_iter().chain(rolls.into_iter().flatten()) {
            lab.without_writes(|| lab.sh(&format!("pvepipe {}", flow.line(verb))).ok());
        }
        let applied = only_completes_the_marks(&lab, &format!("pvepipe {}", flow.line("apply")));
        assert!(applied.changes().is_empty(), "{}", applied.stderr);
        lab.sh(&format!("pvepipe {}", flow.line("destroy -auto-approve"))).ok();
        assert_nothing_is_left(&lab, &untouched);
    }
}

#[test]
#[ignore = "needs an earlier release"]
fn the_records_that_it_printed_still_go_through_the_tools() {
    for flow in flows(&Web::start()).iter().filter(|flow| flow.name != "template") {
        let (lab, untouched) = made_earlier(flow);
        let pipe = "<applied.json pve-clone | pve-vm ensure | pve-disk | pve-seed | pve-vm start";
        let records = only_completes_the_marks(&lab, pipe).records();
        assert_eq!(records.len(), lab.snapshot().vms.len() - untouched.vms.len());
        lab.sh("pve-vm destroy <applied.json").ok();
        assert_nothing_is_left(&lab, &untouched);
    }
}

#[test]
#[ignore = "needs an earlier release"]
fn a_roll_that_it_left_halted_is_finished_with_the_data_kept() {
    for flow in flows(&Web::start()) {
        let Some(replace) = flow.edited_line(REPLACE) else { continue };
        let (lab, untouched) = made_earlier(&flow);
        let before = lab.snapshot();
        lab.sh(&format!("{} {replace} -after false", earlier_pvepipe())).fails("command_failed");
        lab.sh(&format!("pvepipe {replace}")).ok();

        let after = lab.snapshot();
        assert_eq!(after.volumes.len(), before.volumes.len(), "{:#?}", after.volumes);
        for &vmid in before.vms.keys().filter(|vmid| !untouched.vms.contains_key(vmid)) {
            let powers = lab.events().into_iter().filter(|event| event.vmid == vmid).map(|event| event.power);
            assert_eq!(Vec::from_iter(powers), [Power::Stop, Power::Start], "VM {vmid}");
            // In every flow, the data disk is the second on its bus.
            for slot in ["scsi1", "virtio1"] {
                let Some(volume) = before.disk(vmid, slot) else { continue };
                assert_eq!(after.disk(vmid, slot).unwrap().content, Content::Data(volume.volid.clone()));
            }
        }
        let [plan, destroy] =
            ["plan -detailed-exitcode", "destroy -auto-approve"].map(|verb| flow.edited_line(verb).unwrap());
        lab.sh(&format!("pvepipe {plan}; pvepipe {destroy}")).ok();
        assert_nothing_is_left(&lab, &untouched);
    }
}
