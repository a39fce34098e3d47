//! With several endpoints, a run outlives the node that it talks to.

use pve_sim::{Effect, Fault, Power};
use pvepipe_e2e::Lab;
use serde_json::{Value, json};

use crate::fixtures::{add_template, db, user_data, web, with};

/// It holds no VM or template.
const FIRST: &str = "pve3";

fn through_both(lab: &Lab, line: &str) -> String {
    let [first, second] = [FIRST, "pve2"].map(|node| lab.endpoint_of(node));
    let (urls, pins) =
        (format!("{},{}", first.url, second.url), format!("{},{}", second.fingerprint, first.fingerprint));
    format!("PROXMOX_VE_ENDPOINT={urls} PROXMOX_VE_FINGERPRINT={pins} pvepipe vms {line}")
}

fn records(template: u32) -> Value {
    let template = json!({"template": template});
    json!([db(template.clone()), web(with(user_data("nginx"), template))])
}

fn lab_before(verb: &str) -> Lab {
    let lab = Lab::default();
    add_template(&lab, "pve1", 9100, json!({}));
    if verb != "apply" {
        lab.apply(&records(9000)).ok();
    }
    lab.write("vms.json", records(9100).to_string());
    lab.take_writes();
    lab.clear_events();
    lab
}

/// What would show a write that was lost, or carried out twice.
fn outcome(lab: &Lab) -> Value {
    lab.settle();
    let snapshot = lab.snapshot();
    let vms = snapshot.vms.values().map(|vm| json!([vm.config.keys().collect::<Vec<_>>(), vm.running, vm.boots]));
    let volumes = snapshot.volumes.iter().map(|volume| json!([volume.volid, volume.size]));
    json!([vms.collect::<Value>(), volumes.collect::<Value>(), snapshot.files.len()])
}

/// Loses the answer to one write after another, each in a run of its own. `every` thins them out.
fn outlives_its_endpoint(verb: &str, every: usize) {
    let line = format!("{verb} vms.json");
    let calm = lab_before(verb);
    calm.sh(&through_both(&calm, &line)).ok();
    let posts_and_puts = calm.take_writes().iter().filter(|write| write.method != "DELETE").count();
    for nth in (1..=posts_and_puts).step_by(every) {
        let lab = lab_before(verb);
        let fault = lab.inject(Fault::on("P*", "*", Effect::SwitchOffAfter).via(FIRST).nth(nth));
        let run = lab.sh(&through_both(&lab, &line));
        assert_eq!((fault.fired(), run.status), (1, Some(0)), "at write {nth}:\n{}", run.stderr);
        assert_eq!(outcome(&lab), outcome(&calm), "at write {nth}");
        let stops: Vec<_> = lab.events().iter().map(|event| event.power == Power::Stop).collect();
        assert!(stops.windows(2).all(|pair| pair != [true, true]), "two VMs were down at write {nth}");
    }
}

const REPLACE: &str = "replace -auto-approve -health true";

#[test]
fn an_apply_finishes_through_the_next() {
    outlives_its_endpoint("apply", 3);
}

#[test]
fn a_roll_finishes_through_the_next() {
    outlives_its_endpoint(REPLACE, 9);
}

/// `make test-faults`.
#[test]
#[ignore = "takes minutes"]
fn every_write_may_lose_its_answer() {
    outlives_its_endpoint("apply", 1);
    outlives_its_endpoint(REPLACE, 1);
}

#[test]
fn one_that_is_off_from_the_start_is_passed_over() {
    let lab = lab_before("apply");
    lab.switch_off(FIRST);
    lab.sh(&through_both(&lab, "apply vms.json")).ok();
    assert!(lab.vm("db").1.running);
}

/// As when its pveproxy has stopped: the node is still listed as online, and the others answer 595 for it.
#[test]
fn a_node_without_its_api_hides_no_vm_of_another() {
    let lab = lab_before("status");
    lab.write("vms.json", records(9000).to_string());
    lab.inject(Fault::on("GET", &format!("/nodes/{FIRST}/*"), Effect::refuse(595, "Connection refused")).always());
    // Nothing listens on port 1. With so many, the time for retries runs out at one of them.
    let down = "https://127.0.0.1:1,".repeat(30);
    // With no time at all, no call gets a second round after the others have moved on from the endpoint that answers.
    for seconds in [1, 0, 0, 0] {
        let settings = format!("PVEPIPE_RETRY_TIMEOUT={seconds} PROXMOX_VE_ENDPOINT={down}$PROXMOX_VE_ENDPOINT");
        lab.sh(&format!("{settings} pvepipe vms status vms.json")).ok();
    }
}
